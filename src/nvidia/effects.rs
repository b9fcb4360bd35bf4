//! What a driver call has changed in the program's memory, modules and graphs.

use super::call_kinds::Kind;
use super::calls::Call;
use super::driver::{Module, Stream};
use super::graph::{self, Executable, GraphChange};
use super::tools::Array;
use super::transfers::{Fill, Mapped};
use super::{Span, slice};
use cudarc::driver::sys::{self, CUresult};

/// What a call that succeeded has changed.
pub enum Effect {
    /// Memory of the current context.
    Allocated(Span),
    /// Memory that every context of a device can reach.
    Pooled(Span, Stream),
    /// For each device named, whether it may now write the span.
    Access {
        span: Span,
        devices: Vec<(u32, bool)>,
    },
    /// A network card may now write the allocation around this address.
    Exposed(u64),
    Global(Span),
    Mapped(Mapped),
    Array(Array),
    /// Memory that a snapshot cannot cover: until a `Release` names this key, or for ever.
    Uncovered(Option<u64>, &'static str),
    ModuleLoaded(Module),
    CaptureBegan,
    CaptureEnded,
    Graph(Executable, GraphChange),
}

/// Memory that a call is about to give up.
pub enum Release {
    Freed(u64),
    Unmapped(Span),
}

impl Call {
    pub fn managed_allocation(&self) -> Option<Span> {
        // SAFETY: the call succeeded, and takes a pointer to the address and a size.
        (self.name == "MemAllocManaged" && self.result == Some(0))
            .then(|| unsafe { Span::new(self.returned(0), self.word(1)) })
    }

    pub fn release(&self) -> Option<Release> {
        // SAFETY: the offsets are those of the named calls.
        unsafe {
            match self.name {
                "MemUnmap" => Some(Release::Unmapped(Span::new(self.word(0), self.word(1)))),
                "MemFreeAsync" if self.stream(self.word(1)).is_capturing() => None,
                "MemFree_v2"
                | "MemFreeAsync"
                | "MemFreeHost"
                | "MemHostUnregister"
                | "ArrayDestroy"
                | "MipmappedArrayDestroy"
                | "IpcCloseMemHandle" => Some(Release::Freed(self.word(0))),
                _ => None,
            }
        }
    }

    pub fn effect(&self) -> Option<Effect> {
        const CAPTURE_INVALIDATED: i32 = CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED as i32;
        const CAPTURE_UNJOINED: i32 = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNJOINED as i32;
        match self.result? {
            0 | CAPTURE_INVALIDATED | CAPTURE_UNJOINED if self.name == "StreamEndCapture" => {
                Some(Effect::CaptureEnded)
            }
            0 if self.name.starts_with("StreamBegin") && self.name.contains("apture") => {
                Some(Effect::CaptureBegan)
            }
            0 if self.kind == Kind::Unknown => self.unknown_effect(),
            0 if self.name.starts_with("Graph") && !self.name.starts_with("Graphics") => {
                self.graph_effect()
            }
            0 => self.memory_effect().or_else(|| self.sharing_effect()),
            _ => None,
        }
    }

    /// Only the name of such a call can be trusted, and that the first argument of one on an
    /// executable graph is that graph.
    fn unknown_effect(&self) -> Option<Effect> {
        if self.name.starts_with("GraphExec") && !self.name.contains("Get") {
            // SAFETY: see above.
            let graph = Executable(unsafe { self.word(0) });
            return Some(Effect::Graph(graph, GraphChange::Unknown(self.name.into())));
        }
        let gives_memory = ["Alloc", "Import", "Export", "Map", "Register"]
            .iter()
            .any(|word| self.name.contains(word));
        (gives_memory && self.name.starts_with("Mem")).then_some(Effect::Uncovered(
            None,
            "memory from a driver call that is newer than gpucount",
        ))
    }

    fn memory_effect(&self) -> Option<Effect> {
        #[repr(C)]
        struct Access {
            location_type: u32,
            location: u32,
            flags: u32,
        }
        const ON_DEVICE: u32 = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32;
        const READ_WRITE: u32 = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE as u32;
        const SYNC_MEMOPS: u32 = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS as u32;
        // SAFETY: each call succeeded, and the offsets are those of its parameters.
        unsafe {
            let allocated = || Span::new(self.returned(0), self.word(1));
            Some(match self.name {
                "MemAlloc_v2" => Effect::Allocated(allocated()),
                "MemAllocPitch_v2" => {
                    Effect::Allocated(Span::new(self.returned(0), self.returned(1) * self.word(3)))
                }
                "MemAllocAsync" => Effect::Pooled(allocated(), self.stream(self.word(2))),
                "MemAllocFromPoolAsync" => Effect::Pooled(allocated(), self.stream(self.word(3))),
                "MemHostAlloc" | "MemAllocHost_v2" => Effect::Mapped(Mapped::new(allocated())),
                "MemHostRegister_v2" => {
                    Effect::Mapped(Mapped::new(Span::new(self.word(0), self.word(1))))
                }
                "MemGetHandleForAddressRange" => Effect::Exposed(self.word(1)),
                "PointerSetAttribute"
                    if self.at::<u32>(8) == SYNC_MEMOPS && *self.at::<*const u8>(0) != 0 =>
                {
                    Effect::Exposed(self.word(2))
                }
                "ModuleGetGlobal_v2" | "LibraryGetGlobal" => {
                    match Span::new(self.returned(0), self.returned(1)) {
                        Span { address: 0, .. } => return None,
                        span => Effect::Global(span),
                    }
                }
                "MemSetAccess" => {
                    let list = slice(self.at::<*const Access>(16), self.word(3) as usize);
                    if list
                        .iter()
                        .any(|access| access.location_type != ON_DEVICE && access.flags != 0)
                    {
                        return Some(Effect::Uncovered(
                            Some(self.word(0)),
                            "a virtual-memory mapping that the host can reach",
                        ));
                    }
                    let devices = list.iter().filter(|access| access.location_type == ON_DEVICE);
                    Effect::Access {
                        span: Span::new(self.word(0), self.word(1)),
                        devices: devices
                            .map(|access| (access.location, access.flags == READ_WRITE))
                            .collect(),
                    }
                }
                "Array3DCreate_v2" => match Array::writable(self.returned(0), self.at(8))? {
                    Some(array) => Effect::Array(array),
                    None => {
                        Effect::Uncovered(Some(self.returned(0)), "an array of an unusual format")
                    }
                },
                "MipmappedArrayCreate" => {
                    Array::writable(0, self.at(8))?;
                    Effect::Uncovered(Some(self.returned(0)), "a mipmapped array")
                }
                name if name.starts_with("ModuleLoad") => {
                    Effect::ModuleLoaded(Module(self.returned(0) as usize))
                }
                _ => return None,
            })
        }
    }

    /// Memory that something outside this process's driver calls can change.
    fn sharing_effect(&self) -> Option<Effect> {
        const SHARED: &str = "memory shared with another process";
        // SAFETY: each call succeeded, and the offsets are those of its parameters.
        let (key, what) = unsafe {
            match self.name {
                "MemAllocManaged" => (Some(self.returned(0)), "managed memory"),
                "LibraryGetManaged" => (None, "managed memory"),
                "IpcOpenMemHandle" | "IpcOpenMemHandle_v2" | "MemPoolImportPointer" => {
                    (Some(self.returned(0)), SHARED)
                }
                "IpcGetMemHandle" | "MemPoolExportPointer" => (Some(self.word(1)), SHARED),
                "MemExportToShareableHandle" | "MemImportFromShareableHandle" => (None, SHARED),
                "CtxEnablePeerAccess" | "MemPoolSetAccess" | "MulticastAddDevice" => {
                    (None, "peer memory")
                }
                "ImportExternalMemory" | "GraphicsMapResources" => {
                    (None, "memory of a graphics API")
                }
                "GreenCtxCreate" => (None, "a green context"),
                _ => return None,
            }
        };
        Some(Effect::Uncovered(key, what))
    }

    fn graph_effect(&self) -> Option<Effect> {
        // SAFETY: each call succeeded, so its handles are live; the offsets are its parameters'.
        unsafe {
            if self.name.starts_with("GraphInstantiate") {
                let change = GraphChange::Created(graph::read(self.word(1)));
                return Some(Effect::Graph(Executable(self.returned(0)), change));
            }
            let node = || self.word(1);
            let change = match self.name {
                "GraphLaunch"
                | "GraphExecEventRecordNodeSetEvent"
                | "GraphExecEventWaitNodeSetEvent" => return None,
                "GraphExecDestroy" => GraphChange::Destroyed,
                "GraphExecUpdate" | "GraphExecUpdate_v2" => {
                    GraphChange::Updated(graph::read(self.word(1)))
                }
                "GraphNodeSetEnabled" => GraphChange::Enabled(node(), self.at::<u32>(16) != 0),
                "GraphExecKernelNodeSetParams_v2" => {
                    GraphChange::Node(node(), graph::kernel(node(), self.at(16)))
                }
                "GraphExecMemsetNodeSetParams" => {
                    GraphChange::Node(node(), Ok(graph::fill(*self.at::<*const Fill>(16))))
                }
                "GraphExecMemcpyNodeSetParams" => {
                    GraphChange::Node(node(), graph::copy(&*self.at::<*const _>(16)))
                }
                name => GraphChange::Unknown(name.into()),
            };
            Some(Effect::Graph(Executable(self.word(0)), change))
        }
    }
}

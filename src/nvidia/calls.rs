//! What each driver call means for replay, read from its name and its parameter struct.

use super::driver::{self, Context, Handle, Module, Stream, cu};
use super::graph::{self, Executable, GraphChange};
use super::launch::{Attribute, Borrowed, Config, Fill, Geometry, Mapped, Transfer};
use super::tools::Array;
use super::{Span, slice};
use std::borrow::Cow;

/// The largest host-to-device copy that is recorded instead of closing a window.
const LARGEST_UPLOAD: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Touches no memory that a kernel can see.
    Harmless,
    Launch,
    GraphLaunch,
    /// A memset or copy that may be recordable.
    Transfer,
    /// Waits for the GPU.
    Wait,
    /// Copies to the host.
    Download,
    /// Takes device memory.
    Allocate,
    /// Asks how much device memory is free.
    Measure,
    /// Changes no existing memory, but has an `Effect`.
    Tracked,
    SetAttribute,
    ProfilerStart,
    ProfilerStop,
    /// Anything else. It closes a window, and may have an `Effect`.
    Closing,
}

/// Calls that start like this are harmless, unless `classify` names them.
const HARMLESS: &str = "Init Driver DeviceGet DeviceCan DeviceCompute DeviceTotalMem \
    DevicePrimaryCtxGet DevicePrimaryCtxRetain CtxGet CtxPush CtxPop CtxSetCurrent CtxRecordEvent \
    CtxWaitEvent Get Event StreamCreate StreamDestroy StreamQuery StreamGet StreamIsCapturing \
    StreamWaitEvent StreamUpdateCapture ThreadExchange FuncGet FuncIsLoaded FuncLoad \
    FuncSetCacheConfig KernelGet KernelSetCacheConfig ModuleGet ModuleEnumerate LibraryGet \
    LibraryLoad LibraryEnumerate Link Occupancy PointerGet MemGet MemHostGet MemAddressReserve \
    MemPoolGet MemPoolCreate MemPoolSetAttribute MemRetain MemRangeGet TensorMap TexObjectCreate \
    TexObjectGet SurfObjectCreate SurfObjectGet ArrayGet Array3DGet MipmappedArrayGet UserObject \
    Logs Graph";

/// `name` has lost its `cu` and any `_ptsz` or `_ptds`.
pub fn classify(name: &str) -> Kind {
    let starts =
        |prefixes: &str| prefixes.split_whitespace().any(|prefix| name.starts_with(prefix));
    match name {
        "LaunchKernel" | "LaunchKernelEx" | "LaunchCooperativeKernel" => Kind::Launch,
        "GraphLaunch" => Kind::GraphLaunch,
        "Memcpy" | "MemcpyAsync" | "MemcpyDtoD_v2" | "MemcpyDtoDAsync_v2" | "MemcpyHtoD_v2"
        | "MemcpyHtoDAsync_v2" => Kind::Transfer,
        "MemcpyDtoH_v2" | "MemcpyDtoHAsync_v2" => Kind::Download,
        "MemAlloc_v2"
        | "MemAllocPitch_v2"
        | "MemAllocAsync"
        | "MemAllocFromPoolAsync"
        | "MemCreate"
        | "Array3DCreate_v2"
        | "ArrayCreate_v2" => Kind::Allocate,
        "MemGetInfo_v2" => Kind::Measure,
        "MemHostAlloc"
        | "MemAllocHost_v2"
        | "MemHostRegister_v2"
        | "MemMap"
        | "MemSetAccess"
        | "ModuleGetGlobal_v2"
        | "LibraryGetGlobal"
        | "GraphNodeSetEnabled" => Kind::Tracked,
        "FuncSetAttribute" | "KernelSetAttribute" => Kind::SetAttribute,
        "ProfilerStart" => Kind::ProfilerStart,
        "ProfilerStop" => Kind::ProfilerStop,
        "LibraryGetManaged" => Kind::Closing,
        "GraphExecGetFlags" => Kind::Harmless,
        _ if starts("Memset") && (name.ends_with("_v2") || name.ends_with("Async")) => {
            Kind::Transfer
        }
        _ if starts("CtxSynchronize StreamSynchronize EventSynchronize") => Kind::Wait,
        _ if starts("ModuleLoad GraphInstantiate GraphExec") => Kind::Tracked,
        _ if starts("Graphics") => Kind::Closing,
        _ if starts(HARMLESS) => Kind::Harmless,
        _ => Kind::Closing,
    }
}

/// What a call that succeeded has changed.
pub enum Effect {
    /// Memory of the current context.
    Allocated(Span),
    /// Memory that every context of a device can reach.
    Pooled(Span, Stream),
    Accessible {
        span: Span,
        devices: Vec<u32>,
    },
    Global(Span),
    Mapped(Mapped),
    Array(Array),
    /// Memory that a snapshot cannot cover, until a `Release` names this key. Key 0 stays.
    Uncovered(u64, &'static str),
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

/// One driver call, during its callback.
pub struct Call<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub context: Context,
    pub context_id: u32,
    pub correlation: u32,
    /// `None` on the way in.
    pub result: Option<i32>,
    pub(super) per_thread: bool,
    /// The arguments, as a C struct.
    pub(super) parameters: *const u8,
}

impl Call<'_> {
    /// # Safety
    /// The parameter struct has a `T` at `offset`.
    unsafe fn at<T>(&self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.parameters.add(offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// The parameter struct has at least `index + 1` words.
    unsafe fn word(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.at(index * 8) }
    }

    /// # Safety
    /// That word points to a word that the driver has written.
    unsafe fn returned(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (self.word(index) as *const u64).as_ref().copied().unwrap_or(0) }
    }

    fn stream(&self, handle: u64) -> Stream {
        match handle {
            0 if self.per_thread => Stream::PER_THREAD,
            _ => Stream(handle as usize),
        }
    }

    pub fn launch(&self) -> Option<Borrowed<'_>> {
        if self.kind != Kind::Launch {
            return None;
        }
        // SAFETY: the offsets are those of the three launch calls' parameters.
        let launch = unsafe {
            if self.name == "LaunchKernelEx" {
                let config = self.at::<*const Config>(0).as_ref()?;
                Borrowed {
                    handle: Handle(self.at(8)),
                    geometry: config.geometry,
                    stream: self.stream(config.stream as u64),
                    attributes: slice(config.attributes, config.attribute_count as usize).into(),
                    parameters: self.at(16),
                    extra: self.at(24),
                }
            } else {
                let cooperative = self.name == "LaunchCooperativeKernel";
                Borrowed {
                    handle: Handle(self.at(0)),
                    geometry: self.at::<Geometry>(8),
                    stream: self.stream(self.word(5)),
                    attributes: match cooperative {
                        true => vec![Attribute::new(Attribute::COOPERATIVE, 1)].into(),
                        false => Cow::Borrowed(&[]),
                    },
                    parameters: self.at(48),
                    extra: if cooperative { std::ptr::null() } else { self.at(56) },
                }
            }
        };
        (launch.handle.0 != 0).then_some(launch)
    }

    pub fn graph_launch(&self) -> Option<(Executable, Stream)> {
        // SAFETY: cuGraphLaunch takes these two.
        (self.kind == Kind::GraphLaunch)
            .then(|| unsafe { (Executable(self.word(0)), self.stream(self.word(1))) })
    }

    /// The memset or copy, where it can be issued again.
    pub fn transfer(&self) -> Option<Transfer> {
        if self.kind != Kind::Transfer {
            return None;
        }
        // SAFETY: the offsets are those of the calls that `classify` gives this kind.
        unsafe {
            let Some(shape) = self.name.strip_prefix("MemsetD") else {
                let to = Span::new(self.word(0), self.word(2));
                let from = self.word(1);
                if !self.name.starts_with("MemcpyHtoD") {
                    return Some(Transfer::Copy { to, from });
                }
                let bytes = || slice(from as *const u8, to.bytes as usize).to_vec();
                return (to.bytes <= LARGEST_UPLOAD)
                    .then(|| Transfer::Upload { to: to.address, bytes: bytes() });
            };
            let rows = shape.strip_prefix("2D");
            let first = if rows.is_some() { 2 } else { 1 };
            let (element, value) = match rows.unwrap_or(shape).as_bytes().first()? {
                b'8' => (1, self.at::<u8>(first * 8).into()),
                b'1' => (2, self.at::<u16>(first * 8).into()),
                _ => (4, self.at::<u32>(first * 8)),
            };
            Some(Transfer::Fill(Fill {
                address: self.word(0),
                pitch: rows.map_or(0, |_| self.word(1)),
                value,
                element,
                width: self.word(first + 1),
                height: rows.map_or(1, |_| self.word(4)),
            }))
        }
    }

    /// About how many bytes an allocation asks for, where that is easy to tell.
    pub fn requested_bytes(&self) -> Option<u64> {
        // SAFETY: the offsets are those of the named calls.
        unsafe {
            match self.name {
                "MemAlloc_v2" | "MemAllocAsync" | "MemAllocFromPoolAsync" | "MemCreate" => {
                    Some(self.word(1))
                }
                "MemAllocPitch_v2" => {
                    Some(self.word(2).saturating_add(512).saturating_mul(self.word(3)))
                }
                _ => None,
            }
        }
    }

    /// The kernel, attribute and new value of a `SetAttribute` call.
    pub fn attribute_change(&self) -> Option<(Handle, i32, i32)> {
        // SAFETY: the offsets are those of the named calls.
        unsafe {
            match self.name {
                "FuncSetAttribute" => Some((Handle(self.at(0)), self.at(8), self.at(12))),
                "KernelSetAttribute" => Some((Handle(self.at(8)), self.at(0), self.at(4))),
                _ => None,
            }
        }
    }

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
        const CAPTURE_INVALIDATED: i32 = 901;
        const CAPTURE_UNJOINED: i32 = 904;
        match self.result? {
            0 | CAPTURE_INVALIDATED | CAPTURE_UNJOINED if self.name == "StreamEndCapture" => {
                Some(Effect::CaptureEnded)
            }
            0 if self.name.starts_with("StreamBeginCapture") => Some(Effect::CaptureBegan),
            0 if self.name.starts_with("Graph") && !self.name.starts_with("Graphics") => {
                self.graph_effect()
            }
            0 => self.memory_effect().or_else(|| self.sharing_effect()),
            _ => None,
        }
    }

    fn memory_effect(&self) -> Option<Effect> {
        #[repr(C)]
        struct Access {
            location_type: u32,
            location: u32,
            flags: u32,
        }
        const ON_DEVICE: u32 = 1;
        const READ_WRITE: u32 = 3;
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
                "MemHostAlloc" | "MemAllocHost_v2" => mapped(allocated()),
                "MemHostRegister_v2" => mapped(Span::new(self.word(0), self.word(1))),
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
                            self.word(0),
                            "a virtual-memory mapping that the host can reach",
                        ));
                    }
                    let writers = list.iter().filter(|access| access.flags == READ_WRITE);
                    Effect::Accessible {
                        span: Span::new(self.word(0), self.word(1)),
                        devices: writers.map(|access| access.location).collect(),
                    }
                }
                "Array3DCreate_v2" => match Array::writable(self.returned(0), self.at(8))? {
                    Some(array) => Effect::Array(array),
                    None => Effect::Uncovered(self.returned(0), "an array of an unusual format"),
                },
                "MipmappedArrayCreate" => {
                    Array::writable(0, self.at(8))?;
                    Effect::Uncovered(self.returned(0), "a mipmapped array")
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
                "MemAllocManaged" => (self.returned(0), "managed memory"),
                "LibraryGetManaged" => (0, "managed memory"),
                "IpcOpenMemHandle" | "IpcOpenMemHandle_v2" | "MemPoolImportPointer" => {
                    (self.returned(0), SHARED)
                }
                "IpcGetMemHandle" | "MemPoolExportPointer" => (self.word(1), SHARED),
                "MemExportToShareableHandle" | "MemImportFromShareableHandle" => (0, SHARED),
                "CtxEnablePeerAccess" | "MemPoolSetAccess" | "MulticastAddDevice" => {
                    (0, "peer memory")
                }
                "ImportExternalMemory" | "GraphicsMapResources" => (0, "memory of a graphics API"),
                "GreenCtxCreate" => (0, "a green context"),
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
                name => GraphChange::Node(0, Err(format!("it was changed by cu{name}"))),
            };
            Some(Effect::Graph(Executable(self.word(0)), change))
        }
    }
}

fn mapped(host: Span) -> Effect {
    let mut address = host.address;
    // SAFETY: the pointer is to a local. On failure the two addresses are taken to be equal.
    let _ =
        unsafe { driver::cu!(cuMemHostGetDevicePointer_v2(&raw mut address, host.address, 0_u32)) };
    Effect::Mapped(Mapped { span: Span::new(address, host.bytes), host: host.address })
}

/// The GPU on which an address lies, unless it is host or managed memory, or none at all.
pub fn device_of(address: u64) -> Option<u32> {
    const MEMORY_TYPE: i32 = 2;
    const ORDINAL: i32 = 9;
    const DEVICE: u32 = 2;
    let attribute = |number: i32| {
        let mut value = 0_u32;
        // SAFETY: both attributes are 32-bit numbers.
        unsafe { cu!(cuPointerGetAttribute(&raw mut value, number, address)) }.ok().map(|()| value)
    };
    (attribute(MEMORY_TYPE)? == DEVICE && !driver::is_managed(address))
        .then(|| attribute(ORDINAL))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_is_not_known_to_be_harmless_closes_a_window() {
        for name in
            ["SomethingNew", "MemFree_v2", "LaunchHostFunc", "GraphicsMapResources", "MemsetD8"]
        {
            assert_eq!(classify(name), Kind::Closing, "{name}");
        }
        assert_eq!(classify("EventRecord"), Kind::Harmless);
        assert_eq!(classify("EventSynchronize"), Kind::Wait);
        assert_eq!(classify("GraphExecUpdate_v2"), Kind::Tracked);
    }

    #[test]
    fn managed_memory_is_reported_as_uncovered() {
        let address = 0x7000_u64;
        let parameters = [&raw const address as u64, 4096, 1];
        let call = Call {
            kind: classify("MemAllocManaged"),
            name: "MemAllocManaged",
            context: Context(1),
            context_id: 1,
            correlation: 1,
            result: Some(0),
            per_thread: false,
            parameters: parameters.as_ptr().cast(),
        };
        assert_eq!(call.kind, Kind::Closing);
        assert!(matches!(call.effect(), Some(Effect::Uncovered(0x7000, "managed memory"))));
    }
}

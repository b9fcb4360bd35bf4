//! A driver call during its callback, and the work that its parameters describe.

use super::call_kinds::Kind;
use super::driver::{self, Context, Handle, Stream};
use super::graph::{self, Executable};
use super::launch::{Attribute, Borrowed, Config, Geometry};
use super::transfers::{Fill, Transfer};
use super::{Span, slice};
use std::borrow::Cow;

/// Events are the program's handles, which are only compared.
#[derive(Clone, Copy)]
pub enum Ordering {
    Record(u64, Stream),
    /// A stream, or else the host, waits for an event.
    Follow(u64, Option<Stream>),
    /// The host waits for a stream, or else for all of them.
    Drain(Option<Stream>),
}

/// One driver call, during its callback.
pub struct Call {
    pub(super) kind: Kind,
    pub(super) name: &'static str,
    pub context: Context,
    pub context_id: u32,
    pub correlation: u32,
    pub(super) result: Option<i32>,
    pub(super) per_thread: bool,
    /// The arguments, as a C struct.
    pub(super) parameters: *const u8,
}

impl Call {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Without `cu`. Empty where CUPTI does not know the call.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// `None` on the way in.
    pub fn result(&self) -> Option<i32> {
        self.result
    }

    /// # Safety
    /// The parameter struct has a `T` at `offset`.
    pub(super) unsafe fn at<T>(&self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.parameters.add(offset).cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// The parameter struct has at least `index + 1` words.
    pub(super) unsafe fn word(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.at(index * 8) }
    }

    /// # Safety
    /// That word points to a word that the driver has written.
    pub(super) unsafe fn returned(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (self.word(index) as *const u64).as_ref().copied().unwrap_or(0) }
    }

    pub(super) fn stream(&self, handle: u64) -> Stream {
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

    /// The memset or copy, where it can be issued again and uploads at most `largest` bytes.
    pub fn transfer(&self, largest: u64) -> Option<Transfer> {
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
                return (to.bytes <= largest)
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
                dst: self.word(0),
                pitch: rows.map_or(0, |_| self.at(8)),
                value,
                elementSize: element,
                width: self.word(first + 1) as usize,
                height: rows.map_or(1, |_| self.at(32)),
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

    /// The kernel of a `SetAttribute` call, and the attribute and its new value where it names one.
    pub fn attribute_change(&self) -> Option<(Handle, Option<(i32, i32)>)> {
        // SAFETY: the offsets are those of the named calls.
        unsafe {
            match self.name {
                "FuncSetAttribute" => Some((Handle(self.at(0)), Some((self.at(8), self.at(12))))),
                "KernelSetAttribute" => Some((Handle(self.at(8)), Some((self.at(0), self.at(4))))),
                "FuncSetCacheConfig" | "KernelSetCacheConfig" => Some((Handle(self.at(0)), None)),
                _ => None,
            }
        }
    }

    /// The stream of a copy or memset.
    pub fn transfer_stream(&self) -> Stream {
        let index = if self.name.starts_with("MemsetD2D") { 5 } else { 3 };
        let queued =
            matches!(self.kind, Kind::Transfer | Kind::Download) && self.name.contains("Async");
        // SAFETY: these calls take their stream last.
        self.stream(if queued { unsafe { self.word(index) } } else { 0 })
    }

    /// The device memory that a copy to the host reads.
    pub fn downloaded(&self) -> Option<Span> {
        let copies =
            matches!(self.kind, Kind::Transfer | Kind::Download) && self.name.starts_with("Memcpy");
        // SAFETY: these calls take a target, a source and a size.
        copies.then(|| unsafe { Span::new(self.word(1), self.word(2)) })
    }

    /// `cuMemcpy` tells its direction only by its addresses.
    pub fn copies_to_host(&self) -> bool {
        // SAFETY: the first argument of `cuMemcpy` is its target.
        let target = || unsafe { self.word(0) };
        self.kind == Kind::Download
            || self.name == "Memcpy" && driver::device_of(target()).is_none()
    }

    /// How the call orders work, if it does.
    pub fn ordering(&self) -> Option<Ordering> {
        // SAFETY: the offsets are those of the named calls.
        unsafe {
            Some(match self.name {
                "EventRecord" | "EventRecordWithFlags" => {
                    Ordering::Record(self.word(0), self.stream(self.word(1)))
                }
                "StreamWaitEvent" => {
                    Ordering::Follow(self.word(1), Some(self.stream(self.word(0))))
                }
                "EventSynchronize" | "EventQuery" => Ordering::Follow(self.word(0), None),
                "StreamSynchronize" | "StreamQuery" => {
                    Ordering::Drain(Some(self.stream(self.word(0))))
                }
                name if name.starts_with("CtxSynchronize") => Ordering::Drain(None),
                _ => return None,
            })
        }
    }

    /// The copy that a graph's node is about to make from the host.
    pub fn upload_of(&self, source: graph::HostSource) -> Option<Transfer> {
        // SAFETY: the graph is being launched, which is about to read the same bytes.
        (self.kind == Kind::GraphLaunch).then(|| unsafe { source.read() })
    }
}

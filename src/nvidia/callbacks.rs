//! CUPTI's callbacks: driver calls, modules and contexts.

use super::call_kinds::{Kind, classify};
use super::calls::Call;
use super::driver::{Context, Stream};
use super::library::Cupti;
use super::{Result, slice, text};
use cudarc::cupti::sys::CUpti_GraphData;
use cudarc::driver::sys::CUgraphNode;
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(super) const DRIVER_DOMAIN: u32 = 1;
pub(super) const RUNTIME_DOMAIN: u32 = 2;
const RESOURCE_DOMAIN: u32 = 3;
const STATE_DOMAIN: u32 = 6;
const FATAL_ERROR: u32 = 1;
const CONTEXT_DESTROYING: u32 = 2;
const DRIVER_STARTED: u32 = 5;
const MODULE_LOADED: u32 = 6;
const MODULE_UNLOADING: u32 = 7;
const MODULE_PROFILED: u32 = 8;
const NODE_CREATED: u32 = 13;
const NODE_CLONED: u32 = 20;
/// Above the highest callback ID of any CUPTI.
const CALLBACK_IDS: u32 = 2048;

pub enum Notice<'a> {
    Call(&'a Call),
    DriverStarted,
    ContextDestroying(Context),
    ModuleLoaded {
        context: Context,
        id: u32,
        cubin: &'a [u8],
    },
    /// The code of a kernel whose instructions are being sampled or counted.
    ModuleProfiled(&'a [u8]),
    ModuleUnloading {
        id: u32,
    },
    /// A graph has a new node. It has the ID that activity records give, and a clone its original's.
    Node {
        id: u64,
        original: Option<u64>,
    },
    /// CUPTI has shut itself down, and gives no more callbacks or records.
    Fatal {
        code: i32,
        message: String,
    },
}

struct Known {
    name: String,
    kind: Kind,
    per_thread: bool,
}

struct Subscription {
    cupti: &'static Cupti,
    handler: fn(Notice),
    /// By callback ID.
    calls: Vec<Known>,
}

static SUBSCRIPTION: OnceLock<Subscription> = OnceLock::new();

#[repr(C)]
struct CallData {
    site: u32,
    name: *const c_char,
    parameters: *const u8,
    result: *const i32,
    symbol: *const c_char,
    context: usize,
    context_id: u32,
    correlation_data: *mut u64,
    correlation: u32,
}

#[repr(C)]
struct ResourceData {
    context: usize,
    stream: usize,
    module: *const ModuleData,
}

#[repr(C)]
struct ModuleData {
    id: u32,
    size: usize,
    cubin: *const u8,
}

#[repr(C)]
struct StateData {
    code: i32,
    message: *const c_char,
}

unsafe extern "C" fn receive(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let Some(Subscription { cupti, handler, calls }) = SUBSCRIPTION.get() else { return };
    // SAFETY: CUPTI passes the struct that belongs to the domain and ID, valid during the call.
    unsafe {
        let resource = || &*data.cast::<ResourceData>();
        match (domain, id) {
            (DRIVER_DOMAIN, _) => {
                let Some(known) = calls.get(id as usize) else { return };
                let data = &*data.cast::<CallData>();
                handler(Notice::Call(&Call {
                    kind: known.kind,
                    name: &known.name,
                    context: Context(data.context),
                    context_id: data.context_id,
                    correlation: data.correlation,
                    result: (data.site != 0).then(|| data.result.as_ref().copied().unwrap_or(0)),
                    per_thread: known.per_thread,
                    parameters: data.parameters,
                }));
            }
            (STATE_DOMAIN, FATAL_ERROR) => {
                let StateData { code, message } = *data.cast();
                handler(Notice::Fatal { code, message: text(message) })
            }
            (RESOURCE_DOMAIN, DRIVER_STARTED) => handler(Notice::DriverStarted),
            (RESOURCE_DOMAIN, CONTEXT_DESTROYING) => {
                handler(Notice::ContextDestroying(Context(resource().context)))
            }
            (RESOURCE_DOMAIN, MODULE_LOADED) => {
                let module = &*resource().module;
                let (context, cubin) =
                    (Context(resource().context), slice(module.cubin, module.size));
                handler(Notice::ModuleLoaded { context, id: module.id, cubin });
            }
            (RESOURCE_DOMAIN, MODULE_PROFILED) => {
                let module = &*resource().module;
                handler(Notice::ModuleProfiled(slice(module.cubin, module.size)))
            }
            (RESOURCE_DOMAIN, MODULE_UNLOADING) => {
                handler(Notice::ModuleUnloading { id: (*resource().module).id })
            }
            (RESOURCE_DOMAIN, NODE_CREATED | NODE_CLONED) => {
                let graph = resource().module.cast::<CUpti_GraphData>();
                let id_of = |node: CUgraphNode| {
                    let mut id = 0_u64;
                    invoke!(cupti.cupti, cuptiGetGraphNodeId(node, &raw mut id)).ok().map(|()| id)
                };
                let original = (id == NODE_CLONED).then(|| id_of((*graph).originalNode)).flatten();
                id_of((*graph).node)
                    .into_iter()
                    .for_each(|id| handler(Notice::Node { id, original }));
            }
            _ => {}
        }
    }
}

pub struct Subscriber {
    cupti: &'static Cupti,
    /// 0 while it is not subscribed.
    handle: AtomicUsize,
}

impl Subscriber {
    /// `handler` must not unwind.
    pub fn new(cupti: &'static Cupti, handler: fn(Notice)) -> Result<Self> {
        let known = |id| {
            let full = cupti.call_name(DRIVER_DOMAIN, id).unwrap_or_default();
            let Some(full) = full.strip_prefix("cu") else {
                return Known { name: String::new(), kind: Kind::Unknown, per_thread: false };
            };
            let plain = full.strip_suffix("_ptsz").or_else(|| full.strip_suffix("_ptds"));
            let name = plain.unwrap_or(full);
            Known { name: name.into(), kind: classify(id, name), per_thread: plain.is_some() }
        };
        SUBSCRIPTION.get_or_init(|| Subscription {
            cupti,
            handler,
            calls: (0..CALLBACK_IDS).map(known).collect(),
        });
        let subscriber = Self { cupti, handle: AtomicUsize::new(0) };
        subscriber.subscribe().map(|()| subscriber)
    }

    pub fn subscribe(&self) -> Result<()> {
        let mut handle = 0_usize;
        let callback: unsafe extern "C" fn(_, _, _, _) = receive;
        // SAFETY: the callback is a function of this library, which is never unloaded.
        unsafe { invoke!(self.cupti.cupti, cuptiSubscribe(&raw mut handle, callback, 0_usize)) }?;
        self.handle.store(handle, Ordering::SeqCst);
        // A CUPTI that does not know this domain has no such errors either.
        let _ = self.enable(STATE_DOMAIN, FATAL_ERROR, true);
        Ok(())
    }

    pub fn unsubscribe(&self) {
        let handle = self.handle.swap(0, Ordering::SeqCst);
        // SAFETY: the handle was this subscriber's, and is not used again.
        let _ = unsafe { invoke!(self.cupti.cupti, cuptiUnsubscribe(handle)) };
    }

    /// Detaches CUPTI from the process, and returns whether that worked. Call it on the way out of a
    /// driver call, and call CUPTI again only once that call has returned.
    pub fn finalize(&self) -> bool {
        let handle = self.handle.swap(0, Ordering::SeqCst);
        // SAFETY: the function takes no arguments, and no handle of CUPTI's is used after it.
        let is_done = unsafe { invoke!(self.cupti.cupti, cuptiFinalize()) }.is_ok();
        self.handle.store(if is_done { 0 } else { handle }, Ordering::SeqCst);
        is_done
    }

    fn enable(&self, domain: u32, id: u32, on: bool) -> Result<()> {
        match self.handle.load(Ordering::SeqCst) {
            0 => Ok(()),
            // SAFETY: the handle is this subscriber's.
            handle => unsafe {
                invoke!(self.cupti.cupti, cuptiEnableCallback(u32::from(on), handle, domain, id))
            },
        }
    }

    /// Asks for exactly the driver calls that `wanted` accepts, by kind and name.
    pub fn listen(&self, wanted: impl Fn(Kind, &str) -> bool) -> Result<()> {
        let calls = SUBSCRIPTION.get().into_iter().flat_map(|subscription| &subscription.calls);
        // CUPTI accepts the ID 0, which is no call's. Turning it off silences all others.
        for (known, id) in calls.zip(0..).skip(1) {
            let enabled = self.enable(DRIVER_DOMAIN, id, wanted(known.kind, &known.name));
            // Most IDs belong to no call, and CUPTI also names calls that an older driver lacks.
            if known.kind == Kind::Launch {
                enabled?;
            }
        }
        Ok(())
    }

    pub fn listen_to_start(&self) -> Result<()> {
        self.enable(RESOURCE_DOMAIN, DRIVER_STARTED, true)
    }

    pub fn listen_to_profiled_modules(&self) -> Result<()> {
        self.enable(RESOURCE_DOMAIN, MODULE_PROFILED, true)
    }

    pub fn listen_to_nodes(&self, on: bool) -> Result<()> {
        [NODE_CREATED, NODE_CLONED]
            .into_iter()
            .try_for_each(|id| self.enable(RESOURCE_DOMAIN, id, on))
    }

    pub fn listen_to_modules_and_contexts(&self, on: bool) -> Result<()> {
        [CONTEXT_DESTROYING, MODULE_LOADED, MODULE_UNLOADING]
            .into_iter()
            .try_for_each(|id| self.enable(RESOURCE_DOMAIN, id, on))
    }
}

impl Cupti {
    pub(super) fn call_name(&self, domain: u32, id: u32) -> Option<String> {
        let mut name: *const c_char = std::ptr::null();
        // SAFETY: CUPTI stores a static string.
        unsafe {
            invoke!(self.cupti, cuptiGetCallbackName(domain, id, &raw mut name))
                .ok()
                .map(|()| text(name))
        }
    }

    /// The number that activity records give the stream.
    pub fn stream_id(&self, context: Context, stream: Stream) -> u32 {
        let per_thread = u8::from(stream == Stream::PER_THREAD);
        let mut id = 0_u32;
        // SAFETY: both handles come from the call in progress.
        let _ = unsafe {
            invoke!(self.cupti, cuptiGetStreamIdEx(context.0, stream.0, per_thread, &raw mut id))
        };
        id
    }
}

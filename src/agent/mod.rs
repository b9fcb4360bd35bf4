//! The library that the driver loads into the profiled program. It only collects.
//!
//! It prints nothing and catches every panic. On a failure it records why, turns itself off and
//! lets the program go on.

mod counters;
mod counting;
pub mod filter;
mod gate;
mod gpu;
mod graphs;
mod kernels;
mod link;
mod live;
mod memory;
mod multiplex;
mod picker;
mod ranges;
mod route;
mod shadows;
mod snapshot;
mod source;
pub mod tracing;
mod window;

use crate::journal::{Problem, Record};
use crate::nvidia::callbacks::{Notice, Subscriber};
use crate::nvidia::calls::Kind;
use crate::nvidia::library::{self, Cupti};
use crate::nvidia::{self, nvtx};
use crate::orders::{self, Job, Orders};
use link::Link;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(50);

/// What lives as long as the process.
struct Agent {
    pid: u32,
    orders: &'static Orders,
    link: &'static Link,
    cupti: &'static Cupti,
    subscriber: Subscriber,
}

static AGENT: OnceLock<Agent> = OnceLock::new();
static OFF: AtomicBool = AtomicBool::new(false);
static RUN: LazyLock<Option<(PathBuf, Orders)>> = LazyLock::new(|| {
    // The agent has its own copy of the standard library, so this hook is not the program's.
    panic::set_hook(Box::new(|_| {}));
    let folder = PathBuf::from(std::env::var_os(orders::RUN_VARIABLE)?);
    let orders = orders::read(&folder.join(orders::ORDERS_FILE)).ok()?;
    Some((folder, orders))
});

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The agent, unless this is the forked child of a process that has one.
fn own_agent() -> Option<&'static Agent> {
    AGENT.get().filter(|agent| agent.pid == std::process::id())
}

fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        OFF.store(true, Ordering::Relaxed);
        if let Some(agent) = own_agent() {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            agent.link.write(&Record::Problem(Problem::Internal, text.into()));
        }
        T::default()
    })
}

/// The driver calls this from `cuInit`, because `CUDA_INJECTION64_PATH` names this library.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| guarded(start).unwrap_or_default());
    1
}

/// NVTX calls this at its first use, because `NVTX_INJECTION64_PATH` names this library.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(tables: nvtx::ExportTables) -> i32 {
    // SAFETY: `tables` is what NVTX passed.
    let attach = || unsafe { nvtx::attach(tables, |call| guarded(|| ranges::receive(call))) };
    guarded(|| RUN.is_some() && attach()).into()
}

fn start() -> Option<()> {
    let (folder, orders) = RUN.as_ref()?;
    let parent = std::os::unix::process::parent_id().to_string();
    if !orders.children && std::env::var(orders::KEEPER_VARIABLE).ok()? != parent {
        return None;
    }
    let link = Link::open(folder).ok()?;
    let cupti = library::loaded_folder().or_else(|| orders.cupti.clone());
    let open = if orders.job == Job::Nothing { Cupti::open_to_trace } else { Cupti::open };
    let cupti = match cupti.map(|folder| open(&folder)) {
        Some(Ok(cupti)) => &*Box::leak(Box::new(cupti)),
        failure => {
            let text = failure.and_then(Result::err).map(|error| error.to_string());
            link.write(&Record::Problem(Problem::NoCupti, text.unwrap_or_default()));
            return None;
        }
    };
    link.write(&Record::Library { folder: cupti.folder.clone(), version: cupti.version });
    attach(orders, link, cupti).map_err(|error| link.problem(&error)).ok()
}

fn attach(
    orders: &'static Orders,
    link: &'static Link,
    cupti: &'static Cupti,
) -> nvidia::Result<()> {
    let subscriber = Subscriber::new(cupti, |notice| guarded(|| receive(notice)))?;
    let pid = std::process::id();
    let agent = AGENT.get_or_init(|| Agent { pid, orders, link, cupti, subscriber });
    if let Some(trace) = orders.trace {
        tracing::start(agent, trace)?;
    }
    let counting = orders.job != Job::Nothing;
    if counting {
        gate::install(counting::Counting::new(agent)?);
    }
    agent.listen(counting)?;
    finish_first();
    let ticker = std::thread::Builder::new().name("gpucount".into()).spawn(move || {
        while !OFF.load(Ordering::Relaxed) {
            std::thread::sleep(TICK);
            guarded(|| {
                if link.folder.join(orders::STOP_FILE).exists() {
                    return finish();
                }
                tracing::tick();
                gate::with(counting::Counting::tick);
            });
        }
    });
    ticker
        .map(drop)
        .map_err(|error| nvidia::Error::Other(format!("no thread could be started: {error}")))
}

impl Agent {
    fn listen(&self, counting: bool) -> nvidia::Result<()> {
        self.subscriber.listen_to_modules_and_contexts(counting)?;
        self.subscriber
            .listen(|kind, name| counting && kind != Kind::Harmless || tracing::wants(kind, name))
    }
}

fn receive(notice: Notice) {
    match notice {
        Notice::Call(call) => {
            tracing::observe(call);
            gate::pass(call);
        }
        Notice::DriverStarted => tracing::driver_started(),
        Notice::ContextDestroying(context) => gate::with(|counting| counting.forget(context)),
        Notice::ModuleLoaded { context, id, cubin } => kernels::module_loaded(context, id, cubin),
        Notice::ModuleUnloading { id } => kernels::module_unloading(id),
    }
}

/// Exit handlers run in reverse order, and ours must run before those of the CUDA runtime and of
/// CUPTI, which register theirs as they are first used. So call this after each such first use.
fn finish_first() {
    static REGISTERED: AtomicU32 = AtomicU32::new(0);
    if REGISTERED.load(Ordering::Relaxed) < 16 {
        REGISTERED.fetch_add(1, Ordering::Relaxed);
        nvidia::at_exit(finish_at_exit);
    }
}

/// The exiting thread's thread-local data, which CUPTI needs, is already gone, so a new one works.
extern "C" fn finish_at_exit() {
    if own_agent().is_some() && !OFF.load(Ordering::Relaxed) {
        let _ = std::thread::Builder::new().spawn(finish).map(std::thread::JoinHandle::join);
    }
}

fn finish() {
    static FINISHED: AtomicBool = AtomicBool::new(false);
    guarded(|| {
        let Some(agent) = own_agent().filter(|_| !FINISHED.swap(true, Ordering::Relaxed)) else {
            return;
        };
        gate::with(counting::Counting::stop);
        tracing::finish();
        OFF.store(true, Ordering::Relaxed);
        agent.link.end();
    });
}

//! What lives as long as the profiled process.

use super::link::Link;
use crate::config::{self, AgentConfig};
use crate::ffi::os;
use crate::journal::{Problem, Record, Stage};
use crate::nvidia::callbacks::Subscriber;
use crate::nvidia::library::Cupti;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};

pub struct Agent {
    pub pid: u32,
    pub config: &'static AgentConfig,
    pub link: &'static Link,
    pub cupti: &'static Cupti,
    /// With the exit handler. `None` where the program itself has called the agent in.
    pub injection: Option<(Subscriber, extern "C" fn())>,
}

pub static AGENT: OnceLock<Agent> = OnceLock::new();
static OFF: AtomicBool = AtomicBool::new(false);

/// Only an agent on standby is ever anything but active.
#[derive(Clone, Copy, PartialEq)]
pub enum Session {
    Active,
    /// It follows only stream captures, for the origins of graph nodes.
    Dormant,
    /// A capture is being set up.
    Preparing,
    /// A capture is over, and CUPTI is to be finalised on the way out of a call.
    Detaching,
    Finalizing,
    Finalized,
    /// The program's own profiler has CUPTI, for good.
    Yielded,
}

static SESSION: AtomicU8 = AtomicU8::new(Session::Active as u8);

impl Session {
    pub fn current() -> Self {
        use Session::*;
        let all = [Active, Dormant, Preparing, Detaching, Finalizing, Finalized, Yielded];
        all[usize::from(SESSION.load(Ordering::SeqCst))]
    }

    pub fn make_current(self) {
        SESSION.store(self as u8, Ordering::SeqCst);
    }

    /// Returns whether `self` was current.
    pub fn change_to(self, next: Self) -> bool {
        SESSION.compare_exchange(self as u8, next as u8, Ordering::SeqCst, Ordering::SeqCst).is_ok()
    }
}

pub fn is_active() -> bool {
    Session::current() == Session::Active
}

/// Runs `work` unless the agent is off. The process cannot exit meanwhile.
pub fn before_exit(work: impl FnOnce()) {
    static BUSY: Mutex<()> = Mutex::new(());
    guarded(|| {
        let _busy = super::helper::lock(&BUSY);
        if !is_off() {
            work();
        }
    });
}

/// The folder of the run, and what the supervisor has put there.
pub static RUN: LazyLock<Option<(PathBuf, AgentConfig)>> = LazyLock::new(|| {
    // The agent has its own copy of the standard library, so this hook is not the program's.
    panic::set_hook(Box::new(|_| {}));
    let folder = PathBuf::from(std::env::var_os(config::RUN_VARIABLE)?);
    let config = config::read(&folder.join(config::CONFIG_FILE)).ok()?;
    Some((folder, config))
});

/// The agent, unless this is the forked child of a process that has one.
pub fn own_agent() -> Option<&'static Agent> {
    AGENT.get().filter(|agent| agent.pid == std::process::id())
}

/// Call it in a child that `fork` has just made. If the parent had an agent, the child has a copy
/// of its locks in any state, and none of its threads.
pub fn forked() {
    if AGENT.get().is_some() {
        turn_off();
    }
}

pub fn is_off() -> bool {
    OFF.load(Ordering::Relaxed)
}

pub fn turn_off() {
    OFF.store(true, Ordering::Relaxed);
}

/// Keeps a panic from the program, and turns the agent off after one.
pub fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| {
        turn_off();
        if let Some(Agent { link, .. }) = own_agent() {
            let text = cause.downcast_ref::<String>().map(String::as_str);
            let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            link.write(&Record::Problem(Problem::Internal, text.into()));
            give_up(link, "gpucount's agent failed".into());
        }
        T::default()
    })
}

/// Ends the journal at once, with no further call to CUPTI.
pub fn give_up(link: &Link, reason: String) {
    turn_off();
    super::lease::unlock_all();
    link.write(&Record::Truncated(reason));
    // Whatever it was doing is over, and no deadline may fire for it.
    link.stage(Stage::Idle);
    link.write(&Record::End);
}

impl Agent {
    pub fn is_on_standby(&self) -> bool {
        self.config.standby.is_some()
    }

    pub fn subscriber(&self) -> Option<&Subscriber> {
        self.injection.as_ref().map(|(subscriber, _)| subscriber)
    }

    /// Between captures, leaves CUPTI to the program's own profiler. Returns whether it has.
    pub fn yield_cupti(&self) -> bool {
        if [Session::Dormant, Session::Detaching].iter().any(|it| it.change_to(Session::Yielded)) {
            self.subscriber().into_iter().for_each(Subscriber::unsubscribe);
        }
        Session::current() == Session::Yielded
    }

    /// Exit handlers run in reverse order, and ours must run before those of the CUDA runtime and
    /// of CUPTI, which register theirs as they are first used. So call this after each such
    /// first use.
    pub fn renew_exit_handler(&self) {
        static REGISTERED: AtomicU32 = AtomicU32::new(0);
        if let Some((_, handler)) = self.injection
            && REGISTERED.fetch_add(1, Ordering::Relaxed) < 32
        {
            os::at_exit(handler);
        }
    }
}

//! Where SIGTERM would end the process at once, lets the agent save what it holds first.

use super::os::handler_of;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The thread that got the signal may hold a lock that the agent needs. So it goes on if the agent
/// shows no progress for this long.
const PATIENCE: Duration = Duration::from_millis(500);

static TERMINATED: AtomicBool = AtomicBool::new(false);
static OWNER: AtomicU32 = AtomicU32::new(0);
static PROGRESS: AtomicU32 = AtomicU32::new(0);

fn own_handler() -> libc::sighandler_t {
    note as *const () as libc::sighandler_t
}

extern "C" fn note(_: c_int) {
    // A handler that the program has installed since may pass the signal on to this one.
    if handler_of(libc::SIGTERM) != own_handler() {
        return;
    }
    TERMINATED.store(true, SeqCst);
    // A forked child has no thread that would act on the flag.
    if OWNER.load(SeqCst) != std::process::id() {
        return die_if_terminated();
    }
    // Without the agent this thread would run no further, so it stays here.
    let (mut seen, mut since) = (PROGRESS.load(SeqCst), Instant::now());
    while since.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(5));
        if PROGRESS.load(SeqCst) != seen {
            (seen, since) = (PROGRESS.load(SeqCst), Instant::now());
        }
    }
}

/// From now on SIGTERM waits for `die_if_terminated`, unless the program handles or ignores it.
pub fn defer() {
    OWNER.store(std::process::id(), SeqCst);
    if handler_of(libc::SIGTERM) == libc::SIG_DFL {
        // SAFETY: the handler makes only calls that are safe in one.
        unsafe { libc::signal(libc::SIGTERM, own_handler()) };
    }
}

/// Shows a thread that waits in the handler that the agent is not stuck.
pub fn show_progress() {
    PROGRESS.fetch_add(1, SeqCst);
}

pub fn is_terminated() -> bool {
    TERMINATED.load(SeqCst)
}

pub fn die_if_terminated() {
    if is_terminated() {
        // SAFETY: both calls take plain numbers.
        unsafe {
            libc::signal(libc::SIGTERM, libc::SIG_DFL);
            libc::kill(libc::getpid(), libc::SIGTERM);
        }
    }
}

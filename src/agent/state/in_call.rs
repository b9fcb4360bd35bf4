//! Has the watcher of `host.py` read the main thread's stack while that thread is still in a launch.
//!
//! Python runs a pending call only after a call or at a loop's end. CuPy launches within `a * b`, so
//! the stack would by then be that of a later line. The launching thread cannot take the
//! interpreter's lock without the risk of a deadlock, but it can wait a moment for one that does.

use super::host;
use crate::ffi::python::{Gil, Python};
use crate::journal::monotonic;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// In nanoseconds. Another thread hands the interpreter's lock over within 5 ms.
const PATIENCE: u64 = 20_000_000;
/// For this long the watcher stays awake for the next launch, since waking it costs several launches.
const LINGERING: u64 = 200_000;

static IS_NEEDED: AtomicBool = AtomicBool::new(false);
static IS_ASKED: AtomicBool = AtomicBool::new(false);
static ANSWERED: AtomicU64 = AtomicU64::new(0);

pub fn review(gil: &Gil) {
    IS_NEEDED.store(gil.has_imported(c"cupy"), SeqCst);
}

fn spin_until(end: u64, is_over: impl Fn() -> bool) {
    while !is_over() && monotonic() < end {
        std::thread::yield_now();
    }
}

/// On the main thread, in a driver call. Returns once the watcher has the lock, or will not get it.
pub fn ask(python: &Python) {
    if IS_NEEDED.load(SeqCst) && host::is_watched() && !python.is_locked_here() {
        IS_ASKED.store(true, SeqCst);
        host::wake();
        spin_until(monotonic() + PATIENCE, || !IS_ASKED.load(SeqCst));
        IS_ASKED.store(false, SeqCst);
    }
}

/// On the watcher.
pub fn is_asked() -> bool {
    spin_until(ANSWERED.load(SeqCst) + LINGERING, || IS_ASKED.load(SeqCst));
    IS_ASKED.load(SeqCst)
}

/// Whether the main thread is still in the call. It then cannot go on before the lock is given up.
pub fn take(_: &Gil) -> bool {
    ANSWERED.store(monotonic(), SeqCst);
    IS_ASKED.swap(false, SeqCst)
}

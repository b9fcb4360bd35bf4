//! The signals that gpucount gets while it profiles. They are meant for the program, so each is
//! passed on, and gpucount stays to save the report.

use super::reaper::{self, PASSED_ON};
use crate::ffi::signals::SignalSet;
use crate::journal::monotonic;
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGINT, SIGUSR1, SIGUSR2};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// `timeout` signals its child and then its group. Within this many nanoseconds, that is one signal.
const SAME_SIGNAL: u64 = 100_000_000;

/// Set by the handler itself, since a deadline may be checked before any other thread has run.
static HAS_CONTINUED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

struct Received {
    /// Signals that ask a program to end.
    interrupts: u32,
    ctrl_c: u32,
    /// The latest signal, and when it came.
    latest: (i32, u64),
    continued: u64,
    /// The reaper of the run in progress.
    reaper: Option<u32>,
}

fn received() -> MutexGuard<'static, Received> {
    static RECEIVED: Mutex<Received> = Mutex::new(Received {
        interrupts: 0,
        ctrl_c: 0,
        latest: (0, 0),
        continued: 0,
        reaper: None,
    });
    RECEIVED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Received {
    fn add(&mut self, signal: i32, now: u64) {
        let (last, then) = std::mem::replace(&mut self.latest, (signal, now));
        if last == signal && now - then < SAME_SIGNAL {
            return;
        }
        let interrupts =
            !matches!(signal, SIGUSR1 | SIGUSR2) && !SignalSet::ignored_at_start().contains(signal);
        let is_ctrl_c = interrupts && signal == SIGINT;
        self.interrupts += u32::from(interrupts);
        self.ctrl_c += u32::from(is_ctrl_c);
        match self.reaper {
            Some(reaper) if is_ctrl_c && self.ctrl_c == 2 => reaper::end_tree(reaper),
            Some(reaper) if !is_ctrl_c || self.ctrl_c == 1 => reaper::pass_on(reaper, signal),
            // Whoever asks a third time does not want to wait for the report either.
            _ if interrupts && self.interrupts > 2 => {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            _ => {}
        }
    }
}

pub fn start_listening() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Where SIGCHLD is ignored, no child can be waited for.
        let all = PASSED_ON.into_iter().chain([SIGCHLD]);
        let _ = signal_hook::flag::register(SIGCONT, HAS_CONTINUED.clone());
        let Ok(mut signals) = signal_hook::iterator::Signals::new(all) else { return };
        std::thread::spawn(move || {
            let passed_on = signals.forever().filter(|&signal| signal != SIGCHLD);
            passed_on.for_each(|signal| received().add(signal, monotonic()));
        });
    });
}

/// Names the reaper that takes signals to the program, for as long as it lives.
pub fn pass_to(reaper: Option<u32>) {
    received().reaper = reaper;
}

pub fn is_interrupted() -> bool {
    received().interrupts > 0
}

/// Whether a second Ctrl-C has killed the program.
pub fn is_forced() -> bool {
    received().ctrl_c > 1
}

/// How long ago a time on the `monotonic` clock was, or else the end of a later Ctrl-Z. A job that
/// was stopped has missed no deadline.
pub fn running_since(time: u64) -> Duration {
    let (now, mut received) = (monotonic(), received());
    if HAS_CONTINUED.swap(false, Ordering::Relaxed) {
        received.continued = monotonic();
    }
    Duration::from_nanos(now.saturating_sub(time.max(received.continued)))
}

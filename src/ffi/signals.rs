//! Signal dispositions, which a program must inherit as if gpucount were not in between.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A set of the signals 1 to 31, one bit each.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct SignalSet(u32);

static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);

/// It runs before `main`, because Rust's runtime begins by ignoring SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = {
    extern "C" fn note() {
        let ignored = (1..32).filter(|&signal| super::os::handler_of(signal) == libc::SIG_IGN);
        IGNORED_AT_START.store(SignalSet::of(ignored).0, Relaxed);
    }
    note
};

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        Self(signals.into_iter().fold(0, |bits, signal| bits | 1 << signal))
    }

    /// Those that whoever started this process had it ignore, as `nohup` does.
    pub fn ignored_at_start() -> Self {
        Self(IGNORED_AT_START.load(Relaxed))
    }

    pub fn contains(self, signal: c_int) -> bool {
        self.0 & 1 << signal != 0
    }

    /// Makes the command start with exactly these signals ignored.
    pub fn ignore_in(self, command: &mut Command) {
        let set = move || {
            for signal in 1..32 {
                let handler = if self.contains(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
                // SAFETY: neither handler is code. The call fails for SIGKILL and SIGSTOP.
                unsafe { libc::signal(signal, handler) };
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(set) };
    }
}

/// Makes the command's process die with the thread that starts it.
pub fn kill_with_parent(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Has this process sent `signal` when its parent dies.
pub fn on_parent_death(signal: c_int) {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong) };
}

/// Unlike rustix's `kill_process`, this takes real-time signals too.
pub fn send(pid: u32, signal: c_int) {
    // SAFETY: the call takes plain numbers.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

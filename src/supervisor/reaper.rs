//! The process that stands between the supervisor and the program, so that no part of the program
//! outlives either of them.
//!
//! It adopts orphans, and ends the whole tree when the program ends, when it is sent SIGTERM, or
//! when the supervisor dies. The program stays in the terminal's process group.

use super::tree;
use crate::config::{self, REAPER_VARIABLE};
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::{Duration, Instant};

pub const REAPER_ARGUMENT: &str = "__reap";
/// How long a process may take to end by itself, and then again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Status(i32),
    Signal(i32),
    NotStarted(String),
}

impl Exit {
    pub fn is_success(&self) -> bool {
        *self == Self::Status(0)
    }

    /// As a shell would report it.
    pub fn status(&self) -> u8 {
        match self {
            Self::Status(status) => *status as u8,
            Self::Signal(signal) => 128 + *signal as u8,
            Self::NotStarted(_) => 127,
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Status(status) => write!(out, "the program exited with status {status}"),
            Self::Signal(signal) => {
                let name = signal_hook::low_level::signal_name(*signal).unwrap_or("unknown");
                write!(out, "the program was killed by signal {signal} ({name})")
            }
            Self::NotStarted(error) => write!(out, "the program could not be started: {error}"),
        }
    }
}

/// Collects every child that has ended. Returns whether any is left.
fn reap(program: Pid, exit: &mut Option<Exit>) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == program => {
                *exit = status
                    .exit_status()
                    .map(Exit::Status)
                    .or(status.terminating_signal().map(Exit::Signal));
            }
            Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// The arguments are the supervisor's process ID, the file for the `Exit`, and the command.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    let [supervisor, exit_file, program, rest @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut signals =
        signal_hook::iterator::Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    process::set_child_subreaper(Some(process::getpid()))?;
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    if *supervisor != *std::os::unix::process::parent_id().to_string() {
        return Ok(());
    }
    let mut command = std::process::Command::new(program);
    command.args(rest).env(REAPER_VARIABLE, std::process::id().to_string());
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    let program = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            return config::write(Path::new(exit_file), &Exit::NotStarted(error.to_string()));
        }
    };
    let (mut exit, mut told_to_end) = (None, false);
    while exit.is_none() && !told_to_end {
        told_to_end = signals.wait().any(|signal| signal == SIGTERM);
        reap(program, &mut exit);
    }
    let steps = [None, Some(Signal::TERM)].into_iter().skip(told_to_end.into());
    // A process inside the driver can take a while to die, and may fork until it does.
    for signal in steps.chain([Some(Signal::KILL); 60]) {
        if !reap(program, &mut exit) {
            break;
        }
        signal.into_iter().for_each(|signal| tree::signal_descendants(std::process::id(), signal));
        let start = Instant::now();
        while reap(program, &mut exit) && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    config::write(Path::new(exit_file), &exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw())))
}

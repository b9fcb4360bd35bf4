//! The process that stands between the supervisor and the program.
//!
//! It passes signals on, and adopts orphans so that it can end the whole tree when the supervisor
//! asks for that or is killed. Otherwise it ends when the program does, and leaves the program's
//! background children running. The program stays in the terminal's process group.

use super::tree;
use crate::config::{self, REAPER_VARIABLE, RUN_VARIABLE};
use crate::ffi::signals::{self, SignalSet};
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub const REAPER_ARGUMENT: &str = "__reap";
/// The signals that people and schedulers send to a job.
pub const PASSED_ON: [i32; 6] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
const ORDERS_FILE: &str = "orders";
const ENDING_FILE: &str = "ending";
/// How long a process may take to end by itself, and then again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
/// How long the sender of a signal gets to reach the rest of the job itself.
const SPREADING: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
struct Orders {
    supervisor: u32,
    ignored: SignalSet,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub exit: Exit,
    /// How many of the program's processes run on in the background.
    pub survivors: usize,
}

impl Ending {
    pub fn read(run: &Path) -> Self {
        let killed = Self { exit: Exit::Signal(Signal::KILL.as_raw()), survivors: 0 };
        config::read(&run.join(ENDING_FILE)).unwrap_or(killed)
    }
}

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

/// The command that runs `program` under a reaper, for the run in this folder.
pub fn command(run: &Path, program: &[OsString]) -> io::Result<Command> {
    let orders = Orders { supervisor: std::process::id(), ignored: SignalSet::ignored_at_start() };
    config::write(&run.join(ORDERS_FILE), &orders)?;
    // It has room from now on, in case the disk fills.
    std::fs::write(run.join(ENDING_FILE), [u8::MAX; 64])?;
    let mut command = Command::new(crate::nvperf::own_program());
    // Under another name, `pkill gpucount` is not taken for a signal to the whole job.
    command.arg0("reaper").arg(REAPER_ARGUMENT).args(program).env(RUN_VARIABLE, run);
    // Until it has its handlers.
    SignalSet::of(PASSED_ON).ignore_in(&mut command);
    Ok(command)
}

/// The supervisor's requests are real-time signals: this one, and then one for each of `PASSED_ON`.
fn end_request() -> i32 {
    libc::SIGRTMIN()
}

fn requests() -> impl Iterator<Item = (i32, i32)> {
    (end_request() + 1..).zip(PASSED_ON)
}

/// Has a reaper end the program and all its descendants.
pub fn end_tree(reaper: u32) {
    signals::send(reaper, end_request());
}

/// Has a reaper send the program a signal, unless the program has had it from the same sender.
pub fn pass_on(reaper: u32, signal: i32) {
    if let Some((request, _)) = requests().find(|&(_, passed)| passed == signal) {
        signals::send(reaper, request);
    }
}

struct Reaper {
    program: Pid,
    exit: Option<Exit>,
    signals: Signals,
    /// When each signal last came to this process itself, and so to the whole job.
    heard: HashMap<i32, Instant>,
    requested: Vec<i32>,
    must_end: bool,
}

impl Reaper {
    /// Collects every child that has ended. Returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.program => {
                    let killed = status.terminating_signal().map(Exit::Signal);
                    self.exit = status.exit_status().map(Exit::Status).or(killed);
                }
                Ok(Some(_)) | Err(rustix::io::Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn listen(&mut self, blocks: bool) {
        for signal in if blocks { self.signals.wait() } else { self.signals.pending() } {
            self.must_end |= signal == end_request();
            match requests().find(|&(request, _)| request == signal) {
                Some((_, passed)) => self.requested.push(passed),
                None => drop(self.heard.insert(signal, Instant::now())),
            }
        }
    }

    /// A terminal signals its whole process group, and `kill PID` only the supervisor. Either way
    /// the program must get the signal once.
    fn pass_signals_on(&mut self) {
        while let Some(signal) = self.requested.pop() {
            std::thread::sleep(SPREADING);
            self.listen(false);
            let came_to_all = self.heard.remove(&signal).is_some_and(|it| it.elapsed() < GRACE);
            if !came_to_all || process::getpgid(Some(self.program)) != Ok(process::getpgrp()) {
                signals::send(self.program.as_raw_pid() as u32, signal);
            }
        }
    }

    /// Returns whether any process is left after the grace.
    fn wait_for_the_rest(&mut self) -> bool {
        let start = Instant::now();
        while self.reap() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.reap()
    }

    fn end_tree(&mut self) {
        // A process inside the driver can take a while to die, and may fork until it does.
        for signal in [Signal::TERM].into_iter().chain([Signal::KILL; 60]) {
            tree::signal_descendants(std::process::id(), signal);
            if !self.wait_for_the_rest() {
                break;
            }
        }
    }

    fn follow(mut self) -> Ending {
        while self.exit.is_none() && !self.must_end {
            self.listen(true);
            self.pass_signals_on();
            self.reap();
        }
        if !self.must_end && self.wait_for_the_rest() {
            self.listen(false);
        }
        if self.must_end {
            self.end_tree();
        }
        let survivors = if self.reap() { tree::count_descendants(std::process::id()) } else { 0 };
        Ending { exit: self.exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw())), survivors }
    }
}

/// The arguments are the program's command.
pub fn run(arguments: &[OsString]) -> io::Result<()> {
    let (Some(run), [program, rest @ ..]) = (std::env::var_os(RUN_VARIABLE), arguments) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let run = PathBuf::from(run);
    let orders: Orders = config::read(&run.join(ORDERS_FILE))?;
    let requests = requests().map(|(request, _)| request).chain([end_request()]);
    let signals = Signals::new(PASSED_ON.into_iter().chain(requests).chain([SIGCHLD]))?;
    rustix::thread::set_name(c"reaper")?;
    process::set_child_subreaper(Some(process::getpid()))?;
    signals::on_parent_death(end_request());
    if orders.supervisor != std::os::unix::process::parent_id() {
        return Ok(());
    }
    let mut command = Command::new(program);
    command.args(rest).env(REAPER_VARIABLE, std::process::id().to_string());
    orders.ignored.ignore_in(&mut command);
    signals::kill_with_parent(&mut command);
    let ending = match command.spawn() {
        Ok(child) => Reaper {
            program: Pid::from_child(&child),
            exit: None,
            signals,
            heard: HashMap::new(),
            requested: Vec::new(),
            must_end: false,
        }
        .follow(),
        Err(error) => Ending { exit: Exit::NotStarted(error.to_string()), survivors: 0 },
    };
    let mut file = std::fs::File::options().write(true).open(run.join(ENDING_FILE))?;
    io::Write::write_all(&mut file, &postcard::to_stdvec(&ending).map_err(io::Error::other)?)
}

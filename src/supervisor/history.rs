//! What the runs so far have shown, and the decisions that follow from it. Nothing here does I/O.

use super::reaper::Exit;
use crate::config::Job;
use crate::failure;
use crate::journal::LaunchId;
use crate::store::{PassSummary, Status};
use std::time::Duration;

/// The launch that was running when something went wrong. Pass 0 is the program's own run of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Blame {
    pub process: i64,
    pub launch: LaunchId,
    pub pass: u32,
}

#[derive(Clone)]
pub struct Outcome {
    pub job: Job,
    pub exit: Exit,
    /// gpucount ended the program, so its exit says nothing.
    pub stopped: bool,
    /// A process's journal ends before its GPU work did.
    pub abrupt: bool,
    /// What went wrong with the run, if anything.
    pub trouble: Option<(Status, String)>,
    pub blame: Option<Blame>,
    pub passes: Vec<u32>,
    pub wall: Duration,
    /// Some launch got a pass that it lacked.
    pub gained: bool,
    /// A further run would avoid something that this one failed on.
    pub has_remedy: bool,
    /// Some process launched kernels into more than one stream.
    pub several_streams: bool,
    /// The driver refused one of the program's allocations.
    pub out_of_memory: bool,
}

impl Outcome {
    pub fn new(job: Job) -> Self {
        Self {
            job,
            exit: Exit::Status(0),
            stopped: false,
            abrupt: false,
            trouble: None,
            blame: None,
            passes: Vec::new(),
            wall: Duration::ZERO,
            gained: false,
            has_remedy: false,
            several_streams: false,
            out_of_memory: false,
        }
    }

    /// A program that ends by itself, even with an error, has shown all the launches that it makes.
    pub fn was_cut(&self) -> bool {
        self.trouble.is_some() && (self.stopped || self.abrupt || self.blame.is_some())
    }

    /// Whether it may have failed because its kernels did not run together.
    pub fn may_need_concurrency(&self) -> bool {
        let serialises = matches!(
            self.job,
            Job::Count(mode) if !mode.has_ranges() && mode != crate::journal::Mode::Sampled
        );
        let stuck = self.blame.is_some() && matches!(self.trouble, Some((Status::Timeout, _)));
        serialises
            && self.several_streams
            && !self.out_of_memory
            && (stuck
                || !self.stopped
                    && self.blame.is_none()
                    && matches!(self.exit, Exit::Status(1..) | Exit::Signal(libc::SIGABRT)))
    }
}

#[derive(Default)]
pub struct History {
    /// The runs for the present report. Those that `--top` made first are only counted.
    pub runs: Vec<Outcome>,
    pub started: u32,
    /// How many processes have used CUDA.
    pub agents: u32,
    /// Some run has reached the program's end, so every launch has its row.
    pub listed: bool,
    pub timed_out: bool,
    /// An interrupt killed the program, or kept a run from being made.
    pub left_undone: bool,
    /// How many processes the latest run left in the background.
    pub survivors: usize,
    pub first_exit: Option<Exit>,
    /// Why counters cannot be had, or trusted.
    pub problem: Option<String>,
    /// Rows and passes that are not tried again, and launches that now run untouched.
    pub given_up: Vec<(i64, u32)>,
    pub banned: Vec<(i64, LaunchId)>,
    pub ranges: Vec<String>,
    pub own_cupti: Option<std::path::PathBuf>,
    /// What is wrong with the version of CUPTI that the agents use.
    pub misfit: Option<String>,
}

/// What the report holds at the end.
pub struct Result<'a> {
    pub launches: u64,
    /// The passes that were asked for, which an overview's few replayed launches are not held to.
    pub passes: &'a [PassSummary],
    pub chose_any: bool,
    pub lost_samples: bool,
    pub cut_short: bool,

    /// Pass on the program's own exit status.
    pub check_exit: bool,
}

impl History {
    /// Keeps the next run from the launch and pass that failed, or at a second failure from the
    /// launch altogether. `by_pass` says whether a single pass can be left out.
    pub fn leave_out(&mut self, outcome: &mut Outcome, row: Option<i64>, by_pass: bool) {
        let Some(blame) =
            outcome.blame.filter(|blame| !self.banned.contains(&(blame.process, blame.launch)))
        else {
            return;
        };
        outcome.has_remedy = true;
        let by_pass = by_pass && blame.pass > 0 && outcome.passes.len() > 1;
        match row {
            Some(row) if by_pass && self.given_up.iter().all(|&(other, _)| other != row) => {
                self.given_up.push((row, blame.pass))
            }
            _ => {
                self.banned.push((blame.process, blame.launch));
                self.given_up.extend(
                    row.into_iter()
                        .flat_map(|row| outcome.passes.iter().map(move |&pass| (row, pass))),
                );
            }
        }
    }

    pub fn exit_status(&self, result: &Result) -> u8 {
        let own = self
            .first_exit
            .as_ref()
            .filter(|exit| !exit.is_success() && result.check_exit)
            .map(Exit::status);
        let dropped =
            result.lost_samples || result.passes.iter().any(|pass| pass.status.is_dropped());
        let all_refused = result.chose_any && result.passes.iter().all(|pass| pass.launches == 0);
        match () {
            () if self.problem.is_some() => failure::FAILED,
            () if result.launches == 0 => {
                own.filter(|_| !self.timed_out).unwrap_or(failure::NOTHING_PROFILED)
            }
            () if dropped || self.timed_out && result.cut_short || self.left_undone => {
                failure::PASSES_DROPPED
            }
            () => own.unwrap_or(if all_refused { failure::NOTHING_PROFILED } else { 0 }),
        }
    }
}

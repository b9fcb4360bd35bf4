//! Which runs of the program each mode makes, and what a run that went wrong costs.

use super::deadline::{self, PlainRun};
use super::run::{Outcome, Task};
use super::{Session, job_size};
use crate::failure::usage;
use crate::journal::Mode;
use crate::orders::Job;
use crate::plan::{DURATION, named_passes};
use crate::report::Status;
use anyhow::{Result, bail};
use std::time::Duration;

const MOST_RERUNS: usize = 8;
const MOST_INSTRUCTION_RUNS: usize = 32;
/// What one counter of one range takes on disk, compressed, with room to spare.
const DISK_PER_COUNTER: u64 = 1 << 10;

impl Session<'_> {
    pub(super) fn collect(&mut self) -> Result<()> {
        match self.report.info.mode {
            None => {
                return self
                    .attempt(Task {
                        job: Job::Nothing,
                        traced: true,
                        deadline: self.settings.timeout,
                        done: Vec::new(),
                    })
                    .map(drop);
            }
            Some(Mode::Application) => self.replay_application()?,
            Some(mode) => self.replay_kernels(mode)?,
        }
        self.collect_source()
    }

    /// Those of `passes` that `--only-pass` and `--skip-pass` leave.
    pub(super) fn chosen(&self, mut passes: Vec<u32>) -> Vec<u32> {
        let settings = self.settings;
        passes.retain(|pass| {
            (settings.only.is_empty() || settings.only.contains(pass))
                && !settings.skip.contains(pass)
        });
        passes
    }

    pub(super) fn check_pass_numbers(&self) -> Result<()> {
        let count = self.report.plan.all_passes().len() as u32;
        match self.settings.only.iter().chain(&self.settings.skip).find(|&&pass| pass > count) {
            Some(pass) => Err(usage(format!(
                "there is no pass {pass}: the plan has {count}, which `gpucount plan` shows"
            ))),
            None => Ok(()),
        }
    }

    /// The passes that every known launch has. Where rows may be missing, no pass is complete.
    fn complete_passes(&self) -> Result<Vec<u32>> {
        let summaries = self.report.pass_summaries()?.into_iter();
        Ok(summaries
            .filter(|pass| pass.lacking == 0 && self.listed)
            .map(|pass| pass.index)
            .collect())
    }

    fn can_go_on(&self) -> bool {
        self.interrupts() == 0
            && self.problem.is_none()
            && (self.runs == self.planless_runs || self.report.has_plan())
    }

    fn is_wanted(&self, passes: Vec<u32>, done: &[u32]) -> bool {
        !self.report.has_plan() || self.chosen(passes).iter().any(|pass| !done.contains(pass))
    }

    /// Makes a run, and puts whatever it failed to collect down to its cause.
    fn attempt(&mut self, task: Task) -> Result<Outcome> {
        self.abrupt = false;
        let outcome = self.run(task)?;
        let missing =
            self.problem.clone().unwrap_or_else(|| "the launch did not happen in that run".into());
        let (status, reason) = outcome.trouble.clone().unwrap_or((Status::Failed, missing));
        let blamed = outcome.blame.map(|blame| blame.pass).filter(|&pass| pass > 0);
        let sampled = self.report.info.mode == Some(Mode::Multiplex);
        for &pass in outcome.passes.iter().filter(|&&pass| !sampled || blamed == Some(pass)) {
            self.report.fail_the_rest(
                pass,
                if blamed.is_none_or(|it| it == pass) { status } else { Status::Failed },
                &reason,
            )?;
        }
        // A program that fails the same way in every run is mentioned once.
        if outcome.trouble.is_some()
            && (outcome.stopped || Some(&outcome.exit) != self.first_exit.as_ref())
        {
            let run = if let [_] = outcome.passes[..] {
                format!("the run for {}: ", named_passes(&outcome.passes))
            } else {
                String::new()
            };
            self.progress.say(&format!("{run}{reason}"));
        }
        // A program that ends by itself, even with an error, has shown all the launches that it makes.
        let cut = outcome.trouble.is_some()
            && (outcome.stopped || self.abrupt || outcome.blame.is_some() || self.interrupts() > 0);
        if !self.listed {
            self.listed = !cut;
            self.report.info.cut_short = cut.then_some(reason);
        }
        self.timed_out |= status == Status::Timeout;
        if self.runs == 1 && !(outcome.stopped && outcome.trouble.is_none()) {
            self.first_exit = Some(outcome.exit.clone());
        }
        self.report.info.running.clear();
        self.report.store_info()?;
        Ok(outcome)
    }

    fn rerun_deadline(&self) -> Result<Option<Duration>> {
        let launches = self.report.launch_count()?;
        let on_gpu =
            self.report.one::<f64>("SELECT total(duration) FROM launch_rows", ())?.unwrap_or(0.0);
        let plain = |wall| PlainRun {
            wall: Duration::from_nanos(wall),
            on_gpu: Duration::from_nanos(on_gpu as u64),
            launches,
        };
        Ok(self.settings.timeout.or(self.report.info.plain_run.map(plain).map(deadline::for_rerun)))
    }

    fn replay_application(&mut self) -> Result<()> {
        let mut done = self.complete_passes()?;
        if !self.report.has_plan() && !self.settings.skip.contains(&0) {
            let outcome = self.attempt(Task {
                job: Job::List,
                traced: true,
                deadline: self.settings.timeout,
                done: Vec::new(),
            })?;
            self.report.info.plain_run = Some(outcome.wall.as_nanos() as u64);
        }
        self.check_disk(&done)?;
        while self.can_go_on() && self.is_wanted(self.report.plan.counter_passes(), &done) {
            let task = Task {
                job: Job::Count(Mode::Application),
                traced: false,
                deadline: self.rerun_deadline()?,
                done: done.clone(),
            };
            let outcome = self.attempt(task)?;
            self.report.info.plain_run.get_or_insert(outcome.wall.as_nanos() as u64);
            done.extend(outcome.passes);
        }
        // The source view's passes come next, and need the launches' durations.
        if let Some(host) = &mut self.host {
            while self.report.evaluate_ready(host)? {}
        }
        Ok(())
    }

    /// Every pass's data stays on disk until the last pass has run.
    fn check_disk(&self, done: &[u32]) -> Result<()> {
        let (plan, launches) = (&self.report.plan, self.report.launch_count()?);
        let passes =
            self.chosen(plan.counter_passes()).into_iter().filter(|pass| !done.contains(pass));
        let counters: u64 = passes.map(|pass| plan.passes[pass as usize - 1].len() as u64).sum();
        let needed =
            launches * counters * DISK_PER_COUNTER * (1 + u64::from(self.report.info.cold_cache));
        if let Some(free) = self.workspace.free_bytes().filter(|&free| free < needed) {
            bail!(
                "{launches} launches need about {} MiB in {}, which has {} MiB free: select fewer with -k or -c, or put the report on another disk with -o",
                needed >> 20,
                self.workspace.folder.display(),
                free >> 20
            );
        }
        Ok(())
    }

    fn replay_kernels(&mut self, mode: Mode) -> Result<()> {
        for _ in 0..=MOST_RERUNS {
            let done = self.complete_passes()?;
            if !(self.can_go_on() && self.is_wanted(self.report.plan.counter_passes(), &done)) {
                break;
            }
            let outcome =
                self.attempt(Task { job: Job::Count(mode), traced: false, deadline: None, done })?;
            let dropped = self.report.pass_summaries()?.iter().any(|pass| pass.status.is_dropped());
            if !(self.settings.keep_going && dropped && mode != Mode::Multiplex) {
                break;
            }
            // A rerun is worth making only if something about it is new.
            if !self.leave_out(&outcome)? && self.eager {
                break;
            }
            self.eager = true;
            self.progress.say("running the program again for what is missing");
        }
        Ok(())
    }

    /// Keeps the next run from the launch and pass that failed, or at a second failure from the
    /// launch altogether. Returns whether that changes anything.
    fn leave_out(&mut self, outcome: &Outcome) -> Result<bool> {
        let Some(blame) =
            outcome.blame.filter(|blame| !self.banned.contains(&(blame.process, blame.launch)))
        else {
            return Ok(false);
        };
        let row = self.report.launch(blame.process, blame.launch)?;
        // CUPTI's replay, and the program's own run, cannot leave out a single pass.
        let by_pass = blame.pass > 0
            && outcome.passes.len() > 1
            && self.report.info.mode == Some(Mode::Kernel);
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
        Ok(true)
    }

    /// PC sampling and instruction patching each need the GPU's counters to themselves.
    fn collect_source(&mut self) -> Result<()> {
        let Some([samples, instructions]) = self.report.plan.source_passes() else { return Ok(()) };
        let period = self.settings.sampling_period.map_or_else(|| self.sampling_period(), Ok)?;
        let done = self.complete_passes()?;
        for (pass, job) in [
            (samples, Job::Sample { pass: samples, period }),
            (instructions, Job::Instructions { pass: instructions }),
        ] {
            if !(self.can_go_on() && self.is_wanted(vec![pass], &done)) {
                continue;
            }
            if self.runs > 0 && job_size().is_some() {
                self.report.note("the source view needs reruns, which one rank of a job cannot make: run the whole job again with --resume")?;
                continue;
            }
            let deadline = if self.report.info.mode == Some(Mode::Application) {
                self.rerun_deadline()?
            } else {
                None
            };
            // CUPTI 13.0 counts the instructions of only one kernel in a run, so go on while that helps.
            for _ in 0..if pass == samples { 1 } else { MOST_INSTRUCTION_RUNS } {
                let before = self.report.pass_summaries()?[pass as usize - 1].launches;
                let outcome =
                    self.attempt(Task { job, traced: false, deadline, done: Vec::new() })?;
                let after = &self.report.pass_summaries()?[pass as usize - 1];
                if after.lacking == 0
                    || after.launches == before
                    || outcome.stopped
                    || !self.can_go_on()
                    || job_size().is_some()
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The exponent that takes at most about 8,000 samples on each SM in the longest launch.
    fn sampling_period(&self) -> Result<u32> {
        let sql = "SELECT max(value) FROM value_rows v JOIN metrics m ON m.id = v.metric WHERE m.name = ?";
        let cycles = self.report.one::<f64>(sql, [DURATION])?.map_or(8e6, |time| time * 2.0);
        Ok(((cycles / 8000.0).log2().ceil() as u32).clamp(5, 31))
    }
}

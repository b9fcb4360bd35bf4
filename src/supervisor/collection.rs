//! Makes the runs that the strategy asks for, and puts what each failed to collect down to its
//! cause.

use super::deadline::{self, PlainRun};
use super::history::Outcome;
use super::strategy::{self, Situation, Task};
use super::{Session, causes, job_size, signals};
use crate::config::{self, Job};
use crate::failure::usage;
use crate::journal::Mode;
use crate::plan::{DURATION, named_passes};
use crate::store::Status;
use anyhow::{Result, bail};
use std::time::Duration;

/// What one counter of one range takes on disk, compressed, with some to spare.
const DISK_PER_COUNTER: u64 = 1 << 10;

impl Session<'_> {
    pub(super) fn collect(&mut self) -> Result<()> {
        while let Some(task) = self.next_task()?.filter(|_| self.history.problem.is_none()) {
            if signals::is_interrupted() {
                self.history.left_undone = true;
                break;
            }
            if self.history.runs.iter().all(|run| run.job == Job::List) && self.report.info.reruns()
            {
                self.check_disk(&task.done)?;
            }
            if task.eager
                && !task.traced
                && !self.report.info.reruns()
                && self.history.runs.last().is_some_and(|run| run.job == task.job)
                && matches!(task.job, Job::Count(_))
            {
                self.progress.say("running the program again for what is missing");
            }
            self.attempt(task)?;
        }
        let lacks_source = self.report.plan.source
            && self.report.pass_summaries()?.iter().rev().take(2).any(|pass| pass.lacking > 0);
        if lacks_source && job_size().is_some() {
            self.report.note(
                "the source view needs reruns, which one rank of a job cannot make: run the whole \
                 job again with --resume",
            )?;
        }
        Ok(())
    }

    fn next_task(&mut self) -> Result<Option<Task>> {
        // The source view's period needs the launches' durations, once they have all their passes.
        if let Some(host) = self.host.as_mut().filter(|_| self.report.plan.source) {
            while self.report.evaluate_ready(host)? {}
        }
        let (report, settings) = (&self.report, self.settings);
        let passes = report.pass_summaries()?;
        let situation = Situation {
            runs: &self.history.runs,
            counter_passes: report
                .has_plan()
                .then(|| settings.chosen(report.plan.counter_passes())),
            source_passes: self.source_passes(),
            // Where rows may be missing, no pass is complete.
            complete: passes
                .iter()
                .filter(|pass| pass.lacking == 0 && self.history.listed)
                .map(|pass| pass.index)
                .collect(),
            dropped: passes.iter().any(|pass| pass.status.is_dropped()),
            keep_going: settings.keep_going,
            resumed: settings.resume,
            skips_plain_run: settings.skip.contains(&0),
            one_rank: job_size().is_some(),
            timeout: settings.timeout,
            rerun_deadline: self.rerun_deadline()?,
            sampling_period: settings.sampling_period.map_or_else(|| self.sampling_period(), Ok)?,
        };
        Ok(strategy::next(report.info.mode, &situation))
    }

    /// Those of the source view, where the plan has it and the user has chosen them.
    pub(super) fn source_passes(&self) -> [Option<u32>; 2] {
        let chosen = |pass| self.settings.chosen(vec![pass]).pop();
        self.report.plan.source_passes().map(|both| both.map(chosen)).unwrap_or_default()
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

    fn passes_held(&self) -> Result<u64> {
        Ok(self.report.pass_summaries()?.iter().map(|pass| pass.launches).sum())
    }

    fn attempt(&mut self, task: Task) -> Result<()> {
        let before = self.passes_held()?;
        let mut outcome = self.run(task)?;
        outcome.gained = self.passes_held()? > before;
        let missing = self
            .history
            .problem
            .clone()
            .unwrap_or_else(|| "the launch did not happen in that run".into());
        let (status, reason) = outcome.trouble.clone().unwrap_or((Status::Failed, missing));
        let blamed = outcome.blame.map(|blame| blame.pass).filter(|&pass| pass > 0);
        for &pass in outcome
            .passes
            .iter()
            .filter(|&&pass| !self.report.info.pools_launches() || blamed == Some(pass))
        {
            self.report.fail_the_rest(
                pass,
                if blamed.is_none_or(|it| it == pass) { status } else { Status::Failed },
                &reason,
            )?;
        }
        self.tell_of(&outcome, &reason)?;
        let (info, history) = (&mut self.report.info, &mut self.history);
        if !history.listed {
            let cut = outcome.was_cut();
            (history.listed, info.cut_short) = (!cut, cut.then_some(reason));
        }
        history.timed_out |= status == Status::Timeout;
        if history.started == 1 && !(outcome.stopped && outcome.trouble.is_none()) {
            history.first_exit = Some(outcome.exit.clone());
        }
        if info.reruns() {
            info.plain_run.get_or_insert(outcome.wall.as_nanos() as u64);
        } else if self.settings.keep_going {
            // CUPTI's replay cannot leave out a single pass.
            let by_pass = info.mode != Some(Mode::Cupti);
            let row = outcome
                .blame
                .map(|blame| self.report.launch(blame.process, blame.launch))
                .transpose()?;
            history.leave_out(&mut outcome, row.flatten(), by_pass);
        }
        history.runs.push(outcome);
        self.report.info.running.clear();
        self.report.store_info()
    }

    fn tell_of(&self, outcome: &Outcome, reason: &str) -> Result<()> {
        // A program that fails the same way in every run is mentioned once.
        if outcome.trouble.is_none()
            || !outcome.stopped && Some(&outcome.exit) == self.history.first_exit.as_ref()
        {
            return Ok(());
        }
        let run = if let [_] = outcome.passes[..] {
            format!("the run for {}: ", named_passes(&outcome.passes))
        } else {
            String::new()
        };
        self.progress.say(&format!("{run}{reason}"));
        if let Some(folder) = self
            .history
            .own_cupti
            .as_ref()
            .filter(|_| !outcome.stopped && !outcome.exit.is_success())
        {
            self.progress.say(&causes::own_cupti(folder));
        }
        if outcome.may_need_concurrency()
            && !signals::is_interrupted()
            && self.report.tried_count()? > 0
        {
            self.progress.say(causes::SERIALISED);
            self.report.note(causes::SERIALISED)?;
        }
        Ok(())
    }

    fn rerun_deadline(&self) -> Result<Option<Duration>> {
        let Some(wall) = self.report.info.plain_run.filter(|_| self.settings.timeout.is_none())
        else {
            return Ok(self.settings.timeout);
        };
        let (wall, on_gpu) =
            (Duration::from_nanos(wall), Duration::from_nanos(self.report.plain_gpu_time()?));
        Ok(Some(deadline::for_rerun(PlainRun {
            wall,
            on_gpu,
            launches: self.report.launch_count()?,
        })))
    }

    /// Every pass's data stays on disk until the last pass has run.
    fn check_disk(&self, done: &[u32]) -> Result<()> {
        let (plan, launches) = (&self.report.plan, self.report.launch_count()?);
        let passes = self
            .settings
            .chosen(plan.counter_passes())
            .into_iter()
            .filter(|pass| !done.contains(pass));
        let counters: u64 = passes.map(|pass| plan.passes[pass as usize - 1].len() as u64).sum();
        let needed = launches * counters * DISK_PER_COUNTER;
        if let Some(free) = self.workspace.free_bytes().filter(|&free| free < needed) {
            bail!(
                "{launches} launches need about {} MiB in {}, which has {} MiB free: select fewer \
                 with -k or -c, or put the report on another disk with -o",
                needed >> 20,
                self.workspace.folder.display(),
                free >> 20
            );
        }
        Ok(())
    }

    fn sampling_period(&self) -> Result<u32> {
        let longest =
            if self.report.plan.source { self.report.largest_value(DURATION)? } else { None };
        Ok(config::sampling_period(longest.unwrap_or(4e6)))
    }
}

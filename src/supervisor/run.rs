//! One run of the program: starts it and follows it until it has ended.

mod answers;
mod ending;

use super::Session;
use super::journals::Journals;
use super::keeper::{Exit, KEEPER_ARGUMENT};
use crate::host;
use crate::journal::{LaunchId, Mode};
use crate::orders::{self, Job, Orders};
use crate::plan::Schedule;
use crate::report::Status;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
const OUTPUT_FILE: &str = "output";
const EXIT_FILE: &str = "exit";

pub struct Task {
    pub job: Job,
    /// Also record the timeline.
    pub traced: bool,
    /// For the whole run.
    pub deadline: Option<Duration>,
    /// Passes that earlier runs have had, and this one leaves out.
    pub done: Vec<u32>,
}

impl Task {
    /// In application replay no launch is whole before the last run. So the worker waits until that
    /// has ended, and its memory does not add to the program's.
    fn evaluates(&self) -> bool {
        !matches!(self.job, Job::Nothing | Job::List | Job::Count(Mode::Application))
    }
}

/// The launch that was running when something went wrong. Pass 0 is the program's own run of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Blame {
    pub process: i64,
    pub launch: LaunchId,
    pub pass: u32,
}

pub struct Outcome {
    pub exit: Exit,
    /// gpucount ended the program, so its exit says nothing.
    pub stopped: bool,
    /// What went wrong with the run, if anything.
    pub trouble: Option<(Status, String)>,
    pub blame: Option<Blame>,
    pub passes: Vec<u32>,
    pub wall: Duration,
}

struct Run {
    task: Task,
    folder: PathBuf,
    journals: Journals,
    keeper: Child,
    start: Instant,
    /// When the agents were told to finish.
    winding_down: Option<Instant>,
    warned: bool,
    outcome: Outcome,
}

impl Run {
    fn end_program(&mut self) {
        if !std::mem::replace(&mut self.outcome.stopped, true)
            && matches!(self.keeper.try_wait(), Ok(None))
        {
            let _ = kill_process(Pid::from_child(&self.keeper), Signal::TERM);
        }
    }

    fn wind_down(&mut self) {
        self.winding_down.get_or_insert_with(Instant::now);
        let _ = File::create(self.folder.join(orders::STOP_FILE));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.end_program();
        let _ = self.keeper.wait();
    }
}

impl Session<'_> {
    pub(super) fn run(&mut self, task: Task) -> Result<Outcome> {
        let mut run = self.start(task)?;
        let mut shown = Instant::now();
        loop {
            let exited = run.keeper.try_wait()?.is_some();
            if exited && run.outcome.wall.is_zero() {
                run.outcome.wall = run.start.elapsed();
            }
            let news = run.journals.read(&mut self.report)?;
            let mut busy = news.is_some();
            for (journal, record) in news.into_iter().flatten() {
                self.attend(&mut run, journal, record)?;
            }
            if !exited {
                self.watch(&mut run)?;
            }
            if let Some(host) = self.host.as_mut().filter(|_| !busy && run.task.evaluates()) {
                busy = self.report.evaluate_ready(host)?;
            }
            if self.progress.is_visible() && shown.elapsed() > Duration::from_millis(200) {
                self.show_progress(&run.outcome.passes)?;
                shown = Instant::now();
            }
            match (busy, exited) {
                (false, true) => return self.conclude(run),
                // A timing run has nobody waiting for an answer, and is quicker in larger pieces.
                (false, false) if run.task.job == Job::Nothing => std::thread::sleep(POLL * 5),
                (false, false) => std::thread::sleep(POLL),
                (true, _) => {}
            }
        }
    }

    fn start(&mut self, task: Task) -> Result<Run> {
        let (settings, info) = (self.settings, &self.report.info);
        let folder = self.workspace.folder.join(format!("run-{:04}", self.runs));
        fs::create_dir(&folder)?;
        let orders = Orders {
            cupti: self.cupti.clone(),
            cache: host::cache::folder(),
            job: task.job,
            trace: task.traced.then_some(info.trace),
            selection: info.selection.clone(),
            children: info.children,
            cold_cache: info.cold_cache,
            host_limit: settings.host_limit,
            eager: self.eager,
        };
        orders::write(&folder.join(orders::ORDERS_FILE), &orders)?;
        if self.input.is_exhausted_terminal() && self.runs == 1 {
            self.progress.say("a terminal's input cannot be repeated, so further runs get none; redirect it from a file if the program reads it");
        }
        let mut command = Command::new(host::own_program());
        command
            .arg(KEEPER_ARGUMENT)
            .arg(std::process::id().to_string())
            .arg(folder.join(EXIT_FILE))
            .args(&settings.command);
        command
            .env(orders::RUN_VARIABLE, &folder)
            .env("CUDA_INJECTION64_PATH", &self.agent)
            .stdin(self.input.for_next_run()?);
        if info.mode.is_none()
            || !(info.selection.nvtx_include.is_empty() && info.selection.nvtx_exclude.is_empty())
        {
            command.env("NVTX_INJECTION64_PATH", &self.agent);
        }
        if self.runs > 0 {
            let output = File::create(folder.join(OUTPUT_FILE))?;
            command.stdout(output.try_clone()?).stderr(output);
        }
        self.runs += 1;
        let keeper = command.spawn().context("gpucount could not start the program's keeper")?;
        let mut journals = Journals::new(&folder);
        journals.keeper = Some(keeper.id());
        let outcome = Outcome {
            exit: Exit::Status(0),
            stopped: false,
            trouble: None,
            blame: None,
            passes: Vec::new(),
            wall: Duration::ZERO,
        };
        let mut run = Run {
            task,
            folder,
            journals,
            keeper,
            start: Instant::now(),
            winding_down: None,
            warned: false,
            outcome,
        };
        self.choose_passes(&mut run)?;
        Ok(run)
    }

    /// Decides which passes the run collects, once there is a plan.
    fn choose_passes(&mut self, run: &mut Run) -> Result<()> {
        let mut passes = self.chosen(self.report.plan.counter_passes());
        passes.retain(|pass| !run.task.done.contains(pass));
        match run.task.job {
            Job::Nothing | Job::List => passes.clear(),
            Job::Count(Mode::Application) => passes.truncate(1),
            // Only a packed plan can be run in part.
            Job::Count(_)
                if self.report.plan.schedule != Schedule::Packed && !passes.is_empty() =>
            {
                passes = self.report.plan.counter_passes()
            }
            Job::Count(_) => {}
            Job::Sample { pass, .. } | Job::Instructions { pass } => passes = vec![pass],
        }
        self.report.retry(&passes, &self.given_up)?;
        self.report.info.running.clone_from(&passes);
        run.outcome.passes = passes;
        self.report.store_info()
    }

    fn show_progress(&self, passes: &[u32]) -> Result<()> {
        let (seen, plan) = (self.report.launch_count()?, &self.report.plan);
        let selection = &self.report.info.selection;
        let expected =
            selection.count.filter(|_| !self.listed && !selection.per_shape).unwrap_or(0).max(seen);
        let done =
            self.report.one::<i64>("SELECT count(*) FROM launch_passes", ())?.unwrap_or(0) as u64;
        let what = if let [pass] = passes {
            format!("pass {pass} of {}, ", plan.all_passes().len())
        } else {
            String::new()
        };
        self.progress.show(
            format!("{what}{seen} launches"),
            done,
            expected.saturating_mul(self.chosen(plan.all_passes()).len() as u64),
        );
        Ok(())
    }
}

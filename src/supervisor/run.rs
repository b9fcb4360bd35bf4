//! One run of the program: starts it and follows it until it has ended.

mod answers;
mod ending;

use super::capture::Capture;
use super::history::Outcome;
use super::input::Input;
use super::journals::Journals;
use super::neighbours::Neighbours;
use super::reaper::{self, Ending, Exit};
use super::relay::Relay;
use super::strategy::Task;
use super::workspace::OS_TRACER_FILE;
use super::{Session, signals};
use crate::config::{self, AgentConfig, Job};
use crate::failure::{self, BAD_USAGE};
use crate::journal::{Mode, monotonic};
use crate::plan::Schedule;

use anyhow::{Context, Result};

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
const OUTPUT_FILE: &str = "output";

const KEEP_TUNING: &str = "TRITON_CACHE_AUTOTUNING";
const PMIX_STORE: &str = "PMIX_MCA_gds";

/// What every run of the program is started with.
pub struct Launcher {
    pub agent: PathBuf,
    pub cupti: Option<crate::nvidia::library::Offer>,
    pub input: Input,
}

/// Where each run collects one pass, no launch is whole before the last. So the worker waits until
/// that has ended, and its memory does not add to the program's. It does not while sampling either.
fn evaluates(job: Job, budget: Duration) -> bool {
    match job {
        Job::Trace | Job::List | Job::Count(Mode::Sampled) => false,
        Job::Count(Mode::Overview) => !budget.is_zero(),
        Job::Count(mode) => !mode.reruns(),
        Job::Sample { .. } | Job::Instructions { .. } => true,
    }
}

enum Subject {
    /// One that gpucount has started, under this reaper.
    Program(Child),
    /// One on standby, which runs on.
    Job(Capture),
}

struct Run {
    task: Task,
    folder: PathBuf,
    journals: Journals,
    subject: Subject,
    relay: Option<Relay>,
    neighbours: Option<Neighbours>,
    /// By `monotonic`.
    start: u64,
    /// Counter data is evaluated while it runs.
    evaluates: bool,
    /// When the agents were told to finish.
    winding_down: Option<Instant>,
    /// The program is to be ended once they have.
    ends_program: bool,
    ending: Option<Ending>,
    /// The waits and failures that have been told of.
    told: std::collections::HashSet<String>,
    outcome: Outcome,
}

impl Run {
    fn end_program(&mut self) {
        if !std::mem::replace(&mut self.outcome.stopped, true) && self.ending.is_none() {
            match &mut self.subject {
                Subject::Program(reaper) => reaper::end_tree(reaper.id()),
                Subject::Job(capture) => capture.end(),
            }
        }
    }

    /// Tells the agents to finish. The program runs on without them.
    fn wind_down(&mut self) {
        self.winding_down.get_or_insert_with(Instant::now);
        let _ = fs::remove_file(self.folder.join(config::WANTED_FILE));
    }

    fn wind_down_and_end(&mut self) {
        self.ends_program = true;
        self.wind_down();
    }

    fn has_exited(&mut self) -> Result<bool> {
        if self.ending.is_none() {
            self.ending = match &mut self.subject {
                Subject::Program(reaper) => reaper.try_wait()?.map(|_| {
                    signals::pass_to(None);
                    Ending::read(&self.folder)
                }),
                Subject::Job(capture) => {
                    capture.advance()?.then_some(Ending { exit: Exit::Status(0), survivors: 0 })
                }
            };
            self.outcome.wall = Duration::from_nanos(monotonic() - self.start);
        }
        Ok(self.ending.is_some())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.wind_down();
        if let Subject::Program(reaper) = &mut self.subject {
            let _ = reaper.wait();
            signals::pass_to(None);
        }
        self.relay.take().into_iter().for_each(Relay::finish);
    }
}

impl Session<'_> {
    pub(super) fn run(&mut self, task: Task) -> Result<Outcome> {
        let mut run = self.start(task)?;
        let followed = self.choose_passes(&mut run).and_then(|()| self.follow(&mut run));
        match &followed {
            // The command was wrong, so the run is not one that the user wants.
            Err(error) if failure::status_of(error) == BAD_USAGE => run.end_program(),
            Err(error) if run.ending.is_none() => self.progress.say(&format!(
                "profiling has stopped, and the program runs on to its end: {error:#}"
            )),
            _ => {}
        }
        followed.and_then(|()| self.conclude(run))
    }

    /// Returns when the program has ended and its journals have been read.
    fn follow(&mut self, run: &mut Run) -> Result<()> {
        let mut shown = Instant::now();
        loop {
            let exited = run.has_exited()?;
            let is_over = exited && !run.awaits_survivors(&self.report)?;
            let news = run.journals.read(&mut self.report)?;
            let mut busy = news.is_some();
            for (journal, record) in news.into_iter().flatten() {
                self.attend(run, journal, record)?;
            }
            if !exited {
                self.watch(run)?;
            }
            if let Some(host) = self.host.as_mut().filter(|_| !busy && run.evaluates) {
                busy = self.report.evaluate_ready(host)?;
            }
            if !self.report.info.is_traced() && shown.elapsed() > Duration::from_millis(200) {
                self.show_progress(&run.outcome.passes)?;
                shown = Instant::now();
            }
            match (busy, is_over) {
                (false, true) => return Ok(()),
                // A timing run has nobody waiting for an answer, and is quicker in larger pieces.
                (false, false) if run.task.job == Job::Trace => std::thread::sleep(POLL * 5),
                (false, false) => std::thread::sleep(POLL),
                (true, _) => {}
            }
        }
    }

    fn start(&mut self, task: Task) -> Result<Run> {
        let (settings, info) = (self.settings, &self.report.info);
        let folder = self.workspace.folder.join(format!("run-{:04}", self.history.started));
        fs::create_dir(&folder)?;
        let config = AgentConfig {
            job: task.job,
            trace: task.traced.then_some(info.trace),
            eager: task.eager,
            ..settings.agent_config(info, self.launcher.cupti.clone())
        };
        File::create(folder.join(config::WANTED_FILE))?;
        config::write(&folder.join(config::CONFIG_FILE), &config)?;
        let mut journals = Journals::new(&folder);
        let (subject, relay) = match &settings.capture {
            Some(order) => (Subject::Job(Capture::start(order, &folder)?), None),
            None => {
                let (reaper, relay) = self.start_program(&folder)?;
                journals.reaper = Some(reaper.id());
                signals::pass_to(Some(reaper.id()));
                (Subject::Program(reaper), relay)
            }
        };
        self.history.started += 1;
        let mut run = Run {
            neighbours: task.traced.then(Neighbours::watch).flatten(),
            evaluates: evaluates(task.job, settings.budget),
            outcome: Outcome::new(task.job),
            task,
            folder,
            journals,
            subject,
            relay,
            start: monotonic(),
            winding_down: None,
            ends_program: false,
            ending: None,
            told: Default::default(),
        };
        // It came too early to be passed on.
        if signals::is_interrupted() {
            run.end_program();
        }
        Ok(run)
    }

    /// Returns its reaper.
    fn start_program(&mut self, folder: &Path) -> Result<(Child, Option<Relay>)> {
        let (settings, info) = (self.settings, &self.report.info);
        if self.launcher.input.is_exhausted_terminal() && self.history.started == 1 {
            self.progress.say(
                "a terminal's input cannot be repeated, so further runs get none; redirect it \
                 from a file if the program reads it",
            );
        }
        let mut command = reaper::command(folder, &settings.command)?;
        command
            .env("CUDA_INJECTION64_PATH", &self.launcher.agent)
            .stdin(self.launcher.input.for_next_run()?);
        if info.is_traced()
            || info.mode.is_some_and(Mode::has_ranges)
            || !(info.selection.nvtx_include.is_empty() && info.selection.nvtx_exclude.is_empty())
        {
            command.env("NVTX_INJECTION64_PATH", &self.launcher.agent);
        }
        if info.trace.osrt {
            let mut libraries = self.launcher.agent.with_file_name(OS_TRACER_FILE).into_os_string();
            if libraries.to_string_lossy().contains([' ', ':']) {
                return Err(crate::failure::usage(format!(
                    "--trace osrt cannot preload {}, whose path has a space or a colon: choose \
                     another folder with -o or TMPDIR",
                    libraries.display()
                )));
            }
            libraries.extend(
                std::env::var_os("LD_PRELOAD").into_iter().flat_map(|own| [":".into(), own]),
            );
            // AddressSanitizer otherwise refuses to start behind a preloaded library.
            let mut sanitizer = std::ffi::OsString::from("verify_asan_link_order=0:");
            sanitizer.extend(std::env::var_os("ASAN_OPTIONS"));
            command.env("LD_PRELOAD", libraries).env("ASAN_OPTIONS", sanitizer);
        }
        // With PMIx's usual store, a rank can join its job only once.
        if info.reruns() && super::job_size().is_some() && std::env::var_os(PMIX_STORE).is_none() {
            command.env(PMIX_STORE, "hash");
        }
        // Triton's tuner could otherwise choose another variant in each run.
        let runs_again = info.reruns() || info.request.source;
        if runs_again
            && !info.selection.nvtx_include.is_empty()
            && std::env::var_os(KEEP_TUNING).is_none()
        {
            command.env(KEEP_TUNING, "1");
        }
        if self.history.started > 0 {
            let output = File::create(folder.join(OUTPUT_FILE))?;
            command.stdout(output.try_clone()?).stderr(output);
        }
        let relay = (self.history.started == 0 && settings.watches_output)
            .then(|| Relay::start(&mut command));
        let relay = relay.transpose()?.flatten();
        let reaper = command.spawn().context("gpucount could not start the program's reaper")?;
        Ok((reaper, relay))
    }

    /// Decides which passes the run collects, once there is a plan.
    fn choose_passes(&mut self, run: &mut Run) -> Result<()> {
        let mut passes = self.settings.chosen(self.report.plan.counter_passes());
        passes.retain(|pass| !run.task.done.contains(pass));
        match run.task.job {
            Job::Trace | Job::List => passes.clear(),
            Job::Count(mode) if mode.reruns() => passes.truncate(1),
            // Only a packed plan can be run in part.
            Job::Count(_)
                if self.report.plan.schedule != Schedule::Packed && !passes.is_empty() =>
            {
                passes = self.report.plan.counter_passes()
            }
            Job::Count(_) => {}
            Job::Sample { pass, .. } | Job::Instructions { pass } => passes = vec![pass],
        }
        self.report.retry(&passes, &self.history.given_up)?;
        self.report.info.running.clone_from(&passes);
        run.outcome.passes = passes;
        self.report.store_info()
    }

    fn show_progress(&mut self, passes: &[u32]) -> Result<()> {
        let (seen, plan) = (self.report.launch_count()?, &self.report.plan);
        let selection = &self.report.info.selection;
        let expected = selection
            .count
            .filter(|_| !self.history.listed && !selection.per_shape)
            .unwrap_or(0)
            .max(seen);
        self.progress.tell_pace(seen, self.report.info.pools_launches());
        if !self.progress.is_visible() {
            return Ok(());
        }
        let done = self.report.tried_count()?;
        let what = if let [pass] = passes {
            format!("pass {pass} of {}, ", plan.all_passes().len())
        } else {
            String::new()
        };
        self.progress.show(
            format!("{what}{seen} launches"),
            done,
            expected.saturating_mul(self.settings.chosen(plan.all_passes()).len() as u64),
        );
        Ok(())
    }
}

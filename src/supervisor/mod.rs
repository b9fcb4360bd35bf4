//! Starts the program, holds the deadlines, reruns it where a mode needs that, and fills the report.

pub mod causes;
mod deadline;
mod input;
mod journals;
pub mod keeper;
pub mod planning;
mod progress;
pub mod recover;
mod run;
mod schedule;
mod tree;
pub mod workspace;

use crate::catalog::Catalog;
use crate::failure::{self, usage};
use crate::host::{Host, locate};
use crate::journal::{LaunchId, Mode};
use crate::plan::file::PlanFile;
use crate::plan::named_passes;
use crate::report::{Info, Report, timing};
use anyhow::Result;
use keeper::Exit;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use workspace::Workspace;

pub struct Settings {
    pub command: Vec<OsString>,
    /// For a new report. A resumed one has its own.
    pub info: Info,
    pub catalog: Catalog,
    pub plan: Option<PlanFile>,
    pub cupti_dir: Option<PathBuf>,
    /// The workspace already holds the report to finish.
    pub resume: bool,
    pub only: Vec<u32>,
    pub skip: Vec<u32>,
    pub timeout: Option<Duration>,
    pub keep_going: bool,
    pub kill: bool,
    pub strict: bool,
    /// Pass on the program's own exit status.
    pub check_exit: bool,
    pub top: Option<usize>,
    pub host_limit: u64,
    pub sampling_period: Option<u32>,
    pub verbose: bool,
    pub keep_journals: bool,
}

pub struct Profile {
    pub report: Report,
    pub status: u8,
    /// What stopped gpucount after it had collected something.
    pub error: Option<anyhow::Error>,
}

struct Session<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    report: Report,
    agent: PathBuf,
    cupti: Option<PathBuf>,
    host: Option<Host>,
    input: input::Input,
    progress: progress::Progress,
    runs: u32,
    /// The runs that `--top` made before any plan was due.
    planless_runs: u32,
    /// How many processes have used CUDA.
    agents: u32,
    /// Some run has reached the program's end, so every launch has its row.
    listed: bool,
    /// In the latest run a process ended without finishing its journal.
    abrupt: bool,
    timed_out: bool,
    eager: bool,
    first_exit: Option<Exit>,
    /// Why counters cannot be had.
    problem: Option<String>,
    /// Rows and passes that are not tried again, and launches that now run untouched.
    given_up: Vec<(i64, u32)>,
    banned: Vec<(i64, LaunchId)>,
    ranges: Vec<String>,
    costs: BTreeMap<String, u64>,
}

/// The variable that shows this process to be one of several ranks, and its value.
fn job_size() -> Option<(&'static str, u32)> {
    let size = |name: &'static str| {
        Some((name, std::env::var(name).ok()?.parse().ok().filter(|&size| size > 1)?))
    };
    [
        "OMPI_COMM_WORLD_SIZE",
        "PMI_SIZE",
        "MV2_COMM_WORLD_SIZE",
        "SLURM_STEP_NUM_TASKS",
        "WORLD_SIZE",
    ]
    .into_iter()
    .find_map(size)
}

/// How many times gpucount has been asked to end. The third time, it does so at once.
static INTERRUPTS: LazyLock<&AtomicU32> = LazyLock::new(|| {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP]) {
        std::thread::spawn(move || {
            for signal in signals.forever().filter(|_| COUNT.fetch_add(1, Ordering::Relaxed) >= 2) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    &COUNT
});

/// Evaluates what can be evaluated, and computes a timing run's statistics.
pub fn complete(report: &mut Report, host: Option<Host>, cupti_dir: Option<&Path>) -> Result<()> {
    if report.info.mode.is_none() {
        return report.summarize_timeline();
    }
    if report.has_counter_data()? {
        let found = || {
            locate::require(cupti_dir, report.info.library_folder.as_deref())
                .map(|folder| Host::new(&folder))
        };
        report.evaluate_all(&mut host.map_or_else(found, Ok)?)?;
    }
    Ok(())
}

pub fn profile(settings: &Settings, workspace: &mut Workspace) -> Result<Profile> {
    let cupti = locate::find(settings.cupti_dir.as_deref())?;
    let agent = workspace.unpack_agent()?;
    let report = match settings.resume {
        true => Report::open_to_write(&workspace.report())?,
        false => Report::create(
            &workspace.report(),
            Info { cut_short: Some(recover::KILLED.into()), ..settings.info.clone() },
        )?,
    };
    let reruns = report.info.mode == Some(Mode::Application)
        || settings.keep_going
        || settings.top.is_some();
    if let Some((variable, size)) = job_size().filter(|_| reruns) {
        return Err(usage(format!(
            "this is one rank of a job ({variable}={size}), and rerunning it alone would leave the others waiting. Use the default \
             --replay-mode without --keep-going or --top, or run the whole job once for each --only-pass and `gpucount merge` each rank's reports"
        )));
    }
    let mut session = Session {
        settings,
        workspace,
        agent,
        cupti,
        host: None,
        input: input::Input::new(reruns || report.info.request.source, &workspace.folder)?,
        progress: progress::Progress::new(),
        runs: 0,
        planless_runs: 0,
        agents: 0,
        listed: report.info.cut_short.is_none(),
        abrupt: false,
        timed_out: false,
        eager: settings.resume,
        first_exit: None,
        problem: None,
        given_up: Vec::new(),
        banned: Vec::new(),
        ranges: Vec::new(),
        costs: BTreeMap::new(),
        report,
    };
    session.interrupts();
    let collected = session.collect_everything();
    session.progress.clear();
    session.finish(collected)
}

impl Session<'_> {
    fn interrupts(&self) -> u32 {
        INTERRUPTS.load(Ordering::Relaxed)
    }

    fn collect_everything(&mut self) -> Result<()> {
        if self.settings.resume {
            self.check_pass_numbers()?;
        }
        if self.settings.top.map_or(Ok(true), |count| self.choose_top(count))? {
            self.collect()?;
        }
        Ok(())
    }

    /// Makes a timing run, and narrows the selection to the kernels that took the most time.
    fn choose_top(&mut self, count: usize) -> Result<bool> {
        let mut info = Info { mode: None, ..self.report.info.clone() };
        (info.selection.count, info.selection.skip) = (None, 0);
        let timed = Report::create(&self.workspace.folder.join("timing"), info)?;
        let counted = std::mem::replace(&mut self.report, timed);
        let collected = self.collect().and_then(|()| self.report.summarize_timeline());
        let kernels = self.report.timing(timing::KERNELS)?;
        if kernels.is_empty() || self.interrupts() > 0 {
            return collected.map(|()| false);
        }
        (self.report, self.listed, self.planless_runs) = (counted, false, self.runs);
        self.report.adopt_timing(&kernels)?;
        self.report.info.selection.only =
            kernels.into_iter().take(count).map(|kernel| kernel.name).collect();
        collected.map(|()| true)
    }

    fn finish(mut self, collected: Result<()>) -> Result<Profile> {
        let error = match collected {
            Err(error)
                if self.report.launch_count().is_ok_and(|count| count == 0)
                    || failure::status_of(&error) == failure::BAD_USAGE =>
            {
                return Err(error);
            }
            Err(error) => {
                // With a full disk this fails too, and the workspace is kept for recovery.
                let reason = format!("{error:#}");
                self.report.info.cut_short =
                    self.report.info.cut_short.take().map(|_| reason.clone());
                let _ = recover::catch_up(&mut self.report, &self.workspace.folder, &reason);
                Some(error)
            }
            Ok(()) => None,
        };
        let completed =
            complete(&mut self.report, self.host.take(), self.settings.cupti_dir.as_deref());
        let error = error.or(completed.and_then(|()| self.report.store_info()).err());
        if self.settings.verbose {
            for (phase, time) in &self.costs {
                crate::output::warn(&format!("time: {:9.1} ms  {phase}", *time as f64 / 1e6));
            }
        }
        let status = if error.is_some() { failure::FAILED } else { self.status()? };
        Ok(Profile { report: self.report, status, error })
    }

    fn status(&self) -> Result<u8> {
        let own = self
            .first_exit
            .as_ref()
            .filter(|exit| !exit.is_success() && self.settings.check_exit)
            .map(Exit::status);
        let report = &self.report;
        if self.problem.is_some() {
            return Ok(failure::FAILED);
        }
        if report.launch_count()? == 0 {
            let cause = if self.agents > 0 {
                causes::no_match(&report.info.selection, &report.kernel_names()?, &self.ranges)
            } else {
                causes::require_driver()?;
                causes::no_cuda(report.info.children)
            };
            crate::output::warn(&cause);
            return Ok(own.filter(|_| !self.timed_out).unwrap_or(failure::NOTHING_PROFILED));
        }
        let passes = report.pass_summaries()?;
        let mut causes: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
        for pass in passes.iter().filter(|pass| pass.status.is_dropped()) {
            causes.entry(&pass.reason).or_default().push(pass.index);
        }
        for (reason, passes) in &causes {
            crate::output::warn(&format!(
                "{} dropped for some or all launches: {reason}",
                named_passes(passes)
            ));
        }
        let dropped = !causes.is_empty();
        let all_refused = !self.chosen(report.plan.all_passes()).is_empty()
            && passes.iter().all(|pass| pass.launches == 0);
        let cut = (self.timed_out && report.info.cut_short.is_some()) || self.interrupts() > 0;
        Ok(if dropped || cut {
            failure::PASSES_DROPPED
        } else {
            own.unwrap_or(if all_refused { failure::NOTHING_PROFILED } else { 0 })
        })
    }
}

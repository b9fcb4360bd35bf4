//! Starts the program, holds the deadlines, reruns it where a mode needs that, and fills the
//! report.

pub mod capture;
pub mod causes;
mod claim;
mod collection;
mod deadline;
mod history;
mod input;
pub mod jobs;
mod journals;
mod neighbours;
pub mod planning;
mod progress;
pub mod reaper;
pub mod recover;
mod relay;
mod run;
mod signals;
pub mod standby;
mod strategy;
mod tree;
pub mod workspace;

use crate::catalog::Catalog;
use crate::config::{self, AgentConfig, Sampling};
use crate::failure::{self, usage};
use crate::journal::Mode;
use crate::nvidia::library::Offer;
use crate::nvperf::{HostLibrary, locate};
use crate::plan::named_passes;
use crate::plan_file::PlanFile;
use crate::store::{Info, ReportWriter, timing};
use crate::text::warn;
use anyhow::Result;
use history::History;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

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
    /// The results follow the program's output, and must start on a line of their own.
    pub watches_output: bool,
    pub sampling: Sampling,
    pub budget: Duration,
    /// The program already runs, on standby.
    pub capture: Option<capture::Order>,
}

impl Settings {
    /// What every agent is told, but for the details of one run.
    fn agent_config(&self, info: &Info, cupti: Option<Offer>) -> AgentConfig {
        AgentConfig {
            cupti,
            cache: crate::nvperf::cache::folder(),
            selection: info.selection.clone(),
            children: info.children,
            cold_cache: info.cold_cache,
            keeps_code: info.request.source,
            host_limit: self.host_limit,
            timeout: self.timeout,
            whole_graphs: info.whole_graphs,
            sampling: self.sampling,
            budget: self.budget,
            visible_devices: std::env::var(config::VISIBLE_DEVICES_VARIABLE).ok(),
            ..AgentConfig::default()
        }
    }

    /// Those of `passes` that `--only-pass` and `--skip-pass` leave.
    fn chosen(&self, mut passes: Vec<u32>) -> Vec<u32> {
        passes.retain(|pass| {
            (self.only.is_empty() || self.only.contains(pass)) && !self.skip.contains(pass)
        });
        passes
    }
}

pub struct Profile {
    pub report: ReportWriter,
    pub status: u8,
    /// gpucount got Ctrl-C, or another signal that asks a program to end.
    pub interrupted: bool,
    /// What stopped gpucount after it had collected something.
    pub error: Option<anyhow::Error>,
}

struct Session<'a> {
    settings: &'a Settings,
    workspace: &'a Workspace,
    report: ReportWriter,
    launcher: run::Launcher,
    host: Option<HostLibrary>,
    progress: progress::Progress,
    history: History,
    costs: BTreeMap<String, u64>,
}

/// The variable that shows this process to be one of several ranks, and its value.
fn job_size() -> Option<(&'static str, u32)> {
    let size = |name: &'static str| {
        Some((name, std::env::var(name).ok()?.parse().ok().filter(|&size| size > 1)?))
    };
    // A batch script and the shell of salloc are told the size of their job too, but are no ranks.
    const SHELL_STEP: &str = "4294967290";
    let variable = |name| std::env::var(name).ok();
    let is_script = variable("SLURM_JOB_ID").is_some()
        && variable("SLURM_STEP_ID").is_none_or(|step| step == SHELL_STEP)
        && variable("SLURM_PROCID").is_some_and(|rank| rank == "0");
    let of_slurm = match variable("SLURM_STEP_NUM_TASKS") {
        _ if is_script => None,
        Some(_) => Some("SLURM_STEP_NUM_TASKS"),
        None => variable("SLURM_PROCID").map(|_| "SLURM_NTASKS"),
    };
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "WORLD_SIZE"]
        .into_iter()
        .chain(of_slurm)
        .find_map(size)
}

/// Evaluates what can be evaluated, and computes a timing run's statistics.
pub fn complete(
    report: &mut ReportWriter,
    host: Option<HostLibrary>,
    cupti_dir: Option<&Path>,
) -> Result<()> {
    if report.info.is_traced() {
        report.summarize_timeline()?;
    }
    if report.info.samples() {
        report.share_samples()?;
    }
    if report.has_counter_data()? {
        let found = || {
            locate::require(cupti_dir, report.info.library_folder.as_deref())
                .map(|folder| HostLibrary::new(&folder))
        };
        report.evaluate_all(&mut host.map_or_else(found, Ok)?)?;
    }
    Ok(())
}

pub fn profile(settings: &Settings, workspace: &mut Workspace) -> Result<Profile> {
    let (cupti, agent) = match settings.capture {
        Some(_) => Default::default(),
        None => (
            locate::find(settings.cupti_dir.as_deref(), settings.info.mode.is_some())?,
            workspace.unpack_agent()?,
        ),
    };
    let report = match settings.resume {
        true => ReportWriter::open(&workspace.report())?,
        false => ReportWriter::create(
            &workspace.report(),
            Info { cut_short: Some(recover::KILLED.into()), ..settings.info.clone() },
        )?,
    };
    let reruns = report.info.reruns() || settings.keep_going || settings.top.is_some();
    // Each rank makes one run for each pass of the same plan, so their runs meet.
    let in_step = report.info.mode == Some(Mode::AppRange) && !settings.resume;
    if let Some((variable, size)) = job_size().filter(|_| reruns && !in_step) {
        return Err(usage(format!(
            "this is one rank of a job ({variable}={size}), and rerunning it alone would leave \
             the others waiting. Use the default --replay-mode without --keep-going or --top, or \
             run the whole job once for each --only-pass and `gpucount merge` each rank's reports"
        )));
    }
    let mut session = Session {
        settings,
        workspace,
        launcher: run::Launcher {
            agent,
            cupti,
            input: input::Input::new(reruns || report.info.request.source, &workspace.folder)?,
        },
        host: None,
        progress: progress::Progress::new(),
        history: History { listed: report.info.cut_short.is_none(), ..History::default() },
        costs: BTreeMap::new(),
        report,
    };
    signals::start_listening();
    let collected = session.collect_everything();
    session.progress.clear();
    session.finish(collected)
}

impl Session<'_> {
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
        let timed = ReportWriter::create(&self.workspace.folder.join("timing"), info)?;
        let counted = std::mem::replace(&mut self.report, timed);
        let collected = self.collect().and_then(|()| self.report.summarize_timeline());
        let kernels = self.report.timing(timing::KERNELS)?;
        if kernels.is_empty() || signals::is_interrupted() {
            self.history.left_undone = signals::is_interrupted();
            return collected.map(|()| false);
        }
        (self.report, self.history.listed) = (counted, false);
        self.history.runs.clear();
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
                crate::text::warn(&format!("time: {:9.1} ms  {phase}", *time as f64 / 1e6));
            }
        }
        let status = if error.is_some() { failure::FAILED } else { self.status()? };
        Ok(Profile { report: self.report, status, interrupted: signals::is_interrupted(), error })
    }

    /// Says what went wrong, and returns the exit status.
    fn status(&self) -> Result<u8> {
        let (report, history) = (&self.report, &self.history);
        let (launches, passes, info) =
            (report.launch_count()?, report.pass_summaries()?, &report.info);
        if launches == 0 && history.problem.is_none() {
            warn(&match history.agents {
                1.. if self.settings.capture.is_some() && info.is_whole() => causes::IDLE.into(),
                0 if self.settings.capture.is_some() => causes::ENDED_EARLY.into(),
                0 if history.survivors > 0 => causes::NO_CUDA_YET.into(),
                0 => causes::require_driver().map(|()| causes::no_cuda(info.children))?,
                _ if info.mode.is_some_and(Mode::has_ranges)
                    && info.selection.nvtx_include.is_empty() =>
                {
                    causes::NO_RANGE.into()
                }
                _ => causes::no_match(&info.selection, &report.kernel_names()?, &history.ranges),
            });
        }
        if launches > 0 {
            causes::unmatched_ranges(&info.selection, &history.ranges).for_each(|text| warn(&text));
        }
        let mut causes: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
        for pass in
            passes.iter().filter(|pass| pass.status.is_dropped() && history.problem.is_none())
        {
            causes.entry(&pass.reason).or_default().push(pass.index);
        }
        for (reason, passes) in &causes {
            warn(&format!("{} dropped for some or all launches: {reason}", named_passes(passes)));
        }
        // An overview without counters still has what it is for, and its notes say why.
        let forgiven = info.mode == Some(Mode::Overview) && history.problem.is_none();
        for (pass, reason) in
            info.lost_samples.iter().filter(|_| history.problem.is_none() && !forgiven)
        {
            warn(&format!("sampling pass {pass} dropped: {reason}"));
        }
        Ok(history.exit_status(&history::Result {
            launches,
            passes: if forgiven { &[] } else { &passes },
            chose_any: !info.samples()
                && !self.settings.chosen(report.plan.all_passes()).is_empty(),
            lost_samples: !forgiven && !info.lost_samples.is_empty(),
            cut_short: info.cut_short.is_some(),

            check_exit: self.settings.check_exit,
        }))
    }
}

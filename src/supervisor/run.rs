//! One run of the program: starts it, answers its agents, holds its deadlines, and ends it.

use super::journals::Journals;
use super::keeper::{Exit, KEEPER_ARGUMENT};
use super::planning::{self, Planner};
use super::progress::seconds;
use super::{Session, Settings, causes, deadline};
use crate::failure::usage;
use crate::host::{self, Host};
use crate::journal::{self, LaunchId, Mode, Record, Stage};
use crate::nvidia::library::version_name;
use crate::orders::{self, Assignment, Job, Orders};
use crate::plan::Schedule;
use crate::report::{Info, Status};
use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
/// How long agents get to finish their windows after Ctrl-C.
const WIND_DOWN: Duration = Duration::from_secs(15);
const WORRYING: Duration = Duration::from_secs(30);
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

fn planner<'a>(settings: &'a Settings, info: &'a Info) -> Planner<'a> {
    Planner {
        catalog: &settings.catalog,
        request: &info.request,
        file: settings.plan.as_ref(),
        unpacked: info.mode == Some(Mode::Cupti),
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
            if let Some(host) = self.host.as_mut().filter(|_| !busy) {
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

    fn attend(&mut self, run: &mut Run, journal: usize, record: Record) -> Result<()> {
        let (path, process) = (
            run.journals.all[journal].path.clone(),
            run.journals.all[journal].process().unwrap_or_default(),
        );
        match record {
            Record::Hello { .. } => {
                self.agents += 1;
                orders::write(
                    &path.with_extension(orders::ASSIGNMENT_EXTENSION),
                    &self.assignment(process, run)?,
                )?;
            }
            Record::Library { folder, version } => {
                let info = &mut self.report.info;
                (info.library, info.library_folder) = (version_name(version), Some(folder));
                if info.mode.is_some() {
                    self.host()?.warm_up();
                }
                self.report.store_info()?;
            }
            // The answer is cached, and any error comes again when the plan is asked for.
            Record::Chip(chip) if !self.report.has_plan() => {
                let info = self.report.info.clone();
                let _ = planner(self.settings, &info).plan(self.host()?, &chip, &[]);
            }
            Record::NeedPlan { chip, availability } => {
                if !self.report.has_plan() {
                    self.make_plan(&chip, &availability)?;
                    self.choose_passes(run)?;
                }
                let program = self.program(&chip, &availability, run.outcome.passes.clone())?;
                orders::write(&path.with_extension(orders::PROGRAM_EXTENSION), &program)?;
            }
            Record::Fault { launch, pass, error } => {
                let blame = Blame { process, launch, pass };
                let text = format!("{error} in {}", self.describe(blame)?);
                for &pass in &run.outcome.passes {
                    self.report.fail_the_rest(pass, Status::Failed, &text)?;
                }
                run.outcome.blame.get_or_insert(blame);
                run.outcome.trouble.get_or_insert((Status::Failed, text));
            }
            Record::Problem(problem, detail) => {
                let info = &self.report.info;
                let library = info
                    .library_folder
                    .as_ref()
                    .map(|folder| format!(" [CUPTI {} in {}]", info.library, folder.display()));
                let text = causes::problem(problem, &detail) + &library.unwrap_or_default();
                // Said at once, since the program may go on for long with nothing being measured.
                if self.problem.is_none() {
                    self.progress.say(&text);
                    self.report.note(&text)?;
                    self.problem = Some(text);
                }
            }
            Record::RangeName(name) => self.ranges.push(name),
            Record::Satisfied if self.settings.kill => run.wind_down(),
            Record::Costs(costs) => costs
                .into_iter()
                .for_each(|(phase, time)| *self.costs.entry(phase).or_default() += time),
            _ => {}
        }
        Ok(())
    }

    fn assignment(&self, process: i64, run: &Run) -> Result<Assignment> {
        if matches!(self.report.info.mode, None | Some(Mode::Multiplex)) {
            return Ok(Assignment::default());
        }
        let known = self.report.untried(process, &run.outcome.passes)?;
        let banned =
            self.banned.iter().filter(|(owner, _)| *owner == process).map(|&(_, launch)| launch);
        let twice = |launch: &LaunchId| {
            banned.clone().filter(|other| other.shape == launch.shape).count() > 1
        };
        let selection = &self.report.info.selection;
        let counted = selection.count.is_some() || selection.skip + selection.skip_before_match > 0;
        Ok(Assignment {
            exhaustive: counted && self.listed && !known.is_empty(),
            known,
            banned_shapes: banned.clone().filter(twice).map(|launch| launch.shape).collect(),
            banned: banned.collect(),
        })
    }

    /// The worker for the library that the agents use.
    fn host(&mut self) -> Result<&mut Host> {
        let folder =
            self.report.info.library_folder.as_deref().context("the agent named no library")?;
        Ok(self.host.get_or_insert_with(|| Host::new(folder)))
    }

    fn make_plan(&mut self, chip: &str, availability: &[u8]) -> Result<()> {
        let (settings, info) = (self.settings, self.report.info.clone());
        let (planner, request, mode) = (planner(settings, &info), &info.request, info.mode);
        let plan = planner.plan_for_device(self.host()?, chip, availability)?;
        let partial = matches!(mode, Some(Mode::Application | Mode::Multiplex))
            || self.chosen(plan.counter_passes()).len() < plan.passes.len();
        if plan.schedule != Schedule::Packed && plan.passes.len() > 1 && partial {
            return Err(usage(format!(
                "CUPTI {} cannot schedule the raw counters of {chip}, so passes cannot be collected apart: use the default \
                 --replay-mode with all passes, or name CUPTI 12.9 or later with --cupti-dir",
                plan.library
            )));
        }
        let layout = settings.catalog.layout(request, chip, Some(&plan));
        for warning in crate::output::unavailable(&plan, &layout, settings.strict)? {
            self.progress.say(&warning);
        }
        if let Some(file) = settings.plan.as_ref().filter(|file| file.library != plan.library) {
            self.progress.say(&format!(
                "the plan was made with CUPTI {}; it was checked again, and holds for {}",
                file.library, plan.library
            ));
        }
        self.report.set_plan(plan, layout)?;
        self.check_pass_numbers()
    }

    fn program(
        &mut self,
        chip: &str,
        availability: &[u8],
        passes: Vec<u32>,
    ) -> Result<orders::Program> {
        let (plan, mode) = (self.report.plan.clone(), self.report.info.mode);
        match chip == plan.chip {
            true => planning::program(self.host()?, &plan, availability, passes, mode),
            false if self.settings.resume => {
                Err(usage(format!("the report is from a {} and this GPU is a {chip}", plan.chip)))
            }
            // The agent refuses the launches on a device that the plan is not for.
            false => Ok(orders::Program { chip: plan.chip, ..Default::default() }),
        }
    }

    fn describe(&self, blame: Blame) -> Result<String> {
        let kernel =
            self.report.kernel_of(blame.launch.shape)?.unwrap_or_else(|| "(unknown)".into());
        let row = self
            .report
            .launch(blame.process, blame.launch)?
            .map(|id| format!(" (launch {id})"))
            .unwrap_or_default();
        Ok(match blame.pass {
            0 => format!(
                "kernel {kernel}{row}, during the program's own run of it before pass {}",
                self.report.info.running.first().unwrap_or(&1)
            ),
            pass => format!("kernel {kernel}{row}, during pass {pass}"),
        })
    }

    /// Acts on interrupts, and on deadlines that have passed.
    fn watch(&mut self, run: &mut Run) -> Result<()> {
        if self.interrupts() > 0 && run.outcome.trouble.is_none() {
            run.outcome.trouble = Some((Status::Failed, "gpucount was interrupted".into()));
            run.wind_down();
        }
        let finished = run.journals.all.iter().all(|journal| journal.ended);
        if run
            .winding_down
            .is_some_and(|since| finished || since.elapsed() > WIND_DOWN || self.interrupts() > 1)
        {
            run.end_program();
        }
        if run.outcome.stopped {
            return Ok(());
        }
        let mut late = run
            .task
            .deadline
            .filter(|&limit| run.start.elapsed() > limit)
            .map(|limit| format!("the run took more than {}", seconds(limit)));
        let mut running = None;
        for (process, marker) in
            run.journals.all.iter().filter_map(|journal| journal.process().zip(journal.marker()))
        {
            let age = Duration::from_nanos(journal::monotonic().saturating_sub(marker.since));
            let limit = deadline::for_stage(
                marker.stage,
                self.settings.timeout,
                run.start.elapsed().saturating_sub(age),
            );
            let overdue = limit.filter(|&limit| age > limit).map(seconds);
            match marker.stage {
                Stage::JournalFailed(code) => {
                    return Err(anyhow!(std::io::Error::from_raw_os_error(code))
                        .context("the agent could not write its journal"));
                }
                Stage::Running { launch, pass, .. } if overdue.is_some() || running.is_none() => {
                    running = Some(Blame { process, launch, pass });
                    if age > WORRYING && !std::mem::replace(&mut run.warned, true) {
                        let what = self.describe(Blame { process, launch, pass })?;
                        self.progress.say(&format!("still waiting for {what}; Ctrl-C keeps what there is, and --pass-timeout sets a deadline"));
                    }
                }
                _ => {}
            }
            if let Some(limit) = overdue {
                late = Some(format!("the GPU made no progress for {limit}"));
                break;
            }
        }
        if let Some(mut text) = late.filter(|_| {
            run.outcome.trouble.as_ref().is_none_or(|(status, _)| *status != Status::Timeout)
        }) {
            text.extend(
                running
                    .map(|blame| self.describe(blame))
                    .transpose()?
                    .map(|what| format!(" in {what}")),
            );
            (run.outcome.trouble, run.outcome.blame) = (Some((Status::Timeout, text)), running);
            // An agent that is not stuck can still save its window or its trace.
            if running.is_some() { run.end_program() } else { run.wind_down() }
        }
        Ok(())
    }

    fn conclude(&mut self, mut run: Run) -> Result<Outcome> {
        let exit = orders::read(&run.folder.join(EXIT_FILE))
            .unwrap_or(Exit::Signal(Signal::KILL.as_raw()));
        if let Exit::NotStarted(error) = &exit {
            return Err(usage(format!(
                "{} could not be started: {error}",
                self.settings.command[0].to_string_lossy()
            )));
        }
        let outcome = &mut run.outcome;
        // A process that ends without its exit handlers has lost nothing unless it held data back.
        let unfinished = run
            .journals
            .all
            .iter()
            .find(|journal| journal.marker().is_some_and(|marker| marker.stage != Stage::Idle));
        for (process, marker) in
            run.journals.all.iter().filter_map(|journal| journal.process().zip(journal.marker()))
        {
            match marker.stage {
                Stage::JournalFailed(code) => {
                    return Err(anyhow!(std::io::Error::from_raw_os_error(code))
                        .context("the agent could not write its journal"));
                }
                Stage::Running { launch, pass, .. }
                    if outcome.trouble.is_none() && !outcome.stopped =>
                {
                    outcome.blame = Some(Blame { process, launch, pass })
                }
                _ => {}
            }
        }
        if outcome.trouble.is_none() && !outcome.stopped {
            let text = match (outcome.blame, unfinished) {
                _ if self.interrupts() > 0 => Some("gpucount was interrupted".into()),
                (Some(blame), _) if exit.is_success() => {
                    Some(format!("a process ended in {}", self.describe(blame)?))
                }
                (Some(blame), _) => Some(format!("{exit} in {}", self.describe(blame)?)),
                _ if !exit.is_success() => Some(exit.to_string()),
                (None, Some(journal)) if self.problem.is_none() => {
                    Some(format!("{} ended abruptly, by _exit or a signal", journal.name))
                }
                _ => None,
            };
            outcome.trouble = text.map(|text| (Status::Failed, text));
        }
        if self.runs > 1 && outcome.trouble.is_some() && Some(&exit) != self.first_exit.as_ref() {
            self.show_last_output(&run.folder);
        }
        self.abrupt |=
            matches!(exit, Exit::Signal(_)) || run.task.job == Job::Nothing && unfinished.is_some();
        let outcome = Outcome {
            exit,
            passes: outcome.passes.clone(),
            trouble: outcome.trouble.clone(),
            ..*outcome
        };
        if !self.settings.keep_journals {
            let _ = fs::remove_dir_all(&run.folder);
        }
        Ok(outcome)
    }

    /// The output of reruns is hidden, but the end of a failed one's usually says why.
    fn show_last_output(&self, folder: &Path) {
        use std::os::unix::fs::FileExt;
        let Ok(file) = File::open(folder.join(OUTPUT_FILE)) else { return };
        let mut tail = [0; 2048];
        let length = file
            .metadata()
            .and_then(|facts| file.read_at(&mut tail, facts.len().saturating_sub(2048)))
            .unwrap_or(0);
        let text = String::from_utf8_lossy(&tail[..length]);
        let lines: Vec<&str> = text.lines().collect();
        for line in &lines[lines.len().saturating_sub(4)..] {
            self.progress.say(&format!("the failed run printed: {line}"));
        }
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

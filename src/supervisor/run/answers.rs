//! What the supervisor does about each record from an agent, and the answers that agents wait for.

use super::Run;
use crate::config::{self, Assignment, Job};
use crate::failure::{Usage, usage};
use crate::journal::{LaunchId, Mode, Problem, Record};
use crate::nvidia::library::version_name;
use crate::nvperf::{HostLibrary, locate};
use crate::plan::{Plan, Schedule};
use crate::store::{Info, Status};
use crate::supervisor::history::Blame;
use crate::supervisor::planning::{self, Planner};
use crate::supervisor::{Session, Settings, causes};
use anyhow::{Context, Result};

fn planner<'a>(settings: &'a Settings, info: &'a Info) -> Planner<'a> {
    Planner {
        catalog: &settings.catalog,
        request: &info.request,
        file: settings.plan.as_ref(),
        unpacked: info.mode == Some(Mode::Cupti),
    }
}

impl Session<'_> {
    pub(super) fn attend(&mut self, run: &mut Run, journal: usize, record: Record) -> Result<()> {
        let (path, process) = (
            run.journals.all[journal].path.clone(),
            run.journals.all[journal].process().unwrap_or_default(),
        );
        match record {
            Record::Hello { pid, .. } => {
                self.history.agents += 1;
                run.neighbours.iter().for_each(|neighbours| neighbours.add_own(pid));
                config::write(
                    &path.with_extension(config::ASSIGNMENT_EXTENSION),
                    &self.assignment(process, run)?,
                )?;
            }
            Record::Library { folder, version } => {
                self.history.misfit = locate::misfit(&folder, version, run.task.job != Job::Trace);
                let info = &mut self.report.info;
                (info.library, info.library_folder) = (version_name(version), Some(folder));
                if run.evaluates {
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
                let mut compiled =
                    self.compiled(&chip, &availability, run.outcome.passes.clone())?;
                if matches!(run.task.job, Job::Count(Mode::Kernel | Mode::Range)) {
                    let lacking = |it: Option<u32>| it.filter(|it| !run.task.done.contains(it));
                    let passes = self.source_passes().map(lacking);
                    compiled.source =
                        config::SourcePlan { passes, period: self.settings.sampling_period };
                }
                if !run.evaluates {
                    self.host()?.rest();
                }
                config::write(&path.with_extension(config::PLAN_EXTENSION), &compiled)?;
            }
            Record::NeedSamplingPlan { chip } => {
                let plan = self.sampling_plan(&chip)?;
                if !run.evaluates {
                    self.host()?.rest();
                }
                config::write(&path.with_extension(config::SAMPLING_EXTENSION), &plan)?;
                // Made now, while the program runs, for the round of replay that will come.
                if run.evaluates {
                    let info = self.report.info.clone();
                    let _ = planner(self.settings, &info).plan(self.host()?, &chip, &[]);
                }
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
                let may_follow =
                    matches!(problem, Problem::Unusable | Problem::Cupti(..=25 | 27 | 46..));
                let misfit = self
                    .history
                    .misfit
                    .as_ref()
                    .filter(|_| may_follow)
                    .map(|text| format!(". {text}"));
                let text =
                    causes::problem(problem, &detail) + &misfit.or(library).unwrap_or_default();
                // Said at once, since the program may go on for long with nothing being measured.
                if self.history.problem.is_none() || problem == Problem::Unrestored {
                    self.tell_once(&text)?;
                }
                // An overview goes on without counters.
                let bearable = matches!(problem, Problem::Cupti(code) if code != 39)
                    && run.task.job == Job::Count(Mode::Overview);
                if !bearable {
                    self.history.problem.get_or_insert(text);
                }
            }
            Record::OwnCupti(folder) => self.history.own_cupti = Some(folder),
            Record::RangeName(name) => self.history.ranges.push(name),
            Record::Satisfied if self.settings.kill => run.wind_down_and_end(),
            Record::Truncated(reason) => {
                let name = &run.journals.all[journal].name;
                run.cut(format!("in {name}, {reason}"));
            }
            Record::SeveralStreams => run.outcome.several_streams = true,
            Record::OutOfMemory => run.outcome.out_of_memory = true,
            Record::Costs(costs) => costs
                .into_iter()
                .for_each(|(phase, time)| *self.costs.entry(phase).or_default() += time),
            _ => {}
        }
        Ok(())
    }

    /// Says it now, and keeps it as a note, unless the report has that already.
    fn tell_once(&mut self, text: &str) -> Result<()> {
        if !self.report.notes()?.iter().any(|it| it == text) {
            self.progress.say(text);
            self.report.note(text)?;
        }
        Ok(())
    }

    fn assignment(&self, process: i64, run: &Run) -> Result<Assignment> {
        if !self.report.info.is_resumable() {
            return Ok(Assignment::default());
        }
        let known = self.report.untried(process, &run.outcome.passes)?;
        let banned = self
            .history
            .banned
            .iter()
            .filter(|(owner, _)| *owner == process)
            .map(|&(_, launch)| launch);
        let twice = |launch: &LaunchId| {
            banned.clone().filter(|other| other.shape == launch.shape).count() > 1
        };
        let selection = &self.report.info.selection;
        let counted = selection.count.is_some() || selection.skip + selection.skip_before_match > 0;
        Ok(Assignment {
            exhaustive: counted && self.history.listed && !known.is_empty(),
            known,
            banned_shapes: banned.clone().filter(twice).map(|launch| launch.shape).collect(),
            banned: banned.collect(),
        })
    }

    /// The worker for the library that the agents use.
    fn host(&mut self) -> Result<&mut HostLibrary> {
        let folder =
            self.report.info.library_folder.as_deref().context("the agent named no library")?;
        Ok(self.host.get_or_insert_with(|| HostLibrary::new(folder)))
    }

    fn sampling_plan(&mut self, chip: &str) -> Result<config::SamplingPlan> {
        let (settings, info) = (self.settings, &self.report.info);
        let (request, alone) = (info.request.clone(), info.mode == Some(Mode::Sampled));
        if !info.chip.is_empty() && info.chip != chip {
            self.report.note(&format!(
                "a {chip} was not sampled, because the plan is for a {}: profile it with --devices",
                info.chip
            ))?;
            return Ok(Vec::new());
        }
        let library = info.library.clone();
        let items = settings.catalog.items(
            &if alone { request.clone() } else { settings.catalog.split(&request).0 },
            &crate::catalog::target(chip, &library),
        );
        let (plan, answer) = match self.host()?.plan_sampling(chip, items) {
            Err(error) if !alone && !error.is::<Usage>() => {
                self.tell_once(&format!("there are no counters, because {error:#}"))?;
                return Ok(Vec::new());
            }
            planned => planned?,
        };
        if self.report.info.chip.is_empty() {
            let named = Plan {
                library,
                expansions: plan.expansions.clone(),
                unavailable: plan.unavailable.clone(),
                ..Plan::default()
            };
            let layout = settings.catalog.layout(&request, chip, Some(&named));
            crate::catalog::unavailable(&named, &layout, settings.strict)?
                .iter()
                .for_each(|warning| self.progress.say(warning));
            self.report.info.chip = chip.into();
            self.report.set_layout(layout)?;
            self.report.set_sampled_plan(plan)?;
        }
        Ok(answer)
    }

    fn make_plan(&mut self, chip: &str, availability: &[u8]) -> Result<()> {
        let (settings, info) = (self.settings, self.report.info.clone());
        let (planner, request, mode) = (planner(settings, &info), &info.request, info.mode);
        let plan = planner.plan_for_device(self.host()?, chip, availability)?;
        let partial = mode.is_some_and(|mode| mode.reruns() || mode.pools_launches())
            || self.settings.chosen(plan.counter_passes()).len() < plan.passes.len();
        if plan.schedule != Schedule::Packed && plan.passes.len() > 1 && partial {
            return Err(usage(format!(
                "CUPTI {} cannot schedule the raw counters of {chip}, so passes cannot be \
                 collected apart: use the default --replay-mode with all passes, or name CUPTI \
                 12.9 or later with --cupti-dir",
                plan.library
            )));
        }
        let layout = settings.catalog.layout(request, chip, Some(&plan));
        for warning in crate::catalog::unavailable(&plan, &layout, settings.strict)? {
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

    fn compiled(
        &mut self,
        chip: &str,
        availability: &[u8],
        passes: Vec<u32>,
    ) -> Result<config::CompiledPlan> {
        let (plan, mode) = (self.report.plan.clone(), self.report.info.mode);
        match chip == plan.chip {
            true => planning::compile(self.host()?, &plan, availability, passes, mode),
            false if self.settings.resume => {
                Err(usage(format!("the report is from a {} and this GPU is a {chip}", plan.chip)))
            }
            // The agent refuses the launches on a device that the plan is not for.
            false => Ok(config::CompiledPlan { chip: plan.chip, ..Default::default() }),
        }
    }
}

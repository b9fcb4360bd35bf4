//! An overview's phases, in all its processes, and which of its launches are steady.

use super::idle::Idle;
use super::phases::{Phase, Sequence, Step};
use super::tally::Tally;
use crate::failure::usage;
use crate::trace::{Axis, Site, Trace, Work, WorkKind, place};
use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;
use std::collections::HashMap;
use std::ops::Range;

/// Times are in nanoseconds.
#[derive(Clone, Serialize)]
pub struct PhaseSummary {
    /// 1 for a stretch of work that does not repeat.
    pub steps: usize,
    /// Those that are no warm-up.
    pub steady_steps: usize,
    /// In a typical step, with its copies.
    pub launches: usize,
    pub time: f64,
    pub step_time: f64,
    pub step_gpu_time: f64,
    /// The GPU waits for the host, which tracing slows, so a plain run's steps may be shorter.
    pub is_upper_bound: bool,
    pub outliers: Vec<Outlier>,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(skip)]
    pub label: Option<String>,
    #[serde(skip)]
    pub pid: i64,
    #[serde(skip)]
    pub each_step: Vec<StepSummary>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// The phase's step time comes from these.
    Timed,
    WarmUp,
    /// gpucount slowed it by finding its operators and lines.
    Annotated,
    /// A single pause, or the last step, which lacks the wait for a next one.
    Other,
}

#[derive(Clone)]
pub struct StepSummary {
    pub span: Range<i64>,
    pub time: f64,
    pub kind: StepKind,
}

#[derive(Clone, Serialize)]
pub struct Outlier {
    /// From 1.
    pub step: usize,
    pub time: f64,
}

#[derive(Default)]
pub struct Schedule {
    /// Longest first.
    pub phases: Vec<PhaseSummary>,
    pub idle: Idle,
}

/// The line of a step's first launch, in the innermost function that runs the whole step.
fn line_of<'s>(step: &[Work], sites: &'s HashMap<i64, Site>) -> Option<&'s str> {
    let lines = |it: &Work| Some(Vec::from_iter(sites.get(&it.site?.into())?.along(Axis::Line)));
    let mut stacks = step.iter().filter_map(lines).filter(|lines| !lines.is_empty());
    let first = stacks.next()?;
    let shared =
        stacks.map(|other| first.iter().zip(other).take_while(|(a, b)| *a == b).count()).min();
    first.get(shared.unwrap_or(first.len())).or(first.last()).copied()
}

fn step_summary(step: &Step) -> StepSummary {
    let kind = match step {
        Step { is_warm_up: true, .. } => StepKind::WarmUp,
        _ if step.weight > 0.0 => StepKind::Timed,
        Step { is_annotated: true, is_last: false, .. } => StepKind::Annotated,
        _ => StepKind::Other,
    };
    StepSummary { span: step.span.clone(), time: step.time, kind }
}

fn summary(phase: &Phase, sequence: &Sequence, sites: &HashMap<i64, Site>) -> PhaseSummary {
    let step =
        phase.steps.iter().find(|it| it.weight > 0.0).map_or(&phase.typical, |it| &it.launches);
    let label = line_of(&sequence.work[step.clone()], sites);
    let place = label.and_then(place);
    PhaseSummary {
        steps: phase.steps.len(),
        steady_steps: phase.steady_steps().count(),
        launches: phase.typical.len(),
        time: phase.time().round(),
        step_time: phase.step_time.round(),
        step_gpu_time: phase.step_gpu_time.round(),
        is_upper_bound: phase.is_slowed,
        outliers: phase
            .outliers
            .iter()
            .map(|&(step, time)| Outlier { step, time: time.round() })
            .collect(),
        file: place.map(|(file, ..)| file.into()),
        line: place.map(|(_, line, _)| line),
        label: label.map(String::from),
        pid: sequence.pid,
        each_step: phase.steps.iter().map(step_summary).collect(),
    }
}

/// For each piece of work a number that stands for its kernel's name, whatever its grid.
fn kernels(trace: &Trace, work: &[Work]) -> Vec<u32> {
    let (mut names, mut numbers) = (IndexSet::new(), HashMap::<WorkKind, u32>::new());
    let mut number = |what| names.insert_full(super::kernel_name(trace, what)).0 as u32;
    work.iter().map(|it| *numbers.entry(it.what).or_insert_with(|| number(it.what))).collect()
}

impl Schedule {
    /// Also gives all work to `tally`. With `only`, no other phase is steady.
    pub fn new(
        trace: &Trace,
        sites: &HashMap<i64, Site>,
        tally: &mut Tally,
        only: Option<usize>,
    ) -> Result<Self> {
        let (report, info, mut work) = (trace.report, &trace.info, Vec::new());
        report.each_work(|it| work.push(it))?;
        work.sort_unstable_by_key(|it| (it.process, it.correlation, it.start));
        let has_code =
            |site: &Site| site.along(Axis::Line).chain(site.along(Axis::Operator)).next().is_some();
        let has_code: HashMap<i64, bool> =
            sites.iter().map(|(&id, site)| (id, has_code(site))).collect();
        let is_annotated = |it: &Work| {
            it.site.is_some_and(|site| has_code.get(&site.into()) == Some(&true))
                && !info.is_repeated(it.process.into(), it.correlation)
        };
        let (mut paths, mut modules) = (IndexSet::from([None]), HashMap::new());
        for (&id, site) in sites {
            modules.insert(id, paths.insert_full(site.along(Axis::Module).next_back()).0 as u32);
        }
        let module = |it: &Work| it.site.and_then(|it| modules.get(&it.into())).map_or(0, |&it| it);
        let sequence = |work| Sequence {
            pid: trace.pid_of(work),
            work,
            kernels: kernels(trace, work),
            modules: work.iter().map(module).collect(),
            annotated: work.iter().map(is_annotated).collect(),
            disturbances: &tally.disturbances,
            is_chosen: info.selection.wait_for_start,
        };
        // Work that filters have left out would look like idle time.
        let processes = work.chunk_by(|a, b| a.process == b.process).filter(|_| info.is_whole());
        let sequences: Vec<Sequence> = processes.map(sequence).collect();
        let numbered = sequences.iter().enumerate();
        let mut phases = Vec::from_iter(
            numbered
                .flat_map(|(index, it)| it.phases().into_iter().map(move |phase| (index, phase))),
        );
        phases.sort_by(|(_, a), (_, b)| b.time().total_cmp(&a.time()));
        let shown = match only {
            None => &phases[..],
            Some(number) => phases.get(number..=number).ok_or_else(|| {
                usage(format!(
                    "there is no phase {number}: the report has {}, numbered from 0",
                    phases.len()
                ))
            })?,
        };
        let busy = |&index: &usize| {
            let own = shown.iter().filter(|(owner, _)| *owner == index);
            own.map(|(_, phase)| phase.step_gpu_time as u64 * phase.steps.len() as u64).sum::<u64>()
        };
        let idle = match (0..sequences.len()).max_by_key(busy) {
            Some(index) => {
                let own = shown.iter().filter(|(owner, _)| *owner == index).map(|(_, phase)| phase);
                Idle::new(report, &sequences[index], own)?
            }
            None => Idle::default(),
        };
        let mut steady = Vec::from_iter(sequences.iter().map(|it| vec![false; it.work.len()]));
        for (index, phase) in shown {
            phase.steady_steps().for_each(|step| steady[*index][step.launches.clone()].fill(true));
        }
        let phases =
            phases.iter().map(|(index, phase)| summary(phase, &sequences[*index], sites)).collect();
        let steady = steady.into_iter().flatten().chain(std::iter::repeat(true));
        work.iter().zip(steady).for_each(|(it, is_steady)| tally.add(it, is_steady));
        Ok(Self { phases, idle })
    }
}

//! One step of a phase as the simulator needs it: what the host did, what the GPU did, and what
//! waited for what.
//!
//! Waits are read from the times. A call that blocks has awaited the last work to end before it
//! returned, and queued work that starts late has awaited the last to end in another stream.

use super::idle::{Calls, Cause, LONG_GAP};
use super::phases::{GPU_BOUND, Level, Phase, Sequence, Step, median};
use crate::store::Report;
use crate::trace::{CallKind, HostCall, Operator, Transfer, Work, WorkKind};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

/// Of a longer step, only this many launches are simulated.
const MOST_TASKS: usize = 100_000;
/// The host's times are the medians of up to this many steps.
const COMPARED: usize = 7;
/// How many times as long the host's short times are in a traced step as in a plain one, and in an
/// annotated step. It is used only where no quiet step shows it. docs/performance.md has the method.
const STRETCH: [f64; 2] = [1.25, 1.7];
/// In nanoseconds: the most that lies between queued kernels, and from a call to its kernel's start.
const MOST_SPACING: f64 = 3_000.0;
const LATENCY: Range<f64> = 1_000.0..15_000.0;

/// A launch or a copy. Times are in nanoseconds, as below.
pub struct Task {
    pub work: Work,
    /// The index of its call.
    pub call: usize,
    /// The least time after its stream's work before it, and after its call.
    pub spacing: f64,
    pub latency: f64,
    /// The task of another stream that it waits for.
    pub awaits: Option<usize>,
    pub transfer: Option<Transfer>,
    /// The ID of its innermost operator, where that was described.
    pub operator: Option<i64>,
}

/// What the host does outside the calls that were traced.
pub struct HostWork {
    pub time: f64,
    pub cause: Cause,
    /// The sites at which Python was found, there or at that place in other steps.
    pub stacks: Vec<u32>,
    pub span: Range<i64>,
}

pub struct Call {
    pub kind: CallKind,
    pub before: HostWork,
    /// Its own time, without what it waits for.
    pub cost: f64,
    pub tasks: Range<usize>,
    pub awaits: Option<usize>,
    pub site: Option<u32>,
}

pub struct TypicalStep {
    /// The number of its phase.
    pub phase: usize,
    /// How many steady steps it stands for, and how long each takes.
    pub count: f64,
    pub time: f64,
    pub tasks: Vec<Task>,
    pub calls: Vec<Call>,
    /// Those that come in some steps only. Each time is what it adds to the mean step.
    pub pauses: Vec<HostWork>,
    /// The host's times are the GPU's gaps, or come from steps that tracing slowed.
    pub is_rough: bool,
    /// Where the GPU is the limit, the step's time says little of the host's, which is then at most
    /// this times that of the traced step.
    pub host_scale: Option<f64>,
    pub operators: Rc<BTreeMap<i64, Operator>>,
}

/// All that is known of one process.
pub struct Recording<'a> {
    report: &'a Report,
    sequence: &'a Sequence<'a>,
    calls: &'a [HostCall],
    slow_calls: Calls,
    stacks: Vec<(i64, u32)>,
    operators: Rc<BTreeMap<i64, Operator>>,
    loads: HashSet<usize>,
}

/// Each launch of a step by its kind, and by how many of that kind came before it.
fn places(work: &[Work]) -> impl Iterator<Item = (WorkKind, usize)> {
    let mut counts: HashMap<WorkKind, usize> = HashMap::new();
    work.iter()
        .map(move |it| (it.what, *counts.entry(it.what).and_modify(|it| *it += 1).or_default()))
}

impl<'a> Recording<'a> {
    pub fn new(report: &'a Report, sequence: &'a Sequence, calls: &'a [HostCall]) -> Result<Self> {
        let process = sequence.work[0].process;
        Ok(Self {
            report,
            sequence,
            calls,
            slow_calls: Calls::of(report)?,
            stacks: report.pause_stacks(process)?,
            operators: report.operators(process)?.into(),
            loads: sequence.loads().into_iter().map(|(index, _)| index).collect(),
        })
    }

    fn call_of(&self, work: &Work) -> Option<usize> {
        self.calls.binary_search_by_key(&work.correlation, |it| it.correlation).ok()
    }

    fn stacks_in(&self, span: Range<i64>) -> impl Iterator<Item = u32> {
        let later = &self.stacks[self.stacks.partition_point(|it| it.0 < span.start)..];
        later.iter().take_while(move |it| it.0 < span.end).map(|it| it.1)
    }

    /// The operators of a step's launches, from the steps that were described most fully.
    fn described(&self, phase: &Phase) -> HashMap<(WorkKind, usize), i64> {
        let operator = |it: &Work| {
            self.calls[self.call_of(it)?].operator.filter(|id| self.operators.contains_key(id))
        };
        let described = phase.steps.iter().filter(|it| it.level == Level::Described).map(|step| {
            let work = &self.sequence.work[step.launches.clone()];
            Vec::from_iter(
                places(work).zip(work).filter_map(|(place, it)| Some((place, operator(it)?))),
            )
        });
        let mut steps = Vec::from_iter(described);
        steps.sort_by_key(Vec::len);
        steps.into_iter().flatten().collect()
    }

    /// Python's stacks in the host's long gaps, by the place in a step of the launch after each. Each
    /// comes with the number of other calls, such as waits, between its gap and that launch.
    fn stacks_by_place(&self, phase: &Phase) -> HashMap<(WorkKind, usize), Vec<(usize, u32)>> {
        let mut stacks: HashMap<_, Vec<_>> = HashMap::new();
        // Stacks are read in few steps, and setting the sampler up may have disturbed them all.
        let has_stacks =
            |it: &&Step| it.excess == 0.0 && self.stacks_in(it.span.clone()).next().is_some();
        let steps = phase.steady_steps().filter(|it| !it.launches.is_empty()).filter(has_stacks);
        let are_all_disturbed = steps.clone().all(|it| it.is_disturbed);
        for step in steps.filter(|it| are_all_disturbed || !it.is_disturbed) {
            let work = &self.sequence.work[step.launches.clone()];
            let mut earlier = step
                .launches
                .start
                .checked_sub(1)
                .and_then(|it| self.call_of(&self.sequence.work[it]));
            for (place, own) in
                places(work).zip(work).filter_map(|(place, it)| Some((place, self.call_of(it)?)))
            {
                for call in earlier.replace(own).map_or(own, |it| it + 1).max(1)..=own {
                    let gap = self.calls[call - 1].end..self.calls[call].start;
                    self.stacks_in(gap)
                        .for_each(|site| stacks.entry(place).or_default().push((own - call, site)));
                }
            }
        }
        stacks
    }

    fn host_work(&self, span: Range<i64>, time: f64, stacks: Vec<u32>) -> HostWork {
        let longest =
            self.slow_calls.longest(self.sequence.pid, span.clone(), &self.sequence.disturbances);
        let cause = match longest.filter(|&(_, within)| 2.0 * within as f64 >= time) {
            _ if time < LONG_GAP as f64 => Cause::Launching,
            Some((cause, _)) => cause,
            None => Cause::Computing,
        };
        HostWork { time, cause, stacks, span }
    }

    /// For a report that has no calls: the host takes each gap, once the work before it has ended.
    fn calls_from_gaps(
        &self,
        launches: Range<usize>,
        tasks: &mut [Task],
        next: Option<&Work>,
    ) -> Vec<Call> {
        let (held, mut free_from) = (&self.sequence.disturbances, tasks[0].work.start);
        let mut gap_before = |index: usize, work: &Work| {
            let start = free_from;
            free_from = start.max(work.end());
            let time =
                if self.loads.contains(&index) { 0 } else { held.outside(start, work.start) };
            let cause = self.slow_calls.cause(self.sequence.pid, start, work, held);
            HostWork { time: time as f64, cause, stacks: Vec::new(), span: start..work.start }
        };
        let call = |(index, task): (usize, &mut Task)| {
            (task.call, task.spacing, task.latency) = (index, 0.0, 0.0);
            let before = gap_before(launches.start + index, &task.work);
            Call {
                kind: CallKind::Launch,
                before,
                cost: 0.0,
                tasks: index..index + 1,
                awaits: Some(index),
                site: task.work.site,
            }
        };
        let mut calls = Vec::from_iter(tasks.iter_mut().enumerate().map(call));
        next.into_iter().for_each(|next| calls[0].before = gap_before(launches.end, next));
        calls
    }

    /// `made` are the step's calls, and `next` is the one after them.
    fn calls(
        &self,
        made: &[&HostCall],
        next: Option<&HostCall>,
        tasks: &mut [Task],
        first: usize,
    ) -> Vec<Call> {
        let launching = made.iter().filter(|it| it.kind == CallKind::Launch);
        let usual = median(launching.map(|it| (it.end - it.start) as f64)).unwrap_or(0.0);
        let before = |call: &HostCall, free_from: i64| {
            let span = free_from..call.start;
            let time = (span.end - span.start - call.own)
                .min(self.sequence.disturbances.outside(span.start, span.end));
            self.host_work(span, time.max(0) as f64, Vec::new())
        };
        let (mut calls, mut issued, mut free_from) = (Vec::<Call>::new(), 0, made[0].start);
        // The tasks so far by their ends, and the last of each stream.
        let (mut ends, mut latest) = (BTreeMap::<i64, usize>::new(), HashMap::<u16, i64>::new());
        for call in made {
            let count = tasks[issued..]
                .iter()
                .take_while(|it| it.work.correlation <= call.correlation)
                .count();
            let own = issued..issued + count;
            issued = own.end;
            for index in own.clone() {
                let work = tasks[index].work;
                let free = latest.insert(work.stream, work.end()).unwrap_or(i64::MIN);
                let other = ends
                    .range(..=work.start)
                    .next_back()
                    .filter(|&(&end, _)| end > free.max(call.start));
                let ready = other.map_or(free, |(&end, _)| end);
                let task = &mut tasks[index];
                (task.call, task.awaits) = (calls.len(), other.map(|(_, &it)| it));
                if ready > call.start {
                    task.spacing = ((work.start - ready) as f64).min(MOST_SPACING);
                } else {
                    task.latency =
                        ((work.start - call.start) as f64).clamp(LATENCY.start, LATENCY.end);
                }
                ends.insert(work.end(), index);
            }
            let done = ends.range(..=call.end).next_back().map(|(&end, &index)| (end, index));
            let last = own.clone().last().map(|index| (tasks[index].work.end(), index));
            let awaited = match call.kind {
                CallKind::Wait => done,
                CallKind::Copy => last.filter(|&(end, index)| {
                    end <= call.end || tasks[index].work.what == WorkKind::Copy { pageable: true }
                }),
                CallKind::Allocation | CallKind::Other => done.filter(|&(end, _)| {
                    end > call.start && ends.last_key_value().is_some_and(|it| *it.0 == end)
                }),
                CallKind::Launch => None,
            };
            let mut cost = (call.end - awaited.map_or(call.start, |(end, _)| end.max(call.start)))
                .max(0) as f64;
            let mut before = before(call, free_from);
            // A launch into a full queue waits for room, and a kernel's first one loads it.
            let is_queued = last
                .is_some_and(|(_, index)| tasks[index].work.start > call.end + LONG_GAP)
                && own.len() == 1;
            let is_load = !own.is_empty() && self.loads.contains(&(first + own.start));
            if awaited.is_none() && (is_queued || is_load) {
                cost = cost.min(2.0 * usual);
                before.time *= f64::from(!is_load);
            }
            free_from = free_from.max(call.end);
            // The wait for a copy is on that copy's line.
            let of_copy =
                calls.last().filter(|it| it.kind == CallKind::Copy && call.kind == CallKind::Wait);
            let site = call.site.or(of_copy.and_then(|it| it.site));
            calls.push(Call {
                kind: call.kind,
                before,
                cost,
                tasks: own,
                awaits: awaited.map(|it| it.1),
                site,
            });
        }
        next.into_iter().for_each(|next| calls[0].before = before(next, free_from));
        calls
    }

    /// Gives calls that were not annotated the commonest site of their kind in the phase.
    fn lend_sites(&self, phase: &Phase, calls: &mut [Call]) {
        let (mut steps, work) =
            (phase.steady_steps().filter(|it| !it.launches.is_empty()), self.sequence.work);
        let first = steps.next().map_or(0, |it| work[it.launches.start].correlation);
        let last = steps.last().map_or(u32::MAX, |it| work[it.launches.end - 1].correlation);
        let mut counts: BTreeMap<(CallKind, u32), usize> = BTreeMap::new();
        for call in self.calls.iter().filter(|it| (first..=last).contains(&it.correlation)) {
            call.site
                .into_iter()
                .for_each(|site| *counts.entry((call.kind, site)).or_default() += 1);
        }
        let like = counts.iter().filter(|((kind, _), _)| *kind == CallKind::Wait);
        let commonest = like.max_by_key(|(_, count)| **count).map(|((_, site), _)| *site);
        calls
            .iter_mut()
            .filter(|it| it.kind == CallKind::Wait)
            .for_each(|it| it.site = it.site.or(commonest));
    }

    /// Whether the later half of the traced steps still allocates or frees.
    fn keeps_allocating(&self, phase: &Phase) -> bool {
        let traced = Vec::from_iter(phase.steps.iter().filter(|it| !it.launches.is_empty()));
        let [first, last] =
            [traced[traced.len() / 2].launches.start, traced[traced.len() - 1].launches.end - 1]
                .map(|it| self.sequence.work[it].correlation);
        let mut later = self.calls.iter().filter(|it| (first..=last).contains(&it.correlation));
        later.any(|it| it.kind == CallKind::Allocation)
    }

    /// The step's launches and calls, and whether the calls are recorded ones.
    fn tasks_and_calls(
        &self,
        phase: &Phase,
        step: &Step,
        keeps_allocating: bool,
    ) -> (Vec<Task>, Vec<Call>, bool) {
        let launches = step.launches.start..step.launches.end.min(step.launches.start + MOST_TASKS);
        let work = &self.sequence.work[launches.clone()];
        let next = self.sequence.work.get(launches.end).filter(|_| !step.is_last);
        let (first, last) = (&work[0], &work[work.len() - 1]);
        let task = |&work: &Work| Task {
            work,
            call: 0,
            spacing: LATENCY.start,
            latency: (LATENCY.start + LATENCY.end) / 2.0,
            awaits: None,
            transfer: None,
            operator: None,
        };
        let mut tasks = Vec::from_iter(work.iter().map(task));
        let made = self.call_of(first).zip(self.call_of(last));
        let mut calls = match made {
            Some((from, to)) => {
                let end = next.and_then(|it| self.call_of(it)).filter(|&it| it > to);
                let threads = HashSet::<u32>::from_iter(
                    work.iter().filter_map(|it| Some(self.calls[self.call_of(it)?].thread)),
                );
                let own = self.calls[from..end.unwrap_or(to + 1)]
                    .iter()
                    .filter(|it| threads.contains(&it.thread));
                self.calls(
                    &Vec::from_iter(own),
                    end.map(|it| &self.calls[it]),
                    &mut tasks,
                    launches.start,
                )
            }
            None => self.calls_from_gaps(launches.clone(), &mut tasks, next),
        };
        let has_calls = made.is_some();
        // Any work has to allocate its memory once.
        let allocates_once = phase.count() == 1 || has_calls && !keeps_allocating;
        for call in calls.iter_mut().filter(|_| allocates_once) {
            call.cost *= f64::from(call.kind != CallKind::Allocation);
            call.before.time *= f64::from(call.before.cause != Cause::Allocating);
        }
        (tasks, calls, has_calls)
    }

    /// Takes the noise out of the host's times, with the other steps that made the same calls.
    fn smooth(&self, phase: &Phase, calls: &mut [Call], keeps_allocating: bool) {
        let nearest =
            phase.plain.iter().skip(phase.plain.len().saturating_sub(COMPARED) / 2).take(COMPARED);
        let others =
            nearest.map(|&it| self.tasks_and_calls(phase, &phase.steps[it], keeps_allocating).1);
        let others = Vec::from_iter(
            others.filter(|it| it.iter().map(|it| it.kind).eq(calls.iter().map(|it| it.kind))),
        );
        for (index, call) in calls.iter_mut().enumerate() {
            call.before.time =
                median(others.iter().map(|it| it[index].before.time)).unwrap_or(call.before.time);
            call.cost = median(others.iter().map(|it| it[index].cost)).unwrap_or(call.cost);
            if call.before.time < LONG_GAP as f64 && call.before.cause == Cause::Computing {
                call.before.cause = Cause::Launching;
            }
        }
    }

    pub fn typical_step(&self, number: usize, phase: &Phase) -> Result<TypicalStep> {
        let (step, keeps_allocating) = (phase.plainest(), self.keeps_allocating(phase));
        let (mut tasks, mut calls, has_calls) = self.tasks_and_calls(phase, step, keeps_allocating);
        if has_calls {
            self.smooth(phase, &mut calls, keeps_allocating);
        }
        self.lend_sites(phase, &mut calls);
        let work = &self.sequence.work[step.launches.clone()][..tasks.len()];
        let transfers = self
            .report
            .transfers(work[0].process, work[0].correlation..=work[work.len() - 1].correlation)?;
        let (described, mut stacks) = (self.described(phase), self.stacks_by_place(phase));
        for (place, task) in places(work).zip(&mut tasks) {
            task.transfer = transfers.get(&(task.work.correlation, task.work.start)).copied();
            task.operator = described.get(&place).copied();
            // The calls before a step's first launch are the last ones of the step before.
            for (between, site) in stacks.remove(&place).into_iter().flatten() {
                let call = (task.call as isize - between as isize).rem_euclid(calls.len() as isize);
                calls[call as usize].before.stacks.push(site);
            }
        }
        let is_gpu_bound = phase.step_gpu_time >= GPU_BOUND * phase.step_time && has_calls;
        let pause = |&(index, time): &(usize, f64)| {
            let step = &phase.steps[index];
            HostWork {
                time,
                ..self.host_work(
                    step.span.clone(),
                    step.excess,
                    self.stacks_in(step.span.clone()).collect(),
                )
            }
        };
        let part = work.len() as f64 / step.launches.len() as f64;
        Ok(TypicalStep {
            phase: number,
            count: phase.steady_count() as f64 / part,
            time: phase.step_time * part,
            tasks,
            calls,
            pauses: phase.pauses.iter().map(pause).collect(),
            is_rough: phase.is_slowed || !has_calls,
            host_scale: is_gpu_bound
                .then(|| 1.0 / STRETCH[usize::from(step.level > Level::Traced)]),
            operators: self.operators.clone(),
        })
    }
}

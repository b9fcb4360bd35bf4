//! Divides a program into phases, and works out how long their steps take without gpucount.
//!
//! A phase is the like steps of a loop, or a stretch of work that does not repeat. Whatever is in
//! no phase, and the slow first steps of a loop, are warm-up.

use super::tally::Intervals;
use crate::steps::{self, Body};
use crate::trace::{QuietStretch, Work, WorkKind};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashSet;
use std::ops::Range;

/// A phase has at least this share of its process's GPU time, or else of its launches.
const LEAST: (f64, f64) = (0.03, 0.1);
/// A pause of this many nanoseconds before a kernel's first launch is its loading or compiling.
const LOADING: i64 = 1_000_000;
/// A step is slow if it takes this many times as long as the median one of its kind, and at least
/// this many nanoseconds more.
const SLOW: (f64, f64) = (2.0, 1e6);
/// Pauses whose lengths differ by no more than this factor are of one kind.
const LIKE_PAUSES: f64 = 4.0;
const FEW_STEPS: f64 = 5.0;
const FAR_SLOWER: f64 = 1.25;
/// Where the GPU works for this share of a step, a slower host has not made the step longer.
pub const GPU_BOUND: f64 = 0.95;

/// One process's launches and copies, in the order of its calls.
pub struct Sequence<'a> {
    pub pid: i64,
    pub work: &'a [Work],
    /// The work that finished the rounds of quiet stretches, which is not in `work`.
    pub finishing: Vec<Work>,
    /// For each of them, a number for its kernel's name.
    pub kernels: Vec<u32>,
    /// By those numbers: the mangled name, or none for a copy.
    pub names: Vec<Option<&'a str>>,
    /// For each of them, a number for its module's path, or 0.
    pub modules: Vec<u32>,
    /// Whether a compiler or a tuner launched it.
    pub is_trial: Vec<bool>,
    /// How much watching it slowed the host.
    pub levels: Vec<Level>,
    /// Whether the host allocated or freed memory just before it.
    pub follows_allocation: Vec<bool>,
    /// Whether it is a node of a graph.
    pub in_graph: Vec<bool>,
    /// When gpucount held the program up, and the quiet stretches, in which nothing is known of the GPU.
    pub disturbances: Intervals,
    /// When the GPU had any of its work.
    pub busy: Intervals,
    /// Each with the index of the work after it.
    pub quiet: Vec<(usize, &'a QuietStretch)>,
    /// The user has left the warm-up out already.
    pub is_chosen: bool,
}

/// From the cheapest for the host to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Quiet,
    Traced,
    /// With operators and lines.
    Annotated,
    /// With the operators' arguments too.
    Described,
}

/// A traced step, or some quiet ones.
pub struct Step {
    /// Indices into the process's work.
    pub launches: Range<usize>,
    pub count: f64,
    /// Until the next step starts.
    pub span: Range<i64>,
    /// That, without the time for which gpucount held the program up.
    pub time: f64,
    /// The part of it in which the GPU had work.
    pub busy: f64,
    pub level: Level,
    pub is_disturbed: bool,
    /// It ends its loop, and so lacks the pause before a next one.
    pub is_last: bool,
    pub is_warm_up: bool,
    /// The phase's step time comes from it.
    pub is_timed: bool,
    /// What it took beyond a usual step, if it is slow.
    pub excess: f64,
}

/// Times are in nanoseconds.
pub struct Phase {
    /// In order.
    pub steps: Vec<Step>,
    pub typical: Range<usize>,
    /// The indices of the traced steps that are most like those of a plain run, fastest first.
    pub plain: Vec<usize>,
    pub step_time: f64,
    pub step_gpu_time: f64,
    /// The GPU waits for the host, which tracing slows, and there is no quiet step. So the time may
    /// be too long.
    pub is_slowed: bool,
    /// The steps with a pause that keeps coming back, and what each adds to the step time.
    pub pauses: Vec<(usize, f64)>,
    /// The slowest steps: their numbers from 1, and their times.
    pub outliers: Vec<(usize, f64)>,
    /// What its first steps and a single pause took beyond a usual step.
    pub warm_up: f64,
    /// What tracing and annotating added to its steps.
    pub overhead: f64,
    /// Indices of its stretches in `Sequence::quiet`.
    pub quiet: Vec<usize>,
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

fn is_slow(time: f64, usual: f64) -> bool {
    time > (SLOW.0 * usual).max(usual + SLOW.1)
}

/// The usual ones among the steps, from the first kind that has any.
fn basis(steps: &[Step], may_be_quiet: bool) -> Vec<usize> {
    let tests: [&dyn Fn(&Step) -> bool; 6] = [
        &|it| it.level == Level::Quiet && !it.is_disturbed,
        &|it| it.level == Level::Traced && !(it.is_disturbed || it.is_last),
        &|it| it.level == Level::Annotated && !(it.is_disturbed || it.is_last),
        &|it| it.level != Level::Quiet && !(it.is_disturbed || it.is_last),
        &|it| it.level != Level::Quiet && !it.is_last,
        &|it| it.level != Level::Quiet,
    ];
    let passing = |test: &dyn Fn(&Step) -> bool| {
        Vec::from_iter((0..steps.len()).filter(|&it| steps[it].excess == 0.0 && test(&steps[it])))
    };
    let mut kinds = tests.map(passing);
    // Annotating makes no step faster, so a few others that are far slower are no usual ones.
    let [traced, annotated] =
        [1, 2].map(|it| (kinds[it].len() as f64, mean(steps, &kinds[it], |it| it.time)));
    if traced.0 < FEW_STEPS && annotated.0 >= FEW_STEPS && traced.1 > FAR_SLOWER * annotated.1 {
        kinds[1].clear();
    }
    let mut kinds = kinds.into_iter().skip(usize::from(!may_be_quiet));
    kinds.find(|it| !it.is_empty()).unwrap_or_else(|| vec![0])
}

/// For one step.
fn mean(steps: &[Step], some: &[usize], of: fn(&Step) -> f64) -> f64 {
    let sum = |of: fn(&Step) -> f64| some.iter().map(|&index| of(&steps[index])).sum::<f64>();
    sum(of) / sum(|it| it.count)
}

/// Sets `excess`, and returns the usual time at each level.
fn find_slow(steps: &mut [Step]) -> [f64; 4] {
    let usual = [Level::Quiet, Level::Traced, Level::Annotated, Level::Described].map(|level| {
        let each = |it: &Step| it.time / it.count;
        let like = steps.iter().filter(|it| it.level == level && !(it.is_last || it.is_disturbed));
        median(like.map(each)).or(median(steps.iter().map(each))).unwrap_or(0.0)
    });
    for step in steps.iter_mut().filter(|it| it.level != Level::Described) {
        let usual = usual[step.level as usize] * step.count;
        step.excess = if is_slow(step.time, usual) { step.time - usual } else { 0.0 };
    }
    usual
}

impl Phase {
    pub fn count(&self) -> usize {
        self.steps.iter().map(|it| it.count).sum::<f64>().round() as usize
    }

    pub fn steady_count(&self) -> usize {
        self.count() - self.steps.iter().filter(|it| it.is_warm_up).count()
    }

    pub fn plainest(&self) -> &Step {
        &self.steps[self.plain[(self.plain.len() - 1) / 2]]
    }

    pub fn time(&self) -> f64 {
        self.step_time * self.count() as f64
    }

    pub fn steady_steps(&self) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().filter(|step| !step.is_warm_up)
    }

    /// The time of a step comes from the best that there are: those that gpucount slowed least.
    fn of_loop(mut steps: Vec<Step>, typical: Range<usize>, is_chosen: bool) -> Self {
        let usual = find_slow(&mut steps);
        let first = steps.iter().take(steps.len() / 2);
        let first = first.take_while(|it| it.excess > 0.0 && it.level != Level::Quiet).count();
        steps[..first].iter_mut().for_each(|step| step.is_warm_up = !is_chosen);
        let (mut timed, mut traced) = (basis(&steps, true), basis(&steps, false));
        // Tracing makes no step faster, so a few quiet ones that are slower are no better a guide.
        let is_few = timed.iter().map(|&it| steps[it].count).sum::<f64>() < FEW_STEPS;
        if is_few && mean(&steps, &timed, |it| it.time) > mean(&steps, &traced, |it| it.time) {
            timed.clone_from(&traced);
        }
        let time = mean(&steps, &timed, |it| it.time);
        let busy = mean(&steps, &traced, |it| it.busy).min(time);
        traced.sort_by(|&a, &b| steps[a].time.total_cmp(&steps[b].time));
        // A pause that keeps coming back is a part of the phase, and one far longer than any other
        // is not.
        let is_pause = |&index: &usize| steps[index].excess > 0.0 && !steps[index].is_disturbed;
        let mut pauses = Vec::from_iter((first..steps.len()).filter(is_pause));
        pauses.sort_by(|&a, &b| steps[b].excess.total_cmp(&steps[a].excess));
        let recurs = pauses
            .windows(2)
            .position(|it| steps[it[0]].excess <= LIKE_PAUSES * steps[it[1]].excess);
        let (single, recurring) = pauses.split_at(recurs.unwrap_or(pauses.len()));
        let later: f64 = steps[first..].iter().map(|it| it.count).sum();
        let more_busy = |it: &Step| (it.busy - busy * it.count).clamp(0.0, it.excess);
        let sum = |some: &[usize], of: &dyn Fn(&Step) -> f64| {
            some.iter().map(|&it| of(&steps[it])).sum::<f64>()
        };
        let number =
            |index: usize| steps[..=index].iter().map(|it| it.count).sum::<f64>().round() as usize;
        let level = steps[timed[0]].level;
        let dearer = steps[first..].iter().filter(|it| it.level > level);
        let mut phase = Self {
            plain: traced,
            step_time: time + sum(recurring, &|it| it.excess) / later,
            step_gpu_time: busy + sum(recurring, &more_busy) / later,
            is_slowed: busy < GPU_BOUND * time && level != Level::Quiet,
            pauses: recurring
                .iter()
                .map(|&it| (it, (steps[it].excess - more_busy(&steps[it])) / later))
                .collect(),
            outliers: pauses
                .iter()
                .take(3)
                .map(|&it| (number(it), time + steps[it].excess))
                .collect(),
            warm_up: steps[..first].iter().map(|it| it.time - time).sum::<f64>()
                + sum(single, &|it| it.excess),
            overhead: dearer
                .map(|it| (usual[it.level as usize] - usual[level as usize]).max(0.0))
                .sum(),
            quiet: Vec::new(),
            typical,
            steps: Vec::new(),
        };
        timed.iter().chain(recurring).for_each(|&index| steps[index].is_timed = true);
        phase.steps = steps;
        phase
    }
}

/// The part of a sequence that has a loop's steps, or has no loop.
enum Part {
    Loop(Vec<steps::Loop>),
    Stretch(Range<usize>),
}

impl Sequence<'_> {
    fn level_of(&self, launches: Range<usize>) -> Level {
        self.levels[launches].iter().copied().max().unwrap_or(Level::Traced)
    }

    /// When a step begins on the stream that has most of its kernels. Others, such as one that
    /// copies the next batches, may run far ahead.
    fn start_of(&self, launches: Range<usize>) -> i64 {
        let mut streams: IndexMap<u16, (usize, i64)> = IndexMap::new();
        for index in launches {
            let work = &self.work[index];
            streams.entry(work.stream).or_insert((0, work.start)).0 +=
                usize::from(!self.is_copy(index));
        }
        streams.values().rev().max_by_key(|it| it.0).map_or(0, |it| it.1)
    }

    /// `end` is when the next step begins, unless this one is the last.
    fn step(&self, launches: Range<usize>, start: i64, end: Option<i64>, before: Level) -> Step {
        let own_end = || self.work[launches.clone()].iter().map(Work::end).max();
        let (is_last, end) = (end.is_none(), end.or_else(own_end).unwrap_or(start).max(start));
        let busy = self.busy.within(start, end);
        Step {
            span: start..end,
            time: self.disturbances.outside(start, end).max(busy) as f64,
            busy: busy as f64,
            // The host runs ahead of the GPU, so it takes a step for the effect to end.
            level: before.max(self.level_of(launches.clone())),
            count: 1.0,
            is_disturbed: self.disturbances.within(start, end) > 0,
            is_last,
            is_warm_up: false,
            is_timed: false,
            excess: 0.0,
            launches,
        }
    }

    /// In order, the first launches of kernels that had to be waited for, and how long.
    pub fn loads(&self) -> Vec<(usize, i64)> {
        let mut seen = HashSet::new();
        let new =
            (0..self.work.len()).filter(|&index| seen.insert(self.kernels[index]) && index > 0);
        let wait = |index: usize| {
            self.disturbances.outside(self.work[index - 1].end(), self.work[index].start)
        };
        new.map(|index| (index, wait(index))).filter(|&(_, time)| time >= LOADING).collect()
    }

    fn stretch(&self, launches: Range<usize>, loads: &[(usize, i64)]) -> Phase {
        let start = self.work[launches.clone()].iter().map(|it| it.start).min().unwrap_or(0);
        let step =
            Step { is_timed: true, ..self.step(launches.clone(), start, None, Level::Traced) };
        let inside =
            loads.iter().filter(|(index, _)| (launches.start + 1..launches.end).contains(index));
        let warm_up = inside.map(|&(_, time)| time as f64).sum::<f64>();
        Phase {
            step_time: (step.time - warm_up).max(step.busy),
            step_gpu_time: step.busy,
            is_slowed: step.busy < GPU_BOUND * (step.time - warm_up),
            steps: vec![step],
            typical: launches,
            plain: vec![0],
            pauses: Vec::new(),
            quiet: Vec::new(),
            outliers: Vec::new(),
            warm_up,
            overhead: 0.0,
        }
    }

    fn of_loops(&self, loops: &[steps::Loop], every_loop: &[&steps::Loop]) -> Phase {
        let (mut all, mut own) = (Vec::new(), Vec::new());
        for found in loops {
            let mut before = Level::Traced;
            let broken_off =
                Some(found.bounds[found.bounds.len() - 1]..found.end).filter(|it| !it.is_empty());
            let starts =
                Vec::from_iter(found.steps().chain(broken_off).map(|it| self.start_of(it)));
            for (index, launches) in found.steps().enumerate() {
                all.push(self.step(
                    launches.clone(),
                    starts[index],
                    starts.get(index + 1).copied(),
                    before,
                ));
                before = self.level_of(launches);
            }
        }
        let traced = basis(&all, false);
        let [time, busy] = [|it: &Step| it.time, |it: &Step| it.busy]
            .map(|of| median(traced.iter().map(|&index| of(&all[index]))).unwrap_or(0.0));
        let typical = loops[0].typical.clone();
        let least = if busy >= GPU_BOUND * time { time } else { busy };
        for (number, &(cut, _)) in self.quiet.iter().enumerate() {
            if let Some(found) = Self::loop_of(cut, every_loop).filter(|it| loops.contains(it)) {
                own.push(number);
                all.extend(self.quiet_steps(number, found, [least, busy, time]));
            }
        }
        all.sort_by_key(|it| it.span.start);
        Phase { quiet: own, ..Phase::of_loop(all, typical, self.is_chosen) }
    }

    pub fn is_copy(&self, index: usize) -> bool {
        matches!(self.work[index].what, WorkKind::Copy { .. })
    }

    /// Whether a loop's rounds run in different modules, and so are the layers of a single step.
    fn is_of_layers(&self, found: &steps::Loop) -> bool {
        let middle = found.bounds.len() / 2;
        let [first, second, third] = [middle - 1, middle, middle + 1].map(|it| found.bounds[it]);
        let next = HashSet::<&u32>::from_iter(&self.modules[second..third]);
        let gone = self.modules[first..second].iter().filter(|it| !next.contains(it));
        2 * gone.count() >= second - first
    }

    fn loops(&self, matters: impl Fn(Range<usize>) -> bool) -> Vec<steps::Loop> {
        let time = |part: Range<usize>| self.work[part].iter().map(|it| it.duration as f64).sum();
        let cuts = Vec::from_iter(self.quiet.iter().map(|it| it.0));
        let find = |kernels: &[u32]| {
            let found = steps::find(kernels, &cuts, &[], &matters, time);
            match &self.foreign_cuts(&found)[..] {
                [] => found,
                foreign => steps::find(kernels, &cuts, foreign, &matters, time),
            }
        };
        let (layers, mut loops): (Vec<_>, Vec<_>) =
            find(&self.kernels).into_iter().partition(|it| self.is_of_layers(it));
        if !layers.is_empty() {
            // Where a step is nothing but like layers, only the modules show where it ends.
            let mut distinct = IndexSet::new();
            let number = |pair| distinct.insert_full(pair).0 as u32;
            let pairs = Vec::from_iter(self.kernels.iter().zip(&self.modules).map(number));
            let mut more = find(&pairs);
            let overlap = |a: Range<usize>, b: Range<usize>| a.start < b.end && b.start < a.end;
            more.retain(|new| !loops.iter().any(|old| overlap(old.span(), new.span())));
            loops.extend(more);
            loops.sort_by_key(|it| it.bounds[0]);
        }
        // Where one kernel runs again and again, only modules and the host's calls can show where a step ends.
        if let [only] = &loops[..]
            && only.typical.len() == 1
        {
            let begins_graph = |it: usize| {
                self.in_graph[it]
                    && (it == 0 || self.work[it - 1].correlation != self.work[it].correlation)
            };
            let mut distinct = IndexSet::new();
            let mark = |it: usize| {
                let begins = self.follows_allocation[it] || begins_graph(it);
                distinct.insert_full((self.kernels[it], self.modules[it], begins)).0 as u32
            };
            let marked = Vec::from_iter((0..self.work.len()).map(mark));
            let found = find(&marked);
            loops = if found.is_empty() { loops } else { found };
        }
        // Beside a loop of kernels, a row of copies loads or saves a model.
        let computes = |it: &steps::Loop| it.typical.clone().any(|index| !self.is_copy(index));
        if loops.iter().any(computes) {
            loops.retain(computes);
        }
        self.extend_to_cuts(&mut loops);
        loops
    }

    /// Loops with like steps are one part, as the training of every epoch is.
    fn parts(
        &self,
        matters: impl Fn(&mut dyn Iterator<Item = Range<usize>>, f64) -> bool,
    ) -> Vec<Part> {
        let mut groups: Vec<(Body, Vec<steps::Loop>)> = Vec::new();
        for found in self.loops(|part| matters(&mut [part].into_iter(), 0.1)) {
            let body = Body::of(&self.kernels[found.typical.clone()]);
            match groups.iter_mut().find(|(other, _)| other.is_like(&body)) {
                Some((_, loops)) => loops.push(found),
                None => groups.push((body, vec![found])),
            }
        }
        groups.retain(|(_, loops)| matters(&mut loops.iter().map(steps::Loop::span), 1.0));
        let spans = groups
            .iter()
            .flat_map(|(body, loops)| loops.iter().map(move |it| (it.span(), Some(body))));
        let mut spans = Vec::from_iter(spans.chain([(self.work.len()..self.work.len(), None)]));
        spans.sort_by_key(|(span, _)| span.start);
        let (mut parts, mut free) = (Vec::new(), 0);
        for (span, body) in spans {
            // Work of the loop's own kernels just before it is an uneven first step.
            // Copies before the first loop are its set-up.
            let is_own = |&index: &usize| {
                let is_set_up = free == 0 && self.is_copy(index);
                self.is_chosen || !body.is_some_and(|it| is_set_up || it.has(self.kernels[index]))
            };
            let mut own = (free..span.start).filter(is_own).map(|index| index..index + 1);
            if free < span.start && (groups.is_empty() || matters(&mut own, 1.0)) {
                parts.push(Part::Stretch(free..span.start));
            }
            free = span.end;
        }
        parts.extend(groups.into_iter().map(|(_, loops)| Part::Loop(loops)));
        parts
    }

    pub fn phases(&self) -> Vec<Phase> {
        // The time and the launches before each launch, with the quiet ones that it stands for.
        let mut before = vec![(0.0, 0.0)];
        for ((it, weight), &is_trial) in
            self.work.iter().zip(self.window_weights()).zip(&self.is_trial)
        {
            // Trials make no phase, however many they are.
            let weight = weight * f64::from(!is_trial);
            let (time, count) = before[before.len() - 1];
            before.push((time + weight * it.duration as f64, count + weight));
        }
        let whole = before[self.work.len()];
        let matters = |parts: &mut dyn Iterator<Item = Range<usize>>, scale: f64| {
            let sum = |(time, count), it: Range<usize>| {
                (
                    time + before[it.end].0 - before[it.start].0,
                    count + before[it.end].1 - before[it.start].1,
                )
            };
            let (time, count) = parts.fold((0.0, 0.0), sum);
            time > scale * LEAST.0 * whole.0 || count > scale * LEAST.1 * whole.1
        };
        let loads = self.loads();
        let parts = self.parts(matters);
        let every_loop = Vec::from_iter(parts.iter().flat_map(|part| match part {
            Part::Loop(loops) => &loops[..],
            Part::Stretch(_) => &[],
        }));
        let phase = |part: &Part| match part {
            Part::Loop(loops) => self.of_loops(loops, &every_loop),
            Part::Stretch(launches) => self.stretch(launches.clone(), &loads),
        };
        parts.iter().map(phase).collect()
    }
}

#[cfg(test)]
mod tests;

//! Divides a program into phases, and works out how long their steps take without gpucount.
//!
//! A phase is the like steps of a loop, or a stretch of work that does not repeat. Whatever is in
//! no phase, and the slow first steps of a loop, are warm-up.

use super::tally::Disturbances;
use crate::steps::{self, Body};
use crate::trace::{Work, WorkKind};
use indexmap::IndexSet;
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
/// Where the GPU works for this share of a step, a slower host has not made the step longer.
const GPU_BOUND: f64 = 0.95;

/// One process's launches and copies, in the order of its calls.
pub struct Sequence<'a> {
    pub pid: i64,
    pub work: &'a [Work],
    /// For each of them, a number for its kernel's name.
    pub kernels: Vec<u32>,
    /// For each of them, a number for its module's path, or 0.
    pub modules: Vec<u32>,
    /// Whether finding its site slowed the host.
    pub annotated: Vec<bool>,
    pub disturbances: &'a Disturbances,
    /// The user has left the warm-up out already.
    pub is_chosen: bool,
}

pub struct Step {
    /// Indices into the process's work.
    pub launches: Range<usize>,
    /// Until the next step starts.
    pub span: Range<i64>,
    /// That, without the time for which gpucount held the program up.
    pub time: f64,
    /// The part of it in which the GPU had work.
    busy: f64,
    pub is_annotated: bool,
    is_disturbed: bool,
    /// It ends its loop, and so lacks the pause before a next one.
    pub is_last: bool,
    pub is_warm_up: bool,
    /// How many steps it stands for in the phase's times.
    pub weight: f64,
}

/// Times are in nanoseconds.
pub struct Phase {
    pub steps: Vec<Step>,
    pub typical: Range<usize>,
    pub step_time: f64,
    pub step_gpu_time: f64,
    /// The GPU waits for the host, which tracing slows, so the time may be too long.
    pub is_slowed: bool,
    /// The slowest steps: their numbers from 1, and their times.
    pub outliers: Vec<(usize, f64)>,
    /// What its first steps and a single pause took beyond a usual step.
    pub warm_up: f64,
    /// What annotating added to its steps.
    pub overhead: f64,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

fn is_slow(time: f64, usual: f64) -> bool {
    time > (SLOW.0 * usual).max(usual + SLOW.1)
}

impl Phase {
    pub fn time(&self) -> f64 {
        self.step_time * self.steps.len() as f64
    }

    pub fn steady_steps(&self) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().filter(|step| !step.is_warm_up)
    }

    /// The time of a step comes from the best that there are: those that gpucount did not slow.
    fn of_loop(mut steps: Vec<Step>, typical: Range<usize>, is_chosen: bool) -> Self {
        let usual = [false, true].map(|is_annotated| {
            let like = steps.iter().filter(|it| it.is_annotated == is_annotated && !it.is_last);
            median(like.map(|it| it.time)).or(median(steps.iter().map(|it| it.time))).unwrap_or(0.0)
        });
        let excess = |step: &Step| {
            let usual = usual[usize::from(step.is_annotated)];
            if is_slow(step.time, usual) { step.time - usual } else { 0.0 }
        };
        let first = steps.iter().take(steps.len() / 2).take_while(|it| excess(it) > 0.0).count();
        steps[..first].iter_mut().for_each(|step| step.is_warm_up = !is_chosen);
        let is_pause = |index: &usize| excess(&steps[*index]) > 0.0 && !steps[*index].is_disturbed;
        let mut pauses = Vec::from_iter((first..steps.len()).filter(is_pause));
        let tests: [&dyn Fn(&Step) -> bool; 4] = [
            &|it| !(it.is_annotated || it.is_disturbed || it.is_last),
            &|it| !(it.is_disturbed || it.is_last),
            &|it| !it.is_last,
            &|_| true,
        ];
        let passing = |test: &dyn Fn(&Step) -> bool| {
            Vec::from_iter(
                (first..steps.len()).filter(|&it| excess(&steps[it]) == 0.0 && test(&steps[it])),
            )
        };
        let basis = tests.into_iter().map(passing).find(|it| !it.is_empty()).unwrap_or_default();
        let mean = |of: fn(&Step) -> f64| {
            basis.iter().map(|&index| of(&steps[index])).sum::<f64>() / basis.len().max(1) as f64
        };
        let (time, busy) = (mean(|it| it.time), mean(|it| it.busy));
        // A pause that keeps coming back is a part of the phase, and one far longer than any other
        // is not.
        pauses.sort_by(|&a, &b| excess(&steps[b]).total_cmp(&excess(&steps[a])));
        let lengths = Vec::from_iter(pauses.iter().map(|&it| excess(&steps[it])));
        let recurs = lengths.windows(2).position(|pair| pair[0] <= LIKE_PAUSES * pair[1]);
        let (single, recurring) = pauses.split_at(recurs.unwrap_or(pauses.len()));
        let paused = |some: &[usize]| some.iter().map(|&it| excess(&steps[it])).sum::<f64>();
        let later = (steps.len() - first) as f64;
        let is_annotated = basis.iter().any(|&index| steps[index].is_annotated);
        let is_slowed = busy < GPU_BOUND * time;
        let annotated = steps[first..].iter().filter(|it| it.is_annotated && !is_annotated).count();
        let more_busy =
            recurring.iter().map(|&it| (steps[it].busy - busy).clamp(0.0, excess(&steps[it])));
        let step_time = time + paused(recurring) / later;
        let step_gpu_time = busy + more_busy.sum::<f64>() / later;
        let warm_up = steps[..first].iter().map(|it| it.time - time).sum::<f64>() + paused(single);
        let true_time =
            |step: &Step| if step.is_annotated { time + excess(step) } else { step.time };
        let outliers = pauses.iter().take(3).map(|&it| (it + 1, true_time(&steps[it]))).collect();
        let count = steps.iter().filter(|it| !it.is_warm_up).count();
        for &index in recurring {
            steps[index].weight = 1.0;
        }
        for &index in &basis {
            steps[index].weight = (count - recurring.len()) as f64 / basis.len() as f64;
        }
        let overhead = annotated as f64 * (usual[1] - usual[0]).max(0.0);
        Self { steps, typical, step_time, step_gpu_time, is_slowed, outliers, warm_up, overhead }
    }
}

/// The part of a sequence that has a loop's steps, or has no loop.
enum Part {
    Loop(Vec<steps::Loop>),
    Stretch(Range<usize>),
}

impl Sequence<'_> {
    fn step(&self, launches: Range<usize>, is_last: bool, follows_annotated: bool) -> Step {
        let mut times =
            Vec::from_iter(self.work[launches.clone()].iter().map(|it| (it.start, it.end())));
        times.sort_unstable();
        let (start, mut end, mut busy) = (times[0].0, times[0].0, 0);
        for (from, to) in times {
            busy += (to - from.max(end)).max(0);
            end = end.max(to);
        }
        let end = if is_last { end } else { self.work[launches.end].start.max(start) };
        Step {
            span: start..end,
            time: self.disturbances.outside(start, end) as f64,
            busy: busy.min(end - start) as f64,
            // The host runs ahead of the GPU, so it takes a step for the effect to end.
            is_annotated: follows_annotated || self.annotated[launches.clone()].contains(&true),
            is_disturbed: self.disturbances.within(start, end) > 0,
            is_last,
            is_warm_up: false,
            weight: 0.0,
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
        let step = Step { weight: 1.0, ..self.step(launches.clone(), true, false) };
        let inside =
            loads.iter().filter(|(index, _)| (launches.start + 1..launches.end).contains(index));
        let warm_up = inside.map(|&(_, time)| time as f64).sum::<f64>();
        Phase {
            step_time: (step.time - warm_up).max(step.busy),
            step_gpu_time: step.busy,
            is_slowed: step.busy < GPU_BOUND * (step.time - warm_up),
            steps: vec![step],
            typical: launches,
            outliers: Vec::new(),
            warm_up,
            overhead: 0.0,
        }
    }

    fn of_loops(&self, loops: &[steps::Loop]) -> Phase {
        let mut all = Vec::new();
        for found in loops {
            let mut follows_annotated = false;
            for launches in found.steps() {
                let is_last = launches.end == found.span().end;
                all.push(self.step(launches.clone(), is_last, follows_annotated));
                follows_annotated = self.annotated[launches].contains(&true);
            }
        }
        Phase::of_loop(all, loops[0].typical.clone(), self.is_chosen)
    }

    fn is_copy(&self, index: usize) -> bool {
        matches!(self.work[index].what, WorkKind::Copy { .. })
    }

    /// Whether a loop's rounds run in different modules, and so are the layers of a single step.
    fn is_of_layers(&self, found: &steps::Loop) -> bool {
        let middle = found.bounds.len() / 2;
        let [first, second, third] = [middle - 1, middle, middle + 1].map(|it| found.bounds[it]);
        let next = HashSet::<&u32>::from_iter(&self.modules[second..third]);
        let gone = self.modules[first..second].iter().filter(|it| !next.contains(it));
        2 * gone.count() > second - first
    }

    fn loops(&self, matters: impl Fn(Range<usize>) -> bool) -> Vec<steps::Loop> {
        let (layers, mut loops): (Vec<_>, Vec<_>) =
            steps::find(&self.kernels, &matters).into_iter().partition(|it| self.is_of_layers(it));
        if !layers.is_empty() {
            // Where a step is nothing but like layers, only the modules show where it ends.
            let mut distinct = IndexSet::new();
            let number = |pair| distinct.insert_full(pair).0 as u32;
            let pairs = Vec::from_iter(self.kernels.iter().zip(&self.modules).map(number));
            let mut more = steps::find(&pairs, &matters);
            let overlap = |a: Range<usize>, b: Range<usize>| a.start < b.end && b.start < a.end;
            more.retain(|new| !loops.iter().any(|old| overlap(old.span(), new.span())));
            loops.extend(more);
            loops.sort_by_key(|it| it.bounds[0]);
        }
        // Beside a loop of kernels, a row of copies loads or saves a model.
        let computes = |it: &steps::Loop| it.typical.clone().any(|index| !self.is_copy(index));
        if loops.iter().any(computes) {
            loops.retain(computes);
        }
        loops
    }

    /// Loops with like steps are one part, as the training of every epoch is.
    fn parts(
        &self,
        matters: impl Fn(&mut dyn Iterator<Item = Range<usize>>, f64) -> bool,
    ) -> Vec<Part> {
        let mut groups: Vec<(Body, Vec<steps::Loop>)> = Vec::new();
        for found in self.loops(|part| matters(&mut [part].into_iter(), 0.1)) {
            let (kernels, body) = (
                &self.kernels[found.typical.clone()],
                Body::of(&self.kernels[found.typical.clone()]),
            );
            let is_like = |(other, loops): &&mut (Body, Vec<steps::Loop>)| {
                other.is_in(kernels) && body.is_in(&self.kernels[loops[0].typical.clone()])
            };
            match groups.iter_mut().find(is_like) {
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
        let mut before = vec![0];
        self.work.iter().for_each(|it| before.push(before[before.len() - 1] + it.duration));
        let matters = |parts: &mut dyn Iterator<Item = Range<usize>>, scale: f64| {
            let sum = |(time, count), it: Range<usize>| {
                (time + before[it.end] - before[it.start], count + it.len())
            };
            let (time, count) = parts.fold((0, 0), sum);
            time as f64 > scale * LEAST.0 * before[self.work.len()] as f64
                || count as f64 > scale * LEAST.1 * self.work.len() as f64
        };
        let loads = self.loads();
        let phase = |part: Part| match part {
            Part::Loop(loops) => self.of_loops(&loops),
            Part::Stretch(launches) => self.stretch(launches, &loads),
        };
        self.parts(matters).into_iter().map(phase).collect()
    }
}

#[cfg(test)]
mod tests;

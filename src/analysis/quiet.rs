//! Puts an overview's quiet stretches back among its traced steps.
//!
//! A stretch begins and ends at the same place in a step. So the traced launches on both sides of
//! it, without those that finished its last round, make whole steps again.

use super::phases::{Level, Sequence, Step};
use crate::steps::Loop;
use crate::trace::{QuietStretch, Work, WorkKind};
use std::collections::HashMap;
use std::ops::Range;

/// A stretch takes after at most this many of the launches before it, in judging what matters.
const NEAREST: usize = 64;
/// Steps differ a little in their launches.
const WHOLE_STEP: f64 = 0.95;
/// A stretch is of another loop than one that has less than this of its mix of kernels.
const LIKE_MIX: f64 = 0.8;

impl QuietStretch {
    /// Whether the work was traced in its last round.
    pub fn is_finished_by(&self, work: &Work) -> bool {
        self.process == work.process
            && self.until.is_some_and(|until| (self.after + 1..=until).contains(&work.correlation))
    }

    /// Those that are no kernel's.
    fn graph_launches(&self) -> f64 {
        (self.launches() - self.counted()).max(0.0)
    }

    fn counted(&self) -> f64 {
        self.counts.values().sum::<u64>() as f64
    }

    pub fn launches(&self) -> f64 {
        self.blocks.iter().map(|it| it.launches).sum::<u64>() as f64
    }
}

fn is_kernel(work: &&Work) -> bool {
    matches!(work.what, WorkKind::Kernel(_))
}

impl Sequence<'_> {
    /// How many calls launched these kernels. A graph's have one, and some of them a part of one.
    fn launch_calls<'w>(&self, work: impl Iterator<Item = &'w Work>) -> f64 {
        let calls = Vec::from_iter(work.filter(is_kernel).map(|it| it.correlation));
        let part = |some: &[u32]| {
            let from = self.work.partition_point(|it| it.correlation < some[0]);
            let all = self.work[from..].iter().take_while(|it| it.correlation == some[0]);
            some.len() as f64 / all.filter(is_kernel).count().max(some.len()) as f64
        };
        calls.chunk_by(u32::eq).map(part).sum()
    }

    /// The same as a divisor.
    fn some_launch_calls<'w>(&self, work: impl Iterator<Item = &'w Work>) -> f64 {
        Some(self.launch_calls(work)).filter(|&it| it > 0.0).unwrap_or(1.0)
    }

    /// Roughly how many launches each one stands for, before the steps are known.
    pub fn window_weights(&self) -> Vec<f64> {
        let mut weights = vec![1.0; self.work.len()];
        for &(cut, stretch) in &self.quiet {
            let window = cut.saturating_sub(NEAREST)..cut;
            let more =
                stretch.launches() / self.some_launch_calls(self.work[window.clone()].iter());
            weights[window].iter_mut().for_each(|weight| *weight += more);
        }
        weights
    }

    /// The mean launch calls of the steps just before a cut. Earlier ones may have set something up,
    /// or not have had their graphs yet.
    fn calls_of_a_step(&self, cut: usize, found: &Loop) -> f64 {
        let before = Vec::from_iter(found.steps().filter(|it| it.end <= cut));
        let has_graph = |step: &Range<usize>| self.in_graph[step.clone()].contains(&true);
        let latest = before.iter().rev().take(before.len() / 4 * 2);
        let latest = latest.take_while(|it| has_graph(it) == before.last().is_some_and(has_graph));
        let (count, launches) = match latest.enumerate().last() {
            Some((index, first)) => (index + 1, first.start..before[before.len() - 1].end),
            None => (1, before.last().unwrap_or(&found.typical).clone()),
        };
        self.some_launch_calls(self.work[launches].iter()) / count as f64
    }

    /// How much of a stretch's mix of kernels a loop has, from 0 to 1.
    fn likeness(&self, found: &Loop, stretch: &QuietStretch) -> f64 {
        let plain = found.typical.clone().filter(|&it| !self.in_graph[it]);
        let mut own: HashMap<&str, f64> = HashMap::new();
        for name in plain.filter_map(|it| self.names[self.kernels[it] as usize]) {
            *own.entry(name).or_default() += 1.0;
        }
        let (launches, counted) = (own.values().sum::<f64>(), stretch.counted());
        let shared = |(name, count): (&&str, &f64)| {
            Some((count / launches).min(*stretch.counts.get(*name)? as f64 / counted))
        };
        own.iter().filter_map(shared).sum()
    }

    /// The cuts whose stretches are unlike the loop around them. The few traced steps of an
    /// evaluation can hide within one long step of training.
    pub fn foreign_cuts(&self, loops: &[Loop]) -> Vec<usize> {
        let is_foreign = |&&(cut, stretch): &&(usize, &QuietStretch)| {
            // A part of a step has another mix than the whole.
            let is_unlike = |it: &Loop| {
                stretch.counted() >= 2.0 * it.typical.len() as f64
                    && self.likeness(it, stretch) < LIKE_MIX
            };
            loops.iter().find(|it| it.span().contains(&cut)).is_some_and(is_unlike)
        };
        self.quiet.iter().filter(is_foreign).map(|it| it.0).collect()
    }

    /// Gives each loop the step that its stretch cuts short. Parts of that step may have been taken for
    /// loops, or for steps of the next loop, and only the stretch's kernels tell whose they are.
    pub fn extend_to_cuts(&self, loops: &mut Vec<Loop>) {
        for &(cut, stretch) in &self.quiet {
            let begun = loops.partition_point(|it| it.bounds[1] <= cut);
            let near = (0..begun).filter(|&it| cut <= loops[it].end + loops[it].typical.len());
            // Shares are rounded, so that the latest of like loops is taken.
            let likeness = |&it: &usize| (1e6 * self.likeness(&loops[it], stretch)).round() as u32;
            let Some(owner) = near.max_by_key(likeness) else { continue };
            loops[owner + 1..begun].iter_mut().for_each(|it| it.bounds.retain(|&it| it >= cut));
            loops.retain(|it| it.bounds.len() > 1);
            let free_until = loops.get(owner + 1).map_or(cut, |it| it.bounds[0].min(cut));
            loops[owner].end = loops[owner].end.max(free_until);
        }
    }

    /// The loop that a stretch is a part of. The next one's first step may have taken its last launches.
    pub fn loop_of<'l>(cut: usize, loops: &[&'l Loop]) -> Option<&'l Loop> {
        let beginning = loops.iter().find(|it| (it.bounds[0] + 1..it.bounds[1]).contains(&cut));
        let free_until = beginning.map_or(cut, |it| it.bounds[0]);
        let begun = loops.iter().filter(|it| it.bounds[1] <= cut).max_by_key(|it| it.bounds[0]);
        begun.filter(|it| free_until <= it.span().end + it.typical.len()).or(beginning).copied()
    }

    /// The steps of a stretch of this loop. A step takes the GPU at least `least`, of which it works
    /// for `busy`. A traced one takes `traced`.
    pub fn quiet_steps(
        &self,
        number: usize,
        found: &Loop,
        [least, busy, traced]: [f64; 3],
    ) -> Vec<Step> {
        let (cut, stretch) = self.quiet[number];
        let (each, loop_end) =
            (self.calls_of_a_step(cut, found), found.bounds[found.bounds.len() - 1]);
        let beginning = self.launch_calls(self.work[loop_end.min(cut)..cut].iter());
        let ending =
            self.launch_calls(self.finishing.iter().filter(|it| stretch.is_finished_by(it)));
        let untimed = beginning + ending;
        // The host may run ahead, so a block ends only when the GPU can have done its work.
        let mut end = self.work[cut - 1].end() as f64;
        // It stays ahead by as much of a step as after the first, even if it waits in each.
        let mut lead = 0.0;
        let step = |(index, block): (usize, &crate::store::quiet::Block)| {
            let count = (block.launches as f64 + if index == 0 { untimed } else { 0.0 }) / each;
            let start = end.max(block.span.start as f64);
            end = (start + least * block.launches as f64 / each).max(block.span.end as f64 + lead);
            if index == 0 {
                lead = (end - block.span.end as f64).min(least);
            }
            let is_cut_short = stretch.until.is_none() && index + 1 == stretch.blocks.len();
            // It lasted until the program's end, or until something else was launched.
            if is_cut_short {
                end = end.min(start + traced * count);
            }
            Step {
                launches: cut..cut,
                count,
                span: start as i64..end as i64,
                time: end - start,
                busy: busy * count,
                level: Level::Quiet,
                is_disturbed: index == 0 || is_cut_short,
                is_last: false,
                is_warm_up: false,
                is_timed: false,
                excess: 0.0,
            }
        };
        let mut steps: Vec<Step> = stretch.blocks.iter().enumerate().map(step).collect();
        // The agent may have followed an inner loop, whose rounds are parts of a step.
        steps.dedup_by(|next, last| {
            let joins = last.count < WHOLE_STEP && !last.is_disturbed;
            if joins {
                (last.count, last.time, last.busy) =
                    (last.count + next.count, last.time + next.time, last.busy + next.busy);
                (last.span.end, last.is_disturbed) = (next.span.end, next.is_disturbed);
            }
            joins
        });
        steps
    }

    /// How many launches each one stands for, and then each of `finishing`. A quiet launch takes
    /// after the latest traced ones of its kernel. `steady` has the phase of each steady one, and
    /// `phase_of` gives that of a stretch.
    pub fn weights<'n>(
        &self,
        steady: &[Option<usize>],
        phase_of: impl Fn(usize) -> Option<usize>,
        name: impl Fn(&Work) -> Option<&'n str>,
    ) -> Vec<f64> {
        let all = Vec::from_iter(self.work.iter().chain(&self.finishing));
        let (mut weights, mut from) = (vec![1.0; all.len()], 0);
        let mut latest: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, work) in
            all.iter().enumerate().filter(|it| self.in_graph.get(it.0) != Some(&true))
        {
            latest.entry(name(work).unwrap_or_default()).or_default().push(index);
        }
        let mut window = Vec::new();
        let mut graphs = Vec::from_iter((0..self.work.len()).filter(|&it| self.in_graph[it]));
        for (number, &(cut, stretch)) in self.quiet.iter().enumerate() {
            let (since, phase) = (std::mem::replace(&mut from, cut), phase_of(number));
            let is_own = |&it: &usize| phase.is_none() || steady[it] == phase;
            let traced = Vec::from_iter((since..cut).filter(is_own));
            window = if traced.is_empty() { window } else { traced };
            let (nodes, plain): (Vec<usize>, Vec<usize>) =
                window.iter().partition(|&&it| self.in_graph[it]);
            let calls = |some: &[usize]| self.some_launch_calls(some.iter().map(|&it| all[it]));
            // Copies and the nodes of graphs are not counted, and keep their share.
            graphs = if nodes.is_empty() { graphs } else { nodes.clone() };
            let share = stretch.graph_launches() / calls(&graphs);
            graphs.iter().for_each(|&index| weights[index] += share);
            let since_capture = &window[window.partition_point(|it| Some(it) < nodes.first())..];
            let share = stretch.launches() / calls(since_capture);
            let copies = since_capture.iter().filter(|&&it| self.is_copy(it) && !self.in_graph[it]);
            copies.for_each(|&index| weights[index] += share);
            let mut own: HashMap<&str, Vec<usize>> = HashMap::new();
            plain
                .iter()
                .for_each(|&it| own.entry(name(all[it]).unwrap_or_default()).or_default().push(it));
            latest.extend(own);
            for (kernel, &count) in &stretch.counts {
                let like = latest.get(kernel.as_str()).map_or(&[][..], Vec::as_slice);
                like.iter().for_each(|&index| weights[index] += count as f64 / like.len() as f64);
            }
        }
        weights
    }
}

//! Puts an overview's quiet stretches back among its traced steps.
//!
//! A stretch begins and ends at the same place in a step. So the traced launches on both sides of
//! it, without those that finished its last round, make whole steps again.

use super::phases::{Level, Sequence, Step};
use crate::trace::{QuietStretch, Work};
use std::collections::HashMap;
use std::ops::Range;

/// A stretch takes after at most this many of the launches before it, in judging what matters.
const NEAREST: usize = 64;
/// Steps differ a little in their launches.
const WHOLE_STEP: f64 = 0.95;

impl QuietStretch {
    /// Whether the work was traced in its last round.
    pub fn is_finished_by(&self, work: &Work) -> bool {
        self.process == work.process
            && self.until.is_some_and(|until| (self.after + 1..=until).contains(&work.correlation))
    }

    /// With those that ran unseen, at the rate of the others.
    pub fn launches(&self) -> f64 {
        let later = self.blocks.get(1..).unwrap_or_default();
        let time: i64 = later.iter().map(|it| it.span.end - it.span.start).sum();
        let rate = later.iter().map(|it| it.launches).sum::<u64>() as f64 / time.max(1) as f64;
        self.seen() + rate * self.unseen as f64
    }

    fn seen(&self) -> f64 {
        self.blocks.iter().map(|it| it.launches).sum::<u64>() as f64
    }
}

/// How many calls launched these kernels. A graph's have one.
fn launch_calls<'w>(work: impl Iterator<Item = &'w Work>) -> f64 {
    let kernels = work.filter(|it| matches!(it.what, crate::trace::WorkKind::Kernel(_)));
    let mut calls = Vec::from_iter(kernels.map(|it| it.correlation));
    calls.dedup();
    calls.len() as f64
}

impl Sequence<'_> {
    /// Roughly how many launches each one stands for, before the steps are known.
    pub fn window_weights(&self) -> Vec<f64> {
        let mut weights = vec![1.0; self.work.len()];
        for &(cut, stretch) in &self.quiet {
            let window = cut.saturating_sub(NEAREST)..cut;
            let more = stretch.launches() / launch_calls(self.work[window.clone()].iter()).max(1.0);
            weights[window].iter_mut().for_each(|weight| *weight += more);
        }
        weights
    }

    /// The steps of a stretch, in a loop whose whole traced steps end at `loop_end`. A step takes
    /// the GPU at least `least`, of which it works for `busy`. A traced one takes `traced`.
    pub fn quiet_steps(
        &self,
        number: usize,
        loop_end: usize,
        typical: Range<usize>,
        [least, busy, traced]: [f64; 3],
    ) -> Vec<Step> {
        let (cut, stretch) = self.quiet[number];
        let each = launch_calls(self.work[typical].iter()).max(1.0);
        let beginning = launch_calls(self.work[loop_end.min(cut)..cut].iter());
        let ending = launch_calls(self.finishing.iter().filter(|it| stretch.is_finished_by(it)));
        let untimed = stretch.launches() - stretch.seen() + beginning + ending;
        // The host may run ahead, so a block ends only when the GPU can have done its work.
        let mut end = self.work[cut - 1].end() as f64;
        let step = |(index, block): (usize, &crate::store::quiet::Block)| {
            let count = (block.launches as f64 + if index == 0 { untimed } else { 0.0 }) / each;
            let start = end.max(block.span.start as f64);
            end = (start + least * block.launches as f64 / each).max(block.span.end as f64);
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
    /// after the latest traced ones of its kernel that are `steady`.
    pub fn weights<'n>(
        &self,
        steady: &[bool],
        name: impl Fn(&Work) -> Option<&'n str>,
    ) -> Vec<f64> {
        let all = Vec::from_iter(self.work.iter().chain(&self.finishing));
        let (mut weights, mut from) = (vec![1.0; all.len()], 0);
        let mut latest: HashMap<&str, Vec<usize>> = HashMap::new();
        for (work, index) in self.finishing.iter().zip(self.work.len()..) {
            latest.entry(name(work).unwrap_or_default()).or_default().push(index);
        }
        let mut window = Vec::new();
        for &(cut, stretch) in &self.quiet {
            let traced =
                Vec::from_iter((std::mem::replace(&mut from, cut)..cut).filter(|&it| steady[it]));
            window = if traced.is_empty() { window } else { traced };
            let mut own: HashMap<&str, Vec<usize>> = HashMap::new();
            window
                .iter()
                .for_each(|&it| own.entry(name(all[it]).unwrap_or_default()).or_default().push(it));
            // Copies and the nodes of graphs are not counted, and keep their share.
            let share =
                stretch.launches() / launch_calls(window.iter().map(|&it| all[it])).max(1.0);
            let is_of_graph = |index: usize| {
                let neighbours = [index.wrapping_sub(1), index + 1]
                    .into_iter()
                    .filter_map(|it| self.work.get(it));
                neighbours.into_iter().any(|it| it.correlation == all[index].correlation)
            };
            for &index in window.iter().filter(|&&it| self.is_copy(it) || is_of_graph(it)) {
                weights[index] += share;
            }
            own.values_mut().for_each(|indices| indices.retain(|&it| !is_of_graph(it)));
            latest.extend(own.into_iter().filter(|(_, indices)| !indices.is_empty()));
            for (kernel, &count) in &stretch.counts {
                let like = latest.get(kernel.as_str()).map_or(&[][..], Vec::as_slice);
                let count = count as f64 * stretch.launches() / stretch.seen();
                like.iter().for_each(|&index| weights[index] += count / like.len() as f64);
            }
        }
        weights
    }
}

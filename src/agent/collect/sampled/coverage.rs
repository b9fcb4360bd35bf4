//! Finds the part of a step in which a burst would meet most of the kernels that have no samples yet.

use crate::journal::Interval;
use std::collections::{HashMap, HashSet, VecDeque};

const MOST_LAUNCHES: usize = 1 << 16;
/// The records of older bursts have long since come.
const MOST_BURSTS: usize = 8;
/// A burst begins a little off its aim, so it is aimed with this part of its length to spare.
const SPARE: u64 = 5;

/// A kernel and its grid. A grid of zeros stands for any.
pub type Subject = (u64, [u32; 3]);

#[derive(Default)]
pub struct Coverage {
    launches: VecDeque<(Subject, Interval)>,
    bursts: VecDeque<Interval>,
    sampled: HashSet<Subject>,
}

/// Where grids change from step to step, some always lack samples. A kernel with none counts more.
fn subjects((kernel, grid): Subject) -> [(Subject, f64); 2] {
    [((kernel, [0; 3]), 4.0), ((kernel, grid), 1.0)]
}

impl Coverage {
    pub fn add(&mut self, subject: Subject, time: Interval) {
        self.launches.drain(..self.launches.len().saturating_sub(MOST_LAUNCHES));
        self.launches.push_back((subject, time));
    }

    pub fn add_burst(&mut self, time: Interval) {
        self.bursts.drain(..self.bursts.len().saturating_sub(MOST_BURSTS));
        self.bursts.push_back(time);
    }

    /// What lacks samples in the step that ends with the launch at `newest`, and fits `room`, in order.
    fn lacking(&mut self, newest: u64, period: u64, room: u64) -> Vec<(Subject, f64, Interval)> {
        let Self { launches, bursts, sampled } = self;
        let holds =
            |burst: &Interval, it: Interval| burst.start <= it.start && it.end() <= burst.end();
        let is_sampled = |it: &&(Subject, Interval)| bursts.iter().any(|burst| holds(burst, it.1));
        sampled.extend(
            launches.iter().filter(is_sampled).flat_map(|it| subjects(it.0)).map(|it| it.0),
        );
        let step = Vec::from_iter(launches.iter().filter(|it| it.1.start + period > newest));
        // Records come late, so the latest bursts have met launches that can only be foreseen.
        let will_be_sampled = |it: &&&(Subject, Interval)| {
            bursts.iter().any(|burst| {
                let later = burst.start.saturating_sub(it.1.start).next_multiple_of(period);
                holds(burst, Interval { start: it.1.start + later, ..it.1 })
            })
        };
        let foreseen = step.iter().filter(will_be_sampled).flat_map(|it| subjects(it.0));
        let foreseen: HashSet<Subject> = foreseen.map(|it| it.0).collect();
        let mut lacking: Vec<_> = (step.iter().filter(|it| it.1.duration <= room))
            .flat_map(|&&(subject, time)| subjects(subject).map(|(it, rank)| (it, rank, time)))
            .filter(|it| !sampled.contains(&it.0) && !foreseen.contains(&it.0))
            .collect();
        lacking.sort_by_key(|it| it.2.start);
        lacking
    }

    /// A time at which a burst of this length had best begun, in the latest step or the next. `None`
    /// if nothing lacks samples.
    pub fn aim(&mut self, newest: u64, period: u64, length: u64) -> Option<u64> {
        let room = length - length / SPARE;
        let lacking = self.lacking(newest, period, room);
        // By the root of its time, so that small kernels count too. With how often the burst has it.
        let mut worth = HashMap::<Subject, (f64, usize)>::new();
        lacking.iter().for_each(|it| worth.entry(it.0).or_default().0 += it.2.duration as f64);
        let mut count = |&(subject, rank, _): &(Subject, f64, Interval), enters: bool| {
            let (time, held) = worth.entry(subject).or_default();
            *held = if enters { *held + 1 } else { *held - 1 };
            if *held == usize::from(enters) { rank * time.sqrt() } else { 0.0 }
        };
        let next =
            lacking.iter().map(|it| (it.0, it.1, Interval { start: it.2.start + period, ..it.2 }));
        let twice = Vec::from_iter(lacking.iter().copied().chain(next));
        let (mut end, mut sum, mut best) = (0, 0.0, (0.0, None));
        for first in &lacking {
            while let Some(it) = twice.get(end).filter(|it| it.2.end() <= first.2.start + room) {
                (end, sum) = (end + 1, sum + count(it, true));
            }
            if sum > best.0 {
                let middle = first.2.start.midpoint(twice[end - 1].2.end());
                best = (sum, Some(middle.saturating_sub(length / 2)));
            }
            sum -= count(first, false);
        }
        best.1
    }
}

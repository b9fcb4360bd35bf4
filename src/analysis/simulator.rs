//! Works out how long a step would take after some changes.
//!
//! The host makes a call after its own work. A launch starts once it has been issued and its stream
//! and what it awaits are done. A wait moves the host's clock to the end of what it awaits. So a
//! wait for a busy GPU costs nothing, and a gain stops where the host becomes the limit.

use super::idle::LONG_GAP;
use super::typical::TypicalStep;
use std::collections::HashMap;

/// The bounds of the factor that makes the host's short times those of a plain run.
const SCALES: (f64, f64) = (0.45, 1.1);
/// The steps that are run, of which the first half only settle how far the host is ahead.
const ROUNDS: usize = 4;

/// For each part of a step, the factor for its time. A task with 0 is not launched, and a call with
/// 0 waits for nothing.
#[derive(Clone)]
pub struct Edits {
    pub tasks: Vec<f64>,
    /// The host's work before each call, and the calls themselves.
    pub before: Vec<f64>,
    pub calls: Vec<f64>,
    pub pauses: Vec<f64>,
}

impl Edits {
    pub fn none(step: &TypicalStep) -> Self {
        let [tasks, calls, pauses] =
            [step.tasks.len(), step.calls.len(), step.pauses.len()].map(|it| vec![1.0; it]);
        Self { tasks, before: calls.clone(), calls, pauses }
    }

    fn factors(&mut self) -> impl Iterator<Item = &mut f64> {
        self.tasks.iter_mut().chain(&mut self.before).chain(&mut self.calls).chain(&mut self.pauses)
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.factors().zip(other.clone().factors()).for_each(|(own, other)| *own = own.min(*other));
        self
    }
}

pub struct Simulator<'a> {
    pub step: &'a TypicalStep,
    /// For what the host does in less than a long gap, which tracing stretches, and for the rest.
    scales: [f64; 2],
    /// The unedited step, as simulated.
    pub unedited: f64,
}

/// A step's time, and the part of it in which the GPU works.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub time: f64,
    pub busy: f64,
}

impl<'a> Simulator<'a> {
    /// The host's times are scaled so that the unedited step takes as long as the measured ones.
    pub fn new(step: &'a TypicalStep) -> Self {
        let none = Edits::none(step);
        let fit = |(mut low, mut high): (f64, f64), with: &dyn Fn(f64) -> [f64; 2]| {
            for _ in 0..12 {
                let middle = (low + high) / 2.0;
                let is_slower = Self::run_with(step, &none, with(middle)).time > step.time * 1.001;
                *(if is_slower { &mut high } else { &mut low }) = middle;
            }
            low
        };
        let short = fit((SCALES.0, step.host_scale.unwrap_or(SCALES.1)), &|it| [it, 1.0]);
        // Long gaps are left alone unless the traced steps had much longer ones than the rest.
        let long = fit((0.0, 1.0), &|it| [short, it]);
        let scales = [short, if step.host_scale.is_some() { 1.0 } else { long }];
        Self { step, scales, unedited: Self::run_with(step, &none, scales).time }
    }

    pub fn run(&self, edits: &Edits) -> Outcome {
        Self::run_with(self.step, edits, self.scales)
    }

    /// The least and the most that the step can take, where what a cure leaves of the GPU's work
    /// and the host's speed may each be off by this factor.
    pub fn bounds(&self, edits: &Edits, doubt: f64) -> [f64; 2] {
        [1.0 / doubt, doubt].map(|factor| {
            let mut edits = edits.clone();
            edits
                .tasks
                .iter_mut()
                .filter(|it| **it < 1.0)
                .for_each(|it| *it = (*it * factor).min(1.0));
            // A cure may leave a little of the host's work.
            let host = edits.before.iter_mut().chain(&mut edits.pauses);
            host.for_each(|it| *it = it.max((factor - 1.0) / 4.0));
            Self::run_with(self.step, &edits, [self.scales[0] * factor.sqrt(), self.scales[1]]).time
        })
    }

    fn run_with(step: &TypicalStep, edits: &Edits, [short, long]: [f64; 2]) -> Outcome {
        let scaled = |time: f64| long * time + (short - long) * time.min(LONG_GAP as f64);
        let (mut host, mut gpu, mut busy) = (0.0_f64, 0.0_f64, 0.0);
        let (mut streams, mut ends) = (HashMap::<u16, f64>::new(), vec![0.0; step.tasks.len()]);
        let mut halfway = (0.0, 0.0);
        for round in 0..ROUNDS {
            if round == ROUNDS / 2 {
                halfway = (host.max(gpu), busy);
            }
            for (index, call) in step.calls.iter().enumerate() {
                host += scaled(call.before.time) * edits.before[index];
                for own in call.tasks.clone() {
                    let (task, factor) = (&step.tasks[own], edits.tasks[own]);
                    let free = streams.entry(task.work.stream).or_default();
                    if factor > 0.0 {
                        let ready = free.max(task.awaits.map_or(0.0, |it| ends[it]));
                        let start = (ready + task.spacing).max(host + task.latency);
                        *free = start + task.work.duration as f64 * factor;
                        busy += (*free - start.max(gpu)).max(0.0);
                        gpu = gpu.max(*free);
                    }
                    ends[own] = *free;
                }
                if let Some(awaited) = call.awaits.filter(|_| edits.calls[index] > 0.0) {
                    host = host.max(ends[awaited]);
                }
                host += scaled(call.cost) * edits.calls[index];
            }
        }
        let pauses: f64 =
            step.pauses.iter().zip(&edits.pauses).map(|(it, factor)| it.time * factor).sum();
        let rounds = (ROUNDS / 2) as f64;
        Outcome {
            time: (host.max(gpu) - halfway.0) / rounds + pauses,
            busy: (busy - halfway.1) / rounds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::idle::Cause;
    use super::super::typical::{Call, HostWork, Task};
    use super::*;
    use crate::trace::{CallKind, Work, WorkKind};

    /// Each launch has the host's time before it and its own in milliseconds, and may be awaited.
    fn step(time: f64, launches: &[(f64, i64, bool)]) -> TypicalStep {
        let task = |(call, &(_, duration, _)): (usize, &(f64, i64, bool))| {
            let work = Work {
                start: 0,
                duration: duration * 1_000_000,
                what: WorkKind::Kernel(0),
                site: None,
                process: 0,
                stream: 0,
                correlation: 0,
            };
            Task {
                work,
                call,
                spacing: 0.0,
                latency: 0.0,
                awaits: None,
                transfer: None,
                operator: None,
            }
        };
        let call = |(index, &(host, _, is_awaited)): (usize, &(f64, i64, bool))| {
            let before = HostWork {
                time: host * 1e6,
                cause: Cause::Computing,
                stacks: Vec::new(),
                span: 0..0,
            };
            Call {
                kind: CallKind::Launch,
                before,
                cost: 0.0,
                tasks: index..index + 1,
                awaits: is_awaited.then_some(index),
                site: None,
            }
        };
        TypicalStep {
            phase: 0,
            count: 1.0,
            time: time * 1e6,
            tasks: launches.iter().enumerate().map(task).collect(),
            calls: launches.iter().enumerate().map(call).collect(),
            pauses: Vec::new(),
            is_rough: false,
            host_scale: None,
            operators: Default::default(),
        }
    }

    fn edited(step: &TypicalStep, edit: impl FnOnce(&mut Edits)) -> f64 {
        let mut edits = Edits::none(step);
        edit(&mut edits);
        (Simulator::new(step).run(&edits).time / 1e5).round() / 10.0
    }

    #[test]
    fn a_gain_stops_where_the_host_becomes_the_limit() {
        let step = TypicalStep {
            host_scale: Some(1.0),
            ..step(20.0, &[(3.0, 10, false), (3.0, 10, false)])
        };
        assert_eq!(
            [1.0, 0.5, 0.1].map(|it| edited(&step, |edits| edits.tasks.fill(it))),
            [20.0, 10.0, 6.0]
        );
        assert_eq!(edited(&step, |edits| edits.before.fill(0.0)), 20.0);
    }

    #[test]
    fn a_wait_costs_only_the_host_work_that_it_exposes() {
        let step = step(23.0, &[(3.0, 10, false), (3.0, 10, true)]);
        assert_eq!(
            [edited(&step, |_| {}), edited(&step, |edits| edits.calls.fill(0.0))],
            [23.0, 20.0]
        );
    }

    #[test]
    fn the_hosts_short_times_are_scaled_to_the_quiet_step() {
        let step = step(10.0, &[(0.2, 0, false); 100]);
        assert_eq!(edited(&step, |edits| edits.before[..50].fill(0.0)), 5.0);
    }
}

//! When the GPU had nothing to do in the steady part, and what the host did meanwhile.

use super::phases::{Phase, Sequence};
use super::tally::{Amount, Disturbances};
use crate::report::Report;
use crate::report::events::{Category, Event, WorkKind};
use anyhow::Result;
use std::collections::BTreeMap;

/// A gap of this many nanoseconds is more than launching the next kernel takes.
const LONG_GAP: i64 = 300_000;
/// Kernels that are queued in time still lie about this far apart.
const LEAST_GAP: i64 = 1_000;
/// Annotating slows the host by less than this, so a step that is idler still is so without it.
const MOST_SLOWDOWN: f64 = 3.0;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Launching,
    /// The host was inside this call.
    Call(String),
    Computing,
}

/// In nanoseconds, for the process with the most GPU time.
#[derive(Default)]
pub struct Idle {
    /// The steady steps, each as long as one that was not annotated.
    pub span: f64,
    pub time: f64,
    pub warm_up: f64,
    /// What annotating added to the run, which the others leave out.
    pub overhead: f64,
    /// Some phase waits for the host, which tracing slows, so `span` and `time` may be too long.
    pub is_slowed: bool,
    /// By their cause, and the site of the work that ended them.
    pub gaps: BTreeMap<(Cause, Option<u32>), Amount>,
}

/// The calls in which the host can have left the GPU idle, by their start.
struct Calls {
    all: Vec<Event>,
    longest: i64,
}

impl Calls {
    fn of(report: &Report) -> Result<Self> {
        let mut all = Vec::new();
        report.each_event(&[Category::SlowCall, Category::OsCall], |call| {
            // Other threads wait all the time without holding anything up.
            let matters = call.duration >= LONG_GAP / 2
                && (call.category == Category::SlowCall || call.track == call.pid);
            all.extend(matters.then_some(call));
            Ok(())
        })?;
        Ok(Self { longest: all.iter().map(|call| call.duration).max().unwrap_or(0), all })
    }

    fn cause(&self, start: i64, end: i64, disturbances: &Disturbances) -> Cause {
        let near = &self.all[self.all.partition_point(|it| it.start + self.longest < start)
            ..self.all.partition_point(|it| it.start < end)];
        let mut times: BTreeMap<&str, i64> = BTreeMap::new();
        for call in near {
            *times.entry(&call.name).or_default() +=
                disturbances.outside(call.start.max(start), (call.start + call.duration).min(end));
        }
        let most = times.into_iter().max_by_key(|&(_, time)| time);
        most.filter(|&(_, time)| 2 * time >= disturbances.outside(start, end))
            .map_or(Cause::Computing, |(name, _)| Cause::Call(name.into()))
    }
}

impl Idle {
    /// `phases` are some or all of those of `sequence`.
    pub fn new<'p>(
        report: &Report,
        sequence: &Sequence,
        phases: impl Iterator<Item = &'p Phase>,
    ) -> Result<Self> {
        let (mut idle, calls, loads) = (Self::default(), Calls::of(report)?, sequence.loads());
        for phase in phases {
            let steps = phase.steady_steps().count() as f64;
            idle.span += steps * phase.step_time;
            idle.time += steps * (phase.step_time - phase.step_gpu_time).max(0.0);
            idle.warm_up += phase.warm_up;
            idle.overhead += phase.overhead;
            idle.is_slowed |= phase.is_slowed;
            idle.add_gaps(
                sequence,
                phase,
                &calls,
                if phase.steps.len() == 1 { &loads } else { &[] },
            );
        }
        Ok(idle)
    }

    /// The waits for the launches in `loads` are warm-up.
    fn add_gaps(
        &mut self,
        sequence: &Sequence,
        phase: &Phase,
        calls: &Calls,
        loads: &[(usize, i64)],
    ) {
        let (work, mut gaps) = (sequence.work, BTreeMap::<_, (f64, f64)>::new());
        let is_surely_idle = phase.step_time > MOST_SLOWDOWN * phase.step_gpu_time;
        for step in phase.steps.iter().filter(|step| step.weight > 0.0) {
            let mut order = Vec::from_iter(step.launches.clone());
            order.sort_by_key(|&index| work[index].start);
            order.extend((!step.is_last).then_some(step.launches.end));
            let mut free_from = work[order[0]].start;
            for index in order {
                let (it, end) = (&work[index], free_from);
                free_from = end.max(it.end());
                let gap = sequence.disturbances.outside(end, it.start);
                let is_launch =
                    matches!(it.what, WorkKind::Kernel(_) | WorkKind::Copy { pageable: false });
                let cause = match gap < LONG_GAP {
                    _ if gap <= LEAST_GAP
                        || loads.binary_search_by_key(&index, |it| it.0).is_ok() =>
                    {
                        continue;
                    }
                    // These gaps may be gpucount's own.
                    true if step.is_annotated && !is_surely_idle => continue,
                    true if is_launch => Cause::Launching,
                    _ => calls.cause(end, it.start, sequence.disturbances),
                };
                let (count, time) = gaps.entry((cause, it.site)).or_default();
                *count += step.weight;
                *time += step.weight * (gap - LEAST_GAP) as f64;
            }
        }
        for (key, (count, time)) in gaps {
            self.gaps.entry(key).or_default().add(Amount { count: count.ceil() as u64, time });
        }
    }
}

//! When the GPU had nothing to do in the steady part, and what the host did meanwhile.

use super::phases::{Phase, Sequence};
use super::tally::{Amount, Disturbances};
use crate::nvidia::call_kinds::allocates;
use crate::store::Report;
use crate::trace::{Category, Span, Work, WorkKind};
use anyhow::Result;
use std::collections::BTreeMap;
use std::ops::Range;

/// A gap of this many nanoseconds is more than launching the next kernel takes.
const LONG_GAP: i64 = 300_000;
/// Kernels that are queued in time still lie about this far apart.
const LEAST_GAP: i64 = 1_000;
/// Annotating slows the host by less than this, so a step that is idler still is so without it.
const MOST_SLOWDOWN: f64 = 3.0;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Launching,
    /// The host was allocating or freeing memory.
    Allocating,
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
    pub longest: BTreeMap<Cause, Range<i64>>,
}

/// The calls in which the host can have left the GPU idle, by their start.
pub struct Calls {
    all: Vec<Span>,
    /// For each of them, the latest end so far.
    ends: Vec<i64>,
}

impl Calls {
    pub fn of(report: &Report) -> Result<Self> {
        let (mut all, mut ends) = (Vec::new(), Vec::new());
        report.each_span(&[Category::SlowCall, Category::OsCall], |call| {
            // Other threads wait all the time without holding anything up.
            let is_long_wait = call.track == call.pid && call.duration >= LONG_GAP / 2;
            if call.category == Category::SlowCall || is_long_wait {
                ends.push(call.end().max(ends.last().copied().unwrap_or(0)));
                all.push(call);
            }
            Ok(())
        })?;
        Ok(Self { all, ends })
    }

    /// What the process did for most of a gap that `next` ended.
    pub fn cause(&self, pid: i64, start: i64, next: &Work, held: &Disturbances) -> Cause {
        let (end, gap) = (next.start, held.outside(start, next.start));
        let later = &self.all[self.ends.partition_point(|&it| it <= start)..];
        let mut times: BTreeMap<Cause, i64> = BTreeMap::new();
        for call in later.iter().take_while(|it| it.start < end).filter(|it| it.pid == pid) {
            let cause = if call.name.strip_prefix("cu").is_some_and(allocates) {
                Cause::Allocating
            } else {
                Cause::Call(call.name.clone())
            };
            *times.entry(cause).or_default() +=
                held.outside(call.start.max(start), call.end().min(end));
        }
        let most = times.into_iter().max_by_key(|&(_, time)| time);
        let is_launch = gap < LONG_GAP && next.what != WorkKind::Copy { pageable: true };
        match most.filter(|&(_, time)| 2 * time >= gap) {
            Some((Cause::Allocating, _)) => Cause::Allocating,
            _ if is_launch => Cause::Launching,
            Some((cause, _)) => cause,
            None => Cause::Computing,
        }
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
                if gap <= LEAST_GAP || loads.binary_search_by_key(&index, |it| it.0).is_ok() {
                    continue;
                }
                let cause = calls.cause(sequence.pid, end, it, sequence.disturbances);
                // Work with no loop has to allocate its memory once.
                if cause == Cause::Allocating && phase.steps.len() == 1 {
                    continue;
                }
                // These gaps may be gpucount's own.
                if gap < LONG_GAP
                    && cause != Cause::Allocating
                    && step.is_annotated
                    && !is_surely_idle
                {
                    continue;
                }
                let longest = self.longest.entry(cause.clone()).or_insert(end..it.start);
                if gap > sequence.disturbances.outside(longest.start, longest.end) {
                    *longest = end..it.start;
                }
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

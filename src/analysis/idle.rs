//! When the busiest GPU had nothing to do in the steady part, and what the host did meanwhile.

use super::steady::WarmUp;
use super::tally::{Amount, Disturbances};
use crate::report::Report;
use crate::report::events::{Category, What, Work};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};

/// A gap of this many nanoseconds is more than launching the next kernel takes.
const LONG_GAP: i64 = 300_000;
/// Kernels that are queued in time still lie about this far apart.
const LEAST_GAP: i64 = 1_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Launching,
    /// The host was inside this call.
    Call(String),
    Computing,
}

#[derive(Default)]
pub struct Idle {
    /// In nanoseconds, without the time for which gpucount held the program up.
    pub span: f64,
    pub time: f64,
    pub warm_up: f64,
    /// The idle time that gpucount itself is estimated to have caused, which the others leave out.
    pub overhead: f64,
    /// The time of the steady work on all GPUs that gpucount did not disturb.
    calm_work: f64,
    /// By their cause, and the site of the work that ended them.
    pub gaps: BTreeMap<(Cause, Option<u32>), Amount>,
}

/// How far ahead the host would be if gpucount did not slow it. A wait for the GPU ends any lead.
struct Lead {
    overheads: std::iter::Peekable<std::vec::IntoIter<(i64, i64, bool)>>,
    time: i64,
}

impl Lead {
    fn new(overheads: Vec<(i64, i64, bool)>) -> Self {
        Self { overheads: overheads.into_iter().peekable(), time: 0 }
    }

    /// How much of a gap that ends `now` the lead would have closed.
    fn spend(&mut self, now: i64, gap: i64) -> i64 {
        while let Some((_, time, after_wait)) = self.overheads.next_if(|it| it.0 < now) {
            self.time = time.max(0).saturating_add(if after_wait { 0 } else { self.time });
        }
        let spent = gap.clamp(0, self.time);
        self.time -= spent;
        spent
    }
}

impl Idle {
    /// `work` is in the order of time.
    pub fn new(
        report: &Report,
        work: &[Work],
        warm_up: &WarmUp,
        disturbances: &Disturbances,
    ) -> Result<Self> {
        let first = warm_up.first_steady;
        let mut busy: HashMap<u16, i64> = HashMap::new();
        work[first..].iter().for_each(|it| *busy.entry(it.device).or_default() += it.duration);
        let Some((&device, _)) = busy.iter().max_by_key(|&(&device, &time)| (time, device)) else {
            return Ok(Self::default());
        };
        // Other threads wait all the time without holding anything up.
        let mut calls = Vec::new();
        report.each_event(&[Category::SlowCall, Category::OsCall], |call| {
            let matters = call.duration >= LONG_GAP / 2
                && (call.category == Category::SlowCall || call.track == call.pid);
            calls.extend(matters.then_some(call));
            Ok(())
        })?;
        let longest = calls.iter().map(|call| call.duration).max().unwrap_or(0);
        let cause = |start: i64, end: i64| {
            let near = &calls[calls.partition_point(|it| it.start + longest < start)
                ..calls.partition_point(|it| it.start < end)];
            let mut times: BTreeMap<&str, i64> = BTreeMap::new();
            for call in near {
                *times.entry(&call.name).or_default() += disturbances
                    .outside(call.start.max(start), (call.start + call.duration).min(end));
            }
            let most = times
                .into_iter()
                .max_by_key(|it| it.1)
                .filter(|it| 2 * it.1 >= disturbances.outside(start, end));
            most.map_or(Cause::Computing, |(name, _)| Cause::Call(name.into()))
        };
        let mut idle = Self {
            warm_up: disturbances.outside(work[0].start, work[first].start) as f64,
            calm_work: work[first..]
                .iter()
                .map(|it| disturbances.outside(it.start, it.end()) as f64)
                .sum(),
            ..Self::default()
        };
        let (mut free_from, mut lead) = (None, Lead::new(report.overheads()?));
        for (it, index) in work[first..].iter().zip(first..).filter(|it| it.0.device == device) {
            let mut end = *free_from.get_or_insert(it.start);
            if warm_up.loads.binary_search(&index).is_ok() {
                idle.warm_up += disturbances.outside(end, it.start) as f64;
                end = end.max(it.start);
            }
            let seen = disturbances.outside(end, it.start);
            let gap = seen - lead.spend(it.start, seen - LEAST_GAP);
            idle.overhead += (seen - gap) as f64;
            idle.span += (disturbances.outside(end, it.end()) - (seen - gap)) as f64;
            idle.time += gap as f64;
            free_from = Some(end.max(it.end()));
            if gap > LEAST_GAP {
                let is_launch = matches!(it.what, What::Kernel(_) | What::Copy { pageable: false });
                let cause = if gap < LONG_GAP && is_launch {
                    Cause::Launching
                } else {
                    cause(end, it.start)
                };
                idle.gaps
                    .entry((cause, it.site))
                    .or_default()
                    .add(Amount { count: 1, time: (gap - LEAST_GAP) as f64 });
            }
        }
        Ok(idle)
    }

    /// Takes the disturbed work to have had gaps like the rest, so that the span holds all of
    /// `work`.
    pub fn stretch(&mut self, work: f64) {
        let factor = if self.calm_work > 0.0 { (work / self.calm_work).max(1.0) } else { 1.0 };
        let gaps = self.gaps.values_mut().map(|gap| &mut gap.time);
        gaps.chain([&mut self.span, &mut self.time]).for_each(|time| *time *= factor);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn overhead_closes_later_gaps_until_the_host_waits() {
        let mut lead = super::Lead::new(vec![(0, 30, false), (100, 30, false), (200, 5, true)]);
        let spent = [(50, 10), (150, 40), (250, 40)].map(|(now, gap)| lead.spend(now, gap));
        assert_eq!(spent, [10, 40, 5]);
    }
}

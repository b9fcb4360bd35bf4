//! Tells a program's warm-up from its steady part.

use super::tally::Disturbances;
use crate::report::events::{What, Work};
use std::collections::HashMap;

/// No more of the work than this is ever taken for warm-up.
const MOST: f64 = 0.7;
/// Nor may kernels that never come again have more than this: they are a phase of their own.
const MOST_UNREPEATED: f64 = 0.3;
/// But not if the GPU worked for less than this share of their time, as beside a compiler that
/// tunes.
const NEARLY_IDLE: f64 = 0.02;
/// A pause of this many nanoseconds before a kernel's first launch is its loading or compiling.
const STALL: i64 = 1_000_000;
const PARTS: usize = 20;

/// Indexes into a list of work that is in the order of time.
#[derive(Default)]
pub struct WarmUp {
    pub first_steady: usize,
    /// In order, the launches that had to wait for their kernel. The late ones are warm-up too.
    pub loads: Vec<usize>,
}

/// A kernel's launches, as indexes into the work.
struct Life {
    first: usize,
    last: usize,
    count: usize,
}

struct Run<'a> {
    work: &'a [Work],
    disturbances: &'a Disturbances,
    lives: Vec<Life>,
    /// For each index, and the one after the last, the GPU time of the work before it.
    busy: Vec<i64>,
}

impl<'a> Run<'a> {
    fn new<'k>(
        work: &'a [Work],
        disturbances: &'a Disturbances,
        kernel: impl Fn(What) -> Option<&'k str>,
    ) -> Self {
        let (mut names, mut lives, mut busy) = (HashMap::new(), HashMap::new(), vec![0]);
        for (index, it) in work.iter().enumerate() {
            busy.push(busy[index] + it.duration);
            if let Some(name) = *names.entry(it.what).or_insert_with(|| kernel(it.what)) {
                let life =
                    lives.entry(name).or_insert(Life { first: index, last: index, count: 0 });
                (life.last, life.count) = (index, life.count + 1);
            }
        }
        Self { work, disturbances, lives: lives.into_values().collect(), busy }
    }

    fn share(&self, count: usize) -> f64 {
        count as f64 / self.work.len() as f64
    }

    /// The program's own time from the start of one piece of work to that of another.
    fn time(&self, first: usize, last: usize) -> i64 {
        self.disturbances.outside(self.work[first].start, self.work[last].start)
    }

    fn is_idle(&self, first: usize, last: usize) -> bool {
        ((self.busy[last + 1] - self.busy[first]) as f64)
            < NEARLY_IDLE * self.time(first, last) as f64
    }

    fn has_stalled(&self, index: usize) -> bool {
        index > 0
            && self.disturbances.outside(self.work[index - 1].end(), self.work[index].start)
                >= STALL
    }

    /// Whether the work before this index may be taken for warm-up.
    fn may_end_at(&self, index: usize) -> bool {
        let gone = self.lives.iter().filter(|life| life.last < index).map(|life| life.count);
        self.share(index) <= MOST
            && (self.share(gone.sum()) <= MOST_UNREPEATED || self.is_idle(0, index))
    }

    /// In order, the first launches that had to wait for their kernel.
    fn loads(&self) -> Vec<usize> {
        let mut loads: Vec<usize> = self.lives.iter().map(|life| life.first).collect();
        loads.retain(|&index| self.has_stalled(index));
        loads.sort_unstable();
        loads
    }

    /// Where a tuner has tried its last candidate, which may be after the winner's first launch.
    fn tuner_ends(&self) -> Option<usize> {
        let retired = self.lives.iter().map(|life| life.last + 1);
        let next =
            retired.filter(|&next| self.share(next) <= MOST && self.is_idle(0, next)).max()?;
        // The winner is then compiled, with a few copies before it.
        (next..self.work.len()).take(16).rfind(|&index| self.has_stalled(index)).or(Some(next))
    }

    /// A short and nearly idle ending with new kernels, such as a check of the result, is no loop.
    fn starts_an_ending(&self, load: usize) -> bool {
        self.share(load) >= MOST && self.is_idle(load - 1, self.work.len() - 1)
    }

    /// Tuning and growing caches bring no new kernel, but make early parts slower than any late
    /// one.
    fn slowness_ends(&self, loaded: usize) -> Option<usize> {
        let size = Some((self.work.len() - loaded) / PARTS).filter(|&size| size >= 10)?;
        let start = |part: usize| loaded + part * size;
        let time = |part: usize| self.time(start(part), start(part + 1));
        let late = (MOST * PARTS as f64) as usize;
        let slowest = (late..PARTS - 1).map(time).max()?;
        let slow = (0..late).filter(|&part| time(part) / 2 > slowest);
        slow.map(|part| start(part + 1)).rfind(|&index| self.may_end_at(index))
    }
}

pub fn warm_up<'a>(
    work: &[Work],
    disturbances: &Disturbances,
    kernel: impl Fn(What) -> Option<&'a str>,
) -> WarmUp {
    let run = Run::new(work, disturbances, kernel);
    let mut loads = run.loads();
    let last_load = loads.iter().copied().rfind(|&load| run.may_end_at(load));
    let loaded = last_load.max(run.tuner_ends()).unwrap_or(0);
    if let Some(&ending) = loads.iter().find(|&&it| it > loaded && run.starts_an_ending(it)) {
        loads.retain(|&load| load < ending);
        loads.extend(ending..work.len());
    }
    WarmUp { first_steady: run.slowness_ends(loaded).unwrap_or(loaded), loads }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each phase is its kernels, its launches, and the pause before each in microseconds.
    fn first(phases: &[(&[u32], usize, i64)], disturbances: Vec<(i64, i64)>) -> usize {
        let mut start = 0;
        let launches = phases.iter().flat_map(|&(kernels, count, pause)| {
            kernels.iter().cycle().take(count).map(move |&kernel| (kernel, pause))
        });
        let work = launches.map(|(kernel, pause)| {
            start += (pause + 1) * 1000;
            Work { start, duration: 1000, what: What::Kernel(kernel), site: None, device: 0 }
        });
        let name = |what| {
            if let What::Kernel(shape) = what {
                ["a", "b", "c"].get(shape as usize).copied()
            } else {
                None
            }
        };
        warm_up(&work.collect::<Vec<_>>(), &Disturbances(disturbances), name).first_steady
    }

    #[test]
    fn loading_and_tuning_are_warm_up_and_a_phase_of_its_own_is_not() {
        assert_eq!(first(&[], vec![]), 0);
        assert_eq!(first(&[(&[0], 50, 5), (&[1, 2], 2, 9000), (&[1, 2], 1000, 5)], vec![]), 51);
        assert_eq!(first(&[(&[0], 500, 900), (&[1], 1, 9000), (&[1], 500, 5)], vec![]), 500);
        assert_eq!(first(&[(&[0, 1], 100, 900), (&[1], 500, 5)], vec![]), 99);
        assert_eq!(first(&[(&[0, 1], 100, 900), (&[1], 1, 9000), (&[1], 500, 5)], vec![]), 100);
        assert_eq!(first(&[(&[0], 200, 500), (&[0], 800, 5)], vec![]), 200);
        assert_eq!(first(&[(&[0], 500, 5), (&[1], 1, 9000), (&[1], 500, 5)], vec![]), 0);
        assert_eq!(
            first(&[(&[0], 100, 5), (&[0], 1, 9000), (&[0], 900, 5)], vec![(602_000, 9_600_000)]),
            0
        );
    }
}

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

pub fn warm_up<'a>(
    work: &[Work],
    disturbances: &Disturbances,
    kernel: impl Fn(What) -> Option<&'a str>,
) -> WarmUp {
    let mut names = HashMap::new();
    // Each kernel's first and last index, and its count.
    let mut lives: HashMap<&str, (usize, usize, usize)> = HashMap::new();
    for (index, it) in work.iter().enumerate() {
        if let Some(name) = *names.entry(it.what).or_insert_with(|| kernel(it.what)) {
            let life = lives.entry(name).or_insert((index, index, 0));
            (life.1, life.2) = (index, life.2 + 1);
        }
    }
    let share = |count: usize| count as f64 / work.len() as f64;
    let is_idle = |part: &[Work]| {
        let (Some(first), Some(last)) = (part.first(), part.last()) else { return false };
        let busy: i64 = part.iter().map(|it| it.duration).sum();
        (busy as f64) < NEARLY_IDLE * disturbances.outside(first.start, last.start) as f64
    };
    let is_allowed = |first: &usize| {
        let gone = lives.values().filter(|life| life.1 < *first);
        share(*first) <= MOST
            && (share(gone.map(|life| life.2).sum()) <= MOST_UNREPEATED
                || is_idle(&work[..=*first]))
    };
    let stalled = |index: &usize| {
        *index > 0 && disturbances.outside(work[index - 1].end(), work[*index].start) >= STALL
    };
    let mut loads: Vec<usize> = lives.values().map(|life| life.0).filter(stalled).collect();
    loads.sort_unstable();
    // A tuner's last candidate may come after the first launch of the winner.
    let retired = lives.values().map(|life| life.1 + 1);
    let retired = retired.filter(|&next| share(next) <= MOST && is_idle(&work[..=next]));
    // The winner is then compiled, with a few copies before it.
    let retired = retired.map(|next| (next..work.len()).take(16).rfind(stalled).unwrap_or(next));
    let loaded = loads.iter().copied().filter(is_allowed).chain(retired).max().unwrap_or(0);
    // A short and nearly idle ending with new kernels, such as a check of the result, is no loop.
    let is_ending =
        |&&load: &&usize| load > loaded && share(load) >= MOST && is_idle(&work[load - 1..]);
    if let Some(&ending) = loads.iter().find(is_ending) {
        loads.retain(|&load| load < ending);
        loads.extend(ending..work.len());
    }

    // Tuning and growing caches bring no new kernel, but make early parts slower than any late one.
    let size = (work.len() - loaded) / PARTS;
    if size < 10 {
        return WarmUp { first_steady: loaded, loads };
    }
    let time = |part: usize| {
        disturbances
            .outside(work[loaded + part * size].start, work[loaded + (part + 1) * size].start)
    };
    let late = (MOST * PARTS as f64) as usize;
    let slowest = (late..PARTS - 1).map(time).max().unwrap_or(0);
    let slow = (0..late).filter(|&part| time(part) / 2 > slowest);
    let tuned = slow.map(|part| loaded + (part + 1) * size).filter(is_allowed).max();
    WarmUp { first_steady: tuned.unwrap_or(loaded), loads }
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

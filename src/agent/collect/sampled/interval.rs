//! Chooses the sampling interval from the program's own kernels and the gaps between them.

use crate::journal::Interval;

/// In nanoseconds.
const STEPS: [u64; 12] =
    [2_000, 3_000, 4_000, 6_000, 8_000, 12_000, 16_000, 24_000, 32_000, 64_000, 128_000, 256_000];
/// The share of kernel time that may lie in samples which hold two kernels: where each launch's own
/// values are shown, and where only totals are.
const MOST_SHARED: [f64; 2] = [0.04, 0.15];
/// For totals, a step this short still lets a kernel of 20 us have samples to itself, and a shorter
/// one would leave most kernels between the bursts.
const FINE_FOR_TOTALS: u64 = 8_000;
/// Where each launch's own values are shown: how much more of it may do so than at the shortest
/// step.
const MOST_AVOIDABLE: f64 = 0.018;
/// Each launch counts this much less than the next, so that the choice follows the program's phase.
const FADING: f64 = 0.9995;

/// For a program of which nothing is known yet.
pub fn first(only_totals: bool) -> u64 {
    if only_totals { FINE_FOR_TOTALS } else { 4_000 }
}

#[derive(Default)]
pub struct Gaps {
    last: Option<Interval>,
    launches: u64,
    time: f64,
    /// For each step, the kernel time that is expected to lie in shared samples.
    shared: [f64; STEPS.len()],
}

impl Gaps {
    pub fn add(&mut self, kernel: Interval) {
        let Some(last) = self.last.replace(kernel) else { return };
        let gap = kernel.start.saturating_sub(last.end());
        self.launches += 1;
        self.time = self.time * FADING + kernel.duration as f64;
        for (shared, step) in self.shared.iter_mut().zip(STEPS) {
            // A sample holds both with this chance, and then half of what the gap leaves is each
            // one's.
            let reach = step.saturating_sub(gap) as f64;
            let own = |duration: u64| (duration as f64).min(reach / 2.0);
            *shared = *shared * FADING
                + reach / step as f64 * (own(last.duration) + own(kernel.duration));
        }
    }

    /// The longest interval that keeps launches apart, since decoding is dear and covers that much
    /// more. Totals bear more sharing than single launches do, because its errors cancel.
    pub fn best(&self, only_totals: bool) -> Option<u64> {
        let fits = |&(step, shared): &(u64, f64)| {
            shared <= MOST_SHARED[usize::from(only_totals && step <= FINE_FOR_TOTALS)] * self.time
                && (only_totals || shared - self.shared[0] <= MOST_AVOIDABLE * self.time)
        };
        let fitting = STEPS.into_iter().zip(self.shared).take_while(fits);
        (self.launches >= 8).then(|| fitting.last().map_or(STEPS[0], |(step, _)| step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps(duration: u64, gap: u64) -> Gaps {
        let mut gaps = Gaps::default();
        (0..100).for_each(|index| gaps.add(Interval { start: index * (duration + gap), duration }));
        gaps
    }

    #[test]
    fn single_launches_get_a_shorter_interval_than_totals() {
        assert_eq!(
            [true, false].map(|totals| gaps(55_000, 1_200).best(totals)),
            [8_000, 3_000].map(Some)
        );
    }

    #[test]
    fn gaps_and_long_kernels_allow_long_intervals() {
        assert_eq!(
            [gaps(3_000, 0), gaps(3_000, 15_000), gaps(10_000_000, 0)].map(|it| it.best(true)),
            [2_000, 16_000, 256_000].map(Some)
        );
        assert_eq!(Gaps::default().best(true), None);
    }
}

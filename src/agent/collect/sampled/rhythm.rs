//! Times the bursts so that together they cover every part of the program's step.
//!
//! A burst is often shorter than a step. One that begins at the next launch would always see the
//! same part, since a host that waits for the GPU launches only at the start of a step.

use std::collections::HashMap;

/// In nanoseconds. The sampler does not wait for a place in a longer step.
const LONGEST_STEP: u64 = 2_000_000_000;

#[derive(Default)]
pub struct Rhythm {
    /// The latest three starts of each kernel, oldest first.
    starts: HashMap<u64, [u64; 3]>,
    newest: u64,
    /// A kernel that runs once in a step, and how long after it the last burst began.
    place: Option<(u64, u64)>,
}

impl Rhythm {
    pub fn add(&mut self, kernel: u64, start: u64) {
        let starts = self.starts.entry(kernel).or_default();
        *starts = [starts[1], starts[2], start];
        self.newest = self.newest.max(start);
    }

    /// The time between a kernel's launches, where that is even and they still come.
    fn period(&self, kernel: u64) -> Option<u64> {
        let [first, second, third] = *self.starts.get(&kernel)?;
        let (earlier, period) = (second.checked_sub(first)?, third.checked_sub(second)?);
        let is_even = earlier.abs_diff(period) <= period / 10 && period <= LONGEST_STEP;
        (is_even && self.newest - third < 2 * period).then_some(period)
    }

    /// When a burst of this length should begin, from `now` on.
    pub fn next_start(&mut self, now: u64, length: u64) -> u64 {
        let periods = self.starts.keys().filter_map(|&kernel| Some((self.period(kernel)?, kernel)));
        let Some((longest, rarest)) = periods.max().filter(|&(period, _)| period > length) else {
            return now;
        };
        let kept = self.place.and_then(|(kernel, offset)| {
            Some((kernel, offset, self.period(kernel).filter(|period| 2 * period > longest)?))
        });
        let (kernel, offset, period) = kept.unwrap_or((rarest, 0, longest));
        // Bursts overlap, because a launch needs to lie wholly within one.
        let offset = (offset + length * 3 / 5) % period;
        self.place = Some((kernel, offset));
        let aim = self.starts[&kernel][2] + offset;
        aim + now.saturating_sub(aim).next_multiple_of(period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: u64 = 1 << 60;

    #[test]
    fn bursts_walk_through_a_long_step_and_do_not_wait_in_a_short_one() {
        let (mut rhythm, mut places) = (Rhythm::default(), Vec::new());
        for step in 0..13 {
            let start = EPOCH + step * 1000;
            (0..10).for_each(|layer| rhythm.add(1, start + layer * 90));
            rhythm.add(2, start + 950);
            let now = start + 1300;
            let next = rhythm.next_start(now, 200);
            assert!((now..now + 1000).contains(&next) && rhythm.next_start(now, 1000) == now);
            places.extend((step >= 2).then_some((next - EPOCH) % 1000));
        }
        assert!(
            (0..1000).all(|time| places.iter().any(|place| (time + 1000 - place) % 1000 < 120))
        );
    }
}

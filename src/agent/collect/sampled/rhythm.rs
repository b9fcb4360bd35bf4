//! Times the bursts so that together they cover every part of the program's step.
//!
//! A burst is often shorter than a step. One that begins at the next launch would always see the
//! same part, since a host that waits for the GPU launches only at the start of a step. So bursts
//! are aimed at the kernels that lack samples, and walk through the step once none does.

use super::coverage::{Coverage, Subject};
use crate::journal::Interval;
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
    pub coverage: Coverage,
    /// The latest burst was aimed at kernels that lacked samples.
    pub is_lacking: bool,
}

impl Rhythm {
    pub fn add(&mut self, subject: Subject, time: Interval) {
        let starts = self.starts.entry(subject.0).or_default();
        *starts = [starts[1], starts[2], time.start];
        self.newest = self.newest.max(time.start);
        self.coverage.add(subject, time);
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
        let longest = periods.max().filter(|&(period, _)| period > length);
        let aim = longest.and_then(|(period, _)| self.coverage.aim(self.newest, period, length));
        self.is_lacking = aim.is_some();
        let Some((longest, rarest)) = longest else { return now };
        let next = |aim: u64, period: u64| aim + now.saturating_sub(aim).next_multiple_of(period);
        if let Some(aim) = aim {
            return next(aim, longest);
        }
        let kept = self.place.and_then(|(kernel, offset)| {
            Some((kernel, offset, self.period(kernel).filter(|period| 2 * period > longest)?))
        });
        let (kernel, offset, period) = kept.unwrap_or((rarest, 0, longest));
        // Bursts overlap, because a launch needs to lie wholly within one.
        let offset = (offset + length * 3 / 5) % period;
        self.place = Some((kernel, offset));
        next(self.starts[&kernel][2] + offset, period)
    }
}

#[cfg(test)]
mod tests;

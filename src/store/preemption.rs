//! Works out from a burst's context switches which launches shared the GPU with another process.

use crate::journal::{Interval, Samples};

/// The context switches of a burst, in order. Each takes about 75 us, and so several samples.
pub struct Switches(Vec<Interval>);

impl Switches {
    pub fn of(samples: &Samples) -> Self {
        let (mut switches, mut start) = (Vec::<Interval>::new(), samples.start);
        let mut marked = samples.switches.iter().peekable();
        for (&length, index) in samples.lengths.iter().zip(0..) {
            let end = start + u64::from(length);
            match (marked.next_if_eq(&&index), switches.last_mut()) {
                (Some(_), Some(last)) if last.end() == start => last.duration += u64::from(length),
                (Some(_), _) => switches.push(Interval::between(start, end)),
                (None, _) => {}
            }
            start = end;
        }
        Self(switches)
    }

    fn within(&self, time: Interval) -> &[Interval] {
        let first = self.0.partition_point(|switch| switch.end() <= time.start);
        &self.0[first..self.0.partition_point(|switch| switch.start < time.end()).max(first)]
    }

    /// Whether some of the samples of this time may hold another context's work.
    pub fn touch(&self, time: Interval) -> bool {
        !self.within(time).is_empty()
    }

    /// About how much of a launch's time the GPU spent elsewhere: from each switch away to the next
    /// one back. A switch that began before the launch is the one that brought its context in.
    pub fn time_away(&self, launch: Interval) -> u64 {
        let within = self.within(launch);
        let within = &within[within.iter().take_while(|it| it.start <= launch.start).count()..];
        within.chunks_exact(2).map(|pair| pair[1].end().min(launch.end()) - pair[0].start).sum()
    }

    /// Starting and stopping the sampler can each take a switch of their own.
    pub fn show_another_process(&self) -> bool {
        self.0.len() > 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn switches(marked: &[u32]) -> Switches {
        Switches::of(&Samples {
            lengths: vec![10; 100],
            switches: marked.into(),
            ..Samples::default()
        })
    }

    #[test]
    fn the_switch_that_brings_a_context_in_is_no_other_process() {
        let (alone, launch) = (switches(&[0, 1, 2]), Interval::between(25, 500));
        assert!(alone.touch(launch) && !alone.touch(Interval::between(30, 500)));
        assert!(alone.time_away(launch) == 0 && !alone.show_another_process());
    }

    #[test]
    fn a_launch_is_away_from_each_switch_to_the_next() {
        let shared = switches(&[1, 2, 20, 21, 40, 60, 80, 81]);
        assert_eq!(shared.time_away(Interval::between(25, 900)), 210 + 220);
        assert!(shared.show_another_process() && !shared.touch(Interval::between(410, 600)));
    }
}

//! Gives repeated launches of a shape different passes, and stops when each has had them all.
//!
//! A pass stays open for a stretch, until every shape that recurs and lacks the pass has been seen.
//! A shape that is launched once never opens or prolongs a stretch.

use std::collections::HashMap;

/// A stretch takes two samples of each shape, or one where that already takes this many launches.
const LONG_STRETCH: u64 = 32;
const MOST_SAMPLES: u32 = 16;
/// A shape is no longer waited for after twice its longest pause and this many launches.
const PATIENCE: u64 = 128;

#[derive(Default)]
struct History {
    count: u64,
    reported: u64,
    last: u64,
    longest_pause: u64,
    /// Samples taken, by pass.
    samples: HashMap<u32, u32>,
    rows: u32,
    arguments: u64,
    mixed: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decision {
    /// The pass that should be open, if any.
    pub pass: Option<u32>,
    /// Which sample of its shape this launch is in that pass.
    pub sample: Option<u32>,
    /// A sample number that needs a row first.
    pub new_row: Option<u32>,
    /// This is the first launch whose scalar arguments differ from its shape's first.
    pub newly_mixed: bool,
}

struct Stretch {
    pass: u32,
    began: u64,
    /// Shapes with samples of this pass from before it.
    satisfied: Vec<u64>,
}

#[derive(Default)]
pub struct Schedule {
    clock: u64,
    shapes: HashMap<u64, History>,
    stretch: Option<Stretch>,
    last_pass: u32,
    /// When the newest shape was first launched.
    newest: u64,
}

impl Schedule {
    /// `arguments` is a hash of the launch's scalar arguments.
    pub fn next(&mut self, shape: u64, arguments: u64, passes: &[u32]) -> Decision {
        self.clock += 1;
        let history =
            self.shapes.entry(shape).or_insert_with(|| History { arguments, ..History::default() });
        if history.count > 0 {
            history.longest_pause = history.longest_pause.max(self.clock - history.last);
        } else {
            self.newest = self.clock;
        }
        (history.count, history.last) = (history.count + 1, self.clock);
        let newly_mixed =
            history.arguments != arguments && !std::mem::replace(&mut history.mixed, true);
        if self.stretch.as_ref().is_none_or(|stretch| self.is_over(stretch)) {
            self.stretch = self.begin(shape, passes);
        }
        let pass = self.stretch.as_ref().map(|stretch| stretch.pass);
        self.last_pass = pass.unwrap_or(self.last_pass);
        let history = self.shapes.entry(shape).or_default();
        let sample = pass
            .map(|pass| history.samples.entry(pass).or_default())
            .filter(|taken| **taken < MOST_SAMPLES)
            .map(|taken| {
                *taken += 1;
                *taken - 1
            });
        let new_row = Some(sample.unwrap_or(0)).filter(|&row| row == history.rows);
        history.rows += u32::from(new_row.is_some());
        Decision { pass, sample, new_row, newly_mixed }
    }

    /// Whether `next` could ask for a pass.
    pub fn may_measure(&self, shape: u64, passes: &[u32]) -> bool {
        let lacks_one = |it: &History| passes.iter().any(|pass| !it.samples.contains_key(pass));
        self.stretch.is_some() || self.shapes.get(&shape).is_some_and(lacks_one)
    }

    fn is_over(&self, stretch: &Stretch) -> bool {
        let enough = if self.clock - stretch.began < LONG_STRETCH { 2 } else { 1 };
        self.shapes.iter().all(|(shape, history)| {
            history.count < 2
                || self.clock - history.last > 2 * history.longest_pause + PATIENCE
                || history.samples.get(&stretch.pass).is_some_and(|&taken| taken >= enough)
                || stretch.satisfied.contains(shape)
        })
    }

    /// Takes the passes in a ring, so that shapes which began at different passes share stretches.
    fn begin(&self, shape: u64, passes: &[u32]) -> Option<Stretch> {
        let history = self.shapes.get(&shape).filter(|history| history.count >= 2)?;
        let lacking = passes.iter().copied().filter(|pass| !history.samples.contains_key(pass));
        let pass = lacking.min_by_key(|&pass| (pass <= self.last_pass, pass))?;
        let satisfied =
            self.shapes.iter().filter(|(_, history)| history.samples.contains_key(&pass));
        Some(Stretch {
            pass,
            began: self.clock,
            satisfied: satisfied.map(|(&shape, _)| shape).collect(),
        })
    }

    /// About the most launches that a stretch takes. Until a pattern repeats, it may be all so far.
    pub fn longest_stretch(&self) -> usize {
        let pause = self.shapes.values().map(|history| history.longest_pause).max().unwrap_or(0);
        // A pause that is as long as it took to meet every shape is the program's period.
        let launches = match pause >= self.newest.max(LONG_STRETCH) {
            true => pause * 9 / 8 + 4,
            false => (pause.max(self.shapes.len() as u64 * 3) * 5 / 4 + 4).next_multiple_of(32),
        };
        launches.min(4096) as usize
    }

    /// The launch counts that have changed since the last call.
    pub fn new_counts(&mut self) -> Vec<(u64, u64)> {
        let changed = |(&shape, history): (&u64, &mut History)| {
            (std::mem::replace(&mut history.reported, history.count) != history.count)
                .then_some((shape, history.count))
        };
        self.shapes.iter_mut().filter_map(changed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSES: [u32; 8] = [1, 2, 3, 4, 5, 6, 7, 8];

    fn measured(schedule: &mut Schedule, shapes: impl IntoIterator<Item = u64>) -> usize {
        let is_measured = |&shape: &u64| {
            let foreseen = schedule.may_measure(shape, &PASSES);
            let measured = schedule.next(shape, 0, &PASSES).pass.is_some();
            assert!(foreseen || !measured);
            measured
        };
        shapes.into_iter().filter(is_measured).count()
    }

    #[test]
    fn measuring_stops_once_every_recurring_shape_has_every_pass() {
        let mut schedule = Schedule::default();
        let step = || (0..90).map(|index| index % 30 + index / 80 * 100);
        assert!(measured(&mut schedule, (0..200).flat_map(|_| step())) < 90 * 11);
        assert!(schedule.shapes.values().all(|history| history.samples.len() == 8));
        assert_eq!(measured(&mut schedule, step()), 0);
        assert!(!step().any(|shape| schedule.may_measure(shape, &PASSES)));
        assert!(measured(&mut schedule, [999; 40]) >= 8, "a new recurring shape starts it again");
    }

    #[test]
    fn a_periodic_program_gets_capacity_that_is_enough_and_not_much_more() {
        let (mut schedule, mut open, mut capacities) = (Schedule::default(), None, Vec::new());
        let mut left = 0;
        for shape in (0..20).flat_map(|_| (0..90).map(|index| index % 30 + index / 80 * 100)) {
            let pass = schedule.next(shape, 0, &PASSES).pass;
            if std::mem::replace(&mut open, pass) != pass && pass.is_some() {
                left = schedule.longest_stretch();
                capacities.push(left);
            }
            left = left.checked_sub(usize::from(pass.is_some())).expect("the pass is full");
        }
        assert!(capacities.len() >= 8 && capacities.last() < Some(&110), "{capacities:?}");
    }

    #[test]
    fn shapes_that_never_recur_keep_a_row_and_are_never_measured() {
        let mut schedule = Schedule::default();
        for shape in 0..1000 {
            assert_eq!(
                schedule.next(shape, 0, &PASSES),
                Decision { new_row: Some(0), ..Decision::default() }
            );
        }
    }

    #[test]
    fn a_shape_that_stops_recurring_does_not_hold_a_pass_open() {
        let mut schedule = Schedule::default();
        assert!(
            measured(&mut schedule, [7, 7, 7].into_iter().chain((0..5000).map(|index| index % 3)))
                < 250
        );
    }

    #[test]
    fn other_scalar_arguments_are_reported_once() {
        let mut schedule = Schedule::default();
        assert_eq!(
            [5, 5, 6, 7].map(|arguments| schedule.next(1, arguments, &PASSES).newly_mixed),
            [false, false, true, false]
        );
    }
}

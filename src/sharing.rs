//! Shares the hardware sampler's samples out among the work that overlaps them.

use crate::journal::{Interval, Samples};
use std::collections::HashMap;

/// A launch's traced time ends with about this many nanoseconds in which it counts next to nothing.
/// It is what an empty kernel takes on an H100.
const QUIET_END: u64 = 1_000;

/// How a metric's samples add up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accumulation {
    /// A count, such as bytes.
    Count,
    /// A count over the sample's time, such as a share of a peak. Idle time dilutes it.
    Rate,
    /// Anything else, such as a hit rate. Samples are averaged by their overlap.
    Ratio,
}

impl Accumulation {
    pub fn of(metric: &str) -> Self {
        match metric.rsplit('.').next().unwrap_or_default() {
            "sum" | "avg" => Self::Count,
            last if last.ends_with("_elapsed") || last == "per_second" => Self::Rate,
            _ => Self::Ratio,
        }
    }
}

/// A launch or a copy. Work of one class is taken to run at similar rates.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub time: Interval,
    pub class: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    /// How much of the work's time the samples cover, and how much of that is in shared ones, in
    /// ns.
    pub covered: u64,
    pub shared: u64,
    /// For each metric its value, and the fraction of that which came from shared samples.
    pub values: Vec<(f64, f64)>,
}

/// What some work got from some samples, for each metric.
#[derive(Clone)]
struct Gathered {
    time: u64,
    amounts: Vec<f64>,
}

impl Gathered {
    fn add(&mut self, time: u64, amount: impl Fn(usize) -> f64) {
        self.time += time;
        self.amounts.iter_mut().enumerate().for_each(|(metric, sum)| *sum += amount(metric));
    }
}

/// A piece of work within one sample.
#[derive(Clone, Copy)]
struct Overlap {
    index: usize,
    time: u64,
    /// The part of that time which is before the work's quiet end.
    busy: u64,
}

struct Burst<'a> {
    samples: &'a Samples,
    metrics: &'a [Accumulation],
    work: &'a [Work],
}

impl Burst<'_> {
    /// Visits each sample that holds work, by its index.
    fn sweep(&self, mut visit: impl FnMut(usize, &[Overlap])) {
        let (mut start, mut next, mut running) = (self.samples.start, 0, Vec::new());
        let complete = self.samples.values.len() / self.metrics.len().max(1);
        for (sample, &length) in self.samples.lengths.iter().enumerate().take(complete) {
            let end = start + u64::from(length);
            while self.work.get(next).is_some_and(|it| it.time.start < end) {
                running.push(Overlap { index: next, time: 0, busy: 0 });
                next += 1;
            }
            running.retain_mut(|it| {
                let time = self.work[it.index].time;
                let until = |moment: u64| moment.min(end).saturating_sub(time.start.max(start));
                it.time = until(time.end());
                it.busy = until(time.end() - QUIET_END.min(time.duration / 2));
                it.time > 0
            });
            if !running.is_empty() {
                visit(sample, &running);
            }
            start = end;
        }
    }

    fn length(&self, sample: usize) -> u64 {
        self.samples.lengths[sample].into()
    }

    /// A sample's value in a form that adds up, for work that overlaps it this long.
    fn amount(&self, sample: usize, metric: usize, overlap: u64) -> f64 {
        f64::from(self.samples.values[sample * self.metrics.len() + metric])
            * match self.metrics[metric] {
                Accumulation::Count => 1.0,
                Accumulation::Rate => self.length(sample) as f64,
                Accumulation::Ratio => overlap as f64,
            }
    }

    fn nothing(&self) -> Gathered {
        Gathered { time: 0, amounts: vec![0.0; self.metrics.len()] }
    }
}

/// How fast work counted in the samples in which nothing else was busy.
struct Rates<'a> {
    burst: &'a Burst<'a>,
    /// For each sample, the work that was busy all through it.
    filled: Vec<Option<usize>>,
    of_work: Vec<Gathered>,
    of_class: HashMap<i64, Gathered>,
}

impl<'a> Rates<'a> {
    fn new(burst: &'a Burst) -> Self {
        let mut filled = vec![None; burst.samples.lengths.len()];
        let (mut of_work, mut of_class) = (vec![burst.nothing(); burst.work.len()], HashMap::new());
        burst.sweep(|sample, running| {
            let mut busy = running.iter().filter(|it| it.busy > 0 || running.len() == 1);
            let (Some(&Overlap { index, busy, .. }), None) = (busy.next(), busy.next()) else {
                return;
            };
            filled[sample] = (busy == burst.length(sample)).then_some(index);
            let class = burst.work[index].class;
            let class = class.map(|class| of_class.entry(class).or_insert_with(|| burst.nothing()));
            for own in class.into_iter().chain([&mut of_work[index]]) {
                own.add(busy, |metric| burst.amount(sample, metric, busy));
            }
        });
        Self { burst, filled, of_work, of_class }
    }

    /// A kernel's start and end are unlike its middle, so the sample next door says most. Then
    /// comes the work's mean, and then that of its class.
    fn near(&self, sample: usize, index: usize, metric: usize) -> Option<f64> {
        let is_filled = |&next: &usize| self.filled.get(next) == Some(&Some(index));
        if let Some(next) = [sample.wrapping_sub(1), sample + 1].into_iter().find(is_filled) {
            let length = self.burst.length(next);
            return Some(self.burst.amount(next, metric, length) / length as f64);
        }
        let of_class = self.burst.work[index].class.and_then(|class| self.of_class.get(&class));
        let mut means = [Some(&self.of_work[index]), of_class].into_iter().flatten();
        means.find(|it| it.time >= QUIET_END).map(|it| it.amounts[metric] / it.time as f64)
    }

    /// The part of a shared sample that goes to each piece of work in it.
    fn split(&self, sample: usize, running: &[Overlap], metric: usize) -> Vec<f64> {
        let by = |weight: &dyn Fn(&Overlap) -> Option<f64>| {
            let weights: Vec<f64> = running.iter().map(weight).collect::<Option<_>>()?;
            let total: f64 = weights.iter().sum();
            (total > 0.0).then(|| weights.into_iter().map(|it| it / total).collect())
        };
        by(&|it| Some(self.near(sample, it.index, metric)? * it.busy as f64))
            .or_else(|| by(&|it| Some(it.busy as f64)))
            .or_else(|| by(&|it| Some(it.time as f64)))
            .unwrap_or_default()
    }
}

/// `work` is sorted by its start. A sample with one piece of work is all that work's, since an idle
/// GPU counts next to nothing. A shared one is split by how long each piece was busy in it, and at
/// what rate.
pub fn share(samples: &Samples, metrics: &[Accumulation], work: &[Work]) -> Vec<Share> {
    let burst = Burst { samples, metrics, work };
    let rates = Rates::new(&burst);
    let [mut alone, mut shared] = [(); 2].map(|()| vec![burst.nothing(); work.len()]);
    burst.sweep(|sample, running| {
        if let [only] = running {
            return alone[only.index].add(only.time, |it| burst.amount(sample, it, only.time));
        }
        let split = |(metric, kind): (usize, &Accumulation)| match kind {
            Accumulation::Ratio => vec![1.0; running.len()],
            _ => rates.split(sample, running, metric),
        };
        let parts: Vec<Vec<f64>> = metrics.iter().enumerate().map(split).collect();
        for (at, it) in running.iter().enumerate() {
            let amount = |metric: usize| parts[metric][at] * burst.amount(sample, metric, it.time);
            shared[it.index].add(it.time, amount);
        }
    });
    let combine = |(alone, shared): (Gathered, Gathered)| {
        let covered = alone.time + shared.time;
        let value = |(metric, (own, part)): (usize, (&f64, &f64))| {
            let over = if metrics[metric] == Accumulation::Count { 1.0 } else { covered as f64 };
            (
                (own + part) / over,
                if own + part > 0.0 {
                    part / (own + part)
                } else {
                    shared.time as f64 / covered as f64
                },
            )
        };
        Share {
            covered,
            shared: shared.time,
            values: alone.amounts.iter().zip(&shared.amounts).enumerate().map(value).collect(),
        }
    };
    alone.into_iter().zip(shared).map(combine).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The tests' unit of time, in nanoseconds. A sample is ten of them.
    const TICK: u64 = QUIET_END / 2;

    fn samples(values: &[f32]) -> Samples {
        Samples {
            switches: Vec::new(),
            start: 100 * TICK,
            lengths: vec![10 * TICK as u32; values.len()],
            values: values.into(),
            ..Samples::default()
        }
    }

    fn work(spans: &[(u64, u64)]) -> Vec<Work> {
        let mut work: Vec<Work> = spans
            .iter()
            .map(|&(start, duration)| Work {
                time: Interval { start: start * TICK, duration: duration * TICK },
                class: Some(duration as i64 % 3),
            })
            .collect();
        work.sort_by_key(|it| it.time.start);
        work
    }

    fn counts(values: &[f32], spans: &[(u64, u64)]) -> Vec<f64> {
        let shares = share(&samples(values), &[Accumulation::Count], &work(spans));
        shares.iter().map(|it| it.values[0].0.round()).collect()
    }

    proptest! {
        #[test]
        fn nothing_is_lost_or_counted_twice(
            values in prop::collection::vec((0..1000_u16).prop_map(f32::from), 0..40),
            spans in prop::collection::vec((50..550_u64, 0..80_u64), 0..25),
        ) {
            let (samples, work) = (samples(&values), work(&spans));
            let is_busy = |start: u64| work.iter().any(
                |it| it.time.duration > 0 && it.time.start < (start + 10) * TICK
                    && it.time.end() > start * TICK
            );
            let busy: f64 = values.iter()
                .zip((100..).step_by(10))
                .filter(|it| is_busy(it.1))
                .map(|it| f64::from(*it.0))
                .sum();
            let counts = share(&samples, &[Accumulation::Count], &work);
            prop_assert!((counts.iter().map(|it| it.values[0].0).sum::<f64>() - busy).abs() < 1e-6);
            let rates = share(&samples, &[Accumulation::Rate], &work);
            let integral: f64 = rates.iter()
                .filter(|it| it.covered > 0)
                .map(|it| it.values[0].0 * it.covered as f64)
                .sum();
            prop_assert!((integral / TICK as f64 - 10.0 * busy).abs() < 1e-5);
            for (share, Work { time, .. }) in counts.iter().zip(&work) {
                let end = (100 + 10 * values.len() as u64) * TICK;
                prop_assert_eq!(
                    share.covered, time.end().min(end).saturating_sub(time.start.max(100 * TICK))
                );
                prop_assert!(share.shared <= share.covered && share.values[0].0 >= 0.0);
            }
        }
    }

    #[test]
    fn idle_time_does_not_dilute_a_launch_and_idle_samples_are_nobodys() {
        let shares = share(&samples(&[20.0, 7.0]), &[Accumulation::Rate], &work(&[(103, 2)]));
        assert_eq!(shares[0].values, [(100.0, 0.0)]);
    }

    #[test]
    fn a_shared_sample_goes_to_the_neighbour_that_was_counting() {
        let shares = share(
            &samples(&[80.0, 40.0, 0.0]),
            &[Accumulation::Count],
            &work(&[(100, 15), (115, 16)]),
        );
        assert_eq!(
            [shares[0].values[0], shares[1].values[0]],
            [(120.0, 1.0 / 3.0), (0.0, 1.0 / 3.0)]
        );
    }

    #[test]
    fn the_quiet_end_of_a_launch_takes_nothing_from_the_next() {
        assert_eq!(counts(&[50.0, 70.0], &[(100, 12), (113, 6)]), [50.0, 70.0]);
    }

    #[test]
    fn a_launch_that_has_slowed_down_is_weighted_by_its_latest_rate() {
        let values = [900.0, 10.0, 54.0, 100.0, 0.0];
        assert_eq!(counts(&values, &[(100, 26), (125, 17)]), [914.0, 150.0]);
    }
}

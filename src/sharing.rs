//! Shares the hardware sampler's samples out among the work that overlaps them.

use crate::journal::{Interval, Samples};
use std::collections::HashMap;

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

/// What some work got from the samples that it had to itself.
#[derive(Clone)]
struct Alone {
    time: u64,
    amounts: Vec<f64>,
}

/// Visits each sample that holds work: its values, its length, and each overlap.
fn sweep(
    samples: &Samples,
    width: usize,
    work: &[Work],
    mut visit: impl FnMut(&[f32], u64, &[(usize, u64)]),
) {
    let (mut start, mut next, mut running) = (samples.start, 0, Vec::<(usize, u64)>::new());
    for (&length, values) in samples.lengths.iter().zip(samples.values.chunks(width)) {
        let end = start + u64::from(length);
        while work.get(next).is_some_and(|it| it.time.start < end) {
            running.push((next, 0));
            next += 1;
        }
        running.retain_mut(|(index, overlap)| {
            let time = work[*index].time;
            *overlap = time.end().min(end).saturating_sub(time.start.max(start));
            *overlap > 0
        });
        if !running.is_empty() {
            visit(values, length.into(), &running);
        }
        start = end;
    }
}

/// `work` is sorted by its start. A sample with one piece of work is all that work's, since an idle
/// GPU counts next to nothing. A shared one is split by overlap, weighted by the rate at which each
/// piece, or else its class, ran in samples of its own.
pub fn share(samples: &Samples, metrics: &[Accumulation], work: &[Work]) -> Vec<Share> {
    let width = metrics.len().max(1);
    let amount = |metric: usize, value: f32, length: u64, overlap: u64| {
        f64::from(value)
            * match metrics[metric] {
                Accumulation::Count => 1.0,
                Accumulation::Rate => length as f64,
                Accumulation::Ratio => overlap as f64,
            }
    };
    let nothing = Alone { time: 0, amounts: vec![0.0; metrics.len()] };
    let (mut alone, mut classes) = (vec![nothing.clone(); work.len()], HashMap::new());
    sweep(samples, width, work, |values, length, running| {
        let &[(index, overlap)] = running else { return };
        let class =
            work[index].class.map(|class| classes.entry(class).or_insert_with(|| nothing.clone()));
        for own in class.into_iter().chain([&mut alone[index]]) {
            own.time += overlap;
            for (metric, &value) in values.iter().enumerate() {
                own.amounts[metric] += amount(metric, value, length, overlap);
            }
        }
    });
    let mut shared = vec![nothing; work.len()];
    sweep(samples, width, work, |values, length, running| {
        if running.len() < 2 {
            return;
        }
        running.iter().for_each(|&(index, overlap)| shared[index].time += overlap);
        let known = |index: usize| {
            let of_class = work[index].class.and_then(|class| classes.get(&class));
            [Some(&alone[index]), of_class].into_iter().flatten().find(|it| it.time >= length)
        };
        for (metric, &value) in values.iter().enumerate() {
            let by_rate = |&(index, overlap): &(usize, u64)| {
                known(index).map(|it| it.amounts[metric] / it.time as f64 * overlap as f64)
            };
            let weights: Option<Vec<f64>> = running.iter().map(by_rate).collect();
            let weights = weights
                .filter(|it| it.iter().sum::<f64>() > 0.0)
                .unwrap_or_else(|| running.iter().map(|it| it.1 as f64).collect());
            let total: f64 = weights.iter().sum();
            for (&(index, overlap), weight) in running.iter().zip(weights) {
                let part =
                    if metrics[metric] == Accumulation::Ratio { 1.0 } else { weight / total };
                shared[index].amounts[metric] += part * amount(metric, value, length, overlap);
            }
        }
    });
    let combine = |(alone, shared): (Alone, Alone)| {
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

    fn samples(values: &[f32]) -> Samples {
        Samples {
            start: 100,
            lengths: vec![10; values.len()],
            values: values.into(),
            ..Samples::default()
        }
    }

    fn work(spans: &[(u64, u64)]) -> Vec<Work> {
        let mut work: Vec<Work> = spans
            .iter()
            .map(|&(start, duration)| Work {
                time: Interval { start, duration },
                class: Some(duration as i64 % 3),
            })
            .collect();
        work.sort_by_key(|it| it.time.start);
        work
    }

    proptest! {
        #[test]
        fn nothing_is_lost_or_counted_twice(
            values in prop::collection::vec((0..1000_u16).prop_map(f32::from), 0..40),
            spans in prop::collection::vec((50..550_u64, 0..80_u64), 0..25),
        ) {
            let (samples, work) = (samples(&values), work(&spans));
            let is_busy = |start: u64| work.iter().any(
                |it| it.time.duration > 0 && it.time.start < start + 10 && it.time.end() > start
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
            prop_assert!((integral - 10.0 * busy).abs() < 1e-5);
            for (share, Work { time, .. }) in counts.iter().zip(&work) {
                let end = 100 + 10 * values.len() as u64;
                prop_assert_eq!(
                    share.covered, time.end().min(end).saturating_sub(time.start.max(100))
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
}

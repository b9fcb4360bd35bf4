//! GPU time and sampled counters, added up by site and shape.

use crate::plan::DURATION;
use crate::sharing::Accumulation;
use crate::store::spans::WorkTotal;
use crate::trace::values::{Reading, Value, Values};
use crate::trace::{Trace, Work, WorkKind};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// A sum has a counter only if kernels with this share of its time have clean samples.
const LEAST_COVERED: f64 = 0.75;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub count: u64,
    /// In nanoseconds.
    pub time: f64,
}

impl Amount {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
    }

    pub fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.time / self.count as f64)
    }
}

/// A sampled metric over some time. A rate or a ratio is weighted by that time.
#[derive(Clone, Copy, Default)]
struct Counter {
    amount: f64,
    shared: f64,
    time: f64,
}

impl Counter {
    fn add(&mut self, other: Self) {
        *self = Self {
            amount: self.amount + other.amount,
            shared: self.shared + other.shared,
            time: self.time + other.time,
        };
    }

    fn stretched(self, time: f64) -> Self {
        Self {
            amount: self.amount * time / self.time,
            shared: self.shared * time / self.time,
            time,
        }
    }
}

#[derive(Clone, Default)]
pub struct Sum {
    pub all: Amount,
    /// Without the warm-up.
    pub steady: Amount,
    /// Some of the time stands in for launches that gpucount disturbed, or did not trace.
    pub is_estimate: bool,
    /// The part of `all` that is no copy.
    kernel_time: f64,
    counters: Vec<Counter>,
}

impl Sum {
    pub fn add(&mut self, other: &Self) {
        self.all.add(other.all);
        self.steady.add(other.steady);
        self.is_estimate |= other.is_estimate;
        self.kernel_time += other.kernel_time;
        self.counters.resize(self.counters.len().max(other.counters.len()), Counter::default());
        self.counters.iter_mut().zip(&other.counters).for_each(|(own, &other)| own.add(other));
    }

    /// The duration or a sampled metric, with counts divided by `launches`.
    pub fn value(&self, trace: &Trace, name: &str, launches: f64) -> Option<Value> {
        let number = |number| Value::new(Reading::Number(number), Vec::new());
        if name == DURATION {
            return Some(Value {
                estimate: self.is_estimate,
                ..number(self.kernel_time / launches)
            });
        }
        let (metric, pass) = trace.sampled_index(name)?;
        if trace.info.is_stretched {
            return Some(Value::missing(crate::store::PREEMPTED));
        }
        let is_covered =
            |it: &&Counter| it.time > 0.0 && it.time >= LEAST_COVERED * self.kernel_time;
        let Some(counter) = self.counters.get(metric).filter(is_covered) else {
            return Some(
                trace.why_unsampled(pass, "too few of its launches had samples to themselves"),
            );
        };
        let scale = if Accumulation::of(name) == Accumulation::Count {
            self.kernel_time / launches
        } else {
            1.0
        };
        let shared = Some(if counter.amount > 0.0 { counter.shared / counter.amount } else { 0.0 });
        Some(Value { estimate: true, shared, ..number(counter.amount / counter.time * scale) })
    }

    /// The sampled counters of all its launches together.
    pub fn totals<'a>(&'a self, trace: &'a Trace) -> Values<'a> {
        let mut facts = crate::catalog::facts::Facts::default();
        facts.shape.device = trace.info.selection.devices.first().copied().unwrap_or(0);
        Values::new(
            trace.layout,
            move |name| self.value(trace, name, 1.0).or_else(|| trace.fact(&facts, name)),
            |_| false,
        )
    }
}

impl<'a> FromIterator<&'a SiteTotal> for Sum {
    fn from_iter<Totals: IntoIterator<Item = &'a SiteTotal>>(site_totals: Totals) -> Self {
        let mut sum = Self::default();
        site_totals.into_iter().for_each(|total| sum.add(&total.sum));
        sum
    }
}

/// The work of one kind that one site launched.
pub struct SiteTotal {
    pub site: Option<u32>,
    pub what: WorkKind,
    pub sum: Sum,
}

/// Starts and ends, in order and apart.
pub struct Intervals(pub Vec<(i64, i64)>);

impl Intervals {
    pub fn of_work(work: &[Work]) -> Self {
        Self(Vec::new()).with(work.iter().map(|it| (it.start, it.end())))
    }

    /// These and some more.
    pub fn with(&self, more: impl Iterator<Item = (i64, i64)>) -> Self {
        let mut all = Vec::from_iter(self.0.iter().copied().chain(more.filter(|it| it.0 < it.1)));
        all.sort_unstable();
        all.dedup_by(|next, last| {
            next.0 <= last.1 && {
                last.1 = last.1.max(next.1);
                true
            }
        });
        Self(all)
    }

    /// How much of a time they take.
    pub fn within(&self, start: i64, end: i64) -> i64 {
        let from = &self.0[self.0.partition_point(|it| it.1 <= start)..];
        from.iter().take_while(|it| it.0 < end).map(|it| it.1.min(end) - it.0.max(start)).sum()
    }

    /// The rest of that time.
    pub fn outside(&self, start: i64, end: i64) -> i64 {
        if end > start { end.saturating_sub(start) - self.within(start, end) } else { 0 }
    }
}

/// By whether the work is steady, and then by whether it was disturbed.
type Amounts = [[Amount; 2]; 2];

pub struct Tally {
    /// When gpucount held the program up.
    pub disturbances: Intervals,
    site_totals: BTreeMap<(WorkKind, Option<u32>), Amounts>,
    /// The launches of quiet steps, by whether they are steady.
    quiet: HashMap<(WorkKind, Option<u32>), [f64; 2]>,
}

fn add_to<Key: Hash + Eq>(
    sums: &mut HashMap<(Key, usize), Counter>,
    key: Key,
    metric: usize,
    counter: Counter,
) {
    sums.entry((key, metric)).or_default().add(counter);
}

impl Tally {
    pub fn new(disturbances: Vec<(i64, i64)>) -> Self {
        let (site_totals, quiet) = Default::default();
        Self { disturbances: Intervals(disturbances), site_totals, quiet }
    }

    pub fn add(&mut self, work: &Work, is_steady: bool) {
        let disturbed = self.disturbances.within(work.start, work.end()) > 0;
        let amounts = self.site_totals.entry((work.what, work.site)).or_default();
        amounts[usize::from(is_steady)][usize::from(disturbed)]
            .add(Amount { count: 1, time: work.duration as f64 });
    }

    /// Adds launches like one that has been added.
    pub fn add_quiet(&mut self, work: &Work, is_steady: bool, count: f64) {
        self.quiet.entry((work.what, work.site)).or_default()[usize::from(is_steady)] += count;
    }

    /// For a run that nothing disturbed, and that has no warm-up.
    pub fn add_total(&mut self, WorkTotal { what, site, count, time }: WorkTotal) {
        let [_, [steady, _]] = self.site_totals.entry((what, site)).or_default();
        steady.add(Amount { count: count as u64, time: time as f64 });
    }

    /// A launch that was disturbed, or has no clean samples, takes after the most similar ones:
    /// those of its site and shape, else of its shape, and for counters else of its kernel.
    pub fn finish(self, trace: &Trace) -> Result<Vec<SiteTotal>> {
        let (mut of_site, mut of_shape, mut of_kernel) = Default::default();
        for sum in trace.report.sample_sums()? {
            let (what, counter) = (
                WorkKind::Kernel(sum.shape),
                Counter { amount: sum.amount, shared: sum.shared, time: sum.time },
            );
            add_to(&mut of_site, (what, sum.site), sum.metric, counter);
            add_to(&mut of_shape, what, sum.metric, counter);
            add_to(&mut of_kernel, super::kernel_name(trace, what), sum.metric, counter);
        }
        let undisturbed = |[[early, _], [late, _]]: Amounts| Amount {
            count: early.count + late.count,
            time: early.time + late.time,
        };
        // A replayed launch has a shape of its own, with the same kernel and grid as the traced
        // one.
        let likeness = |what| match what {
            WorkKind::Kernel(shape) => trace
                .shape(shape.into())
                .map(|(kernel, facts)| (&kernel.mangled, facts.shape.grid, facts.shape.block)),
            WorkKind::Copy { .. } => None,
        };
        let (mut by_site, mut by_shape): (HashMap<_, Amount>, HashMap<_, Amount>) =
            Default::default();
        for (&(what, site), &amounts) in &self.site_totals {
            if let Some(like) = likeness(what) {
                by_site.entry((like, site)).or_default().add(undisturbed(amounts));
                by_shape.entry(like).or_default().add(undisturbed(amounts));
            }
        }
        let metrics = trace.info.sampled.metrics().count();
        let mut left_over = 0.0;
        let total = |((what, site), amounts): ((WorkKind, Option<u32>), Amounts)| {
            let usual = likeness(what)
                .and_then(|like| by_site[&(like, site)].mean().or(by_shape[&like].mean()));
            let [mut all, mut steady] = amounts.map(|[mut undisturbed, disturbed]| {
                undisturbed.add(Amount {
                    time: usual.map_or(disturbed.time, |mean| mean * disturbed.count as f64),
                    ..disturbed
                });
                undisturbed
            });
            let quiet = self.quiet.get(&(what, site)).copied().unwrap_or_default();
            for (amount, count) in [&mut all, &mut steady].into_iter().zip(quiet) {
                // What rounding takes from one site goes to the next.
                let whole = (count + left_over).round().max(0.0) * f64::from(count > 0.0);
                left_over += count - whole;
                amount.add(Amount {
                    count: whole as u64,
                    time: count * amount.mean().unwrap_or(0.0),
                });
            }
            all.add(steady);
            let mut sum = Sum {
                all,
                steady,
                is_estimate: undisturbed(amounts).count < all.count,
                ..Sum::default()
            };
            if let Some(kernel) = super::kernel_name(trace, what) {
                let counter = |metric| {
                    let nearest = of_site
                        .get(&((what, site), metric))
                        .or(of_shape.get(&(what, metric)))
                        .or(of_kernel.get(&(Some(kernel), metric)));
                    nearest.map(|it| it.stretched(all.time)).unwrap_or_default()
                };
                (sum.kernel_time, sum.counters) = (all.time, (0..metrics).map(counter).collect());
            }
            SiteTotal { site, what, sum }
        };
        Ok(self.site_totals.into_iter().map(total).collect())
    }
}

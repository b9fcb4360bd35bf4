//! The launches of each kernel taken together. In multiplex mode, the samples of each shape.
//!
//! A count is the mean over launches. A rate or ratio is evaluated from their summed counters, and
//! a formula from those results, so that no ratio is ever averaged.

use super::values::{Reading, Value, Values};
use super::{Launch, Trace, disagree};
use crate::plan::DURATION;
use crate::store::launches::SummedValues;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

/// Multiplex samples are taken to differ when a count of instructions varies by more than this.
const SAME_WORK: f64 = 0.005;
/// Or when a share of a peak varies by more than this many points.
const SAME_POINTS: f64 = 5.0;

#[derive(Clone, Default)]
struct Spread {
    count: u64,
    mean: f64,
    squares: f64,
    low: f64,
    high: f64,
    passes: BTreeSet<u32>,
    doubtful: bool,
    /// What the first launch that has no number gave instead.
    other: Option<Value>,
}

impl Spread {
    fn add(&mut self, number: f64) {
        self.count += 1;
        let step = number - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (number - self.mean);
        (self.low, self.high) = if self.count == 1 {
            (number, number)
        } else {
            (self.low.min(number), self.high.max(number))
        };
    }

    fn deviation(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }
}

/// A shape, context, stream, and the passes that it has.
type LaunchKind = (i64, u32, u32, usize);

pub struct Group {
    pub first: Launch,
    /// How often it was launched, which in multiplex mode is more than was measured.
    pub count: u64,
    /// GPU time in nanoseconds: the mean duration times the count.
    pub time: Option<f64>,
    /// `time` is worked out from the durations of only some launches.
    pub time_is_estimate: bool,
    pub same_shape: bool,
    pub cautions: BTreeSet<String>,
    /// Its samples seem to do different work.
    pub mixed: bool,
    /// One for each metric of the plan, and then for the other names.
    spreads: Vec<Spread>,
    places: Rc<HashMap<String, usize>>,
    /// For each kind of launch seen, the values that depend only on its shape, by place.
    seen: HashMap<LaunchKind, Vec<(usize, f64)>>,
    durations: Spread,
    /// For each metric, its value in the largest sum of launches that has it.
    totals: HashMap<usize, (u64, Option<f64>)>,
}

fn is_count(metric: &str) -> bool {
    [".sum", ".avg", ".min", ".max"].iter().any(|rollup| metric.ends_with(rollup))
}

impl Trace<'_> {
    /// Most GPU time first.
    pub fn groups(&self) -> Result<Vec<Group>> {
        self.groups_with(false)
    }

    /// With `deviations`, each formula is worked out for every launch, which is ten times slower.
    pub fn groups_with(&self, deviations: bool) -> Result<Vec<Group>> {
        let (layout, plan) = (&self.layout, &self.plan);
        let mut names: BTreeSet<&str> = layout
            .keys()
            .into_iter()
            .chain(layout.rules.iter().flat_map(|rule| rule.names()))
            .collect();
        names.extend(layout.definitions.iter().flat_map(|(name, definition)| {
            definition.body.names().into_iter().chain([name.as_str()])
        }));
        names.insert(DURATION);
        let metrics: Vec<&str> = plan.metrics.iter().map(|metric| metric.name.as_str()).collect();
        let others = names.into_iter().filter(|name| !metrics.contains(name));
        let names: Vec<&str> = metrics.iter().copied().chain(others).collect();
        let mut places: HashMap<String, usize> =
            names.iter().map(|&name| name.into()).zip(0..).collect();
        // Formulas have their names in lower case.
        places.extend(metrics.iter().map(|name| name.to_lowercase()).zip(0..));
        let places = Rc::new(places);
        let mut groups: BTreeMap<i64, Group> = BTreeMap::new();
        self.each_measured(|launch| {
            let subject = if self.pools_launches() { launch.shape_id } else { launch.kernel.id };
            let group = groups.entry(subject).or_insert_with(|| Group {
                first: launch.clone(),
                count: 0,
                time: None,
                time_is_estimate: false,
                same_shape: true,
                cautions: BTreeSet::new(),
                mixed: false,
                spreads: vec![Spread::default(); names.len()],
                places: places.clone(),
                seen: HashMap::new(),
                durations: Spread::default(),
                totals: HashMap::new(),
            });
            group.add(self, &launch, &names, deviations);
            Ok(())
        })?;
        for SummedValues { subject, launches, values } in self.report.summed_values()? {
            if let Some(group) = groups.get_mut(&subject) {
                group
                    .totals
                    .extend(values.into_iter().map(|(metric, it)| (metric, (launches, it))));
            }
        }
        for (shape, count) in self.report.shape_counts()? {
            groups.entry(shape).and_modify(|group| group.count = group.count.max(count as u64));
        }
        let mut groups: Vec<Group> = groups.into_values().collect();
        for group in &mut groups {
            group.finish(&names, self.pools_launches());
            if self.is_partial(group) {
                group.cautions.insert("some values are from only part of its launches".into());
            }
        }
        groups.sort_by(|a, b| {
            b.time
                .unwrap_or(0.0)
                .total_cmp(&a.time.unwrap_or(0.0))
                .then(a.first.id.cmp(&b.first.id))
        });
        Ok(groups)
    }

    /// How many launches a value is from, where the group's other launches lack it.
    pub fn part_of(&self, group: &Group, value: &Value) -> Option<u64> {
        value.samples.filter(|&samples| {
            value.is_present() && samples < group.count && !self.pools_launches()
        })
    }

    /// Whether any value that the report shows is from only some of the group's launches.
    pub fn is_partial(&self, group: &Group) -> bool {
        let values = self.group_values(group);
        self.layout.keys().iter().any(|key| self.part_of(group, &values.get(key)).is_some())
    }

    pub fn group_values<'b>(&'b self, group: &'b Group) -> Values<'b> {
        Values::new(self.layout, |name| self.group_value(group, name), |_| false)
    }

    /// `None` for a formula, which is worked out from the others.
    pub fn group_value(&self, group: &Group, name: &str) -> Option<Value> {
        let spread = &group.spreads[*group.places.get(name)?];
        let metric = self.metric_index(name);
        // A formula over counters is worked out from the group's values, not averaged.
        if self.layout.definitions.contains_key(name)
            && (!spread.passes.is_empty() || spread.count == 0)
        {
            return None;
        }
        let (number, samples) =
            match metric.filter(|_| !is_count(name)).map(|metric| group.totals.get(&metric)) {
                _ if spread.count == 0 => return spread.other.clone(),
                _ if spread.count == 1 => (spread.mean, 1),
                None => (spread.mean, spread.count),
                Some(Some(&(launches, total))) => (total.unwrap_or(f64::NAN), launches),
                Some(None) => {
                    return Some(Value::missing(
                        "the launches' counters were not summed; see each launch",
                    ));
                }
            };
        let value = Value::new(Reading::Number(number), spread.passes.iter().copied().collect());
        let measured = metric.is_some() || spread.low != spread.high;
        Some(Value {
            doubtful: spread.doubtful,
            samples: measured.then_some(samples),
            deviation: spread.deviation().filter(|_| measured),
            estimate: self.pools_launches() && !value.passes.is_empty(),
            ..value
        })
    }
}

impl Group {
    fn add(&mut self, trace: &Trace, launch: &Launch, names: &[&str], deviations: bool) {
        self.count += 1;
        self.same_shape &= launch.shape_id == self.first.shape_id;
        self.cautions.extend(launch.cautions.iter().cloned());
        if launch.disagreement().is_some() {
            self.cautions
                .insert("the duration of some launches differs much between their passes".into());
        }
        let measured = launch.passes.iter().filter_map(|pass| pass.duration);
        let stored = |metric: usize| {
            launch.covers[metric].as_ref().zip(launch.stored[metric].filter(|it| it.is_finite()))
        };
        let own = trace
            .metric_index(DURATION)
            .and_then(stored)
            .map(|it| it.1)
            .or(launch.duration.map(|time| time as f64));
        match trace.pools_launches() {
            true if measured.clone().next().is_some() => {
                measured.for_each(|time| self.durations.add(time))
            }
            _ => own.into_iter().for_each(|time| self.durations.add(time)),
        }
        let kind = (
            launch.shape_id,
            launch.facts.context,
            launch.facts.stream,
            Rc::as_ptr(&launch.covers) as usize,
        );
        let is_usual = !deviations
            && (0..launch.stored.len())
                .all(|metric| self.spreads[metric].count > 0 || stored(metric).is_none());
        if let Some(fixed) = self.seen.get(&kind).filter(|_| is_usual) {
            let disagrees = launch.disagreement().is_some();
            fixed.iter().for_each(|&(place, number)| self.spreads[place].add(number));
            for (metric, spread) in self.spreads.iter_mut().enumerate().take(launch.stored.len()) {
                let Some((passes, number)) = stored(metric) else { continue };
                spread.add(number);
                spread.doubtful |= disagrees && passes.len() > 1 && launch.disagree_among(passes);
            }
            return;
        }
        let (values, mut fixed) = (trace.values(launch), Vec::new());
        for (place, (name, spread)) in names.iter().zip(&mut self.spreads).enumerate() {
            let value = values.get(name);
            match value.number() {
                Some(number) => {
                    spread.add(number);
                    fixed.extend(value.passes.is_empty().then_some((place, number)));
                    spread.passes.extend(value.passes);
                    spread.doubtful |= value.doubtful;
                }
                None => drop(spread.other.get_or_insert(value)),
            }
        }
        self.seen.insert(kind, fixed);
    }

    fn finish(&mut self, names: &[&str], multiplex: bool) {
        self.time = (self.durations.count > 0).then_some(self.durations.mean * self.count as f64);
        self.time_is_estimate = multiplex || self.durations.count != self.count;
        let counts_vary = |(name, spread): (&&str, &Spread)| {
            let range = spread.high - spread.low;
            name.contains("inst_executed") && is_count(name) && range > SAME_WORK * spread.high
                || name.contains("pct_of_peak") && range > SAME_POINTS
        };
        if multiplex
            && (names.iter().zip(&self.spreads).any(counts_vary)
                || disagree([self.durations.low, self.durations.high].into_iter()).is_some())
        {
            self.cautions.insert(
                "its samples differ in duration, instructions or throughput, so its launches may \
                 do different work"
                    .into(),
            );
        }
        self.mixed = multiplex && !self.cautions.is_empty();
    }

    /// The standard deviation of a value over the launches. Formulas have one after `groups_with`.
    pub fn deviation(&self, name: &str) -> Option<f64> {
        self.spreads[*self.places.get(name)?].deviation()
    }
}

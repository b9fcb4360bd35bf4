//! The launches of each kernel taken together, whether they were replayed, traced or both.

use super::Program;
use super::tally::{Amount, Sum};
use crate::catalog::facts::Facts;
use crate::plan::DURATION;
use crate::trace::groups::Group;
use crate::trace::values::{Value, Values};
use crate::trace::{Kernel, Trace, WorkKind};
use anyhow::Result;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The throughputs of SpeedOfLight, each with the sampler's estimate of it.
const ESTIMATES: [(&str, &str); 5] = [
    ("sm__throughput", "sampled_compute_throughput"),
    ("gpu__compute_memory_throughput", "sampled_memory_throughput"),
    ("gpu__dram_throughput", "sampled_dram_throughput"),
    ("l1tex__throughput", "sampled_l1_throughput"),
    ("lts__throughput", "sampled_l2_throughput"),
];

/// In multiplex mode, each shape of a kernel has its own.
pub struct KernelTotal {
    pub kernel: Rc<Kernel>,
    /// Of its costliest shape, or else of its first launch.
    pub facts: Facts,
    pub same_shape: bool,
    pub count: u64,
    /// In nanoseconds.
    pub time: Option<f64>,
    /// The time is worked out without the duration of some launch.
    pub time_is_estimate: bool,
    /// Without the warm-up, which only an overview has.
    pub steady: Amount,
    /// In a run that traced every launch: their times and sampled counters.
    pub sum: Option<Sum>,
    /// The launches that replay tried.
    pub group: Option<Group>,
}

impl From<Group> for KernelTotal {
    fn from(group: Group) -> Self {
        Self {
            kernel: group.first.kernel.clone(),
            facts: group.first.facts,
            same_shape: group.same_shape,
            count: group.count,
            time: group.time,
            time_is_estimate: group.time_is_estimate,
            steady: Amount { count: group.count, time: group.time.unwrap_or(0.0) },
            sum: None,
            group: Some(group),
        }
    }
}

impl KernelTotal {
    pub fn cautions(&self) -> Vec<&String> {
        self.group.iter().flat_map(|group| &group.cautions).collect()
    }

    /// Replay has given it values.
    pub fn is_replayed(&self, trace: &Trace) -> bool {
        let mut counted = trace.plan.metrics.iter().filter(|metric| metric.name != DURATION);
        self.group.as_ref().is_some_and(|group| {
            counted.any(|it| trace.group_value(group, &it.name).is_some_and(|it| it.is_present()))
        })
    }

    /// Counts are means over its launches.
    pub fn values<'a>(&'a self, trace: &'a Trace) -> Values<'a> {
        let given = move |name: &str| match &self.sum {
            Some(sum) => self.traced_value(trace, sum, name),
            None => trace.group_value(self.group.as_ref()?, name),
        };
        Values::new(trace.layout, given, |_| false)
    }

    /// A throughput comes from the sampler where it can, since that sees all the kernel's shapes,
    /// with the caches as the program leaves them.
    fn traced_value(&self, trace: &Trace, sum: &Sum, name: &str) -> Option<Value> {
        let replayed =
            || Some(Value { estimate: true, ..trace.group_value(self.group.as_ref()?, name)? });
        let unreplayed = || Value::missing("none of its launches was replayed");
        estimate(trace, sum, name)
            .filter(|it| it.is_present() || !self.is_replayed(trace))
            .or_else(|| sum.value(trace, name, self.count as f64))
            .or_else(|| trace.metric_index(name).map(|_| replayed().unwrap_or_else(unreplayed)))
            .or_else(|| trace.fact(&self.facts, name))
            .or_else(|| (!trace.report.has_plan() && name.contains("__")).then(unreplayed))
    }
}

fn estimate(trace: &Trace, sum: &Sum, metric: &str) -> Option<Value> {
    let base = metric.strip_suffix(".avg.pct_of_peak_sustained_elapsed")?;
    let (_, name) = ESTIMATES.into_iter().find(|&(throughput, _)| throughput == base)?;
    trace.layout.definitions.contains_key(name).then(|| sum.totals(trace).get(name))
}

impl Program<'_> {
    /// Most steady time first.
    pub fn kernels(&self) -> Result<Vec<KernelTotal>> {
        let mut by_name: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for total in &self.site_totals {
            if let WorkKind::Kernel(shape) = total.what
                && let Some((kernel, facts)) = self.trace.shape(shape.into())
            {
                by_name.entry(&kernel.mangled).or_default().push((kernel, facts, total));
            }
        }
        let mut kernels = BTreeMap::new();
        for (name, parts) in by_name {
            let sum: Sum = parts.iter().map(|&(.., total)| total).collect();
            let time = |index: usize| parts[index].2.sum.all.time;
            let costliest = (0..parts.len()).rev().max_by(|&a, &b| time(a).total_cmp(&time(b)));
            let (kernel, facts) = (parts[0].0.clone(), parts[costliest.unwrap_or(0)].1);
            let size = |facts: &Facts| (facts.shape.grid, facts.shape.block);
            let total = KernelTotal {
                kernel,
                facts,
                same_shape: parts.iter().all(|(_, other, _)| size(other) == size(&facts)),
                count: sum.all.count,
                time: Some(sum.all.time.round()),
                time_is_estimate: sum.is_estimate,
                steady: sum.steady,
                sum: Some(sum),
                group: None,
            };
            kernels.insert(name, total);
        }
        for group in self.trace.groups()? {
            let total = kernels.get_mut(group.first.kernel.mangled.as_str());
            if let Some(total) = total.filter(|total| !total.is_replayed(self.trace)) {
                total.group = Some(group);
            }
        }
        let mut kernels = Vec::from_iter(kernels.into_values());
        let times = |it: &KernelTotal| (it.steady.time, it.time);
        kernels
            .sort_by(|a, b| times(b).partial_cmp(&times(a)).unwrap_or(std::cmp::Ordering::Equal));
        Ok(kernels)
    }
}

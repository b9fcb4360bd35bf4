//! Each kernel of a traced run, with its sampled values and those of its replayed launches.

use super::Program;
use super::tally::Sum;
use crate::catalog::facts::Facts;
use crate::plan::DURATION;
use crate::report::events::WorkKind;
use crate::report::summary::Group;
use crate::report::values::{Value, Values};
use crate::report::view::{Kernel, View};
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

pub struct KernelTotal {
    pub kernel: Rc<Kernel>,
    /// Of its costliest shape.
    pub facts: Facts,
    pub same_shape: bool,
    pub sum: Sum,
    /// The launches that replay tried.
    pub replayed: Option<Group>,
    /// Replay has given it values.
    pub is_replayed: bool,
}

impl KernelTotal {
    fn estimate(&self, view: &View, metric: &str) -> Option<Value> {
        let base = metric.strip_suffix(".avg.pct_of_peak_sustained_elapsed")?;
        let (_, name) = ESTIMATES.into_iter().find(|&(throughput, _)| throughput == base)?;
        let is_sampled = view.report.layout.definitions.contains_key(name);
        is_sampled.then(|| self.sum.totals(view).get(name))
    }

    /// Counts are means over its launches. A throughput comes from the sampler where it can, since
    /// that sees all the kernel's shapes, with the caches as the program leaves them.
    pub fn values<'a>(&'a self, view: &'a View) -> Values<'a> {
        let given = |name: &str| {
            let replayed = || {
                Some(Value { estimate: true, ..view.group_value(self.replayed.as_ref()?, name)? })
            };
            let unreplayed = || Value::missing("none of its launches was replayed");
            if let Some(estimate) =
                self.estimate(view, name).filter(|it| it.is_present() || !self.is_replayed)
            {
                return Some(estimate);
            }
            self.sum
                .value(view, name, self.sum.all.count as f64)
                .or_else(|| view.metric_index(name).map(|_| replayed().unwrap_or_else(unreplayed)))
                .or_else(|| view.fact(&self.facts, name))
                .or_else(|| (!view.report.has_plan() && name.contains("__")).then(unreplayed))
        };
        Values::new(&view.report.layout, given, |_| false)
    }
}

impl Program<'_> {
    /// Most steady time first.
    pub fn kernels(&self) -> Result<Vec<KernelTotal>> {
        let view = self.view;
        let mut kernels: BTreeMap<&str, (f64, KernelTotal)> = BTreeMap::new();
        for at_site in &self.site_totals {
            let WorkKind::Kernel(shape) = at_site.what else { continue };
            let Some((kernel, facts)) = view.shape(shape.into()) else { continue };
            let new = || KernelTotal {
                kernel: kernel.clone(),
                facts,
                same_shape: true,
                sum: Sum::default(),
                replayed: None,
                is_replayed: false,
            };
            let (most, total) = kernels.entry(&kernel.mangled).or_insert_with(|| (0.0, new()));
            total.same_shape &= (facts.shape.grid, facts.shape.block)
                == (total.facts.shape.grid, total.facts.shape.block);
            total.sum.add(&at_site.sum);
            if at_site.sum.all.time > *most {
                (*most, total.facts) = (at_site.sum.all.time, facts);
            }
        }
        for group in view.groups()? {
            if let Some((_, total)) =
                kernels.get_mut(group.first.kernel.mangled.as_str()).filter(|it| !it.1.is_replayed)
            {
                let mut counted =
                    view.report.plan.metrics.iter().filter(|metric| metric.name != DURATION);
                total.is_replayed = counted.any(|metric| {
                    view.group_value(&group, &metric.name).is_some_and(|it| it.is_present())
                });
                total.replayed = Some(group);
            }
        }
        let mut kernels: Vec<KernelTotal> = kernels.into_values().map(|it| it.1).collect();
        kernels.sort_by(|a, b| {
            b.sum
                .steady
                .time
                .total_cmp(&a.sum.steady.time)
                .then(b.sum.all.time.total_cmp(&a.sum.all.time))
        });
        Ok(kernels)
    }
}

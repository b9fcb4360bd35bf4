//! Each kernel of a traced run, with its sampled values and those of its replayed launches.

use super::Program;
use super::tally::Sum;
use crate::catalog::facts::Facts;
use crate::plan::DURATION;
use crate::report::events::What;
use crate::report::summary::Group;
use crate::report::values::{Value, Values};
use crate::report::view::{Kernel, View};
use anyhow::Result;
use std::collections::BTreeMap;
use std::rc::Rc;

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
    /// Counts are means over its launches.
    pub fn values<'a>(&'a self, view: &'a View) -> Values<'a> {
        let given = |name: &str| {
            let replayed = || {
                Some(Value { estimate: true, ..view.group_value(self.replayed.as_ref()?, name)? })
            };
            let unreplayed = || Value::missing("none of its launches was replayed");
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
        for cell in &self.cells {
            let What::Kernel(shape) = cell.what else { continue };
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
            total.sum.add(&cell.sum);
            if cell.sum.all.time > *most {
                (*most, total.facts) = (cell.sum.all.time, facts);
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

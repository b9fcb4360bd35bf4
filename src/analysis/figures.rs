//! The numbers that a diagnosis can ask for, about some of a step's launches or of its host work.

use super::Program;
use super::costs::{Cost, Costs};
use super::fusion::{self, Flow};
use super::tally::{SiteTotal, Sum};
use super::typical::{Task, TypicalStep};
use crate::trace::{Axis, CallKind, Site, WorkKind};
use std::collections::{BTreeSet, HashMap, HashSet};

pub const DRAM_BUSY: &str = "dram_busy";
pub const TENSOR_BUSY: &str =
    "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed";

/// Some launches, and some of the host's time. Both are for one step.
#[derive(Clone, Default)]
pub struct Part {
    pub tasks: Vec<usize>,
    pub host_time: f64,
    pub host_count: f64,
}

pub struct Figures<'a> {
    pub program: &'a Program<'a>,
    pub step: &'a TypicalStep,
    pub costs: &'a Costs,
    flows: Vec<Flow>,
    totals: HashMap<(WorkKind, Option<u32>), &'a SiteTotal>,
    /// The sizes that cross the bus in both directions.
    returning: HashSet<i64>,
    trains: bool,
}

impl<'a> Figures<'a> {
    pub fn new(program: &'a Program<'a>, step: &'a TypicalStep, costs: &'a Costs) -> Self {
        let sizes = |is_upload| {
            let transfers = step.tasks.iter().filter_map(|it| it.transfer);
            HashSet::<i64>::from_iter(
                transfers.filter(|it| it.is_upload == Some(is_upload)).map(|it| it.bytes),
            )
        };
        Self {
            program,
            step,
            costs,
            flows: fusion::flows(costs),
            totals: program.site_totals.iter().map(|it| ((it.what, it.site), it)).collect(),
            returning: &sizes(true) & &sizes(false),
            trains: step
                .tasks
                .iter()
                .any(|it| program.site(it.work.site).is_some_and(|it| it.is_backward())),
        }
    }

    fn tasks<'s>(&'s self, part: &'s Part) -> impl Iterator<Item = &'a Task> + Clone + 's {
        part.tasks.iter().map(|&it| &self.step.tasks[it])
    }

    /// `None` unless every launch has an operator with a model.
    fn operators(&self, part: &Part) -> Option<Vec<(&Cost, &Flow)>> {
        let indices = part
            .tasks
            .iter()
            .map(|&it| self.costs.of_task[it].filter(|&it| self.costs.all[it].kind.is_some()));
        let indices = indices.collect::<Option<BTreeSet<usize>>>().filter(|it| !it.is_empty())?;
        Some(indices.into_iter().map(|it| (&self.costs.all[it], &self.flows[it])).collect())
    }

    pub fn gpu_time(&self, part: &Part) -> f64 {
        self.tasks(part).map(|it| it.work.duration as f64).sum()
    }

    pub fn is_backward(&self, part: &Part) -> bool {
        self.tasks(part)
            .all(|it| self.program.site(it.work.site).is_some_and(|it| it.is_backward()))
    }

    fn is_compiled(&self, part: &Part) -> bool {
        let is_compiled =
            |site: &Site| site.along(Axis::Operator).any(|it| it.contains("CompiledFxGraph"));
        self.tasks(part).all(|it| self.program.site(it.work.site).is_some_and(is_compiled))
    }

    /// The sampled counters of the launches' sites, over the whole run.
    pub fn sum(&self, part: &Part) -> Sum {
        let keys = BTreeSet::from_iter(self.tasks(part).map(|it| (it.work.what, it.work.site)));
        keys.iter().filter_map(|key| self.totals.get(key).copied()).collect()
    }

    /// The figures that need shapes.
    fn of_operators(&self, part: &Part, name: &str) -> Option<f64> {
        let (operators, rates) = (self.operators(part)?, &self.costs.rates);
        let total = |of: &dyn Fn(&Cost, &Flow) -> Option<f64>| {
            operators.iter().map(|it| of(it.0, it.1)).sum::<Option<f64>>()
        };
        let time = total(&|it, _| Some(it.time))?;
        let fraction = |of: &dyn Fn(&Cost, &Flow) -> Option<f64>| Some(total(of)? / time);
        let in_half = |it: &Cost| match it.rate {
            "attention_float32" => it.floor_at(
                rates,
                super::costs::attention_rate(2, *it.inputs[0].shape.last()?),
                0.5,
            ),
            _ => it.floor_with_its_sizes(rates, "half", 0.5),
        };
        match name {
            "least" => fraction(&|it, _| it.floor(rates)),
            "possible" => fraction(&|it, _| it.floor(rates)).map(|it| 100.0 * it.min(1.0)),
            "least_in_tf32" => fraction(&|it, _| it.floor_with_its_sizes(rates, "tf32", 1.0)),
            // Autocast converts the inputs first, unless the kernels before them are compiled to.
            "least_in_half" if self.is_compiled(part) => fraction(&|it, _| in_half(it)),
            "least_in_half" => {
                fraction(&|it, _| Some(in_half(it)? + rates.time("memory", it.bytes * 0.75)?))
            }
            "least_fused" => fraction(&|it, flow| Some(flow.fused? * it.time)),
            "least_in_attention" => fraction(&|it, flow| Some(flow.attention? * it.time)),
            "casts_constant" => {
                fraction(&|it, flow| Some(f64::from(flow.casts_constant) * it.time))
            }
            "on_tables" => fraction(&|it, flow| Some(flow.on_tables * it.time)),
            "least_in_single" => fraction(&|it, _| {
                it.floor_with_its_sizes(rates, "tf32", 0.5).or(it.floor_at(rates, "float32", 0.5))
            }),
            "is_double" => Some(
                operators
                    .iter()
                    .all(|it| it.0.inputs.iter().any(|it| it.dtype == "float64"))
                    .into(),
            ),
            "flops" => Some(1e9 * total(&|it, _| Some(it.flops))? / time),
            "bandwidth" => Some(1e9 * total(&|it, _| Some(it.bytes))? / time),
            "element" => operators.iter().filter_map(|it| it.0.element()).max().map(|it| it as f64),
            "alignment" => operators.iter().map(|it| it.0.alignment()).min().map(|it| it as f64),
            "has_odd_size" => Some(operators.iter().any(|it| it.0.has_odd_size()).into()),
            "dram_excess" => {
                let (sum, trace) = (self.sum(part), self.program.trace);
                let [read, written] = ["dram__bytes_read.sum", "dram__bytes_write.sum"]
                    .map(|it| sum.totals(trace).get(it).number());
                Some((read? + written?) / sum.all.time * time / total(&|it, _| Some(it.bytes))?)
            }
            _ => None,
        }
    }

    /// One of `catalog::diagnoses::FIGURES`.
    pub fn get(&self, part: &Part, name: &str) -> Option<f64> {
        let (trace, has_tasks) = (self.program.trace, !part.tasks.is_empty());
        let (time, count) = if has_tasks {
            (self.gpu_time(part), part.tasks.len() as f64)
        } else {
            (part.host_time, part.host_count)
        };
        let counter = |key| has_tasks.then(|| self.sum(part).totals(trace).get(key).number())?;
        let transfers =
            || self.tasks(part).map(|it| it.transfer.filter(|it| it.is_upload.is_some()));
        match name {
            "time" => Some(time),
            "share" => Some(100.0 * time / self.step.time),
            "gpu_share" => Some(
                100.0 * time
                    / self.step.tasks.iter().map(|it| it.work.duration as f64).sum::<f64>(),
            ),
            "count" => Some(count),
            "mean" => Some(time / count),
            "launches" => Some(self.step.tasks.len() as f64),
            "waits" => {
                Some(self.step.calls.iter().filter(|it| it.kind == CallKind::Wait).count() as f64)
            }
            "idle" => self
                .program
                .phases
                .get(self.step.phase)
                .map(|it| 100.0 * (1.0 - it.step_gpu_time / it.step_time)),
            "steps" => Some(self.step.count),
            "is_rough" => Some(self.step.is_rough.into()),
            "trains" => Some(self.trains.into()),
            "has_shapes" => Some(self.operators(part).is_some().into()),
            "bytes" => transfers().map(|it| Some(it?.bytes as f64)).sum(),
            "returns" => Some(
                transfers()
                    .all(|it| it.is_some_and(|it| self.returning.contains(&it.bytes)))
                    .into(),
            ),
            "least_pinned" => Some(
                transfers()
                    .map(|it| self.costs.rates.time("bus", it?.bytes as f64))
                    .sum::<Option<f64>>()?
                    / time,
            ),
            "dram_busy" => counter(DRAM_BUSY),
            "tensor_busy" => counter(TENSOR_BUSY),
            "warps_busy" => counter("sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed"),
            "most_busy" => Some(
                counter("sampled_compute_throughput")?.max(counter("sampled_memory_throughput")?),
            ),
            "compute_capability" => {
                let (major, minor) = trace.devices.values().next()?.compute_capability()?;
                Some(10.0 * major as f64 + minor as f64)
            }
            _ => self.of_operators(part, name),
        }
    }
}

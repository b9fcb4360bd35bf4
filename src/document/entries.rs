//! A launch or a kernel with all its values, and the columns that sum kernels up.

use super::sampling;
use super::{Document, Finding, KernelTotal, Subject};
use crate::numbers::Number;
use crate::trace::Trace;
use crate::trace::values::{Reading, Values};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
pub const LIMIT: &str = "limiting_unit";
const OCCUPANCY: &str = "sm__warps_active.avg.pct_of_peak_sustained_active";

#[derive(Serialize)]
#[serde(untagged)]
pub enum Content<'a> {
    Number { value: Number, unit: &'a str },
    Text { value: String },
    Missing { value: (), reason: String },
}

#[derive(Serialize)]
pub struct Metric<'a> {
    #[serde(flatten)]
    pub content: Content<'a>,
    pub passes: Vec<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviation: Option<Number>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passes_disagree: bool,
}

pub type Metrics<'a> = BTreeMap<&'a str, Metric<'a>>;

impl<'a> Metric<'a> {
    pub fn new(trace: &'a Trace, values: &Values, key: &'a str) -> Self {
        let value = values.get(key);
        let (is_present, is_pooled) =
            (value.is_present(), trace.pools_launches() && !value.passes.is_empty());
        Self {
            content: match value.reading {
                Reading::Number(it) => Content::Number { value: Number(it), unit: trace.unit(key) },
                Reading::Text(value) => Content::Text { value },
                Reading::Missing(reason) => Content::Missing { value: (), reason },
            },
            passes: value.passes,
            estimate: is_present && (value.estimate || is_pooled),
            shared: value.shared.filter(|_| is_present).map(Number),
            samples: value.samples.filter(|_| is_present),
            deviation: value.deviation.filter(|_| is_present).map(Number),
            passes_disagree: is_present && value.doubtful,
        }
    }
}

pub fn metrics<'a>(trace: &'a Trace, values: &Values, keys: &[&'a str]) -> Metrics<'a> {
    keys.iter().map(|&key| (key, Metric::new(trace, values, key))).collect()
}

#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    identity: Option<Identity>,
    kernel: &'a str,
    label: String,
    mode: &'a str,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    #[serde(flatten)]
    extent: Extent<'a>,
    metrics: Metrics<'a>,
    findings: Vec<Finding>,
    cautions: Vec<&'a String>,
}

#[derive(Serialize)]
struct Identity {
    id: i64,
    process: u32,
    device: u32,
    context: u32,
    stream: u32,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Extent<'a> {
    Launch {
        passes_disagree: bool,
        plain_duration: Option<i64>,
    },
    Replayed {
        count: u64,
        time: Option<Number>,
        time_is_estimate: bool,
        mixed: bool,
    },
    Traced {
        count: u64,
        time: Option<Number>,
        time_is_estimate: bool,
        steady_count: u64,
        steady_time: Number,
        totals: Metrics<'a>,
    },
}

fn extent<'a>(trace: &'a Trace, subject: Subject) -> Extent<'a> {
    let total = match subject {
        Subject::Kernel(total) => total,
        Subject::Launch(launch) => {
            let passes_disagree = launch.disagreement().is_some();
            return Extent::Launch { passes_disagree, plain_duration: launch.duration };
        }
    };
    let &KernelTotal { count, time_is_estimate, steady, .. } = total;
    let time = total.time.map(Number);
    match &total.sum {
        Some(sum) => Extent::Traced {
            count,
            time,
            time_is_estimate,
            steady_count: steady.count,
            steady_time: Number(steady.time.round()),
            totals: metrics(trace, &sum.totals(trace), &sampling::keys(trace)),
        },
        None => {
            let mixed = total.group.as_ref().is_some_and(|group| group.mixed);
            Extent::Replayed { count, time, time_is_estimate, mixed }
        }
    }
}

/// Each kernel's share of some time, in percent.
pub struct Shares {
    /// In the order of the kernels.
    pub each: Vec<Option<f64>>,
    pub are_estimates: bool,
    /// What they are shares of.
    pub sentence: String,
}

impl Document<'_> {
    pub fn entry<'s>(&'s self, subject: Subject<'s>) -> Entry<'s> {
        let (trace, values) = (self.trace, subject.values(self.trace));
        let is_traced = matches!(subject, Subject::Kernel(total) if total.sum.is_some());
        let first = subject.first_launch().filter(|_| !is_traced);
        let (facts, same_shape, cautions) = match subject {
            Subject::Launch(launch) => (launch.facts, true, launch.cautions.iter().collect()),
            Subject::Kernel(total) => (total.facts, total.same_shape, total.cautions()),
        };
        let has_shape = same_shape && facts.shape.grid != [0; 3];
        let mut keys = trace.layout.keys();
        keys.retain(|key| subject.has_row(trace, key));
        Entry {
            identity: first.map(|launch| Identity {
                id: launch.id,
                process: launch.process.pid,
                device: facts.shape.device,
                context: facts.context,
                stream: facts.stream,
            }),
            kernel: &subject.kernel().name,
            label: self.name_of(subject.kernel()),
            mode: match (first, subject) {
                (Some(launch), _) => &launch.mode,
                (None, Subject::Kernel(total)) if total.is_replayed(trace) => "kernel",
                _ => "sampled",
            },
            grid: has_shape.then_some(facts.shape.grid),
            block: has_shape.then_some(facts.shape.block),
            extent: extent(trace, subject),
            metrics: metrics(trace, &values, &keys),
            findings: self.findings_of(subject, &values),
            cautions,
        }
    }

    /// The headings and keys of those usual columns of a table of kernels that the report has.
    pub fn headlines(&self) -> Vec<(&'static str, &'static str)> {
        let (keys, is_traced) = (self.trace.layout.keys(), self.program.is_some());
        let sampled = sampling::BUSY.into_iter().filter(|_| is_traced);
        let usual = [
            ("Compute", COMPUTE),
            ("Memory", MEMORY),
            ("Limited by", LIMIT),
            ("Occupancy", OCCUPANCY),
        ];
        sampled.chain(usual).filter(|(_, key)| keys.contains(key)).collect()
    }

    /// Its name, and in multiplex mode its shape.
    pub fn title_of(&self, total: &KernelTotal) -> String {
        let name = self.name_of(&total.kernel);
        let [grid, block] =
            [total.facts.shape.grid, total.facts.shape.block].map(crate::numbers::dimensions);
        if self.trace.pools_launches() { format!("{name} {grid}x{block}") } else { name }
    }

    pub fn shares(&self) -> Result<Shares> {
        let (info, kernels) = (self.trace.info, self.kernels()?);
        let of = |whole: f64| {
            let share = |it: &KernelTotal| it.time.map(|_| 100.0 * it.steady.time / whole.max(1.0));
            kernels.iter().map(share).collect()
        };
        let (each, are_estimates, whole) = match &self.program {
            Some(program) => {
                (of(program.total.steady.time), false, super::attribution::whole(program).into())
            }
            None if self.function.is_some() => {
                let whole = kernels.iter().map(|it| it.steady.time).sum();
                (of(whole), false, "the function's GPU time".into())
            }
            None if !self.timed.is_empty() => {
                let share = |it: &KernelTotal| Some(self.timed.get(&it.kernel.mangled)?.share);
                let whole = "the whole program's kernel time, in the timing run";
                (kernels.iter().map(share).collect(), false, whole.into())
            }
            None => {
                let is_all = info.is_whole() && info.selection.count.is_none();
                let whole = format!(
                    "{} launches' durations under measurement{}; `gpucount overview` gives the \
                     program's own",
                    if is_all { "the" } else { "only the selected" },
                    if info.cold_cache { ", with a cold cache" } else { "" }
                );
                let are_estimates = kernels.iter().any(|it| it.time_is_estimate);
                (of(kernels.iter().map(|it| it.steady.time).sum()), are_estimates, whole)
            }
        };
        Ok(Shares { each, are_estimates, sentence: format!("Shares are of {whole}.") })
    }
}

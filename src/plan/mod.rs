//! A plan: which raw counters each pass collects, and which passes each metric needs.

pub mod conflicts;

pub mod pack;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Collected in every pass that has room for it, so that passes can be compared.
pub const DURATION: &str = "gpu__time_duration.sum";

/// Who put the counters into passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    #[default]
    Packed,
    /// NVIDIA's library, from raw counters. CUPTI's replay runs with this.
    Library,
    /// CUPTI, from whole metrics. It does not say what is in each pass.
    Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub domain: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub counters: Vec<String>,
    /// The library can collect it alone in one pass.
    pub one_pass: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub chip: String,
    /// The version of CUPTI that confirmed it.
    pub library: String,
    pub schedule: Schedule,
    pub passes: Vec<Vec<Counter>>,
    /// Two more passes follow, for stall samples and executed instructions.
    pub source: bool,
    pub metrics: Vec<Metric>,
    /// The full names that each requested pattern or base name stands for.
    pub expansions: BTreeMap<String, Vec<String>>,
    /// Requested names that cannot be collected, and why.
    pub unavailable: BTreeMap<String, String>,
    /// No plan can have fewer counter passes.
    pub lower_bound: usize,
    /// How many the library's own schedule has.
    pub library_passes: usize,
}

impl Plan {
    pub fn counter_passes(&self) -> Vec<u32> {
        (1..=self.passes.len() as u32).collect()
    }

    /// The pass of stall samples, and that of executed instructions.
    pub fn source_passes(&self) -> Option<[u32; 2]> {
        self.source.then(|| [1, 2].map(|after| self.passes.len() as u32 + after))
    }

    pub fn all_passes(&self) -> Vec<u32> {
        self.counter_passes()
            .into_iter()
            .chain(self.source_passes().into_iter().flatten())
            .collect()
    }

    fn holds(&self, pass: u32, counter: &str) -> bool {
        let counters = self.passes.get((pass as usize).wrapping_sub(1));
        counters.is_some_and(|counters| counters.iter().any(|held| held.name == counter))
    }

    /// The passes, among the sorted `available`, that give the metric: one that has all its
    /// counters, or else the first holder of each. `None` if a counter is in none of them.
    pub fn cover(&self, metric: &Metric, available: &[u32]) -> Option<Vec<u32>> {
        if self.schedule == Schedule::Metrics {
            return Some(self.counter_passes())
                .filter(|all| all.iter().all(|pass| available.contains(pass)));
        }
        let passes =
            || available.iter().copied().filter(|&pass| pass as usize <= self.passes.len());
        if let Some(pass) =
            passes().find(|&pass| metric.counters.iter().all(|counter| self.holds(pass, counter)))
        {
            return Some(vec![pass]);
        }
        let first_holder = |counter: &String| passes().find(|&pass| self.holds(pass, counter));
        let mut cover: Vec<u32> =
            metric.counters.iter().map(first_holder).collect::<Option<_>>()?;
        cover.sort_unstable();
        cover.dedup();
        Some(cover).filter(|cover| !cover.is_empty())
    }

    /// The passes that the metric needs when none is dropped.
    pub fn needs(&self, metric: &Metric) -> Vec<u32> {
        self.cover(metric, &self.counter_passes()).unwrap_or_default()
    }

    /// Whether CUPTI patches kernels to count one of these passes. Only some plans have domains,
    /// and a plan file's passes may hold counters that no requested metric needs, so both are
    /// checked.
    pub fn patches_kernels(&self, passes: &[u32]) -> bool {
        const SASS_DOMAIN: u32 = 2;
        let by_domain = self.passes.iter().zip(1..).any(|(counters, pass)| {
            passes.contains(&pass) && counters.iter().any(|counter| counter.domain == SASS_DOMAIN)
        });
        let mut named = self.metrics.iter().filter(|metric| metric.name.contains("sass_"));
        by_domain || named.any(|metric| self.needs(metric).iter().any(|pass| passes.contains(pass)))
    }

    /// The names of the metrics that need each counter pass.
    pub fn dependents(&self) -> Vec<Vec<&str>> {
        let mut dependents = vec![Vec::new(); self.passes.len()];
        for metric in &self.metrics {
            for pass in self.needs(metric) {
                dependents[pass as usize - 1].push(metric.name.as_str());
            }
        }
        dependents
    }

    /// How many metrics that fit one pass are spread over several.
    pub fn split_metrics(&self) -> usize {
        self.metrics.iter().filter(|metric| metric.one_pass && self.needs(metric).len() > 1).count()
    }

    /// Whether passes collected with the two plans can be joined.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let names =
            |plan: &Self| plan.metrics.iter().map(|metric| metric.name.clone()).collect::<Vec<_>>();
        (&self.chip, self.schedule, &self.passes, self.source)
            == (&other.chip, other.schedule, &other.passes, other.source)
            && names(self) == names(other)
    }
}

/// Writes 1, 2, 3, 7 as `1-3,7`, the form that `--only-pass` reads.
pub fn pass_list(passes: &[u32]) -> String {
    let runs = passes.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// `pass 2`, or `passes 1-3`.
pub fn named_passes(passes: &[u32]) -> String {
    format!("{} {}", if passes.len() == 1 { "pass" } else { "passes" }, pass_list(passes))
}

/// The passes of the hardware sampler, which take turns over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampledPlan {
    /// No metric is in two of them, and none has its raw counters listed.
    pub passes: Vec<Vec<Metric>>,
    pub expansions: BTreeMap<String, Vec<String>>,
    pub unavailable: BTreeMap<String, String>,
}

impl SampledPlan {
    /// Each metric with its pass.
    pub fn metrics(&self) -> impl Iterator<Item = (&Metric, u32)> {
        self.passes
            .iter()
            .zip(1..)
            .flat_map(|(metrics, pass)| metrics.iter().map(move |metric| (metric, pass)))
    }
}

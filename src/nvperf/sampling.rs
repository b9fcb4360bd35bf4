//! Packs metrics into passes of the hardware sampler, which schedules only whole metrics.

use super::metrics::{Catalog, whole_passes};
use crate::config::{SamplingPass, SamplingPlan};
use crate::failure::usage;
use crate::nvidia::counter_config::Chip;
use crate::nvidia::metric_host::{MetricHost, Profiler};
use crate::plan::{DURATION, Metric, SampledPlan};
use anyhow::Result;
use petgraph::graph::{NodeIndex, UnGraph};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Every pair is checked.
const MOST_METRICS: usize = 100;

fn names<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> Vec<String> {
    metrics.into_iter().map(|metric| metric.name.clone()).collect()
}

fn fits<'a>(chip: Chip, metrics: impl IntoIterator<Item = &'a Metric>) -> bool {
    whole_passes(chip, Profiler::Sampler, &names(metrics)) == Some(1)
}

/// First fit, most conflicts first. The library confirms each pass, since slots can also run out.
fn pack(chip: Chip, metrics: Vec<Metric>) -> Vec<Vec<Metric>> {
    if fits(chip, &metrics) {
        return vec![metrics];
    }
    let pairs: Vec<(u32, u32)> =
        (0..metrics.len() as u32).flat_map(|a| (0..a).map(move |b| (a, b))).collect();
    let conflict = |&(a, b): &(u32, u32)| !fits(chip, [&metrics[a as usize], &metrics[b as usize]]);
    let conflicts =
        UnGraph::<(), ()>::from_edges(pairs.into_par_iter().filter(conflict).collect::<Vec<_>>());
    let mut order: Vec<usize> = (0..metrics.len()).collect();
    order.sort_by_key(|&index| {
        std::cmp::Reverse(conflicts.neighbors(NodeIndex::new(index)).count())
    });
    let mut passes: Vec<Vec<usize>> = Vec::new();
    for index in order {
        let takes = |pass: &&mut Vec<usize>| {
            pass.iter().all(|&other| {
                !conflicts.contains_edge(NodeIndex::new(index), NodeIndex::new(other))
            }) && fits(chip, pass.iter().chain([&index]).map(|&it| &metrics[it]))
        };
        match passes.iter_mut().find(takes) {
            Some(pass) => pass.push(index),
            None => passes.push(vec![index]),
        }
    }
    passes
        .into_iter()
        .map(|pass| pass.into_iter().map(|index| metrics[index].clone()).collect())
        .collect()
}

pub fn plan(chip: Chip, items: &[String]) -> Result<(SampledPlan, SamplingPlan)> {
    let (catalog, mut plan) =
        (Catalog::of(Profiler::Sampler, (chip, false))?, SampledPlan::default());
    let mut wanted = BTreeSet::new();
    // A launch's duration comes from its activity record.
    for item in items.iter().filter(|item| *item != DURATION) {
        match catalog.expand(item)? {
            Ok(full) => {
                wanted.extend(full.iter().cloned());
                plan.expansions.extend((full != [item.as_str()]).then(|| (item.clone(), full)));
            }
            Err(reason) => drop(plan.unavailable.insert(item.clone(), reason)),
        }
    }
    if wanted.len() > MOST_METRICS {
        return Err(usage(format!(
            "the request has {} sampling metrics, and the limit is {MOST_METRICS}",
            wanted.len()
        )));
    }
    let mut metrics = Vec::new();
    for name in wanted {
        match catalog.metric(&name) {
            Ok(metric) if fits(chip, [&metric]) => metrics.push(metric),
            Ok(_) => drop(plan.unavailable.insert(
                name.clone(),
                format!("{name} does not fit one pass of the sampler; replay can count it"),
            )),
            Err(reason) => drop(plan.unavailable.insert(name, reason)),
        }
    }
    // With link metrics among the others, the hardware has been seen to complete no sample at all.
    let (links, others): (Vec<_>, Vec<_>) = metrics
        .into_iter()
        .partition(|it| ["nvlrx__", "nvltx__", "pcie__"].iter().any(|unit| it.name.contains(unit)));
    plan.passes = [others, links]
        .into_iter()
        .filter(|it| !it.is_empty())
        .flat_map(|it| pack(chip, it))
        .collect();
    let switches = super::switches::names().find_map(|name| catalog.metric(&name).ok());
    let config = |pass: &Vec<Metric>| {
        let extra = switches.as_ref().filter(|extra| fits(chip, pass.iter().chain([*extra])));
        let metrics = names(pass.iter().chain(extra));
        let host = MetricHost::of(Profiler::Sampler, chip.cupti, chip.name, &[])?;
        Ok(SamplingPass {
            config: host.schedule(&metrics)?.0,
            metrics,
            counts_switches: extra.is_some(),
        })
    };
    let configs = plan.passes.iter().map(config).collect::<Result<_>>()?;
    Ok((plan, configs))
}

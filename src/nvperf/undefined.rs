//! Tells a ratio of 0 from 0/0, for which NVIDIA's evaluator also returns 0.
//!
//! The library does not give a ratio's operands. But where every raw counter of the ratio is also
//! part of some plain count, and all those counts are 0, so is its denominator.

use crate::nvidia::evaluator::{Evaluator, MetricRequest};
use crate::nvidia::metric_host::MetricKind;
use crate::plan::{Metric, Plan};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

/// By chip and metric.
static WITNESSES: Mutex<BTreeMap<(String, String), Vec<MetricRequest>>> =
    Mutex::new(BTreeMap::new());

/// Counts that together hold all of the metric's raw counters and no others, or else none.
fn witnesses(evaluator: &Evaluator, metric: &Metric) -> Result<Vec<MetricRequest>> {
    let [required, _] = evaluator.dependencies(evaluator.request(&metric.name)?)?;
    let (mut unseen, mut found) = (BTreeSet::from_iter(&required), Vec::new());
    // `sm` and `smsp` share their counters.
    let unit = &metric.name[..2];
    for name in evaluator.names(MetricKind::Counter)?.iter().filter(|name| name.starts_with(unit)) {
        let Ok(request) = evaluator.request(&format!("{name}.sum")) else { continue };
        let [own, _] = evaluator.dependencies(request)?;
        if !own.is_empty() && own.iter().all(|counter| required.contains(counter)) {
            own.iter().for_each(|counter| _ = unseen.remove(counter));
            found.push(request);
        }
    }
    Ok(if unseen.is_empty() { found } else { Vec::new() })
}

/// Turns each such 0 into NaN. The image has one range, with all counters of these metrics.
pub fn mark(
    values: &mut [(usize, f64)],
    plan: &Plan,
    evaluator: &Evaluator,
    image: &[u8],
) -> Result<()> {
    for (index, value) in values.iter_mut().filter(|(_, value)| *value == 0.0) {
        let metric = &plan.metrics[*index];
        if ![".pct", ".ratio", "_active"].iter().any(|suffix| metric.name.ends_with(suffix)) {
            continue;
        }
        let key = (plan.chip.clone(), metric.name.clone());
        let mut known = WITNESSES.lock().unwrap_or_else(PoisonError::into_inner);
        let requests = known.get(&key).cloned().map_or_else(|| witnesses(evaluator, metric), Ok)?;
        known.entry(key).or_insert_with(|| requests.clone());
        drop(known);
        if !requests.is_empty()
            && evaluator.evaluate(&requests, image, 0)?.iter().all(|&count| count == 0.0)
        {
            *value = f64::NAN;
        }
    }
    Ok(())
}

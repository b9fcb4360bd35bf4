//! The counter that shows when the GPU switched to another process.
//!
//! Processes take turns on a GPU in slices of about 2 ms, and the counters and the clock run on
//! through the other one's slice. So every pass that has room for this counter gets it. It is no
//! part of a plan, and no report shows it.

use crate::nvidia::counter_config::{ANY_DOMAIN, Chip, Placement};
use crate::nvidia::evaluator::{Evaluator, MetricRequest};

/// Its names on the chips that have it, which are Hopper, Ada and Blackwell.
pub fn names() -> impl Iterator<Item = String> {
    ["FE_A.TriageCompute.", "", "FE_A.TriageSCG.", "FE_A.TriageTop.", "HOST.TriageSCG."]
        .into_iter()
        .map(|group| format!("{group}gpu__gr_cycles_active_cmd_ctxsw.sum"))
}

pub fn request(evaluator: &Evaluator) -> Option<MetricRequest> {
    names().find_map(|name| evaluator.request(&name).ok())
}

/// Its raw counters, or none on a chip without it.
pub fn counters(chip: Chip) -> Vec<String> {
    let find = || {
        let evaluator = Evaluator::new(chip.cupti, chip.name, chip.availability).ok()?;
        let [required, _] = evaluator.dependencies(request(&evaluator)?).ok()?;
        Some(required)
    };
    find().unwrap_or_default()
}

/// `placed` with those counters, unless that takes another pass.
pub fn add<'a>(
    chip: Chip,
    placed: Vec<Placement<'a>>,
    counters: &'a [String],
) -> Vec<Placement<'a>> {
    let new = counters.iter().filter(|name| placed.iter().all(|(other, _)| other != name));
    let all: Vec<Placement> =
        placed.iter().copied().chain(new.map(|name| (name.as_str(), ANY_DOMAIN))).collect();
    if chip.passes(&all).is_ok_and(|passes| Ok(passes) == chip.passes(&placed)) {
        all
    } else {
        placed
    }
}

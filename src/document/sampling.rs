//! Which values the sampler gives, and how much of the run it saw.

use crate::analysis::figures::{DRAM_BUSY, TENSOR_BUSY};
use crate::numbers::{self, MISSING, quantity};
use crate::plan::DURATION;
use crate::trace::Trace;
use crate::trace::values::Values;
use anyhow::Result;
use serde::Serialize;

/// The headings and keys that every table of an overview has.
pub const BUSY: [(&str, &str); 2] = [("DRAM", DRAM_BUSY), ("Tensor", TENSOR_BUSY)];
const COLUMNS: [(&str, &str); 7] = [
    ("DRAM read", "dram__bytes_read.sum"),
    ("Written", "dram__bytes_write.sum"),
    ("Of peak", DRAM_BUSY),
    ("SM", "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"),
    ("Tensor", TENSOR_BUSY),
    ("Occupancy", "sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed"),
    ("Instructions", "sm__inst_executed_realtime.sum"),
];

/// The rows of the layout that the sampler alone answers.
pub fn keys<'a>(trace: &'a Trace) -> Vec<&'a str> {
    fn is_sampled(trace: &Trace, key: &str, depth: usize) -> bool {
        let parts =
            trace.layout.definitions.get(key).filter(|_| depth < 4).map(|it| it.body.names());
        trace.sampled_index(key).is_some()
            || parts
                .is_some_and(|parts| parts.iter().any(|part| is_sampled(trace, part, depth + 1)))
    }
    trace
        .report
        .layout
        .keys()
        .into_iter()
        .filter(|key| *key != DURATION && is_sampled(trace, key, 0))
        .collect()
}

/// The headings and keys of those usual columns that the report has.
pub fn columns(trace: &Trace) -> Vec<(&'static str, &'static str)> {
    let keys = keys(trace);
    COLUMNS.into_iter().filter(|(_, key)| keys.contains(key)).collect()
}

pub fn cell(trace: &Trace, values: &Values, key: &str) -> String {
    values.get(key).number().map_or(MISSING.into(), |number| match trace.unit(key) {
        "%" => format!("~{number:.0}%"),
        "inst" => format!("~{}", numbers::rounded(number.round())),
        unit => format!("~{}", quantity(number.round(), unit)),
    })
}

#[derive(Serialize)]
pub struct Coverage {
    /// Of the kernels' time, in percent.
    pub covered: f64,
    /// The shortest and the longest, in nanoseconds.
    pub intervals: Option<(f64, f64)>,
    pub passes: usize,
}

pub fn coverage(trace: &Trace) -> Result<Coverage> {
    let report = trace.report;
    let covered = 100.0 * report.sampled_time()? / (report.plain_gpu_time()? as f64).max(1.0);
    Ok(Coverage {
        covered,
        intervals: report.sampling_intervals()?,
        passes: report.info.sampled.passes.len(),
    })
}

pub fn coverage_sentence(trace: &Trace) -> Result<String> {
    let Coverage { covered, intervals, passes } = coverage(trace)?;
    let Some((shortest, longest)) = intervals else {
        return Ok("No counters were sampled.".into());
    };
    let [shortest, longest] =
        [shortest, longest].map(|it| quantity((it / 100.0).round() * 100.0, "ns"));
    let every = if shortest == longest { shortest } else { format!("{shortest} to {longest}") };
    let turns =
        if passes > 1 { format!(", in {passes} passes that took turns") } else { String::new() };
    Ok(format!(
        "Samples every {every} covered {} of the kernels' time{turns}.",
        quantity(covered, "%")
    ))
}

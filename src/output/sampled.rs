//! The totals of a sampled run as text, and how much of the run the sampler saw.

use super::numbers::{self, MISSING, quantity, rounded};
use super::table::{Printer, Tone};
use super::{Options, attribution};
use crate::analysis::Program;
use crate::analysis::findings::{DRAM_BUSY, TENSOR_BUSY};
use crate::analysis::kernels::KernelTotal;
use crate::plan::DURATION;
use crate::report::sites::Axis;
use crate::report::values::Values;
use crate::report::view::View;
use anyhow::Result;
use serde::Serialize;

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
pub fn keys<'a>(view: &'a View) -> Vec<&'a str> {
    fn is_sampled(view: &View, key: &str, depth: usize) -> bool {
        let parts =
            view.report.layout.definitions.get(key).filter(|_| depth < 4).map(|it| it.body.names());
        view.sampled_index(key).is_some()
            || parts.is_some_and(|parts| parts.iter().any(|part| is_sampled(view, part, depth + 1)))
    }
    view.report
        .layout
        .keys()
        .into_iter()
        .filter(|key| *key != DURATION && is_sampled(view, key, 0))
        .collect()
}

/// The headings and keys of those usual columns that the report has.
pub fn columns(view: &View) -> Vec<(&'static str, &'static str)> {
    let keys = keys(view);
    COLUMNS.into_iter().filter(|(_, key)| keys.contains(key)).collect()
}

pub fn cell(view: &View, values: &Values, key: &str) -> String {
    values.get(key).number().map_or(MISSING.into(), |number| match view.unit(key) {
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

pub fn coverage(view: &View) -> Result<Coverage> {
    let report = view.report;
    let covered = 100.0 * report.sampled_time()? / (report.plain_gpu_time()? as f64).max(1.0);
    Ok(Coverage {
        covered,
        intervals: report.sampling_intervals()?,
        passes: report.info.sampled.passes.len(),
    })
}

pub fn coverage_sentence(view: &View) -> Result<String> {
    let Coverage { covered, intervals, passes } = coverage(view)?;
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

pub fn summary(
    program: &Program,
    kernels: &[KernelTotal],
    options: &Options,
    printer: &mut Printer,
) -> Result<()> {
    let (view, columns) = (program.view, columns(program.view));
    let total: f64 = kernels.iter().map(|it| it.sum.all.time).sum();
    let row = |it: &KernelTotal| {
        let (values, amount) = (it.sum.totals(view), it.sum.all);
        let name = crate::text::clip(&options.name_of(&it.kernel), 70);
        let first = [
            quantity(100.0 * amount.time / total, "%"),
            quantity(amount.time.round(), "ns"),
            rounded(amount.count as f64),
            name,
        ];
        first.into_iter().chain(columns.iter().map(|(_, key)| cell(view, &values, key))).collect()
    };
    let heading: Vec<&str> = ["Share", "Total", "Launches", "Kernel"]
        .into_iter()
        .chain(columns.iter().map(|it| it.0))
        .collect();
    printer.blank()?;
    printer.line(
        Tone::Strong,
        if view.report.info.is_whole() {
            "Totals by kernel"
        } else {
            "Totals by kernel, with shares of the selected launches"
        },
    )?;
    printer.table(
        2,
        &format!("rrrL{}", "r".repeat(columns.len())),
        &heading,
        &kernels.iter().map(row).collect::<Vec<_>>(),
    )?;
    if !program.list(Axis::Range).is_empty() {
        printer.blank()?;
        printer.line(Tone::Strong, "Totals by NVTX range")?;
        attribution::table(program, Axis::Range, printer)?;
    }
    let text = "Totals are scaled up from the launches that had samples mostly to themselves, and \
                are n/a where too few had. --print-summary none shows each launch.";
    Ok(printer.paragraph(Tone::Faint, 0, text)?)
}

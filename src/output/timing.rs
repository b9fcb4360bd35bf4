//! The summary of a timing run as text.

use super::numbers::{quantity, rounded};
use super::table::{Printer, Tone};
use super::{Options, remarks, shell_line};
use crate::analysis::Program;
use crate::names::{self, labels};
use crate::report::Info;
use crate::report::sites::Axis;
use crate::report::timing::{API, COPIES, COPY_SIZES, KERNELS, OS_CALLS, RANGES, Statistics};
use crate::report::unified::Share;
use crate::report::view::View;
use anyhow::Result;
use std::io::Write;

/// Each table besides that of the kernels: its category, title and unit.
pub const TABLES: [(&str, &str, &str); 5] = [
    (API, "CUDA API calls", "ns"),
    (COPIES, "Copies and memsets by time", "ns"),
    (COPY_SIZES, "Copies and memsets by size", "byte"),
    (RANGES, "NVTX ranges", "ns"),
    (OS_CALLS, "OS runtime calls", "ns"),
];

fn table(
    printer: &mut Printer,
    options: &Options,
    title: &str,
    unit: &str,
    rows: &[Statistics],
) -> Result<()> {
    let show = |number: f64| {
        if options.base_units {
            format!("{} {unit}", rounded(number))
        } else {
            quantity(number, unit)
        }
    };
    let row = |it: &Statistics| {
        let first = [
            quantity(it.share, "%"),
            show(it.total),
            rounded(it.count as f64),
            if options.names.is_some() { it.name.clone() } else { crate::text::clip(&it.name, 90) },
        ];
        first
            .into_iter()
            .chain([it.mean, it.median, it.minimum, it.maximum, it.deviation].map(show))
            .collect()
    };
    printer.line(Tone::Strong, title)?;
    let heading = ["Share", "Total", "Count", "Name", "Mean", "Median", "Min", "Max", "Deviation"];
    Ok(printer.table(2, "rrrLrrrrr", &heading, &rows.iter().map(row).collect::<Vec<_>>())?)
}

/// The kernels' statistics, named as the options ask.
pub fn named(kernels: &[Statistics], options: &Options) -> Vec<Statistics> {
    let labels =
        labels::labels(&kernels.iter().map(|kernel| kernel.name.as_str()).collect::<Vec<_>>());
    let rename = |(kernel, label): (&Statistics, String)| Statistics {
        name: options.names.map_or(label, |base| base.of(&kernel.name)),
        ..kernel.clone()
    };
    kernels.iter().zip(labels).map(rename).collect()
}

pub fn kernel_table(
    printer: &mut Printer,
    options: &Options,
    title: &str,
    kernels: &[Statistics],
) -> Result<()> {
    table(printer, options, title, "ns", &named(kernels, options))
}

pub fn idle_sentence(view: &View) -> Option<String> {
    let info = &view.report.info;
    let (idle, span) = (info.gpu_span.saturating_sub(info.gpu_busy) as f64, info.gpu_span as f64);
    let [share, idle, span] = [(100.0 * idle / span, "%"), (idle, "ns"), (span, "ns")]
        .map(|(number, unit)| quantity(number, unit));
    (info.gpu_span > 0).then(|| {
        format!(
            "The GPU sat idle for {idle} ({share}) of the {span} between its first and last work."
        )
    })
}

/// gpucount with these words, on the same part of the same program.
pub fn command<'a>(info: &'a Info, words: impl IntoIterator<Item = &'a str>) -> String {
    let part =
        ["--profile-from-start", "off"].into_iter().filter(|_| info.selection.wait_for_start);
    let program = info.command.iter().map(String::as_str);
    shell_line(["gpucount"].into_iter().chain(words).chain(part).chain(["--"]).chain(program))
}

/// The command that collects counters for the first of these mangled names.
pub fn next_command(info: &Info, kernels: &[&str]) -> Option<String> {
    let short = names::function(kernels.first()?);
    let shared = kernels.iter().filter(|kernel| names::function(kernel) == short).count() > 1;
    let selection =
        if shared || short.len() > 40 && info.is_whole() { ["--top", "1"] } else { ["-k", &short] };
    Some(command(info, ["--set", "detailed"].into_iter().chain(selection).chain(["-c", "3"])))
}

pub fn names_of(kernels: &[Statistics]) -> Vec<&str> {
    kernels.iter().map(|kernel| kernel.name.as_str()).collect()
}

pub fn write(
    view: &View,
    program: Option<&Program>,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let (report, mut printer) = (view.report, Printer { out, style: options.style });
    printer.paragraph(
        Tone::Strong,
        0,
        &shell_line(report.info.command.iter().map(String::as_str)),
    )?;
    printer.paragraph(
        Tone::Faint,
        0,
        &format!(
            "{}, CUPTI {}. One run, no counters.",
            super::text::gpus(view),
            report.info.library
        ),
    )?;
    for remark in remarks(report)? {
        printer.paragraph(Tone::Warning, 0, &remark)?;
    }
    let kernels = report.timing(KERNELS)?;
    printer.blank()?;
    kernel_table(
        &mut printer,
        options,
        if report.info.is_whole() {
            "Kernels"
        } else {
            "Kernels, with shares of the selected launches"
        },
        &kernels,
    )?;
    for (category, title, unit) in TABLES {
        let rows = report.timing(category)?;
        if !rows.is_empty() {
            printer.blank()?;
            let title = if category == RANGES {
                "NVTX ranges, by the host's time with that of nested ranges"
            } else {
                title
            };
            table(&mut printer, options, title, unit, &rows)?;
        }
    }
    for (axis, title) in [
        (Axis::Range, "GPU time by NVTX range"),
        (Axis::Operator, "GPU time by operator"),
        (Axis::Line, "GPU time by line"),
    ] {
        if let Some(program) = program.filter(|program| !program.list(axis).is_empty()) {
            printer.blank()?;
            printer.line(Tone::Strong, title)?;
            super::attribution::table(program, axis, &mut printer)?;
        }
    }
    unified_memory(view, &mut printer)?;
    printer.blank()?;
    idle_sentence(view)
        .into_iter()
        .try_for_each(|text| printer.paragraph(Tone::Plain, 0, &text))?;
    if let Some(command) = next_command(&report.info, &names_of(&kernels)) {
        printer.line(Tone::Plain, "To profile the top kernel:")?;
        printer.line(Tone::Strong, &format!("  {command}"))?;
    }
    Ok(())
}

pub fn unified_memory(view: &View, printer: &mut Printer) -> Result<()> {
    let memory = view.report.unified_memory()?;
    if memory.explanations.is_empty() && memory.by_allocation.is_empty() {
        return Ok(());
    }
    printer.blank()?;
    printer.line(Tone::Strong, "Unified memory")?;
    memory.explanations.iter().try_for_each(|text| printer.paragraph(Tone::Plain, 2, text))?;
    let (count, bytes) =
        (|count: i64| rounded(count as f64), |bytes: i64| quantity(bytes as f64, "byte"));
    let faults = memory.faults.iter().map(|it| {
        vec![
            it.side.clone(),
            it.access.as_deref().unwrap_or("not reported").into(),
            count(it.count),
        ]
    });
    let moves = memory
        .migrations
        .iter()
        .map(|it| vec![it.direction.clone(), it.cause.clone(), count(it.count), bytes(it.bytes)]);
    let asked = |faults: Option<i64>| faults.map_or(super::numbers::MISSING.into(), count);
    let share = |it: &Share| {
        vec![it.name.clone(), asked(it.cpu_faults), asked(it.gpu_faults), bytes(it.migrated_bytes)]
    };
    let tables: [(_, &[&str], Vec<_>); 4] = [
        ("llr", &["Page faults on", "Access", "Count"], faults.collect()),
        ("llrr", &["Migrations", "Cause", "Count", "Size"], moves.collect()),
        (
            "Lrrr",
            &["Allocation", "CPU faults", "GPU faults", "Migrated"],
            memory.by_allocation.iter().map(share).collect(),
        ),
        (
            "Lrrr",
            &["Running kernel", "CPU faults", "GPU faults", "Migrated"],
            memory.by_kernel.iter().map(share).collect(),
        ),
    ];
    for (columns, heading, rows) in tables.iter().filter(|(.., rows)| !rows.is_empty()) {
        printer.table(2, columns, heading, rows)?;
        printer.blank()?;
    }
    Ok(())
}

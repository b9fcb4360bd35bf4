//! The summary of a timing run as text.

use super::{attribution, notices};
use crate::document::Document;
use crate::document::timing::{KERNELS, Row, Share};
use crate::numbers::{MISSING, quantity, rounded};
use crate::output::options::Options;
use crate::output::table::{Printer, Tone};
use crate::trace::Axis;
use anyhow::Result;

pub fn table(
    title: &str,
    unit: &str,
    rows: &[Row],
    options: &Options,
    printer: &mut Printer,
) -> Result<()> {
    let show = |number: f64| {
        if options.base_units {
            format!("{} {unit}", rounded(number))
        } else {
            quantity(number, unit)
        }
    };
    let row = |row: &Row| {
        let (it, name) = (&row.statistics, row.name());
        let first = [
            quantity(it.share, "%"),
            show(it.total),
            rounded(it.count as f64),
            if options.choices.names.is_some() { name.into() } else { crate::text::clip(name, 90) },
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

pub fn write(document: &Document, options: &Options, printer: &mut Printer) -> Result<()> {
    notices::heading(document, printer)?;
    notices::notes(document, printer)?;
    let tables = document.timing_tables()?;
    for it in tables.iter().filter(|it| it.category == KERNELS || !it.rows.is_empty()) {
        printer.blank()?;
        table(it.title, it.unit, &it.rows, options, printer)?;
    }
    for (axis, title) in [
        (Axis::Range, "GPU time by NVTX range"),
        (Axis::Operator, "GPU time by operator"),
        (Axis::Line, "GPU time by line"),
    ] {
        if let Some(program) = document.program.as_ref().filter(|program| program.has(axis)) {
            printer.blank()?;
            printer.line(Tone::Strong, title)?;
            attribution::table(program, axis, printer)?;
        }
    }
    unified_memory(document, printer)?;
    printer.blank()?;
    if let Some(text) = document.idle_sentence() {
        printer.paragraph(Tone::Plain, 0, &text)?;
    }
    if let Some(command) = document.top_kernel_command(&tables) {
        printer.line(Tone::Plain, "To profile the top kernel:")?;
        printer.line(Tone::Strong, &format!("  {command}"))?;
    }
    Ok(())
}

pub fn unified_memory(document: &Document, printer: &mut Printer) -> Result<()> {
    let memory = document.unified_memory()?;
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
    let asked = |faults: Option<i64>| faults.map_or(MISSING.into(), count);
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

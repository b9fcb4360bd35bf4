//! Writes a diff. As text it has the verdict, and then each kernel with the changes that explain it.

use super::html;
use super::options::Format;
use super::table::{Printer, Style, Tone};
use crate::document::diff::{Change, Compared, Diff, from_to};
use crate::numbers::{MISSING, duration, quantity, rounded};
use crate::plan::DURATION;
use anyhow::Result;
use std::io::Write;

const MOST_ROWS: usize = 12;

/// The duration comes first, then what the findings quote, then shares by how many points they
/// moved, and then anything else by its ratio.
fn importance(kernel: &Compared, change: &Change) -> f64 {
    match change.old.value.zip(change.new.value) {
        _ if change.metric == DURATION => f64::INFINITY,
        _ if kernel.evidence.contains(&change.metric) => 1000.0,
        Some((old, new)) if change.unit == "%" => (new - old).abs(),
        Some((old, new)) => 20.0 * (new - old).abs() / old.abs().max(new.abs()).max(1.0),
        None => 10.0,
    }
}

fn name(it: &Compared) -> String {
    it.new_label.as_ref().map_or(it.label.clone(), |new| format!("{} against {new}", it.label))
}

fn kernel(diff: &Diff, it: &Compared, all_rows: bool, printer: &mut Printer) -> Result<()> {
    printer.paragraph(
        Tone::Strong,
        0,
        &format!("{}, launches: {} then {}", name(it), it.old_count, it.new_count),
    )?;
    if let Some((old, new)) = it.old_time.zip(it.new_time) {
        let [old, new] = [old / it.old_count as f64, new / it.new_count as f64];
        printer.paragraph(Tone::Plain, 2, &format!("Each launch: {}.", from_to(old, new)))?;
    }
    for (what, titles) in [("Gone", &it.findings_gone), ("New", &it.findings_new)] {
        titles.iter().try_for_each(|title| {
            printer.paragraph(Tone::Warning, 2, &format!("{what}: {title}"))
        })?;
    }
    let mut changes =
        Vec::from_iter(it.metrics.iter().filter(|it| it.old.value.or(it.new.value).is_some()));
    let hidden = if all_rows { 0 } else { changes.len().saturating_sub(MOST_ROWS) };
    if hidden > 0 {
        changes.sort_by(|a, b| importance(it, b).total_cmp(&importance(it, a)));
        changes.truncate(MOST_ROWS);
    }
    let row = |change: &&Change| {
        let [old, new] = [&change.old, &change.new].map(|it| {
            let whole = |value: f64| if value.abs() >= 1000.0 { value.round() } else { value };
            it.value.map_or(MISSING.into(), |value| quantity(whole(value), &change.unit))
        });
        let percent = change.percent.map_or(MISSING.into(), |percent| format!("{percent:+.1}%"));
        let label = diff.labels.get(&change.metric).filter(|label| **label != change.metric);
        vec![change.metric.clone(), old, new, percent, label.cloned().unwrap_or_default()]
    };
    printer.table(
        2,
        "LrrrL",
        &["Metric", "Old", "New", "Change"],
        &Vec::from_iter(changes.iter().map(row)),
    )?;
    more(hidden, printer)
}

pub fn write(
    diff: &Diff,
    format: Format,
    all_rows: bool,
    style: Style,
    out: &mut dyn Write,
) -> Result<()> {
    match format {
        Format::Json => {
            serde_json::to_writer_pretty(&mut *out, diff).map_err(std::io::Error::from)?;
            Ok(writeln!(out)?)
        }
        Format::Html => html::write_diff(diff, out),
        _ => text(diff, all_rows, &mut Printer { out, style }),
    }
}

/// Kernels of which only times are known fit one table.
fn times(diff: &Diff, all_rows: bool, printer: &mut Printer) -> Result<()> {
    let row = |it: &Compared| {
        let [old, new] = it.times().map(|time| time.map_or(MISSING.into(), duration));
        let each = it.metrics.iter().find_map(|it| it.percent);
        let each = match (it.old_count, it.new_count) {
            (0, _) => "new".into(),
            (_, 0) => "gone".into(),
            _ => each.map_or(MISSING.into(), |percent| format!("{percent:+.1}%")),
        };
        let [old_count, new_count] = [it.old_count, it.new_count].map(|it| rounded(it as f64));
        vec![old, new, old_count, new_count, each, name(it)]
    };
    let shown = if all_rows { usize::MAX } else { MOST_ROWS };
    let rows = Vec::from_iter(diff.by_change().into_iter().take(shown).map(row));
    let heading = ["Old time", "New time", "Old launches", "New launches", "Each launch", "Kernel"];
    printer.table(0, "rrrrrL", &heading, &rows)?;
    more(diff.kernels.len() - rows.len(), printer)
}

fn more(hidden: usize, printer: &mut Printer) -> Result<()> {
    if hidden > 0 {
        printer
            .line(Tone::Faint, &format!("  {hidden} more changed less; --all-rows shows them."))?;
    }
    Ok(printer.blank()?)
}

fn text(diff: &Diff, all_rows: bool, printer: &mut Printer) -> Result<()> {
    if let Some(verdict) = &diff.verdict {
        printer.paragraph(Tone::Strong, 0, verdict)?;
        diff.outcomes().iter().try_for_each(|text| printer.paragraph(Tone::Warning, 0, text))?;
        printer.blank()?;
    }
    if diff.are_traced {
        times(diff, all_rows, printer)?;
    }
    for it in diff.by_change().into_iter().filter(|_| !diff.are_traced) {
        let (side, count, time) = match (it.old_count, it.new_count) {
            (0, count) => ("new", count, it.new_time),
            (count, 0) => ("old", count, it.old_time),
            _ => {
                kernel(diff, it, all_rows, printer)?;
                continue;
            }
        };
        let time = time.map_or(MISSING.into(), duration);
        let text =
            format!("{} is only in the {side} report, launches: {count}, time: {time}", it.label);
        printer.paragraph(Tone::Strong, 0, &text)?;
    }
    let failures = diff.failures.iter().map(|failure| format!("FAILED {failure}"));
    Ok(diff
        .notes
        .iter()
        .cloned()
        .chain(failures)
        .try_for_each(|it| printer.paragraph(Tone::Warning, 0, &it))?)
}

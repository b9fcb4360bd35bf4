//! A diff as text: the total, and then each kernel with the changes that explain it.

use super::{Change, Compared, Diff};
use crate::output::findings::times_faster;
use crate::output::numbers::{MISSING, quantity};
use crate::output::table::{Printer, Tone};
use crate::plan::DURATION;
use anyhow::Result;

const MOST_ROWS: usize = 12;

fn from_to(old: f64, new: f64) -> String {
    let verdict = match old / new {
        ratio if !ratio.is_normal() => String::new(),
        ratio @ 1.2.. => format!(", {}", times_faster(ratio)),
        ratio => format!(", {:+.1}%", 100.0 / ratio - 100.0),
    };
    format!("{} then {}{verdict}", quantity(old.round(), "ns"), quantity(new.round(), "ns"))
}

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

fn kernel(diff: &Diff, it: &Compared, all_rows: bool, printer: &mut Printer) -> Result<()> {
    let name =
        it.new_label.as_ref().map_or(it.label.clone(), |new| format!("{} against {new}", it.label));
    printer.paragraph(
        Tone::Strong,
        0,
        &format!("{name}, launches: {} then {}", it.old_count, it.new_count),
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
    if hidden > 0 {
        printer
            .line(Tone::Faint, &format!("  {hidden} more changed less; --all-rows shows them."))?;
    }
    Ok(printer.blank()?)
}

/// How a step has changed, which does not depend on how many steps each run made.
pub fn steps(diff: &Diff) -> Option<String> {
    let [old, new] = diff.steps.as_ref()?;
    let step = if old.is_upper_bound || new.is_upper_bound { "traced step" } else { "step" };
    Some(format!(
        "A {step}: {}. Its GPU time: {}. Steps: {} then {}.",
        from_to(old.step_time, new.step_time),
        from_to(old.step_gpu_time, new.step_gpu_time),
        old.steps,
        new.steps
    ))
}

pub fn write(diff: &Diff, all_rows: bool, printer: &mut Printer) -> Result<()> {
    let time = |it: &Compared| {
        [(it.old_time, it.old_count), (it.new_time, it.new_count)]
            .map(|(time, count)| time.or((count == 0).then_some(0.0)))
    };
    let total = |side: usize| diff.kernels.iter().map(|it| time(it)[side]).sum::<Option<f64>>();
    let in_all = |(old, new)| format!("These launches in all: {}.", from_to(old, new));
    if let Some(verdict) = steps(diff).or_else(|| total(0).zip(total(1)).map(in_all)) {
        printer.paragraph(Tone::Strong, 0, &verdict)?;
        printer.blank()?;
    }
    let moved =
        |it: &Compared| time(it)[0].zip(time(it)[1]).map_or(0.0, |(old, new)| (new - old).abs());
    let mut kernels = Vec::from_iter(&diff.kernels);
    kernels.sort_by(|a, b| moved(b).total_cmp(&moved(a)));
    for it in kernels {
        let (side, count, time) = match (it.old_count, it.new_count) {
            (0, count) => ("new", count, it.new_time),
            (count, 0) => ("old", count, it.old_time),
            _ => {
                kernel(diff, it, all_rows, printer)?;
                continue;
            }
        };
        let time = time.map_or(MISSING.into(), |time| quantity(time.round(), "ns"));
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

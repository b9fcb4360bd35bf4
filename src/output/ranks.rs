//! The reports of several ranks together: for each kernel, the slowest rank and the spread.

use super::numbers::{self, MISSING, quantity};
use super::table::{Printer, Tone};
use super::{Format, Options, csv::inert, remarks};
use crate::failure::usage;
use crate::report::view::View;
use crate::report::{Report, timing};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::Write;

#[derive(Serialize)]
struct Share<'a> {
    rank: &'a str,
    count: u64,
    /// Of all its launches, in nanoseconds.
    time: Option<f64>,
}

#[derive(Serialize)]
struct Row<'a> {
    kernel: String,
    label: String,
    slowest: Option<&'a str>,
    maximum: Option<f64>,
    median: Option<f64>,
    minimum: Option<f64>,
    /// How much less than the slowest rank the fastest takes, in percent.
    spread: Option<f64>,
    ranks: Vec<Share<'a>>,
}

/// The launches and the time of each mangled name.
fn kernels(report: &Report) -> Result<BTreeMap<String, (u64, Option<f64>)>> {
    if report.info.is_traced() {
        let timed = report.timing(timing::KERNELS)?.into_iter();
        return Ok(timed.map(|it| (it.name, (it.count as u64, Some(it.total)))).collect());
    }
    let mut kernels = BTreeMap::new();
    for group in View::new(report)?.groups()? {
        let (count, time) =
            kernels.entry(group.first.kernel.mangled.clone()).or_insert((0, Some(0.0)));
        (*count, *time) = (*count + group.count, time.zip(group.time).map(|(a, b)| a + b));
    }
    Ok(kernels)
}

fn row<'a>(mangled: &str, label: String, ranks: Vec<Share<'a>>) -> Row<'a> {
    // A rank with no time may be the slowest.
    let timed: Option<Vec<_>> = ranks.iter().map(|it| Some((it.time?, it.rank))).collect();
    let mut timed = timed.unwrap_or_default();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let at = |index: usize| timed.get(index).map(|it| it.0);
    let (minimum, maximum) = (at(0), timed.last().map(|it| it.0));
    Row {
        kernel: crate::names::function(mangled),
        label,
        slowest: timed.last().map(|it| it.1),
        median: at(timed.len() / 2)
            .zip(at(timed.len().saturating_sub(1) / 2))
            .map(|(a, b)| (a + b) / 2.0),
        spread: minimum
            .zip(maximum)
            .map(|(low, high)| 100.0 * (1.0 - low / high))
            .filter(|it| it.is_finite()),
        maximum,
        minimum,
        ranks,
    }
}

/// Each report comes with the name of its rank.
pub fn write(reports: &[(String, Report)], options: &Options, out: &mut dyn Write) -> Result<()> {
    let (mut all, mut notes): (BTreeMap<String, Vec<Share>>, Vec<String>) = Default::default();
    for (rank, report) in reports {
        for (mangled, (count, time)) in kernels(report)? {
            all.entry(mangled).or_default().push(Share { rank, count, time });
        }
        notes.extend(remarks(report)?.iter().map(|remark| format!("{rank}: {remark}")));
    }
    if reports.iter().any(|it| super::cache_policy(&it.1) != super::cache_policy(&reports[0].1)) {
        notes.push(
            "The reports treat the cache differently, so their times may not be comparable.".into(),
        );
    }
    let labels = crate::names::labels::labels(&Vec::from_iter(all.keys().map(String::as_str)));
    let named = |((mangled, ranks), label): ((String, _), _)| {
        row(&mangled, options.names.map_or(label, |base| base.of(&mangled)), ranks)
    };
    let mut rows: Vec<Row> = all.into_iter().zip(labels).map(named).collect();
    rows.sort_by(|a, b| b.maximum.unwrap_or(0.0).total_cmp(&a.maximum.unwrap_or(0.0)));
    let heading = ["Maximum", "Median", "Minimum", "Spread", "Ranks", "Slowest", "Kernel"];
    let cells = |row: &Row, show: fn(f64, &str) -> String| -> Vec<String> {
        let figures =
            [(row.maximum, "ns"), (row.median, "ns"), (row.minimum, "ns"), (row.spread, "%")];
        let figures =
            figures.map(|(number, unit)| number.map_or(MISSING.into(), |it| show(it, unit)));
        let rest =
            [row.ranks.len().to_string(), row.slowest.unwrap_or(MISSING).into(), row.label.clone()];
        figures.into_iter().chain(rest).collect()
    };
    match options.format {
        Format::Json => writeln!(
            out,
            "{:#}",
            serde_json::json!({"format": 1, "notes": notes, "kernels": rows})
        )?,
        Format::Csv => {
            let mut writer = super::csv::writer(out);
            writer.write_record(heading)?;
            for row in &rows {
                writer.write_record(
                    cells(row, |it, _| numbers::exact(it)).iter().map(|it| inert(it)),
                )?;
            }
            writer.flush()?;
        }
        Format::Text => {
            let mut printer = Printer { out, style: options.style };
            printer.line(
                Tone::Strong,
                &format!("Each kernel's GPU time over {} ranks", reports.len()),
            )?;
            let rows = Vec::from_iter(rows.iter().map(|row| cells(row, quantity)));
            printer.table(0, "rrrrrlL", &heading, &rows)?;
            notes.iter().try_for_each(|note| printer.paragraph(Tone::Warning, 0, note))?;
        }
        Format::Html | Format::Perfetto => {
            return Err(usage("several reports are shown as text, csv or json"));
        }
    }
    Ok(())
}

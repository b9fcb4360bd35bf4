//! The steps and kernels of several ranks, as text, CSV or JSON.

use super::csv::inert;
use super::options::{Format, Options};
use super::table::{Printer, Tone};
use crate::document::job;
use crate::document::ranks::{Ranks, Row};
use crate::failure::usage;
use crate::numbers::{self, MISSING, quantity};
use anyhow::Result;
use std::io::Write;

pub fn steps(ranks: &[job::Rank], printer: &mut Printer) -> Result<()> {
    printer.table(
        0,
        "lrrrrrL",
        &job::HEADING,
        &Vec::from_iter(ranks.iter().map(job::Rank::cells)),
    )?;
    Ok(printer.paragraph(Tone::Faint, 0, job::LEGEND)?)
}

pub fn write(ranks: &Ranks, options: &Options, out: &mut dyn Write) -> Result<()> {
    let Ranks { kernels: rows, notes, .. } = ranks;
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
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(ranks)?)?,
        Format::Csv => {
            let mut writer = super::csv::writer(out);
            writer.write_record(heading)?;
            for row in rows {
                writer.write_record(
                    cells(row, |it, _| numbers::exact(it)).iter().map(|it| inert(it)),
                )?;
            }
            writer.flush()?;
        }
        Format::Text => {
            let mut printer = Printer { out, style: options.style };
            if !ranks.ranks.is_empty() {
                steps(&ranks.ranks, &mut printer)?;
                ranks.findings.iter().try_for_each(|it| {
                    printer.paragraph(Tone::Warning, 0, &it.short_headline())?;
                    printer.paragraph(Tone::Plain, 3, &it.paragraph())
                })?;
                printer.blank()?;
            }
            printer.line(
                Tone::Strong,
                &format!("Each kernel's GPU time over {} ranks", ranks.count),
            )?;
            let rows = Vec::from_iter(rows.iter().map(|row| cells(row, quantity)));
            printer.table(0, "rrrrrlL", &heading, &rows)?;
            if ranks.kernels.iter().any(|row| row.is_collective) {
                printer.paragraph(
                    Tone::Faint,
                    0,
                    "A collective takes longest on the rank that waited, and not on the slow one.",
                )?;
            }
            notes.iter().try_for_each(|note| printer.paragraph(Tone::Warning, 0, note))?;
        }
        Format::Html | Format::Perfetto => {
            return Err(usage("several reports are shown as text, csv, json or perfetto"));
        }
    }
    Ok(())
}

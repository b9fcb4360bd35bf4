//! Operators by the shapes of their inputs.

use super::notices;
use crate::document::shapes::{self, ShapeTotal};
use crate::document::{Document, Program};
use crate::numbers::{MISSING, duration, percent, quantity, rounded};
use crate::output::table::{Printer, Tone};
use anyhow::Result;

/// Text leaves out what has a smaller share of the GPU time than this.
const SMALLEST: f64 = 0.002;

pub fn write(document: &Document, program: &Program, printer: &mut Printer) -> Result<()> {
    let (totals, all) = (shapes::required(program)?, program.total.steady.time);
    printer.paragraph(Tone::Strong, 0, &document.run.command_line())?;
    notices::notes(document, printer)?;
    printer.blank()?;
    let row = |it: &ShapeTotal| {
        let cell =
            |number: Option<f64>, unit| number.map_or(MISSING.into(), |it| quantity(it, unit));
        let [flops, bandwidth] = it.rates();
        let traffic = it
            .dram_bytes
            .zip(it.bytes)
            .map_or(MISSING.into(), |(seen, needed)| format!("~{:.1}", seen / needed));
        vec![
            percent(it.time, all),
            duration(it.time / it.count as f64),
            rounded(it.count as f64),
            cell(flops, "flop/s"),
            cell(bandwidth, "byte/s"),
            cell(it.possible(), "%"),
            traffic,
            format!("{} {}", it.operator, it.text),
        ]
    };
    let rows = Vec::from_iter(totals.iter().filter(|it| it.time >= SMALLEST * all).map(row));
    let heading =
        ["Share", "Each", "Calls", "Computes", "Moves", "Possible", "DRAM", "Operator and inputs"];
    printer.table(0, "rrrrrrrL", &heading, &rows)?;
    printer.blank()?;
    let legend = "Rates are of the work that an operator needs. Possible is its rate over the best that this GPU \
                  reaches at that size. DRAM is the traffic that the counters saw over the bytes needed. --format json has the small ones too.";
    Ok(printer.paragraph(Tone::Faint, 0, legend)?)
}

//! A run that sampled, by launch or by kernel.

use super::{attribution, notices, sections};
use crate::catalog::SAMPLED_SECTION;
use crate::document::{Document, KernelTotal, Program, Subject, sampling};
use crate::numbers::{duration, percent, rounded};
use crate::output::options::Options;
use crate::output::table::{Printer, Tone};
use crate::text::clip;
use crate::trace::Axis;
use anyhow::Result;

pub fn write(
    document: &Document,
    program: &Program,
    options: &Options,
    printer: &mut Printer,
) -> Result<()> {
    let (trace, per_kernel) = (document.trace, sections::are_per_kernel(document, options));
    notices::heading(document, printer)?;
    let coverage = sampling::coverage_sentence(trace)?;
    printer.paragraph(Tone::Faint, 0, &format!("{coverage} Values marked ~ are estimates."))?;
    if !per_kernel {
        sections::of_each_launch(document, options, printer)?;
    }
    totals(document, program, printer)?;
    // The table has no room for what was asked for beyond the usual.
    let is_usual = trace.layout.sections.iter().all(|section| section.id == SAMPLED_SECTION);
    if per_kernel && (!is_usual || options.per_kernel.is_some()) {
        for total in document.kernels()? {
            let (name, count) = (document.name_of(&total.kernel), rounded(total.count as f64));
            printer.blank()?;
            printer.paragraph(Tone::Strong, 0, &format!("{name}, mean of {count} launches"))?;
            sections::write(document, options, Subject::Kernel(total), printer)?;
        }
    }
    notices::notes(document, printer)
}

fn totals(document: &Document, program: &Program, printer: &mut Printer) -> Result<()> {
    let (trace, kernels) = (document.trace, document.kernels()?);
    let (columns, all) = (sampling::columns(trace), kernels.iter().flat_map(|it| it.time).sum());
    let row = |total: &KernelTotal| {
        let (values, time) = (total.sum.as_ref()?.totals(trace), total.time?);
        let name = clip(&document.name_of(&total.kernel), 70);
        let mut row = vec![percent(time, all), duration(time), rounded(total.count as f64), name];
        row.extend(columns.iter().map(|(_, key)| sampling::cell(trace, &values, key)));
        Some(row)
    };
    let mut heading = vec!["Share", "Total", "Launches", "Kernel"];
    heading.extend(columns.iter().map(|(title, _)| title));
    let of = if trace.info.is_whole() { "" } else { ", with shares of the selected launches" };
    printer.blank()?;
    printer.line(Tone::Strong, &format!("Totals by kernel{of}"))?;
    let rows = Vec::from_iter(kernels.iter().filter_map(row));
    printer.table(2, &format!("rrrL{}", "r".repeat(columns.len())), &heading, &rows)?;
    if program.has(Axis::Range) {
        printer.blank()?;
        printer.line(Tone::Strong, "Totals by NVTX range")?;
        attribution::table(program, Axis::Range, printer)?;
    }
    let text = "Totals are scaled up from the launches that had samples mostly to themselves, and \
                are n/a where too few had. --print-summary none shows each launch.";
    Ok(printer.paragraph(Tone::Faint, 0, text)?)
}

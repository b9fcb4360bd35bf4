//! A report of replayed launches.

use super::{notices, sections, source, timing};
use crate::document::{Document, KernelTotal, Subject};
use crate::numbers::{self, MISSING, quantity, rounded};
use crate::output::options::{Options, Page};
use crate::output::table::{Printer, Tone};
use crate::text::clip;
use crate::trace::PassSummary;
use anyhow::Result;

const KERNELS_ON_A_SCREEN: usize = 15;

pub fn write(document: &Document, options: &Options, printer: &mut Printer) -> Result<()> {
    notices::heading(document, printer)?;
    if document.trace.pools_launches() {
        let text = "Values marked ~ are estimates from samples of a kernel's launches.";
        printer.paragraph(Tone::Faint, 0, text)?;
    }
    notices::findings(&document.findings, printer)?;
    if options.page == Page::Source {
        source::write(document, printer)?;
    } else if let (Some(function), None) = (&document.function, options.per_kernel) {
        printer.blank()?;
        printer.paragraph(Tone::Strong, 0, &document.name_of(&function.kernel))?;
        sections::write(document, options, Subject::Launch(function), printer)?;
        summary(document, printer)?;
    } else if sections::are_per_kernel(document, options) {
        top_of_timing_run(document, options, printer)?;
        summary(document, printer)?;
        for total in document.kernels()? {
            let title =
                format!("{}, launches: {}", document.title_of(total), rounded(total.count as f64));
            printer.blank()?;
            printer.paragraph(Tone::Strong, 0, &title)?;
            sections::write(document, options, Subject::Kernel(total), printer)?;
        }
    } else {
        sections::of_each_launch(document, options, printer)?;
    }
    passes(document, printer)
}

/// With `--top`, the shares of the whole program's time, which the rows here are a sample of.
fn top_of_timing_run(document: &Document, options: &Options, printer: &mut Printer) -> Result<()> {
    let mut chosen = document.timed_kernels()?;
    chosen.retain(|row| document.trace.info.selection.only.contains(&row.statistics.name));
    if !chosen.is_empty() {
        printer.blank()?;
        timing::table("In the timing run", "ns", &chosen, options, printer)?;
    }
    Ok(())
}

fn summary(document: &Document, printer: &mut Printer) -> Result<()> {
    let (trace, kernels) = (document.trace, document.kernels()?);
    let (headlines, shares) = (document.headlines(), document.shares()?);
    let cell = |number: Option<f64>, unit: &str, is_estimate: bool| {
        let about = if is_estimate { "~" } else { "" };
        number.map_or(MISSING.into(), |number| format!("{about}{}", quantity(number, unit)))
    };
    let row = |(total, &share): (&KernelTotal, _)| {
        let values = total.values(trace);
        let mut row = vec![
            cell(share, "%", shares.are_estimates),
            rounded(total.count as f64),
            cell(total.time.map(|time| time / total.count as f64), "ns", total.time_is_estimate),
            clip(&document.title_of(total), 90)
                + if total.cautions().is_empty() { "" } else { " (!)" },
        ];
        let figure =
            |(_, key): &(_, &str)| numbers::phrase(&values.get(key).reading, trace.unit(key));
        row.extend(headlines.iter().map(figure));
        let findings = document.findings_of(Subject::Kernel(total), &values);
        row.extend(findings.first().map(|finding| finding.headline()));
        row
    };
    let rows = Vec::from_iter(kernels.iter().zip(&shares.each).take(KERNELS_ON_A_SCREEN).map(row));
    let mut heading = vec!["Share", "Launches", "Mean", "Kernel"];
    heading.extend(headlines.iter().map(|(title, _)| title));
    heading.extend((!trace.layout.rules.is_empty()).then_some("Finding"));
    printer.blank()?;
    printer.table(0, &format!("rrrL{}L", "r".repeat(headlines.len())), &heading, &rows)?;
    if kernels.len() > rows.len() {
        printer.line(Tone::Faint, &format!("and {} more below", kernels.len() - rows.len()))?;
    }
    printer.paragraph(Tone::Faint, 0, &shares.sentence)?;
    if !trace.pools_launches() {
        let text = "Counts are means over a kernel's launches, and ratios come from their sums. \
                    --print-summary none shows each launch.";
        printer.paragraph(Tone::Faint, 0, text)?;
    }
    Ok(())
}

fn passes(document: &Document, printer: &mut Printer) -> Result<()> {
    let run = &document.run;
    printer.blank()?;
    if let Some(sentence) = run.passes_sentence(document.trace)? {
        printer.paragraph(Tone::Faint, 0, &sentence)?;
    } else {
        let dependents = document.trace.plan.dependents();
        let row = |pass: &PassSummary| {
            let metrics = dependents.get(pass.index as usize - 1);
            vec![
                pass.index.to_string(),
                pass.status.name().into(),
                format!("{}/{}", pass.launches, run.launches),
                metrics.map_or("source".into(), |metrics| metrics.len().to_string()),
                pass.reason.clone(),
            ]
        };
        let heading = ["Pass", "Status", "Launches", "Metrics", "Cause"];
        printer.table(0, "rlrrL", &heading, &Vec::from_iter(run.passes.iter().map(row)))?;
    }
    notices::notes(document, printer)?;
    if let Some(command) = run.counters.as_ref().and_then(|it| it.finish_with.as_ref()) {
        printer.line(Tone::Plain, "To collect what is missing:")?;
        printer.line(Tone::Strong, &format!("  {command}"))?;
    }
    Ok(())
}

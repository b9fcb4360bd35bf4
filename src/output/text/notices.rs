//! What every screen has beside its tables: a heading, findings and notes.

use crate::document::{Document, Finding};
use crate::output::table::{Printer, Tone};
use anyhow::Result;

pub fn heading(document: &Document, printer: &mut Printer) -> Result<()> {
    printer.paragraph(Tone::Strong, 0, &document.run.command_line())?;
    Ok(printer.paragraph(Tone::Faint, 0, &document.run.method())?)
}

pub fn notes(document: &Document, printer: &mut Printer) -> Result<()> {
    Ok(document.run.notes.iter().try_for_each(|note| printer.paragraph(Tone::Warning, 0, note))?)
}

pub fn findings(findings: &[Finding], printer: &mut Printer) -> Result<()> {
    for finding in findings {
        printer.paragraph(Tone::Warning, 2, &format!("Finding: {}", finding.headline()))?;
        printer.paragraph(Tone::Plain, 4, &finding.explanation())?;
        if let Some(text) = finding.fine_print() {
            printer.paragraph(Tone::Faint, 4, &text)?;
        }
        if let Some(command) = &finding.command {
            printer.line(Tone::Plain, &format!("    To find out why: {command}"))?;
        }
    }
    Ok(())
}

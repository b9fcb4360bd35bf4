//! The text of `--brief`.

use crate::document::brief::{Brief, BriefFinding};
use crate::numbers::{MISSING, quantity};
use crate::output::table::{Printer, Tone};
use anyhow::Result;

pub fn write(brief: &Brief, printer: &mut Printer) -> Result<()> {
    printer.paragraph(Tone::Strong, 0, &brief.command)?;
    brief.notes.iter().try_for_each(|note| printer.paragraph(Tone::Warning, 0, note))?;
    brief.phase_sentences.iter().try_for_each(|text| printer.paragraph(Tone::Plain, 0, text))?;
    for (BriefFinding { kernel, finding }, rank) in brief.findings.iter().zip(1..) {
        let headline = kernel
            .as_ref()
            .map_or(finding.short_headline(), |name| format!("{name}: {}", finding.headline()));
        printer.paragraph(Tone::Warning, 0, &format!("{rank}. {headline}"))?;
        printer.paragraph(Tone::Plain, 3, &finding.paragraph())?;
        if let Some(command) = &finding.command {
            printer.line(Tone::Plain, &format!("   To find out why: {command}"))?;
        }
    }
    if let Some(text) = &brief.conclusion {
        printer.paragraph(Tone::Plain, 0, text)?;
    }
    if !brief.kernels.is_empty() {
        printer.line(Tone::Faint, "The kernels with the most time:")?;
    }
    for kernel in &brief.kernels {
        let share = kernel.share.map_or(MISSING.into(), |share| quantity(share.0, "%"));
        printer.line(Tone::Plain, &format!("{share:>8}  {}", kernel.label))?;
    }
    if !brief.commands.is_empty() {
        printer.line(Tone::Faint, "To go deeper:")?;
    }
    brief.commands.iter().try_for_each(|it| printer.line(Tone::Strong, &format!("  {it}")))?;
    if brief.is_cut {
        printer.line(Tone::Faint, "There is more without --brief.")?;
    }
    Ok(())
}

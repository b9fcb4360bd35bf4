//! A plan as text.

use super::table::{Printer, Tone};
use crate::plan::Schedule;
use crate::plan_file::PlanFile;
use anyhow::Result;

pub fn write(plan: &PlanFile, printer: &mut Printer) -> Result<()> {
    let counted = plan.passes.iter().filter(|pass| pass.kind == "counters").count();
    let counters: std::collections::BTreeSet<_> =
        plan.passes.iter().flat_map(|pass| &pass.counters).collect();
    let noun = if plan.passes.len() == 1 { "pass" } else { "passes" };
    printer.paragraph(
        Tone::Strong,
        0,
        &format!(
            "{} {noun} on {}, checked with CUPTI {}",
            plan.passes.len(),
            plan.chip,
            plan.library
        ),
    )?;
    let summary = match plan.schedule {
        Schedule::Metrics => "This library schedules whole metrics and does not say what is in \
                              each pass, so every metric needs them all."
            .into(),
        _ => format!(
            "{} raw counters in {counted}; the library's own schedule takes {}, and no plan can \
             take fewer than {}. Metrics that fit one pass but are split: {}.",
            counters.len(),
            plan.library_passes,
            plan.lower_bound,
            plan.split_metrics
        ),
    };
    printer.paragraph(Tone::Faint, 0, &summary)?;
    for pass in &plan.passes {
        let contents = match pass.kind.as_str() {
            "samples" => "stall samples by instruction, in a run of its own".into(),
            "instructions" => "executed instructions, in another run".into(),
            _ if plan.schedule == Schedule::Metrics => "counters".into(),
            _ => format!("{} counters", pass.counters.len()),
        };
        printer.blank()?;
        printer.line(Tone::Strong, &format!("Pass {}: {contents}", pass.index))?;
        pass.metrics.iter().try_for_each(|metric| printer.paragraph(Tone::Plain, 2, metric))?;
    }
    Ok(())
}

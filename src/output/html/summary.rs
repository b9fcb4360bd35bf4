//! The data that the page opens with.

use super::block;
use crate::document::{
    Document, Finding, PhaseSummary, Program, job, overview, phases, sampling, shapes,
};
use anyhow::Result;
use serde_json::{Value, json};
use std::io::Write;

/// How many lines are shown before and after the one that a finding blames.
const AROUND: i64 = 2;

/// The finding with its words put together.
pub fn finding(finding: &Finding) -> Value {
    let mut shown = json!(finding);
    shown["gain_phrase"] = finding.gain_phrase().into();
    shown["fine_print"] = finding.fine_print().into();
    shown
}

fn program_finding(document: &Document, own: &Finding, origin: i64) -> Result<Value> {
    let mut shown = finding(own);
    shown["example"] = json!(own.example.as_ref().map(|it| [it.start - origin, it.end - origin]));
    if let Some((file, line)) = own.file.as_ref().zip(own.line) {
        let text = document.text_of(file)?.unwrap_or_default();
        let near = (1..).zip(text.lines()).filter(|(number, _)| (number - line).abs() <= AROUND);
        shown["excerpt"] = json!(Vec::from_iter(near));
    }
    Ok(shown)
}

fn phase(number: usize, phase: &PhaseSummary, origin: i64) -> Value {
    let steps = phase.each_step.iter();
    let steps = steps.map(|it| {
        (it.span.start - origin, it.span.end - it.span.start, it.time as i64, it.kind, it.count)
    });
    let mut shown = json!(phase);
    shown["number"] = number.into();
    shown["sentence"] = phases::sentence(number, phase).into();
    shown["each_step"] = json!(Vec::from_iter(steps));
    shown
}

fn of_overview(document: &Document, program: &Program, origin: i64) -> Result<Value> {
    let shown = phases::shown(program).map(|(number, it)| phase(number, it, origin));
    Ok(json!({
        "phases": Vec::from_iter(shown),
        "conclusion": document.conclusion.sentence,
        "ranks": document.ranks,
        "ranks_legend": job::LEGEND,
        "utilisation": shapes::utilisation_sentence(program),
        "parts": phases::parts_sentence(program),
        "scope": phases::scope(program),
        "steady": overview::steady(program),
        "portions": document.portions(program)?,
        "method": document.method_sentences()?,
    }))
}

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    let (run, origin) = (&document.run, document.trace.origin()?);
    let findings = document.findings.iter().map(|it| program_finding(document, it, origin));
    let mut report = json!({
        "run": run,
        "title": run.command_line(),
        "method": run.method(),
        "findings": findings.collect::<Result<Vec<_>>>()?,
    });
    if let Some(program) = &document.program {
        report["gpu_time"] = program.total.steady.time.into();
        report["steps"] = program.steps().into();
    }
    if let Some(program) = document.overview() {
        report["overview"] = of_overview(document, program, origin)?;
    }
    if run.counters.is_none() {
        let tables = document.timing_tables()?;
        report["idle"] = document.idle_sentence().into();
        report["commands"] = json!(Vec::from_iter(document.top_kernel_command(&tables)));
        block::write(out, "timing", &tables)?;
        block::write(out, "unified-memory", &document.unified_memory()?)?;
    } else if let Some(program) = &document.program {
        report["coverage"] = sampling::coverage_sentence(document.trace)?.into();
        report["commands"] = document.next_commands(program)?.into();
    }
    block::write(out, "report", &report)
}

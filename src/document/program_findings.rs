//! The words for findings about the whole program.

use super::Finding;
use super::attribution::short_lines;
use crate::analysis::Program;
use crate::analysis::diagnoses::{Bottleneck, TENSOR_BUSY, WORTH_SAYING};
use crate::catalog::diagnoses::{Diagnosis, FIGURES, Gaps, NAME, Scope};
use crate::catalog::layout;
use crate::numbers::{MISSING, quantity, times_faster};
use crate::trace::{Axis, place};

/// What the findings come to.
#[derive(Default)]
pub struct Conclusion {
    /// Of all the cures together.
    pub combined_gain: Option<f64>,
    /// Where there are several findings, or none.
    pub sentence: Option<String>,
}

fn gain(saves: f64) -> Option<f64> {
    (saves < 1.0).then(|| 1.0 / (1.0 - saves))
}

fn finding(program: &Program, bottleneck: &Bottleneck) -> Finding {
    let Bottleneck { diagnosis, evidence, saves, .. } = bottleneck;
    let quote = |name: &str| {
        let unit = FIGURES.iter().find(|(known, _)| *known == name).map_or("", |(_, unit)| unit);
        match program.figure(evidence, name) {
            _ if name == NAME => evidence.name.into(),
            Some(busy) if name.ends_with("_busy") => format!("~{busy:.0}%"),
            number => number.map_or(MISSING.into(), |number| quantity(number, unit)),
        }
    };
    let fill = |text: &str| layout::fill(text, quote);
    let precedes =
        matches!(diagnosis.scope, Scope::Gaps(Gaps::Allocating | Gaps::Waiting | Gaps::Computing));
    let at = evidence
        .lines
        .map(|it| format!("{} {}", if precedes { "before" } else { "at" }, short_lines(it)));
    let within =
        (!evidence.modules.is_empty()).then(|| format!("in {}", evidence.modules.join(" and ")));
    let places = Vec::from_iter(at.into_iter().chain(within)).join(", ");
    let most = if places.is_empty() { "" } else { ", most " };
    let for_pytorch = diagnosis.advice_for_pytorch.as_ref().filter(|_| program.has(Axis::Operator));
    let place = evidence.lines.and_then(|lines| place(lines.own));
    // Where the GPU waits for the host, less work on it may only make it wait longer.
    let waits = program.idle.as_ref().is_some_and(|idle| idle.is_slowed);
    Finding {
        id: diagnosis.id.clone(),
        title: fill(&diagnosis.title),
        evidence: format!("{}{most}{places}.", fill(&diagnosis.evidence).trim_end_matches('.')),
        advice: fill(for_pytorch.unwrap_or(&diagnosis.advice)),
        gain: saves.and_then(gain),
        is_upper_bound: diagnosis.is_upper_bound || waits,
        assumes: Some(diagnosis.assumes.clone()).filter(|text| saves.is_some() && !text.is_empty()),
        changes_results: Some(diagnosis.changes_results),
        weight: 100.0 * bottleneck.weight(),
        file: place.map(|(file, ..)| file.into()),
        line: place.map(|(_, line, _)| line.into()),
        is_before_line: precedes,
        modules: evidence.modules.clone(),
        phase: program.phase(),
        example: evidence.example.clone(),
        ..Finding::default()
    }
}

pub fn of(program: &Program, diagnoses: &[Diagnosis]) -> (Vec<Finding>, Conclusion) {
    let Some(bottlenecks) = program.bottlenecks(diagnoses) else { return Default::default() };
    // No two are about the same work or gaps, so their savings add up.
    let combined_gain = bottlenecks.iter().map(|it| it.saves).sum::<Option<f64>>().and_then(gain);
    let findings =
        Vec::from_iter(bottlenecks.iter().map(|bottleneck| finding(program, bottleneck)));
    let about = if findings.iter().any(|it| it.is_upper_bound) { "up to" } else { "about" };
    let sentence = match findings.len() {
        0 => {
            let has_counters = program.total.totals(program.trace).get(TENSOR_BUSY).is_present();
            let limit = if has_counters {
                ""
            } else {
                " Those that need counters had too few to judge by."
            };
            let (count, share) = (diagnoses.len(), 100.0 * WORTH_SAYING);
            Some(format!(
                "No finding: none of the {count} diagnoses holds with a saving of {share:.0}% or more.{limit}"
            ))
        }
        1 => None,
        count => combined_gain
            .map(|gain| format!("The {count} cures together: {about} {}.", times_faster(gain))),
    };
    (findings, Conclusion { combined_gain, sentence })
}

//! What an overview opens with: its method, where a step goes, and the next commands.

use super::attribution::short_lines;
use super::commands::shell_line;
use super::{Document, Program, Sum, sampling};
use crate::analysis::attribution::{called_operator, lines_of};
use crate::numbers::{Number, percent, quantity};
use crate::trace::Axis;
use anyhow::Result;
use serde::Serialize;

/// The steady GPU time divided along one axis, with the most first.
pub struct Division {
    pub axis: Axis,
    pub title: &'static str,
    pub parts: Vec<(String, Sum)>,
}

/// In nanoseconds.
#[derive(Serialize)]
pub struct Steady {
    pub span: f64,
    pub idle: f64,
    warm_up: f64,
    overhead: f64,
}

/// A part of the bar of where the time goes. The parts add up to the steady span.
#[derive(Serialize)]
pub struct Portion {
    pub name: String,
    /// `operator`, `kernel`, `other` or `idle`.
    pub kind: &'static str,
    pub time: Number,
}

const MOST_PORTIONS: usize = 6;
/// As a share of the GPU time.
const SMALLEST_RANGE: f64 = 0.001;

pub fn steady(program: &Program) -> Option<Steady> {
    let idle = program.idle.as_ref()?;
    Some(Steady {
        span: idle.span,
        idle: idle.time,
        warm_up: idle.warm_up,
        overhead: idle.overhead,
    })
}

pub fn divisions(program: &Program) -> Vec<Division> {
    let lines = program.divide(|_| true, lines_of).into_iter();
    let operators = program.divide(|_| true, called_operator).into_iter();
    // Libraries open ranges of their own around next to nothing.
    let matters =
        |(_, sum): &(_, Sum)| sum.steady.time > SMALLEST_RANGE * program.total.steady.time;
    let ranges = program.list(Axis::Range).into_iter().map(|node| (node.name, node.inclusive));
    let all = [
        (Axis::Operator, "Operator", operators.map(|(name, sum)| (name.into(), sum)).collect()),
        (Axis::Module, "Module, without its children", program.module_families(|_| true)),
        (Axis::Line, "Line", lines.map(|(lines, sum)| (short_lines(lines), sum)).collect()),
        (Axis::Range, "NVTX range", ranges.filter(matters).collect()),
    ];
    let present = all.into_iter().filter(|(.., parts)| !parts.is_empty());
    present.map(|(axis, title, parts)| Division { axis, title, parts }).collect()
}

impl Document<'_> {
    /// How much of the program was measured, and how long that held it up.
    pub fn method_sentences(&self) -> Result<Vec<String>> {
        let (trace, kernels) = (self.trace, self.kernels()?);
        let all = kernels.iter().map(|it| it.steady.time).sum();
        let replayed = kernels.iter().filter(|it| it.is_replayed(trace)).map(|it| it.steady.time);
        let share = percent(replayed.fold(0.0, |sum, time| sum + time), all);
        let (replayed, cause) = match trace.report.measured_count()? {
            0 => (String::new(), "Setting the sampler up"),
            _ => (format!(" and {share} is in replayed kernels"), "Replays and set-up"),
        };
        let (gpu, sampled) = (&self.run.gpu, quantity(sampling::coverage(trace)?.covered, "%"));
        let mut sentences =
            vec![format!("{gpu}. Of the kernels' time, {sampled} was sampled{replayed}.")];
        let held: i64 = trace.report.disturbances()?.iter().map(|(start, end)| end - start).sum();
        if held > 0 {
            let held = quantity(held as f64, "ns");
            sentences.push(format!(
                "{cause} held the program up for {held}, which its own timings may include."
            ));
        }
        Ok(sentences)
    }

    /// The costliest operators, or else kernels, then the GPU's other work, and its idle time.
    pub fn portions(&self, program: &Program) -> Result<Vec<Portion>> {
        let Some(steady) = steady(program).filter(|steady| steady.span > 0.0) else {
            return Ok(Vec::new());
        };
        let operators = program.divide(|_| true, called_operator);
        let (kind, top): (_, Vec<_>) = if operators.is_empty() {
            let kernels = self.kernels()?.iter().take(MOST_PORTIONS);
            ("kernel", kernels.map(|it| (self.name_of(&it.kernel), it.steady.time)).collect())
        } else {
            let operators = operators.into_iter().take(MOST_PORTIONS);
            ("operator", operators.map(|(name, sum)| (name.into(), sum.steady.time)).collect())
        };
        // Streams that overlap have more work than time.
        let total = program.total.steady.time;
        let (busy, named) =
            (total.min(steady.span - steady.idle), top.iter().map(|it| it.1).sum::<f64>());
        let scale = busy / total.max(1.0);
        let rest = [
            ("Other GPU work".into(), "other", scale * (total - named)),
            ("GPU idle".into(), "idle", steady.span - busy),
        ];
        let all = top.into_iter().map(|(name, time)| (name, kind, scale * time)).chain(rest);
        let portion =
            |(name, kind, time): (_, _, f64)| Portion { name, kind, time: Number(time.round()) };
        Ok(all.map(portion).filter(|portion| portion.time.0 > 0.0).collect())
    }

    /// The commands that answer the next questions.
    pub fn next_commands(&self, program: &Program) -> Result<Vec<String>> {
        let top = self.kernels()?.first().map(|total| &total.kernel);
        let detailed = top
            .map(|it| self.commands.about_traced(&it.mangled, &it.label, &["--set", "detailed"]));
        let axes = [Axis::Module, Axis::Operator, Axis::Line, Axis::Range];
        let axis = axes.into_iter().find(|&axis| program.has(axis));
        let by = axis.map_or(["--print-summary", "per-kernel"], |axis| ["--group-by", axis.name()]);
        let more = match self.choices.path.as_ref().map(|path| path.to_string_lossy()) {
            Some(path) => [&by[..], &["--format", "html", "--log-file", "overview.html"]]
                .map(|flags| shell_line(["gpucount", "report", &path].iter().chain(flags).copied()))
                .into(),
            None => {
                let lacks_code = axis.is_none_or(|axis| axis == Axis::Range);
                let by = if lacks_code { &["--call-stack", "--group-by", "line"][..] } else { &by };
                vec![self.commands.again(&[&["overview", "-o", "run"], by].concat())]
            }
        };
        Ok(detailed.into_iter().chain(more).collect())
    }
}

//! The tracks that a timeline has beside those of the trace itself.

use super::attribution::{name, short_line};
use super::{Document, PhaseSummary, StepKind};
use crate::analysis::idle::Cause;
use crate::analysis::tracks::{Gap, name_along};
use crate::trace::tracks::CounterTrack;
use crate::trace::{Axis, Launch};
use anyhow::Result;
use std::ops::Range;

/// A step is typical if its time is within this share of the phase's.
const TYPICAL: f64 = 0.2;

/// Its slices are in order, and do not overlap.
pub struct Track {
    /// 0 for gpucount's own.
    pub pid: i64,
    pub title: &'static str,
    /// `step`, `line`, `module`, `operator`, `idle` or `held`.
    pub kind: &'static str,
    pub slices: Vec<(Range<i64>, String)>,
}

fn gap_name(Gap { cause, line, .. }: &Gap) -> String {
    let doing = match cause {
        Cause::Launching => "Launching the next kernel".into(),
        Cause::Allocating => "Allocating or freeing memory".into(),
        Cause::Call(call) => format!("Inside {call}"),
        Cause::Computing => "Running host code or sleeping".into(),
    };
    line.map_or(doing.clone(), |line| format!("{doing}, before {}", short_line(line)))
}

fn steps(phases: &[PhaseSummary], pid: i64) -> Vec<(Range<i64>, String)> {
    let mut slices = Vec::new();
    for (number, phase) in phases.iter().enumerate().filter(|(_, phase)| phase.pid == pid) {
        let mut done = 0.0;
        for step in &phase.each_step {
            done += step.count;
            let count = done.round();
            let name = match (phase.steps, phases.len()) {
                (1, _) => format!("Phase {number}"),
                (_, 1) => format!("Step {count}"),
                _ => format!("Phase {number}, step {count}"),
            };
            let remark = match step.kind {
                _ if step.is_quiet => " (quiet: timed, but not traced)",
                StepKind::WarmUp => " (warm-up)",
                StepKind::Annotated => " (slowed by gpucount)",
                StepKind::Timed | StepKind::Other => "",
            };
            slices.push((step.span.clone(), name + remark));
        }
    }
    slices.sort_by_key(|(span, _)| span.start);
    let mut free_from = i64::MIN;
    slices.retain_mut(|(span, _)| {
        span.start = span.start.max(free_from);
        free_from = free_from.max(span.end);
        !span.is_empty()
    });
    slices
}

impl Document<'_> {
    pub fn tracks(&self) -> Result<Vec<Track>> {
        let mut tracks = Vec::new();
        if let Some(program) = &self.program {
            for process in program.tracks()? {
                let mut add = |title, kind, slices| {
                    tracks.push(Track { pid: process.pid, title, kind, slices })
                };
                add("Steps", "step", steps(&program.phases, process.pid));
                for (title, (axis, all)) in
                    ["Lines", "Modules", "Operators"].into_iter().zip(process.stretches)
                {
                    let slices = all.into_iter().map(|it| (it.span, name(axis, it.name)));
                    add(title, axis.name(), slices.collect());
                }
                let gaps = process.gaps.iter().map(|gap| (gap.span.clone(), gap_name(gap)));
                add("Host, while the GPU idles", "idle", gaps.collect());
            }
        }
        let (origin, held) = (self.trace.origin()?, self.trace.report.disturbances()?.into_iter());
        let held = held.map(|(start, end)| (start.max(origin)..end, "Set-up or replay".into()));
        let slices = held.filter(|(span, _)| !span.is_empty()).collect();
        tracks.push(Track { pid: 0, title: "Held up by gpucount", kind: "held", slices });
        tracks.retain(|track| !track.slices.is_empty());
        Ok(tracks)
    }

    /// The operator, module and line of a launch, as far as they are known.
    pub fn context_of(&self, launch: &Launch) -> Vec<(Axis, &str)> {
        let site = launch.site.and_then(|site| self.program.as_ref()?.site(site.try_into().ok()));
        let along = |axis| Some((axis, name_along(site?, axis)?));
        [Axis::Operator, Axis::Module, Axis::Line].into_iter().filter_map(along).collect()
    }

    /// A step of the chosen or longest phase that takes the usual time, with counters if one has.
    pub fn typical_step(&self, counters: &[CounterTrack]) -> Option<Range<i64>> {
        let program = self.overview()?;
        let phase = program.phases.get(program.only_phase.unwrap_or(0))?;
        let mut timed = Vec::from_iter(phase.each_step.iter().filter(|it| it.is_plain));
        timed.sort_by(|a, b| a.time.total_cmp(&b.time));
        let median = timed.get(timed.len() / 2)?.time;
        let points = counters.first().map_or(&[][..], |track| &track.points);
        let tenths_sampled = |span: &Range<i64>| {
            let [from, to] =
                [span.start, span.end].map(|time| points.partition_point(|it| it.start < time));
            let sampled: i64 = points[from..to].iter().map(|it| it.duration).sum();
            (10 * sampled / (span.end - span.start).max(1)).min(9)
        };
        let usual = timed.into_iter().filter(|it| (it.time - median).abs() <= TYPICAL * median);
        let best =
            usual.max_by_key(|it| (tenths_sampled(&it.span), -(it.time - median).abs() as i64));
        best.map(|step| step.span.clone())
    }
}

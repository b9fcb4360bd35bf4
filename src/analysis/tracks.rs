//! Tracks that explain the GPU's work over time: where it was launched from, and what the host did
//! while there was none.

use super::Program;
use super::attribution::{called_operator, own_line};
use super::idle::{Calls, Cause};
use super::tally::Intervals;
use crate::trace::{Axis, Site, Work};
use anyhow::Result;
use std::ops::Range;

/// Shorter gaps, in nanoseconds, lie between any two kernels.
const SHORTEST_GAP: i64 = 5000;

/// Launches in a row that have the same name along an axis.
pub struct Stretch<'a> {
    pub span: Range<i64>,
    pub name: &'a str,
}

pub struct Gap<'a> {
    pub span: Range<i64>,
    pub cause: Cause,
    /// The line that launched the work after it.
    pub line: Option<&'a str>,
}

/// On each track, nothing overlaps.
pub struct ProcessTracks<'a> {
    pub pid: i64,
    pub stretches: [(Axis, Vec<Stretch<'a>>); 3],
    pub gaps: Vec<Gap<'a>>,
}

/// The one name along an axis that stands for a site.
pub fn name_along(site: &Site, axis: Axis) -> Option<&str> {
    match axis {
        Axis::Operator => called_operator(site),
        Axis::Line => own_line(site),
        Axis::Module | Axis::Range => site.along(axis).next_back(),
    }
}

impl Program<'_> {
    fn stretches(&self, work: &[Work], axis: Axis) -> Vec<Stretch<'_>> {
        let name = |it: &Work| self.site(it.site).and_then(|site| name_along(site, axis));
        let (mut stretches, mut free_from) = (Vec::new(), i64::MIN);
        for run in work.chunk_by(|a, b| a.site == b.site || name(a) == name(b)) {
            let span = run[0].start.max(free_from)..run.iter().map(Work::end).max().unwrap_or(0);
            if let Some(name) = name(&run[0]).filter(|_| !span.is_empty()) {
                free_from = span.end;
                stretches.push(Stretch { span, name });
            }
        }
        stretches
    }

    fn gaps(&self, work: &[Work], calls: &Calls, held: &Intervals) -> Vec<Gap<'_>> {
        let (pid, mut gaps, mut free_from) = (self.trace.pid_of(work), Vec::new(), work[0].start);
        for next in work {
            let (own, whole) = (held.outside(free_from, next.start), next.start - free_from);
            if own >= SHORTEST_GAP && 2 * own > whole {
                gaps.push(Gap {
                    span: free_from..next.start,
                    cause: calls.cause(pid, free_from, next, held),
                    line: self.site(next.site).and_then(own_line),
                });
            }
            free_from = free_from.max(next.end());
        }
        gaps
    }

    pub fn tracks(&self) -> Result<Vec<ProcessTracks<'_>>> {
        const AXES: [Axis; 3] = [Axis::Line, Axis::Module, Axis::Operator];
        // Only an overview follows the host's calls, and hidden launches would look like gaps.
        let has_gaps = self.idle.is_some() && self.trace.info.is_whole();
        if !has_gaps && !AXES.into_iter().any(|axis| self.has(axis)) {
            return Ok(Vec::new());
        }
        let (report, mut work) = (self.trace.report, Vec::new());
        report.each_work(|it| work.push(it))?;
        work.sort_unstable_by_key(|it| (it.process, it.start));
        // Nothing is known of the GPU during a quiet stretch.
        let blocks = report.quiet_stretches()?.into_iter().flat_map(|it| it.blocks);
        let held =
            Intervals(report.disturbances()?).with(blocks.map(|it| (it.span.start, it.span.end)));
        let calls = Calls::of(report)?;
        let of_process = |work: &[Work]| ProcessTracks {
            pid: self.trace.pid_of(work),
            stretches: AXES.map(|axis| (axis, self.stretches(work, axis))),
            gaps: if has_gaps { self.gaps(work, &calls, &held) } else { Vec::new() },
        };
        Ok(work.chunk_by(|a, b| a.process == b.process).map(of_process).collect())
    }
}

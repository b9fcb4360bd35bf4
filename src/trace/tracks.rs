//! Lays the GPU's work and the host's calls out on tracks, so that nothing hides anything else.

use super::{Category, Launch, Span, Trace};
use crate::catalog::layout::Row;
use crate::plan::{DURATION, Metric};
use crate::sharing::Accumulation;
use crate::store::launches::Launches;
use crate::store::spans::Point;
use anyhow::Result;
use std::collections::HashMap;

pub const HOST: [Category; 4] =
    [Category::Range, Category::Api, Category::SlowCall, Category::OsCall];

/// A stream, or one more row of it for work that overlaps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub pid: i64,
    pub device: i64,
    pub stream: i64,
    pub overlap: usize,
}

impl Lane {
    pub fn name(self) -> String {
        let overlap =
            if self.overlap > 0 { format!(", overlap {}", self.overlap) } else { String::new() };
        format!("GPU {} stream {}{overlap}", self.device, self.stream)
    }
}

pub enum GpuWork<'a> {
    /// With its start and duration on the track.
    Launch(&'a Launch, i64, Option<i64>),
    Copy(&'a Span),
}

/// The first of some rows that is free at `start`. It is then taken until `end`.
pub fn take_row(ends: &mut Vec<i64>, start: i64, end: i64) -> usize {
    let row = ends.iter().position(|&taken| taken <= start).unwrap_or(ends.len());
    ends.resize(ends.len().max(row + 1), 0);
    ends[row] = end;
    row
}

/// A sampled metric of one GPU over time. A count is given for each second.
pub struct CounterTrack {
    pub device: i64,
    pub title: String,
    pub unit: String,
    pub points: Vec<Point>,
}

impl Trace<'_> {
    /// When the first thing happened, which timelines count from.
    pub fn origin(&self) -> Result<i64> {
        self.report.first_moment()
    }

    /// By their start, and of equal starts the longest first.
    pub fn each_span(
        &self,
        categories: &[Category],
        visit: impl FnMut(Span) -> Result<()>,
    ) -> Result<()> {
        self.report.each_span(categories, visit)
    }

    /// Visits the launches and copies in the order of time.
    pub fn each_gpu_work(
        &self,
        with_values: bool,
        mut visit: impl FnMut(Lane, GpuWork) -> Result<()>,
    ) -> Result<()> {
        let mut copies = Vec::new();
        self.report.each_span(&[Category::Copy], |copy| {
            copies.push(copy);
            Ok(())
        })?;
        let (mut copies, mut free_from) = (copies.iter().peekable(), 0);
        let mut ends: HashMap<_, Vec<i64>> = HashMap::new();
        let mut place = |work: GpuWork| {
            let ((pid, device, stream), start, duration) = match work {
                GpuWork::Launch(it, start, duration) => (
                    (it.process.pid.into(), it.facts.shape.device.into(), it.facts.stream.into()),
                    start,
                    duration.unwrap_or(0),
                ),
                GpuWork::Copy(it) => {
                    ((it.pid, it.device.unwrap_or(0), it.track), it.start, it.duration)
                }
            };
            let overlap = take_row(
                ends.entry((pid, device, stream)).or_default(),
                start,
                start.saturating_add(duration),
            );
            visit(Lane { pid, device, stream, overlap }, work)
        };
        self.each(Launches::ByStart, with_values, |launch| {
            // A replayed launch has only the time at which the program made it, which a graph's nodes
            // share.
            let (start, duration) = match launch.duration {
                Some(duration) => (launch.start, Some(duration)),
                None => (
                    launch.start.max(free_from),
                    self.values(&launch).get(DURATION).number().map(|time| time as i64),
                ),
            };
            free_from = start.saturating_add(duration.unwrap_or(0)).saturating_add(1);
            while let Some(copy) = copies.next_if(|copy| copy.start <= start) {
                place(GpuWork::Copy(copy))?;
            }
            place(GpuWork::Launch(&launch, start, duration))
        })?;
        copies.try_for_each(|copy| place(GpuWork::Copy(copy)))
    }

    /// The label of the row that shows the metric.
    fn title_of<'m>(&'m self, metric: &'m Metric) -> &'m str {
        let rows = || self.layout.sections.iter().flat_map(|section| &section.rows);
        let stands_for_it = |row: &&Row| {
            self.layout.definitions.get(&row.key).is_some_and(|it| {
                it.unit.is_empty() && it.body.names() == [metric.name.to_lowercase()]
            })
        };
        let row = rows().find(|row| row.key == metric.name).or_else(|| rows().find(stands_for_it));
        row.map_or(&metric.name, |row| &row.label)
    }

    pub fn counter_tracks(&self) -> Result<Vec<CounterTrack>> {
        let track = |points: &[Point]| {
            let (metric, _) = self.info.sampled.metrics().nth(points[0].metric)?;
            let is_count = Accumulation::of(&metric.name) == Accumulation::Count;
            Some(CounterTrack {
                device: points[0].device,
                title: self.title_of(metric).into(),
                unit: format!("{}{}", metric.unit, if is_count { "/s" } else { "" }),
                points: points.into(),
            })
        };
        let points = self.report.counter_points()?;
        let tracks = points.chunk_by(|a, b| (a.device, a.metric) == (b.device, b.metric));
        Ok(tracks.filter_map(track).collect())
    }
}

//! The data of the page's timeline.

use super::block;
use crate::document::Document;
use crate::numbers::Number;
use crate::trace::tracks::{self, CounterTrack, GpuWork};
use crate::trace::{Category, Point};
use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;

/// Slices that do not overlap, each as three numbers: the time since the last one ended, its
/// duration, and the index of its name.
#[derive(Serialize)]
struct Row {
    title: String,
    slices: Vec<i64>,
    #[serde(skip)]
    end: i64,
}

impl Row {
    fn add(&mut self, start: i64, duration: i64, name: usize) {
        self.slices.extend([start.saturating_sub(self.end), duration, name as i64]);
        self.end = start.saturating_add(duration);
    }
}

/// Each point is the time since the last one ended, its duration and its value.
#[derive(Serialize)]
struct Counter<'a> {
    title: String,
    unit: &'a str,
    points: Vec<(i64, i64, Number)>,
}

#[derive(Serialize)]
struct Timeline<'a> {
    /// Each with its kind.
    names: Vec<(String, &'static str)>,
    rows: Vec<Row>,
    counters: Vec<Counter<'a>>,
    /// The start and the end of a typical step.
    step: Option<[i64; 2]>,
}

/// The order of a process's rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Code(usize),
    Stream(tracks::Lane),
    Idle,
    Thread { thread: i64, has_calls: bool, depth: usize },
}

fn packed(points: &[Point], mut end: i64) -> Vec<(i64, i64, Number)> {
    let pack = |it: &Point| {
        let gap = it.start - std::mem::replace(&mut end, it.start + it.duration);
        // Three digits are more than a track can show.
        (gap, it.duration, Number(format!("{:.2e}", it.value).parse().unwrap_or(it.value)))
    };
    points.iter().map(pack).collect()
}

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    let (trace, origin) = (document.trace, document.trace.origin()?);
    let (mut names, mut rows) = (IndexSet::new(), BTreeMap::<(i64, Position), Row>::new());
    let mut index = |text: String, kind| names.insert_full((text, kind)).0;
    let row = |pid: i64, title: String| {
        let is_named = trace.processes.len() > 1 && pid > 0 && !title.is_empty();
        let title = if is_named { format!("{pid}: {title}") } else { title };
        Row { title, slices: Vec::new(), end: origin }
    };
    for (number, track) in document.tracks()?.into_iter().enumerate() {
        let mut own = row(track.pid, track.title.into());
        for (span, name) in track.slices {
            own.add(span.start, span.end - span.start, index(name, track.kind));
        }
        let position = if track.kind == "idle" { Position::Idle } else { Position::Code(number) };
        rows.insert((if track.pid == 0 { i64::MAX } else { track.pid }, position), own);
    }
    let mut kernels = HashMap::new();
    trace.each_gpu_work(false, |lane, work| {
        let own = rows
            .entry((lane.pid, Position::Stream(lane)))
            .or_insert_with(|| row(lane.pid, lane.name()));
        match work {
            GpuWork::Copy(it) => own.add(it.start, it.duration, index(it.name.clone(), "copy")),
            GpuWork::Launch(it, start, duration) => {
                let new = || index(document.name_of(&it.kernel), "kernel");
                own.add(
                    start,
                    duration.unwrap_or(0),
                    *kernels.entry(it.kernel.id).or_insert_with(new),
                );
            }
        }
        Ok(())
    })?;
    let mut ends = HashMap::new();
    trace.each_span(&tracks::HOST, |it| {
        let (thread, has_calls) = (it.track, it.category != Category::Range);
        let depth = tracks::take_row(
            ends.entry((it.pid, thread, has_calls)).or_default(),
            it.start,
            it.end(),
        );
        let title = || match depth {
            0 => format!("Thread {thread} {}", if has_calls { "calls" } else { "ranges" }),
            _ => String::new(),
        };
        let own = rows.entry((it.pid, Position::Thread { thread, has_calls, depth }));
        own.or_insert_with(|| row(it.pid, title())).add(
            it.start,
            it.duration,
            index(it.name, it.category.name()),
        );
        Ok(())
    })?;
    let tracks = trace.counter_tracks()?;
    let has_several_gpus = tracks.iter().any(|track| track.device != tracks[0].device);
    let counters = tracks.iter().map(|CounterTrack { device, title, unit, points }| Counter {
        title: if has_several_gpus { format!("GPU {device}: {title}") } else { title.clone() },
        unit,
        points: packed(points, origin),
    });
    let timeline = Timeline {
        names: names.into_iter().collect(),
        rows: rows.into_values().collect(),
        counters: counters.collect(),
        step: document.typical_step(&tracks).map(|step| [step.start - origin, step.end - origin]),
    };
    block::write(out, "timeline", &timeline)
}

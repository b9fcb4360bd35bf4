//! The data of the HTML report's timeline.

use super::tracks::{self, GpuWork};
use crate::report::events::Category;
use crate::report::view::View;
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// Slices that do not overlap, each as three numbers: the time since the last one ended, its
/// duration, and the index of its name.
#[derive(Default, Serialize)]
struct Row {
    title: String,
    slices: Vec<i64>,
    #[serde(skip)]
    end: i64,
}

impl Row {
    fn add(&mut self, start: i64, duration: i64, name: usize) {
        self.slices.extend([start - self.end, duration, name as i64]);
        self.end = start + duration;
    }
}

/// Each point is its start, duration and value.
#[derive(Serialize)]
struct Counter {
    title: String,
    unit: String,
    points: Vec<(i64, i64, f32)>,
}

#[derive(Default, Serialize)]
pub struct Timeline {
    /// Each with its kind.
    names: Vec<(String, &'static str)>,
    rows: Vec<Row>,
    counters: Vec<Counter>,
}

pub fn timeline(view: &View, options: &super::Options) -> Result<Timeline> {
    let (report, mut timeline) = (view.report, Timeline::default());
    let (origin, several) = (report.first_moment()?, report.process_names()?.len() > 1);
    let of_process =
        |pid: i64, title: String| if several { format!("{pid}: {title}") } else { title };
    let mut known: HashMap<(String, &str), usize> = HashMap::new();
    let mut name = |text: String, kind: &'static str| {
        *known.entry((text, kind)).or_insert_with_key(|key| {
            timeline.names.push((key.0.clone(), kind));
            timeline.names.len() - 1
        })
    };
    let (mut streams, mut kernels): (BTreeMap<_, Row>, HashMap<_, _>) = Default::default();
    tracks::each_gpu_work(view, false, |lane, work| {
        let row = streams
            .entry(lane)
            .or_insert_with(|| Row { title: of_process(lane.pid, lane.name()), ..Row::default() });
        match work {
            GpuWork::Copy(it) => {
                row.add(it.start - origin, it.duration, name(it.name.clone(), "copy"))
            }
            GpuWork::Launch(it, start, duration) => {
                let name = *kernels
                    .entry(it.kernel.id)
                    .or_insert_with(|| name(options.name_of(&it.kernel), "kernel"));
                row.add(start - origin, duration.unwrap_or(0), name)
            }
        }
        Ok(())
    })?;
    let (mut threads, mut ends): (BTreeMap<_, Row>, HashMap<_, _>) = Default::default();
    report.each_event(&tracks::HOST, |it| {
        let thread = (it.pid, it.track, it.category != Category::Range);
        let depth =
            tracks::take_row(ends.entry(thread).or_default(), it.start, it.start + it.duration);
        let title = || {
            of_process(
                it.pid,
                format!("Thread {} {}", it.track, if thread.2 { "calls" } else { "ranges" }),
            )
        };
        let row = threads.entry((thread, depth)).or_insert_with(|| Row {
            title: if depth == 0 { title() } else { String::new() },
            ..Row::default()
        });
        row.add(it.start - origin, it.duration, name(it.name, it.category.name()));
        Ok(())
    })?;
    let mut held = Row { title: "Held by gpucount".into(), ..Row::default() };
    for (start, end) in report.disturbances()?.into_iter().filter(|it| it.1 > origin) {
        held.add(
            start.max(origin) - origin,
            end - start.max(origin),
            name("set-up or replay".into(), "held"),
        );
    }
    timeline.rows = streams
        .into_values()
        .chain(threads.into_values())
        .chain([held])
        .filter(|row| !row.slices.is_empty())
        .collect();
    let names = tracks::counters(view);
    for points in
        report.counter_points()?.chunk_by(|a, b| (a.device, a.metric) == (b.device, b.metric))
    {
        let Some((title, unit)) = names.get(points[0].metric).cloned() else { continue };
        timeline.counters.push(Counter {
            title,
            unit,
            points: points
                .iter()
                .map(|it| (it.start - origin, it.duration, it.value as f32))
                .collect(),
        });
    }
    Ok(timeline)
}

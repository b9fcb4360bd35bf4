//! The timeline in the JSON trace format that Perfetto opens, written an event at a time.

use super::numbers;
use super::tracks::{self, GpuWork, Lane};
use crate::report::events::{Category, Event};
use crate::report::view::{Launch, View};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::collections::{HashMap, HashSet};
use std::io::Write;

/// The thread IDs of streams lie above every real one, and those of their overlaps above them.
const STREAMS: i64 = 1 << 30;
const OVERLAPS: i64 = STREAMS + (1 << 28);

/// A process ID and a thread ID.
type Track = (i64, i64);

struct Trace<'a> {
    out: &'a mut dyn Write,
    /// Times count from the first event, since a JSON number cannot hold nanoseconds since 1970.
    origin: i64,
    named: HashSet<Track>,
    overlaps: HashMap<Lane, i64>,
    /// The thread and the start of each call, by its process and correlation ID.
    calls: HashMap<(i64, i64), (i64, i64)>,
    next_id: u64,
}

impl Trace<'_> {
    fn event(&mut self, event: Value) -> Result<()> {
        Ok(write!(self.out, ",\n{event}")?)
    }

    fn microseconds(&self, time: i64) -> f64 {
        time.saturating_sub(self.origin) as f64 / 1e3
    }

    fn track(&mut self, (pid, tid): Track, name: impl FnOnce() -> String) -> Result<Track> {
        if self.named.insert((pid, tid)) {
            self.event(json!({
                "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name()}
            }))?;
        }
        Ok((pid, tid))
    }

    fn slice(
        &mut self,
        category: &str,
        (pid, tid): Track,
        name: &str,
        (start, duration): (i64, Option<i64>),
        args: Value,
    ) -> Result<()> {
        let start = self.microseconds(start);
        let mut event = json!({
            "ph": "i",
            "cat": category,
            "name": name,
            "pid": pid,
            "tid": tid,
            "ts": start,
            "args": args
        });
        // With no duration it stays an instant.
        if let Some(duration) = duration {
            (event["ph"], event["dur"]) = ("X".into(), (duration as f64 / 1e3).into());
        }
        self.event(event)
    }

    /// Only asynchronous events may overlap without nesting.
    fn asynchronous(&mut self, event: &Event) -> Result<()> {
        self.next_id += 1;
        let args = event.bytes.map_or(json!({}), |bytes| json!({"bytes": bytes}));
        for (phase, time) in [("b", event.start), ("e", event.start.saturating_add(event.duration))]
        {
            self.event(json!({
                "ph": phase, "cat": event.category.name(), "name": event.name, "pid": event.pid,
                "id2": {
                    "local": format!("{:#x}", self.next_id)
                }, "ts": self.microseconds(time), "args": args,
            }))?;
        }
        Ok(())
    }

    /// `open` has the ends of the slices that the event's thread is inside.
    fn host(&mut self, event: &Event, open: &mut Vec<i64>) -> Result<()> {
        let end = event.start.saturating_add(event.duration);
        open.retain(|&it| it > event.start);
        if open.last().is_some_and(|&outer| outer < end) {
            return self.asynchronous(event);
        }
        open.push(end);
        let track =
            self.track((event.pid, event.track % STREAMS), || format!("thread {}", event.track))?;
        if let Some(correlation) = event.correlation {
            self.calls.insert((event.pid, correlation), (track.1, event.start));
        }
        let args = event.correlation.map_or(json!({}), |it| json!({"correlation": it}));
        self.slice(
            event.category.name(),
            track,
            &event.name,
            (event.start, Some(event.duration)),
            args,
        )
    }

    fn gpu(&mut self, view: &View, keys: &[&str], lane: Lane, work: GpuWork) -> Result<()> {
        let next = OVERLAPS + self.overlaps.len() as i64;
        let tid = match lane.overlap {
            0 => STREAMS + ((lane.device % 64) << 22) + lane.stream % (1 << 22),
            _ => *self.overlaps.entry(lane).or_insert(next),
        };
        let track = self.track((lane.pid, tid), || lane.name())?;
        let (start, correlation) = match work {
            GpuWork::Copy(it) => {
                self.slice(
                    "copy",
                    track,
                    &it.name,
                    (it.start, Some(it.duration)),
                    json!({"bytes": it.bytes}),
                )?;
                (it.start, it.correlation)
            }
            GpuWork::Launch(it, start, duration) => {
                self.slice(
                    "kernel",
                    track,
                    &crate::text::clip(&it.kernel.label, 256),
                    (start, duration),
                    arguments(view, keys, it),
                )?;
                (start, it.correlation)
            }
        };
        let Some(&call) = correlation.and_then(|it| self.calls.get(&(lane.pid, it))) else {
            return Ok(());
        };
        self.next_id += 1;
        [("s", call), ("f", (tid, start))].into_iter().try_for_each(|(phase, (tid, time))| {
            self.event(json!({
                "ph": phase,
                "bp": "e",
                "cat": "launch",
                "name": "launch",
                "id": self.next_id,
                "pid": lane.pid,
                "tid": tid,
                "ts": self.microseconds(time)
            }))
        })
    }

    /// Between bursts a track falls to zero, and another track says that nothing was sampled then.
    fn counters(&mut self, view: &View) -> Result<()> {
        let (points, tracks) = (view.report.counter_points()?, tracks::counters(view));
        let mut marked = HashSet::new();
        for burst in points.chunk_by(|a, b| {
            (a.device, a.metric, a.start + a.duration) == (b.device, b.metric, b.start)
        }) {
            let (first, last) = (&burst[0], &burst[burst.len() - 1]);
            let Some((name, unit)) = tracks.get(first.metric) else { continue };
            let (name, end) = (format!("GPU {} {name}", first.device), last.start + last.duration);
            for (time, value) in burst.iter().map(|it| (it.start, it.value)).chain([(end, 0.0)]) {
                self.event(json!({
                    "ph": "C",
                    "name": name,
                    "pid": 0,
                    "ts": self.microseconds(time),
                    "args": {unit: value}
                }))?;
            }
            if marked.insert((first.device, first.start)) {
                let track = self.track((0, STREAMS + first.device), || {
                    format!("GPU {} is sampled", first.device)
                })?;
                self.slice(
                    "sampling",
                    track,
                    "burst",
                    (first.start, Some(end - first.start)),
                    json!({}),
                )?;
            }
        }
        Ok(())
    }
}

fn arguments(view: &View, keys: &[&str], launch: &Launch) -> Value {
    let (values, shape) = (view.values(launch), launch.facts.shape);
    let number =
        |&key: &&str| Some((key.replace('.', "_"), numbers::json(values.get(key).number()?)));
    let mut args: Map<String, Value> = keys.iter().filter_map(number).collect();
    if !launch.is_range() {
        args.extend(
            [("grid", shape.grid), ("block", shape.block)]
                .map(|(name, size)| (name.into(), super::dimensions(size).into())),
        );
    }
    args.into()
}

pub fn write(view: &View, out: &mut dyn Write) -> Result<()> {
    let report = view.report;
    let process = |pid: i64, name: &str| {
        json!({
            "ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}
        })
    };
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}", process(0, "gpucount"))?;
    let mut trace = Trace {
        out,
        origin: report.first_moment()?,
        named: HashSet::new(),
        overlaps: HashMap::new(),
        calls: HashMap::new(),
        next_id: 0,
    };
    report.process_names()?.iter().try_for_each(|(pid, name)| trace.event(process(*pid, name)))?;
    let (mut open, keys) = (HashMap::new(), report.layout.keys());
    report.each_event(&tracks::HOST, |it| {
        trace.host(&it, open.entry((it.pid, it.track)).or_default())
    })?;
    tracks::each_gpu_work(view, true, |lane, work| trace.gpu(view, &keys, lane, work))?;
    report.each_event(&[Category::GpuFault, Category::Migration, Category::CpuFault], |it| {
        trace.asynchronous(&it)
    })?;
    trace.counters(view)?;
    Ok(writeln!(out, "\n]}}")?)
}

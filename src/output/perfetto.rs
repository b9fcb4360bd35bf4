//! The timeline in the JSON trace format that Perfetto opens, written an event at a time.

use crate::document::Document;
use crate::document::timeline;
use crate::numbers::{Number, dimensions};
use crate::trace::tracks::{self, CounterTrack, GpuWork, Lane};
use crate::trace::{Category, Launch, Span};
use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};
use std::collections::{HashMap, HashSet};
use std::io::Write;

/// The thread IDs of streams lie above every real one, and those of their overlaps above them.
const STREAMS: i64 = 1 << 30;
const OVERLAPS: i64 = STREAMS + (1 << 28);
/// Those of the tracks for steps, modules and the like.
const EXPLANATIONS: i64 = STREAMS + (1 << 29);

/// Linux has no higher process ID.
const PROCESSES: i64 = 1 << 22;

/// A process ID and a thread ID.
type Track = (i64, i64);

struct Export<'a> {
    out: &'a mut dyn Write,
    /// Times count from the first event, since a JSON number cannot hold nanoseconds since 1970.
    origin: i64,
    /// Added to process IDs, which the hosts of several reports may share.
    offset: i64,
    named: HashSet<Track>,
    overlaps: IndexSet<Lane>,
    /// The thread and the start of each call, by its process and correlation ID.
    calls: HashMap<(i64, i64), (i64, i64)>,
    next_id: u64,
}

impl Export<'_> {
    fn event(&mut self, mut event: Value) -> Result<()> {
        event["pid"] = (event["pid"].as_i64().unwrap_or(0) + self.offset).into();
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
    fn asynchronous(&mut self, event: &Span) -> Result<()> {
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
    fn host(&mut self, event: &Span, open: &mut Vec<i64>) -> Result<()> {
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

    fn gpu(&mut self, document: &Document, keys: &[&str], lane: Lane, work: GpuWork) -> Result<()> {
        let tid = match lane.overlap {
            0 => STREAMS + ((lane.device % 64) << 22) + lane.stream % (1 << 22),
            _ => OVERLAPS + self.overlaps.insert_full(lane).0 as i64,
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
                    arguments(document, keys, it),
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

    fn explanation(&mut self, number: i64, own: &timeline::Track) -> Result<()> {
        let track = self.track((own.pid, EXPLANATIONS + number), || own.title.into())?;
        own.slices.iter().try_for_each(|(span, name)| {
            self.slice(own.kind, track, name, (span.start, Some(span.end - span.start)), json!({}))
        })
    }

    /// Between bursts a track falls to zero, and another track says that nothing was sampled then.
    fn counters(&mut self, tracks: &[CounterTrack]) -> Result<()> {
        let mut marked = HashSet::new();
        let bursts = tracks.iter().flat_map(|track| {
            track.points.chunk_by(|a, b| a.start + a.duration == b.start).map(move |it| (track, it))
        });
        for (CounterTrack { title, unit, .. }, burst) in bursts {
            let (first, last) = (&burst[0], &burst[burst.len() - 1]);
            let (name, end) = (format!("GPU {} {title}", first.device), last.start + last.duration);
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

fn arguments(document: &Document, keys: &[&str], launch: &Launch) -> Value {
    let (values, shape) = (document.trace.values(launch), launch.facts.shape);
    let number =
        |&key: &&str| Some((key.replace('.', "_"), json!(Number(values.get(key).number()?))));
    let mut args: Map<String, Value> = keys.iter().filter_map(number).collect();
    if !launch.is_range() {
        args.extend(
            [("grid", shape.grid), ("block", shape.block)]
                .map(|(name, size)| (name.into(), dimensions(size).into())),
        );
    }
    let context = document.context_of(launch).into_iter();
    args.extend(context.map(|(axis, name)| (axis.name().into(), name.into())));
    args.into()
}

fn process(pid: i64, name: &str) -> Value {
    json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
}

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    write_all(document.trace.origin()?, out, &mut |add| add(document))
}

/// Takes one report's document.
pub type Add<'a> = &'a mut dyn FnMut(&Document) -> Result<()>;

/// One timeline of the reports that `each` adds, from the earliest of their origins.
pub fn write_all(
    origin: i64,
    out: &mut dyn Write,
    each: &mut dyn FnMut(Add) -> Result<()>,
) -> Result<()> {
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}", process(0, "gpucount"))?;
    let (mut offset, mut next_id) = (0, 0);
    each(&mut |document| {
        let (named, overlaps, calls) = Default::default();
        let mut export = Export { out, origin, offset, named, overlaps, calls, next_id };
        add(document, &mut export)?;
        (offset, next_id) = (offset + PROCESSES, export.next_id);
        Ok(())
    })?;
    Ok(writeln!(out, "\n]}}")?)
}

fn add(document: &Document, export: &mut Export) -> Result<()> {
    let trace = document.trace;
    for it in trace.processes.values() {
        let rank = it.rank.map(|rank| format!(", rank {rank} on {}", it.host));
        export.event(process(it.pid.into(), &(it.name.clone() + &rank.unwrap_or_default())))?;
    }
    let (mut open, keys) = (HashMap::new(), trace.layout.keys());
    trace.each_span(&tracks::HOST, |it| {
        export.host(&it, open.entry((it.pid, it.track)).or_default())
    })?;
    for (number, track) in (0..).zip(document.tracks()?) {
        export.explanation(number, &track)?;
    }
    trace.each_gpu_work(true, |lane, work| export.gpu(document, &keys, lane, work))?;
    let memory = [Category::GpuFault, Category::Migration, Category::CpuFault];
    trace.each_span(&memory, |it| export.asynchronous(&it))?;
    export.counters(&trace.counter_tracks()?)
}

//! The timeline in the JSON trace format that Perfetto opens, written an event at a time.

use super::numbers;
use crate::plan::DURATION;
use crate::report::view::View;
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::ops::Range;

/// Two bits of a stream's thread ID number its lanes.
const LANES: usize = 4;
const LANE_STEP: i64 = 1 << 28;

struct Trace<'a> {
    out: &'a mut dyn Write,
    /// Times count from the first event, since a JSON number cannot hold nanoseconds since 1970.
    origin: i64,
    tracks: HashSet<(i64, i64)>,
}

/// A thread ID for a stream, above every real one.
fn stream_track(device: i64, stream: i64) -> (i64, String) {
    (
        (1 << 30) + ((device % 64) << 22) + stream % (1 << 22),
        format!("GPU {device} stream {stream}"),
    )
}

impl Trace<'_> {
    fn event(&mut self, event: Value) -> Result<()> {
        Ok(write!(self.out, ",\n{event}")?)
    }

    fn microseconds(&self, time: i64) -> f64 {
        time.saturating_sub(self.origin) as f64 / 1e3
    }

    fn slice(
        &mut self,
        category: &str,
        pid: i64,
        track: (i64, String),
        name: &str,
        (start, duration): (i64, Option<f64>),
        args: Value,
    ) -> Result<()> {
        if self.tracks.insert((pid, track.0)) {
            self.event(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": track.0, "args": {"name": track.1}}))?;
        }
        let start = self.microseconds(start);
        let mut event = json!({"ph": "i", "cat": category, "name": name, "pid": pid, "tid": track.0, "ts": start, "args": args});
        // With no duration it stays an instant.
        if let Some(duration) = duration {
            (event["ph"], event["dur"]) = ("X".into(), (duration / 1e3).into());
        }
        self.event(event)
    }
}

pub fn write(view: &View, out: &mut dyn Write) -> Result<()> {
    let report = view.report;
    let tables = [
        "launch_rows",
        "copy_rows",
        "api_rows",
        "range_rows",
        "cpu_fault_rows",
        "gpu_fault_rows",
        "migration_rows",
    ];
    let firsts =
        tables.map(|table| format!("SELECT min(start) AS first FROM {table}")).join(" UNION ALL ");
    let origin = report.one(&format!("SELECT min(first) FROM ({firsts})"), ())?.unwrap_or(0);
    write!(
        out,
        "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}",
        json!({"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "gpucount"}})
    )?;
    let mut trace = Trace { out, origin, tracks: HashSet::new() };
    for (pid, name) in report.rows::<(i64, String)>("SELECT pid, name FROM processes", ())? {
        trace.event(
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}),
        )?;
    }
    launches(view, &mut trace)?;
    let joined = |columns: &str, table: &str| {
        format!(
            "SELECT p.pid, t.text, start, duration, {columns} FROM {table} r JOIN labels t ON t.id = r.label JOIN processes p ON p.id = r.process"
        )
    };
    report.each(&joined("device, stream, bytes", "copy_rows"), (), |row| {
        let (pid, name, start, duration, device, stream, bytes): (
            i64,
            String,
            i64,
            f64,
            i64,
            i64,
            i64,
        ) = row.try_into()?;
        trace.slice(
            "copy",
            pid,
            stream_track(device, stream),
            &name,
            (start, Some(duration)),
            json!({"bytes": bytes}),
        )
    })?;
    report.each(&joined("thread, correlation", "api_rows"), (), |row| {
        let (pid, name, start, duration, thread, correlation): (i64, String, i64, f64, i64, i64) =
            row.try_into()?;
        trace.slice(
            "api",
            pid,
            (thread % (1 << 30), format!("thread {thread}")),
            &name,
            (start, Some(duration)),
            json!({"correlation": correlation}),
        )
    })?;
    // These can overlap without nesting, which only asynchronous events may.
    for (category, sql) in [
        ("nvtx", joined("r.rowid, 0", "range_rows")),
        ("gpu_fault", joined("r.rowid, 0", "gpu_fault_rows")),
        ("migration", joined("r.rowid, bytes", "(SELECT rowid, *, direction AS label FROM migration_rows)")),
        ("cpu_fault", "SELECT p.pid, 'CPU page fault', start, 0, r.rowid, 0 FROM cpu_fault_rows r JOIN processes p ON p.id = r.process".into()),
    ] {
        report.each(&sql, (), |row| {
            let (pid, name, start, duration, id, bytes): (i64, String, i64, i64, i64, i64) = row.try_into()?;
            let args = if bytes > 0 { json!({"bytes": bytes}) } else { json!({}) };
            [("b", start), ("e", start.saturating_add(duration))].into_iter().try_for_each(|(phase, time)| {
                trace.event(json!({"ph": phase, "cat": category, "name": name, "pid": pid, "id2": {"local": format!("{id:#x}")}, "ts": trace.microseconds(time), "args": args}))
            })
        })?;
    }
    Ok(writeln!(out, "\n]}}")?)
}

fn launches(view: &View, trace: &mut Trace) -> Result<()> {
    let keys = view.report.layout.keys();
    let mut free_from = 0;
    let mut lanes: HashMap<_, [Range<i64>; LANES]> = HashMap::new();
    view.each_launch(|launch| {
        let (values, shape) = (view.values(&launch), launch.facts.shape);
        let mut args: Map<String, Value> = keys
            .iter()
            .filter_map(|&key| {
                Some((key.replace('.', "_"), numbers::json(values.get(key).number()?)))
            })
            .collect();
        args.extend(
            [("grid", shape.grid), ("block", shape.block)]
                .map(|(name, size)| (name.into(), super::dimensions(size).into())),
        );
        // A replayed launch has only the time at which the program made it, which a graph's nodes share.
        let (start, duration) = match launch.duration {
            Some(duration) => (launch.start, Some(duration as f64)),
            None => (launch.start.max(free_from), values.get(DURATION).number()),
        };
        let span = start..start.saturating_add(duration.unwrap_or(0.0) as i64);
        free_from = span.end.saturating_add(1);
        let (id, name) = stream_track(shape.device.into(), launch.facts.stream.into());
        // Kernels of one stream can overlap, and slices of one track must nest.
        let latest = lanes.entry((launch.process.pid, id)).or_default();
        let is_free = |other: &Range<i64>| other.end <= span.start || span.end <= other.start;
        let lane = latest.iter().position(is_free).unwrap_or(LANES - 1);
        latest[lane] = span;
        let track = match lane {
            0 => (id, name),
            _ => (id + lane as i64 * LANE_STEP, format!("{name}, overlap {lane}")),
        };
        trace.slice(
            "kernel",
            launch.process.pid.into(),
            track,
            &super::clip(&launch.kernel.label, 256),
            (start, duration),
            args.into(),
        )
    })
}

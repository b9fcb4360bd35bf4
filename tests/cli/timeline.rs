//! The Perfetto timeline against the rules of the Trace Event Format.

use crate::support::*;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

fn nanoseconds(microseconds: &Value) -> i64 {
    (microseconds.as_f64().unwrap() * 1e3).round() as i64
}

/// The kernels of a trace whose events have their fields, nest on each thread, and end once begun.
fn checked_kernels(scratch: &Scratch, report: &str) -> Vec<Value> {
    let trace = scratch.gpucount(&format!("report {report} --format perfetto")).expect(0).json();
    let mut threads: HashMap<_, Vec<(i64, i64)>> = HashMap::new();
    let mut begun = HashSet::new();
    for event in list(&trace["traceEvents"]) {
        let (pid, name) = (event["pid"].as_i64().unwrap(), event["name"].as_str().unwrap());

        let id = format!("{pid} {} {}", event["cat"], event["id2"]["local"]);
        match event["ph"].as_str().unwrap() {
            "M" => assert!(
                ["process_name", "thread_name"].contains(&name)
                    && event["args"]["name"].is_string()
            ),
            "X" => {
                let thread = i32::try_from(event["tid"].as_i64().unwrap()).unwrap();
                let (start, duration) = (nanoseconds(&event["ts"]), nanoseconds(&event["dur"]));
                assert!(start >= 0 && duration >= 0, "{event}");
                threads.entry((pid, thread)).or_default().push((start, start + duration));
            }
            "b" => assert!(nanoseconds(&event["ts"]) >= 0 && begun.insert(id), "{event}"),
            "e" => assert!(nanoseconds(&event["ts"]) >= 0 && begun.remove(&id), "{event}"),
            "s" | "f" => assert!(event["id"].is_u64() && nanoseconds(&event["ts"]) >= 0),
            other => panic!("unknown phase {other}"),
        }
    }
    assert!(begun.is_empty(), "{begun:?}");
    for slices in threads.values() {
        let crosses = |a: &(i64, i64), b: &(i64, i64)| a.0 < b.0 && b.0 < a.1 && a.1 < b.1;
        assert!(slices.iter().all(|a| !slices.iter().any(|b| crosses(a, b))), "{slices:?}");
    }
    list(&trace["traceEvents"]).iter().filter(|event| event["cat"] == "kernel").cloned().collect()
}

#[test]
fn recorded_runs_give_valid_traces_with_counters_on_their_launches() {
    let scratch = Scratch::new();
    assert_eq!(checked_kernels(&scratch, "timing").len(), 4);
    let kernels = checked_kernels(&scratch, "h100");
    assert_eq!(kernels.len(), 12);
    assert_eq!(kernels[0]["args"][SECTORS.replace('.', "_")], 1_048_576);
}

#[test]
fn kernels_and_ranges_that_overlap_still_give_a_valid_trace() {
    let scratch = Scratch::new();
    scratch.write("overlap.gpucount", std::fs::read(scratch.path("timing.gpucount")).unwrap());
    let overlap = "
        UPDATE launch_rows SET duration = 1500, start = (SELECT max(start + duration) FROM \
                   copy_rows) + id * 1000;
        INSERT INTO range_rows (process, label, thread, start, duration)
            SELECT process, (SELECT min(id) FROM labels), 1, start, duration FROM launch_rows;";
    let report = rusqlite::Connection::open(scratch.path("overlap.gpucount")).unwrap();
    report.execute_batch(overlap).unwrap();
    let kernels = checked_kernels(&scratch, "overlap");
    let tracks: HashSet<_> = kernels.iter().map(|kernel| kernel["tid"].as_i64()).collect();
    assert_eq!((kernels.len(), tracks.len()), (4, 2));
    let kept = "SELECT sum(category = 'kernel') || ' ' || sum(category = 'nvtx') FROM slice WHERE \
                dur = 1500";
    assert_eq!(scratch.ask_perfetto("overlap", kept), "4 4");
}

#[test]
fn an_overviews_trace_has_its_steps_and_each_kernels_code() {
    let query = "SELECT sum(category = 'step') || ' ' || sum(category = 'module' AND name = '0.up') || ' ' \
                 || sum(category = 'kernel' AND extract_arg(arg_set_id, 'args.operator') = 'aten::relu' \
                 AND extract_arg(arg_set_id, 'args.line') GLOB 'model.py:*') FROM slice";
    assert_eq!(Scratch::new().ask_perfetto("overview", query), "20 40 80");
}

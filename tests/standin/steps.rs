//! Phases and their steps, and launches that take their sites from an earlier step.

use crate::hosts::programs;
use crate::*;

/// Two loops run the same forty launches, from different lines. A third is shorter.
const SCRIPT: &str = r#"
import sys
from driver import cuda, launch

def half():
    for _ in range(20):
        launch()

def step():
    half()
    half()
    cuda.cuMemsetD8Async(__import__("driver").cell, 0, 8, None)
    cuda.cuCtxSynchronize()

for _ in range(int(sys.argv[1])):
    step()
for _ in range(int(sys.argv[1])):
    step()
"#;

/// Whether some launch in the report `run` took its site from an earlier step.
pub fn has_repeated(scratch: &Scratch) -> bool {
    let file = rusqlite::Connection::open(scratch.path("run.gpucount")).unwrap();
    let sql = "SELECT value ->> 'annotation_switches' != '{}' FROM meta WHERE key = 'info'";
    file.query_row(sql, (), |row| row.get(0)).unwrap()
}

#[test]
fn repeated_steps_keep_their_lines_and_another_loop_gets_its_own() {
    let mut scratch = stand_in();
    scratch.write("script.py", SCRIPT);
    scratch.set("PYTHONPATH", repository().join("tests/standin/programs"));
    scratch.shell(&saved("overview --trace-every-step", "python3 script.py 100")).expect(0);
    let report = scratch.report("run");
    let phase = &report["phases"][0];
    assert!(phase["steps"] == 200 && phase["launches"] == 41, "{phase}");
    let file = rusqlite::Connection::open(scratch.path("run.gpucount")).unwrap();
    assert!(has_repeated(&scratch));
    let at = |line: u32| {
        let sql = "SELECT count(*) FROM launch_frames WHERE name GLOB '*script.py:' || ? || ' *'";
        file.query_row(sql, [line], |row| row.get::<_, u32>(0)).unwrap()
    };
    assert_eq!([at(10), at(11), at(16) + at(18)], [4000, 4000, 8000]);
    assert!(at(16).abs_diff(4000) <= 40, "a change of loop is noticed within a step: {}", at(16));
}

#[test]
fn quiet_steps_are_counted_and_have_no_rows() {
    let mut scratch = stand_in();
    scratch.write("script.py", SCRIPT);
    scratch.set("PYTHONPATH", repository().join("tests/standin/programs"));
    scratch.shell(&saved("overview", "python3 script.py 1500")).expect(0);
    let report = scratch.report("run");
    assert!(
        report["phases"][0]["steps"] == 3000 && report["incomplete"] == false,
        "{}",
        report["phases"]
    );
    assert_eq!(report["kernels"][0]["count"], 120_000);
    assert!(scratch.read("results").contains("were only timed"));
    let file = rusqlite::Connection::open(scratch.path("run.gpucount")).unwrap();
    let count = |sql| file.query_row(sql, (), |row| row.get::<_, u32>(0)).unwrap();
    assert!(count("SELECT count(*) FROM launches") < 60_000);
    // The second loop is noticed, and gets its own line.
    assert!(count("SELECT count(*) FROM launch_frames WHERE name GLOB '*script.py:18 *'") >= 80);
}

#[test]
fn a_forked_process_has_quiet_steps_too() {
    let mut scratch = stand_in();
    let fork = "import os, time\nif os.fork(): os._exit(os.wait()[1])";
    scratch.write("script.py", format!("{fork}{SCRIPT}time.sleep(0.3)\nos._exit(0)"));
    scratch.set("PYTHONPATH", repository().join("tests/standin/programs"));
    scratch.shell(&saved("overview", "python3 script.py 1500")).expect(0);
    let report = scratch.report("run");
    let phase = &report["phases"][0];
    assert!(phase["quiet_steps"].as_u64() > Some(1500) && report["incomplete"] == false, "{phase}");
    assert_near(phase["steps"].as_f64().unwrap(), 3000.0, 1.0);
    assert!(report["notes"].to_string().contains("_exit"));
}

#[test]
fn quiet_steps_of_graphs_and_launches_are_counted_whatever_their_mix() {
    let scratch = stand_in();
    // Among them are graphs of one node, steps before a capture, and kernels at even distances.
    for seed in [0, 4, 5, 6, 7, 8, 25, 33, 35] {
        let program = format!("python3 -B {}/loops.py {seed} 1.2", programs().display());
        let done = scratch.shell(&saved("overview -f", &program)).expect(0).json();
        let (report, number) = (scratch.report("run"), |it: &Value| it.as_f64().unwrap());
        let steps = number(&done["steps"]) + number(&done["plain_steps"]);
        let is_near = |found: f64| (found - steps).abs() <= 4.0;
        assert!(is_near(number(&report["phases"][0]["steps"])), "{done} {}", report["phases"]);
        assert_eq!(report["incomplete"], false, "{done}");
        for kernel in list(&report["kernels"]) {
            let each = number(&done["kernels"][kernel["kernel"].as_str().unwrap()]);
            assert!(is_near(number(&kernel["count"]) / each), "{done} {kernel}");
        }
    }
}

#[test]
fn evaluation_with_the_kernels_of_training_is_a_phase_of_its_own() {
    let scratch = stand_in();
    let program = format!("python3 -B {}/epochs.py", programs().display());
    scratch.shell(&saved("overview", &program)).expect(0);
    let report = scratch.report("run");
    let number = |it: &Value, key: &str| it[key].as_u64().unwrap();
    let phases = list(&report["phases"]).iter();
    let mut phases = Vec::from_iter(phases.map(|it| (number(it, "launches"), number(it, "steps"))));
    phases.sort();
    let [(31, evaluated), (91, trained)] = phases[..] else { panic!("{phases:?}") };
    assert!(evaluated.abs_diff(800) <= 16 && trained.abs_diff(300) <= 6, "{phases:?}");
}

#[test]
fn host_work_between_a_launch_and_its_wait_is_found_on_its_own_line() {
    let mut scratch = stand_in();
    let script = "import time\nfrom driver import cuda, launch\nfor _ in range(80):\n    launch()\n    \
                  time.sleep(0.01)\n    cuda.cuCtxSynchronize()\n";
    scratch.write("script.py", script);
    scratch.set("PYTHONPATH", programs());
    scratch.shell(&saved("overview", "python3 -B script.py")).expect(0);
    let first = &scratch.report("run")["findings"][0];
    assert!(first["id"] == "host_computes" && first["line"] == 5, "{first}");
}

#[test]
fn the_screen_leads_with_the_steps_and_a_diff_compares_them() {
    let scratch = stand_in();
    for (name, steps) in [("short", 16), ("long", 24)] {
        let ran = scratch.gpucount(&format!("overview -o {name} ./app idles {steps}")).expect(0);
        ran.says(&format!("idles: {steps} steps of"))
            .says("with 5 launches and copies each")
            .says("Each step");
    }
    scratch.gpucount("diff short long").expect(0).says("step:").says("Steps: 16 then 24");
    let diff = scratch.gpucount("diff short long --format json").expect(0).json();
    assert_eq!(diff["steps"][1], scratch.report("long")["phases"][0]);
    assert_eq!(scratch.report("long")["cache"], "not controlled");
    scratch.gpucount("report long --phase 3").expect(2).says("there is no phase 3");
    scratch.gpucount("report h100 --phase 0").expect(2).says("only an overview has phases");
}

#[test]
fn api_calls_and_ranges_name_a_thread_alike() {
    let scratch = stand_in();
    scratch.shell(&saved("--timing-only --trace api", "./app steps 2")).expect(0);
    let file = rusqlite::Connection::open(scratch.path("run.gpucount")).unwrap();
    let sql = "SELECT count(*), sum(thread IN (SELECT thread FROM nvtx_ranges)) FROM api_calls WHERE name = 'cuLaunchKernel'";
    assert_eq!(file.query_row(sql, (), |row| <(u32, u32)>::try_from(row)).unwrap(), (7, 7));
}

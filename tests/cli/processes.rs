//! The supervisor with real processes that crash, hang, fork and ignore signals.
//!
//! The program is a shell script. Where it needs to look like one that uses CUDA, it starts this test
//! binary, which writes the journal that an agent would.

use crate::support::*;

#[allow(dead_code, unused_imports)]
#[path = "../../src/journal/mod.rs"]
mod journal;
use journal::{LaunchId, Marker, Mode, Record, Shape, Stage};

/// Starts a tree that resists being ended, and lists its processes in `pids`.
const STUBBORN: &str = "trap '' TERM INT; (setsid sleep 200 & echo $! >> pids); sleep 200 & echo $! >> pids; echo $$ >> pids; touch up";
const NONE_LEFT: &str = "ps -p $$ > /dev/null || exit 2; for i in $(seq 200); do ps -o stat= -p $(paste -sd, pids) | grep -qv Z || exit 0; sleep 0.05; done; exit 1";
const WHEN_UP: &str = "until [ -e up ]; do sleep 0.02; done";

/// With `STAND_IN` set, plays one launch of `foo` into the run. Otherwise checks just that.
#[test]
fn the_stand_in_gives_one_row() {
    let Ok(ending) = std::env::var("STAND_IN") else {
        let (report, _) = with_program("launch end").profile("--section LaunchStats sh program", 0);
        return assert_eq!(column(&report, "launch__thread_count"), [Some(64.0)]);
    };
    let path = std::path::Path::new(&std::env::var("GPUCOUNT_RUN").unwrap())
        .join(std::process::id().to_string());
    let mut writer = journal::Writer::create(&path.with_extension("journal")).unwrap();
    let shape = Shape { kernel: 1, grid: [2, 1, 1], block: [32, 1, 1], ..Shape::default() };
    let launch = LaunchId { shape: shape.key(), occurrence: 0 };
    for record in [
        Record::Hello { pid: std::process::id(), name: "stand-in".into(), rank: String::new() },
        Record::Library {
            folder: std::env::var("GPUCOUNT_CUPTI_DIR").unwrap().into(),
            version: 130_001,
        },
        Record::Kernel { key: 1, mangled: "_Z3foov".into(), module: 1 },
        Record::Shape { shape, resident_blocks: None },
        Record::Launch {
            id: launch,
            context: 1,
            stream: 7,
            correlation: 1,
            time: 1,
            mode: Mode::Kernel,
        },
        Record::NeedPlan { chip: "GH100".into(), availability: Vec::new() },
    ] {
        writer.append(&record).unwrap();
    }
    while !path.with_extension("program").exists() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    match ending.as_str() {
        "stuck" => Marker::write(
            Stage::Running { launch, pass: 1, expected: None },
            &std::fs::File::create(path.with_extension("now")).unwrap(),
        ),
        "forbidden" => {
            writer.append(&Record::Problem(journal::Problem::Cupti(35), String::new())).unwrap()
        }
        _ => writer.append(&Record::End).unwrap(),
    }
}

fn with_program(script: &str) -> Scratch {
    let (scratch, tests) = (Scratch::new(), std::env::current_exe().unwrap());
    scratch.write(
        "program",
        format!("launch() {{ STAND_IN=$1 {tests:?} the_stand_in > /dev/null; }}\n{script}\n"),
    );
    scratch
}

#[test]
fn a_deadline_names_the_kernel_and_ends_the_whole_tree() {
    let scratch = with_program(&format!("{STUBBORN}; launch stuck; wait"));
    let (report, ran) = scratch.profile("--metrics duration --pass-timeout 0.3 sh program", 3);
    ran.says("kernel foo (launch 0), during pass 1");
    assert_eq!((statuses(&report), column(&report, "duration")), (vec!["timeout"], vec![None]));
    scratch.shell(NONE_LEFT).expect(0);
    assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 0, "temporary files are removed");
}

#[test]
fn a_program_busy_on_the_cpu_keeps_its_status_and_leaves_no_orphan() {
    let scratch = with_program(&format!("{STUBBORN}; launch end; sleep 1; exit 7"));
    scratch
        .gpucount("--section LaunchStats --pass-timeout 0.1 sh program")
        .expect(7)
        .says("exited with status 7");
    scratch.shell(NONE_LEFT).expect(0);
}

#[test]
fn any_signal_to_gpucount_leaves_a_report_and_no_process() {
    for (signal, export) in
        [("INT", "-o out"), ("TERM", "-o out"), ("KILL", "-o out"), ("KILL", "")]
    {
        let scratch = with_program(&format!("launch end; {STUBBORN}; wait"));
        scratch.shell(&format!("set -m; $G --metrics duration {export} sh program > log 2>&1 & {WHEN_UP}; kill -{signal} $!; wait; {NONE_LEFT}")).expect(0);
        let report = scratch.report(export.trim_start_matches("-o "));
        assert_eq!(
            (launches(&report).len(), statuses(&report), &report["incomplete"]),
            (1, vec!["failed"], &true.into()),
            "{signal}"
        );
    }
}

#[test]
fn application_replay_goes_on_after_a_crash_and_a_hang_with_the_same_input() {
    let scratch = with_program(
        "cat >> inputs; echo visible; case $(wc -l < inputs) in 2) kill -SEGV $$ ;; 3) sleep 200 ;; esac; launch end",
    );
    let run = format!(
        "echo same | $G --metrics {SECTORS},{FFMA} --replay-mode application --pass-timeout 6 -o out sh program"
    );
    let ran = scratch
        .shell(&run)
        .expect(3)
        .says("SIGSEGV")
        .says("gpucount --resume out.gpucount -- sh program");
    assert_eq!(
        (scratch.read("inputs"), ran.out.matches("visible").count()),
        ("same\n".repeat(3), 1)
    );
    assert_eq!(statuses(&scratch.report("out")), ["failed", "timeout"]);
    scratch
        .shell(&format!(
            "OMPI_COMM_WORLD_SIZE=4; export OMPI_COMM_WORLD_SIZE; {}",
            run.replace("-o out", "")
        ))
        .expect(2)
        .says("one rank of a job");
}

#[test]
fn what_is_missing_or_forbidden_is_named() {
    let scratch = with_program("launch forbidden");
    scratch.gpucount("--metrics duration sh program").expect(1).says("ERR_NVGPUCTRPERM");
    scratch.gpucount("./absent").expect(2).says("./absent could not be started");
    scratch
        .gpucount("--metrics duration --only-pass 9 sh program")
        .expect(2)
        .says("there is no pass 9");
    scratch.shell("CUDA_VISIBLE_DEVICES= $G demo").expect(1).says("NVIDIA driver");
    let profiled = scratch.shell("CUDA_VISIBLE_DEVICES= $G -- demo").expect(1);
    assert_eq!(profiled.err.matches("NVIDIA driver").count(), 1);
}

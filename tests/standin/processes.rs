//! The supervisor with real processes that crash, hang, fork and ignore signals.

use crate::*;

/// Starts a tree that resists being ended, and lists its processes in `pids`.
const STUBBORN: &str = "trap '' TERM INT; (setsid sleep 200 & echo $! >> pids); sleep 200 & echo \
                        $! >> pids; echo $$ >> pids; touch up";
const NONE_LEFT: &str = "ps -p $$ > /dev/null || exit 2; for i in $(seq 200); do ps -o stat= -p \
                         $(paste -sd, pids) | grep -qv Z || exit 0; sleep 0.05; done; exit 1";
const WHEN_UP: &str = "until [ -e up ]; do sleep 0.02; done";

fn with_program(script: &str) -> Scratch {
    let scratch = stand_in();
    scratch.write("program", script);
    scratch
}

#[test]
fn a_deadline_names_the_kernel_and_ends_the_whole_tree() {
    let scratch = with_program(&format!("{STUBBORN}; ./app hang"));
    let (report, ran) =
        scratch.profile("--metrics duration --pass-timeout 1 -k hang sh program", 3);
    ran.says("kernel hang (launch 0), during pass 1");
    assert_eq!((statuses(&report), column(&report, DURATION)), (vec!["timeout"], vec![None]));
    scratch.shell(NONE_LEFT).expect(0);
    assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 0, "temporary files are removed");
}

#[test]
fn a_program_busy_on_the_cpu_has_no_deadline_and_keeps_its_status() {
    with_program("./app one; sleep 1; exit 7")
        .gpucount("--section LaunchStats --pass-timeout 0.5 sh program")
        .expect(7)
        .says("exited with status 7");
}

#[test]
fn killing_the_job_leaves_a_report_and_no_process() {
    let twice = "kill -INT $!; sleep 0.5; kill -INT $!";
    for (killing, export) in [(twice, "-o out"), ("kill -KILL $!", "-o out"), ("kill -KILL $!", "")]
    {
        let scratch = with_program(&format!("./app one; {STUBBORN}; wait"));
        scratch
            .shell(&format!(
                "set -m; $G --metrics duration {export} sh program > log 2>&1 & {WHEN_UP}; \
                 {killing}; wait; {NONE_LEFT}"
            ))
            .expect(0);
        let report = scratch.report(export.trim_start_matches("-o "));
        assert_eq!(
            (launches(&report).len(), statuses(&report), &report["incomplete"]),
            (1, vec!["ok"], &true.into()),
            "{killing}"
        );
    }
}

#[test]
fn application_replay_goes_on_after_a_crash_and_a_hang_with_the_same_input() {
    let scratch = with_program(
        "cat >> inputs; echo visible; case $(wc -l < inputs) in 2) kill -SEGV $$ ;; 3) sleep 200 \
         ;; esac; ./app one",
    );
    let run = format!(
        "echo same | $G {TWO_PASSES}  --replay-mode application --pass-timeout 6 -o out sh program"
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
    let scratch = with_program("STANDIN_FAIL=cuptiRangeProfilerStart=35 ./app one");
    scratch.gpucount("--metrics duration sh program").expect(1).says("ERR_NVGPUCTRPERM");
    scratch.gpucount("./absent").expect(2).says("./absent could not be started");
    scratch
        .gpucount("--metrics duration --only-pass 9 sh program")
        .expect(2)
        .says("there is no pass 9");
    let scratch = Scratch::new();
    scratch.shell("CUDA_VISIBLE_DEVICES= $G demo").expect(1).says("NVIDIA driver");
    let profiled = scratch.shell("CUDA_VISIBLE_DEVICES= $G -- demo").expect(1);
    assert_eq!(profiled.err.matches("NVIDIA driver").count(), 1);
}

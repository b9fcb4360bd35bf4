//! The program runs as it does without gpucount: the same result, children and end.

use crate::*;

/// A wait for a lease that nobody gives up would last 300 s, and outlast the test's time limit.
#[test]
fn a_forked_worker_never_holds_the_counters() {
    for mode in every_mode() {
        let ran = stand_in().shell(&saved(&mode, "sh -c 'rm -f done; ./app forks_workers'"));
        assert!(!ran.says("result ok").err.contains("kept the GPU's counters"), "{mode}");
    }
}

#[test]
fn cupti_is_left_alone_while_a_program_is_slow_to_exit() {
    for mode in ["--timing-only", "overview"] {
        let ran = stand_in().shell(&format!("STANDIN_FAIL=slow_exit=1 $G {mode} ./app one"));
        ran.expect(0).says("result ok");
    }
}

#[test]
fn a_child_that_is_forked_while_another_thread_opens_a_range_goes_on() {
    stand_in()
        .shell(&saved("--timing-only", "./app forks_among_ranges"))
        .expect(0)
        .says("result ok");
}

#[test]
fn a_parent_that_waits_for_its_child_lets_it_have_the_counters() {
    for mode in every_mode() {
        for place in if mode.contains("range") { 0..3 } else { 2..3 } {
            let scratch = stand_in();
            let ran = scratch.shell(&saved(&mode, &format!("./app awaits_child {place}")));
            assert!(!ran.says("result ok").err.contains("kept the GPU's counters"), "{mode}");
        }
    }
    let scratch = stand_in();
    let flags = "--metrics duration --replay-mode range ./app awaits_child 1";
    let (report, ran) = scratch.profile(flags, 3);
    ran.says("needed the GPU's counters while the range waited");
    assert_eq!(whole(&report), [false, true]);
}

#[test]
fn replay_changes_no_word_that_only_looks_like_a_pointer_to_pinned_memory() {
    for case in ["stale_pointer", "pointer_as_number"] {
        let (report, ran) = replayed(&stand_in(), &format!("./app {case}"), 0);
        ran.says("cannot safely redirect").says("--replay-mode application");
        assert_eq!(whole(&report), [true, false, true, false], "{case}");
    }
    assert_eq!(whole(&replayed(&stand_in(), "./app after_pinned", 0).0), [true; 4]);
}

#[test]
fn an_overview_leaves_kernels_that_wait_for_each_other_alone() {
    for (mode, foo) in [("overview", "sampled"), ("overview --budget 10", "")] {
        let scratch = stand_in();
        scratch.shell(&saved(mode, "./app pairs 60")).expect(0).says("result ok");
        let kernels = &scratch.report("run")["kernels"];
        assert_eq!(named(kernels, "meet")["mode"], "sampled");
        assert!(foo.is_empty() || named(kernels, "foo")["mode"] == foo);
    }
}

#[test]
fn a_child_in_the_background_lives_on_and_the_report_says_what_it_lacks() {
    let job = "sh -c 'nohup ./app lingers 3000 > job 2>&1 & until [ -e up ]; do sleep 0.01; done'";
    for mode in ["overview", "--timing-only", "--metrics duration -k spin_fma --csv"] {
        let scratch = stand_in();
        let ran = scratch.shell(&format!("$G {mode} -o run {job}"));
        scratch.shell("until grep -q result job; do sleep 0.05; done").expect(0);
        assert_eq!(scratch.read("job"), "result ok\n");
        if !mode.contains("-k") {
            ran.expect(0).says("ran on in the background");
            assert_eq!(scratch.report("run")["incomplete"], true);
        }
    }
}

#[test]
fn a_child_in_the_background_keeps_its_output_and_may_start_late() {
    let scratch = stand_in();
    scratch.write("program", "(sleep 2; ./app one; touch over) &");
    let ran = scratch.shell("$G --metrics duration --csv sh program > out");
    ran.expect(4).says("have it wait for them");
    scratch.shell("until [ -e over ]; do sleep 0.05; done; sleep 0.2").expect(0);
    assert_eq!(scratch.read("out"), "result ok\n");
}

#[test]
fn a_full_disk_lets_the_program_finish() {
    for mode in ["overview", "--timing-only"] {
        // The limit lets the agent be unpacked, and is lowered once the program runs.
        let script = format!(
            "$G {mode} -o run sh -c './app lingers 1500; ./app lingers 500; exit 9' & \
             until [ -e up ]; do sleep 0.01; done; prlimit --pid $! --fsize=1000; wait $!"
        );
        let ran = stand_in().shell(&script).expect(1).says("the program runs on to its end");
        assert_eq!(ran.out.matches("result ok").count(), 2, "{mode}");
    }
}

#[test]
fn only_a_program_with_several_streams_and_enough_memory_is_told_of_range_replay() {
    for case in ["out_of_memory", "fails"] {
        let ran = stand_in().gpucount(&format!("{TWO_PASSES} ./app {case}")).expect(1);
        assert!(!ran.says("exited with status 1").err.contains("--replay-mode range"), "{case}");
    }
}

#[test]
fn secrets_are_in_nothing_that_is_saved_or_shown() {
    let scratch = stand_in();
    let program = "env KEY=s3cret ./app loop 2 --hf_token s3cret https://me:s3cret@host/data";
    let mut shown =
        scratch.gpucount(&format!("overview -o run {program}")).expect(0).says("'KEY=***'").out;
    for format in ["text", "json", "csv", "html", "perfetto"] {
        shown += &scratch.gpucount(&format!("report run --format {format}")).expect(0).out;
    }
    scratch.gpucount(&format!("{TWO_PASSES} --only-pass 1 -o part {program}")).expect(0);
    assert!(!shown.contains("s3cret"));
    scratch.shell("grep -c s3cret run.gpucount part.gpucount").expect(1);
    scratch.gpucount("--resume part").expect(2).says("give the command after --resume");
    scratch.gpucount(&format!("--resume part -- {program}")).expect(0).says("all collected");
}

#[test]
fn a_rewritten_file_keeps_its_mode() {
    let run = saved("--timing-only", "./app one > /dev/null");
    let script = format!(
        "{run}; chmod 600 run.gpucount; chmod 640 results; {run}; stat -c %a run.gpucount results"
    );
    assert_eq!(stand_in().shell(&script).expect(0).out, "600\n640\n");
}

#[test]
fn seeded_forks_signals_children_and_exits_end_as_in_a_plain_run() {
    for seed in 0..5 {
        let program = format!("./app mischief {seed}");
        let plain = stand_in().shell(&format!("{program}; exit $?"));
        for mode in every_mode() {
            let scratch = stand_in();
            let ran = scratch.shell(&saved(&mode, &program));
            assert_eq!(ran.out, plain.out, "{mode}, seed {seed}: {}", ran.err);
            // Status 3 says that a pass was lost: to a sudden end, or to a child inside a range.
            let may_lose = [0, 2].contains(&seed) || ran.err.contains("while the range waited");
            let has_lost = statuses(&scratch.report("run")).contains(&"failed");
            let status = if may_lose && has_lost { 3 } else { plain.status };
            assert_eq!(ran.status, status, "{mode}, seed {seed}: {}", ran.err);
        }
    }
}

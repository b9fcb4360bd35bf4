//! A failure costs only its own pass, every wait ends, and nothing is lost in silence.

use crate::*;

#[test]
fn each_cupti_error_is_named_and_the_program_goes_on() {
    for (failure, words) in [
        ("cuptiRangeProfilerStart=35", "ERR_NVGPUCTRPERM"),
        ("cuptiRangeProfilerEnable=26", "counters are busy"),
        ("cuptiSubscribe=39", "subscribed to CUPTI first"),
        ("cuptiProfilerInitialize=40", "hypervisor"),
        ("cuptiProfilerInitialize=41", "confidential-computing"),
        ("cuptiRangeProfilerEnable=42", "mining GPU"),
        ("cuptiRangeProfilerStart=43", "MIG"),
        ("cuptiRangeProfilerStart=44", "SLI"),
        ("cuptiRangeProfilerStart=45", "WSL"),
        ("hollow=1", "counted no launch at all"),
    ] {
        let ran = stand_in().shell(&format!("STANDIN_FAIL={failure} $G {TWO_PASSES} ./app loop"));
        ran.expect(1).says(words).says("result ok");
    }
}

#[test]
fn a_pass_that_fails_costs_only_itself() {
    let mut scratch = stand_in();
    scratch.set("STANDIN_FAIL", "cuptiRangeProfilerStop=999@2");
    let (report, _) = scratch.profile("--metrics @throughput.txt ./app loop 2", 3);
    assert_eq!(statuses(&report), ["ok", "failed", "ok", "ok", "ok", "ok", "ok", "ok"]);
    assert_eq!(column(&report, THROUGHPUTS[0]), [None; 6]);
    assert!(column(&report, DURATION).iter().all(Option::is_some));
}

#[test]
fn a_stuck_or_faulting_kernel_is_named_and_earlier_launches_are_kept() {
    let scratch = stand_in();
    for (case, words) in [("hang", "no progress for 2 s in kernel hang"), ("fault", "700")] {
        let (report, ran) =
            scratch.profile(&format!("{TWO_PASSES} --pass-timeout 2 ./app {case}"), 3);
        ran.says(words).says(&format!("kernel {case}"));
        assert_eq!(whole(&report)[..3], [true, true, false]);
    }
    let (_, ran) = scratch.profile(&format!("{TWO_PASSES} ./app fault_once 3"), 3);
    ran.says("kernel fault_once (launch 1), during pass 2");
}

#[test]
fn a_launch_behind_a_held_stream_runs_on_and_says_why() {
    for case in ["held_by_value", "held_by_host", "held_by_kernel"] {
        for flags in [TWO_PASSES, "--metrics duration"] {
            let (report, ran) = stand_in().profile(&format!("{flags} -k foo ./app {case}"), 0);
            ran.says("result ok").says("earlier work");
            assert_eq!(whole(&report), [true, false, false, false, true], "{case}");
        }
    }
}

#[test]
fn other_threads_calls_go_on_while_earlier_work_is_awaited() {
    for mode in ["kernel", "multiplex"] {
        let flags = format!("--replay-mode {mode} ./app held_by_thread");
        let (report, ran) = replayed(&stand_in(), &flags, 0);
        assert!(!ran.err.contains("earlier work"), "{mode}: {}", ran.err);
        assert!(whole(&report).iter().all(|&it| it), "{mode}: {report}");
    }
}

#[test]
fn a_program_that_fails_once_serialised_is_told_of_range_replay() {
    let ran = stand_in().gpucount(&format!("{TWO_PASSES} ./app pair")).expect(1);
    ran.says("result WRONG").says("one at a time").says("--replay-mode range");
}

#[test]
fn two_gpucounts_take_turns() {
    let scratch = stand_in();
    let run = |name| format!("$G --metrics @throughput.txt -o {name} ./app waits 150 > /dev/null");
    scratch.shell(&format!("{} & {} && wait $!", run("a"), run("b"))).expect(0);
    assert!(["a", "b"].iter().all(|name| whole(&scratch.report(name)) == [true; 150]));
}

#[test]
fn a_process_ended_by_sigterm_keeps_what_has_run() {
    let (report, _) = stand_in().profile(&format!("{TWO_PASSES} ./app terminated 10"), 143);
    assert_eq!(whole(&report), [true; 10]);
}

#[test]
fn a_dead_childs_marker_does_not_end_a_healthy_program() {
    let (report, ran) = replayed(&stand_in(), "--pass-timeout 2 ./app child_dies", 3);
    ran.says("a process ended in kernel die");
    assert_eq!(whole(&report), [false, true]);
}

#[test]
fn a_failed_restore_is_a_failure() {
    let ran = stand_in().shell(&format!("STANDIN_FAIL=restore=1 $G {TWO_PASSES} ./app race"));
    ran.expect(1).says("memory could not be put back").says("may be wrong");
}

#[test]
fn an_agent_that_can_no_longer_write_is_named_and_its_results_are_kept() {
    let (report, ran) = replayed(&stand_in(), "./app closes_files", 1);
    ran.says("stopped writing");
    assert_eq!(whole(&report), [true, true]);
}

#[test]
fn a_footer_never_claims_more_than_there_is() {
    let scratch = stand_in();
    for arguments in ["./app collective", "--replay-mode multiplex ./app steps 1"] {
        let ran = scratch.gpucount(&format!("{TWO_PASSES} {arguments}")).expect(0).says("n/a");
        assert!(!ran.out.contains("all collected"), "{}", ran.out);
    }
}

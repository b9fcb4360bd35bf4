//! Signals are the program's. gpucount passes them on, waits, and saves its report.

use crate::*;

/// Starts a job as an interactive shell does, runs `sending` once it is up, and waits for it.
fn job(scratch: &Scratch, command: &str, sending: &str) -> Ran {
    scratch.shell(&format!(
        "set -m; {command} & until [ -e up ]; do sleep 0.02; done; set +m; {sending}; wait $!"
    ))
}

#[test]
fn a_signal_reaches_the_program_once_and_it_saves_its_checkpoint() {
    for mode in ["overview", "--timing-only", TWO_PASSES] {
        for sending in [
            "kill -INT -- -$!",
            "kill -INT $!",
            "kill -TERM $!",
            "kill -TERM $! -$!",
            "kill -USR1 $!",
        ] {
            let scratch = stand_in();
            let ran = job(&scratch, &saved(mode, "./app checkpoints 15"), sending).expect(0);
            assert_eq!(ran.out, "signals 1\nresult ok\n", "{mode}: {sending}");
            let stops_measuring = mode == TWO_PASSES && !sending.contains("USR1");
            assert_eq!(scratch.report("run")["incomplete"], stops_measuring, "{mode}: {sending}");
        }
    }
}

#[test]
fn an_interrupted_run_is_saved_even_without_a_name() {
    let scratch = stand_in();
    job(&scratch, "$G overview ./app checkpoints 1", "kill -INT -- -$!")
        .expect(0)
        .says("saved gpucount");
}

#[test]
fn a_second_ctrl_c_kills() {
    let scratch = stand_in();
    let twice = "kill -INT -- -$!; sleep 1; kill -INT -- -$!";
    let ran = job(&scratch, &saved("overview", "./app checkpoints 2000"), twice).expect(3);
    assert!(ran.says("a second Ctrl-C kills it").out.is_empty());
    assert_eq!(scratch.report("run")["incomplete"], true);
}

#[test]
fn an_interrupt_that_leaves_passes_out_is_status_3() {
    let command = saved(&format!("{TWO_PASSES} --replay-mode application"), "./app checkpoints 1");
    job(&stand_in(), &command, "kill -TERM $!").expect(3).says("result ok");
}

#[test]
fn ignored_signals_stay_ignored() {
    let scratch = stand_in();
    let command = format!("nohup {}", saved("--timing-only", "./app lingers 500"));
    job(&scratch, &command, "kill -HUP -- -$!").expect(0).says("result ok");
    assert_eq!(scratch.report("run")["incomplete"], false);
    for ignored in ["", "trap '' HUP INT QUIT PIPE XFSZ CHLD USR1;"] {
        let show = "grep SigIgn /proc/self/status";
        let [plain, profiled] = ["", "$G --timing-only"].map(|tool| {
            let shown = scratch.shell(&format!("{ignored} exec {tool} {show}")).out;
            // The signals from 32 on are the C library's own.
            u64::from_str_radix(shown["SigIgn:".len()..].trim(), 16).unwrap() & 0x7fff_ffff
        });
        assert!(profiled == plain && (plain == 0) == ignored.is_empty(), "{plain:x} {profiled:x}");
    }
}

#[test]
fn a_stopped_job_misses_no_deadline() {
    let command = saved("--timing-only --pass-timeout 4", "./app lingers 300");
    let pause = "kill -STOP -- -$!; sleep 5; kill -CONT -- -$!";
    job(&stand_in(), &command, pause).expect(0).says("result ok");
}

#[test]
fn a_program_runs_no_further_after_its_own_sigterm() {
    let (report, ran) =
        stand_in().profile(&format!("{TWO_PASSES} ./app terminates_itself 10"), 143);
    assert!(ran.out.is_empty() && whole(&report) == [true; 10], "{}", ran.out);
}

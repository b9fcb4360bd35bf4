//! Replay leaves every kind of program with its own result.

use crate::support::*;
use serde_json::Value;

/// These two cannot share a pass, so they make a replay.
const TWO_PASSES: &str =
    "--metrics smsp__threads_launched.sum,sm__sass_thread_inst_executed_op_ffma_pred_on.sum";

/// Checks that the program's launches have the known counts, all measured in this mode.
#[track_caller]
fn check(scratch: &Scratch, arguments: &str, mode: &str, rows: usize) -> Value {
    let (report, ran) =
        scratch.profile(&format!("{TWO_PASSES} --replay-mode {mode} {arguments}"), 0);
    ran.says("result ok");
    assert_eq!(
        column(&report, "smsp__threads_launched.sum"),
        vec![Some(128.0); rows],
        "{arguments}"
    );
    assert_eq!(column(&report, FFMA), vec![Some(0.0); rows], "{arguments}");
    assert!(launches(&report).iter().all(|launch| launch["mode"] == mode), "{arguments}");
    report
}

fn is_marked(launch: &Value) -> bool {
    !list(&launch["cautions"]).is_empty()
}

on_gpu! {
    fn hazards_keep_their_result_in_both_modes(scratch) {
        for case in ["global", "pinned", "pool", "vmm", "indirect", "streams", "graph", "longname"]
        {
            for mode in ["kernel", "application"] {
                assert!(
                    !launches(&check(&scratch, &format!("./hazards {case}"), mode, 4))
                        .iter()
                        .any(is_marked),
                    "{case}"
                );
            }
        }
    }

    fn every_kind_of_memory_launch_and_process_keeps_its_result(scratch) {
        let cases = "pitched array registered static hostwrites hostindirect transfers cluster \
                     cooperative threads contexts reset graphupdate graphchild workers unwaited \
                     exit";
        for case in cases.split_whitespace() {
            assert!(
                !launches(&check(&scratch, &format!("./kinds {case}"), "kernel", 4))
                    .iter()
                    .any(is_marked),
                "{case}"
            );
        }
        for case in ["threads", "workers", "graphupdate", "unwaited"] {
            check(&scratch, &format!("./kinds {case}"), "application", 4);
        }
        check(&scratch, "./kinds waits", "kernel", 100);
    }

    fn kernels_are_counted_while_their_modules_come_and_go(scratch) {
        let expected: Vec<_> = (1..=8).map(|round| Some(128.0 * f64::from(round))).collect();
        for (mode, case) in [
            ("kernel", "module 8 0"),
            ("kernel", "module 8 1"),
            ("kernel", "library 8 0"),
            ("cupti", "module 8 0"),
            ("application", "module 8 0"),
        ] {
            let (report, ran) =
                scratch.profile(&format!("{TWO_PASSES} --replay-mode {mode} ./modules {case}"), 0);
            ran.says("result ok");
            assert_eq!(column(&report, FFMA), expected, "{mode} {case}");
        }
        // Hardware counters need no new profiler after an unload.
        let (report, _) = scratch.profile(
            "--metrics @throughput.txt,smsp__threads_launched.sum ./modules module 20 0",
            0,
        );
        assert_eq!(column(&report, "smsp__threads_launched.sum"), vec![Some(128.0); 20]);
    }

    fn a_replay_that_differs_is_marked(scratch) {
        assert!(launches(&check(&scratch, "./kinds race", "kernel", 4)).iter().all(is_marked));
    }

    fn what_cannot_be_replayed_runs_untouched_with_the_reason(scratch) {
        for (program, status, reason, measured) in [
            ("kinds graphhost", 4, "host node", 0),
            ("kinds collective", 0, "NCCL", 4),
            ("heap", 0, "device heap", 1),
        ] {
            let (report, ran) = scratch.profile(&format!("{TWO_PASSES} ./{program}"), status);
            ran.says("result ok").says(reason);
            assert_eq!(
                launches(&report).iter().filter(|launch| is_whole(launch)).count(),
                measured,
                "{program}"
            );
        }
        check(&scratch, "./heap", "application", 5);
    }

    fn filters_choose_launches(scratch) {
        for (filter, rows) in [
            ("--nvtx-include pushed/", 2),
            ("--nvtx-include started --nvtx-exclude pushed/", 1),
            ("--kernel-id '::add:2|4' --devices 0", 2),
            ("--kernel-name-base mangled -k _Z3addPi --launch-skip-before-match 3", 1),
        ] {
            check(&scratch, &format!("{filter} ./kinds ranges"), "kernel", rows);
        }
        let (report, ran) =
            scratch.profile("--metrics duration -c 2 --kill yes ./loop 100000000 16 0", 0);
        assert!(launches(&report).len() == 2 && !ran.out.contains("result"));
    }

    fn training_keeps_its_checksums(scratch) {
        let plain = scratch.shell("python3 train.py 1").expect(0).out;
        for (environment, filter) in [
            ("", "--profile-from-start off"),
            ("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "--profile-from-start off"),
            ("", "--nvtx-include step/"),
        ] {
            let ran = scratch
                .shell(&format!(
                    "{environment} $G --metrics @throughput.txt {filter} -f -o train --log-file \
                     /dev/null python3 train.py 1"
                ))
                .expect(0);
            assert_eq!(ran.out, plain, "{environment} {filter}");
            let report = scratch.report("train");
            assert_eq!(launches(&report).len(), 90, "{environment} {filter}");
            assert!(
                launches(&report)
                    .iter()
                    .all(|launch| launch["mode"] == "kernel" && is_whole(launch)),
                "{environment} {filter}"
            );
        }
    }

    fn frameworks_give_rows_and_keep_their_results(scratch) {
        for case in ["triton", "jax", "cupy", "graph", "fork", "spawn"] {
            let (report, ran) =
                scratch.profile(&format!("{TWO_PASSES} python3 frameworks.py {case}"), 0);
            let rows = launches(&report);
            println!("{case}: {} rows in {:.1} s", rows.len(), ran.seconds);
            ran.says("result ok");
            assert!(
                rows.len() >= 4
                    && rows.iter().all(|launch| is_whole(launch) && launch["mode"] == "kernel"),
                "{case}: {}",
                report["notes"]
            );
            if case == "triton" {
                assert!(
                    ["bump #1", "bump #2"]
                        .iter()
                        .all(|label| rows.iter().any(|launch| launch["label"] == *label))
                );
            }
        }
    }

    fn a_snapshot_too_large_for_the_device_spills_or_says_what_to_do(scratch) {
        let (report, ran) = scratch.profile("--metrics @throughput.txt ./loop 2 256 48", 0);
        println!("48 idle GiB: {:.1} s", ran.seconds);
        ran.says("result ok").says("kept in host memory");
        assert!(
            launches(&report).len() == 6
                && launches(&report).iter().all(|launch| is_whole(launch) && !is_marked(launch))
        );
        scratch
            .gpucount("--snapshot-host-limit 64 ./loop 1 256 48")
            .expect(3)
            .says("result ok")
            .says("--replay-mode application");
    }
}

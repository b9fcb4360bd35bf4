//! Window replay leaves every kind of program with its own result.

use crate::*;

#[track_caller]
fn check_clean(scratch: &Scratch, case: &str, rows: usize) {
    let (report, _) = replayed(scratch, &format!("./app {case}"), 0);
    assert_eq!(whole(&report), vec![true; rows], "{case}: {report}");
    assert_eq!(texts(&report, "mode"), vec!["kernel"; rows], "{case}");
    assert!(launches(&report).iter().all(|it| list(&it["cautions"]).is_empty()), "{case}");
}

#[test]
fn the_main_job_gives_each_launch_its_own_counters() {
    let scratch = stand_in();
    let (report, ran) = scratch.profile("--metrics @throughput.txt ./app loop 30", 0);
    ran.says("result ok");
    assert_eq!(whole(&report), [true; 90]);
    let sectors = column(&report, SECTORS);
    assert!(sectors.chunks(3).all(|round| round[0] == FOO_SECTORS && round[1] != FOO_SECTORS));
    let ran =
        scratch.gpucount("--metrics @throughput.txt --kernel-name foo ./app loop 20").expect(0);
    assert_eq!(ran.says("result ok").out.matches("Requested metrics").count(), 20);
}

#[test]
fn every_kind_of_memory_is_restored() {
    let scratch = stand_in();
    for case in ["global", "pinned", "indirect", "pool", "transfers"] {
        check_clean(&scratch, case, 4);
    }
}

#[test]
fn threads_children_devices_and_exits_lose_nothing() {
    let scratch = stand_in();
    for case in ["threads", "child_workers", "fork_after", "devices", "unwaited", "reset", "unload"]
    {
        check_clean(&scratch, case, 4);
    }
    check_clean(&scratch, "waits 9", 9);
    let (report, _) = replayed(&scratch, "--devices 1 ./app devices", 0);
    assert!(launches(&report).len() == 2 && launches(&report).iter().all(|it| it["device"] == 1));
    let mixed = scratch.shell(&format!("STANDIN_MIXED=1 $G {TWO_PASSES} ./app devices"));
    mixed.expect(3).says("result ok").says("--devices 1");
}

#[test]
fn graph_nodes_get_rows_also_after_updates() {
    let scratch = stand_in();
    check_clean(&scratch, "graph", 4);
    check_clean(&scratch, "graph_update", 4);
    replayed(&scratch, "./app graph_host", 4).1.says("host node");
}

#[test]
fn managed_memory_sends_launches_to_cupti_while_it_exists() {
    let (report, _) = replayed(&stand_in(), "./app managed", 0);
    assert_eq!(texts(&report, "mode"), ["cupti", "cupti", "kernel", "kernel"]);
    assert_eq!(column(&report, SECTORS), [FOO_SECTORS; 4]);
}

#[test]
fn what_is_not_measured_keeps_its_row_and_says_why() {
    let scratch = stand_in();
    for (case, reason) in [("collective", "NCCL"), ("refused", "the driver refused")] {
        let (report, _) = replayed(&scratch, &format!("./app {case}"), 0);
        assert_eq!(whole(&report), [true, true, false, true, true]);
        assert!(report["launches"][2].to_string().contains(reason));
    }
    let (report, _) = replayed(&scratch, "./app race", 0);
    assert!(launches(&report).iter().all(|it| it["cautions"].to_string().contains("race")));
}

#[test]
fn a_snapshot_spills_to_the_host_or_names_application_replay() {
    let mut scratch = stand_in();
    scratch.set("STANDIN_FREE_MIB", "40");
    let (report, ran) = replayed(&scratch, "./app large 20", 0);
    assert_eq!(whole(&report), [true; 4]);
    assert!(report["notes"].to_string().contains("host memory"), "{}", ran.err);
    replayed(&scratch, "--snapshot-host-limit 1 ./app large 20", 3)
        .1
        .says("--replay-mode application");
}

#[test]
fn changes_of_access_keep_the_snapshot_right() {
    let scratch = stand_in();
    check_clean(&scratch, "peer_reads", 4);
    check_clean(&scratch, "revoked", 4);
}

#[test]
fn memory_that_a_network_card_writes_is_never_restored() {
    for way in [0, 1] {
        let (report, ran) = replayed(&stand_in(), &format!("./app network {way}"), 0);
        assert_eq!(whole(&report), [true, false, false, true]);
        ran.says("network card");
    }
}

#[test]
fn graph_nodes_are_replayed_with_their_attributes() {
    check_clean(&stand_in(), "graph_attribute", 4);
}

#[test]
fn a_kernels_settings_do_not_change_under_a_window() {
    for case in ["cache", "attribute"] {
        let ran = stand_in().gpucount(&format!("{TWO_PASSES} ./app {case}")).expect(0);
        assert!(!ran.says("result ok").out.contains("Caution"), "{case}");
    }
}

#[test]
fn a_call_that_is_not_known_closes_the_window() {
    check_clean(&stand_in(), "unknown", 4);
}

#[test]
fn a_library_may_load_while_launches_are_replayed() {
    let (report, _) = replayed(&stand_in(), "--pass-timeout 20 ./app loading", 0);
    assert_eq!(whole(&report), [true; 4]);
}

//! Ranges and graphs that are measured as a whole.

use crate::*;

#[test]
fn a_ranges_counts_are_the_sum_of_its_launches() {
    let scratch = stand_in();
    let (each, _) = replayed(&scratch, "--nvtx-include step/ -c 3 ./app steps 2", 0);
    let sum = column(&each, SECTORS).into_iter().sum::<Option<f64>>();
    for mode in ["range", "app-range"] {
        let flags = format!("--replay-mode {mode} --nvtx-include step/");
        let (report, _) = replayed(&scratch, &format!("{flags} ./app steps 2"), 0);
        assert_eq!(column(&report, SECTORS), [sum; 2], "{mode}");
        assert!(texts(&report, "kernel") == ["step"; 2] && report["launches"][0]["grid"].is_null());
    }
    let (report, _) = replayed(&scratch, "--replay-mode range ./app steps 2", 0);
    assert_eq!(column(&report, SECTORS), [sum.map(|it| 2.0 * it)]);
}

#[test]
fn launches_keep_their_streams_events_and_concurrency() {
    for (range, case) in [("pair", "pair"), ("step", "ordered")] {
        let flags = format!("--replay-mode range --nvtx-include {range}/ ./app {case}");
        assert_eq!(whole(&replayed(&stand_in(), &flags, 0).0), [true]);
    }
}

#[test]
fn a_range_that_cannot_be_replayed_names_the_call_and_app_range() {
    let scratch = stand_in();
    let flags = format!("{TWO_PASSES} --nvtx-include step/");
    let ran = scratch.gpucount(&format!("{flags} --replay-mode range ./app frees")).expect(4);
    ran.says("result ok").says("cuMemFree").says("--replay-mode app-range");
    let (report, _) = scratch.profile(&format!("{flags} --replay-mode app-range ./app frees"), 0);
    assert_eq!(whole(&report), [true]);
}

#[test]
fn passes_of_ranges_are_resumed_and_merged() {
    let scratch = stand_in();
    for mode in ["range", "app-range"] {
        for pass in [1, 2] {
            let flags = format!("--replay-mode {mode} --nvtx-include step/ --only-pass {pass}");
            replayed(&scratch, &format!("{flags} -f -o part-{pass} ./app steps 2"), 0);
        }
        assert_eq!(whole(&scratch.report("part-1")), [false; 2]);
        scratch.gpucount("merge -f -o all part-1.gpucount part-2.gpucount").expect(0);
        assert_eq!(whole(&scratch.report("all")), [true; 2]);
        assert_eq!(whole(&scratch.profile("--resume part-1.gpucount", 0).0), [true; 2]);
    }
}

#[test]
fn a_graph_is_one_range_when_asked_or_when_its_nodes_are_hidden() {
    let scratch = stand_in();
    let (report, _) = replayed(&scratch, "--graph-profiling graph ./app graph", 0);
    assert_eq!(column(&report, SECTORS), [FOO_SECTORS.map(|it| 2.0 * it); 2]);
    let (report, _) = replayed(&scratch, "./app graph_loop", 0);
    assert_eq!(texts(&report, "mode"), ["kernel", "range"]);
    assert_eq!(column(&report, SECTORS)[1], FOO_SECTORS.map(|it| 10.0 * it));
}

#[test]
fn ranges_with_payloads_are_seen() {
    let (report, _) = replayed(&stand_in(), "--nvtx-include library@loaded/ ./app payload", 0);
    assert_eq!(whole(&report), [true; 2]);
}

#[test]
fn each_mpi_rank_gets_counters_while_its_collectives_run() {
    let scratch = stand_in();
    let source = repository().join("tests/standin/programs/ranks.cpp");
    let libraries = "-I $STANDIN_FOLDER/real/../include -L $STANDIN_FOLDER -l:libcuda.so.1";
    scratch.shell(&format!("mpic++ {source:?} {libraries} -o ranks")).expect(0);
    let mpirun = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -n 2";
    let flags = "--replay-mode app-range --nvtx-include step/ -o 'rank-%q{OMPI_COMM_WORLD_RANK}'";
    scratch.shell(&format!("{mpirun} $G {TWO_PASSES} {flags} ./ranks")).expect(0).says("result ok");
    for (report, launches) in [("rank-0", 2.0), ("rank-1", 3.0)] {
        assert_eq!(whole(&scratch.report(report)), [true]);
        assert_eq!(column(&scratch.report(report), SECTORS), [FOO_SECTORS.map(|it| launches * it)]);
    }
}

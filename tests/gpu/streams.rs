//! Programs that a replay of single launches cannot run, and ranges that are measured as a whole.

use crate::support::*;

const SOL: &str = "--section SpeedOfLight";

on_gpu! {
    fn a_launch_behind_a_stream_wait_runs_on_and_says_why(scratch) {
        let (report, ran) = scratch.profile(&format!("{SOL} --pass-timeout 1 ./streams wait"), 0);
        ran.says("result ok").says("earlier work");
        assert_eq!(launches(&report).iter().map(is_whole).collect::<Vec<_>>(), [true, false]);
    }

    fn kernels_that_wait_for_each_other_are_measured_as_a_range(scratch) {
        let serialised = scratch.gpucount("--metrics duration ./streams pair").expect(1);
        serialised.says("result WRONG").says("--replay-mode range");
        let (report, ran) =
            scratch.profile("--replay-mode range --nvtx-include pair/ ./streams pair", 0);
        ran.says("result ok");
        assert!(launches(&report).len() == 1 && is_whole(&report["launches"][0]), "{report}");
    }

    fn a_graph_with_a_conditional_node_has_a_whole_row(scratch) {
        let (report, ran) = scratch.profile("./streams repeat", 0);
        ran.says("result ok");
        assert!(launches(&report).len() == 2 && launches(&report).iter().all(is_whole), "{report}");
        assert_eq!(report["launches"][1]["mode"], "range");
    }

    fn a_ranges_counts_are_the_sum_of_its_launches(scratch) {
        let request = format!("--metrics {SECTORS},{INSTRUCTIONS},{FFMA}");
        let sums = |flags: &str| {
            let (report, ran) = scratch.profile(&format!("{request} {flags}"), 0);
            ran.says("result ok");
            [SECTORS, INSTRUCTIONS, FFMA]
                .map(|metric| launches(&report).iter().map(|it| number(it, metric)).sum::<f64>())
        };
        let program = "--nvtx-include loads/ ./kinds loads";
        let each = sums(program);
        assert_eq!(each[0], 4.0 * 16384.0);
        for mode in ["range", "app-range"] {
            assert_eq!(sums(&format!("--replay-mode {mode} {program}")), each, "{mode}");
        }
        assert_eq!(sums("--graph-profiling graph ./hazards graph"), sums("./hazards graph"));
    }

    fn a_parents_row_includes_its_children(scratch) {
        let threads = "smsp__threads_launched.sum";
        let (report, ran) = scratch.profile(&format!("{SOL} --metrics {threads} ./nested"), 0);
        ran.says("result ok");
        assert_eq!(launches(&report).len(), 4);
        assert!(
            launches(&report).iter().all(|it| is_whole(it) && number(it, threads) >= 129.0),
            "{report}"
        );
    }

    fn two_gpucounts_take_turns(scratch) {
        let run = |name| format!("$G {SOL} -o {name} ./loop 20 16 0 > /dev/null");
        scratch.shell(&format!("{} & {} && wait $!", run("a"), run("b"))).expect(0);
        for report in ["a", "b"].map(|name| scratch.report(name)) {
            assert_eq!(launches(&report).iter().filter(|it| is_whole(it)).count(), 60);
        }
    }

    fn a_worker_ended_by_sigterm_keeps_what_has_run(scratch) {
        let (report, _) = scratch.profile(&format!("{SOL} ./kinds terminated"), 143);
        assert_eq!(launches(&report).iter().filter(|it| is_whole(it)).count(), 10);
    }

    fn nothing_over_nothing_is_undefined(scratch) {
        let key = "smsp__sass_average_branch_targets_threads_uniform.pct";
        let (report, _) = scratch.profile(&format!("--metrics {key} -k healthy -c 1 ./faults"), 0);
        assert!(
            report["launches"][0]["metrics"][key]["reason"].to_string().contains("undefined"),
            "{report}"
        );
    }
}

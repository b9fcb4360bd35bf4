//! Real programs end as they do without gpucount, and a shared GPU gives no wrong counter.

use crate::support::*;

const MODES: [&str; 3] = ["overview", "overview --budget 10", "--section SpeedOfLight -c 300"];
const READ: &str = "dram__bytes_read.sum";

/// `then` runs beside the job, whose output is in `log`. A plain run of each ends with status 0.
fn ends_well(
    scratch: &Scratch,
    modes: &[&str],
    (program, then): (&str, &str),
    (words, times): (&str, usize),
) {
    for mode in modes {
        let job = format!("$G {mode} -f -o run --log-file results {program} > log");
        let ran = scratch.shell(&format!("rm -f log; set -m; {job} & set +m; {then} wait $!"));
        println!("{:5.1} s  status {}  {mode} {program}", ran.seconds, ran.status);
        println!("        {}", scratch.report("run")["notes"]);
        ran.expect(0);
        assert_eq!(scratch.read("log").matches(words).count(), times, "{mode}");
    }
}

on_gpu! {
    fn data_loading_workers_run_on(scratch) {
        ends_well(&scratch, &MODES, ("python3 mishaps.py workers", ""), ("result ok", 1));
    }

    fn two_ranks_share_the_gpu(scratch) {
        let program = "torchrun --standalone --nproc-per-node 2 mishaps.py ranks";
        ends_well(&scratch, &MODES, (program, ""), ("result ok", 2));
    }

    fn a_ddp_job_survives_the_replay_of_its_optimiser(scratch) {
        let program = "torchrun --standalone --nproc-per-node 2 ddp/ddp.py gloo 14";
        let modes = [MODES[0], MODES[1], "--section SpeedOfLight -s 400 -c 300"];
        ends_well(&scratch, &modes, (program, ""), ("RESULT rank", 2));
    }

    fn a_checkpoint_is_saved_after_ctrl_c(scratch) {
        let ctrl_c = "until grep -qs running log; do sleep 0.1; done; sleep 2; kill -INT -- -$!;";
        ends_well(&scratch, &MODES, ("python3 mishaps.py interrupt", ctrl_c), ("result ok", 1));
    }

    fn a_hard_exit_loses_no_launch_in_silence(scratch) {
        for mode in MODES {
            ends_well(&scratch, &[mode], ("python3 mishaps.py hard_exit", ""), ("result ok", 1));
            let report = scratch.report("run");
            assert_eq!(report["incomplete"], mode.starts_with("overview"), "{mode}");
        }
    }

    fn arguments_that_only_look_like_pinned_pointers_are_left_alone(scratch) {
        for case in ["neighbour", "stale", "number", "member"] {
            let (report, ran) = scratch.profile(&format!("--metrics @throughput.txt ./arguments {case}"), if case == "neighbour" { 0 } else { 4 });
            ran.says("result ok");
            assert!(launches(&report).iter().all(|it| is_whole(it) == (case == "neighbour")), "{case}");
        }
    }

    fn a_neighbour_is_noticed_in_every_mode_and_none_is_imagined(scratch) {
        // Each launch outlasts a time slice.
        let replayed = format!("--metrics {READ} -c 2");
        let modes = [(&replayed[..], 3), ("--replay-mode sampled", 0), ("overview", 0), ("--timing-only", 0)];
        for (mode, status_if_shared) in modes {
            for is_shared in [false, true] {
                let neighbour = if is_shared { "./busy 20 256 & sleep 0.6;" } else { "" };
                let run = format!("{neighbour} $G {mode} -f -o run ./busy 0.7 8192; s=$?; kill $! 2> /dev/null; wait; exit $s");
                scratch.shell(&run).expect(if is_shared { status_if_shared } else { 0 });
                let report = scratch.report("run --print-summary per-kernel");
                assert_eq!(report["notes"].to_string().contains("Another process"), is_shared, "{mode}: {}", report["notes"]);
                let read = &report["kernels"][0]["metrics"][READ];
                match (mode, is_shared) {
                    ("--timing-only", _) => {}
                    (_, true) => assert!(read["reason"].to_string().contains("another process"), "{mode}: {read}"),
                    (_, false) => assert_near(read["value"].as_f64().unwrap(), 8192.0 * 1048576.0, 3.0),
                }
            }
        }
    }

    fn the_programs_own_torch_profiler_yields_and_says_so(scratch) {
        let script = "import torch\nx = torch.ones(9, 9, device='cuda')\n\
                      with torch.profiler.profile() as events: x @ x\n\
                      for _ in range(9): x.sin()\ntorch.cuda.synchronize()\n\
                      print([it.count for it in events.key_averages() if it.key == 'aten::mm'])";
        scratch.write("own.py", script);
        scratch.gpucount("overview -o run python3 own.py").expect(0).says("[1]").says("torch.profiler yielded");
        let report = scratch.report("run");
        assert!(entry(&report["operators"], "aten::sin")["count"] == 9 && report["incomplete"] == false);
    }
}

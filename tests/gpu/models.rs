//! Whole models. The benchmark's parts `models` and `accuracy` check decode.py and resnet.py
//! further.

use crate::support::*;
use serde_json::Value;

fn steady_time<'a>(rows: impl IntoIterator<Item = &'a Value>) -> f64 {
    rows.into_iter().map(|it| it["steady_time"].as_f64().unwrap()).sum()
}

on_gpu! {
    fn an_overview_works_on_compiled_models_and_native_programs(scratch) {
        for (program, lines) in [
            ("python3 compiled.py torch", true),
            ("python3 compiled.py jax", false),
            ("--call-stack ./loop 2000 16 0", true)
        ] {
            let ran = scratch.gpucount(&format!("overview --budget 10 -f -o run {program}"))
                .expect(0)
                .says("result ok");
            println!("{}", ran.out);
            let report = scratch.report("run");
            // The GPU time includes copies, which have lines but are never replayed.
            let (kernels, all) = (list(&report["kernels"]), report["steady_gpu_time"].as_f64());
            let replayed = steady_time(kernels.iter().filter(|it| it["mode"] == "kernel"));
            assert!(replayed > 0.9 * steady_time(kernels), "{program}");
            let placed = || steady_time(list(&report["lines"]));
            assert!(!lines || placed() > 0.9 * all.unwrap(), "{program}");
        }
    }

    fn modules_are_found_in_threads_graphs_compiled_code_checkpoints_and_jax(scratch) {
        let puzzles = ["threads", "graph", "compiled", "checkpointed"].map(|it| format!("puzzles.py {it}"));
        for program in puzzles.into_iter().chain(["scopes.py".into()]) {
            scratch.gpucount(&format!("overview -f -o run python3 {program}")).expect(0);
            let modules = &scratch.report("run")["modules"];
            let [small, large] = ["small", "large"].map(|it| steady_time([entry(modules, it)]));
            println!("{program}: small has {:.1}%", 100.0 * small / (small + large));
            assert_near(small / (small + large), 0.25, 12.0);
        }
    }

    fn one_step_of_a_model_is_measured_as_a_range(scratch) {
        let flags = "--section SpeedOfLight --replay-mode app-range --nvtx-include step/ -c 1";
        let (report, _) = scratch.profile(&format!("{flags} python3 resnet.py 1"), 0);
        assert!(launches(&report).len() == 1 && is_whole(&report["launches"][0]), "{report}");
        assert_near(number(&report["launches"][0], DURATION), 36e6, 30.0);
    }

    fn a_function_is_measured_in_its_own_interpreter(scratch) {
        let package = repository().join("src/python");
        let ran = scratch.shell(
            &format!("PYTHONPATH={} GPUCOUNT_BINARY=$G python3 measured.py", package.display())
        ).expect(0);
        println!("{}", ran.err);
        let ran = ran.says("measured.py:20");
        let results = ran.json();
        for (result, size) in list(&results).iter().zip([2048_f64, 4096.0, 12288.0]) {
            assert_near(number(result, "flop_tensor"), 2.0 * size.powi(3), 2.0);
        }
        assert_eq!(number(&results[3], SECTORS), 4096.0 * 4096.0 * 2.0 / 32.0);
        assert_eq!(results[3]["kernels"][0]["kernel"], "double");
    }

    fn multiplex_finishes_a_model_or_points_to_sampling(scratch) {
        let flags = "--section SpeedOfLight --replay-mode multiplex --profile-from-start off";
        let ran = scratch.gpucount(&format!("{flags} python3 resnet.py 9")).expect(0);
        println!("{:.1} s: {}{}", ran.seconds, ran.err, ran.out.lines().last().unwrap());
        assert!(ran.out.contains("all collected") != ran.out.contains("--replay-mode sampled"));
        assert!(!ran.out.contains("all collected") || !ran.out.contains("n/a"));
    }
}

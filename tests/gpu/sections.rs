//! Findings, the roofline, occupancy and the source view, on kernels whose behaviour is known.

use crate::support::*;
use serde_json::Value;

const FAULTS: &str = "memory_bound compute_bound uncoalesced_access bank_conflicts \
                      register_spills low_occupancy small_grid divergence accidental_fp64 \
                      leading_stall";
const THREADS: f64 = 16384.0 * 256.0;

/// Checks that each kernel has lines, whose instructions add up to the hardware's count.
fn check_lines(report: &Value) {
    assert_eq!(list(&report["source"]).len(), list(&report["kernels"]).len());
    for source in list(&report["source"]) {
        let kernel = list(&report["kernels"])
            .iter()
            .find(|kernel| kernel["label"] == source["label"])
            .unwrap();
        let total: f64 =
            list(&source["lines"]).iter().map(|line| line["executed"].as_f64().unwrap()).sum();
        assert_eq!(
            total,
            number(kernel, INSTRUCTIONS) * kernel["count"].as_f64().unwrap(),
            "{}",
            source["label"]
        );
        assert!(source["total"]["samples"].as_u64() > Some(0), "{}", source["label"]);
    }
}

on_gpu! {
    fn planted_faults_are_found_and_known_work_is_counted(scratch) {
        let request = "--set full --metrics launch__occupancy_blocks,launch__occupancy_blocks_by_driver";
        let (report, _) = scratch.profile(
            &format!("{request} --page source --print-summary per-kernel ./planted"), 0
        );
        let launch = |kernel: &str| named(&report["launches"], kernel);
        for fault in FAULTS.split_whitespace() {
            let fires = |kernel: &str| list(&launch(kernel)["findings"])
                .iter()
                .any(|finding| finding["id"] == fault);
            assert!(fires(fault) && !fires(&format!("{fault}_fixed")), "{fault}");
        }
        for (kernel, key, each) in [
            ("known_fp32", "flop_fp32", 512.0),
            ("known_fp32", "bytes_dram", 64.0),
            ("known_fp32", "bytes_l1", 64.0),
            ("known_fp64", "flop_fp64", 512.0),
            ("known_fp16", "flop_fp16", 4096.0),
            ("known_tensor", "flop_tensor", 64.0 * 2.0 * 4096.0 / 32.0)
        ] {
            assert_near(number(launch(kernel), key), each * THREADS, 1.0);
        }
        assert_eq!(
            column(&report, "launch__occupancy_blocks"),
            column(&report, "launch__occupancy_blocks_by_driver")
        );
        assert_eq!(launch("low_occupancy")["metrics"]["occupancy_limit"]["value"], "shared memory");
                assert_eq!(
                    number(launch("known_async_copy"), "global_sectors_per_instruction"), 4.0
                );
        // Clusters leave some places for blocks unused, so the same grid takes more waves.
        let [clusters, blocks] = ["known_clusters", "uncoalesced_access_fixed"].map(
            |it| number(launch(it), "launch__waves_per_multiprocessor")
        );
        assert!(blocks < clusters && clusters < 1.5 * blocks, "{clusters} and {blocks}");
        check_lines(&report);
        let functions = list(&named(&report["source"], "two_inlined")["functions"]);
        let cost = |name: &str| functions.iter()
            .find(|function| function["name"] == name)
            .unwrap()["own"]["executed"]
            .as_f64()
            .unwrap();
        assert_near(cost("heavy") / cost("light"), 3.0, 1.0);
    }

        fn each_fault_leads_its_kernel_and_older_names_match_arithmetic(scratch) {
        let flags = "--set full --page source --print-summary per-kernel --filter-mode per-launch-config -c 1";
        let names = "--metrics gld_efficiency,shared_efficiency,warp_execution_efficiency,flop_count_sp";
        scratch.gpucount(&format!("{flags} {names} -o fresh ./faults")).expect(0);
        let faults = scratch.report("fresh");
        check_faults(&faults);
        let (plain, _) = scratch.profile(&format!("{names} ./loop 1 16 0"), 0);
        let threads = 4096.0 * 4096.0;
        for (report, kernel, name, expected) in [
            (&faults, "strided", "gld_efficiency", 100.0 * 4.0 / 32.0),
            (&faults, "strided_fixed", "gld_efficiency", 100.0),
            // A warp makes 4 whole stores, and 32 loads of 32 wavefronts each.
            (&faults, "banks", "shared_efficiency", 100.0 * 36.0 / 1028.0),
            (&faults, "banks_fixed", "shared_efficiency", 100.0),
            (&faults, "strided", "warp_execution_efficiency", 100.0),
            (&faults, "banks", "flop_count_sp", 32.0 * threads),
            (&faults, "diverge", "flop_count_sp", 2.0 * 1024.0 * threads / 32.0),
            (&faults, "doubles_fixed", "flop_count_sp", 2.0 * 64.0 * threads),
            (&plain, "foo", "gld_efficiency", 100.0),
            (&plain, "foo", "warp_execution_efficiency", 100.0),
            (&plain, "foo", "flop_count_sp", 3.0 * 4_194_304.0),
            (&plain, "spin_fma", "flop_count_sp", 2049.0 * 1056.0 * 256.0),
        ] {
            assert_near(number(named(&report["launches"], kernel), name), expected, 0.1);
        }
        // One thread in 32 runs the loop, which is nearly all of the instructions.
        assert!(
            (3.125..5.0).contains(
                &number(named(&faults["launches"], "diverge"), "warp_execution_efficiency")
            )
        );
    }

    fn library_products_are_at_their_limit_and_count_as_arithmetic_says(scratch) {
        let (report, _) = scratch.profile(
            "--set detailed --nvtx-include product/ python3 products.py", 0
        );
        let products: Vec<_> = launches(&report)
            .iter()
            .filter(|it| number(it, DURATION) > 3e5)
            .collect();
        let keys = [
            "flop_tensor", "flop_fp32", "flop_tensor_fp64", "flop_tensor_int8", "flop_tensor_fp8"
        ];
        assert_eq!(products.len(), keys.len());
        for (product, key) in products.into_iter().zip(keys) {
            assert_near(number(product, key), 2.0 * 8192_f64.powi(3), 2.0);
                        let large = |it: &Value| it["gain"].as_f64() > Some(1.25);
            assert!(
                key != "flop_tensor" || !list(&product["findings"]).iter().any(large),
                "{}",
                product["findings"]
            );
        }
    }

    fn an_autotuned_kernel_gets_its_uncoalesced_line(scratch) {
        scratch.gpucount("--nvtx-include best/ --page source -o tuned python3 tuned.py")
            .expect(0)
            .says("result ok")
            .says("tuned.py:17");
        let report = scratch.report("tuned --page source");
        let wasted = |line: &&Value| line["global_sectors"]
            .as_f64() > line["global_sectors_ideal"]
            .as_f64();
        assert_eq!(
            list(&report["source"][0]["lines"])
                .iter()
                .filter(wasted)
                .map(|it| &it["line"])
                .collect::<Vec<_>>(),
            [17]
        );
    }

    fn long_names_and_library_templates_have_source_lines(scratch) {
        for (program, file) in [("hazards longname", "hazards.cu:"), ("reduce", ".cuh:")] {
            check_lines(
                &scratch.profile(
                    &format!(
                        "--section SourceCounters --page source --print-summary per-kernel -f -o lines ./{program}"
                    ),
                    0
                ).0
            );
            scratch.gpucount("report lines --page source").expect(0).says(file);
            scratch.gpucount("report lines --print-source sass").expect(0).says(file).says("EXIT");
        }
    }

    fn programs_that_end_their_contexts_survive_the_source_view(scratch) {
        let request = "--metrics instructions --page source";
        for flags in ["-c 1", "--replay-mode application -c 1"] {
            scratch.gpucount(&format!("{request} {flags} -- demo")).expect(0).says("-lineinfo");
        }
        for case in ["contexts", "reset"] {
            let ran = scratch.gpucount(&format!("{request} -f -o run -k add ./kinds {case}")).says("result ok");
            println!("{}{}", ran.out, ran.err);
            assert!(ran.status < 128 && !ran.err.contains("signal"), "{case}");
            assert!(scratch.report("run --page source")["source"][0]["counted_launches"].as_u64() >= Some(2), "{case}");
        }
    }

    fn application_replay_goes_on_to_the_source_view(scratch) {
        let (report, _) = scratch.profile(
            "--replay-mode application --section SourceCounters --page source --print-summary per-kernel -k foo -o lines ./loop 2 16 0",
            0
        );
        check_lines(&report);
        scratch.gpucount("report lines --page source").expect(0).says("loop.cu:");
    }
}

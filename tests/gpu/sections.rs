//! Findings, the roofline, occupancy and the source view, on kernels whose behaviour is known.

use crate::support::*;
use serde_json::Value;

const FAULTS: &str = "memory_bound compute_bound uncoalesced_access bank_conflicts register_spills low_occupancy small_grid divergence \
                      accidental_fp64 leading_stall";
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
        let (report, _) = scratch.profile(&format!("{request} --page source --print-summary per-kernel ./planted"), 0);
        let launch = |kernel: &str| named(&report["launches"], kernel);
        for fault in FAULTS.split_whitespace() {
            let fires = |kernel: &str| list(&launch(kernel)["findings"]).iter().any(|finding| finding["id"] == fault);
            assert!(fires(fault) && !fires(&format!("{fault}_fixed")), "{fault}");
        }
        for (kernel, key, each) in [("known_fp32", "flop_fp32", 512.0), ("known_fp32", "bytes_dram", 64.0), ("known_fp32", "bytes_l1", 64.0), ("known_fp64", "flop_fp64", 512.0), ("known_fp16", "flop_fp16", 4096.0), ("known_tensor", "flop_tensor", 64.0 * 2.0 * 4096.0 / 32.0)] {
            assert_near(number(launch(kernel), key), each * THREADS, 1.0);
        }
        assert_eq!(column(&report, "launch__occupancy_blocks"), column(&report, "launch__occupancy_blocks_by_driver"));
        assert_eq!(launch("low_occupancy")["metrics"]["occupancy_limit"]["value"], "shared memory");
        check_lines(&report);
        let functions = list(&named(&report["source"], "two_inlined")["functions"]);
        let cost = |name: &str| functions.iter().find(|function| function["name"] == name).unwrap()["own"]["executed"].as_f64().unwrap();
        assert_near(cost("heavy") / cost("light"), 3.0, 1.0);
    }

    fn long_names_and_library_templates_have_source_lines(scratch) {
        for (program, file) in [("hazards longname", "hazards.cu:"), ("reduce", ".cuh:")] {
            check_lines(&scratch.profile(&format!("--section SourceCounters --page source --print-summary per-kernel -f -o lines ./{program}"), 0).0);
            scratch.gpucount("report lines --page source").expect(0).says(file);
            scratch.gpucount("report lines --print-source sass").expect(0).says(file).says("EXIT");
        }
        scratch.gpucount("--metrics instructions --page source -c 1 -- demo").expect(0).says("-lineinfo");
    }

    fn application_replay_goes_on_to_the_source_view(scratch) {
        let (report, _) = scratch.profile("--replay-mode application --section SourceCounters --page source --print-summary per-kernel -k foo -o lines ./loop 2 16 0", 0);
        check_lines(&report);
        scratch.gpucount("report lines --page source").expect(0).says("loop.cu:");
    }
}

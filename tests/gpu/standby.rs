//! Captures of jobs that keep running. The benchmark's part `standby` has their cost.

use crate::support::*;

on_gpu! {
    fn fifty_captures_leave_threads_and_graphs_as_they_were(scratch) {
        let captures = "for n in $(seq 50); do $G capture --duration 0.1 -o run$n $! > /dev/null || break; done";
        let ran = scratch.shell(&format!("$G standby ./serving & sleep 2; {captures}; sleep 2; touch stop; wait $!"));
        let lines = Vec::from_iter(ran.out.lines().filter_map(|it| it.split(", ").nth(2)));
        println!("{}", ran.out);
        let free = |line: &str| line.split(' ').next().unwrap().parse::<f64>().unwrap();
        assert!(free(lines[0]) - free(lines[lines.len() - 1]) < 64.0);
        ran.expect(0).says("result ok");
        for number in 1..=50 {
            let report = scratch.report(&format!("run{number}"));
            let kernel = named(&report["kernels"], "in_graph");
            let mean = kernel["time"].as_f64().unwrap() / kernel["count"].as_f64().unwrap();
            assert!((500.0..20e3).contains(&mean) && report["incomplete"] == false, "{number}: {kernel}");
        }
    }

    fn a_servers_modules_are_named_in_each_capture(scratch) {
        let start = "$G standby python3 mishaps.py serve 14 > log & until grep -qs requests log; do sleep 0.1; done";
        scratch.shell(&format!("{start}; for n in 1 2; do $G capture -o run$n $!; sleep 1; done; wait $!")).expect(0);
        for report in ["run1", "run2"].map(|it| scratch.report(it)) {
            let phase = &report["phases"][0];
            assert!(phase["time"].as_f64() > Some(1.8e9) && list(&report["modules"]).len() > 200, "{phase}");
        }
    }

    fn the_rank_that_was_slowed_is_named_with_its_line(scratch) {
        for (cause, line) in [("host", Some(21)), ("gpu", Some(31)), ("even", None)] {
            let job = format!("torchrun --standalone --nproc-per-node 2 uneven.py 60 {cause}");
            scratch.gpucount(&format!("overview -f -o run {job}")).expect(0);
            let report = scratch.report("run");
            let slow = list(&report["findings"]).iter().find(|it| it["id"] == "slow_rank");
            assert_eq!(slow.and_then(|it| it["line"].as_u64()), line, "{}", report["findings"]);
            assert!(slow.is_none_or(|it| it["title"] == "The other ranks wait for rank 1"));
        }
    }
}

//! Captures of jobs that keep running. The benchmark's part `standby` has their cost.

use crate::support::*;

/// Makes standby find CUPTI 13.4, as after `gpucount fetch`.
const FETCHED: &str = "export GPUCOUNT_CACHE_DIR=$PWD/cache; mkdir -p cache/cupti; \
                       ln -s ${GPUCOUNT_CUPTI_13_4:?} cache/cupti/13.4";

/// Returns the job's resident MiB in each second.
fn capture_fifty_times(scratch: &Scratch, first: &str) -> Vec<f64> {
    let captures =
        "for n in $(seq 50); do $G capture --duration 0.1 -o run$n $! > /dev/null || break; done";
    let ran = scratch.shell(&format!(
        "{first}; $G standby ./serving & sleep 2; {captures}; sleep 3; touch stop; wait $!"
    ));
    println!("{}", ran.out);
    let column = |index: usize| {
        let parts = ran.out.lines().filter_map(|it| it.split(", ").nth(index));
        Vec::from_iter(parts.map(|it| it.split(' ').next().unwrap().parse::<f64>().unwrap()))
    };
    let (free, resident) = (column(2), column(3));
    assert!(free[0] - free[free.len() - 1] < 8.0);
    ran.expect(0).says("result ok");
    for number in 1..=50 {
        let report = scratch.report(&format!("run{number}"));
        let kernel = named(&report["kernels"], "in_graph");
        let mean = kernel["time"].as_f64().unwrap() / kernel["count"].as_f64().unwrap();
        assert!((500.0..20e3).contains(&mean), "{number}: {mean} ns");
        assert!(report["incomplete"] == false, "{number}: {}", report["notes"]);
    }
    resident
}

fn capture_a_server_with_a_graph(scratch: &Scratch, first: &str, argument: &str) -> Ran {
    let start =
        format!("{first}; touch log; $G standby python3 graph_server.py {argument} > log &");
    let wait = "until [ $(wc -l < log) -ge 9 ] || ! kill -0 $!; do sleep 0.1; done";
    let ran = scratch.shell(&format!(
        "{start} {wait}; $G capture --duration 0.5 -o run $!; sleep 1; touch stop; wait $!"
    ));
    let log = scratch.read("log");
    println!("{log}{}{}", ran.out, ran.err);
    let ran = ran.expect(0);
    let sizes =
        Vec::from_iter(log.lines().filter_map(|it| it.strip_suffix(" KiB")?.parse::<i64>().ok()));
    assert!(log.contains("result ok") && sizes[8] - sizes[6] < 512);
    let report = scratch.report("run");
    let [small, large] =
        ["small", "large"].map(|it| entry(&report["modules"], it)["steady_time"].as_f64().unwrap());
    assert_near(small / (small + large), 0.25, 12.0);
    assert!(
        report["incomplete"] == false && !report["notes"].to_string().contains("32 bytes"),
        "{}",
        report["notes"]
    );
    assert_near(report["phases"][0]["launches"].as_f64().unwrap(), 215.0, 5.0);
    ran
}

on_gpu! {
    fn fifty_captures_leave_threads_and_graphs_as_they_were(scratch) {
        capture_fifty_times(&scratch, "true");
    }

    fn fifty_captures_with_a_fetched_cupti_also_leave_host_memory_flat(scratch) {
        let resident = capture_fifty_times(&scratch, FETCHED);
        let (first, last) = (resident[0], resident[resident.len() - 1]);
        assert!(last - first < 64.0 && last - resident[resident.len() - 2] <= 1.0);
    }

    fn a_server_with_a_graph_keeps_its_memory_and_its_modules(scratch) {
        capture_a_server_with_a_graph(&scratch, "true", "").says("its own profiler saw kernels");
    }

    fn with_a_fetched_cupti_so_does_one_with_two_threads(scratch) {
        let ran = capture_a_server_with_a_graph(&scratch, FETCHED, "watched");
        ran.says("its own profiler saw operators").says("CUDA profiler activities will be missing");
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

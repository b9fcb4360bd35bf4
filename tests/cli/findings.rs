//! Findings, the source view and diff, on recordings of kernels with planted faults.

use crate::support::*;

#[test]
fn each_fault_is_the_first_finding_on_its_line_with_about_its_gain() {
    let scratch = Scratch::new();
    // Naming a set replaces the rules that the recording holds by today's.
    for rules in ["", "--set full"] {
        check_faults(&scratch.report(&format!("faults {rules}")));
        check_more_faults(&scratch.report(&format!("more-faults {rules}")));
    }
}

#[test]
fn the_verdict_names_the_busiest_unit() {
    let report = Scratch::new().report("faults -k banks_fixed --set full");
    let (launch, findings) = (&report["launches"][0], list(&report["launches"][0]["findings"]));
    assert_eq!(launch["metrics"]["limiting_unit"]["value"], "L1");
    assert!(
        findings[0]["id"] == "l1_bound" && findings.iter().all(|it| it["id"] != "compute_bound")
    );
}

#[test]
fn a_stall_is_shown_on_the_line_that_caused_it_too() {
    let report = Scratch::new().report("faults -k strided --page source");
    let line = |number: i64| {
        list(&report["source"][0]["lines"]).iter().find(|it| it["line"] == number).unwrap()
    };
    let (load, store) = (line(11), line(12));
    assert_eq!([&load["global_sectors"], &load["global_sectors_ideal"]], [1 << 24, 1 << 21]);
    assert!(load["samples"].as_f64().unwrap() < store["samples"].as_f64().unwrap() / 10.0);
    assert_eq!(load["caused"], store["stalls"]["long_scoreboard"]);
}

#[test]
fn the_default_set_names_the_unit_and_the_command_that_says_why() {
    let ran = Scratch::new().gpucount("report faults -k banks --set basic").expect(0);
    let out = ran
        .says("Limited by L1 and shared memory")
        .says("MemoryWorkloadAnalysis -k banks --filter-mode per-launch-config -c 1 -- ./faults")
        .out;
    assert!(!out.contains("Memory bound"), "{out}");
}

#[test]
fn work_that_leaves_the_sms_idle_is_not_blamed_on_its_warps() {
    let scratch = Scratch::new();
    let scaled = |factor: f64, names: &str| {
        format!(
            "UPDATE value_rows SET value = value * {factor} WHERE metric IN (SELECT id FROM metrics WHERE {names});"
        )
    };
    let longer = scaled(9.0, "name IN ('gpc__cycles_elapsed.max', 'gpu__time_duration.sum')");
    scratch.remake("faults", "waiting", &(longer + &scaled(1.0 / 9.0, "name GLOB '*_elapsed'")));
    let findings = |name: &str| {
        let report = scratch.report(&format!("{name} --set basic"));
        Vec::from_iter(list(&report["launches"]).iter().map(|it| it["findings"].to_string()))
    };
    assert!(
        findings("waiting")
            .iter()
            .all(|it| it.contains("idle_sms") && !it.contains("latency_bound"))
    );
    assert!(
        ["faults", "more-faults"].map(findings).concat().iter().all(|it| !it.contains("idle_sms"))
    );
}

#[test]
fn counts_in_a_sentence_are_whole() {
    let report = Scratch::new().report("faults -k banks --print-summary per-kernel");
    let evidence = report["kernels"][0]["findings"][0]["evidence"].as_str().unwrap();
    assert!(evidence.contains(" conflicts") && evidence.matches('.').count() == 1, "{evidence}");
}

#[test]
fn a_diff_of_two_kernels_explains_the_gain_in_a_few_lines() {
    let scratch = Scratch::new();
    let ran = scratch.gpucount("diff faults faults --match banks=banks_fixed").expect(0);
    let out = ran.says("21 times faster").says("Gone: Shared-memory bank conflicts").out;
    assert!(out.lines().count() < 25 && !out.contains("n/a"), "{out}");
    scratch
        .gpucount("diff faults faults --match banks_fixed=banks --fail-above duration=5")
        .expect(5);
    scratch.gpucount("diff faults faults --match bank=banks").expect(2).says("did you mean banks");
    let others = scratch.gpucount("diff faults more-faults").expect(0).out;
    assert!(others.lines().count() < 25 && !others.contains("n/a"), "{others}");
}

#[test]
fn several_reports_give_each_kernels_slowest_rank() {
    let scratch = Scratch::new();
    scratch.shell("cp -L timing.gpucount slow.gpucount").expect(0);
    let slow = rusqlite::Connection::open(scratch.path("slow.gpucount")).unwrap();
    slow.execute("UPDATE timing_summary SET total = 4 * total", ()).unwrap();
    let kernel = scratch.report("timing slow timing")["kernels"][0].take();
    assert!(
        kernel["slowest"] == "slow"
            && kernel["spread"] == 75.0
            && kernel["median"] == kernel["minimum"]
    );
}

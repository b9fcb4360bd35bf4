//! The hardware sampler. The stand-in's counts one million of everything for each launch.

use crate::*;

const SAMPLED: &str = "--replay-mode sampled --pm-sampling-interval 2000";
/// These cannot share a pass of the sampler.
const TURNS: &str = "sm__inst_executed.sum,l1tex__data_bank_reads.sum,l1tex__t_sectors.sum";
const READ: &str = "dram__bytes_read.sum";

#[test]
fn every_launch_gets_a_row_and_kernels_and_ranges_get_totals() {
    let scratch = stand_in();
    let (report, ran) = scratch.profile(&format!("{SAMPLED} -o run ./app steps 20"), 0);
    ran.says("result ok");
    assert_eq!(texts(&report, "mode"), ["sampled"; 61]);
    let exact = |value: &&Option<f64>| value.is_some_and(|it| (it - 1e6).abs() < 1.0);
    assert!(column(&report, READ).iter().filter(exact).count() >= 40, "{report}");
    let all = Vec::from_iter(column(&report, READ).into_iter().flatten());
    assert_near(all.iter().sum(), 1e6 * all.len() as f64, 0.5);
    let spin = named(&report["kernels"], "spin_fma");
    assert!(spin["count"] == 20 && spin["metrics"][READ]["estimate"] == true);
    assert_near(spin["totals"][READ]["value"].as_f64().unwrap(), 20e6, 25.0);
    assert_eq!(entry(&report["ranges"], "step")["count"], 60);
    let trace = scratch.gpucount("report run --format perfetto").expect(0).json();
    assert!(list(&trace["traceEvents"]).iter().any(|event| event["ph"] == "C"));
}

#[test]
fn graph_nodes_are_sampled_and_the_section_chooses_the_mode() {
    let (report, _) = stand_in().profile("--section PmSampling ./app graph", 0);
    assert_eq!(texts(&report, "mode"), ["sampled"; 4]);
}

#[test]
fn launches_that_share_their_samples_have_no_values() {
    let flags = "--replay-mode sampled --pm-sampling-interval 200000000";
    let (report, _) = stand_in().profile(&format!("{flags} ./app loop 3"), 0);
    assert!(column(&report, READ).iter().filter(|it| it.is_none()).count() >= 7);
    assert!(report["launches"].to_string().contains("also hold other work"), "{report}");
}

#[test]
fn an_overflow_or_a_silent_configuration_is_an_error_and_never_zeros() {
    for (failure, words) in [("overflow=1", "overflowed"), ("silent=1", "completed no sample")] {
        let mut scratch = stand_in();
        scratch.set("STANDIN_FAIL", failure);
        let (report, ran) = scratch.profile(&format!("{SAMPLED} ./app loop 2"), 3);
        ran.says(words).says("result ok");
        assert_eq!(column(&report, READ), [None; 6]);
    }
}

#[test]
fn passes_take_turns_and_a_lost_one_costs_only_its_own_metrics() {
    let mut scratch = stand_in();
    let listed = scratch.gpucount("list metrics --sampled --chip GH100 l1tex__data").expect(0);
    listed.says("l1tex__data_bank_reads");
    let request = format!("{SAMPLED} --metrics {READ},{TURNS} ./app idles 40");
    let present = |report: &Value| {
        let metrics = named(&report["kernels"], "foo")["metrics"].as_object().unwrap().clone();
        let sampled = metrics.into_iter().filter(|(name, _)| name != DURATION);
        sampled.map(|(_, metric)| !metric["value"].is_null()).collect::<Vec<_>>()
    };
    let (report, _) = scratch.profile(&request, 0);
    assert!(
        report["sampling"]["passes"].as_u64().unwrap() > 1 && !present(&report).contains(&false)
    );
    scratch.set("STANDIN_FAIL", "cuptiPmSamplingSetConfig=999@2");
    let present = present(&scratch.profile(&request, 3).0);
    assert!(present.contains(&true) && present.contains(&false));
}

#[test]
fn sampling_goes_on_in_a_new_context() {
    let (report, _) = stand_in().profile(&format!("{SAMPLED} ./app reset"), 0);
    let covered = |launch: &Value| !launch["metrics"][READ].to_string().contains("outside");
    // The program does not wait for the launches of its first context, and nor does the sampler.
    assert_eq!(Vec::from_iter(launches(&report)[2..].iter().map(covered)), [true; 2], "{report}");
}

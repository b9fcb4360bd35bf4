//! `gpucount overview`, attribution, and questions to a saved report.

use crate::*;

#[track_caller]
fn overview(scratch: &Scratch, arguments: &str) -> (Value, Ran) {
    let ran =
        scratch.gpucount(&format!("overview -f -o run {arguments}")).expect(0).says("result ok");
    (scratch.report("run"), ran)
}

#[test]
fn every_launch_is_timed_and_a_few_are_replayed_on_one_screen() {
    let scratch = stand_in();
    let (report, ran) = overview(&scratch, "--budget 10 --profile-from-start off ./app steps 100");
    assert!(list(&report["kernels"]).iter().all(|it| it["count"] == 100 && it["mode"] == "kernel"));
    assert_eq!(launches(&report).len(), 3);
    assert!(ran.out.lines().count() <= 50 && ran.out.lines().all(|it| it.chars().count() <= 120));
    ran.says("gpucount report run.gpucount --group-by line").says("held the program up for");
}

#[test]
fn by_default_nothing_is_replayed_and_throughputs_are_the_samplers_estimates() {
    let mut scratch = stand_in();
    scratch.set("STANDIN_FAIL", "cuptiRangeProfilerEnable=999");
    let (report, ran) = overview(&scratch, "./app steps 100");
    assert!(launches(&report).is_empty() && list(&report["notes"]).is_empty(), "{}", ran.err);
    for kernel in list(&report["kernels"]) {
        let metrics = &kernel["metrics"];
        assert!(kernel["mode"] == "sampled" && metrics["limiting_unit"]["value"].is_string());
        let is_estimate = |key| metrics[key]["estimate"] == true && metrics[key]["unit"] == "%";
        assert!(is_estimate(THROUGHPUTS[0]) && is_estimate(THROUGHPUTS[1]), "{metrics}");
    }
}

#[test]
fn without_permission_it_still_gives_timing_and_attribution() {
    let mut scratch = stand_in();
    scratch.set("STANDIN_FAIL", "cuptiProfilerInitialize=35");
    scratch.gpucount("overview -o run ./app steps 30").says("ERR_NVGPUCTRPERM").says("spin_fma");
    assert_eq!(entry(&scratch.report("run")["ranges"], "inner")["count"], 30);
}

#[test]
fn a_library_that_crashes_while_it_plans_costs_only_the_counters() {
    let mut scratch = stand_in();
    scratch.set("STANDIN_FAIL", "planning=1");
    scratch.set("GPUCOUNT_CACHE_DIR", scratch.path("cache"));
    scratch.gpucount("overview -o run ./app steps 30").expect(0).says("there are no counters");
    assert_eq!(entry(&scratch.report("run")["ranges"], "inner")["count"], 30);
}

#[test]
fn nested_ranges_are_not_counted_twice() {
    let (report, _) = overview(&stand_in(), "./app steps 9");
    let time = |range: &str, key: &str| entry(&report["ranges"], range)[key].as_f64().unwrap();
    assert_eq!(time("inner", "time"), named(&report["kernels"], "spin_fma")["time"]);
    assert_eq!(time("step", "time"), time("step", "own_time") + time("inner", "time"));
}

#[test]
fn idle_time_is_blamed_on_the_call_and_the_native_line() {
    let scratch = stand_in();
    let (report, _) = overview(&scratch, "--trace osrt --call-stack ./app idles 20");
    let first = &report["findings"][0];
    assert!(first["evidence"].to_string().contains("sleeps in poll"), "{}", report["findings"]);
    assert!(first["gain"].as_f64().unwrap() > 1.1 && first["file"].to_string().contains("cases.h"));
    let (timed, _) = scratch.profile("--timing-only --trace osrt ./app idles 5", 0);
    assert!(entry(&timed["os_calls"], "poll")["total"].as_f64().unwrap() >= 100e6);
}

const SCRIPT: &str = r#"
import sys
from driver import cuda, launch
for _ in range(7):
    launch()
cuda.cuCtxSynchronize()
print("result ok" if sys.customized and "torch" not in sys.modules else "result WRONG")
"#;

#[test]
fn python_lines_are_found_and_the_interpreter_is_left_alone() {
    let mut scratch = stand_in();
    scratch.write("script.py", SCRIPT);
    scratch.write("own/sitecustomize.py", "import sys; sys.customized = True");
    scratch.set(
        "PYTHONPATH",
        format!("own:{}", repository().join("tests/standin/programs").display()),
    );
    let (report, _) = overview(&scratch, "python3 script.py");
    let lines: Vec<_> =
        list(&report["lines"]).iter().map(|it| (&it["line"], &it["count"])).collect();
    assert_eq!(lines, [(&28.into(), &7.into()), (&5.into(), &0.into())]);
    scratch.gpucount("report run --group-by line").expect(0).says("driver.py:28 launch");
}

#[test]
fn a_saved_report_answers_filters() {
    let scratch = stand_in();
    overview(&scratch, "./app steps 6");
    for (filter, kernels) in
        [("-k foo -c 2", [("foo", 2)]), ("--nvtx-include inner", [("spin_fma", 6)])]
    {
        let report = scratch.report(&format!("run {filter}"));
        let found =
            list(&report["kernels"]).iter().map(|it| (it["kernel"].as_str(), it["count"].as_i64()));
        assert_eq!(Vec::from_iter(found), kernels.map(|(name, count)| (Some(name), Some(count))));
    }
    scratch.gpucount("report run -k foo").expect(0).says("Shares are of those alone");
}

#[test]
fn the_timeline_zooms_and_it_and_the_flame_graph_lead_to_kernels() {
    let scratch = stand_in();
    overview(&scratch, "./app steps 20");
    let steps = r#"
        const canvas = all("canvas")[0], span = (title) => (named("button", title).click(), +canvas.dataset.span);
        seen.push(Math.round(span("The whole run") / span("Zoom in")));
        span("A typical step");
        const { left, top } = canvas.getBoundingClientRect(), targets = new Set();
        const clientY = top + AXIS + ROW * (0.5 + loadTracks().rows.findIndex((row) => /stream/.test(row.title)));
        for (let x = MARGIN; x < canvas.clientWidth; x++) {
          canvas.dispatchEvent(new MouseEvent("click", { clientX: left + x, clientY }));
          all("[id=status] a").forEach((link) => targets.add(link.hash));
        }
        seen.push(targets.size > 1);
        go({ view: "code", axis: "range" });
        await follow(all("[id=flame] a").find((box) => box.title.startsWith("spin_fma")));
        seen.push(document.activeElement.textContent);"#;
    let seen = browser::browse_in(&scratch, "report run", "view=timeline", steps);
    assert_eq!(seen, serde_json::json!([4, true, "spin_fma"]));
}

#[test]
fn perfetto_reads_every_launch_with_its_arrow_and_the_counter_tracks() {
    let scratch = stand_in();
    overview(&scratch, "--trace api --profile-from-start off ./app steps 20");
    let counts = [
        "SELECT count(*) FROM slice WHERE category = 'kernel'",
        "SELECT count(*) FROM flow JOIN slice ON slice.id = slice_in WHERE category = 'kernel'",
        "SELECT count(DISTINCT track_id) > 3 FROM counter",
        "SELECT count(DISTINCT track_id) FROM slice WHERE category IN ('api', 'nvtx')",
        "SELECT count(*) FROM stats WHERE value > 0 AND severity != 'info'",
    ];
    let query = counts.map(|it| format!("({it})")).join(" || ' ' || ");
    assert_eq!(scratch.ask_perfetto("run", &query), "60 60 1 1 0");
}

//! The Python package.

use crate::*;

#[track_caller]
fn python(script: &str) -> Ran {
    let mut scratch = stand_in();
    let folders =
        ["src/python", "tests/standin/programs", ".cupti/pandas"].map(|it| repository().join(it));
    scratch.set("PYTHONPATH", std::env::join_paths(folders).unwrap());
    scratch.set("GPUCOUNT_BINARY", binary());
    scratch.set("PYTHONDONTWRITEBYTECODE", "1");
    scratch.write("script.py", format!("import gpucount\nSECTORS = '{SECTORS}'\n{script}"));
    scratch.shell("python3 script.py").expect(0)
}

#[test]
fn a_report_shows_itself_and_a_missing_value_is_none_with_its_reason() {
    let ran = python(
        r#"
report = gpucount.load("passes-1-7.gpucount")
name, metric = next(it for it in report.launches[0]["metrics"].items() if it[1]["value"] is None)
frame = report.to_pandas()
assert frame[name].isna().all() and frame.attrs["reasons"][0, name] == metric["reason"]
assert list(frame["kernel"]) == ["foo", "spin_fma", "count_threads"] and len(report.kernels) == 3
assert report._repr_html_().startswith("<iframe") and "<script" not in report._repr_html_()
print(report)
"#,
    );
    ran.says("pass 8 not run");
}

#[test]
fn profile_returns_a_report_or_raises_the_cause() {
    let ran = python(
        r#"
report = gpucount.profile(["./app", "loop", "2"], metrics=[SECTORS], flags=["-k", "foo"])
assert [it["metrics"][SECTORS]["value"] for it in report.launches] == [1048576] * 2
report.save("kept.gpucount")
assert gpucount.load("kept.gpucount").kernels == report.kernels
try:
    gpucount.profile(["./app", "nothing"])
except gpucount.Error as error:
    print("raised:", error)
"#,
    );
    ran.says("raised: gpucount: nothing was profiled");
}

#[test]
fn measure_counts_a_function_and_survives_its_exceptions() {
    let ran = python(
        r#"
import os, signal, time
from driver import launch
calls, metrics = [], [SECTORS, "l1tex__data_bank_reads.sum"]
def twice():
    calls.append("call"), launch(), launch()
def count():
    report = gpucount.measure(twice, metrics=metrics, reset=lambda: calls.append("reset"))
    assert [it["kernel"] for it in report.launches] == ["twice"]
    assert [(it["kernel"], it["count"], it["metrics"][SECTORS]["value"]) for it in report.kernels] == [("foo", 2, 1048576)]
    return report.launches[0]["metrics"][SECTORS]["value"], len(os.listdir("/proc/self/fd"))
first = count()
assert first[0] == 2 * 1048576 and calls[:4] == ["reset", "call"] * 2
for failing in (lambda: (launch(), 1 / 0), lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(9))):
    try:
        gpucount.measure(failing, metrics=metrics)
    except (ZeroDivisionError, KeyboardInterrupt) as error:
        print(type(error).__name__)
    assert count() == first
try:
    gpucount.measure(twice, sections="Nonsense")
except gpucount.Error as error:
    print(error)
"#,
    );
    ran.says("ZeroDivisionError KeyboardInterrupt").says("there is no section Nonsense");
}

#[test]
fn measure_gives_the_source_view_of_each_kernel() {
    let ran = python(
        r#"
from driver import launch
launch()
report = gpucount.measure(lambda: (launch(), launch()), metrics=SECTORS, source=True)
assert [it["status"] for it in report.data["passes"]] == ["ok"] * 3, report.data["passes"]
print(report.source_view())
"#,
    );
    ran.says("Launches: 2. Stall samples: 2. Warp instructions: 2.");
}

#[test]
fn only_pytorch_gets_instruction_counts_twice_since_other_programs_may_end_their_context() {
    let twice = r#"
from driver import cuda, launch
launch()
for _ in range(2):
    report = gpucount.measure(launch, metrics=SECTORS, source=True)
print(report.data["passes"][2]["status"], report)
"#;
    python(&format!("{twice}cuda.cuDevicePrimaryCtxReset_v2(0)")).says("only once in a process");
    let pytorch = r#"
import ctypes, os
os.system("cc -shared -x c /dev/null -o libtorch.so")
ctypes.CDLL("./libtorch.so")
"#;
    assert!(python(&format!("{pytorch}{twice}")).out.starts_with("ok"));
}

#[test]
fn a_measurement_that_lost_a_pass_offers_no_command_to_finish_it() {
    let ran = python(
        r#"
import os
os.environ["STANDIN_FAIL"] = "cuptiRangeProfilerStop=999@2"
from driver import launch
print(gpucount.measure(launch, metrics=[SECTORS, "l1tex__data_bank_reads.sum"]))
"#,
    );
    assert!(!ran.says("n/a").says("pass 2").out.contains("--resume"));
}

#[test]
fn a_function_is_the_sum_of_its_kernels_unless_they_cannot_be_counted_apart() {
    let ran = python(
        r#"
import ctypes, itertools
from driver import cuda, launch, word
def show(function):
    report = gpucount.measure(function, metrics=[SECTORS, "l1tex__data_bank_reads.sum"])
    print(report.launches[0]["metrics"][SECTORS]["value"] // 1048576, report.kernels[0]["kernel"], report.data["notes"])
stream, calls = word(), itertools.count()
cuda.cuStreamCreate(ctypes.byref(stream), 1)
show(lambda: [launch() for _ in range(1100)])
show(lambda: [launch() for _ in range(50 if next(calls) == 0 else 3)])
show(lambda: (launch(), launch(stream)))
show(lambda: [launch() for _ in range(1 + next(calls) % 2)])
"#,
    );
    let ran = ran
        .says("1100 foo []")
        .says("3 foo []")
        .says("2 <lambda> ['The function uses several streams");
    ran.says("launches other kernels from call to call");
}

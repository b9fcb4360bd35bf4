//! Captures of jobs that keep running.

use crate::*;

/// Runs `work` while `job` is on standby as process `$J`, and checks that the job ends well.
#[track_caller]
pub fn beside(scratch: &Scratch, job: &str, work: &str) -> Ran {
    let start =
        format!("rm -f up stop; {job} > job.log & J=$!; until [ -e up ]; do sleep 0.02; done");
    let ran = scratch.shell(&format!("{start}; ({work}); s=$?; touch stop; wait $J && exit $s"));
    assert!(
        scratch.read("job.log").contains("result ok"),
        "{}{}",
        scratch.read("job.log"),
        ran.err
    );
    ran
}

const SERVER: &str = "$G standby ./app serves 2";

const LEAK: &str = "keeps 32 bytes for each kernel";

fn count(report: &Value, kernel: &str) -> u64 {
    named(&report["kernels"], kernel)["count"].as_u64().unwrap()
}

#[test]
fn a_job_is_captured_again_and_again_and_its_graph_keeps_its_origin() {
    let scratch = stand_in();
    let captures = "for n in 1 2 3 4 5; do $G capture --duration 0.4 -o run$n $J || exit; done";
    beside(&scratch, SERVER, captures).expect(0).says("app serves 2");
    for number in 1..=5 {
        let report = scratch.report(&format!("run{number}"));
        let notes = list(&report["notes"]);
        assert!(report["incomplete"] == false && notes.len() == 1, "{notes:?}");
        assert!(notes[0].to_string().contains(LEAK));
        assert!(count(&report, "foo") > 10 && count(&report, "count_threads") > 5);
        assert!(entry(&report["ranges"], "recording")["count"].as_u64() > Some(5));
        assert!(
            named(&report["kernels"], "foo")["metrics"]["dram__bytes_read.sum"]["value"]
                .is_number()
        );
    }
}

#[test]
fn cuptis_leak_after_a_graph_is_ended_where_one_thread_makes_all_calls() {
    for (job, leaks) in [("$G standby ./app serves_alone", false), (SERVER, true)] {
        let scratch = stand_in();
        beside(&scratch, job, "sleep 7; $G capture --duration 0.4 -o run $J").expect(0);
        let report = scratch.report("run");
        assert_eq!(report["notes"].to_string().contains(LEAK), leaks, "{job}");
        assert!(entry(&report["ranges"], "recording")["count"].as_u64() > Some(5));
    }
}

#[test]
fn a_graph_node_with_the_start_time_of_an_earlier_launch_is_left_out() {
    let scratch = stand_in();
    beside(
        &scratch,
        &format!("STANDIN_FAIL=stale=9 {SERVER}"),
        "$G capture --duration 0.4 -o run $J",
    )
    .expect(0);
    let kernels = &scratch.report("run")["kernels"];
    let mean = |it: &Value| it["time"].as_f64().unwrap() / it["count"].as_f64().unwrap();
    assert!(
        !list(kernels).is_empty() && list(kernels).iter().all(|it| mean(it) < 1e9),
        "{kernels}"
    );
}

#[test]
fn records_are_switched_in_a_lull_and_flushed_once_their_graphs_have_ended() {
    let captures = "for n in 1 2 3; do $G capture --duration 1.2 -o run$n $J || exit; done";
    let idle_switches = |milliseconds: u32| {
        let scratch = stand_in();
        let job = "STANDIN_FAIL=watch_graphs=1 $G standby ./app serves_long_graphs";
        beside(&scratch, &format!("{job} {milliseconds}"), captures).expect(0);
        scratch.read("job.log").matches("switched while idle").count()
    };
    // A loaded machine may miss a lull. The longer graph outlasts every lull.
    assert!(idle_switches(10) >= 4);
    assert!(idle_switches(250) < 6);
}

#[test]
fn a_dormant_agent_holds_no_counters_and_takes_no_signal() {
    let scratch = stand_in();
    let other = format!("timeout 20 $G {TWO_PASSES} --pass-timeout 2 ./app loop > /dev/null");
    let caught = "grep SigCgt /proc/$J/status";
    let work =
        format!("{other} && $G capture --duration 0.1 $J > /dev/null && {other} && {caught}");
    let plain = beside(&scratch, "./app serves 2", caught).expect(0);
    assert_eq!(beside(&scratch, SERVER, &work).expect(0).out, plain.out);
    scratch.gpucount("standby sh -c 'exit 7'").expect(7);
    scratch.gpucount("standby ./nothing").expect(2).says("could not be started");
}

#[test]
fn a_second_capture_is_told_so_and_a_killed_one_frees_the_job() {
    let scratch = stand_in();
    let work = "$G capture --duration 100 -o first $J & until [ -s first*/run-0000/*.journal ]; do sleep 0.02; done 2> /dev/null; \
                $G capture $J; kill -KILL $!; wait; sleep 3; ls -l /proc/$J/fd | grep -c journal; \
                $G capture --duration 0.2 -o next $J > /dev/null";
    let ran = beside(&scratch, SERVER, work).expect(0).says("another capture of process");
    assert_eq!(ran.out, "0\n");
    assert!(count(&scratch.report("next"), "foo") > 0);
}

#[test]
fn ctrl_c_ends_a_capture_early_and_saves_it() {
    let scratch = stand_in();
    let work = "set -m; $G capture --duration 100 -o run $J & set +m; \
                until grep -qs spin_fma run*/run-0000/*.journal; do sleep 0.02; done; kill -INT $!; wait $!";
    beside(&scratch, SERVER, work).expect(0);
    assert_eq!(scratch.report("run")["incomplete"], false);
}

#[test]
fn one_capture_takes_all_of_a_launchers_ranks() {
    let scratch = stand_in();
    let ranks = "for n in 0 1; do RANK=$n CUDA_VISIBLE_DEVICES=$n ./app serves 2 --token=hidden & done; wait";
    let job = format!("env $($G standby --print-env) sh -c '{ranks}'");
    // Other tests have jobs too, so this one is named.
    let work = "sleep 1; $G capture --duration 0.3 -o run $J";
    beside(&scratch, &job, work).expect(0);
    let file = rusqlite::Connection::open(scratch.path("run.gpucount")).unwrap();
    let sql = "SELECT count(DISTINCT pid), count(DISTINCT device) FROM launches";
    assert_eq!(file.query_row(sql, (), |row| <(u32, u32)>::try_from(row)).unwrap(), (2, 2));
    assert!(!scratch.report("run")["command"].to_string().contains("hidden"));
}

#[test]
fn with_no_id_it_takes_the_only_job_or_lists_them() {
    let scratch = stand_in();
    // Sockets without files belong to a network namespace.
    let script = "touch stop; rm stop; $G capture; $G standby ./app serves 2 & until [ -e up ]; do sleep 0.02; done; \
                  $G capture --duration 0.2 --brief; rm up; $G standby ./app serves 3 & until [ -e up ]; do sleep 0.02; done; \
                  $G capture; s=$?; touch stop; wait; exit $s";
    scratch.write("script", script);
    let ran = scratch.shell("unshare --map-root-user --net bash script").expect(2);
    ran.says("no job of yours")
        .says("The kernels with the most time")
        .says("several jobs")
        .says("./app serves 3");
}

#[test]
fn a_process_that_cannot_be_captured_is_told_why() {
    let scratch = stand_in();
    scratch
        .gpucount("capture $$")
        .expect(2)
        .says("is not on standby: start it with `gpucount standby");
    scratch.gpucount("capture 4194305").expect(2).says("there is no process");
    scratch.gpucount("capture --duration 0 1").expect(2).says("seconds above 0");
    let asleep = "$G standby sleep 9 & until grep -q sleep /proc/$!/comm; do sleep 0.02; done; $G capture $!; kill $!";
    scratch.shell(asleep).says("capture it once it uses CUDA");
    let refused = format!("STANDIN_FAIL=cuptiSubscribe=39 {SERVER}");
    beside(&scratch, &refused, "$G capture $J").expect(1).says("cannot be captured");
}

#[test]
fn a_windows_report_comes_while_the_program_runs_on() {
    let scratch = stand_in();
    let window = "$G overview --delay 0.5 --duration 0.3 -f -o run --log-file results";
    let job = format!(
        "{window} sh -c './app serves 2; exit 6' & until [ -s results ]; do sleep 0.02; done; touch stop; wait $!"
    );
    scratch.shell(&job).expect(6).says("result ok");
    let report = scratch.report("run");
    assert!(count(&report, "foo") > 10 && report["incomplete"] == false);
    let killed = scratch.shell(&format!("rm stop; {window} --kill ./app serves 2")).expect(0);
    assert!(killed.out.is_empty() && count(&scratch.report("run"), "foo") > 10);
}

#[test]
fn a_window_ends_with_its_program_or_says_that_it_came_too_late() {
    let scratch = stand_in();
    let job = "$G overview --delay 0 -o run ./app serves 2 & until grep -qs spin_fma run*/run-0000/*.journal; do sleep 0.02; done; touch stop; wait $!";
    scratch.shell(job).expect(0).says("result ok");
    assert_eq!(scratch.report("run")["incomplete"], false);
    scratch
        .gpucount("overview --delay 60 ./app loop")
        .expect(4)
        .says("result ok")
        .says("shorter --delay");
    scratch.gpucount("overview --duration 1 --budget 1 ./app loop").expect(2);
    scratch.gpucount("overview --kill ./app loop").expect(2).says("--duration");
}

#[test]
fn a_collective_is_longest_on_the_ranks_that_wait_for_the_slow_one() {
    let scratch = stand_in();
    let ranks = "for n in 0 1 2; do RANK=$n $G overview -o run$n ./app exchanges $((n == 1 ? 10 : 1)) || exit; done";
    scratch.shell(ranks).expect(0);
    let joined = scratch.report("run0 run1 run2");
    assert_eq!(
        joined["findings"][0]["title"], "The other ranks wait for rank 1",
        "{}",
        joined["ranks"]
    );
    let collective = named(&joined["kernels"], "ncclDevKernel_AllReduce");
    assert!(collective["is_collective"] == true && collective["slowest"] != "run1");
    scratch.gpucount("report run0 run2").expect(0).says("longest on the rank that waited");
    assert_eq!(scratch.report("run0 run2")["findings"], serde_json::json!([]));
}

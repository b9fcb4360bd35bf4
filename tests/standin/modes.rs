//! Each way of collecting, and the filters.

use crate::*;

#[test]
fn one_pass_application_and_cupti_replay_give_the_same_counts() {
    let scratch = stand_in();
    let expected = column(&replayed(&scratch, "./app loop 14", 0).0, SECTORS);
    for mode in ["application", "cupti"] {
        let (report, _) = replayed(&scratch, &format!("--replay-mode {mode} ./app loop 14"), 0);
        assert_eq!(column(&report, SECTORS), expected, "{mode}");
        assert_eq!(texts(&report, "mode"), [mode; 42]);
    }
    let (report, _) = scratch.profile(&format!("--metrics {SECTORS} ./app loop 14"), 0);
    assert_eq!((statuses(&report).len(), column(&report, SECTORS)), (1, expected));
    let (report, _) = scratch.profile(&format!("--metrics {SECTORS} -k foo ./app loop 14"), 0);
    assert_eq!(column(&report, SECTORS), [FOO_SECTORS; 14]);
}

#[test]
fn multiplex_estimates_each_kernel_that_recurs() {
    let (report, _) = replayed(&stand_in(), "--replay-mode multiplex ./app loop 60", 0);
    assert!(launches(&report).iter().all(|it| is_whole(it) && it["count"] == 60));
    let sectors = &named(&report["launches"], "foo")["metrics"][SECTORS];
    assert!(sectors["value"] == 1_048_576 && sectors["estimate"] == true);
}

#[test]
fn filters_choose_launches() {
    let scratch = stand_in();
    for (filter, kernels) in [
        ("--nvtx-include step/ --nvtx-exclude inner -c 3", &["foo", "count_threads", "foo"][..]),
        ("--profile-from-start off -k foo", &["foo"; 2]),
        ("--kernel-id ::spin_fma:2", &["spin_fma"]),
        ("--filter-mode per-launch-config -c 1", &["foo", "spin_fma", "count_threads"]),
    ] {
        let (report, _) = replayed(&scratch, &format!("{filter} ./app steps 2"), 0);
        assert_eq!(texts(&report, "kernel"), kernels, "{filter}");
        assert!(whole(&report).iter().all(|&it| it), "{filter}");
    }
    scratch.gpucount("--nvtx-include step ./app steps").expect(4).says("step/");
    scratch.gpucount("-k fo ./app loop").expect(4).says("nearest names seen are: foo");
    scratch.gpucount("./app nothing").expect(4).says("launched no kernel");
}

#[test]
fn a_timing_run_sees_kernels_copies_calls_and_ranges() {
    let scratch = stand_in();
    let (report, _) = scratch.profile("--timing-only --trace api ./app steps 5", 0);
    let count = |table: &str, name: &str| {
        list(&report[table]).iter().find(|row| row["name"] == name).unwrap()["count"].as_u64()
    };
    assert_eq!([count("kernels", "foo"), count("kernels", "spin_fma")], [Some(6), Some(5)]);
    assert_eq!([count("ranges", "inner"), count("copies", "device to host")], [Some(5); 2]);
    assert!(count("api", "cuLaunchKernel") == Some(16) && report["incomplete"] == false);
    for (arguments, count) in [
        ("--nvtx-include pushed/ ./app overlapping", 2),
        ("./app child_workers", 4),
        ("./app child_copies", 2),
    ] {
        let (report, _) = scratch.profile(&format!("--timing-only {arguments}"), 0);
        assert_eq!(named(&report["kernels"], "foo")["count"], count, "{arguments}");
        assert_eq!(report["incomplete"], false, "{arguments}");
    }
    let faults = scratch.gpucount("--timing-only --cuda-um-gpu-page-faults ./app managed");
    faults.expect(0).says("No GPU page fault happened").says("CPU page faults were not asked for");
    scratch.shell("STANDIN_FAIL=dropped=3 $G --timing-only ./app one").says("INCOMPLETE");
}

#[test]
fn the_source_view_takes_one_run_where_launches_are_replayed_and_else_reruns_the_program() {
    for (flags, program, launches, runs) in [
        ("", "./app loop 3", 3, 1),
        // Only the first window has samples.
        ("", "./app loop 700", 700, 2),
        // Only the first context has counts.
        ("", "./app reset", 4, 3),
        ("-c 1", "./app reset", 1, 1),
        ("--replay-mode application", "./app loop 3", 3, 4),
        ("--replay-mode application -c 1", "./app reset", 1, 4),
    ] {
        let scratch = stand_in();
        scratch.write("counted.sh", format!("echo >> runs; {program}"));
        let request = format!("{flags} --metrics {INSTRUCTIONS} --page source -k foo");
        let (report, ran) = scratch.profile(&format!("{request} sh counted.sh"), 0);
        ran.says("result ok");
        let outcome = (statuses(&report), scratch.read("runs").len());
        assert_eq!(outcome, (vec!["ok"; 3], runs), "{flags} {program}");
        let total = &report["source"][0]["total"];
        assert!(total["samples"] == launches && total["executed"] == launches, "{total}");
    }
}

#[test]
fn a_plan_of_an_earlier_release_runs_although_its_sections_have_grown() {
    let scratch = stand_in();
    let (report, _) = scratch.profile("--plan plan-format-1.yaml ./app one", 0);
    assert_eq!(statuses(&report), ["ok"; 8]);
    scratch
        .shell(
            "sed 's/^sections:.*/sections: [MemoryWorkloadAnalysis]/' plan-format-1.yaml > \
             grown.yaml",
        )
        .expect(0);
    scratch.gpucount("--plan grown.yaml ./app one").expect(0).says("the plan has no pass for");
}

#[test]
fn reruns_match_launches_by_the_selection_when_others_vary() {
    let scratch = stand_in();
    scratch.write("tuner.sh", "echo >> runs; exec ./app tuned $(wc -l < runs)");
    let flags = "--replay-mode application --page source --nvtx-include best/";
    let (report, _) = replayed(&scratch, &format!("{flags} sh tuner.sh"), 0);
    assert_eq!((statuses(&report), whole(&report)), (vec!["ok"; 4], vec![true; 2]));
}

#[test]
fn a_small_grid_is_said_once_when_most_kernels_have_one() {
    let ran = stand_in()
        .gpucount("--section LaunchStats ./app varied")
        .expect(0)
        .says("5 of the 5 kernels");
    assert_eq!(ran.out.matches("too small").count(), 1);
}

#[test]
fn a_findings_command_runs_and_measures_what_the_finding_is_about() {
    let scratch = stand_in();
    let finding = "{id: always, title: Always, when: 1, evidence: So., deeper: [LaunchStats]}";
    scratch.write(
        "own/Own.yaml",
        format!("id: Own\nrows: [{{metric: {SECTORS}}}]\nfindings: [{finding}]"),
    );
    for flags in [
        "--nvtx-include step/ -s 1 ./app steps 2",
        "--replay-mode range --nvtx-include step/ ./app steps 2",
        "--graph-profiling graph ./app graph",
    ] {
        let (report, _) =
            scratch.profile(&format!("--section-folder own --section Own {flags}"), 0);
        let last = launches(&report).last().unwrap();
        let command = last["findings"][0]["command"].as_str().unwrap();
        let (deeper, _) = scratch.profile(command.strip_prefix("gpucount").unwrap(), 0);
        assert_eq!(texts(&deeper, "kernel"), [last["kernel"].as_str().unwrap()], "{command}");
    }
}

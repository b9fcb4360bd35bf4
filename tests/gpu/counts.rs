//! Values against arithmetic, and against CUPTI's own replay.

use crate::support::*;

on_gpu! {
    fn the_main_command_prints_a_section_for_each_launch(scratch) {
        let ran = scratch
            .gpucount("--section SpeedOfLight --kernel-name foo ./loop 20 16 0")
            .expect(0)
            .says("result ok");
        assert_eq!(ran.out.matches("Speed of light").count(), 20);
        assert!(!ran.out.contains("n/a"));
    }

    fn doctor_passes_and_the_demo_can_be_profiled(scratch) {
        scratch.gpucount("doctor").expect(0).says("equal their arithmetic");
        scratch.gpucount("-- demo").expect(0).says("demo: result ok").says("Compute bound");
    }

    fn known_answers_come_out_in_every_window(scratch) {
        let (report, _) =
            scratch.profile(&format!("--metrics @throughput.txt,{FFMA} ./loop 85 16 0"), 0);
        assert!(launches(&report).len() == 255 && launches(&report).iter().all(is_whole));
        for round in launches(&report).chunks(3) {
            assert_eq!(
                [number(&round[0], SECTORS), number(&round[0], FFMA)],
                [1_048_576.0, 4_194_304.0]
            );
            assert_eq!(number(&round[1], FFMA), 276_824_064.0);
            assert_near(number(&round[0], "dram__bytes_read.sum"), 33.56e6, 1.0);
            assert_near(number(&round[0], DURATION), 16e3, 10.0);
        }
    }

    fn window_replay_agrees_with_cupti(scratch) {
        let [own, cupti] = ["kernel", "cupti"].map(|mode| {
            scratch
                .profile(
                    &format!("--section SpeedOfLight -k foo --replay-mode {mode} ./loop 1 256 0"),
                    0,
                )
                .0["launches"][0]
                .take()
        });
        assert_eq!([&own["mode"], &cupti["mode"]], ["kernel", "cupti"]);
        for metric in own["metrics"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|name| name.contains("throughput") || *name == DURATION)
        {
            println!("{metric}: {:.2} and {:.2}", number(&own, metric), number(&cupti, metric));
            assert_near(number(&own, metric), number(&cupti, metric), 5.0);
        }
    }

    fn packed_passes_count_what_the_librarys_own_schedule_counts(scratch) {
        let [own, cupti] = ["kernel", "cupti"].map(|mode| {
            scratch
                .profile(
                    &format!(
                        "--metrics @accel-sim.txt,@kernel-agent.txt --replay-mode {mode} ./loop 1 \
                         64 0"
                    ),
                    0,
                )
                .0
        });
        let exact = |name: &&String| {
            name.ends_with(".sum")
                && (name.contains("inst_executed") || name.ends_with("op_ld.sum"))
        };
        let names: Vec<_> =
            own["launches"][0]["metrics"].as_object().unwrap().keys().filter(exact).collect();
        assert!(names.len() > 20);
        names
            .into_iter()
            .for_each(|name| assert_eq!(column(&own, name), column(&cupti, name), "{name}"));
    }

    fn a_saved_plan_runs_and_one_for_another_chip_is_refused(scratch) {
        scratch
            .gpucount(&format!("plan --metrics {SECTORS},{FFMA},nothing__at_all.sum -o own.yaml"))
            .expect(0)
            .says("GH100");
        scratch.shell("sed -i 's/^library:.*/library: 12.9/' own.yaml").expect(0);
        let (report, ran) = scratch.profile("--plan own.yaml -s 3 -c 1 ./loop 2 16 0", 0);
        ran.says("checked again").says("has no metric nothing__at_all.sum");
        assert_eq!(
            [column(&report, FFMA), column(&report, "nothing__at_all.sum")],
            [[Some(4_194_304.0)], [None]]
        );
        scratch.gpucount("plan --chip GA100 --metrics duration -o other.yaml").expect(0);
        scratch.gpucount("--plan other.yaml ./loop 1 16 0").expect(2).says("the plan is for GA100");
    }

    fn passes_come_out_right_in_any_order_and_any_size_of_window(scratch) {
        let (whole, _) = scratch.profile("--metrics @throughput.txt ./loop 1 16 0", 0);
        let pass = &whole["launches"][0]["metrics"][SECTORS]["passes"][0];
        let other = if *pass == 2 { 3 } else { 2 };
        for (flags, rows) in [
            (format!("--skip-pass {other} ./loop 90 16 0"), 270),
            ("-k foo --kernel-id '::foo:1|2|40' ./loop 50 16 0".into(), 3),
            (format!("--replay-mode application --only-pass {pass} ./loop 90 16 0"), 270),
        ] {
            let (report, _) = scratch.profile(&format!("--metrics @throughput.txt {flags}"), 0);
            assert_eq!(launches(&report).len(), rows, "{flags}");
            for launch in launches(&report) {
                let expected = named(&whole["launches"], launch["kernel"].as_str().unwrap());
                assert_eq!(number(launch, SECTORS), number(expected, SECTORS), "{flags}");
            }
        }
    }

    fn multiplex_gives_one_estimated_entry_for_each_kernel(scratch) {
        let (report, _) =
            scratch.profile("--metrics @throughput.txt --replay-mode multiplex ./loop 100 16 0", 0);
        assert!(
            launches(&report).len() == 3
                && launches(&report).iter().all(|it| is_whole(it) && it["count"] == 100)
        );
        let sectors = &named(&report["launches"], "foo")["metrics"][SECTORS];
        assert!(
            sectors["value"] == 1_048_576 && sectors["estimate"] == true && sectors["samples"] == 2
        );
        let (rare, _) =
            scratch.profile("--metrics @throughput.txt --replay-mode multiplex ./loop 5 16 0", 0);
        assert_eq!(column(&rare, THROUGHPUTS[0]), [None; 3]);
    }

    fn top_and_per_launch_config_choose_few_launches(scratch) {
        let kernels = |report: &serde_json::Value| {
            launches(report)
                .iter()
                .map(|it| it["kernel"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            kernels(&scratch.profile("--metrics duration --top 1 ./loop 50 256 0", 0).0),
            ["foo"; 3]
        );
        let (report, ran) = scratch
            .profile("--metrics duration --filter-mode per-launch-config -c 1 ./loop 500 16 0", 0);
        assert_eq!(kernels(&report), ["foo", "spin_fma", "count_threads"]);
        ran.says("result ok");
    }

    fn the_older_cupti_that_triton_brings_times_kernels_and_says_why_it_counts_none(scratch) {
        let triton = scratch
            .shell(
                "python3 -c 'import importlib.util as u; \
                 print(u.find_spec(\"triton\").submodule_search_locations[0])'",
            )
            .expect(0)
            .out;
        let library = format!("--cupti-dir {}/backends/nvidia/lib/cupti", triton.trim());
        // On a 580 driver this library counts nothing, in any program.
        let (report, ran) =
            scratch.profile(&format!("{library} --metrics @throughput.txt ./loop 2 16 0"), 1);
        ran.says("result ok").says("older than the driver").says("CUPTI 12.8");
        assert_eq!(column(&report, SECTORS), [None; 6]);
        assert_eq!(
            named(
                &scratch.profile(&format!("{library} --timing-only ./loop 7 16 0"), 0).0["kernels"],
                "foo"
            )["count"],
            7
        );
        // Unless it is named, a copy that suits the driver counts beside it.
        let preload =
            format!("env LD_PRELOAD={}/backends/nvidia/lib/cupti/libcupti.so.12", triton.trim());
        let (report, _) = scratch.profile(&format!("{preload} ./loop 2 16 0"), 0);
        assert!(launches(&report).len() == 6 && launches(&report).iter().all(is_whole));
    }
}

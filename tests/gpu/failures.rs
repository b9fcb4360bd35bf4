//! A failure costs only its own pass.

use crate::support::*;

const WRAPPER: &str = r#"
echo >> runs
case "$(wc -l < runs)" in
  3) kill -SEGV $$ ;;
  5) sleep 60 ;;
esac
exec ./loop 20 16 0
"#;

on_gpu! {
    fn application_replay_survives_a_crash_and_a_hang_and_resumes(scratch) {
        scratch.write("wrapper.sh", WRAPPER);
        let request = format!("--metrics @throughput.txt,{FFMA}");
        let (clean, _) = scratch.profile(&format!("{request} ./loop 20 16 0"), 0);
        let (report, ran) = scratch.profile(
            &format!(
                "{request} --replay-mode application --pass-timeout 4 -o part bash wrapper.sh"
            ),
            3,
        );
        assert_eq!((launches(&report).len(), ran.out.matches("result ok").count()), (60, 1));
        assert_eq!(statuses(&report)[..5], ["ok", "failed", "ok", "timeout", "ok"]);
        assert_eq!(statuses(&report).iter().filter(|&&status| status != "ok").count(), 2);
        assert_eq!(column(&report, THROUGHPUTS[0]), [None; 60]);
        assert_eq!(column(&report, FFMA), column(&clean, FFMA));
        for metric in [SECTORS, INSTRUCTIONS] {
            let lost = list(&report["launches"][0]["metrics"][metric]["passes"])
                .iter()
                .any(|pass| *pass == 2 || *pass == 4);
            assert_eq!(
                column(&report, metric),
                if lost { vec![None; 60] } else { column(&clean, metric) }
            );
        }
        let runs = scratch.read("runs").len();
        let (whole, _) = scratch.profile("--resume part.gpucount -- bash wrapper.sh", 0);
        assert_eq!(scratch.read("runs").len(), runs + 2);
        assert!(
            launches(&whole)
                .iter()
                .all(|launch| is_whole(launch) && launch["plain_duration"].as_u64() > Some(0))
        );
        assert_eq!(column(&whole, INSTRUCTIONS), column(&clean, INSTRUCTIONS));
    }

    fn a_stuck_or_faulting_kernel_is_named_and_earlier_launches_are_kept(scratch) {
        for (case, kernel) in [("stall", "kernel wait_for_host"), ("fault", "kernel fault")] {
            let arguments = format!("--metrics @throughput.txt --pass-timeout 2 ./hazards {case}");
            let (report, ran) = scratch.profile(&arguments, 3);
            ran.says(kernel);
            assert!(launches(&report)[..2].iter().all(|launch| launch["kernel"] == "add"));
            let (report, _) = scratch.profile(&format!("--keep-going {arguments}"), 3);
            assert!(
                launches(&report)[..2].iter().all(is_whole) && !is_whole(&launches(&report)[2])
            );
        }
    }

    fn passes_from_separate_runs_merge_into_a_whole_run(scratch) {
        let request = format!("--metrics @throughput.txt,{FFMA}");
        let (whole, _) = scratch.profile(&format!("{request} ./loop 3 16 0"), 0);
        for pass in 1..=statuses(&whole).len() {
            scratch
                .shell(&format!(
                    "PASS={pass} $G {request} --only-pass {pass} -o 'part-%q{{PASS}}' ./loop 3 16 \
                     0"
                ))
                .expect(0);
        }
        scratch.gpucount("merge -o all part-*.gpucount").expect(0);
        let merged = scratch.report("all");
        assert!(launches(&merged).iter().all(is_whole));
        [SECTORS, FFMA, INSTRUCTIONS]
            .into_iter()
            .for_each(|metric| assert_eq!(column(&merged, metric), column(&whole, metric)));
    }

    fn a_signal_to_gpucount_loses_nothing_that_was_collected(scratch) {
        for (signal, name) in [("TERM", "ended"), ("KILL", "killed")] {
            let run = format!(
                "$G --metrics {SECTORS},{FFMA} -o {name} sh -c 'echo $$ > pid; exec ./loop 100000 \
                 16 0' > /dev/null"
            );
            scratch
                .shell(&format!(
                    "{run} & sleep 4; kill -{signal} $!; wait $!; sleep 1.5; ! ps -o stat= -p $(< \
                     pid) | grep -v Z"
                ))
                .expect(0);
            let report = scratch.report(name);
            assert_eq!(
                (&report["incomplete"], number(&launches(&report)[0], FFMA)),
                (&true.into(), 4_194_304.0)
            );
        }
    }

    fn each_kind_of_empty_result_says_why(scratch) {
        scratch.gpucount("true").expect(4).says("never used CUDA");
        scratch.gpucount("-k fo ./loop 1 16 0").expect(4).says("nearest names seen are: foo");
        scratch.gpucount("./loop 0 16 0").expect(4).says("launched no kernel");
        scratch
            .gpucount("--target-processes application-only sh -c './loop 1 16 0; true'")
            .expect(4)
            .says("--target-processes all");
        scratch.gpucount("--nvtx-include pushed ./kinds ranges").expect(4).says("pushed/");
    }
}

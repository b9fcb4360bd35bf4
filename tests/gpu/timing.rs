//! The timing run.

use crate::support::*;

on_gpu! {
    fn copies_and_calls_equal_those_that_the_program_makes(scratch) {
        let (report, _) = scratch.profile("--timing-only --trace api ./kinds copies", 0);
        let figures = |table: &str, name: &str| {
            let row = list(&report[table]).iter().find(|row| row["name"] == name).unwrap();
            (row["count"].as_u64().unwrap(), row["total"].as_f64().unwrap() as u64)
        };
        for (kind, count, each) in [
            ("host to device", 3, 1 << 20),
            ("device to host", 2, 4 << 10),
            ("device to device", 1, 64 << 10),
            ("memset", 5, 512),
        ] {
            assert_eq!(figures("copy_sizes", kind), (count, count * each));
        }
        assert_eq!([figures("api", "cudaMemcpy").0, figures("api", "cudaLaunchKernel").0], [6, 4]);
    }

    fn graphs_workers_and_ranges_are_included(scratch) {
        for (arguments, count) in [
            ("./hazards graph", 4),
            ("./kinds workers", 4),
            ("./kinds unwaited", 4),
            ("./kinds reset", 4),
            ("--nvtx-include pushed/ ./kinds ranges", 2),
        ] {
            let (report, _) = scratch.profile(&format!("--timing-only {arguments}"), 0);
            assert_eq!(
                (&named(&report["kernels"], "add")["count"], &report["incomplete"]),
                (&count.into(), &false.into()),
                "{arguments}"
            );
        }
        scratch
            .gpucount("--timing-only ./kinds ranges")
            .expect(0)
            .says("pushed")
            .says("started")
            .says("-k add");
    }

    fn a_killed_program_still_gives_a_summary(scratch) {
        let ran = scratch.shell(
            "$G --timing-only -o cut sh -c 'echo $$ > pid; exec ./loop 1000000 1 0' & sleep 4; \
             kill -KILL $(< pid); wait $!",
        );
        ran.expect(137).says("INCOMPLETE");
        let report = scratch.report("cut");
        println!("kept {} launches of foo", named(&report["kernels"], "foo")["count"]);
        assert!(
            report["incomplete"] == true
                && named(&report["kernels"], "foo")["count"].as_u64() > Some(50_000)
        );
    }

    fn the_unified_memory_counters_configure_and_enable(scratch) {
        let ran = scratch.gpucount(
            "--timing-only --cuda-um-gpu-page-faults --cuda-um-cpu-page-faults true ./loop 1 1 0",
        );
        ran.expect(0).says("No GPU page fault happened").says("No CPU page fault happened");
    }
}

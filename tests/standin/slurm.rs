//! The manual's recipes for clusters, under a real Slurm and a real Open MPI.

use crate::*;

/// The manual's block of commands that has these words.
fn recipe(words: &str) -> String {
    let manual = std::fs::read_to_string(repository().join("docs/clusters.md")).unwrap();
    let mut blocks = manual.split("```sh").skip(1).map(|block| block.split("```").next().unwrap());
    blocks.find(|block| block.contains(words)).unwrap().into()
}

/// `gpucount` is on the PATH, and `./app` runs this script first.
fn cluster(before: &str) -> Scratch {
    let scratch = stand_in();
    scratch.write("metrics.txt", scratch.read("throughput.txt"));
    scratch.write("wrapper", format!("#!/bin/sh\n{before}\nexec $STANDIN_FOLDER/app loop 2\n"));
    scratch.shell("mkdir bin; ln -s $G bin/gpucount; chmod +x wrapper; mv wrapper app").expect(0);
    scratch
}

#[test]
#[ignore = "needs root, and Debian's slurmctld, slurmd, slurm-client and munge"]
fn a_job_array_with_a_killed_task_is_finished_by_resubmitting_it() {
    let scratch = cluster(
        r#"echo $SLURM_ARRAY_TASK_ID >> runs
        if [ "$SLURM_ARRAY_TASK_ID" = 3 ] && mkdir killed; then scancel --full --signal=KILL $SLURM_JOB_ID; sleep 60; fi"#,
    );
    let ranks = "srun -n 2 gpucount --replay-mode application ./app 2> refused";
    let steps = [
        recipe("--array 1-8"),
        "cp whole.gpucount first.gpucount".into(),
        recipe("--array 3"),
        ranks.into(),
    ];
    scratch.write("steps.sh", steps.join("\n") + "\ntrue");
    let slurm = repository().join("tests/standin/slurm.sh");
    scratch
        .shell(&format!("PATH=$PWD/bin:$PATH {slurm:?} steps.sh"))
        .expect(0)
        .says("passes still missing: 3");
    assert_eq!(
        [whole(&scratch.report("first")), whole(&scratch.report("whole"))],
        [[false; 6], [true; 6]]
    );
    assert_eq!(scratch.shell("sort runs | xargs").out, "1 2 3 3 4 5 6 7 8\n");
    assert!(scratch.read("refused").contains("one rank of a job"));
}

#[test]
fn two_ranks_collect_their_passes_in_separate_jobs_and_are_compared() {
    let scratch = cluster("");
    let allow = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
                 OMPI_MCA_rmaps_base_oversubscribe=1";
    scratch.write(
        "steps.sh",
        format!(
            "gpucount plan --chip GH100 --metrics @metrics.txt -o plan.yaml\n{}",
            recipe("--only-pass $passes")
        ),
    );
    scratch
        .shell(&format!("{allow} PATH=$PWD/bin:$PATH bash -e steps.sh"))
        .expect(0)
        .says("over 2 ranks");
    assert!(["rank-0", "rank-1"].iter().all(|name| whole(&scratch.report(name)) == [true; 6]));
}

#[test]
fn a_rank_under_srun_is_recognised_and_a_batch_script_is_not_one() {
    let scratch = stand_in();
    let run = |variables| {
        scratch.shell(&format!("SLURM_NTASKS=2 {variables} $G --replay-mode application true"))
    };
    run("SLURM_PROCID=1").expect(2).says("one rank of a job");
    run("SLURM_PROCID=0 SLURM_JOB_ID=5").expect(4);
    // The shell that salloc starts, and a step of one task in a larger job.
    run("SLURM_PROCID=0 SLURM_JOB_ID=5 SLURM_STEP_ID=4294967290").expect(4);
    run("SLURM_PROCID=0 SLURM_JOB_ID=5 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1").expect(4);
    run("SLURM_PROCID=0 SLURM_JOB_ID=5 SLURM_STEP_ID=0").expect(2);
}

//! Allocates managed memory, so it is not among the usual GPU tests. On a GPU of your own:
//! `tests/gpu.sh managed`.

mod support;
use support::*;

#[test]
#[ignore = "needs a GPU on which managed memory may be used"]
fn page_faults_and_migrations_are_recorded_and_replay_falls_back() {
    let scratch = Scratch::new();
    let (report, _) = scratch.profile(
        "--timing-only --cuda-um-gpu-page-faults --cuda-um-cpu-page-faults ./kinds managed",
        0,
    );
    let memory = &report["unified_memory"];
    assert!(
        ["CPU", "GPU"]
            .iter()
            .all(|side| list(&memory["faults"]).iter().any(|faults| faults["side"] == *side))
    );
    assert!(list(&memory["migrations"]).iter().any(|moved| moved["direction"] == "host to device"));
    assert!(list(&memory["by_kernel"]).iter().any(|share| share["name"] == "add"));
    scratch.gpucount("--timing-only ./kinds managed").expect(0).says("were not asked for");
    let (report, ran) = scratch.profile(&format!("--metrics {SECTORS},{FFMA} ./kinds managed"), 0);
    ran.says("result ok");
    assert!(launches(&report).iter().all(|launch| launch["mode"] == "cupti" && is_whole(launch)));
}

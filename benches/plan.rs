//! The scheduler against the library's own schedule. It needs CUPTI and no GPU.

#[path = "../tests/support/mod.rs"]
mod support;
mod targets;

use serde_json::Value;
use std::collections::BTreeSet;
use support::*;
use targets::Targets;

const SEEDS: u64 = 20;

fn figure(plan: &Value, name: &str) -> f64 {
    plan[name].as_f64().unwrap()
}

fn counters(plan: &Value) -> usize {
    list(&plan["passes"])
        .iter()
        .flat_map(|pass| list(&pass["counters"]))
        .map(Value::to_string)
        .collect::<BTreeSet<_>>()
        .len()
}

fn main() -> std::process::ExitCode {
    let (scratch, mut targets) = (Scratch::new(), Targets::default());
    let plan = |cache: &str, metrics: &str| {
        let ran = scratch
            .shell(&format!(
                "GPUCOUNT_CACHE_DIR=cache/{cache} RAYON_NUM_THREADS=2 $G plan --chip GH100 \
                 --format json --metrics {metrics}"
            ))
            .expect(0);
        (ran.json(), ran.seconds)
    };
    for (name, library, split) in [
        ("throughput", 9.0, 0.0),
        ("kernel-agent", 12.0, 3.0),
        ("accel-sim", 6.0, 3.0),
        ("nersc-roofline", 2.0, 0.0),
    ] {
        let [(made, cold), (_, cached)] = [(); 2].map(|()| plan(name, &format!("@{name}.txt")));
        targets.at_most(
            &format!("{name}, passes (lower bound {})", made["lower_bound"]),
            list(&made["passes"]).len() as f64,
            library,
        );
        targets.at_most("  one-pass metrics split", figure(&made, "split_metrics"), split);
        targets.at_most("  seconds cold", cold, 3.0);
        targets.at_most("  seconds cached", cached, 0.1);
    }
    // NVLink and PCIe counters cannot be planned with the others.
    let catalog = scratch.gpucount("list metrics --chip GH100 --format json").expect(0).json();
    let usable = list(&catalog)
        .iter()
        .filter(|metric| metric["kind"] == "counter" && !metric["passes"].is_null());
    let mut names: Vec<String> =
        usable.map(|metric| format!("{}.sum", metric["name"].as_str().unwrap())).collect();
    names.retain(|name| !name.starts_with("nvl") && !name.starts_with("pcie"));
    let (mut own, mut library, mut worse) = (0.0, 0.0, 0.0);
    for seed in 0..SEEDS {
        names.sort_by_key(|name| xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), seed));
        // Sizes are spread evenly over the range. A metric takes about two counters.
        let wanted = 45 + seed as usize * 100 / (SEEDS as usize - 1);
        let mut metrics = wanted / 2;
        let made = loop {
            let (made, _) = plan("seeded", &names[..metrics].join(","));
            match counters(&made) {
                count @ 40..=150 if count.abs_diff(wanted) <= 25 => break made,
                count if count < wanted => metrics += 3,
                _ => metrics -= 2,
            }
        };
        let passes = list(&made["passes"]).len() as f64;
        println!(
            "        seed {seed}: {} counters in {passes} passes, the library's {}",
            counters(&made),
            made["library_passes"]
        );
        (own, library) = (own + passes, library + figure(&made, "library_passes"));
        worse += f64::from(passes > figure(&made, "library_passes"));
    }
    targets.at_most("seeded requests with more passes than the library's", worse, 0.0);
    targets.at_least(
        &format!("percent fewer passes in all ({own} against {library})"),
        100.0 * (1.0 - own / library),
        10.0,
    );
    targets.verdict()
}

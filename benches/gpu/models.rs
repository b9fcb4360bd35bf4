//! Sampling and the overview on decode.py and resnet.py.

use crate::Bench;
use crate::steps::step_time;
use crate::support::*;
use serde_json::Value;
use std::collections::{HashMap, VecDeque};

const SAMPLED: &str = "--replay-mode sampled --verbose";
pub const STEADY: &str = "--profile-from-start off";
const DRAM: [&str; 2] = ["dram__bytes_read.sum", "dram__bytes_write.sum"];

#[derive(Clone, Copy)]
pub struct Model {
    name: &'static str,
    steps: u32,
    /// How many times slower a sampled step may be.
    slowdown: f64,
    /// The start of the first finding's title.
    finding: &'static str,
}

pub const BOTH: [Model; 2] = [
    Model { name: "decode", steps: 32, slowdown: 1.25, finding: "Bound by launches" },
    Model { name: "resnet", steps: 20, slowdown: 1.05, finding: "Chains of operators" },
];

fn steady_time<'a>(rows: impl IntoIterator<Item = &'a Value>) -> f64 {
    rows.into_iter().map(|row| row["steady_time"].as_f64().unwrap()).sum()
}

fn dram_bytes(launch: &Value) -> Option<f64> {
    DRAM.iter().map(|metric| launch["metrics"][metric]["value"].as_f64()).sum()
}

/// The value that this share of the values lie at or below.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

impl Bench {
    pub fn model(&mut self, Model { name, steps, slowdown, finding }: Model) {
        let program = format!("python3 {name}.py {steps}");
        // Fills the cache of plans.
        self.run("$G overview ./loop 200 16 0");
        // A process's speed on the host varies by several percent, so this is the middle of three
        // pairs.
        let sample = format!("$G {SAMPLED} {STEADY} {program}");
        let pairs = [(); 3].map(|()| (self.run(&program), self.run(&sample)));
        let mut ratios = pairs.each_ref().map(|(plain, sampled)| {
            println!("        {} ms a step, and {} sampled", step_time(plain), step_time(sampled));
            step_time(sampled) / step_time(plain)
        });
        self.targets.at_most(
            "times slower for a sampled step",
            quantile(&mut ratios, 0.5),
            slowdown,
        );
        let mut added = pairs.each_ref().map(|(plain, sampled)| sampled.seconds - plain.seconds);
        self.targets.at_most("seconds added by sampling", quantile(&mut added, 0.5), 5.0);
        let (plain, sampled) = &pairs[2];
        let overview = self.run(&format!("$G overview --verbose -f -o {name} {STEADY} {program}"));
        println!("{}", overview.out);
        self.targets.at_most("seconds added by overview", overview.seconds - plain.seconds, 3.0);
        assert!(sampled.out.starts_with(&plain.out) && overview.out.starts_with(&plain.out));
        self.targets.at_most("lines", overview.out.lines().count() as f64, 50.0);

        let report = self.scratch.report(name);
        let (kernels, all) =
            (list(&report["kernels"]), report["steady_gpu_time"].as_f64().unwrap());
        let has_values = |it: &&Value| it["metrics"][THROUGHPUTS[0]]["value"].is_number();
        let known = 100.0 * steady_time(kernels.iter().filter(has_values)) / all;
        self.targets.at_least("percent of the GPU time in kernels with throughputs", known, 95.0);
        let attributed = 100.0 * steady_time(list(&report["operators"])) / all;
        self.targets.at_least("percent of the GPU time with an operator", attributed, 95.0);
        let first = report["findings"][0]["title"].as_str().unwrap().starts_with(finding);
        self.targets.at_least(&format!("first findings with `{finding}`"), first.into(), 1.0);

        self.run(&format!("python3 torch_times.py torch.json {name}.py {steps}"));
        let times: HashMap<String, f64> =
            serde_json::from_str(&self.scratch.read("torch.json")).unwrap();
        let mut times = Vec::from_iter(times);
        times.sort_by(|a, b| b.1.total_cmp(&a.1));
        let difference = |(operator, time): &(String, f64)| {
            let own = entry(&report["operators"], operator)["time"].as_f64().unwrap();
            let percent = 100.0 * (own / time - 1.0);
            println!("        {percent:+6.1}%  {operator}");
            percent.abs()
        };
        let largest = times.iter().take(8).map(difference).fold(0.0, f64::max);
        self.targets.at_most("largest difference from torch.profiler, percent", largest, 5.0);
    }

    pub fn function(&mut self) {
        let package = repository().join("src/python");
        let variables = format!("PYTHONPATH={} GPUCOUNT_BINARY=$G", package.display());
        let ran =
            self.run(&format!("{variables} GPUCOUNT_CACHE_DIR=$PWD/empty python3 measured.py"));
        let results = ran.json();
        let seconds = |index: usize| results[index]["seconds"].as_f64().unwrap();
        self.targets.at_most(
            "seconds for the first measure(), with no plan cached",
            seconds(0),
            2.0,
        );
        for later in 1..list(&results).len() {
            let what = format!("seconds for a later one, of {}", results[later]["name"]);
            self.targets.at_most(&what, seconds(later), 0.4);
        }
        let flags = "--section SpeedOfLight --nvtx-include measured/";
        let (replayed, _) = self.scratch.profile(&format!("{flags} python3 measured.py ranges"), 0);
        for (result, launch) in list(&results).iter().zip(launches(&replayed)) {
            let ratio = number(result, DURATION) / result["timer"].as_f64().unwrap();
            self.targets.at_most(
                &format!("percent off Triton's timer for {}", result["name"]),
                100.0 * (ratio - 1.0).abs(),
                10.0,
            );
            let apart = THROUGHPUTS.map(|it| (number(result, it) - number(launch, it)).abs());
            self.targets.at_most(
                "points off kernel replay's throughputs",
                apart.into_iter().fold(0.0, f64::max),
                5.0,
            );
        }
    }

    pub fn long_run(&mut self) {
        let (plain, plain_memory) = self.watch("python3 resnet.py 2000");
        let (time, peaks) = self.peaks(&format!("$G {SAMPLED} {STEADY} python3 resnet.py 2000"));
        let [early, whole] = [peaks.len() / 3, peaks.len() - 1].map(|at| peaks[at]);
        self.targets.at_most("2,000 sampled steps against a plain run", time / plain, 1.1);
        self.targets.at_most("MiB added", whole - plain_memory, 1024.0);
        self.targets.at_most("MiB of growth after a third, with 32 for noise", whole - early, 32.0);
    }

    /// Each sampled launch beside the same launch in a replay with a warm cache.
    fn both_ways(&self, program: &str) -> Vec<(Value, Value)> {
        let replay = format!("--cache-control none --metrics {INSTRUCTIONS},{}", DRAM.join(","));
        let [sampled, replayed] = ["--replay-mode sampled", &replay].map(|flags| {
            let (mut report, _) = self.scratch.profile(&format!("{flags} {program}"), 0);
            std::mem::take(report["launches"].as_array_mut().unwrap())
        });
        // Streams overlap when sampled, so only the launches of one kernel and grid keep their
        // order.
        let key = |launch: &Value| format!("{} {}", launch["label"], launch["grid"]);
        let mut others: HashMap<String, VecDeque<Value>> = HashMap::new();
        replayed.into_iter().for_each(|it| others.entry(key(&it)).or_default().push_back(it));
        let count = sampled.len();
        let pair = |own: Value| others.get_mut(&key(&own))?.pop_front().map(|other| (own, other));
        let pairs: Vec<_> = sampled.into_iter().filter_map(pair).collect();
        println!("        {} of {count} launches have a counterpart: {program}", pairs.len());
        assert!(10 * pairs.len() >= 9 * count);
        pairs
    }

    /// An overview's Compute and Memory beside those of one step's replay with a warm cache.
    pub fn throughputs(&mut self) {
        let shown = "--format json --log-file results.json --print-kernel-base mangled --print-summary per-kernel";
        let replay = "--section SpeedOfLight --cache-control none";
        for (name, watched, replayed) in [
            (
                "resnet",
                format!("{STEADY} python3 resnet.py 40"),
                format!("{STEADY} python3 resnet.py 1"),
            ),
            (
                "gpt",
                "python3 gpt.py 40".into(),
                "-s 2500 -c 910 --kill yes python3 gpt.py 5".into(),
            ),
        ] {
            if !self.wants(name) {
                continue;
            }
            let [sampled, replayed] = [
                format!("overview -f -o {name} {shown} {watched}"),
                format!("{replay} {shown} {replayed}"),
            ]
            .map(|line| {
                self.run(&format!("$G {line}"));
                serde_json::from_str::<Value>(&self.scratch.read("results.json")).unwrap()
            });
            let is_long =
                |it: &&Value| it["time"].as_f64() >= it["count"].as_f64().map(|count| count * 20e3);
            let own = |other: &Value| {
                list(&sampled["kernels"]).iter().find(|it| it["label"] == other["label"])
            };
            let pairs: Vec<(&Value, &Value)> = list(&replayed["kernels"])
                .iter()
                .filter(is_long)
                .filter_map(|it| Some((own(it)?, it)))
                .collect();
            for (what, metric) in ["Compute", "Memory"].into_iter().zip(THROUGHPUTS) {
                let is_near = |(own, other): &&(&Value, &Value)| {
                    let (estimate, truth) =
                        (own["metrics"][metric]["value"].as_f64(), number(other, metric));
                    let is_near = estimate.is_some_and(|it| (it - truth).abs() <= 10.0);
                    if !is_near {
                        println!("        {what} {estimate:.0?} for {truth:.0}  {}", own["kernel"]);
                    }
                    is_near
                };
                let near = 100.0 * pairs.iter().filter(is_near).count() as f64 / pairs.len() as f64;
                self.targets.at_least(
                    &format!(
                        "percent of {} kernels of {name} with {what} within 10 points",
                        pairs.len()
                    ),
                    near,
                    90.0,
                );
            }
        }
    }

    pub fn accuracy(&mut self) {
        let percent = |own: Option<f64>, other: Option<f64>| Some(100.0 * (own? / other? - 1.0));
        let bytes = |(own, other): &(Value, Value)| percent(dram_bytes(own), dram_bytes(other));
        let pairs = self.both_ways("-k foo ./loop 100 256 0");
        let near = pairs.iter().filter_map(bytes).filter(|it| it.abs() <= 2.0).count();
        self.targets.at_least(
            "of 100 launches within 2% of replay's DRAM bytes",
            near as f64,
            95.0,
        );
        for Model { name, .. } in BOTH {
            let mut pairs = self.both_ways(&format!("{STEADY} python3 {name}.py 1"));
            pairs.retain(|(own, _)| number(own, DURATION) >= 20e3);
            let mut sums: HashMap<String, (f64, f64)> = HashMap::new();
            let mut errors = Vec::new();
            for (own, other) in &pairs {
                if let Some(count) =
                    own["metrics"]["sm__inst_executed_realtime.sum"]["value"].as_f64()
                {
                    let sum = sums.entry(own["label"].to_string()).or_default();
                    *sum = (sum.0 + count, sum.1 + number(other, INSTRUCTIONS));
                    errors.push(100.0 * (count / number(other, INSTRUCTIONS) - 1.0).abs());
                }
            }
            let difference = |(label, (own, other)): (&String, &(f64, f64))| {
                let percent = 100.0 * (own / other - 1.0);
                if percent.abs() > 2.0 {
                    println!("        {percent:+6.1}%  {label}");
                }
                percent.abs()
            };
            let largest = sums.iter().map(difference).fold(0.0, f64::max);
            let what = format!(
                "largest difference in instructions of {} kernels of {name}, percent",
                sums.len()
            );
            self.targets.at_most(&what, largest, 2.0);
            let near = errors.iter().filter(|&&it| it <= 2.0).count();
            let worst = quantile(&mut errors, 1.0);
            println!(
                "        {near} of {} launches within 2%, and all within {worst:.1}%",
                errors.len()
            );
            let mut spread: Vec<f64> = pairs.iter().filter_map(bytes).collect();
            let [low, middle, high] = [0.05, 0.5, 0.95].map(|share| quantile(&mut spread, share));
            println!(
                "        DRAM bytes of {} of {} launches: median {middle:+.1}%, nine in ten from \
                 {low:+.1}% to {high:+.1}%",
                spread.len(),
                pairs.len()
            );
        }
    }
}

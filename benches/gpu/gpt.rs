//! gpt.py under gpucount's own advice, and what is still seen of it once it is compiled.

use crate::Bench;
use crate::steps::step_time;
use crate::support::*;
use serde_json::Value;

/// The word that makes gpt.py follow each finding's advice.
const CURES: [(&str, &str); 7] = [
    ("tensor_cores_unused", "tf32"),
    ("single_precision", "bf16"),
    ("unfused_attention", "sdpa"),
    ("unaligned_sizes", "pad"),
    ("unfused_optimizer", "fused"),
    ("moves_memory", "compile"),
    ("launch_bound", "graphs"),
];
const LINEAR: [&str; 5] = ["head", ".qkv", ".out", ".up", ".down"];

fn steady_time(row: &Value) -> f64 {
    row["steady_time"].as_f64().unwrap()
}

fn time_in_a_step(report: &Value, module: &str) -> f64 {
    let row = list(&report["modules"]).iter().find(|it| it["name"] == module);
    row.map_or(0.0, steady_time) / report["phases"][0]["steps"].as_f64().unwrap()
}

impl Bench {
    fn overview_of_gpt(&self, name: &str, words: &str) -> (Ran, Value) {
        let ran = self.run(&format!("$G overview -f -o {name} python3 gpt.py {words}"));
        self.keep(name);
        (ran, self.scratch.report(name))
    }

    /// Up to three times, it applies the cures of all findings.
    pub fn rounds(&mut self) {
        let (mut words, first) = ("20".to_owned(), step_time(&self.run("python3 gpt.py 20")));
        let mut before = first;
        for round in 0..3 {
            let (ran, report) = self.overview_of_gpt(&format!("gpt-{round}"), &words);
            println!("{}", ran.out);
            if list(&report["findings"]).is_empty() {
                return self.targets.at_least(
                    "times faster with no finding left",
                    first / before,
                    8.0,
                );
            }
            for finding in list(&report["findings"]) {
                match CURES.iter().find(|(id, _)| finding["id"] == *id) {
                    Some((_, word)) => words = format!("{words} {word}"),
                    None => println!("        gpt.py has no cure for {}", finding["id"]),
                }
            }
            let after = step_time(&self.run(&format!("python3 gpt.py {words}")));
            let (predicted, gained) = (report["combined_gain"].as_f64().unwrap(), before / after);
            let what = format!("percent off a gain of {gained:.2}, for {predicted:.2} predicted");
            self.targets.at_most(&what, 100.0 * (predicted / gained - 1.0).abs(), 20.0);
            before = after;
        }
        self.overview_of_gpt("gpt-3", &words);
        self.targets.at_least("times faster after three rounds", first / before, 8.0);
    }

    pub fn compiled(&mut self) {
        let (_, eager) = self.overview_of_gpt("gpt-eager", "60 bf16 sdpa");
        let names = list(&eager["modules"]).iter().filter_map(|it| it["name"].as_str());
        let linear = Vec::from_iter(names.filter(|it| LINEAR.iter().any(|end| it.ends_with(end))));
        assert!(!linear.is_empty());
        for mode in ["compile", "graphs"] {
            if !self.wants(mode) {
                continue;
            }
            let words = format!("60 bf16 sdpa {mode}");
            let plain = self.run(&format!("python3 gpt.py {words}"));
            let (ran, report) = self.overview_of_gpt(&format!("gpt-{mode}"), &words);
            let results = |ran: &Ran| Some(ran.out.lines().next()?.split_once(", ")?.1.to_owned());
            println!("        {:?} plain, and {:?}", results(&plain), results(&ran));
            let is_same = results(&plain) == results(&ran);
            self.targets.at_least("runs with a plain run's results", is_same.into(), 1.0);

            let attributed: f64 = list(&report["operators"]).iter().map(steady_time).sum();
            let share = 100.0 * attributed / report["steady_gpu_time"].as_f64().unwrap();
            self.targets.at_least("percent of the GPU time with an operator", share, 95.0);
            let top = &report["modules"][0];
            let own = top["own_time"].as_f64().unwrap() / top["time"].as_f64().unwrap();
            self.targets.at_least("percent of the model below its top", 100.0 * (1.0 - own), 90.0);
            let off =
                |it: &&str| (time_in_a_step(&report, it) / time_in_a_step(&eager, it) - 1.0).abs();
            let worst = linear.iter().map(off).fold(0.0, f64::max);
            self.targets.at_most("percent off a linear layer's eager time", 100.0 * worst, 10.0);
            let is_told = list(&report["findings"]).iter().any(|it| it["id"] == "unaligned_sizes");
            self.targets.at_least("findings about the vocabulary", is_told.into(), 1.0);
        }
    }
}

//! An overview's step time and idle time beside those of a plain run.

use crate::Bench;
use crate::models::STEADY;
use crate::support::*;

const HABITS: &str =
    "precision vocabulary attention optimizer layout loader syncs allocator healthy";

/// The milliseconds for one step that the program has printed.
pub fn step_time(ran: &Ran) -> f64 {
    let mut lines = ran.err.lines().chain(ran.out.lines());
    lines.find_map(|line| line.split_once(" ms a ")?.0.parse().ok()).unwrap()
}

#[derive(Clone, Copy)]
pub struct Pair {
    /// That of the plain run.
    pub step_time: f64,
    /// The seconds that each run took.
    plain: f64,
    overview: f64,
}

impl Bench {
    /// Parts that ask for the same report share both runs.
    pub fn overview_beside_plain_run(&mut self, name: &str, flags: &str, program: &str) -> Pair {
        if !self.pairs.contains_key(name) {
            let plain = self.run(program);
            let overview = self.time(&format!("$G overview -f -o {name} {flags} {program}"));
            let pair = Pair { step_time: step_time(&plain), plain: plain.seconds, overview };
            self.pairs.insert(name.into(), pair);
            self.keep(name);
        }
        self.pairs[name]
    }

    pub fn steps(&mut self) {
        let habits =
            HABITS.split(' ').map(|name| (name, "", format!("python3 habits.py {name}"), 5.0));
        let native = ["scratch", "pageable", "waits"]
            .map(|name| (name, "", format!("./habits {name}"), 5.0));
        let others = [
            ("fed", "", "python3 mishaps.py fed", 5.0),
            ("recompiles", "", "python3 puzzles.py recompiles", 10.0),
            ("gpt", "", "python3 gpt.py 12", 5.0),
            ("resnet", STEADY, "python3 resnet.py 20", 5.0),
            ("decode", STEADY, "python3 decode.py 32", 10.0),
        ];
        let others =
            others.map(|(name, flags, program, most)| (name, flags, program.to_owned(), most));
        for (name, flags, program, most) in habits.chain(native).chain(others) {
            if !self.wants(name) {
                continue;
            }
            let truth = self.overview_beside_plain_run(name, flags, &program).step_time;
            let phase = &self.scratch.report(name)["phases"][0];
            // Nothing shows where one of its rounds of a hundred launches and waits ends.
            let each = if name == "waits" { 100.0 } else { 1.0 };
            let [time, on_gpu] =
                ["step_time", "step_gpu_time"].map(|key| each * phase[key].as_f64().unwrap() / 1e6);
            println!(
                "        {truth} ms plain; {} steps of {time:.3} ms, {on_gpu:.3} on the GPU",
                phase["steps"],
            );
            self.targets.at_most(
                &format!("percent off the step time of {name}"),
                100.0 * (time / truth - 1.0).abs(),
                most,
            );
            self.targets.at_most(
                "points off its idle time",
                100.0 * (on_gpu / time - on_gpu / truth).abs(),
                5.0,
            );
        }
    }

    /// Training and then evaluation, and work that never repeats.
    pub fn phases(&mut self) {
        for (name, expected) in [("phases", &[40, 400][..]), ("once", &[1])] {
            self.run(&format!("$G overview -f -o {name} python3 mishaps.py {name}"));
            self.keep(name);
            let report = self.scratch.report(name);
            let steps = Vec::from_iter(list(&report["phases"]).iter().map(|it| &it["steps"]));
            let is_right = steps.iter().copied().eq(expected);
            self.targets.at_least(&format!("runs with {expected:?} steps"), is_right.into(), 1.0);
            let has_product = list(&report["operators"])
                .iter()
                .any(|it| ["aten::matmul", "aten::linear"].iter().any(|name| it["name"] == *name));
            self.targets.at_least("runs that show their products", has_product.into(), 1.0);
        }
    }

    /// What an overview adds to a short run, beside other profilers that give operators and lines.
    pub fn cost(&mut self) {
        for (name, program) in [("decode", "decode.py 32"), ("resnet", "resnet.py 20")] {
            if !self.wants(name) {
                continue;
            }
            let Pair { plain, overview, .. } =
                self.overview_beside_plain_run(name, STEADY, &format!("python3 {program}"));
            let added = overview - plain;
            self.targets.at_most(&format!("seconds that an overview adds to {name}"), added, 3.0);
            for other in ["torch.profiler", "proton"] {
                let added =
                    self.time(&format!("python3 other_profiler.py {other} {program}")) - plain;
                println!("        {other} adds {added:.1} s");
            }
        }
    }

    /// A minute of a loop that is bound by launches, and a tenth of that.
    pub fn minute(&mut self) {
        let plain = self.time("python3 decode.py 32 100");
        let [short, long] = [10, 100].map(|rounds| {
            let time =
                self.time(&format!("$G overview -f -o {rounds} python3 decode.py 32 {rounds}"));
            (time, self.scratch.path(format!("{rounds}.gpucount")).metadata().unwrap().len() as f64)
        });
        self.targets.at_most("a minute's overview against a plain run", long.0 / plain, 1.05);
        self.targets.at_most("its report against that of six seconds", long.1 / short.1, 2.0);
    }
}

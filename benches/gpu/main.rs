//! Speed and memory on a GPU. `benches/gpu.sh` runs it; docs/performance.md gives the method.

mod gains;
mod gpt;
mod models;
mod standby;
mod steps;
#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../targets/mod.rs"]
mod targets;

use serde_json::Value;
use std::collections::HashMap;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};
use support::*;
use targets::Targets;

const WARM: &str = "--metrics @throughput.txt --cache-control none";
const TRAIN: &str = "--profile-from-start off python3 train.py";

struct Bench {
    scratch: Scratch,
    targets: Targets,
    /// The programs named as `+NAME`, to which a part keeps.
    cases: Vec<String>,
    /// Of each program whose overview has been made.
    pairs: HashMap<String, steps::Pair>,
}

/// The resident memory of a process and all its descendants, in MiB.
fn resident(pid: &str) -> f64 {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let own = read(format!("/proc/{pid}/statm").into())
        .split(' ')
        .nth(1)
        .map_or(0.0, |pages| pages.parse::<f64>().unwrap() / 256.0);
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    own + threads
        .map(|thread| {
            read(thread.path().join("children")).split_whitespace().map(resident).sum::<f64>()
        })
        .sum::<f64>()
}

impl Bench {
    fn wants(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|word| word[1..] == *case)
    }

    /// Copies a report to the folder that `GPUCOUNT_RECORDINGS` names, if any.
    fn keep(&self, name: &str) {
        if let Some(folder) = std::env::var_os("GPUCOUNT_RECORDINGS") {
            let file = format!("{name}.gpucount");
            std::fs::copy(self.scratch.path(&file), std::path::Path::new(&folder).join(file))
                .unwrap();
        }
    }

    fn time(&self, line: &str) -> f64 {
        self.run(line).seconds
    }

    fn run(&self, line: &str) -> Ran {
        let ran = self.scratch.shell(line).expect(0);
        println!("        {:7.2} s  {line}", ran.seconds);
        let costs = ran.err.lines().filter_map(|line| line.strip_prefix("gpucount: time:"));
        costs
            .map(str::trim)
            .filter(|cost| cost.find('.') > Some(1))
            .for_each(|cost| println!("{:21}{cost}", ""));
        ran
    }

    fn median(&self, line: &str) -> f64 {
        let mut times = [(); 3].map(|()| self.time(line));
        times.sort_by(f64::total_cmp);
        times[1]
    }

    /// The time of a command, and the peak resident memory of its whole process tree.
    fn watch(&self, line: &str) -> (f64, f64) {
        let (time, peaks) = self.peaks(line);
        (time, peaks[peaks.len() - 1])
    }

    /// As `watch`, with the peak so far at even steps.
    fn peaks(&self, line: &str) -> (f64, Vec<f64>) {
        let (start, mut peak, mut peaks) = (Instant::now(), 0.0_f64, Vec::new());
        let mut child =
            self.scratch.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            peak = peak.max(resident(&child.id().to_string()));
            peaks.push(peak);
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(child.wait().unwrap().success(), "{line}");
        println!("        {:7.2} s  {line}  ({peak:.0} MiB)", start.elapsed().as_secs_f64());
        (start.elapsed().as_secs_f64(), peaks)
    }

    fn replay(&mut self) {
        let plain = self.median("./loop 85 16 0");
        let baseline = self.time(&format!("$G {WARM} --replay-mode cupti ./loop 85 16 0"));
        let warm = self.median(&format!("$G {WARM} ./loop 85 16 0"));
        self.targets.at_least("times faster than CUPTI's replay", baseline / warm, 16.0);
        let cold = self.median("$G --metrics @throughput.txt ./loop 85 16 0");
        self.targets.at_least("the same with a cold cache", baseline / cold, 12.0);
        let long = self.time("$G --metrics @throughput.txt --verbose ./loop 1000 16 0");
        self.targets.at_least(
            "times faster for each of 3,000 launches, with a cold cache",
            baseline / 255.0 / (long / 3000.0),
            20.0,
        );
        let one = self.median("$G --metrics instructions -c 1 ./loop 85 16 0");
        self.targets.at_most("seconds added for one launch and pass", one - plain, 0.8);
        let plain = self.time("./loop 10000 16 0");
        for flags in ["--replay-mode multiplex", "--filter-mode per-launch-config -c 1"] {
            let time =
                self.time(&format!("$G --metrics @throughput.txt {flags} ./loop 10000 16 0"));
            self.targets.at_most(
                &format!("seconds added to 30,000 launches by {flags}"),
                time - plain,
                2.0,
            );
        }
        let [without, with] = [0, 16].map(|idle| {
            self.time(&format!("$G --metrics @throughput.txt ./loop 20 256 {idle}"))
                - self.time(&format!("./loop 20 256 {idle}"))
        });
        self.targets.at_most("seconds that 16 idle GiB add to the overhead", with - without, 1.0);
    }

    fn source(&mut self) {
        // Fills the caches of plans and of Triton.
        let view = "$G --set full --page source --nvtx-include best/ --verbose python3 tuned.py";
        self.run(view);
        let added = self.run(view).says("tuned.py:17").seconds - self.time("python3 tuned.py");
        self.targets.at_most("seconds added by the source view of a Triton kernel", added, 5.0);
    }

    fn memory(&mut self) {
        let full = self.time("$G --section SpeedOfLight --verbose -k add ./streams full");
        self.targets.at_most("seconds with 60 GiB in use", full, 12.0);
        let many = self.time("$G --section SpeedOfLight --verbose ./allocations");
        self.targets.at_most("seconds with 20,000 allocations between ten launches", many, 4.0);
    }

    fn training(&mut self) {
        let plain = self.median("python3 train.py 1");
        let baseline = self.time(&format!("$G {WARM} --replay-mode cupti {TRAIN} 1")) - plain;
        let added = self.median(&format!("$G {WARM} {TRAIN} 1")) - plain;
        self.targets.at_least("times less added to a training step", baseline / added, 10.0);
    }

    fn multiplex(&mut self) {
        self.time(&format!("$G {WARM} -o window {TRAIN} 1"));
        let plain = self.median("python3 train.py 200");
        let added = self.median(&format!(
            "$G --metrics @throughput.txt --replay-mode multiplex --verbose -f -o cold {TRAIN} 200"
        )) - plain;
        self.targets.at_most("seconds added to 200 steps by multiplex", added, 4.0);
        let lacking = launches(&self.scratch.report("cold"))
            .iter()
            .filter(|kernel| !is_whole(kernel))
            .count();
        self.targets.at_most("kernels of the step that lack a value", lacking as f64, 0.0);
        self.time(&format!("$G {WARM} --replay-mode multiplex -o warm {TRAIN} 200"));
        self.compare(
            &self.scratch.report("warm --print-kernel-base mangled"),
            &self.scratch.report("window --print-kernel-base mangled"),
        );
    }

    /// Each multiplex estimate against the mean of the same shape's launches in window replay.
    fn compare(&mut self, multiplex: &Value, window: &Value) {
        let (mut compared, mut marked, mut instructions, mut points) = (0, 0, 0.0_f64, 0.0_f64);
        for estimate in launches(multiplex) {
            let same: Vec<_> = launches(window)
                .iter()
                .filter(|launch| {
                    ["label", "grid", "block"].iter().all(|key| launch[key] == estimate[key])
                })
                .collect();
            let mean = |metric: &str| {
                same.iter().map(|launch| number(launch, metric)).sum::<f64>() / same.len() as f64
            };
            if mean(DURATION) > 10e3 && estimate["mixed"] == true {
                marked += 1;
            } else if mean(DURATION) > 10e3 {
                compared += 1;
                instructions = instructions
                    .max((number(estimate, INSTRUCTIONS) / mean(INSTRUCTIONS) - 1.0).abs() * 100.0);
                for metric in THROUGHPUTS {
                    let (own, other) = (number(estimate, metric), mean(metric));
                    points = points.max((own - other).abs());
                    if (own - other).abs() > 4.0 {
                        println!(
                            "        launch {} of the window, {metric}: {own:.1} against \
                             {other:.1}",
                            same[0]["id"]
                        );
                    }
                }
            }
        }
        self.targets.at_least(
            &format!("kernels over 10 us compared, besides {marked} marked"),
            compared.into(),
            1.0,
        );
        self.targets.at_most("largest difference in instructions, percent", instructions, 1.0);
        self.targets.at_most("largest difference in a throughput, points", points, 5.0);
    }

    fn application(&mut self) {
        // Caches each pass's configuration, which would otherwise count against the short run
        // alone.
        self.time(&format!("$G {WARM} --replay-mode application ./loop 1 1 0"));
        let plain = self.watch("./loop 167 1 0").1;
        let [few, many] = [167, 1667].map(|rounds| {
            self.watch(&format!("$G {WARM} --replay-mode application ./loop {rounds} 1 0")).1
                - plain
        });
        self.targets.at_most("MiB added by application replay of 5,000 launches", many, 1024.0);
        self.targets.at_most("MiB more than for 500, with 8 allowed for noise", many - few, 8.0);
    }

    fn trace(&mut self, name: &str, flags: &str) {
        // A plain run's memory does not depend on its length, and only the kernels' trace has a
        // time to meet.
        let (plain, plain_memory) =
            self.watch(if flags.is_empty() { "./loop 1000000 1 0" } else { "./loop 10000 1 0" });
        let run = |rounds: u32| {
            format!(
                "$G --timing-only {flags} -f -o {name} bash -c 'TIMEFORMAT=%R; {{ time ./loop \
                 {rounds} 1 0; }} 2> wall'"
            )
        };
        let (few, (whole, many)) = (self.watch(&run(100_000)).1, self.watch(&run(1_000_000)));
        let counts: Vec<_> = list(&self.scratch.report(name)["kernels"])
            .iter()
            .map(|kernel| kernel["count"].as_u64())
            .collect();
        assert_eq!(counts, [Some(1_000_000); 3]);
        let program: f64 = self.scratch.read("wall").trim().parse().unwrap();
        println!(
            "        {program:7.2} s  of that for the program, with a report of {} MB",
            self.scratch.path(format!("{name}.gpucount")).metadata().unwrap().len() / 1_000_000
        );
        if flags.is_empty() {
            self.targets.at_most("the traced program against a plain run", program / plain, 1.15);
            self.targets.at_most("the whole command against a plain run", whole / plain, 1.5);
        }
        self.targets.at_most("MiB added", many - plain_memory, 256.0);
        self.targets.at_most(
            "MiB more than at a tenth of the size, with 8 allowed for noise",
            many - few,
            8.0,
        );
    }
}

fn main() -> ExitCode {
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let (cases, wanted): (Vec<String>, Vec<String>) = words.partition(|word| word.starts_with('+'));
    let (scratch, targets) = (Scratch::new(), Targets::default());
    let mut bench = Bench { scratch, targets, cases, pairs: HashMap::new() };
    // Fills the cache of plans.
    for flags in [WARM, &format!("{WARM} --replay-mode cupti"), "--metrics instructions"] {
        bench.scratch.gpucount(&format!("{flags} -c 1 ./loop 1 16 0")).expect(0);
    }
    let parts = [
        ("replay", Bench::replay as fn(&mut Bench)),
        ("source", Bench::source),
        ("memory", Bench::memory),
        ("models", |bench| models::BOTH.into_iter().for_each(|model| bench.model(model))),
        ("steps", Bench::steps),
        ("phases", Bench::phases),
        ("gains", Bench::gains),
        ("rounds", Bench::rounds),
        ("compiled", Bench::compiled),
        ("cost", Bench::cost),
        ("minute", Bench::minute),
        ("standby", Bench::standby),
        ("graphs", Bench::graphs),
        ("rates", |bench| println!("{}", bench.run("python3 rates.py").out)),
        ("long", Bench::long_run),
        ("function", Bench::function),
        ("accuracy", Bench::accuracy),
        ("throughputs", Bench::throughputs),
        ("training", Bench::training),
        ("multiplex", Bench::multiplex),
        ("application", Bench::application),
        ("timing", |bench| bench.trace("kernels", "")),
        ("api", |bench| bench.trace("api", "--trace api")),
    ];
    for (name, part) in parts
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("{name}");
        part(&mut bench);
    }
    bench.targets.verdict()
}

//! What standby and a capture cost a server that is bound by launches.

use crate::Bench;
use crate::support::named;

/// Each second's requests, and its slowest one in milliseconds.
fn seconds(log: &str) -> Vec<[f64; 2]> {
    let numbers = |line: &str| {
        let mut numbers = line.split(' ').filter_map(|word| word.parse().ok());
        Some([numbers.next()?, numbers.next()?])
    };
    log.lines().filter_map(numbers).collect()
}

/// That of the best second, since other work on the host slows single ones by a tenth.
fn rate(seconds: &[[f64; 2]]) -> f64 {
    seconds.iter().map(|it| it[0]).fold(0.0, f64::max)
}

/// What `serving` has printed in each second before these words.
fn figures(log: &str, words: &str) -> Vec<f64> {
    let parts = log.lines().flat_map(|line| line.split(", "));
    parts.filter_map(|it| it.strip_suffix(words)?.parse().ok()).collect()
}

/// The MiB by which `serving` has grown in a second, after its first two.
fn growth(log: &str) -> f64 {
    let sizes = &figures(log, " MiB resident")[2..];
    (sizes[sizes.len() - 1] - sizes[0]) / (sizes.len() - 1) as f64
}

impl Bench {
    pub fn standby(&mut self) {
        let plain = rate(&seconds(&self.run("python3 mishaps.py serve 4").out)[1..]);
        let wait = "until [ $(grep -c requests log) -ge 4 ]; do sleep 0.05; done";
        let capture = "command time -f %e -o took $G capture -o serve $! > /dev/null";
        self.run(&format!(
            "touch log; $G standby python3 mishaps.py serve 11 > log & {wait}; {capture}; wait $!"
        ));
        let all = seconds(&self.scratch.read("log"));
        println!("        {plain} requests a second, and on standby {all:?}");
        for (when, part) in [("before", &all[1..4]), ("after", &all[8..])] {
            self.targets.at_least(
                &format!("percent of the plain rate {when} a capture"),
                100.0 * rate(part) / plain,
                98.0,
            );
        }
        let slowest = all[1..].iter().map(|it| it[1]).fold(0.0, f64::max);
        self.targets.at_most("milliseconds for the slowest request", slowest, 300.0);
        self.targets.at_most(
            "seconds for a capture of 2",
            self.scratch.read("took").trim().parse().unwrap(),
            5.0,
        );
        self.keep("serve");
        let held = self.scratch.report("serve")["phases"][0]["time"].as_f64().unwrap() / 1e9;
        self.targets.at_least("seconds of the program in it", held, 1.8);
    }

    /// CUPTI is reported to lose memory and times after 25 million records of a graph's kernels.
    pub fn graphs(&mut self) {
        let wait = "until [ $(tail -1 log | cut -d' ' -f1) -gt 36000000 ]; do sleep 0.2; done";
        self.run(&format!(
            "echo 0 > log; $G --timing-only -o graphs ./serving >> log & {wait}; touch stop; wait $!"
        ));
        let log = self.scratch.read("log");
        print!("{log}");
        let free = figures(&log, " MiB free");
        self.targets.at_most("MiB of GPU memory lost", free[1] - free[free.len() - 1], 64.0);
        self.run("rm stop; ./serving > plain & sleep 8; touch stop; wait $!");
        let beyond_plain = growth(&log) - growth(&self.scratch.read("plain"));
        self.targets.at_most("MiB of host memory a second beyond a plain run", beyond_plain, 0.5);
        let report = self.scratch.report("graphs");
        let kernel = named(&report["kernels"], "in_graph");
        self.targets.at_least("whole reports", (report["incomplete"] == false).into(), 1.0);
        let figure = |key: &str| kernel[key].as_f64().unwrap();
        self.targets.at_least("kernels of graphs", figure("count"), 30e6);
        self.targets.at_least("nanoseconds for the shortest", figure("minimum"), 500.0);
        self.targets.at_most("microseconds for the longest", figure("maximum") / 1e3, 5e3);
    }
}

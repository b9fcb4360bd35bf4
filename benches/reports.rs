//! Reading large reports, which are recordings with their rows multiplied. It needs GNU time, and
//! no GPU or CUPTI.

#[path = "../tests/support/mod.rs"]
mod support;
#[allow(dead_code)]
mod targets;

use support::*;
use targets::Targets;

/// Replaces a recording's launches by `count` that are 6 us apart. `shape` and `site` may use `n`.
fn launches(count: u64, shape: &str, site: &str) -> String {
    format!(
        "CREATE TEMP TABLE numbers AS WITH RECURSIVE c (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM \
         c WHERE n + 1 < {count}) SELECT n FROM c;
         CREATE TEMP TABLE first AS SELECT process, min(start) AS start FROM launch_rows;
         DELETE FROM launch_rows; DELETE FROM sample_rows;
         INSERT INTO launch_rows (id, process, shape, context, stream, correlation, start, duration, site)
           SELECT n, process, {shape}, 1, 7, n, start + 6000 * n, 3000 + n * 7919 % 2000, {site} FROM numbers, first;"
    )
}

/// An overview with this many kernels, each launched twice, and an NVTX range for each launch.
fn many_names(kernels: u64) -> String {
    launches(2 * kernels, &format!("1000 + n % {kernels}"), "1000 + n")
        + &format!(
            "INSERT INTO kernels SELECT 1000 + n, n, 'kernel_' || n, 'kernel_' || n, 0 FROM numbers WHERE n < {kernels};
             INSERT INTO shapes SELECT 1000 + n, n, 1000 + n, 0, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0, 0, 32, 0, NULL
               FROM numbers WHERE n < {kernels};
             INSERT INTO labels SELECT 1000 + n, n, 'step ' || n FROM numbers;
             INSERT INTO sites SELECT 1000 + n, n FROM numbers;
             INSERT INTO site_frames SELECT 1000 + n, 0, 'range', 1000 + n FROM numbers;"
        )
}

/// The seconds, the peak memory in MB, and the size of the output in MB.
fn measure(scratch: &Scratch, arguments: &str) -> [f64; 3] {
    let ran = scratch.shell(&format!("command time -o peak -f %M $G {arguments} > out")).expect(0);
    let memory = scratch.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6;
    let size = scratch.path("out").metadata().unwrap().len() as f64 / 1e6;
    println!("        {:5.2} s  {memory:4.0} MB  {size:5.1} MB written  {arguments}", ran.seconds);
    [ran.seconds, memory, size]
}

fn main() -> std::process::ExitCode {
    let (scratch, mut targets) = (Scratch::new(), Targets::default());
    let timing = "UPDATE meta SET value = json_set(value, '$.mode', NULL) WHERE key = 'info';";
    scratch.remake(
        "steps-allocator",
        "long",
        &(launches(10_000_000, "1 + n % 20", "1 + n % 50") + timing),
    );
    for flags in ["", "--from 30 --to 31"] {
        let [seconds, memory, _] = measure(&scratch, &format!("report long {flags}"));
        targets.at_most("seconds, with 10 million launches", seconds, 2.0);
        targets.at_most("MB of memory", memory, 500.0);
    }
    scratch.remake("steps-once", "few", &many_names(5_000));
    scratch.remake("steps-once", "many", &many_names(50_000));
    for command in ["report NAME", "report NAME --format html", "diff NAME NAME"] {
        let [few, many] =
            ["few", "many"].map(|name| measure(&scratch, &command.replace("NAME", name)));
        targets.at_most("times the seconds, for ten times the kernels", many[0] / few[0], 15.0);
    }
    scratch.unpack("loader");
    for rank in 0..64 {
        scratch.remake(
            "loader",
            &format!("rank-{rank}"),
            &format!("UPDATE processes SET role = 'python@{rank}#0';"),
        );
    }
    targets.at_most(
        "seconds to join 64 ranks",
        measure(&scratch, "report rank-*.gpucount")[0],
        10.0,
    );
    targets.verdict()
}

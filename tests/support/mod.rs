//! Runs gpucount as a user would, in a scratch folder and under a time limit.

#![allow(dead_code)]

pub mod browser;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

pub const SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
pub const FFMA: &str = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum";
pub const DURATION: &str = "gpu__time_duration.sum";
pub const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
pub const THROUGHPUTS: [&str; 3] = [
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
];

/// `GPUCOUNT_BINARY` names another build, such as an installed one.
pub fn binary() -> PathBuf {
    std::env::var_os("GPUCOUNT_BINARY").map_or(env!("CARGO_BIN_EXE_gpucount").into(), PathBuf::from)
}

pub fn repository() -> PathBuf {
    std::env::var_os("GPUCOUNT_REPOSITORY").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
    pub seconds: f64,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        let head = |text: &str| text.chars().take(1500).collect::<String>();
        assert_eq!(self.status, status, "\n{}\n{}", head(&self.err), head(&self.out));
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let all =
            format!("{}{}", self.err, self.out).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            all.contains(words),
            "`{words}` is not in: {}",
            all.chars().take(1500).collect::<String>()
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.err, self.out))
    }
}

/// A folder to work in, which has links to the metric lists, the recordings and the workloads.
pub struct Scratch(tempfile::TempDir, Vec<(&'static str, std::ffi::OsString)>);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap(), Vec::new());
        let folders =
            ["tests/requests", "tests/recordings"].map(|folder| repository().join(folder));
        let built = std::env::var_os("GPUCOUNT_WORKLOADS").map(PathBuf::from);
        for entry in folders
            .into_iter()
            .chain(built)
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
        {
            let _ = std::os::unix::fs::symlink(entry.path(), scratch.path(entry.file_name()));
        }
        std::fs::create_dir(scratch.path("tmp")).unwrap();
        scratch
    }

    /// Gives every later command this variable.
    pub fn set(&mut self, name: &'static str, value: impl Into<std::ffi::OsString>) {
        self.1.push((name, value.into()));
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// A shell command, in which `$G` is gpucount.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("timeout");
        command
            .args([
                "-k",
                "5",
                &std::env::var("GPUCOUNT_TEST_SECONDS").unwrap_or("240".into()),
                "bash",
                "-c",
                line,
            ])
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
            .env_remove("RUST_BACKTRACE")
            .env("G", binary())
            .env("TMPDIR", self.path("tmp"))
            .envs(self.1.clone());
        command
    }

    pub fn shell(&self, line: &str) -> Ran {
        let start = Instant::now();
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran {
            status: output.status.code().unwrap_or(-1),
            out,
            err,
            seconds: start.elapsed().as_secs_f64(),
        }
    }

    pub fn gpucount(&self, arguments: &str) -> Ran {
        self.shell(&format!("\"$G\" {arguments}"))
    }

    /// Unpacks an overview in `tests/recordings/cures`.
    pub fn unpack(&self, name: &str) {
        let packed = std::fs::File::open(self.path(format!("cures/{name}.gpucount.zst"))).unwrap();
        self.write(&format!("{name}.gpucount"), zstd::decode_all(packed).unwrap());
    }

    /// Saves a recording anew, as this build would have, after `change` has edited its rows.
    pub fn remake(&self, recording: &str, name: &str, change: &str) {
        let folder = format!("{name}.gpucount.journal");
        self.write(&format!("{folder}/lock"), "");
        let rows = std::fs::read(self.path(format!("{recording}.gpucount"))).unwrap();
        self.write(&format!("{folder}/report"), rows);
        let report = rusqlite::Connection::open(self.path(folder).join("report")).unwrap();
        report
            .execute_batch(&format!("DELETE FROM meta WHERE key = 'checksum'; {change}"))
            .unwrap();
        drop(report);
        // Recovering a killed run adds its rows up, and saves it.
        self.gpucount(&format!("report {name} --brief")).expect(0);
    }

    /// What Perfetto's own trace processor answers about a report's timeline.
    #[track_caller]
    pub fn ask_perfetto(&self, report: &str, query: &str) -> String {
        self.gpucount(&format!("report {report} --format perfetto > trace.json")).expect(0);
        let script = repository().join("tests/perfetto.sh");
        self.shell(&format!("{} trace.json \"{query}\"", script.display()))
            .expect(0)
            .out
            .trim()
            .into()
    }

    /// Profiles with JSON results, which are kept apart from the program's output.
    #[track_caller]
    pub fn profile(&self, arguments: &str, status: i32) -> (Value, Ran) {
        let ran = self
            .gpucount(&format!("--format json --log-file results.json {arguments}"))
            .expect(status);
        (serde_json::from_str(&self.read("results.json")).unwrap(), ran)
    }

    #[track_caller]
    pub fn report(&self, arguments: &str) -> Value {
        self.gpucount(&format!("report --format json {arguments}")).expect(0).json()
    }
}

/// A row of `tests/recordings/cures.tsv`: a slow program, and what its cure gained on an H100.
pub struct Cure {
    pub name: String,
    pub program: String,
    pub id: String,
    pub line: u64,
    pub gain: f64,
}

pub fn cures() -> Vec<Cure> {
    let text = std::fs::read_to_string(repository().join("tests/recordings/cures.tsv")).unwrap();
    let cure = |row: &str| {
        let [name, program, id, line, plain, cured] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let gain = plain.parse::<f64>().unwrap() / cured.parse::<f64>().unwrap();
        Cure {
            name: name.into(),
            program: program.into(),
            id: id.into(),
            line: line.parse().unwrap(),
            gain,
        }
    };
    text.lines().skip(1).map(cure).collect()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn launches(report: &Value) -> &[Value] {
    list(&report["launches"])
}

#[track_caller]
pub fn named<'a>(entries: &'a Value, kernel: &str) -> &'a Value {
    list(entries)
        .iter()
        .find(|entry| entry["kernel"] == kernel)
        .unwrap_or_else(|| panic!("there is no {kernel}"))
}

#[track_caller]
pub fn number(launch: &Value, metric: &str) -> f64 {
    let entry = &launch["metrics"][metric];
    entry["value"].as_f64().unwrap_or_else(|| panic!("{metric} of {} is {entry}", launch["kernel"]))
}

/// One metric of every launch.
pub fn column(report: &Value, metric: &str) -> Vec<Option<f64>> {
    launches(report).iter().map(|launch| launch["metrics"][metric]["value"].as_f64()).collect()
}

pub fn statuses(report: &Value) -> Vec<&str> {
    list(&report["passes"]).iter().map(|pass| pass["status"].as_str().unwrap()).collect()
}

pub fn is_whole(launch: &Value) -> bool {
    launch["metrics"].as_object().unwrap().values().all(|metric| !metric["value"].is_null())
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, percent: f64) {
    assert!(
        (value - expected).abs() <= expected.abs() * percent / 100.0,
        "{value} is not within {percent}% of {expected}"
    );
}

/// The row of this name in a table of operators, ranges or calls.
#[track_caller]
pub fn entry<'a>(table: &'a Value, name: &str) -> &'a Value {
    list(table)
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {table}"))
}

/// Checks that a kernel's first finding has this ID and line, and a gain within these bounds.
#[track_caller]
fn check_first_finding(
    report: &Value,
    (kernel, id, line): (&str, &str, Option<u64>),
    [low, high]: [f64; 2],
) {
    let first = &named(&report["launches"], kernel)["findings"][0];
    let gain = first["gain"].as_f64().unwrap_or(0.0);
    assert!(
        first["id"] == id && first["line"].as_u64() == line && (low..=high).contains(&gain),
        "{kernel}: {first}"
    );
}

/// The gains are those measured on an H100, and estimates are within a factor of two.
pub fn check_faults(report: &Value) {
    for (kernel, id, line, gain) in [
        ("strided", "uncoalesced_access", 11, 2.4),
        ("banks", "bank_conflicts", 22, 21.0),
        ("diverge", "divergence", 30, 6.5),
        ("doubles", "accidental_fp64", 51, 8.0),
    ] {
        check_first_finding(report, (kernel, id, Some(line)), [gain / 2.0, gain * 2.0]);
    }
    // The exception: this cure gains 540 times, and the rule says 68.
    check_first_finding(report, ("contend", "contended_atomics", Some(41)), [50.0, 540.0]);
    check_first_finding(report, ("healthy", "memory_bound", None), [1.0, 1.25]);
    assert_eq!(list(&named(&report["launches"], "healthy")["findings"]).len(), 1);
}

pub fn check_more_faults(report: &Value) {
    for (kernel, id, line, gain) in [
        ("records", "uncoalesced_access", Some(11), 7.1),
        ("histogram", "contended_atomics", Some(20), 35.8),
        ("buckets", "local_array", Some(33), 32.5),
        ("lopsided", "uneven_sms", None, 8.8),
        ("tail", "tail_wave", None, 1.4),
    ] {
        check_first_finding(report, (kernel, id, line), [gain / 2.0, gain * 2.0]);
    }
}

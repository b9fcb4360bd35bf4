//! The agent's line to the supervisor: its journal, its marker, and the answers that it waits for.

use super::lock;
use crate::journal::{self, LaunchId, Marker, Problem, Record, Stage, Writer};
use crate::nvidia::{self, Api, Error};
use crate::orders;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// The variables by which launchers tell a process its place in a job.
const RANK_VARIABLES: [&str; 5] =
    ["RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];

pub struct Link {
    pub folder: PathBuf,
    /// The process was forked and not replaced. Such workers usually end with `_exit`.
    pub forked: bool,
    path: PathBuf,
    journal: Mutex<Writer>,
    failed: AtomicBool,
    marker: File,
    /// The thread that compresses the latest image.
    packing: Mutex<Option<JoinHandle<()>>>,
    notes: Mutex<HashSet<String>>,
    costs: Mutex<BTreeMap<&'static str, Duration>>,
}

/// Nanoseconds on the clock that CUPTI's activity records use.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn forked_without_exec() -> Option<bool> {
    const FORK_NO_EXEC: u64 = 0x40;
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    let flags = status.rsplit_once(')')?.1.split_whitespace().nth(6)?;
    Some(flags.parse::<u64>().ok()? & FORK_NO_EXEC != 0)
}

impl Link {
    pub fn open(folder: &Path) -> std::io::Result<&'static Self> {
        let pid = std::process::id();
        // A process that replaces itself keeps its ID, so the time tells its journals apart.
        let path = folder.join(format!("{:020}-{pid}", journal::monotonic()));
        let marker = File::create(path.with_extension(journal::MARKER_EXTENSION))?;
        Marker::write(Stage::Idle, &marker);
        let link = Self {
            folder: folder.into(),
            forked: forked_without_exec().unwrap_or(true),
            journal: Mutex::new(Writer::create(&path.with_extension(journal::JOURNAL_EXTENSION))?),
            path,
            failed: AtomicBool::new(false),
            marker,
            packing: Mutex::default(),
            notes: Mutex::default(),
            costs: Mutex::default(),
        };
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into();
        let rank =
            RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
        link.write(&Record::Hello { pid, name, rank });
        Ok(Box::leak(Box::new(link)))
    }

    pub fn write(&self, record: &Record) {
        let mut journal = lock(&self.journal);
        if self.failed.load(Ordering::Relaxed) {
            return;
        }
        if let Err(error) = journal.append(record) {
            self.failed.store(true, Ordering::Relaxed);
            Marker::write(Stage::JournalFailed(error.raw_os_error().unwrap_or(0)), &self.marker);
        }
    }

    pub fn stage(&self, stage: Stage) {
        if !self.failed.load(Ordering::Relaxed) {
            Marker::write(stage, &self.marker);
        }
    }

    /// Says something once.
    pub fn note(&self, text: String) {
        if lock(&self.notes).insert(text.clone()) {
            self.write(&Record::Note(text));
        }
    }

    pub fn problem(&self, error: &Error) {
        let code = match error {
            Error::Status { api: Api::Cupti, code, .. } => *code,
            _ => 0,
        };
        self.write(&Record::Problem(Problem::Cupti(code), error.to_string()));
    }

    /// Records that these launches lost these passes.
    pub fn lost(&self, launches: &[LaunchId], passes: &[u32], reason: impl ToString) {
        let (launches, passes, reason) = (launches.into(), passes.into(), reason.to_string());
        self.write(&Record::Dropped { passes, launches, deliberate: false, reason });
    }

    /// Compresses and journals an image while the next pass runs.
    pub fn counters(
        &'static self,
        passes: Vec<u32>,
        ranges: Vec<Option<LaunchId>>,
        image: Vec<u8>,
    ) {
        self.drain();
        let pack = move || match journal::compress(&image) {
            Ok(image) => self.write(&Record::Counters { passes, ranges, image }),
            Err(error) => {
                self.lost(&ranges.into_iter().flatten().collect::<Vec<_>>(), &passes, error)
            }
        };
        *lock(&self.packing) = Some(std::thread::spawn(pack));
    }

    /// Waits until every image is in the journal.
    pub fn drain(&self) {
        if let Some(thread) = lock(&self.packing).take() {
            let _ = self.timed("wait for the journal", || thread.join());
        }
    }

    /// Waits for one of the supervisor's answers. If the supervisor dies, its keeper ends us.
    pub fn answer<T: serde::de::DeserializeOwned>(&self, extension: &str) -> nvidia::Result<T> {
        let path = self.path.with_extension(extension);
        self.timed("wait for the supervisor", || {
            while !path.exists() && self.folder.exists() && !self.failed.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        orders::read(&path)
            .map_err(|error| Error::Other(format!("the supervisor did not answer: {error}")))
    }

    pub fn timed<T>(&self, phase: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        *lock(&self.costs).entry(phase).or_default() += start.elapsed();
        result
    }

    pub fn end(&self) {
        self.drain();
        let costs = std::mem::take(&mut *lock(&self.costs));
        let costs = costs.into_iter().map(|(phase, time)| (phase.into(), time.as_nanos() as u64));
        self.write(&Record::Costs(costs.collect()));
        self.write(&Record::End);
    }
}

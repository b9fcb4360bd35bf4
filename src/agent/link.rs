//! The agent's line to the supervisor: its journal, its marker, and the answers that it waits for.

use super::helper::{Helper, Promise, lock};
use crate::config;
use crate::ffi::sigterm;
use crate::journal::{self, LaunchId, Marker, OwnFile, Problem, Record, Stage, Wait, Writer};
use crate::nvidia::{self, Api, Error};
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

pub use crate::nvidia::clock::now;

/// Planning a large request on a slow machine takes minutes.
const LONGEST_ANSWER: Duration = Duration::from_secs(900);

/// The files of one run or capture.
struct Files {
    /// Without an extension.
    path: PathBuf,
    journal: Mutex<Writer>,
    failed: AtomicBool,
    marker: OwnFile,
    is_supervised: Box<dyn Fn() -> bool + Send + Sync>,
}

pub struct Link {
    /// The process was forked and not replaced. Such workers usually end with `_exit`.
    pub forked: bool,
    /// Without them, whatever is written is dropped.
    files: Mutex<Option<Arc<Files>>>,
    /// The latest stage, and whether CUPTI may hold records that a sudden end would lose.
    doing: Mutex<(Stage, bool)>,
    helper: Helper,
    /// The compressing of the latest image.
    packing: Mutex<Option<Promise<()>>>,
    notes: Mutex<HashSet<String>>,
    costs: Mutex<BTreeMap<&'static str, Duration>>,
}

fn forked_without_exec() -> Option<bool> {
    use procfs::process::{Process, StatFlags};
    Some(Process::myself().ok()?.stat().ok()?.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
}

pub fn problem(error: &Error) -> Record {
    let problem = match error {
        Error::Status { api: Api::Cupti, code, .. } => Problem::Cupti(*code),
        _ => Problem::Unusable,
    };
    Record::Problem(problem, error.to_string())
}

impl Link {
    pub fn new() -> std::io::Result<&'static Self> {
        Ok(Box::leak(Box::new(Self {
            forked: forked_without_exec().unwrap_or(true),
            files: Mutex::default(),
            doing: Mutex::default(),
            helper: Helper::start()?,
            packing: Mutex::default(),
            notes: Mutex::default(),
            costs: Mutex::default(),
        })))
    }

    pub fn open(folder: &Path) -> std::io::Result<&'static Self> {
        let link = Self::new()?;
        link.connect(folder, || true).map(|()| link)
    }

    /// Starts a journal in the folder, with the notes that came before it.
    pub fn connect(
        &self,
        folder: &Path,
        is_supervised: impl Fn() -> bool + Send + Sync + 'static,
    ) -> std::io::Result<()> {
        let pid = std::process::id();
        // A process that replaces itself keeps its ID, so the time tells its journals apart.
        let path = folder.join(format!("{:020}-{pid}", journal::monotonic()));
        let marker = File::create(path.with_extension(journal::MARKER_EXTENSION))?;
        Marker::claim(&marker);
        Marker::write(Stage::Idle, &marker);
        let mut journal = Writer::create(&path.with_extension(journal::JOURNAL_EXTENSION))?;
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy().into();
        let rank = config::RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok());
        journal.append(&Record::Hello { pid, name, rank: rank.unwrap_or_default() })?;
        *lock(&self.doing) = Default::default();
        *lock(&self.files) = Some(Arc::new(Files {
            journal: Mutex::new(journal),
            path,
            failed: AtomicBool::new(false),
            marker: OwnFile::new(marker)?,
            is_supervised: Box::new(is_supervised),
        }));
        lock(&self.notes).iter().for_each(|text| self.write(&Record::Note(text.clone())));
        Ok(())
    }

    fn files(&self) -> Option<Arc<Files>> {
        lock(&self.files).clone()
    }

    /// The files, unless the journal takes no more.
    fn working_files(&self) -> Option<Arc<Files>> {
        self.files().filter(|it| !it.failed.load(Ordering::Relaxed))
    }

    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.files()?.path.parent()?.into())
    }

    pub fn write(&self, record: &Record) {
        sigterm::show_progress();
        let Some(files) = self.files() else { return };
        let mut journal = lock(&files.journal);
        if files.failed.load(Ordering::Relaxed) {
            return;
        }
        if let Err(error) = journal.append(record) {
            files.failed.store(true, Ordering::Relaxed);
            // By its name, since the program may have closed the descriptor.
            let marker = files.path.with_extension(journal::MARKER_EXTENSION);
            if let Ok(marker) = File::options().write(true).open(marker) {
                Marker::write(Stage::JournalFailed(error.raw_os_error().unwrap_or(0)), &marker);
            }
        }
    }

    /// Whether the supervisor still reads what this agent writes.
    pub fn is_wanted(&self) -> bool {
        self.working_files().is_some_and(|files| {
            files.path.with_file_name(config::WANTED_FILE).exists() && (files.is_supervised)()
        })
    }

    pub fn stage(&self, stage: Stage) {
        self.mark(|doing| doing.0 = stage);
    }

    /// Says whether a sudden end would lose activity records, whatever a collector is doing.
    pub fn hold_records(&self, holding: bool) {
        self.mark(|doing| doing.1 = holding);
    }

    fn mark(&self, change: impl FnOnce(&mut (Stage, bool))) {
        sigterm::show_progress();
        let mut doing = lock(&self.doing);
        change(&mut doing);
        if let Some(files) = self.working_files()
            && let Ok(marker) = files.marker.get()
        {
            Marker::write(
                if *doing == (Stage::Idle, true) { Stage::Holding } else { doing.0 },
                marker,
            );
        }
    }

    /// Shows the supervisor that the agent's own thread still runs.
    pub fn heartbeat(&self) {
        let Some(files) = self.files() else { return };
        match files.marker.get() {
            Ok(marker) => drop(marker.set_modified(SystemTime::now())),
            // This finds out whether the journal is gone too.
            Err(_) => self.write(&Record::Costs(Vec::new())),
        }
    }

    /// Polls until `is_over` or the limit, and returns whether it is over.
    pub fn wait(&self, what: Wait, limit: Duration, mut is_over: impl FnMut() -> bool) -> bool {
        const SPIN: Duration = Duration::from_millis(2);
        let (start, mut announced) = (Instant::now(), false);
        let over = loop {
            match (is_over(), start.elapsed()) {
                (true, _) => break true,
                (false, waited) if waited >= limit => break false,
                (false, waited) if waited < SPIN => std::thread::yield_now(),
                (false, _) => {
                    if !std::mem::replace(&mut announced, true) {
                        self.stage(Stage::Waiting(what, limit.as_nanos() as u64));
                    }
                    std::thread::sleep(Duration::from_micros(300));
                }
            }
        };
        if announced {
            self.stage(Stage::Idle);
        }
        let phase = match what {
            Wait::EarlierWork => "wait for the program's earlier work",
            Wait::OtherThreads => "wait for the program's other threads",
            Wait::Counters => "wait for another process",
            Wait::Supervisor => "wait for the supervisor",
        };
        *lock(&self.costs).entry(phase).or_default() += start.elapsed();
        over
    }

    /// Says something once.
    pub fn note(&self, text: String) {
        if lock(&self.notes).insert(text.clone()) {
            self.write(&Record::Note(text));
        }
    }

    pub fn problem(&self, error: &Error) {
        self.write(&problem(error));
    }

    /// Records that these launches lost these passes.
    pub fn lost(&self, launches: &[LaunchId], passes: &[u32], reason: impl ToString) {
        let (launches, passes, reason) = (launches.into(), passes.into(), reason.to_string());
        self.write(&Record::Dropped { passes, launches, deliberate: false, reason });
    }

    /// Records that these launches are left without these passes on purpose.
    pub fn skipped(&self, launches: &[LaunchId], passes: &[u32], reason: String) {
        let (launches, passes) = (launches.into(), passes.into());
        self.write(&Record::Dropped { passes, launches, deliberate: true, reason });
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
        *lock(&self.packing) = Some(self.helper.run(pack));
    }

    /// Waits until every image is in the journal.
    pub fn drain(&self) {
        if let Some(packing) = lock(&self.packing).take() {
            let _ = self.timed("wait for the journal", || packing.wait());
        }
    }

    /// Waits for one of the supervisor's answers, for as long as one may come.
    pub fn answer<T: serde::de::DeserializeOwned>(&self, extension: &str) -> nvidia::Result<T> {
        let path = self.files().map(|it| it.path.with_extension(extension)).unwrap_or_default();
        self.wait(Wait::Supervisor, LONGEST_ANSWER, || path.exists() || !self.is_wanted());
        config::read(&path)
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
        *lock(&self.files) = None;
    }
}

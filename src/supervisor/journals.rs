//! Follows the journals of a run into the report.

use super::tree::Roles;
use crate::files;
use crate::journal::{JOURNAL_EXTENSION, MARKER_EXTENSION, Marker, Reader, Record};
use crate::store::ReportWriter;
use crate::store::ingest::Origin;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long one journal is read before the deadlines get their turn.
const SLICE: Duration = Duration::from_millis(200);

pub struct Journal {
    pub path: PathBuf,
    pub name: String,
    pub ended: bool,
    reader: Reader,
    origin: Option<Origin>,
}

impl Journal {
    pub fn process(&self) -> Option<i64> {
        self.origin.as_ref().map(|origin| origin.process)
    }

    pub fn is_alive(&self) -> bool {
        Marker::is_claimed(&self.path.with_extension(MARKER_EXTENSION)).unwrap_or_else(|| {
            // A journal's name ends with its process ID.
            let pid = self.path.file_stem().and_then(|it| it.to_str()?.rsplit('-').next());
            pid.is_some_and(|pid| Path::new("/proc").join(pid).join("exe").exists())
        })
    }

    /// How long ago the agent last showed that it runs.
    pub fn silence(&self) -> Option<Duration> {
        self.path.with_extension(MARKER_EXTENSION).metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn marker(&self) -> Option<Marker> {
        Marker::read(&self.path.with_extension(MARKER_EXTENSION)).filter(|_| !self.ended)
    }
}

pub struct Journals {
    folder: PathBuf,
    pub all: Vec<Journal>,
    roles: Roles,
    pub reaper: Option<u32>,
}

/// Whether the supervisor has to act on a record, rather than just store it.
fn needs_attention(record: &Record) -> bool {
    use Record::{
        Chip, Costs, Fault, Hello, Library, NeedPlan, NeedSamplingPlan, Problem, RangeName,
        Satisfied,
    };
    matches!(
        record,
        Hello { .. }
            | Library { .. }
            | Record::OwnCupti(_)
            | Chip(_)
            | NeedPlan { .. }
            | NeedSamplingPlan { .. }
            | Fault { .. }
            | Problem(..)
            | RangeName(_)
            | Satisfied
            | Costs(_)
            | Record::Truncated(_)
            | Record::SeveralStreams
            | Record::OutOfMemory
    )
}

impl Journals {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), all: Vec::new(), roles: Roles::default(), reaper: None }
    }

    fn key(path: &Path) -> String {
        path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn discover(&mut self, report: &ReportWriter) -> Result<()> {
        let mut paths: Vec<PathBuf> =
            self.folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| {
            path.extension().is_some_and(|it| it == JOURNAL_EXTENSION)
                && self.all.iter().all(|it| it.path != *path)
        });
        paths.sort();
        for path in paths {
            let (offset, process) = report.journal_position(&Self::key(&path))?;
            let reader = Reader::open(&path, offset)?;
            self.all.push(Journal {
                path,
                name: String::new(),
                ended: false,
                reader,
                origin: process.map(Origin::new),
            });
        }
        Ok(())
    }

    /// Stores what is new. `None` if nothing was; otherwise the records that need attention, each
    /// with the index of its journal. A journal is not read past such a record.
    pub fn read(&mut self, report: &mut ReportWriter) -> Result<Option<Vec<(usize, Record)>>> {
        self.discover(report)?;
        let mut urgent = None;
        for (index, journal) in self.all.iter_mut().enumerate() {
            let Some(first) = journal.reader.read()? else { continue };
            let urgent = urgent.get_or_insert_with(Vec::new);
            report.atomically(|report| {
                let (start, mut next) = (Instant::now(), Some(first));
                while let Some(record) = next.take() {
                    if let Record::Hello { pid, name, rank } = &record {
                        let role = self.roles.assign(self.reaper, *pid, name, rank);
                        journal.origin = Some(Origin::new(report.process(
                            &role,
                            *pid,
                            name,
                            &files::host_name(),
                        )?));
                        journal.name = format!("{name} (process {pid})");
                    }
                    journal.ended |= record == Record::End;
                    if needs_attention(&record) {
                        urgent.push((index, record));
                    } else if let Some(origin) = &mut journal.origin {
                        report.ingest(origin, record)?;
                        next = if start.elapsed() < SLICE { journal.reader.read()? } else { None };
                    }
                }
                report.set_journal_position(
                    &Self::key(&journal.path),
                    journal.reader.offset(),
                    journal.process(),
                )
            })?;
            journal.reader.discard_read();
        }
        Ok(urgent)
    }
}

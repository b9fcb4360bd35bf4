//! Puts an agent's records into the report.

use super::{ReportWriter, Status};

use crate::journal::{EXECUTED, LaunchId, Mode, Record, Shape, traced_key};
use crate::names;
use crate::source::symbols::Symbols;
use anyhow::{Context, Result};
use std::collections::{HashMap, HashSet};

/// Where records come from: one process in one run.
pub struct Origin {
    pub process: i64,
    /// Row IDs by key, for the shapes and labels of millions of events.
    pub(super) shapes: HashMap<u64, i64>,
    pub(super) labels: HashMap<u64, i64>,
    pub(super) sites: HashMap<u64, i64>,
    /// In a traced run, the calls whose launches have had rows since before they ran.
    pub(super) replayed: HashSet<u32>,
    pub(super) symbols: Symbols,
    /// The shapes of activity records, which in a counting run only lend launches their times.
    pub(super) timed_shapes: HashMap<u64, (String, Shape)>,
    timed_kernels: HashMap<u64, String>,
}

impl Origin {
    pub fn new(process: i64) -> Self {
        Self {
            process,
            shapes: HashMap::new(),
            labels: HashMap::new(),
            sites: HashMap::new(),
            replayed: HashSet::new(),
            symbols: Symbols::default(),
            timed_shapes: HashMap::new(),
            timed_kernels: HashMap::new(),
        }
    }
}

impl ReportWriter {
    /// The ID of the process with this role. The first run that has it gives its name and host.
    pub fn process(&self, role: &str, pid: u32, name: &str, host: &str) -> Result<i64> {
        self.run(
            "INSERT OR IGNORE INTO processes (role, pid, name, host) VALUES (?, ?, ?, ?)",
            (role, pid, name, host),
        )?;
        self.one("SELECT id FROM processes WHERE role = ?", [role])?.context("a process was lost")
    }

    pub fn launch(&self, process: i64, id: LaunchId) -> Result<Option<i64>> {
        let sql = "SELECT l.id FROM shapes s JOIN launch_rows l ON l.shape = s.id WHERE s.key = ? \
                   AND l.process = ? AND l.occurrence = ?";
        self.one(sql, (id.shape as i64, process, id.occurrence))
    }

    /// The short name of a shape's kernel.
    pub fn kernel_of(&self, shape: u64) -> Result<Option<String>> {
        self.one(
            "SELECT k.name FROM shapes s JOIN kernels k ON k.id = s.kernel WHERE s.key = ?",
            [shape as i64],
        )
    }

    /// Records that are the supervisor's business are ignored.
    pub fn ingest(&mut self, origin: &mut Origin, record: Record) -> Result<()> {
        let (process, counting) = (origin.process, !self.info.is_traced());
        let rows = |report: &Self, ids: &[LaunchId]| -> Result<Vec<i64>> {
            ids.iter().filter_map(|&id| report.launch(process, id).transpose()).collect()
        };
        match record {
            Record::Device(device) => {
                let attributes = serde_json::to_string(
                    &device.attributes.into_iter().collect::<std::collections::BTreeMap<_, _>>(),
                )?;
                self.run(
                    "INSERT OR IGNORE INTO devices VALUES (?, ?, ?)",
                    (device.number, device.name, attributes),
                )?;
            }
            Record::Kernel { key, mangled, .. }
                if counting && key == traced_key(mangled.as_bytes()) =>
            {
                origin.timed_kernels.insert(key, mangled);
            }
            Record::Kernel { key, mangled, module } => {
                let sql = "INSERT OR IGNORE INTO kernels (key, name, mangled, module) VALUES (?, \
                           ?, ?, ?)";
                self.run(sql, (key as i64, names::function(&mangled), &mangled, module as i64))?;
            }
            Record::Shape { shape, resident_blocks } => {
                match origin.timed_kernels.get(&shape.kernel) {
                    Some(mangled) => {
                        drop(origin.timed_shapes.insert(shape.key(), (mangled.clone(), shape)))
                    }
                    None => self.add_shape(shape, resident_blocks)?,
                }
            }
            Record::Launch { id, context, stream, correlation, time, mode } => {
                origin.replayed.extend((!counting).then_some(correlation));
                self.run(
                    "INSERT INTO launch_rows SELECT (SELECT coalesce(max(id) + 1, 0) FROM \
                     launch_rows), ?, id, ?, ?, ?, ?, NULL, ?, ?, 0, NULL FROM shapes WHERE key = \
                     ? ON CONFLICT DO UPDATE SET mode = excluded.mode WHERE ?",
                    (
                        process,
                        context,
                        stream,
                        correlation,
                        time as i64,
                        id.occurrence,
                        self.row_mode(mode).name(),
                        id.shape as i64,
                        mode == Mode::Cupti,
                    ),
                )?;
            }
            Record::Clusters { shape, resident } => {
                self.run(
                    "INSERT OR IGNORE INTO shape_clusters VALUES (?, ?)",
                    (shape as i64, resident),
                )?;
            }
            Record::Seen { shape, count } => {
                self.run(
                    "INSERT OR REPLACE INTO shape_counts SELECT ?, id, ? FROM shapes WHERE key = ?",
                    (process, count as i64, shape as i64),
                )?;
            }
            Record::Counters { passes, ranges, image } => {
                self.run("INSERT INTO images (data) VALUES (?)", [image])?;
                let image = self.db.last_insert_rowid();
                for (range, id) in ranges.into_iter().enumerate() {
                    let Some(launch) = id.map(|id| self.launch(process, id)).transpose()?.flatten()
                    else {
                        continue;
                    };
                    for &pass in &passes {
                        self.pass_succeeded(launch, pass, Some((image, range as i64)))?;
                    }
                }
                self.drop_image_if_unused(image)?;
            }
            Record::Dropped { passes, launches, deliberate, reason } => {
                let passes = if passes.is_empty() { self.info.running.clone() } else { passes };
                let status = if deliberate { Status::Skipped } else { Status::Failed };
                for launch in rows(self, &launches)? {
                    passes
                        .iter()
                        .try_for_each(|&pass| self.pass_failed(launch, pass, status, &reason))?;
                }
            }
            Record::Caution { launches, text } => {
                let text = self.label(&text)?;
                for launch in rows(self, &launches)? {
                    self.run("INSERT OR IGNORE INTO cautions VALUES (?, ?)", (launch, text))?;
                }
            }
            Record::Instructions { launch, pass, counts } => {
                let Some(launch) = self.launch(process, launch)? else { return Ok(()) };
                if self.pass_succeeded(launch, pass, None)? {
                    let executed = self.label(EXECUTED)?;
                    for count in counts {
                        let kind = if count.kind == EXECUTED {
                            executed
                        } else {
                            self.label(&count.kind)?
                        };
                        self.run(
                            "INSERT INTO instruction_counts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO \
                             UPDATE SET count = count + excluded.count",
                            (
                                launch,
                                count.function.unwrap_or_default(),
                                count.offset as i64,
                                kind,
                                count.count as i64,
                            ),
                        )?;
                    }
                }
            }
            Record::Cubin { kernel, image } => self.add_code(kernel, &image)?,
            Record::Site(key, frames) => self.add_site(origin, key, &frames)?,
            Record::Samples(samples) => self.add_burst(&samples)?,
            Record::SamplesLost { pass, reason } => {
                self.info.lost_samples.entry(pass).or_insert(reason);
                self.store_info()?;
            }
            Record::Disturbed(time) => {
                self.run(
                    "INSERT INTO disturbances VALUES (?, ?, ?)",
                    (process, time.start as i64, time.duration as i64),
                )?;
            }
            Record::AnnotationSwitch(from) => {
                self.info.annotation_switches.entry(process).or_default().push(from);
                self.store_info()?;
            }
            Record::Quiet(quiet) => self.add_quiet(process, &quiet)?,
            Record::Operators(path) => self.add_operators(process, &path)?,
            Record::Label(_, text) => drop(self.label(&text)?),
            Record::Events(events) => self.add_events(origin, &events)?,
            Record::Lost(count) => {
                self.info.lost_records = self.info.lost_records.saturating_add(count);
                self.store_info()?;
            }
            Record::Note(text) => self.note(&text)?,
            _ => {}
        }
        Ok(())
    }

    /// Runs that only list launches, or count by instruction, do not decide a launch's mode.
    fn row_mode(&self, given: Mode) -> Mode {
        match (given, self.info.mode.unwrap_or(given)) {
            (Mode::Cupti, _) => given,
            (Mode::Range, own) if own.reruns() => Mode::AppRange,
            (Mode::Range, _) => given,
            (_, own) if own == Mode::Overview || self.info.of_function => Mode::Kernel,
            (_, own) => own,
        }
    }

    fn add_shape(&self, shape: Shape, resident_blocks: Option<u32>) -> Result<()> {
        let sizes = [
            shape.grid,
            shape.block,
            shape.cluster,
            [shape.dynamic_shared, shape.static_shared, shape.registers],
        ];
        let numbers = [shape.device]
            .into_iter()
            .chain(sizes.into_iter().flatten())
            .chain([shape.local])
            .map(|number| Some(i64::from(number)));
        let values = [Some(shape.key() as i64)]
            .into_iter()
            .chain(numbers)
            .chain([resident_blocks.map(i64::from), Some(shape.kernel as i64)]);
        let sql = "INSERT OR IGNORE INTO shapes SELECT NULL, ?, id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, \
                   ?, ?, ?, ?, ? FROM kernels WHERE key = ?";
        self.run(sql, rusqlite::params_from_iter(values)).map(drop)
    }
}

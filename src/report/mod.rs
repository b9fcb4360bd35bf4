//! The report: one SQLite file, built from journals while the program runs.

mod checksum;
mod evaluation;
pub mod events;
pub mod ingest;
pub mod merge;
mod narrow;
mod open;
mod passes;
mod preemption;
pub mod sampling;
pub mod save;
pub mod sites;
pub mod source;
mod sql;
pub mod summary;
mod timeline;
pub mod timing;
pub mod unified;
pub mod values;
pub mod view;

pub use passes::{PassSummary, Status};
pub use sql::is_io_error;

use crate::catalog::Request;
use crate::catalog::layout::Layout;
use crate::config::Trace;
use crate::journal::{Mode, label_key};
use crate::plan::{Plan, SampledPlan};
use crate::selection::Selection;
use anyhow::{Context, Result};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const EXTENSION: &str = "gpucount";

/// Why a value is missing, and the note that goes with it.
pub const PREEMPTED: &str =
    "another process used the GPU meanwhile, and the counters hold its work too";
pub const STRETCHED: &str = "Another process used the GPU during the run, so durations and idle time are \
                             stretched by its turns. Profile again when the GPU is free.";

/// How the report was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    pub command: Vec<String>,
    /// `None` for a timing run.
    pub mode: Option<Mode>,
    pub cold_cache: bool,
    pub children: bool,
    pub selection: Selection,
    pub request: Request,
    pub trace: Trace,
    pub library: String,
    pub library_folder: Option<PathBuf>,
    /// Why some launches may have no row. A timing run that has such a reason is incomplete.
    pub cut_short: Option<String>,
    /// The passes of the run in progress.
    pub running: Vec<u32>,
    /// Activity records that CUPTI lost.
    pub lost_records: u64,
    /// Whether CUPTI accepted the unified-memory counters: 0, or its result code.
    pub fault_counters: Option<i32>,
    /// From the first to the last work on a GPU, and how much of that had work, in nanoseconds.
    pub gpu_span: u64,
    pub gpu_busy: u64,
    /// How long the program's run without counters took, in nanoseconds.
    pub plain_run: Option<u64>,
    /// Each graph launch is one subject.
    pub whole_graphs: bool,
    /// `command` is the name of a Python function, which gpucount cannot run again.
    pub of_function: bool,
    pub chip: String,
    pub sampled: SampledPlan,
    /// The sampler's passes that failed, and why.
    pub lost_samples: BTreeMap<u32, String>,
    /// Another process took so much of the sampled launches' time that no total can be scaled up.
    pub is_stretched: bool,
    /// By process, the correlation IDs at which annotating was turned off and on again, in turns.
    pub annotation_switches: BTreeMap<i64, Vec<u32>>,
    /// Filters have left out some of the saved report's launches.
    #[serde(skip)]
    pub narrowed: bool,
}

impl Info {
    /// Every launch has a row with its own start and duration, from an activity record.
    pub fn is_traced(&self) -> bool {
        self.mode.is_none_or(Mode::samples)
    }

    pub fn samples(&self) -> bool {
        self.mode.is_some_and(Mode::samples)
    }

    pub fn pools_launches(&self) -> bool {
        self.mode.is_some_and(Mode::pools_launches)
    }

    pub fn reruns(&self) -> bool {
        self.mode.is_some_and(Mode::reruns)
    }

    pub fn is_resumable(&self) -> bool {
        self.mode.is_some_and(Mode::is_resumable) && !self.of_function
    }

    /// No filter has left out launches between those that it kept.
    pub fn is_whole(&self) -> bool {
        let it = &self.selection;
        let by_kernel =
            it.name.is_some() || it.kernel_id.is_some() || !it.only.is_empty() || it.per_shape;
        !(self.narrowed || by_kernel) && it.nvtx_include.is_empty() && it.nvtx_exclude.is_empty()
    }

    /// Whether the launch took its site from an earlier step, at no cost to the program.
    pub fn is_repeated(&self, process: i64, correlation: u32) -> bool {
        let switches = self.annotation_switches.get(&process);
        switches.is_some_and(|it| it.partition_point(|&from| from <= correlation) % 2 == 1)
    }

    /// Whether some launches or records may be missing altogether.
    pub fn is_incomplete(&self) -> bool {
        self.cut_short.is_some() || self.lost_records > 0
    }
}

pub struct Report {
    db: Connection,
    pub info: Info,
    pub plan: Plan,
    pub layout: Layout,
}

impl Report {
    fn store(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, serde_json::to_string(value)?))
            .map(drop)
    }

    pub fn store_info(&self) -> Result<()> {
        self.store("info", &self.info)
    }

    pub fn set_layout(&mut self, layout: Layout) -> Result<()> {
        self.layout = layout;
        self.store("layout", &self.layout)
    }

    pub fn set_plan(&mut self, plan: Plan, layout: Layout) -> Result<()> {
        self.store("plan", &plan)?;
        for (metric, id) in plan.metrics.iter().zip(0..) {
            self.run(
                "INSERT OR REPLACE INTO metrics VALUES (?, ?, ?)",
                (id, &metric.name, &metric.unit),
            )?;
        }
        self.plan = plan;
        self.set_layout(layout)
    }

    pub fn has_plan(&self) -> bool {
        !self.plan.chip.is_empty()
    }

    pub fn note(&self, text: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO notes VALUES (?)", [text]).map(drop)
    }

    pub fn notes(&self) -> Result<Vec<String>> {
        self.all("SELECT text FROM notes ORDER BY rowid", (), |row| row.get(0))
    }

    fn next_launch_id(&self) -> Result<i64> {
        Ok(self.one("SELECT max(id) + 1 FROM launch_rows", ())?.unwrap_or(0))
    }

    pub fn launch_count(&self) -> Result<u64> {
        // Counting reads every row, and IDs have gaps only where filters have made them.
        match self.info.narrowed {
            true => self.count("launch_rows"),
            false => Ok(self.next_launch_id()? as u64),
        }
    }

    fn count(&self, rows: &str) -> Result<u64> {
        Ok(self.one::<i64>(&format!("SELECT count(*) FROM {rows}"), ())?.unwrap_or(0) as u64)
    }

    /// The launches that are meant to have passes.
    pub fn measured_count(&self) -> Result<u64> {
        if self.info.is_traced() {
            self.count("launch_rows WHERE state IS NOT NULL")
        } else {
            self.launch_count()
        }
    }

    pub fn evaluated_count(&self) -> Result<u64> {
        self.count("launch_rows WHERE state = 2")
    }

    /// How many passes of launches have been tried.
    pub fn tried_count(&self) -> Result<u64> {
        self.count("launch_passes")
    }

    /// The GPU time of all launches in a run without counters, in nanoseconds.
    pub fn plain_gpu_time(&self) -> Result<u64> {
        Ok(self.one::<f64>("SELECT total(duration) FROM launch_rows", ())?.unwrap_or(0.0) as u64)
    }

    pub fn largest_value(&self, metric: &str) -> Result<Option<f64>> {
        self.one(
            "SELECT max(value) FROM value_rows v JOIN metrics m ON m.id = v.metric WHERE m.name = \
             ?",
            [metric],
        )
    }

    /// How far a journal has been read, and its process.
    pub fn journal_position(&self, name: &str) -> Result<(u64, Option<i64>)> {
        let known: Vec<(i64, Option<i64>)> =
            self.rows("SELECT offset, process FROM journals WHERE path = ?", [name])?;
        Ok(known.first().map_or((0, None), |&(offset, process)| (offset as u64, process)))
    }

    pub fn set_journal_position(
        &self,
        name: &str,
        offset: u64,
        process: Option<i64>,
    ) -> Result<()> {
        self.run("INSERT OR REPLACE INTO journals VALUES (?, ?, ?)", (name, offset as i64, process))
            .map(drop)
    }

    /// The mangled name of every kernel that was launched, selected or not.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.all("SELECT mangled FROM kernels GROUP BY mangled ORDER BY min(id)", (), |row| {
            row.get(0)
        })
    }

    /// The ID of a text in the table of labels.
    pub fn label(&self, text: &str) -> Result<i64> {
        let key = label_key(text) as i64;
        self.run("INSERT OR IGNORE INTO labels (key, text) VALUES (?, ?)", (key, text))?;
        self.one("SELECT id FROM labels WHERE key = ?", [key])?.context("a label was lost")
    }

    /// Runs `work` so that all of it is kept, or none.
    pub fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.db.execute_batch("SAVEPOINT work")?;
        let result = work(self)
            .and_then(|value| Ok(self.db.execute_batch("RELEASE work").map(|()| value)?));
        if result.is_err() {
            let _ = self.db.execute_batch("ROLLBACK TO work; RELEASE work");
        }
        result
    }
}

#[cfg(test)]
pub mod tests;

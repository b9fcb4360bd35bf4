//! The report: one SQLite file, built from journals while the program runs. All SQL is here.

mod checksum;
mod evaluation;
mod events;
pub mod host;
mod info;
pub mod ingest;
pub mod launches;
mod merge;
mod open;
pub mod operators;
mod passes;
mod preemption;
pub mod quiet;
pub mod sampling;
mod scope;
pub mod sites;
pub mod source;
pub mod spans;
mod sql;
pub mod timing;
pub mod unified;
mod writer;

pub use info::Info;
pub use passes::{PassSummary, Status};
pub use sql::is_io_error;
pub use writer::{Derived, ReportWriter};

use crate::catalog::layout::Layout;
use crate::plan::Plan;
use anyhow::Result;
use rusqlite::Connection;

/// Why a value is missing, and the note that goes with it.
pub const PREEMPTED: &str =
    "another process used the GPU meanwhile, and the counters hold its work too";
pub const STRETCHED: &str = "Another process used the GPU during the run, so durations and idle time are \
                             stretched by its turns. Profile again when the GPU is free.";

/// Reads a report. It has no way to change the file.
pub struct Report {
    db: Connection,
    /// Where filters hide some rows: the statistics of the rest.
    filtered: Option<timing::Summary>,
    pub info: Info,
    pub plan: Plan,
    pub layout: Layout,
}

impl Report {
    pub fn has_plan(&self) -> bool {
        !self.plan.chip.is_empty()
    }

    pub fn chip(&self) -> &str {
        if self.has_plan() { &self.plan.chip } else { &self.info.chip }
    }

    pub fn notes(&self) -> Result<Vec<String>> {
        self.all("SELECT text FROM notes ORDER BY rowid", (), |row| row.get(0))
    }

    fn next_launch_id(&self) -> Result<i64> {
        Ok(self.one("SELECT max(id) + 1 FROM launch_rows", ())?.unwrap_or(0))
    }

    pub fn launch_count(&self) -> Result<u64> {
        // Counting reads every row, and IDs have gaps only where filters have made them.
        match self.filtered {
            Some(_) => self.count("launch_rows"),
            None => Ok(self.next_launch_id()? as u64),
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

    /// The mangled name of every kernel that was launched, selected or not.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.all("SELECT mangled FROM kernels GROUP BY mangled ORDER BY min(id)", (), |row| {
            row.get(0)
        })
    }
}

#[cfg(test)]
pub mod tests;

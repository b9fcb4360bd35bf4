//! The report: one SQLite file, built from journals while the program runs.

mod evaluation;
pub mod ingest;
pub mod merge;
mod passes;
pub mod save;
pub mod summary;
mod timeline;
pub mod timing;
pub mod unified;
pub mod values;
pub mod view;

pub use passes::{PassSummary, Status};

use crate::catalog::Request;
use crate::catalog::layout::Layout;
use crate::failure::usage;
use crate::journal::Mode;
use crate::orders::{Selection, Trace};
use crate::plan::Plan;
use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const FORMAT: i32 = 1;
pub const EXTENSION: &str = "gpucount";
const APPLICATION_ID: i32 = 0x6770_7563;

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
}

impl Info {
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
    pub fn create(path: &Path, info: Info) -> Result<Self> {
        let db = Connection::open(path)
            .with_context(|| format!("{} could not be created", path.display()))?;
        let report = Self { db, info, plan: Plan::default(), layout: Layout::default() };
        report.prepare_to_write()?;
        report.db.execute_batch(concat!("BEGIN;", include_str!("schema.sql"), "COMMIT;"))?;
        report.store_info()?;
        report.store("plan", &report.plan)?;
        report.store("layout", &report.layout)?;
        Ok(report)
    }

    /// A killed process leaves the file consistent without syncing; saving syncs it once.
    fn prepare_to_write(&self) -> Result<()> {
        self.db.set_prepared_statement_cache_capacity(64);
        Ok(self.db.execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = -2048",
        )?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    pub fn open_to_write(path: &Path) -> Result<Self> {
        let report = Self::open_with(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        report.prepare_to_write()?;
        Ok(report)
    }

    fn open_with(path: &Path, flags: OpenFlags) -> Result<Self> {
        let name = path.display();
        std::fs::File::open(path)
            .map_err(|error| usage(format!("{name} could not be opened: {error}")))?;
        let foreign =
            || usage(format!("{name} is not a gpucount report{}", save::what_it_is(path)));
        let db = Connection::open_with_flags(path, flags).map_err(|_| foreign())?;
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let damaged =
            |error: anyhow::Error| usage(format!("the report {name} is damaged: {error}"));
        match pragma("application_id") {
            Ok(APPLICATION_ID) => {}
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) =>
            {
                return Err(damaged(error.into()));
            }
            _ => return Err(foreign()),
        }
        let format = pragma("user_version").map_err(|_| foreign())?;
        if format != FORMAT {
            return Err(usage(format!(
                "{name} is a report of format {format}, and this gpucount reads {FORMAT}: upgrade it"
            )));
        }
        let mut report =
            Self { db, info: Info::default(), plan: Plan::default(), layout: Layout::default() };
        report.load().map_err(damaged)?;
        Ok(report)
    }

    fn load(&mut self) -> Result<()> {
        // A table that someone has turned into a view, or given a trigger, could run for ever.
        let fresh = Connection::open_in_memory()?;
        fresh.execute_batch(include_str!("schema.sql"))?;
        let names = |db: &Connection, kind: &str| -> Result<Vec<String>> {
            let mut statement = db.prepare("SELECT name FROM sqlite_schema WHERE type = ?")?;
            Ok(statement.query_map([kind], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        let tables = names(&self.db, "table")?;
        if let Some(table) = names(&fresh, "table")?.iter().find(|table| !tables.contains(table)) {
            anyhow::bail!("the table {table} is missing");
        }
        self.db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        self.db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        let text = |key| {
            self.one::<String>("SELECT value FROM meta WHERE key = ?", [key])?
                .with_context(|| format!("it has no {key}"))
        };
        (self.info, self.plan, self.layout) = (
            serde_json::from_str(&text("info")?)?,
            serde_json::from_str(&text("plan")?)?,
            serde_json::from_str(&text("layout")?)?,
        );
        Ok(())
    }

    fn store(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, serde_json::to_string(value)?))
            .map(drop)
    }

    pub fn store_info(&self) -> Result<()> {
        self.store("info", &self.info)
    }

    pub fn set_plan(&mut self, plan: Plan, layout: Layout) -> Result<()> {
        self.store("plan", &plan)?;
        self.store("layout", &layout)?;
        for (metric, id) in plan.metrics.iter().zip(0..) {
            self.run(
                "INSERT OR REPLACE INTO metrics VALUES (?, ?, ?)",
                (id, &metric.name, &metric.unit),
            )?;
        }
        (self.plan, self.layout) = (plan, layout);
        Ok(())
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

    pub fn launch_count(&self) -> Result<u64> {
        Ok(self.one::<i64>("SELECT coalesce(max(id) + 1, 0) FROM launch_rows", ())?.unwrap_or(0)
            as u64)
    }

    /// The mangled name of every kernel that was launched, selected or not.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.all("SELECT mangled FROM kernels GROUP BY mangled ORDER BY min(id)", (), |row| {
            row.get(0)
        })
    }

    /// The ID of a text in the table of labels.
    pub fn label(&self, text: &str) -> Result<i64> {
        let key = xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as i64;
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

    pub fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(parameters)?)
    }

    pub fn one<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Option<T>> {
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_row(parameters, |row| row.get::<_, Option<T>>(0))
            .optional()?
            .flatten())
    }

    pub fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    /// Rows of several columns, as tuples.
    pub fn rows<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        self.all(sql, parameters, |row| T::try_from(row))
    }

    /// Visits rows one at a time, so that memory stays flat.
    pub fn each(
        &self,
        sql: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests;

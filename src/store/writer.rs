//! Builds a report in a working copy, and saves it.

use super::{Report, checksum};
use crate::catalog::layout::Layout;
use crate::files::write_atomically;
use crate::journal::label_key;
use crate::plan::Plan;
use anyhow::{Context, Result};
use rusqlite::types::Value;
use serde::Serialize;
use std::fs::File;
use std::path::Path;

/// A working copy, which can be read as any report can.
pub struct ReportWriter(pub(super) Report);

impl std::ops::Deref for ReportWriter {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl std::ops::DerefMut for ReportWriter {
    fn deref_mut(&mut self) -> &mut Report {
        &mut self.0
    }
}

/// A row of a section that is a formula or a fact. It is undefined if it has no number or text.
pub struct Derived<'a> {
    pub launch: i64,
    pub name: &'a str,
    pub unit: &'a str,
    pub number: Option<f64>,
    pub text: Option<String>,
}

impl ReportWriter {
    pub(super) fn store(&self, key: &str, value: &impl Serialize) -> Result<()> {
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

    pub fn note(&self, text: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO notes VALUES (?)", [text]).map(drop)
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

    /// Replaces the derived values of the SQL views by those that `fill` gives to its argument.
    pub fn set_derived(
        &mut self,
        fill: impl FnOnce(&Report, &mut dyn FnMut(Derived) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.atomically(|report| {
            report.run("DELETE FROM derived_rows", ())?;
            let mut labels = std::collections::HashMap::new();
            fill(report, &mut |Derived { launch, name, unit, number, text }| {
                if !labels.contains_key(name) {
                    labels.insert(name.to_owned(), (report.label(name)?, report.label(unit)?));
                }
                let (name, unit) = labels[name];
                let value = text.map_or(Value::from(number), Value::from);
                let sql = "INSERT INTO derived_rows VALUES (?, ?, ?, ?)";
                report.run(sql, (launch, name, unit, value)).map(drop)
            })
        })
    }

    pub fn save(&mut self, path: &Path, force: bool) -> Result<()> {
        self.run("DELETE FROM journals", ())?;
        if !self.has_counter_data()? && self.pass_summaries()?.iter().all(|pass| pass.lacking == 0)
        {
            self.run("UPDATE totals SET image = NULL", ())?;
        }
        self.info.first_moment = Some(self.find_first_moment()?);
        self.store_info()?;
        self.store("checksum", &checksum::of_rows(&self.db, super::open::FORMAT)?)?;
        let own = self.db.path().context("the report has no file")?;
        let pages = |name| self.db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        // Evaluated counter data leaves the file full of holes; a timing run leaves none.
        let has_holes = pages("freelist_count")? * 10 > pages("page_count")?;
        write_atomically(path, force, |target| {
            if has_holes {
                self.run("VACUUM INTO ?", [target.to_str().context("the name is not UTF-8")?])?;
            } else {
                std::io::copy(&mut File::open(own)?, &mut File::create(target)?)?;
            }
            checksum::seal(target)
        })
    }
}

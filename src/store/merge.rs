//! Joins the passes of another report of the same plan into this one.

use super::{Report, ReportWriter, Status};
use crate::failure::usage;
use crate::journal::{LaunchId, Mode};
use anyhow::{Context, Result};
use rusqlite::types::Value;
use std::collections::HashMap;

impl Report {
    /// Why it cannot be merged with any report, as a clause.
    pub fn unmergeable(&self) -> Option<&'static str> {
        (!self.info.is_resumable()).then_some(match self.info.mode {
            None => "it is a timing run, which has no passes",
            Some(_) => "it holds estimates from one run, which have no launches to match",
        })
    }

    /// Why the two cannot be merged, as a clause about `other`.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        let (own, theirs) = (&self.plan, &other.plan);
        let subjects = |report: &Self| {
            (report.info.mode.is_some_and(Mode::has_ranges), report.info.whole_graphs)
        };
        Some(match other.unmergeable() {
            Some(reason) => reason.into(),
            _ if subjects(self) != subjects(other) => {
                "one measures ranges or whole graphs, and the other does not".into()
            }
            _ if own.chip != theirs.chip => {
                format!("it is from a {}, not a {}", theirs.chip, own.chip)
            }
            _ if !own.is_same_as(theirs) => {
                "it has another plan: run every part with the same --plan file".into()
            }
            _ if self.info.cold_cache != other.info.cold_cache => {
                "it has another --cache-control".into()
            }
            _ => return None,
        })
    }
}

impl ReportWriter {
    /// Every column of the rows that a query on `other` gives.
    fn foreign(
        other: &Report,
        sql: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<Vec<Value>>> {
        other.all(sql, parameters, |row| {
            (0..row.as_ref().column_count()).map(|index| row.get(index)).collect()
        })
    }

    /// Runs `insert` once for each row that `select` gives in `other`.
    fn import(
        &self,
        other: &Report,
        select: &str,
        parameters: impl rusqlite::Params,
        insert: &str,
    ) -> Result<()> {
        Self::foreign(other, select, parameters)?
            .into_iter()
            .try_for_each(|row| self.run(insert, rusqlite::params_from_iter(row)).map(drop))
    }

    pub fn merge(&mut self, other: &Report) -> Result<()> {
        if let Some(mismatch) = self.mismatch(other) {
            return Err(usage(mismatch));
        }
        self.atomically(|report| {
            report.merge_names(other)?;
            let mut images = HashMap::new();
            let sql = "SELECT l.id, p.role, s.key, l.occurrence FROM launch_rows l JOIN processes \
                       p ON p.id = l.process JOIN shapes s ON s.id = l.shape ORDER BY l.id";
            for (theirs, role, shape, occurrence) in
                other.rows::<(i64, String, i64, u32)>(sql, ())?
            {
                let process = report
                    .one("SELECT id FROM processes WHERE role = ?", [role])?
                    .context("a process was lost")?;
                report.import(
                    other,
                    "SELECT ?, context, stream, correlation, start, duration, occurrence, mode, ? \
                     FROM launch_rows WHERE id = ?",
                    (process, shape, theirs),
                    "INSERT OR IGNORE INTO launch_rows SELECT (SELECT coalesce(max(id) + 1, 0) \
                     FROM launch_rows), ?, id, ?, ?, ?, ?, ?, ?, ?, 0, NULL FROM shapes WHERE key \
                     = ?",
                )?;
                let own = report
                    .launch(process, LaunchId { shape: shape as u64, occurrence })?
                    .context("a launch was lost")?;
                report.merge_launch(other, theirs, own, &mut images)?;
            }
            images.into_values().try_for_each(|image| report.drop_image_if_unused(image))?;
            report.info.cut_short =
                report.info.cut_short.take().filter(|_| other.info.cut_short.is_some());
            report.store_info()
        })
    }

    fn merge_names(&self, other: &Report) -> Result<()> {
        for (select, insert) in [
            ("SELECT text FROM notes", "INSERT OR IGNORE INTO notes VALUES (?)"),
            ("SELECT * FROM devices", "INSERT OR IGNORE INTO devices VALUES (?, ?, ?)"),
            ("SELECT * FROM shape_clusters", "INSERT OR IGNORE INTO shape_clusters VALUES (?, ?)"),
            ("SELECT * FROM sources", "INSERT OR IGNORE INTO sources VALUES (?, ?)"),
            ("SELECT key, text FROM labels", "INSERT OR IGNORE INTO labels VALUES (NULL, ?, ?)"),
            (
                "SELECT role, pid, name, host FROM processes",
                "INSERT OR IGNORE INTO processes VALUES (NULL, ?, ?, ?, ?)",
            ),
            (
                "SELECT key, name, mangled, module FROM kernels",
                "INSERT OR IGNORE INTO kernels VALUES (NULL, ?, ?, ?, ?)",
            ),
            (
                "SELECT k.key, s.* FROM shapes s JOIN kernels k ON k.id = s.kernel",
                "INSERT OR IGNORE INTO shapes SELECT NULL, ?3, id, ?5, ?6, ?7, ?8, ?9, ?10, ?11, \
                 ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19 FROM kernels WHERE key = ?1",
            ),
            (
                "SELECT function, offset, f.key, line, n.key, disassembly, barriers, k.key FROM \
                 instructions i JOIN kernels k ON k.id = i.kernel LEFT JOIN labels f ON f.id = \
                 i.file LEFT JOIN labels n ON n.id = i.inlined",
                "INSERT OR IGNORE INTO instructions SELECT id, ?, ?, (SELECT id FROM labels WHERE \
                 key = ?), ?, (SELECT id FROM labels WHERE key = ?), ?, ? FROM kernels WHERE key \
                 = ?",
            ),
        ] {
            self.import(other, select, (), insert)?;
        }
        Ok(())
    }

    /// `images` maps the other report's images to their copies here.
    fn merge_launch(
        &self,
        other: &Report,
        theirs: i64,
        own: i64,
        images: &mut HashMap<i64, i64>,
    ) -> Result<()> {
        let evaluated = |report: &Report, launch| {
            report
                .one::<i64>("SELECT state FROM launch_rows WHERE id = ?", [launch])
                .map(|state| state == Some(2))
        };
        let counter_passes = self.plan.passes.len() as u32;
        // A launch that is complete there has values and no data, so it is taken whole.
        if evaluated(other, theirs)? && !evaluated(self, own)? {
            let unused: Vec<(i64,)> = self.rows(
                "SELECT image FROM launch_passes WHERE launch = ? AND image IS NOT NULL",
                [own],
            )?;
            let select =
                "SELECT ?, pass, duration FROM launch_passes WHERE launch = ? AND pass <= ?";
            self.import(
                other,
                select,
                (own, theirs, counter_passes),
                "INSERT OR REPLACE INTO launch_passes VALUES (?, ?, 'ok', NULL, ?, NULL, NULL)",
            )?;
            self.import(
                other,
                "SELECT ?, metric, value FROM value_rows WHERE launch = ?",
                (own, theirs),
                "INSERT OR REPLACE INTO value_rows VALUES (?, ?, ?)",
            )?;
            self.run("UPDATE launch_rows SET state = 2 WHERE id = ?", [own])?;
            unused.into_iter().try_for_each(|(image,)| self.drop_image_if_unused(image))?;
        }
        let sql = "SELECT pass, status, coalesce(t.text, ''), image, range FROM launch_passes p \
                   LEFT JOIN labels t ON t.id = p.reason WHERE launch = ?";
        for (pass, status, reason, image, range) in
            other.rows::<(u32, Status, String, Option<i64>, Option<i64>)>(sql, [theirs])?
        {
            match (status, image.zip(range)) {
                (Status::Ok, Some((image, range))) => {
                    if let std::collections::hash_map::Entry::Vacant(entry) = images.entry(image) {
                        self.import(
                            other,
                            "SELECT data FROM images WHERE id = ?",
                            [image],
                            "INSERT INTO images (data) VALUES (?)",
                        )?;
                        entry.insert(self.db.last_insert_rowid());
                    }
                    self.pass_succeeded(own, pass, Some((images[&image], range)))?;
                }
                (Status::Ok, None)
                    if pass > counter_passes && self.pass_succeeded(own, pass, None)? =>
                {
                    self.import(
                        other,
                        "SELECT ?, function, offset, count, t.key FROM instruction_counts c JOIN \
                         labels t ON t.id = c.kind WHERE launch = ? AND (t.text LIKE 'executed%') \
                         = ?",
                        (own, theirs, pass == counter_passes + 2),
                        "INSERT OR IGNORE INTO instruction_counts SELECT ?, ?, ?, id, ? FROM \
                         labels WHERE key = ?",
                    )?
                }
                (Status::Ok, None) => {}
                _ => self.pass_failed(own, pass, status, &reason)?,
            }
        }
        let select =
            "SELECT ?, t.key FROM cautions c JOIN labels t ON t.id = c.text WHERE launch = ?";
        self.import(
            other,
            select,
            (own, theirs),
            "INSERT OR IGNORE INTO cautions SELECT ?, id FROM labels WHERE key = ?",
        )
    }
}

//! Hides the rows that filters leave out. A temporary view takes the name of each table, so every
//! query sees only the rest, and nothing is copied.

use super::Report;
use super::spans::Category;
use anyhow::Result;
use std::ops::Range;

impl Report {
    fn show_only(&self, table: &str, condition: &str) -> Result<()> {
        Ok(self.db.execute_batch(&format!(
            "DROP VIEW IF EXISTS temp.{table}; CREATE TEMP VIEW {table} AS SELECT * FROM \
             main.{table} WHERE {condition}"
        ))?)
    }

    fn show_launches(&mut self, condition: &str) -> Result<()> {
        self.info.first_moment = Some(self.first_moment()?);
        self.show_only("launch_rows", condition)?;
        let is_shown = |id: &str| format!("EXISTS (SELECT 1 FROM launch_rows WHERE id = {id})");
        self.show_only("launch_passes", &is_shown("launch"))?;
        // Summed counters include the hidden launches, so what needs them becomes absent.
        let subject = if self.info.pools_launches() { "s.id" } else { "s.kernel" };
        let sums = format!(
            "subject NOT IN (SELECT {subject} FROM main.launch_rows l JOIN shapes s ON s.id = \
             l.shape WHERE l.state IS NOT NULL AND NOT {})",
            is_shown("l.id")
        );
        self.show_only("totals", &sums)?;
        self.filtered =
            Some(if self.info.is_traced() { self.summarize()? } else { Default::default() });
        Ok(())
    }

    /// Keeps what begins within these nanoseconds after the first moment.
    pub fn keep_times(&mut self, times: Range<i64>) -> Result<()> {
        let origin = self.first_moment()?;
        let [from, to] = [times.start, times.end].map(|time| origin.saturating_add(time));
        let begins = format!("start >= {from} AND start < {to}");
        let sql = format!("SELECT min(id), max(id) FROM launch_rows WHERE {begins}");
        let bounds: Vec<(Option<i64>, Option<i64>)> = self.rows(&sql, ())?;
        (self.info.first_moment, self.info.times) = (Some(origin), Some(times));
        for table in Category::ALL.map(|it| it.source().0).into_iter().chain(["counter_rows"]) {
            self.show_only(table, &begins)?;
        }
        self.show_only("disturbances", &format!("start + duration > {from} AND start < {to}"))?;
        // The IDs spare later queries the rest of the table.
        let (first, last) = bounds[0].0.zip(bounds[0].1).unwrap_or((0, -1));
        self.show_launches(&format!("id BETWEEN {first} AND {last} AND {begins}"))?;
        self.measure_idle_time()
    }

    /// How long the GPU was idle stays as it is, since the hidden launches did run.
    pub fn keep_launches(&mut self, ids: &[i64]) -> Result<()> {
        self.db.execute_batch("BEGIN; CREATE TEMP TABLE kept (id INTEGER PRIMARY KEY)")?;
        let mut insert = self.db.prepare("INSERT INTO kept VALUES (?)")?;
        ids.iter().try_for_each(|id| insert.execute([id]).map(drop))?;
        drop(insert);
        self.db.execute_batch("COMMIT")?;
        self.info.narrowed = true;
        self.show_launches("id IN kept")
    }
}

//! What became of each pass of each launch.

use super::{Report, ReportWriter};
use crate::journal::LaunchId;
use anyhow::Result;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::Serialize;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Not tried, or left out on purpose.
    Skipped,
    Failed,
    Timeout,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
        }
    }

    pub fn is_dropped(self) -> bool {
        self >= Self::Failed
    }
}

impl FromSql for Status {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let text = value.as_str()?;
        [Self::Ok, Self::Skipped, Self::Failed, Self::Timeout]
            .into_iter()
            .find(|it| it.name() == text)
            .ok_or(FromSqlError::InvalidType)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PassSummary {
    pub index: u32,
    pub status: Status,
    /// How many launches have it, and how many a further run could still give it.
    pub launches: u64,
    pub lacking: u64,
    pub reason: String,
}

impl Report {
    /// For each launch of a process, those of `passes` that nothing has been said of.
    pub fn untried(&self, process: i64, passes: &[u32]) -> Result<HashMap<LaunchId, Vec<u32>>> {
        let sql = "SELECT l.id, s.key, l.occurrence FROM launch_rows l JOIN shapes s ON s.id = \
                   l.shape WHERE l.process = ? AND l.occurrence IS NOT NULL";
        let launch = |(row, shape, occurrence): (i64, i64, u32)| {
            let tried: Vec<u32> =
                self.all("SELECT pass FROM launch_passes WHERE launch = ?", [row], |row| {
                    row.get(0)
                })?;
            Ok((
                LaunchId { shape: shape as u64, occurrence },
                passes.iter().copied().filter(|pass| !tried.contains(pass)).collect(),
            ))
        };
        self.rows(sql, [process])?.into_iter().map(launch).collect()
    }

    pub fn pass_summaries(&self) -> Result<Vec<PassSummary>> {
        let sql = "SELECT pass, status, coalesce(t.text, ''), count(*) FROM launch_passes p LEFT \
                   JOIN labels t ON t.id = p.reason GROUP BY pass, status, reason ORDER BY reason \
                   DESC";
        let groups: Vec<(u32, Status, String, i64)> = self.rows(sql, ())?;
        let total = self.measured_count()?;
        let summary = |index: u32| {
            let own = || groups.iter().filter(move |group| group.0 == index);
            let count = |status| {
                own().filter(|group| group.1 == status).map(|group| group.3 as u64).sum::<u64>()
            };
            let (launches, worst) = (count(Status::Ok), own().max_by_key(|group| group.1));
            // In multiplex mode a sample is not meant to have every pass.
            let sampled = self.info.pools_launches() && index as usize <= self.plan.passes.len();
            let lacking =
                if sampled { 0 } else { total.saturating_sub(launches + count(Status::Skipped)) };
            let (status, reason) = match worst {
                Some((_, status, reason, _)) if status.is_dropped() || launches == 0 => {
                    (*status, reason.clone())
                }
                None if sampled => (Status::Skipped, "no kernel was launched often enough".into()),
                None => (Status::Skipped, "not run".into()),
                Some(_) if lacking > 0 => (Status::Skipped, "not run for every launch".into()),
                Some(_) => (Status::Ok, String::new()),
            };
            PassSummary { index, status, launches, lacking, reason }
        };
        Ok(self.plan.all_passes().into_iter().map(summary).collect())
    }
}

impl ReportWriter {
    /// Returns `false` if the launch had the pass already. `data` is an image and a range in it.
    pub(super) fn pass_succeeded(
        &self,
        launch: i64,
        pass: u32,
        data: Option<(i64, i64)>,
    ) -> Result<bool> {
        let added = self.run(
            "INSERT INTO launch_passes VALUES (?1, ?2, 'ok', NULL, NULL, ?3, ?4) ON CONFLICT DO \
             UPDATE SET (status, reason, image, range) = ('ok', NULL, ?3, ?4) WHERE status != 'ok'",
            (launch, pass, data.map(|it| it.0), data.map(|it| it.1)),
        )?;
        self.run(
            "UPDATE launch_rows SET state = 1 WHERE id = ?1 AND state = 0 AND ?2 = (SELECT \
             count(*) FROM launch_passes WHERE launch = ?1 AND image IS NOT NULL)",
            (launch, self.plan.passes.len() as i64),
        )?;
        Ok(added > 0)
    }

    /// The first cause stands, since later ones usually follow from it.
    pub fn pass_failed(&self, launch: i64, pass: u32, status: Status, reason: &str) -> Result<()> {
        let row = (launch, pass, status.name(), self.label(reason)?);
        self.run("INSERT OR IGNORE INTO launch_passes VALUES (?, ?, ?, ?, NULL, NULL, NULL)", row)
            .map(drop)
    }

    /// Fails the pass for every launch for which nothing has been said of it.
    pub fn fail_the_rest(&self, pass: u32, status: Status, reason: &str) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO launch_passes SELECT id, ?, ?, ?, NULL, NULL, NULL FROM \
                   launch_rows WHERE state IS NOT NULL";
        self.run(sql, (pass, status.name(), self.label(reason)?)).map(drop)
    }

    /// Forgets the failures of these passes, which a new run is about to try again.
    pub fn retry(&self, passes: &[u32], except: &[(i64, u32)]) -> Result<()> {
        let failures: Vec<(i64, u32)> = self.rows(
            "SELECT launch, pass FROM launch_passes WHERE status IN ('failed', 'timeout')",
            (),
        )?;
        for failure in failures
            .into_iter()
            .filter(|failure| passes.contains(&failure.1) && !except.contains(failure))
        {
            self.run("DELETE FROM launch_passes WHERE launch = ? AND pass = ?", failure)?;
        }
        Ok(())
    }

    pub(super) fn drop_image_if_unused(&self, image: i64) -> Result<()> {
        self.run(
            "DELETE FROM images WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM launch_passes WHERE \
             image = ?1)",
            [image],
        )
        .map(drop)
    }
}

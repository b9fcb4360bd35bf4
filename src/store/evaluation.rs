//! Sends launches' counter data to the host library, stores their values, and drops the data.

use super::{PREEMPTED, Report, ReportWriter, STRETCHED, Status};
use crate::nvperf::HostLibrary;
use crate::nvperf::evaluate::{Batch, Group, Part};

use crate::plan::pass_list;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

const LACKS_PASSES: i64 = 0;
const HAS_ALL_PASSES: i64 = 1;
const MOST_LAUNCHES: i64 = 512;
/// Once a batch's images are this large unpacked, it stays below twice the images of one launch.
/// Launches that share most of their images then still go together, and those are unpacked once.
const MOST_BYTES: u64 = 64 << 20;

type Launches = Vec<(i64, Vec<Part>)>;
/// The launches in a batch, by subject and passes.
type Members = BTreeMap<(i64, String), Launches>;

impl Report {
    pub fn has_counter_data(&self) -> Result<bool> {
        Ok(self.one::<i64>("SELECT 1 FROM images", ())?.is_some())
    }

    /// Fails if any counter data no longer unpacks.
    pub fn check_counter_data(&self) -> Result<()> {
        self.each("SELECT data FROM images", (), |row| {
            let unpacked = crate::journal::decompress(&row.get::<_, Vec<u8>>(0)?);
            unpacked.map(drop).map_err(|error| anyhow::anyhow!("{error}"))
        })
    }
}

impl ReportWriter {
    /// Evaluates some of the launches that have all their passes. Returns whether there were any.
    pub fn evaluate_ready(&mut self, host: &mut HostLibrary) -> Result<bool> {
        Ok(self.evaluate_batch(host, HAS_ALL_PASSES, -1)?.is_some())
    }

    /// Evaluates all that there is. A launch that lacks passes keeps its data, for a later merge.
    pub fn evaluate_all(&mut self, host: &mut HostLibrary) -> Result<()> {
        while self.evaluate_ready(host)? {}
        let held = |report: &Report| {
            report.one::<i64>("SELECT count(*) FROM launch_passes WHERE image IS NOT NULL", ())
        };
        loop {
            self.run(
                "DELETE FROM totals WHERE passes != ?",
                [pass_list(&self.plan.counter_passes())],
            )?;
            let (before, mut after) = (held(self)?, -1);
            while let Some(last) = self.evaluate_batch(host, LACKS_PASSES, after)? {
                after = last;
            }
            if held(self)? == before {
                return Ok(());
            }
        }
    }

    /// Returns the last launch that it took.
    fn evaluate_batch(
        &mut self,
        host: &mut HostLibrary,
        state: i64,
        after: i64,
    ) -> Result<Option<i64>> {
        let subject = if self.info.pools_launches() { "s.id" } else { "s.kernel" };
        let sql = format!(
            "SELECT l.id, {subject} FROM launch_rows l JOIN shapes s ON s.id = l.shape WHERE \
             l.state = ? AND l.id > ? ORDER BY l.id LIMIT ?"
        );
        let (mut members, mut image_ids, mut images) = (Members::new(), Vec::new(), Vec::new());
        let (mut last, mut bytes) = (None, 0);
        let mut widest = 0;
        for (launch, subject) in self.rows::<(i64, i64)>(&sql, (state, after, MOST_LAUNCHES))? {
            let stored: Vec<(u32, i64, u32)> = self.rows(
                "SELECT pass, image, range FROM launch_passes WHERE launch = ? AND image IS NOT \
                 NULL ORDER BY pass",
                [launch],
            )?;
            // With CUPTI's replay, one image holds all of a launch's passes.
            let own: BTreeSet<i64> = stored.iter().map(|&(_, image, _)| image).collect();
            let new = own.iter().filter(|&image| !image_ids.contains(image)).count();
            widest = widest.max(own.len());
            if bytes >= MOST_BYTES && new > 0 && image_ids.len() + new >= 2 * widest {
                break;
            }
            last = Some(launch);
            let mut parts = Vec::new();
            for &(pass, id, range) in &stored {
                if !image_ids.contains(&id) {
                    let data: Vec<u8> = self
                        .one("SELECT data FROM images WHERE id = ?", [id])?
                        .context("the report has lost counter data")?;
                    bytes += zstd::zstd_safe::get_frame_content_size(&data)
                        .ok()
                        .flatten()
                        .unwrap_or(0)
                        .min(MOST_BYTES);
                    image_ids.push(id);
                    images.push(data);
                }
                parts.extend(image_ids.iter().position(|&known| known == id).map(|image| Part {
                    pass,
                    image,
                    range: range as usize,
                }));
            }
            let passes: Vec<u32> = parts.iter().map(|part| part.pass).collect();
            if !passes.is_empty() {
                members.entry((subject, pass_list(&passes))).or_default().push((launch, parts));
            }
        }
        if members.is_empty() {
            // A launch that is marked complete and has no data would be picked again for ever.
            self.run("UPDATE launch_rows SET state = 0 WHERE state = 1 AND id <= ?", [last])?;
            return Ok(last);
        }
        let group = |(key, launches): (&(i64, String), &Launches)| {
            let total = self.one(
                "SELECT image FROM totals WHERE subject = ? AND passes = ?",
                (key.0, &key.1),
            )?;
            Ok(Group { launches: launches.iter().map(|(_, parts)| parts.clone()).collect(), total })
        };
        let groups = members.iter().map(group).collect::<Result<_>>()?;
        let evaluated = host
            .evaluate(Batch { plan: self.plan.clone(), images, groups })
            .context("the counters could not be evaluated")?;
        self.atomically(|report| {
            report.store_values(members, evaluated, state == HAS_ALL_PASSES, &image_ids)
        })?;
        Ok(last)
    }

    fn store_values(
        &self,
        members: Members,
        evaluated: crate::nvperf::evaluate::Evaluated,
        complete: bool,
        images: &[i64],
    ) -> Result<()> {
        for (((subject, passes), launches), group) in members.into_iter().zip(evaluated) {
            let mut summed = 0;
            for ((launch, _), result) in launches.iter().zip(group.launches) {
                // Such a launch is evaluated again without those passes.
                let hollow = result
                    .hollow
                    .iter()
                    .map(|pass| (pass, "CUPTI returned no data for some of its counters"));
                let spoilt: BTreeMap<&u32, &str> =
                    hollow.chain(result.preempted.iter().map(|pass| (pass, PREEMPTED))).collect();
                if !result.preempted.is_empty() {
                    self.note(STRETCHED)?;
                }
                for (&pass, reason) in &spoilt {
                    self.run(
                        "DELETE FROM launch_passes WHERE launch = ? AND pass = ?",
                        (launch, pass),
                    )?;
                    self.pass_failed(*launch, *pass, Status::Failed, reason)?;
                    self.run("UPDATE launch_rows SET state = 0 WHERE id = ?", [launch])?;
                }
                if !spoilt.is_empty() {
                    continue;
                }
                summed += 1;
                for (metric, value) in result.values {
                    self.run(
                        "INSERT OR REPLACE INTO value_rows VALUES (?, ?, ?)",
                        (launch, metric as i64, value.is_finite().then_some(value)),
                    )?;
                }
                for (pass, duration) in result.durations {
                    self.run(
                        "UPDATE launch_passes SET duration = ? WHERE launch = ? AND pass = ?",
                        (duration, launch, pass),
                    )?;
                }
                if complete {
                    self.run("UPDATE launch_rows SET state = 2 WHERE id = ?", [launch])?;
                    self.run(
                        "UPDATE launch_passes SET (image, range) = (NULL, NULL) WHERE launch = ? \
                         AND status = ?",
                        (launch, Status::Ok.name()),
                    )?;
                }
            }
            if let Some((image, values)) = group.total.filter(|_| summed > 0) {
                let values: Vec<(usize, Option<f64>)> = values
                    .into_iter()
                    .map(|(metric, value)| (metric, value.is_finite().then_some(value)))
                    .collect();
                // A sum whose image has been dropped cannot be added to, and starts again.
                self.run(
                    "INSERT INTO totals VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET \
                     (launches, metrics, image) = (iif(image IS NULL, 0, launches) + \
                     excluded.launches, excluded.metrics, excluded.image)",
                    (
                        subject,
                        passes,
                        summed,
                        serde_json::to_string(&values)?,
                        complete.then_some(image),
                    ),
                )?;
            }
        }
        images.iter().try_for_each(|&image| self.drop_image_if_unused(image))
    }
}

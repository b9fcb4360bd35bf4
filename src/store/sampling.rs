//! Stores the hardware sampler's bursts, and turns them into launches' values and counter tracks.

use super::preemption::Switches;
use super::{Report, ReportWriter, STRETCHED};
use crate::journal::{Interval, Samples, compress, decompress};
use crate::plan::SampledPlan;
use crate::sharing::{self, Accumulation, Work};
use anyhow::Result;

/// A launch with more of its time than this in shared samples has no values.
pub const MOST_SHARED: f64 = 0.5;
/// What `shared` is for a launch whose samples hold a switch to another process.
pub const WHOLLY_SHARED: f64 = 1.0;
/// Totals are scaled up by time, and so only while other processes take less of it than this.
const MOST_AWAY: f64 = 0.02;
/// About how many points each counter track keeps.
const TRACK_POINTS: u64 = 8000;
/// Kernel tracing adds this many instructions to each warp, and to each launch.
const TRACING: (f64, f64) = (8.0, 40.0);

/// A piece of work in a burst: its launch and warps, if it has a row.
type Member = (Work, Option<(i64, f64)>);

/// A metric's total over some launches of one shape and site.
pub struct SampleSum {
    pub site: Option<u32>,
    pub shape: u32,
    pub metric: usize,
    pub time: f64,
    /// A rate or a ratio is weighted by duration.
    pub amount: f64,
    /// The part of it that came from shared samples.
    pub shared: f64,
}

impl Report {
    pub fn has_bursts(&self) -> Result<bool> {
        Ok(self.one::<i64>("SELECT 1 FROM bursts", ())?.is_some())
    }

    /// The shortest and the longest sampling interval, in nanoseconds.
    pub fn sampling_intervals(&self) -> Result<Option<(f64, f64)>> {
        let sql = "SELECT min(1.0 * duration / samples), max(1.0 * duration / samples) FROM \
                   bursts HAVING count(*) > 0";
        Ok(self.rows(sql, ())?.pop())
    }

    /// Over the launches that have a value.
    pub fn sample_sums(&self) -> Result<Vec<SampleSum>> {
        let sql = "SELECT shape, metric, site, total(duration), total(value), total(value * \
                   shared), total(value * duration), total(value * duration * shared) FROM \
                   sample_rows v CROSS JOIN launch_rows l ON l.id = v.launch WHERE value IS NOT \
                   NULL GROUP BY 1, 2, 3";
        let counts: Vec<bool> = self
            .info
            .sampled
            .metrics()
            .map(|(metric, _)| Accumulation::of(&metric.name) == Accumulation::Count)
            .collect();
        self.all(sql, (), |row| {
            let metric = row.get::<_, u32>(1)? as usize;
            let first = if counts.get(metric) == Some(&true) { 4 } else { 6 };
            Ok(SampleSum {
                shape: row.get(0)?,
                metric,
                site: row.get(2)?,
                time: row.get(3)?,
                amount: row.get(first)?,
                shared: row.get(first + 1)?,
            })
        })
    }

    /// The GPU time of the launches that lie wholly within a burst, in nanoseconds.
    pub fn sampled_time(&self) -> Result<f64> {
        Ok(self
            .one(
                "SELECT total(duration) FROM launch_rows WHERE id IN (SELECT launch FROM \
                 sample_rows)",
                (),
            )?
            .unwrap_or(0.0))
    }
}

impl ReportWriter {
    pub fn set_sampled_plan(&mut self, plan: SampledPlan) -> Result<()> {
        for ((metric, _), id) in plan.metrics().zip(0..) {
            self.run(
                "INSERT OR REPLACE INTO sampled_metrics VALUES (?, ?, ?)",
                (id, &metric.name, &metric.unit),
            )?;
        }
        self.info.sampled = plan;
        self.store_info()
    }

    pub(super) fn add_burst(&self, samples: &Samples) -> Result<()> {
        let data = compress(&postcard::to_stdvec(samples)?)?;
        let row = (
            samples.device,
            samples.pass,
            samples.start as i64,
            samples.time().duration as i64,
            samples.lengths.len() as i64,
            data,
        );
        self.run("INSERT INTO bursts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// The work in each of these bursts, which are devices and times in the order of time.
    fn members(&self, bursts: &[(u32, Interval)]) -> Result<Vec<Vec<Member>>> {
        let mut members = vec![Vec::new(); bursts.len()];
        let longest = bursts.iter().map(|burst| burst.1.duration).max().unwrap_or(0);
        let sql = "SELECT start, duration, device, l.id, shape, 1.0 * grid_x * grid_y * grid_z * \
                   ((block_x * block_y * block_z + 31) / 32) FROM launch_rows l JOIN shapes s ON \
                   s.id = l.shape WHERE duration IS NOT NULL UNION ALL SELECT start, duration, \
                   device, NULL, NULL, NULL FROM copy_rows UNION ALL SELECT start, duration, \
                   device, NULL, NULL, NULL FROM unselected_rows";
        self.each(sql, (), |row| {
            let time = Interval {
                start: row.get::<_, i64>(0)? as u64,
                duration: row.get::<_, i64>(1)? as u64,
            };
            let before = bursts[..bursts.partition_point(|burst| burst.1.start < time.end())]
                .iter()
                .enumerate()
                .rev();
            for (index, &(device, _)) in before
                .take_while(|(_, it)| it.1.start + longest > time.start)
                .filter(|(_, it)| it.1.end() > time.start)
            {
                if device == row.get::<_, u32>(2)? {
                    members[index].push((
                        Work { time, class: row.get(4)? },
                        row.get::<_, Option<i64>>(3)?.zip(row.get(5)?),
                    ));
                }
            }
            Ok(())
        })?;
        Ok(members)
    }

    /// Gives the launches their values, and keeps only the tracks of the samples themselves.
    pub fn share_samples(&mut self) -> Result<()> {
        let sql = "SELECT id, device, start, duration, samples FROM bursts WHERE data IS NOT NULL \
                   ORDER BY start";
        let bursts: Vec<(i64, u32, i64, i64, i64)> = self.rows(sql, ())?;
        let times: Vec<_> = bursts
            .iter()
            .map(|it| (it.1, Interval { start: it.2 as u64, duration: it.3 as u64 }))
            .collect();
        let thinning =
            (bursts.iter().map(|it| it.4 as u64).sum::<u64>() / TRACK_POINTS + 1) as usize;
        self.atomically(|report| {
            let (mut away, mut all) = (0, 0);
            for (&(id, ..), mut members) in bursts.iter().zip(report.members(&times)?) {
                let data: Vec<u8> =
                    report.one("SELECT data FROM bursts WHERE id = ?", [id])?.unwrap_or_default();
                let samples: Samples = postcard::from_bytes(&decompress(&data)?)?;
                let metrics: Vec<(i64, &str)> = report
                    .info
                    .sampled
                    .metrics()
                    .zip(0..)
                    .filter(|((_, pass), _)| *pass == samples.pass)
                    .map(|((metric, _), id)| (id, metric.name.as_str()))
                    .collect();
                members.sort_by_key(|(work, _)| work.time.start);
                let switches = Switches::of(&samples);
                let times = members
                    .iter()
                    .filter(|(_, launch)| launch.is_some())
                    .map(|(work, _)| work.time);
                away += times.clone().map(|time| switches.time_away(time)).sum::<u64>();
                all += times.map(|time| time.duration).sum::<u64>();
                if away > 0 || switches.show_another_process() {
                    report.note(STRETCHED)?;
                }
                report.store_shares(&samples, &switches, &metrics, &members)?;
                report.store_tracks(&samples, &metrics, thinning)?;
            }
            report.info.is_stretched |= away as f64 > MOST_AWAY * all as f64;
            report.store_info()?;
            report.run("UPDATE bursts SET data = NULL", ())?;
            report.run("DELETE FROM unselected_rows", ()).map(drop)
        })
    }

    fn store_shares(
        &self,
        samples: &Samples,
        switches: &Switches,
        metrics: &[(i64, &str)],
        members: &[Member],
    ) -> Result<()> {
        let kinds: Vec<_> = metrics.iter().map(|(_, name)| Accumulation::of(name)).collect();
        let work: Vec<Work> = members.iter().map(|member| member.0).collect();
        for (share, (work, launch)) in sharing::share(samples, &kinds, &work).iter().zip(members) {
            let Some((launch, warps)) =
                launch.filter(|_| share.covered == work.time.duration && share.covered > 0)
            else {
                continue;
            };
            let shared_time = share.shared as f64 / share.covered as f64;
            for (&(metric, name), &(mut value, shared)) in metrics.iter().zip(&share.values) {
                if name.ends_with("sm__inst_executed_realtime.sum") {
                    value -= TRACING.0 * warps + TRACING.1;
                }
                let row = match shared_time <= MOST_SHARED && (value >= 0.0 || value.is_nan()) {
                    _ if switches.time_away(work.time) > 0 => (launch, metric, None, WHOLLY_SHARED),
                    true if !switches.touch(work.time) => (launch, metric, Some(value), shared),
                    _ => (
                        launch,
                        metric,
                        None,
                        shared_time.clamp(MOST_SHARED.next_up(), WHOLLY_SHARED.next_down()),
                    ),
                };
                self.run("INSERT OR IGNORE INTO sample_rows VALUES (?, ?, ?, ?)", row)?;
            }
        }
        Ok(())
    }

    fn store_tracks(
        &self,
        samples: &Samples,
        metrics: &[(i64, &str)],
        thinning: usize,
    ) -> Result<()> {
        let (mut start, width) = (samples.start as i64, metrics.len().max(1));
        for (lengths, values) in
            samples.lengths.chunks(thinning).zip(samples.values.chunks(thinning * width))
        {
            let duration: i64 = lengths.iter().map(|&length| i64::from(length)).sum();
            for (index, &(metric, name)) in metrics.iter().enumerate() {
                let weight = |length: u32| {
                    if Accumulation::of(name) == Accumulation::Count { 1e9 } else { length.into() }
                };
                let sum: f64 = values
                    .iter()
                    .skip(index)
                    .step_by(width)
                    .zip(lengths)
                    .map(|(&value, &length)| f64::from(value) * weight(length))
                    .sum();
                self.run(
                    "INSERT INTO counter_rows VALUES (?, ?, ?, ?, ?)",
                    (samples.device, metric, start, duration, sum / duration as f64),
                )?;
            }
            start += duration;
        }
        Ok(())
    }
}

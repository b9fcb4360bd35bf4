//! The statistics of a timing run, computed once when it ends.

use super::spans::WorkKind;
use super::{Report, ReportWriter};
use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

pub const KERNELS: &str = "kernels";
pub const API: &str = "api";
pub const COPIES: &str = "copies";
pub const COPY_SIZES: &str = "copy_sizes";
pub const RANGES: &str = "ranges";
pub const OS_CALLS: &str = "os_calls";

/// In nanoseconds, or for `COPY_SIZES` in bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Statistics {
    pub name: String,
    /// Of its category's total, in percent.
    pub share: f64,
    pub count: i64,
    pub total: f64,
    pub mean: f64,
    pub median: f64,
    pub minimum: f64,
    pub maximum: f64,
    pub deviation: f64,
}

/// How often each value occurs. Its size grows with the root of the run's length at most.
type Histogram = BTreeMap<i64, i64>;

fn statistics(histogram: &Histogram) -> (i64, [f64; 6]) {
    let count: i64 = histogram.values().sum();
    let weighted = |term: &dyn Fn(f64) -> f64| {
        histogram.iter().map(|(&value, &times)| term(value as f64) * times as f64).sum::<f64>()
    };
    let at = |rank: i64| {
        let mut seen = 0;
        let reached = |(_, times): &(&i64, &i64)| {
            seen += **times;
            seen > rank
        };
        histogram.iter().find(reached).map_or(0.0, |(&value, _)| value as f64)
    };
    let total = weighted(&|value| value);
    let mean = total / count as f64;
    let deviation = (weighted(&|value| (value - mean).powi(2)) / (count - 1).max(1) as f64).sqrt();
    (
        count,
        [total, mean, (at((count - 1) / 2) + at(count / 2)) / 2.0, at(0), at(count - 1), deviation],
    )
}

/// A name's count, and its figures in the order of `Statistics`.
type Row = (String, (i64, [f64; 6]));

/// The rows of each category.
#[derive(Default)]
pub(super) struct Summary(HashMap<&'static str, Vec<Row>>);

impl Report {
    pub(super) fn summarize(&self) -> Result<Summary> {
        let labels = "SELECT id, text FROM labels";
        let kernels = "SELECT s.id, k.mangled FROM shapes s JOIN kernels k ON k.id = s.kernel";
        let categories = [
            (KERNELS, "SELECT shape, duration FROM launch_rows", kernels),
            (API, "SELECT label, duration FROM api_rows", labels),
            (COPIES, "SELECT label, duration FROM copy_rows", labels),
            (COPY_SIZES, "SELECT label, bytes FROM copy_rows", labels),
            (RANGES, "SELECT label, duration FROM range_rows", labels),
            (OS_CALLS, "SELECT label, duration FROM os_rows", labels),
        ];
        let rows = |(category, samples, names)| Ok((category, self.rows_of(samples, names)?));
        categories.into_iter().map(rows).collect::<Result<_>>().map(Summary)
    }

    /// `samples` gives IDs and values, and `names` the name of each ID.
    fn rows_of(&self, samples: &str, names: &str) -> Result<Vec<Row>> {
        let mut histograms: IndexMap<String, Histogram> = IndexMap::new();
        let mut group_of = HashMap::new();
        for (id, name) in self.rows::<(i64, String)>(names, ())? {
            group_of.insert(id, histograms.insert_full(name, Histogram::new()).0);
        }
        self.each(samples, (), |row| {
            if let (Some(&group), Some(value)) =
                (row.get::<_, Option<i64>>(0)?.and_then(|id| group_of.get(&id)), row.get(1)?)
            {
                *histograms[group].entry(value).or_default() += 1;
            }
            Ok(())
        })?;
        histograms.retain(|_, histogram| !histogram.is_empty());
        Ok(histograms.into_iter().map(|(name, histogram)| (name, statistics(&histogram))).collect())
    }

    pub(super) fn measure_idle_time(&mut self) -> Result<()> {
        let (mut first, mut end, mut busy) = (None, 0_i64, 0_i64);
        let sql = "SELECT start, duration FROM launch_rows WHERE duration IS NOT NULL UNION ALL \
                   SELECT start, duration FROM copy_rows ORDER BY 1";
        self.each(sql, (), |row| {
            let start: i64 = row.get(0)?;
            let stop = start.saturating_add(row.get(1)?);
            first.get_or_insert(start);
            busy = busy.saturating_add(stop.saturating_sub(start.max(end)).max(0));
            end = end.max(stop);
            Ok(())
        })?;
        (self.info.gpu_span, self.info.gpu_busy) =
            (first.map_or(0, |first| end.saturating_sub(first)) as u64, busy as u64);
        Ok(())
    }

    /// Largest total first.
    pub fn timing(&self, category: &str) -> Result<Vec<Statistics>> {
        let sql = "SELECT name, count, total, mean, median, minimum, maximum, deviation FROM \
                   timing_summary WHERE category = ?";
        let rows = match self.filtered.as_ref().and_then(|summary| summary.0.get(category)) {
            Some(rows) => rows.clone(),
            None => self.all(sql, [category], |row| {
                let (name, count, total, mean, median, minimum, maximum, deviation) =
                    row.try_into()?;
                Ok((name, (count, [total, mean, median, minimum, maximum, deviation])))
            })?,
        };
        let all: f64 = rows.iter().map(|(_, (_, [total, ..]))| total).sum();
        let read = |(name, (count, [total, mean, median, minimum, maximum, deviation])): Row| {
            let share = if all > 0.0 { 100.0 * total / all } else { 0.0 };
            Statistics { name, share, count, total, mean, median, minimum, maximum, deviation }
        };
        let mut rows = Vec::from_iter(rows.into_iter().map(read));
        rows.sort_by(|a, b| b.total.total_cmp(&a.total).then_with(|| a.name.cmp(&b.name)));
        Ok(rows)
    }
}

impl ReportWriter {
    pub fn summarize_timeline(&mut self) -> Result<()> {
        self.atomically(|report| {
            report.run("DELETE FROM timing_summary", ())?;
            for (category, rows) in BTreeMap::from_iter(report.summarize()?.0) {
                rows.iter().try_for_each(|row| report.add_statistics(category, row))?;
            }
            report.store_work_totals()?;
            report.measure_idle_time()?;
            report.note_turns()?;
            report.attribute_faults()?;
            report.store_info()
        })
    }

    fn add_statistics(&self, category: &str, (name, (count, figures)): &Row) -> Result<()> {
        let [total, mean, median, minimum, maximum, deviation] = figures;
        let row = (category, name, count, total, mean, median, minimum, maximum, deviation);
        self.run("INSERT INTO timing_summary VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// Only a timing run with sites is shown from these.
    fn store_work_totals(&self) -> Result<()> {
        self.run("DELETE FROM work_totals", ())?;
        if self.info.samples() || !self.has_sites()? {
            return Ok(());
        }
        for total in self.work_totals()? {
            let (shape, pageable) = match total.what {
                WorkKind::Kernel(shape) => (Some(shape), None),
                WorkKind::Copy { pageable } => (None, Some(pageable)),
            };
            let row = (total.site, shape, pageable, total.count, total.time);
            self.run("INSERT INTO work_totals VALUES (?, ?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    /// Kernels of two processes overlap on one GPU only where they took turns on it.
    fn note_turns(&self) -> Result<()> {
        let sql = "SELECT 1 FROM launch_rows l JOIN shapes s ON s.id = l.shape GROUP BY device \
                   HAVING min(process) != max(process)";
        if self.count("processes")? < 2 || self.one::<i64>(sql, ())?.is_none() {
            return Ok(());
        }
        let (mut latest, mut overlap) = (HashMap::<u32, (i64, i64)>::new(), false);
        let sql = "SELECT device, start, start + duration, process FROM launch_rows l JOIN shapes s \
                   ON s.id = l.shape WHERE duration IS NOT NULL ORDER BY start";
        self.each(sql, (), |row| {
            let (device, start, end, process) = <(u32, i64, i64, i64)>::try_from(row)?;
            let last = latest.entry(device).or_insert((end, process));
            overlap |= last.0 > start && last.1 != process;
            *last = (*last).max((end, process));
            Ok(())
        })?;
        if overlap { self.note(super::STRETCHED) } else { Ok(()) }
    }

    /// Keeps the kernel table of the timing run that chose this report's kernels.
    pub fn adopt_timing(&self, kernels: &[Statistics]) -> Result<()> {
        for it in kernels {
            let figures = [it.total, it.mean, it.median, it.minimum, it.maximum, it.deviation];
            self.add_statistics(KERNELS, &(it.name.clone(), (it.count, figures)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn statistics_match_those_of_the_plain_list() {
        let (count, figures) = super::statistics(&[(2, 2), (4, 1), (12, 1)].into());
        assert_eq!((count, figures), (4, [20.0, 5.0, 3.0, 2.0, 12.0, (68.0_f64 / 3.0).sqrt()]));
    }
}

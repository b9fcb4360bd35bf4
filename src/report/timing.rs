//! The statistics of a timing run, computed once when it ends.

use super::Report;
use anyhow::Result;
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

impl Report {
    pub fn summarize_timeline(&mut self) -> Result<()> {
        self.atomically(|report| {
            report.run("DELETE FROM timing_summary", ())?;
            let labels = "SELECT id, text FROM labels";
            report.summarize(
                KERNELS,
                "SELECT shape, duration FROM launch_rows",
                "SELECT s.id, k.mangled FROM shapes s JOIN kernels k ON k.id = s.kernel",
            )?;
            report.summarize(API, "SELECT label, duration FROM api_rows", labels)?;
            report.summarize(COPIES, "SELECT label, duration FROM copy_rows", labels)?;
            report.summarize(COPY_SIZES, "SELECT label, bytes FROM copy_rows", labels)?;
            report.summarize(RANGES, "SELECT label, duration FROM range_rows", labels)?;
            report.summarize(OS_CALLS, "SELECT label, duration FROM os_rows", labels)?;
            report.measure_idle_time()?;
            report.note_turns()?;
            report.attribute_faults()?;
            report.store_info()
        })
    }

    fn summarize(&self, category: &str, samples: &str, names: &str) -> Result<()> {
        let (mut histograms, mut groups): (Vec<(String, Histogram)>, HashMap<String, usize>) =
            Default::default();
        let mut group_of = HashMap::new();
        for (id, name) in self.rows::<(i64, String)>(names, ())? {
            let group = *groups.entry(name.clone()).or_insert(histograms.len());
            histograms.extend((group == histograms.len()).then(|| (name, Histogram::new())));
            group_of.insert(id, group);
        }
        self.each(samples, (), |row| {
            if let (Some(&group), Some(value)) =
                (row.get::<_, Option<i64>>(0)?.and_then(|id| group_of.get(&id)), row.get(1)?)
            {
                *histograms[group].1.entry(value).or_default() += 1;
            }
            Ok(())
        })?;
        for (name, histogram) in histograms.iter().filter(|(_, histogram)| !histogram.is_empty()) {
            self.add_statistics(category, name, statistics(histogram))?;
        }
        Ok(())
    }

    fn add_statistics(&self, category: &str, name: &str, figures: (i64, [f64; 6])) -> Result<()> {
        let (count, [total, mean, median, minimum, maximum, deviation]) = figures;
        let row = (category, name, count, total, mean, median, minimum, maximum, deviation);
        self.run("INSERT INTO timing_summary VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    fn measure_idle_time(&mut self) -> Result<()> {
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

    /// Kernels of two processes overlap on one GPU only where they took turns on it.
    fn note_turns(&self) -> Result<()> {
        let sql = "SELECT 1 FROM launch_rows l JOIN shapes s ON s.id = l.shape GROUP BY device \
                   HAVING min(process) != max(process)";
        if self.count("processes")? < 2 || self.one::<i64>(sql, ())?.is_none() {
            return Ok(());
        }
        let (mut latest, mut overlap) =
            (std::collections::HashMap::<u32, (i64, i64)>::new(), false);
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

    /// Largest total first.
    pub fn timing(&self, category: &str) -> Result<Vec<Statistics>> {
        let sql = "SELECT name, coalesce(100 * total / sum(total) OVER (), 0), count, total, \
                   mean, median, minimum, maximum, deviation FROM timing_summary WHERE category = \
                   ? ORDER BY total DESC, name";
        let read = |(name, share, count, total, mean, median, minimum, maximum, deviation)| {
            Statistics { name, share, count, total, mean, median, minimum, maximum, deviation }
        };
        Ok(self.rows(sql, [category])?.into_iter().map(read).collect())
    }

    /// Keeps the kernel table of the timing run that chose this report's kernels.
    pub fn adopt_timing(&self, kernels: &[Statistics]) -> Result<()> {
        for it in kernels {
            let figures = [it.total, it.mean, it.median, it.minimum, it.maximum, it.deviation];
            self.add_statistics(KERNELS, &it.name, (it.count, figures))?;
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

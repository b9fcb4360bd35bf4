//! What happened over time, for timelines and for the analysis of a traced run.

use super::Report;
use anyhow::Result;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Copy,
    Api,
    /// A driver call that took long, in a run that did not trace them all.
    SlowCall,
    OsCall,
    Range,
    GpuFault,
    Migration,
    CpuFault,
}

impl Category {
    pub const ALL: [Self; 8] = [
        Self::Copy,
        Self::Api,
        Self::SlowCall,
        Self::OsCall,
        Self::Range,
        Self::GpuFault,
        Self::Migration,
        Self::CpuFault,
    ];

    pub fn name(self) -> &'static str {
        ["copy", "api", "api", "osrt", "nvtx", "gpu_fault", "migration", "cpu_fault"][self as usize]
    }

    /// Its table, and the columns for the name's label, device, stream or thread, bytes and
    /// correlation.
    pub(super) fn source(self) -> (&'static str, &'static str) {
        match self {
            Self::Copy => ("copy_rows", "label, duration, device, stream, bytes, correlation"),
            Self::Api => ("api_rows", "label, duration, NULL, thread, NULL, correlation"),
            Self::SlowCall => ("slow_call_rows", "label, duration, NULL, thread, NULL, NULL"),
            Self::OsCall => ("os_rows", "label, duration, NULL, thread, NULL, NULL"),
            Self::Range => ("range_rows", "label, duration, NULL, thread, NULL, NULL"),
            Self::GpuFault => ("gpu_fault_rows", "label, duration, device, 0, NULL, NULL"),
            Self::Migration => ("migration_rows", "direction, duration, NULL, 0, bytes, NULL"),
            Self::CpuFault => ("cpu_fault_rows", "NULL, 0, NULL, 0, NULL, NULL"),
        }
    }
}

pub struct Span {
    pub category: Category,
    pub pid: i64,
    pub name: String,
    pub start: i64,
    pub duration: i64,
    pub device: Option<i64>,
    /// Its stream where it has a device, and else its thread.
    pub track: i64,
    pub bytes: Option<i64>,
    pub correlation: Option<i64>,
}

impl Span {
    pub fn end(&self) -> i64 {
        self.start.saturating_add(self.duration)
    }
}

/// A launch or a copy, in the few bytes that millions of them can be held in.
#[derive(Clone, Copy)]
pub struct Work {
    pub start: i64,
    pub duration: i64,
    pub what: WorkKind,
    pub site: Option<u32>,
    pub process: u16,
    /// Only the low bits.
    pub stream: u16,
    /// Counts the calls of its process.
    pub correlation: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WorkKind {
    /// By its shape.
    Kernel(u32),
    Copy {
        pageable: bool,
    },
}

impl WorkKind {
    fn new(shape: Option<u32>, pageable: Option<bool>) -> Self {
        shape.map_or(Self::Copy { pageable: pageable == Some(true) }, Self::Kernel)
    }
}

impl Work {
    pub fn end(&self) -> i64 {
        self.start.saturating_add(self.duration)
    }
}

/// All work of one kind from one site.
#[derive(Clone, Copy)]
pub struct WorkTotal {
    pub what: WorkKind,
    pub site: Option<u32>,
    pub count: i64,
    pub time: i64,
}

/// A point of a counter track.
#[derive(Clone, Copy)]
pub struct Point {
    pub device: i64,
    pub metric: usize,
    pub start: i64,
    pub duration: i64,
    pub value: f64,
}

impl Report {
    /// By their start, and of equal starts the longest first.
    pub fn each_span(
        &self,
        categories: &[Category],
        mut visit: impl FnMut(Span) -> Result<()>,
    ) -> Result<()> {
        let select = |(index, category): (usize, &Category)| {
            let (table, columns) = category.source();
            format!("SELECT {index}, process, start, {columns} FROM {table}")
        };
        let sql = format!(
            "WITH e (kind, process, start, label, duration, device, track, bytes, correlation) AS \
             ({}) SELECT kind, pid, coalesce(text, 'CPU page fault'), start, duration, device, \
             track, bytes, correlation FROM e JOIN processes p ON p.id = e.process LEFT JOIN \
             labels t ON t.id = e.label ORDER BY start, duration DESC",
            categories.iter().enumerate().map(select).collect::<Vec<_>>().join(" UNION ALL ")
        );
        self.each(&sql, (), |row| {
            let (kind, pid, name, start, duration, device, track, bytes, correlation): (
                u8,
                _,
                _,
                _,
                _,
                _,
                _,
                _,
                _,
            ) = row.try_into()?;
            visit(Span {
                category: categories[usize::from(kind)],
                pid,
                name,
                start,
                duration,
                device,
                track,
                bytes,
                correlation,
            })
        })
    }

    /// When the first thing happened.
    pub fn first_moment(&self) -> Result<i64> {
        self.info.first_moment.map_or_else(|| self.find_first_moment(), Ok)
    }

    pub(super) fn find_first_moment(&self) -> Result<i64> {
        let tables = Category::ALL
            .map(|it| it.source().0)
            .into_iter()
            .chain(["launch_rows", "counter_rows"]);
        let firsts: Vec<String> =
            tables.map(|table| format!("SELECT min(start) AS first FROM {table}")).collect();
        Ok(self
            .one(&format!("SELECT min(first) FROM ({})", firsts.join(" UNION ALL ")), ())?
            .unwrap_or(0))
    }

    /// The launches that have a duration, and the copies, in no order.
    pub fn each_work(&self, mut visit: impl FnMut(Work)) -> Result<()> {
        let sql = "SELECT start, duration, site, process, correlation, shape, NULL, stream FROM launch_rows \
                   WHERE duration IS NOT NULL UNION ALL SELECT start, duration, site, process, \
                   correlation, NULL, pageable, stream FROM copy_rows";
        self.each(sql, (), |row| {
            let (start, duration, site, process, correlation, shape, pageable, stream): (
                _,
                _,
                _,
                _,
                Option<u32>,
                Option<u32>,
                Option<bool>,
                Option<i64>,
            ) = row.try_into()?;
            let what = WorkKind::new(shape, pageable);
            visit(Work {
                start,
                duration,
                what,
                site,
                process,
                stream: stream.unwrap_or(0) as u16,
                correlation: correlation.unwrap_or(0),
            });
            Ok(())
        })
    }

    pub fn work_totals(&self) -> Result<Vec<WorkTotal>> {
        let sql = "SELECT site, shape, pageable, count, time FROM work_totals";
        let stored = self.all(sql, (), |row| {
            let (site, shape, pageable, count, time) = row.try_into()?;
            Ok(WorkTotal { what: WorkKind::new(shape, pageable), site, count, time })
        })?;
        if !stored.is_empty() && self.filtered.is_none() {
            return Ok(stored);
        }
        let mut totals = BTreeMap::new();
        self.each_work(|Work { what, site, duration, .. }| {
            let total =
                totals.entry((what, site)).or_insert(WorkTotal { what, site, count: 0, time: 0 });
            total.count += 1;
            total.time = total.time.saturating_add(duration);
        })?;
        Ok(totals.into_values().collect())
    }

    /// When gpucount held the program up, as starts and ends in order, with no two overlapping.
    pub fn disturbances(&self) -> Result<Vec<(i64, i64)>> {
        let mut merged: Vec<(i64, i64)> = Vec::new();
        for (start, duration) in
            self.rows::<(i64, i64)>("SELECT start, duration FROM disturbances ORDER BY start", ())?
        {
            match merged.last_mut().filter(|last| last.1 >= start) {
                Some(last) => last.1 = last.1.max(start.saturating_add(duration)),
                None => merged.push((start, start.saturating_add(duration))),
            }
        }
        Ok(merged)
    }

    /// By device, metric and time.
    pub fn counter_points(&self) -> Result<Vec<Point>> {
        self.all(
            "SELECT device, metric, start, duration, value FROM counter_rows WHERE value IS NOT \
             NULL ORDER BY 1, 2, 3",
            (),
            |row| {
                let (device, metric, start, duration, value): (_, u32, _, _, _) = row.try_into()?;
                Ok(Point { device, metric: metric as usize, start, duration, value })
            },
        )
    }
}

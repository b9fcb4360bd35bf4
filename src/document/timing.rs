//! The tables of a timing run.

use super::Document;
use crate::names::{self, labels};
use crate::numbers::{Number, quantity};
use crate::trace::Axis;
use anyhow::Result;
use serde::Serialize;
use std::collections::HashMap;

pub use crate::store::timing::{API, COPIES, COPY_SIZES, KERNELS, OS_CALLS, RANGES, Statistics};
pub use crate::store::unified::{Share, UnifiedMemory};

/// The category, title and unit of each table besides that of the kernels.
const TABLES: [(&str, &str, &str); 5] = [
    (API, "CUDA API calls", "ns"),
    (COPIES, "Copies and memsets by time", "ns"),
    (COPY_SIZES, "Copies and memsets by size", "byte"),
    (RANGES, "NVTX ranges, by the host's time with that of nested ranges", "ns"),
    (OS_CALLS, "OS runtime calls", "ns"),
];

#[derive(Serialize)]
pub struct Table {
    pub category: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub statistics: Statistics,
    #[serde(flatten)]
    detail: Option<Detail>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Detail {
    Kernel { kernel: String, label: String },
    Range { gpu_time: Number, own_gpu_time: Number },
}

impl Row {
    pub fn name(&self) -> &str {
        match &self.detail {
            Some(Detail::Kernel { label, .. }) => label,
            _ => &self.statistics.name,
        }
    }
}

impl Document<'_> {
    /// The kernels of a run without counters, with the most time first.
    pub fn timed_kernels(&self) -> Result<Vec<Row>> {
        let kernels = self.trace.report.timing(KERNELS)?;
        let labels = labels::labels(&Vec::from_iter(kernels.iter().map(|it| it.name.as_str())));
        let row = |(statistics, label): (Statistics, String)| {
            let label = self.choices.names.map_or(label, |base| base.of(&statistics.name));
            let kernel = names::function(&statistics.name);
            Row { statistics, detail: Some(Detail::Kernel { kernel, label }) }
        };
        Ok(kernels.into_iter().zip(labels).map(row).collect())
    }

    /// The kernels come first.
    pub fn timing_tables(&self) -> Result<Vec<Table>> {
        let (report, info) = (self.trace.report, self.trace.info);
        let title = if info.is_whole() {
            "Kernels"
        } else {
            "Kernels, with shares of the selected launches"
        };
        let mut tables =
            vec![Table { category: KERNELS, title, unit: "ns", rows: self.timed_kernels()? }];
        let ranges = self.program.iter().flat_map(|program| program.list(Axis::Range));
        let launched: HashMap<String, [f64; 2]> =
            ranges.map(|it| (it.name, [it.inclusive.all.time, it.own.all.time])).collect();
        for (category, title, unit) in TABLES {
            let row = |statistics: Statistics| {
                let times = launched.get(&statistics.name).copied().unwrap_or_default();
                let [gpu_time, own_gpu_time] = times.map(|time| Number(time.round()));
                let has_gpu_time = category == RANGES && self.program.is_some();
                let detail = has_gpu_time.then_some(Detail::Range { gpu_time, own_gpu_time });
                Row { statistics, detail }
            };
            if category != OS_CALLS || info.trace.osrt {
                let rows = report.timing(category)?.into_iter().map(row).collect();
                tables.push(Table { category, title, unit, rows });
            }
        }
        Ok(tables)
    }

    pub fn unified_memory(&self) -> Result<UnifiedMemory> {
        self.trace.report.unified_memory()
    }

    pub fn idle_sentence(&self) -> Option<String> {
        let info = self.trace.info;
        let (idle, span) = (info.gpu_idle() as f64, info.gpu_span as f64);
        let [share, idle, span] = [(100.0 * idle / span, "%"), (idle, "ns"), (span, "ns")]
            .map(|(number, unit)| quantity(number, unit));
        (info.gpu_span > 0).then(|| {
            format!(
                "The GPU sat idle for {idle} ({share}) of the {span} between its first and last \
                 work."
            )
        })
    }

    /// The command that collects counters for the first kernel of the tables.
    pub fn top_kernel_command(&self, tables: &[Table]) -> Option<String> {
        let top = tables.first()?.rows.first()?;
        Some(self.commands.about_traced(&top.statistics.name, top.name(), &["--set", "detailed"]))
    }
}

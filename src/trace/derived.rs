//! Saves a report with the rows of its sections that are no plain metrics, for the SQL views.

use super::Trace;
use super::values::{Reading, UNDEFINED};
use crate::store::{Derived, Report, ReportWriter};
use anyhow::Result;
use std::path::Path;

fn derive(report: &Report, add: &mut dyn FnMut(Derived) -> Result<()>) -> Result<()> {
    if report.measured_count()? == 0 {
        return Ok(());
    }
    let trace = Trace::new(report)?;
    let names = trace.layout.keys().into_iter().filter(|key| trace.metric_index(key).is_none());
    let rows = Vec::from_iter(names.map(|name| (name, trace.unit(name))));
    trace.each_measured(|launch| {
        let values = trace.values(&launch);
        for &(name, unit) in &rows {
            let (number, text) = match values.get(name).reading {
                Reading::Number(number) => (Some(number), None),
                Reading::Text(text) => (None, Some(text)),
                Reading::Missing(reason) if reason == UNDEFINED => (None, None),
                Reading::Missing(_) => continue,
            };
            add(Derived { launch: launch.id, name, unit, number, text })?;
        }
        Ok(())
    })
}

pub fn save(report: &mut ReportWriter, path: &Path, force: bool) -> Result<()> {
    report.set_derived(derive)?;
    report.save(path, force)
}

//! The report as JSON, written an entry at a time.

use super::options::{Options, Page};
use crate::document::{Document, Program, Subject, overview, sampling, shapes};
use crate::numbers::Number;
use crate::trace::Axis;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::Write;

const FORMAT: u32 = 1;

/// The one object that the output is, after its first key.
struct Object<'a> {
    out: &'a mut dyn Write,
    /// What comes before the next item of a list.
    separator: &'static str,
}

impl Object<'_> {
    fn value(&mut self, before: &str, value: &impl Serialize) -> Result<()> {
        self.out.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(&mut *self.out, value).map_err(std::io::Error::from)?)
    }

    fn field(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.value(&format!(",\n\"{key}\":"), value)
    }

    /// `fill` calls `item`.
    fn list(&mut self, key: &str, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        write!(self.out, ",\n\"{key}\":[")?;
        self.separator = "\n";
        fill(self)?;
        Ok(write!(self.out, "]")?)
    }

    fn item(&mut self, value: &impl Serialize) -> Result<()> {
        let before = std::mem::replace(&mut self.separator, ",\n");
        self.value(before, value)
    }

    fn items(&mut self, key: &str, mut all: impl Iterator<Item: Serialize>) -> Result<()> {
        self.list(key, |list| all.try_for_each(|item| list.item(&item)))
    }
}

fn attribution(document: &Document, program: &Program, object: &mut Object) -> Result<()> {
    let (keys, shapes) = (sampling::keys(document.trace), shapes::totals(program));
    object.field("steady_gpu_time", &Number(program.total.steady.time.round()))?;
    // A timing run's `ranges` are the table of the host's times.
    let has_list = |&axis: &Axis| axis != Axis::Range || document.run.counters.is_some();
    for axis in Axis::ALL.into_iter().filter(has_list) {
        let nodes = program.list(axis);
        let entries = nodes.iter().map(|node| document.listed(axis, node, &keys, &shapes));
        object.items(&format!("{}s", axis.name()), entries)?;
    }
    let roots = Axis::ALL.map(|axis| (axis.name(), program.tree(axis)));
    let trees = roots.iter().map(|(axis, root)| (axis, document.branch(root).children));
    object.field("trees", &BTreeMap::from_iter(trees))?;
    let rest = roots.iter().map(|(axis, root)| (axis, Number(root.own.all.time.round())));
    object.field("unattributed", &BTreeMap::from_iter(rest))
}

fn timing(document: &Document, object: &mut Object) -> Result<()> {
    let info = document.trace.info;
    for table in document.timing_tables()? {
        object.items(table.category, table.rows.iter())?;
    }
    object.field("unified_memory", &document.unified_memory()?)?;
    object.field("gpu_span", &info.gpu_span)?;
    object.field("gpu_idle", &info.gpu_idle())?;
    object.field("dropped_records", &info.lost_records)
}

fn counters(document: &Document, options: &Options, object: &mut Object) -> Result<()> {
    let (trace, overview) = (document.trace, document.overview());
    let kernels = || {
        anyhow::Ok(document.kernels()?.iter().map(|total| document.entry(Subject::Kernel(total))))
    };
    if overview.is_some() || !document.findings.is_empty() {
        object.items("findings", document.findings.iter())?;
    }
    if let Some(program) = overview {
        object.field("combined_gain", &document.conclusion.combined_gain)?;
        object.items("phases", program.phases.iter())?;
        object.items("ranks", document.ranks.iter())?;
        object.field("parts", &program.parts())?;
        object.field("steady", &overview::steady(program))?;
    }
    if document.program.is_some() {
        object.field("sampling", &sampling::coverage(trace)?)?;
    }
    if document.program.is_some() || options.per_kernel == Some(true) {
        object.items("kernels", kernels()?)?;
    }
    if options.page == Page::Source {
        object.list("source", |list| document.sources()?.try_for_each(|it| list.item(&it?)))?;
    }
    if trace.pools_launches() {
        return object.items("launches", kernels()?);
    }
    if let Some(function) = &document.function {
        return object.items("launches", [document.entry(Subject::Launch(function))].iter());
    }
    object.list("launches", |list| {
        let add = |launch| list.item(&document.entry(Subject::Launch(&launch)));
        // An overview is about kernels, and lists only the launches that it replayed.
        match overview.is_some() && options.per_kernel != Some(false) {
            true => trace.each_measured(add),
            false => trace.each_launch(add),
        }
    })
}

pub fn write(document: &Document, options: &Options, out: &mut dyn Write) -> Result<()> {
    if options.brief {
        return Ok(writeln!(out, "{}", serde_json::to_string(&document.brief()?)?)?);
    }
    let run = serde_json::to_string(&document.run)?;
    write!(out, "{{\"format\":{FORMAT},{}", &run[1..run.len() - 1])?;
    let mut object = Object { out, separator: "" };
    match document.run.counters {
        Some(_) => counters(document, options, &mut object)?,
        None => timing(document, &mut object)?,
    }
    if let Some(program) = &document.program {
        attribution(document, program, &mut object)?;
    }
    Ok(writeln!(out, "}}")?)
}

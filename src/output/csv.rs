//! CSV in the layouts that existing scripts parse: every field quoted, every value in base units.

use super::options::{Options, Page};

use crate::document::{Document, Program, sampling};
use crate::journal::MEASURES;
use crate::names::NameBase;
use crate::numbers::{self, MISSING, dimensions};
use crate::text::plain;
use crate::trace::values::{Reading, Values};
use crate::trace::{Axis, Device, Launch, Trace};
use anyhow::Result;
use std::collections::HashMap;
use std::io::Write;

pub const LAUNCH_COLUMNS: [&str; 11] = [
    "ID",
    "Process ID",
    "Process Name",
    "Host Name",
    "Kernel Name",
    "Context",
    "Stream",
    "Block Size",
    "Grid Size",
    "Device",
    "CC",
];

/// A spreadsheet runs a cell that starts like a formula, so such a text gets a leading apostrophe.
pub fn inert(text: &str) -> String {
    let text = plain(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

struct Sheet<'a> {
    document: &'a Document<'a>,
    trace: &'a Trace<'a>,
    options: &'a Options,
    writer: csv::Writer<&'a mut dyn Write>,
    names: HashMap<i64, String>,
}

/// As `inert`, for a cell that may also be a number.
pub fn cell(text: &str) -> String {
    if text.replace(',', "").parse::<f64>().is_ok() { text.into() } else { inert(text) }
}

/// The cells under `LAUNCH_COLUMNS`, which are not yet inert.
pub fn launch_cells(trace: &Trace, launch: &Launch, name: String) -> [String; 11] {
    let Launch { process, facts, .. } = launch;
    let capability = trace.devices.get(&facts.shape.device).and_then(Device::compute_capability);
    [
        launch.id.to_string(),
        process.pid.to_string(),
        process.name.clone(),
        process.host.clone(),
        name,
        facts.context.to_string(),
        facts.stream.to_string(),
        dimensions(facts.shape.block),
        dimensions(facts.shape.grid),
        facts.shape.device.to_string(),
        capability.map_or(MISSING.into(), |(major, minor)| format!("{major}.{minor}")),
    ]
}

pub fn writer<Out: Write>(out: Out) -> csv::Writer<Out> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).flexible(true).from_writer(out)
}

pub fn write<'a>(
    document: &'a Document,
    options: &'a Options,
    out: &'a mut dyn Write,
) -> Result<()> {
    let (trace, program) = (document.trace, document.program.as_ref());
    let mut sheet = Sheet { document, trace, options, writer: writer(out), names: HashMap::new() };
    match (options.page, program, options.group_by) {
        (_, Some(program), _) if options.by_shape => sheet.shapes(program),
        (_, Some(program), Some(axis)) => sheet.attribution(program, axis),
        _ if trace.info.mode.is_none() => sheet.timing(),
        (Page::Source, ..) => sheet.source(),
        _ => sheet.counters(program),
    }?;
    Ok(sheet.writer.flush()?)
}

impl Sheet<'_> {
    fn row<S: AsRef<[u8]>>(&mut self, cells: impl IntoIterator<Item = S>) -> Result<()> {
        self.writer.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            kind => anyhow::anyhow!("a CSV row is malformed: {kind:?}"),
        })
    }

    fn number(&self, number: f64) -> String {
        if self.options.separators {
            numbers::separated(&numbers::exact(number))
        } else {
            numbers::exact(number)
        }
    }

    fn shapes(&mut self, program: &Program) -> Result<()> {
        let totals = crate::document::shapes::required(program)?;
        self.row([
            "Operator",
            "Inputs",
            "Calls",
            "Time",
            "Least Time",
            "FLOPs",
            "Bytes",
            "DRAM Bytes",
        ])?;
        for it in totals {
            let figures = [
                Some(it.count as f64),
                Some(it.time),
                it.least_time,
                it.flops,
                it.bytes,
                it.dram_bytes,
            ];
            let cells = figures.map(|it| it.map_or(MISSING.into(), |number| self.number(number)));
            self.row([inert(&it.operator), inert(&it.text)].into_iter().chain(cells))?;
        }
        Ok(())
    }

    fn attribution(&mut self, program: &Program, axis: Axis) -> Result<()> {
        let keys = sampling::keys(self.trace);
        let fixed = ["Name", "Launches", "Own Time", "Inclusive Time"];
        self.row(fixed.iter().chain(&keys).map(|name| inert(name)))?;
        for node in program.list(axis) {
            let values = node.listed(axis).totals(self.trace);
            let figures =
                [node.listed(axis).all.count as f64, node.own.all.time, node.inclusive.all.time]
                    .map(Some);
            let figures =
                figures.into_iter().chain(keys.iter().map(|key| values.get(key).number()));
            let cells: Vec<_> =
                figures.map(|it| it.map_or(MISSING.into(), |number| self.number(number))).collect();
            self.row([inert(&node.name)].into_iter().chain(cells))?;
        }
        Ok(())
    }

    fn counters(&mut self, program: Option<&Program>) -> Result<()> {
        let trace = self.trace;
        let grouped = trace.pools_launches()
            || self.options.per_kernel.unwrap_or(self.document.overview().is_some());
        let extra = if grouped || program.is_some() { &["Launches", "Estimate"][..] } else { &[] };
        let fixed = LAUNCH_COLUMNS.iter().chain(extra).map(|&name| name.to_owned());
        if self.options.page == Page::Raw {
            let keys = trace.layout.keys();
            self.row(fixed.clone().chain(keys.iter().map(|key| inert(key))))?;
            self.row(
                fixed.map(|_| String::new()).chain(keys.iter().map(|key| inert(trace.unit(key)))),
            )?;
        } else {
            self.row(fixed.chain(
                ["Section Name", "Metric Name", "Metric Unit", "Metric Value"].map(String::from),
            ))?;
        }
        if program.is_some() {
            if !grouped {
                return trace.each_launch(|it| {
                    self.launch(&it, &["1".into(), "yes".into()], &trace.values(&it))
                });
            }
            let mut firsts = HashMap::new();
            trace.each_row(|it| {
                firsts.entry(it.kernel.mangled.clone()).or_insert(it);
                Ok(())
            })?;
            return self.document.kernels()?.iter().try_for_each(|it| {
                self.launch(
                    &firsts[&it.kernel.mangled],
                    &[it.count.to_string(), "yes".into()],
                    &it.values(trace),
                )
            });
        }
        if !grouped {
            return trace.each_launch(|launch| self.launch(&launch, &[], &trace.values(&launch)));
        }
        self.document.kernels()?.iter().flat_map(|total| &total.group).try_for_each(|group| {
            let estimate = if group.mixed {
                "mixed"
            } else if trace.pools_launches() {
                "yes"
            } else if trace.is_partial(group) {
                "partial"
            } else {
                "no"
            };
            self.launch(
                &group.first,
                &[group.count.to_string(), estimate.into()],
                &trace.group_values(group),
            )
        })
    }

    fn launch(&mut self, launch: &Launch, extra: &[String], values: &Values) -> Result<()> {
        let (trace, kernel, base) =
            (self.trace, &launch.kernel, self.options.choices.names.unwrap_or(NameBase::Demangled));
        let name = self.names.entry(kernel.id).or_insert_with(|| base.of(&kernel.mangled)).clone();
        let mut fixed = launch_cells(trace, launch, name).map(|cell| inert(&cell)).to_vec();
        fixed.extend_from_slice(extra);
        let cell = |sheet: &Self, key: &str| match values.get(key).reading {
            Reading::Number(number) => sheet.number(number),
            Reading::Text(text) => inert(&text),
            Reading::Missing(_) => MISSING.into(),
        };
        let layout = &trace.layout;
        if self.options.page == Page::Raw {
            fixed.extend(layout.keys().iter().map(|key| cell(self, key)));
            return self.row(fixed);
        }
        for (section, row) in layout
            .sections
            .iter()
            .flat_map(|section| section.rows.iter().map(move |row| (section, row)))
            .filter(|(_, row)| trace.applies(launch, &row.key))
        {
            let own = [
                inert(&section.id),
                inert(&row.key),
                inert(trace.unit(&row.key)),
                cell(self, &row.key),
            ];
            self.row(fixed.iter().chain(&own))?;
        }
        Ok(())
    }

    fn timing(&mut self) -> Result<()> {
        self.row([
            "Category",
            "Name",
            "Unit",
            "Share (%)",
            "Count",
            "Total",
            "Mean",
            "Median",
            "Minimum",
            "Maximum",
            "Deviation",
        ])?;
        let tables = self.document.timing_tables()?;
        for (table, row) in tables.iter().flat_map(|it| it.rows.iter().map(move |row| (it, row))) {
            let it = &row.statistics;
            let figures = [
                it.share,
                it.count as f64,
                it.total,
                it.mean,
                it.median,
                it.minimum,
                it.maximum,
                it.deviation,
            ]
            .map(|number| self.number(number));
            self.row(
                [table.category.into(), inert(row.name()), table.unit.into()]
                    .into_iter()
                    .chain(figures),
            )?;
        }
        Ok(())
    }

    fn source(&mut self) -> Result<()> {
        let sources = self.document.sources()?.collect::<Result<Vec<_>>>()?;
        let names = ["caused"].into_iter().chain(MEASURES.map(|it| it.0));
        let extra: Vec<&str> =
            names.filter(|name| sources.iter().any(|it| it.total.get(name).is_some())).collect();
        let fixed = [
            "Kernel Name",
            "File",
            "Line",
            "Offset",
            "Function",
            "Source",
            "Samples",
            "Instructions Executed",
            "Leading Stall",
        ];
        self.row(fixed.iter().chain(&extra))?;
        for source in sources {
            let text = |text: &Option<String>| text.clone().unwrap_or_default();
            let lines = source.lines.iter().filter(|_| source.instructions.is_empty());
            let lines = lines.map(|it| {
                (
                    [
                        it.file.clone(),
                        it.line.to_string(),
                        String::new(),
                        String::new(),
                        text(&it.text),
                    ],
                    &it.counts,
                )
            });
            let code = source.instructions.iter().map(|it| {
                let line = text(&it.line.map(|line| line.to_string()));
                (
                    [
                        text(&it.file),
                        line,
                        it.offset.to_string(),
                        it.function.clone(),
                        text(&it.disassembly),
                    ],
                    &it.counts,
                )
            });
            for (place, counts) in lines.chain(code) {
                let figure = |name: &&str| {
                    counts.get(name).map_or(MISSING.into(), |it| self.number(it as f64))
                };
                let texts = [&source.label].into_iter().chain(&place).map(|text| inert(text));
                let stall = inert(counts.leading_stall().unwrap_or_default());
                let cells = texts
                    .chain(["samples", "executed"].iter().map(figure))
                    .chain([stall])
                    .chain(extra.iter().map(figure));
                self.row(cells.collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }
}

//! The details page and the raw page, as text and CSV.

use super::{Rows, Section};
use crate::catalog::layout::REQUESTED;
use crate::cli::dialect::flags::Translated;
use crate::cli::dialect::{columns, write_csv};
use crate::document::{Document, Subject};
use crate::names::NameBase;
use crate::numbers::{self, MISSING};
use crate::output::csv::{LAUNCH_COLUMNS, launch_cells};
use crate::output::table::{Printer, Style, Tone};
use crate::output::{self, Options, Page};
use crate::trace::values::{Reading, Values};
use crate::trace::{Launch, Trace};
use anyhow::Result;
use std::io::Write;

const REQUESTED_TITLE: &str = "Command line profiler metrics";

pub struct Pages<'a> {
    pub document: &'a Document<'a>,
    pub trace: &'a Trace<'a>,
    pub options: &'a Options,
    pub sections: &'a [Section],
    pub asked: &'a Translated,
    pub scaled: bool,
}

/// A unit that suits a number, and what to divide by for it.
fn scale(number: f64, unit: &str) -> (&str, f64) {
    let units: &[&str] = match unit {
        "ns" => &["ns", "us", "ms", "s"],
        "byte" => &["byte", "Kbyte", "Mbyte", "Gbyte", "Tbyte"],
        "byte/s" => &["byte/s", "Kbyte/s", "Mbyte/s", "Gbyte/s", "Tbyte/s"],
        "cycle/s" => &["hz", "Khz", "Mhz", "Ghz"],
        _ => return (unit, 1.0),
    };
    let step = ((number.abs().log10() / 3.0) as usize).min(units.len() - 1);
    (units[step], 1000_f64.powi(step as i32))
}

/// A title, its rows, and its further tables with their titles.
type Part<'a> = (&'a str, Rows, &'a [(String, Rows)]);

impl Pages<'_> {
    /// The titles and rows of the page. The raw page has one part, in alphabetical order.
    fn parts(&self) -> Vec<Part<'_>> {
        let layout = &self.trace.layout;
        let known = |id: &str| self.sections.iter().find(|it| it.id == id);
        let own = |key: &String| (key.clone(), key.clone());
        if self.options.page == Page::Raw {
            let rows = layout.sections.iter().flat_map(|it| {
                it.rows.iter().filter(move |row| it.id == REQUESTED || row.key.contains("__"))
            });
            let keys = std::collections::BTreeSet::from_iter(rows.map(|row| &row.key));
            return vec![("", keys.into_iter().map(own).collect(), &[])];
        }
        let more = Vec::from_iter(
            layout.sections.iter().filter_map(|it| known(&it.id)).flat_map(|it| &it.more),
        );
        let mut parts = Vec::new();
        for section in &layout.sections {
            let rows = section.rows.iter();
            let (title, mut rows, tables): (&str, Rows, &[_]) = match known(&section.id) {
                Some(it) => (&it.title, [&it.rows[..], &it.more].concat(), &it.tables),
                None if section.id == REQUESTED => {
                    let asked = rows.filter(|row| more.iter().all(|it| it.1 != row.key));
                    (REQUESTED_TITLE, asked.map(|row| own(&row.key)).collect(), &[])
                }
                None => (
                    &section.title,
                    rows.map(|row| (row.label.clone(), row.key.clone())).collect(),
                    &[],
                ),
            };
            if self.asked.has("names") {
                rows = rows.iter().map(|row| own(&row.1)).collect();
            }
            parts.extend((!rows.is_empty()).then_some((title, rows, tables)));
        }
        parts
    }

    fn each(&self, mut visit: impl FnMut(&Launch, &Values) -> Result<()>) -> Result<()> {
        let trace = self.trace;
        match trace.pools_launches()
            || self.options.per_kernel == Some(true) && !trace.info.samples()
        {
            true => {
                trace.groups()?.iter().try_for_each(|it| visit(&it.first, &trace.group_values(it)))
            }
            false => trace.each_launch(|it| visit(&it, &trace.values(&it))),
        }
    }

    /// The unit and the value. `like` is the number that chooses the unit, where it is not the
    /// value.
    fn cells(&self, values: &Values, key: &str, like: Option<f64>) -> [String; 2] {
        let value = values.get(key);
        let (unit, divisor) = match like.or(value.number()).filter(|_| self.scaled) {
            Some(number) => scale(number, self.trace.unit(key)),
            None => (self.trace.unit(key), 1.0),
        };
        let text = match value.reading {
            Reading::Number(number) => {
                let is_whole = unit == "ns" || number.fract() == 0.0 && divisor == 1.0;
                let digits = match self.options.format {
                    _ if is_whole && !self.asked.has("fractions") => 0,
                    output::Format::Csv => 6,
                    _ => 2,
                };
                let text = format!("{:.digits$}", number / divisor);
                if self.options.separators { numbers::separated(&text) } else { text }
            }
            Reading::Text(text) => text,
            Reading::Missing(_) => MISSING.into(),
        };
        [unit.into(), text]
    }

    fn name(&self, launch: &Launch) -> String {
        self.options.choices.names.unwrap_or(NameBase::Demangled).of(&launch.kernel.mangled)
    }

    pub fn csv(&self, out: &mut dyn Write) -> Result<()> {
        let (parts, fixed) = (self.parts(), LAUNCH_COLUMNS.map(String::from));
        let first = |launch: &Launch| launch_cells(self.trace, launch, self.name(launch));
        if self.options.page != Page::Raw {
            let last =
                ["Section Name", "Metric Name", "Metric Unit", "Metric Value"].map(String::from);
            write_csv(out, [[&fixed[..], &last].concat()])?;
            return self.each(|launch, values| {
                let first = first(launch);
                let rows = parts
                    .iter()
                    .flat_map(|(title, rows, _)| rows.iter().map(move |row| (*title, row)));
                let row = |(title, (label, key)): (&str, &(String, String))| {
                    [&first[..], &[title.into(), label.clone()], &self.cells(values, key, None)]
                        .concat()
                };
                write_csv(out, rows.filter(|it| self.trace.applies(launch, &it.1.1)).map(row))
            });
        }
        let keys = Vec::from_iter(parts.iter().flat_map(|it| &it.1).map(|row| &row.1));
        // A column has one unit, which suits its largest value.
        let mut largest = vec![0.0_f64; keys.len()];
        self.each(|_, values| {
            keys.iter()
                .zip(&mut largest)
                .for_each(|(key, it)| *it = it.max(values.get(key).number().unwrap_or(0.0)));
            Ok(())
        })?;
        let unit = |(key, &like): (&&String, &f64)| {
            if self.scaled { scale(like, self.trace.unit(key)).0 } else { self.trace.unit(key) }
                .to_owned()
        };
        let units = fixed.iter().map(|_| String::new()).chain(keys.iter().zip(&largest).map(unit));
        write_csv(
            out,
            [fixed.iter().chain(keys.iter().copied()).cloned().collect(), units.collect()],
        )?;
        self.each(|launch, values| {
            let cells = keys
                .iter()
                .zip(&largest)
                .map(|(key, &like)| self.cells(values, key, Some(like))[1].clone());
            write_csv(out, [first(launch).into_iter().chain(cells).collect()])
        })
    }

    fn table(
        &self,
        (launch, values): (&Launch, &Values),
        rows: &Rows,
        printer: &mut Printer,
    ) -> Result<()> {
        let row = |(label, key): &(String, String)| {
            [&[label.clone()][..], &self.cells(values, key, None)].concat()
        };
        let rows = rows.iter().filter(|it| self.trace.applies(launch, &it.1)).map(row);
        let heading = ["Metric Name", "Metric Unit", "Metric Value"].map(String::from).to_vec();
        let mut rows = Vec::from_iter([heading].into_iter().chain(rows));
        let rule = Vec::from_iter(
            (0..3).map(|it| "-".repeat(rows.iter().map(|row| row[it].len()).max().unwrap_or(0))),
        );
        [rows.len(), 1, 0].into_iter().for_each(|at| rows.insert(at, rule.clone()));
        columns(&rows, |column| column > 0, " ")
            .iter()
            .try_for_each(|it| printer.line(Tone::Plain, &format!("    {it}")))?;
        Ok(printer.blank()?)
    }

    pub fn text(&self, out: &mut dyn Write) -> Result<()> {
        let (parts, mut process) = (self.parts(), None);
        let printer = &mut Printer { out, style: Style::default() };
        self.each(|launch, values| {
            let [_, pid, program, host, name, context, stream, block, grid, device, chip] =
                launch_cells(self.trace, launch, self.name(launch));
            if process.replace(launch.process.pid) != Some(launch.process.pid) {
                printer.line(Tone::Plain, &format!("[{pid}] {program}@{host}"))?;
            }
            let heading = format!(
                "  {name} {grid}x{block}, Context {context}, Stream {stream}, Device {device}, CC \
                 {chip}"
            );
            printer.line(Tone::Plain, &heading)?;
            for (title, rows, tables) in &parts {
                if !title.is_empty() {
                    printer.line(Tone::Plain, &format!("    Section: {title}"))?;
                }
                self.table((launch, values), rows, printer)?;
                for (name, rows) in tables.iter().filter(|_| self.asked.has("tables")) {
                    printer.line(Tone::Plain, &format!("    Table Name : {name}"))?;
                    self.table((launch, values), rows, printer)?;
                }
            }
            let cautions = launch.cautions.iter().map(|text| format!("WRN   {text}."));
            let found = self.document.findings_of(Subject::Launch(launch), values).into_iter();
            for text in cautions
                .chain(found.map(|it| format!("OPT   {}. {}", it.headline(), it.explanation())))
            {
                printer.paragraph(Tone::Plain, 4, &text)?;
                printer.blank()?;
            }
            Ok(())
        })?;
        Ok(self
            .document
            .run
            .notes
            .iter()
            .try_for_each(|it| printer.line(Tone::Plain, &format!("==WARNING== {it}")))?)
    }
}

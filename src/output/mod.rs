//! Shows a report, one file for each format.

mod csv;
pub mod diff;
mod html;
mod json;
pub mod labels;
pub mod numbers;
mod perfetto;
pub mod plan;
mod source;
pub mod table;
mod text;
mod timing;

use crate::catalog::layout::{self, Body, Layout, Rule, placeholders};
use crate::failure::usage;
use crate::names::NameBase;
use crate::plan::Plan;
use crate::report::Report;
use crate::report::values::Values;
use crate::report::view::{Kernel, View};
use anyhow::Result;
use serde::Serialize;
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
    Html,
    Perfetto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Page {
    #[default]
    Details,
    Raw,
    Source,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Format,
    pub page: Page,
    /// `None` summarises text output where there are many launches.
    pub per_kernel: Option<bool>,
    /// `None` shows labels as text, and whole signatures in CSV.
    pub names: Option<NameBase>,
    pub base_units: bool,
    pub separators: bool,
    pub no_findings: bool,
    pub sass: bool,
    pub source_folders: Vec<PathBuf>,
    pub style: table::Style,
    /// Where the report is saved, for the command that would finish it.
    pub path: Option<PathBuf>,
}

impl Options {
    fn name_of(&self, kernel: &Kernel) -> String {
        self.names.map_or_else(|| kernel.label.clone(), |base| base.of(&kernel.mangled))
    }
}

pub fn write(report: &Report, options: &Options, out: &mut dyn Write) -> Result<()> {
    let view = View::new(report)?;
    match options.format {
        Format::Text if report.info.mode.is_none() => timing::write(&view, options, out),
        Format::Text => text::write(&view, options, out),
        Format::Csv => csv::write(&view, options, out),
        Format::Json => json::write(&view, options, out),
        Format::Html => html::write(&view, options, out),
        Format::Perfetto => perfetto::write(&view, out),
    }?;
    Ok(out.flush()?)
}

/// The text with every character that a terminal would act on, rather than show, spelt out.
pub fn plain(text: &str) -> String {
    let reorders = |it: char| matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell = |it: char| {
        if it.is_control() || reorders(it) { it.escape_default().collect() } else { it.to_string() }
    };
    text.replace('\t', " ").chars().map(spell).collect()
}

/// At most `most` characters, with the middle left out.
pub fn clip(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most.max(4) {
        return text.into();
    }
    let tail = (most.max(4) - 3) / 3;
    text.chars()
        .take(most.max(4) - 3 - tail)
        .chain("...".chars())
        .chain(text.chars().skip(length - tail))
        .collect()
}

/// Says something on standard error.
pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "gpucount: {}", plain(text));
}

/// A command line that a shell reads back as these words.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words
        .into_iter()
        .map(|word| shlex::try_quote(word).unwrap_or_default())
        .collect::<Vec<_>>()
        .join(" ")
}

/// A warning for each requested name that will read `n/a`; with `strict`, an error instead.
pub fn unavailable(plan: &Plan, layout: &Layout, strict: bool) -> Result<Vec<String>> {
    let requested = layout
        .sections
        .iter()
        .filter(|section| section.id == layout::REQUESTED)
        .flat_map(|section| &section.rows);
    let absent = requested.filter_map(|row| match &layout.definitions.get(&row.key)?.body {
        Body::Absent(reason) if reason.contains(&row.key) => Some(reason.clone()),
        Body::Absent(reason) => Some(format!("{}: {reason}", row.key)),
        _ => None,
    });
    // A pattern that only our own values match is no mistake.
    let shown =
        |item: &String| !item.starts_with("regex:") || layout.keys().contains(&item.as_str());
    let warnings: Vec<String> = plan
        .unavailable
        .iter()
        .filter(|(item, _)| shown(item))
        .map(|(_, reason)| reason.clone())
        .chain(absent)
        .collect();
    match warnings.is_empty() || !strict {
        true => Ok(warnings),
        false => {
            Err(usage(format!("{} (without --strict it would read n/a)", warnings.join("; "))))
        }
    }
}

#[derive(Serialize)]
struct Finding {
    id: String,
    title: String,
    weight: f64,
    evidence: String,
    advice: String,
}

fn findings(view: &View, values: &Values, options: &Options) -> Vec<Finding> {
    let fill = |text: &str| -> String {
        let quote = |name: &str| {
            numbers::phrase(
                &values.get(&name.to_lowercase()).reading,
                view.unit(&name.to_lowercase()),
            )
        };
        placeholders(text)
            .flat_map(|(plain, name)| [plain.to_owned(), name.map(quote).unwrap_or_default()])
            .collect()
    };
    let finding = |(rule, weight): (&Rule, f64)| Finding {
        id: rule.id.clone(),
        title: rule.title.clone(),
        weight,
        evidence: fill(&rule.evidence),
        advice: fill(&rule.advice),
    };
    if options.no_findings {
        Vec::new()
    } else {
        values.findings().into_iter().map(finding).collect()
    }
}

/// The command that collects what the report lacks, if there is any such thing.
fn finishing_command(report: &Report, options: &Options) -> Result<Option<String>> {
    use crate::journal::Mode;
    let passes = report.pass_summaries()?;
    let Some(path) = options.path.as_ref().filter(|_| passes.iter().any(|pass| pass.lacking > 0))
    else {
        return Ok(None);
    };
    let path = path.to_string_lossy();
    let going = report.info.mode != Some(Mode::Application)
        && passes.iter().any(|pass| pass.status.is_dropped());
    let words = ["gpucount", "--resume", &path]
        .into_iter()
        .chain(going.then_some("--keep-going"))
        .chain(["--"]);
    Ok((report.info.mode != Some(Mode::Multiplex))
        .then(|| shell_line(words.chain(report.info.command.iter().map(String::as_str)))))
}

/// What a reader must know about the report as a whole.
pub fn remarks(report: &Report) -> Result<Vec<String>> {
    let info = &report.info;
    let cut = info
        .cut_short
        .iter()
        .map(|reason| format!("INCOMPLETE: {reason}, so later launches may be missing."));
    let lost = (info.lost_records > 0).then(|| {
        format!(
            "INCOMPLETE: {} activity records were dropped by CUPTI or had not ended.",
            info.lost_records
        )
    });
    Ok(cut.chain(lost).chain(report.notes()?).collect())
}

fn cache_policy(report: &Report) -> &'static str {
    match (report.info.mode, report.info.cold_cache) {
        (None | Some(crate::journal::Mode::Cupti), _) => "not controlled",
        (_, true) => "cold for each launch",
        (_, false) => "as earlier launches leave it",
    }
}

fn dimensions([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

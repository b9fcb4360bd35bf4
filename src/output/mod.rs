//! Shows a report, one file for each format.

mod advice;
mod attribution;
pub mod csv;
pub mod diff;
pub mod findings;
mod html;
mod json;

pub mod numbers;
mod overview;
mod perfetto;
mod phases;
pub mod plan;
pub mod ranks;
mod sampled;
mod source;
pub mod table;
mod text;
mod timeline;
pub mod timing;
pub mod tracks;

use crate::catalog::layout::{self, Body, Layout};
use crate::failure::usage;
use crate::names::NameBase;
use crate::plan::Plan;

use crate::analysis::Program;
use crate::journal::Mode;
use crate::report::Report;
use crate::report::sites::Axis;

use crate::report::view::{Kernel, View};
use anyhow::Result;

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
    /// Show where the work was launched from, instead of kernels.
    pub group_by: Option<Axis>,
    /// Count only this phase of an overview as steady.
    pub phase: Option<usize>,
    pub source_folders: Vec<PathBuf>,
    pub style: table::Style,
    /// Where the report is saved, for the command that would finish it.
    pub path: Option<PathBuf>,
    /// Filled in by `prepared`.
    pub background: findings::Background,
}

impl Options {
    fn name_of(&self, kernel: &Kernel) -> String {
        self.names.map_or_else(|| kernel.label.clone(), |base| base.of(&kernel.mangled))
    }
}

/// The options, with what findings need to know of the report.
pub fn prepared(view: &View, options: &Options) -> Result<Options> {
    Ok(Options { background: findings::Background::new(view, options)?, ..options.clone() })
}

pub fn write(report: &Report, options: &Options, out: &mut dyn Write) -> Result<()> {
    let view = View::new(report)?;
    if options.phase.is_some() && report.info.mode != Some(Mode::Overview) {
        return Err(usage("only an overview has phases: leave out --phase"));
    }
    let is_wanted = report.info.samples() || report.info.is_traced() && report.has_sites()?;
    let program = (is_wanted && options.format != Format::Perfetto)
        .then(|| Program::new(&view, options.phase))
        .transpose()?;
    let program = program.as_ref();
    let options = &prepared(&view, options)?;
    let printer = &mut table::Printer { out, style: options.style };
    match (options.format, program, options.group_by) {
        (Format::Text, Some(program), Some(axis)) => attribution::write(program, axis, printer),
        (Format::Text, ..) if report.info.mode.is_none() => {
            timing::write(&view, program, options, out)
        }
        (Format::Text, ..) => text::write(&view, program, options, out),
        (Format::Csv, ..) => csv::write(&view, program, options, out),
        (Format::Json, ..) => json::write(&view, program, options, out),
        (Format::Html, ..) => html::write(&view, program, options, out),
        (Format::Perfetto, ..) => perfetto::write(&view, out),
    }?;
    Ok(out.flush()?)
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

/// The command that collects what the report lacks, if there is any such thing.
fn finishing_command(report: &Report, options: &Options) -> Result<Option<String>> {
    let passes = report.pass_summaries()?;
    let Some(path) = options.path.as_ref().filter(|_| passes.iter().any(|pass| pass.lacking > 0))
    else {
        return Ok(None);
    };
    let path = path.to_string_lossy();
    let going = !report.info.reruns() && passes.iter().any(|pass| pass.status.is_dropped());
    let words = ["gpucount", "--resume", &path]
        .into_iter()
        .chain(going.then_some("--keep-going"))
        .chain(["--"]);
    Ok(report
        .info
        .is_resumable()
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
    let unsampled = info
        .lost_samples
        .iter()
        .map(|(pass, reason)| format!("Sampling pass {pass} failed: {reason}."));
    Ok(cut.chain(lost).chain(unsampled).chain(report.notes()?).collect())
}

fn cache_policy(report: &Report) -> &'static str {
    match (report.info.mode, report.info.cold_cache) {
        (None | Some(Mode::Cupti | Mode::Sampled), _) => "not controlled",
        (Some(Mode::Overview), _) if report.measured_count().is_ok_and(|count| count == 0) => {
            "not controlled"
        }
        (Some(mode), true) if mode.has_ranges() => "cold for each range",
        (_, true) => "cold for each launch",
        (_, false) => "as earlier launches leave it",
    }
}

pub fn dimensions([x, y, z]: [u32; 3]) -> String {
    format!("({x}, {y}, {z})")
}

pub fn chip(report: &Report) -> &str {
    if report.has_plan() { &report.plan.chip } else { &report.info.chip }
}

/// Each kernel's share of the GPU time in the timing run that chose the report's kernels.
fn timed_shares(report: &Report) -> Result<std::collections::HashMap<String, f64>> {
    Ok(report
        .timing(crate::report::timing::KERNELS)?
        .into_iter()
        .map(|it| (it.name, it.share))
        .collect())
}

//! The commands that work on saved reports: report, merge and diff.

use super::ask::Question;
use super::flags::DiffFlags;
use super::{log_path, print};
use crate::catalog::Catalog;
use crate::document::diff::{Diff, Gate};
use crate::document::ranks::Ranks;
use crate::document::run::notes;
use crate::document::{Choices, Document};
use crate::failure::{self, usage};
use crate::files::{self, EXTENSION};
use crate::output::table::Style;
use crate::output::{self, Format};
use crate::plan::pass_list;
use crate::store::{Report, ReportWriter};
use crate::supervisor::workspace::{self, Workspace};
use crate::supervisor::{self, recover};
use crate::text::warn;
use crate::trace::{Trace, derived};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// A name for a report that the user did not name, in the current folder if that can be written.
pub fn unused_name() -> PathBuf {
    let names =
        (1..100).map(|number| format!("gpucount-{}-{number}.{EXTENSION}", std::process::id()));
    let mut paths = [PathBuf::new(), std::env::temp_dir()]
        .into_iter()
        .flat_map(|folder| names.clone().map(move |name| folder.join(name)));
    paths
        .find(|path| files::check_target(path, false).is_ok())
        .unwrap_or_else(|| format!("gpucount.{EXTENSION}").into())
}

/// The report that a name means. Where there is only the journal of a killed run, it is built
/// first.
pub fn locate(name: Option<&Path>, cupti_dir: Option<&Path>) -> Result<PathBuf> {
    let nothing =
        || usage("name a report; no killed run has left a journal in the temporary folder");
    let name = name.map_or_else(
        || workspace::latest_abandoned().ok_or_else(nothing),
        |name| Ok(files::existing_report(name)),
    )?;
    let folders = [
        name.clone(),
        workspace::beside(&name),
        workspace::beside(&files::with_suffix(&name, EXTENSION)),
    ];
    let Some(folder) = folders.into_iter().find(|folder| workspace::is_workspace(folder)) else {
        return Ok(name);
    };
    if name.is_file() {
        warn(&format!(
            "a later run has not finished {}; if it was killed, `gpucount report {}` recovers it",
            name.display(),
            folder.display()
        ));
        return Ok(name);
    }
    let (mut report, mut workspace) = recover::recover(&folder, cupti_dir)?;
    let intended = folder.with_extension("");
    let usable = intended.extension().is_some_and(|it| it == EXTENSION)
        && files::check_target(&intended, false).is_ok();
    let path = if usable { intended } else { unused_name() };
    derived::save(&mut report, &path, false)?;
    workspace.keep = false;
    warn(&format!("built {} from the journal in {}", path.display(), folder.display()));
    Ok(path)
}

/// An error while reading a report that opened is the file's fault.
fn blame(path: &Path, error: anyhow::Error) -> anyhow::Error {
    match crate::store::is_io_error(&error) || failure::status_of(&error) != failure::FAILED {
        true => error,
        false => usage(format!("the report {} is damaged: {error:#}", path.display())),
    }
}

fn joined_timeline(reports: &[(String, Report)], out: &mut dyn std::io::Write) -> Result<()> {
    let origins = reports.iter().map(|(_, it)| it.first_moment()).collect::<Result<Vec<_>>>()?;
    let choices = Choices { no_findings: true, ..Choices::default() };
    output::perfetto::write_all(origins.into_iter().min().unwrap_or(0), out, &mut |add| {
        reports.iter().try_for_each(|(_, it)| add(&Document::new(&Trace::new(it)?, &choices)?))
    })
}

pub fn show(
    names: &[PathBuf],
    question: Question,
    cupti_dir: Option<&Path>,
    show: super::Show,
) -> Result<()> {
    let (request, flags) = (question.request, question.output);
    flags.check()?;
    if flags.export.is_some() {
        return Err(usage(
            "-o names the report of a new run; to write these results to a file, use --log-file",
        ));
    }
    let names =
        names.iter().map(|name| Some(name.as_path())).chain(names.is_empty().then_some(None));
    let paths = names.map(|name| locate(name, cupti_dir)).collect::<Result<Vec<_>>>()?;
    let log = log_path(
        flags.log_file.as_deref(),
        &[request.files(), flags.diagnosis.clone(), paths.clone()].concat(),
        flags.force,
    )?;
    let open = |path: &PathBuf| {
        let mut report = Report::open(path)?;
        super::ask::narrow(&mut report, &question).map_err(|error| blame(path, error))?;
        Ok((path.with_extension("").to_string_lossy().into_owned(), report))
    };
    let mut reports = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
    let mut options = flags.options();
    let ([path], [(_, report)]) = (&paths[..], &reports[..]) else {
        if options.brief {
            return Err(usage("--brief sums up one report: name only one"));
        }
        if options.format == Format::Perfetto {
            return print(log.as_deref(), |out| joined_timeline(&reports, out));
        }
        let ranks = Ranks::new(&mut reports, &options.choices)?;
        return print(log.as_deref(), |out| output::ranks::write(&ranks, &options, out));
    };
    options.choices.path = Some(path.clone());
    super::present(report, &options, show, log.as_deref()).map_err(|error| blame(path, error))?;
    if options.format == Format::Csv {
        notes(report)?.iter().for_each(|remark| warn(remark));
    }
    Ok(())
}

pub fn merge(names: &[PathBuf], export: &str, force: bool, cupti_dir: Option<&Path>) -> Result<u8> {
    let target = files::report_path(export)?;
    files::check_target(&target, force)?;
    let mut paths =
        names.iter().map(|name| locate(Some(name), cupti_dir)).collect::<Result<Vec<_>>>()?;
    files::check_apart(&target, &paths)?;
    // The summed counters of evaluated launches come only from the first, so it should have the
    // most.
    let mut evaluated = Vec::new();
    let first = Report::open(&paths[0])?;
    for path in &paths {
        let report = Report::open(path)?;
        if let Some(reason) = report.unmergeable() {
            return Err(usage(format!("{} cannot be merged: {reason}", path.display())));
        }
        if let Some(mismatch) = first.mismatch(&report) {
            return Err(usage(format!(
                "{} cannot be merged with {}: {mismatch}",
                path.display(),
                paths[0].display()
            )));
        }
        evaluated.push(report.evaluated_count().map_err(|error| blame(path, error))?);
    }
    paths.swap(
        0,
        evaluated.iter().position(|count| Some(count) == evaluated.iter().max()).unwrap_or(0),
    );
    let workspace = Workspace::create(Some(&target), force)?;
    Report::open(&paths[0])?.copy_to(&workspace.report())?;
    let mut merged = ReportWriter::open(&workspace.report())?;
    for path in &paths[1..] {
        let other = Report::open(path)?;
        if other.info.command != merged.info.command {
            warn(&format!(
                "{} was made with another command line; its launches are matched by kernel, shape \
                 and order",
                path.display()
            ));
        }
        merged
            .merge(&other)
            .map_err(|error| blame(path, error))
            .with_context(|| format!("{} could not be merged", path.display()))?;
    }
    supervisor::complete(&mut merged, None, cupti_dir).or_else(|error| {
        let check =
            |path: &PathBuf| Report::open(path)?.check_counter_data().map_err(|it| blame(path, it));
        paths.iter().try_for_each(check).and(Err(error))
    })?;
    derived::save(&mut merged, &target, force)?;
    let lacking: Vec<u32> = merged
        .pass_summaries()?
        .iter()
        .filter(|pass| pass.lacking > 0)
        .map(|pass| pass.index)
        .collect();
    warn(&format!("saved {}", target.display()));
    if lacking.is_empty() {
        return Ok(0);
    }
    warn(&format!("passes still missing: {}", pass_list(&lacking)));
    Ok(failure::PASSES_DROPPED)
}

/// A short name stands for its metric, unless the report itself defines it.
fn gate(text: &str, reports: [&Report; 2], catalog: &Catalog) -> Result<Gate> {
    let parsed = text.split_once('=').and_then(|(metric, percent)| {
        Some((
            metric.trim().to_lowercase(),
            percent.trim().trim_end_matches('%').parse::<f64>().ok()?,
        ))
    });
    let Some((metric, percent)) =
        parsed.filter(|(_, percent)| percent.is_finite() && *percent >= 0.0)
    else {
        return Err(usage(format!(
            "--fail-above takes METRIC=PERCENT, such as duration=5, not `{text}`"
        )));
    };
    let shown = reports.iter().all(|report| report.layout.keys().contains(&metric.as_str()));
    let short =
        catalog.counters.iter().find(|entry| entry.name == metric && !shown).and_then(|entry| {
            match &entry.body {
                crate::catalog::layout::Body::Formula(formula) => formula.as_name(),
                _ => None,
            }
        });
    Ok(Gate { metric: short.map_or(metric.clone(), String::from), percent })
}

pub fn diff(flags: &DiffFlags) -> Result<u8> {
    let paths = [&flags.old, &flags.new].map(|name| files::existing_report(name));
    let log = log_path(flags.log_file.as_deref(), &paths, flags.force)?;
    let (old, new) = (Report::open(&paths[0])?, Report::open(&paths[1])?);
    let catalog = Catalog::load(&[])?;
    let gates = flags
        .fail_above
        .iter()
        .map(|text| gate(text, [&old, &new], &catalog))
        .collect::<Result<Vec<_>>>()?;
    let is_one = paths[0].canonicalize().ok() == paths[1].canonicalize().ok();
    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    let sides = [(name(&paths[0]), &old), (name(&paths[1]), &new)];
    let diff = Diff::new(sides, &gates, &flags.matches, is_one).map_err(|error| {
        let reads = Trace::new(&old).and_then(|trace| trace.groups()).is_ok();
        blame(&paths[usize::from(reads)], error)
    })?;
    let format = match flags.format.as_str() {
        "json" => Format::Json,
        "html" => Format::Html,
        _ => Format::Text,
    };
    let style = if log.is_some() { Style::default() } else { Style::of_standard_output() };
    print(log.as_deref(), |out| output::diff::write(&diff, format, flags.all_rows, style, out))?;
    if format != Format::Text || log.is_some() {
        diff.failures.iter().for_each(|failure| warn(failure));
    }
    Ok(if diff.failures.is_empty() { 0 } else { failure::GATE_FAILED })
}

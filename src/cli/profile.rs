//! The main job: profile a program, save the report, and show it.

use super::flags::Cli;
use super::{log_path, reports, settings};
use crate::failure::usage;

use crate::document::commands::shell_line;
use crate::document::run::notes;
use crate::files;
use crate::output::Format;
use crate::store::{Report, ReportWriter};
use crate::supervisor::capture::Order;
use crate::supervisor::standby::Program;
use crate::supervisor::workspace::Workspace;
use crate::supervisor::{self, Profile, Settings};
use crate::text::warn;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A window's set-up begins this long before it.
const SET_UP: Duration = Duration::from_secs(2);

/// What is profiled.
#[derive(Clone, Copy)]
pub enum Source {
    /// Whole runs of the program. An overview may replay for this long.
    Run(Duration),
    /// A part of one run.
    Window { delay: Duration, duration: Option<Duration>, kill: bool },
    /// The next seconds of a job on standby.
    Job { root: u32, duration: Duration },
}

/// The files that the results go to.
struct Targets {
    export: Option<PathBuf>,
    replace: bool,
    log: Option<PathBuf>,
}

pub fn profile(cli: &Cli, source: Source, show: super::Show) -> Result<u8> {
    cli.output.check()?;
    let mut settings = settings::settings(cli)?;
    let resumed = cli
        .run
        .resume
        .as_deref()
        .map(|name| reports::locate(Some(name), cli.cupti_dir.as_deref()))
        .transpose()?;
    let named = if cli.output.exact_export { files::expand } else { files::report_path };
    let export = cli.output.export.as_deref().map(named).transpose()?.or(resumed.clone());
    let replace = cli.output.force || (resumed.is_some() && export == resumed);
    let inputs: Vec<PathBuf> = cli
        .request
        .files()
        .into_iter()
        .chain(cli.run.plan.clone())
        .chain(cli.output.diagnosis.clone())
        .chain(cli.program.iter().map(Into::into))
        .collect();
    export.iter().try_for_each(|path| {
        files::check_apart(path, &inputs).and_then(|()| files::check_target(path, replace))
    })?;
    let log = log_path(
        cli.output.log_file.as_deref(),
        &[inputs, resumed.iter().cloned().collect()].concat(),
        cli.output.force,
    )?;
    let whole = |path: &PathBuf| {
        files::folder_of(path).canonicalize().ok().zip(path.file_name().map(ToOwned::to_owned))
    };
    if log.as_ref().zip(export.as_ref()).is_some_and(|(log, export)| whole(log) == whole(export)) {
        return Err(usage("--log-file and -o name the same file: choose another name for one"));
    }
    if let Some(path) = &resumed {
        prepare_resume(&mut settings, cli, path)?;
    }
    if settings.command.is_empty() {
        return Err(usage(
            "name a program to profile, as in `gpucount ./app`; `gpucount -- demo` profiles a \
             built-in one",
        ));
    }
    // The demo and gpucount would otherwise each say that there is none.
    if settings.command == [crate::nvperf::own_program().into_os_string(), "demo".into()] {
        supervisor::causes::require_driver()?;
    }
    let workspace = Workspace::create(export.as_deref(), cli.output.force)?;
    if let Some(path) = &resumed {
        Report::open(path)?.copy_to(&workspace.report())?;
    }
    let targets = Targets { export, replace, log };
    match source {
        Source::Run(budget) => settings.budget = budget,
        Source::Job { root, duration } => {
            settings.capture = Some(Order { root, from: Instant::now(), duration: Some(duration) })
        }
        Source::Window { delay, duration, kill } => {
            let program = Program::start(&settings)?;
            let order = Order { root: program.root(), from: Instant::now() + delay, duration };
            program.let_run(Instant::now() + delay.saturating_sub(SET_UP));
            settings.capture = Some(order);
            // Whatever became of the capture, the program is waited for.
            let status = collect_and_show(cli, &settings, workspace, targets, show)
                .unwrap_or_else(|error| super::complain(&error));
            let own = program.wait(&Settings { kill, ..settings })?;
            return Ok(if status == 0 { own } else { status });
        }
    }
    collect_and_show(cli, &settings, workspace, targets, show)
}

fn collect_and_show(
    cli: &Cli,
    settings: &Settings,
    mut workspace: Workspace,
    Targets { export, replace, log }: Targets,
    show: super::Show,
) -> Result<u8> {
    let Profile { mut report, status, interrupted, error } =
        supervisor::profile(settings, &mut workspace)?;
    error.iter().for_each(|error| warn(&format!("error: {error:#}")));
    let has_results = report.launch_count()? > 0 && (report.has_plan() || report.info.is_traced());
    if has_results || !report.timing(crate::store::timing::COPIES)?.is_empty() {
        // From here until the report is saved and shown, a failure must not cost the data.
        workspace.keep = true;
        let kept = format!(
            "the data is kept: `gpucount report {}` makes a report of it",
            workspace.folder.display()
        );
        let export = export.or_else(|| interrupted.then(reports::unused_name));
        let path = save_report(cli, &mut report, export, replace, error.is_some())
            .context(kept.clone())?;
        super::ask::complete_raw_page(&mut report, &cli.output);
        let mut options = cli.output.options();
        options.choices.path = path;
        super::present(&report, &options, show, log.as_deref()).context(kept.clone())?;
        if options.format != Format::Text || log.is_some() {
            notes(&report)?.iter().for_each(|remark| warn(remark));
        }
        workspace.keep = error.is_some() || settings.keep_journals;
        error.iter().for_each(|_| warn(&kept));
    }
    Ok(status)
}

/// An unfinished report is saved even without `-o`, so that it can be finished.
fn save_report(
    cli: &Cli,
    report: &mut ReportWriter,
    export: Option<PathBuf>,
    replace: bool,
    failed: bool,
) -> Result<Option<PathBuf>> {
    if cli.run.import_source == Some(true) {
        crate::analysis::source::import(report, &cli.output.source_folders)?;
    }
    let unfinished = !report.info.samples()
        && report.pass_summaries()?.iter().any(|pass| pass.lacking > 0)
        || report.info.cut_short.is_some();
    let path = match export {
        // The workspace of a run that failed stays the one place to recover from.
        _ if failed => return Ok(None),
        Some(path) => path,
        None if unfinished => reports::unused_name(),
        None => return Ok(None),
    };
    crate::trace::derived::save(report, &path, replace)?;
    warn(&format!("saved {}", path.display()));
    Ok(Some(path))
}

fn prepare_resume(settings: &mut Settings, cli: &Cli, path: &Path) -> Result<()> {
    let report = Report::open(path)?;
    if !report.info.is_resumable() {
        return Err(usage(format!(
            "{} comes from a single run, so there is nothing to resume: profile again",
            path.display()
        )));
    }
    let (given, own) = (&settings.info, &report.info);
    let requested = cli.request.names_any() || cli.run.plan.is_some();
    if requested
        && (&given.request.sections, &given.request.metrics)
            != (&own.request.sections, &own.request.metrics)
        || given.selection != Default::default() && given.selection != own.selection
        || cli.run.replay_mode.is_some() && given.mode != own.mode
        || cli.run.cache_control.is_some() && given.cold_cache != own.cold_cache
    {
        return Err(usage(
            "--resume uses the report's own metrics, filters, mode and cache policy: leave out \
             the flags that differ",
        ));
    }
    if settings.command.is_empty() {
        if own.command.iter().any(|word| word.contains(crate::secrets::MASK)) {
            return Err(usage(
                "the report's command had a secret, which was not saved: give the command after \
                 --resume REPORT --",
            ));
        }
        warn(&format!(
            "resuming with the report's command: {}",
            shell_line(own.command.iter().map(String::as_str))
        ));
        settings.command =
            settings::command(&own.command.iter().map(Into::into).collect::<Vec<_>>());
    }
    Ok(())
}

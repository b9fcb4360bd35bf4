//! Turns flags into the plain, checked settings that the rest of gpucount works with.

use super::flags::{self, Cli, IgnoredFlags, NameForm, OutputFlags, RequestFlags, SelectionFlags};
use crate::agent::filter::Filter;
use crate::catalog::{Catalog, Request, text_file};
use crate::failure::usage;
use crate::journal::Mode;
use crate::names::NameBase;
use crate::orders::{Selection, Trace};
use crate::output::table::Style;
use crate::output::{Format, Options, Page, warn};
use crate::plan::file::PlanFile;
use crate::report::Info;
use crate::supervisor::Settings;
use anyhow::Result;
use std::ffi::OsString;
use std::time::Duration;

const TOP_LAUNCHES: u64 = 3;

impl From<NameForm> for NameBase {
    fn from(form: NameForm) -> Self {
        match form {
            NameForm::Function => Self::Function,
            NameForm::Demangled => Self::Demangled,
            NameForm::Mangled => Self::Mangled,
        }
    }
}

impl RequestFlags {
    pub fn resolve(&self, catalog: &Catalog, source: bool) -> Result<Request> {
        let mut metrics = Vec::new();
        for value in &self.metrics {
            // A file's name may hold spaces, which separate the names in a list.
            let whole_file = value
                .strip_prefix('@')
                .is_some_and(|path| !path.contains(',') || std::path::Path::new(path).exists());
            for item in if whole_file { vec![value.clone()] } else { text_file::split_list(value) }
            {
                match item.strip_prefix('@') {
                    Some(path) => metrics.extend(text_file::metric_list(path.as_ref())?),
                    None => metrics.push(item),
                }
            }
        }
        if metrics.is_empty() && !self.metrics.is_empty() {
            return Err(usage(
                "--metrics names no metric: `gpucount list metrics` shows what there is",
            ));
        }
        for pattern in metrics.iter().filter(|item| item.starts_with("regex:")) {
            crate::names::Pattern::new(pattern).map_err(usage)?;
        }
        catalog.request(&self.section, &self.set, &metrics, source)
    }
}

impl SelectionFlags {
    fn resolve(&self) -> Result<Selection> {
        let sampled = self.top.is_some() && self.launch_count.is_none();
        let selection = Selection {
            name: self.kernel_name.clone(),
            base: self.kernel_name_base.into(),
            only: Vec::new(),
            kernel_id: self.kernel_id.clone(),
            devices: self.devices.clone(),
            nvtx_include: self.nvtx_include.clone(),
            nvtx_exclude: self.nvtx_exclude.clone(),
            skip_before_match: self.launch_skip_before_match,
            skip: self.launch_skip,
            count: self.launch_count.or(sampled.then_some(TOP_LAUNCHES)),
            per_shape: self
                .filter_mode
                .map_or(self.top.is_some(), |mode| mode == flags::FilterMode::PerLaunchConfig),
            wait_for_start: self.profile_from_start == Some(false),
            ignore_start_stop: self.disable_profiler_start_stop,
        };
        Filter::new(&selection).map_err(usage)?;
        Ok(selection)
    }
}

impl OutputFlags {
    pub fn page(&self) -> Page {
        match self.page {
            _ if self.print_source.is_some() => Page::Source,
            flags::PageFlag::Details => Page::Details,
            flags::PageFlag::Raw => Page::Raw,
            flags::PageFlag::Source => Page::Source,
        }
    }

    pub fn options(&self) -> Options {
        Options {
            format: match self.format {
                _ if self.csv => Format::Csv,
                flags::FormatFlag::Text => Format::Text,
                flags::FormatFlag::Csv => Format::Csv,
                flags::FormatFlag::Json => Format::Json,
                flags::FormatFlag::Html => Format::Html,
                flags::FormatFlag::Perfetto => Format::Perfetto,
            },
            page: self.page(),
            per_kernel: self.print_summary.map(|summary| summary == flags::Summary::PerKernel),
            names: self.print_kernel_base.map(Into::into),
            base_units: self.print_units == flags::Units::Base,
            separators: self.thousands_separators,
            no_findings: self.apply_rules == Some(false),
            sass: self.print_source == Some(flags::SourceView::Sass),
            source_folders: self.source_folders.clone(),
            style: if self.log_file.is_some() {
                Style::default()
            } else {
                Style::of_standard_output()
            },
            path: None,
        }
    }
}

impl IgnoredFlags {
    pub fn explain(&self) {
        for (given, text) in [
            (
                self.clock_control.is_some(),
                "--clock-control has no effect: clocks are left alone, and measured instead",
            ),
            (self.nvtx, "--nvtx has no effect: ranges are followed whenever a filter names one"),
            (
                self.sampling_max_passes.is_some(),
                "--sampling-max-passes has no effect: sampling takes one pass",
            ),
            (
                self.sampling_buffer_size.is_some(),
                "--sampling-buffer-size has no effect: CUPTI sizes the buffer",
            ),
        ] {
            if given {
                warn(text);
            }
        }
    }
}

/// Reads lists such as `1,4-6`.
fn passes(lists: &[String], first: u32) -> Result<Vec<u32>> {
    let mut passes = Vec::new();
    for item in lists.iter().flat_map(|list| list.split(',')).map(str::trim) {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        match (low.parse::<u16>().map(u32::from), high.parse::<u16>().map(u32::from)) {
            (Ok(low), Ok(high)) if first <= low && low <= high => passes.extend(low..=high),
            _ => {
                return Err(usage(format!(
                    "`{item}` names no pass: passes count from 1, as in 1,4-6"
                )));
            }
        }
    }
    Ok(passes)
}

/// What the system and the process's control group leave, in bytes.
fn available_memory() -> u64 {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let system = read("/proc/meminfo").lines().find_map(|line| {
        line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    let own = read("/proc/self/cgroup");
    let own = std::path::Path::new("/sys/fs/cgroup")
        .join(own.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let limits = own.ancestors().filter_map(|group| {
        std::fs::read_to_string(group.join("memory.max")).ok()?.trim().parse::<u64>().ok()
    });
    limits.fold(system.unwrap_or(0) << 10, u64::min)
}

/// `demo` is the built-in program, unless a program of that name is on the PATH.
pub fn command(words: &[OsString]) -> Vec<OsString> {
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join("demo").is_file())
    };
    if words == ["demo"] && !on_path() {
        vec![crate::host::own_program().into(), "demo".into()]
    } else {
        words.into()
    }
}

pub fn settings(cli: &Cli) -> Result<Settings> {
    let run = &cli.run;
    let catalog = Catalog::load(&cli.request.section_folder)?;
    let plan = run.plan.as_deref().map(PlanFile::load).transpose()?;
    let source = cli.output.page() == Page::Source;
    let request = match &plan {
        _ if run.timing_only => Request::default(),
        Some(file) => {
            let asked = file.request();
            catalog.request(&asked.sections, &[], &asked.metrics, asked.source || source)?
        }
        None => cli.request.resolve(&catalog, source)?,
    };
    let mode = match run.replay_mode.unwrap_or(flags::ReplayMode::Kernel) {
        flags::ReplayMode::Kernel => Mode::Kernel,
        flags::ReplayMode::Application => Mode::Application,
        flags::ReplayMode::Multiplex => Mode::Multiplex,
        flags::ReplayMode::Cupti => Mode::Cupti,
    };
    let (only, skip) = (passes(&run.only_pass, 1)?, passes(&run.skip_pass, 0)?);
    if mode == Mode::Cupti && !(only.is_empty() && skip.is_empty()) {
        return Err(usage(
            "CUPTI's replay always runs every pass: choose passes with another --replay-mode",
        ));
    }
    if mode == Mode::Multiplex && request.source {
        warn("the source view is not collected in multiplex mode, which makes one run");
    }
    if mode == Mode::Cupti && run.cache_control == Some(flags::CacheControl::All) {
        warn(
            "--cache-control all has no effect with --replay-mode cupti, which replays inside CUPTI",
        );
    }
    let timeout = |seconds: f64| {
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|time| !time.is_zero())
            .ok_or_else(|| usage("--pass-timeout takes a number of seconds above 0"))
    };
    let period = |text: &String| {
        text.parse::<u32>()
            .ok()
            .filter(|&it| it <= 26)
            .map(|it| it + 5)
            .ok_or_else(|| usage("--sampling-interval takes auto, or a number from 0 to 26"))
    };
    let trace = Trace {
        api: run.trace.contains(&flags::Traced::Api),
        gpu_faults: run.cuda_um_gpu_page_faults == Some(true),
        cpu_faults: run.cuda_um_cpu_page_faults == Some(true),
    };
    let selection = cli.selection.resolve()?;
    if run.kill == Some(true) && (selection.per_shape || run.timing_only) {
        warn("--kill has no effect in a timing run, or where -c counts each launch shape apart");
    }
    Ok(Settings {
        command: command(&cli.program),
        info: Info {
            command: cli.program.iter().map(|word| word.to_string_lossy().into()).collect(),
            mode: (!run.timing_only).then_some(mode),
            cold_cache: run.cache_control != Some(flags::CacheControl::None),
            children: cli.selection.target_processes == flags::Targets::All,
            request: Request { source: request.source && mode != Mode::Multiplex, ..request },
            selection,
            trace,
            ..Info::default()
        },
        catalog,
        plan,
        cupti_dir: cli.cupti_dir.clone(),
        resume: run.resume.is_some(),
        only,
        skip,
        timeout: run.pass_timeout.map(timeout).transpose()?,
        keep_going: run.keep_going,
        kill: run.kill == Some(true),
        check_exit: run.check_exit_code != Some(false),
        strict: cli.request.strict,
        top: cli.selection.top.map(usize::from),
        host_limit: run
            .snapshot_host_limit
            .map_or_else(|| available_memory() / 2, |mebibytes| u64::from(mebibytes) << 20),
        sampling_period: run
            .sampling_interval
            .as_ref()
            .filter(|text| *text != "auto")
            .map(period)
            .transpose()?,
        verbose: run.verbose,
        keep_journals: run.keep_journals,
    })
}

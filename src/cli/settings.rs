//! Turns flags into the plain, checked settings that the rest of gpucount works with.

use super::flags::{
    self, Cli, GroupBy, IgnoredFlags, NameForm, OutputFlags, RequestFlags, SelectionFlags,
};
use crate::catalog::SAMPLED_SECTION;
use crate::catalog::{Catalog, Request, text_file};
use crate::config::{Sampling, Tracing};
use crate::document::Choices;
use crate::failure::usage;
use crate::journal::Mode;
use crate::names::NameBase;
use crate::output::table::Style;
use crate::output::{Format, Options, Page};
use crate::plan_file::PlanFile;
use crate::selection::Filter;
use crate::selection::Selection;
use crate::store::Info;
use crate::store::sites::Axis;
use crate::supervisor::Settings;
use crate::text::warn;
use anyhow::Result;
use procfs::Current;
use std::ffi::OsString;
use std::time::Duration;

const TOP_LAUNCHES: u64 = 3;
/// Tells the caller where the run and the agent are, and ends with its input.
const WAIT_FOR_CALLER: &str =
    r#"printf '%s\n' "$GPUCOUNT_RUN" "$CUDA_INJECTION64_PATH"; read -r _; exit 0"#;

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
    pub fn names_any(&self) -> bool {
        !(self.section.is_empty() && self.set.is_empty() && self.metrics.is_empty())
    }

    /// The lists of metrics that it reads.
    pub fn files(&self) -> Vec<std::path::PathBuf> {
        let items = self
            .metrics
            .iter()
            .flat_map(|value| text_file::split_list(value).into_iter().chain([value.clone()]));
        items.filter_map(|item| item.strip_prefix('@').map(Into::into)).collect()
    }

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
        for pattern in metrics.iter().chain(&self.section).filter(|item| item.starts_with("regex:"))
        {
            crate::names::Pattern::new(pattern).map_err(usage)?;
        }
        catalog.request(&self.section, &self.set, &metrics, source)
    }
}

impl SelectionFlags {
    pub fn resolve(&self) -> Result<Selection> {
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
            per_kernel: self
                .print_summary
                .map(|summary| summary == flags::Summary::PerKernel)
                .or((self.group_by == Some(GroupBy::Kernel)).then_some(true)),
            by_shape: self.group_by == Some(GroupBy::Shape),
            group_by: self.group_by.and_then(|by| match by {
                GroupBy::Kernel => None,
                GroupBy::Operator | GroupBy::Shape => Some(Axis::Operator),
                GroupBy::Module => Some(Axis::Module),
                GroupBy::Line => Some(Axis::Line),
                GroupBy::Range => Some(Axis::Range),
            }),
            choices: Choices {
                phase: self.phase,
                names: self.print_kernel_base.map(Into::into),
                no_findings: self.apply_rules == Some(false),
                sass: self.print_source == Some(flags::SourceView::Sass),
                source_folders: self.source_folders.clone(),
                diagnoses: self.diagnosis.clone(),
                path: None,
            },
            brief: self.brief,
            base_units: self.print_units == flags::Units::Base,
            separators: self.thousands_separators,
            style: if self.log_file.is_some() {
                Style::default()
            } else {
                Style::of_standard_output()
            },
        }
    }

    /// Refuses, before any work is done, what could not be shown afterwards.
    pub fn check(&self) -> Result<()> {
        if self.brief && !matches!(self.options().format, Format::Text | Format::Json) {
            return Err(usage("--brief gives text or JSON: leave out --brief, or change --format"));
        }
        crate::catalog::diagnoses::load(&self.diagnosis).map(drop)
    }
}

impl flags::TimeFlags {
    /// In nanoseconds.
    pub fn resolve(&self) -> Result<Option<std::ops::Range<i64>>> {
        let (from, to) = (self.from.unwrap_or(0.0), self.to.unwrap_or(f64::INFINITY));
        if !(0.0..to).contains(&from) {
            return Err(usage(
                "--from and --to take seconds, from 0 on, and --from is the smaller",
            ));
        }
        let [from, to] = [from, to].map(|seconds| (seconds * 1e9).round() as i64);
        Ok(self.from.or(self.to).map(|_| from..to))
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
    let system = procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let groups = procfs::process::Process::myself()
        .and_then(|own| own.cgroups())
        .map(|it| it.0)
        .unwrap_or_default();
    let own = groups.iter().find(|group| group.hierarchy == 0).map_or("", |group| &group.pathname);
    let own = std::path::PathBuf::from(format!("/sys/fs/cgroup{own}"));
    let limits = own.ancestors().filter_map(|group| {
        std::fs::read_to_string(group.join("memory.max")).ok()?.trim().parse::<u64>().ok()
    });
    limits.fold(system.unwrap_or(0), u64::min)
}

/// The mode, which the sampled section implies, after checking that the other flags suit it.
fn mode(cli: &Cli, catalog: &Catalog, request: &Request) -> Result<Mode> {
    let (run, tracing) = (&cli.run, &cli.run.tracing);
    let (sampled, replayed) = catalog.split(request);
    let (sampled, replayed) = (sampled.sections, replayed.sections);
    let mode =
        run.replay_mode.unwrap_or(if sampled.is_empty() { Mode::Kernel } else { Mode::Sampled });
    let is_traced = run.timing_only || mode.samples();
    let replays = run.plan.is_some()
        || !run.only_pass.is_empty()
        || !run.skip_pass.is_empty()
        || run.keep_going
        || request.source
        || run.kill == Some(true);
    let groups = cli.output.options().group_by.is_some();
    let conflicts = [
        (
            run.kill == Some(true) && cli.selection.launch_count.is_none(),
            "--kill needs -c, the number of launches after which to end the program",
        ),
        (
            !sampled.is_empty() && !mode.samples(),
            "--section PmSampling is collected by --replay-mode sampled: leave out the other mode",
        ),
        (
            mode == Mode::Sampled && !replayed.is_empty(),
            "a sampled run has only the PmSampling sections, and --metrics; `gpucount overview \
             --budget 10` adds SpeedOfLight by replaying a few launches",
        ),
        (
            mode.samples() && replays,
            "this is one run at full speed: leave out --plan, --only-pass, --skip-pass, \
             --keep-going, --kill and the source page",
        ),
        (
            mode == Mode::Overview && cli.selection.top.is_some(),
            "an overview ranks all kernels itself: leave out --top; --budget replays the costliest",
        ),
        (
            mode.has_ranges()
                && (request.source && cli.run.for_function.is_none()
                    || cli.selection.top.is_some()),
            "a range is measured as a whole: leave out --top and the source page, which are about \
             kernels",
        ),
        (
            !is_traced && (!tracing.trace.is_empty() || tracing.call_stack || groups),
            "--trace, --call-stack and --group-by need every launch traced: use `gpucount \
             overview`, --timing-only or --replay-mode sampled",
        ),
        (
            mode != Mode::Overview && cli.output.phase.is_some(),
            "only an overview has phases: leave out --phase",
        ),
        (
            !mode.samples()
                && (tracing.pm_sampling_interval.is_some()
                    || tracing.pm_sampling_buffer_size.is_some()),
            "the --pm-sampling flags need --replay-mode sampled",
        ),
        (
            run.graph_profiling == Some(flags::GraphProfiling::Graph)
                && (is_traced || !matches!(mode, Mode::Kernel | Mode::Application)),
            "--graph-profiling graph needs --replay-mode kernel or application",
        ),
    ];
    conflicts
        .into_iter()
        .find(|conflict| conflict.0)
        .map_or(Ok(mode), |conflict| Err(usage(conflict.1)))
}

fn sampling(flags: &flags::TraceFlags) -> Result<Sampling> {
    let parse = |text: &String| {
        let interval =
            text.parse().ok().filter(|interval| (1000..=1_000_000_000).contains(interval));
        interval.ok_or_else(|| {
            usage("--pm-sampling-interval takes auto, or nanoseconds from 1000 to 1000000000")
        })
    };
    let interval = flags
        .pm_sampling_interval
        .as_ref()
        .filter(|text| !text.eq_ignore_ascii_case("auto"))
        .map(parse)
        .transpose()?;
    Ok(Sampling { interval, memory: u64::from(flags.pm_sampling_buffer_size.unwrap_or(600)) << 20 })
}

/// A name that is not on the PATH is a program in the current folder, or else the built-in `demo`.
pub fn command(words: &[OsString]) -> Vec<OsString> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let is_bare = |name: &OsString| {
        !name.as_encoded_bytes().contains(&b'/')
            && !std::env::split_paths(&folders).any(|it| it.join(name).is_file())
    };
    match words {
        [name] if name == "demo" && is_bare(name) => {
            vec![crate::nvperf::own_program().into(), "demo".into()]
        }
        [name, rest @ ..] if is_bare(name) && std::path::Path::new(name).is_file() => {
            [&[std::path::Path::new(".").join(name).into()], rest].concat()
        }
        _ => words.into(),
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
        None if run.replay_mode == Some(Mode::Sampled) && !cli.request.names_any() => {
            catalog.request(&[SAMPLED_SECTION.into()], &[], &[], source)?
        }
        None => cli.request.resolve(&catalog, source)?,
    };
    let mode = mode(cli, &catalog, &request)?;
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
            "--cache-control all has no effect with --replay-mode cupti, which replays inside \
             CUPTI",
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
    let trace = Tracing {
        api: run.tracing.trace.contains(&flags::Traced::Api),
        osrt: run.tracing.trace.contains(&flags::Traced::Osrt),
        call_stack: run.tracing.call_stack,
        every_step: run.tracing.trace_every_step,
        python: mode == Mode::Overview
            || cli.output.options().group_by.is_some_and(|axis| axis != Axis::Range),
        gpu_faults: run.cuda_um_gpu_page_faults == Some(true),
        cpu_faults: run.cuda_um_cpu_page_faults == Some(true),
    };
    let selection = cli.selection.resolve()?;
    if run.kill == Some(true) && (selection.per_shape || run.timing_only) {
        warn("--kill has no effect in a timing run, or where -c counts each launch shape apart");
    }
    let words = cli.program.iter().map(|word| word.to_string_lossy().into());
    Ok(Settings {
        command: match &run.for_function {
            Some(_) => ["sh", "-c", WAIT_FOR_CALLER].map(Into::into).into(),
            None => command(&cli.program),
        },
        info: Info {
            command: crate::secrets::mask(&Vec::from_iter(words.chain(run.for_function.clone()))),
            mode: (!run.timing_only).then_some(mode),
            cold_cache: run.cache_control != Some(flags::CacheControl::None),
            children: cli.selection.target_processes == flags::Targets::All,
            request: Request { source: request.source && mode != Mode::Multiplex, ..request },
            selection,
            trace,
            of_function: run.for_function.is_some(),
            whole_graphs: run.graph_profiling == Some(flags::GraphProfiling::Graph),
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
        sampling: sampling(&run.tracing)?,
        budget: Duration::ZERO,
        capture: None,
        keep_journals: run.keep_journals,
        watches_output: cli.output.options().format == Format::Csv
            && cli.output.log_file.as_deref().is_none_or(|it| it == "stdout"),
    })
}

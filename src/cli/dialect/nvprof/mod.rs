//! The dialect of scripts and courses that were written for `nvprof`.

mod counters;
mod timing;

use super::flags::Translated;
use super::{columns, write_csv};
use crate::catalog::layout::Body;
use crate::catalog::parse::{self, Entry};
use crate::catalog::yaml::{self, Node};
use crate::catalog::{COUNTERS, Catalog};
use crate::document::Document;
use crate::output::{self, Format, Options};
use crate::text::{plain, warn};
use crate::trace::Trace;
use anyhow::Result;
use std::io::Write;

/// The counter files with nvprof's metrics and with its events, and its metrics from other files.
const METRICS: (&str, &[&str]) = (
    "counters/nvprof.yaml",
    &[
        "achieved_occupancy",
        "ipc",
        "inst_executed",
        "inst_issued",
        "dram_read_bytes",
        "dram_write_bytes",
    ],
);
const EVENTS: (&str, &[&str]) = ("counters/older.yaml", &[]);

fn names((file, more): (&str, &[&str])) -> Result<Vec<String>> {
    let text = COUNTERS.iter().find(|it| it.0 == file).map_or("", |it| it.1);
    let entries = parse::counters(&yaml::parse(file, text)?)?.into_iter();
    let present =
        entries.filter(|entry| !matches!(entry.body, Body::Absent(_))).map(|entry| entry.name);
    Ok(present.chain(more.iter().map(|&it| it.into())).collect())
}

fn description(catalog: &Catalog, name: &str) -> String {
    let help = catalog
        .counters
        .iter()
        .find(|it| it.name == name)
        .map(|it: &Entry| it.help.trim_end_matches('.'));
    help.filter(|it| !it.is_empty()).map_or(name.replace('_', " "), String::from)
}

/// What every table is written with.
struct Sheet<'a> {
    document: &'a Document<'a>,
    trace: &'a Trace<'a>,
    options: &'a Options,
    asked: &'a Translated,
    /// `==PID==`
    mark: String,
}

impl Sheet<'_> {
    fn is_csv(&self) -> bool {
        self.options.format == Format::Csv
    }

    fn name(&self, mangled: &str) -> String {
        self.options.choices.names.unwrap_or(crate::names::NameBase::Demangled).of(mangled)
    }

    fn device(&self, ordinal: u32) -> String {
        format!("{} ({ordinal})", self.trace.devices.get(&ordinal).map_or("GPU", |it| &it.name))
    }

    /// In text, all but the last column are aligned to the right.
    fn table(&self, rows: Vec<Vec<String>>, out: &mut dyn Write) -> Result<()> {
        if self.is_csv() {
            return write_csv(out, rows);
        }
        let last = rows.first().map_or(0, Vec::len) - 1;
        Ok(columns(&rows, |column| column < last, "  ")
            .iter()
            .try_for_each(|line| writeln!(out, "{line}"))?)
    }
}

/// A name is an expression for any part of a kernel's signature. `CONTEXT:STREAM:NAME:INVOCATION`
/// has one too.
fn kernel_flag(filter: &str) -> String {
    match filter.splitn(3, ':').collect::<Vec<_>>()[..] {
        [context, stream, rest]
            if [context, stream].concat().bytes().all(|it| it.is_ascii_digit())
                && rest.contains(':') =>
        {
            format!("--kernel-id={context}:{stream}:regex:{rest}")
        }
        _ => format!("--kernel-name=regex:{filter}"),
    }
}

pub fn run(data: &Node, mut asked: Translated) -> Result<u8> {
    let (catalog, fractions) = (Catalog::load(&[])?, data.fields()?.texts("fractions")?);
    if let Some(what) = asked.get("list") {
        let names = names(if what == "events" { EVENTS } else { METRICS })?;
        let rows = names.iter().map(|name| vec![format!("{name}:"), description(&catalog, name)]);
        let lines = columns(&Vec::from_iter(rows), |column| column == 0, "  ").join("\n");
        return crate::cli::print(None, |out| Ok(writeln!(out, "Available {what}:\n{lines}")?))
            .map(|()| 0);
    }
    let mut flags = vec![
        "--log-file=stderr".into(),
        "--exact-export".into(),
        "--kernel-name-base=demangled".into(),
    ];
    flags.extend(
        ["export", "import"].iter().filter_map(|it| Some(format!("--{it}={}", asked.get(it)?))),
    );
    flags.extend(asked.get("kernels").map(kernel_flag));
    if asked.all("kernels").count() > 1 {
        return Err(crate::failure::usage(
            "gpucount takes one --kernels for all metrics: join the names with |",
        ));
    }
    for (setting, list) in [("all-metrics", METRICS), ("all-events", EVENTS)] {
        flags.extend(
            asked
                .has(setting)
                .then(|| names(list))
                .transpose()?
                .map(|it| format!("--metrics={}", it.join(","))),
        );
    }
    let given = super::parse(&asked, flags.clone());
    if given.request.names_any() || given.import.is_some() {
        asked.has("unified").then(|| {
            warn("--unified-memory-profiling has no effect here: a run without metrics has it")
        });
    } else {
        let shows_api = !asked.has("no-api")
            && (asked.has("api-summary")
                || asked.has("api-trace")
                || !(asked.has("gpu-trace") || asked.has("gpu-summary")));
        flags.push("--timing-only".into());
        flags.extend(shows_api.then(|| "--trace=api".into()));
        flags.extend(
            ["gpu", "cpu"]
                .iter()
                .filter(|_| asked.has("unified"))
                .map(|it| format!("--cuda-um-{it}-page-faults=true")),
        );
        // Counters are always collected one launch at a time.
        if asked.has("serial") && !asked.program.is_empty() {
            let program = crate::cli::settings::command(&asked.program);
            asked.program = ["env", "CUDA_LAUNCH_BLOCKING=1"]
                .map(Into::into)
                .into_iter()
                .chain(program)
                .collect();
        }
    }
    let show = |document: &Document, options: &Options, out: &mut dyn Write| {
        if !matches!(options.format, Format::Text | Format::Csv) {
            return output::write(document, options, out);
        }
        let trace = document.trace;
        let mark = format!("=={}==", trace.processes.values().next().map_or(0, |it| it.pid));
        let command = document.run.command_line();
        if !asked.has("quiet") {
            writeln!(
                out,
                "{mark} Profiling application: {}\n{mark} Profiling result:",
                plain(&command)
            )?;
        }
        let sheet = Sheet { document, trace, options, asked: &asked, mark };
        match trace.info.mode {
            None => timing::write(&sheet, out),
            Some(_) => counters::write(&sheet, &catalog, &fractions, out),
        }
    };
    crate::cli::run(super::parse(&asked, flags), &show)
}

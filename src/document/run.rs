//! How a report was made, and what its reader must know about it as a whole.

use super::Choices;
use super::commands::shell_line;
use crate::journal::Mode;
use crate::numbers::duration;
use crate::store::Report;
use crate::trace::{PassSummary, Status, Trace};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeSet, HashMap, HashSet};

#[derive(Serialize)]
pub struct Run {
    pub command: Vec<String>,
    pub gpu: String,
    pub library: String,
    pub incomplete: bool,
    pub notes: Vec<String>,
    pub passes: Vec<PassSummary>,
    /// A timing run has none.
    #[serde(flatten)]
    pub counters: Option<Counters>,
    #[serde(skip)]
    pub launches: u64,
    #[serde(skip)]
    is_sampled: bool,
}

#[derive(Serialize)]
pub struct Counters {
    pub chip: String,
    pub mode: &'static str,
    pub cache: &'static str,
    /// The command that collects what the report lacks.
    pub finish_with: Option<String>,
}

fn finishing_command(trace: &Trace, passes: &[PassSummary], choices: &Choices) -> Option<String> {
    let info = trace.info;
    let can_be_finished = info.is_resumable() && passes.iter().any(|pass| pass.lacking > 0);
    let path = choices.path.as_ref().filter(|_| can_be_finished)?.to_string_lossy();
    let keeps_going = !info.reruns() && passes.iter().any(|pass| pass.status.is_dropped());
    let flags =
        ["gpucount", "--resume", &path].into_iter().chain(keeps_going.then_some("--keep-going"));
    Some(shell_line(flags.chain(["--"]).chain(info.command.iter().map(String::as_str))))
}

pub fn notes(report: &Report) -> Result<Vec<String>> {
    let (info, mut notes) = (&report.info, Vec::new());
    if let Some(reason) = &info.cut_short {
        notes.push(format!("INCOMPLETE: {reason}, so later launches may be missing."));
    }
    if let count @ 1.. = info.lost_records {
        notes.push(format!(
            "INCOMPLETE: {count} activity records were dropped by CUPTI or had not ended."
        ));
    }
    for (pass, reason) in &info.lost_samples {
        notes.push(format!("Sampling pass {pass} failed: {reason}."));
    }
    if let Some(times) = &info.times {
        let until =
            if times.end == i64::MAX { "its end".into() } else { duration(times.end as f64) };
        notes.push(format!(
            "This is only the part of the run from {} until {until}.",
            duration(times.start as f64)
        ));
    }
    Ok([notes, report.notes()?].concat())
}

pub fn cache_policy(report: &Report) -> &'static str {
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

/// Where launches share the passes out: how many shapes have not had them all.
fn shapes_lacking_passes(trace: &Trace) -> Result<usize> {
    let mut had: HashMap<i64, HashSet<u32>> = HashMap::new();
    if trace.pools_launches() {
        trace.each_launch(|launch| {
            let counted = launch.passes.iter().filter(|it| it.status == Status::Ok);
            had.entry(launch.shape_id).or_default().extend(counted.map(|it| it.pass));
            Ok(())
        })?;
    }
    Ok(had.values().filter(|passes| passes.len() < trace.plan.counter_passes().len()).count())
}

impl Run {
    pub fn new(trace: &Trace, choices: &Choices) -> Result<Self> {
        let (report, info, passes) = (trace.report, trace.info, trace.report.pass_summaries()?);
        let gpus = BTreeSet::from_iter(trace.devices.values().map(|device| device.name.as_str()));
        Ok(Self {
            command: info.command.clone(),
            gpu: Vec::from_iter(gpus).join(", "),
            library: info.library.clone(),
            incomplete: info.is_incomplete(),
            notes: notes(report)?,
            counters: info.mode.map(|mode| Counters {
                chip: report.chip().into(),
                mode: mode.name(),
                cache: cache_policy(report),
                finish_with: finishing_command(trace, &passes, choices),
            }),
            passes,
            launches: report.launch_count()?,
            is_sampled: info.samples(),
        })
    }

    pub fn command_line(&self) -> String {
        shell_line(self.command.iter().map(String::as_str))
    }

    /// The GPU, the library and the way of measuring.
    pub fn method(&self) -> String {
        let Self { gpu, library, .. } = self;
        match &self.counters {
            Some(Counters { chip, .. }) if self.passes.is_empty() && self.is_sampled => {
                format!("{gpu} ({chip}), CUPTI {library}. One run, with sampled counters.")
            }
            Some(Counters { chip, mode, cache, .. }) => format!(
                "{gpu} ({chip}), CUPTI {library}. Replay: {mode}. Cache: {cache}. Clocks: left \
                 alone."
            ),
            None => format!("{gpu}, CUPTI {library}. One run, no counters."),
        }
    }

    /// `None` if some pass is missing, which takes more than a sentence.
    pub fn passes_sentence(&self, trace: &Trace) -> Result<Option<String>> {
        let (passes, total) = (&self.passes, self.launches);
        if passes.iter().any(|pass| pass.status != Status::Ok) {
            return Ok(None);
        }
        let fewest = passes.iter().map(|pass| pass.launches).min().unwrap_or(total);
        let extent = match shapes_lacking_passes(trace)? {
            _ if self.incomplete => "collected for the launches shown".into(),
            0 if fewest < total && !trace.pools_launches() => {
                format!("collected for {fewest} of {total} launches")
            }
            0 => "all collected".into(),
            lacking => format!(
                "but {lacking} kernels were launched too seldom to get them all; `gpucount \
                 overview` or --replay-mode sampled covers every kernel"
            ),
        };
        let noun = if passes.len() == 1 { "pass" } else { "passes" };
        Ok(Some(format!("{} {noun}, {extent}.", passes.len())))
    }
}

//! The reports of several ranks together: their steps, and for each kernel the slowest rank and the spread.

use super::job::{Job, Rank};
use super::run::{cache_policy, notes};
use super::{Choices, Finding, Program};
use crate::analysis::ranks::RankStep;
use crate::journal::Mode;
use crate::store::{Report, timing};
use crate::trace::Trace;
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Ranks<'a> {
    format: u32,
    pub notes: Vec<String>,
    /// Of overviews.
    pub ranks: Vec<Rank>,
    pub findings: Vec<Finding>,
    pub kernels: Vec<Row<'a>>,
    #[serde(skip)]
    pub count: usize,
}

#[derive(Serialize)]
pub struct Share<'a> {
    rank: &'a str,
    count: u64,
    /// Of all its launches, in nanoseconds.
    time: Option<f64>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    kernel: String,
    pub label: String,
    /// Its time is longest on the rank that waited.
    pub is_collective: bool,
    pub slowest: Option<&'a str>,
    pub maximum: Option<f64>,
    pub median: Option<f64>,
    pub minimum: Option<f64>,
    /// How much less than the slowest rank the fastest takes, in percent.
    pub spread: Option<f64>,
    pub ranks: Vec<Share<'a>>,
}

/// The launches and the time of each mangled name.
fn kernels(report: &Report) -> Result<BTreeMap<String, (u64, Option<f64>)>> {
    if report.info.is_traced() {
        let timed = report.timing(timing::KERNELS)?.into_iter();
        return Ok(timed.map(|it| (it.name, (it.count as u64, Some(it.total)))).collect());
    }
    let mut kernels = BTreeMap::new();
    for group in Trace::new(report)?.groups()? {
        let (count, time) =
            kernels.entry(group.first.kernel.mangled.clone()).or_insert((0, Some(0.0)));
        (*count, *time) = (*count + group.count, time.zip(group.time).map(|(a, b)| a + b));
    }
    Ok(kernels)
}

fn row<'a>(mangled: &str, label: String, ranks: Vec<Share<'a>>) -> Row<'a> {
    // A rank with no time may be the slowest.
    let timed: Option<Vec<_>> = ranks.iter().map(|it| Some((it.time?, it.rank))).collect();
    let mut timed = timed.unwrap_or_default();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let at = |index: usize| timed.get(index).map(|it| it.0);
    let (minimum, maximum) = (at(0), timed.last().map(|it| it.0));
    Row {
        kernel: crate::names::function(mangled),
        label,
        is_collective: crate::names::is_collective(mangled),
        slowest: timed.last().map(|it| it.1),
        median: at(timed.len() / 2)
            .zip(at(timed.len().saturating_sub(1) / 2))
            .map(|(a, b)| (a + b) / 2.0),
        spread: minimum
            .zip(maximum)
            .map(|(low, high)| 100.0 * (1.0 - low / high))
            .filter(|it| it.is_finite()),
        maximum,
        minimum,
        ranks,
    }
}

fn steps(report: &Report) -> Result<Vec<RankStep>> {
    if report.info.mode != Some(Mode::Overview) {
        return Ok(Vec::new());
    }
    Ok(Program::new(&Trace::new(report)?, None)?.ranks)
}

impl<'a> Ranks<'a> {
    /// Each report comes with the name of its rank.
    pub fn new(reports: &'a mut [(String, Report)], choices: &Choices) -> Result<Self> {
        let each: Vec<_> = reports.par_iter_mut().map(|it| steps(&it.1)).collect::<Result<_>>()?;
        let reports = &*reports;
        let named = reports
            .iter()
            .zip(each)
            .flat_map(|(it, steps)| steps.into_iter().map(|step| (&it.0, step)));
        let mut named = Vec::from_iter(named);
        named.sort_by_key(|(_, step)| step.process.rank);
        let (names, steps): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let Job { ranks, finding } = Job::new(&steps, |index| names[index].clone());
        let findings =
            finding.filter(|_| !choices.no_findings).map(|it| Finding { phase: None, ..it });
        let (mut all, mut remarks): (BTreeMap<String, Vec<Share>>, Vec<String>) =
            Default::default();
        for (rank, report) in reports {
            for (mangled, (count, time)) in kernels(report)? {
                all.entry(mangled).or_default().push(Share { rank, count, time });
            }
            remarks.extend(notes(report)?.iter().map(|note| format!("{rank}: {note}")));
        }
        if reports.iter().any(|(_, report)| cache_policy(report) != cache_policy(&reports[0].1)) {
            remarks.push(
                "The reports treat the cache differently, so their times may not be comparable."
                    .into(),
            );
        }
        let labels = crate::names::labels::labels(&Vec::from_iter(all.keys().map(String::as_str)));
        let named = |((mangled, ranks), label): ((String, _), _)| {
            row(&mangled, choices.names.map_or(label, |base| base.of(&mangled)), ranks)
        };
        let mut kernels: Vec<Row> = all.into_iter().zip(labels).map(named).collect();
        kernels.sort_by(|a, b| b.maximum.unwrap_or(0.0).total_cmp(&a.maximum.unwrap_or(0.0)));
        Ok(Self {
            format: 1,
            notes: remarks,
            ranks,
            findings: findings.into_iter().collect(),
            kernels,
            count: reports.len(),
        })
    }
}

//! What each rank of a job does in a step, and which one the others wait for.
//!
//! A collective ends at about the same time on all ranks. So the rank that came last spends only the
//! transfer in it, and whatever another spends beyond that is waiting. No common clock is needed.

use super::attribution::lines_of;
use super::diagnoses::WORTH_SAYING;
use super::idle::LONG_GAP;
use super::phases::{Phase, Sequence, Step, median};
use super::typical::TypicalStep;
use crate::journal::HOST_COLLECTIVE;
use crate::names::is_collective;
use crate::trace::{Category, Process, Site, Trace, Work};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};

type Times = Vec<(i64, i64)>;

/// One process's longest phase. Times are in nanoseconds, for one step.
#[derive(Clone)]
pub struct RankStep {
    pub process: Process,
    pub phase: usize,
    pub steps: usize,
    pub time: f64,
    /// Without its collectives.
    pub gpu_time: f64,
    /// The time in collectives while the GPU has no other work: the steps' quartiles.
    pub collectives: Option<[f64; 3]>,
    /// Some of them run on the host.
    pub is_on_host: bool,
    /// GPU time by mangled name, and the host's long stretches by the user's line.
    pub kernels: BTreeMap<String, f64>,
    pub host_work: BTreeMap<String, f64>,
    /// The user's line that launches each kernel.
    pub lines: HashMap<String, String>,
}

/// What a slow rank spends more time on than the others.
pub enum Excess {
    Kernel(String),
    HostWork(String),
}

pub struct SlowRank {
    pub index: usize,
    /// What the next slowest rank waits for it in a step, with the least and the most.
    pub wait: [f64; 3],
    /// The largest difference, and its time.
    pub excess: Option<(Excess, f64)>,
}

/// The length of the union.
fn covered(times: impl Iterator<Item = (i64, i64)>) -> f64 {
    let (mut times, mut end, mut all) = (Times::from_iter(times), i64::MIN, 0);
    times.sort_unstable();
    for (from, to) in times {
        all += (to - from.max(end)).max(0);
        end = end.max(to);
    }
    all as f64
}

/// The collectives that ran on the host, by process ID and start.
pub fn host_collectives(trace: &Trace) -> Result<HashMap<i64, Times>> {
    let mut all: HashMap<i64, Times> = HashMap::new();
    trace.report.each_span(&[Category::Range], |span| {
        if span.name.starts_with(HOST_COLLECTIVE) {
            all.entry(span.pid).or_default().push((span.start, span.end()));
        }
        Ok(())
    })?;
    Ok(all)
}

impl RankStep {
    pub fn new(
        trace: &Trace,
        sequence: &Sequence,
        (number, phase): (usize, &Phase),
        on_host: &[(i64, i64)],
    ) -> Self {
        let mut known = HashMap::new();
        let mut exchanges = |it: &Work| {
            let find = || super::kernel_name(trace, it.what).is_some_and(is_collective);
            *known.entry(it.what).or_insert_with(find)
        };
        let mut times_of = |step: &Step| {
            let work = sequence.work[step.launches.clone()].iter();
            let (mut collectives, own): (Vec<&Work>, _) = work.partition(|it| exchanges(it));
            let (span, extent) = (&step.span, |it: &Work| (it.start, it.end()));
            let within = on_host.iter().filter(|it| it.0 < span.end && it.1 > span.start);
            let within = within.map(|it| (it.0.max(span.start), it.1.min(span.end)));
            let collectives = Times::from_iter(collectives.drain(..).map(extent).chain(within));
            let own = own.into_iter().map(extent);
            let alone = covered(own.clone());
            (alone, (!collectives.is_empty()).then(|| covered(own.chain(collectives)) - alone))
        };
        let is_usual = |it: &&Step| !(it.launches.is_empty() || it.is_disturbed || it.is_last);
        let times = Vec::from_iter(phase.steady_steps().filter(is_usual).map(&mut times_of));
        let mut exposed = Vec::from_iter(times.iter().filter_map(|it| it.1));
        exposed.sort_by(f64::total_cmp);
        let quartile = |quarters: usize| exposed[((exposed.len() - 1) * quarters + 2) / 4];
        let mut kernels = BTreeMap::new();
        for work in
            sequence.work[phase.plainest().launches.clone()].iter().filter(|it| !exchanges(it))
        {
            let name = super::kernel_name(trace, work.what);
            name.into_iter()
                .for_each(|it| *kernels.entry(it.to_owned()).or_default() += work.duration as f64);
        }
        Self {
            process: trace
                .processes
                .get(&sequence.work[0].process.into())
                .map(|it| Process::clone(it))
                .unwrap_or_default(),
            phase: number,
            steps: phase.count(),
            time: phase.step_time,
            gpu_time: median(times.iter().map(|it| it.0)).unwrap_or(phase.step_gpu_time),
            collectives: (!exposed.is_empty()).then(|| [1, 2, 3].map(quartile)),
            is_on_host: !on_host.is_empty(),
            kernels,
            host_work: BTreeMap::new(),
            lines: HashMap::new(),
        }
    }

    pub fn add_lines(&mut self, trace: &Trace, step: &TypicalStep, sites: &HashMap<i64, Site>) {
        let line = |site: u32| Some(lines_of(sites.get(&site.into())?)?.own.to_owned());
        let stretches =
            step.calls.iter().map(|it| &it.before).filter(|it| it.time >= LONG_GAP as f64);
        for work in stretches.chain(&step.pauses) {
            for own in work.stacks.iter().filter_map(|&it| line(it)) {
                *self.host_work.entry(own).or_default() += work.time / work.stacks.len() as f64;
            }
        }
        let launched = |work: Work| {
            Some((super::kernel_name(trace, work.what)?.to_owned(), line(work.site?)?))
        };
        self.lines = step.tasks.iter().filter_map(|it| launched(it.work)).collect();
    }
}

/// What the transfer takes, where every rank's collectives are known.
pub fn transfer(ranks: &[RankStep]) -> Option<f64> {
    let times: Option<Vec<f64>> = ranks.iter().map(|it| Some(it.collectives?[1])).collect();
    times.filter(|it| it.len() > 1)?.into_iter().min_by(f64::total_cmp)
}

pub fn slow_rank(ranks: &[RankStep]) -> Option<SlowRank> {
    let least = transfer(ranks)?;
    let index = ranks.iter().position(|it| it.collectives.is_some_and(|it| it[1] == least))?;
    let (slow, others) = (&ranks[index], ranks[..index].iter().chain(&ranks[index + 1..]));
    let own = slow.collectives?;
    let next =
        others.clone().filter_map(|it| it.collectives).min_by(|a, b| a[1].total_cmp(&b[1]))?;
    // Tracing slows the host in the steps in which collectives are seen, which hides some waiting.
    // The most is what the others' GPU work, or the transfer, leaves of a plain step.
    let most = slow.time - others.clone().map(|it| it.gpu_time).fold(0.0, f64::max).max(least);
    let wait = [next[1] - own[1], next[0] - own[2], most].map(|it| it.min(most));
    (wait[1] >= WORTH_SAYING * slow.time).then_some(())?;
    let beyond = |of: fn(&RankStep) -> &BTreeMap<String, f64>, kind: fn(String) -> Excess| {
        let others = others.clone();
        of(slow).iter().map(move |(name, time)| {
            let usual = median(others.clone().map(|it| of(it).get(name).copied().unwrap_or(0.0)));
            (kind(name.clone()), time - usual.unwrap_or(0.0))
        })
    };
    // The host's work makes no step longer while the GPU is the limit, and the reverse.
    let more_on_gpu = slow.gpu_time - median(others.clone().map(|it| it.gpu_time))?;
    let excesses = match 2.0 * more_on_gpu >= wait[0] {
        true => beyond(|it| &it.kernels, Excess::Kernel),
        false => beyond(|it| &it.host_work, Excess::HostWork),
    };
    let excess = excesses.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| 5.0 * it.1 >= wait[0]);
    Some(SlowRank { index, wait, excess })
}

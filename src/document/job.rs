//! The ranks of a job side by side, and the finding about one that the others wait for.

use super::Finding;
use super::attribution::short_line;
use crate::analysis::diagnoses::WORTH_SAYING;
use crate::analysis::ranks::{Excess, RankStep, SlowRank, slow_rank, transfer};
use crate::numbers::{MISSING, duration, percent, rounded};
use crate::trace::place;
use serde::Serialize;

pub const HEADING: [&str; 7] =
    ["Rank", "Steps", "Each step", "GPU work", "Waits", "Transfers", "Host"];
pub const LEGEND: &str = "Waits and Transfers divide the time in collectives for which a rank's GPU has no other work. \
                          The rank that waits least is the slowest.";

/// Times are in nanoseconds, for one step.
#[derive(Serialize)]
pub struct Rank {
    rank: String,
    host: String,
    pid: u32,
    steps: usize,
    step_time: f64,
    step_gpu_time: f64,
    collective_wait: Option<f64>,
    collective_transfer: Option<f64>,
}

#[derive(Default)]
pub struct Job {
    /// Empty for a program of one rank.
    pub ranks: Vec<Rank>,
    pub finding: Option<Finding>,
}

impl Rank {
    /// Under `HEADING`.
    pub fn cells(&self) -> Vec<String> {
        let times = [
            Some(self.step_time),
            Some(self.step_gpu_time),
            self.collective_wait,
            self.collective_transfer,
        ];
        let times = times.map(|time| time.map_or(MISSING.into(), duration));
        [
            &[self.rank.clone(), rounded(self.steps as f64)][..],
            &times,
            std::slice::from_ref(&self.host),
        ]
        .concat()
    }
}

fn finding(slow: &RankStep, name: &str, SlowRank { wait, excess, .. }: SlowRank) -> Finding {
    let (difference, line, advice) = match &excess {
        Some((Excess::Kernel(kernel), time)) => {
            let line = slow.lines.get(kernel);
            let at = line.map(|it| format!(", at {}", short_line(it))).unwrap_or_default();
            let label = crate::names::labels::labels(&[kernel]).concat();
            (
                format!("Its GPU spends {} more than the others' in {label}{at}.", duration(*time)),
                line,
                "Give the ranks equal work, as with batches of like sizes. If that is equal already, check this GPU's clocks and who else uses it.",
            )
        }
        Some((Excess::HostWork(line), time)) => (
            format!(
                "Its host spends {} more than the others' at {}.",
                duration(*time),
                short_line(line)
            ),
            Some(line),
            "Take that work out of the step, as to a thread, or share it among the ranks.",
        ),
        None => (
            "No one kernel or line explains that.".into(),
            None,
            "Check what else runs on its host, and how its process is bound to cores.",
        ),
    };
    let [own, low, high] = wait.map(|it| slow.time / (slow.time - it));
    let place = line.and_then(|it| place(it));
    Finding {
        id: "slow_rank".into(),
        title: format!("The other ranks wait for rank {name}"),
        evidence: format!(
            "In their collectives, each waits for at least {} of a step, which is {}. {difference}",
            duration(wait[0]),
            percent(wait[0], slow.time)
        ),
        advice: advice.into(),
        gain: Some(own),
        gain_range: Some([low, high]),
        assumes: Some("it becomes as fast as the next slowest rank.".into()),
        changes_results: Some(false),
        weight: 100.0 * wait[0] / slow.time,
        file: place.map(|(file, ..)| file.into()),
        line: place.map(|(_, line, _)| line.into()),
        phase: Some(slow.phase),
        ..Finding::default()
    }
}

/// Where no rank is known to be slow, the collectives themselves may cost much.
pub fn collectives_finding(step: &RankStep, is_alone: bool) -> Option<Finding> {
    let exposed = step.collectives?[1].min(step.time - step.gpu_time);
    let compare = "Another rank may be slow: `gpucount report` with the reports of all ranks says so. If none is, exchange less";
    let first = if is_alone { compare } else { "No one rank is slow, so exchange less" };
    let gloo = if step.is_on_host {
        " Gloo copies GPU tensors through the host, which NCCL does not."
    } else {
        ""
    };
    (exposed >= 2.0 * WORTH_SAYING * step.time).then(|| Finding {
        id: "collectives".into(),
        title: "The GPU waits in collectives".into(),
        evidence: format!(
            "It has no other work for {} of a step, which is {}.",
            duration(exposed),
            percent(exposed, step.time)
        ),
        advice: format!(
            "{first} or less often, as by accumulating gradients or sending them in 16 bits.{gloo}"
        ),
        gain: Some(step.time / (step.time - exposed).max(1.0)),
        is_upper_bound: true,
        weight: 100.0 * exposed / step.time,
        phase: Some(step.phase),
        ..Finding::default()
    })
}

impl Job {
    /// `name` is for a process, by its index, that no launcher gave a rank.
    pub fn new(steps: &[RankStep], name: impl Fn(usize) -> String) -> Self {
        if steps.len() < 2 {
            return Self::default();
        }
        let name = |index: usize| {
            steps[index].process.rank.map_or_else(|| name(index), |it| it.to_string())
        };
        let transfer = transfer(steps);
        let rank = |(index, step): (usize, &RankStep)| Rank {
            rank: name(index),
            host: step.process.host.clone(),
            pid: step.process.pid,
            steps: step.steps,
            step_time: step.time.round(),
            step_gpu_time: step.gpu_time.round(),
            collective_wait: step.collectives.zip(transfer).map(|(own, least)| own[1] - least),
            collective_transfer: transfer,
        };
        Self {
            ranks: steps.iter().enumerate().map(rank).collect(),
            finding: slow_rank(steps).map(|it| finding(&steps[it.index], &name(it.index), it)),
        }
    }
}

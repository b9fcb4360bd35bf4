//! The words for findings about the whole program.

use super::Options;
use super::attribution::short_line;
use super::numbers::{quantity, rounded};
use crate::analysis::Program;
use crate::analysis::attribution::called_operator;
use crate::analysis::findings::{Finding, Kind, TINY};
use crate::report::sites::place;
use serde::Serialize;

#[derive(Serialize)]
pub struct Advice {
    pub id: &'static str,
    pub title: String,
    pub gain: f64,
    pub evidence: String,
    pub advice: &'static str,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub modules: Vec<String>,
}

fn advise(program: &Program, span: f64, is_torch: bool, finding: Finding) -> Advice {
    let Finding { kind, amount, gain, line, modules } = finding;
    let either = |torch, native| if is_torch { torch } else { native };
    let (count, total) = (rounded(amount.count as f64), program.total.steady);
    let (share, of_work) = (
        quantity(100.0 * amount.time / span, "%"),
        quantity(100.0 * amount.time / total.time, "%"),
    );
    let idles = |during: &str| {
        format!(
            "The GPU idles for {share} of the time {during}, in gaps of {}",
            quantity(amount.time / amount.count as f64, "ns")
        )
    };
    let (id, title, evidence, advice) = match &kind {
        Kind::LaunchBound => (
            "launch_bound",
            "Bound by launches".into(),
            format!(
                "The GPU idles for {share} of the time between {} launches of {} on average",
                rounded(total.count as f64),
                quantity(total.time / total.count as f64, "ns")
            ),
            either(
                "Replay the step as a CUDA graph: torch.compile(mode=\"reduce-overhead\") or \
                 torch.cuda.graph, with fixed shapes.",
                "Launch the sequence as a CUDA graph, wait less often, or give each launch more \
                 work.",
            ),
        ),
        Kind::HostWaits(call) => (
            "host_waits",
            format!("Idle while the host waits in {call}"),
            idles("during that call"),
            "Move the call out of the loop, or queue the next work before it.",
        ),
        Kind::HostCopies(call) => (
            "host_copies",
            "Idle while the host copies".into(),
            idles(&format!("during {call}")),
            either(
                "Copy from pinned memory with non_blocking=True, a step ahead.",
                "Copy from pinned memory, asynchronously and ahead of need.",
            ),
        ),
        Kind::HostComputes => (
            "host_computes",
            "Idle while the host computes".into(),
            idles("while the host runs its own code or sleeps"),
            either(
                "Overlap that work with the GPU's: load data in workers, and call .item() or \
                 .cpu() less often.",
                "Overlap that work with the GPU's: queue the next kernels before it, or move it \
                 to a thread.",
            ),
        ),
        Kind::PageableCopies => (
            "pageable_copies",
            "Copies of pageable memory".into(),
            format!("They take {share} of the time"),
            either(
                "Use pin_memory=True, which about halves their time, or keep the data on the GPU.",
                "Allocate with cudaMallocHost, which about halves their time, or keep the data on \
                 the GPU.",
            ),
        ),
        Kind::TinyKernels => (
            "tiny_kernels",
            "Many tiny kernels".into(),
            format!(
                "{count} launches of under {} take {of_work} of the GPU time",
                quantity(TINY, "ns")
            ),
            either(
                "Fuse them, as torch.compile does. The gain assumes that this halves their time.",
                "Fuse them. The gain assumes that this halves their time.",
            ),
        ),
        Kind::MovesMemory(operator, dram) => (
            "moves_memory",
            format!("{operator} only moves memory"),
            format!(
                "It takes {of_work} of the GPU time, with DRAM at ~{dram:.0}% of its peak and no \
                 tensor work"
            ),
            "Fuse it with its neighbours, as torch.compile does. The gain assumes that this \
             halves its time.",
        ),
    };
    let before =
        if matches!(kind, Kind::HostWaits(_) | Kind::HostComputes) { "before" } else { "at" };
    let at = line.iter().map(|line| format!("{before} {}", short_line(line)));
    let places: Vec<String> =
        at.chain((!modules.is_empty()).then(|| format!("in {}", modules.join(" and ")))).collect();
    let evidence = if places.is_empty() {
        format!("{evidence}.")
    } else {
        format!("{evidence}, most {}.", places.join(", "))
    };
    let place = line.as_deref().and_then(place);
    Advice {
        id,
        title,
        gain,
        evidence,
        advice,
        file: place.map(|it| it.0.into()),
        line: place.map(|it| it.1),
        modules,
    }
}

pub fn findings(program: &Program, options: &Options) -> Vec<Advice> {
    let Some(idle) = program.idle.as_ref().filter(|_| !options.no_findings) else {
        return Vec::new();
    };
    let is_torch = !program.divide(|_| true, called_operator).is_empty();
    program.findings().into_iter().map(|it| advise(program, idle.span, is_torch, it)).collect()
}

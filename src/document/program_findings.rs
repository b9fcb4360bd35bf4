//! The words for findings about the whole program.

use super::Finding;
use super::attribution::short_line;
use crate::analysis::Program;
use crate::analysis::findings::{Bottleneck, Kind, TINY};
use crate::numbers::{quantity, rounded};
use crate::trace::{Axis, place};

fn advise(program: &Program, span: f64, bottleneck: Bottleneck) -> Finding {
    let Bottleneck { kind, amount, gain, line, modules, example } = bottleneck;
    let is_torch = program.has(Axis::Operator);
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
        Kind::Allocation => (
            "allocation",
            "Idle while the host allocates and frees memory".into(),
            idles("during those calls"),
            either(
                "Let PyTorch keep its cache: remove torch.cuda.empty_cache() from the loop. If \
                 there is none, the GPU's memory is nearly full or sizes keep changing.",
                "Allocate once, outside the loop, or take memory from a pool with cudaMallocAsync.",
            ),
        ),
        Kind::HostWaits(call) => (
            "host_waits",
            format!("Idle while the host waits in {call}"),
            idles("during that call"),
            "Make the call less often, or queue the next work before it.",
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
    let before = if matches!(kind, Kind::Allocation | Kind::HostWaits(_) | Kind::HostComputes) {
        "before"
    } else {
        "at"
    };
    let at = line.iter().map(|line| format!("{before} {}", short_line(line)));
    let places: Vec<String> =
        at.chain((!modules.is_empty()).then(|| format!("in {}", modules.join(" and ")))).collect();
    let evidence = if places.is_empty() {
        format!("{evidence}.")
    } else {
        format!("{evidence}, most {}.", places.join(", "))
    };
    let place = line.as_deref().and_then(place);
    Finding {
        id: id.into(),
        title,
        evidence,
        advice: advice.into(),
        gain: Some(gain),
        is_upper_bound: true,
        weight: 100.0 - 100.0 / gain,
        file: place.map(|(file, ..)| file.into()),
        line: place.map(|(_, line, _)| line.into()),
        modules,
        phase: program.phase(),
        example,
        ..Finding::default()
    }
}

pub fn of(program: &Program) -> Vec<Finding> {
    let span = program.idle.as_ref().map_or(0.0, |idle| idle.span);
    program.bottlenecks().into_iter().map(|it| advise(program, span, it)).collect()
}

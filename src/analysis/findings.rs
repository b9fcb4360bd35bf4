//! What holds the whole program back, and what curing it would gain.

use super::Program;
use super::attribution::{called_operator, own_line};
use super::idle::{Cause, Idle};
use super::tally::{Amount, SiteTotal, Sum};
use crate::trace::{Axis, WorkKind};
use std::collections::BTreeMap;
use std::ops::Range;

/// A finding must save this share of the steady part.
const WORTH_SAYING: f64 = 0.04;
/// Gaps between launches make a finding from this share on. Below it they are hard to avoid.
const LAUNCH_BOUND: f64 = 0.15;
/// In nanoseconds.
pub const TINY: f64 = 5000.0;
/// An operator only moves memory if DRAM is this busy and the tensor cores are no busier, in
/// percent.
const MOVES_MEMORY: (f64, f64) = (25.0, 2.0);
pub const DRAM_BUSY: &str = "dram_busy";
pub const TENSOR_BUSY: &str =
    "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed";

pub enum Kind {
    LaunchBound,
    Allocation,
    /// The GPU was idle while the host was inside this call.
    HostWaits(String),
    HostCopies(String),
    HostComputes,
    PageableCopies,
    TinyKernels,
    /// An operator, and how busy it keeps DRAM.
    MovesMemory(String, f64),
}

pub struct Bottleneck {
    pub kind: Kind,
    /// The gaps, copies or launches that it is about.
    pub amount: Amount,
    /// The speed-up of the steady part if it were cured.
    pub gain: f64,
    /// Where most of it is.
    pub line: Option<String>,
    pub modules: Vec<String>,
    /// When one of its gaps, copies or launches happened.
    pub example: Option<Range<i64>>,
}

impl Program<'_> {
    /// Largest gain first.
    pub fn bottlenecks(&self) -> Vec<Bottleneck> {
        // Work that filters have left out would look like idle time.
        let Some(idle) =
            self.idle.as_ref().filter(|idle| idle.span > 0.0 && self.trace.info.is_whole())
        else {
            return Vec::new();
        };
        let mut findings = self.about_gaps(idle);
        findings.extend(self.about_work(idle));
        findings.retain(|finding| 1.0 - 1.0 / finding.gain >= WORTH_SAYING);
        findings.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        findings
    }

    fn about_gaps(&self, idle: &Idle) -> Vec<Bottleneck> {
        let mut causes: BTreeMap<&Cause, BTreeMap<Option<&str>, Amount>> = BTreeMap::new();
        for ((cause, site), &amount) in &idle.gaps {
            causes
                .entry(cause)
                .or_default()
                .entry(self.site(*site).and_then(own_line))
                .or_default()
                .add(amount);
        }
        let finding = |(cause, lines): (&Cause, BTreeMap<Option<&str>, Amount>)| {
            let mut amount = Amount::default();
            lines.values().for_each(|&it| amount.add(it));
            let kind = match cause {
                Cause::Launching if amount.time < LAUNCH_BOUND * idle.span => return None,
                Cause::Launching => Kind::LaunchBound,
                Cause::Allocating => Kind::Allocation,
                Cause::Call(name) if name.contains("Memcpy") => Kind::HostCopies(name.clone()),
                Cause::Call(name) => Kind::HostWaits(name.clone()),
                Cause::Computing => Kind::HostComputes,
            };
            let line =
                lines.into_iter().max_by(|a, b| a.1.time.total_cmp(&b.1.time))?.0.map(String::from);
            Some(Bottleneck {
                kind,
                amount,
                gain: idle.span / (idle.span - amount.time),
                line,
                modules: Vec::new(),
                example: idle.longest.get(cause).cloned(),
            })
        };
        causes.into_iter().filter_map(finding).collect()
    }

    /// Each of these assumes that its cure halves the time of the work.
    fn about_work(&self, idle: &Idle) -> Vec<Bottleneck> {
        // Streams and GPUs that overlap have more work than time.
        let overlap = ((idle.span - idle.time) / self.total.steady.time).min(1.0);
        let finding = |kind: Kind, keep: &dyn Fn(&SiteTotal) -> bool| {
            let totals = self.site_totals.iter().filter(|total| keep(total));
            let amount = totals.clone().collect::<Sum>().steady;
            let costliest = totals.max_by(|a, b| a.sum.steady.time.total_cmp(&b.sum.steady.time));
            let example = costliest.and_then(|total| total.example.clone());
            let line = match kind {
                Kind::MovesMemory(..) => {
                    self.divide(keep, |site| site.along(Axis::Line).next_back())
                }
                _ => self.divide(keep, own_line),
            };
            let modules = self.module_families(keep).into_iter().take(2).map(|it| it.0).collect();
            let gain = idle.span / (idle.span - overlap * amount.time / 2.0);
            let line = line.into_iter().next().map(|(line, _)| line.into());
            Bottleneck { kind, amount, gain, line, modules, example }
        };
        let is_tiny = |total: &SiteTotal| {
            matches!(total.what, WorkKind::Kernel(_))
                && total.sum.steady.mean().is_some_and(|mean| mean < TINY)
        };
        let mut findings = vec![finding(Kind::PageableCopies, &|total| {
            total.what == WorkKind::Copy { pageable: true }
        })];
        findings
            .extend(Some(finding(Kind::TinyKernels, &is_tiny)).filter(|it| it.amount.count >= 100));
        for (operator, sum) in self.divide(|_| true, called_operator).into_iter().take(8) {
            let values = sum.totals(self.trace);
            let (Some(dram), Some(tensor)) =
                (values.get(DRAM_BUSY).number(), values.get(TENSOR_BUSY).number())
            else {
                continue;
            };
            // A product that reads each weight once cannot be fused away, and compiled code is
            // fused.
            let is_product = ["mm", "matmul", "linear", "conv", "attention", "einsum"]
                .iter()
                .any(|word| operator.contains(word));
            if dram >= MOVES_MEMORY.0
                && tensor <= MOVES_MEMORY.1
                && !is_product
                && operator.starts_with("aten::")
            {
                let is_its = |total: &SiteTotal| {
                    self.site(total.site).and_then(called_operator) == Some(operator)
                };
                findings.push(finding(Kind::MovesMemory(operator.into(), dram), &is_its));
            }
        }
        findings
    }
}

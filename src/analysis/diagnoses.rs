//! Applies the diagnoses to a program: what each is about, and what its cure would gain.

use super::Program;
use super::attribution::{Lines, called_operator, lines_of};
use super::idle::{Cause, Idle};
use super::tally::{Amount, SiteTotal, Sum};
use crate::catalog::diagnoses::{Diagnosis, Gaps, Scope, Selector};
use crate::catalog::formula::Formula;
use crate::trace::{Axis, WorkKind};
use fancy_regex::Regex;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// A finding must save this share of the steady part.
pub const WORTH_SAYING: f64 = 0.04;
pub const DRAM_BUSY: &str = "dram_busy";
pub const TENSOR_BUSY: &str =
    "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed";

/// Some gaps or some work.
#[derive(Default)]
pub struct Evidence<'a> {
    /// The operator or the call, where a diagnosis has a finding for each.
    pub name: &'a str,
    amount: Amount,
    /// Gaps have none.
    work: Option<Sum>,
    /// Where most of it is.
    pub lines: Option<Lines<'a>>,
    pub modules: Vec<String>,
    /// When one of its gaps, copies or launches happened.
    pub example: Option<Range<i64>>,
}

pub struct Bottleneck<'a> {
    pub diagnosis: &'a Diagnosis,
    pub evidence: Evidence<'a>,
    /// The fraction of the steady part that it takes.
    pub share: f64,
    /// The fraction that its cure would save. `None` if that needs a counter which is missing.
    pub saves: Option<f64>,
}

fn matches(pattern: &Regex, text: &str) -> bool {
    pattern.is_match(text).unwrap_or(false)
}

fn gaps_of(cause: &Cause) -> (Gaps, &str) {
    match cause {
        Cause::Launching => (Gaps::Launching, ""),
        Cause::Allocating => (Gaps::Allocating, ""),
        Cause::Call(name) if name.contains("Memcpy") => (Gaps::Copying, name),
        Cause::Call(name) => (Gaps::Waiting, name),
        Cause::Computing => (Gaps::Computing, ""),
    }
}

/// What no diagnosis has explained yet.
struct Unexplained<'a> {
    work: Vec<&'a SiteTotal>,
    causes: Vec<&'a Cause>,
}

impl Program<'_> {
    /// One of `catalog::diagnoses::FIGURES`.
    pub fn figure(&self, evidence: &Evidence, name: &str) -> Option<f64> {
        let Evidence { amount, work, .. } = evidence;
        let counter = |key| work.as_ref()?.totals(self.trace).get(key).number();
        match name {
            "share" => Some(100.0 * amount.time / self.idle.as_ref()?.span),
            "gpu_share" => Some(100.0 * amount.time / self.total.steady.time),
            "count" => Some(amount.count as f64),
            "mean" => amount.mean(),
            "dram_busy" => counter(DRAM_BUSY),
            "tensor_busy" => counter(TENSOR_BUSY),
            "compute_capability" => {
                let (major, minor) = self.trace.devices.values().next()?.compute_capability()?;
                Some(10.0 * major as f64 + minor as f64)
            }
            _ => None,
        }
    }

    fn evaluate(&self, formula: &Formula, evidence: &Evidence) -> Option<f64> {
        let number = formula.evaluate(|name| self.figure(evidence, name).ok_or(()));
        number.ok().filter(|number| number.is_finite())
    }

    fn holds(&self, condition: Option<&Formula>, evidence: &Evidence) -> bool {
        condition.is_none_or(|it| self.evaluate(it, evidence).is_some_and(|verdict| verdict != 0.0))
    }

    /// A module, or where there is none the file and function of the user's line.
    fn module_of(&self, total: &SiteTotal) -> Option<(&str, &str)> {
        let site = self.site(total.site)?;
        let function =
            || crate::trace::place(lines_of(site)?.own).map(|(file, _, name)| (file, name));
        site.along(Axis::Module).next_back().map(|module| (module, "")).or_else(function)
    }

    fn select<'s>(&self, selector: &Selector, work: &[&'s SiteTotal]) -> Vec<&'s SiteTotal> {
        let modules_with = |pattern: &Regex| {
            let runs_it = |total: &&SiteTotal| {
                let mut operators =
                    self.site(total.site).into_iter().flat_map(|it| it.along(Axis::Operator));
                operators.any(|operator| matches(pattern, operator))
            };
            HashSet::from_iter(self.site_totals.iter().filter(runs_it).map(|it| self.module_of(it)))
        };
        let beside: Vec<HashSet<_>> = selector.beside.iter().map(modules_with).collect();
        let fits = |pattern: &Option<Regex>, name: Option<&str>| {
            pattern.as_ref().is_none_or(|pattern| name.is_some_and(|name| matches(pattern, name)))
        };
        let is_selected = |total: &&SiteTotal| {
            (!selector.is_pageable_copy || total.what == WorkKind::Copy { pageable: true })
                && beside.iter().all(|modules| modules.contains(&self.module_of(total)))
                && fits(
                    &selector.operator,
                    self.site(total.site).and_then(called_operator).or(Some("")),
                )
                && fits(&selector.kernel, super::kernel_name(self.trace, total.what))
                && self.holds(selector.when.as_ref(), &figures_of(&[total]))
        };
        work.iter().copied().filter(is_selected).collect()
    }

    fn about_gaps<'s>(&'s self, idle: &Idle, cause: &'s Cause) -> Evidence<'s> {
        let (mut amount, mut lines) = (Amount::default(), BTreeMap::<_, Amount>::new());
        for ((_, site), &own) in idle.gaps.iter().filter(|((own, _), _)| own == cause) {
            amount.add(own);
            lines.entry(self.site(*site).and_then(lines_of)).or_default().add(own);
        }
        let most = lines.into_iter().max_by(|(_, a), (_, b)| a.time.total_cmp(&b.time));
        Evidence {
            name: gaps_of(cause).1,
            amount,
            lines: most.and_then(|(lines, _)| lines),
            example: idle.longest.get(cause).cloned(),
            ..Evidence::default()
        }
    }

    /// Adds where the work is.
    fn locate<'s>(&'s self, evidence: &mut Evidence<'s>, totals: &[&SiteTotal]) {
        let own = HashSet::<_>::from_iter(totals.iter().map(|total| (total.what, total.site)));
        let keep = |total: &SiteTotal| own.contains(&(total.what, total.site));
        let costliest =
            totals.iter().max_by(|a, b| a.sum.steady.time.total_cmp(&b.sum.steady.time));
        evidence.lines = self.divide(keep, lines_of).into_iter().next().map(|(lines, _)| lines);
        evidence.modules =
            self.module_families(keep).into_iter().take(2).map(|(name, _)| name).collect();
        evidence.example = costliest.and_then(|total| total.example.clone());
    }

    /// `None` unless the diagnosis holds, and its cure is worth making.
    fn judge<'s>(
        &self,
        idle: &Idle,
        diagnosis: &'s Diagnosis,
        evidence: Evidence<'s>,
    ) -> Option<Bottleneck<'s>> {
        // Streams and GPUs that overlap have more work than time.
        let overlap = ((idle.span - idle.time) / self.total.steady.time).min(1.0);
        let share =
            evidence.amount.time / idle.span * if evidence.work.is_some() { overlap } else { 1.0 };
        let remains = self.evaluate(&diagnosis.remains, &evidence);
        let saves = remains.map(|remains| share * (1.0 - remains.clamp(0.0, 1.0)));
        let bottleneck = Bottleneck { diagnosis, evidence, share, saves };
        (bottleneck.weight() >= WORTH_SAYING
            && self.holds(diagnosis.when.as_ref(), &bottleneck.evidence))
        .then_some(bottleneck)
    }

    fn apply<'s>(
        &'s self,
        idle: &Idle,
        diagnosis: &'s Diagnosis,
        left: &mut Unexplained<'s>,
    ) -> Vec<Bottleneck<'s>> {
        let mut found = Vec::new();
        match &diagnosis.scope {
            Scope::Gaps(kind) => left.causes.retain(|&cause| {
                let evidence = (gaps_of(cause).0 == *kind).then(|| self.about_gaps(idle, cause));
                let bottleneck =
                    evidence.and_then(|evidence| self.judge(idle, diagnosis, evidence));
                bottleneck.map(|bottleneck| found.push(bottleneck)).is_none()
            }),
            Scope::Work { any_of, each_operator } => {
                let mut groups: BTreeMap<&str, HashMap<_, &SiteTotal>> = BTreeMap::new();
                for total in any_of.iter().flat_map(|selector| self.select(selector, &left.work)) {
                    let operator = self.site(total.site).and_then(called_operator);
                    let name = operator.filter(|_| *each_operator).unwrap_or_default();
                    groups.entry(name).or_default().insert((total.what, total.site), total);
                }
                for (name, own) in groups {
                    let is_own = |total: &&SiteTotal| own.contains_key(&(total.what, total.site));
                    let totals = Vec::from_iter(left.work.iter().copied().filter(is_own));
                    let evidence = Evidence { name, ..figures_of(&totals) };
                    if let Some(mut bottleneck) = self.judge(idle, diagnosis, evidence) {
                        self.locate(&mut bottleneck.evidence, &totals);
                        left.work.retain(|total| !is_own(total));
                        found.push(bottleneck);
                    }
                }
            }
        }
        found
    }

    /// Largest gain first. `None` where there is no whole overview to judge.
    pub fn bottlenecks<'s>(&'s self, diagnoses: &'s [Diagnosis]) -> Option<Vec<Bottleneck<'s>>> {
        // Work that filters have left out would look like idle time.
        let idle =
            self.idle.as_ref().filter(|idle| idle.span > 0.0 && self.trace.info.is_whole())?;
        let mut left = Unexplained {
            work: self.site_totals.iter().filter(|total| total.sum.steady.count > 0).collect(),
            causes: idle.longest.keys().collect(),
        };
        let mut all =
            Vec::from_iter(diagnoses.iter().flat_map(|it| self.apply(idle, it, &mut left)));
        all.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
        Some(all)
    }
}

fn figures_of<'a>(totals: &[&SiteTotal]) -> Evidence<'a> {
    let work: Sum = totals.iter().copied().collect();
    Evidence { amount: work.steady, work: Some(work), ..Evidence::default() }
}

impl Bottleneck<'_> {
    /// What ranks it. Where its saving is unknown, that is half of its time.
    pub fn weight(&self) -> f64 {
        self.saves.unwrap_or(self.share / 2.0)
    }
}

//! The findings about a kernel, with their gain, their line and the next command.

use super::{Choices, Document, Finding, KernelSource, KernelTotal};
use crate::catalog::layout::{self, Rule};
use crate::numbers::{self, quantity};
use crate::trace::values::{Fired, Reading, Values};
use crate::trace::{Kernel, Launch, Trace};
use anyhow::Result;
use std::collections::HashMap;

/// A finding is about the program if it holds for this many kernels, and for half of all.
const MANY_KERNELS: usize = 5;

/// What values and findings are about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Launch(&'a Launch),
    Kernel(&'a KernelTotal),
}

impl<'a> Subject<'a> {
    pub fn kernel(self) -> &'a Kernel {
        match self {
            Self::Launch(launch) => &launch.kernel,
            Self::Kernel(total) => &total.kernel,
        }
    }

    /// The launch, or the first of the kernel that replay tried.
    pub fn first_launch(self) -> Option<&'a Launch> {
        match self {
            Self::Launch(launch) => Some(launch),
            Self::Kernel(total) => total.group.as_ref().map(|group| &group.first),
        }
    }

    pub fn values(self, trace: &'a Trace) -> Values<'a> {
        match self {
            Self::Launch(launch) => trace.values(launch),
            Self::Kernel(total) => total.values(trace),
        }
    }

    /// Whether a row has a meaning for it, which some have not for a range.
    pub fn has_row(self, trace: &Trace, key: &str) -> bool {
        self.first_launch().is_none_or(|launch| trace.applies(launch, key))
    }
}

/// The file and line that each rule blames, by kernel and rule.
#[derive(Default)]
pub(super) struct BlamedLines(HashMap<(i64, String), (String, i64)>);

impl BlamedLines {
    pub fn new(trace: &Trace, choices: &Choices) -> Result<Self> {
        let (rules, mut lines) = (&trace.layout.rules, HashMap::new());
        for kernel in trace.kernels.values().filter(|_| trace.plan.source && !rules.is_empty()) {
            let source = KernelSource::new(trace, kernel, &choices.source_folders)?;
            lines.extend(rules.iter().filter_map(|rule| {
                let line = source.worst_line(rule.line.as_ref()?)?;
                Some(((kernel.id, rule.id.clone()), (line.file.clone(), line.line)))
            }));
        }
        Ok(Self(lines))
    }
}

/// A count, which a mean over launches can leave with a fraction, is whole in a sentence.
fn quote(trace: &Trace, values: &Values, name: &str) -> String {
    match (values.get(name).reading, trace.unit(name)) {
        (Reading::Number(number), unit) if number >= 100.0 && unit != "%" => {
            quantity(number.round(), unit)
        }
        (reading, unit) => numbers::phrase(&reading, unit),
    }
}

impl Document<'_> {
    /// Those that hold for so many kernels that they are said once.
    pub(super) fn common_findings(&self) -> Result<Vec<Finding>> {
        let trace = self.trace;
        let rules = Vec::from_iter(trace.layout.rules.iter().filter(|rule| !rule.once.is_empty()));
        if trace.kernels.len() < MANY_KERNELS || rules.is_empty() {
            return Ok(Vec::new());
        }
        let kernels = self.kernels()?;
        let finding = |rule: &Rule| {
            let holds = |total: &&KernelTotal| {
                let values = total.values(trace);
                rule.when.evaluate(|name| values.get(name).number().ok_or(())) == Ok(1.0)
            };
            let count = kernels.iter().filter(holds).count();
            (count >= MANY_KERNELS && 2 * count >= kernels.len()).then(|| Finding {
                id: rule.id.clone(),
                title: rule.title.clone(),
                evidence: format!("This holds for {count} of the {} kernels.", kernels.len()),
                advice: rule.once.clone(),
                ..Finding::default()
            })
        };
        Ok(rules.into_iter().filter_map(finding).collect())
    }

    /// Largest gain first. `values` are the subject's.
    pub fn findings_of(&self, subject: Subject, values: &Values) -> Vec<Finding> {
        let (trace, kernel) = (self.trace, subject.kernel());
        let fill = |text: &str| layout::fill(text, |name| quote(trace, values, name));
        let lacks = |id: &String| trace.layout.sections.iter().all(|section| section.id != *id);
        let finding = |Fired { rule, weight, gain }: Fired| {
            let (file, line) = self.blamed.0.get(&(kernel.id, rule.id.clone())).cloned().unzip();
            let sections =
                ["SpeedOfLight"].into_iter().chain(rule.deeper.iter().map(String::as_str));
            let flags = Vec::from_iter(sections.flat_map(|id| ["--section", id]));
            let time = self.timed.get(&kernel.mangled).map(|it| it.total);
            Finding {
                id: rule.id.clone(),
                title: rule.title.clone(),
                evidence: fill(&rule.evidence),
                advice: fill(&rule.advice),
                gain,
                is_upper_bound: rule.verdict,
                assumes: Some(rule.assumes.clone())
                    .filter(|text| gain.is_some() && !text.is_empty()),
                saves: gain.zip(time).map(|(gain, time)| (time - time / gain).round()),
                weight,
                file,
                line,
                command: rule
                    .deeper
                    .iter()
                    .any(lacks)
                    .then(|| self.commands.about(subject, &flags))
                    .flatten(),
                ..Finding::default()
            }
        };
        let is_shown = |it: &Fired| self.findings.iter().all(|common| common.id != it.rule.id);
        match self.choices.no_findings {
            true => Vec::new(),
            false => values.findings().into_iter().filter(is_shown).map(finding).collect(),
        }
    }
}

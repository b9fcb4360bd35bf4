//! The words for findings about a kernel, with their gain, their line and the next command.

use super::Options;
use super::numbers::{self, quantity};
use super::table::{Printer, Tone};
use crate::analysis::source::KernelSource;
use crate::catalog::layout::placeholders;
use crate::report::timing::KERNELS;
use crate::report::values::{Fired, Reading, Values};
use crate::report::view::{Kernel, View};
use anyhow::Result;
use serde::Serialize;
use std::collections::HashMap;

/// A finding is about the program if it holds for this many kernels, and for half of all.
const MANY_KERNELS: usize = 5;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    weight: f64,
    evidence: String,
    advice: String,
    #[serde(flatten)]
    cure: Option<Cure>,
}

/// A report that was saved without gains has none of this.
#[derive(Clone, Debug, Default, Serialize)]
struct Cure {
    gain: Option<f64>,
    assumes: Option<String>,
    /// In the whole program, in nanoseconds.
    saves: Option<f64>,
    file: Option<String>,
    line: Option<i64>,
    command: Option<String>,
}

/// What findings need to know of the report as a whole.
#[derive(Clone, Debug, Default)]
pub struct Background {
    /// Those that are said once, instead of for each kernel.
    pub common: Vec<Finding>,
    /// By kernel and rule.
    lines: HashMap<(i64, String), (String, i64)>,
    /// Each kernel's time in a run without counters, by its mangled name.
    times: HashMap<String, f64>,
}

impl Background {
    pub fn new(view: &View, options: &Options) -> Result<Self> {
        let (report, mut background) = (view.report, Self::default());
        let rules = &report.layout.rules;
        if options.no_findings || rules.is_empty() {
            return Ok(background);
        }
        background.times =
            report.timing(KERNELS)?.into_iter().map(|it| (it.name, it.total)).collect();
        for kernel in view.kernels.values().filter(|_| report.plan.source) {
            let source = KernelSource::new(view, kernel, &options.source_folders)?;
            background.lines.extend(rules.iter().filter_map(|rule| {
                let line = source.worst_line(rule.line.as_ref()?)?;
                Some(((kernel.id, rule.id.clone()), (line.file.clone(), line.line)))
            }));
        }
        let may_be_common = || rules.iter().filter(|rule| !rule.once.is_empty());
        if view.kernels.len() < MANY_KERNELS || may_be_common().next().is_none() {
            return Ok(background);
        }
        let groups = view.groups()?;
        for rule in may_be_common() {
            let holds = |values: &Values| {
                rule.when.evaluate(|name| values.get(name).number().ok_or(())) == Ok(1.0)
            };
            let count = groups.iter().filter(|group| holds(&view.group_values(group))).count();
            background.common.extend((count >= MANY_KERNELS && 2 * count >= groups.len()).then(
                || Finding {
                    id: rule.id.clone(),
                    title: rule.title.clone(),
                    weight: 0.0,
                    evidence: format!("This holds for {count} of the {} kernels.", groups.len()),
                    advice: rule.once.clone(),
                    cure: Some(Cure::default()),
                },
            ));
        }
        Ok(background)
    }
}

/// A count, which a mean over launches can leave with a fraction, is whole in a sentence.
fn quote(view: &View, values: &Values, name: &str) -> String {
    match (values.get(name).reading, view.unit(name)) {
        (Reading::Number(number), unit) if number >= 100.0 && unit != "%" => {
            quantity(number.round(), unit)
        }
        (reading, unit) => numbers::phrase(&reading, unit),
    }
}

pub fn findings(view: &View, kernel: &Kernel, values: &Values, options: &Options) -> Vec<Finding> {
    let (background, layout) = (&options.background, &view.report.layout);
    let fill = |text: &str| -> String {
        let quoted = |name: &str| quote(view, values, &name.to_lowercase());
        placeholders(text)
            .flat_map(|(plain, name)| [plain.to_owned(), name.map(quoted).unwrap_or_default()])
            .collect()
    };
    let cure = |Fired { rule, gain, .. }: Fired| {
        let place = background.lines.get(&(kernel.id, rule.id.clone()));
        let lacks = |id: &String| layout.sections.iter().all(|section| section.id != *id);
        let command = || {
            let sections =
                ["SpeedOfLight"].into_iter().chain(rule.deeper.iter().map(String::as_str));
            super::timing::command(
                &view.report.info,
                sections.flat_map(|id| ["--section", id]).chain(["-k", &kernel.name, "-c", "3"]),
            )
        };
        Cure {
            gain,
            assumes: Some(rule.assumes.clone()).filter(|text| gain.is_some() && !text.is_empty()),
            saves: gain
                .zip(background.times.get(&kernel.mangled))
                .map(|(gain, time)| (time - time / gain).round()),
            file: place.map(|it| it.0.clone()),
            line: place.map(|it| it.1),
            command: rule.deeper.iter().any(lacks).then(command),
        }
    };
    let finding = |fired: Fired| Finding {
        id: fired.rule.id.clone(),
        title: fired.rule.title.clone(),
        weight: fired.weight,
        evidence: fill(&fired.rule.evidence),
        advice: fill(&fired.rule.advice),
        cure: layout
            .rules
            .iter()
            .any(|rule| rule.gain.is_some() || rule.line.is_some())
            .then(|| cure(fired)),
    };
    let is_shown = |it: &Fired| {
        !options.no_findings && background.common.iter().all(|common| common.id != it.rule.id)
    };
    values.findings().into_iter().filter(is_shown).map(finding).collect()
}

pub fn times_faster(gain: f64) -> String {
    let digits = [2.0, 10.0].into_iter().filter(|&limit| gain < limit).count();
    format!("{gain:.digits$} times faster")
}

impl Finding {
    /// The title, with the line and the gain.
    pub fn headline(&self) -> String {
        let Cure { gain, file, line, .. } = self.cure.clone().unwrap_or_default();
        let place = file
            .zip(line)
            .map(|(file, line)| format!(", at {}:{line}", super::source::file_name(&file)));
        let gain = gain
            .filter(|&gain| gain >= 1.05)
            .map(|gain| format!(": about {} if cured", times_faster(gain)));
        [self.title.clone(), place.unwrap_or_default(), gain.unwrap_or_default()].concat()
    }

    pub fn explanation(&self) -> String {
        format!("{} {}", self.evidence, self.advice)
    }

    pub fn write(&self, printer: &mut Printer) -> Result<()> {
        let Cure { gain, assumes, saves, command, .. } = self.cure.clone().unwrap_or_default();
        printer.paragraph(Tone::Warning, 2, &format!("Finding: {}", self.headline()))?;
        printer.paragraph(Tone::Plain, 4, &self.explanation())?;
        let saves = saves.map(|time| {
            format!("A cure would save about {} in the whole program. ", quantity(time, "ns"))
        });
        let assumes = assumes.map(|text| format!("The gain assumes that {text}"));
        let text = saves.unwrap_or_default() + &assumes.unwrap_or_default();
        if !text.is_empty() && gain >= Some(1.05) {
            printer.paragraph(Tone::Faint, 4, &text)?;
        }
        Ok(command
            .into_iter()
            .try_for_each(|it| printer.line(Tone::Plain, &format!("    To find out why: {it}")))?)
    }
}

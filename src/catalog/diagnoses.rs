//! What can hold a whole program back, as data. They are applied when a report is read.

use super::formula::Formula;
use super::layout::placeholders;
use super::parse::{flag, formula};
use super::yaml::{self, Node};
use crate::failure::suggest;
use anyhow::Result;
use fancy_regex::Regex;
use std::path::PathBuf;

/// Work belongs to the first that holds for it, so causes come before their symptoms.
const BUILT_IN: [(&str, &str); 13] = embedded!("sections/diagnoses":
    "tensor_cores_unused", "unfused_attention", "unaligned_sizes", "unfused_optimizer",
    "memory_layout", "pageable_copies", "tiny_kernels", "moves_memory", "launch_bound",
    "allocation", "host_copies", "host_waits", "host_computes");

/// What formulas and sentences may name, each with its unit.
pub const FIGURES: [(&str, &str); 7] = [
    ("share", "%"),
    ("gpu_share", "%"),
    ("count", ""),
    ("mean", "ns"),
    ("dram_busy", "%"),
    ("tensor_busy", "%"),
    ("compute_capability", ""),
];
/// In a sentence, the operator or the call that the finding is about.
pub const NAME: &str = "name";

/// What the host does while the GPU idles.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    Launching,
    Allocating,
    Copying,
    Waiting,
    Computing,
}

/// Work that meets all its conditions.
pub struct Selector {
    /// For the mangled name.
    pub kernel: Option<Regex>,
    /// For the operator that the program called, or else for the empty text.
    pub operator: Option<Regex>,
    /// Each matches some operator that the same module has run.
    pub beside: Vec<Regex>,
    pub is_pageable_copy: bool,
    pub when: Option<Formula>,
}

pub enum Scope {
    Gaps(Gaps),
    Work { any_of: Vec<Selector>, each_operator: bool },
}

pub struct Diagnosis {
    pub id: String,
    pub title: String,
    pub scope: Scope,
    pub when: Option<Formula>,
    /// The fraction of its time that the cure leaves.
    pub remains: Formula,
    pub is_upper_bound: bool,
    pub assumes: String,
    pub changes_results: bool,
    pub evidence: String,
    pub advice: String,
    pub advice_for_pytorch: Option<String>,
}

fn check_names<'a>(node: &Node, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let known = FIGURES.map(|(name, _)| name);
    match names.into_iter().find(|name| !known.contains(name)) {
        Some(name) => Err(node.error(match suggest(name, known) {
            near if near.is_empty() => format!("`{name}` is none of {}", known.join(", ")),
            near => format!("`{name}` is no figure of a diagnosis{near}"),
        })),
        None => Ok(()),
    }
}

fn checked_formula(node: &Node) -> Result<Formula> {
    let formula = formula(node)?;
    check_names(node, formula.names()).map(|()| formula)
}

fn sentence(key: &str, node: &Node) -> Result<String> {
    if node.text()?.is_empty() {
        return Err(node.error(format!("`{key}` is empty: write the finding's words there")));
    }
    let names = placeholders(node.text()?).filter_map(|(_, name)| name.map(str::to_lowercase));
    let names = Vec::from_iter(names.filter(|name| name != NAME));
    check_names(node, names.iter().map(String::as_str))?;
    node.text().map(String::from)
}

fn pattern(node: &Node) -> Result<Regex> {
    Regex::new(node.text()?)
        .map_err(|error| node.error(format!("this is not a regular expression: {error}")))
}

fn selector(node: &Node) -> Result<Selector> {
    let mut fields = node.fields()?;
    let selector = Selector {
        kernel: fields.take("kernel").map(pattern).transpose()?,
        operator: fields.take("operator").map(pattern).transpose()?,
        beside: fields.list("beside")?.iter().map(pattern).collect::<Result<_>>()?,
        is_pageable_copy: fields
            .take("copy")
            .map(|it| it.choice(&["pageable"]))
            .transpose()?
            .is_some(),
        when: fields.take("when").map(checked_formula).transpose()?,
    };
    fields.finish().map(|()| selector)
}

fn diagnosis(root: &Node) -> Result<Diagnosis> {
    use Gaps::{Allocating, Computing, Copying, Launching, Waiting};
    let mut fields = root.fields()?;
    let id = fields.need("id")?.text()?.into();
    let scope = match fields.take("gaps") {
        Some(node) => {
            let kind =
                node.choice(&["launching", "allocating", "copying", "waiting", "computing"])?;
            Scope::Gaps([Launching, Allocating, Copying, Waiting, Computing][kind])
        }
        None => Scope::Work {
            any_of: fields.need("work")?.items()?.iter().map(selector).collect::<Result<_>>()?,
            each_operator: flag(fields.take("each_operator"))?,
        },
    };
    let is_about_gaps = matches!(scope, Scope::Gaps(_));
    let diagnosis = Diagnosis {
        id,
        title: sentence("title", fields.need("title")?)?,
        scope,
        when: fields.take("when").map(checked_formula).transpose()?,
        remains: match is_about_gaps {
            true => Formula::zero(),
            false => checked_formula(fields.need("remains")?)?,
        },
        is_upper_bound: is_about_gaps || flag(fields.take("upper_bound"))?,
        assumes: fields.text("assumes")?,
        changes_results: flag(fields.take("changes_results"))?,
        evidence: sentence("evidence", fields.need("evidence")?)?,
        advice: sentence("advice", fields.need("advice")?)?,
        advice_for_pytorch: fields
            .take("advice_for_pytorch")
            .map(|node| sentence("advice_for_pytorch", node))
            .transpose()?,
    };
    fields.finish().map(|()| diagnosis)
}

/// The user's own come first, and replace any later one of the same ID.
pub fn load(own: &[PathBuf]) -> Result<Vec<Diagnosis>> {
    let built_in = BUILT_IN.into_iter().map(|(file, text)| yaml::parse(file, text));
    let mut all: Vec<Diagnosis> = Vec::new();
    for root in own.iter().map(|path| yaml::load(path)).chain(built_in) {
        let next = diagnosis(&root?)?;
        if all.iter().all(|earlier| !earlier.id.eq_ignore_ascii_case(&next.id)) {
            all.push(next);
        }
    }
    Ok(all)
}

//! What can hold a whole program back, as data. They are applied when a report is read.

use super::formula::Formula;
use super::layout::placeholders;
use super::operators::Kind;
use super::parse::{flag, formula};
use super::yaml::{self, Node};
use crate::failure::suggest;
use anyhow::Result;
use fancy_regex::Regex;
use std::path::PathBuf;

/// Work belongs to the first that holds for it, so causes come before their symptoms.
const BUILT_IN: [(&str, &str); 23] = embedded!("sections/diagnoses":
    "round_trips", "pageable_copies", "allocation", "garbage_collection", "recompiling", "data_loading",
    "host_copies", "host_waits", "host_computes", "dense_gradients", "double_precision", "unfused_attention", "tensor_cores_unused",
    "unaligned_sizes", "single_precision", "unfused_optimizer", "memory_layout", "repeated_casts",
    "launch_bound", "moves_memory", "tiny_kernels", "slow_operator", "slow_kernel");

/// What formulas and sentences may name, each with its unit.
pub const FIGURES: [(&str, &str); 36] = [
    ("time", "ns"),
    ("share", "%"),
    ("gpu_share", "%"),
    ("count", ""),
    ("mean", "ns"),
    ("launches", ""),
    ("waits", ""),
    ("idle", "%"),
    ("steps", ""),
    ("trains", ""),
    ("compute_capability", ""),
    ("bytes", "byte"),
    ("returns", ""),
    ("least_pinned", ""),
    ("dram_busy", "%"),
    ("tensor_busy", "%"),
    ("warps_busy", "%"),
    ("most_busy", "%"),
    ("has_shapes", ""),
    ("flops", "flop/s"),
    ("bandwidth", "byte/s"),
    ("possible", "%"),
    ("dram_excess", ""),
    ("element", ""),
    ("alignment", ""),
    ("has_odd_size", ""),
    ("is_double", ""),
    ("on_tables", ""),
    ("least_in_single", ""),
    ("is_rough", ""),
    ("casts_constant", ""),
    ("least", ""),
    ("least_in_tf32", ""),
    ("least_in_half", ""),
    ("least_fused", ""),
    ("least_in_attention", ""),
];
/// In a sentence, the inputs of its costliest operator.
pub const SHAPES: &str = "shapes";
/// In a sentence, the operator or the kernel that the finding is about, or the call that the host
/// was in.
pub const NAME: &str = "name";

/// A kind of the host's work.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    Launching,
    Allocating,
    Copying,
    Waiting,
    Collecting,
    Computing,
}

/// What a diagnosis has a finding for each of.
#[derive(Clone, Copy, PartialEq)]
pub enum Each {
    Nothing,
    Operator,
    Kernel,
}

/// Work that meets all its conditions.
pub struct Selector {
    /// For the mangled name.
    pub kernel: Option<Regex>,
    /// For the operator that the program called, or else for the empty text.
    pub operator: Option<Regex>,
    /// Each matches some operator that the same module has run.
    pub beside: Vec<Regex>,
    /// Those of the operators' models, or any.
    pub kinds: Vec<Kind>,
    pub is_pageable_copy: Option<bool>,
    pub when: Option<Formula>,
    /// It selects nothing unless an earlier one has.
    pub follows: bool,
    /// They come before those of its diagnosis.
    pub remains: Vec<Formula>,
}

pub struct Diagnosis {
    pub id: String,
    pub title: String,
    pub work: Vec<Selector>,
    pub each: Each,
    pub gaps: Option<Gaps>,
    /// Matches a line in most of the stacks that were read during such a gap.
    pub stack: Option<Regex>,
    pub when: Option<Formula>,
    /// The fraction of a launch's time that the cure leaves, by the first that has its figures.
    pub remains: Vec<Formula>,
    /// The host's work for the launches shrinks with them.
    pub fuses: bool,
    /// The share of the time that its cure must save, in percent, if not the usual one.
    pub worth: Option<f64>,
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
    let names = Vec::from_iter(names.filter(|name| name != NAME && name != SHAPES));
    check_names(node, names.iter().map(String::as_str))?;
    node.text().map(String::from)
}

pub(super) fn pattern(node: &Node) -> Result<Regex> {
    Regex::new(node.text()?)
        .map_err(|error| node.error(format!("this is not a regular expression: {error}")))
}

fn selector(node: &Node) -> Result<Selector> {
    let mut fields = node.fields()?;
    let selector = Selector {
        kernel: fields.take("kernel").map(pattern).transpose()?,
        operator: fields.take("operator").map(pattern).transpose()?,
        beside: fields.list("beside")?.iter().map(pattern).collect::<Result<_>>()?,
        kinds: fields.list("kind")?.iter().map(Kind::of).collect::<Result<_>>()?,
        is_pageable_copy: fields
            .take("copy")
            .map(|it| it.choice(&["pinned", "pageable"]))
            .transpose()?
            .map(|it| it == 1),
        when: fields.take("when").map(checked_formula).transpose()?,
        follows: flag(fields.take("follows"))?,
        remains: fields.list("remains")?.iter().map(checked_formula).collect::<Result<_>>()?,
    };
    fields.finish().map(|()| selector)
}

fn diagnosis(root: &Node) -> Result<Diagnosis> {
    use Gaps::{Allocating, Collecting, Computing, Copying, Launching, Waiting};
    let mut fields = root.fields()?;
    let id = fields.need("id")?.text()?.into();
    let kinds = ["launching", "allocating", "copying", "waiting", "collecting", "computing"];
    let gaps = fields.take("gaps").map(|it| it.choice(&kinds)).transpose()?;
    let work = if gaps.is_some() { fields.list("work")? } else { fields.need("work")?.items()? };
    let work: Vec<Selector> = work.iter().map(selector).collect::<Result<_>>()?;
    let remains = match work.iter().all(|it| !it.remains.is_empty()) {
        true => fields.list("remains")?,
        false => fields.need("remains")?.items()?,
    };
    let each = fields.take("each").map(|it| it.choice(&["operator", "kernel"])).transpose()?;
    let diagnosis = Diagnosis {
        id,
        title: sentence("title", fields.need("title")?)?,
        work,
        each: each.map_or(Each::Nothing, |it| [Each::Operator, Each::Kernel][it]),
        gaps: gaps.map(|it| [Launching, Allocating, Copying, Waiting, Collecting, Computing][it]),
        stack: fields.take("stack").map(pattern).transpose()?,
        when: fields.take("when").map(checked_formula).transpose()?,
        remains: remains.iter().map(checked_formula).collect::<Result<_>>()?,
        worth: fields.take("worth").map(Node::number).transpose()?,
        fuses: flag(fields.take("fuses"))?,
        is_upper_bound: flag(fields.take("upper_bound"))?,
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

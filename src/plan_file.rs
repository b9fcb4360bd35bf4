//! The plan file: readable YAML that can be shown with no library, and run after a check.

use crate::catalog::Request;
use crate::catalog::yaml::{self, Node};
use crate::failure::usage;
use crate::nvidia::counter_config::ANY_DOMAIN;
use crate::plan::{Counter, Plan, Schedule};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

const FORMAT: u32 = 1;
const SOURCE_KINDS: [&str; 2] = ["samples", "instructions"];

#[derive(Debug, PartialEq, Serialize)]
pub struct PlanFile {
    pub format: u32,
    pub chip: String,
    pub library: String,
    pub schedule: Schedule,
    pub lower_bound: usize,
    pub library_passes: usize,
    pub split_metrics: usize,
    pub sections: Vec<String>,
    pub requested: Vec<String>,
    pub unavailable: BTreeMap<String, String>,
    pub passes: Vec<PassEntry>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct PassEntry {
    pub index: u32,
    /// `counters`, `samples` or `instructions`.
    pub kind: String,
    pub metrics: Vec<String>,
    pub counters: Vec<String>,
    /// The library's number for the hardware domain of each counter, or 0 to let it choose.
    pub domains: Vec<u32>,
}

impl PlanFile {
    pub fn new(plan: &Plan, request: &Request) -> Self {
        let counters = plan
            .passes
            .iter()
            .zip(plan.dependents())
            .map(|(counters, metrics)| ("counters", &counters[..], metrics));
        let source = SOURCE_KINDS
            .into_iter()
            .filter(|_| plan.source)
            .map(|kind| (kind, &[][..], Vec::new()));
        let entry =
            |((kind, counters, metrics), index): ((&str, &[Counter], Vec<&str>), u32)| PassEntry {
                index,
                kind: kind.into(),
                metrics: metrics.into_iter().map(String::from).collect(),
                counters: counters.iter().map(|counter| counter.name.clone()).collect(),
                domains: counters.iter().map(|counter| counter.domain).collect(),
            };
        Self {
            format: FORMAT,
            chip: plan.chip.clone(),
            library: plan.library.clone(),
            schedule: plan.schedule,
            lower_bound: plan.lower_bound,
            library_passes: plan.library_passes,
            split_metrics: plan.split_metrics(),
            sections: request.sections.clone(),
            requested: request.metrics.clone(),
            unavailable: plan.unavailable.clone(),
            passes: counters.chain(source).zip(1..).map(entry).collect(),
        }
    }

    pub fn request(&self) -> Request {
        let source = self.passes.iter().any(|pass| pass.kind != "counters");
        Request { sections: self.sections.clone(), metrics: self.requested.clone(), source }
    }

    /// The passes alone. The host library adds the metrics when it checks them.
    pub fn skeleton(&self) -> Plan {
        let counters = |pass: &PassEntry| {
            let counter = |(name, &domain): (&String, &u32)| Counter { name: name.clone(), domain };
            pass.counters.iter().zip(&pass.domains).map(counter).collect()
        };
        Plan {
            chip: self.chip.clone(),
            library: self.library.clone(),
            schedule: self.schedule,
            passes: self
                .passes
                .iter()
                .filter(|pass| pass.kind == "counters")
                .map(counters)
                .collect(),
            lower_bound: self.lower_bound,
            library_passes: self.library_passes,
            ..Plan::default()
        }
    }

    /// Each value is written as JSON, which is also YAML.
    pub fn to_yaml(&self) -> String {
        let own = serde_json::json!(self);
        let mut text =
            String::from("# A gpucount plan. Run it with: gpucount --plan FILE PROGRAM\n");
        for key in [
            "format",
            "chip",
            "library",
            "schedule",
            "lower_bound",
            "library_passes",
            "split_metrics",
            "sections",
            "requested",
            "unavailable",
        ] {
            let is_word = |word: &&str| {
                word.starts_with(char::is_alphabetic) && word.chars().all(char::is_alphanumeric)
            };
            text += &format!(
                "{key}: {}\n",
                own[key]
                    .as_str()
                    .filter(is_word)
                    .map_or_else(|| own[key].to_string(), String::from)
            );
        }
        text += if self.passes.is_empty() { "passes: []\n" } else { "passes:\n" };
        for pass in &self.passes {
            let list = if pass.metrics.is_empty() { " []" } else { "" };
            text += &format!("- index: {}\n  kind: {}\n  metrics:{list}\n", pass.index, pass.kind);
            text.extend(pass.metrics.iter().map(|metric| format!("  - {metric}\n")));
            text += &format!("  counters: {:?}\n  domains: {:?}\n", pass.counters, pass.domains);
        }
        text
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(yaml::load(path)?)
    }

    pub fn parse(root: Node) -> Result<Self> {
        let mut fields = root.fields()?;
        let Some(format) = fields.take("format") else {
            return Err(usage(format!(
                "{} is not a gpucount plan: it has no `format`",
                root.place()
            )));
        };
        if format.number::<u32>()? != FORMAT {
            return Err(format
                .error(format!("this gpucount reads plans of format {FORMAT} only: upgrade it")));
        }
        let schedule = match fields.take("schedule") {
            None => Schedule::Packed,
            Some(node) => [Schedule::Packed, Schedule::Library, Schedule::Metrics]
                [node.choice(&["packed", "library", "metrics"])?],
        };
        let mut figure = |key| fields.take(key).map_or(Ok(0), |node| node.number());
        let (lower_bound, library_passes, split_metrics) =
            (figure("lower_bound")?, figure("library_passes")?, figure("split_metrics")?);
        let unavailable =
            fields.take("unavailable").map(Node::pairs).transpose()?.unwrap_or_default();
        let file = Self {
            format: FORMAT,
            chip: fields.need("chip")?.text()?.to_uppercase(),
            library: fields.text("library")?,
            schedule,
            lower_bound,
            library_passes,
            split_metrics,
            sections: fields.texts("sections")?,
            requested: fields.texts("requested")?,
            unavailable: unavailable
                .into_iter()
                .map(|(key, node)| Ok((key.into(), node.text()?.into())))
                .collect::<Result<_>>()?,
            passes: fields
                .need("passes")?
                .items()?
                .iter()
                .zip(1..)
                .map(|(node, index)| pass(node, index))
                .collect::<Result<_>>()?,
        };
        fields.finish()?;
        Ok(file)
    }
}

fn pass(node: &Node, index: u32) -> Result<PassEntry> {
    let mut fields = node.fields()?;
    let given = fields.need("index")?;
    if given.number::<u32>()? != index {
        return Err(
            given.error(format!("passes count from 1 without gaps, so this one must be {index}"))
        );
    }
    let kinds = ["counters", SOURCE_KINDS[0], SOURCE_KINDS[1]];
    let kind = kinds[fields.take("kind").map_or(Ok(0), |node| node.choice(&kinds))?].into();
    let counters: Vec<String> =
        fields.texts("counters")?.iter().map(|name| name.to_lowercase()).collect();
    let domains: Vec<u32> = match fields.take("domains") {
        Some(list) => list.items()?.iter().map(Node::number).collect::<Result<_>>()?,
        None => vec![ANY_DOMAIN; counters.len()],
    };
    if domains.len() != counters.len() {
        return Err(node.error(format!(
            "pass {index} has {} counters but {} domains",
            counters.len(),
            domains.len()
        )));
    }
    let metrics = fields.texts("metrics")?;
    fields.finish()?;
    Ok(PassEntry { index, kind, metrics, counters, domains })
}

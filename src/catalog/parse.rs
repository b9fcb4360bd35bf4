//! Reads section files and counter files.

use super::formula::Formula;
use super::layout::{Body, Rule};
use super::yaml::{Fields, Node};
use crate::journal::MEASURES;
use anyhow::Result;

/// A row of a section, or a short name.
pub struct Entry {
    pub place: String,
    /// Empty for a row that only shows a value defined elsewhere.
    pub name: String,
    pub label: String,
    pub unit: String,
    pub help: String,
    pub body: Body,
    /// Bodies for the chips whose names start with one of these.
    pub overrides: Vec<(Vec<String>, Body)>,
}

impl Entry {
    pub fn body_for(&self, chip: &str) -> &Body {
        let applies = |(chips, _): &&(Vec<String>, Body)| {
            chips.iter().any(|start| chip.starts_with(&start.to_uppercase()))
        };
        self.overrides.iter().find(applies).map_or(&self.body, |(_, body)| body)
    }

    /// Whether the body is only the hardware's metric of the entry's own name.
    pub fn is_hardware(&self, body: &Body) -> bool {
        matches!(body, Body::Formula(it) if it.as_name() == Some(&self.name))
            && self.name.contains("__")
    }

    pub fn names(&self) -> Vec<&str> {
        self.overrides
            .iter()
            .map(|(_, body)| body)
            .chain([&self.body])
            .filter(|body| !self.is_hardware(body))
            .flat_map(Body::names)
            .collect()
    }
}

pub struct SectionFile {
    pub place: String,
    pub id: String,
    pub aliases: Vec<String>,
    pub title: String,
    pub description: String,
    pub sets: Vec<String>,
    /// It asks for the passes of the source view.
    pub source: bool,
    /// Its metrics are the hardware sampler's.
    pub sampled: bool,
    pub rows: Vec<Entry>,
    /// Named values that are not shown.
    pub values: Vec<Entry>,
    pub rules: Vec<(String, Rule)>,
}

pub(super) fn formula(node: &Node) -> Result<Formula> {
    let text = node.text()?;
    Formula::try_from(text.to_owned()).map_err(|error| node.error(format!("bad formula: {error}")))
}

fn line_formula(node: &Node) -> Result<Formula> {
    let (formula, own) = (formula(node)?, ["executed", "samples", "caused"]);
    let known: Vec<&str> = own.into_iter().chain(MEASURES.map(|it| it.0)).collect();
    match formula
        .names()
        .into_iter()
        .find(|name| !known.contains(name) && !name.starts_with("stall_"))
    {
        Some(name) => Err(node
            .error(format!("a line has no `{name}`, only {} and stall_REASON", known.join(", ")))),
        None => Ok(formula),
    }
}

pub(super) fn flag(node: Option<&Node>) -> Result<bool> {
    Ok(node.map_or(Ok(0), |node| node.choice(&["false", "true", "no", "yes"]))? % 2 == 1)
}

fn body(owner: &Node, mut fields: Fields) -> Result<Body> {
    let given = ["metric", "formula", "largest", "absent"].map(|key| fields.take(key));
    fields.finish()?;
    match given {
        [Some(node), None, None, None] => match formula(node)? {
            metric if metric.as_name().is_some() => Ok(Body::Formula(metric)),
            _ => Err(node.error("`metric` takes one name; use `formula` for arithmetic")),
        },
        [None, Some(node), None, None] => formula(node).map(Body::Formula),
        [None, None, Some(node), None] => {
            let option = |(label, node): (&str, &Node)| Ok((label.to_owned(), formula(node)?));
            node.pairs()?.into_iter().map(option).collect::<Result<_>>().map(Body::Largest)
        }
        [None, None, None, Some(node)] => Ok(Body::Absent(node.text()?.into())),
        _ => {
            Err(owner.error("exactly one of `metric`, `formula`, `largest` and `absent` is needed"))
        }
    }
}

fn entry(node: &Node) -> Result<Entry> {
    let mut fields = node.fields()?;
    let named = fields.take("name");
    let name = named.map(|node| {
        formula(node)?
            .as_name()
            .map(String::from)
            .ok_or_else(|| node.error("a name is one word of letters, digits and `_`"))
    });
    let (label, unit, help) = (fields.text("label")?, fields.text("unit")?, fields.text("help")?);
    let special = |node: &Node| {
        let mut fields = node.fields()?;
        let chips = fields
            .need("chips")?
            .items()?
            .iter()
            .map(|chip| chip.text().map(String::from))
            .collect::<Result<_>>()?;
        Ok((chips, body(node, fields)?))
    };
    let overrides = fields.list("overrides")?.iter().map(special).collect::<Result<_>>()?;
    let place = named.unwrap_or(node).place();
    let entry = Entry {
        place,
        name: name.transpose()?.unwrap_or_default(),
        label,
        unit,
        help,
        body: body(node, fields)?,
        overrides,
    };
    let plain = matches!(&entry.body, Body::Formula(formula) if formula.as_name().is_some());
    if entry.name.is_empty() && !(plain && entry.overrides.is_empty() && entry.unit.is_empty()) {
        return Err(node.error("a row with a formula, a unit or overrides needs a `name`"));
    }
    Ok(entry)
}

fn named_entries(nodes: &[Node]) -> Result<Vec<Entry>> {
    let named = |node: &Node| {
        Some(entry(node)?)
            .filter(|entry| !entry.name.is_empty())
            .ok_or_else(|| node.error("`name` is missing"))
    };
    nodes.iter().map(named).collect()
}

fn rule(node: &Node) -> Result<(String, Rule)> {
    let mut fields = node.fields()?;
    let rule = Rule {
        id: fields.need("id")?.text()?.into(),
        title: fields.need("title")?.text()?.into(),
        when: formula(fields.need("when")?)?,
        weight: fields.take("weight").map_or(Ok(Formula::zero()), formula)?,
        gain: fields.take("gain").map(formula).transpose()?,
        assumes: fields.text("assumes")?,
        verdict: flag(fields.take("verdict"))?,
        hides: fields.texts("hides")?,
        line: fields.take("line").map(line_formula).transpose()?,
        deeper: fields.texts("deeper")?,
        once: fields.text("once")?,
        evidence: fields.need("evidence")?.text()?.into(),
        advice: fields.text("advice")?,
    };
    fields.finish()?;
    Ok((node.place(), rule))
}

pub fn section(root: &Node) -> Result<SectionFile> {
    let mut fields = root.fields()?;
    let id = fields.need("id")?;
    let section = SectionFile {
        place: id.place(),
        id: id.text()?.into(),
        aliases: fields.texts("aliases")?,
        title: fields.take("title").unwrap_or(id).text()?.into(),
        description: fields.text("description")?,
        sets: fields.texts("sets")?.iter().map(|set| set.to_lowercase()).collect(),
        source: flag(fields.take("source"))?,
        sampled: flag(fields.take("sampled"))?,
        rows: fields.need("rows")?.items()?.iter().map(entry).collect::<Result<_>>()?,
        values: named_entries(fields.list("values")?)?,
        rules: fields.list("findings")?.iter().map(rule).collect::<Result<_>>()?,
    };
    fields.finish()?;
    Ok(section)
}

pub fn counters(root: &Node) -> Result<Vec<Entry>> {
    named_entries(root.items()?)
}

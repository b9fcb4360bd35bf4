//! What a report shows: sections, formulas and findings, resolved for one chip. A report keeps its
//! layout, so that it reads the same wherever it is opened.

use super::formula::Formula;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The section that holds what `--metrics` asked for.
pub const REQUESTED: &str = "Metrics";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    Formula(Formula),
    /// The label of the option with the largest value; the first wins a tie.
    Largest(Vec<(String, Formula)>),
    /// Why the chip has no such value.
    Absent(String),
}

impl Body {
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Formula(formula) => formula.names(),
            Self::Largest(options) => {
                options.iter().flat_map(|(_, formula)| formula.names()).collect()
            }
            Self::Absent(_) => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// Empty for that of the metric that it stands for.
    pub unit: String,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// A metric, or the name of a definition.
    pub key: String,
    pub label: String,
    pub help: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub id: String,
    pub title: String,
    pub description: String,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub title: String,
    pub when: Formula,
    /// About how much of the kernel's time is at stake, in percent. It ranks a finding that has no
    /// gain.
    pub weight: Formula,
    /// Each `{name}` in these two stands for that value.
    pub evidence: String,
    pub advice: String,
    /// The speed-up that a cure would give, as a factor, and what that takes for granted.
    pub gain: Option<Formula>,
    #[serde(default)]
    pub assumes: String,
    /// It says what limits the kernel, and so is shown even with nothing to gain.
    #[serde(default)]
    pub verdict: bool,
    /// The IDs of the findings that are its symptoms.
    #[serde(default)]
    pub hides: Vec<String>,
    /// Over the counts of a source line. The line with the largest value is to blame.
    pub line: Option<Formula>,
    /// The sections that would say why.
    #[serde(default)]
    pub deeper: Vec<String>,
    /// What to say of the program instead, when it holds for most of its kernels.
    #[serde(default)]
    pub once: String,
}

/// Splits a text into its plain parts, each with the `{name}` that follows it.
pub fn placeholders(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split_inclusive('}').map(|part| {
        match part.strip_suffix('}').and_then(|part| part.rsplit_once('{')) {
            Some((plain, name)) => (plain, Some(name.trim())),
            None => (part, None),
        }
    })
}

/// The text with each `{name}` replaced. `quote` gets the name in lower case.
pub fn fill(text: &str, quote: impl Fn(&str) -> String) -> String {
    let quoted = |name: &str| quote(&name.to_lowercase());
    let part = |(plain, name): (&str, Option<&str>)| {
        plain.to_owned() + &name.map(quoted).unwrap_or_default()
    };
    placeholders(text).map(part).collect()
}

impl Rule {
    pub fn names(&self) -> Vec<&str> {
        let of_gain = self.gain.iter().flat_map(Formula::names);
        self.needs().into_iter().chain(of_gain).collect()
    }

    /// The values without which it does not fire.
    pub fn needs(&self) -> Vec<&str> {
        let quoted = [&self.evidence, &self.advice]
            .into_iter()
            .flat_map(|text| placeholders(text))
            .filter_map(|(_, name)| name);
        self.when.names().into_iter().chain(self.weight.names()).chain(quoted).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub sections: Vec<Section>,
    pub definitions: BTreeMap<String, Definition>,
    pub rules: Vec<Rule>,
}

impl Layout {
    /// Whether a value depends on a launch's grid, block or resources, which a range does not have.
    pub fn needs_a_launch(&self, key: &str) -> bool {
        let (mut waiting, mut seen) = (vec![key], std::collections::HashSet::new());
        while let Some(name) = waiting.pop() {
            if super::facts::LAUNCH_FACTS.iter().any(|fact| fact.0 == name) {
                return true;
            }
            let definition = self.definitions.get(name).filter(|_| seen.insert(name));
            waiting.extend(definition.into_iter().flat_map(|it| it.body.names()));
        }
        false
    }

    /// Adds a section with those of the metrics that are behind its sections and have no row.
    pub fn show_the_rest<'a>(&mut self, metrics: impl Iterator<Item = &'a String>) {
        let (keys, has_sections) = (self.keys(), self.sections.iter().any(|it| it.id != REQUESTED));
        let rest = metrics.filter(|name| has_sections && !keys.contains(&name.as_str()));
        let rows: Vec<Row> = rest
            .map(|name| Row { key: name.clone(), label: name.clone(), help: String::new() })
            .collect();
        let (id, title) = ("OtherMetrics".into(), "Other collected metrics".into());
        self.sections.extend((!rows.is_empty()).then_some(Section {
            id,
            title,
            description: String::new(),
            rows,
        }));
    }

    /// The key of every row, once, in order.
    pub fn keys(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.sections
            .iter()
            .flat_map(|section| &section.rows)
            .map(|row| row.key.as_str())
            .filter(|key| seen.insert(*key))
            .collect()
    }
}

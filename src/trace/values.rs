//! The value of any name for a launch or a kernel: true, or absent with its reason.

use crate::catalog::LONGEST_CHAIN;
use crate::catalog::facts::{DEVICE_PREFIX, Facts, LAUNCH_FACTS};
use crate::catalog::formula::Formula;
use crate::catalog::layout::{Body, Layout, Rule};
use crate::plan::DURATION;
use crate::store::Report;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

pub const UNDEFINED: &str = "undefined";
/// A cure that gains less is not worth advising.
const LEAST_GAIN: f64 = 1.1;

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Number(f64),
    Text(String),
    Missing(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub reading: Reading,
    /// The passes that it needs, also when it is missing.
    pub passes: Vec<u32>,
    /// It joins passes that measured very different durations.
    pub doubtful: bool,
    /// For a value over several launches: how many, and their standard deviation.
    pub samples: Option<u64>,
    pub deviation: Option<f64>,
    pub estimate: bool,
    /// For a sampled value: the fraction of it that came from samples with other work in them.
    pub shared: Option<f64>,
}

impl Value {
    pub fn new(reading: Reading, passes: Vec<u32>) -> Self {
        let reading = match reading {
            Reading::Number(number) if !number.is_finite() => Reading::Missing(UNDEFINED.into()),
            reading => reading,
        };
        Self {
            reading,
            passes,
            doubtful: false,
            samples: None,
            deviation: None,
            estimate: false,
            shared: None,
        }
    }

    pub fn missing(reason: impl Into<String>) -> Self {
        Self::new(Reading::Missing(reason.into()), Vec::new())
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.reading, Reading::Missing(_))
    }

    pub fn number(&self) -> Option<f64> {
        if let Reading::Number(number) = self.reading { Some(number) } else { None }
    }
}

/// A name that the driver answers.
pub fn fact(
    name: &str,
    facts: &Facts,
    attributes: Option<&BTreeMap<String, i64>>,
) -> Option<Value> {
    let number = match name.strip_prefix(DEVICE_PREFIX) {
        Some(attribute) => {
            attributes.and_then(|known| known.get(attribute)).map(|&value| value as f64)
        }
        None => (LAUNCH_FACTS.iter().find(|fact| fact.0 == name)?.2)(facts).map(f64::from),
    };
    Some(number.map_or_else(
        || Value::missing("the driver did not give it"),
        |number| Value::new(Reading::Number(number), Vec::new()),
    ))
}

pub fn unit<'a>(name: &'a str, Report { layout, plan, info, .. }: &'a Report) -> &'a str {
    let mut name = name;
    for _ in 0..LONGEST_CHAIN {
        let Some(definition) = layout.definitions.get(name) else { break };
        match &definition.body {
            Body::Formula(formula) if definition.unit.is_empty() => {
                name = formula.as_name().unwrap_or_default()
            }
            _ => return &definition.unit,
        }
    }
    let of_metric = plan
        .metrics
        .iter()
        .chain(info.sampled.metrics().map(|(metric, _)| metric))
        .find(|metric| metric.name.eq_ignore_ascii_case(name))
        .map(|metric| metric.unit.as_str());
    of_metric
        .or((name == DURATION).then_some("ns"))
        .or(name.contains(".pct").then_some("%"))
        .or_else(|| LAUNCH_FACTS.iter().find(|fact| fact.0 == name).map(|fact| fact.1))
        .unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Fired<'a> {
    pub rule: &'a Rule,
    pub weight: f64,
    pub gain: Option<f64>,
}

type Lookup<'a, Key, Answer> = Box<dyn Fn(&Key) -> Answer + 'a>;

/// Works out the layout's formulas from values that are given.
pub struct Values<'a> {
    layout: &'a Layout,
    given: Lookup<'a, str, Option<Value>>,
    doubts: Lookup<'a, [u32], bool>,
    known: RefCell<HashMap<String, Value>>,
}

impl<'a> Values<'a> {
    /// `doubts` says whether some passes disagree with each other.
    pub fn new(
        layout: &'a Layout,
        given: impl Fn(&str) -> Option<Value> + 'a,
        doubts: impl Fn(&[u32]) -> bool + 'a,
    ) -> Self {
        Self { layout, given: Box::new(given), doubts: Box::new(doubts), known: RefCell::default() }
    }

    pub fn get(&self, name: &str) -> Value {
        self.at_depth(name, 0)
    }

    fn at_depth(&self, name: &str, depth: usize) -> Value {
        if let Some(value) = self.known.borrow().get(name) {
            return value.clone();
        }
        let mut value = match ((self.given)(name), self.layout.definitions.get(name)) {
            (Some(value), _) => value,
            (None, Some(definition)) if depth <= LONGEST_CHAIN => {
                self.compute(&definition.body, depth + 1)
            }
            _ => Value::missing("it was not collected"),
        };
        value.doubtful |=
            value.passes.len() > 1 && value.is_present() && (self.doubts)(&value.passes);
        self.known.borrow_mut().insert(name.into(), value.clone());
        value
    }

    fn compute(&self, body: &Body, depth: usize) -> Value {
        let number = |name: &str| match self.at_depth(name, depth).reading {
            Reading::Number(number) => Ok(number),
            Reading::Text(_) => Err(format!("{name} is not a number")),
            Reading::Missing(reason) => Err(reason),
        };
        let reading = match body {
            Body::Absent(reason) => Err(reason.clone()),
            Body::Formula(formula) => match formula.as_name() {
                Some(name) => return self.at_depth(name, depth),
                None => formula.evaluate(number).map(Reading::Number),
            },
            Body::Largest(options) => options
                .iter()
                .try_fold(None, |best: Option<(&String, f64)>, (label, formula)| {
                    match formula.evaluate(number)? {
                        value if !value.is_finite() => Err(UNDEFINED.into()),
                        value => Ok(best.filter(|best| best.1 >= value).or(Some((label, value)))),
                    }
                })
                .and_then(|best| Ok(Reading::Text(best.ok_or(UNDEFINED)?.0.clone()))),
        };
        let parts: Vec<Value> =
            body.names().into_iter().map(|name| self.at_depth(name, depth)).collect();
        let mut passes: Vec<u32> =
            parts.iter().flat_map(|part| part.passes.iter().copied()).collect();
        passes.sort_unstable();
        passes.dedup();
        let samples = parts.iter().filter_map(|part| part.samples).min();
        Value {
            samples,
            doubtful: parts.iter().any(|part| part.doubtful),
            estimate: parts.iter().any(|part| part.estimate),
            shared: parts.iter().filter_map(|part| part.shared).reduce(f64::max),
            ..Value::new(reading.unwrap_or_else(Reading::Missing), passes)
        }
    }

    /// The findings that no other explains, largest gain first. A rule that lacks a value does not
    /// fire.
    pub fn findings(&self) -> Vec<Fired<'a>> {
        let number = |formula: &Formula| {
            formula
                .evaluate(|name| self.get(name).number().ok_or(()))
                .ok()
                .filter(|it| it.is_finite())
        };
        let fired = |rule: &'a Rule| {
            number(&rule.when).filter(|&verdict| verdict != 0.0)?;
            let complete =
                rule.needs().iter().all(|name| self.get(&name.to_lowercase()).is_present());
            let gain = rule.gain.as_ref().and_then(number).map(|gain| gain.max(1.0));
            let matters = rule.verdict || gain.is_none_or(|gain| gain >= LEAST_GAIN);
            Some(Fired {
                rule,
                weight: number(&rule.weight).filter(|_| complete && matters)?,
                gain,
            })
        };
        let all: Vec<Fired> = self.layout.rules.iter().filter_map(fired).collect();
        let is_symptom =
            |it: &Fired| all.iter().any(|cause| cause.rule.hides.contains(&it.rule.id));
        let mut findings: Vec<Fired> = all.iter().filter(|it| !is_symptom(it)).copied().collect();
        let rank = |it: &Fired| it.gain.unwrap_or(100.0 / (100.0 - it.weight.min(99.0)));
        findings.sort_by(|a, b| rank(b).total_cmp(&rank(a)).then(b.weight.total_cmp(&a.weight)));
        findings
    }
}

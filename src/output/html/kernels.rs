//! The data of the page's list of kernels, and a block for each kernel.

use super::block::{self, compact};
use super::summary;
use crate::document::entries::{Content, Metric};
use crate::document::{Document, KernelSource, KernelTotal, Subject};
use crate::trace::values::Values;
use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};
use std::io::Write;

struct Cells<'a> {
    document: &'a Document<'a>,
    keys: Vec<&'a str>,
    /// Why values are missing.
    reasons: IndexSet<String>,
}

impl<'a> Cells<'a> {
    /// A number or a text, or for a missing value an array with the index of its reason.
    fn plain(&mut self, content: Content) -> Value {
        match content {
            Content::Number { value, .. } => json!(compact(value.0)),
            Content::Text { value } => value.into(),
            Content::Missing { reason, .. } => json!([self.reasons.insert_full(reason).0]),
        }
    }

    /// As `plain`, or an object where there is more to say.
    fn full(&mut self, values: &Values, key: &'a str) -> Value {
        let metric = Metric::new(self.document.trace, values, key);
        let is_missing = matches!(metric.content, Content::Missing { .. });
        let mut cell = json!({"value": self.plain(metric.content)});
        for (name, fact) in [
            ("estimate", metric.estimate.then(|| json!(1))),
            ("passes", (!is_missing && !metric.passes.is_empty()).then(|| json!(metric.passes))),
            ("samples", metric.samples.map(Value::from)),
            ("deviation", metric.deviation.map(|it| json!(compact(it.0)))),
            ("disagree", metric.passes_disagree.then(|| json!(1))),
        ] {
            if let Some(fact) = fact {
                cell[name] = fact;
            }
        }
        if cell.as_object().is_some_and(|it| it.len() == 1) { cell["value"].take() } else { cell }
    }

    /// Each kernel's launches, kept as text. Those of a traced run are on the timeline instead.
    fn launches(&mut self) -> Result<HashMap<i64, Vec<String>>> {
        let (trace, keys) = (self.document.trace, self.keys.clone());
        let mut launches: HashMap<i64, Vec<String>> = HashMap::new();
        if trace.pools_launches() || trace.info.is_traced() {
            return Ok(launches);
        }
        trace.each_launch(|launch| {
            let (values, shape) = (trace.values(&launch), launch.facts.shape);
            let cells = keys.iter().map(|key| self.plain(Metric::new(trace, &values, key).content));
            let disagrees = launch.disagreement().is_some();
            let row =
                json!([launch.id, shape.grid, shape.block, disagrees, Value::from_iter(cells)]);
            launches.entry(launch.kernel.id).or_default().push(row.to_string());
            Ok(())
        })?;
        Ok(launches)
    }
}

/// For each file, the lines that have counts and two more on each side.
fn excerpts(source: &KernelSource) -> Value {
    let excerpt = |(file, text): (&String, &String)| {
        let own = source.lines.iter().filter(|line| line.file == *file);
        let counted = BTreeSet::from_iter(own.map(|line| line.line));
        let is_near =
            |&(number, _): &(i64, _)| counted.range(number - 2..=number + 2).next().is_some();
        (file.clone(), json!(Vec::from_iter((1..).zip(text.lines()).filter(is_near))))
    };
    Value::Object(source.files.iter().map(excerpt).collect())
}

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    let (trace, headlines, shares) = (document.trace, document.headlines(), document.shares()?);
    let keys = trace.layout.keys();
    let mut cells = Cells { document, keys: keys.clone(), reasons: IndexSet::new() };
    let (mut launches, mut rows) = (cells.launches()?, Vec::new());
    for (index, (total, share)) in document.kernels()?.iter().zip(shares.each).enumerate() {
        let (subject, values) = (Subject::Kernel(total), total.values(trace));
        let (KernelTotal { kernel, steady, .. }, findings) =
            (total, document.findings_of(subject, &values));
        let cell = |&key: &_| {
            if subject.has_row(trace, key) { cells.full(&values, key) } else { Value::Null }
        };
        let own = launches.remove(&kernel.id).unwrap_or_default().join(",");
        let mut detail = json!({
            "signature": crate::names::demangle(&kernel.mangled),
            "count": total.count,
            "cells": Value::from_iter(keys.iter().map(cell)),
            "findings": Value::from_iter(findings.iter().map(summary::finding)),
            "launches": serde_json::from_str::<Value>(&format!("[{own}]"))?,
        });
        if trace.plan.source {
            let source = KernelSource { instructions: Vec::new(), ..document.source_of(kernel)? };
            (detail["excerpts"], detail["source"]) = (excerpts(&source), json!(source));
        }
        block::write(out, &format!("kernel-{index}"), &detail)?;
        rows.push((
            document.title_of(total),
            share.map(compact),
            steady.count,
            total.time.map(|_| compact(steady.time)),
            u8::from(total.time_is_estimate),
            Vec::from_iter(headlines.iter().map(|(_, key)| cells.full(&values, key))),
            findings.into_iter().next().map(|finding| finding.title),
            total.cautions(),
        ));
    }
    let needs =
        trace.plan.metrics.iter().zip(0..).map(|(it, index)| (&it.name, trace.needs(index)));
    let layout = json!({
        "sections": trace.layout.sections,
        "keys": keys,
        "units": Vec::from_iter(keys.iter().map(|key| trace.unit(key))),
        "needs": Vec::from_iter(needs),
        "reasons": Vec::from_iter(cells.reasons),
        "headlines": headlines,
        "shares": shares.sentence,
        "shares_are_estimates": shares.are_estimates,
    });
    block::write(out, "layout", &layout)?;
    block::write(out, "kernels", &rows)
}

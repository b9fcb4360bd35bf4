//! One HTML file that works offline. The data goes in as JSON, and the page's script shows it only
//! as text nodes, so no name can become markup.

use super::{Options, json, numbers};
use super::{overview, sampled, timeline::timeline, timing};
use crate::analysis::Program;
use crate::analysis::source::KernelSource;
use crate::report::values::Reading;
use crate::report::view::View;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::Write;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src \
     'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n",
    "<link rel=\"icon\" href=\"data:,\">\n<title>gpucount</title>\n<style>\n",
    include_str!("html/style.css"),
    "</style>\n<body>\n<noscript>This report needs JavaScript.</noscript>\n",
);
const SCRIPT: &str = concat!(
    "<script>\n\"use strict\";\n",
    include_str!("html/elements.js"),
    include_str!("html/charts.js"),
    include_str!("html/kernel.js"),
    include_str!("html/timeline.js"),
    include_str!("html/flame.js"),
    include_str!("html/page.js"),
    "</script>\n</html>\n",
);

pub fn page(out: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    out.write_all(HEAD.as_bytes())?;
    fill(out)?;
    Ok(out.write_all(SCRIPT.as_bytes())?)
}

/// A block of data, which the browser parses only when the script asks for it.
pub fn data(out: &mut dyn Write, id: &str, value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string(value)?.replace('<', "\\u003c");
    Ok(writeln!(out, "<script type=\"application/json\" id=\"{id}\">{text}</script>")?)
}

/// Six digits are more than any counter's value repeats to, and keep the file small.
fn compact(number: f64) -> Value {
    numbers::json(if number.fract() == 0.0 {
        number
    } else {
        format!("{number:.5e}").parse().unwrap_or(number)
    })
}

pub fn write(
    view: &View,
    program: Option<&Program>,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let report = view.report;
    let mut head = json::head(view, program, options)?;
    if report.info.mode.is_none() {
        head["idle"] = timing::idle_sentence(view).into();
        let kernels = report.timing(crate::report::timing::KERNELS)?;
        head["next"] = timing::next_command(&report.info, &timing::names_of(&kernels)).into();
        return page(out, |out| {
            data(out, "report", &head)?;
            data(out, "timeline-data", &timeline(view, options)?)
        });
    }
    let keys = report.layout.keys();
    head["sections"] = json!(report.layout.sections);
    head["keys"] = json!(keys);
    head["units"] = keys.iter().map(|key| view.unit(key)).collect();
    head["needs"] = report
        .plan
        .metrics
        .iter()
        .zip(0..)
        .map(|(metric, index)| json!([metric.name, view.needs(index)]))
        .collect();
    if let Some(program) = program {
        return traced(program, head, options, out);
    }
    let (groups, timed) = (view.groups()?, super::timed_shares(report)?);
    head["timed_shares"] =
        groups.iter().map(|it| timed.get(&it.first.kernel.mangled).copied()).collect();
    head["kernels"] = groups.iter().map(|group| json::group(view, options, group)).collect();
    // Each launch is an array of its values, kept as text; a missing one is the index of its
    // reason.
    let (mut launches, mut reasons): (HashMap<i64, Vec<String>>, Vec<String>) = Default::default();
    if !view.pools_launches() {
        view.each_launch(|launch| {
            let values = view.values(&launch);
            let cell = |key: &&str| match values.get(key).reading {
                Reading::Number(number) => compact(number),
                Reading::Text(text) => text.into(),
                Reading::Missing(reason) => {
                    let known = reasons.iter().position(|known| *known == reason);
                    reasons.extend(known.is_none().then_some(reason));
                    json!([known.unwrap_or(reasons.len() - 1)])
                }
            };
            let row = json!([
                launch.id,
                launch.facts.shape.grid,
                launch.facts.shape.block,
                launch.disagreement().is_some(),
                keys.iter().map(cell).collect::<Value>()
            ]);
            launches.entry(launch.kernel.id).or_default().push(row.to_string());
            Ok(())
        })?;
    }
    head["reasons"] = reasons.into();
    page(out, |out| {
        data(out, "report", &head)?;
        for (index, group) in groups.iter().enumerate() {
            let kernel = &group.first.kernel;
            let own: Value = serde_json::from_str(&format!(
                "[{}]",
                launches.remove(&kernel.id).unwrap_or_default().join(",")
            ))?;
            let mut detail =
                json!({"signature": crate::names::demangle(&kernel.mangled), "launches": own});
            if report.plan.source {
                let source = KernelSource {
                    instructions: Vec::new(),
                    ..KernelSource::new(view, kernel, &options.source_folders)?
                };
                detail["source"] = json!(source);
                detail["excerpts"] = excerpts(&source);
            }
            data(out, &format!("kernel-{index}"), &detail)?;
        }
        Ok(())
    })
}

/// A run that sampled. Its launches are on the timeline, and not in a table.
fn traced(
    program: &Program,
    mut head: Value,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let (view, kernels) = (program.view, program.kernels()?);
    head["summary"] = super::phases::sentences(program)
        .into_iter()
        .chain([sampled::coverage_sentence(view)?])
        .collect();
    head["deeper"] = overview::deeper(program, &kernels, options).into();
    page(out, |out| {
        data(out, "report", &head)?;
        data(out, "timeline-data", &timeline(view, options)?)?;
        kernels.iter().enumerate().try_for_each(|(index, it)| {
            data(
                out,
                &format!("kernel-{index}"),
                &json!({"signature": crate::names::demangle(&it.kernel.mangled), "launches": []}),
            )
        })
    })
}

/// For each file, the lines that have counts and two more on each side.
fn excerpts(source: &KernelSource) -> Value {
    let excerpt = |(file, text): (&String, &String)| {
        let counted: std::collections::BTreeSet<i64> =
            source.lines.iter().filter(|line| line.file == *file).map(|line| line.line).collect();
        let near = text
            .lines()
            .zip(1_i64..)
            .filter(|(_, number)| counted.range(number - 2..=number + 2).next().is_some());
        (file.clone(), near.map(|(text, number)| json!([number, text])).collect::<Value>())
    };
    Value::Object(source.files.iter().map(excerpt).collect())
}

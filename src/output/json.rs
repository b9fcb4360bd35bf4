//! The report as JSON, written a launch at a time.

use super::{Options, Page, cache_policy, findings, finishing_command, numbers, remarks};
use crate::report::summary::Group;
use crate::report::timing::{KERNELS, Statistics};
use crate::report::values::{Reading, Values};
use crate::report::view::{Launch, View};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::io::Write;

const FORMAT: u32 = 1;

/// Every row of the layout, by key.
pub fn metrics(view: &View, values: &Values) -> Map<String, Value> {
    let entry = |key: &str| {
        let value = values.get(key);
        let mut entry = match &value.reading {
            Reading::Number(number) => {
                json!({"value": numbers::json(*number), "unit": view.unit(key)})
            }
            Reading::Text(text) => json!({"value": text}),
            Reading::Missing(reason) => json!({"value": null, "reason": reason}),
        };
        entry["passes"] = json!(value.passes);

        for (name, extra) in [
            ("estimate", (view.is_multiplex() && !value.passes.is_empty()).then_some(true.into())),
            ("samples", value.samples.map(Value::from)),
            ("deviation", value.deviation.map(numbers::json)),
            ("passes_disagree", value.doubtful.then_some(true.into())),
        ] {
            if let Some(extra) = extra.filter(|_| value.is_present()) {
                entry[name] = extra;
            }
        }
        (key.to_owned(), entry)
    };
    view.report.layout.keys().into_iter().map(entry).collect()
}

fn entry(view: &View, options: &Options, launch: &Launch, values: &Values) -> Value {
    let (facts, kernel) = (&launch.facts, &launch.kernel);
    json!({
        "id": launch.id,
        "kernel": kernel.name,
        "label": options.name_of(kernel),
        "mode": launch.mode,
        "process": launch.process.pid,
        "device": facts.shape.device,
        "context": facts.context,
        "stream": facts.stream,
        "grid": facts.shape.grid,
        "block": facts.shape.block,
        "metrics": metrics(view, values),
        "findings": findings(view, values, options),
    })
}

fn launch(view: &View, options: &Options, launch: &Launch) -> Value {
    let mut entry = entry(view, options, launch, &view.values(launch));
    entry["cautions"] = json!(launch.cautions);
    entry["passes_disagree"] = launch.disagreement().is_some().into();
    entry["plain_duration"] = launch.duration.into();
    entry
}

pub fn group(view: &View, options: &Options, group: &Group) -> Value {
    let mut entry = entry(view, options, &group.first, &view.group_values(group));
    entry["count"] = group.count.into();
    entry["time"] = group.time.map(numbers::json).into();
    entry["time_is_estimate"] = group.time_is_estimate.into();
    entry["mixed"] = group.mixed.into();
    entry["cautions"] = json!(group.cautions);
    if !group.same_shape {
        (entry["grid"], entry["block"]) = (Value::Null, Value::Null);
    }
    entry
}

fn timed_kernels(view: &View, options: &Options) -> Result<Vec<Value>> {
    let kernels = view.report.timing(KERNELS)?;
    let entry = |(kernel, named): (&Statistics, Statistics)| {
        let mut entry = json!(kernel);
        (entry["kernel"], entry["label"]) =
            (crate::names::function(&kernel.name).into(), named.name.into());
        entry
    };
    Ok(kernels.iter().zip(super::timing::named(&kernels, options)).map(entry).collect())
}

/// Everything but the launches.
pub fn head(view: &View, options: &Options) -> Result<Value> {
    let report = view.report;
    let info = &report.info;
    let mut head = json!({
        "format": FORMAT,
        "command": info.command,
        "gpu": super::text::gpus(view),
        "library": info.library,
        "incomplete": info.is_incomplete(),
        "notes": remarks(report)?,
        "passes": report.pass_summaries()?,
    });
    if let Some(mode) = info.mode {
        (head["chip"], head["mode"], head["cache"]) =
            (report.plan.chip.as_str().into(), mode.name().into(), cache_policy(report).into());
        head["finish_with"] = finishing_command(report, options)?.into();
        return Ok(head);
    }
    head["kernels"] = timed_kernels(view, options)?.into();
    for (category, ..) in super::timing::TABLES {
        head[category] = json!(report.timing(category)?);
    }
    head["unified_memory"] = json!(report.unified_memory()?);
    (head["gpu_span"], head["gpu_idle"]) =
        (info.gpu_span.into(), info.gpu_span.saturating_sub(info.gpu_busy).into());
    head["dropped_records"] = info.lost_records.into();
    Ok(head)
}

pub fn write(view: &View, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut head = head(view, options)?;
    if view.report.info.mode.is_none() {
        return Ok(writeln!(out, "{head:#}")?);
    }
    let groups =
        || anyhow::Ok(view.groups()?.iter().map(|it| group(view, options, it)).collect::<Vec<_>>());
    if options.per_kernel == Some(true) {
        head["kernels"] = groups()?.into();
    }
    if options.page == Page::Source {
        head["source"] = json!(super::source::kernels(view, options).collect::<Result<Vec<_>>>()?);
    }
    let head = head.to_string();
    write!(out, "{},\n\"launches\":[", &head[..head.len() - 1])?;
    let mut separator = "\n";
    let mut item = |entry: Value| {
        anyhow::Ok(write!(out, "{}{entry}", std::mem::replace(&mut separator, ",\n"))?)
    };
    match view.is_multiplex() {
        true => groups()?.into_iter().try_for_each(item)?,
        false => view.each_launch(|it| item(launch(view, options, &it)))?,
    }
    Ok(writeln!(out, "\n]}}")?)
}

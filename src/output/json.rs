//! The report as JSON, written a launch at a time.

use super::{Options, Page, cache_policy, findings::findings, finishing_command, numbers, remarks};
use crate::analysis::Program;
use crate::analysis::kernels::KernelTotal;
use crate::report::summary::Group;
use crate::report::timing::{KERNELS, Statistics};
use crate::report::values::{Reading, Values};
use crate::report::view::{Launch, View};
use anyhow::Result;
use serde_json::{Map, Value, json};
use std::io::Write;

const FORMAT: u32 = 1;

pub fn metrics<'k>(
    view: &View,
    values: &Values,
    keys: impl IntoIterator<Item = &'k str>,
) -> Map<String, Value> {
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
            (
                "estimate",
                (value.estimate || view.pools_launches() && !value.passes.is_empty())
                    .then_some(true.into()),
            ),
            ("shared", value.shared.map(numbers::json)),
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
    keys.into_iter().map(entry).collect()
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
        "grid": (!launch.is_range()).then_some(facts.shape.grid),
        "block": (!launch.is_range()).then_some(facts.shape.block),
        "metrics": metrics(
            view,
            values,
            view.report.layout.keys().into_iter().filter(|key| view.applies(launch, key))
        ),
        "findings": findings(view, kernel, values, options),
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

/// A kernel of a run that sampled.
fn total(view: &View, options: &Options, total: &KernelTotal) -> Value {
    let (values, sum) = (total.values(view), &total.sum);
    json!({
        "kernel": total.kernel.name,
        "label": options.name_of(&total.kernel),
        "mode": if total.is_replayed { "kernel" } else { "sampled" },
        "count": sum.all.count,
        "time": numbers::json(sum.all.time.round()),
        "steady_count": sum.steady.count,
        "steady_time": numbers::json(sum.steady.time.round()),
        "time_is_estimate": sum.is_estimate,
        "grid": total.same_shape.then_some(total.facts.shape.grid),
        "block": total.same_shape.then_some(total.facts.shape.block),
        "metrics": metrics(view, &values, view.report.layout.keys()),
        "totals": metrics(view, &sum.totals(view), super::sampled::keys(view)),
        "findings": findings(view, &total.kernel, &values, options),
        "cautions": total.replayed.iter().flat_map(|group| &group.cautions).collect::<Vec<_>>(),
    })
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
pub fn head(view: &View, program: Option<&Program>, options: &Options) -> Result<Value> {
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
            (super::chip(report).into(), mode.name().into(), cache_policy(report).into());
        head["finish_with"] = finishing_command(report, options)?.into();
        if !options.background.common.is_empty() {
            head["findings"] = json!(options.background.common);
        }
        if let Some(program) = program {
            head["kernels"] =
                program.kernels()?.iter().map(|it| total(view, options, it)).collect();
            head["sampling"] = json!(super::sampled::coverage(view)?);
            super::attribution::add_json(program, options, &mut head);
            if let Some(idle) = &program.idle {
                head["findings"] = json!(super::advice::findings(program, options));
                head["phases"] = json!(program.phases);
                head["steady"] = json!({
                    "span": idle.span,
                    "idle": idle.time,
                    "warm_up": idle.warm_up,
                    "overhead": idle.overhead
                });
            }
        }
        return Ok(head);
    }
    head["kernels"] = timed_kernels(view, options)?.into();
    for (category, ..) in super::timing::TABLES {
        let rows = report.timing(category)?;
        if category != crate::report::timing::OS_CALLS || info.trace.osrt {
            head[category] = json!(rows);
        }
    }
    program
        .into_iter()
        .for_each(|program| super::attribution::add_json(program, options, &mut head));
    head["unified_memory"] = json!(report.unified_memory()?);
    (head["gpu_span"], head["gpu_idle"]) =
        (info.gpu_span.into(), info.gpu_span.saturating_sub(info.gpu_busy).into());
    head["dropped_records"] = info.lost_records.into();
    Ok(head)
}

pub fn write(
    view: &View,
    program: Option<&Program>,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let mut head = head(view, program, options)?;
    if view.report.info.mode.is_none() {
        return Ok(writeln!(out, "{head:#}")?);
    }
    let groups =
        || anyhow::Ok(view.groups()?.iter().map(|it| group(view, options, it)).collect::<Vec<_>>());
    if options.per_kernel == Some(true) && program.is_none() {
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
    match view.pools_launches() {
        true => groups()?.into_iter().try_for_each(item)?,
        // An overview is about kernels, and lists only the launches that it replayed.
        false
            if program.is_some_and(|it| it.idle.is_some()) && options.per_kernel != Some(false) =>
        {
            view.each_measured(|it| item(launch(view, options, &it)))?
        }
        false => view.each_launch(|it| item(launch(view, options, &it)))?,
    }
    Ok(writeln!(out, "\n]}}")?)
}

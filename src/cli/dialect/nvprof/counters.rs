//! Metrics and events, for each kernel or for each launch.

use super::{EVENTS, Sheet, description, names};
use crate::catalog::Catalog;
use crate::cli::dialect::{columns, write_csv};
use crate::numbers::MISSING;
use crate::trace::Launch;
use anyhow::Result;
use std::collections::BTreeMap;
use std::io::Write;

/// A kernel on a device, with each row's values over its launches.
struct Kernel {
    device: String,
    name: String,
    values: Vec<Vec<Option<f64>>>,
}

fn show(number: Option<f64>, unit: &str) -> String {
    let Some(number) = number else { return MISSING.into() };
    match unit {
        "%" => format!("{number:.2}%"),
        "byte/s" => format!("{:.6}GB/s", number / 1e9),
        "level" => {
            let words =
                ["Idle", "Low", "Low", "Low", "Mid", "Mid", "Mid", "High", "High", "High", "Max"];
            format!("{} ({number:.0})", words[(number.round() as usize).min(10)])
        }
        _ if number.fract() == 0.0 || number >= 1e4 => format!("{number:.0}"),
        _ => format!("{number:.6}"),
    }
}

pub fn write(
    sheet: &Sheet,
    catalog: &Catalog,
    fractions: &[String],
    out: &mut dyn Write,
) -> Result<()> {
    let (trace, keys) = (sheet.trace, sheet.trace.layout.keys());
    let is_fraction = |key: &str| fractions.iter().any(|it| it == key);
    let unit = |key: &str| if is_fraction(key) { "" } else { trace.unit(key) }.to_owned();
    let read = |launch: &Launch| {
        let values = trace.values(launch);
        Vec::from_iter(keys.iter().map(|key| {
            Some(values.get(key).number()? / if is_fraction(key) { 100.0 } else { 1.0 })
        }))
    };
    let device = |launch: &Launch| sheet.device(launch.facts.shape.device);
    if sheet.asked.has("gpu-trace") {
        let first = ["Device", "Context", "Stream", "Kernel"].into_iter();
        let mut rows = vec![first.clone().chain(keys.iter().copied()).map(String::from).collect()];
        let units = first
            .map(|_| String::new())
            .chain(keys.iter().map(|key| unit(key)))
            .map(|it| it.replace("byte/s", "GB/s"));
        rows.extend(sheet.is_csv().then(|| units.collect()));
        trace.each_launch(|it| {
            let first = [
                device(&it),
                it.facts.context.to_string(),
                it.facts.stream.to_string(),
                sheet.name(&it.kernel.mangled),
            ];
            // In CSV the units have a row of their own.
            let bare = |text: String| {
                if sheet.is_csv() {
                    text.trim_end_matches("GB/s").trim_end_matches('%').into()
                } else {
                    text
                }
            };
            let cells = read(&it)
                .into_iter()
                .zip(&keys)
                .map(|(number, key)| bare(show(number, &unit(key))));
            rows.push(first.into_iter().chain(cells).collect());
            Ok(())
        })?;
        return sheet.table(rows, out);
    }
    let mut kernels: BTreeMap<(u32, i64), Kernel> = BTreeMap::new();
    trace.each_launch(|it| {
        let new = || Kernel {
            device: device(&it),
            name: sheet.name(&it.kernel.mangled),
            values: vec![Vec::new(); keys.len()],
        };
        let kernel = kernels.entry((it.facts.shape.device, it.kernel.id)).or_insert_with(new);
        kernel.values.iter_mut().zip(read(&it)).for_each(|(all, number)| all.push(number));
        Ok(())
    })?;
    let mut events = if sheet.asked.has("all-events") { names(EVENTS)? } else { Vec::new() };
    events.extend(sheet.asked.all("events").flat_map(|it| it.split(',')).map(String::from));
    for (kind, heading) in [
        ("Event", ["Invocations", "Event Name", "Min", "Max", "Avg", "Total"]),
        ("Metric", ["Invocations", "Metric Name", "Metric Description", "Min", "Max", "Avg"]),
    ] {
        let is_event = kind == "Event";
        let row = |(&key, values): (&&str, &Vec<Option<f64>>)| {
            // The launches that have a value are the invocations.
            let present = Vec::from_iter(values.iter().flatten().copied());
            let fold = |step: fn(f64, f64) -> f64| present.iter().copied().reduce(step);
            let total = fold(|a, b| a + b);
            let figures =
                [fold(f64::min), fold(f64::max), total.map(|it| it / present.len() as f64), total];
            let figures =
                figures.into_iter().take(3 + usize::from(is_event)).map(|it| show(it, &unit(key)));
            let count = if present.is_empty() { values.len() } else { present.len() };
            let first = [count.to_string(), key.into()]
                .into_iter()
                .chain((!is_event).then(|| description(catalog, key)));
            Vec::from_iter(first.chain(figures))
        };
        let is_of_kind = |key: &&str| events.iter().any(|it| it == key) == is_event;
        let rows = |it: &Kernel| {
            Vec::from_iter(keys.iter().zip(&it.values).filter(|it| is_of_kind(it.0)).map(row))
        };
        if !keys.iter().any(is_of_kind) {
            continue;
        }
        writeln!(out, "{} {kind} result:", sheet.mark)?;
        if sheet.is_csv() {
            write_csv(
                out,
                [["Device", "Kernel"].iter().chain(&heading).map(|&it| it.into()).collect()],
            )?;
            for it in kernels.values() {
                write_csv(
                    out,
                    rows(it)
                        .into_iter()
                        .map(|row| [vec![it.device.clone(), it.name.clone()], row].concat()),
                )?;
            }
            continue;
        }
        let all =
            [heading.map(String::from).to_vec()].into_iter().chain(kernels.values().flat_map(rows));
        let mut lines = columns(&Vec::from_iter(all), |_| true, "  ").into_iter();
        writeln!(out, "{}", lines.next().unwrap_or_default())?;
        let mut last = None;
        for it in kernels.values() {
            if last.replace(&it.device) != Some(&it.device) {
                writeln!(out, "Device \"{}\"", crate::text::plain(&it.device))?;
            }
            writeln!(out, "    Kernel: {}", crate::text::plain(&it.name))?;
            lines.by_ref().take(rows(it).len()).try_for_each(|line| writeln!(out, "{line}"))?;
        }
    }
    Ok(())
}

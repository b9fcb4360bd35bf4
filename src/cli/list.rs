//! `gpucount list`.

use super::flags::{ListFlags, Listing, TextOrJson};
use super::plan::host_and_chip;
use super::print;
use crate::catalog::layout::Body;
use crate::catalog::{Catalog, Request, facts};
use crate::failure::usage;
use crate::nvidia::metric_host::Profiler;
use crate::nvperf::{HostLibrary, locate, metrics};
use crate::output::table::{Printer, Style};
use crate::supervisor::planning::Planner;
use anyhow::Result;
use serde_json::{Value, json};
use std::path::Path;

/// The columns, and a value for each in every row.
type Table = (Vec<&'static str>, Vec<Vec<Value>>);

pub fn list(flags: &ListFlags, cupti_dir: Option<&Path>) -> Result<()> {
    let (columns, rows) = match flags.what {
        Listing::Chips => {
            let chips = HostLibrary::new(&locate::require(cupti_dir, None)?).identify()?.chips;
            (
                vec!["chip", "scheduled by"],
                chips
                    .into_iter()
                    .map(|(chip, raw)| {
                        vec![chip.into(), if raw { "gpucount" } else { "CUPTI" }.into()]
                    })
                    .collect(),
            )
        }
        Listing::Metrics => {
            let (mut host, chip) = host_and_chip(flags.chip.as_deref(), cupti_dir)?;
            let row = |it: metrics::Listed| {
                vec![
                    it.name.into(),
                    format!("{:?}", it.kind).to_lowercase().into(),
                    it.unit.into(),
                    json!(it.passes),
                    it.description.into(),
                ]
            };
            (
                vec!["name", "kind", "unit", "passes", "description"],
                host.metrics(
                    &chip,
                    flags.pattern.as_deref(),
                    if flags.sampled { Profiler::Sampler } else { Profiler::Ranges },
                )?
                .into_iter()
                .map(row)
                .collect(),
            )
        }
        _ => from_catalog(flags, cupti_dir)?,
    };
    if rows.is_empty() {
        return Err(usage(format!(
            "nothing matches {}",
            flags.pattern.as_deref().unwrap_or_default()
        )));
    }
    print(None, |out| {
        if flags.format == TextOrJson::Json {
            let object = |row: &Vec<Value>| {
                Value::Object(
                    columns
                        .iter()
                        .map(|name| name.replace(' ', "_"))
                        .zip(row.iter().cloned())
                        .collect(),
                )
            };
            return Ok(writeln!(out, "{:#}", rows.iter().map(object).collect::<Value>())?);
        }
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => "n/a".into(),
            other => other.to_string(),
        };
        let cells: Vec<Vec<String>> =
            rows.iter().map(|row| row.iter().map(cell).collect()).collect();
        let kinds = format!("{}L", "l".repeat(columns.len() - 1));
        Ok(Printer { out, style: Style::of_standard_output() }
            .table(0, &kinds, &columns, &cells)?)
    })
}

fn from_catalog(flags: &ListFlags, cupti_dir: Option<&Path>) -> Result<Table> {
    let catalog = Catalog::load(&flags.section_folder)?;
    let one = |name: &str| vec![name.to_owned()];
    // Each name, the request for it, and the rest of its row.
    let mut entries: Vec<(String, Request, Vec<String>)> = Vec::new();
    let mut columns = vec!["name"];
    match flags.what {
        Listing::Sections => {
            columns.extend(["sets", "description"]);
            for section in &catalog.sections {
                entries.push((
                    section.id.clone(),
                    catalog.request(&one(&section.id), &[], &[], false)?,
                    vec![section.sets.join(","), section.description.clone()],
                ));
            }
        }
        Listing::Sets => {
            columns.push("sections");
            for set in catalog.sets() {
                let request = catalog.request(&[], &one(set), &[], false)?;
                entries.push((set.into(), request.clone(), vec![request.sections.join(", ")]));
            }
        }
        _ => {
            columns.push("meaning");
            let meaning = |body: &Body| match body {
                Body::Formula(formula) => {
                    formula.text().split_whitespace().collect::<Vec<_>>().join(" ")
                }
                Body::Absent(reason) => format!("none: {reason}"),
                Body::Largest(_) => "a label".into(),
            };
            let chip = flags.chip.as_deref().unwrap_or_default().to_uppercase();
            let short = catalog
                .counters
                .iter()
                .filter(|entry| !entry.is_hardware(entry.body_for(&chip)))
                .map(|entry| (entry.name.clone(), meaning(entry.body_for(&chip))));
            for (name, meaning) in
                short.chain(facts::names().map(|name| (name, "from the driver".into())))
            {
                entries.push((
                    name.clone(),
                    Request { metrics: vec![name], ..Request::default() },
                    vec![meaning],
                ));
            }
        }
    }
    let wanted = metrics::search(flags.pattern.as_deref())?;
    entries.retain(|(name, ..)| wanted(&name.to_lowercase()));
    let mut planning =
        flags.chip.as_deref().map(|chip| host_and_chip(Some(chip), cupti_dir)).transpose()?;
    columns.splice(1..1, planning.as_ref().map(|_| "passes"));
    let row = |(name, request, rest): (String, Request, Vec<String>)| {
        let planner = Planner { catalog: &catalog, request: &request, file: None, unpacked: false };
        let plan =
            planning.as_mut().map(|(host, chip)| planner.plan(host, chip, &[])).transpose()?;
        Ok([name.into()]
            .into_iter()
            .chain(plan.map(|plan| plan.all_passes().len().into()))
            .chain(rest.into_iter().map(Value::from))
            .collect())
    };
    Ok((columns, entries.into_iter().map(row).collect::<Result<_>>()?))
}

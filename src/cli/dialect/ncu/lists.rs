//! The list and query flags.

use crate::catalog::{Catalog, DEFAULT_SET};
use crate::cli::dialect::columns;
use crate::cli::dialect::flags::Translated;
use crate::cli::flags::Cli;
use crate::cli::plan::host_and_chip;
use crate::cli::{log_path, print, reports};
use crate::nvidia::metric_host::Profiler;
use crate::nvperf::{HostLibrary, locate, metrics};
use crate::store::Report;
use anyhow::Result;
use std::collections::BTreeSet;

/// A heading between two rules, and the rows.
fn framed(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let heading: Vec<String> = heading.iter().map(|&it| it.into()).collect();
    let rule = Vec::from_iter(heading.iter().map(|it| "-".repeat(it.len())));
    columns(&Vec::from_iter([rule.clone(), heading, rule].into_iter().chain(rows)), |_| false, " ")
}

fn query(asked: &Translated, cli: &Cli) -> Result<Vec<String>> {
    let (mut host, chip) = host_and_chip(asked.get("chip"), cli.cupti_dir.as_deref())?;
    let profiler = if asked.has("sampled") { Profiler::Sampler } else { Profiler::Ranges };
    let wanted = Vec::from_iter(cli.request.metrics.iter().flat_map(|it| it.split(',')));
    let mut listed = host.metrics(&chip, None, profiler)?;
    listed.retain(|it| wanted.is_empty() || wanted.contains(&it.name.as_str()));
    let rows = listed.iter().flat_map(|it| {
        let suffixes = if asked.has("suffixes") { metrics::usual_suffixes(it.kind) } else { &[""] };
        let row = |suffix| {
            vec![
                format!("{}{suffix}", it.name),
                format!("{:?}", it.kind),
                it.unit.clone(),
                it.description.clone(),
            ]
        };
        suffixes.iter().map(row)
    });
    let table = framed(&["Metric Name", "Metric Type", "Metric Unit", "Metric Description"], rows);
    let last = [table[0].clone(), format!("{} metrics.", table.len() - 3)];
    Ok([format!("Chip {chip}")].into_iter().chain(table).chain(last).collect())
}

/// The metrics of a report, or else those that the request would collect.
fn collected(catalog: &Catalog, asked: &Translated, cli: &Cli) -> Result<Vec<String>> {
    let Some(name) = &cli.import else {
        let chip = asked.get("chip").unwrap_or_default().to_uppercase();
        return Ok(catalog.items(&cli.request.resolve(catalog, false)?, &chip));
    };
    let report = Report::open(&reports::locate(Some(name), cli.cupti_dir.as_deref())?)?;
    let shown = report.layout.keys().into_iter().filter(|key| key.contains("__")).map(String::from);
    Ok(BTreeSet::from_iter(shown.chain(report.plan.metrics.iter().map(|it| it.name.clone())))
        .into_iter()
        .collect())
}

pub fn write(what: &str, asked: &Translated, cli: &Cli) -> Result<()> {
    let catalog = Catalog::load(&cli.request.section_folder)?;
    let (sections, yes) =
        (catalog.sections.iter(), |is: bool| String::from(if is { "yes" } else { "no" }));
    let lines = match what {
        "sets" => {
            let row = |set: &str| {
                let own = sections.clone().filter(|it| it.sets.iter().any(|own| own == set));
                vec![
                    set.into(),
                    Vec::from_iter(own.map(|it| it.id.as_str())).join(", "),
                    yes(set == DEFAULT_SET),
                ]
            };
            framed(&["Identifier", "Sections", "Enabled"], catalog.sets().into_iter().map(row))
        }
        "sections" => {
            let rows = sections.map(|it| {
                vec![it.id.clone(), it.title.clone(), yes(it.sets.contains(&DEFAULT_SET.into()))]
            });
            framed(&["Identifier", "Display Name", "Enabled"], rows)
        }
        "rules" => {
            let rules = sections.flat_map(|it| &it.rules);
            framed(
                &["Identifier", "Description"],
                rules.map(|(_, rule)| vec![rule.id.clone(), rule.title.clone()]),
            )
        }
        "chips" => {
            let chips = HostLibrary::new(&locate::require(cli.cupti_dir.as_deref(), None)?)
                .identify()?
                .chips;
            vec![Vec::from_iter(chips.into_iter().map(|it| it.0.to_lowercase())).join(", ")]
        }
        "collected" => collected(&catalog, asked, cli)?,
        _ => query(asked, cli)?,
    };
    let log = log_path(cli.output.log_file.as_deref(), cli.import.as_slice(), cli.output.force)?;
    print(log.as_deref(), |out| {
        Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", crate::text::plain(line)))?)
    })
}

//! Makes, checks and compiles plans with the host library.

use super::metrics::{Catalog, passes_alone};
use super::worker::Library;
use super::{PlanRequest, cache, switches};
use crate::config::ImageLayout;
use crate::failure::usage;
use crate::nvidia::counter_config::{ANY_DOMAIN, Chip, Placement};
use crate::nvidia::metric_host::MetricHost;
use crate::plan::conflicts::{Conflicts, RawCounter, Verdicts};
use crate::plan::pack::{Packer, Pass};
use crate::plan::{Counter, DURATION, Metric, Plan, Schedule};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Planning time grows with the square of this, and each counter takes 9 kB for every launch.
const MOST_COUNTERS: usize = 1200;

/// A plan with the request's metrics and no passes yet.
fn resolve(library: &Library, catalog: &Catalog, request: &PlanRequest) -> Result<Plan> {
    let mut plan =
        Plan { chip: request.chip.clone(), library: library.version(), ..Plan::default() };
    let mut names = BTreeSet::new();
    for item in &request.items {
        match catalog.expand(item)? {
            Ok(full) => {
                names.extend(full.iter().cloned());
                plan.expansions.extend((full != [item.as_str()]).then(|| (item.clone(), full)));
            }
            Err(reason) => drop(plan.unavailable.insert(item.clone(), reason)),
        }
    }
    let is_link =
        |name: &str| ["nvlrx__", "nvltx__", "pcie__"].iter().any(|unit| name.starts_with(unit));
    let has_others = names.iter().any(|name| !is_link(name) && name != DURATION);
    for name in names {
        match catalog.metric(&name) {
            Ok(_) if is_link(&name) && has_others => {
                let reason = format!(
                    "{name} is an NVLink or PCIe metric, which CUPTI collects only in a run \
                     without other metrics"
                );
                plan.unavailable.insert(name, reason);
            }
            Ok(metric) => plan.metrics.push(metric),
            Err(reason) => drop(plan.unavailable.insert(name, reason)),
        }
    }
    Ok(plan)
}

fn names_of(metrics: &[Metric]) -> Vec<String> {
    metrics.iter().map(|metric| metric.name.clone()).collect()
}

/// Every counter of the metrics once, sorted.
fn counters_of<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> Vec<Placement<'a>> {
    let names: BTreeSet<&str> =
        metrics.into_iter().flat_map(|metric| &metric.counters).map(String::as_str).collect();
    names.into_iter().map(|name| (name, ANY_DOMAIN)).collect()
}

/// The library's own config image for the counters, and its number of passes.
fn library_image(chip: Chip, counters: &[Placement]) -> Result<(Vec<u8>, usize)> {
    let mut config = chip.config()?;
    config.add(counters)?;
    let passes = config.end_group()?;
    Ok((config.image()?, passes))
}

/// Adds the duration as a metric of its own if the passes hold it, and marks the one-pass metrics.
fn finish(plan: &mut Plan, duration: Option<Metric>) {
    if let Some(duration) = duration.filter(|duration| {
        !plan.needs(duration).is_empty() && plan.metrics.iter().all(|it| it.name != DURATION)
    }) {
        plan.metrics.push(duration);
    }
    plan.metrics.sort_by(|a, b| a.name.cmp(&b.name));
    plan.metrics
        .iter_mut()
        .filter(|metric| metric.name == DURATION)
        .for_each(|metric| metric.one_pass = true);
}

fn mark_one_pass(chip: Chip, metrics: &mut [Metric]) {
    metrics.par_iter_mut().for_each(|metric| {
        metric.one_pass = metric.counters.len() <= 24 && passes_alone(chip, metric) == Some(1)
    });
}

pub fn plan(library: &Library, request: &PlanRequest) -> Result<Plan> {
    let (chip, raw) = library.chip(&request.chip, &request.availability)?;
    let catalog = Catalog::new((chip, raw))?;
    let mut plan = resolve(library, &catalog, request)?;
    let duration = catalog.metric(DURATION).ok();
    if plan.metrics.is_empty() {
        return Ok(plan);
    }
    if !raw {
        let (_, passes) = MetricHost::new(chip.cupti, chip.name, chip.availability)?
            .schedule(&names_of(&plan.metrics))?;
        return Ok(Plan {
            schedule: Schedule::Metrics,
            passes: vec![Vec::new(); passes],
            lower_bound: 1,
            library_passes: passes,
            ..plan
        });
    }
    let required = counters_of(&plan.metrics);
    if required.len() > MOST_COUNTERS {
        return Err(usage(format!(
            "the request needs {} raw counters, and a plan holds at most {MOST_COUNTERS}: ask for \
             fewer metrics",
            required.len()
        )));
    }
    let (image, library_passes) = library_image(chip, &required)?;
    let schedule: Vec<Vec<String>> =
        (0..library_passes).map(|pass| chip.counters_in(&image, pass)).collect::<Result<_, _>>()?;
    let required: Vec<String> = required.into_iter().map(|(name, _)| name.into()).collect();
    mark_one_pass(chip, &mut plan.metrics);
    let counters = raw_counters(chip, plan.metrics.iter().chain(&duration))?;
    let conflicts = conflicts(chip, &counters)?;
    let indices = |names: &[String]| -> Vec<usize> {
        names
            .iter()
            .filter_map(|name| counters.binary_search_by(|counter| counter.name.cmp(name)).ok())
            .collect()
    };
    let mut passes: Vec<Pass> = schedule
        .iter()
        .map(|names| indices(names).into_iter().map(|index| (index, ANY_DOMAIN)).collect())
        .collect();
    if !request.unpacked {
        let everywhere =
            duration.as_ref().map(|duration| indices(&duration.counters)).unwrap_or_default();
        let own = |metric: &Metric| {
            indices(&metric.counters)
                .into_iter()
                .filter(|index| metric.name == DURATION || !everywhere.contains(index))
                .collect()
        };
        let groups: BTreeSet<Vec<usize>> =
            plan.metrics.iter().filter(|metric| metric.one_pass).map(own).collect();
        let groups = groups.into_iter().filter(|group| group.len() > 1).collect();
        passes = Packer {
            chip,
            counters: &counters,
            conflicts: &conflicts,
            required: indices(&required),
            groups,
            everywhere,
        }
        .pack(passes)?;
    }
    let counter =
        |(index, domain): (usize, u32)| Counter { name: counters[index].name.clone(), domain };
    plan.passes = passes.into_iter().map(|pass| pass.into_iter().map(counter).collect()).collect();
    plan.schedule = if request.unpacked { Schedule::Library } else { Schedule::Packed };
    // The graph also holds the duration, which a plan may leave out.
    (plan.lower_bound, plan.library_passes) =
        (conflicts.lower_bound().min(plan.passes.len()), library_passes);
    ensure!(
        plan.metrics.iter().all(|metric| !plan.needs(metric).is_empty()),
        "the library's schedule leaves out a counter"
    );
    finish(&mut plan, duration);
    Ok(plan)
}

fn raw_counters<'a>(
    chip: Chip,
    metrics: impl IntoIterator<Item = &'a Metric>,
) -> Result<Vec<RawCounter>> {
    let config = chip.config()?;
    let raw = |(name, _): Placement| Ok(RawCounter::new(name, config.domains_of(name)?));
    counters_of(metrics).into_iter().map(raw).collect()
}

fn conflicts(chip: Chip, counters: &[RawCounter]) -> Result<Conflicts> {
    let entry = cache::Entry::new(
        &chip.cupti.folder,
        "conflicts",
        &[chip.name.as_bytes(), chip.availability].concat(),
    );
    let mut verdicts: Verdicts =
        entry.read().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default();
    let known = verdicts.len();
    let conflicts = Conflicts::find(chip, counters, &mut verdicts)?;
    if verdicts.len() > known {
        entry.write(&postcard::to_stdvec(&verdicts)?);
    }
    Ok(conflicts)
}

pub fn check(library: &Library, request: &PlanRequest, skeleton: Plan) -> Result<Plan> {
    let (chip, raw) = library.chip(&request.chip, &request.availability)?;
    let refuse = |what: String| {
        let made = if skeleton.library == library.version() {
            String::new()
        } else {
            format!(" (it was made with {})", skeleton.library)
        };
        usage(format!(
            "the plan does not hold for CUPTI {}{made}: {what}. Make it again with `gpucount plan`",
            library.version()
        ))
    };
    if skeleton.schedule != Schedule::Packed {
        let items =
            request.items.iter().filter(|it| !request.newer.contains(it)).cloned().collect();
        let again = plan(library, &PlanRequest { unpacked: true, items, ..request.clone() })?;
        let same = (again.schedule, &again.passes) == (skeleton.schedule, &skeleton.passes);
        return if same {
            Ok(again)
        } else {
            Err(refuse("the library now makes other passes".into()))
        };
    }
    if !raw {
        return Err(refuse("this library cannot schedule raw counters".into()));
    }
    let catalog = Catalog::new((chip, raw))?;
    let Plan { lower_bound, library_passes, .. } = skeleton;
    let mut plan = Plan {
        passes: skeleton.passes.clone(),
        lower_bound,
        library_passes,
        ..resolve(library, &catalog, request)?
    };
    if let Some(index) =
        plan.passes.par_iter().position_first(|pass| chip.passes(&placements(pass)) != Ok(1))
    {
        return Err(refuse(format!(
            "the counters of pass {} are unknown or do not fit one pass",
            index + 1
        )));
    }
    let is_newer = |it: &&Metric| request.newer.contains(&it.name) && plan.needs(it).is_empty();
    let newer: Vec<String> =
        plan.metrics.iter().filter(is_newer).map(|it| it.name.clone()).collect();
    plan.metrics.retain(|metric| !newer.contains(&metric.name));
    let reason = |name: &String| {
        format!("the plan has no pass for {name}: make it again with `gpucount plan`")
    };
    plan.unavailable.extend(newer.iter().map(|name| (name.clone(), reason(name))));
    if let Some(metric) = plan.metrics.iter().find(|metric| plan.needs(metric).is_empty()) {
        return Err(refuse(format!("it lacks a counter of {}", metric.name)));
    }
    mark_one_pass(chip, &mut plan.metrics);
    finish(&mut plan, catalog.metric(DURATION).ok());
    Ok(plan)
}

fn placements(pass: &[Counter]) -> Vec<Placement<'_>> {
    pass.iter().map(|counter| (counter.name.as_str(), counter.domain)).collect()
}

fn prefix_of<'a>(chip: Chip, counters: impl Iterator<Item = &'a str>) -> Result<Vec<u8>> {
    let names: BTreeSet<&str> = counters.collect();
    Ok(chip.prefix(&names.into_iter().map(|name| (name, ANY_DOMAIN)).collect::<Vec<_>>())?)
}

/// The prefix of an image that holds every counter of the plan.
pub fn whole_prefix(chip: Chip, plan: &Plan) -> Result<Vec<u8>> {
    prefix_of(chip, plan.passes.iter().flatten().map(|counter| counter.name.as_str()))
}

pub fn compile(
    library: &Library,
    plan: &Plan,
    availability: &[u8],
) -> Result<(Vec<u8>, ImageLayout)> {
    let (chip, _) = library.chip(&plan.chip, availability)?;
    let switches =
        if plan.schedule == Schedule::Metrics { Vec::new() } else { switches::counters(chip) };
    let placed: Vec<Vec<Placement>> = match plan.schedule {
        Schedule::Packed => plan
            .passes
            .par_iter()
            .map(|pass| switches::add(chip, placements(pass), &switches))
            .collect(),
        _ => plan.passes.iter().map(|pass| placements(pass)).collect(),
    };
    let (config, passes) = match plan.schedule {
        _ if plan.passes.is_empty() => return Ok(Default::default()),
        Schedule::Metrics => MetricHost::new(chip.cupti, chip.name, availability)?
            .schedule(&names_of(&plan.metrics))?,
        Schedule::Library => library_image(chip, &counters_of(&plan.metrics))?,
        Schedule::Packed => {
            let (mut config, mut passes) = (chip.config()?, 0);
            for (index, pass) in placed.iter().enumerate() {
                if index > 0 {
                    config.begin_group()?;
                }
                config.add(pass)?;
                passes = config.end_group()?;
            }
            (config.image()?, passes)
        }
    };
    ensure!(
        passes == plan.passes.len(),
        "on this GPU the plan takes {passes} passes instead of {}",
        plan.passes.len()
    );
    if plan.schedule == Schedule::Metrics {
        return Ok((config, ImageLayout::Metrics(names_of(&plan.metrics))));
    }
    for (index, pass) in plan.passes.iter().enumerate() {
        let held = chip.counters_in(&config, index)?;
        ensure!(
            pass.iter().all(|counter| held.contains(&counter.name)),
            "the library moved counters out of pass {}",
            index + 1
        );
    }
    let each = placed.iter().map(|pass| chip.prefix(pass)).collect::<Result<_, _>>()?;
    let all = prefix_of(chip, placed.iter().flatten().map(|&(name, _)| name))?;
    Ok((config, ImageLayout::Prefixes { each, all }))
}

/// Says whether two metrics can share a pass, and what prevents it.
pub fn why(library: &Library, chip_name: &str, names: &[String; 2]) -> Result<String> {
    let (chip, raw) = library.chip(chip_name, &[])?;
    let catalog = Catalog::new((chip, raw))?;
    let mut metrics = Vec::new();
    for name in names {
        let full = catalog.expand(name)?.map_err(usage)?;
        metrics.push(
            catalog.metric(full.first().context("the name stands for nothing")?).map_err(usage)?,
        );
    }
    let request = PlanRequest {
        newer: Vec::new(),
        chip: chip_name.into(),
        items: names_of(&metrics),
        unpacked: false,
        availability: Vec::new(),
    };
    let (a, b, together) =
        (&metrics[0].name, &metrics[1].name, plan(library, &request)?.passes.len());
    if together <= 1 {
        return Ok(format!("{a} and {b} can share a pass on {chip_name}."));
    }
    let mut text =
        format!("{a} and {b} cannot share one pass on {chip_name}: together they take {together}.");
    for metric in &metrics {
        let alone =
            plan(library, &PlanRequest { items: vec![metric.name.clone()], ..request.clone() })?
                .passes
                .len();
        text.extend(
            (alone > 1).then(|| format!("\n{} needs {alone} passes by itself.", metric.name)),
        );
    }
    if !raw {
        return Ok(text);
    }
    let (counters, config) = (raw_counters(chip, &metrics)?, chip.config()?);
    let conflicts = conflicts(chip, &counters)?;
    let domains = |index: usize| {
        counters[index]
            .domains
            .iter()
            .filter_map(|&domain| config.domain_name(domain).ok())
            .collect::<Vec<_>>()
            .join(" or ")
    };
    let of = |metric: &Metric| {
        (0..counters.len())
            .filter(|&index| metric.counters.contains(&counters[index].name))
            .collect::<Vec<_>>()
    };
    let (first, second) = (of(&metrics[0]), of(&metrics[1]));
    let pairs: Vec<_> = first
        .iter()
        .flat_map(|&a| second.iter().map(move |&b| (a, b)))
        .filter(|&(a, b)| conflicts.between(a, b))
        .collect();
    for &(a, b) in pairs.iter().take(5) {
        text += &format!(
            "\nRaw counter {} ({}) conflicts with {} ({}).",
            counters[a].name,
            domains(a),
            counters[b].name,
            domains(b)
        );
    }
    text.extend((pairs.len() > 5).then(|| format!("\n{} more pairs conflict.", pairs.len() - 5)));
    if pairs.is_empty() {
        let shared = first.iter().filter(|&&a| {
            second
                .iter()
                .any(|&b| counters[a].domains.iter().any(|it| counters[b].domains.contains(it)))
        });
        let crowded: BTreeSet<String> = shared.map(|&index| domains(index)).collect();
        text += "\nNo two of their raw counters conflict";
        text += &match crowded.is_empty() {
            true => ".".into(),
            false => format!(
                ", but together they need more slots than there are in: {}.",
                Vec::from_iter(crowded).join("; ")
            ),
        };
    }
    Ok(text)
}

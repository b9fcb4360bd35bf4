//! Turns the counter data of launches into metric values.
//!
//! A metric is evaluated only where the plan shows that all its counters are there, because the
//! library returns plausible wrong numbers for the others.

use super::planner::whole_prefix;
use super::worker::Library;
use super::{switches, undefined};
use crate::journal::{compress, decompress};
use crate::nvidia::combiner::Combiner;
use crate::nvidia::counter_config::Chip;
use crate::nvidia::evaluator::{Evaluator, MetricRequest};
use crate::nvidia::metric_host::MetricHost;
use crate::plan::{DURATION, Metric, Plan, Schedule};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Where one pass of a launch lies among the batch's images.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Part {
    pub pass: u32,
    pub image: usize,
    pub range: usize,
}

/// Launches that have the same passes, and whose counters are also summed.
#[derive(Serialize, Deserialize)]
pub struct Group {
    /// The parts of each launch, by ascending pass.
    pub launches: Vec<Vec<Part>>,
    /// The compressed sum of the group's earlier launches.
    pub total: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub plan: Plan,
    /// Compressed.
    pub images: Vec<Vec<u8>>,
    pub groups: Vec<Group>,
}

/// Metrics by their index in the plan. A value is NaN where it is undefined.
pub type Values = Vec<(usize, f64)>;

#[derive(Default, Serialize, Deserialize)]
pub struct LaunchValues {
    pub values: Values,
    /// The duration that each pass measured, where it has one.
    pub durations: Vec<(u32, f64)>,
    /// Passes whose data turned out to lack counters. The launch is then left out of the sum.
    pub hollow: Vec<u32>,
    /// So is one with passes in which the GPU switched to another process.
    pub preempted: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct GroupValues {
    pub launches: Vec<LaunchValues>,
    /// The new compressed sum, and the metrics of that sum.
    pub total: Option<(Vec<u8>, Values)>,
}

pub type Evaluated = Vec<GroupValues>;

/// Metrics that are evaluated in one call.
#[derive(Default)]
struct Bundle {
    indices: Vec<usize>,
    requests: Vec<MetricRequest>,
}

impl Bundle {
    fn evaluate(&self, evaluator: &Evaluator, image: &[u8], range: usize) -> Result<Values> {
        if self.requests.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self
            .indices
            .iter()
            .copied()
            .zip(evaluator.evaluate(&self.requests, image, range)?)
            .collect())
    }
}

/// Where each metric comes from, for launches with one set of passes.
#[derive(Default)]
struct Recipe {
    /// A metric that lies in one pass is read from that pass's own image, so that it is
    /// consistent.
    single: BTreeMap<u32, Bundle>,
    joined: Bundle,
    all: Bundle,
    duration: Bundle,
    timed_passes: Vec<u32>,
    switches: Option<MetricRequest>,
    /// Plain sums, and the parts of throughputs. Where a counter has no data, any other metric
    /// comes out as NaN, but a throughput as the largest of some of its parts. Each indexes
    /// `suspects`.
    parts: Bundle,
    /// The passes that hold a part's counters.
    suspects: Vec<Vec<u32>>,
}

impl Recipe {
    fn new(plan: &Plan, evaluator: &Evaluator, passes: &[u32]) -> Result<Self> {
        let (mut recipe, mut parts) = (Self::default(), BTreeSet::new());
        for (index, metric) in plan.metrics.iter().enumerate() {
            let Some(cover) = plan.cover(metric, passes) else { continue };
            let request = evaluator.request(&metric.name)?;
            parts.extend(
                metric
                    .name
                    .strip_suffix(".sum")
                    .filter(|_| request.throughput().is_none())
                    .map(String::from),
            );
            parts.extend(
                request
                    .throughput()
                    .map(|index| evaluator.parts_of(index))
                    .transpose()?
                    .into_iter()
                    .flatten(),
            );
            let source = if let [pass] = cover[..] {
                recipe.single.entry(pass).or_default()
            } else {
                &mut recipe.joined
            };
            let duration = (metric.name == DURATION).then_some(&mut recipe.duration);
            for bundle in [source, &mut recipe.all].into_iter().chain(duration) {
                bundle.indices.push(index);
                bundle.requests.push(request);
            }
            if metric.name == DURATION {
                recipe.timed_passes = passes
                    .iter()
                    .copied()
                    .filter(|&pass| plan.cover(metric, &[pass]).is_some())
                    .collect();
            }
        }
        recipe.switches = switches::request(evaluator);
        for part in parts {
            let name = format!("{part}.sum");
            let request = evaluator.request(&name)?;
            let [counters, _] = evaluator.dependencies(request)?;
            if let Some(cover) =
                plan.cover(&Metric { name, unit: String::new(), counters, one_pass: false }, passes)
            {
                recipe.parts.indices.push(recipe.suspects.len());
                recipe.parts.requests.push(request);
                recipe.suspects.push(cover);
            }
        }
        Ok(recipe)
    }

    /// The passes that lack data that they should have.
    fn hollow(&self, parts: &Values, durations: &[(u32, f64)]) -> Vec<u32> {
        let covers: Vec<&Vec<u32>> = parts
            .iter()
            .filter(|(_, value)| value.is_nan())
            .map(|&(part, _)| &self.suspects[part])
            .collect();
        let untimed = durations.iter().filter(|(_, time)| time.is_nan()).map(|&(pass, _)| pass);
        let certain: BTreeSet<u32> = covers
            .iter()
            .filter(|cover| cover.len() == 1)
            .map(|cover| cover[0])
            .chain(untimed)
            .collect();
        let unexplained = covers
            .into_iter()
            .filter(|cover| !cover.iter().any(|pass| certain.contains(pass)))
            .flatten();
        unexplained.chain(&certain).copied().collect::<BTreeSet<_>>().into_iter().collect()
    }
}

struct Work<'a> {
    chip: Chip<'a>,
    plan: &'a Plan,
    images: &'a [Vec<u8>],
    prefix: Vec<u8>,
}

impl<'a> Work<'a> {
    fn evaluator(&self, like: &[u8]) -> Result<Evaluator<'a>> {
        let mut evaluator = Evaluator::new(self.chip.cupti, self.chip.name, &[])?;
        evaluator.use_device_of(like)?;
        Ok(evaluator)
    }

    fn group(&self, group: &Group, recipe: &Recipe) -> Result<GroupValues> {
        let like = self.images.first().context("the batch has no data")?;
        let chunks =
            group.launches.par_chunks(16).map(|launches| self.launches(recipe, like, launches));
        let (values, sums): (Vec<_>, Vec<_>) =
            chunks.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let mut total = Combiner::new(self.chip.cupti, &self.prefix, like)?;
        for sum in group.total.as_deref().map(decompress).transpose()?.iter().chain(&sums) {
            total.add(sum, 0)?;
        }
        let evaluator = self.evaluator(like)?;
        let mut of_total = recipe.all.evaluate(&evaluator, total.image(), 0)?;
        undefined::mark(&mut of_total, self.plan, &evaluator, total.image())?;
        Ok(GroupValues {
            launches: values.into_iter().flatten().collect(),
            total: Some((compress(total.image())?, of_total)),
        })
    }

    /// The values of each launch, and the image of their sum.
    fn launches(
        &self,
        recipe: &Recipe,
        like: &[u8],
        launches: &[Vec<Part>],
    ) -> Result<(Vec<LaunchValues>, Vec<u8>)> {
        let evaluator = self.evaluator(like)?;
        let mut sum = Combiner::new(self.chip.cupti, &self.prefix, like)?;
        let mut results = Vec::new();
        for parts in launches {
            let mut result = LaunchValues::default();
            let mut joined = Combiner::new(self.chip.cupti, &self.prefix, like)?;
            for (index, &Part { pass, image, range }) in parts.iter().enumerate() {
                // CUPTI's replay gives all passes in one image.
                let repeated = parts[..index]
                    .iter()
                    .any(|earlier| (earlier.image, earlier.range) == (image, range));
                let image = &self.images[image];
                if let Some(bundle) = recipe.single.get(&pass) {
                    result.values.extend(bundle.evaluate(&evaluator, image, range)?);
                }
                // An image without this counter gives no number.
                let cycles =
                    recipe.switches.and_then(|it| evaluator.evaluate(&[it], image, range).ok());
                result.preempted.extend(cycles.is_some_and(|it| it[0] > 0.0).then_some(pass));
                if !repeated {
                    joined.join(image, range)?;
                    if recipe.timed_passes.contains(&pass) {
                        result.durations.extend(
                            recipe
                                .duration
                                .evaluate(&evaluator, image, range)?
                                .iter()
                                .map(|&(_, time)| (pass, time)),
                        );
                    }
                }
            }
            result.values.extend(recipe.joined.evaluate(&evaluator, joined.image(), 0)?);
            undefined::mark(&mut result.values, self.plan, &evaluator, joined.image())?;
            result.hollow = recipe
                .hollow(&recipe.parts.evaluate(&evaluator, joined.image(), 0)?, &result.durations);
            if result.hollow.is_empty() && result.preempted.is_empty() {
                sum.add(joined.image(), 0)?;
            }
            results.push(result);
        }
        Ok((results, sum.image().into()))
    }
}

/// With CUPTI's own host API a launch has one image, and nothing can be summed.
fn whole_metrics(
    chip: Chip,
    plan: &Plan,
    images: &[Vec<u8>],
    group: &Group,
) -> Result<GroupValues> {
    let host = MetricHost::new(chip.cupti, chip.name, &[])?;
    let names: Vec<String> = plan.metrics.iter().map(|metric| metric.name.clone()).collect();
    let launch = |parts: &Vec<Part>| {
        let values = match parts.first().filter(|_| parts.len() == plan.passes.len()) {
            Some(part) => host.evaluate(&names, &images[part.image], part.range)?,
            None => Vec::new(),
        };
        Ok(LaunchValues {
            values: values.into_iter().enumerate().collect(),
            ..LaunchValues::default()
        })
    };
    Ok(GroupValues {
        launches: group.launches.iter().map(launch).collect::<Result<_>>()?,
        total: None,
    })
}

pub(super) fn evaluate(
    library: &Library,
    Batch { plan, images, groups }: Batch,
) -> Result<Evaluated> {
    let (chip, raw) = library.chip(&plan.chip, &[])?;
    let images =
        images.into_par_iter().map(|image| decompress(&image)).collect::<Result<Vec<_>, _>>()?;
    if plan.schedule == Schedule::Metrics {
        return groups.iter().map(|group| whole_metrics(chip, &plan, &images, group)).collect();
    }
    ensure!(
        raw,
        "the counters were collected with CUPTI {}, and CUPTI {} cannot evaluate them",
        plan.library,
        library.version()
    );
    let work = Work { chip, plan: &plan, images: &images, prefix: whole_prefix(chip, &plan)? };
    let passes = |group: &Group| {
        group.launches.iter().take(1).flatten().map(|part| part.pass).collect::<Vec<_>>()
    };
    let evaluator = Evaluator::new(chip.cupti, chip.name, &[])?;
    let sets: BTreeSet<Vec<u32>> = groups.iter().map(passes).collect();
    let recipes: BTreeMap<_, _> = sets
        .iter()
        .map(|set| Ok((set, Recipe::new(&plan, &evaluator, set)?)))
        .collect::<Result<_>>()?;
    groups.par_iter().map(|group| work.group(group, &recipes[&passes(group)])).collect()
}

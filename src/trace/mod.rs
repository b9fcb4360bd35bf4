//! A report as its readers see it: launches with their kernels, passes and values, and spans on
//! tracks.

pub mod derived;
pub mod filter;
pub mod groups;
mod kernels;
pub mod tracks;
pub mod values;

pub use crate::store::host::{CallKind, HostCall, Transfer};
pub use crate::store::launches::{Device, Process};
pub use crate::store::operators::{Argument, Operator, Tensor};
pub use crate::store::quiet::QuietStretch;
pub use crate::store::sites::{Axis, Site, place};
pub use crate::store::spans::{Category, Point, Span, Work, WorkKind};
pub use crate::store::{Info, PassSummary, Status};
pub use kernels::Kernel;

use crate::catalog::facts::Facts;
use crate::catalog::layout::Layout;
use crate::plan::{DURATION, Plan, named_passes};
use crate::store::launches::{Launches, PassState, SampledValue};
use crate::store::sampling::{MOST_SHARED, WHOLLY_SHARED};
use crate::store::{PREEMPTED, Report, STRETCHED};
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use values::{Reading, Value, Values};

/// Durations disagree when they differ by more than both of these.
const DISAGREEMENT_SHARE: f64 = 0.2;
const DISAGREEMENT_NS: f64 = 2000.0;

pub fn disagree(durations: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let (low, high) = durations
        .fold((f64::INFINITY, 0.0_f64), |(low, high), time| (low.min(time), high.max(time)));
    (high - low > (low * DISAGREEMENT_SHARE).max(DISAGREEMENT_NS)).then_some((low, high))
}

/// The passes that give each metric of the plan, for launches with some set of passes.
type Covers = Rc<Vec<Option<Vec<u32>>>>;

#[derive(Clone)]
pub struct Launch {
    pub id: i64,
    pub process: Rc<Process>,
    pub kernel: Rc<Kernel>,
    pub shape_id: i64,
    pub facts: Facts,
    pub mode: String,
    pub start: i64,
    /// From a run without counters.
    pub duration: Option<i64>,
    pub passes: Vec<PassState>,
    pub cautions: Vec<String>,
    pub correlation: Option<i64>,
    pub site: Option<i64>,
    /// It has passes, or is meant to.
    pub is_measured: bool,
    /// By the plan's metrics. NaN is undefined.
    stored: Vec<Option<f64>>,
    covers: Covers,
    sampled: Vec<SampledValue>,
}

impl Launch {
    /// It is a range or a whole graph, and so has no grid.
    pub fn is_range(&self) -> bool {
        self.facts.shape.grid == [0; 3]
    }

    fn disagree_among(&self, passes: &[u32]) -> bool {
        disagree(
            self.passes.iter().filter(|it| passes.contains(&it.pass)).filter_map(|it| it.duration),
        )
        .is_some()
    }

    pub fn disagreement(&self) -> Option<(f64, f64)> {
        disagree(self.passes.iter().filter_map(|pass| pass.duration))
    }
}

pub struct Trace<'a> {
    pub report: &'a Report,
    pub info: &'a Info,
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    pub kernels: BTreeMap<i64, Rc<Kernel>>,
    pub devices: BTreeMap<u32, Device>,
    pub processes: BTreeMap<i64, Rc<Process>>,
    shapes: HashMap<i64, (i64, Facts)>,
    /// Indices in the plan, by name in lower case.
    metrics: HashMap<String, usize>,
    covers: RefCell<HashMap<Vec<u32>, Covers>>,
    /// The index and pass of each of the sampler's metrics, by name in lower case.
    sampled: HashMap<String, (usize, u32)>,
    /// The rows that need a single launch's shape.
    of_launches: HashSet<&'a str>,
    /// Another process used the GPU during the run.
    was_shared: bool,
}

impl<'a> Trace<'a> {
    pub fn new(report: &'a Report) -> Result<Self> {
        let shapes = report.shapes()?;
        let shared = |(id, process)| (id, Rc::new(process));
        Ok(Self {
            report,
            info: &report.info,
            plan: &report.plan,
            layout: &report.layout,
            kernels: kernels::labelled(report, &shapes)?,
            devices: report.devices()?,
            processes: report.processes()?.into_iter().map(shared).collect(),
            shapes,
            metrics: report
                .plan
                .metrics
                .iter()
                .map(|metric| metric.name.to_lowercase())
                .zip(0..)
                .collect(),
            covers: RefCell::default(),
            was_shared: report.notes()?.iter().any(|note| note == STRETCHED),
            sampled: report
                .info
                .sampled
                .metrics()
                .enumerate()
                .map(|(index, (metric, pass))| (metric.name.to_lowercase(), (index, pass)))
                .collect(),
            of_launches: report
                .layout
                .keys()
                .into_iter()
                .filter(|key| report.layout.needs_a_launch(key))
                .collect(),
        })
    }

    /// The process of some work that is all of one process.
    pub fn pid_of(&self, work: &[Work]) -> i64 {
        let process = work.first().and_then(|it| self.processes.get(&it.process.into()));
        process.map_or(0, |process| process.pid.into())
    }

    pub fn pools_launches(&self) -> bool {
        self.info.pools_launches()
    }

    pub fn unit<'b>(&'b self, name: &'b str) -> &'b str {
        values::unit(name, self.report)
    }

    pub fn metric_index(&self, name: &str) -> Option<usize> {
        self.metrics.get(name).or_else(|| self.metrics.get(&name.to_lowercase())).copied()
    }

    pub fn sampled_index(&self, name: &str) -> Option<(usize, u32)> {
        self.sampled.get(name).or_else(|| self.sampled.get(&name.to_lowercase())).copied()
    }

    /// A shape's kernel, and the facts that its launches share.
    pub fn shape(&self, id: i64) -> Option<(&Rc<Kernel>, Facts)> {
        let &(kernel, facts) = self.shapes.get(&id)?;
        Some((self.kernels.get(&kernel)?, facts))
    }

    /// Whether a row has a meaning for the launch or range.
    pub fn applies(&self, launch: &Launch, key: &str) -> bool {
        !(launch.is_range() && self.of_launches.contains(key))
    }

    /// Visits the launches in order, one at a time.
    pub fn each_launch(&self, visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        self.each(Launches::All, true, visit)
    }

    /// Only those that are meant to have passes.
    pub fn each_measured(&self, visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        self.each(Launches::Measured, true, visit)
    }

    /// Every launch, with no passes or values.
    pub fn each_row(&self, visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        self.each(Launches::All, false, visit)
    }

    fn each(
        &self,
        which: Launches,
        with_values: bool,
        mut visit: impl FnMut(Launch) -> Result<()>,
    ) -> Result<()> {
        let nothing = self.covers(Vec::new());
        self.report.each_launch_row(which, |row| {
            let (kernel, facts) = self.shape(row.shape).context("a launch has no shape")?;
            let process = self.processes.get(&row.process).context("a launch has no process")?;
            let mut launch = Launch {
                id: row.id,
                process: process.clone(),
                kernel: kernel.clone(),
                shape_id: row.shape,
                facts: Facts { context: row.context, stream: row.stream, ..facts },
                mode: row.mode,
                start: row.start,
                duration: row.duration,
                correlation: row.correlation,
                site: row.site,
                is_measured: row.is_measured,
                passes: Vec::new(),
                cautions: Vec::new(),
                stored: Vec::new(),
                covers: nothing.clone(),
                sampled: Vec::new(),
            };
            if with_values {
                self.read_values(&mut launch)?;
            }
            visit(launch)
        })
    }

    fn read_values(&self, launch: &mut Launch) -> Result<()> {
        if !self.sampled.is_empty() {
            launch.sampled = self.report.sampled_values(launch.id)?;
        }
        if launch.is_measured {
            launch.passes = self.report.passes_of(launch.id)?;
            let counted = launch.passes.iter().filter(|it| it.status == Status::Ok);
            launch.covers = self.covers(counted.map(|it| it.pass).collect());
            launch.cautions = self.report.cautions_of(launch.id)?;
            launch.stored = self.report.values_of(launch.id)?;
        }
        Ok(())
    }

    /// Why the sampler has no value of a metric in this pass, for some launches.
    pub fn why_unsampled(&self, pass: u32, otherwise: &str) -> Value {
        let lost = self.info.lost_samples.get(&pass);
        Value::missing(lost.map_or_else(
            || otherwise.into(),
            |reason| format!("sampling pass {pass} failed: {reason}"),
        ))
    }

    fn sampled_value(&self, launch: &Launch, (metric, pass): (usize, u32)) -> Value {
        let sampled = launch.sampled.iter().find(|it| it.metric == metric);
        match sampled.map(|it| (it.value, it.shared)) {
            Some((None, WHOLLY_SHARED)) if self.was_shared => Value::missing(PREEMPTED),
            Some((None, shared)) if shared > MOST_SHARED => {
                Value::missing("most of its samples also hold other work")
            }
            Some((value, shared)) => Value {
                estimate: true,
                shared: Some(shared),
                ..Value::new(Reading::Number(value.unwrap_or(f64::NAN)), Vec::new())
            },
            None => self.why_unsampled(pass, "it ran outside the sampler's bursts"),
        }
    }

    /// A name that needs no counter, or that cannot be had.
    pub fn fact(&self, facts: &Facts, name: &str) -> Option<Value> {
        let (report, attributes) =
            (self.report, self.devices.get(&facts.shape.device).map(|device| &device.attributes));
        if report.layout.definitions.contains_key(name) {
            return None;
        }
        let fact = values::fact(name, facts, attributes)
            .filter(|_| facts.shape.grid != [0; 3] || !name.starts_with("launch__"));
        fact.or_else(|| {
            report
                .plan
                .unavailable
                .get(name)
                .or(report.info.sampled.unavailable.get(name))
                .map(Value::missing)
        })
    }

    fn covers(&self, available: Vec<u32>) -> Covers {
        let plan = &self.plan;
        let compute = |available: &Vec<u32>| {
            Rc::new(plan.metrics.iter().map(|metric| plan.cover(metric, available)).collect())
        };
        self.covers.borrow_mut().entry(available).or_insert_with_key(compute).clone()
    }

    /// The passes that a metric needs when none is dropped.
    pub fn needs(&self, metric: usize) -> Vec<u32> {
        self.covers(self.plan.counter_passes())[metric].clone().unwrap_or_default()
    }

    pub fn values<'b>(&'b self, launch: &'b Launch) -> Values<'b> {
        Values::new(
            self.layout,
            |name| self.given(launch, name),
            |passes| launch.disagree_among(passes),
        )
    }

    fn given(&self, launch: &Launch, name: &str) -> Option<Value> {
        let metric = self.metric_index(name).filter(|_| launch.is_measured);
        let Some(metric) = metric else {
            return match (
                self.sampled_index(name),
                launch.duration.filter(|_| name == DURATION && self.info.is_traced()),
            ) {
                (Some(sampled), _) => Some(self.sampled_value(launch, sampled)),
                (_, Some(duration)) => {
                    Some(Value::new(Reading::Number(duration as f64), Vec::new()))
                }
                _ if self.metric_index(name).is_some() => {
                    Some(Value::missing("it was not replayed"))
                }
                _ => self.fact(&launch.facts, name),
            };
        };
        // A stored number counts only if the launch has passes that hold all of its counters.
        Some(match (&launch.covers[metric], launch.stored[metric]) {
            (Some(cover), Some(value)) => Value::new(Reading::Number(value), cover.clone()),
            (Some(cover), None) => Value::new(
                Reading::Missing("its counters have not been evaluated".into()),
                cover.clone(),
            ),
            (None, _) => {
                let needs = self.needs(metric);
                Value::new(Reading::Missing(self.why_missing(launch, &needs)), needs)
            }
        })
    }

    /// Names those of the passes that the launch lacks, with the cause of each.
    pub fn why_missing(&self, launch: &Launch, passes: &[u32]) -> String {
        let mut causes: Vec<((Status, &str), Vec<u32>)> = Vec::new();
        let untried =
            if self.pools_launches() { "the kernel was not launched often enough" } else { "" };
        for &pass in passes {
            let state = launch.passes.iter().find(|state| state.pass == pass);
            let cause = state
                .map_or((Status::Skipped, untried), |state| (state.status, state.reason.as_str()));
            match causes.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, passes)) => passes.push(pass),
                None => causes.push((cause, vec![pass])),
            }
        }
        let phrase = |((status, reason), passes): &((Status, &str), Vec<u32>)| {
            let verb = match status {
                Status::Ok => return None,
                Status::Skipped => "not run",
                Status::Failed => "failed",
                Status::Timeout => "timed out",
            };
            let colon = if reason.is_empty() { "" } else { ": " };
            Some(format!("{} {verb}{colon}{reason}", named_passes(passes)))
        };
        causes.iter().filter_map(phrase).collect::<Vec<_>>().join("; ")
    }
}

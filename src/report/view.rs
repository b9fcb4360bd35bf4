//! A report as its readers see it: launches, each with its kernel, passes and values.

use super::values::{self, Reading, Value, Values};
use super::{Report, Status};
use crate::catalog::facts::Facts;
use crate::journal::{Mode, Shape};
use crate::plan::named_passes;
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

/// Durations disagree when they differ by more than both of these.
const DISAGREEMENT_SHARE: f64 = 0.2;
const DISAGREEMENT_NS: f64 = 2000.0;

pub fn disagree(durations: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let (low, high) = durations
        .fold((f64::INFINITY, 0.0_f64), |(low, high), time| (low.min(time), high.max(time)));
    (high - low > (low * DISAGREEMENT_SHARE).max(DISAGREEMENT_NS)).then_some((low, high))
}

#[derive(Default)]
pub struct Kernel {
    pub id: i64,
    /// The function's short name.
    pub name: String,
    pub mangled: String,
    /// The short name, and whatever tells it from the report's other kernels of that name.
    pub label: String,
}

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub host: String,
}

pub struct Device {
    pub name: String,
    pub attributes: BTreeMap<String, i64>,
}

#[derive(Clone)]
pub struct PassState {
    pub pass: u32,
    pub status: Status,
    pub reason: String,
    pub duration: Option<f64>,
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
    stored: HashMap<usize, Option<f64>>,
    covers: Covers,
}

impl Launch {
    pub fn disagreement(&self) -> Option<(f64, f64)> {
        disagree(self.passes.iter().filter_map(|pass| pass.duration))
    }
}

pub struct View<'a> {
    pub report: &'a Report,
    pub kernels: BTreeMap<i64, Rc<Kernel>>,
    pub devices: BTreeMap<u32, Device>,
    processes: HashMap<i64, Rc<Process>>,
    shapes: HashMap<i64, (i64, Shape, Option<u32>)>,
    /// Indices in the plan, by name in lower case.
    metrics: HashMap<String, usize>,
    covers: RefCell<HashMap<Vec<u32>, Covers>>,
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report) -> Result<Self> {
        let kernels: Vec<(i64, String, String)> = report.rows("SELECT id, name, mangled FROM kernels WHERE id IN (SELECT kernel FROM shapes) ORDER BY id", ())?;
        let labels = crate::output::labels::labels(
            &kernels.iter().map(|kernel| kernel.2.as_str()).collect::<Vec<_>>(),
        );
        let kernel =
            |((id, name, mangled), label)| (id, Rc::new(Kernel { id, name, mangled, label }));
        let process = |(id, pid, name, host)| (id, Rc::new(Process { pid, name, host }));
        let device = |(id, name, attributes): (u32, String, String)| {
            Ok((id, Device { name, attributes: serde_json::from_str(&attributes)? }))
        };
        let shapes = report.all("SELECT * FROM shapes", (), |row| {
            let triple = |first: usize| {
                Ok::<_, rusqlite::Error>([
                    row.get(first)?,
                    row.get(first + 1)?,
                    row.get(first + 2)?,
                ])
            };
            let [dynamic_shared, static_shared, registers] = triple(13)?;
            let (device, local) = (row.get(3)?, row.get(16)?);
            let shape = Shape {
                kernel: 0,
                device,
                grid: triple(4)?,
                block: triple(7)?,
                cluster: triple(10)?,
                dynamic_shared,
                static_shared,
                registers,
                local,
            };
            Ok((row.get(0)?, (row.get(2)?, shape, row.get(17)?)))
        })?;
        Ok(Self {
            report,
            kernels: kernels.into_iter().zip(labels).map(kernel).collect(),
            devices: report
                .rows("SELECT * FROM devices", ())?
                .into_iter()
                .map(device)
                .collect::<Result<_>>()?,
            processes: report
                .rows("SELECT id, pid, name, host FROM processes", ())?
                .into_iter()
                .map(process)
                .collect(),
            shapes: shapes.into_iter().collect(),
            metrics: report
                .plan
                .metrics
                .iter()
                .map(|metric| metric.name.to_lowercase())
                .zip(0..)
                .collect(),
            covers: RefCell::default(),
        })
    }

    pub fn is_multiplex(&self) -> bool {
        self.report.info.mode == Some(Mode::Multiplex)
    }

    pub fn unit<'b>(&'b self, name: &'b str) -> &'b str {
        values::unit(name, &self.report.layout, &self.report.plan)
    }

    pub fn metric_index(&self, name: &str) -> Option<usize> {
        self.metrics.get(name).or_else(|| self.metrics.get(&name.to_lowercase())).copied()
    }

    /// Visits the launches in order, one at a time.
    pub fn each_launch(&self, mut visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        let report = self.report;
        let sql = "SELECT id, process, shape, context, stream, start, duration, mode FROM launch_rows ORDER BY id";
        report.each(sql, (), |row| {
            let (id, process, shape_id, context, stream, start, duration, mode): (i64, i64, i64, u32, u32, i64, _, Option<String>) = row.try_into()?;
            let &(kernel, shape, resident_blocks) = self.shapes.get(&shape_id).context("a launch has no shape")?;
            let (mut passes, mut cautions, mut stored) = (Vec::new(), Vec::new(), HashMap::new());
            if mode.is_some() {
                let sql = "SELECT pass, status, coalesce(t.text, ''), duration FROM launch_passes p LEFT JOIN labels t ON t.id = p.reason WHERE launch = ? ORDER BY pass";
                passes.extend(report.rows(sql, [id])?.into_iter().map(|(pass, status, reason, duration)| PassState { pass, status, reason, duration }));
                cautions = report.all("SELECT t.text FROM cautions c JOIN labels t ON t.id = c.text WHERE launch = ?", [id], |row| row.get(0))?;
                let rows: Vec<(u32, Option<f64>)> = report.rows("SELECT metric, value FROM value_rows WHERE launch = ?", [id])?;
                stored.extend(rows.into_iter().map(|(metric, value)| (metric as usize, value)));
            }
            visit(Launch {
                id,
                process: self.processes.get(&process).context("a launch has no process")?.clone(),
                kernel: self.kernels.get(&kernel).context("a launch has no kernel")?.clone(),
                shape_id,
                facts: Facts { shape, resident_blocks, context, stream },
                mode: mode.unwrap_or_default(),
                start,
                duration,
                covers: self.covers(passes.iter().filter(|it| it.status == Status::Ok).map(|it| it.pass).collect()),
                passes,
                cautions,
                stored,
            })
        })
    }

    fn covers(&self, available: Vec<u32>) -> Covers {
        let plan = &self.report.plan;
        let compute = |available: &Vec<u32>| {
            Rc::new(plan.metrics.iter().map(|metric| plan.cover(metric, available)).collect())
        };
        self.covers.borrow_mut().entry(available).or_insert_with_key(compute).clone()
    }

    /// The passes that a metric needs when none is dropped.
    pub fn needs(&self, metric: usize) -> Vec<u32> {
        self.covers(self.report.plan.counter_passes())[metric].clone().unwrap_or_default()
    }

    pub fn values<'b>(&'b self, launch: &'b Launch) -> Values<'b> {
        let doubts = |passes: &[u32]| {
            disagree(
                launch
                    .passes
                    .iter()
                    .filter(|it| passes.contains(&it.pass))
                    .filter_map(|it| it.duration),
            )
            .is_some()
        };
        Values::new(&self.report.layout, |name| self.given(launch, name), doubts)
    }

    fn given(&self, launch: &Launch, name: &str) -> Option<Value> {
        let Some(metric) = self.metric_index(name) else {
            let attributes =
                self.devices.get(&launch.facts.shape.device).map(|device| &device.attributes);
            let unavailable = || self.report.plan.unavailable.get(name).map(Value::missing);
            let known = !self.report.layout.definitions.contains_key(name);
            return known
                .then(|| values::fact(name, &launch.facts, attributes).or_else(unavailable))?;
        };
        // A stored number counts only if the launch has passes that hold all of its counters.
        Some(match (&launch.covers[metric], launch.stored.get(&metric)) {
            (Some(cover), Some(value)) => {
                Value::new(Reading::Number(value.unwrap_or(f64::NAN)), cover.clone())
            }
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
            if self.is_multiplex() { "the kernel was not launched often enough" } else { "" };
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

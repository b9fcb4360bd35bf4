//! A report as its readers see it: launches, each with its kernel, passes and values.

use super::values::{self, Reading, Value, Values};
use super::{Report, Status};
use crate::catalog::facts::Facts;
use crate::journal::Shape;
use crate::plan::{DURATION, named_passes};
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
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
pub(super) type Covers = Rc<Vec<Option<Vec<u32>>>>;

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
    pub(super) stored: Vec<Option<f64>>,
    pub(super) covers: Covers,
    /// By the sampler's metrics: the value, and how much of it was shared.
    sampled: Vec<(usize, Option<f64>, f64)>,
}

impl Launch {
    /// It is a range or a whole graph, and so has no grid.
    pub fn is_range(&self) -> bool {
        self.facts.shape.grid == [0; 3]
    }

    pub(super) fn disagree_among(&self, passes: &[u32]) -> bool {
        disagree(
            self.passes.iter().filter(|it| passes.contains(&it.pass)).filter_map(|it| it.duration),
        )
        .is_some()
    }

    pub fn disagreement(&self) -> Option<(f64, f64)> {
        disagree(self.passes.iter().filter_map(|pass| pass.duration))
    }
}

pub struct View<'a> {
    pub report: &'a Report,
    pub kernels: BTreeMap<i64, Rc<Kernel>>,
    pub devices: BTreeMap<u32, Device>,
    processes: HashMap<i64, Rc<Process>>,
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

/// What may tell a kernel from a variant of the same name, where all its launches agree on it.
fn traits(report: &Report, kernel: i64) -> Result<Vec<String>> {
    let each = [
        ("((block_x * block_y * block_z + 31) / 32)", "warps"),
        ("grid_x * grid_y * grid_z", "blocks"),
        ("registers", "registers"),
        ("dynamic_shared + static_shared", "B shared"),
    ];
    let find = |(value, unit)| {
        let sql = format!(
            "SELECT min({value}) || ' {unit}' FROM shapes WHERE kernel = ? HAVING min({value}) = \
             max({value})"
        );
        report.one(&sql, [kernel]).transpose()
    };
    each.into_iter().filter_map(find).collect()
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report) -> Result<Self> {
        let sql = "SELECT id, name, mangled FROM kernels WHERE id IN (SELECT kernel FROM shapes) \
                   ORDER BY id";
        let kernels: Vec<(i64, String, String)> = report.rows(sql, ())?;
        // A trace knows kernels by name alone, and a replayed one is the same kernel as its traced
        // namesake.
        let mut names: Vec<&str> = kernels.iter().map(|kernel| kernel.2.as_str()).collect();
        let mut places: Vec<usize> = (0..names.len()).collect();
        if report.info.is_traced() {
            let mut first = HashMap::new();
            places = names
                .iter()
                .map(|&name| {
                    let next = first.len();
                    *first.entry(name).or_insert(next)
                })
                .collect();
            let mut seen = HashSet::new();
            names.retain(|&name| seen.insert(name));
        }
        let traits = match report.info.is_traced() {
            true => Vec::new(),
            false => {
                kernels.iter().map(|kernel| traits(report, kernel.0)).collect::<Result<_>>()?
            }
        };
        let labels = crate::names::labels::labels_with(&names, &traits);
        let labels: Vec<String> = places.into_iter().map(|place| labels[place].clone()).collect();
        let kernel =
            |((id, name, mangled), label)| (id, Rc::new(Kernel { id, name, mangled, label }));
        let process = |(id, pid, name, host)| (id, Rc::new(Process { pid, name, host }));
        let device = |(id, name, attributes): (u32, String, String)| {
            Ok((id, Device { name, attributes: serde_json::from_str(&attributes)? }))
        };
        let shapes =
            report.all("SELECT * FROM shapes LEFT JOIN shape_clusters USING (key)", (), |row| {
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
                let (resident_blocks, resident_clusters) = (row.get(17)?, row.get(18)?);
                Ok((
                    row.get(0)?,
                    (
                        row.get(2)?,
                        Facts { shape, resident_blocks, resident_clusters, ..Facts::default() },
                    ),
                ))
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
            was_shared: report.notes()?.iter().any(|note| note == super::STRETCHED),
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

    pub fn pools_launches(&self) -> bool {
        self.report.info.pools_launches()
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
        self.each("ORDER BY id", true, visit)
    }

    /// Only those that are meant to have passes.
    pub fn each_measured(&self, visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        self.each(
            if self.report.info.is_traced() {
                "INDEXED BY launch_state WHERE state IS NOT NULL ORDER BY id"
            } else {
                "ORDER BY id"
            },
            true,
            visit,
        )
    }

    /// Every launch, with no passes or values.
    pub fn each_row(&self, visit: impl FnMut(Launch) -> Result<()>) -> Result<()> {
        self.each("ORDER BY id", false, visit)
    }

    /// In the order in which they began.
    pub fn each_by_time(
        &self,
        with_values: bool,
        visit: impl FnMut(Launch) -> Result<()>,
    ) -> Result<()> {
        self.each("ORDER BY start, id", with_values, visit)
    }

    fn each(
        &self,
        which: &str,
        with_values: bool,
        mut visit: impl FnMut(Launch) -> Result<()>,
    ) -> Result<()> {
        let sql = format!(
            "SELECT id, process, shape, context, stream, start, duration, mode, correlation, \
             site, state FROM launch_rows {which}"
        );
        let nothing = self.covers(Vec::new());
        self.report.each(&sql, (), |row| {
            let (shape_id, context, stream) = (row.get(2)?, row.get(3)?, row.get(4)?);
            let (kernel, facts) = self.shape(shape_id).context("a launch has no shape")?;
            let mut launch = Launch {
                id: row.get(0)?,
                process: self
                    .processes
                    .get(&row.get(1)?)
                    .context("a launch has no process")?
                    .clone(),
                kernel: kernel.clone(),
                shape_id,
                facts: Facts { context, stream, ..facts },
                mode: row.get::<_, Option<String>>(7)?.unwrap_or_default(),
                start: row.get(5)?,
                duration: row.get(6)?,
                correlation: row.get(8)?,
                site: row.get(9)?,
                is_measured: row.get::<_, Option<i64>>(10)?.is_some(),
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
        let (report, id) = (self.report, [launch.id]);
        if !self.sampled.is_empty() {
            launch.sampled = report.all(
                "SELECT metric, value, shared FROM sample_rows WHERE launch = ?",
                id,
                |row| Ok((row.get::<_, u32>(0)? as usize, row.get(1)?, row.get(2)?)),
            )?;
        }
        if !launch.is_measured {
            return Ok(());
        }
        let sql = "SELECT pass, status, coalesce((SELECT text FROM labels WHERE id = reason), \
                   ''), duration FROM launch_passes WHERE launch = ? ORDER BY pass";
        launch.passes = report.all(sql, id, |row| {
            Ok(PassState {
                pass: row.get(0)?,
                status: row.get(1)?,
                reason: row.get(2)?,
                duration: row.get(3)?,
            })
        })?;
        launch.covers = self.covers(
            launch.passes.iter().filter(|it| it.status == Status::Ok).map(|it| it.pass).collect(),
        );
        let sql = "SELECT t.text FROM cautions c JOIN labels t ON t.id = c.text WHERE launch = ?";
        launch.cautions = report.all(sql, id, |row| row.get(0))?;
        launch.stored = vec![None; report.plan.metrics.len()];
        report.each("SELECT metric, value FROM value_rows WHERE launch = ?", id, |row| {
            if let Some(slot) = launch.stored.get_mut(row.get::<_, u32>(0)? as usize) {
                *slot = Some(row.get::<_, Option<f64>>(1)?.unwrap_or(f64::NAN));
            }
            Ok(())
        })
    }

    /// Why the sampler has no value of a metric in this pass, for some launches.
    pub fn why_unsampled(&self, pass: u32, otherwise: &str) -> Value {
        let lost = self.report.info.lost_samples.get(&pass);
        Value::missing(lost.map_or_else(
            || otherwise.into(),
            |reason| format!("sampling pass {pass} failed: {reason}"),
        ))
    }

    fn sampled_value(&self, launch: &Launch, (metric, pass): (usize, u32)) -> Value {
        match launch.sampled.iter().find(|it| it.0 == metric) {
            Some(&(_, None, super::sampling::WHOLLY_SHARED)) if self.was_shared => {
                Value::missing(super::PREEMPTED)
            }
            Some(&(_, None, shared)) if shared > super::sampling::MOST_SHARED => {
                Value::missing("most of its samples also hold other work")
            }
            Some(&(_, value, shared)) => Value {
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
        Values::new(
            &self.report.layout,
            |name| self.given(launch, name),
            |passes| launch.disagree_among(passes),
        )
    }

    fn given(&self, launch: &Launch, name: &str) -> Option<Value> {
        let metric = self.metric_index(name).filter(|_| launch.is_measured);
        let Some(metric) = metric else {
            return match (
                self.sampled_index(name),
                launch.duration.filter(|_| name == DURATION && self.report.info.is_traced()),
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

//! Reads launches, and the kernels, shapes, processes and devices that they refer to.

use super::{Report, Status};
use crate::catalog::facts::Facts;
use crate::journal::Shape;
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Default)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub host: String,
    /// Its place in a job, where a launcher has given it one.
    pub rank: Option<u32>,
}

pub struct Device {
    pub name: String,
    pub attributes: BTreeMap<String, i64>,
}

impl Device {
    /// The major and the minor number.
    pub fn compute_capability(&self) -> Option<(i64, i64)> {
        let part = |name| self.attributes.get(name).copied();
        part("compute_capability_major").zip(part("compute_capability_minor"))
    }
}

#[derive(Clone)]
pub struct PassState {
    pub pass: u32,
    pub status: Status,
    pub reason: String,
    pub duration: Option<f64>,
}

pub struct KernelRow {
    pub id: i64,
    pub name: String,
    pub mangled: String,
}

pub struct LaunchRow {
    pub id: i64,
    pub process: i64,
    pub shape: i64,
    pub context: u32,
    pub stream: u32,
    pub start: i64,
    pub duration: Option<i64>,
    pub mode: String,
    pub correlation: Option<i64>,
    pub site: Option<i64>,
    pub is_measured: bool,
}

#[derive(Clone, Copy)]
pub enum Launches {
    All,
    /// Those that are meant to have passes.
    Measured,
    ByStart,
    /// Also those that filters hide.
    Unfiltered,
}

#[derive(Clone)]
pub struct SampledValue {
    pub metric: usize,
    pub value: Option<f64>,
    /// The fraction that came from samples with other work.
    pub shared: f64,
}

/// The metrics of some launches' summed counters.
pub struct SummedValues {
    /// A kernel, or in multiplex mode a shape.
    pub subject: i64,
    pub launches: u64,
    pub values: Vec<(usize, Option<f64>)>,
}

impl Report {
    /// Those that have a shape.
    pub fn kernel_rows(&self) -> Result<Vec<KernelRow>> {
        let sql = "SELECT id, name, mangled FROM kernels WHERE id IN (SELECT kernel FROM shapes) \
                   ORDER BY id";
        self.all(sql, (), |row| {
            let (id, name, mangled) = row.try_into()?;
            Ok(KernelRow { id, name, mangled })
        })
    }

    /// Each shape's kernel, and the facts that its launches share.
    pub fn shapes(&self) -> Result<HashMap<i64, (i64, Facts)>> {
        let sql = "SELECT * FROM shapes LEFT JOIN shape_clusters USING (key)";
        let shapes = self.all(sql, (), |row| {
            let triple = |first: usize| {
                Ok::<_, rusqlite::Error>([
                    row.get(first)?,
                    row.get(first + 1)?,
                    row.get(first + 2)?,
                ])
            };
            let [dynamic_shared, static_shared, registers] = triple(13)?;
            let shape = Shape {
                kernel: 0,
                device: row.get(3)?,
                grid: triple(4)?,
                block: triple(7)?,
                cluster: triple(10)?,
                dynamic_shared,
                static_shared,
                registers,
                local: row.get(16)?,
            };
            let (resident_blocks, resident_clusters) = (row.get(17)?, row.get(18)?);
            let facts = Facts { shape, resident_blocks, resident_clusters, ..Facts::default() };
            Ok((row.get(0)?, (row.get(2)?, facts)))
        })?;
        Ok(shapes.into_iter().collect())
    }

    pub fn processes(&self) -> Result<Vec<(i64, Process)>> {
        self.all("SELECT id, pid, name, host, role FROM processes", (), |row| {
            let (id, pid, name, host, role): (_, _, _, _, String) = row.try_into()?;
            // A role is NAME@RANK#NUMBER.
            let rank = role.rsplit_once('@').and_then(|it| it.1.split('#').next()?.parse().ok());
            Ok((id, Process { pid, name, host, rank }))
        })
    }

    pub fn devices(&self) -> Result<BTreeMap<u32, Device>> {
        let device = |(id, name, attributes): (u32, String, String)| {
            Ok((id, Device { name, attributes: serde_json::from_str(&attributes)? }))
        };
        self.rows("SELECT * FROM devices", ())?.into_iter().map(device).collect()
    }

    pub fn each_launch_row(
        &self,
        which: Launches,
        mut visit: impl FnMut(LaunchRow) -> Result<()>,
    ) -> Result<()> {
        let rows = match which {
            Launches::Measured if self.info.is_traced() => {
                "launch_rows WHERE id IN (SELECT id FROM main.launch_rows WHERE state IS NOT NULL) \
                 ORDER BY id"
            }
            Launches::All | Launches::Measured => "launch_rows ORDER BY id",
            Launches::ByStart => "launch_rows ORDER BY start, id",
            Launches::Unfiltered => "main.launch_rows ORDER BY id",
        };
        let sql = format!(
            "SELECT id, process, shape, context, stream, start, duration, mode, correlation, \
             site, state FROM {rows}"
        );
        self.each(&sql, (), |row| {
            visit(LaunchRow {
                id: row.get(0)?,
                process: row.get(1)?,
                shape: row.get(2)?,
                context: row.get(3)?,
                stream: row.get(4)?,
                start: row.get(5)?,
                duration: row.get(6)?,
                mode: row.get::<_, Option<String>>(7)?.unwrap_or_default(),
                correlation: row.get(8)?,
                site: row.get(9)?,
                is_measured: row.get::<_, Option<i64>>(10)?.is_some(),
            })
        })
    }

    pub fn sampled_values(&self, launch: i64) -> Result<Vec<SampledValue>> {
        self.all(
            "SELECT metric, value, shared FROM sample_rows WHERE launch = ?",
            [launch],
            |row| {
                let (metric, value, shared): (u32, _, _) = row.try_into()?;
                Ok(SampledValue { metric: metric as usize, value, shared })
            },
        )
    }

    pub fn passes_of(&self, launch: i64) -> Result<Vec<PassState>> {
        let sql = "SELECT pass, status, coalesce((SELECT text FROM labels WHERE id = reason), \
                   ''), duration FROM main.launch_passes WHERE launch = ? ORDER BY pass";
        self.all(sql, [launch], |row| {
            let (pass, status, reason, duration) = row.try_into()?;
            Ok(PassState { pass, status, reason, duration })
        })
    }

    pub fn cautions_of(&self, launch: i64) -> Result<Vec<String>> {
        let sql = "SELECT t.text FROM cautions c JOIN labels t ON t.id = c.text WHERE launch = ?";
        self.all(sql, [launch], |row| row.get(0))
    }

    /// By the plan's metrics. NaN is undefined.
    pub fn values_of(&self, launch: i64) -> Result<Vec<Option<f64>>> {
        let mut values = vec![None; self.plan.metrics.len()];
        self.each("SELECT metric, value FROM value_rows WHERE launch = ?", [launch], |row| {
            if let Some(slot) = values.get_mut(row.get::<_, u32>(0)? as usize) {
                *slot = Some(row.get::<_, Option<f64>>(1)?.unwrap_or(f64::NAN));
            }
            Ok(())
        })?;
        Ok(values)
    }

    /// Fewest launches first.
    pub fn summed_values(&self) -> Result<Vec<SummedValues>> {
        let read = |(subject, launches, values): (i64, i64, String)| {
            let values = serde_json::from_str(&values)?;
            Ok(SummedValues { subject, launches: launches as u64, values })
        };
        let sql = "SELECT subject, launches, metrics FROM totals ORDER BY launches";
        self.rows(sql, ())?.into_iter().map(read).collect()
    }

    /// In multiplex mode, how often each shape was launched.
    pub fn shape_counts(&self) -> Result<Vec<(i64, i64)>> {
        self.rows("SELECT shape, sum(count) FROM shape_counts GROUP BY shape", ())
    }
}

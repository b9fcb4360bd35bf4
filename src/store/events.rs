//! Stores the events of a timing run.

use super::ReportWriter;
use super::ingest::Origin;
use crate::journal::{Event, Interval, Mode};
use anyhow::Result;
use std::collections::HashMap;

impl ReportWriter {
    fn id_by_key(
        &self,
        table: &str,
        known: &mut HashMap<u64, i64>,
        key: u64,
    ) -> Result<Option<i64>> {
        if let Some(&id) = known.get(&key) {
            return Ok(Some(id));
        }
        let id = self.one(&format!("SELECT id FROM {table} WHERE key = ?"), [key as i64])?;
        known.extend(id.map(|id| (key, id)));
        Ok(id)
    }

    pub(super) fn add_events(&mut self, origin: &mut Origin, events: &[Event]) -> Result<()> {
        let Origin { process, shapes, labels, timed_shapes, sites, replayed, .. } = origin;
        let process = *process;
        let mut next_id = self.next_launch_id()?;
        let mut launches = self.db.prepare_cached(
            "INSERT INTO launch_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, NULL, ?)",
        )?;
        let mut label = |key| self.id_by_key("labels", labels, key);
        let mut site_id = |key: Option<u64>| {
            Ok::<_, anyhow::Error>(
                key.map(|key| self.id_by_key("sites", sites, key)).transpose()?.flatten(),
            )
        };
        let mode = self.info.samples().then_some(Mode::Sampled.name());
        let times = |time: Interval| (time.start as i64, time.duration as i64);
        let mut fault_counters = None;
        for &event in events {
            match event {
                Event::Kernel { shape, correlation, time, .. } if !self.info.is_traced() => {
                    let Some((mangled, shape)) = timed_shapes.get(&shape) else { continue };
                    // The nodes of a graph share one correlation ID, and are taken in order.
                    self.run(
                        "UPDATE launch_rows SET (start, duration) = (?, ?) WHERE id = (SELECT \
                         min(l.id) FROM launch_rows l JOIN shapes s ON s.id = l.shape JOIN \
                         kernels k ON k.id = s.kernel WHERE l.process = ? AND l.correlation = ? \
                         AND l.duration IS NULL AND k.mangled = ? AND s.grid_x = ?)",
                        (
                            times(time).0,
                            times(time).1,
                            process,
                            correlation,
                            mangled,
                            shape.grid[0],
                        ),
                    )?;
                }
                Event::Kernel { shape, context, stream, correlation, time, site } => {
                    let (Some(shape), (start, duration)) =
                        (self.id_by_key("shapes", shapes, shape)?, times(time))
                    else {
                        continue;
                    };
                    let site = site_id(site)?;
                    // A replayed launch has its row already.
                    let sql = "UPDATE launch_rows SET (start, duration, site) = (?1, ?2, ?3) \
                               WHERE id = ( SELECT min(l.id) FROM launch_rows l JOIN shapes s ON \
                               s.id = l.shape JOIN kernels k ON k.id = s.kernel WHERE l.process = \
                               ?4 AND l.correlation = ?5 AND l.duration IS NULL AND (k.mangled, \
                               s.grid_x) = (SELECT mangled, grid_x FROM shapes s JOIN kernels k \
                               ON k.id = s.kernel WHERE s.id = ?6))";
                    if !replayed.contains(&correlation)
                        || self.run(sql, (start, duration, site, process, correlation, shape))? == 0
                    {
                        next_id += launches.execute((
                            next_id,
                            process,
                            shape,
                            context,
                            stream,
                            correlation,
                            start,
                            duration,
                            mode,
                            site,
                        ))? as i64;
                    }
                }
                Event::Copy {
                    label: key,
                    device,
                    stream,
                    correlation,
                    bytes,
                    pageable,
                    time,
                    site,
                } => {
                    let (start, duration) = times(time);
                    let row = (
                        process,
                        label(key)?,
                        device,
                        stream,
                        bytes as i64,
                        start,
                        duration,
                        correlation,
                        pageable,
                        site_id(site)?,
                    );
                    self.run("INSERT INTO copy_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
                }
                Event::Unselected { device, time } => {
                    self.run(
                        "INSERT INTO unselected_rows VALUES (?, ?, ?)",
                        (device, times(time).0, times(time).1),
                    )?;
                }
                Event::Api { label: key, thread, correlation, time } => {
                    let (start, duration) = times(time);
                    self.run(
                        "INSERT INTO api_rows VALUES (?, ?, ?, ?, ?, ?)",
                        (process, label(key)?, thread, correlation, start, duration),
                    )?;
                }
                Event::Call { label: key, thread, correlation, time, own, site, operator } => {
                    let ((start, duration), operator) = (times(time), operator.map(|it| it as i64));
                    let (label, site) = (label(key)?, site_id(site)?);
                    let row = (
                        process,
                        label,
                        thread,
                        correlation,
                        start,
                        duration,
                        own as i64,
                        site,
                        operator,
                    );
                    self.run("INSERT INTO call_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
                }
                Event::Stack { time, site } => {
                    self.run(
                        "INSERT INTO stack_rows VALUES (?, ?, ?)",
                        (process, time as i64, site_id(Some(site))?),
                    )?;
                }
                Event::Range { label: key, thread, time }
                | Event::OsCall { label: key, thread, time }
                | Event::SlowCall { label: key, thread, time } => {
                    let sql = match event {
                        Event::Range { .. } => "INSERT INTO range_rows VALUES (?, ?, ?, ?, ?)",
                        Event::OsCall { .. } => "INSERT INTO os_rows VALUES (?, ?, ?, ?, ?)",
                        _ => "INSERT INTO slow_call_rows VALUES (?, ?, ?, ?, ?)",
                    };
                    self.run(sql, (process, label(key)?, thread, times(time).0, times(time).1))?;
                }
                Event::Managed { address, bytes, time } => {
                    self.run(
                        "INSERT INTO managed_allocations VALUES (NULL, ?, ?, ?, ?)",
                        (process, address as i64, bytes as i64, time as i64),
                    )?;
                }
                Event::CpuFault { address, pc, time } => {
                    self.run(
                        "INSERT INTO cpu_fault_rows VALUES (?, ?, ?, ?, NULL, NULL)",
                        (process, address as i64, pc as i64, time as i64),
                    )?;
                }
                Event::GpuFault { label: key, device, address, groups, time } => {
                    let (start, duration) = times(time);
                    let row = (
                        process,
                        label(key)?,
                        device,
                        address as i64,
                        groups as i64,
                        start,
                        duration,
                    );
                    self.run(
                        "INSERT INTO gpu_fault_rows VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                        row,
                    )?;
                }
                Event::Migration { direction, cause, address, bytes, time } => {
                    let (start, duration) = times(time);
                    let row = (
                        process,
                        label(direction)?,
                        label(cause)?,
                        address as i64,
                        bytes as i64,
                        start,
                        duration,
                    );
                    self.run(
                        "INSERT INTO migration_rows VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                        row,
                    )?;
                }
                Event::FaultCounters(code) => fault_counters = Some(code),
            }
        }
        drop(launches);
        // One process that cannot count faults makes the counts incomplete.
        if fault_counters.is_some() && self.info.fault_counters.is_none_or(|code| code == 0) {
            self.info.fault_counters = fault_counters;
            self.store_info()?;
        }
        Ok(())
    }
}

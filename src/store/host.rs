//! What an overview saw of the host: its driver calls, and Python's stack during pauses.

use super::Report;
use crate::nvidia::call_kinds::{Kind, allocates, classify};
use anyhow::Result;
use std::collections::HashMap;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallKind {
    /// Of a kernel or a graph, or a memset.
    Launch,
    Copy,
    Wait,
    /// It allocates or frees memory.
    Allocation,
    Other,
}

impl CallKind {
    pub fn of(call: &str) -> Self {
        let name = call.strip_prefix("cu").unwrap_or_default();
        match classify(0, name) {
            _ if name.starts_with("Memcpy") => Self::Copy,
            _ if allocates(name) => Self::Allocation,
            Kind::Launch | Kind::GraphLaunch | Kind::Transfer => Self::Launch,
            Kind::Wait => Self::Wait,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub struct HostCall {
    pub kind: CallKind,
    pub launches_graph: bool,
    pub thread: u32,
    pub correlation: u32,
    pub start: i64,
    pub end: i64,
    /// What the agent took of the thread's time since its call before.
    pub own: i64,
    pub site: Option<u32>,
    /// The ID of the innermost operator, where that was described.
    pub operator: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Transfer {
    /// `Some(true)` to the GPU, `Some(false)` to the host, and `None` within one of them.
    pub is_upload: Option<bool>,
    pub bytes: i64,
}

impl Report {
    /// The copies with these correlation IDs, by those and their starts.
    pub fn transfers(
        &self,
        process: u16,
        ids: RangeInclusive<u32>,
    ) -> Result<HashMap<(u32, i64), Transfer>> {
        let sql = "SELECT correlation, start, CASE text WHEN 'host to device' THEN 1 WHEN 'device to \
                   host' THEN 0 END, bytes FROM copy_rows r JOIN labels t ON t.id = r.label WHERE \
                   process = ? AND correlation BETWEEN ? AND ?";
        let rows = self.rows(sql, (process, ids.start(), ids.end()))?.into_iter();
        Ok(rows
            .map(|(id, start, is_upload, bytes)| ((id, start), Transfer { is_upload, bytes }))
            .collect())
    }

    /// By correlation ID, which is the order in which they began.
    pub fn host_calls(&self, process: u16) -> Result<Vec<HostCall>> {
        let sql = "SELECT id, text FROM labels WHERE id IN (SELECT label FROM call_rows)";
        let names = self.rows::<(i64, String)>(sql, ())?.into_iter();
        let kind = |name: &str| (CallKind::of(name), name.starts_with("cuGraphLaunch"));
        let kinds: HashMap<i64, _> = names.map(|(id, it)| (id, kind(&it))).collect();
        let sql = "SELECT label, thread, correlation, start, start + duration, own, site, operator \
                   FROM call_rows WHERE process = ? ORDER BY correlation";
        self.all(sql, [process], |row| {
            let (label, thread, correlation, start, end, own, site, operator) = row.try_into()?;
            let (kind, launches_graph) =
                kinds.get::<i64>(&label).copied().unwrap_or((CallKind::Other, false));
            Ok(HostCall {
                kind,
                launches_graph,
                thread,
                correlation,
                start,
                end,
                own,
                site,
                operator,
            })
        })
    }

    /// Times and sites, in order.
    pub fn pause_stacks(&self, process: u16) -> Result<Vec<(i64, u32)>> {
        let sql =
            "SELECT start, site FROM stack_rows WHERE process = ? AND site IS NOT NULL ORDER BY 1";
        self.rows(sql, [process])
    }
}

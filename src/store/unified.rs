//! Page faults and migrations of unified memory, tied to allocations and kernels.

use super::{Report, ReportWriter};
use anyhow::Result;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
pub struct Faults {
    pub side: String,
    /// CUPTI does not give it for the CPU.
    pub access: Option<String>,
    pub count: i64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Migrations {
    pub direction: String,
    pub cause: String,
    pub count: i64,
    pub bytes: i64,
}

/// What happened to one allocation, or while one kernel ran.
#[derive(Debug, PartialEq, Serialize)]
pub struct Share {
    pub name: String,
    /// `None` where that side's faults were not asked for.
    pub cpu_faults: Option<i64>,
    pub gpu_faults: Option<i64>,
    pub migrated_bytes: i64,
}

#[derive(Debug, Serialize)]
pub struct UnifiedMemory {
    /// Why something is not shown.
    pub explanations: Vec<String>,
    pub faults: Vec<Faults>,
    pub migrations: Vec<Migrations>,
    pub by_allocation: Vec<Share>,
    pub by_kernel: Vec<Share>,
}

const ALL_EVENTS: &str = "SELECT allocation, kernel, 1 AS cpu, 0 AS gpu, 0 AS moved FROM \
                          cpu_fault_rows UNION ALL SELECT allocation, kernel, 0, groups, 0 FROM \
                          gpu_fault_rows UNION ALL SELECT allocation, kernel, 0, 0, bytes FROM \
                          migration_rows";

impl Report {
    pub fn unified_memory(&self) -> Result<UnifiedMemory> {
        let sql = "SELECT 'CPU', NULL, count(*) FROM cpu_fault_rows HAVING count(*) > 0 UNION ALL \
                   SELECT 'GPU', t.text, sum(groups) FROM gpu_fault_rows r JOIN labels t ON t.id \
                   = r.label GROUP BY t.text";
        let faults: Vec<_> = self
            .rows(sql, ())?
            .into_iter()
            .map(|(side, access, count)| Faults { side, access, count })
            .collect();
        let sql = "SELECT d.text, c.text, count(*), sum(bytes) FROM migration_rows r JOIN labels \
                   d ON d.id = r.direction JOIN labels c ON c.id = r.cause GROUP BY 1, 2 ORDER BY \
                   4 DESC";
        let migrations = self
            .rows(sql, ())?
            .into_iter()
            .map(|(direction, cause, count, bytes)| Migrations { direction, cause, count, bytes })
            .collect();
        let shares = |name: &str, join: &str| -> Result<Vec<Share>> {
            let sql = format!(
                "SELECT {name}, sum(cpu), sum(gpu), sum(moved) FROM ({ALL_EVENTS}) e LEFT JOIN \
                 {join} GROUP BY o.id ORDER BY 4 DESC, 3 DESC, 2 DESC"
            );
            let share = |(name, cpu_faults, gpu_faults, migrated_bytes)| Share {
                name,
                cpu_faults: self.info.trace.cpu_faults.then_some(cpu_faults),
                gpu_faults: self.info.trace.gpu_faults.then_some(gpu_faults),
                migrated_bytes,
            };
            Ok(self.rows(&sql, ())?.into_iter().map(share).collect())
        };
        Ok(UnifiedMemory {
            explanations: self.explain_unified_memory(&faults)?,
            by_allocation: shares(
                "iif(o.id IS NULL, '(no allocation seen)', printf('#%d: %d bytes at 0x%x', o.id, \
                 o.bytes, o.address))",
                "managed_allocations o ON o.id = e.allocation",
            )?,
            by_kernel: shares(
                "coalesce(o.name, '(no kernel running)')",
                "kernels o ON o.id = e.kernel",
            )?,
            faults,
            migrations,
        })
    }

    fn explain_unified_memory(&self, faults: &[Faults]) -> Result<Vec<String>> {
        let used = self.one::<i64>("SELECT 1 FROM managed_allocations", ())?.is_some();
        let trace = self.info.trace;
        if (trace.cpu_faults || trace.gpu_faults) && self.info.fault_counters != Some(0) {
            let cause = match self.info.fault_counters {
                Some(28) => "this system".into(),
                Some(29) => "this GPU".into(),
                Some(30) => "GPUs without peer access".into(),
                Some(31) => "MPS".into(),
                Some(code) => format!("this set-up (CUPTI returned {code})"),
                None => "this driver, which never offered to configure them".into(),
            };
            return Ok(vec![format!(
                "Page faults were not counted: they are not supported with {cause}."
            )]);
        }
        let explain = |(side, asked): (&str, bool)| match asked {
            true if faults.iter().any(|it| it.side == side) => None,
            true if self.info.is_incomplete() => {
                Some(format!("No {side} page fault was recorded, but the recording is incomplete."))
            }
            true if used => Some(format!("No {side} page fault happened.")),
            true => Some(format!(
                "No {side} page fault happened: the program allocated no managed memory."
            )),
            false => used.then(|| {
                format!(
                    "The program used managed memory, but {side} page faults were not asked for: \
                     add --cuda-um-{}-page-faults.",
                    side.to_lowercase()
                )
            }),
        };
        Ok([("GPU", trace.gpu_faults), ("CPU", trace.cpu_faults)]
            .into_iter()
            .filter_map(explain)
            .collect())
    }
}

impl ReportWriter {
    pub(super) fn attribute_faults(&self) -> Result<()> {
        if self.one::<i64>(&format!("SELECT 1 FROM ({ALL_EVENTS})"), ())?.is_none() {
            return Ok(());
        }
        self.run("CREATE INDEX IF NOT EXISTS launch_starts ON launch_rows (process, start)", ())?;
        for table in ["cpu_fault_rows", "gpu_fault_rows", "migration_rows"] {
            // A fault's address is that of its page, which may begin before a small allocation. Of
            // the launches that began last, the latest that has not ended is the one running.
            let sql = format!(
                "UPDATE {table} AS e SET allocation = (SELECT id FROM (SELECT * FROM \
                 managed_allocations a WHERE a.process = e.process AND a.address < e.address + \
                 4096 AND a.start <= e.start ORDER BY a.address DESC, a.start DESC LIMIT 16) \
                 WHERE address + bytes > e.address ORDER BY start DESC), kernel = (SELECT \
                 s.kernel FROM (SELECT * FROM launch_rows l WHERE l.process = e.process AND \
                 l.start <= e.start ORDER BY l.start DESC LIMIT 32) l JOIN shapes s ON s.id = \
                 l.shape WHERE l.start + l.duration >= e.start ORDER BY l.start DESC)"
            );
            self.run(&sql, ())?;
        }
        Ok(())
    }
}

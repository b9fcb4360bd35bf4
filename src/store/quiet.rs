//! The stretches of an overview's loops that were counted and timed, but not traced.

use super::{Report, ReportWriter};
use crate::journal::Quiet;
use anyhow::Result;
use std::collections::HashMap;
use std::ops::Range;

/// One or more rounds of a loop.
#[derive(Clone)]
pub struct Block {
    /// On the host, which may run ahead of the GPU.
    pub span: Range<i64>,
    /// A graph's launch counts as one.
    pub launches: u64,
}

#[derive(Clone, Default)]
pub struct QuietStretch {
    pub process: u16,
    /// The correlation ID of the last traced launch before it.
    pub after: u32,
    /// That of the launch which ended its last round, if the loop went on. Tracing may have begun
    /// again within that round.
    pub until: Option<u32>,
    pub blocks: Vec<Block>,
    /// The launches of each kernel, by its mangled name.
    pub counts: HashMap<String, u64>,
}

impl Report {
    /// In order, for each process.
    pub fn quiet_stretches(&self) -> Result<Vec<QuietStretch>> {
        let stretch = |(process, after, until): (u16, u32, Option<u32>)| {
            let sql = "SELECT start, start + duration, launches FROM quiet_blocks WHERE process = ? \
                       AND after = ? ORDER BY start";
            let blocks = self.rows::<(i64, i64, u32)>(sql, (process, after))?.into_iter();
            let blocks = blocks
                .map(|(start, end, count)| Block { span: start..end, launches: count.into() });
            let sql = "SELECT mangled, count FROM quiet_counts c JOIN kernels k ON k.key = c.kernel \
                       WHERE process = ? AND after = ?";
            let counts = self.rows::<(String, i64)>(sql, (process, after))?.into_iter();
            let counts = counts.map(|(name, count)| (name, count as u64)).collect();
            Ok(QuietStretch { process, after, until, blocks: blocks.collect(), counts })
        };
        let sql = "SELECT process, after, until FROM quiet_stretches ORDER BY process, after";
        self.rows(sql, ())?.into_iter().map(stretch).collect()
    }
}

impl ReportWriter {
    pub(super) fn add_quiet(&self, process: i64, quiet: &Quiet) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO quiet_stretches VALUES (?, ?, ?)";
        self.run(sql, (process, quiet.after, quiet.until))?;
        for &(time, launches) in &quiet.blocks {
            let row =
                (process, quiet.after, time.start as i64, time.duration as i64, launches as i64);
            self.run("INSERT INTO quiet_blocks VALUES (?, ?, ?, ?, ?)", row)?;
        }
        for &(kernel, count) in &quiet.counts {
            let sql = "INSERT INTO quiet_counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = \
                       count + excluded.count";
            self.run(sql, (process, quiet.after, kernel as i64, count as i64))?;
        }
        Ok(())
    }
}

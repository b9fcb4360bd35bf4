//! The instructions, counts and source files of the source view.

use super::{Report, ReportWriter, Status};
use anyhow::Result;

/// An instruction's function, offset, file, line, inlined functions, text and scoreboards.
pub type Code =
    (String, i64, Option<String>, Option<i64>, Option<String>, Option<String>, Option<u16>);

impl Report {
    pub fn code(&self, kernel: i64) -> Result<Vec<Code>> {
        let sql = "SELECT function, offset, f.text, line, n.text, disassembly, barriers FROM \
                   instructions i LEFT JOIN labels f ON f.id = i.file LEFT JOIN labels n ON n.id \
                   = i.inlined WHERE kernel = ? ORDER BY function, offset";
        self.rows(sql, [kernel])
    }

    /// Totals over a kernel's launches, by function, offset and kind.
    pub fn instruction_counts(&self, kernel: i64) -> Result<Vec<(String, i64, String, i64)>> {
        let sql = "SELECT function, offset, t.text, sum(count) FROM launch_rows l JOIN shapes s \
                   ON s.id = l.shape JOIN instruction_counts c ON c.launch = l.id JOIN labels t \
                   ON t.id = c.kind WHERE s.kernel = ? GROUP BY 1, 2, 3";
        self.rows(sql, [kernel])
    }

    /// How many of a kernel's launches have each status and reason for a pass.
    pub fn pass_states(&self, kernel: i64, pass: u32) -> Result<Vec<(Status, String, i64)>> {
        let sql = "SELECT coalesce(p.status, 'skipped'), coalesce(t.text, 'it was not run'), \
                   count(*) FROM launch_rows l JOIN shapes s ON s.id = l.shape LEFT JOIN \
                   launch_passes p ON p.launch = l.id AND p.pass = ? LEFT JOIN labels t ON t.id = \
                   p.reason WHERE s.kernel = ? GROUP BY 1, 2";
        self.rows(sql, (pass, kernel))
    }

    /// The kernels that have a launch.
    pub fn launched_kernels(&self) -> Result<Vec<i64>> {
        let sql = "SELECT DISTINCT kernel FROM shapes WHERE id IN (SELECT shape FROM launch_rows) \
                   ORDER BY kernel";
        self.all(sql, (), |row| row.get(0))
    }

    pub fn source_paths(&self) -> Result<Vec<String>> {
        self.all("SELECT text FROM labels WHERE id IN (SELECT file FROM instructions)", (), |row| {
            row.get(0)
        })
    }

    pub fn source(&self, path: &str) -> Result<Option<String>> {
        self.one("SELECT text FROM sources WHERE path = ?", [path])
    }
}

impl ReportWriter {
    pub(super) fn add_code(&self, kernel: u64, cubin: &[u8]) -> Result<()> {
        let sql = "SELECT id, mangled FROM kernels k WHERE key = ? AND NOT EXISTS (SELECT 1 FROM \
                   instructions WHERE kernel = k.id)";
        let Some((kernel, mangled)) = self.rows::<(i64, String)>(sql, [kernel as i64])?.pop()
        else {
            return Ok(());
        };
        for it in crate::source::instructions(cubin, &mangled)? {
            let file = it.place.as_ref().map(|(file, _)| self.label(file)).transpose()?;
            let inlined = (!it.inlined.is_empty()).then(|| self.label(&it.inlined)).transpose()?;
            let row = (
                kernel,
                it.function,
                it.offset as i64,
                file,
                it.place.map(|(_, line)| line as i64),
                inlined,
                it.text,
                it.barriers,
            );
            self.run("INSERT OR IGNORE INTO instructions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    pub fn add_source(&self, path: &str, text: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO sources VALUES (?, ?)", (path, text)).map(drop)
    }
}

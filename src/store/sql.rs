//! Running SQL, which only this module's neighbours may do.

use super::{Report, ReportWriter};
use anyhow::Result;
use rusqlite::{OptionalExtension, Params, Row};

impl Report {
    pub(super) fn one<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Option<T>> {
        Ok(self
            .db
            .prepare_cached(sql)?
            .query_row(parameters, |row| row.get::<_, Option<T>>(0))
            .optional()?
            .flatten())
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    /// Rows of several columns, as tuples.
    pub(super) fn rows<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        self.all(sql, parameters, |row| T::try_from(row))
    }

    /// Visits rows one at a time, so that memory stays flat.
    pub(super) fn each(
        &self,
        sql: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

/// Whether the system is to blame, as with a full disk, and not what a report holds.
pub fn is_io_error(error: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
    error.chain().any(|cause| {
        let code = cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        cause.is::<std::io::Error>() || matches!(code, Some(DiskFull | SystemIoFailure))
    })
}

impl ReportWriter {
    pub(super) fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(parameters)?)
    }
}

//! A checksum of a report's contents. Tables, columns and indexes that people add are no part of
//! it.

use super::open::{blank, tables};
use anyhow::{Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Checking indexes against their tables takes about a second for this many pages.
const MOST_PAGES_CHECKED: i64 = 10_000;

/// The sum of a hash of each row, so that their order does not matter.
pub fn of(db: &Connection, format: usize) -> Result<u64> {
    let (blank, mut sum, mut bytes) = (blank(format)?, 0_u64, Vec::new());
    for table in tables(&blank)? {
        let columns = blank
            .prepare(&format!("SELECT * FROM {table}"))?
            .column_names()
            .collect::<Vec<_>>()
            .join(", ");
        let only = if table == "meta" { "WHERE key != 'checksum'" } else { "" };
        let mut statement =
            db.prepare(&format!("SELECT {columns} FROM {table} NOT INDEXED {only}"))?;
        let (width, seed, mut rows) =
            (statement.column_count(), xxh3_64(table.as_bytes()), statement.query(())?);
        while let Some(row) = rows.next()? {
            bytes.clear();
            for column in 0..width {
                let (kind, word) = match row.get_ref(column)? {
                    ValueRef::Null => (0, 0),
                    ValueRef::Integer(number) => (1, number as u64),
                    ValueRef::Real(number) => (2, number.to_bits()),
                    ValueRef::Text(text) => (3, xxh3_64(text)),
                    ValueRef::Blob(blob) => (4, xxh3_64(blob)),
                };
                bytes.push(kind);
                bytes.extend(word.to_le_bytes());
            }
            sum = sum.wrapping_add(xxh3_64_with_seed(&bytes, seed));
        }
    }
    Ok(sum)
}

/// A report of format 1 has no checksum, and passes if its structure is sound.
pub fn verify(db: &Connection, format: usize) -> Result<()> {
    if db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? <= MOST_PAGES_CHECKED
    {
        let verdict: String = db.query_row("PRAGMA integrity_check(1)", (), |row| row.get(0))?;
        ensure!(verdict == "ok", "{}", verdict.lines().last().unwrap_or_default());
    }
    let stored: Option<String> = db
        .query_row("SELECT value FROM meta WHERE key = 'checksum'", (), |row| row.get(0))
        .optional()?;
    ensure!(
        stored.is_none() || stored == Some(of(db, format)?.to_string()),
        "its contents do not match its checksum. If you changed them yourself, also run DELETE \
         FROM meta WHERE key = 'checksum'"
    );
    Ok(())
}

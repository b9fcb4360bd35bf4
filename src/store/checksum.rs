//! Notices damage. The checksum is of a report's rows, so tables, columns and indexes that people
//! add are no part of it. The seal is of its bytes, and spares an untouched file that slow check.

use super::open::{blank, connect, tables};
use anyhow::{Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::io::{BufReader, Read};
use std::path::Path;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

/// Checking indexes against their tables takes about a second for this many pages.
const MOST_PAGES_CHECKED: i64 = 10_000;

/// The sum of a hash of each row, so that their order does not matter.
pub fn of_rows(db: &Connection, format: usize) -> Result<u64> {
    let (blank, mut sum, mut bytes) = (blank(format)?, 0_u64, Vec::new());
    for table in tables(&blank)?.into_iter().filter(|table| table != "seal") {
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

/// Leaves out the seal's own page and the header, which storing the seal changes.
fn of_bytes(db: &Connection, path: &Path) -> Result<i64> {
    const HEADER: usize = 100;
    let number = |sql| db.query_row(sql, (), |row| row.get::<_, u32>(0));
    let own = number("SELECT rootpage FROM sqlite_schema WHERE name = 'seal'")?;
    let mut file = BufReader::with_capacity(1 << 20, std::fs::File::open(path)?);
    let (mut hash, mut bytes) = (Xxh3::new(), vec![0; number("PRAGMA page_size")? as usize]);
    for page in 1..=number("PRAGMA page_count")? {
        file.read_exact(&mut bytes)?;
        if page != own {
            hash.update(&bytes[if page == 1 { HEADER } else { 0 }..]);
        }
    }
    Ok(hash.digest() as i64)
}

pub fn seal(path: &Path) -> Result<()> {
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; DELETE FROM seal")?;
    Ok(db.execute("INSERT INTO seal VALUES (?)", [of_bytes(&db, path)?]).map(drop)?)
}

fn is_sealed(db: &Connection, path: &Path) -> bool {
    let stored = db.query_row("SELECT hash FROM seal", (), |row| row.get::<_, i64>(0));
    stored.is_ok_and(|stored| of_bytes(db, path).is_ok_and(|hash| hash == stored))
}

/// A report of format 1 has no checksum, and passes if its structure is sound.
pub fn verify(db: &Connection, path: &Path, format: usize) -> Result<()> {
    if is_sealed(db, path) {
        return Ok(());
    }
    if db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? <= MOST_PAGES_CHECKED
    {
        let verdict: String = db.query_row("PRAGMA integrity_check(1)", (), |row| row.get(0))?;
        ensure!(verdict == "ok", "{}", verdict.lines().last().unwrap_or_default());
    }
    let stored: Option<String> = db
        .query_row("SELECT value FROM meta WHERE key = 'checksum'", (), |row| row.get(0))
        .optional()?;
    ensure!(
        stored.is_none() || stored == Some(of_rows(db, format)?.to_string()),
        "its contents do not match its checksum. If you changed them yourself, also run DELETE \
         FROM meta WHERE key = 'checksum'"
    );
    Ok(())
}

//! Creates and opens reports, and brings those of older formats up to date.

use super::{Info, Report, ReportWriter};
use crate::failure::usage;
use crate::files;
use anyhow::{Context, Result, bail};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use std::fs::File;
use std::path::Path;

/// Step N makes format N from the one before. A released step never changes.
const STEPS: [&str; FORMAT] =
    [include_str!("formats/1.sql"), include_str!("formats/2.sql"), include_str!("formats/3.sql")];
pub(super) const FORMAT: usize = 3;
const APPLICATION_ID: i32 = 0x6770_7563;

fn migrate(db: &Connection, steps: &[&str]) -> rusqlite::Result<()> {
    steps.iter().try_for_each(|step| db.execute_batch(&format!("BEGIN; {step} COMMIT;")))
}

/// Takes no file locks, which Lustre and some NFS servers refuse. None is needed: a working copy has
/// one user, and a saved report is only ever replaced whole.
pub(super) fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags_and_vfs(path, flags, "unix-none")?;
    // Without locks, only this lets SQLite read a file that someone has switched to WAL mode.
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE").map(|()| db)
}

const NEW: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_CREATE);

/// An empty report of this format.
pub(super) fn blank(format: usize) -> rusqlite::Result<Connection> {
    let db = Connection::open_in_memory()?;
    migrate(&db, &STEPS[..format]).map(|()| db)
}

pub(super) fn tables(db: &Connection) -> rusqlite::Result<Vec<String>> {
    db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")?
        .query_map((), |row| row.get(0))?
        .collect()
}

/// A copy in a temporary file, which goes when it is closed.
fn scratch_copy(db: &Connection) -> rusqlite::Result<Connection> {
    let mut copy = Connection::open("")?;
    rusqlite::backup::Backup::new(db, &mut copy)?.step(-1)?;
    copy.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
    distrust(&copy).map(|()| copy)
}

/// A table that someone has turned into a view, or given a trigger, could run for ever.
fn distrust(db: &Connection) -> rusqlite::Result<()> {
    db.set_prepared_statement_cache_capacity(64);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false).map(drop)
}

/// A killed process leaves the file consistent without syncing; saving syncs it once.
const TO_WRITE: &str =
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = -2048";

impl ReportWriter {
    pub fn create(path: &Path, info: Info) -> Result<Self> {
        let db = connect(path, NEW)
            .with_context(|| format!("{} could not be created", path.display()))?;
        db.execute_batch(TO_WRITE)?;
        migrate(&db, &STEPS)?;
        distrust(&db)?;
        let report = Self(Report::new(db, info));
        report.store_info()?;
        report.store("plan", &report.plan)?;
        report.store("layout", &report.layout)?;
        Ok(report)
    }

    /// A working copy is migrated in place.
    pub fn open(path: &Path) -> Result<Self> {
        let report = Self(Report::open_as(path, path, true)?);
        report.run("DELETE FROM meta WHERE key = 'checksum'", ())?;
        report.store_info().map(|()| report)
    }
}

impl Report {
    fn new(db: Connection, info: Info) -> Self {
        Self { db, filtered: None, info, plan: Default::default(), layout: Default::default() }
    }

    /// Never changes the file: an older format is migrated in a copy.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let mut file = File::open(path)
            .map_err(|error| usage(format!("{name} could not be opened: {error}")))?;
        let kind = file.metadata()?.file_type();
        if !std::os::unix::fs::FileTypeExt::is_fifo(&kind) {
            return Self::open_as(path, path, false);
        }
        // SQLite has to seek. The copy lasts for as long as it is open.
        let mut spool = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut file, &mut spool)?;
        Self::open_as(spool.path(), path, false)
    }

    fn open_as(path: &Path, shown: &Path, writes: bool) -> Result<Self> {
        let name = shown.display();
        let foreign =
            || usage(format!("{name} is not a gpucount report{}", files::what_it_is(path)));
        let damaged =
            |error: anyhow::Error| usage(format!("the report {name} is damaged: {error}"));
        let flags = if writes {
            OpenFlags::SQLITE_OPEN_READ_WRITE
        } else {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        };
        let db = connect(path, flags).map_err(|_| foreign())?;
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match pragma("application_id") {
            Ok(APPLICATION_ID) => {}
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseCorrupt) =>
            {
                return Err(damaged(error.into()));
            }
            _ => return Err(foreign()),
        }
        let format = pragma("user_version").map_err(|_| foreign())?;
        if !(1..=FORMAT as i32).contains(&format) {
            return Err(usage(format!(
                "{name} is a report of format {format}, and this gpucount reads 1 to {}: upgrade \
                 it",
                FORMAT
            )));
        }
        Self::load(db, path, format as usize, writes).map_err(damaged)
    }

    fn load(mut db: Connection, path: &Path, format: usize, writes: bool) -> Result<Self> {
        let (own, old) = (tables(&db)?, tables(&blank(format)?)?);
        if let Some(table) = old.iter().find(|table| !own.contains(table)) {
            bail!("the table {table} is missing");
        }
        distrust(&db)?;
        super::checksum::verify(&db, path, format)?;
        if writes {
            db.execute_batch(TO_WRITE)?;
        } else if format < FORMAT {
            db = scratch_copy(&db)?;
        }
        // A table that someone has added may have a name that a later format uses.
        if format < FORMAT {
            let new = tables(&blank(FORMAT)?)?;
            for table in own.iter().filter(|&table| new.contains(table) && !old.contains(table)) {
                db.execute_batch(&format!("ALTER TABLE {table} RENAME TO own_{table}"))?;
            }
        }
        migrate(&db, &STEPS[format..])?;
        let mut report = Self::new(db, Info::default());
        let text = |key| {
            report
                .one::<String>("SELECT value FROM meta WHERE key = ?", [key])?
                .with_context(|| format!("it has no {key}"))
        };
        let [info, plan, layout] = [text("info")?, text("plan")?, text("layout")?];
        (report.info, report.plan, report.layout) = (
            serde_json::from_str(&info)?,
            serde_json::from_str(&plan)?,
            serde_json::from_str(&layout)?,
        );
        // Earlier releases saved commands as they were.
        report.info.command = crate::secrets::mask(&report.info.command);

        Ok(report)
    }

    /// Writes the report, in today's format, as the start of a working copy.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let copy = || rusqlite::backup::Backup::new(&self.db, &mut connect(path, NEW)?)?.step(-1);
        copy().map(drop).with_context(|| format!("{} could not be written", path.display()))
    }
}

//! The append-only file of checksummed records that each profiled process writes.
//!
//! After an eight-byte signature, each record is its length, the CRC-32 of its body, and the body.
//! A file cut at any byte gives all the records before the cut.

mod marker;
mod mode;
mod record;

pub use marker::{MARKER_EXTENSION, Marker, Stage, Wait, monotonic};
pub use mode::Mode;
pub use record::*;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

pub const JOURNAL_EXTENSION: &str = "journal";
/// Its last byte changes whenever a `Record` is encoded differently.
const SIGNATURE: &[u8; 8] = b"GPUCJRN3";
const HEADER: u64 = 8;

/// A file of the agent's. Programs may close every descriptor and open files of their own under the
/// same numbers, so each use checks that the descriptor is still this file.
pub struct OwnFile {
    /// `None` only while it is dropped.
    file: Option<File>,
    identity: (u64, u64),
}

impl OwnFile {
    pub fn new(file: File) -> io::Result<Self> {
        let facts = file.metadata()?;
        Ok(Self { file: Some(file), identity: (facts.dev(), facts.ino()) })
    }

    /// With the number of its names.
    fn checked(&self) -> Option<(&File, u64)> {
        let file = self.file.as_ref()?;
        let facts = file.metadata().ok()?;
        ((facts.dev(), facts.ino()) == self.identity).then_some((file, facts.nlink()))
    }

    pub fn get(&self) -> io::Result<&File> {
        match self.checked() {
            Some((file, 1..)) => Ok(file),
            _ => Err(rustix::io::Errno::BADF.into()),
        }
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        if self.checked().is_none() {
            std::mem::forget(self.file.take());
        }
    }
}

pub struct Writer(OwnFile);

impl Writer {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let mut file = options.append(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(SIGNATURE)?;
        OwnFile::new(file).map(Self)
    }

    /// Hands the record to the operating system, where it survives the death of the process.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let mut frame =
            postcard::to_extend(record, vec![0; HEADER as usize]).map_err(io::Error::other)?;
        let (header, body) = frame.split_at_mut(HEADER as usize);
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        header[..4].copy_from_slice(&length.to_le_bytes());
        header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        self.0.get()?.write_all(&frame)
    }
}

/// Follows a journal that may still be growing.
pub struct Reader {
    file: File,
    offset: u64,
}

impl Reader {
    /// `offset` is 0, or what `offset()` returned earlier.
    pub fn open(path: &Path, offset: u64) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path);
        let file = file.or_else(|_| File::open(path))?;
        Ok(Self { file, offset })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Bytes after the last record that was read.
    pub fn unread(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().saturating_sub(self.offset))
    }

    /// The next record, or `None` where the whole ones end.
    pub fn read(&mut self) -> io::Result<Option<Record>> {
        let Some(available) = self.unread()?.checked_sub(HEADER) else {
            return Ok(None);
        };
        let mut header = [[0; 4]; 2];
        self.file.read_exact_at(header.as_flattened_mut(), self.offset)?;
        if self.offset == 0 {
            if header.as_flattened() != SIGNATURE {
                return Ok(None);
            }
            self.offset = HEADER;
            return self.read();
        }
        let [length, checksum] = header.map(u32::from_le_bytes);
        if u64::from(length) > available {
            return Ok(None);
        }
        let mut body = vec![0; length as usize];
        self.file.read_exact_at(&mut body, self.offset + HEADER)?;
        if crc32fast::hash(&body) != checksum {
            return Ok(None);
        }
        let record = postcard::from_bytes(&body).ok();
        if record.is_some() {
            self.offset += HEADER + u64::from(length);
        }
        Ok(record)
    }

    /// Gives the disk space of the records read so far back, where the file system can.
    pub fn discard_read(&self) {
        use rustix::fs::FallocateFlags as Flags;
        let flags = Flags::PUNCH_HOLE | Flags::KEEP_SIZE;
        let _ = rustix::fs::fallocate(&self.file, flags, 0, self.offset & !0xf_ffff);
    }
}

pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    compressor.compress(bytes)
}

pub fn decompress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    const LARGEST: u64 = 2 << 30;
    match zstd::zstd_safe::get_frame_content_size(bytes) {
        Ok(Some(size)) if size <= LARGEST => zstd::bulk::decompress(bytes, size as usize),
        _ => Err(io::Error::other("the compressed data is damaged")),
    }
}

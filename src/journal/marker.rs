//! What an agent is doing now, in a tiny file that it overwrites. The supervisor reads it to hold
//! deadlines, and to name the kernel and the pass after a crash.

use super::LaunchId;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use std::{fs, fs::File, os::unix::fs::FileExt, path::Path};

pub const MARKER_EXTENSION: &str = "now";
const SIZE: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// The program runs by itself.
    #[default]
    Idle,
    /// The program runs by itself, and the agent holds data that is not in the journal yet.
    Holding,
    /// Set-up, or opening and closing passes.
    Preparing,
    /// Memory is being copied into a snapshot, in bytes.
    Saving { done: u64, total: u64 },
    /// The agent gives up by itself, after this many nanoseconds.
    Waiting(Wait, u64),
    /// A launch runs. Pass 0 is the program's own run of it.
    Running {
        launch: LaunchId,
        pass: u32,
        /// How long the program's own run of it took, in nanoseconds.
        expected: Option<u64>,
    },
    /// The journal could not be written, with this OS error.
    JournalFailed(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    EarlierWork,
    OtherThreads,
    Counters,
    Supervisor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub stage: Stage,
    /// When the stage began, by `monotonic`.
    pub since: u64,
}

/// Nanoseconds on a clock that all processes share.
pub fn monotonic() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Marker {
    pub fn write(stage: Stage, file: &File) {
        let mut bytes = [0; SIZE];
        let since = monotonic();
        if postcard::to_slice(&Self { stage, since }, &mut bytes[4..]).is_ok() {
            let checksum = crc32fast::hash(&bytes[4..]);
            bytes[..4].copy_from_slice(&checksum.to_le_bytes());
            // A marker that is lost costs a name in a message, and no data.
            let _ = file.write_all_at(&bytes, 0);
        }
    }

    /// Shows for as long as this process lives that it does. A forked child does not inherit that.
    pub fn claim(file: &File) {
        let _ = fcntl_lock(file, FlockOperation::NonBlockingLockExclusive);
    }

    /// `None` on a file system without locks.
    pub fn is_claimed(path: &Path) -> Option<bool> {
        let Ok(file) = File::open(path) else { return Some(false) };
        match fcntl_lock(file, FlockOperation::NonBlockingLockShared) {
            Ok(()) => Some(false),
            Err(Errno::AGAIN | Errno::ACCESS) => Some(true),
            Err(_) => None,
        }
    }

    /// `None` while the agent is halfway through writing it.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (checksum, body) = bytes.split_first_chunk::<4>()?;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum))
            .then(|| postcard::from_bytes(body).ok())?
    }
}

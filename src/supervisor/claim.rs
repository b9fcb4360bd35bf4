//! Tells the folder of a live run from that of a killed one, on any file system.
//!
//! A lock does that, but Lustre may have no locks, or only for each host. So the file also names
//! its owner's host, and the owner keeps touching it.

use crate::files::host_name;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// It allows for a slow file server, and for hosts whose clocks differ a little.
const SILENCE: Duration = Duration::from_secs(60);

/// It lasts until it is dropped, or its process ends.
pub struct Claim {
    _heartbeat: mpsc::Sender<()>,
    file: File,
}

pub fn is_claimed(path: &Path) -> bool {
    // NFS gives an exclusive lock only on a descriptor that can write.
    let Ok(file) = File::options().read(true).write(true).open(path) else { return false };
    let host = std::io::read_to_string(&file).unwrap_or_default();
    let touched = file.metadata().and_then(|facts| facts.modified());
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => true,
        _ if host.is_empty() => false,
        Ok(()) if host == host_name() => false,
        _ => touched.is_ok_and(|time| time.elapsed().unwrap_or_default() < SILENCE),
    }
}

impl Claim {
    pub fn new(path: &Path) -> std::io::Result<Self> {
        let mut file = File::create(path)?;
        let _ = file.try_lock();
        file.write_all(host_name().as_bytes())?;
        let (sender, receiver) = mpsc::channel();
        let path = std::path::absolute(path)?;
        std::thread::Builder::new().spawn(move || {
            while receiver.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let file = File::options().write(true).open(&path);
                let _ = file.and_then(|file| file.set_modified(std::time::SystemTime::now()));
            }
        })?;
        Ok(Self { _heartbeat: sender, file })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}

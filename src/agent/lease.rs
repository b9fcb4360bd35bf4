//! The right to a GPU's counters, which all profiled processes of a machine take in turns.
//!
//! It is a POSIX record lock, because a forked child does not inherit those. They belong to the
//! whole process, so a process asks for only one lease of a GPU at a time.

use super::helper::lock;
use super::link::Link;
use crate::journal::{OwnFile, Wait};
use crate::nvidia::driver::Device;
use crate::nvidia::{Error, Result};
use rustix::fs::{FlockOperation as Lock, OFlags, fcntl_lock};
use rustix::io::Errno;
use std::fs::{File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// Handing the counters over costs about half a second.
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

static OPEN: Mutex<Vec<Weak<Files>>> = Mutex::new(Vec::new());

/// Closing them ends their locks.
struct Files {
    held: OwnFile,
    /// Waiting processes hold a shared lock on this.
    queue: OwnFile,
}

/// A lease that this process does not have yet.
pub struct Request(Arc<Files>);

/// It ends when it is dropped.
pub struct CounterLease {
    files: Arc<Files>,
    since: Instant,
}

/// In a place that does not depend on `TMPDIR`, and empty but writable, so that other users can lock
/// it too. Where that cannot be, the processes of one run still take turns.
fn open(link: &Link, name: &str) -> std::io::Result<OwnFile> {
    let within = |folder: &Path| {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let created = options.clone().create_new(true).open(folder.join(name));
        created
            .inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o666))))
            .or_else(|_| options.open(folder.join(name)))
    };
    within("/dev/shm".as_ref())
        .or_else(|error| within(&link.folder().ok_or(error)?))
        .and_then(OwnFile::new)
}

/// A file system without locks lets everybody through.
fn try_lock(file: &OwnFile, how: Lock) -> bool {
    !file.get().is_ok_and(|file| matches!(fcntl_lock(file, how), Err(Errno::AGAIN | Errno::ACCESS)))
}

impl Files {
    fn has_queue(&self) -> bool {
        !(try_lock(&self.queue, Lock::NonBlockingLockExclusive)
            && try_lock(&self.queue, Lock::Unlock))
    }
}

/// For an agent that has failed, and will never drop its leases.
pub fn unlock_all() {
    for files in lock(&OPEN).iter().filter_map(Weak::upgrade) {
        try_lock(&files.held, Lock::Unlock);
        try_lock(&files.queue, Lock::Unlock);
    }
}

impl Request {
    pub fn new(link: &Link, device: Device) -> Result<Self> {
        let name = format!("gpucount-lease-{:032x}", device.uuid()?);
        let files = Arc::new(Files {
            held: open(link, &name)?,
            queue: open(link, &format!("{name}.queue"))?,
        });
        let mut open = lock(&OPEN);
        open.retain(|files| files.strong_count() > 0);
        open.push(Arc::downgrade(&files));
        drop(open);
        // Those who were already waiting go first.
        let start = Instant::now();
        while files.has_queue() && start.elapsed() < Duration::from_millis(20) {
            std::thread::yield_now();
        }
        Ok(Self(files))
    }

    /// Never waits. With `queues`, a failed try also asks the holder to hand the counters over.
    pub fn try_take(&self, queues: bool) -> Option<CounterLease> {
        let taken = try_lock(&self.0.held, Lock::NonBlockingLockExclusive);
        try_lock(
            &self.0.queue,
            if queues && !taken { Lock::NonBlockingLockShared } else { Lock::Unlock },
        );
        taken.then(|| CounterLease { files: self.0.clone(), since: Instant::now() })
    }
}

impl CounterLease {
    /// `patience` replaces the usual limit on the wait.
    pub fn take(link: &Link, device: Device, patience: Option<Duration>) -> Result<Self> {
        let (request, mut lease) = (Request::new(link, device)?, None);
        let limit = patience.map_or(LONGEST_WAIT, |chosen| chosen.max(SHORTEST * 4));
        link.wait(Wait::Counters, limit, || {
            lease = request.try_take(true);
            lease.is_some() || !link.is_wanted()
        });
        lease.ok_or_else(|| {
            Error::Other(format!(
                "another profiled process kept the GPU's counters, which are waited for up to {} s",
                limit.as_secs()
            ))
        })
    }

    /// Another process is waiting, and this one has had a fair time.
    pub fn is_over(&self) -> bool {
        self.since.elapsed() > SHORTEST && self.files.has_queue()
    }
}

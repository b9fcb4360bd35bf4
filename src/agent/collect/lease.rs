//! The right to a GPU's counters, which all profiled processes of a machine take in turns.

use crate::agent::process::Agent;
use crate::journal::Wait;
use crate::nvidia::driver::Device;
use crate::nvidia::{Error, Result};
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

/// Handing the counters over costs about half a second.
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// It ends when it is dropped.
pub struct CounterLease {
    _held: File,
    /// Waiting processes hold a shared lock on this.
    queue: File,
    since: Instant,
}

/// In a place that does not depend on `TMPDIR`, and readable, so that other users can lock it too.
/// Where that cannot be, the processes of one run still take turns.
fn open(agent: &Agent, name: &str) -> std::io::Result<File> {
    let within = |folder: &Path| {
        File::create_new(folder.join(name)).or_else(|_| File::open(folder.join(name)))
    };
    within("/dev/shm".as_ref()).or_else(|_| within(&agent.link.folder))
}

/// A file system without locks lets everybody through.
fn is_free(attempt: std::result::Result<(), TryLockError>) -> bool {
    !matches!(attempt, Err(TryLockError::WouldBlock))
}

impl CounterLease {
    pub fn take(agent: &Agent, device: Device) -> Result<Self> {
        let name = format!("gpucount-{:032x}", device.uuid()?);
        let (held, queue) = (open(agent, &name)?, open(agent, &format!("{name}.queue"))?);
        // Those who were already waiting go first.
        let start = Instant::now();
        while !is_free(queue.try_lock()) && start.elapsed() < Duration::from_millis(20) {
            std::thread::yield_now();
        }
        let limit = agent.config.timeout.map_or(LONGEST_WAIT, |chosen| chosen.max(SHORTEST * 4));
        let taken = agent.link.wait(Wait::Counters, limit, || {
            is_free(queue.try_lock_shared()) && is_free(held.try_lock())
        });
        let _ = queue.unlock();
        match taken {
            true => Ok(Self { _held: held, queue, since: Instant::now() }),
            false => Err(Error::Other(format!(
                "another profiled process kept the GPU's counters for over {} s",
                limit.as_secs()
            ))),
        }
    }

    /// Another process is waiting, and this one has had a fair time.
    pub fn is_over(&self) -> bool {
        self.since.elapsed() > SHORTEST
            && !is_free(self.queue.try_lock().map(|()| drop(self.queue.unlock())))
    }
}

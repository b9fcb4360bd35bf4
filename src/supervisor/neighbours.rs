//! Asks NVML which other processes use the program's GPUs during a run that takes times.
//!
//! The counters show exactly when another process had the GPU. This is for the runs, and the parts
//! of runs, that have none.

use crate::nvidia::nvml::Nvml;
use crate::store::STRETCHED;
use std::collections::HashSet;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

/// NVML itself measures about five times a second.
const PERIOD: Duration = Duration::from_millis(200);
/// In percent of the time.
const BUSY: u32 = 5;

/// What has been seen of processes that are not the program's.
#[derive(Default)]
struct Seen {
    present: HashSet<u32>,
    busy: HashSet<u32>,
}

pub struct Neighbours {
    own: Sender<u32>,
    thread: JoinHandle<Seen>,
}

impl Seen {
    /// Looks at each GPU on which one of `own` has a context. `since` is when the last look was.
    fn look(&mut self, nvml: &Nvml, own: &HashSet<u32>, since: SystemTime) {
        for gpu in nvml.gpus() {
            let present = gpu.processes().unwrap_or_default();
            if present.iter().any(|pid| own.contains(pid)) {
                let busy = gpu.utilisation(since).unwrap_or_default().into_iter();
                let busy = busy.filter(|it| it.percent >= BUSY && present.contains(&it.pid));
                self.busy.extend(busy.map(|it| it.pid));
                self.present.extend(present);
            }
        }
    }
}

impl Neighbours {
    pub fn watch() -> Option<Self> {
        let (own, arrivals) = channel();
        let watch = move || {
            let (mut own, mut seen) = (HashSet::from_iter(arrivals.recv()), Seen::default());
            let Some(nvml) = (!own.is_empty()).then(Nvml::open).and_then(Result::ok) else {
                return seen;
            };
            let mut since = SystemTime::now();
            loop {
                seen.look(&nvml, &own, std::mem::replace(&mut since, SystemTime::now()));
                match arrivals.recv_timeout(PERIOD) {
                    Ok(pid) => drop(own.insert(pid)),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            Seen { present: &seen.present - &own, busy: &seen.busy - &own }
        };
        Some(Self { own, thread: std::thread::Builder::new().spawn(watch).ok()? })
    }

    pub fn add_own(&self, pid: u32) {
        let _ = self.own.send(pid);
    }

    /// What the report should say. `sampled` says that counters would have shown a busy neighbour.
    pub fn finish(self, sampled: bool) -> Option<&'static str> {
        drop(self.own);
        let seen = self.thread.join().ok()?;
        if !seen.busy.is_empty() {
            return Some(STRETCHED);
        }
        // Where two processes work at once, NVML credits only one of them.
        (!seen.present.is_empty() && !sampled).then_some(
            "Another process had the GPU open during the run. If it worked meanwhile, durations \
             and idle time are stretched by its turns.",
        )
    }
}

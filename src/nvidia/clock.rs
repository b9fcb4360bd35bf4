//! CUPTI's timestamps count from 1970, but under WSL from the start of the machine.

use super::library::Cupti;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// Two readings of one clock lie closer together than this many nanoseconds.
const SAME_CLOCK: u64 = 3_600_000_000_000;

static OFFSET: AtomicU64 = AtomicU64::new(0);

/// Nanoseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

pub fn since_1970(timestamp: u64) -> u64 {
    timestamp.wrapping_add(OFFSET.load(Ordering::Relaxed))
}

impl Cupti {
    pub(super) fn align_clock(&self) {
        let mut own = 0_u64;
        // SAFETY: the pointer is to a local.
        let is_known = unsafe { invoke!(self.cupti, cuptiGetTimestamp(&raw mut own)) }.is_ok();
        let now = now();
        if is_known && own != 0 && now.abs_diff(own) > SAME_CLOCK {
            OFFSET.store(now.wrapping_sub(own), Ordering::Relaxed);
        }
    }
}

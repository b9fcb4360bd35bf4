//! Keeps correlation IDs rising where CUPTI is restarted, and counts from the beginning again.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static OFFSET: AtomicU32 = AtomicU32::new(0);
static LATEST: AtomicU32 = AtomicU32::new(0);
static IS_RESTARTED: AtomicBool = AtomicBool::new(false);

/// Every earlier record has been taken.
pub fn note_restart() {
    IS_RESTARTED.store(true, Relaxed);
}

pub fn of_record(id: u32) -> u32 {
    id.wrapping_add(OFFSET.load(Relaxed))
}

pub fn of_call(id: u32) -> u32 {
    if IS_RESTARTED.load(Relaxed) && IS_RESTARTED.swap(false, Relaxed) {
        // The room is for the calls of other threads.
        OFFSET.store(LATEST.load(Relaxed).wrapping_add(1024).wrapping_sub(id), Relaxed);
    }
    LATEST.store(of_record(id), Relaxed);
    of_record(id)
}

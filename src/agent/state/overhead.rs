//! Adds up what following the program costs its threads, so that an overview can take that out of
//! the GPU's idle time.

use crate::agent::helper::lock;
use crate::agent::link;
use crate::agent::process::AGENT;
use crate::config::Job;
use crate::journal::{Event, Mode};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What PyTorch itself spends on naming an operator, and CUPTI on tracing a launch, in nanoseconds.
/// The agent cannot time these; docs/performance.md says how they were measured.
pub const EACH_OPERATOR: u64 = 3_500;
pub const EACH_LAUNCH: u64 = 2_000;
/// One event covers at least this long, unless the program waits sooner.
const STRETCH: u64 = 1_000_000;
/// Anything that takes longer is a disturbance of its own, such as a replay.
const LONGEST: u64 = 300_000;

static TIME: AtomicU64 = AtomicU64::new(0);
/// The start of the present stretch, and whether it came after a wait.
static BEGAN: Mutex<Option<(u64, bool)>> = Mutex::new(None);

pub fn add(time: u64) {
    TIME.fetch_add(time, Relaxed);
}

/// Only an overview uses the sum, and keeping it has a cost too.
pub fn is_kept() -> bool {
    AGENT.get().is_some_and(|agent| agent.config.job == Job::Count(Mode::Overview))
}

/// Runs some of the agent's work on one of the program's threads.
pub fn count<T>(work: impl FnOnce() -> T) -> T {
    if !is_kept() {
        return work();
    }
    let start = link::now();
    let result = work();
    add(Some(link::now().saturating_sub(start)).filter(|&time| time < LONGEST).unwrap_or(0));
    result
}

/// Call it after each launch, and after each wait for the GPU.
pub fn take(waited: bool) -> Option<Event> {
    let (mut began, now) = (lock(&BEGAN), link::now());
    if !waited && began.is_some_and(|(start, _)| now < start + STRETCH) {
        return None;
    }
    let time = TIME.swap(0, Relaxed);
    began.replace((now, waited)).map(|(start, after_wait)| Event::Overhead {
        start,
        time,
        after_wait,
    })
}

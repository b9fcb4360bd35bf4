//! The host's side of an overview: when each call was made, and what the agent added to it.

use crate::agent::helper::lock;
use crate::agent::link;
use crate::agent::state::pace::Level;
use crate::agent::state::sites::Sites;
use crate::agent::state::{host, ranges};
use crate::journal::{Event, Interval};
use crate::nvidia::calls::Call;
use std::cell::Cell;
use std::sync::Mutex;

/// A thread that makes no call for this many nanoseconds may be leaving the GPU idle.
const PAUSE: u64 = 700_000;

/// They have a lock of their own, so that no launch waits while records are being placed.
static MADE: Mutex<Vec<(&str, Event)>> = Mutex::new(Vec::new());

thread_local! {
    static ARRIVAL: Cell<u64> = const { Cell::new(0) };
    static START: Cell<u64> = const { Cell::new(u64::MAX) };
    static OWN: Cell<u64> = const { Cell::new(0) };
}

/// On the way into a call, before anything else.
pub fn arrived() {
    ARRIVAL.set(if Level::current() == Level::Quiet { u64::MAX } else { link::now() });
}

/// On the way into a call, after everything else.
pub fn entered() {
    START.set(link::now());
    OWN.set(OWN.get() + START.get().saturating_sub(ARRIVAL.get()));
    host::expect_call_by(u64::MAX);
}

/// The agent has had this thread since then.
pub fn add_own_time(since: u64) {
    OWN.set(OWN.get() + link::now().saturating_sub(since));
}

/// On the way out of a call. One whose entry was not seen has no duration.
pub fn time() -> Interval {
    let now = link::now();
    Interval::between(START.replace(u64::MAX).min(now), now)
}

pub fn note(call: &Call, time: Interval) {
    let operator = (Level::current() == Level::Described).then(ranges::operator).flatten();
    let (thread, correlation, own) = (ranges::thread(), call.correlation, OWN.replace(0));
    let event = Event::Call { label: 0, thread, correlation, time, own, site: None, operator };
    lock(&MADE).push((call.name(), event));
    host::expect_call_by(time.end() + PAUSE);
}

/// The calls since the last time, each after its correlation ID.
pub fn take(sites: &mut Sites) -> Vec<(u32, Event)> {
    let made = std::mem::take(&mut *lock(&MADE));
    let labelled = made.into_iter().filter_map(|(name, mut event)| {
        let Event::Call { label, correlation, .. } = &mut event else { return None };
        *label = sites.label(&format!("cu{name}"));
        Some((*correlation, event))
    });
    labelled.collect()
}

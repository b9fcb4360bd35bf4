//! Waits, for a bounded time, for the work that the program has already queued.
//!
//! That work may itself be waiting for something that the program will do next. So it is polled and
//! never synchronised with, and once it has outlasted the limit no launch waits for it again.

use super::{Attempt, Refusal};
use crate::agent::helper::lock;
use crate::agent::process::Agent;
use crate::journal::Wait;
use crate::nvidia::Error;
use crate::nvidia::driver::{self, Context, Event};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// For work among which something is known to be able to wait for the host.
const SUSPECT: Duration = Duration::from_secs(1);
/// An overview can do without a launch. So it waits only briefly where the work may be waiting for
/// a launch into another stream.
const BRIEF: Duration = Duration::from_millis(250);
const ORDINARY: Duration = Duration::from_secs(60);

pub struct Backlog {
    agent: &'static Agent,
    suspect: AtomicBool,
    brief: AtomicBool,
    /// The end of the work that outlasted the limit, and that limit.
    overdue: Mutex<HashMap<Context, (Event, Duration)>>,
}

impl Backlog {
    pub fn new(agent: &'static Agent) -> Self {
        Self {
            agent,
            suspect: AtomicBool::new(false),
            brief: AtomicBool::new(false),
            overdue: Mutex::default(),
        }
    }

    pub fn may_be_held(&self) {
        self.suspect.store(true, Ordering::Relaxed);
    }

    pub fn wait_only_briefly(&self) {
        self.brief.store(true, Ordering::Relaxed);
    }

    pub fn patience(&self) -> Duration {
        let chosen = self.agent.config.timeout;
        match self.suspect.load(Ordering::Relaxed) {
            _ if self.brief.load(Ordering::Relaxed) => BRIEF,
            true => chosen.map_or(SUSPECT, |chosen| chosen.min(SUSPECT)),
            false => chosen.unwrap_or(ORDINARY),
        }
    }

    /// `context` is current.
    pub fn wait(&self, context: Context) -> Attempt<()> {
        let failed = |error| Error::Other(format!("an earlier launch ended with {error}"));
        let refusal = |limit: Duration| {
            Refusal::Because(format!(
                "the program's earlier work had not ended after {} s, and may be waiting for the \
                 host; --replay-mode sampled waits for nothing",
                limit.as_secs_f64()
            ))
        };
        if let Some((event, limit)) = lock(&self.overdue).get(&context)
            && event.has_happened() == Ok(false)
        {
            return Err(refusal(*limit));
        }
        let (event, limit) = (Event::after_everything(context).map_err(failed)?, self.patience());
        if !self.agent.link.wait(Wait::EarlierWork, limit, || event.has_happened() != Ok(false)) {
            lock(&self.overdue).insert(context, (event, limit));
            return Err(refusal(limit));
        }
        lock(&self.overdue).remove(&context);
        self.suspect.store(false, Ordering::Relaxed);
        Ok(driver::synchronize().map_err(failed)?)
    }

    pub fn forget(&self, context: Context) {
        std::mem::forget(lock(&self.overdue).remove(&context));
    }
}

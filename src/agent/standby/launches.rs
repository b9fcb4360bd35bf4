//! Knows which threads are in a launch and where they have launched, and can hold new launches back.

use crate::agent::helper::lock;
use crate::nvidia::driver::Context;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

#[derive(Default)]
struct Seen {
    threads: Vec<u32>,
    contexts: Vec<Context>,
    held_until: Option<Instant>,
}

#[derive(Default)]
pub struct Launches {
    seen: Mutex<Seen>,
    released: Condvar,
}

impl Launches {
    pub fn enter(&self, thread: u32, context: Context) {
        let mut seen = lock(&self.seen);
        if let Some(end) = seen.held_until {
            let rest = end.saturating_duration_since(Instant::now());
            let waited = self.released.wait_timeout_while(seen, rest, |it| it.held_until.is_some());
            seen = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        if !seen.threads.contains(&thread) {
            seen.threads.push(thread);
        }
        if context.exists() && !seen.contexts.contains(&context) {
            seen.contexts.push(context);
        }
    }

    pub fn leave(&self, thread: u32) {
        lock(&self.seen).threads.retain(|&it| it != thread);
    }

    pub fn have_returned(&self) -> bool {
        lock(&self.seen).threads.is_empty()
    }

    pub fn contexts(&self) -> Vec<Context> {
        lock(&self.seen).contexts.clone()
    }

    pub fn forget_contexts(&self) {
        lock(&self.seen).contexts.clear();
    }

    /// Callbacks may have been turned off between the way into a launch and the way out.
    pub fn forget_threads(&self) {
        lock(&self.seen).threads.clear();
    }

    /// No launch begins during `work`, unless that lasts past `end`.
    pub fn hold<T>(&self, end: Instant, work: impl FnOnce() -> T) -> T {
        lock(&self.seen).held_until = Some(end);
        let result = work();
        lock(&self.seen).held_until = None;
        self.released.notify_all();
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_launch_waits_for_the_work_that_holds_it() {
        let launches = Launches::default();
        std::thread::scope(|scope| {
            launches.hold(Instant::now() + Duration::from_secs(600), || {
                scope.spawn(|| launches.enter(7, Context(1)));
                std::thread::sleep(Duration::from_millis(50));
                assert!(launches.have_returned());
            })
        });
        assert!(!launches.have_returned() && launches.contexts() == [Context(1)]);
        launches.leave(7);
        assert!(launches.have_returned());
    }

    #[test]
    fn work_that_waits_for_a_launch_cannot_hold_it_for_ever() {
        let launches = Launches::default();
        launches.hold(Instant::now() + Duration::from_millis(20), || {
            std::thread::scope(|scope| _ = scope.spawn(|| launches.enter(7, Context(1))));
            assert!(!launches.have_returned());
        });
    }
}

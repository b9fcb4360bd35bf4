//! Lets one thread at a time at the counting state, and holds the others' driver calls meanwhile.
//!
//! A call that is being recorded keeps the lock from its entry to its exit. Any other call runs
//! without it, so that a blocking call cannot stop the thread it waits for, and is counted as in
//! flight, so that no window opens underneath it.

use super::counting::{Counting, Next};
use super::{OFF, lock};
use crate::nvidia::calls::{Call, Kind};
use crate::nvidia::driver;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

type Guard = MutexGuard<'static, Counting>;

static STATE: OnceLock<Mutex<Counting>> = OnceLock::new();
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

// None of these has a destructor, so they still work inside exit handlers.
thread_local! {
    /// The agent's own code is running, so driver calls are its own.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    /// How many of the program's driver calls this thread is within.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static FLYING: Cell<bool> = const { Cell::new(false) };
    static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

struct Inside;

impl Inside {
    fn enter() -> Option<Self> {
        (!INSIDE.replace(true)).then(|| Self)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

pub fn install(counting: Counting) {
    STATE.get_or_init(|| Mutex::new(counting));
}

fn state() -> Option<&'static Mutex<Counting>> {
    STATE.get().filter(|_| !OFF.load(Ordering::Relaxed))
}

/// Runs `work` on the state, outside any driver call.
pub fn with(work: impl FnOnce(&mut Counting)) {
    let (Some(state), Some(_inside)) = (state(), Inside::enter()) else { return };
    match HELD.take() {
        Some(held) => HELD.set(Some(held)),
        None => work(&mut lock(state)),
    }
}

pub fn pass(call: &Call) {
    let Some(_inside) = Inside::enter() else { return };
    match (call.result, DEPTH.get()) {
        (None, depth) => {
            DEPTH.set(depth + 1);
            if depth == 0 {
                enter(call);
            }
        }
        (Some(_), depth) => {
            DEPTH.set(depth.saturating_sub(1));
            if depth == 1 {
                leave(call);
            }
        }
    }
}

fn enter(call: &Call) {
    let Some(state) = state() else { return };
    let mut guard = lock(state);
    let picks = guard.pick(call);
    if guard.will_open(&picks) {
        // The program's earlier work may wait for another thread's calls, so let those through.
        drop(guard);
        let _ = driver::synchronize();
        guard = quiet(state);
    }
    match guard.before(call, picks) {
        Next::Hold => HELD.set(Some(ManuallyDrop::new(guard))),
        Next::Go if call.kind == Kind::Wait => {}
        Next::Go => {
            IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
            FLYING.set(true);
        }
    }
}

/// Takes the lock at a moment when no other thread's call is in flight.
fn quiet(state: &'static Mutex<Counting>) -> Guard {
    loop {
        let (guard, start) = (lock(state), Instant::now());
        while start.elapsed() < Duration::from_millis(100) {
            if IN_FLIGHT.load(Ordering::SeqCst) == 0 {
                return guard;
            }
            std::thread::yield_now();
        }
        drop(guard);
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn leave(call: &Call) {
    if FLYING.replace(false) {
        IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
    }
    if let Some(held) = HELD.take() {
        return ManuallyDrop::into_inner(held).after_held(call);
    }
    if let Some(state) = state() {
        let effect = call.effect();
        if effect.is_some() || call.kind == Kind::Launch {
            lock(state).after(call, effect);
        }
    }
}

//! The call lock. It lets one thread at a time at the interceptor, and holds the others' driver
//! calls meanwhile.
//!
//! A call that is being recorded keeps the lock from its entry to its exit. Any other call runs
//! without it, so that a blocking call cannot stop the thread it waits for, and is counted as in
//! flight, so that no window opens underneath it.

use super::Interceptor;
use crate::agent::collect::{Needs, Next};
use crate::agent::helper::{Inside, lock};
use crate::agent::link::Link;
use crate::agent::process;
use crate::journal::Wait;
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

type Guard = MutexGuard<'static, Interceptor>;

static STATE: OnceLock<(Mutex<Interceptor>, Needs)> = OnceLock::new();
static MUTE: OnceLock<Option<Arc<AtomicBool>>> = OnceLock::new();
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
/// Those of them that are launches.
static LAUNCHING: AtomicUsize = AtomicUsize::new(0);
static SATISFIED: AtomicBool = AtomicBool::new(false);

// None of these has a destructor, so they still work inside exit handlers.
thread_local! {
    /// How many of the program's driver calls this thread is within.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static FLYING: Cell<bool> = const { Cell::new(false) };
    static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

pub fn install(interceptor: Interceptor) {
    let needs = interceptor.collector.needs();
    MUTE.get_or_init(|| interceptor.collector.mute());
    STATE.get_or_init(|| (Mutex::new(interceptor), needs));
}

/// What the collector must be told of, for as long as there is one at work.
pub fn needs() -> Option<Needs> {
    STATE.get().map(|&(_, needs)| needs).filter(|_| !SATISFIED.load(Ordering::Relaxed))
}

fn state() -> Option<&'static Mutex<Interceptor>> {
    STATE.get().map(|(state, _)| state).filter(|_| !process::is_off())
}

/// As `with`, unless another thread has the lock or stays in a launch. CUPTI must not be asked to
/// give up a profiler while it is taking a launch through it.
pub fn if_free(work: impl FnOnce(&mut Interceptor)) {
    if let (Some(Ok(mut guard)), Some(_inside)) = (state().map(Mutex::try_lock), Inside::enter()) {
        if !lands(&LAUNCHING, Duration::from_millis(5)) {
            return;
        }
        work(&mut guard);
        SATISFIED.store(guard.stopped, Ordering::Relaxed);
    }
}

/// Runs `work` on the state, outside any driver call.
pub fn with(work: impl FnOnce(&mut Interceptor)) {
    let (Some(state), Some(_inside)) = (state(), Inside::enter()) else { return };
    match HELD.take() {
        Some(held) => HELD.set(Some(held)),
        None => work(&mut lock(state)),
    }
}

/// Gives up a call that this thread holds, where CUPTI will never report its return.
pub fn let_go() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

pub fn pass(call: &Call) {
    let Some(_inside) = Inside::enter() else { return };
    match (call.result(), DEPTH.get()) {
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

/// The interceptor, if this call is one for it. The timeline listens to others too.
fn state_for(call: &Call) -> Option<&'static Mutex<Interceptor>> {
    state().filter(|_| STATE.get().is_some_and(|(_, needs)| needs.wants(call.kind(), call.name())))
}

fn enter(call: &Call) {
    if call.kind() == Kind::Launch
        && let Some(Some(mute)) = MUTE.get()
        && mute.load(Ordering::Relaxed)
    {
        return;
    }
    let Some(state) = state_for(call) else { return };
    let mut guard = lock(state);
    if process::is_off() {
        return;
    }
    let picks = guard.pick(call);
    if guard.will_wait(call, picks.as_deref()) {
        // The program's earlier work may wait for another thread's calls, so let those through.
        let (backlog, link) = (guard.state.backlog.clone(), guard.state.agent.link);
        drop(guard);
        let quiet =
            backlog.wait(call.context).ok().and_then(|()| quiet(state, link, backlog.patience()));
        let crowded = quiet.is_none();
        guard = quiet.unwrap_or_else(|| lock(state));
        guard.state.crowded = crowded;
    }
    let next = guard.before(call, picks);
    guard.state.crowded = false;
    match next {
        Next::Hold => HELD.set(Some(ManuallyDrop::new(guard))),
        Next::Go if call.kind() == Kind::Wait => {}
        Next::Go => {
            IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
            LAUNCHING.fetch_add(is_launch(call).into(), Ordering::SeqCst);
            FLYING.set(true);
        }
    }
}

fn is_launch(call: &Call) -> bool {
    matches!(call.kind(), Kind::Launch | Kind::GraphLaunch)
}

/// Whether these calls all return in time. The caller has the lock, so no new one begins.
fn lands(calls: &AtomicUsize, patience: Duration) -> bool {
    let start = Instant::now();
    while calls.load(Ordering::SeqCst) > 0 && start.elapsed() < patience {
        std::thread::yield_now();
    }
    calls.load(Ordering::SeqCst) == 0
}

/// Takes the lock at a moment when no other thread's call is in flight.
fn quiet(state: &'static Mutex<Interceptor>, link: &Link, limit: Duration) -> Option<Guard> {
    let mut taken = None;
    link.wait(Wait::OtherThreads, limit, || {
        taken = Some(lock(state)).filter(|_| lands(&IN_FLIGHT, Duration::from_millis(100)));
        taken.is_some()
    });
    taken
}

fn leave(call: &Call) {
    if FLYING.replace(false) {
        IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
        LAUNCHING.fetch_sub(is_launch(call).into(), Ordering::SeqCst);
    }
    if let Some(held) = HELD.take() {
        return ManuallyDrop::into_inner(held).after_held(call);
    }
    if STATE.get().is_some_and(|(_, needs)| needs.follows_work())
        && let Some(state) = state_for(call)
    {
        let effect = call.effect();
        if effect.is_some() || matches!(call.kind(), Kind::Launch | Kind::Harmless) {
            lock(state).after(call, effect);
        }
    }
}

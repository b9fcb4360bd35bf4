//! Turns an overview's tracing down and up again, as its `Pace` says.

use super::collect::{sampled, timing};
use super::helper::{Inside, lock, poll};

use super::link;
use super::process::{Agent, is_active};
use super::state::pace::{Launch, Level, Pace, Surroundings};
use super::state::{host, ranges, sites};
use super::subscription::listen;
use crate::config::Job;

use crate::journal::{Interval, Mode, Record};
use crate::nvidia::call_kinds::{Kind, begins_a_capture};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{Context, Event};
use crate::selection::Selection;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// The longest that the program is held for its own queued work, and for the sampler.
const PATIENCE: Duration = Duration::from_millis(600);
/// Where the GPU works for this share of the time, tracing costs a step nothing.
const GPU_BOUND: f64 = 0.93;
/// In nanoseconds: how long such a loop is traced for the sampler's sake, and one of unknown load.
const SAMPLED_WINDOW: [u64; 2] = [3_000_000_000, 300_000_000];
/// A shorter delay is not journalled, in nanoseconds.
const NOTICEABLE: u64 = 100_000;
const FORKED: &str =
    "If a forked process ends with _exit, the steps of its last 50 ms or so are not counted.";

struct Pacing {
    agent: &'static Agent,
    may_be_quiet: bool,
    pace: Mutex<Pace>,
    /// That of the latest launch.
    context: AtomicUsize,
    /// The program has graphs or several contexts, so its GPU is not waited for.
    is_delicate: AtomicBool,
}

static PACING: OnceLock<Pacing> = OnceLock::new();

thread_local! {
    /// Of the launch that this thread is in.
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
    static ENDS_ROUND: Cell<bool> = const { Cell::new(false) };
    /// Since this thread's last launch.
    static HAS_COPIED: Cell<bool> = const { Cell::new(false) };
}

pub fn start(agent: &'static Agent) {
    let config = agent.config;
    let Some(trace) = config.trace.filter(|_| config.job == Job::Count(Mode::Overview)) else {
        return;
    };
    let Selection { wait_for_start, ignore_start_stop, base, .. } = config.selection;
    let unfiltered = Selection { wait_for_start, ignore_start_stop, base, ..Selection::default() };
    let needs_all = trace.every_step || trace.api || trace.osrt || !config.budget.is_zero();
    let may_be_quiet = config.selection == unfiltered && !needs_all;
    PACING.get_or_init(|| Pacing {
        agent,
        may_be_quiet,
        pace: Mutex::new(Pace::new(may_be_quiet)),
        context: AtomicUsize::new(0),
        is_delicate: AtomicBool::new(false),
    });
}

fn wait_briefly(is_over: impl FnMut() -> bool) -> bool {
    poll(PATIENCE, Duration::from_micros(100), is_over)
}

impl Surroundings for Pacing {
    fn now(&self) -> u64 {
        link::now()
    }

    fn code_of(&self, correlation: u32) -> Option<u64> {
        sites::code_of(correlation)
    }

    fn context(&self) -> u64 {
        sites::context()
    }

    fn awaits_description(&self) -> bool {
        host::awaits_description()
    }

    fn lacks_samples(&self) -> bool {
        timing::with_timeline(|it| it.rhythm.is_lacking).unwrap_or(false)
    }

    fn window(&self) -> u64 {
        let is_idle = self.drain();
        let since = link::now();
        let is_gpu_bound = is_idle.map(|is_idle| !is_idle || timing::load() >= GPU_BOUND);

        self.note_delay(since);
        match is_gpu_bound {
            Some(is_gpu_bound) => u64::from(is_gpu_bound) * SAMPLED_WINDOW[0],
            None => SAMPLED_WINDOW[1],
        }
    }
}

impl Pacing {
    /// Waits briefly for the GPU, where that is safe, and returns whether it has become idle. The
    /// work may be waiting for the host, so it is polled.
    fn drain(&self) -> Option<bool> {
        let _inside = Inside::enter();
        (!self.is_delicate.load(Relaxed)).then_some(())?;
        let event = Event::after_everything(Context(self.context.load(Relaxed))).ok()?;
        Some(wait_briefly(|| event.has_happened() != Ok(false)))
    }

    fn note_delay(&self, since: u64) {
        let delay = Interval::between(since, link::now());
        if delay.duration > NOTICEABLE {
            self.agent.link.write(&Record::Disturbed(delay));
        }
    }

    /// Lets `change` act on the pace, and does what a new level needs from that call on.
    fn update<T>(&self, from: u32, change: impl FnOnce(&mut Pace) -> T) -> T {
        let mut pace = lock(&self.pace);
        let (result, level) = (change(&mut pace), pace.level());
        if level == Level::current() || !is_active() {
            return result;
        }
        let (before, since) = (level.make_current(), link::now());
        if before == Level::Quiet || level == Level::Quiet {
            timing::judge_by_level(from);
            // Where records stay on, those of quiet launches are thrown away.
            timing::switch(level != Level::Quiet || !self.may_turn_records_off());
            let _ = listen(self.agent);
            if self.agent.link.forked {
                self.agent.link.note(FORKED.into());
            }
        }
        drop(pace);
        sites::follow_level();
        if (before, level) == (Level::Described, Level::Traced) {
            // A server's requests must not stall.
            wait_briefly(|| sampled::is_ready() || self.agent.is_on_standby());
            timing::measure_load_anew();
        }
        self.note_delay(since);
        result
    }

    /// Work that is still queued would lose its records. And after a capture has finalised CUPTI,
    /// they cannot be turned on again from a callback.
    fn may_turn_records_off(&self) -> bool {
        !self.agent.is_on_standby() && self.drain() == Some(true)
    }

    fn write(&self) {
        let stretches = lock(&self.pace).take();
        stretches.into_iter().for_each(|it| self.agent.link.write(&Record::Quiet(it)));
    }
}

/// On the way into a call. Returns whether it is a quiet launch, which nothing else need see.
pub fn entering(call: &Call) -> bool {
    let Some(pacing) = PACING.get() else { return false };
    let is_capture = begins_a_capture(call.name());
    if is_capture || call.kind() == Kind::GraphLaunch {
        pacing.is_delicate.store(true, Relaxed);
        host::forgo_description();
    }
    if is_capture || call.kind() == Kind::ProfilerStop {
        pacing.update(call.correlation, |pace| pace.end(link::now()));
    }
    if call.name().starts_with("Memcpy") && !call.name().contains("DtoD") {
        HAS_COPIED.set(true);
    }
    let Some((what, size)) = timing::running_launch(call) else { return false };
    if ![0, call.context.0].contains(&pacing.context.swap(call.context.0, Relaxed)) {
        pacing.is_delicate.store(true, Relaxed);
    }
    let is_on_main_thread = ranges::thread() == pacing.agent.pid;
    let launch = Launch {
        what,
        size,
        correlation: call.correlation,
        is_on_main_thread,
        follows_copy: HAS_COPIED.replace(false),
    };
    let (ends_round, level) =
        pacing.update(call.correlation, |pace| (pace.launch(launch, pacing), pace.level()));
    ENDS_ROUND.set(ends_round);
    IS_QUIET.set(level == Level::Quiet);
    level == Level::Quiet
}

/// On the way out of a call. Unless it is a quiet launch, `rest` comes first.
pub fn leaving(call: &Call, rest: impl FnOnce()) {
    if !IS_QUIET.replace(false) {
        rest();
    }
    let Some(pacing) = PACING.get().filter(|_| ENDS_ROUND.replace(false)) else { return };
    let since = link::now();
    let deadline = pacing.update(call.correlation.wrapping_add(1), |pace| {
        pace.end_round(call.correlation, pacing);
        pace.deadline()
    });
    match deadline.filter(|_| Level::current() == Level::Quiet) {
        Some(deadline) => host::expect_call_by(deadline.max(link::now())),
        None => timing::add_own_time(since),
    }
}

pub fn tick() {
    PACING.get().into_iter().for_each(Pacing::write);
}

pub fn finish() {
    if let Some(pacing) = PACING.get() {
        lock(&pacing.pace).end(link::now());
        pacing.write();
        // The next capture begins as a program does.
        *lock(&pacing.pace) = Pace::new(pacing.may_be_quiet);
    }
}

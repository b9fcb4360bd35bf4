//! The sampler's own thread, which records burst after burst and takes turns with other processes.

use super::burst::Burst;
use super::interval;
use crate::agent::collect::{counters, timing};
use crate::agent::lease::{CounterLease, Request};
use crate::agent::link;
use crate::agent::process::{self, Agent};
use crate::agent::state::pace::Level;
use crate::config::{Job, SamplingPlan};
use crate::journal::{Mode, Record};
use crate::nvidia::Error;
use crate::nvidia::driver::Device;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_micros(500);
/// Where passes take turns, a burst is short so that the next turn comes soon.
const TURN: Duration = Duration::from_millis(25);
/// Up to this many samples, a burst follows as soon as the one before is decoded. Later pauses grow
/// with the run, so that the report grows only with its logarithm.
const EAGER_SAMPLES: u64 = 100_000;

/// A new configuration holds the program up for a third of a second, so a better interval waits
/// until the run is this old.
const SETTLED: Duration = Duration::from_secs(6);
/// In an overview it also waits until steps have been traced for this many nanoseconds. A few steps
/// would be over before it is ready.
const LONG_WINDOW: u64 = 1_000_000_000;
/// After an overflow, as on a busy host, bursts are half as long, up to this many times.
const MOST_HALVINGS: u32 = 3;

/// Having handed the counters over, a sampler does not ask for them back for at least this long.
const SHORTEST_ABSENCE: Duration = Duration::from_secs(3);

static IS_DECODING: AtomicBool = AtomicBool::new(false);
static IS_AWAITED: AtomicBool = AtomicBool::new(false);

/// Whether the sampler can begin a burst. If not, it will as soon as it can, with no new launch.
pub fn is_ready() -> bool {
    let is_decoding = IS_DECODING.load(Relaxed);
    IS_AWAITED.store(is_decoding, Relaxed);
    !is_decoding
}

/// What the program's threads tell the sampling thread.
#[derive(Default)]
pub struct Signals {
    pub wanted: AtomicBool,
    /// Since the last burst. It is never set while the sampler rests.
    pub launched: Arc<AtomicBool>,
    pub quit: AtomicBool,
}

impl Signals {
    fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed) && Level::current() != Level::Quiet
    }

    /// Returns `false` if the thread must end instead.
    fn wait_until(&self, mut is_done: impl FnMut() -> bool) -> bool {
        let must_end = || self.quit.load(Relaxed) || process::is_off();
        while !(must_end() || is_done()) {
            std::thread::sleep(POLL);
        }
        !must_end()
    }
}

/// What lasts from burst to burst.
pub struct Rota {
    agent: &'static Agent,
    device: Device,
    plan: SamplingPlan,
    /// The latest configuration. It is dropped before the lease.
    burst: Option<Burst>,
    lease: Option<CounterLease>,
    is_recording: bool,
    /// Before this, it takes the counters only if nobody has them.
    next_turn: Instant,
    lost: BTreeSet<u32>,
    last_pass: u32,
    samples: u64,
    halvings: u32,
    began: Instant,
}

impl Rota {
    pub fn new(agent: &'static Agent, device: Device, plan: SamplingPlan) -> Self {
        Self {
            agent,
            device,
            plan,
            burst: None,
            lease: None,
            is_recording: false,
            next_turn: Instant::now(),
            lost: BTreeSet::new(),
            last_pass: 0,
            samples: 0,
            halvings: 0,
            began: Instant::now(),
        }
    }

    fn only_totals(&self) -> bool {
        self.agent.config.job == Job::Count(Mode::Overview)
    }

    fn interval(&self) -> Option<u64> {
        let chosen = self.agent.config.sampling.interval;
        chosen.or_else(|| timing::with_timeline(|it| it.gaps.best(self.only_totals()))?)
    }

    fn lose(&mut self, pass: u32, error: &Error) {
        self.lost.insert(pass);
        self.agent.link.write(&Record::SamplesLost { pass, reason: error.to_string() });
        if matches!(error, Error::Status { code: 26 | 27 | 33 | 35 | 40..=46, .. }) {
            counters::report(self.agent, self.device, error);
            self.lost.extend(1..=self.plan.len() as u32);
        }
    }

    fn passes_left(&self) -> usize {
        self.plan.len() - self.lost.len()
    }

    fn let_go(&mut self) {
        self.burst = None;
        self.lease = None;
    }

    fn must_hand_over(&self) -> bool {
        self.lease.as_ref().is_some_and(CounterLease::is_over)
    }

    /// Starts a burst if the counters are free. It never waits for another process.
    pub fn start_if_free(&mut self) {
        self.lease =
            Request::new(self.agent.link, self.device).ok().and_then(|it| it.try_take(false));
        if self.lease.is_some() {
            self.start();
        }
    }

    /// Starts the next pass that works. The last configuration is kept if it still suits.
    fn start(&mut self) {
        while !self.is_recording {
            let passes = (1..=self.plan.len() as u32).filter(|pass| !self.lost.contains(pass));
            let Some(pass) = passes.min_by_key(|&pass| (pass <= self.last_pass, pass)) else {
                return;
            };
            self.last_pass = pass;
            let best = self.interval();
            let may_change = self.began.elapsed() > SETTLED
                && (!self.only_totals() || Level::Traced.has_lasted(LONG_WINDOW));
            let suits = |burst: &Burst| {
                burst.pass == pass
                    && best.filter(|_| may_change).is_none_or(|best| {
                        best.max(burst.interval) < 2 * best.min(burst.interval) + 1
                    })
            };
            let (since, kept) = (link::now(), self.burst.take().filter(suits));
            let new = || {
                let interval = best.unwrap_or(interval::first(self.only_totals()));
                let plan = &self.plan[pass as usize - 1];
                let burst =
                    Burst::new(self.agent, self.device, pass, plan, (interval, self.halvings));
                super::note_delay(self.agent, since);
                burst
            };
            match kept.map_or_else(new, Ok).and_then(|mut burst| burst.start().map(|()| burst)) {
                Ok(burst) => (self.burst, self.is_recording) = (Some(burst), true),
                Err(error) => self.lose(pass, &error),
            }
        }
    }

    /// Lets the burst in progress fill, and journals it.
    fn record(&mut self, signals: &Signals) {
        let Some(mut burst) = self.burst.take_if(|_| std::mem::take(&mut self.is_recording)) else {
            return;
        };
        signals.wait_until(|| {
            burst.is_full()
                || !signals.is_wanted()
                || self.passes_left() > 1 && burst.age() > TURN && signals.launched.load(Relaxed)
                || self.must_hand_over()
        });
        IS_DECODING.store(true, Relaxed);
        match burst.finish() {
            Ok(samples) => {
                self.samples += samples.lengths.len() as u64;
                timing::with_timeline(|it| it.rhythm.coverage.add_burst(samples.time()));
                self.agent.link.write(&Record::Samples(samples));
                self.burst = Some(burst);
            }
            Err(Error::Overflow) if self.halvings < MOST_HALVINGS => self.halvings += 1,
            Err(error) => self.lose(burst.pass, &error),
        }

        signals.launched.store(IS_AWAITED.swap(false, Relaxed), Relaxed);
        IS_DECODING.store(false, Relaxed);
    }

    /// When the part of the step comes that the next burst should see.
    fn best_start(&self) -> u64 {
        let length = self.burst.as_ref().filter(|_| self.passes_left() == 1).map(Burst::length);
        let start = |length| timing::with_timeline(|it| it.rhythm.next_start(link::now(), length));
        length.and_then(start).unwrap_or(0)
    }

    /// Waits until another burst is due and the counters are this process's.
    fn wait_for_turn(&mut self, signals: &Signals) -> bool {
        let pause =
            if self.samples < EAGER_SAMPLES { Duration::ZERO } else { self.began.elapsed() / 4 };
        let (due, mut start) = (Instant::now() + pause, None);
        let is_due = signals.wait_until(|| {
            if self.must_hand_over() {
                self.let_go();
                // Each change of hands holds both programs up, so they become ever rarer.
                self.next_turn = Instant::now() + self.began.elapsed().max(SHORTEST_ABSENCE);
            }
            Instant::now() >= due
                && signals.is_wanted()
                && signals.launched.load(Relaxed)
                && *start.get_or_insert_with(|| self.best_start()) <= link::now()
        });
        if !is_due || self.lease.is_some() {
            return is_due;
        }
        match Request::new(self.agent.link, self.device) {
            Ok(request) => signals.wait_until(|| {
                self.lease = request.try_take(Instant::now() >= self.next_turn);
                self.lease.is_some()
            }),
            Err(error) => {
                (1..=self.plan.len() as u32).for_each(|pass| self.lose(pass, &error));
                false
            }
        }
    }

    /// Records and decodes bursts until told to quit, and then gives the counters back.
    pub fn run(&mut self, signals: &Signals) {
        self.record(signals);
        while self.passes_left() > 0 && self.wait_for_turn(signals) {
            self.start();
            self.record(signals);
        }
        if self.halvings > 0 && self.samples == 0 {
            self.lose(self.last_pass, &Error::Overflow);
        }
        self.let_go();
    }
}

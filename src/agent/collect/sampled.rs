//! Runs the hardware sampler beside the program, which it never waits for.

mod burst;
pub mod interval;

use super::{Collector, Needs, Next, counters, ends_a_context, timing};
use crate::agent::helper::{Helper, Inside, Promise};
use crate::agent::link;
use crate::agent::process::Agent;
use crate::agent::state::State;
use crate::config::{Job, SAMPLING_EXTENSION, SamplingPlan};
use crate::journal::{Interval, Mode, Record, Stage};
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Device};
use crate::nvidia::{Error, Result};
use burst::Burst;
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
/// After an overflow, as on a busy host, bursts are half as long, up to this many times.
const MOST_HALVINGS: u32 = 3;

/// What the program's threads tell the sampling thread.
#[derive(Default)]
struct Signals {
    wanted: AtomicBool,
    /// Since the last burst. It is never set while the sampler rests.
    launched: Arc<AtomicBool>,
    quit: AtomicBool,
}

/// What lasts from burst to burst.
struct Rota {
    agent: &'static Agent,
    device: Device,
    plan: SamplingPlan,
    lost: BTreeSet<u32>,
    last_pass: u32,
    samples: u64,
    halvings: u32,
    began: Instant,
}

impl Rota {
    fn interval(&self) -> Option<u64> {
        let config = self.agent.config;
        let only_totals = config.job == Job::Count(Mode::Overview);
        config.sampling.interval.or_else(|| timing::with_timeline(|it| it.gaps.best(only_totals))?)
    }

    fn lose(&mut self, pass: u32, error: &Error) {
        self.lost.insert(pass);
        self.agent.link.write(&Record::SamplesLost { pass, reason: error.to_string() });
        if matches!(error, Error::Status { code: 26 | 27 | 33 | 35 | 40..=46, .. }) {
            counters::report(self.agent, self.device, error);
            self.lost.extend(1..=self.plan.len() as u32);
        }
    }

    /// Starts the next pass that works. The last configuration is kept if it still suits.
    fn start_next(&mut self, mut last: Option<Burst>) -> Option<Burst> {
        loop {
            let passes = (1..=self.plan.len() as u32).filter(|pass| !self.lost.contains(pass));
            let (pass, best) =
                (passes.min_by_key(|&pass| (pass <= self.last_pass, pass))?, self.interval());
            self.last_pass = pass;

            let suits = |burst: &Burst| {
                burst.pass == pass
                    && best.filter(|_| self.began.elapsed() > SETTLED).is_none_or(|best| {
                        best.max(burst.interval) < 2 * best.min(burst.interval) + 1
                    })
            };
            let new = || {
                Burst::new(
                    self.agent,
                    self.device,
                    pass,
                    &self.plan[pass as usize - 1],
                    (best.unwrap_or(interval::FIRST), self.halvings),
                )
            };
            let (since, kept) = (link::now(), last.take().filter(suits));
            let is_new = kept.is_none();
            let burst = kept.map_or_else(new, Ok);
            if is_new {
                self.agent.link.write(&Record::Disturbed(Interval::between(since, link::now())));
            }
            match burst.and_then(|mut burst| burst.start().map(|()| burst)) {
                Ok(burst) => return Some(burst),
                Err(error) => self.lose(pass, &error),
            }
        }
    }

    /// Records and decodes bursts, starting with one that is running, until told to quit.
    fn run(&mut self, mut burst: Burst, signals: &Signals) {
        let wait_until = |done: &dyn Fn() -> bool| {
            while !(signals.quit.load(Relaxed) || done()) {
                std::thread::sleep(POLL);
            }
        };

        loop {
            let takes_turns = self.plan.len() - self.lost.len() > 1;
            wait_until(&|| {
                burst.is_full()
                    || !signals.wanted.load(Relaxed)
                    || takes_turns && burst.age() > TURN && signals.launched.load(Relaxed)
            });
            let finished = burst.finish();
            let overflowed = finished == Err(Error::Overflow);
            match finished {
                Ok(samples) => {
                    self.samples += samples.lengths.len() as u64;
                    self.agent.link.write(&Record::Samples(samples));
                }
                Err(_) if overflowed && self.halvings < MOST_HALVINGS => self.halvings += 1,
                Err(error) => self.lose(burst.pass, &error),
            }
            let last = Some(burst)
                .filter(|it| !(overflowed || it.lease.is_over() || self.lost.contains(&it.pass)));
            let pause = if self.samples < EAGER_SAMPLES {
                Duration::ZERO
            } else {
                self.began.elapsed() / 4
            };
            let since = Instant::now();
            signals.launched.store(false, Relaxed);
            wait_until(&|| {
                since.elapsed() >= pause
                    && signals.wanted.load(Relaxed)
                    && signals.launched.load(Relaxed)
            });
            let Some(next) = (!signals.quit.load(Relaxed)).then(|| self.start_next(last)).flatten()
            else {
                if overflowed && self.samples == 0 {
                    self.lose(self.last_pass, &Error::Overflow);
                }
                return;
            };
            burst = next;
        }
    }
}

enum Phase {
    New,
    Resting(Rota),
    Running(Promise<Rota>),
    Failed,
}

pub struct Sampled {
    agent: &'static Agent,
    thread: Option<Helper>,
    signals: Arc<Signals>,
    phase: Phase,
}

impl Sampled {
    pub fn new(agent: &'static Agent) -> Self {
        Self { agent, thread: Helper::start().ok(), signals: Arc::default(), phase: Phase::New }
    }

    fn ask(&mut self) -> Result<Rota> {
        let (agent, device) = (self.agent, driver::current_device()?);
        let prepare = || {
            agent.link.timed("start CUPTI's profiler", || agent.cupti.start_profiler())?;
            agent.link.write(&Record::NeedSamplingPlan { chip: agent.cupti.chip(device)? });
            agent.link.answer(SAMPLING_EXTENSION)
        };
        let plan = prepare().inspect_err(|error| counters::report(agent, device, error))?;
        timing::with_timeline(|timeline| timeline.sampled_since = Some(link::now()));

        Ok(Rota {
            agent,
            device,
            plan,
            lost: BTreeSet::new(),
            last_pass: 0,
            samples: 0,
            halvings: 0,
            began: Instant::now(),
        })
    }

    /// Starts sampling unless it runs, and returns once the first burst has begun.
    pub fn resume(&mut self) {
        if matches!(self.phase, Phase::Running(_) | Phase::Failed) {
            return;
        }
        let (link, since) = (self.agent.link, link::now());
        link.stage(Stage::Preparing);
        let rota = match std::mem::replace(&mut self.phase, Phase::Failed) {
            Phase::Resting(rota) => Ok(rota),
            _ => self.ask(),
        };
        timing::catch_up();
        if let (Ok(mut rota), Some(thread)) = (rota, &self.thread)
            && let Some(burst) = link.timed("set the sampler up", || rota.start_next(None))
        {
            let signals = self.signals.clone();
            signals.quit.store(false, Relaxed);
            self.phase = Phase::Running(thread.run(move || {
                let _inside = Inside::enter();
                rota.run(burst, &signals);
                rota
            }));
        }
        self.agent.renew_exit_handler();
        link.write(&Record::Disturbed(Interval::between(since, link::now())));
        link.stage(Stage::Holding);
    }

    /// Journals the burst in progress, and gives the counters back.
    pub fn rest(&mut self) {
        self.signals.quit.store(true, Relaxed);
        self.phase = match std::mem::replace(&mut self.phase, Phase::Failed) {
            Phase::Running(rota) => {
                self.agent.link.stage(Stage::Preparing);
                self.agent
                    .link
                    .timed("wait for the sampler", || rota.wait())
                    .map_or(Phase::Failed, Phase::Resting)
            }
            phase => phase,
        };
        self.signals.launched.store(false, Relaxed);
        self.agent.link.stage(Stage::Idle);
    }
}

impl Collector for Sampled {
    fn needs(&self) -> Needs {
        Needs { kernels: false, ranges: false }
    }

    fn mute(&self) -> Option<Arc<AtomicBool>> {
        Some(self.signals.launched.clone())
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        let (started, launches) = (
            state.selector.filter.started,
            matches!(call.kind(), Kind::Launch | Kind::GraphLaunch),
        );
        self.signals.wanted.store(started, Relaxed);
        let on_chosen_device = || {
            let devices = &state.agent.config.selection.devices;
            devices.is_empty()
                || driver::current_device().is_ok_and(|device| devices.contains(&device.0))
        };
        if ends_a_context(call.name()) {
            self.rest();
        } else if started
            && (launches || call.kind() == Kind::ProfilerStart)
            && call.context.exists()
            && on_chosen_device()
        {
            self.resume();
        }
        self.signals
            .launched
            .fetch_or(launches && matches!(self.phase, Phase::Running(_)), Relaxed);
        Next::Go
    }

    fn is_satisfied(&self, _: &State) -> bool {
        false
    }

    fn finish(&mut self, _: &mut State) {
        self.rest();
    }
}

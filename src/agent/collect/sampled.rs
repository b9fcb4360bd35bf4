//! Runs the hardware sampler beside the program, which it never waits for.

mod burst;
mod coverage;
pub mod interval;
pub mod rhythm;
mod rota;

use super::{Collector, Needs, Next, counters, timing};
use crate::agent::helper::{Helper, Inside, Promise};
use crate::agent::link;
use crate::agent::process::{Agent, is_active};
use crate::agent::state::State;
use crate::config::SAMPLING_EXTENSION;
use crate::journal::{Interval, Record, Stage};
use crate::nvidia::Result;
use crate::nvidia::call_kinds::{Kind, ends_a_context};
use crate::nvidia::calls::Call;
use crate::nvidia::driver;
pub use rota::is_ready;
use rota::{Rota, Signals};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

enum Phase {
    New,
    Resting(Box<Rota>),
    Running(Promise<Box<Rota>>),
    Failed,
}

pub struct Sampled {
    agent: &'static Agent,
    thread: Option<Helper>,
    signals: Arc<Signals>,
    phase: Phase,
}

/// Set-up before a capture holds up nothing that is in its report.
fn note_delay(agent: &Agent, since: u64) {
    if is_active() {
        agent.link.write(&Record::Disturbed(Interval::between(since, link::now())));
    }
}

impl Sampled {
    pub fn new(agent: &'static Agent) -> Self {
        Self { agent, thread: Helper::start().ok(), signals: Arc::default(), phase: Phase::New }
    }

    fn ask(&mut self) -> Result<Box<Rota>> {
        let (agent, device) = (self.agent, driver::current_device()?);
        let prepare = || {
            agent.link.timed("start CUPTI's profiler", || agent.cupti.start_profiler())?;
            agent.link.write(&Record::NeedSamplingPlan { chip: agent.cupti.chip(device)? });
            agent.link.answer(SAMPLING_EXTENSION)
        };
        let plan = prepare().inspect_err(|error| {
            // A capture may end before its plan has come.
            if agent.link.is_wanted() {
                counters::report(agent, device, error)
            }
        })?;
        timing::with_timeline(|timeline| timeline.sampled_since = Some(link::now()));

        Ok(Box::new(Rota::new(agent, device, plan)))
    }

    pub fn can_resume(&self) -> bool {
        matches!(self.phase, Phase::New | Phase::Resting(_))
    }

    /// Starts sampling unless it runs, and returns once the first burst has begun. Where another
    /// process has the counters, the program goes on, and sampling starts when it is this one's turn.
    pub fn resume(&mut self) {
        if !self.can_resume() {
            return;
        }
        let (link, since) = (self.agent.link, link::now());
        link.stage(Stage::Preparing);
        let rota = match std::mem::replace(&mut self.phase, Phase::Failed) {
            Phase::Resting(rota) => Ok(rota),
            _ => self.ask(),
        };
        timing::catch_up();
        if let (Ok(mut rota), Some(thread)) = (rota, &self.thread) {
            link.timed("set the sampler up", || rota.start_if_free());
            let signals = self.signals.clone();
            signals.quit.store(false, Relaxed);
            self.phase = Phase::Running(thread.run(move || {
                let _inside = Inside::enter();
                rota.run(&signals);
                rota
            }));
        }
        self.agent.renew_exit_handler();
        // On standby this is the agent's own thread.
        if !self.agent.is_on_standby() {
            note_delay(self.agent, since);
        }
        link.stage(Stage::Idle);
    }

    pub fn want(&self, is_wanted: bool) {
        self.signals.wanted.store(is_wanted, Relaxed);
    }

    /// Rests, and forgets the plan and any failure.
    pub fn reset(&mut self) {
        self.rest();
        if !matches!(std::mem::replace(&mut self.phase, Phase::New), Phase::New) {
            self.agent.cupti.stop_profiler();
        }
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
        self.want(started);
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

//! The passes of the source view, in a run of the program that is made for one of them.

use super::instruments::Instruments;
use super::launch::{self, Ended};
use super::probe::Probe;
use super::{Collector, Next, ends_a_context};
use crate::agent::process::Agent;
use crate::agent::replay::window::Machine;
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, Refusal, State};
use crate::config::Job;
use crate::journal::{Mode, Stage};
use crate::nvidia::call_kinds::{Kind, begins_a_capture};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;

pub struct Source {
    agent: &'static Agent,
    pass: u32,
    probe: Option<Probe>,
    instruments: Instruments,
    /// The launch of the held call.
    running: Option<Pick>,
}

impl Source {
    pub fn new(agent: &'static Agent, pass: u32) -> Self {
        Self { agent, pass, probe: None, instruments: Instruments::new(agent), running: None }
    }

    fn let_go(&mut self) {
        if let Some(probe) = self.probe.take() {
            let context = probe.context;
            let _ = context.enter(|| drop(probe));
        }
    }

    fn measure(&mut self, state: &mut State, call: &Call, mut picks: Vec<Pick>) -> Attempt<Next> {
        let pick = picks.pop().filter(|_| call.kind() == Kind::Launch);
        let pick = pick.ok_or(Refusal::Because(
            "the source view counts the nodes of a graph only in the first windows of a kernel replay".into(),
        ))?;
        state.settle(call.context)?;
        let period = match self.agent.config.job {
            Job::Sample { period, .. } => Some(period),
            _ => None,
        };
        if self.agent.config.cold_cache && period.is_some() {
            self.instruments.gpu(call.context)?.evict()?;
        }
        if self.probe.as_ref().is_none_or(|it| it.context != call.context) {
            self.let_go();
            self.probe = Some(Probe::new(self.agent, call.context, self.pass, period)?);
        }
        self.probe.iter_mut().try_for_each(|it| it.begin(&pick.kernel))?;
        launch::running(state, &pick, self.pass);
        self.running = Some(pick);
        Ok(Next::Hold)
    }
}

impl Collector for Source {
    fn will_wait(&self, _: &State, _: &Call, picks: &[Pick]) -> bool {
        launch::any_wanted(picks)
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        launch::write_rows(state, call, &picks, Mode::Application);
        let next = launch::measure(state, call, picks, Ok(vec![self.pass]), |state, picks, _| {
            self.measure(state, call, picks)
        });

        next.unwrap_or(Next::Go)
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        if ends_a_context(call.name()) {
            self.finish(state);
        } else if begins_a_capture(call.name()) && self.probe.as_ref().is_some_and(Probe::samples) {
            self.let_go();
        }
        Next::Go
    }

    fn after_held(&mut self, _: &mut State, call: &Call) {
        let (Some(pick), Some(probe)) = (self.running.take(), &mut self.probe) else { return };
        let (link, pass) = (self.agent.link, self.pass);
        match (
            launch::await_held(link, call, Some((pick.id, pass))),
            probe.end(pick.id, &pick.kernel),
        ) {
            (Ended::Ran, Ok(record)) => link.write(&record),
            (Ended::Refused(reason), _) => link.skipped(&[pick.id], &[pass], reason),
            (Ended::Faulted(error), _) | (_, Err(error)) => link.lost(&[pick.id], &[pass], error),
        }
        link.stage(Stage::Idle);
    }

    fn tick(&mut self, _: &mut State) {
        if self.probe.as_ref().is_some_and(Probe::lease_is_over) {
            self.let_go();
        }
    }

    fn finish(&mut self, _: &mut State) {
        self.let_go();
        self.agent.link.stage(Stage::Idle);
    }

    fn forget(&mut self, _: &mut State, context: Context) {
        std::mem::forget(self.probe.take_if(|it| it.context == context));
        self.instruments.forget(context);
    }
}

//! Follows the program's driver calls: keeps `State` up to date, and tells the collector.

pub mod lock;

use super::collect::{Collector, Next};
use super::process::Agent;
use super::state::selector::Pick;
use super::state::{State, ranges};
use crate::journal::Record;
use crate::nvidia::Result;
use crate::nvidia::call_kinds::{Kind, ends_a_context};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use crate::nvidia::effects::Effect;
use crate::nvidia::source_profilers::InstructionCounter;

pub struct Interceptor {
    state: State,
    collector: Box<dyn Collector>,
    stopped: bool,
}

impl Interceptor {
    pub fn new(agent: &'static Agent, collector: Box<dyn Collector>) -> Result<Self> {
        Ok(Self { state: State::new(agent)?, collector, stopped: false })
    }

    /// The kernels that the call is about to run. `None` if it runs none now.
    fn pick(&mut self, call: &Call) -> Option<Vec<Pick>> {
        let needs = self.collector.needs();
        if self.stopped || !needs.kernels {
            return None;
        }
        let mut picks = self.state.identify(call)?;
        if !self.collector.takes_whole(&self.state, call) {
            picks.iter_mut().for_each(|pick| self.state.selector.select(call, pick));
        }
        self.collector.narrow(&mut self.state, call, &mut picks);
        Some(picks)
    }

    fn will_wait(&self, call: &Call, picks: Option<&[Pick]>) -> bool {
        !self.stopped
            && self.state.captures == 0
            && self.collector.will_wait(&self.state, call, picks.unwrap_or_default())
    }

    /// Called on the way into a call, with what `pick` gave for it.
    fn before(&mut self, call: &Call, picks: Option<Vec<Pick>>) -> Next {
        if self.stopped {
            return Next::Go;
        }
        let (state, collector) = (&mut self.state, &mut self.collector);
        if let Kind::ProfilerStart | Kind::ProfilerStop = call.kind() {
            state.selector.filter.switch(call.kind() == Kind::ProfilerStart);
        }
        if !collector.needs().follows_work() {
            return collector.call(state, call);
        }
        let may_hold = state.may_hold_a_stream(call, picks.as_deref().unwrap_or_default());
        let next = match picks {
            Some(picks) => collector.launch(state, call, picks),
            None => collector.call(state, call),
        };
        if ends_a_context(call.name()) {
            InstructionCounter::end_all(state.agent.cupti);
        }
        if matches!(next, Next::Go) {
            state.let_through(call, may_hold);
        }
        next
    }

    /// Called on the way out of a call that was not held.
    fn after(&mut self, call: &Call, effect: Option<Effect>) {
        self.collector.after(&mut self.state, call);
        match effect {
            Some(effect) => self.state.apply(call.context, effect),
            None => self.stop_if_satisfied(),
        }
    }

    fn after_held(&mut self, call: &Call) {
        self.collector.after_held(&mut self.state, call);
        self.stop_if_satisfied();
    }

    pub fn range_ended(&mut self) {
        self.collector.range_ended(&mut self.state);
        self.stop_if_satisfied();
    }

    /// The driver is destroying the context, and takes no calls on it.
    pub fn forget(&mut self, context: Context) {
        self.collector.forget(&mut self.state, context);
        self.state.forget(context);
    }

    /// Called a few times a second, on a thread of the agent's.
    pub fn tick(&mut self) {
        if self.state.captures == 0 && !self.stopped {
            self.collector.tick(&mut self.state);
        }
    }

    fn stop_if_satisfied(&mut self) {
        if !self.stopped && self.state.captures == 0 && self.collector.is_satisfied(&self.state) {
            self.stop();
            self.state.agent.link.write(&Record::Satisfied);
            self.collector.release(&mut self.state);
        }
    }

    /// Stops, and gives counters and memory back. That has to wait while a stream is being captured.
    pub fn retire(&mut self) -> bool {
        if self.state.captures == 0 {
            self.stop();
            self.collector.release(&mut self.state);
        }
        self.state.captures == 0
    }

    /// Finishes what is open, and measures nothing more.
    pub fn stop(&mut self) {
        if std::mem::replace(&mut self.stopped, true) {
            return;
        }
        self.collector.finish(&mut self.state);
        InstructionCounter::end_all(self.state.agent.cupti);
        if self.state.selector.filter.uses_ranges() {
            ranges::report_names(self.state.agent.link);
        }
    }
}

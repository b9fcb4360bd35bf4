//! An overview with a budget: samples the whole program, and interrupts that for rounds in which a few launches are replayed.

mod choice;

use super::kernel::KernelReplay;
use super::sampled::Sampled;
use super::timeline::Ledger;
use super::{Collector, Next, timing};
use crate::agent::link;
use crate::agent::process::Agent;
use crate::agent::state::State;
use crate::agent::state::selector::Pick;
use crate::journal::{Interval, Mode, Record};
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use choice::Targets;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

struct Round {
    targets: Targets,
    /// A kernel that has not come again after this many more launches is given up.
    patience: u64,
}

pub struct Overview {
    sampled: Sampled,
    replay: KernelReplay,
    round: Option<Round>,
    /// The kernels that have been replayed, or tried.
    done: HashSet<u64>,
    /// Whether each kernel that has run has always had the GPU to itself. One that has not may wait
    /// for its companion, so it is never held back or replayed.
    runs_alone: HashMap<u64, bool>,
    /// The selected launches and their kernels since the last look, and the launches before it.
    launches: u64,
    kernels: HashSet<u64>,
    earlier: u64,
    last_look: Option<Instant>,
    /// Since when the agent has been holding the program up.
    disturbing: Option<u64>,
    budget: Duration,
}

impl Overview {
    pub fn new(agent: &'static Agent) -> Self {
        timing::take_ledger();
        Self {
            sampled: Sampled::new(agent),
            replay: KernelReplay::new(agent, Mode::Overview),
            round: None,
            done: HashSet::new(),
            runs_alone: HashMap::new(),
            launches: 0,
            kernels: HashSet::new(),
            earlier: 0,
            last_look: None,
            disturbing: None,
            budget: agent.config.budget,
        }
    }

    fn disturb(&mut self) {
        self.disturbing.get_or_insert_with(link::now);
    }

    fn run_alone(&self, picks: &[Pick]) -> bool {
        picks.iter().all(|pick| self.runs_alone.get(&pick.kernel.traced) == Some(&true))
    }

    fn budget_left(&self) -> Duration {
        self.budget.saturating_sub(Duration::from_nanos(
            self.disturbing.map_or(0, |since| link::now().saturating_sub(since)),
        ))
    }

    /// Looks at what the launches so far have cost, and begins a round if one is needed.
    fn look(&mut self, state: &State, context: Context) {
        self.disturb();
        let settled = state.settle(context).is_ok();
        let Ledger { costs, launches } = timing::take_ledger();
        for (kernel, is_alone) in choice::run_alone(launches.into()) {
            *self.runs_alone.entry(kernel).or_insert(true) &= is_alone;
            self.done.extend((!is_alone).then_some(kernel));
        }
        let targets =
            if settled { choice::choose(&costs, &self.done, self.budget) } else { Targets::new() };
        if !targets.is_empty() {
            self.sampled.rest();
            self.round = Some(Round { targets, patience: self.launches });
        }
        self.earlier += std::mem::take(&mut self.launches);
        self.kernels.clear();
        self.last_look = Some(Instant::now());
    }

    /// Ends a round that has nothing left to do, and says when the program runs by itself again.
    fn review(&mut self, state: &mut State) {
        let is_over = |round: &Round| {
            round.targets.is_empty() || round.patience == 0 || !state.selector.filter.started
        };
        if self.round.as_ref().is_some_and(|round| is_over(round) || self.budget_left().is_zero())
            && state.captures == 0
        {
            self.disturb();
            self.round = None;
            self.replay.close(state);
            self.replay.release(state);
            if state.selector.filter.started {
                self.sampled.resume();
            }
            self.last_look = Some(Instant::now());
        }
        if self.replay.open_context().is_none()
            && let Some(since) = self.disturbing
        {
            (self.budget, self.disturbing) = (self.budget_left(), None);
            state.agent.link.write(&Record::Disturbed(Interval::between(since, link::now())));
        }
    }
}

impl Collector for Overview {
    fn narrow(&mut self, state: &mut State, call: &Call, picks: &mut [Pick]) {
        let (selected, elapsed) = (
            picks.iter().any(|pick| pick.selected),
            self.last_look.map(|it| it.elapsed()).unwrap_or_default(),
        );
        if state.selector.has_several_streams {
            state.backlog.wait_only_briefly();
        }
        let may_look =
            selected && self.round.is_none() && state.captures == 0 && !self.budget.is_zero();
        if may_look && choice::is_due(self.launches, self.earlier, self.kernels.len(), elapsed) {
            self.look(state, call.context);
        }
        let can_replay = state.graph_of(call).is_none_or(|graph| graph.obstacle.is_none())
            && self.run_alone(picks);
        for pick in picks.iter_mut().filter(|pick| pick.selected) {
            let kernel = pick.kernel.traced;
            self.launches += 1;
            self.kernels.insert(kernel);
            pick.selected = self.round.as_mut().is_some_and(|round| {
                round.patience = round.patience.saturating_sub(1);
                let stands_for_it = round
                    .targets
                    .get(&kernel)
                    .is_some_and(|short| !short.contains(&[pick.shape.grid, pick.shape.block]));
                stands_for_it
                    && round.targets.remove(&kernel).is_some()
                    && self.done.insert(kernel)
                    && can_replay
                    && pick.untouchable.is_none()
            });
        }
        if picks.iter().any(|pick| pick.selected) {
            self.disturb();
        }
    }

    fn will_wait(&self, state: &State, call: &Call, picks: &[Pick]) -> bool {
        self.replay.will_wait(state, call, picks)
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        if self.round.is_none() || self.replay.takes_whole(state, call) || !self.run_alone(&picks) {
            return self.call(state, call);
        }
        let next = self.replay.launch(state, call, picks);
        if matches!(next, Next::Go) {
            self.review(state);
        }
        next
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        let next = if self.round.is_some() {
            self.replay.call(state, call)
        } else {
            self.sampled.call(state, call)
        };
        if call.kind() == Kind::Launch && state.selector.filter.started {
            self.last_look.get_or_insert_with(Instant::now);
        }
        if matches!(next, Next::Go) {
            self.review(state);
        }
        next
    }

    fn after_held(&mut self, state: &mut State, call: &Call) {
        self.replay.after_held(state, call);
        self.review(state);
    }

    fn tick(&mut self, state: &mut State) {
        if self.round.is_some() {
            self.replay.tick(state);
            self.review(state);
        }
    }

    fn is_satisfied(&self, _: &State) -> bool {
        false
    }

    fn finish(&mut self, state: &mut State) {
        self.replay.finish(state);
        self.round = None;
        self.review(state);
        self.sampled.finish(state);
    }

    fn release(&mut self, state: &mut State) {
        self.replay.release(state);
    }

    fn forget(&mut self, state: &mut State, context: Context) {
        self.replay.forget(state, context);
    }
}

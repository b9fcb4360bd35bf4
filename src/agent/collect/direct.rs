//! A direct pass: one that is open while the program's own launches run, and so needs no snapshot.

use super::Next;
use super::counters::FIRST_CAPACITY;
use super::instruments::Instruments;
use super::launch::{self, Ended};
use crate::agent::replay::window::{LONGEST_GAP, Machine, Recorder};
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, State};
use crate::journal::{LaunchId, Stage};
use crate::nvidia::Error;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use crate::nvidia::range_profiler::Replay;

struct OpenPass {
    context: Context,
    /// One pass, or all of them where CUPTI replays.
    passes: Vec<u32>,
    replay: Replay,
    capacity: usize,
    /// The launch in each range, where it is selected.
    ranges: Vec<Option<LaunchId>>,
}

impl OpenPass {
    fn has_room(&self) -> bool {
        self.ranges.len() < self.capacity
    }

    fn launches(&self) -> Vec<LaunchId> {
        self.ranges.iter().flatten().copied().collect()
    }
}

pub struct DirectPass {
    open: Option<OpenPass>,
    /// The launch of the held call.
    held: Option<LaunchId>,
    /// The range capacity of the next pass, by what the last one held.
    next_capacity: usize,
}

impl DirectPass {
    pub fn new() -> Self {
        Self { open: None, held: None, next_capacity: FIRST_CAPACITY }
    }

    pub fn context(&self) -> Option<Context> {
        self.open.as_ref().map(|open| open.context)
    }

    /// Counts the launch in these passes. `expected` is how many launches a new pass will see.
    pub fn count(
        &mut self,
        state: &mut State,
        instruments: &mut Instruments,
        (context, pick): (Context, &Pick),
        (passes, replay): (&[u32], Replay),
        expected: Option<usize>,
    ) -> Attempt<Next> {
        let evicts = state.agent.config.cold_cache && replay == Replay::ByUs;
        let suits = |open: &OpenPass| {
            open.context == context
                && open.passes == passes
                && open.replay == replay
                && open.has_room()
        };
        if !self.open.as_ref().is_some_and(suits) {
            self.close(state, instruments);
            state.settle(context)?;
            state.agent.link.stage(Stage::Preparing);
            if evicts {
                instruments.gpu(context)?;
            }
            let counters = &mut instruments.counters;
            counters.hold(context, replay)?;
            let most = counters.plan(context, pick.kernel.device.0)?.range_capacity;
            let remaining = state.selector.filter.remaining();
            let needed = remaining.map_or(most, |more| (more as usize).saturating_add(1));
            let capacity = expected.unwrap_or(self.next_capacity).min(needed).min(most).max(1);
            counters.open(if replay == Replay::ByCupti { 0 } else { passes[0] }, capacity)?;
            self.open = Some(OpenPass {
                context,
                passes: passes.into(),
                replay,
                capacity,
                ranges: Vec::new(),
            });
        }
        if evicts && pick.selected {
            instruments.gpu(context)?.evict()?;
        }
        Ok(self.hold(state, pick))
    }

    fn hold(&mut self, state: &mut State, pick: &Pick) -> Next {
        let Some(open) = &mut self.open else { return Next::Go };
        open.ranges.push(pick.selected.then_some(pick.id));
        launch::running(state, pick, open.passes[0]);
        self.held = Some(pick.id);
        Next::Hold
    }

    /// Counts an unselected launch, where that is cheaper than closing the pass.
    pub fn take_unselected(&mut self, state: &mut State, pick: &Pick) -> Option<Next> {
        let open = self.open.as_ref()?;
        let gap = open.ranges.iter().rev().take_while(|range| range.is_none()).count();
        (open.replay == Replay::ByUs && gap < LONGEST_GAP && open.has_room())
            .then(|| self.hold(state, pick))
    }

    pub fn after_held(&mut self, state: &State, instruments: &mut Instruments, call: &Call) {
        let (Some(launch), Some(open), link) = (self.held.take(), &mut self.open, state.agent.link)
        else {
            return;
        };
        match launch::await_held(link, call, Some((launch, open.passes[0]))) {
            Ended::Ran => {}
            Ended::Refused(reason) => {
                open.ranges.pop();
                link.skipped(&[launch], &open.passes, reason);
            }
            Ended::Faulted(error) => self.abandon(state, instruments, &error),
        }
    }

    /// Leaves the pass's image on its way to the journal.
    pub fn close(&mut self, state: &State, instruments: &mut Instruments) {
        let Some(open) = self.open.take() else { return };
        let (link, launches) = (state.agent.link, open.launches());
        link.stage(Stage::Preparing);
        self.next_capacity =
            if open.has_room() { open.ranges.len() * 5 / 4 + 2 } else { open.capacity * 8 };
        let ranges = (!launches.is_empty()).then_some(open.ranges);
        if let Err(error) = open.context.enter(|| instruments.counters.close(ranges)).flatten() {
            link.lost(&launches, &open.passes, error);
        }
        if instruments.counters.lease_is_over() {
            instruments.counters.release();
        }
    }

    pub fn abandon(&mut self, state: &State, instruments: &mut Instruments, cause: &Error) {
        let Some(open) = self.open.take() else { return };
        let _ = instruments.counters.close(None);
        state.agent.link.stage(Stage::Idle);
        state.agent.link.lost(&open.launches(), &open.passes, format!("{cause} ended the context"));
    }
}

//! Gives repeated launches of a kernel different passes, in one run with no replay.

mod schedule;

use super::kernel::KernelReplay;
use super::{Collector, Next, launch};
use crate::agent::process::Agent;
use crate::agent::state::State;
use crate::agent::state::selector::Pick;
use crate::journal::{LaunchId, Mode, Record};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use schedule::Schedule;

pub struct Multiplex {
    schedule: Schedule,
    /// Given one pass at a time, it counts directly.
    counting: KernelReplay,
    /// The passes that the run collects, once a launch has been selected.
    collected: Vec<u32>,
}

/// A hash of the arguments that are numbers. Structs are left out, as their padding is random.
fn scalar_arguments(state: &State, call: &Call, pick: &Pick) -> u64 {
    let (Some(launch), Ok(layout)) = (call.launch(), &pick.kernel.parameters) else { return 0 };
    let Ok(launch) = launch.copy(layout) else { return 0 };
    let is_pointer = |value: &[u8]| {
        value
            .first_chunk()
            .is_some_and(|&word| state.memory.is_device_address(u64::from_ne_bytes(word)))
    };
    let values =
        layout.iter().filter_map(|&(offset, size)| launch.arguments.get(offset..offset + size));
    values
        .filter(|value| matches!(value.len(), 4 | 8) && !is_pointer(value))
        .fold(0, |hash, value| xxhash_rust::xxh3::xxh3_64_with_seed(value, hash))
}

impl Multiplex {
    pub fn new(agent: &'static Agent) -> Self {
        let mut counting = KernelReplay::new(agent, Mode::Multiplex);
        // Opening the same pass again is dear, so a pass spans waits from the start.
        counting.closings_left = 0;
        counting.instruments.counters.capacity = Some(usize::MAX);
        Self { schedule: Schedule::default(), counting, collected: Vec::new() }
    }

    /// Turns the pick into a sample of its shape, and returns the pass that should be open.
    fn sample(&mut self, state: &mut State, call: &Call, pick: &mut Pick) -> Option<u32> {
        let decision =
            self.schedule.next(pick.id.shape, scalar_arguments(state, call, pick), &self.collected);
        let row = |occurrence| LaunchId { shape: pick.id.shape, occurrence };
        if let Some(occurrence) = decision.new_row {
            state.selector.write_row(call, pick, row(occurrence), Mode::Multiplex);
        }
        if decision.newly_mixed {
            let text = "its launches have different scalar arguments, so they may do different \
                        work"
                .into();
            state.agent.link.write(&Record::Caution { launches: vec![row(0)], text });
        }
        (pick.selected, pick.id) = (decision.sample.is_some(), row(decision.sample.unwrap_or(0)));
        decision.pass
    }

    fn write_counts(&mut self, state: &State) {
        for (shape, count) in self.schedule.new_counts() {
            state.agent.link.write(&Record::Seen { shape, count });
        }
    }
}

impl Collector for Multiplex {
    fn takes_whole(&self, state: &State, call: &Call) -> bool {
        self.counting.takes_whole(state, call)
    }

    fn will_wait(&self, state: &State, call: &Call, picks: &[Pick]) -> bool {
        let is_due =
            |it: &Pick| it.selected && self.schedule.may_measure(it.id.shape, &self.collected);
        picks.iter().any(is_due) && self.counting.will_wait(state, call, picks)
    }

    fn launch(&mut self, state: &mut State, call: &Call, mut picks: Vec<Pick>) -> Next {
        if !picks.iter().any(|pick| pick.selected) {
            return self.counting.launch(state, call, picks);
        }
        self.collected = self.counting.instruments.passes(call.context).unwrap_or_default();
        let mut pass = None;
        for pick in picks.iter_mut().filter(|pick| pick.selected) {
            pass = self.sample(state, call, pick).or(pass);
        }
        let next = pass.and_then(|pass| {
            let launches: Vec<LaunchId> =
                picks.iter().filter(|pick| pick.selected).map(|pick| pick.id).collect();
            self.counting.expected = Some(self.schedule.longest_stretch());
            let attempt = launch::check(state, call, &picks)
                .and_then(|()| self.counting.begin(state, call, &picks, &[pass]));
            attempt
                .map_err(|refusal| launch::refuse(state.agent.link, &launches, &[pass], refusal))
                .ok()
        });
        self.counting.proceed(state, next, pass.is_some())
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        self.counting.call(state, call)
    }

    fn after_held(&mut self, state: &mut State, call: &Call) {
        self.counting.after_held(state, call);
    }

    fn tick(&mut self, state: &mut State) {
        self.write_counts(state);
        self.counting.tick(state);
    }

    fn finish(&mut self, state: &mut State) {
        self.counting.finish(state);
        self.write_counts(state);
    }

    fn release(&mut self, state: &mut State) {
        self.counting.release(state);
    }

    fn forget(&mut self, state: &mut State, context: Context) {
        self.counting.forget(state, context);
    }
}

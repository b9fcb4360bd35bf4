//! A pass that is open while the program's own launches run.

use super::counters::Counters;
use super::window::{LONGEST_GAP, Recorder};
use crate::journal::{LaunchId, Record};
use crate::nvidia::Result;
use crate::nvidia::range_profiler::Replay;

pub struct LivePass {
    /// One pass, or all of them where CUPTI replays.
    pub passes: Vec<u32>,
    pub replay: Replay,
    room: usize,
    ranges: Vec<Option<LaunchId>>,
}

impl LivePass {
    pub fn open(
        counters: &mut Counters,
        passes: Vec<u32>,
        replay: Replay,
        room: usize,
    ) -> Result<Self> {
        counters.open(if replay == Replay::ByCupti { 0 } else { passes[0] }, room)?;
        Ok(Self { passes, replay, room, ranges: Vec::new() })
    }

    pub fn has_room(&self, ranges: usize) -> bool {
        self.ranges.len() + ranges <= self.room
    }

    /// Whether it is cheaper to count one more unselected launch than to close the pass.
    pub fn takes_unselected(&self) -> bool {
        let gap = self.ranges.iter().rev().take_while(|range| range.is_none()).count();
        self.replay == Replay::ByUs && gap < LONGEST_GAP && self.has_room(1)
    }

    pub fn push(&mut self, launch: Option<LaunchId>) {
        self.ranges.push(launch);
    }

    /// The driver refused the last launch.
    pub fn pop(&mut self) {
        self.ranges.pop();
    }

    pub fn launches(&self) -> Vec<LaunchId> {
        self.ranges.iter().flatten().copied().collect()
    }

    /// Returns the room that the next pass should have.
    pub fn close(self, counters: &mut Counters) -> usize {
        let next = if self.has_room(2) { self.ranges.len() * 5 / 4 + 2 } else { self.room * 8 };
        let launches = self.launches();
        if let Err(error) = counters.close((!launches.is_empty()).then_some(self.ranges)) {
            counters.write(Record::Dropped {
                passes: self.passes,
                launches,
                deliberate: false,
                reason: error.to_string(),
            });
        }
        next
    }
}

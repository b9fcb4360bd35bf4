//! Window replay: work that the program has already run once is run again for each pass.
//!
//! The program's own run is not measured. So every pass starts from the same restored state, knows
//! exactly how many ranges it needs, and can be thrown away without touching the program's result.

use super::snapshot::{Snapshot, Store};
use crate::journal::{LaunchId, Problem, Record, Stage};
use crate::nvidia::{Error, Result};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// An unselected launch costs 1 ms in an open pass, and reopening the pass 22 ms.
pub const LONGEST_GAP: usize = 24;

/// A GPU that can run recorded work.
pub trait Machine: Store {
    type Work;
    /// Runs a launch to its end. A copy or memset is only queued.
    fn run(&mut self, work: &Self::Work) -> Result<()>;
    /// Waits for all work. An error here has ended the context.
    fn drain(&mut self) -> Result<()>;
    /// Makes the cache cold, and takes no range for it.
    fn evict(&mut self) -> Result<()>;
    /// Points the pointers to mapped host memory that lie in device memory at private copies, or
    /// back.
    fn redirect(&mut self, to_copies: bool) -> Result<()>;
}

/// The counters, and the journal that they go to.
pub trait Recorder {
    /// Passes are cheapest in their order, over and over.
    fn open(&mut self, pass: u32, ranges: usize) -> Result<()>;
    /// `None` discards what the pass has counted.
    fn close(&mut self, ranges: Option<Vec<Option<LaunchId>>>) -> Result<()>;
    /// Begins or ends a range that holds more than one launch.
    fn mark(&mut self, begins: bool) -> Result<()>;
    fn stage(&mut self, stage: Stage);
    fn write(&mut self, record: Record);
}

pub struct Step<W> {
    pub work: W,
    /// `None` for a memset or a copy.
    pub launch: Option<LaunchId>,
    pub selected: bool,
    /// How long the program's own run took, in nanoseconds.
    pub took: u64,
}

pub struct Window<W> {
    pub passes: Vec<u32>,
    pub steps: Vec<Step<W>>,
    pub cold_cache: bool,
    pub range_capacity: usize,
    /// Its one step is a range as a whole, and the counters see nothing else.
    pub whole: bool,
}

pub fn selected<W>(steps: &[Step<W>]) -> Vec<LaunchId> {
    steps.iter().filter(|step| step.selected).filter_map(|step| step.launch).collect()
}

/// Whatever goes wrong, the program's memory must be put back.
fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::Other("gpucount's agent panicked".into())))
}

fn restore(snapshot: &mut Snapshot, store: &mut impl Store, recorder: &mut impl Recorder) -> bool {
    let unrestored = |error: Error| Record::Problem(Problem::Unrestored, error.to_string());
    snapshot.restore_end(store).map_err(|error| recorder.write(unrestored(error))).is_ok()
}

impl<W> Window<W> {
    pub fn launches(&self) -> Vec<LaunchId> {
        selected(&self.steps)
    }

    /// The runs of steps for which a pass is open. Each starts and ends with a selected launch.
    fn stretches(&self) -> Vec<Range<usize>> {
        let mut stretches: Vec<Range<usize>> = Vec::new();
        let (mut ranges, mut gap) = (0, 0);
        for (index, step) in self.steps.iter().enumerate() {
            let own = usize::from(step.launch.is_some());
            if !step.selected {
                gap += own;
                continue;
            }
            match stretches.last_mut() {
                Some(last) if gap <= LONGEST_GAP && ranges + gap + own <= self.range_capacity => {
                    last.end = index + 1;
                    ranges += gap + own;
                }
                _ => {
                    stretches.push(index..index + 1);
                    ranges = own;
                }
            }
            gap = 0;
        }
        stretches
    }

    fn lost(&self, steps: &Range<usize>, passes: &[u32], reason: String) -> Record {
        let launches = selected(&self.steps[steps.clone()]);
        Record::Dropped { passes: passes.into(), launches, deliberate: false, reason }
    }

    /// Saves what the program's own run has left. Returns whether the window can be run again.
    pub fn keep_end(
        &self,
        snapshot: &mut Snapshot,
        store: &mut impl Store,
        recorder: &mut impl Recorder,
    ) -> bool {
        let lost =
            |error: Error| self.lost(&(0..self.steps.len()), &self.passes, error.to_string());
        !self.launches().is_empty()
            && snapshot.keep_end(store).map_err(|it| recorder.write(lost(it))).is_ok()
    }

    /// After `keep_end`, collects every pass, and leaves memory as the program's own run left it.
    /// Returns whether the window can be run again.
    pub fn replay<M: Machine<Work = W>>(
        &self,
        snapshot: &mut Snapshot,
        machine: &mut M,
        recorder: &mut impl Recorder,
    ) -> bool {
        let (launches, everything) = (self.launches(), 0..self.steps.len());
        let mut repeatable = true;
        // One stretch gets all its passes before the next, which keeps the passes in their order.
        let stretches = self.stretches();
        for (stretch, &pass) in
            stretches.iter().flat_map(|stretch| self.passes.iter().map(move |pass| (stretch, pass)))
        {
            let mut last = launches[0];
            match caught(|| self.run_pass(pass, stretch, snapshot, machine, recorder, &mut last)) {
                Ok(same) => repeatable &= same,
                Err(error) => {
                    let _ = recorder.close(None);
                    let Err(fault) = machine.drain() else {
                        recorder.write(self.lost(stretch, &[pass], error.to_string()));
                        continue;
                    };
                    recorder.write(Record::Fault { launch: last, pass, error: fault.to_string() });
                    let reason = format!("{fault} in the replay of pass {pass}");
                    recorder.write(self.lost(&everything, &self.passes, reason));
                    return false;
                }
            }
        }
        if !repeatable {
            let text = "a replay of its window left other values in memory than the program's own \
                        run did (floating-point atomics or a race), so passes may have done \
                        different work";
            recorder.write(Record::Caution { launches, text: text.into() });
        }
        restore(snapshot, machine, recorder)
    }

    /// As `replay`, but runs the window once for this pass, and leaves each selected launch to
    /// `measure`. Returns whether it can be run again.
    pub fn rerun<M: Machine<Work = W>>(
        &self,
        pass: u32,
        snapshot: &mut Snapshot,
        machine: &mut M,
        recorder: &mut impl Recorder,
        mut measure: impl FnMut(&mut M, LaunchId, &W) -> Result<()>,
    ) -> bool {
        let mut last = None;
        let _ = caught(|| {
            // After a look at memory, only what differs is copied.
            snapshot.matches_end(machine)?;
            snapshot.rewind(machine)?;
            machine.redirect(true)?;
            for step in &self.steps {
                if let Some(launch) = step.launch {
                    last = Some(launch);
                    recorder.stage(Stage::Running { launch, pass, expected: None });
                }
                match step.launch.filter(|_| step.selected) {
                    Some(launch) => measure(machine, launch, &step.work)?,
                    None => machine.run(&step.work)?,
                }
            }
            machine.drain()?;
            machine.redirect(false)?;
            snapshot.matches_end(machine)
        });
        recorder.stage(Stage::Preparing);
        if let (Err(fault), Some(launch)) = (machine.drain(), last) {
            recorder.write(Record::Fault { launch, pass, error: fault.to_string() });
            return false;
        }
        restore(snapshot, machine, recorder)
    }

    /// Returns whether the pass left memory as the program's own run did.
    fn run_pass<M: Machine<Work = W>>(
        &self,
        pass: u32,
        stretch: &Range<usize>,
        snapshot: &mut Snapshot,
        machine: &mut M,
        recorder: &mut impl Recorder,
        last: &mut LaunchId,
    ) -> Result<bool> {
        recorder.stage(Stage::Preparing);
        snapshot.rewind(machine)?;
        machine.redirect(true)?;

        let mut ranges = None;
        for (index, step) in self.steps.iter().enumerate() {
            if index == stretch.start {
                recorder.stage(Stage::Preparing);
                let launches = self.steps[stretch.clone()].iter().filter(|it| it.launch.is_some());
                recorder.open(pass, launches.count())?;
                // The restore and the opening leave dirty lines, and different ones in each pass.
                if !self.cold_cache {
                    machine.evict()?;
                }
                ranges = Some(Vec::new());
            }
            if let Some(launch) = step.launch {
                *last = launch;
                recorder.stage(Stage::Running { launch, pass, expected: Some(step.took) });
                if let Some(ranges) = &mut ranges {
                    if step.selected && self.cold_cache {
                        machine.evict()?;
                    }
                    if self.whole {
                        recorder.mark(true)?;
                    }
                    ranges.push(step.selected.then_some(launch));
                }
            }
            machine.run(&step.work)?;
            if self.whole {
                machine.drain()?;
                recorder.mark(false)?;
            }
            if index + 1 == stretch.end {
                recorder.stage(Stage::Preparing);
                recorder.close(ranges.take())?;
            }
        }
        recorder.stage(Stage::Preparing);
        machine.drain()?;
        machine.redirect(false)?;
        snapshot.matches_end(machine)
    }
}

#[cfg(test)]
mod tests;

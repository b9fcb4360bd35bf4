//! What the collectors that use the range profiler measure with.

use super::counters::Counters;
use super::source_replay::{self, SourceReplay};
use super::{ends_a_context, timing};
use crate::agent::process::Agent;
use crate::agent::replay::gpu::{self, Gpu, Work};
use crate::agent::replay::snapshot::Snapshot;
use crate::agent::replay::window::Window;
use crate::agent::state::State;
use crate::config::SourcePlan;
use crate::nvidia::Result;
use crate::nvidia::call_kinds::{Kind, begins_a_capture};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::range_profiler::{RangeProfiler, Replay};
use std::collections::hash_map::{Entry, HashMap};

pub struct Instruments {
    agent: &'static Agent,
    pub counters: Counters,
    gpus: HashMap<Context, (Gpu, Snapshot)>,
    /// How many windows have had the passes of the source view.
    source_windows: usize,
}

impl Instruments {
    pub fn new(agent: &'static Agent) -> Self {
        Self { agent, counters: Counters::new(agent), gpus: HashMap::new(), source_windows: 0 }
    }

    /// The passes that this run collects.
    pub fn passes(&mut self, context: Context) -> Result<Vec<u32>> {
        self.counters.plan(context, driver::current_device()?.0).map(|plan| plan.passes.clone())
    }

    fn parts(&mut self, context: Context) -> Result<&mut (Gpu, Snapshot)> {
        let Agent { link, config, cupti, .. } = self.agent;
        Ok(match self.gpus.entry(context) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let gpu = Gpu::new(link, config.host_limit)?;
                timing::hide_stream(cupti.stream_id(context, gpu.stream()));
                entry.insert((gpu, Snapshot::default()))
            }
        })
    }

    /// The first use in a context needs the GPU idle.
    pub fn gpu(&mut self, context: Context) -> Result<&mut Gpu> {
        Ok(&mut self.parts(context)?.0)
    }

    /// See `gpu::cover`.
    pub fn cover(&mut self, state: &mut State, context: Context, anew: bool) -> Result<bool> {
        let (gpu, snapshot) = self.parts(context)?;
        gpu::cover(gpu, snapshot, &mut state.memory, context, anew)
    }

    /// What the next window is to collect for the source view, if anything.
    pub fn source_plan(&self) -> Option<SourcePlan> {
        let is_due = self.source_windows < source_replay::MOST_WINDOWS;
        self.counters.source_plan().filter(|it| is_due && it.passes != [None; 2])
    }

    /// Collects the window's passes. The context is current, and the program's own run has ended.
    pub fn replay(&mut self, context: Context, window: &Window<Work>) {
        let (agent, plan) = (self.agent, self.source_plan().filter(|_| !window.whole));
        self.source_windows += usize::from(plan.is_some());
        let SourcePlan { passes: [samples, instructions], period } = plan.unwrap_or_default();
        let Some((gpu, snapshot)) = self.gpus.get_mut(&context) else { return };
        let mut it =
            SourceReplay { agent, context, window, gpu, snapshot, counters: &mut self.counters };
        let replay = if window.whole { Replay::Whole } else { Replay::ByUs };
        let lose = |error| agent.link.lost(&window.launches(), &window.passes, error);
        timing::untraced(|| {
            // Samples can be had only before any counters. Patched code comes last, so that nothing
            // else is lost if it fails.
            let _ = driver::synchronize().map_err(lose).is_ok()
                && window.keep_end(it.snapshot, it.gpu, it.counters)
                && samples
                    .filter(|_| !RangeProfiler::has_run())
                    .is_none_or(|pass| it.sample(pass, period))
                && it.counters.hold(context, replay).map_err(lose).is_ok()
                && window.replay(it.snapshot, it.gpu, it.counters)
                && instructions.is_none_or(|pass| it.count_instructions(pass));
        })
    }

    /// Whether the program is about to need the snapshot's memory, or asks how much there is.
    pub fn is_in_the_way(&self, call: &Call) -> bool {
        const MARGIN: u64 = 256 << 20;
        let fits = |bytes: u64| {
            driver::memory_info().is_ok_and(|(free, _)| free >= bytes.saturating_add(MARGIN))
        };
        matches!(call.kind(), Kind::Allocate | Kind::Measure)
            && self.gpus.get(&call.context).is_some_and(|(_, snapshot)| snapshot.holds_memory())
            && !call.requested_bytes().is_some_and(fits)
    }

    /// Gives up what must not outlive the call. Nothing may be open.
    pub fn make_way(&mut self, state: &State, call: &Call) {
        if self.is_in_the_way(call) {
            self.release_snapshots();
        }
        // During a capture the GPU cannot be waited for, and the next pass replaces the profiler.
        let unloads =
            call.name().ends_with("Unload") && self.counters.patches() && state.captures == 0;
        // Nor can the counters be handed over then, however long another process waits for them.
        let captures = begins_a_capture(call.name()) && state.captures == 0;
        if unloads || captures || ends_a_context(call.name()) {
            self.counters.release();
        }
    }

    pub fn release_snapshots(&mut self) {
        for (context, (gpu, snapshot)) in &mut self.gpus {
            let _ = context.enter(|| snapshot.release(gpu));
        }
    }

    pub fn release(&mut self) {
        self.counters.release();
        self.release_snapshots();
    }

    pub fn forget(&mut self, context: Context) {
        self.counters.abandon(context);
        std::mem::forget(self.gpus.remove(&context));
    }
}

//! Collects the passes of the source view from a window.
//!
//! What fails here is not journalled. The supervisor runs the program again for whatever is missing.

use super::counters::Counters;
use super::probe::Probe;
use crate::agent::process::Agent;
use crate::agent::replay::gpu::{Gpu, Work};
use crate::agent::replay::snapshot::Snapshot;
use crate::agent::replay::window::{Machine, Window};
use crate::config::sampling_period;
use crate::nvidia::driver::Context;
use std::time::{Duration, Instant};

/// Changing collectors costs a fifth of a second in each window. For more, a rerun is cheaper.
pub const MOST_WINDOWS: usize = 8;

/// Each method returns whether the window can be run again.
pub struct SourceReplay<'a> {
    pub agent: &'static Agent,
    pub context: Context,
    pub window: &'a Window<Work>,
    pub gpu: &'a mut Gpu,
    pub snapshot: &'a mut Snapshot,
    pub counters: &'a mut Counters,
}

impl SourceReplay<'_> {
    /// Without a period, a plain run of the window shows which one suits.
    pub fn sample(&mut self, pass: u32, period: Option<u32>) -> bool {
        let mut longest = Duration::ZERO;
        let time = |gpu: &mut Gpu, _, work: &Work| {
            let start = Instant::now();
            gpu.run(work).map(|()| longest = longest.max(start.elapsed()))
        };
        (period.is_some() || self.window.rerun(pass, self.snapshot, self.gpu, self.counters, time))
            && self.probe(pass, period.or(Some(sampling_period(longest.as_nanos() as f64))))
    }

    pub fn count_instructions(&mut self, pass: u32) -> bool {
        self.probe(pass, None)
    }

    fn probe(&mut self, pass: u32, period: Option<u32>) -> bool {
        let Self { agent, context, window, gpu, snapshot, counters } = self;
        // Each collector needs the hardware to itself.
        counters.release();
        let Ok(mut probe) = Probe::new(agent, *context, pass, period) else { return true };
        let measure = |gpu: &mut Gpu, launch, work: &Work| {
            let Work::Launch(kernel, ..) = work else { return gpu.run(work) };
            if probe.samples() && window.cold_cache {
                gpu.evict()?;
            }
            // Copies that are still queued may be kernels of the driver's.
            gpu.drain()?;
            probe.begin(kernel)?;
            let (ran, record) = (gpu.run(work), probe.end(launch, kernel));
            ran.map(|()| record.iter().for_each(|it| agent.link.write(it)))
        };
        let phase = if period.is_some() { "sample stalls" } else { "count instructions" };
        agent.link.timed(phase, || window.rerun(pass, snapshot, *gpu, *counters, measure))
    }
}

//! Collects the passes of the source view from a window, once it has its counters.
//!
//! What fails here is not journalled. The supervisor runs the program again for whatever is missing.

use super::counters::Counters;
use super::probe::Probe;
use crate::agent::process::Agent;
use crate::agent::replay::gpu::{Gpu, Work};
use crate::agent::replay::snapshot::Snapshot;
use crate::agent::replay::window::{Machine, Window};
use crate::config::{SourcePlan, sampling_period};
use crate::journal::Record;
use crate::nvidia::driver::Context;
use std::time::{Duration, Instant};

/// Changing collectors costs most of a second in each window. For more, a rerun is cheaper.
pub const MOST_WINDOWS: usize = 8;

pub fn collect(
    agent: &'static Agent,
    context: Context,
    plan: SourcePlan,
    window: &Window<Work>,
    (gpu, snapshot): &mut (Gpu, Snapshot),
    counters: &mut Counters,
) {
    // Each collector needs the hardware to itself.
    counters.release();
    let mut longest = Duration::ZERO;
    let time = |gpu: &mut Gpu, _, work: &Work| {
        let start = Instant::now();
        gpu.run(work).map(|()| longest = longest.max(start.elapsed()))
    };
    let [samples, instructions] = plan.passes;
    if samples.is_some_and(|pass| !window.rerun(pass, snapshot, gpu, counters, time)) {
        return;
    }
    let period = plan.period.unwrap_or(sampling_period(longest.as_nanos() as f64));
    for (pass, period) in [(samples, Some(period)), (instructions, None)] {
        let Some(pass) = pass else { continue };
        let Ok(mut probe) = Probe::new(agent, context, pass, period) else { continue };
        let measure = |gpu: &mut Gpu, launch, work: &Work| {
            let Work::Launch(kernel, ..) = work else { return gpu.run(work) };
            if probe.samples() && window.cold_cache {
                gpu.evict()?;
            }
            // Copies that are still queued may be kernels of the driver's.
            gpu.drain()?;
            probe.begin(kernel)?;
            let ran = gpu.run(work);
            let record = ran.and(probe.end(launch, kernel))?;
            if matches!(&record, Record::Instructions { counts, .. } if !counts.is_empty()) {
                agent.link.write(&record);
            }
            Ok(())
        };
        let phase = if period.is_some() { "sample stalls" } else { "count instructions" };
        if !agent.link.timed(phase, || window.rerun(pass, snapshot, gpu, counters, measure)) {
            return;
        }
    }
}

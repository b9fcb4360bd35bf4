//! Gets the plan for the chip and the library that an agent has found.

use crate::catalog::{Catalog, Request, target};
use crate::config::CompiledPlan;
use crate::failure::usage;
use crate::journal::Mode;
use crate::nvperf::{HostLibrary, PlanRequest};
use crate::plan::Plan;
use crate::plan_file::PlanFile;
use anyhow::Result;

/// Each counter takes about this much in an image for each launch, on an H100.
const BYTES_PER_COUNTER: usize = 9 << 10;
/// The images of all passes of a window are evaluated together, within this much memory.
const WINDOW_BYTES: usize = 420 << 20;

pub struct Planner<'a> {
    pub catalog: &'a Catalog,
    pub request: &'a Request,
    pub file: Option<&'a PlanFile>,
    /// Keep the library's own schedule.
    pub unpacked: bool,
}

impl Planner<'_> {
    /// With no availability image, this is the plan that `gpucount plan` shows.
    pub fn plan(&self, host: &mut HostLibrary, chip: &str, availability: &[u8]) -> Result<Plan> {
        let target = &target(chip, &host.identify()?.version);
        let items = self.catalog.items(&self.catalog.split(self.request).1, target);
        let asked =
            self.catalog.items(&Request { sections: Vec::new(), ..self.request.clone() }, target);
        let is_newer = |item: &&String| {
            let listed =
                |file: &PlanFile| file.passes.iter().any(|pass| pass.metrics.contains(item));
            !(self.file.is_none_or(listed) || asked.contains(item))
        };
        let request = PlanRequest {
            chip: chip.into(),
            newer: items.iter().filter(is_newer).cloned().collect(),
            items,
            unpacked: self.unpacked,
            availability: availability.into(),
        };
        let plan = match self.file {
            Some(file) if file.chip != chip => {
                return Err(usage(format!(
                    "the plan is for {} and this GPU is a {chip}, whose counters differ: make one \
                     with `gpucount plan --chip {chip}`",
                    file.chip
                )));
            }
            Some(file) => host.check(request, file.skeleton())?,
            None => host.plan(request)?,
        };
        Ok(Plan { source: self.request.source, ..plan })
    }

    /// The plan that needs no GPU if this one can run it, or else one for what it can count.
    pub fn plan_for_device(
        &self,
        host: &mut HostLibrary,
        chip: &str,
        availability: &[u8],
    ) -> Result<Plan> {
        let plan = self.plan(host, chip, &[])?;
        match host.compile(&plan, availability) {
            Ok(_) => Ok(plan),
            Err(_) => self.plan(host, chip, availability),
        }
    }
}

pub fn compile(
    host: &mut HostLibrary,
    plan: &Plan,
    availability: &[u8],
    passes: Vec<u32>,
    mode: Option<Mode>,
) -> Result<CompiledPlan> {
    // CUPTI can only step through a config image's passes, so it gets just those of this run.
    let own =
        passes.iter().filter_map(|&pass| plan.passes.get(pass as usize - 1).cloned()).collect();
    let (config, layout) = host.compile(&Plan { passes: own, ..plan.clone() }, availability)?;
    // Whole metrics do not say how many counters they take; twelve fill a pass.
    let counters: usize =
        plan.passes.iter().map(|pass| if pass.is_empty() { 12 } else { pass.len() }).sum();
    // CUPTI's own buffers grow with the range capacity too, which gains little where nothing is
    // replayed.
    let largest = if mode.is_some_and(Mode::reruns) { 96 } else { 512 };
    let range_capacity = (WINDOW_BYTES / BYTES_PER_COUNTER / counters.max(1)).clamp(16, largest);
    let patches = plan.patches_kernels(&passes);
    let (chip, source) = (plan.chip.clone(), Default::default());
    Ok(CompiledPlan { chip, config, layout, passes, range_capacity, patches, source })
}

//! Gets the plan for the chip and the library that an agent has found.

use crate::catalog::{Catalog, Request};
use crate::failure::usage;
use crate::host::{Host, Wish};
use crate::journal::Mode;
use crate::orders::Program;
use crate::plan::Plan;
use crate::plan::file::PlanFile;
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
    pub fn plan(&self, host: &mut Host, chip: &str, availability: &[u8]) -> Result<Plan> {
        let items = self.catalog.items(self.request, chip);
        let wish = Wish {
            chip: chip.into(),
            items,
            unpacked: self.unpacked,
            availability: availability.into(),
        };
        let plan = match self.file {
            Some(file) if file.chip != chip => {
                return Err(usage(format!(
                    "the plan is for {} and this GPU is a {chip}, whose counters differ: make one with `gpucount plan --chip {chip}`",
                    file.chip
                )));
            }
            Some(file) => host.check(wish, file.skeleton())?,
            None => host.plan(wish)?,
        };
        Ok(Plan { source: self.request.source, ..plan })
    }

    /// The plan that needs no GPU if this one can run it, or else one for what it can count.
    pub fn plan_for_device(
        &self,
        host: &mut Host,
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

pub fn program(
    host: &mut Host,
    plan: &Plan,
    availability: &[u8],
    passes: Vec<u32>,
    mode: Option<Mode>,
) -> Result<Program> {
    // CUPTI can only step through a config image's passes, so it gets just those of this run.
    let own =
        passes.iter().filter_map(|&pass| plan.passes.get(pass as usize - 1).cloned()).collect();
    let (config, layout) = host.compile(&Plan { passes: own, ..plan.clone() }, availability)?;
    // Whole metrics do not say how many counters they take; twelve fill a pass.
    let counters: usize =
        plan.passes.iter().map(|pass| if pass.is_empty() { 12 } else { pass.len() }).sum();
    // CUPTI's own buffers grow with the room too. With no replay to share it, large room gains little.
    let largest = if mode == Some(Mode::Application) { 96 } else { 512 };
    let most_ranges = (WINDOW_BYTES / BYTES_PER_COUNTER / counters.max(1)).clamp(16, largest);
    let patches = plan.patches_kernels(&passes);
    Ok(Program { chip: plan.chip.clone(), config, layout, passes, most_ranges, patches })
}

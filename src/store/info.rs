//! What a report says about the run that made it.

use crate::catalog::Request;
use crate::config::Tracing;
use crate::journal::Mode;
use crate::plan::SampledPlan;
use crate::selection::Selection;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

/// How the report was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    pub command: Vec<String>,
    /// `None` for a timing run.
    pub mode: Option<Mode>,
    pub cold_cache: bool,
    pub children: bool,
    pub selection: Selection,
    pub request: Request,
    pub trace: Tracing,
    pub library: String,
    pub library_folder: Option<PathBuf>,
    /// Why some launches may have no row. A timing run that has such a reason is incomplete.
    pub cut_short: Option<String>,
    /// The passes of the run in progress.
    pub running: Vec<u32>,
    /// Activity records that CUPTI lost.
    pub lost_records: u64,
    /// Whether CUPTI accepted the unified-memory counters: 0, or its result code.
    pub fault_counters: Option<i32>,
    /// From the first to the last work on a GPU, and how much of that had work, in nanoseconds.
    pub gpu_span: u64,
    pub gpu_busy: u64,
    /// How long the program's run without counters took, in nanoseconds.
    pub plain_run: Option<u64>,
    /// Each graph launch is one subject.
    pub whole_graphs: bool,
    /// `command` is the name of a Python function, which gpucount cannot run again.
    pub of_function: bool,
    pub chip: String,
    pub sampled: SampledPlan,
    /// The sampler's passes that failed, and why.
    pub lost_samples: BTreeMap<u32, String>,
    /// Another process took so much of the sampled launches' time that no total can be scaled up.
    pub is_stretched: bool,
    /// By process, the correlation IDs at which annotating was turned off and on again, in turns.
    pub annotation_switches: BTreeMap<i64, Vec<u32>>,
    /// When the first thing happened. Reports before format 3 do not say.
    pub first_moment: Option<i64>,
    /// The only times that are shown, in nanoseconds from the first moment.
    #[serde(skip)]
    pub times: Option<Range<i64>>,
    /// Filters have left out some of the saved report's launches.
    #[serde(skip)]
    pub narrowed: bool,
}

impl Info {
    /// Every launch has a row with its own start and duration, from an activity record.
    pub fn is_traced(&self) -> bool {
        self.mode.is_none_or(Mode::samples)
    }

    pub fn samples(&self) -> bool {
        self.mode.is_some_and(Mode::samples)
    }

    pub fn pools_launches(&self) -> bool {
        self.mode.is_some_and(Mode::pools_launches)
    }

    pub fn reruns(&self) -> bool {
        self.mode.is_some_and(Mode::reruns)
    }

    pub fn is_resumable(&self) -> bool {
        self.mode.is_some_and(Mode::is_resumable) && !self.of_function
    }

    /// No filter has left out launches between those that it kept.
    pub fn is_whole(&self) -> bool {
        let it = &self.selection;
        let by_kernel =
            it.name.is_some() || it.kernel_id.is_some() || !it.only.is_empty() || it.per_shape;
        !(self.narrowed || by_kernel) && it.nvtx_include.is_empty() && it.nvtx_exclude.is_empty()
    }

    /// Whether the launch took its site from an earlier step, at no cost to the program.
    pub fn is_repeated(&self, process: i64, correlation: u32) -> bool {
        let switches = self.annotation_switches.get(&process);
        switches.is_some_and(|it| it.partition_point(|&from| from <= correlation) % 2 == 1)
    }

    pub fn gpu_idle(&self) -> u64 {
        self.gpu_span.saturating_sub(self.gpu_busy)
    }

    /// Whether some launches or records may be missing altogether.
    pub fn is_incomplete(&self) -> bool {
        self.cut_short.is_some() || self.lost_records > 0
    }
}

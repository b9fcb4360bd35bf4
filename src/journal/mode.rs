//! The ways of collecting counters, and what the rest of gpucount may know about each.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Replay windows of launches from a snapshot, in one run
    #[default]
    Kernel,
    /// Run the program again for each pass
    Application,
    /// Give repeated launches of a kernel different passes
    Multiplex,
    /// Leave the replay to CUPTI
    Cupti,
    /// Replay each NVTX range, or each span from cudaProfilerStart to Stop, as a whole
    Range,
    /// Measure such ranges, and run the program again for each pass
    AppRange,
    /// Sample the counters over time, in one run at full speed
    Sampled,
    /// `gpucount overview`: sampling, and a replay of a few launches.
    #[cfg_attr(feature = "cli", value(skip))]
    Overview,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Application => "application",
            Self::Multiplex => "multiplex",
            Self::Cupti => "cupti",
            Self::Range => "range",
            Self::AppRange => "app-range",
            Self::Sampled => "sampled",
            Self::Overview => "overview",
        }
    }

    /// Each run of the program collects one pass.
    pub fn reruns(self) -> bool {
        matches!(self, Self::Application | Self::AppRange)
    }

    /// Its subjects are ranges instead of launches.
    pub fn has_ranges(self) -> bool {
        matches!(self, Self::Range | Self::AppRange)
    }

    /// Every launch is traced, and the hardware sampler runs beside them.
    pub fn samples(self) -> bool {
        matches!(self, Self::Sampled | Self::Overview)
    }

    /// A row stands for a sample of a shape's launches, and is not meant to have every pass.
    pub fn pools_launches(self) -> bool {
        self == Self::Multiplex
    }

    /// Another run can add passes to its report.
    pub fn is_resumable(self) -> bool {
        !(self.pools_launches() || self.samples())
    }
}

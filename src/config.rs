//! What the supervisor tells an agent. Each message is a file in the folder of the run.

use crate::journal::{LaunchId, Mode};
use crate::nvidia::library::Offer;
use crate::selection::Selection;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// Names the folder of the run.
pub const RUN_VARIABLE: &str = "GPUCOUNT_RUN";
/// The process ID of the program's parent, by which the first process knows itself.
pub const REAPER_VARIABLE: &str = "GPUCOUNT_REAPER";
pub const VISIBLE_DEVICES_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// The variables by which launchers tell a process its place in a job. Its place on its host comes
/// last.
pub const RANK_VARIABLES: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", "LOCAL_RANK"];
pub const CONFIG_FILE: &str = "config";
/// Once this is gone, agents finish what they have and turn themselves off. Removing a file works
/// on a full disk too.
pub const WANTED_FILE: &str = "wanted";
/// The supervisor's answers lie beside the journal, under these extensions.
pub const ASSIGNMENT_EXTENSION: &str = "assignment";
pub const PLAN_EXTENSION: &str = "plan";
pub const SAMPLING_EXTENSION: &str = "sampling";

/// The same for every process of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AgentConfig {
    pub cupti: Option<Offer>,
    /// A folder for what is worth keeping between runs.
    pub cache: Option<PathBuf>,
    pub job: Job,
    pub trace: Option<Tracing>,
    pub selection: Selection,
    pub children: bool,
    pub cold_cache: bool,
    /// The source view needs the code of every module.
    pub keeps_code: bool,
    /// The most host memory that a snapshot may take, in bytes.
    pub host_limit: u64,
    /// Close a window at every wait for the GPU, so that a sudden end loses nothing.
    pub eager: bool,
    /// `--pass-timeout`, which also bounds the agent's own waits.
    pub timeout: Option<Duration>,
    /// Count each graph launch as one range.
    pub whole_graphs: bool,
    pub sampling: Sampling,
    /// How long an overview may spend on replay.
    pub budget: Duration,
    /// gpucount's own `CUDA_VISIBLE_DEVICES`, by which the report numbers GPUs.
    pub visible_devices: Option<String>,
    /// The agent is dormant until a capture by this build of gpucount wakes it.
    pub standby: Option<u64>,
}

impl AgentConfig {
    /// How long to wait for another process's counters, where that is not the usual time.
    pub fn lease_patience(&self) -> Option<Duration> {
        self.timeout.or((self.job == Job::Count(Mode::Overview)).then_some(self.budget))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Job {
    /// Leave launches alone; only `AgentConfig::trace` applies.
    #[default]
    Trace,
    /// Give each selected launch a row, and measure nothing.
    List,
    Count(Mode),
    /// Sample the program counter every 2^period cycles.
    Sample {
        pass: u32,
        period: u32,
    },
    Instructions {
        pass: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracing {
    pub api: bool,
    pub osrt: bool,
    /// Note the native call stack of each launch.
    pub call_stack: bool,
    /// Note the line, module and operator of each launch in a Python program.
    pub python: bool,
    /// An overview has no quiet steps.
    pub every_step: bool,
    pub gpu_faults: bool,
    pub cpu_faults: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sampling {
    /// In nanoseconds. `None` lets the agent suit it to the program.
    pub interval: Option<u64>,
    /// The host memory for one burst of samples, in bytes.
    pub memory: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SamplingPass {
    pub config: Vec<u8>,
    pub metrics: Vec<String>,
    /// The last metric is not the report's. It counts context switches.
    pub counts_switches: bool,
}

pub type SamplingPlan = Vec<SamplingPass>;

/// What earlier runs have learnt about the launches of one process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Assignment {
    /// The passes that each known launch still needs.
    pub known: HashMap<LaunchId, Vec<u32>>,
    /// `known` holds the whole selection, so that threads which interleave differently cannot
    /// change what `-s` and `-c` choose.
    pub exhaustive: bool,
    /// Launches, and whole shapes, that must run untouched because they stuck or failed.
    pub banned: HashSet<LaunchId>,
    pub banned_shapes: HashSet<u64>,
}

impl Assignment {
    pub fn bans(&self, launch: LaunchId) -> bool {
        self.banned.contains(&launch) || self.banned_shapes.contains(&launch.shape)
    }
}

/// A plan, compiled for the device and the library that the agent reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CompiledPlan {
    pub chip: String,
    pub config: Vec<u8>,
    pub layout: ImageLayout,
    /// The passes that this run collects, in the order of the config image, which has no others.
    pub passes: Vec<u32>,
    /// The most launches that one pass may hold.
    pub range_capacity: usize,
    /// CUPTI counts one of these passes by patching kernels.
    pub patches: bool,
    pub source: SourcePlan,
}

/// What a window replay collects for the source view.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SourcePlan {
    /// That of stall samples, and that of instruction counts.
    pub passes: [Option<u32>; 2],
    /// Where the user has chosen one.
    pub period: Option<u32>,
}

/// The exponent that takes at most about 8,000 samples on each SM in so many nanoseconds.
pub fn sampling_period(longest: f64) -> u32 {
    ((2.0 * longest / 8000.0).log2().ceil() as u32).clamp(5, 31)
}

/// How to make an empty counter data image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ImageLayout {
    /// An image for each pass, or one that holds them all.
    Prefixes { each: Vec<Vec<u8>>, all: Vec<u8> },
    /// One image that every pass adds to.
    Metrics(Vec<String>),
}

impl Default for ImageLayout {
    fn default() -> Self {
        Self::Metrics(Vec::new())
    }
}

/// Makes the message appear whole or not at all.
pub fn write<T: Serialize>(path: &Path, message: &T) -> io::Result<()> {
    let partial = path.with_extension(format!("partial{}", std::process::id()));
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    fs::write(&partial, bytes)?;
    fs::rename(partial, path)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    postcard::from_bytes(&fs::read(path)?).map_err(io::Error::other)
}

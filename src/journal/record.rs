//! Everything that an agent can say.

use super::Mode;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Names a launch within a process, the same way in every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchId {
    pub shape: u64,
    /// How many launches of this shape came before it.
    pub occurrence: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// What the report calls it, in every process.
    pub number: u32,
    pub name: String,
    pub attributes: Vec<(String, i64)>,
}

/// A kernel and the way it was launched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub kernel: u64,
    pub device: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub static_shared: u32,
    pub registers: u32,
    pub local: u32,
}

impl Shape {
    /// Equal in every run that launches this shape.
    pub fn key(&self) -> u64 {
        let mut hash = xxhash_rust::xxh3::Xxh3Default::new();
        hash.update(&self.kernel.to_le_bytes());
        let rest = [self.device, self.dynamic_shared, self.registers];
        for number in [self.grid, self.block, self.cluster, rest].as_flattened() {
            hash.update(&number.to_le_bytes());
        }
        hash.digest()
    }
}

/// The key of a kernel that is known only by its name, as in an activity record.
pub fn traced_key(mangled: &[u8]) -> u64 {
    !xxhash_rust::xxh3::xxh3_64(mangled)
}

/// The name of an `Event::SlowCall` that is Python's.
pub const GARBAGE_COLLECTION: &str = "garbage collection";

/// PyTorch's ranges around collectives that run on the host begin like this.
pub const HOST_COLLECTIVE: &str = "gloo:";

/// The innermost operator of what a compiler or a tuner launches to try it out.
pub const TUNING: &str = "compiling and tuning";

/// The key of a text in `Record::Label`.
pub fn label_key(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// What a frame of a site is. A site is everything that was open when work was launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameKind {
    Range,
    /// A line of Python.
    Line,
    /// A return address, as `file+0xoffset`. The report turns it into lines.
    Address,
    Module,
    /// A module's path from the `Module` before it, as compiled code knows it.
    Submodule,
    Operator,
    /// A range that PyTorch opens like an operator: `record_function`.
    Label,
    /// The operator that a line of compiled code calls, with its arguments, as JSON.
    Arguments,
}

/// A kind and the key of a label.
pub type Frame = (FrameKind, u64);

/// Consecutive samples of one pass of the hardware sampler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    pub device: u32,
    pub pass: u32,
    pub start: u64,
    /// Of each sample, in nanoseconds. Each starts where the one before it ends.
    pub lengths: Vec<u32>,
    /// For each sample, the value of each metric of the pass.
    pub values: Vec<f32>,
    /// The indices of the samples in which the GPU switched from one context to another.
    pub switches: Vec<u32>,
}

impl Samples {
    pub fn time(&self) -> Interval {
        Interval { start: self.start, duration: self.lengths.iter().map(|&it| u64::from(it)).sum() }
    }
}

/// Rounds of a loop that were counted and timed, but not traced. A long stretch has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    /// The correlation ID of the last traced launch before it.
    pub after: u32,
    /// That of the launch which ended its last round, if the loop went on. Tracing may have begun
    /// again within that round.
    pub until: Option<u32>,
    /// Each has one or more rounds: its time on the host, and its launch calls.
    pub blocks: Vec<(Interval, u64)>,
    /// The launches of each kernel, by `traced_key`.
    pub counts: Vec<(u64, u64)>,
}

/// Why a process gives no counters at all, or cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Problem {
    NoCupti,
    /// A CUPTI result code.
    Cupti(i32),
    /// A failure that has no such code.
    Unusable,
    Internal,
    /// Memory could not be put back after a replay.
    Unrestored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Hello {
        pid: u32,
        name: String,
        /// The rank that a launcher gave the process, if any.
        rank: String,
    },
    Library {
        folder: PathBuf,
        version: u32,
    },
    /// The program had loaded a CUPTI of its own from here.
    OwnCupti(PathBuf),
    Device(Device),
    /// A `NeedPlan` follows, and planning can start already.
    Chip(String),
    /// The agent waits for a `CompiledPlan`.
    NeedPlan {
        chip: String,
        availability: Vec<u8>,
    },
    /// The agent waits for a `SamplingPlan`.
    NeedSamplingPlan {
        chip: String,
    },
    /// Written once for each kernel that is launched, selected or not.
    Kernel {
        key: u64,
        mangled: String,
        module: u64,
    },
    Shape {
        shape: Shape,
        /// Blocks on one SM, by the driver's occupancy calculator.
        resident_blocks: Option<u32>,
    },
    /// How many clusters of a shape fit the GPU at once.
    Clusters {
        shape: u64,
        resident: u32,
    },
    Launch {
        id: LaunchId,
        context: u32,
        stream: u32,
        correlation: u32,
        time: u64,
        mode: Mode,
    },
    /// How often a shape has been launched so far, where launches have no rows of their own.
    Seen {
        shape: u64,
        count: u64,
    },
    /// A compressed counter data image, and the launch in each of its ranges.
    Counters {
        passes: Vec<u32>,
        ranges: Vec<Option<LaunchId>>,
        image: Vec<u8>,
    },
    /// With no passes, it holds for all those of the run.
    Dropped {
        passes: Vec<u32>,
        launches: Vec<LaunchId>,
        /// Left out on purpose, rather than lost.
        deliberate: bool,
        reason: String,
    },
    /// A caution that belongs beside the values of these launches.
    Caution {
        launches: Vec<LaunchId>,
        text: String,
    },
    /// A CUDA error that ended the context. Pass 0 is the program's own run.
    Fault {
        launch: LaunchId,
        pass: u32,
        error: String,
    },
    Problem(Problem, String),
    Note(String),
    /// The program's machine code for a kernel.
    Cubin {
        kernel: u64,
        image: Vec<u8>,
    },
    Instructions {
        launch: LaunchId,
        pass: u32,
        counts: Vec<InstructionCount>,
    },
    /// Gives the text of a label in later events.
    Label(u64, String),
    /// Gives the frames of a site in later events, outermost first.
    Site(u64, Vec<Frame>),
    Events(Vec<Event>),
    Samples(Samples),
    SamplesLost {
        pass: u32,
        reason: String,
    },
    /// A stretch in which the agent held the program up, so that its times say nothing.
    Disturbed(Interval),
    /// From this correlation ID on, launches take their sites from an earlier step. The next such
    /// record says where annotating begins again.
    AnnotationSwitch(u32),
    Quiet(Quiet),
    /// A file of PyTorch's with the arguments of the operators that `Event::Call`s have named.
    Operators(PathBuf),
    /// CUPTI lost this many activity records.
    Lost(u64),
    /// Why the process's later launches are missing, as a clause.
    Truncated(String),
    /// The process has launched kernels into a second stream.
    SeveralStreams,
    /// The driver has refused the program an allocation.
    OutOfMemory,
    /// An NVTX range that the program opened, as a filter would name it.
    RangeName(String),
    /// `-c` has been reached.
    Satisfied,
    /// Where the agent's time went, in nanoseconds.
    Costs(Vec<(String, u64)>),
    End,
}

/// The `kind` of a count of executed warp instructions. A kind that does not start so is a stall
/// reason.
pub const EXECUTED: &str = "executed";
/// What else is counted for each instruction, with CUPTI's names after `smsp__sass_`. The kind of
/// such a count is `executed.NAME`.
pub const MEASURES: [(&str, &[&str]); 7] = [
    ("threads", &["thread_inst_executed_pred_on"]),
    ("global_sectors", &["sectors_mem_global"]),
    ("global_sectors_ideal", &["sectors_mem_global_ideal"]),
    ("shared_wavefronts", &["l1tex_pipe_lsu_wavefronts_mem_shared"]),
    ("shared_wavefronts_ideal", &["l1tex_pipe_lsu_wavefronts_mem_shared_ideal"]),
    ("local_sectors", &["sectors_mem_local"]),
    ("atomics", &["inst_executed_op_global_atom", "inst_executed_op_global_red"]),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionCount {
    /// `None` for the kernel itself.
    pub function: Option<String>,
    pub offset: u64,
    pub kind: String,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub start: u64,
    pub duration: u64,
}

impl Interval {
    pub fn between(start: u64, end: u64) -> Self {
        Self { start, duration: end.saturating_sub(start) }
    }

    pub fn end(self) -> u64 {
        self.start.saturating_add(self.duration)
    }
}

/// Something on the timeline. Each `label` is the key of a `Record::Label`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Kernel {
        shape: u64,
        context: u32,
        stream: u32,
        correlation: u32,
        time: Interval,
        site: Option<u64>,
    },
    Copy {
        label: u64,
        device: u32,
        stream: u32,
        correlation: u32,
        bytes: u64,
        pageable: bool,
        time: Interval,
        site: Option<u64>,
    },
    /// Work that the filters leave out. It has no row, but its samples are not its neighbours'.
    Unselected {
        device: u32,
        time: Interval,
    },
    Api {
        label: u64,
        thread: u32,
        correlation: u32,
        time: Interval,
    },
    /// In an overview, a driver call that queues work, waits or allocates.
    Call {
        label: u64,
        thread: u32,
        correlation: u32,
        time: Interval,
        /// What the agent has taken of the thread's time since its call before, in nanoseconds.
        own: u64,
        site: Option<u64>,
        /// PyTorch's number for the innermost operator, while operators are described.
        operator: Option<u64>,
    },
    /// Where Python was at a time when a launch was overdue.
    Stack {
        time: u64,
        site: u64,
    },
    /// A driver call or a garbage collection that kept its thread long enough to leave the GPU idle.
    SlowCall {
        label: u64,
        thread: u32,
        time: Interval,
    },
    OsCall {
        label: u64,
        thread: u32,
        time: Interval,
    },
    Range {
        label: u64,
        thread: u32,
        time: Interval,
    },
    Managed {
        address: u64,
        bytes: u64,
        time: u64,
    },
    CpuFault {
        address: u64,
        pc: u64,
        time: u64,
    },
    GpuFault {
        label: u64,
        device: u32,
        address: u64,
        groups: u64,
        time: Interval,
    },
    Migration {
        direction: u64,
        cause: u64,
        address: u64,
        bytes: u64,
        time: Interval,
    },
    /// What CUPTI returned when asked for the unified-memory counters.
    FaultCounters(i32),
}

//! Everything that an agent can say.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Names a launch within a process, the same way in every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchId {
    pub shape: u64,
    /// How many launches of this shape came before it.
    pub occurrence: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Kernel,
    Application,
    Multiplex,
    Cupti,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Application => "application",
            Self::Multiplex => "multiplex",
            Self::Cupti => "cupti",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub ordinal: u32,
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

/// Why a process gives no counters at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Problem {
    NoCupti,
    /// A CUPTI result code.
    Cupti(i32),
    Internal,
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
    Device(Device),
    /// A `NeedPlan` follows, and planning can start already.
    Chip(String),
    /// The agent waits for a `Program`.
    NeedPlan {
        chip: String,
        availability: Vec<u8>,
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
    Events(Vec<Event>),
    /// CUPTI lost this many activity records.
    Lost(u64),
    /// An NVTX range that the program opened, as a filter would name it.
    RangeName(String),
    /// `-c` has been reached.
    Satisfied,
    /// Where the agent's time went, in nanoseconds.
    Costs(Vec<(String, u64)>),
    End,
}

/// The `kind` of a count of executed warp instructions; any other kind is a stall reason.
pub const EXECUTED: &str = "executed";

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

/// Something on the timeline. Each `label` is the key of a `Record::Label`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Kernel {
        shape: u64,
        context: u32,
        stream: u32,
        correlation: u32,
        time: Interval,
    },
    Copy {
        label: u64,
        device: u32,
        stream: u32,
        bytes: u64,
        time: Interval,
    },
    Api {
        label: u64,
        thread: u32,
        correlation: u32,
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
    /// Whether CUPTI accepted the unified-memory counters: 0, or its result code.
    FaultCounters(i32),
}

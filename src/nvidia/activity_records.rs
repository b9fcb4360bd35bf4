//! The layouts of CUPTI's activity records.
//!
//! From 12.4 to 13.5 the records have only grown at their ends, so those of CUDA 12.0 serve for all.

use super::clock;
use crate::journal::{Interval, Shape};
use cudarc::cupti::sys::{
    CUpti_ActivityAPI as Api, CUpti_ActivityKernel9 as Kernel, CUpti_ActivityKind as Kind,
    CUpti_ActivityMemcpy5 as Memcpy, CUpti_ActivityMemcpyPtoP4 as PeerMemcpy,
    CUpti_ActivityMemoryKind as Memory, CUpti_ActivityMemset4 as Memset,
    CUpti_ActivityUnifiedMemoryCounter2 as Counter,
    CUpti_ActivityUnifiedMemoryCounterKind as CounterKind,
};

pub const MEMCPY: u32 = Kind::CUPTI_ACTIVITY_KIND_MEMCPY as u32;
pub const MEMSET: u32 = Kind::CUPTI_ACTIVITY_KIND_MEMSET as u32;
pub const DRIVER_API: u32 = Kind::CUPTI_ACTIVITY_KIND_DRIVER as u32;
pub const RUNTIME_API: u32 = Kind::CUPTI_ACTIVITY_KIND_RUNTIME as u32;
pub const KERNEL: u32 = Kind::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL as u32;
pub const PEER_MEMCPY: u32 = Kind::CUPTI_ACTIVITY_KIND_MEMCPY2 as u32;
pub const UNIFIED_MEMORY: u32 = Kind::CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER as u32;

const PAGEABLE: u8 = Memory::CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE as u8;

pub(super) const TO_DEVICE: u32 =
    CounterKind::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD as u32;
pub(super) const TO_HOST: u32 =
    CounterKind::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH as u32;
pub(super) const CPU_FAULT: u32 =
    CounterKind::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT as u32;
pub(super) const GPU_FAULT: u32 =
    CounterKind::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT as u32;
pub(super) const DEVICE_TO_DEVICE: u32 =
    CounterKind::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD as u32;

/// Whether these layouts are known to hold for a CUPTI API version.
pub fn layouts_known(version: u32) -> bool {
    version < 140_000
}

#[derive(Debug, PartialEq)]
pub enum Activity<'a> {
    /// The shape's `kernel` is left 0.
    Kernel {
        name: &'a [u8],
        shape: Shape,
        context: u32,
        stream: u32,
        correlation: u32,
        /// The ID of its graph's node, or 0.
        node: u64,
        time: Interval,
    },
    Copy {
        kind: &'static str,
        device: u32,
        stream: u32,
        correlation: u32,
        /// The ID of its graph's node, or 0.
        node: u64,
        bytes: u64,
        /// One side is host memory that is not pinned.
        pageable: bool,
        time: Interval,
    },
    Api {
        runtime: bool,
        id: u32,
        thread: u32,
        correlation: u32,
        time: Interval,
    },
    CpuFault {
        address: u64,
        pc: u64,
        time: u64,
    },
    GpuFault {
        access: &'static str,
        device: u32,
        address: u64,
        groups: u64,
        time: Interval,
    },
    Migration {
        direction: &'static str,
        cause: &'static str,
        address: u64,
        bytes: u64,
        time: Interval,
    },
    /// Work that had not ended when its buffer was flushed.
    Unfinished,
}

const COPY_KINDS: &[&str] = &[
    "unknown",
    "host to device",
    "device to host",
    "host to array",
    "array to host",
    "array to array",
    "array to device",
    "device to array",
    "device to device",
    "host to host",
    "peer to peer",
];
const ACCESSES: &[&str] = &["unknown", "read", "write", "atomic", "prefetch"];
const CAUSES: &[&str] =
    &["unknown", "user", "coherence", "prefetch", "eviction", "access counters"];

fn label(labels: &[&'static str], index: u32) -> &'static str {
    labels.get(index as usize).unwrap_or(&labels[0])
}

/// Reads one field as a number. A whole struct is never read, because a newer CUPTI may put values
/// into its enums that they do not have here.
macro_rules! field {
    ($record:expr, $layout:ident.$field:ident as $number:ty) => {
        <$number>::from_ne_bytes(
            *$record.get(std::mem::offset_of!($layout, $field)..)?.first_chunk()?,
        )
    };
}

/// Returns from the caller for work that had not ended.
macro_rules! time {
    ($record:expr, $layout:ident) => {{
        let start = field!($record, $layout.start as u64);
        match field!($record, $layout.end as u64).checked_sub(start).filter(|_| start != 0) {
            Some(duration) => Interval { start: clock::since_1970(start), duration },
            None => return Some(Activity::Unfinished),
        }
    }};
}

macro_rules! copy {
    ($record:expr, $layout:ident, $kind:expr, $pageable:expr) => {
        Activity::Copy {
            time: time!($record, $layout),
            kind: $kind,
            device: field!($record, $layout.deviceId as u32),
            stream: field!($record, $layout.streamId as u32),
            correlation: field!($record, $layout.correlationId as u32),
            node: field!($record, $layout.graphNodeId as u64),
            bytes: field!($record, $layout.bytes as u64),
            pageable: $pageable,
        }
    };
}

fn kernel<'a>(record: &[u8], text: impl Fn(u64) -> &'a [u8]) -> Option<Activity<'a>> {
    macro_rules! sizes {
        ($($field:ident),*) => { [$(field!(record, Kernel.$field as u32)),*] };
    }
    let [static_shared, dynamic_shared, local] =
        sizes!(staticSharedMemory, dynamicSharedMemory, localMemoryPerThread);
    Some(Activity::Kernel {
        time: time!(record, Kernel),
        name: text(field!(record, Kernel.name as u64)),
        shape: Shape {
            kernel: 0,
            device: field!(record, Kernel.deviceId as u32),
            grid: sizes!(gridX, gridY, gridZ),
            block: sizes!(blockX, blockY, blockZ),
            cluster: sizes!(clusterX, clusterY, clusterZ),
            static_shared,
            dynamic_shared,
            registers: field!(record, Kernel.registersPerThread as u16).into(),
            local,
        },
        node: field!(record, Kernel.graphNodeId as u64),
        context: field!(record, Kernel.contextId as u32),
        stream: field!(record, Kernel.streamId as u32),
        correlation: field!(record, Kernel.correlationId as u32),
    })
}

fn unified_memory(record: &[u8]) -> Option<Activity<'static>> {
    let (address, value) =
        (field!(record, Counter.address as u64), field!(record, Counter.value as u64));
    let flags = field!(record, Counter.flags as u32);
    let direction = match field!(record, Counter.counterKind as u32) {
        CPU_FAULT => {
            let time = clock::since_1970(field!(record, Counter.start as u64));
            return Some(Activity::CpuFault { address, pc: value, time });
        }
        GPU_FAULT => {
            let (time, device) = (time!(record, Counter), field!(record, Counter.srcId as u32));
            let access = label(ACCESSES, flags);
            return Some(Activity::GpuFault { access, device, address, groups: value, time });
        }
        TO_DEVICE => "host to device",
        TO_HOST => "device to host",
        DEVICE_TO_DEVICE => "device to device",
        _ => return None,
    };
    let (cause, time) = (label(CAUSES, flags), time!(record, Counter));
    Some(Activity::Migration { direction, cause, address, bytes: value, time })
}

/// `record` starts at a record and may go on past it. `text` follows a pointer to a name.
pub fn decode<'a>(record: &[u8], text: impl Fn(u64) -> &'a [u8]) -> Option<Activity<'a>> {
    let direction = || Some(label(COPY_KINDS, field!(record, Memcpy.copyKind as u8).into()));
    Some(match field!(record, Api.kind as u32) {
        KERNEL => kernel(record, text)?,
        MEMCPY => {
            let sides =
                [field!(record, Memcpy.srcKind as u8), field!(record, Memcpy.dstKind as u8)];
            copy!(record, Memcpy, direction()?, sides.contains(&PAGEABLE))
        }
        PEER_MEMCPY => copy!(record, PeerMemcpy, direction()?, false),
        MEMSET => copy!(record, Memset, "memset", false),
        UNIFIED_MEMORY => unified_memory(record)?,
        kind @ (DRIVER_API | RUNTIME_API) => Activity::Api {
            time: time!(record, Api),
            runtime: kind == RUNTIME_API,
            id: field!(record, Api.cbid as u32),
            thread: field!(record, Api.threadId as u32),
            correlation: field!(record, Api.correlationId as u32),
        },
        _ => return None,
    })
}

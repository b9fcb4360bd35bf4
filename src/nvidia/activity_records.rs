//! The layouts of CUPTI's activity records.
//!
//! From 12.6 to 13.5 the records have only grown at their ends, so the offsets below hold for all.

use crate::journal::{Interval, Shape};

pub const MEMCPY: u32 = 1;
pub const MEMSET: u32 = 2;
pub const DRIVER_API: u32 = 4;
pub const RUNTIME_API: u32 = 5;
pub const KERNEL: u32 = 10;
pub const PEER_MEMCPY: u32 = 22;
pub const UNIFIED_MEMORY: u32 = 25;

const PAGEABLE: u8 = 1;

pub(super) const TO_DEVICE: u32 = 1;
pub(super) const TO_HOST: u32 = 2;
pub(super) const CPU_FAULT: u32 = 3;
pub(super) const GPU_FAULT: u32 = 4;
pub(super) const DEVICE_TO_DEVICE: u32 = 8;

/// Whether the offsets here are known to hold for a CUPTI API version.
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
        time: Interval,
    },
    Copy {
        kind: &'static str,
        device: u32,
        stream: u32,
        correlation: u32,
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

/// `record` starts at a record and may go on past it. `text` follows a pointer to a name.
pub fn decode<'a>(record: &[u8], text: impl Fn(u64) -> &'a [u8]) -> Option<Activity<'a>> {
    let u32_at = |offset: usize| Some(u32::from_ne_bytes(*record.get(offset..)?.first_chunk()?));
    let u64_at = |offset: usize| Some(u64::from_ne_bytes(*record.get(offset..)?.first_chunk()?));
    let triple = |offset| Some([u32_at(offset)?, u32_at(offset + 4)?, u32_at(offset + 8)?]);
    let kind = u32_at(0)?;
    let counter = u32_at(4)?;
    if (kind, counter) == (UNIFIED_MEMORY, CPU_FAULT) {
        return Some(Activity::CpuFault {
            address: u64_at(32)?,
            pc: u64_at(8)?,
            time: u64_at(16)?,
        });
    }
    let times = match kind {
        DRIVER_API | RUNTIME_API => 8,
        KERNEL | MEMCPY | PEER_MEMCPY | MEMSET | UNIFIED_MEMORY => 16,
        _ => return None,
    };
    let start = u64_at(times)?;
    let Some(duration) = u64_at(times + 8)?.checked_sub(start).filter(|_| start != 0) else {
        return Some(Activity::Unfinished);
    };
    let time = Interval { start, duration };
    Some(match kind {
        KERNEL => Activity::Kernel {
            name: text(u64_at(104)?),
            shape: Shape {
                kernel: 0,
                device: u32_at(40)?,
                grid: triple(52)?,
                block: triple(64)?,
                cluster: triple(176)?,
                static_shared: u32_at(76)?,
                dynamic_shared: u32_at(80)?,
                registers: u16::from_ne_bytes([record[6], record[7]]).into(),
                local: u32_at(84)?,
            },
            context: u32_at(44)?,
            stream: u32_at(48)?,
            correlation: u32_at(92)?,
            time,
        },
        MEMCPY | PEER_MEMCPY | MEMSET => Activity::Copy {
            kind: if kind == MEMSET { "memset" } else { label(COPY_KINDS, record[4].into()) },
            device: u32_at(32)?,
            stream: u32_at(40)?,
            correlation: u32_at(if kind == PEER_MEMCPY { 60 } else { 44 })?,
            bytes: u64_at(8)?,
            pageable: kind == MEMCPY && record[5..7].contains(&PAGEABLE),
            time,
        },
        UNIFIED_MEMORY if counter == GPU_FAULT => Activity::GpuFault {
            access: label(ACCESSES, u32_at(56)?),
            device: u32_at(40)?,
            address: u64_at(32)?,
            groups: u64_at(8)?,
            time,
        },
        UNIFIED_MEMORY => Activity::Migration {
            direction: match counter {
                TO_DEVICE => "host to device",
                TO_HOST => "device to host",
                DEVICE_TO_DEVICE => "device to device",
                _ => return None,
            },
            cause: label(CAUSES, u32_at(56)?),
            address: u64_at(32)?,
            bytes: u64_at(8)?,
            time,
        },
        _ => Activity::Api {
            runtime: kind == RUNTIME_API,
            id: counter,
            thread: u32_at(28)?,
            correlation: u32_at(32)?,
            time,
        },
    })
}

//! CUPTI's two collectors that count by instruction: PC sampling and SASS metrics.

use super::driver::{Context, Device};
use super::library::Cupti;
use super::{Error, Result, c_string, slice, text};
use crate::journal::{EXECUTED, InstructionCount, MEASURES};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_char;
use std::ptr::null;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Stall {
    reason: u32,
    samples: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct PcData {
    size: usize,
    cubin: u64,
    offset: u64,
    function_index: u32,
    padding: u32,
    function: usize,
    stall_count: usize,
    stalls: usize,
    correlation: u32,
}

#[derive(Default)]
#[repr(C)]
struct SamplingData {
    size: usize,
    room: usize,
    samples: u64,
    dropped: u64,
    filled: usize,
    remaining: usize,
    range: u64,
    pcs: usize,
    other_kernels: u64,
    hardware_full: u8,
}

/// A buffer that CUPTI fills with samples. Its parts point at each other, so it is never freed.
struct SampleBuffer(usize);

impl SampleBuffer {
    const ROOM: usize = 8192;

    fn new(reasons: usize) -> Self {
        let stalls = vec![Stall::default(); Self::ROOM * reasons].leak();
        let entry = |stalls: &mut [Stall]| PcData {
            size: size_of::<PcData>(),
            stalls: stalls.as_mut_ptr() as usize,
            ..PcData::default()
        };
        let pcs = stalls.chunks_mut(reasons).map(entry).collect::<Vec<_>>().leak();
        let data = SamplingData {
            size: size_of::<SamplingData>(),
            room: Self::ROOM,
            pcs: pcs.as_mut_ptr() as usize,
            ..SamplingData::default()
        };
        Self(Box::into_raw(Box::new(data)) as usize)
    }
}

/// Samples the program counter of each launch between `start` and `stop`.
pub struct Sampler {
    cupti: &'static Cupti,
    context: usize,
    reasons: HashMap<u32, String>,
    buffer: SampleBuffer,
}

impl Sampler {
    pub fn enable(cupti: &'static Cupti, context: Context, period: u32) -> Result<Self> {
        #[repr(C)]
        struct Setting {
            kind: u32,
            status: i32,
            value: [usize; 3],
        }
        const SERIALIZED: usize = 2;
        let (library, context) = (&cupti.cupti, context.0);
        // SAFETY: every list is as long as the count beside it, and a reason's name takes at most
        // 128 bytes. CUPTI keeps pointers only to memory that is never freed.
        unsafe {
            call!(library, cuptiPCSamplingEnable { context: usize = context })?;
            let mut count = 0_usize;
            call!(library, cuptiPCSamplingGetNumStallReasons {
                context: usize = context, count: *mut usize = &raw mut count
            })?;
            let mut indices = vec![0_u32; count];
            let mut names: Vec<[c_char; 128]> = vec![[0; 128]; count];
            let pointers: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
            call!(library, cuptiPCSamplingGetStallReasons {
                context: usize = context,
                count: usize = count,
                indices: *mut u32 = indices.as_mut_ptr(),
                names: *const *mut c_char = pointers.as_ptr(),
            })?;
            // Each reason has a `_not_issued` twin, which counts some of the same samples again.
            let stall = |(&index, name): (&u32, &[c_char; 128])| {
                let name = text(name.as_ptr());
                let reason = name.strip_prefix("smsp__pcsamp_warps_issue_stalled_")?;
                (!reason.ends_with("_not_issued")).then(|| (index, reason.to_owned()))
            };
            let reasons = indices.iter().zip(&names).filter_map(stall).collect();
            let buffer = SampleBuffer::new(count.max(1));
            let mut settings = [
                (1, [period as usize, 0, 0]),
                (2, [count, indices.leak().as_ptr() as usize, 0]),
                (5, [SERIALIZED, 0, 0]),
                (6, [1, 0, 0]), // started and stopped by us
                (7, [1, 0, 0]), // parsed output
                (8, [buffer.0, 0, 0]),
            ]
            .map(|(kind, value)| Setting { kind, status: 0, value });
            call!(library, cuptiPCSamplingSetConfigurationAttribute {
                context: usize = context,
                count: usize = settings.len(),
                settings: *mut Setting = settings.as_mut_ptr(),
            })?;
            let buffer = SampleBuffer::new(count.max(1));
            Ok(Self { cupti, context, reasons, buffer })
        }
    }

    pub fn start(&mut self) -> Result<()> {
        // SAFETY: sampling is enabled on the context.
        unsafe { call!(self.cupti.cupti, cuptiPCSamplingStart { context: usize = self.context }) }
            .map(drop)
    }

    pub fn stop(&mut self) -> Result<Vec<InstructionCount>> {
        let (mut counts, mut lost) = (Vec::new(), false);
        // SAFETY: CUPTI fills the buffer within the room that it was given.
        unsafe {
            call!(self.cupti.cupti, cuptiPCSamplingStop { context: usize = self.context })?;
            loop {
                call!(
                    self.cupti.cupti,
                    cuptiPCSamplingGetData {
                        context: usize = self.context,
                        data: usize = self.buffer.0
                    }
                )?;
                let data = &*(self.buffer.0 as *const SamplingData);
                lost |= data.hardware_full != 0;
                for pc in slice(data.pcs as *const PcData, data.filled.min(SampleBuffer::ROOM)) {
                    for stall in slice(pc.stalls as *const Stall, pc.stall_count) {
                        counts.extend(self.reasons.get(&stall.reason).map(|reason| {
                            InstructionCount {
                                function: Some(text(pc.function as *const c_char)),
                                offset: pc.offset,
                                kind: reason.clone(),
                                count: stall.samples.into(),
                            }
                        }));
                    }
                }
                if data.remaining == 0 && data.filled == 0 {
                    break;
                }
            }
        }
        match lost {
            true => {
                Err(Error::Other("the sample buffer overflowed: raise --sampling-interval".into()))
            }
            false => Ok(counts),
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: sampling is enabled on the context.
        let _ = unsafe {
            call!(self.cupti.cupti, cuptiPCSamplingDisable { context: usize = self.context })
        };
    }
}

const ENDED: &str = "CUPTI counts instructions only once in a process: until a context ends, or in \
                     one `measure` outside PyTorch";

/// The kind of count that each metric gives, by its ID.
type Kinds = HashMap<u64, String>;

/// By device, with a context of it. `None` once counting has ended: CUPTI takes a configuration only
/// once in a process, even if that is unset again.
static CONFIGURED: Mutex<Option<BTreeMap<u32, (Context, Kinds)>>> =
    Mutex::new(Some(BTreeMap::new()));

fn configured() -> MutexGuard<'static, Option<BTreeMap<u32, (Context, Kinds)>>> {
    CONFIGURED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts how often each instruction runs, by patching the kernels that are launched while it lives.
pub struct InstructionCounter {
    cupti: &'static Cupti,
    context: usize,
    kinds: Kinds,
}

impl InstructionCounter {
    pub fn enable(cupti: &'static Cupti, context: Context, device: Device) -> Result<Self> {
        let mut configured = configured();
        let kinds = match configured.as_mut().ok_or(Error::Other(ENDED.into()))?.entry(device.0) {
            Entry::Occupied(known) => known.get().1.clone(),
            Entry::Vacant(new) => new.insert((context, Self::configure(cupti, device)?)).1.clone(),
        };
        // SAFETY: the context is live.
        unsafe {
            call!(cupti.cupti, cuptiSassMetricsEnable { context: usize = context.0, lazy: u8 = 1 })
        }?;
        Ok(Self { cupti, context: context.0, kinds })
    }

    /// Ends counting in this process for good, if it has begun. CUPTI crashes at exit if a context was
    /// destroyed before this.
    pub fn end_all(cupti: &Cupti) {
        let ended = configured().take_if(|it| !it.is_empty());
        for (device, (context, _)) in ended.into_iter().flatten() {
            // SAFETY: the device has a configuration, and no counter lives.
            let _ = context.enter(|| unsafe {
                call!(cupti.cupti, cuptiSassMetricsUnsetConfig { device: u32 = device })
            });
        }
    }

    /// Fails after `end_all`.
    pub fn check() -> Result<()> {
        configured().as_ref().map(drop).ok_or(Error::Other(ENDED.into()))
    }

    fn configure(cupti: &Cupti, device: Device) -> Result<Kinds> {
        #[repr(C)]
        struct Config {
            metric: u64,
            /// 0 totals over the whole GPU.
            granularity: u8,
        }
        let chip = c_string(&cupti.chip(device)?);
        let find = |name: &str| {
            let name = c_string(&format!("smsp__sass_{name}"));
            // SAFETY: both names outlive the call.
            let found = unsafe {
                call!(cupti.cupti, cuptiSassMetricsGetProperties {
                    chip: *const c_char = chip.as_ptr(),
                    name: *const c_char = name.as_ptr(),
                    id: u64 = 0,
                    texts: [*const c_char; 2] = [null(); 2],
                })
            };
            found.map(|it| it.id)
        };
        let mut kinds = HashMap::from([(find("inst_executed")?, EXECUTED.to_owned())]);
        for (kind, names) in MEASURES {
            let known = names.iter().filter_map(|name| find(name).ok());
            kinds.extend(known.map(|id| (id, format!("{EXECUTED}.{kind}"))));
        }
        let mut configs: Vec<Config> =
            kinds.keys().map(|&metric| Config { metric, granularity: 0 }).collect();
        // SAFETY: the list is as long as its count, and outlives the call.
        unsafe {
            call!(cupti.cupti, cuptiSassMetricsSetConfig {
                count: usize = configs.len(),
                configs: *mut Config = configs.as_mut_ptr(),
                device: u32 = device.0,
            })?;
        }
        Ok(kinds)
    }

    /// The counts so far.
    pub fn take(&mut self) -> Result<Vec<InstructionCount>> {
        #[repr(C)]
        struct Data {
            size: usize,
            reserved: usize,
            cubin: u32,
            function_index: u32,
            function: *const c_char,
            offset: u32,
            /// A metric's ID and its value, for each instance.
            values: *mut [u64; 2],
        }
        // SAFETY: CUPTI says how many records and instances there are, and gets that much room.
        unsafe {
            let needed = call!(
                self.cupti.cupti,
                cuptiSassMetricsGetDataProperties {
                    context: usize = self.context,
                    records: usize = 0,
                    instances: usize = 0,
                }
            )?;
            if needed.records * needed.instances == 0 {
                return Ok(Vec::new());
            }
            let mut values = vec![[0_u64; 2]; needed.records * needed.instances];
            let record = |values: &mut [[u64; 2]]| Data {
                size: size_of::<Data>(),
                reserved: 0,
                cubin: 0,
                function_index: 0,
                function: null(),
                offset: 0,
                values: values.as_mut_ptr(),
            };
            let mut records: Vec<Data> = values.chunks_mut(needed.instances).map(record).collect();
            // The size that CUPTI expects of this struct leaves out its last field.
            let mut flush = [
                40,
                0,
                self.context,
                needed.records,
                needed.instances,
                records.as_mut_ptr() as usize,
            ];
            invoke!(self.cupti.cupti, cuptiSassMetricsFlushData(flush.as_mut_ptr()))?;
            let counted = |(record, values): (&Data, &[[u64; 2]])| {
                Some(InstructionCount {
                    kind: self.kinds.get(&values[0][0])?.clone(),
                    count: Some(values.iter().map(|value| value[1]).sum())
                        .filter(|&count| count > 0)?,
                    function: Some(text(record.function)),
                    offset: record.offset.into(),
                })
            };
            Ok(records.iter().zip(values.chunks(needed.instances)).filter_map(counted).collect())
        }
    }
}

impl Drop for InstructionCounter {
    fn drop(&mut self) {
        // SAFETY: the metrics are enabled on the context.
        let _ = unsafe {
            call!(
                self.cupti.cupti,
                cuptiSassMetricsDisable { context: usize = self.context, dropped: usize = 0 }
            )
        };
    }
}

//! NVML, the driver's management library: which processes use a GPU. Nothing here changes a setting.

use super::{Api, Result, Shared};
use std::time::SystemTime;

/// More processes than this on one GPU make a query fail.
const MOST_PROCESSES: usize = 256;

pub struct Nvml(Shared);

pub struct Gpu<'a> {
    library: &'a Shared,
    handle: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Process {
    pid: u32,
    memory: u64,
    instances: [u32; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Utilisation {
    pub pid: u32,
    time: u64,
    /// Of the time, in which the process had a kernel running.
    pub percent: u32,
    other_engines: [u32; 3],
}

impl Nvml {
    pub fn open() -> Result<Self> {
        let library = Shared::open("libnvidia-ml.so.1".as_ref(), Api::Nvml)?;
        // SAFETY: the function takes nothing.
        unsafe { invoke!(library, nvmlInit_v2()) }?;
        Ok(Self(library))
    }

    pub fn gpus(&self) -> impl Iterator<Item = Gpu<'_>> {
        let mut count = 0_u32;
        // SAFETY: the pointer is to a local.
        let _ = unsafe { invoke!(self.0, nvmlDeviceGetCount_v2(&raw mut count)) };
        (0..count).filter_map(|index| {
            let mut handle = 0_usize;
            // SAFETY: the pointer is to a local.
            unsafe { invoke!(self.0, nvmlDeviceGetHandleByIndex_v2(index, &raw mut handle)) }
                .ok()?;
            Some(Gpu { library: &self.0, handle })
        })
    }
}

impl Gpu<'_> {
    /// The IDs of the processes that have a CUDA context on it.
    pub fn processes(&self) -> Result<Vec<u32>> {
        let (mut list, mut count) = ([Process::default(); MOST_PROCESSES], MOST_PROCESSES as u32);
        // SAFETY: the list is as long as the count beside it.
        unsafe {
            invoke!(
                self.library,
                nvmlDeviceGetComputeRunningProcesses_v3(
                    self.handle,
                    &raw mut count,
                    list.as_mut_ptr()
                )
            )
        }?;
        Ok(list.iter().take(count as usize).map(|process| process.pid).collect())
    }

    pub fn utilisation(&self, since: SystemTime) -> Result<Vec<Utilisation>> {
        let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (mut list, mut count) =
            ([Utilisation::default(); MOST_PROCESSES], MOST_PROCESSES as u32);
        // SAFETY: the list is as long as the count beside it.
        unsafe {
            invoke!(
                self.library,
                nvmlDeviceGetProcessUtilization(
                    self.handle,
                    list.as_mut_ptr(),
                    &raw mut count,
                    since.as_micros() as u64
                )
            )
        }?;
        Ok(list.into_iter().take(count as usize).collect())
    }
}

//! CUPTI's hardware sampler, which writes one pass's counters at fixed intervals.

use super::clock::since_1970;
use super::driver::Device;
use super::library::{Cupti, release};
use super::{Error, Names, Result};
use crate::journal::Interval;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE;
use std::ffi::c_char;

/// Holds a GPU's counters. CUPTI ignores a second configuration, so another pass or interval takes
/// another sampler.
pub struct PmSampler {
    cupti: &'static Cupti,
    device: Device,
    object: usize,
    config: Vec<u8>,
}

impl PmSampler {
    pub fn enable(cupti: &'static Cupti, device: Device) -> Result<Self> {
        // SAFETY: the fields are plain numbers.
        let enabled = unsafe {
            call!(
                cupti.cupti,
                cuptiPmSamplingEnable { device: usize = device.0 as usize, object: usize = 0 }
            )
        };
        Ok(Self { cupti, device, object: enabled?.object, config: Vec::new() })
    }

    /// Turing and the A100 trigger only by the system clock, whose rate varies. The SMs' highest
    /// rate stands in for it, so samples come a little less often than asked. Each has its own times.
    fn trigger(&self, interval: u64) -> Result<(u32, u64)> {
        const BY_CYCLES: u32 = 0;
        const BY_TIME: u32 = 1;
        let chip = self.cupti.chip(self.device)?.to_uppercase();
        if !chip.starts_with("TU") && chip != "GA100" {
            return Ok((BY_TIME, interval));
        }
        let kilohertz = self.device.attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? as u64;
        Ok((BY_CYCLES, interval.saturating_mul(kilohertz) / 1_000_000))
    }

    /// `buffer` is the size of the hardware's buffer in host memory, and `interval` is in
    /// nanoseconds.
    pub fn configure(&mut self, config: &[u8], buffer: usize, interval: u64) -> Result<()> {
        let (trigger, interval) = self.trigger(interval)?;
        self.config = config.into();
        macro_rules! set {
            ($($last:tt)*) => {
                call!(self.cupti.cupti, cuptiPmSamplingSetConfig {
                    object: usize = self.object,
                    config_size: usize = self.config.len(),
                    config: *const u8 = self.config.as_ptr(),
                    buffer: usize = buffer,
                    interval: u64 = interval,
                    trigger: u32 = trigger,
                    $($last)*
                })
                .map(drop)
            };
        }
        // SAFETY: the config image stays in `self`.
        unsafe {
            if release(self.cupti.version) == (12, 6) { set!() } else { set!(overwrite: u32 = 0) }
        }
    }

    pub fn start(&mut self) -> Result<()> {
        // SAFETY: the object is live.
        unsafe { call!(self.cupti.cupti, cuptiPmSamplingStart { object: usize = self.object }) }
            .map(drop)
    }

    pub fn stop(&mut self) -> Result<()> {
        // SAFETY: the object is live.
        unsafe { call!(self.cupti.cupti, cuptiPmSamplingStop { object: usize = self.object }) }
            .map(drop)
    }

    /// The size of an image for this many samples. It also fixes what `clear` makes.
    pub fn image_size(&mut self, metrics: &[String], samples: u32) -> Result<usize> {
        let names = Names::new(metrics);
        // SAFETY: the names outlive the call.
        let needed = unsafe {
            call!(self.cupti.cupti, cuptiPmSamplingGetCounterDataSize {
                object: usize = self.object,
                names: *const *const c_char = names.pointers.as_ptr(),
                count: usize = metrics.len(),
                samples: u32 = samples,
                bytes: usize = 0,
            })
        };
        Ok(needed?.bytes)
    }

    pub fn clear(&mut self, image: &mut [u8]) -> Result<()> {
        // SAFETY: CUPTI is told the image's size.
        unsafe {
            call!(self.cupti.cupti, cuptiPmSamplingCounterDataImageInitialize {
                object: usize = self.object,
                bytes: usize = image.len(),
                image: *mut u8 = image.as_mut_ptr(),
            })
        }
        .map(drop)
    }

    /// Moves the samples so far into a cleared image, and returns the time of each. CUPTI throws
    /// away those that do not fit.
    pub fn decode(&mut self, image: &mut [u8]) -> Result<Vec<Interval>> {
        const OVERFLOW: i32 = 8;
        let library = &self.cupti.cupti;
        // SAFETY: CUPTI is told the image's size.
        unsafe {
            let decoded = call!(library, cuptiPmSamplingDecodeData {
                object: usize = self.object,
                image: *mut u8 = image.as_mut_ptr(),
                bytes: usize = image.len(),
                stopped_by: u32 = 0,
                overflow: u8 = 0,
            });
            if matches!(
                decoded.map(|it| it.overflow).or_else(|error| match error {
                    Error::Status { code: OVERFLOW, .. } => Ok(1),
                    error => Err(error),
                })?,
                1..
            ) {
                return Err(Error::Overflow);
            }
            let found = call!(library, cuptiPmSamplingGetCounterDataInfo {
                image: *const u8 = image.as_ptr(),
                bytes: usize = image.len(),
                capacity: usize = 0,
                begun: usize = 0,
                completed: usize = 0,
            })?;
            let time = |index: usize| {
                let sample = call!(library, cuptiPmSamplingCounterDataGetSampleInfo {
                    object: usize = self.object,
                    image: *const u8 = image.as_ptr(),
                    bytes: usize = image.len(),
                    index: usize = index,
                    start: u64 = 0,
                    finish: u64 = 0,
                })?;
                Ok(Interval::between(since_1970(sample.start), since_1970(sample.finish)))
            };
            (0..found.completed).map(time).collect()
        }
    }
}

impl Drop for PmSampler {
    fn drop(&mut self) {
        // SAFETY: the object is live.
        let _ = unsafe {
            call!(self.cupti.cupti, cuptiPmSamplingDisable { object: usize = self.object })
        };
    }
}

//! Joins and sums counter data, with NVIDIA's host library.

use super::Result;
use super::library::Cupti;
use std::ffi::c_char;

impl Cupti {
    pub fn start_host_library(&self) -> Result<()> {
        // SAFETY: the struct has no fields of its own.
        unsafe { call!(self.perf, NVPW_InitializeHost {}) }.map(drop)
    }
}

/// Builds an image with a single range, from ranges of other images.
pub struct Combiner<'a> {
    cupti: &'a Cupti,
    handle: usize,
    image: Vec<u8>,
}

impl<'a> Combiner<'a> {
    /// `prefix` names the counters that it can hold; `like` is any image from the same GPU.
    pub fn new(cupti: &'a Cupti, prefix: &[u8], like: &[u8]) -> Result<Self> {
        let limits = [1, 1, 64];
        let names = [c"0".as_ptr()];
        // SAFETY: the image has the size asked for, and stays in `self` while the combiner lives.
        unsafe {
            let needed = call!(cupti.perf, NVPW_CounterData_CalculateCounterDataImageCopySize {
                prefix: *const u8 = prefix.as_ptr(),
                prefix_size: usize = prefix.len(),
                limits: [u32; 3] = limits,
                like: *const u8 = like.as_ptr(),
                bytes: usize = 0,
            })?;
            let mut image = vec![0; needed.bytes];
            call!(cupti.perf, NVPW_CounterData_InitializeCounterDataImageCopy {
                prefix: *const u8 = prefix.as_ptr(),
                prefix_size: usize = prefix.len(),
                limits: [u32; 3] = limits,
                like: *const u8 = like.as_ptr(),
                image: *mut u8 = image.as_mut_ptr(),
            })?;
            let made = call!(cupti.perf, NVPW_CounterDataCombiner_Create {
                image: *mut u8 = image.as_mut_ptr(), combiner: usize = 0
            })?;
            let combiner = Self { cupti, handle: made.combiner, image };
            call!(cupti.perf, NVPW_CounterDataCombiner_CreateRange {
                combiner: usize = combiner.handle,
                count: usize = 1,
                names: *const *const c_char = names.as_ptr(),
                range: usize = 0,
            })?;
            Ok(combiner)
        }
    }

    /// Takes in another pass of the same launch. A counter that is already here keeps its value.
    pub fn join(&mut self, image: &[u8], range: usize) -> Result<()> {
        // SAFETY: the library reads only the source image.
        unsafe {
            call!(self.cupti.perf, NVPW_CounterDataCombiner_AccumulateIntoRange {
                combiner: usize = self.handle,
                to: usize = 0,
                own_weight: u32 = 1,
                image: *const u8 = image.as_ptr(),
                range: usize = range,
                weight: u32 = 1,
            })
        }
        .map(drop)
    }

    /// Adds another launch's counters to these.
    pub fn add(&mut self, image: &[u8], range: usize) -> Result<()> {
        // SAFETY: the library reads only the source image.
        unsafe {
            call!(self.cupti.perf, NVPW_CounterDataCombiner_SumIntoRange {
                combiner: usize = self.handle,
                to: usize = 0,
                image: *const u8 = image.as_ptr(),
                range: usize = range,
            })
        }
        .map(drop)
    }

    pub fn image(&self) -> &[u8] {
        &self.image
    }
}

impl Drop for Combiner<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live.
        let _ = unsafe {
            call!(
                self.cupti.perf,
                NVPW_CounterDataCombiner_Destroy { combiner: usize = self.handle }
            )
        };
    }
}

//! CUPTI's own host API, which schedules and evaluates whole metrics. It serves the libraries and
//! chips that the raw-counter API does not, and the hardware sampler.

use super::library::Cupti;
use super::{Names, Result, c_string, optional, slice, text};
use std::ffi::c_char;
use std::ptr::null;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum MetricKind {
    Counter,
    Ratio,
    Throughput,
}

pub const METRIC_KINDS: [MetricKind; 3] =
    [MetricKind::Counter, MetricKind::Ratio, MetricKind::Throughput];

/// Each has metrics of its own.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Profiler {
    Ranges,
    Sampler,
}

/// # Safety
/// `names` is null, or points to `count` C strings.
unsafe fn texts(names: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    unsafe { slice(names, count).iter().map(|&name| text(name)).collect() }
}

impl Cupti {
    pub fn metric_chips(&self) -> Result<Vec<String>> {
        // SAFETY: CUPTI returns a list of strings that it keeps.
        unsafe {
            let found = call!(self.cupti, cuptiProfilerHostGetSupportedChips {
                count: usize = 0, names: *const *const c_char = null()
            })?;
            Ok(texts(found.names, found.count))
        }
    }
}

pub struct MetricHost<'a> {
    cupti: &'a Cupti,
    handle: usize,
}

impl<'a> MetricHost<'a> {
    pub fn new(cupti: &'a Cupti, chip: &str, availability: &[u8]) -> Result<Self> {
        Self::of(Profiler::Ranges, cupti, chip, availability)
    }

    pub fn of(
        profiler: Profiler,
        cupti: &'a Cupti,
        chip: &str,
        availability: &[u8],
    ) -> Result<Self> {
        let chip = c_string(chip);
        // SAFETY: the pointers outlive the call.
        let made = unsafe {
            call!(cupti.cupti, cuptiProfilerHostInitialize {
                profiler: u32 = profiler as u32,
                chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = optional(availability),
                host: usize = 0,
            })
        }?;
        Ok(Self { cupti, handle: made.host })
    }

    pub fn names(&self, kind: MetricKind) -> Result<Vec<String>> {
        // SAFETY: the list lives as long as the host object.
        unsafe {
            let found = call!(self.cupti.cupti, cuptiProfilerHostGetBaseMetrics {
                host: usize = self.handle,
                kind: u32 = kind as u32,
                names: *const *const c_char = null(),
                count: usize = 0,
            })?;
            Ok(texts(found.names, found.count))
        }
    }

    /// A metric's description and unit. It takes a full name, and refuses an unknown one.
    pub fn properties(&self, metric: &str) -> Result<(String, String)> {
        let metric = c_string(metric);
        // SAFETY: the strings live as long as the host object.
        unsafe {
            let found = call!(self.cupti.cupti, cuptiProfilerHostGetMetricProperties {
                host: usize = self.handle,
                metric: *const c_char = metric.as_ptr(),
                description: *const c_char = null(),
                hardware: *const c_char = null(),
                unit: *const c_char = null(),
                kind: u32 = 0,
            })?;
            Ok((text(found.description), text(found.unit)))
        }
    }

    /// The config image for these metrics, and its number of passes.
    pub fn schedule(self, metrics: &[String]) -> Result<(Vec<u8>, usize)> {
        let (library, names) = (&self.cupti.cupti, Names::new(metrics));
        // SAFETY: the names outlive the calls, and the image has the size that CUPTI asked for.
        unsafe {
            call!(library, cuptiProfilerHostConfigAddMetrics {
                host: usize = self.handle,
                names: *const *const c_char = names.pointers.as_ptr(),
                count: usize = metrics.len(),
            })?;
            let needed = call!(
                library,
                cuptiProfilerHostGetConfigImageSize { host: usize = self.handle, bytes: usize = 0 }
            )?;
            let mut image = vec![0; needed.bytes];
            call!(library, cuptiProfilerHostGetConfigImage {
                host: usize = self.handle,
                bytes: usize = image.len(),
                image: *mut u8 = image.as_mut_ptr()
            })?;
            let found = call!(library, cuptiProfilerHostGetNumOfPasses {
                bytes: usize = image.len(), image: *mut u8 = image.as_mut_ptr(), passes: usize = 0
            })?;
            Ok((image, found.passes))
        }
    }

    pub fn evaluate(&self, metrics: &[String], image: &[u8], range: usize) -> Result<Vec<f64>> {
        let (names, mut values) = (Names::new(metrics), vec![f64::NAN; metrics.len()]);
        // SAFETY: there is one value for each name.
        unsafe {
            call!(self.cupti.cupti, cuptiProfilerHostEvaluateToGpuValues {
                host: usize = self.handle,
                image: *const u8 = image.as_ptr(),
                bytes: usize = image.len(),
                range: usize = range,
                names: *const *const c_char = names.pointers.as_ptr(),
                count: usize = metrics.len(),
                values: *mut f64 = values.as_mut_ptr(),
            })
        }?;
        Ok(values)
    }
}

impl Drop for MetricHost<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live.
        let _ = unsafe {
            call!(self.cupti.cupti, cuptiProfilerHostDeinitialize { host: usize = self.handle })
        };
    }
}

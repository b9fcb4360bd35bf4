//! NVIDIA's host library as a catalog of metrics, and as the evaluator of counter data images.

use super::library::Cupti;
use super::metric_host::MetricKind;
use super::{Result, c_string, optional, slice, text};
use std::collections::BTreeSet;
use std::ffi::c_char;
use std::ptr::{null, null_mut};

/// A full metric name, parsed.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MetricRequest {
    index: usize,
    kind: u8,
    rollup: u8,
    submetric: u16,
    end: [u8; 0],
}

impl MetricRequest {
    /// Its index among the throughputs, if it is one.
    pub fn throughput(self) -> Option<usize> {
        (self.kind == MetricKind::Throughput as u8).then_some(self.index)
    }
}

const REQUEST_SIZE: usize = std::mem::offset_of!(MetricRequest, end);

pub struct Evaluator<'a> {
    cupti: &'a Cupti,
    handle: usize,
    /// The evaluator lives in here.
    _scratch: Vec<u8>,
}

impl Cupti {
    /// The chips that the raw-counter API knows. Fails where the library predates that API.
    pub fn raw_counter_chips(&self) -> Result<Vec<String>> {
        // SAFETY: the library returns a static list of static strings.
        unsafe {
            self.start_host_library()?;
            let found = call!(self.perf, NVPW_RawCounterConfig_GetSupportedChipNames {
                names: *const *const c_char = null(),
                count: usize = 0,
            })?;
            Ok(slice(found.names, found.count).iter().map(|&name| text(name)).collect())
        }
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(cupti: &'a Cupti, chip: &str, availability: &[u8]) -> Result<Self> {
        let chip = c_string(chip);
        // SAFETY: the scratch buffer has the size asked for, and outlives the evaluator.
        unsafe {
            let needed = call!(cupti.perf, NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize {
                chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = optional(availability),
                bytes: usize = 0,
            })?;
            let mut scratch = vec![0; needed.bytes];
            let made = call!(cupti.perf, NVPW_CUDA_MetricsEvaluator_Initialize {
                scratch: *mut u8 = scratch.as_mut_ptr(),
                bytes: usize = scratch.len(),
                chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = optional(availability),
                image: *const u8 = null(),
                image_size: usize = 0,
                evaluator: usize = 0,
            })?;
            Ok(Self { cupti, handle: made.evaluator, _scratch: scratch })
        }
    }

    /// Base names, in the order of their indices.
    pub fn names(&self, kind: MetricKind) -> Result<Vec<String>> {
        // SAFETY: the names lie in one block that lives as long as the evaluator.
        unsafe {
            let found = call!(self.cupti.perf, NVPW_MetricsEvaluator_GetMetricNames {
                evaluator: usize = self.handle,
                kind: u8 = kind as u8,
                block: *const c_char = null(),
                starts: *const usize = null(),
                count: usize = 0,
            })?;
            Ok(slice(found.starts, found.count)
                .iter()
                .map(|&start| text(found.block.add(start)))
                .collect())
        }
    }

    pub fn request(&self, name: &str) -> Result<MetricRequest> {
        let (name, mut request) = (c_string(name), MetricRequest::default());
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self.cupti.perf, NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest {
                evaluator: usize = self.handle,
                name: *const c_char = name.as_ptr(),
                request: *mut MetricRequest = &raw mut request,
                request_size: usize = REQUEST_SIZE,
            })
        }?;
        Ok(request)
    }

    /// The raw counters that a metric is computed from: the required ones, and the optional ones.
    pub fn dependencies(&self, request: MetricRequest) -> Result<[Vec<String>; 2]> {
        let ask = |[required, optional]: [(*mut *const c_char, usize); 2]| {
            // SAFETY: each list is null, or has room for the count beside it.
            let found = unsafe {
                call!(self.cupti.perf, NVPW_MetricsEvaluator_GetMetricRawDependencies {
                    evaluator: usize = self.handle,
                    requests: *const MetricRequest = &raw const request,
                    count: usize = 1,
                    request_size: usize = REQUEST_SIZE,
                    stride: usize = size_of::<MetricRequest>(),
                    required: *mut *const c_char = required.0,
                    required_count: usize = required.1,
                    optional: *mut *const c_char = optional.0,
                    optional_count: usize = optional.1,
                })
            };
            found.map(|found| [found.required_count, found.optional_count])
        };
        let mut lists = ask([(null_mut(), 0); 2])?.map(|count| vec![null(); count]);
        ask(lists.each_mut().map(|list| (list.as_mut_ptr(), list.len())))?;
        // SAFETY: the library stored names that live as long as the evaluator.
        Ok(lists.map(|list| list.into_iter().map(|name| unsafe { text(name) }).collect()))
    }

    /// Each unit of a metric, with its exponent.
    pub fn units(&self, request: MetricRequest) -> Result<Vec<(String, i8)>> {
        #[derive(Clone, Copy, Default)]
        #[repr(C)]
        struct Factor {
            unit: u32,
            exponent: i8,
        }
        let mut factors = [Factor::default(); 8];
        // SAFETY: the list has room for the count beside it, and unit names are static.
        unsafe {
            let found = call!(self.cupti.perf, NVPW_MetricsEvaluator_GetMetricDimUnits {
                evaluator: usize = self.handle,
                request: *const MetricRequest = &raw const request,
                request_size: usize = REQUEST_SIZE,
                factors: *mut Factor = factors.as_mut_ptr(),
                count: usize = factors.len(),
                factor_size: usize = 5,
            })?;
            let name = |factor: &Factor| {
                let names = call!(self.cupti.perf, NVPW_MetricsEvaluator_DimUnitToString {
                    evaluator: usize = self.handle,
                    unit: u32 = factor.unit,
                    singular: *const c_char = null(),
                    plural: *const c_char = null(),
                })?;
                Ok((text(names.singular), factor.exponent))
            };
            factors.iter().take(found.count).map(name).collect()
        }
    }

    /// A throughput's description, and the indices of the counters and throughputs that it is the
    /// largest of.
    fn throughput(&self, index: usize) -> Result<(String, Vec<usize>, Vec<usize>)> {
        // SAFETY: what the library returns lives as long as the evaluator.
        unsafe {
            let found = call!(self.cupti.perf, NVPW_MetricsEvaluator_GetThroughputMetricProperties {
                evaluator: usize = self.handle,
                index: usize = index,
                description: *const c_char = null(),
                unit: u32 = 0,
                counter_count: usize = 0,
                counters: *const usize = null(),
                part_count: usize = 0,
                parts: *const usize = null(),
            })?;
            Ok((
                text(found.description),
                slice(found.counters, found.counter_count).into(),
                slice(found.parts, found.part_count).into(),
            ))
        }
    }

    /// The base names of all counters that the throughput with this index is the largest of.
    pub fn parts_of(&self, throughput: usize) -> Result<BTreeSet<String>> {
        let (counters, mut parts, mut waiting) =
            (self.names(MetricKind::Counter)?, BTreeSet::new(), vec![throughput]);
        while let Some(throughput) = waiting.pop() {
            let (_, own, nested) = self.throughput(throughput)?;
            parts.extend(own.iter().filter_map(|&index| counters.get(index).cloned()));
            waiting.extend(nested);
        }
        Ok(parts)
    }

    pub fn description(&self, kind: MetricKind, index: usize) -> Result<String> {
        // SAFETY: the description lives as long as the evaluator.
        unsafe {
            Ok(text(match kind {
                MetricKind::Throughput => return Ok(self.throughput(index)?.0),
                MetricKind::Counter => {
                    call!(self.cupti.perf, NVPW_MetricsEvaluator_GetCounterProperties {
                        evaluator: usize = self.handle,
                        index: usize = index,
                        description: *const c_char = null(),
                        unit: u32 = 0,
                    })?
                    .description
                }
                MetricKind::Ratio => {
                    call!(self.cupti.perf, NVPW_MetricsEvaluator_GetRatioMetricProperties {
                        evaluator: usize = self.handle,
                        index: usize = index,
                        description: *const c_char = null(),
                        unit: u64 = 0,
                    })?
                    .description
                }
            }))
        }
    }

    /// Takes the number of each unit on the GPU from an image recorded there.
    pub fn use_device_of(&mut self, image: &[u8]) -> Result<()> {
        // SAFETY: the library reads only the image.
        unsafe {
            call!(self.cupti.perf, NVPW_MetricsEvaluator_SetDeviceAttributes {
                evaluator: usize = self.handle,
                image: *const u8 = image.as_ptr(),
                bytes: usize = image.len(),
            })
        }
        .map(drop)
    }

    /// The library gives plausible numbers even for metrics whose counters the image lacks, so the
    /// caller must ask only for those that it holds.
    pub fn evaluate(
        &self,
        requests: &[MetricRequest],
        image: &[u8],
        range: usize,
    ) -> Result<Vec<f64>> {
        let mut values = vec![f64::NAN; requests.len()];
        // SAFETY: there is one value for each request.
        unsafe {
            call!(self.cupti.perf, NVPW_MetricsEvaluator_EvaluateToGpuValues {
                evaluator: usize = self.handle,
                requests: *const MetricRequest = requests.as_ptr(),
                count: usize = requests.len(),
                request_size: usize = REQUEST_SIZE,
                stride: usize = size_of::<MetricRequest>(),
                image: *const u8 = image.as_ptr(),
                bytes: usize = image.len(),
                range: usize = range,
                isolated: u8 = 1,
                values: *mut f64 = values.as_mut_ptr(),
            })
        }?;
        Ok(values)
    }
}

impl Drop for Evaluator<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live.
        let _ = unsafe {
            call!(self.cupti.perf, NVPW_MetricsEvaluator_Destroy { evaluator: usize = self.handle })
        };
    }
}

//! NVIDIA's host library as the judge of which raw counters fit in a pass, and the maker of the
//! images that configure the GPU.

use super::library::Cupti;
use super::{Names, Result, c_string, optional, text};
use std::ffi::c_char;
use std::ptr::{null, null_mut};

/// Lets the library choose where a counter is counted.
pub const ANY_DOMAIN: u32 = 0;

/// A raw counter, and the domain of the hardware that counts it.
pub type Placement<'a> = (&'a str, u32);

#[repr(C)]
struct Request {
    reserved: usize,
    name: *const c_char,
    domain: u32,
    /// Without each unit's own value, throughputs come out wrong.
    keep_instances: u8,
    end: [u8; 0],
}

const REQUEST_SIZE: usize = std::mem::offset_of!(Request, end);

fn requests(counters: &[Placement]) -> (Names, Vec<Request>) {
    let names = Names::new(counters.iter().map(|(name, _)| name));
    let request = |(&name, &(_, domain)): (&_, &Placement)| Request {
        reserved: 0,
        name,
        domain,
        keep_instances: 1,
        end: [],
    };
    let list = names.pointers.iter().zip(counters).map(request).collect();
    (names, list)
}

/// Asks for a size with a null buffer, and then for the bytes.
fn fetch(ask: impl Fn(usize, *mut u8) -> Result<usize>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; ask(0, null_mut())?];
    ask(bytes.len(), bytes.as_mut_ptr())?;
    Ok(bytes)
}

#[derive(Clone, Copy)]
pub struct Chip<'a> {
    pub cupti: &'a Cupti,
    pub name: &'a str,
    /// Empty for every counter that the chip has.
    pub availability: &'a [u8],
}

/// A schedule in the making. Counters are added to its open group of passes.
pub struct Config<'a> {
    cupti: &'a Cupti,
    handle: usize,
    domains: Vec<u32>,
}

impl<'a> Chip<'a> {
    /// A config with an open group.
    pub fn config(self) -> Result<Config<'a>> {
        const PROFILER: u32 = 1;
        let (cupti, chip) = (self.cupti, c_string(self.name));
        // SAFETY: the list of domains has room for the count beside it.
        unsafe {
            let made = call!(cupti.perf, NVPW_CUDA_RawCounterConfig_Create {
                chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = optional(self.availability),
                activity: u32 = PROFILER,
                config: usize = 0,
            })?;
            let mut config = Config { cupti, handle: made.config, domains: vec![0; 256] };
            let found = call!(cupti.perf, NVPW_RawCounterConfig_GetAllAvailableRawCounterDomains {
                config: usize = config.handle,
                count: usize = config.domains.len(),
                domains: *mut u32 = config.domains.as_mut_ptr(),
            })?;
            config.domains.truncate(found.count);
            config.begin_group()?;
            Ok(config)
        }
    }

    /// How many passes the library makes of these counters.
    pub fn passes(self, counters: &[Placement]) -> Result<usize> {
        let mut config = self.config()?;
        config.add(counters)?;
        config.end_group()
    }

    /// The part of a data image that says which counters it holds.
    pub fn prefix(self, counters: &[Placement]) -> Result<Vec<u8>> {
        let (library, chip) = (&self.cupti.perf, c_string(self.name));
        let (_names, list) = requests(counters);
        // SAFETY: the requests outlive the calls, and the buffer has the size that was asked for.
        unsafe {
            let builder = call!(library, NVPW_CUDA_CounterDataBuilder_Create {
                chip: *const c_char = chip.as_ptr(),
                availability: *const u8 = optional(self.availability),
                builder: usize = 0,
            })?
            .builder;
            let added = call!(library, NVPW_CounterDataBuilder_AddRawCounters {
                builder: usize = builder,
                request_size: usize = REQUEST_SIZE,
                count: usize = list.len(),
                requests: *const Request = list.as_ptr(),
            });
            let prefix = added.and_then(|_| {
                fetch(|room, buffer| {
                    call!(library, NVPW_CounterDataBuilder_GetCounterDataPrefix {
                        builder: usize = builder,
                        room: usize = room,
                        buffer: *mut u8 = buffer,
                        bytes: usize = 0,
                    })
                    .map(|got| got.bytes)
                })
            });
            call!(library, NVPW_CounterDataBuilder_Destroy { builder: usize = builder })?;
            prefix
        }
    }

    /// The counters that a config image collects in the pass with this index.
    pub fn counters_in(self, image: &[u8], pass: usize) -> Result<Vec<String>> {
        let ask = |names: *mut *const c_char, count: usize| {
            // SAFETY: the list is null, or has room for the count beside it.
            unsafe {
                call!(self.cupti.perf, NVPW_Config_GetRawCounters {
                    image: *const u8 = image.as_ptr(),
                    bytes: usize = image.len(),
                    pass: usize = pass,
                    names: *mut *const c_char = names,
                    count: usize = count,
                })
            }
        };
        let mut names = vec![null(); ask(null_mut(), 0)?.count];
        ask(names.as_mut_ptr(), names.len())?;
        // SAFETY: the names lie in the image or in the library.
        Ok(names.into_iter().map(|name| unsafe { text(name) }).collect())
    }
}

impl Config<'_> {
    pub fn begin_group(&mut self) -> Result<()> {
        // SAFETY: the list is as long as the count beside it.
        unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_BeginPassGroup {
                config: usize = self.handle,
                count: usize = self.domains.len(),
                domains: *const u32 = self.domains.as_ptr(),
            })
        }
        .map(drop)
    }

    /// Returns the number of passes in all groups so far.
    pub fn end_group(&mut self) -> Result<usize> {
        // SAFETY: the list is as long as the count beside it.
        unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_EndPassGroup {
                config: usize = self.handle,
                count: usize = self.domains.len(),
                domains: *const u32 = self.domains.as_ptr(),
            })?;
            Ok(call!(
                self.cupti.perf,
                NVPW_RawCounterConfig_GetNumPasses {
                    config: usize = self.handle,
                    passes: usize = 0
                }
            )?
            .passes)
        }
    }

    /// The library reorders what it gets in one call, so counters with a chosen domain go singly.
    pub fn add(&mut self, counters: &[Placement]) -> Result<()> {
        counters
            .chunk_by(|a, b| a.1 == ANY_DOMAIN && b.1 == ANY_DOMAIN)
            .try_for_each(|some| self.add_at_once(some))
    }

    fn add_at_once(&mut self, counters: &[Placement]) -> Result<()> {
        let (_names, list) = requests(counters);
        // SAFETY: the requests outlive the call.
        unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_AddRawCounters {
                config: usize = self.handle,
                request_size: usize = REQUEST_SIZE,
                count: usize = list.len(),
                requests: *const Request = list.as_ptr(),
            })
        }
        .map(drop)
    }

    /// Whether adding these would need no further pass. It takes a thirtieth of the time of
    /// building a config, and is now and then too hopeful, so finished passes are checked with
    /// `Chip::passes`.
    pub fn has_room(&self, counters: &[Placement]) -> bool {
        let (_names, list) = requests(counters);
        // SAFETY: the requests outlive the call.
        let answer = unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_AreRawCountersSchedulable {
                config: usize = self.handle,
                request_size: usize = REQUEST_SIZE,
                count: usize = list.len(),
                requests: *const Request = list.as_ptr(),
                no_new_pass: u8 = 1,
                fits: u8 = 0,
            })
        };
        answer.is_ok_and(|answer| answer.fits != 0)
    }

    /// The domains that can count a counter: single ones first, then groups that work together.
    pub fn domains_of(&self, counter: &str) -> Result<Vec<u32>> {
        let (name, [mut single, mut groups]) = (c_string(counter), [[0_u32; 32]; 2]);
        // SAFETY: each list has room for the count beside it.
        let found = unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_GetRawCounterProperties {
                config: usize = self.handle,
                name: *const c_char = name.as_ptr(),
                single_count: usize = single.len(),
                single: *mut u32 = single.as_mut_ptr(),
                group_count: usize = groups.len(),
                groups: *mut u32 = groups.as_mut_ptr(),
            })
        }?;
        Ok(single
            .into_iter()
            .take(found.single_count)
            .chain(groups.into_iter().take(found.group_count))
            .collect())
    }

    pub fn domain_name(&self, domain: u32) -> Result<String> {
        // SAFETY: the name is static.
        unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_RawCounterDomainToString {
                domain: u32 = domain, name: *const c_char = null()
            })
            .map(|found| text(found.name))
        }
    }

    /// The config image of the groups that have been ended.
    pub fn image(&mut self) -> Result<Vec<u8>> {
        // SAFETY: the buffer is null, or has the size that was asked for.
        unsafe {
            call!(
                self.cupti.perf,
                NVPW_RawCounterConfig_GenerateConfigImage { config: usize = self.handle }
            )?;
            fetch(|room, buffer| {
                call!(self.cupti.perf, NVPW_RawCounterConfig_GetConfigImage {
                    config: usize = self.handle,
                    room: usize = room,
                    buffer: *mut u8 = buffer,
                    bytes: usize = 0,
                })
                .map(|got| got.bytes)
            })
        }
    }
}

impl Drop for Config<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live.
        let _ = unsafe {
            call!(self.cupti.perf, NVPW_RawCounterConfig_Destroy { config: usize = self.handle })
        };
    }
}

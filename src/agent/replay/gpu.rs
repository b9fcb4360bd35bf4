//! A real context as a machine that window replay can drive.

use super::range::{self, Queued};
use super::shadows::{HostState, Shadows};
use super::snapshot::{Snapshot, Store};
use super::window::Machine;
use crate::agent::link::Link;
use crate::agent::state::kernels::Kernel;
use crate::agent::state::memory::Memory;
use crate::journal::Stage;
use crate::nvidia::driver::{self, Buffer, Context};
use crate::nvidia::launch::Launch;
use crate::nvidia::tools::{Array, Digest, Tools};
use crate::nvidia::transfers::Transfer;
use crate::nvidia::{Error, Result, Span};
use std::sync::Arc;

pub enum Work {
    Launch(Arc<Kernel>, Launch, HostState),
    Transfer(Transfer),
    /// Everything in a range, with its own streams.
    Range(Vec<Queued>),
}

impl Work {
    /// The host memory that keeping it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Launch(_, launch, host) => launch.arguments.len() + host.bytes(),
            Self::Transfer(Transfer::Upload { bytes, .. }) => bytes.len(),
            Self::Transfer(_) | Self::Range(_) => 0,
        }
    }
}

/// Every method needs its context current.
pub struct Gpu {
    link: &'static Link,
    tools: Tools,
    pub device: u32,
    host_limit: u64,
    slabs: Vec<Buffer>,
    /// A linear copy of each array, which stands for it in the snapshot.
    mirrors: Vec<(Array, Buffer)>,
    pub shadows: Shadows,
}

impl Gpu {
    pub fn new(link: &'static Link, host_limit: u64) -> Result<Self> {
        let mut tools = link.timed("load the agent's kernels", Tools::load)?;
        tools.prepare_eviction()?;
        let device = driver::current_device()?.0;
        Ok(Self {
            link,
            tools,
            device,
            host_limit,
            slabs: Vec::new(),
            mirrors: Vec::new(),
            shadows: Shadows::default(),
        })
    }

    pub fn stream(&self) -> driver::Stream {
        self.tools.stream()
    }

    /// The regions that stand for these arrays.
    pub fn mirror(&mut self, arrays: &[Array]) -> Result<Vec<Span>> {
        self.mirrors.retain(|(array, _)| arrays.contains(array));
        for array in arrays {
            if !self.mirrors.iter().any(|(known, _)| known == array) {
                self.mirrors.push((*array, Buffer::on_device(array.bytes())?));
            }
        }
        Ok(self.mirrors.iter().map(|(_, mirror)| mirror.span()).collect())
    }

    fn copy_mirrors(&self, touched: impl Iterator<Item = Span> + Clone, back: bool) -> Result<()> {
        for (array, buffer) in &self.mirrors {
            let mirror = buffer.span();
            if touched.clone().any(|span| (mirror.address..mirror.end()).contains(&span.address)) {
                self.tools.mirror(array, mirror.address, back)?;
            }
        }
        Ok(())
    }

    /// Free device memory, less what is left for the program's own needs.
    fn spare_on_device() -> Result<u64> {
        let (free, total) = driver::memory_info()?;
        Ok(free.saturating_sub((total / 16).max(512 << 20)))
    }

    fn spare_on_host(&self) -> u64 {
        self.host_limit.saturating_sub(
            self.slabs.iter().filter(|slab| slab.is_on_host()).map(|slab| slab.span().bytes).sum(),
        )
    }
}

impl Store for Gpu {
    const BLOCK: u64 = 1 << 20;

    fn digest(&mut self, spans: &[Span], watched: &[Span]) -> Result<Vec<Digest>> {
        self.copy_mirrors(spans.iter().copied(), false)?;
        self.link.timed("compare memory", || self.tools.digest(spans, watched))
    }

    fn copy(&mut self, copies: &[(Span, Option<u64>)]) -> Result<()> {
        self.link.timed("save and restore memory", || self.tools.copy(copies))?;
        self.copy_mirrors(copies.iter().map(|&(to, _)| to), true)
    }

    fn spare(&mut self) -> Result<u64> {
        Ok(Self::spare_on_device()? + self.spare_on_host())
    }

    fn reserve(&mut self, bytes: u64) -> Result<Span> {
        let slab = self.link.timed("allocate the snapshot", || {
            let spare = Self::spare_on_device()? / Self::BLOCK * Self::BLOCK;
            if spare > 0
                && let Ok(slab) = Buffer::on_device(bytes.min(spare))
            {
                return Ok(slab);
            }
            if self.spare_on_host() < Self::BLOCK {
                return Err(Error::Other(
                    "the snapshot has reached --snapshot-host-limit; --replay-mode application \
                     needs none"
                        .into(),
                ));
            }
            self.link.note(
                "the snapshot did not fit on the device, so part of it was kept in host memory"
                    .into(),
            );
            Buffer::large_on_host(bytes.min(self.spare_on_host()))
        })?;
        let span = slab.span();
        self.slabs.push(slab);
        Ok(span)
    }

    fn progress(&mut self, done: u64, total: u64) {
        self.link.stage(if done < total {
            Stage::Saving { done, total }
        } else {
            Stage::Preparing
        });
    }

    fn release(&mut self, slab: Span) {
        self.slabs.retain(|buffer| buffer.span() != slab);
    }
}

impl Machine for Gpu {
    type Work = Work;

    fn run(&mut self, work: &Work) -> Result<()> {
        self.link.timed("replay launches", || match work {
            Work::Transfer(transfer) => self.tools.queue(transfer),
            Work::Range(queued) => range::run(queued),
            Work::Launch(_, launch, host) => {
                self.tools.launch(launch, &self.shadows.stage(host, &launch.arguments)?)
            }
        })
    }

    fn evict(&mut self) -> Result<()> {
        self.link.timed("empty the cache", || self.tools.evict())
    }

    fn drain(&mut self) -> Result<()> {
        driver::synchronize()
    }

    fn redirect(&mut self, to_copies: bool) -> Result<()> {
        self.shadows.redirect(&self.tools, to_copies)
    }
}

/// Adds to a snapshot whatever memory it does not cover yet, or with `anew` starts it. Returns
/// `false` if that memory has pointers to mapped host memory that cannot be redirected.
pub fn cover(
    gpu: &mut Gpu,
    snapshot: &mut Snapshot,
    memory: &mut Memory,
    context: Context,
    anew: bool,
) -> Result<bool> {
    let regions = match memory.take_added(context, gpu.device).filter(|_| !anew) {
        Some(added) if added.is_empty() => return Ok(true),
        Some(added) => added,
        None => {
            [memory.regions(context, gpu.device), gpu.mirror(&memory.arrays(context))?].concat()
        }
    };
    if anew {
        snapshot.begin::<Gpu>(&regions);
        gpu.shadows = Shadows::default();
    }
    let pointing = snapshot.cover(gpu, &regions, &memory.mapped_spans())?;
    gpu.shadows.find_stored(&gpu.tools, &pointing, memory)
}

//! A real context as a machine that window replay can drive.

use super::link::Link;
use super::memory::Memory;
use super::shadows::{HostState, Shadows};
use super::snapshot::Store;
use super::window::Machine;
use crate::nvidia::driver::{self, Buffer, Function};
use crate::nvidia::launch::{Launch, Transfer};
use crate::nvidia::tools::{Array, Digest, Tools};
use crate::nvidia::{Error, Result, Span};

pub enum Work {
    Launch(Function, Launch, HostState),
    Transfer(Transfer),
}

impl Work {
    /// The host memory that keeping it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Launch(_, launch, host) => launch.arguments.len() + host.bytes(),
            Self::Transfer(Transfer::Upload { bytes, .. }) => bytes.len(),
            Self::Transfer(_) => 0,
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

    /// The regions that stand for these arrays.
    pub fn mirror(&mut self, arrays: &[Array]) -> Result<Vec<Span>> {
        self.mirrors.retain(|(array, _)| arrays.contains(array));
        for array in arrays {
            if !self.mirrors.iter().any(|(known, _)| known == array) {
                self.mirrors.push((*array, Buffer::on_device(array.bytes())?));
            }
        }
        Ok(self.mirrors.iter().map(|(_, mirror)| mirror.span).collect())
    }

    fn copy_mirrors(&self, touched: impl Iterator<Item = Span> + Clone, back: bool) -> Result<()> {
        for (array, Buffer { span: mirror, .. }) in &self.mirrors {
            if touched.clone().any(|span| (mirror.address..mirror.end()).contains(&span.address)) {
                self.tools.mirror(array, mirror.address, back)?;
            }
        }
        Ok(())
    }

    /// Free device memory, less what is left for the program's own needs.
    fn device_room() -> Result<u64> {
        let (free, total) = driver::memory_info()?;
        Ok(free.saturating_sub((total / 16).max(512 << 20)))
    }

    fn host_room(&self) -> u64 {
        self.host_limit.saturating_sub(
            self.slabs.iter().filter(|slab| slab.on_host).map(|slab| slab.span.bytes).sum(),
        )
    }

    /// Notes the pointers to mapped memory in these blocks. Returns `false` if they are too many.
    pub fn find_host_pointers(&mut self, blocks: &[Span], memory: &Memory) -> Result<bool> {
        self.shadows.find_stored(&self.tools, blocks, memory)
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

    fn room(&mut self) -> Result<u64> {
        Ok(Self::device_room()? + self.host_room())
    }

    fn reserve(&mut self, bytes: u64) -> Result<Span> {
        let slab = self.link.timed("allocate the snapshot", || {
            let spare = Self::device_room()? / Self::BLOCK * Self::BLOCK;
            if spare > 0 && let Ok(slab) = Buffer::on_device(bytes.min(spare)) {
                return Ok(slab);
            }
            if self.host_room() < Self::BLOCK {
                return Err(Error::Other("the snapshot has reached --snapshot-host-limit; --replay-mode application needs none".into()));
            }
            self.link.note("the snapshot did not fit on the device, so part of it was kept in host memory".into());
            Buffer::on_host(bytes.min(self.host_room()))
        })?;
        let span = slab.span;
        self.slabs.push(slab);
        Ok(span)
    }

    fn release(&mut self, slab: Span) {
        self.slabs.retain(|buffer| buffer.span != slab);
    }
}

impl Machine for Gpu {
    type Work = Work;

    fn run(&mut self, work: &Work) -> Result<()> {
        self.link.timed("replay launches", || match work {
            Work::Transfer(transfer) => self.tools.transfer(transfer),
            Work::Launch(_, launch, host) => {
                self.tools.launch(launch, &self.shadows.stage(host, &launch.arguments)?)
            }
        })
    }

    fn evict(&mut self) -> Result<()> {
        self.link.timed("empty the cache", || self.tools.evict())
    }

    fn redirect(&mut self, to_copies: bool) -> Result<()> {
        self.shadows.redirect(&self.tools, to_copies)
    }

    fn fault(&mut self) -> Option<Error> {
        driver::synchronize().err()
    }
}

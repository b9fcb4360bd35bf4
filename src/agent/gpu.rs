//! A real context as a machine that window replay can drive.

use super::link::Link;
use super::memory::Memory;
use super::snapshot::Store;
use super::window::Machine;
use crate::nvidia::driver::{self, Buffer, Function};
use crate::nvidia::launch::{Launch, Mapped, Transfer};
use crate::nvidia::tools::{self, Array, Digest, Tools};
use crate::nvidia::{Error, Result, Span};

const PAGE: u64 = 4096;

pub enum Work {
    Launch(Function, Launch, Vec<HostCopy>),
    Transfer(Transfer),
}

/// Mapped host memory as a launch found it, and the arguments that point into it.
///
/// The host may write such memory at any time, so a replay never touches it: the arguments are
/// pointed at a private copy instead.
pub struct HostCopy {
    address: u64,
    bytes: Vec<u8>,
    pointers: Vec<usize>,
}

impl Work {
    /// `None` if the kernel could reach mapped memory other than through its arguments.
    pub fn launch(function: Function, launch: Launch, memory: &Memory) -> Option<Self> {
        let mut copies: Vec<HostCopy> = Vec::new();
        for (offset, mapped) in memory.host_pointers(&launch.arguments, 1) {
            let address = mapped.span.address;
            match copies.iter_mut().find(|copy| copy.address == address) {
                Some(copy) => copy.pointers.push(offset),
                None => copies.push(HostCopy {
                    address,
                    bytes: Mapped::read(mapped),
                    pointers: vec![offset],
                }),
            }
        }
        let plain = copies.iter().all(|copy| memory.host_pointers(&copy.bytes, 8).is_empty());
        plain.then_some(Self::Launch(function, launch, copies))
    }

    /// The host memory that keeping it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Launch(_, launch, copies) => {
                launch.arguments.len() + copies.iter().map(|copy| copy.bytes.len()).sum::<usize>()
            }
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
    shadow: Option<Buffer>,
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
            shadow: None,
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

    /// The launch's arguments, pointed at fresh copies of the mapped memory that it used.
    fn shadowed(&mut self, launch: &Launch, copies: &[HostCopy]) -> Result<Vec<u8>> {
        let room = |copy: &HostCopy| (copy.bytes.len() as u64 + 2 * PAGE) / PAGE * PAGE;
        let shadow = tools::grown(
            &mut self.shadow,
            copies.iter().map(room).sum::<u64>() as usize,
            Buffer::on_host,
        )?;
        let (mut arguments, mut page) = (launch.arguments.clone(), 0);
        for copy in copies {
            let offset = page + copy.address % PAGE;
            shadow.bytes()[offset as usize..][..copy.bytes.len()].copy_from_slice(&copy.bytes);
            for &pointer in &copy.pointers {
                if let Some(word) = arguments[pointer..].first_chunk_mut::<8>() {
                    *word =
                        (u64::from_ne_bytes(*word) - copy.address + shadow.span.address + offset)
                            .to_ne_bytes();
                }
            }
            page += room(copy);
        }
        Ok(arguments)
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
            Work::Launch(_, launch, copies) if copies.is_empty() => {
                self.tools.launch(launch, &launch.arguments)
            }
            Work::Launch(_, launch, copies) => {
                let arguments = self.shadowed(launch, copies)?;
                self.tools.launch(launch, &arguments)
            }
        })
    }

    fn evict(&mut self) -> Result<()> {
        self.link.timed("empty the cache", || self.tools.evict())
    }

    fn fault(&mut self) -> Option<Error> {
        driver::synchronize().err()
    }
}

//! The agent's own work on the GPU: its stream, and the kernels in `tools.cu`.

use super::driver::{self, Buffer, Handle, Stream, cu};
use super::graph::{Copy3d, Side};
use super::launch::{Geometry, Launch};
use super::transfers::Transfer;
use super::{Result, Span};
use cudarc::driver::sys::{CUDA_MEMCPY2D, CUdevice_attribute, CUmemorytype};

const PTX: &str = concat!(include_str!("tools.ptx"), "\0");
const THREADS: u32 = 512;
/// The bytes in a line of the L2 cache.
const LINE: u64 = 128;
/// The bytes of each line that a fast copy takes.
const WORD: u64 = 4;
/// Small copies go to one place, which is all that they leave dirty.
const SMALL_COPIES: u64 = 4;

/// What `Tools::digest` learns about a span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub hash: u64,
    pub zero: bool,
    pub points_to_host: bool,
}

/// Belongs to the context that was current at `load`, which every method needs current.
pub struct Tools {
    stream: Stream,
    digest: Handle,
    copy: Handle,
    table: Option<Buffer>,
    watched: Option<Buffer>,
    eviction: Option<(Buffer, u64)>,
}

/// The buffer in `slot`, replaced by a larger one if it is too small.
fn grown(
    slot: &mut Option<Buffer>,
    bytes: usize,
    allocate: fn(u64) -> Result<Buffer>,
) -> Result<&mut Buffer> {
    let kept = slot.take().filter(|buffer| buffer.span().bytes >= bytes as u64);
    let buffer =
        kept.map_or_else(|| allocate(bytes.max(1 << 16).next_power_of_two() as u64), Ok)?;
    Ok(slot.insert(buffer))
}

fn to_bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}

impl Tools {
    pub fn load() -> Result<Self> {
        let mut module = 0_usize;
        // SAFETY: the PTX ends with a NUL.
        unsafe { cu!(cuModuleLoadData(&raw mut module, PTX.as_ptr())) }?;
        let function = |name: &std::ffi::CStr| {
            let mut handle = 0_usize;
            // SAFETY: the module was just loaded.
            unsafe { cu!(cuModuleGetFunction(&raw mut handle, module, name.as_ptr())) }
                .map(|()| Handle(handle))
        };
        Ok(Self {
            stream: Stream::create()?,
            digest: function(c"gpucount_digest")?,
            copy: function(c"gpucount_copy")?,
            table: None,
            watched: None,
            eviction: None,
        })
    }

    fn run(&self, handle: Handle, blocks: u64, words: &[u64]) -> Result<()> {
        let launch = Launch {
            handle,
            geometry: Geometry { grid: [blocks as u32, 1, 1], block: [THREADS, 1, 1], shared: 0 },
            attributes: Vec::new(),
            arguments: to_bytes(words.iter().copied()),
            offsets: None,
        };
        self.launch(&launch, &launch.arguments)
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// Runs a recorded launch to its end.
    pub fn launch(&self, launch: &Launch, arguments: &[u8]) -> Result<()> {
        launch.issue(arguments, self.stream)?;
        self.stream.synchronize()
    }

    pub fn transfer(&self, transfer: &Transfer) -> Result<()> {
        transfer.issue(self.stream)?;
        self.stream.synchronize()
    }

    /// Queues a copy or memset, which the next launch follows.
    pub fn queue(&self, transfer: &Transfer) -> Result<()> {
        transfer.issue(self.stream)
    }

    pub fn read(&self, span: Span) -> Result<Vec<u8>> {
        let mut bytes = vec![0_u8; span.bytes as usize];
        // SAFETY: the buffer has room, and outlives the copy.
        unsafe {
            cu!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), span.address, span.bytes, self.stream.0))
        }?;
        self.stream.synchronize().map(|()| bytes)
    }

    fn fill_table(&mut self, entries: impl Iterator<Item = (Span, u64)>) -> Result<u64> {
        let bytes =
            to_bytes(entries.flat_map(|(span, first)| [span.address, span.bytes, first, 0]));
        let table = grown(&mut self.table, bytes.len(), Buffer::on_host)?;
        table.bytes()[..bytes.len()].copy_from_slice(&bytes);
        Ok(table.span().address)
    }

    /// `watched` is sorted.
    pub fn digest(&mut self, spans: &[Span], watched: &[Span]) -> Result<Vec<Digest>> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let mut watch = [0, 0, 1, 0];
        if let (Some(first), Some(last)) = (watched.first(), watched.last()) {
            let bytes = to_bytes(watched.iter().flat_map(|span| [span.address, span.bytes]));
            let to = grown(&mut self.watched, bytes.len(), Buffer::on_device)?.span().address;
            self.transfer(&Transfer::Upload { to, bytes })?;
            watch = [to, watched.len() as u64, first.address, last.end()];
        }
        let table = self.fill_table(spans.iter().map(|&span| (span, 0)))?;
        self.run(self.digest, spans.len() as u64, &[&[table][..], &watch].concat())?;
        let bytes = self.table.as_mut().map_or(&[][..], |table| table.bytes());
        let entries = bytes.as_chunks::<8>().0.chunks_exact(4).take(spans.len());
        let digest = |entry: &[[u8; 8]]| {
            let [hash, flags] = [entry[2], entry[3]].map(u64::from_ne_bytes);
            Digest { hash, zero: flags & 1 == 0, points_to_host: flags & 2 != 0 }
        };
        Ok(entries.map(digest).collect())
    }

    /// Fills each span from its source, or with zeros.
    pub fn copy(&mut self, copies: &[(Span, Option<u64>)]) -> Result<()> {
        if copies.is_empty() {
            return Ok(());
        }
        let table = self.fill_table(copies.iter().map(|&(to, from)| (to, from.unwrap_or(0))))?;
        self.run(self.copy, copies.len() as u64, &[table])
    }

    /// Allocates what `evict` reads, and after that what it writes. Returns the address, and a
    /// third of what it reads.
    pub fn prepare_eviction(&mut self) -> Result<(u64, u64)> {
        let (buffer, third) = match self.eviction.take() {
            Some(kept) => kept,
            None => {
                let cache = driver::current_device()?
                    .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?
                    as u64;
                let third = (cache * 5 / 8).max(8 << 20).next_multiple_of(1 << 20);
                (Buffer::on_device(3 * third + 2 * third / LINE * WORD)?, third)
            }
        };
        Ok((self.eviction.insert((buffer, third)).0.span().address, third))
    }

    /// Leaves the L2 cache clean and free of the program's data, by reading from each line of a
    /// larger buffer. Writing would leave dirty lines, for which the next kernel would pay. And a
    /// kernel would take a range of an open pass, which costs as much as the measured launch.
    ///
    /// One large copy is four times as fast as small ones, but they must push out what it wrote.
    pub fn evict(&mut self) -> Result<()> {
        let (start, third) = self.prepare_eviction()?;
        let (end, small) = (start + 3 * third, third / SMALL_COPIES);
        self.gather(Span::new(start, 2 * third), WORD, end)?;
        for from in (end - third..end).step_by(small as usize) {
            self.gather(Span::new(from, small), 1, end)?;
        }
        self.stream.synchronize()
    }

    /// Queues a copy of the first bytes of each line.
    fn gather(&self, from: Span, bytes: u64, to: u64) -> Result<()> {
        let copy = CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            srcHost: std::ptr::null(),
            srcDevice: from.address,
            srcArray: std::ptr::null_mut(),
            srcPitch: LINE as usize,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: std::ptr::null_mut(),
            dstDevice: to,
            dstArray: std::ptr::null_mut(),
            dstPitch: bytes as usize,
            WidthInBytes: bytes as usize,
            Height: (from.bytes / LINE) as usize,
        };
        // SAFETY: the driver checks device addresses.
        unsafe { cu!(cuMemcpy2DAsync_v2(&raw const copy, self.stream.0)) }
    }

    /// Copies an array to the linear memory at `mirror`, or back.
    pub fn mirror(&self, array: &Array, mirror: u64, back: bool) -> Result<()> {
        let [row, height, _] = array.extent;
        let tiled = Side { memory: Side::ARRAY, array: array.handle, ..Side::default() };
        let linear =
            Side { memory: Side::DEVICE, device: mirror, pitch: row, height, ..Side::default() };
        let (from, to) = if back { (linear, tiled) } else { (tiled, linear) };
        let copy = Copy3d { from, to, extent: array.extent };
        // SAFETY: the array is live, and the driver checks the addresses.
        unsafe { cu!(cuMemcpy3DAsync_v2(&raw const copy, self.stream.0)) }?;
        self.stream.synchronize()
    }
}

/// A CUDA array that kernels can write through a surface.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Array {
    handle: u64,
    /// Bytes in a row, rows, and layers.
    extent: [u64; 3],
}

#[repr(C)]
pub(super) struct ArrayDescriptor {
    extent: [u64; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

impl Array {
    /// `None` if kernels cannot write the array; `Some(None)` if they can and we cannot copy it.
    ///
    /// # Safety
    /// The driver has just accepted `descriptor`.
    pub(super) unsafe fn writable(
        handle: u64,
        descriptor: *const ArrayDescriptor,
    ) -> Option<Option<Self>> {
        const SURFACE: u32 = 0x02;
        const SPARSE_OR_DEFERRED: u32 = 0xc0;
        // SAFETY: the caller's promise.
        let descriptor = unsafe { &*descriptor };
        if descriptor.flags & SURFACE == 0 {
            return None;
        }
        let element = match descriptor.format {
            _ if descriptor.flags & SPARSE_OR_DEFERRED != 0 => return Some(None),
            0x01 | 0x08 => 1,
            0x02 | 0x09 | 0x10 => 2,
            0x03 | 0x0a | 0x20 => 4,
            _ => return Some(None),
        };
        let [width, height, depth] = descriptor.extent.map(|length| length.max(1));
        let extent = [width * element * u64::from(descriptor.channels), height, depth];
        Some(Some(Self { handle, extent }))
    }

    pub fn handle(&self) -> u64 {
        self.handle
    }

    pub fn bytes(&self) -> u64 {
        self.extent.iter().product()
    }
}

//! Work that the program sent to the GPU, copied so that it can be sent again.

use super::driver::{Handle, Stream, cu};
use super::{Error, Result, Span, slice};

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Attribute {
    pub id: u32,
    padding: u32,
    pub value: [u32; 16],
}

impl Attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER: u32 = 4;
    /// These tie a launch to events, graphs or its neighbours, and mean nothing in a serial replay.
    const ORDERING: [u32; 4] = [6, 7, 12, 13];

    pub fn new(id: u32, first: u32) -> Self {
        let mut value = [0; 16];
        value[0] = first;
        Self { id, padding: 0, value }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
}

#[repr(C)]
pub(super) struct Config {
    pub geometry: Geometry,
    pub stream: usize,
    pub attributes: *const Attribute,
    pub attribute_count: u32,
}

/// A launch whose arguments still lie in the caller's memory.
pub struct Borrowed<'call> {
    pub handle: Handle,
    pub geometry: Geometry,
    pub stream: Stream,
    pub(super) attributes: std::borrow::Cow<'call, [Attribute]>,
    pub(super) parameters: *const *const u8,
    pub(super) extra: *const usize,
}

const EXTRA_END: usize = 0;
const EXTRA_POINTER: usize = 1;
const EXTRA_SIZE: usize = 2;

fn cluster(attributes: &[Attribute]) -> [u32; 3] {
    let found = attributes.iter().find(|attribute| attribute.id == Attribute::CLUSTER);
    found.map_or([0; 3], |found| [found.value[0], found.value[1], found.value[2]])
}

impl Borrowed<'_> {
    pub fn cluster(&self) -> [u32; 3] {
        cluster(&self.attributes)
    }

    /// `layout` is `Function::parameters` of this launch's kernel.
    pub fn copy(&self, layout: &[(usize, usize)]) -> Result<Launch> {
        let mut arguments = Vec::new();
        let mut offsets = None;
        if !self.parameters.is_null() {
            for (index, &(offset, size)) in layout.iter().enumerate() {
                arguments.resize(arguments.len().max(offset + size), 0);
                // SAFETY: the caller gave the driver one pointer for each parameter.
                let value = unsafe { slice(*self.parameters.add(index), size) };
                arguments[offset..offset + value.len()].copy_from_slice(value);
            }
            offsets = Some(layout.iter().map(|&(offset, _)| offset).collect());
        } else if !self.extra.is_null() {
            arguments = self.extra_buffer()?.to_vec();
        }
        let kept = |attribute: &&Attribute| !Attribute::ORDERING.contains(&attribute.id);
        Ok(Launch {
            handle: self.handle,
            geometry: self.geometry,
            attributes: self.attributes.iter().filter(kept).copied().collect(),
            arguments,
            offsets,
        })
    }

    fn extra_buffer(&self) -> Result<&[u8]> {
        let (mut buffer, mut size, mut entry) = (std::ptr::null(), 0, self.extra);
        // SAFETY: `extra` is a list of key and value pairs that ends with EXTRA_END.
        unsafe {
            loop {
                match *entry {
                    EXTRA_END => return Ok(slice(buffer, size)),
                    EXTRA_POINTER => buffer = *entry.add(1) as *const u8,
                    EXTRA_SIZE => size = *(*entry.add(1) as *const usize),
                    key => {
                        return Err(Error::Other(format!(
                            "the launch has the unknown option {key}"
                        )));
                    }
                }
                entry = entry.add(2);
            }
        }
    }
}

#[derive(Clone)]
pub struct Launch {
    pub handle: Handle,
    pub geometry: Geometry,
    pub(super) attributes: Vec<Attribute>,
    /// The kernel's parameter buffer.
    pub arguments: Vec<u8>,
    /// Where each parameter starts, unless the program passed one buffer.
    pub(super) offsets: Option<Vec<usize>>,
}

impl Launch {
    pub fn cluster(&self) -> [u32; 3] {
        cluster(&self.attributes)
    }

    /// Launches the kernel with `arguments`, a copy of our own in which pointers may have moved.
    pub(super) fn issue(&self, arguments: &[u8], stream: Stream) -> Result<()> {
        assert_eq!(arguments.len(), self.arguments.len());
        let config = Config {
            geometry: self.geometry,
            stream: stream.0,
            attributes: self.attributes.as_ptr(),
            attribute_count: self.attributes.len() as u32,
        };
        let (base, size) = (arguments.as_ptr() as usize, arguments.len());
        let pointers: Vec<_> = self.offsets.iter().flatten().map(|offset| base + offset).collect();
        let extra = [EXTRA_POINTER, base, EXTRA_SIZE, &raw const size as usize, EXTRA_END];
        let none = std::ptr::null();
        let (parameters, extra) = match &self.offsets {
            _ if size == 0 => (none, none),
            Some(_) => (pointers.as_ptr(), none),
            None => (none, extra.as_ptr()),
        };
        // SAFETY: the driver copies the arguments before it returns.
        unsafe { cu!(cuLaunchKernelEx(&raw const config, self.handle.0, parameters, extra)) }
    }
}

/// A memset or a copy into device memory.
#[derive(Clone)]
pub enum Transfer {
    /// The driver's memset node: `height` rows of `width` elements.
    Fill(Fill),
    Copy {
        to: Span,
        from: u64,
    },
    Upload {
        to: u64,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Fill {
    pub(super) address: u64,
    pub(super) pitch: u64,
    pub(super) value: u32,
    pub(super) element: u32,
    pub(super) width: u64,
    pub(super) height: u64,
}

impl Transfer {
    /// The memory that it writes, and any device memory that it reads.
    pub fn spans(&self) -> Vec<Span> {
        match self {
            Self::Fill(fill) => {
                let rows = fill.pitch.saturating_mul(fill.height.saturating_sub(1));
                let row = fill.width.saturating_mul(fill.element.into());
                vec![Span::new(fill.address, rows.saturating_add(row))]
            }
            Self::Copy { to, from } => vec![*to, Span::new(*from, to.bytes)],
            Self::Upload { to, bytes } => vec![Span::new(*to, bytes.len() as u64)],
        }
    }

    pub(super) fn issue(&self, stream: Stream) -> Result<()> {
        let stream = stream.0;
        // SAFETY: the driver checks device addresses, and has copied an upload when it returns.
        unsafe {
            match *self {
                Self::Copy { to, from } => {
                    cu!(cuMemcpyDtoDAsync_v2(to.address, from, to.bytes, stream))
                }
                Self::Upload { to, ref bytes } => {
                    cu!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream))
                }
                Self::Fill(Fill { address, value, element, width, height: 1, .. }) => match element
                {
                    1 => cu!(cuMemsetD8Async(address, value as u8, width, stream)),
                    2 => cu!(cuMemsetD16Async(address, value as u16, width, stream)),
                    _ => cu!(cuMemsetD32Async(address, value, width, stream)),
                },
                Self::Fill(Fill { address, pitch, value, element, width, height }) => match element
                {
                    1 => cu!(cuMemsetD2D8Async(address, pitch, value as u8, width, height, stream)),
                    2 => {
                        cu!(cuMemsetD2D16Async(address, pitch, value as u16, width, height, stream))
                    }
                    _ => cu!(cuMemsetD2D32Async(address, pitch, value, width, height, stream)),
                },
            }
        }
    }
}

/// Host memory that the driver has pinned and mapped for the GPU. The agent drops it before the
/// call that frees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapped {
    /// Its address for kernels.
    pub span: Span,
    pub(crate) host: u64,
}

impl Mapped {
    pub fn read(self) -> Vec<u8> {
        let mut bytes = vec![0; self.span.bytes as usize];
        // SAFETY: the memory is mapped; see the type. Other threads may write it, so it is copied
        // without ever being borrowed.
        unsafe {
            std::ptr::copy_nonoverlapping(self.host as *const u8, bytes.as_mut_ptr(), bytes.len())
        };
        bytes
    }
}

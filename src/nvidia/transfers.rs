//! Copies and memsets that can be issued again, and host memory that kernels can reach.

use super::driver::{self, Stream, cu};
use super::{Result, Span};
pub use cudarc::driver::sys::CUDA_MEMSET_NODE_PARAMS as Fill;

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

impl Transfer {
    /// The memory that it writes, and any device memory that it reads.
    pub fn spans(&self) -> Vec<Span> {
        match self {
            Self::Fill(fill) => {
                let rows = fill.pitch.saturating_mul(fill.height.saturating_sub(1)) as u64;
                let row = (fill.width as u64).saturating_mul(fill.elementSize.into());
                vec![Span::new(fill.dst, rows.saturating_add(row))]
            }
            Self::Copy { to, from } => vec![*to, Span::new(*from, to.bytes)],
            Self::Upload { to, bytes } => vec![Span::new(*to, bytes.len() as u64)],
        }
    }

    pub fn issue(&self, stream: Stream) -> Result<()> {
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
                Self::Fill(Fill {
                    dst: address,
                    value,
                    elementSize: element,
                    width,
                    height: 1,
                    ..
                }) => match element {
                    1 => cu!(cuMemsetD8Async(address, value as u8, width, stream)),
                    2 => cu!(cuMemsetD16Async(address, value as u16, width, stream)),
                    _ => cu!(cuMemsetD32Async(address, value, width, stream)),
                },
                Self::Fill(Fill {
                    dst: address,
                    pitch,
                    value,
                    elementSize: element,
                    width,
                    height,
                }) => match element {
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

/// Copies device memory to the host and throws it away, for the traffic that this makes.
pub fn download(from: Span, stream: Stream) -> Result<()> {
    let mut bytes = vec![0_u8; from.bytes as usize];
    // SAFETY: the buffer is large enough, and a copy to pageable memory ends before it returns.
    unsafe { cu!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from.address, from.bytes, stream.0)) }
}

/// Host memory that the driver has pinned and mapped for the GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapped {
    span: Span,
    host: u64,
}

impl Mapped {
    /// # Safety
    /// The driver has just pinned `host`.
    pub(super) unsafe fn new(host: Span) -> Self {
        let mut address = host.address;
        // SAFETY: the pointer is to a local. On failure the two addresses are taken to be equal.
        let _ = unsafe { cu!(cuMemHostGetDevicePointer_v2(&raw mut address, host.address, 0_u32)) };
        Self { span: Span::new(address, host.bytes), host: host.address }
    }

    /// Its address for kernels.
    pub fn span(self) -> Span {
        self.span
    }

    pub fn host_address(self) -> u64 {
        self.host
    }

    /// Zeros, once the memory has been freed.
    pub fn read(self) -> Vec<u8> {
        let mut bytes = vec![0; self.span.bytes as usize];
        if [self.host, self.host + self.span.bytes.max(1) - 1].into_iter().all(driver::is_pinned) {
            // SAFETY: the memory is still pinned. Other threads may write it, so it is copied
            // without ever being borrowed.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    self.host as *const u8,
                    bytes.as_mut_ptr(),
                    bytes.len(),
                )
            };
        }
        bytes
    }
}

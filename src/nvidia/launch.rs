//! Kernel launches that the program sent to the GPU, copied so that it can be sent again.

use super::driver::{Handle, Stream, cu};
use super::{Error, Result, slice};
use cudarc::driver::sys::CUlaunchAttributeID::*;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Attribute {
    pub id: u32,
    padding: u32,
    pub value: [u32; 16],
}

impl Attribute {
    pub const COOPERATIVE: u32 = CU_LAUNCH_ATTRIBUTE_COOPERATIVE as u32;
    pub const CLUSTER: u32 = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION as u32;
    const PREFERRED_CLUSTER: u32 = 11;
    const COMPLETION_EVENT: u32 = 12;
    pub const DEVICE_UPDATABLE: u32 = 13;
    const CARVEOUT: u32 = 14;
    /// These tie a launch to events, graphs or its neighbours, and mean nothing in a replay.
    const ORDERING: [u32; 4] = [
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION as u32,
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT as u32,
        Self::COMPLETION_EVENT,
        Self::DEVICE_UPDATABLE,
    ];
    /// What a graph's node can have that changes how it runs, each with the word of its value that
    /// is 0 or -1 where it was never set.
    pub const OF_NODES: [(u32, usize); 8] = [
        (CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW as u32, 2),
        (Self::COOPERATIVE, 0),
        (Self::CLUSTER, 0),
        (CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE as u32, 0),
        (CU_LAUNCH_ATTRIBUTE_PRIORITY as u32, 0),
        (CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN as u32, 0),
        (Self::PREFERRED_CLUSTER, 0),
        (Self::CARVEOUT, 0),
    ];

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
    pub fn issue(&self, arguments: &[u8], stream: Stream) -> Result<()> {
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

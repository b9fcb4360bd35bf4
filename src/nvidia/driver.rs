//! The CUDA driver: contexts, devices, functions and memory.

use super::{Api, Result, Shared, Span, c_string, text};
use crate::ffi::os::HugePages;
use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::{self, CUfunction_attribute, CUpointer_attribute, CUresult};
use std::ffi::c_char;
use std::sync::OnceLock;

/// Calls a function of the driver.
macro_rules! cu {
    ($($call:tt)*) => {
        $crate::nvidia::driver::library().and_then(|library| invoke!(library, $($call)*))
    };
}
pub(super) use cu;

pub fn library() -> Result<&'static Shared> {
    static DRIVER: OnceLock<Result<Shared>> = OnceLock::new();
    let driver = DRIVER.get_or_init(|| Shared::open("libcuda.so.1".as_ref(), Api::Driver));
    driver.as_ref().map_err(Clone::clone)
}

pub fn error_name(code: i32) -> String {
    let mut name: *const c_char = std::ptr::null();
    // SAFETY: the driver stores a static string, or leaves the null.
    unsafe {
        let _ = cu!(cuGetErrorName(code, &raw mut name));
        text(name)
    }
}

/// The driver's CUDA version, such as 13000, which it gives without being started.
pub fn version() -> Option<i32> {
    let mut version = 0_i32;
    // SAFETY: the pointer is to a local.
    unsafe { cu!(cuDriverGetVersion(&raw mut version)) }.ok().map(|()| version)
}

/// Starts the driver, and returns its CUDA version and the number of GPUs.
pub fn start() -> Result<(i32, u32)> {
    let (mut version, mut count) = (0_i32, 0_u32);
    // SAFETY: the pointers are to locals.
    unsafe {
        cu!(cuInit(0_u32))?;
        cu!(cuDriverGetVersion(&raw mut version))?;
        cu!(cuDeviceGetCount(&raw mut count))?;
    }
    Ok((version, count))
}

/// The device attributes that reports keep.
pub const ATTRIBUTES: &[(&str, CUdevice_attribute)] = &[
    ("max_threads_per_block", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
    ("max_shared_memory_per_block", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
    ("total_constant_memory", CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
    ("warp_size", CU_DEVICE_ATTRIBUTE_WARP_SIZE),
    ("max_registers_per_block", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
    ("clock_rate", CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
    ("multiprocessor_count", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
    ("ecc_enabled", CU_DEVICE_ATTRIBUTE_ECC_ENABLED),
    ("memory_clock_rate", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
    ("global_memory_bus_width", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
    ("l2_cache_size", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
    ("max_threads_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
    ("compute_capability_major", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
    ("compute_capability_minor", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
    (
        "max_shared_memory_per_multiprocessor",
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
    ),
    ("max_registers_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
    (
        "single_to_double_precision_perf_ratio",
        CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
    ),
    ("max_shared_memory_per_block_optin", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
    ("max_blocks_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
    ("reserved_shared_memory_per_block", CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device(pub u32);

impl Device {
    pub fn attribute(self, number: CUdevice_attribute) -> Result<i64> {
        let mut value = 0_i32;
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuDeviceGetAttribute(&raw mut value, number, self.0)) }?;
        Ok(value.into())
    }

    pub fn name(self) -> Result<String> {
        let mut name: [c_char; 256] = [0; 256];
        // SAFETY: the driver fills at most 255 bytes, so the last stays a NUL.
        unsafe {
            cu!(cuDeviceGetName(name.as_mut_ptr(), 255_i32, self.0))?;
            Ok(text(name.as_ptr()))
        }
    }

    /// Each MIG instance has its own.
    pub fn uuid(self) -> Result<u128> {
        let mut uuid = 0_u128;
        // SAFETY: a UUID is sixteen bytes.
        unsafe { cu!(cuDeviceGetUuid_v2(&raw mut uuid, self.0)) }?;
        Ok(uuid)
    }

    pub fn describe(self, number: u32) -> crate::journal::Device {
        let known = |&(name, number): &(&str, CUdevice_attribute)| {
            Some((name.into(), self.attribute(number).ok()?))
        };
        crate::journal::Device {
            number,
            name: self.name().unwrap_or_default(),
            attributes: ATTRIBUTES.iter().filter_map(known).collect(),
        }
    }
}

/// A context handle that the driver gave to a callback. It is dropped when the driver says that
/// the context is being destroyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context(pub usize);

impl Context {
    /// That of the calling thread.
    pub fn current() -> Option<Self> {
        let mut context = Self(0);
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuCtxGetCurrent(&raw mut context.0)) }
            .ok()
            .map(|()| context)
            .filter(|it| it.exists())
    }

    /// A thread may call the driver before it has a context.
    pub fn exists(self) -> bool {
        self.0 != 0
    }

    /// Whether it is the one that the CUDA runtime uses for its device.
    pub fn is_primary(self) -> bool {
        let primary = |Device(device)| {
            let (mut flags, mut is_active, mut primary) = (0_u32, 0_i32, Self(0));
            // SAFETY: the pointers are to locals. Retaining a context that is active creates none.
            unsafe {
                cu!(cuDevicePrimaryCtxGetState(device, &raw mut flags, &raw mut is_active))?;
                if is_active != 0 {
                    cu!(cuDevicePrimaryCtxRetain(&raw mut primary.0, device))?;
                    cu!(cuDevicePrimaryCtxRelease_v2(device))?;
                }
            }
            Ok(primary)
        };
        self.enter(current_device).flatten().and_then(primary) == Ok(self)
    }

    /// Runs `work` with this context current on the calling thread.
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> Result<T> {
        // SAFETY: the handle is live; see the type.
        unsafe { cu!(cuCtxPushCurrent_v2(self.0)) }?;
        let result = work();
        let mut popped = 0_usize;
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuCtxPopCurrent_v2(&raw mut popped)) }?;
        Ok(result)
    }
}

pub fn current_device() -> Result<Device> {
    let mut device = 0_u32;
    // SAFETY: the pointer is to a local.
    unsafe { cu!(cuCtxGetDevice(&raw mut device)) }?;
    Ok(Device(device))
}

/// Waits for all work of the current context.
pub fn synchronize() -> Result<()> {
    // SAFETY: the function takes no arguments.
    unsafe { cu!(cuCtxSynchronize()) }
}

/// A point in the GPU's work. It must be dropped with its context current.
pub struct Event(usize);

impl Event {
    pub fn new() -> Result<Self> {
        let (mut event, flags) = (0_usize, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuEventCreate(&raw mut event, flags)) }?;
        Ok(Self(event))
    }

    /// An event that follows all work of the context so far.
    pub fn after_everything(context: Context) -> Result<Self> {
        let event = Self::new()?;
        // SAFETY: the event is ours, and the driver checks the context.
        unsafe { cu!(cuCtxRecordEvent(context.0, event.0)) }?;
        Ok(event)
    }

    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is ours.
        match unsafe { cu!(cuEventQuery(self.0)) } {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub fn record(&self, stream: Stream) -> Result<()> {
        // SAFETY: the event is ours, and the driver checks the stream.
        unsafe { cu!(cuEventRecord(self.0, stream.0)) }
    }

    /// Holds a stream back until the event, or with none this thread.
    pub fn hold(&self, stream: Option<Stream>) -> Result<()> {
        // SAFETY: as in `record`.
        unsafe {
            match stream {
                Some(stream) => cu!(cuStreamWaitEvent(stream.0, self.0, 0_u32)),
                None => cu!(cuEventSynchronize(self.0)),
            }
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        let _ = unsafe { cu!(cuEventDestroy_v2(self.0)) };
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub(super) usize);

impl Stream {
    pub(super) const PER_THREAD: Self = Self(2);

    pub(super) fn create() -> Result<Self> {
        let mut stream = 0_usize;
        // SAFETY: the pointer is to a local.
        unsafe {
            cu!(cuStreamCreate(&raw mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING))
        }?;
        Ok(Self(stream))
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the handle is ours, or comes from the call in progress.
        unsafe { cu!(cuStreamSynchronize(self.0)) }
    }

    /// Whether work sent to the stream goes into a graph instead of running.
    pub fn is_capturing(self) -> bool {
        let mut status = 0_u32;
        // SAFETY: as in `synchronize`.
        let result = unsafe { cu!(cuStreamIsCapturing(self.0, &raw mut status)) };
        result.is_err() || status != 0
    }
}

/// The kernel or function handle that the program passed to a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub(super) usize);

impl Handle {
    /// Loads the kernel into the current context, if the driver has put that off.
    pub fn resolve(self) -> Result<Function> {
        let (mut function, mut module) = (self.0, 0_usize);
        // SAFETY: the driver checks the kind of a handle; the pointers are to locals.
        unsafe {
            if cu!(cuFuncGetModule(&raw mut module, function)).is_err() {
                cu!(cuKernelGetFunction(&raw mut function, self.0))?;
                cu!(cuFuncGetModule(&raw mut module, function))?;
            }
            let _ = cu!(cuFuncLoad(function));
        }
        Ok(Function { handle: function, module: Module(module) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub(super) handle: usize,
    pub module: Module,
}

impl Function {
    pub const STATIC_SHARED: i32 = CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES as i32;
    pub const LOCAL: i32 = CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES as i32;
    pub const REGISTERS: i32 = CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS as i32;
    pub const REQUIRED_CLUSTER: [i32; 3] = [
        CUfunction_attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH as i32,
        CUfunction_attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT as i32,
        CUfunction_attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH as i32,
    ];

    pub fn name(self) -> Result<String> {
        let mut name: *const c_char = std::ptr::null();
        // SAFETY: the name lives as long as the module, and is copied at once.
        unsafe { cu!(cuFuncGetName(&raw mut name, self.handle)).map(|()| text(name)) }
    }

    pub fn attribute(self, number: i32) -> Result<i32> {
        let mut value = 0_i32;
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuFuncGetAttribute(&raw mut value, number, self.handle)) }?;
        Ok(value)
    }

    /// The offset and size of each parameter.
    pub fn parameters(self) -> Result<Vec<(usize, usize)>> {
        let mut found = Vec::new();
        loop {
            let (index, mut offset, mut size) = (found.len(), 0_usize, 0_usize);
            // SAFETY: the pointers are to locals.
            let result = unsafe {
                cu!(cuFuncGetParamInfo(self.handle, index, &raw mut offset, &raw mut size))
            };
            match result {
                Ok(()) => found.push((offset, size)),
                Err(error) if error.is(CUresult::CUDA_ERROR_INVALID_VALUE) => return Ok(found),
                Err(error) => return Err(error),
            }
        }
    }

    /// A cluster lies within one group of SMs, so fewer may fit than the SMs have room for.
    pub fn resident_clusters(self, shape: &crate::journal::Shape) -> Option<u32> {
        use cudarc::driver::sys::{CUlaunchAttribute, CUlaunchAttributeID, CUlaunchConfig};
        let mut clusters = 0_u32;
        // SAFETY: zeros are valid for both structs, and the pointers are to locals.
        let result = unsafe {
            let (mut size, mut config): (CUlaunchAttribute, CUlaunchConfig) = std::mem::zeroed();
            size.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
            [size.value.clusterDim.x, size.value.clusterDim.y, size.value.clusterDim.z] =
                shape.cluster;
            [config.gridDimX, config.gridDimY, config.gridDimZ] = shape.grid;
            [config.blockDimX, config.blockDimY, config.blockDimZ] = shape.block;
            (config.sharedMemBytes, config.attrs, config.numAttrs) =
                (shape.dynamic_shared, &raw mut size, 1);
            cu!(cuOccupancyMaxActiveClusters(&raw mut clusters, self.handle, &raw const config))
        };
        result.ok().map(|()| clusters)
    }

    pub fn resident_blocks(self, threads: u32, dynamic_shared: u32) -> Option<u32> {
        let mut blocks = 0_u32;
        // SAFETY: the pointer is to a local.
        let result = unsafe {
            cu!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &raw mut blocks,
                self.handle,
                threads,
                dynamic_shared as usize
            ))
        };
        result.ok().map(|()| blocks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module(pub(super) usize);

impl Module {
    pub fn global(self, name: &str) -> Result<Span> {
        let (name, mut span) = (c_string(name), Span::new(0, 0));
        // SAFETY: the pointers are to locals.
        unsafe {
            cu!(cuModuleGetGlobal_v2(
                &raw mut span.address,
                &raw mut span.bytes,
                self.0,
                name.as_ptr()
            ))
        }?;
        Ok(span)
    }
}

/// One of the attributes that are 32-bit numbers.
fn pointer_attribute(attribute: CUpointer_attribute, address: u64) -> Option<u32> {
    let mut value = 0_u64;
    // SAFETY: the attribute is smaller than the local that receives it.
    unsafe { cu!(cuPointerGetAttribute(&raw mut value, attribute, address)) }.ok()?;
    Some(value as u32)
}

pub fn is_managed(address: u64) -> bool {
    pointer_attribute(CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED, address) > Some(0)
}

fn lies_in(memory: sys::CUmemorytype, address: u64) -> bool {
    pointer_attribute(CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)
        == Some(memory as u32)
}

/// Whether the driver knows the address as pinned host memory.
pub(super) fn is_pinned(address: u64) -> bool {
    lies_in(sys::CUmemorytype::CU_MEMORYTYPE_HOST, address)
}

/// The GPU on which an address lies, unless it is host or managed memory, or none at all.
pub fn device_of(address: u64) -> Option<u32> {
    (lies_in(sys::CUmemorytype::CU_MEMORYTYPE_DEVICE, address) && !is_managed(address)).then(
        || pointer_attribute(CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address),
    )?
}

/// Free and total bytes of the current device.
pub fn memory_info() -> Result<(u64, u64)> {
    let (mut free, mut total) = (0_u64, 0_u64);
    // SAFETY: the pointers are to locals.
    unsafe { cu!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) }?;
    Ok((free, total))
}

enum Place {
    Device,
    Host,
    Registered(HugePages),
}

/// Memory of our own that kernels can reach. It must be dropped with its context current.
pub struct Buffer {
    span: Span,
    place: Place,
}

impl Buffer {
    pub fn on_device(bytes: u64) -> Result<Self> {
        let mut span = Span::new(0, bytes);
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuMemAlloc_v2(&raw mut span.address, bytes)) }?;
        Ok(Self { span, place: Place::Device })
    }

    pub fn on_host(bytes: u64) -> Result<Self> {
        let mut span = Span::new(0, bytes);
        // SAFETY: the pointer is to a local.
        unsafe {
            cu!(cuMemHostAlloc(&raw mut span.address, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))
        }?;
        Ok(Self { span, place: Place::Host })
    }

    /// For gigabytes: the driver's own allocation faults pages in one at a time, ten times slower.
    pub fn large_on_host(bytes: u64) -> Result<Self> {
        let mut pages = HugePages::new(bytes as usize).map_err(|error| {
            super::Error::Other(format!("no host memory could be had: {error}"))
        })?;
        let (host, mut span) = (pages.as_mut_ptr(), Span::new(0, bytes));
        // SAFETY: the pages stay mapped until they have been unregistered.
        unsafe { cu!(cuMemHostRegister_v2(host, bytes, sys::CU_MEMHOSTREGISTER_DEVICEMAP)) }?;
        let mut buffer = Self { span, place: Place::Registered(pages) };
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuMemHostGetDevicePointer_v2(&raw mut span.address, host, 0_u32)) }?;
        buffer.span = span;
        Ok(buffer)
    }

    pub fn span(&self) -> Span {
        self.span
    }

    pub fn is_on_host(&self) -> bool {
        !matches!(self.place, Place::Device)
    }

    /// The contents of a buffer from `on_host`. No kernel may be using it.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert!(matches!(self.place, Place::Host));
        // SAFETY: the allocation is ours, and the driver has zeroed it.
        unsafe {
            std::slice::from_raw_parts_mut(self.span.address as *mut u8, self.span.bytes as usize)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours. Freeing fails only when the context is already dead.
        let _ = unsafe {
            match &self.place {
                Place::Device => cu!(cuMemFree_v2(self.span.address)),
                Place::Host => cu!(cuMemFreeHost(self.span.address)),
                Place::Registered(pages) => cu!(cuMemHostUnregister(pages.as_ptr())),
            }
        };
    }
}

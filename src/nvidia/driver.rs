//! The CUDA driver: contexts, devices, functions and memory.

use super::{Api, Error, Result, Shared, Span, c_string, text};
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

/// The device attributes that reports keep, with the driver's number for each.
pub const ATTRIBUTES: &[(&str, i32)] = &[
    ("max_threads_per_block", 1),
    ("max_shared_memory_per_block", 8),
    ("total_constant_memory", 9),
    ("warp_size", 10),
    ("max_registers_per_block", 12),
    ("clock_rate", 13),
    ("multiprocessor_count", 16),
    ("ecc_enabled", 32),
    ("memory_clock_rate", 36),
    ("global_memory_bus_width", 37),
    ("l2_cache_size", L2_CACHE_SIZE),
    ("max_threads_per_multiprocessor", 39),
    ("compute_capability_major", 75),
    ("compute_capability_minor", 76),
    ("max_shared_memory_per_multiprocessor", 81),
    ("max_registers_per_multiprocessor", 82),
    ("single_to_double_precision_perf_ratio", 87),
    ("max_shared_memory_per_block_optin", 97),
    ("max_blocks_per_multiprocessor", 106),
    ("reserved_shared_memory_per_block", 111),
];
pub const L2_CACHE_SIZE: i32 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device(pub u32);

impl Device {
    pub fn attribute(self, number: i32) -> Result<i64> {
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

    pub fn uuid(self) -> Result<u128> {
        let mut uuid = 0_u128;
        // SAFETY: a UUID is sixteen bytes.
        unsafe { cu!(cuDeviceGetUuid(&raw mut uuid, self.0)) }?;
        Ok(uuid)
    }

    pub fn describe(self) -> crate::journal::Device {
        let known =
            |&(name, number): &(&str, i32)| Some((name.into(), self.attribute(number).ok()?));
        crate::journal::Device {
            ordinal: self.0,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub(super) usize);

impl Stream {
    pub(super) const PER_THREAD: Self = Self(2);

    pub(super) fn create() -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        let mut stream = 0_usize;
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuStreamCreate(&raw mut stream, NON_BLOCKING)) }?;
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
    pub const STATIC_SHARED: i32 = 1;
    pub const LOCAL: i32 = 3;
    pub const REGISTERS: i32 = 4;
    pub const REQUIRED_CLUSTER: [i32; 3] = [11, 12, 13];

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
        const PAST_THE_LAST: i32 = 1;
        let mut found = Vec::new();
        loop {
            let (index, mut offset, mut size) = (found.len(), 0_usize, 0_usize);
            // SAFETY: the pointers are to locals.
            let result = unsafe {
                cu!(cuFuncGetParamInfo(self.handle, index, &raw mut offset, &raw mut size))
            };
            match result {
                Ok(()) => found.push((offset, size)),
                Err(Error::Status { code: PAST_THE_LAST, .. }) => return Ok(found),
                Err(error) => return Err(error),
            }
        }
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

pub fn is_managed(address: u64) -> bool {
    const IS_MANAGED: i32 = 8;
    let mut managed = 0_u64;
    // SAFETY: the attribute is smaller than the local that receives it.
    let result = unsafe { cu!(cuPointerGetAttribute(&raw mut managed, IS_MANAGED, address)) };
    result.is_ok() && managed != 0
}

/// Free and total bytes of the current device.
pub fn memory_info() -> Result<(u64, u64)> {
    let (mut free, mut total) = (0_u64, 0_u64);
    // SAFETY: the pointers are to locals.
    unsafe { cu!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) }?;
    Ok((free, total))
}

/// Memory of our own that kernels can reach. It must be dropped with its context current.
pub struct Buffer {
    pub span: Span,
    pub on_host: bool,
}

impl Buffer {
    pub fn on_device(bytes: u64) -> Result<Self> {
        let mut span = Span::new(0, bytes);
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuMemAlloc_v2(&raw mut span.address, bytes)) }?;
        Ok(Self { span, on_host: false })
    }

    pub fn on_host(bytes: u64) -> Result<Self> {
        const DEVICE_MAP: u32 = 2;
        let mut span = Span::new(0, bytes);
        // SAFETY: the pointer is to a local.
        unsafe { cu!(cuMemHostAlloc(&raw mut span.address, bytes, DEVICE_MAP)) }?;
        Ok(Self { span, on_host: true })
    }

    /// The contents of a buffer on the host. No kernel may be using it.
    pub fn bytes(&mut self) -> &mut [u8] {
        assert!(self.on_host);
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
            match self.on_host {
                true => cu!(cuMemFreeHost(self.span.address)),
                false => cu!(cuMemFree_v2(self.span.address)),
            }
        };
    }
}

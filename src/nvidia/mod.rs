//! Every call into NVIDIA's libraries, behind safe types.
//!
//! Functions are looked up by name in libraries opened at run time, and results are plain integers,
//! so a missing symbol or a new error code is an `Error` and never a panic.

/// Calls a function that takes one parameter struct, declared in place, and returns the struct.
///
/// The struct opens with its size and a reserved pointer. The size ends at the last field named, so
/// naming only the fields of the oldest supported version suits the newer ones too. Zeros follow, in
/// case one of those touches a field that it has appended without looking at the size.
macro_rules! call {
    ($library:expr, $function:ident { $($field:ident: $type:ty = $value:expr),* $(,)? }) => {{
        #[repr(C)]
        struct Parameters {
            size: usize,
            reserved: usize,
            $($field: $type,)*
            end: [u8; 64],
        }
        let mut parameters = Parameters {
            size: std::mem::offset_of!(Parameters, end),
            reserved: 0,
            $($field: $value,)*
            end: [0; 64],
        };
        invoke!($library, $function(&raw mut parameters)).map(|()| parameters)
    }};
}

/// The name of a function, which is looked up as soon as its library is opened.
macro_rules! symbol {
    ($function:ident) => {{
        inventory::submit!($crate::nvidia::Symbol(stringify!($function)));
        stringify!($function)
    }};
}

/// Calls a function that returns a status. The arguments must have exactly its parameters' types.
macro_rules! invoke {
    (@infer $argument:expr) => { _ };
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let library: &$crate::nvidia::Shared = &$library;
        library.address(symbol!($function)).and_then(|address| {
            let function = std::mem::transmute::<
                *mut std::ffi::c_void,
                unsafe extern "C" fn($(invoke!(@infer $argument)),*) -> i32,
            >(address);
            library.check(stringify!($function), function($($argument),*))
        })
    }};
}

pub mod activity;
pub mod activity_records;
pub mod call_kinds;
pub mod callbacks;
pub mod calls;
pub mod clock;
pub mod combiner;
#[cfg(feature = "cli")]
pub mod counter_config;
pub mod cubin;
pub mod driver;
pub mod effects;
#[cfg(feature = "cli")]
pub mod evaluator;
pub mod graph;
pub mod launch;
pub mod library;
pub mod metric_host;
#[cfg(feature = "cli")]
pub mod nvml;
pub mod nvtx;
pub mod pm_sampler;
pub mod range_profiler;
pub mod source_profilers;
pub mod tools;
pub mod transfers;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::{fmt, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Driver,
    Cupti,
    Perf,
    Nvml,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Status {
        api: Api,
        function: &'static str,
        code: i32,
    },
    Missing(&'static str),
    /// The hardware sampler's buffer was full.
    Overflow,
    Other(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status { api: Api::Driver, code, .. } => {
                write!(out, "CUDA error {code} ({})", driver::error_name(*code))
            }
            Self::Status { function, code, .. } => write!(out, "{function} returned {code}"),
            Self::Missing(function) => write!(out, "the library has no {function}"),
            Self::Overflow => out.write_str(
                "the sampler's buffer overflowed: raise --pm-sampling-interval or \
                 --pm-sampling-buffer-size",
            ),
            Self::Other(text) => out.write_str(text),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl Error {
    fn is(&self, result: cudarc::driver::sys::CUresult) -> bool {
        matches!(self, Self::Status { api: Api::Driver, code, .. } if *code == result as i32)
    }
}

/// A function that some call in this module needs.
struct Symbol(&'static str);
inventory::collect!(Symbol);

/// The functions of a shared library that stays loaded until the process ends.
///
/// They are all looked up at once. `dlsym` takes the loader's lock, which another thread may hold
/// while it waits for one of the agent's.
pub struct Shared {
    functions: HashMap<&'static str, usize>,
    api: Api,
}

impl Shared {
    fn open(path: &Path, api: Api) -> Result<Self> {
        // SAFETY: NVIDIA's libraries have no initialisers with preconditions.
        let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
        let library = ManuallyDrop::new(library.map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            Error::Other(cause.unwrap_or_else(|| error.to_string()))
        })?);
        let find = |&Symbol(name)| {
            // SAFETY: the symbol is only read as an address.
            Some((
                name,
                unsafe { library.get::<*mut c_void>(name.as_bytes()) }.ok()?.into_raw() as usize,
            ))
        };
        Ok(Self { functions: inventory::iter::<Symbol>().filter_map(find).collect(), api })
    }

    fn address(&self, name: &'static str) -> Result<*mut c_void> {
        self.functions.get(name).map(|&address| address as _).ok_or(Error::Missing(name))
    }

    fn check(&self, function: &'static str, code: i32) -> Result<()> {
        let api = self.api;
        match code {
            0 => Ok(()),
            _ => Err(Error::Status { api, function, code }),
        }
    }
}

/// A stretch of the address space that the GPU sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

impl Span {
    pub fn new(address: u64, bytes: u64) -> Self {
        Self { address, bytes }
    }

    pub fn end(self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}

/// # Safety
/// `pointer` is null, or points to a NUL-terminated string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `pointer` is null, or points to `count` values that outlive `'a`.
unsafe fn slice<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    if pointer.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(pointer, count) }
}

/// Names as an array of C strings.
struct Names {
    _owned: Vec<std::ffi::CString>,
    pointers: Vec<*const c_char>,
}

impl Names {
    fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Self {
        let owned: Vec<_> = names.into_iter().map(|name| c_string(name.as_ref())).collect();
        let pointers = owned.iter().map(|name| name.as_ptr()).collect();
        Self { _owned: owned, pointers }
    }
}

/// A name with a NUL in it becomes the empty name, which no library knows.
fn c_string(name: &str) -> std::ffi::CString {
    std::ffi::CString::new(name).unwrap_or_default()
}

/// The libraries read a null pointer as "none".
fn optional(bytes: &[u8]) -> *const u8 {
    if bytes.is_empty() { std::ptr::null() } else { bytes.as_ptr() }
}

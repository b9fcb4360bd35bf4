//! Exit and fork handlers, large mappings, native call stacks and the preloaded OS tracer.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::ops::{Deref, DerefMut};

/// Runs `handler` when the process exits normally, before the handlers registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the agent is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

/// Has `fork` call `before`, and then `in_parent` or `in_child`.
pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the agent is never unloaded, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

pub(super) fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: with no new action, this only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction
    }
}

/// Zeroed memory in huge pages, faulted in by several threads.
pub struct HugePages(memmap2::MmapMut);

impl HugePages {
    pub fn new(bytes: usize) -> io::Result<Self> {
        const HUGE_PAGE: usize = 2 << 20;
        let mut pages = memmap2::MmapMut::map_anon(bytes)?;
        let _ = pages.advise(memmap2::Advice::HugePage);
        let _ = pages.advise(memmap2::Advice::DontFork);
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(16);
        std::thread::scope(|scope| {
            for part in
                pages.chunks_mut(bytes.div_ceil(threads).next_multiple_of(32 * HUGE_PAGE)).skip(1)
            {
                scope.spawn(|| {
                    std::hint::black_box(part).iter_mut().step_by(4096).for_each(|byte| *byte = 0)
                });
            }
        });
        Ok(Self(pages))
    }
}

impl Deref for HugePages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for HugePages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// The return addresses of this thread, innermost first.
pub fn call_stack() -> Vec<usize> {
    let mut frames = vec![0_usize; 128];
    // SAFETY: the list is as long as the count beside it.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as c_int) };
    frames.truncate(count.max(0) as usize);
    frames
}

/// The file that holds an address, and the address as that file's own tables give it.
pub fn locate(address: usize) -> Option<(String, usize)> {
    const LINK_MAP: c_int = 2;
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        name: *const c_char,
    }
    // SAFETY: the loader fills both locals, with pointers that live as long as the library.
    unsafe {
        let (mut facts, mut map) = (std::mem::zeroed(), std::ptr::null_mut::<c_void>());
        libc::dladdr1(address as _, &raw mut facts, &raw mut map, LINK_MAP);
        let map = map.cast::<LinkMap>().as_ref()?;
        let path = match CStr::from_ptr(map.name).to_str().ok()? {
            "" => std::env::current_exe().ok()?,
            name => std::path::absolute(name).ok()?,
        };
        Some((path.to_str()?.into(), address - map.bias))
    }
}

/// A call that `osrt.c` has timed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct OsCall {
    name: *const c_char,
    pub thread: u64,
    pub start: u64,
    pub end: u64,
}

impl OsCall {
    pub fn name(&self) -> &'static str {
        // SAFETY: it is a literal of a library that is never unloaded.
        unsafe { CStr::from_ptr(self.name) }.to_str().unwrap_or_default()
    }
}

/// The preloaded library that times OS calls.
pub struct OsTracer(unsafe extern "C" fn(*mut OsCall, usize, *mut u64) -> usize);

impl OsTracer {
    pub fn find() -> Option<Self> {
        // SAFETY: the symbol is the function of `osrt.c`, which has this signature.
        unsafe {
            libloading::os::unix::Library::this()
                .get(b"gpucount_take_os_calls")
                .ok()
                .map(|it| Self(*it))
        }
    }

    /// The calls since the last time, and how many found the buffer full.
    pub fn take(&mut self) -> (Vec<OsCall>, u64) {
        let (mut calls, mut lost) = (Vec::with_capacity(1 << 16), 0);
        // SAFETY: the function fills as many entries as it returns, within the capacity.
        unsafe {
            let count = (self.0)(calls.as_mut_ptr(), calls.capacity(), &raw mut lost);
            calls.set_len(count);
        }
        (calls, lost)
    }
}

/// Keeps the calling thread, which is the agent's, out of the OS trace.
pub fn hide_thread() {
    // SAFETY: the symbol is the function of `osrt.c`, which takes nothing.
    unsafe {
        if let Ok(hide) = libloading::os::unix::Library::this()
            .get::<unsafe extern "C" fn()>(b"gpucount_hide_thread")
        {
            hide();
        }
    }
}

/// The user and the process at the other end of a Unix socket. Unlike rustix's, this allows for the
/// ID 0 of a process in another namespace.
pub fn peer_of(socket: &std::fs::File) -> std::io::Result<(u32, u32)> {
    use std::os::fd::AsRawFd;
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut size) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the option fills the struct, whose size is given.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size)
    };
    (status == 0).then_some((peer.uid, peer.pid as u32)).ok_or_else(std::io::Error::last_os_error)
}

/// The calling thread, as `pthread_self` and Python name it.
pub fn thread_handle() -> u64 {
    // SAFETY: the function cannot fail.
    unsafe { libc::pthread_self() }
}

//! The functions by which a program that already uses CUDA measures a function of its own.
//!
//! The Python package calls them: `open`, then `begin` and `end` around each call for as long as
//! `needs_call` says, and always `finish` and `close`. The supervisor's own program only waits. CUPTI is
//! subscribed to only meanwhile, so the program's own profiler keeps working.

#![allow(unsafe_code)]

mod listing;
mod measurement;
mod source;

use super::helper::{Inside, lock};
use super::link::Link;
use crate::config;
use crate::nvidia::callbacks::Notice;
use measurement::Measurement;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;

static OPEN: Mutex<Option<Measurement>> = Mutex::new(None);

/// Does nothing for the agent's own driver calls.
fn with<T>(work: impl FnOnce(&mut Measurement) -> T) -> Option<T> {
    let _inside = Inside::enter()?;
    catch_unwind(AssertUnwindSafe(|| lock(&OPEN).as_mut().map(work))).ok().flatten()
}

fn receive(notice: Notice) {
    match notice {
        Notice::Call(call) => _ = with(|measurement| measurement.see(call)),
        Notice::ModuleProfiled(cubin) => _ = catch_unwind(|| source::module_profiled(cubin)),
        _ => {}
    }
}

/// Where this fails, no call is needed, and the supervisor says why.
///
/// # Safety
/// Both arguments are C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucount_open(folder: *const c_char, name: *const c_char) {
    // SAFETY: the caller's promise.
    let (folder, name) = unsafe { (CStr::from_ptr(folder), CStr::from_ptr(name)) };
    let _ = catch_unwind(|| {
        let (_inside, folder) = (Inside::enter(), Path::new(OsStr::from_bytes(folder.to_bytes())));
        let config = config::read(&folder.join(config::CONFIG_FILE)).ok()?;
        let link = Link::open(folder).ok()?;
        let made = Measurement::new(link, config, &name.to_string_lossy(), receive);
        let made = made.inspect_err(|error| {
            link.problem(error);
            link.end();
        });
        lock(&OPEN).replace(made.ok()?)
    });
}

#[unsafe(no_mangle)]
extern "C" fn gpucount_needs_call() -> i32 {
    with(Measurement::needs_call).unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn gpucount_begin() {
    with(Measurement::begin);
}

#[unsafe(no_mangle)]
extern "C" fn gpucount_end() {
    with(Measurement::end);
}

/// Ends the journal, so that the report can be made while `close` frees what was used.
#[unsafe(no_mangle)]
extern "C" fn gpucount_finish() {
    with(Measurement::finish);
}

/// Frees the counters, also in the middle of a pass.
#[unsafe(no_mangle)]
extern "C" fn gpucount_close() {
    let _ = catch_unwind(|| {
        let _inside = Inside::enter();
        let Some(measurement) = lock(&OPEN).take() else { return };
        let link = measurement.close();
        // SAFETY: `Link::open` leaked this box. Its helper is idle, and its other users are gone.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(link).cast_mut()) });
    });
}

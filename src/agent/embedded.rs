//! The functions by which a program that already uses CUDA measures a function of its own.
//!
//! The Python package calls them: `open`, then `begin` and `end` around one call for each pass, and
//! always `close`. The calls are one range to a supervisor, whose own program only waits. Nothing
//! subscribes to CUPTI, so the program's own profiler keeps working.

#![allow(unsafe_code)]

use super::collect::counters::Counters;
use super::helper::lock;
use super::link::{self, Link};
use super::process::Agent;
use super::replay::window::Recorder;
use crate::config::{self, AgentConfig};
use crate::journal::{LaunchId, Mode, Problem, Record, Shape, label_key};
use crate::nvidia::driver::{self, Context};
use crate::nvidia::library::Cupti;
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::{Error, Result};
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

struct Measurement {
    agent: &'static Agent,
    counters: Counters,
    context: Context,
    id: LaunchId,
    passes: Vec<u32>,
}

static OPEN: Mutex<Option<Measurement>> = Mutex::new(None);
/// A process keeps the copy that it began with.
static CUPTI: OnceLock<Cupti> = OnceLock::new();

impl Measurement {
    fn new(link: &'static Link, config: AgentConfig, name: &str) -> Result<Self> {
        let no_context =
            "this thread has not used CUDA yet: call the function once before measuring it";
        let context = Context::current().ok_or(Error::Other(no_context.into()))?;
        let device = driver::current_device()?;
        if CUPTI.get().is_none() {
            let chosen = Cupti::choose(config.cupti.as_ref(), true);
            chosen.into_iter().try_for_each(|it| it.map(|cupti| _ = CUPTI.set(cupti)))?;
        }
        let cupti = CUPTI.get().ok_or_else(|| {
            link.write(&Record::Problem(Problem::NoCupti, String::new()));
            Error::Missing("CUPTI")
        })?;
        let shape = Shape { kernel: label_key(name), device: device.0, ..Shape::default() };
        let id = LaunchId { shape: shape.key(), occurrence: 0 };
        for record in [
            Record::Library { folder: cupti.folder.clone(), version: cupti.version },
            Record::Device(device.describe(device.0)),
            Record::Kernel { key: shape.kernel, mangled: name.into(), module: 0 },
            Record::Shape { shape, resident_blocks: None },
            Record::Launch {
                id,
                context: 0,
                stream: 0,
                correlation: 0,
                time: link::now(),
                mode: Mode::Range,
            },
        ] {
            link.write(&record);
        }
        let (pid, config) = (std::process::id(), Box::leak(Box::new(config)));
        let agent = Box::leak(Box::new(Agent { pid, config, link, cupti, injection: None }));
        let mut counters = Counters::new(agent);
        let passes = counters.plan(context, device.0)?.passes.clone();
        Ok(Self { agent, counters, context, id, passes })
    }
}

/// Runs a step of a pass, and returns 1 if it worked. A failure costs only that pass.
fn step(index: usize, work: impl FnOnce(&mut Measurement, u32) -> Result<()>) -> i32 {
    let attempt = || {
        let mut open = lock(&OPEN);
        let (pass, open) = open.as_mut().and_then(|it| Some((*it.passes.get(index)?, it)))?;
        open.agent.link.heartbeat();
        let result = open.context.enter(|| work(open, pass)).flatten();
        result.map_err(|error| open.agent.link.lost(&[open.id], &[pass], error)).ok()
    };
    catch_unwind(AssertUnwindSafe(attempt)).is_ok_and(|it| it.is_some()).into()
}

/// Returns the number of passes. With 0, the supervisor says why.
///
/// # Safety
/// Both arguments are C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucount_open(folder: *const c_char, name: *const c_char) -> usize {
    // SAFETY: the caller's promise.
    let (folder, name) = unsafe { (CStr::from_ptr(folder), CStr::from_ptr(name)) };
    let open = || {
        let folder = Path::new(OsStr::from_bytes(folder.to_bytes()));
        let config = config::read(&folder.join(config::CONFIG_FILE)).ok()?;
        let link = Link::open(folder).ok()?;
        let made = Measurement::new(link, config, &name.to_string_lossy()).inspect_err(|error| {
            link.problem(error);
            link.end();
        });
        Some(lock(&OPEN).insert(made.ok()?).passes.len())
    };
    catch_unwind(open).ok().flatten().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn gpucount_begin(index: usize) -> i32 {
    step(index, |it, pass| {
        driver::synchronize()?;
        it.counters.hold(it.context, Replay::Whole)?;
        it.counters.open(pass, 1)?;
        it.counters.mark(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gpucount_end(index: usize) -> i32 {
    step(index, |it, _| {
        it.counters.mark(false)?;
        it.counters.close(Some(vec![Some(it.id)]))
    })
}

/// Frees the counters, also in the middle of a pass.
#[unsafe(no_mangle)]
extern "C" fn gpucount_close() {
    let _ = catch_unwind(|| {
        let Some(Measurement { agent, mut counters, context, .. }) = lock(&OPEN).take() else {
            return;
        };
        let _ = context.enter(|| counters.close(None));
        agent.link.end();
        counters.release();
        drop(counters);
        // SAFETY: `Link::open` leaked this box. Its helper is idle after `end`, and its other users
        // are gone.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(agent.link).cast_mut()) });
    });
}

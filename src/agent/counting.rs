//! Follows the program's driver calls, and keeps at most one window or pass open.

mod launches;

use super::counters::{Counters, FIRST_ROOM};
use super::gpu::{Gpu, Work};
use super::graphs::Graphs;
use super::live::LivePass;
use super::memory::{Memory, Owner};
use super::picker::{Pick, Picker};
use super::snapshot::Snapshot;
use super::source::Source;
use super::window::{self, LONGEST_GAP, Recorder, Step, Window};
use super::{Agent, kernels, ranges};
use crate::journal::{LaunchId, Mode, Record, Stage};
use crate::nvidia::calls::{self, Call, Effect, Kind};
use crate::nvidia::driver::{self, Context};
use crate::nvidia::launch::Transfer;
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::{Api, Error, Result};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A window that has seen no launch for this long is closed, so that its values are not at risk.
const IDLE: Duration = Duration::from_secs(1);
/// After this many closings for a wait, a program that waits after every launch is taken to go on
/// doing so, and windows span its waits.
const CLOSINGS_FOR_WAITS: u32 = 3;
const MOST_RECORDED_BYTES: usize = 256 << 20;

pub enum Next {
    /// Keep the lock until the call returns, and then call `after_held`.
    Hold,
    Go,
}

struct OpenWindow {
    window: Window<Work>,
    /// The memory map's generation when it was last covered.
    generation: u64,
    ranges: usize,
    bytes: usize,
}

enum Open {
    Window(OpenWindow),
    Live(LivePass),
}

/// What the held call is doing.
enum Pending {
    Steps(Vec<Step<Work>>),
    Live(LaunchId),
    Source(Pick, u32),
}

pub struct Counting {
    agent: &'static Agent,
    picker: Picker,
    memory: Memory,
    graphs: Graphs,
    counters: Counters,
    source: Source,
    gpus: HashMap<Context, (Gpu, Snapshot)>,
    open: Option<(Context, Open)>,
    pending: Option<Pending>,
    last_use: Instant,
    captures: u32,
    closings_for_waits: u32,
    live_room: usize,
    stopped: bool,
}

impl Counting {
    pub fn new(agent: &'static Agent) -> Result<Self> {
        Ok(Self {
            agent,
            picker: Picker::new(agent)?,
            memory: Memory::default(),
            graphs: Graphs::default(),
            counters: Counters::new(agent),
            source: Source::new(agent),
            gpus: HashMap::new(),
            open: None,
            pending: None,
            last_use: Instant::now(),
            captures: 0,
            closings_for_waits: 0,
            live_room: FIRST_ROOM,
            stopped: false,
        })
    }

    /// Called on the way into a call, with what `pick` gave for it.
    pub fn before(&mut self, call: &Call, picks: Option<Vec<Pick>>) -> Next {
        if self.stopped {
            return Next::Go;
        }
        let uses_gpu =
            matches!(call.kind, Kind::Launch | Kind::GraphLaunch | Kind::Transfer | Kind::Download);
        if uses_gpu && self.open.as_ref().is_some_and(|(context, _)| *context != call.context) {
            self.close();
        }
        match call.kind {
            Kind::Launch | Kind::GraphLaunch => return self.before_launch(call, picks),
            Kind::Transfer if self.open.is_some() && self.is_download(call) => {
                return self.before_wait(call);
            }
            Kind::Transfer => return self.before_transfer(call),
            Kind::Wait | Kind::Download => return self.before_wait(call),
            Kind::Allocate | Kind::Measure => self.make_room(call),
            Kind::SetAttribute if self.changes_recorded_kernel(call) => self.close(),
            Kind::ProfilerStart => self.picker.filter.switch(true),
            Kind::ProfilerStop => {
                self.picker.filter.switch(false);
                self.close();
            }
            Kind::Closing => self.before_closing(call),
            _ => {}
        }
        Next::Go
    }

    fn before_closing(&mut self, call: &Call) {
        if self.window().is_some() || !call.name.starts_with("Mem") {
            self.close();
        }
        if ["CtxDestroy", "DevicePrimaryCtxRe"].iter().any(|prefix| call.name.starts_with(prefix)) {
            self.release_counters();
        }
        // During a capture the GPU cannot be waited for, and the next pass replaces the profiler.
        if call.name.ends_with("Unload") && self.counters.patches() && self.captures == 0 {
            self.counters.release();
        }
        // Before the call, so that no other thread can snapshot memory that is being freed.
        if let Some(release) = call.release() {
            self.memory.release(release);
        }
    }

    fn before_wait(&mut self, call: &Call) -> Next {
        if self.open.is_none() {
            return Next::Go;
        }
        // A program that has its result may end with `_exit`, which would lose an open window.
        // Multiplex takes the risk, since it can open the same pass again only at a high price.
        let early =
            self.closings_for_waits < CLOSINGS_FOR_WAITS && self.picker.mode() != Mode::Multiplex;
        if self.agent.orders.eager || self.agent.link.forked || early {
            self.closings_for_waits += 1;
            self.close();
        }
        match call.kind != Kind::Wait && self.window().is_some() {
            true => self.hold(Pending::Steps(Vec::new())),
            false => Next::Go,
        }
    }

    /// `cuMemcpy` does not say which way it copies.
    fn is_download(&self, call: &Call) -> bool {
        call.name.starts_with("Memcpy")
            && !call.name.contains("to")
            && matches!(call.transfer(), Some(Transfer::Copy { to, .. })
                if !self.memory.is_device_address(to.address) && calls::device_of(to.address).is_none())
    }

    fn before_transfer(&mut self, call: &Call) -> Next {
        let Some(device) =
            self.window().and(self.gpus.get(&call.context)).map(|(gpu, _)| gpu.device)
        else {
            return Next::Go;
        };
        let transfer =
            call.transfer().filter(|transfer| self.can_record(transfer, call.context, device));
        let Some(transfer) = transfer.filter(|_| self.cover(call.context) == Ok(true)) else {
            self.close();
            return Next::Go;
        };
        self.hold(Pending::Steps(vec![Step {
            work: Work::Transfer(transfer),
            launch: None,
            selected: false,
            took: 0,
        }]))
    }

    fn can_record(&self, transfer: &Transfer, context: Context, device: u32) -> bool {
        transfer.spans().into_iter().all(|span| self.memory.covers(span, context, device))
            && !matches!(transfer, Transfer::Upload { bytes, .. } if !self.memory.host_pointers(bytes, 4).is_empty())
    }

    /// Gives the snapshot's memory back if the program needs it, or asks how much there is.
    fn make_room(&mut self, call: &Call) {
        const MARGIN: u64 = 256 << 20;
        if !self.gpus.get(&call.context).is_some_and(|(_, snapshot)| snapshot.holds_memory()) {
            return;
        }
        let fits = |bytes: u64| {
            driver::memory_info().is_ok_and(|(free, _)| free >= bytes.saturating_add(MARGIN))
        };
        if !call.requested_bytes().is_some_and(fits) {
            self.close();
            self.release_snapshots();
        }
    }

    /// A replay runs with the kernel's latest attributes, so they must not change under a window.
    fn changes_recorded_kernel(&self, call: &Call) -> bool {
        let (Some(open), Some((handle, attribute, value))) =
            (self.window(), call.attribute_change())
        else {
            return false;
        };
        let Ok(function) = handle.resolve() else { return true };
        function.attribute(attribute) != Ok(value)
            && open
                .window
                .steps
                .iter()
                .any(|step| matches!(step.work, Work::Launch(used, ..) if used == function))
    }

    fn hold(&mut self, pending: Pending) -> Next {
        self.pending = Some(pending);
        self.last_use = Instant::now();
        Next::Hold
    }

    /// Called on the way out of a call that was not held.
    pub fn after(&mut self, call: &Call, effect: Option<Effect>) {
        let (memory, context) = (&mut self.memory, call.context);
        match effect {
            Some(Effect::Allocated(span)) => {
                memory.remove(span);
                memory.add(span, Owner::Context(context));
            }
            Some(Effect::Pooled(_, stream)) if self.captures > 0 && stream.is_capturing() => {}
            Some(Effect::Pooled(span, _)) => match calls::device_of(span.address) {
                Some(device) => memory.add(span, Owner::Device(device)),
                None => memory.uncover(span.address, "a pool of host or managed memory"),
            },
            Some(Effect::Accessible { span, devices }) => match devices[..] {
                [] => memory.remove(span),
                [device] if calls::device_of(span.address) == Some(device) => {
                    memory.add(span, Owner::Device(device))
                }
                _ => memory.uncover(span.address, "peer memory"),
            },
            Some(Effect::Global(span)) => {
                memory.add_global(context, span, driver::is_managed(span.address))
            }
            Some(Effect::Mapped(mapped)) => memory.add_mapped(context, mapped),
            Some(Effect::Array(array)) => memory.add_array(context, array),
            Some(Effect::Uncovered(key, what)) => memory.uncover(key, what),
            Some(Effect::ModuleLoaded(module)) => kernels::name_latest_module(module),
            Some(Effect::CaptureBegan) => self.captures += 1,
            Some(Effect::CaptureEnded) => self.captures = self.captures.saturating_sub(1),
            Some(Effect::Graph(executable, change)) => self.graphs.apply(executable, change),
            None => self.stop_if_satisfied(),
        }
    }

    /// Waits for the held call's work, so that a hang or a fault can be put down to it.
    pub fn after_held(&mut self, call: &Call) {
        let (link, Some(pending)) = (self.agent.link, self.pending.take()) else { return };
        let ended = link.timed("the program's own launches", driver::synchronize);
        let took = self.last_use.elapsed().as_nanos() as u64;
        link.stage(if self.open.is_some() || self.source.is_counting() {
            Stage::Holding
        } else {
            Stage::Idle
        });
        let refused = call.result.filter(|&code| code != 0).map(|code| Error::Status {
            api: Api::Driver,
            function: "",
            code,
        });
        let mut unrun = (Vec::new(), Vec::new());
        let culprit = match (pending, &mut self.open) {
            (Pending::Steps(steps), Some((_, Open::Window(open)))) => {
                let culprit = steps.iter().find_map(|step| step.launch).map(|launch| (launch, 0));
                if refused.is_some() && ended.is_ok() {
                    unrun = (window::selected(&steps), open.window.passes.clone());
                } else {
                    for step in steps {
                        open.ranges += open.window.ranges_of(&step);
                        open.bytes += step.work.bytes();
                        open.window.steps.push(Step { took, ..step });
                    }
                }
                culprit
            }
            (Pending::Live(launch), Some((_, Open::Live(live)))) => {
                if refused.is_some() && ended.is_ok() {
                    live.pop();
                    unrun = (vec![launch], live.passes.clone());
                }
                Some((launch, live.passes[0]))
            }
            (Pending::Source(pick, pass), _) => {
                match ended.clone().and_then(|()| self.source.end(&pick, pass)) {
                    _ if refused.is_some() => unrun = (vec![pick.id], vec![pass]),
                    Ok(()) => {}
                    Err(error) => link.lost(&[pick.id], &[pass], error),
                }
                Some((pick.id, pass))
            }
            _ => None,
        };
        if let (Some(error), (launches, passes)) = (refused, unrun) {
            link.write(&Record::Dropped {
                passes,
                launches,
                deliberate: true,
                reason: format!("the driver refused the launch with {error}"),
            });
        }
        if let Err(error) = ended {
            if let Some((launch, pass)) = culprit {
                link.write(&Record::Fault { launch, pass, error: error.to_string() });
            }
            self.abandon(&error);
        }
        self.last_use = Instant::now();
        if self.window().is_some_and(OpenWindow::is_full) || self.counters.turn_is_over() {
            self.close();
        }
        self.stop_if_satisfied();
    }

    fn window(&self) -> Option<&OpenWindow> {
        match &self.open {
            Some((_, Open::Window(open))) => Some(open),
            _ => None,
        }
    }

    /// Saves whatever memory the open window does not cover yet. Closes it, and returns `false`, if
    /// that memory has too many pointers to mapped host memory.
    fn cover(&mut self, context: Context) -> Result<bool> {
        let (Some((_, Open::Window(open))), Some((gpu, snapshot))) =
            (&mut self.open, self.gpus.get_mut(&context))
        else {
            return Ok(false);
        };
        if open.generation == self.memory.generation {
            return Ok(true);
        }
        driver::synchronize()?;
        let mut regions = self.memory.regions(context, gpu.device);
        regions.extend(gpu.mirror(&self.memory.arrays(context))?);
        if open.window.steps.is_empty() {
            snapshot.begin::<Gpu>(&regions);
            gpu.shadows = Default::default();
        }
        let pointing = snapshot.cover(gpu, &regions, &self.memory.mapped_spans())?;
        let covered = gpu.find_host_pointers(&pointing, &self.memory)?;
        open.generation = self.memory.generation;
        if !covered {
            self.close();
        }
        Ok(covered)
    }

    /// Replays the open window, or closes the open pass, and journals the result.
    fn close(&mut self) {
        if self.open.is_some() {
            self.close_in_background();
            self.agent.link.drain();
            self.agent.link.stage(Stage::Idle);
        }
    }

    /// Leaves the last image on its way to the journal.
    fn close_in_background(&mut self) {
        let Some((context, open)) = self.open.take() else { return };
        let link = self.agent.link;
        link.stage(Stage::Preparing);
        let _ = context.enter(|| match open {
            Open::Live(live) => self.live_room = live.close(&mut self.counters),
            Open::Window(OpenWindow { window, .. }) if window.steps.is_empty() => {}
            Open::Window(OpenWindow { window, .. }) => {
                let ready =
                    driver::synchronize().and_then(|()| self.counters.hold(context, Replay::ByUs));
                match (ready, self.gpus.get_mut(&context)) {
                    (Ok(()), Some((gpu, snapshot))) => {
                        window.replay(snapshot, gpu, &mut self.counters)
                    }
                    (Err(error), _) => link.lost(&window.launches(), &window.passes, error),
                    (Ok(()), None) => {}
                }
            }
        });
        if self.counters.turn_is_over() {
            self.counters.release();
        }
    }

    /// A CUDA error has ended the context, and whatever was open with it.
    fn abandon(&mut self, error: &Error) {
        let (launches, passes) = match self.open.take() {
            Some((_, Open::Window(open))) => (open.window.launches(), open.window.passes),
            Some((_, Open::Live(live))) => (live.launches(), live.passes),
            None => return,
        };
        let _ = self.counters.close(None);
        self.agent.link.stage(Stage::Idle);
        self.agent.link.lost(&launches, &passes, format!("{error} ended the context"));
    }

    fn release_counters(&mut self) {
        self.close();
        self.counters.release();
        self.source.release();
    }

    fn release_snapshots(&mut self) {
        for (context, (gpu, snapshot)) in &mut self.gpus {
            let _ = context.enter(|| snapshot.release(gpu));
        }
    }

    /// The driver is destroying the context, and takes no calls on it.
    pub fn forget(&mut self, context: Context) {
        self.counters.abandon(context);
        if self.open.as_ref().is_some_and(|(open, _)| *open == context) {
            self.abandon(&Error::Other("the program".into()));
        }
        std::mem::forget(self.gpus.remove(&context));
        self.memory.forget(context);
        self.picker.kernels = kernels::Kernels::default();
    }

    /// Called a few times a second, on a thread of the agent's.
    pub fn tick(&mut self) {
        self.picker.write_counts();
        if self.captures > 0 {
            return;
        }
        if self.counters.turn_is_over() || self.source.turn_is_over() {
            self.release_counters();
        } else if self.last_use.elapsed() > IDLE {
            self.close();
        }
    }

    fn stop_if_satisfied(&mut self) {
        if !self.stopped && self.captures == 0 && self.picker.is_satisfied() {
            self.stop();
            self.agent.link.write(&Record::Satisfied);
            self.release_counters();
            self.release_snapshots();
            let _ = self.agent.listen(false);
        }
    }

    /// Finishes what is open, and measures nothing more.
    pub fn stop(&mut self) {
        self.close();
        self.source.release();
        self.picker.write_counts();
        if !std::mem::replace(&mut self.stopped, true) && self.picker.filter.uses_ranges() {
            ranges::report_names();
        }
    }
}

impl OpenWindow {
    fn is_full(&self) -> bool {
        let Window { steps, most_ranges, .. } = &self.window;
        // The next selected launch would begin another stretch.
        self.ranges + 2 > *most_ranges
            || self.bytes >= MOST_RECORDED_BYTES
            || steps.len() >= 64 * most_ranges
            || steps
                .iter()
                .rev()
                .take_while(|step| !step.selected)
                .filter(|step| step.launch.is_some())
                .count()
                > LONGEST_GAP
    }
}

//! Records the timeline, in a timing run and beside the collectors that need one. It takes no call
//! lock, and listens to as few calls as it can.

use super::calls;
pub use super::calls::{add_own_time, arrived, entered};
use super::timeline::{Ledger, Load, Timeline, Verdict, is_later};
use crate::agent::helper::{Inside, lock, poll};
use crate::agent::link;
use crate::agent::process::{AGENT, Agent, guarded, is_active, own_agent};
use crate::agent::state::host;
use crate::agent::state::pace::Level;
use crate::agent::state::ranges::{self, Range, Source};
use crate::agent::state::sites::{self, Sites};
use crate::config::{Job, Tracing};
use crate::ffi::os::OsTracer;
use crate::journal::{Event, HOST_COLLECTIVE, Interval, Mode, Record, label_key, traced_key};
use crate::nvidia::activity_records::{self as records, Activity};
use crate::nvidia::call_kinds::{
    Kind, allocates, begins_a_capture, ends_a_capture, starts_a_context,
};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{Device, Handle};
use crate::nvidia::library::version_name;
use crate::nvidia::{Error, Result};
use crate::selection::Selection;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// Buffers are flushed every this many ticks, which bounds what a crash loses.
const TICKS_PER_FLUSH: u32 = 8;
/// Ranges wait in memory until there are this many, or until the next flush.
const MOST_WAITING: usize = 4096;
/// In nanoseconds.
const SLOW_CALL: u64 = 50_000;
/// The longest that the program's end waits for its last kernel.
const LAST_RECORD: Duration = Duration::from_millis(500);

struct Tracer {
    agent: &'static Agent,
    trace: Tracing,
    /// The filters apply here, and not only to launches that callbacks give rows.
    selects: bool,
    /// The hardware sampler chooses its interval by the launches from before it starts.
    always_on: bool,
    timeline: Mutex<Timeline>,
    /// Locked after `timeline`.
    sites: &'static Mutex<Sites>,
    os: Option<Mutex<OsTracer>>,
    on: AtomicBool,
    started: AtomicBool,
    holding: AtomicBool,
    /// How many streams are being captured, whose launches run nothing.
    captures: AtomicU32,
    /// One more than the correlation ID of the latest launch that must get a record.
    latest_launch: AtomicU64,
    has_lost: AtomicBool,

    uses_ranges: bool,
    /// The GPUs that have been described.
    devices: Mutex<HashSet<u32>>,
    names: Mutex<HashMap<Handle, u64>>,
    ticks: AtomicU32,
    /// Held during a flush, so that the process cannot exit in the middle of one.
    finished: Mutex<bool>,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();
thread_local!(static QUEUEING: Cell<Option<u32>> = const { Cell::new(None) });

impl Tracer {
    fn switch(&self, on: bool) -> Result<()> {
        if self.on.swap(on, Ordering::Relaxed) == on {
            return Ok(());
        }
        let work = [records::KERNEL, records::MEMCPY, records::PEER_MEMCPY, records::MEMSET];
        let calls =
            [records::RUNTIME_API, records::DRIVER_API].into_iter().filter(|_| self.trace.api);
        work.into_iter()
            .chain(calls)
            .try_for_each(|kind| self.agent.cupti.record_activity(kind, on))
    }

    fn begin(&self, on: bool) -> Result<()> {
        let cupti = self.agent.cupti;
        cupti.use_system_thread_ids();
        cupti.receive_activity(|activities, lost| guarded(|| receive(activities, lost)))?;
        self.hold(!self.agent.link.forked);
        self.switch(on)
    }

    /// Tells the supervisor whether a sudden end would lose records.
    fn hold(&self, holding: bool) {
        if self.selects && self.holding.swap(holding, Ordering::Relaxed) != holding {
            self.agent.link.hold_records(holding);
        }
    }

    fn lacks_last_record(&self) -> bool {
        let recorded = lock(&self.timeline).latest_kernel;
        let launch = self.latest_launch.load(Ordering::Relaxed).checked_sub(1);
        launch.is_some_and(|launch| recorded.is_none_or(|it| is_later(launch as u32, it)))
            && !self.has_lost.load(Ordering::Relaxed)
    }

    /// A program may end with its last launches still queued.
    fn await_last_record(&self) {
        poll(LAST_RECORD, Duration::from_millis(1), || {
            self.lacks_last_record().then(|| self.flush(false)).is_none()
        });
    }

    fn write(&self, timeline: &mut Timeline) {
        let records = timeline.take(&mut lock(self.sites));
        records.iter().for_each(|record| self.agent.link.write(record));
    }

    /// Adds an event that has a label, unless the profiler is stopped.
    fn add(&self, text: &str, event: impl FnOnce(u64) -> Event) {
        if !self.started.load(Ordering::Relaxed) {
            return;
        }
        let mut timeline = lock(&self.timeline);
        timeline.events.push(event(lock(self.sites).label(text)));
        if timeline.events.len() >= MOST_WAITING || self.agent.link.forked {
            self.write(&mut timeline);
        }
    }

    fn take_os_calls(&self) {
        let Some((calls, lost)) = self.os.as_ref().map(|os| lock(os).take()) else { return };
        for call in calls {
            let (thread, time) = (call.thread as u32, Interval::between(call.start, call.end));
            self.add(call.name(), |label| Event::OsCall { label, thread, time });
        }
        lock(&self.timeline).records.extend((lost > 0).then_some(Record::Lost(lost)));
    }

    fn flush(&self, last: bool) {
        let mut finished = lock(&self.finished);
        if *finished {
            return;
        }
        *finished = last;
        let _ = self.agent.cupti.flush_activity(last);
        self.take_os_calls();
        let (seen, file) = host::take(&mut lock(self.sites));
        lock(&self.timeline).events.extend(seen);
        if last {
            lock(self.sites).give_up_drafts();
        }
        self.write(&mut lock(&self.timeline));
        let file = file.into_iter().filter_map(|path| host::hand_over(path, self.agent.link));
        file.for_each(|path| self.agent.link.write(&Record::Operators(path)));
    }

    fn is_overview(&self) -> bool {
        self.agent.config.job == Job::Count(Mode::Overview)
    }

    /// Stands for the name of the call's kernel, or else for the call. A handle would not do: cuDNN
    /// builds the same kernel anew for each length of a sequence.
    fn name_key(&self, call: &Call) -> u64 {
        // The driver is asked nothing during a stream capture, which some calls would spoil.
        let launch = call.launch().filter(|_| self.captures.load(Ordering::Relaxed) == 0);
        let Some(handle) = launch.map(|it| it.handle) else { return label_key(call.name()) };
        let known = lock(&self.names).get(&handle).copied();
        known.unwrap_or_else(|| {
            let _inside = Inside::enter();
            let name = handle.resolve().and_then(|it| it.name()).unwrap_or_default();
            let key = traced_key(name.as_bytes());
            lock(&self.names).insert(handle, key);
            key
        })
    }

    fn judge(&self, call: &Call) {
        let mut timeline = lock(&self.timeline);
        let verdict = match (timeline.filter.started, timeline.filter.ranges_allow(ranges::is_open))
        {
            (false, _) => Verdict::Stopped,
            (true, true) => Verdict::Allowed,
            (true, false) => Verdict::OutOfRange,
        };
        timeline.judge(call.correlation, verdict);
    }
}

fn number_of(ordinal: u32) -> u32 {
    AGENT.get().map_or(ordinal, |agent| agent.number_of(Device(ordinal)))
}

pub fn start(agent: &'static Agent, trace: Tracing) -> Result<()> {
    let (cupti, config) = (agent.cupti, agent.config);
    if !records::layouts_known(cupti.version) {
        return Err(Error::Other(format!(
            "the activity records of CUPTI {} in {} are newer than the ones gpucount can read \
             (12.4 to 13.x)",
            version_name(cupti.version),
            cupti.folder.display()
        )));
    }
    let (selects, always_on) = (config.job != Job::List, matches!(config.job, Job::Count(_)));
    let timeline = Timeline::new(
        &if selects { config.selection.clone() } else { Selection::default() },
        number_of,
    )
    .map_err(Error::Other)?;
    let (started, uses_ranges) =
        (timeline.filter.started && is_active(), timeline.filter.uses_ranges());
    let tracer = TRACER.get_or_init(|| Tracer {
        agent,
        trace,
        selects,
        always_on,
        timeline: Mutex::new(timeline),
        sites: sites::start(trace, config.job == Job::Count(Mode::Overview)),
        os: OsTracer::find().filter(|_| trace.osrt).map(Mutex::new),
        on: AtomicBool::new(false),
        started: AtomicBool::new(started),
        holding: AtomicBool::new(false),
        captures: AtomicU32::new(0),
        latest_launch: AtomicU64::new(0),
        has_lost: AtomicBool::new(false),

        uses_ranges,
        devices: Mutex::default(),
        names: Mutex::default(),
        ticks: AtomicU32::new(0),
        finished: Mutex::new(false),
    });
    if trace.osrt && tracer.os.is_none() {
        agent.link.note(
            "some OS calls were not traced, because a process was started without LD_PRELOAD"
                .into(),
        );
    }
    if !is_active() {
        return Ok(());
    }
    agent.subscriber().iter().try_for_each(|subscriber| subscriber.listen_to_start())?;
    tracer.begin(started || always_on)
}

/// Before a capture, forgets all that earlier journals were told.
pub fn prepare_capture() -> Result<()> {
    let Some(tracer) = TRACER.get() else { return Ok(()) };
    let mut timeline =
        Timeline::new(&tracer.agent.config.selection, number_of).map_err(Error::Other)?;
    // What came too late for the capture before is thrown away.
    host::take(&mut lock(tracer.sites));
    calls::take(&mut lock(tracer.sites));
    sites::shrink();
    timeline.during = 0..0;
    *lock(&tracer.timeline) = timeline;
    *lock(&tracer.finished) = false;
    lock(&tracer.names).clear();
    lock(&tracer.devices).clear();
    tracer.holding.store(false, Ordering::Relaxed);
    describe_devices(tracer);
    Ok(())
}

pub fn begin_capture() -> Result<()> {
    let Some(tracer) = TRACER.get() else { return Ok(()) };
    lock(&tracer.timeline).during = link::now()..u64::MAX;
    tracer.started.store(true, Ordering::Relaxed);
    tracer.begin(true)
}

/// Records stay on, but no later work is kept.
pub fn end_capture() {
    with_timeline(|timeline| timeline.during.end = link::now());
    TRACER.get().into_iter().for_each(|it| it.started.store(false, Ordering::Relaxed));
}

fn receive(activities: &mut dyn Iterator<Item = Activity>, mut lost: u64) {
    // A graph that has been traced may go on giving records after its capture.
    let Some(tracer) = TRACER.get().filter(|it| it.agent.link.folder().is_some()) else { return };
    sites::catch_up();
    let mut timeline = lock(&tracer.timeline);
    for activity in activities {
        // Locked for one record at a time, since launches need it.
        let sites = &mut lock(tracer.sites);
        let name = |runtime, id| tracer.agent.cupti.api_name(runtime, id);
        // Work that has not ended with a capture is simply no part of it.
        lost += u64::from(!timeline.add(activity, sites, name) && is_active());
    }
    timeline.records.extend((lost > 0).then_some(Record::Lost(lost)));
    tracer.has_lost.fetch_or(lost > 0, Ordering::Relaxed);
    tracer.write(&mut timeline);
}

pub fn driver_started() {
    let Some(Tracer { agent, trace, .. }) = TRACER.get() else { return };
    if trace.gpu_faults || trace.cpu_faults {
        let code = match agent.cupti.record_unified_memory(trace.gpu_faults, trace.cpu_faults) {
            Ok(()) => 0,
            Err(Error::Status { code, .. }) => code,
            Err(_) => -1,
        };
        agent.link.write(&Record::Events(vec![Event::FaultCounters(code)]));
    }
}

pub fn queues_work(kind: Kind, name: &str) -> bool {
    matches!(kind, Kind::Launch | Kind::GraphLaunch)
        || name.starts_with("Memcpy")
        || name.starts_with("Memset")
}

/// The driver calls that the timeline needs now.
pub fn wants(kind: Kind, name: &str) -> bool {
    TRACER.get().is_some_and(|tracer| {
        let forked = tracer.agent.link.forked;
        let is_quiet = Level::current() == Level::Quiet;
        if !is_active() {
            return begins_a_capture(name) || ends_a_capture(name);
        }
        matches!(kind, Kind::Launch | Kind::ProfilerStart | Kind::ProfilerStop)
            // An overview says which calls the host spent its time in.
            || tracer.is_overview() && (kind == Kind::GraphLaunch || kind != Kind::Harmless && !is_quiet)
            || begins_a_capture(name)
            || ends_a_capture(name)
            || queues_work(kind, name) && !is_quiet && (tracer.uses_ranges || forked || sites::are_followed())
            || matches!(kind, Kind::Wait | Kind::Download) && forked
            || name == "MemAllocManaged"
            || starts_a_context(name)
    })
}

/// On the way into a call, before any collector.
pub fn entering(call: &Call) {
    let Some(tracer) = TRACER.get() else { return };
    if matches!(call.kind(), Kind::ProfilerStart | Kind::ProfilerStop) && tracer.selects {
        let mut timeline = lock(&tracer.timeline);
        timeline.filter.switch(call.kind() == Kind::ProfilerStart);
        let started = timeline.filter.started;
        drop(timeline);
        tracer.take_os_calls();
        tracer.started.store(started, Ordering::Relaxed);
        tracer.judge(call);
        let _ = tracer
            .switch(started || tracer.always_on)
            .inspect_err(|error| tracer.agent.link.problem(error));
    } else if queues_work(call.kind(), call.name()) {
        // A forked process also hears of the copies that it waits for in quiet steps.
        if Level::current() == Level::Quiet {
            return;
        }
        tracer.hold(true);
        if tracer.uses_ranges {
            tracer.judge(call);
        }
        // A graph may be captured before the profiler starts, and launched after.
        if tracer.started.load(Ordering::Relaxed) || tracer.captures.load(Ordering::Relaxed) > 0 {
            QUEUEING.set(Some(call.correlation));
            sites::launching(call.correlation, || tracer.name_key(call));
        }
    } else if tracer.is_overview()
        && tracer.started.load(Ordering::Relaxed)
        && Level::current() != Level::Quiet
    {
        match call.kind() {
            Kind::Wait => sites::waiting(call.correlation),
            _ if allocates(call.name()) => sites::allocating(call.correlation),
            _ => {}
        }
    }
}

/// The correlation ID of the launch or copy that this thread is in, if that gets a site.
pub fn queueing_call() -> Option<u32> {
    QUEUEING.get()
}

/// What a launch runs and in how many blocks, unless it is being captured or is not wanted.
pub fn running_launch(call: &Call) -> Option<(u64, u64)> {
    let runs = |it: &&Tracer| {
        it.started.load(Ordering::Relaxed) && it.captures.load(Ordering::Relaxed) == 0
    };
    let tracer = TRACER.get().filter(runs)?;
    if let Some((graph, _)) = call.graph_launch() {
        return Some((graph.0, 1));
    }
    let blocks = call.launch()?.geometry.grid.iter().map(|&it| u64::from(it)).product();
    Some((tracer.name_key(call), blocks))
}

/// From the call with this correlation ID on, records are kept unless the level is quiet.
pub fn judge_by_level(from: u32) {
    let verdict = if Level::current() == Level::Quiet { Verdict::Quiet } else { Verdict::Allowed };
    with_timeline(|timeline| timeline.judge(from, verdict));
}

/// The share of the time since `measure_load_anew` in which the GPU, which is idle, has had work.
pub fn load() -> f64 {
    catch_up();
    with_timeline(|timeline| timeline.load.share()).unwrap_or(0.0)
}

pub fn measure_load_anew() {
    with_timeline(|timeline| timeline.load = Load::since(link::now()));
}

/// On the way out of a call, before any collector.
pub fn leaving(call: &Call) {
    let Some(tracer) = TRACER.get() else { return };
    QUEUEING.set(None);
    let time = calls::time();
    let is_traced = tracer.started.load(Ordering::Relaxed) && Level::current() != Level::Quiet;
    if tracer.is_overview() && is_traced && call.kind() != Kind::Harmless {
        calls::note(call, time);
    }
    if tracer.always_on && time.duration >= SLOW_CALL {
        let thread = ranges::thread();
        tracer.add(&format!("cu{}", call.name()), |label| Event::SlowCall { label, thread, time });
    }
    if call.kind() == Kind::Launch {
        let runs = call.result() == Some(0) && tracer.captures.load(Ordering::Relaxed) == 0;
        if runs && tracer.on.load(Ordering::Relaxed) {
            tracer.latest_launch.store(u64::from(call.correlation) + 1, Ordering::Relaxed);
        }
        // The commonest call, for which nothing below applies.
        return;
    } else if begins_a_capture(call.name()) && call.result() == Some(0) {
        tracer.captures.fetch_add(1, Ordering::Relaxed);
    } else if ends_a_capture(call.name()) {
        let _ = tracer
            .captures
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1));
    }
    let has_waited = || {
        call.kind() == Kind::Wait || Inside::enter().is_some_and(|_inside| call.copies_to_host())
    };
    if let Some(span) = call.managed_allocation() {
        lock(&tracer.timeline).events.push(Event::Managed {
            address: span.address,
            bytes: span.bytes,
            time: time.end(),
        });
    } else if tracer.agent.link.forked && tracer.holding.load(Ordering::Relaxed) && has_waited() {
        // A forked worker ends with `_exit`, and its last wait is the last chance to flush.
        tracer.flush(false);
        tracer.hold(false);
        add_own_time(time.end());
    } else if starts_a_context(call.name()) && call.result() == Some(0) {
        tracer.agent.renew_exit_handler();
        describe_devices(tracer);
    }
}

fn describe_devices(tracer: &Tracer) {
    let mut known = lock(&tracer.devices);
    for device in (0..).map(Device).take_while(|device| device.uuid().is_ok()) {
        if known.insert(device.0) {
            tracer
                .agent
                .link
                .write(&Record::Device(device.describe(tracer.agent.number_of(device))));
        }
    }
}

pub fn range_ended(range: &Range) {
    // The operators that gpucount itself has asked for are in the sites.
    let Some(tracer) = TRACER.get() else { return };
    if range.source != Source::Program
        && tracer.trace.python
        && !range.label.starts_with(HOST_COLLECTIVE)
    {
        return;
    }
    if Level::current() != Level::Quiet && own_agent().is_some() {
        let time = Interval::between(range.start, link::now());
        tracer.add(&range.label, |label| Event::Range { label, thread: range.thread, time });
    }
}

/// Runs `work` on the timeline, if there is one.
pub fn with_timeline<T>(work: impl FnOnce(&mut Timeline) -> T) -> Option<T> {
    TRACER.get().map(|tracer| work(&mut lock(&tracer.timeline)))
}

pub fn hide_stream(stream: u32) {
    with_timeline(|timeline| timeline.hidden.insert(stream));
}

/// Takes in the records of all work that has ended.
pub fn catch_up() {
    TRACER.get().into_iter().for_each(|tracer| tracer.flush(false));
}

/// What the kernels have done since the last call.
pub fn take_ledger() -> Ledger {
    catch_up();
    with_timeline(|timeline| timeline.ledger.replace(Ledger::default()))
        .flatten()
        .unwrap_or_default()
}

/// Runs a replay without the instructions that tracing adds to every warp.
pub fn untraced(replay: impl FnOnce()) {
    let tracer = TRACER.get().filter(|tracer| tracer.on.load(Ordering::Relaxed));
    tracer.iter().for_each(|tracer| _ = tracer.switch(false));
    replay();
    tracer.iter().for_each(|tracer| _ = tracer.switch(true));
}

pub fn tick() {
    match TRACER.get() {
        Some(tracer)
            if tracer.ticks.fetch_add(1, Ordering::Relaxed) % TICKS_PER_FLUSH
                == TICKS_PER_FLUSH - 1 =>
        {
            tracer.flush(false)
        }
        Some(tracer) => tracer.take_os_calls(),
        None => {}
    }
}

pub fn finish() {
    if let Some(tracer) = TRACER.get() {
        let is_checked = tracer.selects && is_active();
        if is_checked {
            tracer.await_last_record();
        }
        tracer.flush(true);
        // Another user of CUPTI can take its buffers or turn its records off, and CUPTI says nothing.
        if is_checked && tracer.lacks_last_record() {
            let reason = "the records of the last launches never came: they had not run yet, or \
                          the program's own profiler took CUPTI's records over";
            tracer.agent.link.write(&Record::Truncated(reason.into()));
        }
        if tracer.uses_ranges {
            ranges::report_names(tracer.agent.link);
        }
    }
}

/// Turning records off spares the program a part of their cost.
pub fn switch(on: bool) {
    if let Some(tracer) = TRACER.get() {
        let _ = tracer.switch(on).inspect_err(|error| tracer.agent.link.problem(error));
    }
}

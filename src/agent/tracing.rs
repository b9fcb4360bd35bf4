//! The timeline: turns CUPTI's activity records into journal events as they arrive.

use super::filter::{Candidate, Filter};
use super::{Agent, guarded, link, lock, own_agent, ranges};
use crate::journal::{Event, Interval, Record, Shape, Stage};
use crate::nvidia::activity_records::{self as records, Activity};
use crate::nvidia::calls::{Call, Kind};
use crate::nvidia::driver::Device;
use crate::nvidia::library::version_name;
use crate::nvidia::{Error, Result};
use crate::orders::{Job, Selection, Trace};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

/// Buffers are flushed every this many ticks, which bounds what a crash loses.
const TICKS_PER_FLUSH: u32 = 8;
/// Ranges wait in memory until there are this many, or until the next flush.
const MOST_WAITING: usize = 4096;

/// The key of a kernel that is known only by its name, as in an activity record.
pub fn traced_key(mangled: &[u8]) -> u64 {
    !xxhash_rust::xxh3::xxh3_64(mangled)
}

/// Turns activity into records. It knows nothing of where they go.
pub struct Timeline {
    filter: Filter,
    /// Whether the filter accepts each kernel's name.
    kernels: HashMap<u64, bool>,
    shapes: HashMap<Shape, u64>,
    labels: HashSet<u64>,
    calls: HashMap<(bool, u32), u64>,
    /// Runs of correlation IDs, each starting where the NVTX filters' verdict changed.
    verdicts: Vec<(u32, bool)>,
    records: Vec<Record>,
    events: Vec<Event>,
}

impl Timeline {
    pub fn new(selection: &Selection) -> std::result::Result<Self, String> {
        Ok(Self {
            filter: Filter::new(selection)?,
            kernels: HashMap::new(),
            shapes: HashMap::new(),
            labels: HashSet::new(),
            calls: HashMap::new(),
            verdicts: Vec::new(),
            records: Vec::new(),
            events: Vec::new(),
        })
    }

    fn label(&mut self, text: &str) -> u64 {
        let key = xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        if self.labels.insert(key) {
            self.records.push(Record::Label(key, text.into()));
        }
        key
    }

    /// Returns `false` for work that had not ended.
    pub fn add(&mut self, activity: Activity, api_name: impl Fn(bool, u32) -> String) -> bool {
        let event = match activity {
            Activity::Unfinished => return false,
            Activity::Kernel { name, shape, context, stream, correlation, time } => {
                let kernel = traced_key(name);
                let name_accepted = *self.kernels.entry(kernel).or_insert_with(|| {
                    let mangled = String::from_utf8_lossy(name).into_owned();
                    let accepted = self.filter.accepts_name(&mangled);
                    self.records.push(Record::Kernel { key: kernel, mangled, module: 0 });
                    accepted
                });
                let shape = Shape { kernel, ..shape };
                let key = *self.shapes.entry(shape).or_insert_with(|| {
                    self.records.push(Record::Shape { shape, resident_blocks: None });
                    shape.key()
                });
                let earlier = self.verdicts.partition_point(|&(first, _)| first <= correlation);
                let allowed = earlier == 0 || self.verdicts[earlier - 1].1;
                let candidate = Candidate {
                    kernel,
                    shape: key,
                    name_accepted,
                    device: shape.device,
                    context,
                    stream,
                };
                if !self.filter.select(candidate, allowed) {
                    return true;
                }
                Event::Kernel { shape: key, context, stream, correlation, time }
            }
            Activity::Copy { kind, device, stream, bytes, time } => {
                Event::Copy { label: self.label(kind), device, stream, bytes, time }
            }
            Activity::Api { runtime, id, thread, correlation, time } => {
                let label = self
                    .calls
                    .get(&(runtime, id))
                    .copied()
                    .unwrap_or_else(|| self.label(&api_name(runtime, id)));
                self.calls.insert((runtime, id), label);
                Event::Api { label, thread, correlation, time }
            }
            Activity::CpuFault { address, pc, time } => Event::CpuFault { address, pc, time },
            Activity::GpuFault { access, device, address, groups, time } => {
                Event::GpuFault { label: self.label(access), device, address, groups, time }
            }
            Activity::Migration { direction, cause, address, bytes, time } => Event::Migration {
                direction: self.label(direction),
                cause: self.label(cause),
                address,
                bytes,
                time,
            },
        };
        self.events.push(event);
        true
    }

    pub fn take(&mut self) -> Vec<Record> {
        if !self.events.is_empty() {
            self.records.push(Record::Events(std::mem::take(&mut self.events)));
        }
        std::mem::take(&mut self.records)
    }
}

struct Tracer {
    agent: &'static Agent,
    trace: Trace,
    timeline: Mutex<Timeline>,
    on: AtomicBool,
    holding: AtomicBool,
    uses_ranges: bool,
    /// The GPUs that have been described.
    devices: Mutex<HashSet<u32>>,
    ticks: AtomicU32,
    /// Held during a flush, so that the process cannot exit in the middle of one.
    finished: Mutex<bool>,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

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

    /// Tells the supervisor whether a sudden end would lose records.
    fn hold(&self, holding: bool) {
        if self.agent.orders.job == Job::Nothing
            && self.holding.swap(holding, Ordering::Relaxed) != holding
        {
            self.agent.link.stage(if holding { Stage::Holding } else { Stage::Idle });
        }
    }

    fn write(&self, timeline: &mut Timeline) {
        timeline.take().iter().for_each(|record| self.agent.link.write(record));
    }

    fn flush(&self, last: bool) {
        let mut finished = lock(&self.finished);
        if !std::mem::replace(&mut *finished, last) {
            let _ = self.agent.cupti.flush_activity(last);
            self.write(&mut lock(&self.timeline));
        } else {
            *finished = true;
        }
    }
}

pub(super) fn start(agent: &'static Agent, trace: Trace) -> Result<()> {
    let cupti = agent.cupti;
    if !records::layouts_known(cupti.version) {
        return Err(Error::Other(format!(
            "the activity records of CUPTI {} in {} are newer than the ones gpucount can read (12.6 to 13.x)",
            version_name(cupti.version),
            cupti.folder.display()
        )));
    }
    // Where launches get their rows from callbacks, those have done the selecting.
    let selection = if agent.orders.job == Job::Nothing {
        &agent.orders.selection
    } else {
        &Selection::default()
    };
    let timeline = Timeline::new(selection).map_err(Error::Other)?;
    let (started, uses_ranges) = (timeline.filter.started, timeline.filter.uses_ranges());
    let tracer = TRACER.get_or_init(|| Tracer {
        agent,
        trace,
        timeline: Mutex::new(timeline),
        on: AtomicBool::new(false),
        holding: AtomicBool::new(false),
        uses_ranges,
        devices: Mutex::default(),
        ticks: AtomicU32::new(0),
        finished: Mutex::new(false),
    });
    cupti.receive_activity(|activities, lost| guarded(|| receive(activities, lost)))?;
    agent.subscriber.listen_to_start()?;
    tracer.hold(!agent.link.forked);
    tracer.switch(started)
}

fn receive(activities: &mut dyn Iterator<Item = Activity>, mut lost: u64) {
    let Some(tracer) = TRACER.get() else { return };
    let mut timeline = lock(&tracer.timeline);
    for activity in activities {
        lost += u64::from(
            !timeline.add(activity, |runtime, id| tracer.agent.cupti.api_name(runtime, id)),
        );
    }
    timeline.records.extend((lost > 0).then_some(Record::Lost(lost)));
    tracer.write(&mut timeline);
}

pub(super) fn driver_started() {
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

/// The driver calls that `observe` needs. Launches are left out where possible, for speed.
pub(super) fn wants(kind: Kind, name: &str) -> bool {
    TRACER.get().is_some_and(|tracer| match kind {
        Kind::ProfilerStart | Kind::ProfilerStop => true,
        Kind::Launch | Kind::GraphLaunch => tracer.uses_ranges || tracer.agent.link.forked,
        Kind::Wait | Kind::Download => tracer.agent.link.forked,
        _ => {
            name == "MemAllocManaged"
                || name == "DevicePrimaryCtxRetain"
                || name.starts_with("CtxCreate")
        }
    })
}

pub(super) fn observe(call: &Call) {
    let Some(tracer) = TRACER.get().filter(|_| wants(call.kind, call.name)) else { return };
    match (call.kind, call.result) {
        (Kind::ProfilerStart | Kind::ProfilerStop, None)
            if tracer.agent.orders.job == Job::Nothing =>
        {
            let mut timeline = lock(&tracer.timeline);
            timeline.filter.switch(call.kind == Kind::ProfilerStart);
            let on = timeline.filter.started;
            drop(timeline);
            let _ = tracer.switch(on).inspect_err(|error| tracer.agent.link.problem(error));
        }
        (Kind::Launch | Kind::GraphLaunch, None) => {
            tracer.hold(true);
            let mut timeline = lock(&tracer.timeline);
            let allowed = timeline.filter.ranges_allow();
            if timeline.verdicts.last().is_none_or(|&(_, last)| last != allowed) {
                timeline.verdicts.push((call.correlation, allowed));
            }
        }
        // A forked worker ends with `_exit`, and its last wait is the last chance to flush.
        (Kind::Wait | Kind::Download, Some(_)) => {
            tracer.flush(false);
            tracer.hold(false);
        }
        (Kind::Harmless | Kind::Closing, Some(0)) => match call.managed_allocation() {
            Some(span) => {
                let event =
                    Event::Managed { address: span.address, bytes: span.bytes, time: link::now() };
                lock(&tracer.timeline).events.push(event);
            }
            None => {
                super::finish_first();
                describe_devices(tracer);
            }
        },
        _ => {}
    }
}

fn describe_devices(tracer: &Tracer) {
    let mut known = lock(&tracer.devices);
    for device in (0..).map(Device).take_while(|device| device.uuid().is_ok()) {
        if known.insert(device.0) {
            tracer.agent.link.write(&Record::Device(device.describe()));
        }
    }
}

pub(super) fn range(name: String, thread: u32, time: Interval) {
    let Some(tracer) =
        own_agent().and(TRACER.get()).filter(|tracer| tracer.on.load(Ordering::Relaxed))
    else {
        return;
    };
    let mut timeline = lock(&tracer.timeline);
    let label = timeline.label(&name);
    timeline.events.push(Event::Range { label, thread, time });
    if timeline.events.len() >= MOST_WAITING || tracer.agent.link.forked {
        tracer.write(&mut timeline);
    }
}

pub(super) fn tick() {
    if let Some(tracer) = TRACER.get().filter(|tracer| {
        tracer.ticks.fetch_add(1, Ordering::Relaxed) % TICKS_PER_FLUSH == TICKS_PER_FLUSH - 1
    }) {
        tracer.flush(false);
    }
}

pub(super) fn finish() {
    if let Some(tracer) = TRACER.get() {
        tracer.flush(true);
        if tracer.uses_ranges {
            ranges::report_names();
        }
    }
}

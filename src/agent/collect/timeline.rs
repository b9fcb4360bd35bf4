//! Turns activity records into journal events. It knows nothing of where they go.

use super::sampled::interval::Gaps;
use super::sampled::rhythm::Rhythm;
use crate::agent::state::sites::{Origin, Sites};
use crate::journal::{Event, Interval, Record, Shape, traced_key};
use crate::nvidia::activity_records::Activity;
use crate::selection::{Candidate, Filter, Selection};
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

/// What the filters make of the calls from some correlation ID on.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Allowed,
    /// The NVTX filters leave its kernels out.
    OutOfRange,
    /// The profiler is stopped.
    Stopped,
    /// They are counted instead. A graph that has been traced goes on giving records.
    Quiet,
}

/// The launches and the GPU time of each kernel, by grid and block.
pub type Costs = HashMap<u64, HashMap<[[u32; 3]; 2], (u64, u64)>>;

/// What the selected kernels have done since the overview last looked.
#[derive(Default)]
pub struct Ledger {
    pub costs: Costs,
    /// The time, stream and kernel of the latest launches, selected or not.
    pub launches: VecDeque<(Interval, u32, u64)>,
}

const MOST_IN_LEDGER: usize = 1 << 16;

/// How much of the time since some moment the GPU has had work.
#[derive(Default)]
pub struct Load {
    since: u64,
    end: u64,
    busy: u64,
}

impl Load {
    pub fn since(time: u64) -> Self {
        Self { since: time, end: time, busy: 0 }
    }

    fn add(&mut self, work: Interval) {
        self.busy += work.end().saturating_sub(work.start.max(self.since));
        self.end = self.end.max(work.end());
    }

    pub fn share(&self) -> f64 {
        self.busy as f64 / (self.end - self.since).max(1) as f64
    }
}

pub struct Timeline {
    pub filter: Filter,
    /// Whether the filter accepts each kernel's name.
    kernels: HashMap<u64, bool>,
    shapes: HashMap<Shape, u64>,
    calls: HashMap<(bool, u32), u64>,
    verdicts: Vec<(u32, Verdict)>,
    /// The agent's own streams.
    pub hidden: HashSet<u32>,
    /// From when the hardware sampler needs to know of unselected work too.
    pub sampled_since: Option<u64>,
    /// When a capture began and ended. A graph that runs while the records go on or off gets the
    /// start times of an earlier launch, or wrong end times.
    pub during: Range<u64>,
    pub gaps: Gaps,
    pub rhythm: Rhythm,
    pub load: Load,
    /// Kept only where it starts as `Some`.
    pub ledger: Option<Ledger>,
    /// The highest correlation ID among the kernels' records.
    pub latest_kernel: Option<u32>,
    /// What the report calls a GPU, by its ordinal in this process.
    number_of: fn(u32) -> u32,
    pub records: Vec<Record>,
    pub events: Vec<Event>,
    /// Events that wait for their site.
    unplaced: Vec<((u32, u64), Event)>,
}

/// Correlation IDs wrap around.
pub fn is_later(correlation: u32, other: u32) -> bool {
    correlation.wrapping_sub(other) as i32 > 0
}

impl Timeline {
    pub fn new(selection: &Selection, number_of: fn(u32) -> u32) -> Result<Self, String> {
        let filter = Filter::new(selection)?;
        Ok(Self {
            verdicts: vec![(0, if filter.started { Verdict::Allowed } else { Verdict::Stopped })],
            filter,
            kernels: HashMap::new(),
            shapes: HashMap::new(),
            calls: HashMap::new(),
            hidden: HashSet::new(),
            sampled_since: None,
            during: 0..u64::MAX,
            gaps: Gaps::default(),
            rhythm: Rhythm::default(),
            load: Load::default(),
            ledger: None,
            latest_kernel: None,
            number_of,
            records: Vec::new(),
            events: Vec::new(),
            unplaced: Vec::new(),
        })
    }

    pub fn judge(&mut self, correlation: u32, verdict: Verdict) {
        if self.verdicts.last().is_none_or(|&(_, last)| last != verdict) {
            self.verdicts.push((correlation, verdict));
        }
    }

    fn verdict(&self, correlation: u32) -> Verdict {
        self.verdicts[self.verdicts.partition_point(|&(first, _)| first <= correlation).max(1) - 1]
            .1
    }

    fn unselected(&mut self, device: u32, time: Interval) {
        if self.sampled_since.is_some_and(|since| time.end() >= since) {
            self.events.push(Event::Unselected { device: (self.number_of)(device), time });
        }
    }

    /// `source` is a correlation ID, and a graph's node or 0.
    fn place(&mut self, source: (u32, u64), mut event: Event, sites: &mut Sites) {
        match (sites.origin_of(source.0, source.1), &mut event) {
            (Origin::Pending, _) => return self.unplaced.push((source, event)),
            (
                Origin::Known(key),
                Event::Kernel { site, .. } | Event::Copy { site, .. } | Event::Call { site, .. },
            ) => *site = Some(key),
            _ => {}
        }
        self.events.push(event);
    }

    /// Returns `false` for work that had not ended.
    pub fn add(
        &mut self,
        activity: Activity,
        sites: &mut Sites,
        api_name: impl Fn(bool, u32) -> String,
    ) -> bool {
        if let Activity::Kernel { correlation, .. } = activity
            && self.latest_kernel.is_none_or(|latest| is_later(correlation, latest))
        {
            self.latest_kernel = Some(correlation);
        }
        if let Activity::Kernel { time, .. } | Activity::Copy { time, .. } = activity {
            self.load.add(time);
        }
        let event = match activity {
            Activity::Unfinished => return false,
            Activity::Kernel { stream, time, .. } | Activity::Copy { stream, time, .. }
                if self.hidden.contains(&stream)
                    || time.start < self.during.start
                    || time.end() > self.during.end =>
            {
                return true;
            }
            Activity::Kernel { correlation, .. } | Activity::Copy { correlation, .. }
                if self.verdict(correlation) == Verdict::Quiet =>
            {
                return true;
            }
            Activity::Kernel { name, shape, context, stream, correlation, node, time } => {
                let (kernel, verdict) = (traced_key(name), self.verdict(correlation));
                let ordinal = shape.device;
                self.gaps.add(time);
                self.rhythm.add((kernel, shape.grid), time);
                if let Some(Ledger { launches, .. }) = &mut self.ledger {
                    launches.drain(..launches.len().saturating_sub(MOST_IN_LEDGER));
                    launches.push_back((time, stream, kernel));
                }
                if verdict == Verdict::Stopped {
                    self.unselected(ordinal, time);
                    return true;
                }
                let name_accepted = *self.kernels.entry(kernel).or_insert_with(|| {
                    let mangled = String::from_utf8_lossy(name).into_owned();
                    let accepted = self.filter.accepts_name(&mangled);
                    self.records.push(Record::Kernel { key: kernel, mangled, module: 0 });
                    accepted
                });
                let shape = Shape { kernel, device: (self.number_of)(ordinal), ..shape };
                let key = *self.shapes.entry(shape).or_insert_with(|| {
                    self.records.push(Record::Shape { shape, resident_blocks: None });
                    shape.key()
                });
                let candidate = Candidate {
                    kernel,
                    shape: key,
                    name_accepted,
                    device: ordinal,
                    context,
                    stream,
                };
                if !self.filter.select(candidate, verdict == Verdict::Allowed) {
                    self.unselected(ordinal, time);
                    return true;
                }
                if let Some(Ledger { costs, .. }) = &mut self.ledger {
                    let cost = costs
                        .entry(kernel)
                        .or_default()
                        .entry([shape.grid, shape.block])
                        .or_default();
                    *cost = (cost.0 + 1, cost.1 + time.duration);
                }
                self.place(
                    (correlation, node),
                    Event::Kernel { shape: key, context, stream, correlation, time, site: None },
                    sites,
                );
                return true;
            }
            Activity::Copy { kind, device, stream, correlation, node, bytes, pageable, time } => {
                let event = Event::Copy {
                    label: sites.label(kind),
                    device: (self.number_of)(device),
                    stream,
                    correlation,
                    bytes,
                    pageable,
                    time,
                    site: None,
                };
                match self.verdict(correlation) {
                    Verdict::Stopped => self.unselected(device, time),
                    _ => self.place((correlation, node), event, sites),
                }
                return true;
            }
            Activity::Api { correlation, .. } if self.verdict(correlation) == Verdict::Stopped => {
                return true;
            }
            Activity::Api { runtime, id, thread, correlation, time } => {
                let label = *self
                    .calls
                    .entry((runtime, id))
                    .or_insert_with(|| sites.label(&api_name(runtime, id)));
                Event::Api { label, thread, correlation, time }
            }
            Activity::CpuFault { address, pc, time } => Event::CpuFault { address, pc, time },
            Activity::GpuFault { access, device, address, groups, time } => Event::GpuFault {
                label: sites.label(access),
                device: (self.number_of)(device),
                address,
                groups,
                time,
            },
            Activity::Migration { direction, cause, address, bytes, time } => Event::Migration {
                direction: sites.label(direction),
                cause: sites.label(cause),
                address,
                bytes,
                time,
            },
        };
        self.events.push(event);
        true
    }

    /// Everything that is new, with labels and sites before the events that use them.
    pub fn take(&mut self, sites: &mut Sites) -> Vec<Record> {
        let waiting = std::mem::take(&mut self.unplaced);
        let calls = super::calls::take(sites).into_iter().map(|(id, event)| ((id, 0), event));
        for (source, event) in waiting.into_iter().chain(calls) {
            self.place(source, event, sites);
        }
        self.records.append(&mut sites.records);
        if !self.events.is_empty() {
            self.records.push(Record::Events(std::mem::take(&mut self.events)));
        }
        std::mem::take(&mut self.records)
    }
}

//! Names every launch, gives the selected ones their rows, and says which passes each one needs.

use super::filter::{Candidate, Filter};
use super::kernels::{Kernel, Kernels};
use super::memory::Memory;
use super::multiplex::Multiplex;
use super::{Agent, link};
use crate::journal::{LaunchId, Mode, Record, Shape};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{Device, Handle, Stream};
use crate::nvidia::launch::Geometry;
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::{Error, Result};
use crate::orders::{ASSIGNMENT_EXTENSION, Assignment, Job};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// One kernel of a launch or of a graph.
pub struct Pick {
    pub id: LaunchId,
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub stream: u32,
    pub selected: bool,
    /// Why it must run untouched, outside any window or pass.
    pub untouchable: Option<&'static str>,
}

pub struct Picker {
    agent: &'static Agent,
    pub filter: Filter,
    pub kernels: Kernels,
    pub multiplex: Multiplex,
    assignment: Option<Assignment>,
    occurrences: HashMap<u64, u32>,
    described: HashSet<u64>,
    devices: HashSet<u32>,
    has_opened: bool,
}

impl Picker {
    pub fn new(agent: &'static Agent) -> Result<Self> {
        Ok(Self {
            agent,
            filter: Filter::new(&agent.orders.selection).map_err(Error::Other)?,
            kernels: Kernels::default(),
            multiplex: Multiplex::default(),
            assignment: None,
            occurrences: HashMap::new(),
            described: HashSet::new(),
            devices: HashSet::new(),
            has_opened: false,
        })
    }

    pub fn pick(
        &mut self,
        call: &Call,
        memory: &mut Memory,
        launch: (Handle, Geometry, [u32; 3]),
        stream: Stream,
    ) -> Result<Pick> {
        let Agent { link, cupti, .. } = self.agent;
        let assignment = match &self.assignment {
            Some(assignment) => assignment,
            None => self.assignment.insert(link.answer(ASSIGNMENT_EXTENSION)?),
        };
        let (handle, geometry, cluster) = launch;
        let kernel = self.kernels.get(call.context, handle, &self.filter, memory, link)?;
        let shape = kernel.shape(geometry, cluster);
        let occurrences = self.occurrences.entry(shape.key()).or_default();
        let id = LaunchId { shape: shape.key(), occurrence: *occurrences };
        *occurrences = occurrences.wrapping_add(1);
        let stream = cupti.stream_id(call.context, stream);
        let candidate = Candidate {
            kernel: shape.kernel,
            shape: id.shape,
            name_accepted: kernel.name_accepted,
            device: shape.device,
            context: call.context_id,
            stream,
        };
        let chosen =
            self.filter.select(candidate, self.filter.started && self.filter.ranges_allow());
        let selected = assignment
            .known
            .get(&id)
            .map_or(chosen && !assignment.exhaustive, |passes| !passes.is_empty());
        let untouchable = if kernel.collective {
            Some(
                "it is an NCCL or NVSHMEM kernel, which waits for its peers and so runs unprofiled",
            )
        } else if assignment.banned.contains(&id) || assignment.banned_shapes.contains(&id.shape) {
            Some("")
        } else {
            None
        };
        Ok(Pick { id, kernel, shape, stream, selected, untouchable })
    }

    /// Of the passes that this run collects, those that the launch lacks.
    pub fn passes(&self, id: LaunchId, collected: &[u32]) -> Vec<u32> {
        let lacking = self.assignment.as_ref().and_then(|assignment| assignment.known.get(&id));
        collected
            .iter()
            .copied()
            .filter(|pass| lacking.is_none_or(|lacking| lacking.contains(pass)))
            .collect()
    }

    /// How many launches a pass that opens now should have room for, where there is a way to tell.
    pub fn expected_launches(&mut self, replay: Replay) -> Option<usize> {
        if self.mode() == Mode::Multiplex {
            return Some(self.multiplex.longest_stretch());
        }
        // Only for the first pass, since later ones are sized by what the one before held.
        let first = replay == Replay::ByUs && !std::mem::replace(&mut self.has_opened, true);
        self.assignment.as_ref().map(|it| it.known.len()).filter(|&known| first && known > 0)
    }

    /// Nothing more can be selected. After a complete listing the count no longer decides that.
    pub fn is_satisfied(&self) -> bool {
        let seen = |id: &LaunchId| {
            self.occurrences.get(&id.shape).is_some_and(|&count| count > id.occurrence)
        };
        self.filter.remaining() == Some(0)
            && self.assignment.as_ref().is_none_or(|assignment| {
                !assignment.exhaustive || assignment.known.keys().all(seen)
            })
    }

    /// Journals the launch's shape and device, the first time that they are needed.
    pub fn describe(&mut self, pick: &Pick) {
        let (link, shape) = (self.agent.link, pick.shape);
        if !self.described.insert(pick.id.shape) {
            return;
        }
        if self.devices.insert(shape.device) {
            link.write(&Record::Device(Device(shape.device).describe()));
        }
        let threads = shape.block.iter().fold(1_u32, |all, &side| all.saturating_mul(side));
        let resident_blocks = pick.kernel.function.resident_blocks(threads, shape.dynamic_shared);
        link.write(&Record::Shape { shape, resident_blocks });
    }

    /// Writing a row again changes only its mode.
    pub fn write_row(&mut self, call: &Call, pick: &Pick, id: LaunchId, mode: Mode) {
        self.describe(pick);
        let (context, stream, correlation) = (call.context_id, pick.stream, call.correlation);
        self.agent.link.write(&Record::Launch {
            id,
            context,
            stream,
            correlation,
            time: link::now(),
            mode,
        });
    }

    pub fn mode(&self) -> Mode {
        match self.agent.orders.job {
            Job::Count(mode) => mode,
            _ => Mode::Application,
        }
    }

    pub fn write_counts(&mut self) {
        for (shape, count) in self.multiplex.new_counts() {
            self.agent.link.write(&Record::Seen { shape, count });
        }
    }
}

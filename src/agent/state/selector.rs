//! Names every launch, gives the selected ones their rows, and says which passes each one needs.

use super::kernels::{Kernel, Kernels};
use super::memory::Memory;
use super::ranges;
use crate::agent::link;
use crate::agent::process::Agent;
use crate::config::{ASSIGNMENT_EXTENSION, Assignment};
use crate::journal::{LaunchId, Mode, Record, Shape, label_key};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Device, Handle, Stream};
use crate::nvidia::launch::Geometry;
use crate::nvidia::{Error, Result};
use crate::selection::{Candidate, Filter};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Keeps the occurrence of a launch that no earlier run selected apart from those of its rows.
const UNMATCHED: u32 = 1 << 31;

/// Why a launch must run outside any window or pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Untouchable {
    Collective,
    /// It stuck or failed in an earlier run.
    Banned,
}

/// One kernel of a launch or of a graph.
pub struct Pick {
    pub id: LaunchId,
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub stream: u32,
    pub selected: bool,
    pub untouchable: Option<Untouchable>,
}

pub struct LaunchSelector {
    agent: &'static Agent,
    pub filter: Filter,
    pub kernels: Kernels,
    assignment: Option<Assignment>,
    occurrences: HashMap<u64, u32>,
    /// Where ranges bound the selection, the launches outside them may vary from run to run, as an
    /// autotuner's do. So each selected launch of a shape is the next of those that were selected
    /// before.
    in_order: HashMap<u64, std::vec::IntoIter<u32>>,
    described: HashSet<u64>,
    devices: HashSet<u32>,
    first_stream: Option<(u32, u32)>,
    pub has_several_streams: bool,
}

impl LaunchSelector {
    pub fn new(agent: &'static Agent) -> Result<Self> {
        Ok(Self {
            agent,
            filter: Filter::new(&agent.config.selection).map_err(Error::Other)?,
            kernels: Kernels::default(),
            assignment: None,
            occurrences: HashMap::new(),
            in_order: HashMap::new(),
            described: HashSet::new(),
            devices: HashSet::new(),
            first_stream: None,
            has_several_streams: false,
        })
    }

    fn assignment(&mut self) -> Result<&Assignment> {
        match self.assignment {
            Some(ref assignment) => Ok(assignment),
            None => {
                let assignment: Assignment = self.agent.link.answer(ASSIGNMENT_EXTENSION)?;
                let is_bounded =
                    self.filter.uses_ranges() || self.agent.config.selection.wait_for_start;
                let mut known: Vec<LaunchId> =
                    assignment.known.keys().copied().filter(|_| is_bounded).collect();
                known.sort_unstable_by_key(|id| (id.shape, id.occurrence));
                for ids in known.chunk_by(|a, b| a.shape == b.shape) {
                    self.in_order.insert(
                        ids[0].shape,
                        Vec::from_iter(ids.iter().map(|id| id.occurrence)).into_iter(),
                    );
                }
                Ok(self.assignment.insert(assignment))
            }
        }
    }

    pub fn kernel(
        &mut self,
        call: &Call,
        memory: &mut Memory,
        handle: Handle,
    ) -> Result<Arc<Kernel>> {
        self.kernels.get(call.context, handle, &self.filter, memory, self.agent)
    }

    fn next_id(&mut self, shape: &Shape) -> LaunchId {
        let key = shape.key();
        let occurrences = self.occurrences.entry(key).or_default();
        LaunchId {
            shape: key,
            occurrence: std::mem::replace(occurrences, occurrences.wrapping_add(1)),
        }
    }

    /// Names a launch, and leaves it unselected.
    pub fn identify(
        &mut self,
        call: &Call,
        memory: &mut Memory,
        (handle, geometry, cluster): (Handle, Geometry, [u32; 3]),
        stream: Stream,
    ) -> Result<Pick> {
        let kernel = self.kernel(call, memory, handle)?;
        let shape = kernel.shape(geometry, cluster);
        let id = self.next_id(&shape);
        let untouchable = match self.assignment()?.bans(id) {
            _ if kernel.collective => Some(Untouchable::Collective),
            banned => banned.then_some(Untouchable::Banned),
        };
        let stream = self.agent.cupti.stream_id(call.context, stream);
        if *self.first_stream.get_or_insert((call.context_id, stream)) != (call.context_id, stream)
            && !std::mem::replace(&mut self.has_several_streams, true)
        {
            self.agent.link.write(&Record::SeveralStreams);
        }
        Ok(Pick { id, kernel, shape, stream, selected: false, untouchable })
    }

    /// What earlier runs have learnt of a launch comes before the filter's verdict.
    fn wants(&self, id: LaunchId, chosen: bool) -> bool {
        self.assignment.as_ref().map_or(chosen, |assignment| {
            assignment
                .known
                .get(&id)
                .map_or(chosen && !assignment.exhaustive, |passes| !passes.is_empty())
        })
    }

    /// The filter's verdict, which also counts the subject.
    fn is_chosen(
        &mut self,
        call: &Call,
        shape: u64,
        (kernel, Device(device)): (u64, Device),
        name_accepted: bool,
        stream: u32,
    ) -> bool {
        let context = call.context_id;
        let allowed = self.filter.started && self.filter.ranges_allow(ranges::is_open);
        self.filter
            .select(Candidate { kernel, shape, name_accepted, device, context, stream }, allowed)
    }

    /// Call it once for every launch, in order.
    pub fn select(&mut self, call: &Call, pick: &mut Pick) {
        let chosen = self.is_chosen(
            call,
            pick.id.shape,
            (pick.shape.kernel, pick.kernel.device),
            pick.kernel.name_accepted,
            pick.stream,
        );
        pick.selected = match self.in_order.get_mut(&pick.id.shape) {
            Some(known) => {
                let earlier = chosen.then(|| known.next()).flatten();
                pick.id.occurrence = earlier.unwrap_or(pick.id.occurrence | UNMATCHED);
                if self.assignment.as_ref().is_some_and(|it| it.bans(pick.id)) {
                    pick.untouchable.get_or_insert(Untouchable::Banned);
                }
                self.wants(pick.id, chosen)
            }
            None => self.wants(pick.id, chosen),
        };
    }

    /// Gives a range or a whole graph a row, as if it were a kernel with no grid, if it is
    /// selected. `has_match` says that one of its kernels has a name that the filters accept.
    pub fn select_whole(
        &mut self,
        call: &Call,
        name: &str,
        mode: Mode,
        has_match: bool,
    ) -> Result<Option<LaunchId>> {
        let (link, kernel, device) = (self.agent.link, label_key(name), driver::current_device()?);
        let shape = Shape { kernel, device: self.agent.number_of(device), ..Shape::default() };
        let id = self.next_id(&shape);
        let name_accepted = has_match || self.filter.accepts_name(name);
        let chosen = self.is_chosen(call, id.shape, (kernel, device), name_accepted, 0);
        if id.occurrence == 0 {
            link.write(&Record::Kernel { key: kernel, mangled: name.into(), module: 0 });
        }
        if self.assignment()?.bans(id) || !self.wants(id, chosen) {
            return Ok(None);
        }
        self.describe_shape(shape, device, || None);
        self.write_launch(call, 0, id, mode);
        Ok(Some(id))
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

    /// How many launches earlier runs have listed.
    pub fn listed(&self) -> usize {
        self.assignment.as_ref().map_or(0, |assignment| assignment.known.len())
    }

    /// Nothing more can be selected. After a complete listing the count no longer decides that.
    pub fn is_satisfied(&self) -> bool {
        let seen = |id: &LaunchId| {
            self.in_order.get(&id.shape).is_some_and(|rest| rest.len() == 0)
                || self.occurrences.get(&id.shape).is_some_and(|&count| count > id.occurrence)
        };
        self.filter.remaining() == Some(0)
            && self.assignment.as_ref().is_none_or(|assignment| {
                !assignment.exhaustive || assignment.known.keys().all(seen)
            })
    }

    /// Journals a shape and its device, the first time that they are needed.
    fn describe_shape(
        &mut self,
        shape: Shape,
        device: Device,
        resident_blocks: impl FnOnce() -> Option<u32>,
    ) {
        if !self.described.insert(shape.key()) {
            return;
        }
        if self.devices.insert(shape.device) {
            self.agent.link.write(&Record::Device(device.describe(shape.device)));
        }
        self.agent.link.write(&Record::Shape { shape, resident_blocks: resident_blocks() });
    }

    pub fn describe(&mut self, Pick { shape, kernel, .. }: &Pick) {
        let is_new = shape.cluster != [0; 3] && !self.described.contains(&shape.key());
        if let Some(resident) = is_new.then(|| kernel.function.resident_clusters(shape)).flatten() {
            self.agent.link.write(&Record::Clusters { shape: shape.key(), resident });
        }
        let threads = shape.block.iter().fold(1_u32, |all, &side| all.saturating_mul(side));
        self.describe_shape(*shape, kernel.device, || {
            kernel.function.resident_blocks(threads, shape.dynamic_shared)
        });
    }

    /// Writing a row again changes only its mode.
    pub fn write_row(&mut self, call: &Call, pick: &Pick, id: LaunchId, mode: Mode) {
        self.describe(pick);
        self.write_launch(call, pick.stream, id, mode);
    }

    fn write_launch(&self, call: &Call, stream: u32, id: LaunchId, mode: Mode) {
        let (context, correlation) = (call.context_id, call.correlation);
        self.agent.link.write(&Record::Launch {
            id,
            context,
            stream,
            correlation,
            time: link::now(),
            mode,
        });
    }
}

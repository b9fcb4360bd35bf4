//! What the program has: memory, modules, graphs, ranges, queued work, and the selected launches.

pub mod backlog;
mod compiled;
pub mod graphs;
pub mod hooks;
pub mod host;
mod in_call;
pub mod kernels;
pub mod memory;
mod nodes;
pub mod pace;
mod python;
pub mod ranges;
mod repetition;
pub mod selector;
pub mod sites;

use super::process::Agent;
use crate::nvidia::call_kinds::{self, Kind};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::effects::Effect;
use crate::nvidia::transfers::Transfer;
use crate::nvidia::{Error, Result, graph};
use backlog::Backlog;
use graphs::Graphs;
use memory::{Memory, Owner};
use selector::{LaunchSelector, Pick};
use std::collections::HashSet;
use std::sync::Arc;

/// Why something is not measured.
pub enum Refusal {
    /// There is nothing to say, or the supervisor has said it.
    Silent,
    /// It cannot be measured this way.
    Because(String),
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Attempt<T> = std::result::Result<T, Refusal>;

pub struct State {
    pub agent: &'static Agent,
    pub selector: LaunchSelector,
    pub memory: Memory,
    pub graphs: Graphs,
    pub backlog: Arc<Backlog>,
    /// How many streams are being captured.
    pub captures: u32,
    /// Another thread's driver call did not end in time for this one to be measured.
    pub crowded: bool,
    /// A kernel that was captured into some graph has a pointer to mapped host memory.
    pub graphs_reach_host: bool,
    /// A call that gpucount does not know may have begun a capture.
    may_be_capturing: bool,
    /// An event may belong to another process or context, which can hold a stream back with it.
    foreign_events: bool,
    contexts: HashSet<Context>,
}

impl State {
    pub fn new(agent: &'static Agent) -> Result<Self> {
        Ok(Self {
            agent,
            selector: LaunchSelector::new(agent)?,
            memory: Memory::default(),
            graphs: Graphs::default(),
            backlog: Arc::new(Backlog::new(agent)),
            captures: 0,
            crowded: false,
            graphs_reach_host: false,
            may_be_capturing: false,
            foreign_events: false,
            contexts: HashSet::new(),
        })
    }

    pub fn graph_of(&self, call: &Call) -> Option<&graph::Graph> {
        self.graphs.get(call.graph_launch()?.0)
    }

    /// The kernels that the call is about to run. `None` if it is no launch, or is being captured.
    pub fn identify(&mut self, call: &Call) -> Option<Vec<Pick>> {
        let (launches, stream) = match (call.launch(), call.graph_launch()) {
            (Some(launch), _) => {
                (vec![(launch.handle, launch.geometry, launch.cluster())], launch.stream)
            }
            (_, Some((_, stream))) => {
                let kernel = |node: &graph::Node| match &node.work {
                    graph::Work::Launch(launch) if node.enabled => {
                        Some((launch.handle, launch.geometry, launch.cluster()))
                    }
                    _ => None,
                };
                (
                    self.graph_of(call)
                        .iter()
                        .flat_map(|graph| &graph.nodes)
                        .filter_map(kernel)
                        .collect(),
                    stream,
                )
            }
            _ => return None,
        };
        self.selector.kernels.refresh(&mut self.memory);
        if (self.captures > 0 || self.may_be_capturing) && stream.is_capturing() {
            // The body of a conditional node cannot be read later, so its modules are noted now.
            for (handle, ..) in launches.into_iter().filter(|_| call.kind() == Kind::Launch) {
                let kernel = self.selector.kernel(call, &mut self.memory, handle);
                self.graphs_reach_host |=
                    kernel.is_ok_and(|kernel| self.reaches_host(call, &kernel));
            }
            return None;
        }
        let picks = launches
            .into_iter()
            .map(|launch| self.selector.identify(call, &mut self.memory, launch, stream));
        let noted = |error: &Error| {
            self.agent.link.note(format!(
                "a launch has no row, because the driver would not describe its kernel: {error}"
            ))
        };
        picks.collect::<Result<_>>().inspect_err(noted).ok()
    }

    fn reaches_host(&self, call: &Call, kernel: &kernels::Kernel) -> bool {
        let arguments = || call.launch()?.copy(kernel.parameters.as_ref().ok()?).ok();
        self.memory.has_mapped()
            && arguments().is_some_and(|it| !self.memory.host_pointers(&it.arguments, 4).is_empty())
    }

    /// Whether what the call queues may end only once the host, or a peer, has done something.
    pub fn may_hold_a_stream(&self, call: &Call, picks: &[Pick]) -> bool {
        match call.kind() {
            Kind::Launch => picks
                .iter()
                .any(|pick| pick.kernel.collective || self.reaches_host(call, &pick.kernel)),
            Kind::GraphLaunch => {
                self.graph_of(call)
                    .is_none_or(|graph| graph.unrepeatable.is_some() && graph.obstacle.is_some())
                    || self.graphs_reach_host
            }
            Kind::Unknown => true,
            _ if call.name() == "StreamWaitEvent" => self.foreign_events || self.contexts.len() > 1,
            _ => call_kinds::can_hold_a_stream(call.name()),
        }
    }

    /// The call is about to run without the agent waiting for it.
    pub fn let_through(&mut self, call: &Call, may_hold: bool) {
        if may_hold {
            self.backlog.may_be_held();
        }
        let name = call.name();
        self.may_be_capturing |= call.kind() == Kind::Unknown;
        self.foreign_events |= name == "IpcOpenEventHandle";
        if name == "EventRecord" {
            self.contexts.insert(call.context);
        }
        let other_launch = name.contains("Launch")
            && !name.contains("HostFunc")
            && !matches!(call.kind(), Kind::Launch | Kind::GraphLaunch);
        if other_launch {
            self.agent.link.note(format!(
                "work launched by cu{name} has no rows, because gpucount cannot read that call; \
                 --timing-only shows it"
            ));
        }
        if self.graph_of(call).is_some_and(|graph| graph.allocates) {
            self.memory.uncover(None, "memory that a graph allocates");
        }
        // Before the call, so that no other thread can snapshot memory that is being freed.
        if let Some(release) = call.release() {
            self.memory.release(release);
        }
    }

    /// Waits until the GPU is idle, or gives the reason why it cannot.
    pub fn settle(&self, context: Context) -> Attempt<()> {
        if self.captures > 0 {
            return Err(Refusal::Because(
                "it ran while a stream was being captured, when the GPU cannot be waited for"
                    .into(),
            ));
        }
        self.backlog.wait(context)?;
        match self.crowded {
            true => {
                Err(Refusal::Because("another thread's driver call did not end in time".into()))
            }
            false => Ok(()),
        }
    }

    /// `cuMemcpy` does not say which way it copies.
    pub fn is_download(&self, call: &Call) -> bool {
        call.kind() == Kind::Download
            || call.name().starts_with("Memcpy")
                && !call.name().contains("to")
                && matches!(call.transfer(0), Some(Transfer::Copy { to, .. })
                    if !self.memory.is_device_address(to.address)
                        && driver::device_of(to.address).is_none())
    }

    pub fn apply(&mut self, context: Context, effect: Effect) {
        let memory = &mut self.memory;
        match effect {
            Effect::Allocated(span) => {
                memory.remove(span);
                memory.add(span, Owner::Context(context));
            }
            Effect::Pooled(_, stream) if self.captures > 0 && stream.is_capturing() => {}
            Effect::Pooled(span, _) => match driver::device_of(span.address) {
                Some(device) => memory.add(span, Owner::Device(device)),
                None => memory.uncover(Some(span.address), "a pool of host or managed memory"),
            },
            // The call changes nothing for the devices that it does not name.
            Effect::Access { span, devices } => {
                for (device, writes) in devices {
                    match (
                        driver::device_of(span.address).is_none_or(|owner| owner == device),
                        writes,
                    ) {
                        (true, true) if driver::device_of(span.address).is_some() => {
                            memory.add(span, Owner::Device(device))
                        }
                        (true, false) => memory.remove(span),
                        (_, true) => memory.uncover(Some(span.address), "peer memory"),
                        (false, false) => {}
                    }
                }
            }
            Effect::Exposed(address) => memory.expose(address),
            Effect::Global(span) => {
                memory.add_global(context, span, driver::is_managed(span.address))
            }
            Effect::Mapped(mapped) => memory.add_mapped(context, mapped),
            Effect::Array(array) => memory.add_array(context, array),
            Effect::Uncovered(key, what) => memory.uncover(key, what),
            Effect::ModuleLoaded(module) => kernels::name_latest_module(module),
            Effect::CaptureBegan => self.captures += 1,
            Effect::CaptureEnded => self.captures = self.captures.saturating_sub(1),
            Effect::Graph(executable, change) => self.graphs.apply(executable, change),
        }
    }

    pub fn forget(&mut self, context: Context) {
        self.memory.forget(context);
        self.backlog.forget(context);
        self.selector.kernels = kernels::Kernels::default();
    }
}

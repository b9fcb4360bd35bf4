//! Measures all the work of a range as one subject. The program's own run of it is not serialised.

use super::instruments::Instruments;
use super::launch;
use super::window::can_record;
use crate::agent::replay::gpu::Work;
use crate::agent::replay::range::Queued;
use crate::agent::replay::window::{Machine, Recorder, Step, Window};
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, Refusal, State};
use crate::journal::{LaunchId, Record, Stage};
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{Context, Event};
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::transfers::Transfer;
use std::time::{Duration, Instant};

const MOST_UPLOADED: u64 = 1 << 30;
const MOST_QUEUED: usize = 1 << 20;
/// A range that has left the GPU idle for this long may be waiting for the process that wants the
/// counters.
const WAITING: Duration = Duration::from_secs(2);

enum Way {
    /// Its one pass is counted in the program's own run.
    Direct,
    Recorded {
        queued: Vec<Queued>,
        uploaded: u64,
    },
    /// It has turned out that it cannot be replayed, and the reason has been given.
    Refused,
}

pub struct OpenRange {
    pub context: Context,
    id: LaunchId,
    passes: Vec<u32>,
    way: Way,
    since: Instant,
    /// When it was last known to have work on the GPU.
    last_work: Instant,
}

fn cannot_replay(cause: &str) -> Refusal {
    Refusal::Because(format!(
        "the range cannot be replayed in place, because {cause}; --replay-mode app-range needs no \
         replay"
    ))
}

impl OpenRange {
    /// Call it before the range's first work. `None` if the range is not measured.
    pub fn begin(
        state: &mut State,
        instruments: &mut Instruments,
        context: Context,
        id: LaunchId,
    ) -> Option<Self> {
        let (link, mut passes) = (state.agent.link, Vec::new());
        let mut open = || {
            passes = state.selector.passes(id, &instruments.passes(context)?);
            if passes.is_empty() {
                return Err(Refusal::Silent);
            }
            state.settle(context)?;
            link.stage(Stage::Preparing);
            instruments.gpu(context)?;
            if let [pass] = passes[..] {
                instruments.counters.hold(context, Replay::Whole)?;
                instruments.counters.open(pass, 1)?;
                if state.agent.config.cold_cache {
                    instruments.gpu(context)?.evict()?;
                }
                instruments.counters.mark(true)?;
                return Ok(Way::Direct);
            }
            Self::cover(state, instruments, context, true)?;
            Ok(Way::Recorded { queued: Vec::new(), uploaded: 0 })
        };
        let way = open().map_err(|refusal| launch::refuse(link, &[id], &passes, refusal));
        link.stage(if way.is_ok() { Stage::Holding } else { Stage::Idle });
        Some(Self {
            context,
            id,
            passes,
            way: way.ok()?,
            since: Instant::now(),
            last_work: Instant::now(),
        })
    }

    fn cover(
        state: &mut State,
        instruments: &mut Instruments,
        context: Context,
        anew: bool,
    ) -> Attempt<()> {
        if let Some(what) = state.memory.uncovered() {
            return Err(cannot_replay(&format!("the program uses {what}")));
        }
        let covered = instruments.cover(state, context, anew)?;
        match covered && !instruments.gpu(context)?.shadows.has_stored() {
            true => Ok(()),
            false => Err(cannot_replay("device memory holds pointers to mapped host memory")),
        }
    }

    /// Call it on the way into every call within the range, and on the way out of a query that has
    /// found its work done.
    pub fn record(
        &mut self,
        state: &mut State,
        instruments: &mut Instruments,
        call: &Call,
        picks: &[Pick],
    ) {
        if matches!(call.kind(), Kind::Launch | Kind::GraphLaunch) {
            self.last_work = Instant::now();
        }
        let Way::Recorded { queued, uploaded } = &mut self.way else { return };
        let work = match queued.len() < MOST_QUEUED {
            true => Self::work_of(state, instruments, (self.context, uploaded), call, picks),
            false => Err(cannot_replay("it has over a million calls")),
        };
        match work {
            Ok(work) => queued.extend(work),
            Err(refusal) => {
                launch::refuse(state.agent.link, &[self.id], &self.passes, refusal);
                self.way = Way::Refused;
            }
        }
    }

    fn work_of(
        state: &mut State,
        instruments: &mut Instruments,
        (context, uploaded): (Context, &mut u64),
        call: &Call,
        picks: &[Pick],
    ) -> Attempt<Option<Queued>> {
        let prevents = |what: &str| Err(cannot_replay(&format!("of cu{}{what}", call.name())));
        if matches!(call.kind(), Kind::Launch | Kind::GraphLaunch | Kind::Transfer | Kind::Download)
        {
            if call.context != context || state.captures > 0 {
                return prevents(" in another context or during a capture");
            }
            Self::cover(state, instruments, context, false)?;
        }
        if let Some(graph) = state.graph_of(call).and_then(|graph| graph.unrepeatable.as_ref()) {
            return prevents(&format!(" of a graph that is seen outside the GPU ({graph})"));
        }
        let reaches_host = |node: &crate::nvidia::graph::Node| {
            matches!(
                &node.work,
                crate::nvidia::graph::Work::Launch(it)
                    if !state.memory.host_pointers(&it.arguments, 1).is_empty()
            )
        };
        if state.may_hold_a_stream(call, picks)
            || picks.iter().any(|pick| pick.kernel.collective)
            || state.graph_of(call).is_some_and(|graph| graph.nodes.iter().any(reaches_host))
        {
            return prevents(", whose work involves the host or a peer");
        }
        Ok(Some(match (call.launch(), call.graph_launch(), call.ordering()) {
            (Some(launch), ..) => {
                let Some(pick) = picks.first() else {
                    return prevents(" of a kernel that cannot be read");
                };
                Queued::Launch(
                    launch.copy(pick.kernel.parameters.as_ref().map_err(Clone::clone)?)?,
                    launch.stream,
                )
            }
            (_, Some((graph, stream)), _) => Queued::Graph(graph, stream),
            (.., Some(ordering)) => Queued::Ordering(ordering),
            _ => match call.kind() {
                Kind::Transfer | Kind::Download if state.is_download(call) => {
                    let Some(span) = call.downloaded() else { return prevents("") };
                    Queued::Download(span, call.transfer_stream())
                }
                Kind::Transfer => {
                    let device = instruments.gpu(context)?.device;
                    let transfer = call
                        .transfer(MOST_UPLOADED - *uploaded)
                        .filter(|it| can_record(state, it, context, device));
                    let Some(transfer) = transfer else {
                        return prevents(", which is too large or touches other memory");
                    };
                    *uploaded += if let Transfer::Upload { bytes, .. } = &transfer {
                        bytes.len() as u64
                    } else {
                        0
                    };
                    Queued::Transfer(transfer, call.transfer_stream())
                }
                Kind::Closing | Kind::Unknown => return prevents(""),
                Kind::Allocate if instruments.is_in_the_way(call) => {
                    return prevents(", which needs the snapshot's memory");
                }
                _ if call.name().starts_with("StreamDestroy")
                    || call.name().starts_with("GraphExec")
                    || call.name() == "GraphNodeSetEnabled" =>
                {
                    return prevents("");
                }
                _ => return Ok(None),
            },
        }))
    }

    /// Whether the counters or the snapshot are in use for it.
    pub fn is_measuring(&self) -> bool {
        !matches!(self.way, Way::Refused)
    }

    /// Returns whether another process can have the counters now. A range that is being counted
    /// gives its pass up once it seems to be waiting.
    pub fn spare_counters(&mut self, state: &State, instruments: &mut Instruments) -> bool {
        if !matches!(self.way, Way::Direct) {
            return true;
        }
        if self.last_work.elapsed() < WAITING {
            return false;
        }
        let (context, counters) = (self.context, &mut instruments.counters);
        let close_if_idle = || {
            let end = Event::after_everything(context)?;
            std::thread::sleep(Duration::from_millis(5));
            let is_idle = end.has_happened()?;
            if is_idle {
                counters.mark(false).and_then(|()| counters.close(None))?;
            }
            Ok(is_idle)
        };
        if context.enter(close_if_idle).flatten() == Ok(false) {
            self.last_work = Instant::now();
            return false;
        }
        let reason = "another profiled process needed the GPU's counters while the range waited";
        state.agent.link.lost(&[self.id], &self.passes, reason);
        state.agent.link.stage(Stage::Idle);
        self.way = Way::Refused;
        true
    }

    /// Waits for the range's work, and journals its passes.
    pub fn end(self, state: &mut State, instruments: &mut Instruments) {
        let Self { context, id, passes, way, since, .. } = self;
        let link = state.agent.link;
        let finish = || {
            if matches!(way, Way::Refused) {
                return Ok(());
            }
            let pass = if matches!(way, Way::Direct) { passes[0] } else { 0 };
            state.settle(context).inspect_err(|refusal| {
                if let Refusal::Failed(error) = refusal {
                    link.write(&Record::Fault { launch: id, pass, error: error.to_string() });
                }
            })?;
            link.stage(Stage::Preparing);
            let Way::Recorded { queued, .. } = way else {
                instruments.counters.mark(false)?;
                return Ok(instruments.counters.close(Some(vec![Some(id)]))?);
            };
            let step = Step {
                work: Work::Range(queued),
                launch: Some(id),
                selected: true,
                took: since.elapsed().as_nanos() as u64,
            };
            let window = Window {
                passes: passes.clone(),
                steps: vec![step],
                cold_cache: true,
                range_capacity: 1,
                whole: true,
            };
            instruments.replay(context, &window);
            Ok(())
        };
        if let Err(refusal) = context.enter(finish).map_err(Refusal::Failed).flatten() {
            launch::refuse(link, &[id], &passes, refusal);
        }
        link.drain();
        link.stage(Stage::Idle);
    }
}

//! Records a window: the program runs its work once, one piece at a time, to be replayed later.

use super::Next;
use super::instruments::Instruments;
use super::launch::{self, Ended};
use crate::agent::replay::gpu::Work;
use crate::agent::replay::window::{self, LONGEST_GAP, Step, Window};
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, State};
use crate::journal::Stage;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use crate::nvidia::transfers::Transfer;
use crate::nvidia::{Error, Result, graph};
use std::time::Instant;

const MOST_RECORDED_BYTES: usize = 256 << 20;
/// The largest copy from the host that is recorded instead of closing the window.
const LARGEST_UPLOAD: u64 = 1 << 20;

struct OpenWindow {
    context: Context,
    device: u32,
    window: Window<Work>,
    /// The snapshot has been started for it.
    covered: bool,
    ranges: usize,
    bytes: usize,
    /// Unselected launches since the last selected one.
    gap: usize,
}

#[derive(Default)]
pub struct WindowRecorder {
    open: Option<OpenWindow>,
    /// What the held call does, and when it was let go.
    held: Option<(Vec<Step<Work>>, Instant)>,
}

/// Whether a snapshot holds all that the transfer touches, and it plants no pointer to the host.
pub fn can_record(state: &State, transfer: &Transfer, context: Context, device: u32) -> bool {
    transfer.spans().into_iter().all(|span| state.memory.covers(span, context, device))
        && !matches!(
            transfer,
            Transfer::Upload { bytes, .. } if !state.memory.host_pointers(bytes, 4).is_empty()
        )
}

fn transfer_step(transfer: Transfer) -> Step<Work> {
    Step { work: Work::Transfer(transfer), launch: None, selected: false, took: 0 }
}

impl WindowRecorder {
    pub fn context(&self) -> Option<Context> {
        self.open.as_ref().map(|open| open.context)
    }

    /// Records the call for these passes. `None` if it may reach mapped host memory in a way that a
    /// replay cannot redirect.
    pub fn begin(
        &mut self,
        state: &mut State,
        instruments: &mut Instruments,
        call: &Call,
        picks: &[Pick],
        passes: &[u32],
    ) -> Attempt<Option<Next>> {
        let context = call.context;
        if self.open.as_ref().is_none_or(|open| open.window.passes != passes) {
            self.close(state, instruments);
            state.settle(context)?;
            state.agent.link.stage(Stage::Preparing);
            let device = instruments.gpu(context)?.device;
            let range_capacity = instruments.counters.plan(context, device)?.range_capacity;
            let cold_cache = state.agent.config.cold_cache;
            let window = Window {
                passes: passes.into(),
                steps: Vec::new(),
                cold_cache,
                range_capacity,
                whole: false,
            };
            self.open = Some(OpenWindow {
                context,
                device,
                window,
                covered: false,
                ranges: 0,
                bytes: 0,
                gap: 0,
            });
        }
        Ok(self.record(state, instruments, call, picks)?)
    }

    /// The window's device, once its snapshot has all the memory that there is now.
    fn cover(&mut self, state: &mut State, instruments: &mut Instruments) -> Result<Option<u32>> {
        let Some(open) = &mut self.open else { return Ok(None) };
        let anew = !std::mem::replace(&mut open.covered, true);
        Ok(instruments.cover(state, open.context, anew)?.then_some(open.device))
    }

    /// Adds a launch of a kernel or a graph to the open window.
    pub fn record(
        &mut self,
        state: &mut State,
        instruments: &mut Instruments,
        call: &Call,
        picks: &[Pick],
    ) -> Result<Option<Next>> {
        let Some(device) = self.cover(state, instruments)? else { return Ok(None) };
        let works: Vec<graph::Work> = match (call.launch(), state.graph_of(call)) {
            (Some(launch), _) => vec![graph::Work::Launch(
                launch.copy(picks[0].kernel.parameters.as_ref().map_err(Clone::clone)?)?,
            )],
            (_, graph) => graph
                .iter()
                .flat_map(|graph| &graph.nodes)
                .filter(|node| node.enabled)
                .map(|node| node.work.clone())
                .collect(),
        };
        let (mut steps, mut remaining, shadows) =
            (Vec::new(), picks.iter(), &instruments.gpu(call.context)?.shadows);
        for work in works {
            let transfer = match work {
                graph::Work::Nothing => continue,
                graph::Work::Transfer(transfer) => Some(transfer),
                graph::Work::Upload(source) => call.upload_of(source),
                graph::Work::Launch(launch) => {
                    let Some(pick) = remaining.next() else { return Ok(None) };
                    let pointers = pick.kernel.host_pointers(&launch.arguments, &state.memory);
                    let Some(host) = pointers.and_then(|it| shadows.capture(it, &state.memory))
                    else {
                        return Ok(None);
                    };
                    let work = Work::Launch(pick.kernel.clone(), launch, host);
                    steps.push(Step {
                        work,
                        launch: Some(pick.id),
                        selected: pick.selected,
                        took: 0,
                    });
                    continue;
                }
            };
            let Some(transfer) = transfer.filter(|it| can_record(state, it, call.context, device))
            else {
                return Ok(None);
            };
            steps.push(transfer_step(transfer));
        }
        picks.iter().take(1).for_each(|pick| launch::running(state, pick, 0));
        Ok(Some(self.hold(steps)))
    }

    /// Adds a memset or a copy, if that can be done.
    pub fn record_transfer(
        &mut self,
        state: &mut State,
        instruments: &mut Instruments,
        call: &Call,
    ) -> Option<Next> {
        let (device, transfer) = (self.open.as_ref()?.device, call.transfer(LARGEST_UPLOAD)?);
        (can_record(state, &transfer, call.context, device)
            && self.cover(state, instruments).ok()?.is_some())
        .then(|| self.hold(vec![transfer_step(transfer)]))
    }

    /// With no steps, it only keeps the call from overlapping a replay.
    pub fn hold(&mut self, steps: Vec<Step<Work>>) -> Next {
        self.held = Some((steps, Instant::now()));
        Next::Hold
    }

    pub fn after_held(&mut self, state: &State, call: &Call) {
        let (Some((steps, since)), Some(open), link) =
            (self.held.take(), &mut self.open, state.agent.link)
        else {
            return;
        };
        match launch::await_held(
            link,
            call,
            steps.iter().find_map(|step| step.launch).map(|launch| (launch, 0)),
        ) {
            Ended::Refused(reason) => {
                link.skipped(&window::selected(&steps), &open.window.passes, reason)
            }
            ended => {
                let took = since.elapsed().as_nanos() as u64;
                for step in steps {
                    open.ranges += usize::from(step.launch.is_some());
                    open.bytes += step.work.bytes();
                    open.gap = if step.selected {
                        0
                    } else {
                        open.gap + usize::from(step.launch.is_some())
                    };
                    open.window.steps.push(Step { took, ..step });
                }
                if let Ended::Faulted(error) = ended {
                    self.abandon(state, &error);
                }
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.open.as_ref().is_some_and(|OpenWindow { window, ranges, bytes, gap, .. }| {
            // The next selected launch would begin another stretch.
            *ranges >= window.range_capacity
                || *bytes >= MOST_RECORDED_BYTES
                || window.steps.len() >= 64 * window.range_capacity
                || *gap > LONGEST_GAP
        })
    }

    /// A replay runs with the kernel's latest settings, so they must not change under a window.
    pub fn is_changed_by(&self, call: &Call) -> bool {
        let (Some(open), Some((handle, change))) = (&self.open, call.attribute_change()) else {
            return false;
        };
        let Ok(function) = handle.resolve() else { return true };
        change.is_none_or(|(attribute, value)| function.attribute(attribute) != Ok(value))
            && open.window.steps.iter().any(
                |step| matches!(&step.work, Work::Launch(used, ..) if used.function == function),
            )
    }

    /// Replays the window, and leaves its last image on its way to the journal.
    pub fn close(&mut self, state: &State, instruments: &mut Instruments) {
        let Some(OpenWindow { context, window, .. }) = self.open.take() else { return };
        if !window.launches().is_empty() {
            state.agent.link.stage(Stage::Preparing);
            let _ = context.enter(|| instruments.replay(context, &window));
        }
        if instruments.counters.lease_is_over() {
            instruments.counters.release();
        }
    }

    pub fn abandon(&mut self, state: &State, cause: &Error) {
        let Some(OpenWindow { window, .. }) = self.open.take() else { return };
        state.agent.link.stage(Stage::Idle);
        state.agent.link.lost(
            &window.launches(),
            &window.passes,
            format!("{cause} ended the context"),
        );
    }
}

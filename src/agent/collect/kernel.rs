//! Measures single launches, each by the route that suits it. At most one window or pass is open.

use super::direct::DirectPass;
use super::instruments::Instruments;
use super::route::{Route, route};
use super::whole::OpenRange;
use super::window::WindowRecorder;
use super::{Collector, Next, launch};
use crate::agent::process::Agent;
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, Refusal, State};
use crate::config::Job;
use crate::journal::{Mode, Record, Stage};
use crate::nvidia::Error;
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use crate::nvidia::range_profiler::Replay;
use std::time::{Duration, Instant};

/// What has seen no launch for this long is closed, so that its values are not at risk.
const IDLE: Duration = Duration::from_secs(1);
/// After this many closings for a wait, a program that waits after every launch is taken to go on
/// doing so, and windows span its waits.
const CLOSINGS_FOR_WAITS: u32 = 3;
const POINTERS_TO_HOST: &str = "it may reach pinned host memory in a way that a replay cannot \
                                safely redirect, as through a pointer inside a struct; \
                                --replay-mode application needs no replay";

pub struct KernelReplay {
    mode: Mode,
    pub instruments: Instruments,
    window: WindowRecorder,
    direct: DirectPass,
    /// The graph of the held call, where it is measured as a whole.
    graph: Option<OpenRange>,
    last_use: Instant,
    pub closings_left: u32,
    /// How many launches a direct pass that opens next will see, where that is known.
    pub expected: Option<usize>,
    has_counted: bool,
}

impl KernelReplay {
    pub fn new(agent: &'static Agent, mode: Mode) -> Self {
        Self {
            mode,
            instruments: Instruments::new(agent),
            window: WindowRecorder::default(),
            direct: DirectPass::new(),
            graph: None,
            last_use: Instant::now(),
            closings_left: CLOSINGS_FOR_WAITS,
            expected: None,
            has_counted: false,
        }
    }

    /// The context of the open window or pass.
    pub fn open_context(&self) -> Option<Context> {
        self.window.context().or(self.direct.context())
    }

    /// Replays the open window, or closes the open pass, and journals the result.
    pub fn close(&mut self, state: &State) {
        self.window.close(state, &mut self.instruments);
        self.direct.close(state, &mut self.instruments);
        state.agent.link.drain();
        state.agent.link.stage(Stage::Idle);
    }

    pub fn close_if_open(&mut self, state: &State) {
        if self.open_context().is_some() {
            self.close(state);
        }
    }

    /// Measures a call for passes that it is known to need.
    pub fn begin(
        &mut self,
        state: &mut State,
        call: &Call,
        picks: &[Pick],
        passes: &[u32],
    ) -> Attempt<Next> {
        if self.open_context().is_some_and(|open| open != call.context) {
            self.close(state);
        }
        let is_graph = call.kind() == Kind::GraphLaunch;
        let route = route(self.mode, passes.len(), is_graph, state.memory.uncovered());
        // One pass needs no replay, but those of the source view do.
        if route == Route::Direct
            && self.instruments.source_plan().is_some()
            && state.memory.uncovered().is_none()
        {
            self.direct.close(state, &mut self.instruments);
            let next = self.window.begin(state, &mut self.instruments, call, picks, passes);
            if let Ok(Some(next)) = next {
                return Ok(next);
            }
        }
        let (pick, replay) = match route {
            Route::Window => {
                self.direct.close(state, &mut self.instruments);
                let next = self.window.begin(state, &mut self.instruments, call, picks, passes)?;
                return next.ok_or_else(|| Refusal::Because(POINTERS_TO_HOST.into()));
            }

            Route::Refuse(reason) => return Err(Refusal::Because(reason)),
            Route::Direct => (&picks[0], Replay::ByUs),
            Route::Cupti(None) => (&picks[0], Replay::ByCupti),
            Route::Cupti(Some(text)) => {
                state.selector.write_row(call, &picks[0], picks[0].id, Mode::Cupti);
                state.agent.link.write(&Record::Caution { launches: vec![picks[0].id], text });
                (&picks[0], Replay::ByCupti)
            }
        };
        self.window.close(state, &mut self.instruments);
        // An earlier run's list sizes the first pass, and each later one is sized by the one
        // before.
        let first = replay == Replay::ByUs && !std::mem::replace(&mut self.has_counted, true);
        let expected =
            self.expected.or(Some(state.selector.listed()).filter(|&listed| first && listed > 0));
        self.direct.count(
            state,
            &mut self.instruments,
            (call.context, pick),
            (passes, replay),
            expected,
        )
    }

    /// Takes launches that nobody asked for into whatever is open, where that is allowed and cheap.
    pub fn take_unselected(
        &mut self,
        state: &mut State,
        call: &Call,
        picks: &[Pick],
    ) -> Option<Next> {
        let allowed = self.open_context()? == call.context
            && launch::check(state, call, picks).is_ok()
            && !state.may_hold_a_stream(call, picks);
        match self.window.context() {
            _ if !allowed => None,
            Some(_) if state.memory.uncovered().is_none() => {
                self.window.record(state, &mut self.instruments, call, picks).ok()?
            }
            None if call.kind() == Kind::Launch => self.direct.take_unselected(state, &picks[0]),
            _ => None,
        }
    }

    /// `None` lets the call run untouched, with nothing open.
    pub fn proceed(&mut self, state: &State, next: Option<Next>, had_rows: bool) -> Next {
        next.unwrap_or_else(|| {
            if had_rows {
                self.close(state)
            } else {
                self.close_if_open(state)
            }
            Next::Go
        })
    }

    fn launch_whole(&mut self, state: &mut State, call: &Call, picks: &[Pick]) -> Next {
        self.close_if_open(state);
        let name =
            state.graph_of(call).map_or("graph".into(), |graph| format!("graph {}", graph.number));
        let has_match = picks.iter().any(|pick| pick.kernel.name_accepted);
        let Ok(Some(id)) = state.selector.select_whole(call, &name, Mode::Range, has_match) else {
            return Next::Go;
        };
        if matches!(self.mode, Mode::Cupti | Mode::Multiplex) {
            let reason = format!(
                "--replay-mode {} cannot count a graph; the default mode can",
                self.mode.name()
            );
            launch::refuse(state.agent.link, &[id], &[], Refusal::Because(reason));
            return Next::Go;
        }
        self.graph = OpenRange::begin(state, &mut self.instruments, call.context, id);
        let Some(range) = &mut self.graph else { return Next::Go };
        range.record(state, &mut self.instruments, call, picks);
        Next::Hold
    }

    fn before_wait(&mut self, state: &State, call: &Call) -> Next {
        // A program that has its result may end with `_exit`, which would lose an open window.
        if state.agent.config.eager || state.agent.link.forked || self.closings_left > 0 {
            self.closings_left = self.closings_left.saturating_sub(1);
            self.close(state);
        }
        match call.kind() != Kind::Wait && self.window.context().is_some() {
            true => self.window.hold(Vec::new()),
            false => Next::Go,
        }
    }
}

impl Collector for KernelReplay {
    fn takes_whole(&self, state: &State, call: &Call) -> bool {
        call.kind() == Kind::GraphLaunch
            && state.graph_of(call).is_none_or(|graph| {
                state.agent.config.whole_graphs
                    || graph.hides_kernels
                    || graph.obstacle.is_some() && graph.unrepeatable.is_none()
            })
    }

    fn will_wait(&self, state: &State, call: &Call, picks: &[Pick]) -> bool {
        state.agent.config.job != Job::List
            && self.direct.context().is_none()
            && launch::any_wanted(picks)
            && launch::check(state, call, picks).is_ok()
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        if self.takes_whole(state, call) {
            return self.launch_whole(state, call, &picks);
        }
        if !picks.iter().any(|pick| pick.selected) {
            let next = self.take_unselected(state, call, &picks);
            return self.proceed(state, next, false);
        }
        launch::write_rows(state, call, &picks, self.mode);
        let collected = self.instruments.passes(call.context);
        let next = launch::measure(state, call, picks, collected, |state, picks, passes| {
            self.begin(state, call, &picks, passes)
        });
        self.proceed(state, next, true)
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        let (open, in_window) = (self.open_context(), self.window.context().is_some());
        let closes = match call.kind() {
            _ if open.is_none() => false,
            Kind::Transfer | Kind::Download if open != Some(call.context) => true,
            Kind::Wait => return self.before_wait(state, call),
            Kind::Transfer | Kind::Download if state.is_download(call) => {
                return self.before_wait(state, call);
            }
            Kind::Transfer => match self.window.record_transfer(state, &mut self.instruments, call)
            {
                Some(next) => return next,
                None => in_window,
            },
            Kind::Allocate | Kind::Measure => self.instruments.is_in_the_way(call),
            Kind::SetAttribute => self.window.is_changed_by(call),
            // A direct pass has no snapshot that a change of memory could spoil.
            Kind::Closing => in_window || !call.name().starts_with("Mem"),
            Kind::Harmless => state.may_hold_a_stream(call, &[]),
            Kind::Tracked | Kind::ProfilerStart | Kind::Download => false,
            Kind::Launch | Kind::GraphLaunch | Kind::ProfilerStop | Kind::Unknown => true,
        };
        if closes {
            self.close(state);
        }
        if self.open_context().is_none() {
            self.instruments.make_way(state, call);
        }
        Next::Go
    }

    fn after_held(&mut self, state: &mut State, call: &Call) {
        self.window.after_held(state, call);
        self.direct.after_held(state, &mut self.instruments, call);
        if let Some(range) = self.graph.take() {
            range.end(state, &mut self.instruments);
        }
        self.last_use = Instant::now();
        if self.window.is_full() || self.instruments.counters.lease_is_over() {
            self.close(state);
        }
    }

    fn tick(&mut self, state: &mut State) {
        if self.instruments.counters.lease_is_over() {
            self.close(state);
            self.instruments.counters.release();
        } else if self.last_use.elapsed() > IDLE {
            self.close_if_open(state);
        }
    }

    fn finish(&mut self, state: &mut State) {
        self.close_if_open(state);
    }

    fn release(&mut self, _: &mut State) {
        self.instruments.release();
    }

    fn forget(&mut self, state: &mut State, context: Context) {
        self.instruments.forget(context);
        if self.open_context() == Some(context) {
            let cause = Error::Other("the program".into());
            self.window.abandon(state, &cause);
            self.direct.abandon(state, &mut self.instruments, &cause);
        }
    }
}

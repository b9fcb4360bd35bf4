//! Measures each selected NVTX range, or each span from `cudaProfilerStart` to `cudaProfilerStop`.

use super::instruments::Instruments;
use super::whole::OpenRange;
use super::{Collector, Needs, Next, ends_a_context};
use crate::agent::process::Agent;
use crate::agent::state::selector::Pick;
use crate::agent::state::{State, ranges};
use crate::journal::Mode;
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;

const PROFILER_SPAN: &str = "cudaProfilerStart";

#[derive(Clone, Copy, PartialEq)]
enum Bounds {
    /// By the ID of the NVTX range.
    Nvtx(u64),
    Profiler,
}

pub struct RangeReplay {
    mode: Mode,
    instruments: Instruments,
    /// The range that has had work, whether it is measured or not. Ranges within it are part of
    /// it.
    current: Option<(Bounds, Option<OpenRange>)>,
    profiler_started: bool,
}

impl RangeReplay {
    pub fn new(agent: &'static Agent, mode: Mode) -> Self {
        Self { mode, instruments: Instruments::new(agent), current: None, profiler_started: false }
    }

    /// The range that this call's work would be the first of. A range with no work gets no row.
    fn beginning(&self, state: &State, call: &Call) -> Option<(Bounds, String)> {
        let queues = matches!(
            call.kind(),
            Kind::Launch | Kind::GraphLaunch | Kind::Transfer | Kind::Download
        );
        if !queues || self.current.is_some() || state.captures > 0 {
            return None;
        }
        match state.selector.filter.included_ranges() {
            [] => self.profiler_started.then(|| (Bounds::Profiler, PROFILER_SPAN.into())),
            patterns => {
                let open = ranges::open();
                let outermost = patterns
                    .iter()
                    .filter_map(|pattern| open.find(pattern))
                    .min_by_key(|range| range.id)?;
                Some((Bounds::Nvtx(outermost.id), outermost.label.clone()))
            }
        }
    }

    fn end(&mut self, state: &mut State) {
        if let Some((_, Some(range))) = self.current.take() {
            range.end(state, &mut self.instruments);
        }
    }

    fn open(&mut self) -> Option<&mut OpenRange> {
        self.current.as_mut()?.1.as_mut().filter(|range| range.is_measuring())
    }
}

impl Collector for RangeReplay {
    fn needs(&self) -> Needs {
        Needs { kernels: true, ranges: true }
    }

    fn takes_whole(&self, _: &State, _: &Call) -> bool {
        true
    }

    fn will_wait(&self, state: &State, call: &Call, _: &[Pick]) -> bool {
        self.beginning(state, call).is_some()
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        if let Some((bounds, name)) = self.beginning(state, call) {
            let id = state.selector.select_whole(call, &name, self.mode, false).ok().flatten();
            self.current = Some((
                bounds,
                id.and_then(|id| OpenRange::begin(state, &mut self.instruments, call.context, id)),
            ));
        }
        match call.kind() {
            Kind::ProfilerStart => self.profiler_started = true,
            Kind::ProfilerStop => self.profiler_started = false,
            _ => {}
        }
        let stops = !self.profiler_started && matches!(self.current, Some((Bounds::Profiler, _)));
        if stops || ends_a_context(call.name()) {
            self.end(state);
        }
        if let Some((_, Some(range))) =
            self.current.as_mut().filter(|_| !call.name().ends_with("Query"))
        {
            range.record(state, &mut self.instruments, call, &picks);
        }
        if self.open().is_none() {
            self.instruments.make_way(state, call);
        }
        Next::Go
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        self.launch(state, call, Vec::new())
    }

    fn after(&mut self, state: &mut State, call: &Call) {
        if let (Some((_, Some(range))), true, Some(0)) =
            (&mut self.current, call.name().ends_with("Query"), call.result())
        {
            range.record(state, &mut self.instruments, call, &[]);
        }
    }

    fn range_ended(&mut self, state: &mut State) {
        if matches!(self.current, Some((Bounds::Nvtx(id), _)) if !ranges::open().has(id)) {
            self.end(state);
        }
    }

    fn tick(&mut self, state: &mut State) {
        if !self.instruments.counters.lease_is_over() {
            return;
        }
        let range = self.current.as_mut().and_then(|(_, range)| range.as_mut());
        if range.is_none_or(|range| range.spare_counters(state, &mut self.instruments)) {
            self.instruments.counters.release();
        }
    }

    fn is_satisfied(&self, state: &State) -> bool {
        self.current.is_none() && state.selector.is_satisfied()
    }

    fn finish(&mut self, state: &mut State) {
        self.end(state);
    }

    fn release(&mut self, _: &mut State) {
        self.instruments.release();
    }

    fn forget(&mut self, _: &mut State, context: Context) {
        self.current
            .take_if(|(_, range)| range.as_ref().is_some_and(|range| range.context == context));
        self.instruments.forget(context);
    }
}

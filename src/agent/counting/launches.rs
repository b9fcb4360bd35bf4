//! What happens on the way into a launch of a kernel or a graph.

use super::{Counting, Next, Open, OpenWindow, Pending};
use crate::agent::gpu::{Gpu, Work};
use crate::agent::live::LivePass;
use crate::agent::picker::Pick;
use crate::agent::route::{Route, route};
use crate::agent::snapshot::Snapshot;
use crate::agent::window::{Machine, Step, Window};
use crate::journal::{LaunchId, Mode, Record, Stage};
use crate::nvidia::calls::{Call, Kind};
use crate::nvidia::driver::{self, Context};
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::{Error, Result, graph};
use crate::orders::Job;
use std::collections::hash_map::Entry;

const POINTERS_TO_HOST: &str = "mapped host memory in a way that a replay cannot redirect";

impl Counting {
    /// The kernels that the call is about to run. `None` if it is no launch that can be read.
    pub fn pick(&mut self, call: &Call) -> Option<Vec<Pick>> {
        if self.stopped {
            return None;
        }
        let (launches, stream) = match (call.launch(), call.graph_launch()) {
            (Some(launch), _) => {
                (vec![(launch.handle, launch.geometry, launch.cluster())], launch.stream)
            }
            (_, Some((executable, stream))) => {
                let kernel = |node: &graph::Node| match &node.work {
                    graph::Work::Launch(launch) if node.enabled => {
                        Some((launch.handle, launch.geometry, launch.cluster()))
                    }
                    _ => None,
                };
                (self.graphs.get(executable)?.nodes.iter().filter_map(kernel).collect(), stream)
            }
            _ => return None,
        };
        if self.captures > 0 && stream.is_capturing() {
            return None;
        }

        self.picker.kernels.refresh(&mut self.memory);
        let picks = launches
            .into_iter()
            .map(|launch| self.picker.pick(call, &mut self.memory, launch, stream));
        let noted = |error: &Error| {
            self.agent.link.note(format!(
                "a launch has no row, because the driver would not describe its kernel: {error}"
            ))
        };
        picks.collect::<Result<_>>().inspect_err(noted).ok()
    }

    /// Whether `before` may have to wait for the GPU and open something.
    pub fn will_open(&self, picks: &Option<Vec<Pick>>) -> bool {
        let measures = !matches!(self.agent.orders.job, Job::List | Job::Count(Mode::Multiplex));
        let wanted = picks.iter().flatten().any(|pick| pick.selected && pick.untouchable.is_none());
        measures && wanted && self.captures == 0 && !matches!(self.open, Some((_, Open::Live(_))))
    }

    pub(super) fn before_launch(&mut self, call: &Call, picks: Option<Vec<Pick>>) -> Next {
        let tallied = matches!(self.agent.orders.job, Job::Instructions { .. });
        let kernels: Vec<_> = (picks.iter().flatten().filter(|_| tallied))
            .map(|pick| (pick.shape.kernel, pick.kernel.clone()))
            .collect();
        let next = picks.and_then(|picks| self.measure(call, picks));
        kernels.iter().for_each(|(key, kernel)| self.source.observe(*key, &kernel.mangled));
        next.unwrap_or_else(|| {
            self.close();
            if self.graph_of(call).is_some_and(|graph| graph.allocates) {
                self.memory.uncover(0, "memory that a graph allocates");
            }
            Next::Go
        })
    }

    fn graph_of(&self, call: &Call) -> Option<&graph::Graph> {
        self.graphs.get(call.graph_launch()?.0)
    }

    /// `None` lets the call run untouched, with nothing open.
    fn measure(&mut self, call: &Call, mut picks: Vec<Pick>) -> Option<Next> {
        let (link, mode) = (self.agent.link, self.picker.mode());
        let Some(first) = picks.iter().position(|pick| pick.selected) else {
            return self.pass_unselected(call, &picks);
        };
        if mode != Mode::Multiplex {
            for pick in picks.iter().filter(|pick| pick.selected) {
                self.picker.write_row(call, pick, pick.id, mode);
            }
        }
        let collected = self.collected(call.context, picks[first].shape.device);
        let mut passes = Vec::new();
        for pick in picks.iter_mut().filter(|pick| pick.selected) {
            let lacking = match &collected {
                _ if mode == Mode::Multiplex => {
                    self.multiplex(call, pick, collected.as_deref().unwrap_or_default())
                }
                collected => self.picker.passes(pick.id, collected.as_deref().unwrap_or_default()),
            };
            pick.selected &= !lacking.is_empty() || collected.is_err();
            passes.extend(lacking);
        }
        passes.sort_unstable();
        passes.dedup();
        let launches: Vec<LaunchId> =
            picks.iter().filter(|pick| pick.selected).map(|pick| pick.id).collect();
        let outcome = collected.and_then(|_| match self.obstacle(call, &picks) {
            _ if passes.is_empty() => Ok(Err(String::new())),
            Some(reason) => Ok(Err(reason)),
            None => self.begin(call, picks, &passes),
        });
        match outcome {
            Ok(Ok(next)) => return Some(next),
            Ok(Err(reason)) if reason.is_empty() => {}
            Ok(Err(reason)) => {
                link.note(format!("some launches have no values: {reason}"));
                link.write(&Record::Dropped { passes, launches, deliberate: true, reason });
            }
            Err(error) => {
                link.lost(&launches, &passes, &error);
                link.stage(Stage::Idle);
            }
        }
        None
    }

    /// The passes that this run collects.
    fn collected(&mut self, context: Context, device: u32) -> Result<Vec<u32>> {
        match self.agent.orders.job {
            Job::Sample { pass, .. } | Job::Instructions { pass } => Ok(vec![pass]),
            _ => self.counters.program(context, device).map(|program| program.passes.clone()),
        }
    }

    /// Turns the pick into a sample of its shape, and returns the pass that should be open.
    fn multiplex(&mut self, call: &Call, pick: &mut Pick, collected: &[u32]) -> Vec<u32> {
        let decision =
            self.picker.multiplex.next(pick.id.shape, self.scalar_arguments(call, pick), collected);
        let row = |occurrence| LaunchId { shape: pick.id.shape, occurrence };
        if let Some(occurrence) = decision.new_row {
            self.picker.write_row(call, pick, row(occurrence), Mode::Multiplex);
        }
        if decision.newly_mixed {
            let text =
                "its launches have different scalar arguments, so they may do different work"
                    .into();
            self.agent.link.write(&Record::Caution { launches: vec![row(0)], text });
        }
        pick.selected = decision.sample.is_some();
        pick.id = row(decision.sample.unwrap_or(0));
        decision.pass.into_iter().collect()
    }

    /// A hash of the arguments that are numbers. Structs are left out, as their padding is random.
    fn scalar_arguments(&self, call: &Call, pick: &Pick) -> u64 {
        let (Some(launch), Ok(layout)) = (call.launch(), &pick.kernel.parameters) else { return 0 };
        let Ok(launch) = launch.copy(layout) else { return 0 };
        let mut hash = 0;
        for value in
            layout.iter().filter_map(|&(offset, size)| launch.arguments.get(offset..offset + size))
        {
            let pointer = value
                .first_chunk()
                .is_some_and(|&word| self.memory.is_device_address(u64::from_ne_bytes(word)));
            if matches!(value.len(), 4 | 8) && !pointer {
                hash = xxhash_rust::xxh3::xxh3_64_with_seed(value, hash);
            }
        }
        hash
    }

    /// Why the call must run untouched. The reason is empty where the supervisor has already given it.
    fn obstacle(&self, call: &Call, picks: &[Pick]) -> Option<String> {
        if self.captures > 0 {
            return Some(
                "it ran while a stream was being captured, when the GPU cannot be waited for"
                    .into(),
            );
        }
        let of_graph = self.graph_of(call).and_then(|graph| graph.obstacle.as_ref());
        let of_graph =
            of_graph.map(|obstacle| format!("its graph ran untouched, because {obstacle}"));
        picks.iter().find_map(|pick| pick.untouchable.map(String::from)).or(of_graph)
    }

    /// The inner error is a reason for leaving the launch out on purpose.
    fn begin(
        &mut self,
        call: &Call,
        mut picks: Vec<Pick>,
        passes: &[u32],
    ) -> Result<std::result::Result<Next, String>> {
        let graph = call.kind == Kind::GraphLaunch;
        if !matches!(self.agent.orders.job, Job::Count(_)) {
            return match picks.pop().filter(|_| !graph) {
                Some(pick) => self.begin_source(call, pick, passes[0]).map(Ok),
                None => Ok(Err("the source view cannot count the nodes of a graph".into())),
            };
        }
        let route_with = |uncovered| route(self.picker.mode(), passes.len(), graph, uncovered);
        let (mut chosen, fallback) =
            (route_with(self.memory.uncovered()), route_with(Some(POINTERS_TO_HOST)));
        if chosen == Route::Window {
            match self.begin_window(call, &picks, passes)? {
                Some(next) => return Ok(Ok(next)),
                None => chosen = fallback,
            }
        }
        let replay = match chosen {
            Route::Refuse(reason) => return Ok(Err(reason)),
            Route::Window | Route::Live => Replay::ByUs,
            Route::Cupti(None) => Replay::ByCupti,
            Route::Cupti(Some(text)) => {
                self.picker.write_row(call, &picks[0], picks[0].id, Mode::Cupti);
                self.agent.link.write(&Record::Caution { launches: vec![picks[0].id], text });
                Replay::ByCupti
            }
        };
        self.begin_live(call, &picks[0], passes, replay).map(Ok)
    }

    fn gpu(&mut self, context: Context) -> Result<&mut Gpu> {
        let entry = match self.gpus.entry(context) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((
                Gpu::new(self.agent.link, self.agent.orders.host_limit)?,
                Snapshot::default(),
            )),
        };
        Ok(&mut entry.0)
    }

    /// Waits for the program's earlier work, which may turn out to have failed.
    fn settle(&mut self) -> Result<()> {
        self.agent.link.stage(Stage::Preparing);
        driver::synchronize()
            .map_err(|error| Error::Other(format!("an earlier launch ended with {error}")))
    }

    /// `None` if the launch may reach mapped host memory in a way that a replay cannot redirect.
    fn begin_window(
        &mut self,
        call: &Call,
        picks: &[Pick],
        passes: &[u32],
    ) -> Result<Option<Next>> {
        if self.window().is_none_or(|open| open.window.passes != passes) {
            self.close();
            self.settle()?;
            let device = self.gpu(call.context)?.device;
            let most_ranges = self.counters.program(call.context, device)?.most_ranges;
            let window = Window {
                passes: passes.into(),
                steps: Vec::new(),
                cold_cache: self.agent.orders.cold_cache,
                most_ranges,
            };
            self.open = Some((
                call.context,
                Open::Window(OpenWindow { window, generation: u64::MAX, ranges: 0, bytes: 0 }),
            ));
        }
        self.record(call, picks)
    }

    /// Adds the call's work to the open window.
    fn record(&mut self, call: &Call, picks: &[Pick]) -> Result<Option<Next>> {
        if !self.cover(call.context)? {
            return Ok(None);
        }
        let device = self.gpu(call.context)?.device;
        let works: Vec<graph::Work> = match (call.launch(), self.graph_of(call)) {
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
        let (mut steps, mut remaining) = (Vec::new(), picks.iter());
        for work in works {
            let transfer = match work {
                graph::Work::Nothing => continue,
                graph::Work::Transfer(transfer) => transfer,
                graph::Work::Upload(source) => source.read(),
                graph::Work::Launch(launch) => {
                    let Some(pick) = remaining.next() else { return Ok(None) };
                    let host =
                        self.gpus[&call.context].0.shadows.capture(&launch.arguments, &self.memory);
                    let work = Work::Launch(pick.kernel.function, launch, host);
                    steps.push(Step {
                        work,
                        launch: Some(pick.id),
                        selected: pick.selected,
                        took: 0,
                    });
                    continue;
                }
            };
            if !self.can_record(&transfer, call.context, device) {
                return Ok(None);
            }
            steps.push(Step {
                work: Work::Transfer(transfer),
                launch: None,
                selected: false,
                took: 0,
            });
        }
        if let Some(pick) = picks.first() {
            self.running(pick, 0);
        }
        Ok(Some(self.hold(Pending::Steps(steps))))
    }

    fn running(&mut self, pick: &Pick, pass: u32) {
        self.picker.describe(pick);
        self.agent.link.stage(Stage::Running { launch: pick.id, pass, expected: None });
    }

    fn begin_live(
        &mut self,
        call: &Call,
        pick: &Pick,
        passes: &[u32],
        replay: Replay,
    ) -> Result<Next> {
        let evicts = self.agent.orders.cold_cache && replay == Replay::ByUs;
        let each = 1 + usize::from(evicts);
        let suits =
            |live: &LivePass| live.passes == passes && live.replay == replay && live.has_room(each);
        if !matches!(&self.open, Some((_, Open::Live(live))) if suits(live)) {
            self.close_in_background();
            self.settle()?;
            if evicts {
                self.gpu(call.context)?;
            }
            self.counters.hold(call.context, replay)?;
            let most = self.counters.program(call.context, pick.shape.device)?.most_ranges;
            let needed = self
                .picker
                .filter
                .remaining()
                .map_or(most, |more| (more as usize).saturating_add(1).saturating_mul(each));
            let room = self
                .picker
                .expected_launches(replay)
                .map_or(self.live_room, |launches| launches * each)
                .min(needed)
                .min(most)
                .max(each);
            let live = LivePass::open(&mut self.counters, passes.into(), replay, room)?;
            self.open = Some((call.context, Open::Live(live)));
        }
        let evicts = evicts && pick.selected;
        if evicts {
            self.settle()?;
            self.gpu(call.context)?.evict()?;
        }
        Ok(self.count_live(pick, evicts))
    }

    fn count_live(&mut self, pick: &Pick, after_eviction: bool) -> Next {
        let Some((_, Open::Live(live))) = &mut self.open else { return Next::Go };
        if after_eviction {
            live.push(None);
        }
        live.push(pick.selected.then_some(pick.id));
        let pass = live.passes[0];
        self.running(pick, pass);
        self.hold(Pending::Live(pick.id))
    }

    fn begin_source(&mut self, call: &Call, pick: Pick, pass: u32) -> Result<Next> {
        self.settle()?;
        if self.agent.orders.cold_cache && matches!(self.agent.orders.job, Job::Sample { .. }) {
            self.gpu(call.context)?.evict()?;
        }
        self.source.begin(call.context, &pick)?;
        self.running(&pick, pass);
        Ok(self.hold(Pending::Source(pick, pass)))
    }

    /// Takes launches that nobody asked for into whatever is open, where that is allowed and cheap.
    fn pass_unselected(&mut self, call: &Call, picks: &[Pick]) -> Option<Next> {
        match &self.open.as_ref()?.1 {
            _ if self.obstacle(call, picks).is_some() => None,
            Open::Live(live) if call.kind == Kind::Launch && live.takes_unselected() => {
                Some(self.count_live(&picks[0], false))
            }
            Open::Window(_) if self.memory.uncovered().is_none() => {
                self.record(call, picks).ok()?
            }
            _ => None,
        }
    }
}

//! Measures a function by calling it again and again.
//!
//! Each of its kernels is counted by itself, and the function's counters are their sums. So the time
//! for which the GPU waits for the host is no part of them.

use super::listing::{self, Listing};
use super::source::SourceCall;
use crate::agent::collect::counters::Counters;
use crate::agent::collect::probe::Probe;
use crate::agent::link::{self, Link};
use crate::agent::process::Agent;
use crate::agent::replay::window::Recorder;
use crate::agent::state::State;
use crate::config::{AgentConfig, CompiledPlan, ImageLayout, sampling_period};
use crate::journal::{LaunchId, Mode, Problem, Record, Shape, label_key};
use crate::nvidia::callbacks::{Notice, Subscriber};
use crate::nvidia::calls::Call;
use crate::nvidia::combiner::Combiner;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::library::{self, Cupti};
use crate::nvidia::range_profiler::Replay;
use crate::nvidia::source_profilers::InstructionCounter;
use crate::nvidia::tools::Tools;
use crate::nvidia::{Error, Result};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// A first call may compile and tune. Two of this many must launch the same kernels.
const MOST_LISTINGS: usize = 4;
const VARIES: &str = "launches other kernels from call to call";

/// A process keeps the copy that it began with.
static CUPTI: OnceLock<Cupti> = OnceLock::new();

/// One call, which counts one pass.
struct Round {
    pass: u32,
    /// As many launches as a pass can hold. `None` counts the function as one range.
    part: Option<Range<usize>>,
}

pub struct Measurement {
    agent: &'static Agent,
    state: State,
    counters: Counters,
    /// Without room for its buffer, the cache stays warm.
    evictor: Option<Tools>,
    subscriber: Option<Subscriber>,
    context: Context,
    context_id: u32,
    id: LaunchId,
    plan: CompiledPlan,
    /// The first calls are only listed. The last of them is what every round expects.
    listings: Vec<Listing>,
    /// `None` until the listing is over.
    rounds: Option<VecDeque<Round>>,
    /// What the call in progress has launched.
    seen: Option<Listing>,
    /// The first failure of that call.
    failure: Option<Error>,
    is_open: bool,
    /// That call, where it is for the source view.
    source: Option<SourceCall>,
    /// When it began, and how long the last listed one took.
    began: Instant,
    took: Duration,
    /// For each pass, the sum of the launches so far, and how many they are.
    sums: HashMap<u32, (Vec<u8>, usize)>,
}

fn cupti(link: &Link, config: &AgentConfig) -> Result<&'static Cupti> {
    if CUPTI.get().is_none() {
        let chosen = Cupti::choose(config.cupti.as_ref(), true);
        chosen.into_iter().try_for_each(|it| it.map(|cupti| _ = CUPTI.set(cupti)))?;
    }
    CUPTI.get().ok_or_else(|| {
        link.write(&Record::Problem(Problem::NoCupti, String::new()));
        Error::Missing("CUPTI")
    })
}

impl Measurement {
    pub fn new(
        link: &'static Link,
        config: AgentConfig,
        name: &str,
        handler: fn(Notice),
    ) -> Result<Self> {
        let no_context =
            "this thread has not used CUDA yet: call the function once before measuring it";
        let context = Context::current().ok_or(Error::Other(no_context.into()))?;
        let (device, cupti) = (driver::current_device()?, cupti(link, &config)?);
        let (pid, config) = (std::process::id(), Box::leak(Box::new(config)));
        let agent = Box::leak(Box::new(Agent { pid, config, link, cupti, injection: None }));
        let number = agent.number_of(device);
        let shape = Shape { kernel: label_key(name), device: number, ..Shape::default() };
        let id = LaunchId { shape: shape.key(), occurrence: 0 };
        let (time, mode) = (link::now(), Mode::Range);
        for record in [
            Record::Library { folder: cupti.folder.clone(), version: cupti.version },
            Record::Device(device.describe(number)),
            Record::Kernel { key: shape.kernel, mangled: name.into(), module: 0 },
            Record::Shape { shape, resident_blocks: None },
            Record::Launch { id, context: 0, stream: 0, correlation: 0, time, mode },
        ] {
            link.write(&record);
        }
        cupti.start_host_library()?;
        let mut counters = Counters::new(agent);
        let evictor = Tools::load().and_then(|mut it| it.prepare_eviction().map(|_| it));
        let warm =
            |error| link.note(format!("the cache was not emptied before the function: {error}"));
        Ok(Self {
            agent,
            state: State::new(agent)?,
            plan: counters.plan(context, device.0)?.clone(),
            counters,
            evictor: evictor.map_err(warm).ok(),
            subscriber: Subscriber::new(cupti, handler).ok(),
            context,
            context_id: 0,
            id,
            listings: Vec::new(),
            rounds: None,
            seen: None,
            failure: None,
            is_open: false,
            source: None,
            began: Instant::now(),
            took: Duration::ZERO,
            sums: HashMap::new(),
        })
    }

    pub fn needs_call(&mut self) -> bool {
        self.agent.link.heartbeat();
        self.rounds.as_ref().is_none_or(|rounds| !rounds.is_empty())
    }

    fn round(&self) -> Option<(u32, Option<Range<usize>>)> {
        self.rounds.as_ref()?.front().map(|it| (it.pass, it.part.clone()))
    }

    fn listed(&self, part: Range<usize>) -> Vec<LaunchId> {
        self.listings
            .last()
            .iter()
            .flat_map(|it| &it.launches[part.clone()])
            .map(|it| it.id)
            .collect()
    }

    /// Runs `work` in the function's context. A failure costs only the round.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        if self.failure.is_none() {
            let context = self.context;
            self.failure = context.enter(|| work(self)).flatten().err();
        }
        if self.failure.is_some() && std::mem::take(&mut self.is_open) {
            let _ = self.context.enter(|| self.counters.close(None));
        }
    }

    fn evict(&mut self) -> Result<()> {
        self.evictor.iter_mut().try_for_each(Tools::evict)
    }

    fn open(&mut self, pass: u32, replay: Replay, ranges: usize) -> Result<()> {
        driver::synchronize()?;
        self.counters.hold(self.context, replay)?;
        self.counters.capacity = Some(ranges);
        self.counters.open(pass, ranges)?;
        self.is_open = true;
        Ok(())
    }

    pub fn begin(&mut self) {
        if let Some((pass, None)) = self.round() {
            return self.attempt(|it| {
                it.open(pass, Replay::Whole, 1)?;
                it.evict()?;
                it.counters.mark(true)
            });
        }
        self.seen = Some(Listing::default());
        self.failure =
            self.subscriber.as_ref().and_then(|it| it.listen(listing::is_of_interest).err());
        self.began = Instant::now();
        let source = self.plan.source;
        if let Some((pass, _)) = self.round().filter(|it| source.passes.contains(&Some(it.0))) {
            let period = source.period.unwrap_or(sampling_period(self.took.as_nanos() as f64));
            let period = (source.passes[0] == Some(pass)).then_some(period);
            self.attempt(|it| {
                it.counters.release();
                it.subscriber.iter().try_for_each(Subscriber::listen_to_profiled_modules)?;
                let probe = Probe::new(it.agent, it.context, pass, period)?;
                it.source = Some(SourceCall::new(it.agent.link, probe));
                Ok(())
            });
        }
    }

    /// Ends the launch that the source view has, and begins the one with this index.
    fn probe(&mut self, next: Option<usize>) -> Result<()> {
        let (Some(source), Some(listing)) = (&mut self.source, self.listings.last()) else {
            return Ok(());
        };
        source.end(&listing.launches)?;
        if next == Some(0) && source.probe.samples() {
            self.evictor.iter_mut().try_for_each(Tools::evict)?;
        }
        next.map_or(Ok(()), |index| source.begin(&listing.launches, index))
    }

    pub fn see(&mut self, call: &Call) {
        let is_own = call.result().is_none() && call.context == self.context;
        let Some(seen) = self.seen.as_mut().filter(|_| is_own) else { return };
        let index = seen.launches.len();
        seen.add(&mut self.state, call);
        self.context_id = call.context_id;
        let (obstacle, launch) = (seen.obstacle, seen.launches.get(index).map(|it| it.id.shape));
        let Some((pass, Some(part))) = self.round() else { return };
        let expected =
            self.listings.last().and_then(|it| it.launches.get(index)).map(|it| it.id.shape);
        self.attempt(|it| match launch {
            // A pass must not be open around a graph.
            _ if obstacle.is_some() || launch.is_some() && launch != expected => {
                Err(Error::Other(format!("the function {VARIES}")))
            }
            _ if it.source.is_some() => it.probe(launch.map(|_| index)),
            Some(_) if index == part.start => {
                it.open(pass, Replay::ByUs, part.len())?;
                if part.start == 0 { it.evict() } else { Ok(()) }
            }
            Some(_) if index == part.end => it.close_part(pass, part),
            _ => Ok(()),
        });
    }

    /// Journals the launches' counters, and adds them to the function's.
    fn close_part(&mut self, pass: u32, part: Range<usize>) -> Result<()> {
        let Agent { cupti, link, .. } = self.agent;
        let ranges = Vec::from_iter(self.listed(part.clone()).into_iter().map(Some));
        self.is_open = false;
        let Some((_, image)) = self.counters.decode(Some(ranges.len()))? else { return Ok(()) };
        let index = self.plan.passes.iter().position(|&it| it == pass);
        let (ImageLayout::Prefixes { each, .. }, Some(index)) = (&self.plan.layout, index) else {
            return Ok(());
        };
        let (mut sum, earlier) =
            (Combiner::new(cupti, &each[index], &image)?, self.sums.remove(&pass));
        earlier.iter().try_for_each(|(image, _)| sum.add(image, 0))?;
        (0..ranges.len()).try_for_each(|range| sum.add(&image, range))?;
        link.counters(vec![pass], ranges, image);
        let count = earlier.map_or(0, |it| it.1) + part.len();
        if self.listings.last().is_some_and(|it| it.launches.len() == count) {
            link.counters(vec![pass], vec![Some(self.id)], sum.image().into());
        }
        self.sums.insert(pass, (sum.image().into(), count));
        Ok(())
    }

    pub fn end(&mut self) {
        let seen = self.seen.take().unwrap_or_default();
        let _ = self.subscriber.as_ref().map(|it| it.listen(|_, _| false));
        let Some((pass, part)) = self.round() else { return self.end_listing(seen) };
        let is_alike = self.listings.last().is_some_and(|it| it.is_like(&seen));
        self.attempt(|it| match part.clone() {
            None => {
                it.counters.mark(false).and_then(|()| it.counters.close(Some(vec![Some(it.id)])))
            }
            Some(_) if !is_alike => Err(Error::Other(format!("the function {VARIES}"))),
            Some(part) if it.is_open => it.close_part(pass, part),
            Some(_) => it.probe(None),
        });
        let _ = self.context.enter(|| self.source = None);
        if let Some(error) = self.failure.take() {
            let launches = [vec![self.id], self.listed(part.unwrap_or_default())].concat();
            self.agent.link.lost(&launches, &[pass], error);
        }
        self.is_open = false;
        self.rounds.iter_mut().for_each(|rounds| _ = rounds.pop_front());
    }

    fn end_listing(&mut self, seen: Listing) {
        self.attempt(|_| driver::synchronize());
        self.took = self.began.elapsed();
        let is_settled = self.listings.last().is_some_and(|it| it.is_like(&seen));
        let is_deaf = self.subscriber.is_none() || self.failure.take().is_some();
        let obstacle = match seen.obstacle {
            _ if is_deaf => Some("runs beside another profiler, which has CUPTI's callbacks"),
            _ if !matches!(self.plan.layout, ImageLayout::Prefixes { .. }) => {
                Some("needs CUPTI 12.9 to have its kernels counted apart")
            }
            _ if !is_settled && self.listings.len() + 1 < MOST_LISTINGS => {
                return self.listings.push(seen);
            }
            _ if !is_settled => Some(VARIES),
            None if seen.launches.is_empty() => Some("launches no kernel"),
            obstacle => obstacle,
        };
        let (link, count, room) = (self.agent.link, seen.launches.len(), self.plan.range_capacity);
        let parts = match obstacle {
            Some(obstacle) => {
                link.note(format!("The function {obstacle}, so it was counted as one range. That includes any time for which the GPU waited for the host."));
                vec![None]
            }
            None => {
                (0..count).step_by(room).map(|start| Some(start..count.min(start + room))).collect()
            }
        };
        for pick in seen.launches.iter().filter(|_| obstacle.is_none()) {
            let _ = self.context.enter(|| self.state.selector.describe(pick));
            let (id, context, stream) = (pick.id, self.context_id, pick.stream);
            let (time, mode) = (link::now(), Mode::Kernel);
            link.write(&Record::Launch { id, context, stream, correlation: 0, time, mode });
        }
        let of_part = |part: &Option<Range<usize>>| {
            Vec::from_iter(self.plan.passes.iter().map(|&pass| Round { pass, part: part.clone() }))
        };
        // The function's own row has nothing to count by instruction.
        let source = self.plan.source.passes.map(|pass| {
            let pass = pass?;
            match obstacle {
                Some(_) => link.skipped(&[self.id], &[pass], "a range has no source view".into()),
                None => {
                    link.write(&Record::Instructions { launch: self.id, pass, counts: Vec::new() })
                }
            }
            obstacle.is_none().then_some(Round { pass, part: Some(0..count) })
        });
        let [samples, instructions] = source;
        let counted = parts.iter().flat_map(of_part);
        self.rounds = Some(samples.into_iter().chain(counted).chain(instructions).collect());
        self.listings.push(seen);
    }

    pub fn finish(&mut self) {
        self.subscriber.iter().for_each(Subscriber::unsubscribe);
        let _ = self.context.enter(|| self.counters.close(None));
        self.agent.link.end();
    }

    /// Returns the link, which nothing uses any more.
    pub fn close(mut self) -> &'static Link {
        let _ = self.context.enter(|| (self.evictor, self.source) = (None, None));
        self.counters.release();
        // Nothing will hear of the context's end, but PyTorch keeps the primary one until it exits.
        let lasts = || library::loaded_folder("libtorch").is_some() && self.context.is_primary();
        if self.plan.source.passes[1].is_some() && !lasts() {
            InstructionCounter::end_all(self.agent.cupti);
        }
        crate::agent::numbering::forget();
        self.agent.link
    }
}

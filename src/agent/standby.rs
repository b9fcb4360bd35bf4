//! An agent that is dormant until a capture wakes it, and goes back afterwards, any number of times.
//!
//! Its own thread does all the setting up and taking down. The program's threads only say where
//! they launch.

mod finalizer;
mod launches;
pub mod stream_captures;

use super::collect::sampled::Sampled;
use super::collect::{Collector, timing};
use super::helper::{self, Inside, lock};
use super::process::{Agent, Session, before_exit, give_up, is_off};
use super::state::pace::Level;
use super::state::{ranges, sites};
use super::subscription::listen;
use super::{numbering, pacing};
use crate::journal::{Record, monotonic};
use crate::nvidia::call_kinds::{Kind, frees_a_context_handle};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{Context, Event};
use crate::socket::{self, Order, Reply, Socket};
use finalizer::Finalizer;
use launches::Launches;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
const TICK: Duration = Duration::from_millis(50);
/// How long set-up waits for a launch, and the end of a capture for queued work.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long launches are held for the GPU to become idle. No launch is held for over twice that.
const LULL: Duration = Duration::from_millis(100);
/// A capture that has been stopped, as by Ctrl-Z, is given up after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// How often a dormant agent forgets what stream captures have left behind.
const TIDYING: Duration = Duration::from_secs(10);

struct Standby {
    agent: &'static Agent,
    /// No context ends while it is locked.
    sampler: Mutex<Sampled>,
    has_launched: Arc<AtomicBool>,
    /// That of the latest launch, or 0.
    context: AtomicUsize,
    launches: Launches,
    /// For the sake of a stream capture.
    hears_launches: AtomicBool,
    finalizer: Finalizer,
}

static STANDBY: OnceLock<Standby> = OnceLock::new();

/// Answers captures from now on. Without an agent, each is told the problem.
pub fn serve(build: u64, agent: Result<&'static Agent, Record>) -> std::io::Result<()> {
    let name = format!("{}{}-{}", socket::prefix_of(build), std::process::id(), monotonic());
    let listener = Socket::listen(&name)?;
    let standby = agent.map(|agent| STANDBY.get_or_init(|| Standby::new(agent)));
    helper::spawn("gpucount", move || {
        let _inside = Inside::enter();
        let mut tidied = Instant::now();
        loop {
            let is_detaching = !matches!(Session::current(), Session::Dormant | Session::Yielded);
            let Ok(caller) = listener.accept(if is_detaching { 5 * POLL } else { 4 * TICK }) else {
                return standby.iter().for_each(|it| it.stop_for_good());
            };
            standby.iter().for_each(|it| before_exit(|| it.rest(&mut tidied)));
            let Some(caller) = caller.map(Arc::new) else { continue };
            let Some(Order::Prepare(folder)) = caller.receive(PATIENCE) else { continue };
            let refusal = match &standby {
                Ok(standby) => standby.capture(&listener, &caller, &folder).err(),
                Err(problem) => Some(Reply::Unusable(problem.clone())),
            };
            refusal.iter().for_each(|reply| caller.send(reply));
            caller.close();
        }
    })
}

/// Call it on the way into and out of every call. Returns whether the rest of the agent needs to.
pub fn see(call: &Call) -> bool {
    let Some(standby) = STANDBY.get() else { return Session::current() == Session::Active };
    let is_entering = call.result().is_none();
    stream_captures::see(call);
    standby.finalizer.note_call(call);
    if matches!(call.kind(), Kind::Launch | Kind::GraphLaunch) {
        match is_entering {
            true => standby.launches.enter(ranges::thread(), call.context),
            false => standby.launches.leave(ranges::thread()),
        }
        standby.context.store(call.context.0, Relaxed);
        standby.has_launched.store(true, Relaxed);
    } else if is_entering && frees_a_context_handle(call.name()) {
        let (_inside, mut sampler) = (Inside::enter(), lock(&standby.sampler));
        standby.context.store(0, Relaxed);
        standby.launches.forget_contexts();
        sampler.rest();
    }
    if Session::current() == Session::Active {
        return true;
    }
    if is_entering {
        timing::entering(call);
    } else {
        timing::leaving(call);
        standby.follow_stream_captures();
        standby.finalizer.finalize_if_due(call);
    }
    false
}

pub fn note_instantiation() {
    STANDBY.get().into_iter().for_each(|it| it.finalizer.note_instantiation());
}

/// At exit.
pub fn stop_sampling() {
    STANDBY.get().into_iter().for_each(|it| lock(&it.sampler).rest());
}

fn wait_until(patience: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    helper::poll(patience, POLL, || is_off() || is_over()) && !is_off()
}

impl Standby {
    fn new(agent: &'static Agent) -> Self {
        let sampler = Sampled::new(agent);
        Self {
            agent,
            has_launched: sampler.mute().unwrap_or_default(),
            sampler: Mutex::new(sampler),
            context: AtomicUsize::new(0),
            launches: Launches::default(),
            hears_launches: AtomicBool::new(false),
            finalizer: Finalizer::new(agent),
        }
    }

    fn stop_for_good(&self) {
        before_exit(|| _ = self.agent.yield_cupti());
    }

    /// Outside captures, operators are followed only around stream captures, and launches within them.
    fn follow_stream_captures(&self) {
        if Session::current() == Session::Active {
            return;
        }
        let level = if stream_captures::are_recent() { Level::Annotated } else { Level::Quiet };
        let is_open = stream_captures::are_open();
        if self.hears_launches.swap(is_open, Relaxed) != is_open {
            let _ = listen(self.agent);
        }
        if level.make_current() != level {
            sites::follow_level();
        }
    }

    /// What the agent's thread does between captures.
    fn rest(&self, tidied: &mut Instant) {
        match Session::current() {
            Session::Finalized => {
                // One may end unseen meanwhile.
                self.launches.forget_contexts();
                self.finalizer.subscribe_again();
            }
            Session::Detaching => {
                self.follow_stream_captures();
                self.finalizer.end_failed_probation();
            }
            Session::Dormant => {
                self.follow_stream_captures();
                if Level::current() == Level::Quiet && tidied.elapsed() > TIDYING {
                    stream_captures::hold_back(sites::shrink);
                    sites::follow_level();
                    *tidied = Instant::now();
                }
                self.finalizer.begin_if_leaking();
            }
            _ => {}
        }
    }

    fn capture(
        &self,
        listener: &Socket,
        caller: &Arc<Socket>,
        folder: &std::path::Path,
    ) -> Result<(), Reply> {
        let Agent { link, cupti, .. } = self.agent;
        self.wake()?;
        let deadline = Arc::new(Mutex::new(Instant::now().checked_add(LONGEST_SILENCE)));
        let (line, end) = (caller.clone(), deadline.clone());
        let is_wanted =
            move || !line.is_closed() && lock(&end).is_none_or(|it| Instant::now() < it);
        link.connect(folder, is_wanted).map_err(|error| {
            Session::Dormant.make_current();
            Reply::CannotWrite(error.to_string())
        })?;
        caller.send(&Reply::Accepted);
        link.write(&Record::Library { folder: cupti.folder.clone(), version: cupti.version });
        let (mut is_prepared, mut ticked) = (false, Instant::now());
        let mut ready_by = Some(Instant::now() + PATIENCE);
        while link.is_wanted() && !is_off() {
            let other = listener.accept(POLL).ok().flatten();
            other
                .into_iter()
                .filter(|it| it.receive::<Order>(TICK).is_some())
                .for_each(|it| it.send(&Reply::Busy));
            before_exit(|| {
                is_prepared =
                    is_prepared || stream_captures::hold_back(|| self.prepare()).is_some();
                let is_sampling = is_prepared && self.keep_sampling();
                if ready_by
                    .take_if(|by| is_sampling || is_prepared && *by < Instant::now())
                    .is_some()
                {
                    caller.send(&Reply::Ready);
                }
                if let Some(Order::Start(duration)) = caller.receive(Duration::ZERO) {
                    self.begin();
                    *lock(&deadline) = duration.and_then(|it| Instant::now().checked_add(it));
                }
                if ticked.elapsed() > TICK {
                    self.tick();
                    ticked = Instant::now();
                }
            });
        }
        before_exit(|| self.end(caller));
        Ok(())
    }

    fn wake(&self) -> Result<(), Reply> {
        let is_awake = wait_until(LONGEST_SILENCE, || {
            before_exit(|| self.rest(&mut Instant::now()));
            Session::current() == Session::Yielded
                || Session::Dormant.change_to(Session::Preparing)
                || Session::Detaching.change_to(Session::Preparing)
        });
        match Session::current() {
            Session::Preparing if is_awake => Ok(()),
            Session::Yielded => Err(Reply::Yielded),
            _ => Err(Reply::Failed),
        }
    }

    fn prepare(&self) {
        numbering::forget();
        self.launches.forget_threads();
        self.finalizer.note_capture();
        let prepared = timing::prepare_capture().and_then(|()| listen(self.agent));
        prepared.unwrap_or_else(|error| self.fail(&error));
    }

    fn fail(&self, error: &crate::nvidia::Error) {
        self.agent.link.problem(error);
        give_up(self.agent.link, "the capture could not begin".into());
    }

    /// Sets the sampler up where the program launches. Returns whether that is known.
    fn keep_sampling(&self) -> bool {
        let resume = || {
            let mut sampler = lock(&self.sampler);
            let context = Context(self.context.load(Relaxed));
            context.exists()
                && (!sampler.can_resume() || context.enter(|| sampler.resume()).is_ok())
        };
        stream_captures::hold_back(resume) == Some(true)
    }

    fn begin(&self) {
        Session::Active.make_current();
        Level::Annotated.make_current();
        sites::follow_level();
        lock(&self.sampler).want(true);
        let begun = listen(self.agent).and_then(|()| self.in_a_lull(timing::begin_capture));
        begun.unwrap_or_else(|error| self.fail(&error));
    }

    fn tick(&self) {
        self.agent.link.heartbeat();
        if Session::current() == Session::Active {
            timing::tick();
            pacing::tick();
        }
    }

    /// Whether the work that has been queued ends in time. It may be waiting for the host.
    fn drain(&self, patience: Duration) -> bool {
        let _contexts_live = lock(&self.sampler);
        let mut ends = Vec::from_iter(self.launches.contexts().into_iter().map(|it| (it, None)));
        let has_ended = |(context, end): &mut (Context, Option<Event>)| {
            let context = *context;
            let ask = || {
                *end = end.take().or_else(|| Event::after_everything(context).ok());
                end.take_if(|it| it.has_happened() == Ok(true)).is_some()
            };
            context.enter(ask) == Ok(true)
        };
        wait_until(patience, || {
            stream_captures::hold_back(|| ends.retain_mut(|it| !has_ended(it)));
            ends.is_empty()
        })
    }

    /// A graph that runs while records go on or off gets wrong times, so the GPU should be idle then.
    fn in_a_lull<T>(&self, switch: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        self.launches.hold(start + 2 * LULL, || {
            wait_until(LULL, || self.launches.have_returned());
            self.drain(LULL.saturating_sub(start.elapsed()));
            switch()
        })
    }

    fn end(&self, caller: &Socket) {
        Session::Preparing.make_current();
        pacing::finish();
        timing::end_capture();
        lock(&self.sampler).want(false);
        self.in_a_lull(|| timing::switch(false));
        self.follow_stream_captures();
        // Once the last flush has met an unfinished graph, CUPTI may never reuse a buffer again. And
        // finalising would wait for ever for a kernel that never ends.
        let may_finalize = self.drain(2 * PATIENCE) && self.finalizer.is_safe();
        lock(&self.sampler).reset();
        timing::finish();
        self.agent.link.end();
        caller.close();
        match may_finalize {
            true => self.finalizer.begin_after_capture(),
            false => Session::Dormant.make_current(),
        }
        let _ = listen(self.agent);
    }
}

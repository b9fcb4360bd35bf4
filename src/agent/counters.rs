//! Takes a GPU's counters, gets the plan, and opens and closes passes.

use super::window::Recorder;
use super::{Agent, kernels};
use crate::journal::{LaunchId, Mode, Record, Stage};
use crate::nvidia::driver::{self, Context, Device};
use crate::nvidia::range_profiler::{RangeProfiler, Replay};
use crate::nvidia::{Error, Result};
use crate::orders::{ImageLayout, Job, PROGRAM_EXTENSION, Program};
use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const BUSY: i32 = 26;
/// Opening a pass costs 0.2 ms for each range that it has room for, so room starts small.
pub const FIRST_ROOM: usize = 32;

/// The right to a GPU's counters among the processes of a run, which ends when it is dropped.
pub struct Turn {
    _held: File,
    /// Waiting processes hold a shared lock on this.
    queue: File,
    since: Instant,
}

impl Turn {
    /// Handing the counters over costs about half a second.
    const SHORTEST: Duration = Duration::from_millis(500);

    pub fn take(agent: &Agent, device: Device) -> Result<Self> {
        let path = agent.link.folder.join(format!("gpu-{:032x}", device.uuid()?));
        let wait = || {
            let (held, queue) = (File::create(&path)?, File::create(path.with_extension("queue"))?);
            // Those who were already waiting go first.
            let start = Instant::now();
            while queue.try_lock().is_err() && start.elapsed() < Duration::from_millis(20) {
                std::thread::yield_now();
            }
            queue.lock_shared()?;
            held.lock()?;
            queue.unlock()?;
            std::io::Result::Ok(Self { _held: held, queue, since: Instant::now() })
        };
        agent.link.stage(Stage::Idle);
        let turn = agent.link.timed("wait for another process", wait);
        agent.link.stage(Stage::Preparing);
        turn.map_err(|error| {
            Error::Other(format!("{} could not be locked: {error}", path.display()))
        })
    }

    pub fn is_over(&self) -> bool {
        self.since.elapsed() > Self::SHORTEST
            && self.queue.try_lock().map(|()| self.queue.unlock()).is_err()
    }
}

type Preparing = JoinHandle<Result<Vec<u8>>>;

struct Held {
    context: Context,
    profiler: RangeProfiler,
    turn: Turn,
    /// How many modules had been unloaded when the counters were taken.
    unloads: u64,
}

pub struct Counters {
    agent: &'static Agent,
    program: Option<Result<Program>>,
    chips: HashMap<u32, String>,
    held: Option<Held>,
    open: Option<u32>,
    /// How many passes have added to the image that they share.
    shared: usize,
    /// The image that is being prepared for a pass, with its number of ranges.
    ahead: Option<((usize, usize), Preparing)>,
    /// Some pass has opened, so the counters can be had.
    proven: bool,
}

impl Counters {
    pub fn new(agent: &'static Agent) -> Self {
        Self {
            agent,
            program: None,
            chips: HashMap::new(),
            held: None,
            open: None,
            shared: 0,
            ahead: None,
            proven: false,
        }
    }

    /// The plan, which the first call asks the supervisor for.
    pub fn program(&mut self, context: Context, device: u32) -> Result<&Program> {
        let agent = self.agent;
        let program = self.program.get_or_insert_with(|| {
            ask(agent, context, Device(device))
                .inspect_err(|error| report(agent, Device(device), error))
        });
        let program = program.as_ref().map_err(Clone::clone)?;
        if let Entry::Vacant(entry) = self.chips.entry(device) {
            entry.insert(agent.cupti.chip(Device(device))?);
        }
        match &self.chips[&device] {
            chip if *chip == program.chip => Ok(program),
            chip => Err(Error::Other(format!(
                "device {device} is a {chip} and the plan is for {}: profile it with --devices {device}",
                program.chip
            ))),
        }
    }

    /// Takes the counters for `context`, which is current.
    pub fn hold(&mut self, context: Context, replay: Replay) -> Result<()> {
        let unloads = kernels::unloads();
        let suits = |held: &Held| {
            let stale = self.patches() && held.unloads != unloads;
            held.context == context && held.profiler.replay == replay && !stale
        };
        if self.held.as_ref().is_some_and(suits) {
            return Ok(());
        }
        self.release();
        let device = driver::current_device()?;
        let program = self.program(context, device.0)?;
        let config = (program.config.clone(), program.passes.len());
        let (agent, turn) = (self.agent, Turn::take(self.agent, device)?);
        let enabled = agent.link.timed("take the counters", || {
            RangeProfiler::enable(agent.cupti, context, config, replay)
        });
        let profiler = enabled.inspect_err(|error| {
            report(agent, device, error);
            self.program = Some(Err(error.clone()));
        })?;
        self.held = Some(Held { context, profiler, turn, unloads });
        Ok(())
    }

    /// A profiler that patches kernels must not outlive a module. It remembers the module's handle,
    /// and crashes the process when the driver gives that handle to another one.
    pub fn patches(&self) -> bool {
        matches!(&self.program, Some(Ok(program)) if program.patches)
    }

    pub fn release(&mut self) {
        self.shared = 0;
        if let Some(Held { context, profiler, turn, .. }) = self.held.take() {
            let _ = self
                .agent
                .link
                .timed("give the counters back", || context.enter(|| drop(profiler)));
            drop(turn);
        }
    }

    /// Forgets the counters of a context that no longer takes calls.
    pub fn abandon(&mut self, context: Context) {
        if let Some(held) = self.held.take_if(|held| held.context == context) {
            std::mem::forget(held.profiler);
        }
    }

    pub fn turn_is_over(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.turn.is_over())
    }

    fn parts(&mut self) -> Result<(&mut RangeProfiler, &Program)> {
        match (&mut self.held, &self.program) {
            (Some(held), Some(Ok(program))) => Ok((&mut held.profiler, program)),
            (_, Some(Err(error))) => Err(error.clone()),
            _ => Err(Error::Other("the counters are not held".into())),
        }
    }
}

/// A process that has just ended can hold the counters a little longer than its turn.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(Error::Status { code: BUSY, .. }) if start.elapsed() < Duration::from_secs(3) => {
                std::thread::sleep(Duration::from_millis(50))
            }
            result => return result,
        }
    }
}

fn ask(agent: &Agent, context: Context, device: Device) -> Result<Program> {
    let Agent { link, cupti, orders, .. } = agent;
    link.timed("start CUPTI's profiler", || cupti.start_profiler())?;
    let chip = cupti.chip(device)?;
    link.write(&Record::Chip(chip.clone()));
    // Asking takes 130 ms, and the answer holds until the driver is loaded again.
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let name = format!("availability-{:032x}-{}-{}", device.uuid()?, cupti.version, boot.trim());
    let cached = orders.cache.as_ref().filter(|_| !boot.is_empty()).map(|folder| folder.join(name));
    let availability = match cached.as_ref().and_then(|path| crate::orders::read(path).ok()) {
        Some(image) => image,
        None => {
            let _turn = Turn::take(agent, device)?;
            let image = link.timed("list the available counters", || {
                patiently(|| cupti.availability(context))
            })?;
            let _ = cached.map(|path| crate::orders::write(&path, &image));
            image
        }
    };
    link.write(&Record::NeedPlan { chip, availability });
    link.stage(Stage::Idle);
    super::finish_first();
    link.answer(PROGRAM_EXTENSION)
}

fn report(agent: &Agent, device: Device, error: &Error) {
    if let Some(obstacle) = agent.cupti.obstacle(device) {
        agent.link.write(&Record::Problem(crate::journal::Problem::Cupti(27), obstacle.into()));
    }
    agent.link.problem(error);
}

impl Counters {
    /// Replaces a profiler that cannot run this pass next, and returns the room to give a new one.
    fn make_ready(&mut self, index: usize, ranges: usize) -> Result<usize> {
        let multiplex = self.agent.orders.job == Job::Count(Mode::Multiplex);
        let (profiler, program) = self.parts()?;
        // A new profiler costs 270 ms and 0.75 ms for each range of room, so room grows in large steps.
        let room = match profiler.room() {
            Some(room) if ranges > room => (room * 8).min(program.most_ranges),
            None if multiplex => program.most_ranges,
            room => room.unwrap_or(FIRST_ROOM),
        };
        if !profiler.can_start(index, ranges) {
            let (config, replay) =
                ((program.config.clone(), program.passes.len()), profiler.replay);
            if let Some(Held { context, profiler, turn, unloads }) = self.held.take() {
                self.agent.link.timed("restart the counters", || drop(profiler));
                let profiler = RangeProfiler::enable(self.agent.cupti, context, config, replay)?;
                self.held = Some(Held { context, profiler, turn, unloads });
            }
        }
        Ok(room.max(ranges))
    }

    /// An empty image for the pass, unless it adds to that of the passes before it.
    fn image(&mut self, index: usize, ranges: usize) -> Result<Option<Vec<u8>>> {
        let (cupti, shared, ahead) = (self.agent.cupti, self.shared, self.ahead.take());
        let ahead = ahead.and_then(|(purpose, thread)| {
            thread.join().ok().filter(|_| purpose == (index, ranges))
        });
        let (profiler, program) = self.parts()?;
        let (image, next) =
            match &program.layout {
                ImageLayout::Prefixes { all, .. } if profiler.replay == Replay::ByCupti => {
                    (cupti.empty_image(all, ranges)?, None)
                }
                ImageLayout::Prefixes { each, .. } => (
                    ahead.unwrap_or_else(|| cupti.empty_image(&each[index], ranges))?,
                    each.get(index + 1).cloned(),
                ),
                ImageLayout::Metrics(names) if index == 0 => {
                    (profiler.image_for_metrics(names, ranges)?, None)
                }
                ImageLayout::Metrics(_) if index == shared => return Ok(None),
                ImageLayout::Metrics(_) => return Err(Error::Other(
                    "with this CUPTI all passes share one image, and an earlier pass is missing"
                        .into(),
                )),
            };
        // A window has as many ranges in its next pass, and a large image takes 30 ms to make.
        let prepare = |prefix: Vec<u8>| {
            ((index + 1, ranges), std::thread::spawn(move || cupti.empty_image(&prefix, ranges)))
        };
        self.ahead = next.filter(|_| ranges > FIRST_ROOM).map(prepare);
        Ok(Some(image))
    }
}

impl Recorder for Counters {
    fn open(&mut self, pass: u32, ranges: usize) -> Result<()> {
        let link = self.agent.link;
        let index =
            self.parts()?.1.passes.iter().position(|&known| known == pass).unwrap_or_default();
        let room = self.make_ready(index, ranges)?;
        let image = link.timed("prepare images", || self.image(index, ranges))?;
        let (profiler, _) = self.parts()?;
        let phase =
            if profiler.room().is_none() { "open a profiler's first pass" } else { "open passes" };
        let started = link.timed(phase, || {
            image.map(|image| profiler.configure(index, room, image)).transpose()?;
            patiently(|| profiler.start())
        });
        // Access is checked only now, and a refusal holds for every pass.
        if let Err(error @ Error::Status { code: BUSY | 33 | 35 | 40..=45, .. }) = &started {
            report(self.agent, driver::current_device()?, error);
            self.program = Some(Err(error.clone()));
        }
        started?;
        if !std::mem::replace(&mut self.proven, true) {
            super::finish_first();
        }
        (self.open, self.shared) = (Some(pass), index);
        Ok(())
    }

    fn close(&mut self, ranges: Option<Vec<Option<LaunchId>>>) -> Result<()> {
        let Some(pass) = self.open.take() else { return Ok(()) };
        let (Agent { link, cupti, .. }, earlier) = (self.agent, std::mem::take(&mut self.shared));
        let (profiler, program) = self.parts()?;
        link.timed("close passes", || profiler.stop())?;
        let passes = match (&program.layout, profiler.replay) {
            (ImageLayout::Prefixes { .. }, Replay::ByUs) => vec![pass],
            (ImageLayout::Metrics(_), Replay::ByUs)
                if ranges.is_some() && earlier + 1 < program.passes.len() =>
            {
                self.shared = earlier + 1;
                return Ok(());
            }
            _ => program.passes.clone(),
        };
        let image = link.timed("close passes", || profiler.decode())?;
        let Some(ranges) = ranges else { return Ok(()) };
        // Ranges carry no kernel's name, so their order is all that ties them to launches.
        let counted = cupti.range_count(&image)?;
        if counted == 0 {
            let error = Error::Other("CUPTI counted no launch at all, as one older than the driver does: name a newer one with --cupti-dir".into());
            link.problem(&error);
            self.program = Some(Err(error.clone()));
            return Err(error);
        }
        if counted != ranges.len() {
            return Err(Error::Other(format!(
                "CUPTI counted {counted} ranges for {} launches",
                ranges.len()
            )));
        }
        link.counters(passes, ranges, image);
        Ok(())
    }

    fn stage(&mut self, stage: Stage) {
        self.agent.link.stage(stage);
    }

    fn write(&mut self, record: Record) {
        self.agent.link.write(&record);
    }
}

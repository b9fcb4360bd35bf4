//! Takes a GPU's counters, gets the plan, and opens and closes passes.

use super::Agent;
use super::window::Recorder;
use crate::journal::{LaunchId, Record, Stage};
use crate::nvidia::driver::{self, Context, Device};
use crate::nvidia::range_profiler::{RangeProfiler, Replay};
use crate::nvidia::{Error, Result};
use crate::orders::{ImageLayout, PROGRAM_EXTENSION, Program};
use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const BUSY: i32 = 26;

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
}

pub struct Counters {
    agent: &'static Agent,
    program: Option<Result<Program>>,
    chips: HashMap<u32, String>,
    held: Option<Held>,
    /// The open pass and stretch.
    open: Option<(u32, usize)>,
    /// Images that later passes still add to, by stretch, with the passes that they hold.
    shared: HashMap<usize, (Vec<u8>, Vec<u32>)>,
    /// The image that is being prepared for a pass, with its number of ranges.
    ahead: Option<((u32, usize), Preparing)>,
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
            shared: HashMap::new(),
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
        if self
            .held
            .as_ref()
            .is_some_and(|held| held.context == context && held.profiler.replay == replay)
        {
            return Ok(());
        }
        self.release();
        let device = driver::current_device()?;
        let config = self.program(context, device.0)?.config.clone();
        let (agent, turn) = (self.agent, Turn::take(self.agent, device)?);
        let enabled = agent.link.timed("take the counters", || {
            RangeProfiler::enable(agent.cupti, context, config, replay)
        });
        let profiler = enabled.inspect_err(|error| {
            report(agent, device, error);
            self.program = Some(Err(error.clone()));
        })?;
        self.held = Some(Held { context, profiler, turn });
        Ok(())
    }

    pub fn release(&mut self) {
        self.shared.clear();
        if let Some(Held { context, profiler, turn }) = self.held.take() {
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

impl Recorder for Counters {
    fn open(&mut self, pass: u32, stretch: usize, ranges: usize) -> Result<()> {
        let Agent { link, cupti, .. } = self.agent;
        let earlier = self
            .shared
            .get_mut(&stretch)
            .filter(|_| pass > 1)
            .map(|(image, _)| std::mem::take(image));
        let ahead = self
            .ahead
            .take()
            .map(|(purpose, thread)| (purpose, link.timed("prepare images", || thread.join())));
        let ahead = ahead
            .filter(|(purpose, _)| *purpose == (pass, ranges))
            .and_then(|(_, image)| image.ok()?.ok());
        let (profiler, program) = self.parts()?;
        let image = link.timed("prepare images", || match (&program.layout, earlier) {
            (ImageLayout::Prefixes { all, .. }, _) if profiler.replay == Replay::ByCupti => cupti.empty_image(all, ranges),
            (ImageLayout::Prefixes { each, .. }, _) => ahead.map_or_else(|| cupti.empty_image(&each[pass as usize - 1], ranges), Ok),
            (ImageLayout::Metrics(names), _) if pass == 1 => profiler.image_for_metrics(names, ranges),
            (ImageLayout::Metrics(_), earlier) => earlier.filter(|image| !image.is_empty()).ok_or_else(|| {
                Error::Other("with this CUPTI all passes share one image, and an earlier pass is missing".into())
            }),
        })?;
        profiler.set_image(image);
        let started =
            link.timed("open passes", || patiently(|| profiler.start(pass as usize - 1, ranges)));
        // Each window has as many ranges in its next pass, and a large image takes 30 ms to make.
        let next = program
            .passes
            .iter()
            .copied()
            .find(|&next| next > pass)
            .filter(|_| ranges > 32 && profiler.replay == Replay::ByUs);
        if let (Some(next), ImageLayout::Prefixes { each, .. }) = (next, &program.layout) {
            let prefix = each[next as usize - 1].clone();
            self.ahead = Some((
                (next, ranges),
                std::thread::spawn(move || cupti.empty_image(&prefix, ranges)),
            ));
        }
        // Access is checked only now, and a refusal holds for every pass.
        if let Err(error @ Error::Status { code: BUSY | 33 | 35 | 40..=45, .. }) = &started {
            report(self.agent, driver::current_device()?, error);
            self.program = Some(Err(error.clone()));
        }
        started?;
        if !std::mem::replace(&mut self.proven, true) {
            super::finish_first();
        }
        self.open = Some((pass, stretch));
        Ok(())
    }

    fn close(&mut self, ranges: Option<Vec<Option<LaunchId>>>) -> Result<()> {
        let Some((pass, stretch)) = self.open.take() else { return Ok(()) };
        let Agent { link, cupti, .. } = self.agent;
        let (profiler, program) = self.parts()?;
        let image = link.timed("close passes", || profiler.stop())?;
        let Some(ranges) = ranges else { return Ok(()) };
        let all: Vec<u32> = (1..=program.pass_count).collect();
        let passes = match (&program.layout, profiler.replay) {
            (_, Replay::ByCupti) => all,
            (ImageLayout::Prefixes { .. }, _) => vec![pass],
            (ImageLayout::Metrics(_), _) => {
                let mut held =
                    self.shared.remove(&stretch).filter(|_| pass > 1).unwrap_or_default().1;
                held.push(pass);
                if held != all {
                    self.shared.insert(stretch, (image, held));
                    return Ok(());
                }
                all
            }
        };
        // Ranges carry no kernel's name, so their order is all that ties them to launches.
        let counted = cupti.range_count(&image)?;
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

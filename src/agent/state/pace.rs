//! Decides how closely an overview watches, so that its cost does not grow with the run.
//!
//! Launches are annotated until they are seen to loop. Then one round of the loop is described and
//! a few are traced. The rest are quiet: they are only counted and timed, until their launches
//! change or a new look is due. A round ends with an *anchor*, a kernel that each has equally often.

use crate::journal::{Interval, Quiet, monotonic};
use crate::steps::{self, Body};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

const MS: u64 = 1_000_000;
/// The most launches that are searched for a loop, and that are described.
const MOST_REMEMBERED: usize = 1 << 18;
const MOST_DESCRIBED: usize = 20_000;
/// A loop is followed once it has run for this long. Setting a model up has shorter ones.
const YOUNGEST: u64 = 40 * MS;
/// The least rounds and time that are traced at first, and at a later look.
const FIRST_WINDOW: (usize, u64) = (4, 60 * MS);
const LATER_WINDOW: (usize, u64) = (2, 2 * MS);
/// A window may become this many times as long, for the kernels that have no samples yet.
const MOST_STRETCH: u64 = 4;
/// A loop gets a new look at this age, and whenever it has become this many times as old.
const LOOKS: (u64, u64) = (4000 * MS, 4);
/// Quiet rounds are journalled in blocks of at least this time, and this part of the loop's age.
const BLOCK: (u64, u64) = (MS, 1024);
/// A change of sizes or lines gets this many looks, and one more for each doubling of quiet rounds.
const FREE_LOOKS: u32 = 4;
/// This many unlike rounds in a row are another loop, as evaluation with the kernels of training is.
const UNLIKE_ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    /// Launches are traced, with their operators and lines.
    Annotated,
    /// And operators with their arguments.
    Described,
    /// Launches are traced, and may take their sites from an earlier step.
    Traced,
    Quiet,
}

static LEVEL: AtomicU8 = AtomicU8::new(0);
static CHANGED: AtomicU64 = AtomicU64::new(0);

impl Level {
    pub fn current() -> Self {
        let all = [Self::Annotated, Self::Described, Self::Traced, Self::Quiet];
        all[usize::from(LEVEL.load(Ordering::Relaxed))]
    }

    /// Returns the one before.
    pub fn make_current(self) -> Self {
        let before = Self::current();
        LEVEL.store(self as u8, Ordering::Relaxed);
        if before != self {
            CHANGED.store(monotonic(), Ordering::Relaxed);
        }
        before
    }

    /// Whether it is the current one, and has been for this many nanoseconds.
    pub fn has_lasted(self, time: u64) -> bool {
        self == Self::current() && monotonic() > CHANGED.load(Ordering::Relaxed) + time
    }
}

#[derive(Clone, Copy)]
pub struct Launch {
    /// Stands for its kernel's name, or for its graph.
    pub what: u64,
    /// In blocks.
    pub size: u64,
    pub correlation: u32,
    pub is_on_main_thread: bool,
    /// One to or from the host, which may be all that ends the steps of a loop.
    pub follows_copy: bool,
}

/// What the pace depends on besides launches.
pub trait Surroundings {
    fn now(&self) -> u64;
    /// Stands for a launch's lines, modules and operators, once they are known.
    fn code_of(&self, correlation: u32) -> Option<u64>;
    /// Stands for the lines and ranges that the loop runs in.
    fn context(&self) -> u64;
    /// Operators' arguments have been asked for, and are not being taken yet.
    fn awaits_description(&self) -> bool;
    /// How long a new loop should be traced after it has been described. It may wait for the GPU.
    fn window(&self) -> u64;
    /// Some kernels of the loop have had no burst of samples, and one is aimed at them.
    fn lacks_samples(&self) -> bool;
}

#[derive(Default)]
struct Round {
    start: u64,
    launches: usize,
    size: u64,
    anchors: usize,
    /// Some of its launches may not have been seen.
    is_partial: bool,
    /// Its launches of kernels that are new to the loop.
    strangers: Vec<usize>,
}

/// Rounds that are being traced.
#[derive(Default)]
struct Window {
    start: u64,
    /// The rounds that it still needs, and its least length.
    least: (usize, u64),
    /// Its length does not depend on `Surroundings::window`, or that has been asked.
    is_settled: bool,
}

struct Loop {
    level: Level,
    /// The anchor, and how often a round has it.
    anchor: (usize, usize),
    length: usize,
    /// That of its latest usual round, and how many traced rounds since have been unlike it.
    body: Body,
    unlike: usize,
    /// By kernel: how often it has been launched quietly, or `None` if the loop has never had it.
    counts: Vec<Option<u64>>,
    /// The least and the most blocks of a traced round.
    sizes: (u64, u64),
    context: (u64, u64),
    began: u64,
    next_look: u64,
    launches: usize,
    described: usize,
    quiet_rounds: u64,
    looks: u32,
    /// The time of a round, about.
    usual: u64,
    round: Round,
    window: Window,
    /// The stretch that is quiet, or that ended in this round.
    quiet: Option<Quiet>,
    is_block_open: bool,
}

#[derive(Default)]
pub struct Pace {
    may_be_quiet: bool,
    numbers: HashMap<u64, usize>,
    /// By number: each kernel's key, and whether a described loop has had it.
    kernels: Vec<(u64, bool)>,
    /// The latest traced launches, each with its kernel's number and its time.
    history: Vec<(Launch, usize, u64)>,
    next_search: usize,
    /// How many launches a loop must span. It grows after one that was probably an inner loop.
    least: usize,
    current: Option<Loop>,
    done: Vec<Quiet>,
}

fn body_of(launches: &[(Launch, usize, u64)]) -> Body {
    Body::of(&Vec::from_iter(launches.iter().map(|it| it.1 as u32)))
}

impl Loop {
    fn trace(&mut self, now: u64, least: (usize, u64)) {
        self.window = Window { start: now, least, is_settled: self.level != Level::Described };
        self.level = Level::Traced;
    }

    /// Adds the round so far to the quiet stretch. A slow one has a block to itself.
    fn add_block(&mut self, now: u64) {
        let time = Interval::between(self.round.start, now);
        let launches = self.round.launches as u64;
        let Some(quiet) = self.quiet.as_mut().filter(|_| launches > 0) else { return };
        let is_slow =
            self.round.is_partial || time.duration > (2 * self.usual).max(self.usual + MS);
        let least = BLOCK.0.max((now - self.began) / BLOCK.1);
        match quiet.blocks.last_mut().filter(|_| self.is_block_open && !is_slow) {
            Some((block, count)) => {
                (*block, *count) = (Interval::between(block.start, now), *count + launches)
            }
            None => quiet.blocks.push((time, launches)),
        }
        self.is_block_open =
            quiet.blocks.last().is_some_and(|it| it.0.duration < least) && !is_slow;
    }

    /// Takes what is new of the quiet stretch.
    fn take(&mut self, kernels: &[(u64, bool)]) -> Option<Quiet> {
        let quiet = self.quiet.as_mut()?;
        let counted = self.counts.iter_mut().zip(kernels);
        let counts =
            counted.filter_map(|(count, it)| Some((it.0, std::mem::take(count.as_mut()?))));
        let counts = counts.filter(|&(_, count)| count > 0).collect();
        self.is_block_open = false;
        Some(Quiet { blocks: std::mem::take(&mut quiet.blocks), counts, ..*quiet })
    }

    fn has_changed(&mut self, now: u64, around: &impl Surroundings) -> bool {
        let (size, (least, most)) = (self.round.size, self.sizes);
        let mut has_changed =
            size < least - least / 5 && !self.round.is_partial || size - size / 5 > most;
        if now > self.context.1 + 5 * MS {
            let before = std::mem::replace(&mut self.context, (around.context(), now));
            has_changed |= before.0 != self.context.0;
        }
        has_changed && self.looks < FREE_LOOKS + self.quiet_rounds.max(1).ilog2()
    }

    /// Compares a round that was traced whole with those before. Kernels may change little by little.
    fn compare(&mut self, round: Body) {
        match round.is_like(&self.body) {
            true => (self.body, self.unlike) = (round, 0),
            false => self.unlike += 1,
        }
    }

    /// Whether enough has been traced.
    fn end_traced_round(&mut self, now: u64, around: &impl Surroundings) -> bool {
        let window = &mut self.window;
        window.least.0 = window.least.0.saturating_sub(1);
        let is_due = |window: &Window| window.least.0 == 0 && now >= window.start + window.least.1;
        if is_due(window) && !std::mem::replace(&mut window.is_settled, true) {
            window.least.1 = around.window();
        }
        let is_overdue = now >= window.start + MOST_STRETCH * window.least.1;
        is_due(window) && self.unlike == 0 && (is_overdue || !around.lacks_samples())
    }
}

impl Pace {
    pub fn new(may_be_quiet: bool) -> Self {
        Self { may_be_quiet, ..Self::default() }
    }

    pub fn level(&self) -> Level {
        self.current.as_ref().map_or(Level::Annotated, |it| it.level)
    }

    /// When the round in progress will have become a slow one.
    pub fn deadline(&self) -> Option<u64> {
        self.current.as_ref().map(|it| it.round.start + (2 * it.usual).max(it.usual + MS))
    }

    /// On the way into a launch. Returns whether `end_round` is due on the way out.
    pub fn launch(&mut self, launch: Launch, around: &impl Surroundings) -> bool {
        let kernel = *self.numbers.entry(launch.what).or_insert_with(|| {
            self.kernels.push((launch.what, false));
            self.kernels.len() - 1
        });
        let ends_round = self.follow(kernel, launch.size, around);
        if self.level() != Level::Quiet {
            self.history.drain(..if self.history.len() < MOST_REMEMBERED { 0 } else { 1 << 16 });
            self.history.push((launch, kernel, around.now()));
        }
        if self.current.is_none() {
            self.next_search = self.next_search.saturating_sub(1);
            if self.next_search == 0 {
                self.next_search = (self.history.len() / 6).max(8);
                self.current = self.search(around);
            }
        }
        ends_round
    }

    fn follow(&mut self, kernel: usize, size: u64, around: &impl Surroundings) -> bool {
        let Some(it) = &mut self.current else { return false };
        it.counts.resize(self.kernels.len(), None);
        let is_too_long = it.round.launches > 2 * it.length + 16;
        if it.level == Level::Quiet && (is_too_long || it.counts[kernel].is_none()) {
            let now = around.now();
            it.add_block(now);
            it.trace(now, (LATER_WINDOW.0 + 1, LATER_WINDOW.1));
        }
        match &mut it.counts[kernel] {
            Some(count) => *count += u64::from(it.level == Level::Quiet),
            None => it.round.strangers.push(kernel),
        }
        if is_too_long || 2 * it.round.strangers.len() > it.length + 8 {
            self.end(around.now());
            return false;
        }
        if it.level == Level::Described
            && (it.launches > 4 * it.length + 256 || !around.awaits_description())
        {
            it.described += 1;
        }
        it.launches += 1;
        it.round.launches += 1;
        it.round.size += size;
        it.round.anchors += usize::from(kernel == it.anchor.0);
        it.round.anchors == it.anchor.1 && kernel == it.anchor.0
    }

    /// On the way out of the launch with this correlation ID.
    pub fn end_round(&mut self, correlation: u32, around: &impl Surroundings) {
        let Some(it) = &mut self.current else { return };
        let (mut now, was_quiet) = (around.now(), it.level == Level::Quiet);
        let time = now.saturating_sub(it.round.start);
        it.round.strangers.iter().for_each(|&kernel| it.counts[kernel] = Some(0));
        if it.level == Level::Quiet {
            it.add_block(now);
            it.quiet_rounds += 1;
            if now > it.next_look {
                it.next_look = now + (LOOKS.1 - 1) * (now - it.began);
                it.trace(now, LATER_WINDOW);
            } else if it.has_changed(now, around) {
                it.looks += 1;
                it.trace(now, LATER_WINDOW);
            }
        } else {
            if !it.round.is_partial {
                it.sizes = (it.sizes.0.min(it.round.size), it.sizes.1.max(it.round.size));
            }
            if !it.round.is_partial && it.quiet.is_none() {
                let first = self.history.len().saturating_sub(it.round.launches);
                it.compare(body_of(&self.history[first..]));
            }
            if it.unlike == UNLIKE_ROUNDS {
                return self.end(now);
            }
            it.context = (around.context(), now);
            if it.level == Level::Described {
                if it.described > (it.length + it.length / 8).min(MOST_DESCRIBED) {
                    it.trace(now, FIRST_WINDOW);
                    let kernels = self.kernels.iter_mut().zip(&it.counts);
                    kernels.for_each(|(kernel, count)| kernel.1 |= count.is_some());
                }
            } else if self.may_be_quiet && it.quiet.is_none() && it.end_traced_round(now, around) {
                (it.level, now) = (Level::Quiet, around.now());
                it.quiet = Some(Quiet { after: correlation, ..Quiet::default() });
                self.history.clear();
            }
        }
        if it.level != Level::Quiet && it.quiet.is_some() {
            self.done
                .extend(it.take(&self.kernels).map(|it| Quiet { until: Some(correlation), ..it }));
            it.quiet = None;
        }
        it.usual =
            if time < it.usual { time } else { it.usual + (time.min(4 * it.usual) - it.usual) / 8 };
        it.round = Round {
            start: now,
            is_partial: !was_quiet && it.level == Level::Quiet,
            ..Round::default()
        };
    }

    /// The loop is over, if there is one.
    pub fn end(&mut self, now: u64) {
        let Some(mut it) = self.current.take() else { return };
        if it.level == Level::Quiet {
            it.is_block_open = false;
            it.add_block(now);
        }
        self.done.extend(it.take(&self.kernels));
        let was_inner = it.quiet_rounds < 8 && it.launches > 0;
        self.least = if was_inner { 2 * (it.launches + 3 * it.length) } else { 0 };
        self.least = self.least.min(MOST_REMEMBERED / 2);
    }

    /// What is new of the quiet stretches.
    pub fn take(&mut self) -> Vec<Quiet> {
        let has_blocks = |it: &&mut Loop| it.quiet.as_ref().is_some_and(|it| !it.blocks.is_empty());
        let open = self.current.as_mut().filter(has_blocks);
        self.done.extend(open.and_then(|it| it.take(&self.kernels)));
        std::mem::take(&mut self.done)
    }

    /// A loop that is still running. Sites count too, so that a model's layers are no loop.
    fn search(&self, around: &impl Surroundings) -> Option<Loop> {
        let mut distinct = HashMap::new();
        let mut number = |&(launch, kernel, _): &(Launch, usize, u64)| {
            let (code, next) = (around.code_of(launch.correlation), distinct.len() as u32);
            (*distinct.entry((kernel, code, launch.follows_copy)).or_insert(next), code.is_some())
        };
        let numbered = Vec::from_iter(self.history.iter().map(&mut number));
        let known = numbered.iter().rposition(|it| it.1)? + 1;
        let tokens = Vec::from_iter(numbered[..known].iter().map(|it| it.0));
        let blocks = |part: std::ops::Range<usize>| {
            self.history[part].iter().map(|it| it.0.size as f64).sum()
        };
        let found = steps::find(&tokens, &[], &[], |part| part.end == known, blocks).pop()?;
        let (span, length) = (found.span(), found.typical.len());
        let rounds = Vec::from_iter(found.steps().map(|it| &self.history[it]));
        let mut times = Vec::from_iter(rounds.windows(2).map(|it| it[1][0].2 - it[0][0].2));
        times.sort_unstable();
        let usual = times[(times.len() - 1) / 2].max(1);
        let is_running = span.end + length >= known && span.len() >= self.least;
        // The first round may have loaded its kernels, and the host may run ahead for many.
        let age = times.iter().sum::<u64>() - times[times.len() - 1] + 2 * usual;
        if !is_running || age < YOUNGEST {
            return None;
        }
        let count_kernels = |round: &&[(Launch, usize, u64)]| {
            let mut counts = vec![0; self.kernels.len()];
            round.iter().for_each(|it| counts[it.1] += 1);
            counts
        };
        let latest = Vec::from_iter(rounds.iter().rev().take(3).map(count_kernels));
        let kernels = rounds[rounds.len() - 1].iter().map(|it| it.1);
        let even = kernels.clone().filter(|&it| latest.iter().all(|own| own[it] == latest[0][it]));
        let on_main = rounds[rounds.len() - 1].iter().filter(|it| it.0.is_on_main_thread);
        let on_main: HashSet<usize> = on_main.map(|it| it.1).collect();
        let anchor = even.min_by_key(|&it| (!on_main.contains(&it), latest[0][it]))?;
        let is_familiar = 10 * kernels.filter(|&it| self.kernels[it].1).count() >= 9 * length;
        let is_in_loop = |kernel: usize| latest.iter().any(|own| own[kernel] > 0);
        let counts = (0..self.kernels.len()).map(|it| is_in_loop(it).then_some(0)).collect();
        let now = around.now();
        Some(Loop {
            level: if is_familiar { Level::Traced } else { Level::Described },
            anchor: (anchor, latest[0][anchor]),
            length,
            body: body_of(&self.history[found.typical.clone()]),
            unlike: 0,
            counts,
            sizes: (u64::MAX, 0),
            context: (0, 0),
            began: now,
            next_look: now + LOOKS.0,
            launches: 0,
            described: 0,
            quiet_rounds: 0,
            looks: 0,
            usual,
            round: Round { start: now, is_partial: true, ..Round::default() },
            window: Window { start: now, least: FIRST_WINDOW, is_settled: true },
            quiet: None,
            is_block_open: false,
        })
    }
}

#[cfg(test)]
mod tests;

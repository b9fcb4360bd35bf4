//! Where each launch came from: the ranges, lines, modules and operators around its call.
//!
//! Python's stack can be read only with the interpreter's lock, and taking that inside a driver
//! call could deadlock. So a launch's site is finished a moment later, while the stack is still the
//! same: when its operator ends, or else before the main thread's next bytecode.

use super::python::PythonStacks;
use super::ranges::{self, Range, Source};
use super::repetition::{Launch, Repetition};
use crate::agent::helper::lock;
use crate::agent::process::{AGENT, guarded, is_off};
use crate::config::Tracing;
use crate::ffi::os;
use crate::ffi::python::Python;
use crate::journal::{Frame, FrameKind, Record, label_key};
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// The wrapper that autograd opens around each backward operator.
const BACKWARD: &str = "autograd::engine::evaluate_function: ";
/// How many forward operators are remembered for their backward ones.
const FORWARD_SITES: u64 = 1 << 17;
/// How many calls are remembered for their activity records, which come within a second or two.
const MOST_CALLS: usize = 1 << 19;

/// The site of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Known(u64),
    /// Its Python stack has not been read yet.
    Pending,
    Nowhere,
}

/// A site that lacks only its Python stack.
struct Draft {
    correlation: u32,
    frames: Vec<Frame>,
}

#[derive(Default)]
pub struct Sites {
    labels: HashSet<u64>,
    /// The key of each site's code, which is its frames without the ranges.
    sites: HashMap<u64, u64>,
    codes: HashMap<u64, Arc<[Frame]>>,
    /// The ranges of the latest repeated launch, after its thread and `ranges::changes`.
    ranges: ((u32, u64), u64, Vec<Frame>),
    /// By the keys of its ranges and its code.
    repeated: HashMap<(u64, u64), Origin>,
    is_repeating: bool,
    /// New labels and sites, for the journal.
    pub records: Vec<Record>,
    /// By ascending correlation ID, nearly.
    calls: VecDeque<(u32, Origin)>,
    drafts: HashMap<u32, Vec<Draft>>,
    /// By sequence number, modulo `FORWARD_SITES`.
    forward: HashMap<u64, (u64, Arc<[Frame]>)>,
    /// For each thread, the sequence number of the backward operator that it ran last.
    backward: HashMap<u32, u64>,
    addresses: HashMap<usize, Option<u64>>,
}

/// Calls whose sites only ranges make, on their way to `Sites`. They have a lock of their own, so
/// that a launch never waits while a buffer of records is being placed.
#[derive(Default)]
struct Inbox {
    calls: Vec<(u32, Origin)>,
    /// The site of the latest call, after its thread and `ranges::changes`.
    latest: Option<((u32, u64), Origin)>,
}

struct Following {
    trace: Tracing,
    python: Option<&'static Python>,
    sites: Mutex<Sites>,
    /// Locked before `sites`.
    inbox: Mutex<Inbox>,

    /// Where true times matter more than annotating every launch. Locked before `sites`.
    repetition: Option<Mutex<Repetition>>,
    /// The main thread is to check that a repeated step still comes from the same code.
    checks: AtomicBool,
    /// The main thread has been asked to finish its drafts.
    asked: AtomicBool,
}

static FOLLOWING: OnceLock<Following> = OnceLock::new();
// Threads of a free-threaded Python read their stacks at the same time, and none may wait for another.
thread_local!(static STACKS: RefCell<PythonStacks> = RefCell::default());

pub fn start(trace: Tracing, spares_the_host: bool) -> &'static Mutex<Sites> {
    let python = Python::get().filter(|_| trace.python);
    let following = FOLLOWING.get_or_init(|| Following {
        trace,
        python,
        sites: Mutex::default(),
        inbox: Mutex::default(),

        repetition: (spares_the_host && python.is_some() && !trace.call_stack).then(Mutex::default),
        checks: AtomicBool::new(false),
        asked: AtomicBool::new(false),
    });
    following.ask_main_thread();
    &following.sites
}

/// Whether launches can have sites.
pub fn are_followed() -> bool {
    FOLLOWING
        .get()
        .is_some_and(|it| it.python.is_some() || it.trace.call_stack || ranges::are_used())
}

/// Call it on the way into every call that queues work. `what` stands for its kernel or its kind.
pub fn launching(correlation: u32, what: impl FnOnce() -> u64) {
    let Some(following) = FOLLOWING.get().filter(|_| are_followed()) else { return };
    if following.python.is_none() && !following.trace.call_stack {
        return following.note_ranges(correlation);
    }
    let Some(repetition) = &following.repetition else { return following.annotate(correlation) };
    let (what, mut repetition) = (what(), lock(repetition));
    let had_repeated = repetition.is_repeating();
    if let Some((code, checks)) = repetition.repeat(what) {
        let mut sites = lock(&following.sites);
        let origin = sites.repeat(code);
        sites.remember(correlation, origin);
        sites.note_annotating(false, correlation);
        if checks {
            following.checks.store(true, Ordering::Relaxed);
            following.ask_main_thread();
        }
        return;
    }
    following.annotate(correlation);
    let mut sites = lock(&following.sites);
    sites.note_annotating(true, correlation);
    let launch = Launch { what, code: 0, on_main_thread: ranges::thread() == main_thread() };
    let depth = |code| sites.codes.get(&code).map_or(0, |frames| frames.len());
    repetition.add(correlation, launch, |call| sites.code_of(call), depth);
    if repetition.is_repeating() || had_repeated {
        following.ask_main_thread();
    }
}

fn key_of(frames: &[Frame]) -> u64 {
    let mix = |hash, &(kind, label): &Frame| {
        xxhash_rust::xxh3::xxh3_64_with_seed(&(label ^ kind as u64).to_le_bytes(), hash)
    };
    frames.iter().fold(0, mix)
}

/// Call it before asking for the origins of calls.
pub fn catch_up() {
    let Some(following) = FOLLOWING.get() else { return };
    let calls = std::mem::take(&mut lock(&following.inbox).calls);
    let mut sites = lock(&following.sites);
    calls.into_iter().for_each(|(correlation, origin)| sites.remember(correlation, origin));
}

/// Call it just before a range ends, holding no lock.
pub fn resolve_python() {
    let Some(following) = FOLLOWING.get() else { return };
    let thread = ranges::thread();
    let ending = {
        let open = ranges::open();
        let stack = open.pushed(thread);
        match stack.last().map(|range| range.source) {
            Some(Source::Operator { sequence: Some(sequence) }) => Some((
                sequence,
                backward_depth(stack).is_some_and(|depth| depth + 2 == stack.len()),
            )),
            _ => None,
        }
    };
    match ending {
        // Autograd adds up gradients after the backward operator itself has ended.
        Some((sequence, true)) => {
            lock(&following.sites).backward.insert(thread, sequence);
            following.finish(thread, None);
        }
        ending => following.finish(thread, ending.map(|(sequence, _)| sequence)),
    }
}

/// Without a system call, since every launch asks.
fn main_thread() -> u32 {
    AGENT.get().map_or_else(std::process::id, |agent| agent.pid)
}

fn backward_depth(stack: &[Range]) -> Option<usize> {
    stack.iter().rposition(|range| range.label.starts_with(BACKWARD))
}

impl Following {
    fn ask_main_thread(&self) {
        fn on_main_thread() {
            guarded(|| {
                let Some(following) = FOLLOWING.get().filter(|_| !is_off()) else { return };
                following.asked.store(false, Ordering::Relaxed);
                following.finish(ranges::thread(), None);
                following.python.and_then(|python| python.enter(super::pytorch::hook));
                following.review_repetition();
            })
        }
        if let Some(python) = self.python.filter(|_| !self.asked.swap(true, Ordering::Relaxed)) {
            self.asked.store(python.soon(on_main_thread), Ordering::Relaxed);
        }
    }

    fn annotate(&self, correlation: u32) {
        let stack = if self.trace.call_stack { os::call_stack() } else { Vec::new() };
        let native = self.locate(&stack);
        let (thread, mut sites) = (ranges::thread(), lock(&self.sites));
        let (mut frames, is_whole) = sites.open_frames(thread);
        frames.extend(native);
        let in_operator = frames.iter().any(|frame| frame.0 == FrameKind::Operator);
        let on_main_thread = thread == main_thread();
        let origin = if self.python.is_some() && !is_whole && (in_operator || on_main_thread) {
            sites.drafts.entry(thread).or_default().push(Draft { correlation, frames });
            Origin::Pending
        } else {
            sites.intern(frames)
        };
        sites.remember(correlation, origin);
        drop(sites);
        if !in_operator && on_main_thread {
            self.ask_main_thread();
        }
    }

    /// On the main thread: checks a repeated step's stack if that is due, and has PyTorch follow
    /// operators only while launches are annotated.
    fn review_repetition(&self) {
        let (Some(repetition), Some(python)) = (&self.repetition, self.python) else { return };
        if self.checks.swap(false, Ordering::Relaxed) {
            let stack = key_of(&self.read_stack());
            lock(repetition).check_stack(stack);
        }
        let is_repeating = lock(repetition).is_repeating();
        python.enter(|gil| super::pytorch::follow_operators(gil, !is_repeating));
    }

    /// The calling thread's Python stack.
    fn read_stack(&self) -> Vec<Frame> {
        // Reading a stack can start the garbage collector, and so come back here.
        let read = |python: &'static Python| {
            let read =
                |gil: &_| STACKS.try_with(|it| Some(it.try_borrow_mut().ok()?.read(gil))).ok()?;
            python.enter(read)?
        };
        let (stack, new_labels) = self.python.and_then(read).unwrap_or_default();
        new_labels.iter().for_each(|text| _ = lock(&self.sites).label(text));
        stack
    }

    /// Most calls have the site of the call before, and a program that is bound by launches would
    /// pay for working it out again.
    fn note_ranges(&self, correlation: u32) {
        let (mut inbox, now) = (lock(&self.inbox), (ranges::thread(), ranges::changes()));
        let origin = match inbox.latest {
            Some((then, origin)) if then == now => origin,
            _ => {
                let mut sites = lock(&self.sites);
                let (frames, _) = sites.open_frames(now.0);
                sites.intern(frames)
            }
        };
        inbox.latest = Some((now, origin));
        inbox.calls.push((correlation, origin));
    }

    /// The frames of return addresses, outermost first. Looking one up takes the loader's lock.
    fn locate(&self, stack: &[usize]) -> Vec<Frame> {
        let frame = |&address: &usize| {
            let known = lock(&self.sites).addresses.get(&address).copied();
            let label = known.unwrap_or_else(|| {
                let is_tool = |path: &str| {
                    ["/libcuda.", "/libcupti.", "/libcudart.", "/libc.", "/agent.so"]
                        .iter()
                        .any(|it| path.contains(it))
                };
                // One byte back lies within the call itself.
                let place = os::locate(address - 1).filter(|(path, _)| !is_tool(path));
                let mut sites = lock(&self.sites);
                let label = place.map(|(path, offset)| sites.label(&format!("{path}+{offset:#x}")));
                *sites.addresses.entry(address).or_insert(label)
            });
            Some((FrameKind::Address, label?))
        };
        stack.iter().rev().filter_map(frame).collect()
    }

    /// Gives the thread's drafts their Python stack, and notes it for a forward operator that ends.
    fn finish(&self, thread: u32, forward: Option<u64>) {
        let drafts =
            lock(&self.sites).drafts.get_mut(&thread).map(std::mem::take).unwrap_or_default();
        if drafts.is_empty() && forward.is_none() {
            return;
        }
        let stack = self.read_stack();
        let mut sites = lock(&self.sites);
        for Draft { correlation, mut frames } in drafts {
            frames.extend(&stack);
            let origin = sites.intern(frames);
            if let Some(call) = sites.calls.iter_mut().rfind(|call| call.0 == correlation) {
                call.1 = origin;
            }
        }
        if let Some(sequence) = forward {
            // The operators down to the first that PyTorch itself defines: the one that the user
            // called.
            let (mut operators, _) = sites.open_frames(thread);
            operators.retain(|frame| frame.0 == FrameKind::Operator);
            let open = ranges::open();
            let own = open.pushed(thread).iter().filter(|it| it.source != Source::Program);
            operators.truncate(own.take_while(|it| !it.label.starts_with("aten::")).count() + 1);
            operators.extend(stack);
            sites.forward.insert(sequence % FORWARD_SITES, (sequence, operators.into()));
        }
    }
}

impl Sites {
    pub fn label(&mut self, text: &str) -> u64 {
        let key = label_key(text);
        if self.labels.insert(key) {
            self.records.push(Record::Label(key, text.into()));
        }
        key
    }

    /// The ranges and operators around a thread, and whether a forward operator has lent its stack.
    fn open_frames(&mut self, thread: u32) -> (Vec<Frame>, bool) {
        let open = ranges::open();
        let stack = |thread| open.pushed(thread);
        let of_program =
            |thread| stack(thread).iter().filter(|range| range.source == Source::Program);
        // A worker with no ranges of its own, such as autograd's, works for the main thread.
        let owner = if of_program(thread).next().is_some() { thread } else { main_thread() };
        let mut around: Vec<&Range> = of_program(owner).chain(open.started()).collect();
        around.sort_by_key(|range| range.id);
        let mut frames: Vec<Frame> =
            around.iter().map(|it| (FrameKind::Range, self.label(&it.label))).collect();

        let (mut operators, mut is_whole) = (stack(thread), false);
        if let Some(depth) = backward_depth(operators) {
            let name = &operators[depth].label[BACKWARD.len()..];
            operators = &operators[depth + 1..];
            let sequence = match operators
                .first()
                .filter(|range| range.label == name)
                .map(|range| range.source)
            {
                Some(Source::Operator { sequence }) => sequence,
                _ => self.backward.get(&thread).copied(),
            };
            let forward = sequence.and_then(|number| {
                self.forward.get(&(number % FORWARD_SITES)).filter(|it| it.0 == number)
            });
            frames.extend(forward.iter().flat_map(|(_, frames)| frames.iter()));
            is_whole = forward.is_some();
        }
        let operators = operators.iter().filter(|range| range.source != Source::Program);
        frames.extend(operators.map(|range| (FrameKind::Operator, self.label(&range.label))));
        (frames, is_whole)
    }

    fn intern(&mut self, frames: Vec<Frame>) -> Origin {
        if frames.is_empty() {
            return Origin::Nowhere;
        }
        let key = key_of(&frames);
        if let Entry::Vacant(entry) = self.sites.entry(key) {
            let code = Vec::from_iter(frames.iter().copied().filter(|it| it.0 != FrameKind::Range));
            self.codes.entry(*entry.insert(key_of(&code))).or_insert_with(|| code.into());
            self.records.push(Record::Site(key, frames));
        }
        Origin::Known(key)
    }

    /// `None` while the call waits for its Python stack.
    fn code_of(&self, correlation: u32) -> Option<u64> {
        match self.origin(correlation) {
            Origin::Known(site) => self.sites.get(&site).copied(),
            Origin::Pending => None,
            Origin::Nowhere => Some(0),
        }
    }

    /// The site with this code, and the ranges that are open now.
    fn repeat(&mut self, code: u64) -> Origin {
        let now = (ranges::thread(), ranges::changes());
        if self.ranges.0 != now {
            let (mut frames, _) = self.open_frames(now.0);
            frames.retain(|frame| frame.0 == FrameKind::Range);
            self.ranges = (now, key_of(&frames), frames);
        }
        if let Some(&origin) = self.repeated.get(&(self.ranges.1, code)) {
            return origin;
        }
        let frames = self.codes.get(&code).map_or(&[][..], |frames| frames);
        let origin = self.intern([&self.ranges.2[..], frames].concat());
        self.repeated.insert((self.ranges.1, code), origin);
        origin
    }

    fn note_annotating(&mut self, is_on: bool, from: u32) {
        if std::mem::replace(&mut self.is_repeating, !is_on) == is_on {
            self.records.push(Record::AnnotationSwitch(from));
        }
    }

    fn remember(&mut self, correlation: u32, origin: Origin) {
        if self.calls.len() == MOST_CALLS {
            self.calls.pop_front();
        }
        // Threads can overtake each other.
        let later =
            self.calls.iter().rev().take(64).take_while(|call| call.0 > correlation).count();
        self.calls.insert(self.calls.len() - later, (correlation, origin));
    }

    pub fn origin(&self, correlation: u32) -> Origin {
        let found = self.calls.binary_search_by_key(&correlation, |call| call.0);
        found.map_or(Origin::Nowhere, |index| self.calls[index].1)
    }

    /// At the end, what has no Python stack yet does without.
    pub fn give_up_drafts(&mut self) {
        for Draft { correlation, frames } in
            std::mem::take(&mut self.drafts).into_values().flatten()
        {
            let origin = self.intern(frames);
            if let Ok(index) = self.calls.binary_search_by_key(&correlation, |call| call.0) {
                self.calls[index].1 = origin;
            }
        }
    }
}

//! Where each launch came from: the ranges, lines, modules and operators around its call.
//!
//! Python's stack can be read only with the interpreter's lock, and taking that inside a driver
//! call could deadlock. So a launch's site is finished a moment later, while the stack is still the
//! same: when its operator ends, or else before the main thread's next bytecode.

use super::python::PythonStacks;
use super::ranges::{self, Range, Source};
use crate::agent::helper::lock;
use crate::agent::process::{AGENT, guarded, is_off};
use crate::config::Trace;
use crate::ffi::os;
use crate::ffi::python::Python;
use crate::journal::{Frame, FrameKind, Record, label_key};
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
    sites: HashSet<u64>,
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
    trace: Trace,
    python: Option<&'static Python>,
    sites: Mutex<Sites>,
    /// Locked before `sites`.
    inbox: Mutex<Inbox>,
    stacks: Mutex<PythonStacks>,
    /// The main thread has been asked to finish its drafts.
    asked: AtomicBool,
}

static FOLLOWING: OnceLock<Following> = OnceLock::new();

pub fn start(trace: Trace) -> &'static Mutex<Sites> {
    let python = Python::get().filter(|_| trace.python);
    let following = FOLLOWING.get_or_init(|| Following {
        trace,
        python,
        sites: Mutex::default(),
        inbox: Mutex::default(),
        stacks: Mutex::default(),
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

/// Call it on the way into every call that queues work.
pub fn launching(correlation: u32) {
    let Some(following) = FOLLOWING.get().filter(|_| are_followed()) else { return };
    if following.python.is_none() && !following.trace.call_stack {
        return following.note_ranges(correlation);
    }
    let stack = if following.trace.call_stack { os::call_stack() } else { Vec::new() };
    let native = following.locate(&stack);
    let (thread, mut sites) = (ranges::thread(), lock(&following.sites));
    let (mut frames, is_whole) = sites.open_frames(thread);
    frames.extend(native);
    let in_operator = frames.iter().any(|frame| frame.0 == FrameKind::Operator);
    let on_main_thread = thread == main_thread();
    let origin = if following.python.is_some() && !is_whole && (in_operator || on_main_thread) {
        sites.drafts.entry(thread).or_default().push(Draft { correlation, frames });
        Origin::Pending
    } else {
        sites.intern(frames)
    };
    sites.remember(correlation, origin);
    drop(sites);
    if !in_operator && on_main_thread {
        following.ask_main_thread();
    }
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
                super::overhead::count(|| following.finish(ranges::thread(), None));
                following.python.and_then(|python| python.enter(super::pytorch::hook));
            })
        }
        if let Some(python) = self.python.filter(|_| !self.asked.swap(true, Ordering::Relaxed)) {
            self.asked.store(python.soon(on_main_thread), Ordering::Relaxed);
        }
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
        // Reading a stack can start the garbage collector, and so come back here.
        let read = |python: &'static Python| {
            python.enter(|gil| self.stacks.try_lock().ok().map(|mut it| it.read(gil)))?
        };
        let (stack, new_labels) = self.python.and_then(read).unwrap_or_default();
        let mut sites = lock(&self.sites);
        new_labels.iter().for_each(|text| _ = sites.label(text));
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
        let mix = |hash, &(kind, label): &Frame| {
            xxhash_rust::xxh3::xxh3_64_with_seed(&(label ^ kind as u64).to_le_bytes(), hash)
        };
        let key = frames.iter().fold(0, mix);
        if self.sites.insert(key) {
            self.records.push(Record::Site(key, frames));
        }
        Origin::Known(key)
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

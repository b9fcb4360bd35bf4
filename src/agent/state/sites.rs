//! Where each launch came from: the ranges, lines, modules and operators around its call.
//!
//! Python's stack can be read only with the interpreter's lock, and taking that inside a driver
//! call could deadlock. So a launch's site is finished a moment later, while the stack is still the
//! same: when its operator ends, or else in a pending call of the main thread. See also `in_call`.

use super::nodes::{Maker, Nodes};
use super::pace::Level;
use super::python::PythonStacks;
use super::ranges::{self, Range, Source};
use super::repetition::{Launch, Repetition};
use super::{hooks, host, in_call};
use crate::agent::helper::lock;
use crate::agent::process::{AGENT, guarded, is_off};
use crate::config::Tracing;
use crate::ffi::os;
use crate::ffi::python::{self, Gil, Object, Python};
use crate::journal::{Frame, FrameKind, Record, label_key};
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// The wrapper that autograd opens around each backward operator.
const BACKWARD: &str = "autograd::engine::evaluate_function: ";
/// How many forward operators are remembered for their backward ones.
const FORWARD_SITES: u64 = 1 << 17;
/// How many calls are remembered for their activity records, which come within a second or two.
const MOST_CALLS: usize = 1 << 19;

type Code = Arc<[Frame]>;
type Innermost = fn(&Gil) -> Option<Object<'_, python::Frame>>;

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
    /// A forward operator has lent it a stack.
    is_whole: bool,
}

#[derive(Default)]
pub struct Sites {
    labels: HashMap<u64, String>,
    /// The key of each site's code, which is its frames without the ranges.
    sites: HashMap<u64, u64>,
    codes: HashMap<u64, Code>,
    /// The ranges of the latest repeated launch, after its thread and `ranges::changes`.
    ranges: ((u32, u64), u64, Vec<Frame>),
    /// By the keys of its ranges and its code, or of the sites of a graph's launch and of its node.
    repeated: HashMap<(u64, u64), Origin>,
    is_repeating: bool,
    /// New labels and sites, for the journal.
    pub records: Vec<Record>,
    /// By ascending correlation ID, nearly.
    calls: VecDeque<(u32, Origin)>,
    drafts: HashMap<u32, Vec<Draft>>,
    /// By whether they were run again within a backward pass, which counts on its own, and by
    /// sequence number, modulo `FORWARD_SITES`.
    forward: HashMap<(bool, u64), (u64, Code)>,
    /// The ranges of each site that has any.
    ranges_of: HashMap<u64, Vec<Frame>>,
    nodes: Nodes,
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
    /// It is to put the key of its stack into `context`.
    reads_context: AtomicBool,
    context: AtomicU64,
}

static FOLLOWING: OnceLock<Following> = OnceLock::new();
// Threads of a free-threaded Python read their stacks at the same time, and none may wait for another.
thread_local!(static STACKS: RefCell<PythonStacks> = RefCell::default());

pub fn start(trace: Tracing, spares_the_host: bool) -> &'static Mutex<Sites> {
    let python = Python::get().filter(|_| trace.python);
    // An overview annotates few steps, so it can afford the stacks of a native program.
    let trace =
        Tracing { call_stack: trace.call_stack || spares_the_host && python.is_none(), ..trace };
    let following = FOLLOWING.get_or_init(|| Following {
        trace,
        python,
        sites: Mutex::default(),
        inbox: Mutex::default(),

        repetition: (spares_the_host && python.is_some() && !trace.call_stack).then(Mutex::default),
        checks: AtomicBool::new(false),
        asked: AtomicBool::new(false),
        reads_context: AtomicBool::new(false),
        context: AtomicU64::new(0),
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
    let repeated = repetition.repeat(what);
    if let Some((code, checks)) = repeated.filter(|_| Level::current() == Level::Traced) {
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
    if repeated.is_some() {
        return;
    }
    let launch = Launch { what, code: 0, on_main_thread: ranges::thread() == main_thread() };
    let depth = |code| sites.codes.get(&code).map_or(0, |frames| frames.len());
    repetition.add(correlation, launch, |call| sites.code_of(call), depth);
    if repetition.is_repeating() || had_repeated {
        following.ask_main_thread();
    }
}

/// Call it on the way into a call that allocates or frees.
pub fn allocating(correlation: u32) {
    FOLLOWING.get().filter(|_| are_followed()).into_iter().for_each(|it| it.annotate(correlation));
}

/// Call it on the way into a call that waits for the GPU.
pub fn waiting(correlation: u32) {
    if FOLLOWING.get().is_some_and(|it| !lock(&it.sites).is_repeating) {
        allocating(correlation);
    }
}

/// Stands for a call's lines, modules and operators. `None` while they are not known.
pub fn code_of(correlation: u32) -> Option<u64> {
    lock(&FOLLOWING.get()?.sites).code_of(correlation)
}

/// Stands for the program's open ranges, but for their numbers, and for its stack. Python's is the
/// one from just after the call before.
pub fn context() -> u64 {
    let Some(following) = FOLLOWING.get() else { return 0 };
    let mut hash = xxhash_rust::xxh3::Xxh3Default::new();
    if following.python.is_some() {
        hash.update(&following.context.load(Ordering::Relaxed).to_le_bytes());
        following.reads_context.store(true, Ordering::Relaxed);
        following.ask_main_thread();
    } else {
        let stack = following.locate(&os::call_stack());
        hash.update(&key_of(&stack).to_le_bytes());
    }
    let open = ranges::open();
    for range in open.pushed(main_thread()).iter().chain(open.started()) {
        let text = range.label.bytes().filter(|_| range.source == Source::Program);
        text.filter(|byte| !byte.is_ascii_digit()).for_each(|byte| hash.update(&[byte]));
    }
    hash.digest()
}

/// Has PyTorch follow operators, or stop.
pub fn follow_level() {
    host::wake();
    FOLLOWING.get().into_iter().for_each(Following::ask_main_thread);
}

fn key_of(frames: &[Frame]) -> u64 {
    let mix = |hash, &(kind, label): &Frame| {
        xxhash_rust::xxh3::xxh3_64_with_seed(&(label ^ kind as u64).to_le_bytes(), hash)
    };
    frames.iter().fold(0, mix)
}

/// A graph's node has been made, by a captured call or else by hand.
pub fn node_created(node: u64, call: Option<u32>) {
    let Some(mut sites) = FOLLOWING.get().map(|it| lock(&it.sites)) else { return };
    let maker = call.map(Maker::Call).unwrap_or_else(|| {
        let (frames, _) = sites.open_frames(ranges::thread());
        Maker::Site(sites.intern(frames))
    });
    sites.nodes.add(node, maker);
}

pub fn node_cloned(node: u64, original: u64) {
    let Some(mut sites) = FOLLOWING.get().map(|it| lock(&it.sites)) else { return };
    if let Some(maker) = sites.nodes.maker(original) {
        sites.nodes.add(node, maker);
    }
}

/// Whether PyTorch should open ranges for its operators now.
pub fn follows_operators() -> bool {
    let repetition = FOLLOWING.get().and_then(|it| it.repetition.as_ref());
    match Level::current() {
        Level::Annotated | Level::Described => true,
        Level::Traced => !repetition.is_some_and(|it| lock(it).is_repeating()),
        Level::Quiet => false,
    }
}

/// Call it before asking for the origins of calls.
pub fn catch_up() {
    let Some(following) = FOLLOWING.get() else { return };
    let calls = std::mem::take(&mut lock(&following.inbox).calls);
    let mut sites = lock(&following.sites);
    calls.into_iter().for_each(|(correlation, origin)| sites.remember(correlation, origin));
    let mut nodes = std::mem::take(&mut sites.nodes);
    nodes.settle(|call| sites.origin(call));
    sites.nodes = nodes;
}

/// Forgets all but the sites of graphs' nodes, which the next journal is told of anew.
pub fn shrink() {
    let Some(following) = FOLLOWING.get() else { return };
    lock(&following.sites).give_up_drafts();
    catch_up();
    following.repetition.iter().for_each(|it| *lock(it) = Repetition::default());
    lock(&following.inbox).latest = None;
    let mut sites = lock(&following.sites);
    let old = std::mem::take(&mut *sites);
    super::python::forget();
    for site in HashSet::<u64>::from_iter(old.nodes.sites()) {
        let code = old.sites.get(&site).and_then(|code| old.codes.get(code));
        let ranges = old.ranges_of.get(&site).into_iter().flatten();
        let frames = Vec::from_iter(ranges.chain(code.iter().flat_map(|it| it.iter())).copied());
        let texts = frames.iter().filter_map(|(_, label)| old.labels.get(label));
        texts.for_each(|text| _ = sites.label(text));
        sites.intern(frames);
    }
    sites.nodes = old.nodes;
}

/// Call it just before a range ends, holding no lock.
pub fn resolve_python() {
    let Some(following) = FOLLOWING.get() else { return };
    let thread = ranges::thread();
    let ending = {
        let open = ranges::open();
        let stack = open.pushed(thread);
        match stack.last().map(|range| range.source) {
            Some(Source::Operator { sequence: Some(sequence), .. }) => Some((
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
            following.finish(thread, None, Gil::frame);
        }
        ending => following.finish(thread, ending.map(|(sequence, _)| sequence), Gil::frame),
    }
}

/// Call it on another thread, while the main one cannot leave its launch.
pub fn resolve_main_thread(innermost: Innermost) {
    FOLLOWING.get().into_iter().for_each(|it| it.finish(main_thread(), None, innermost));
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
                following.finish(ranges::thread(), None, Gil::frame);
                let python = following.python.filter(|_| !hooks::are_installed());
                python.and_then(|python| python.enter(hooks::install));
                following.python.and_then(|python| python.enter(in_call::review));
                if following.reads_context.swap(false, Ordering::Relaxed) {
                    following.read_context();
                }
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
        let origin = if self.python.is_some() && (in_operator || on_main_thread) {
            sites.drafts.entry(thread).or_default().push(Draft { correlation, frames, is_whole });
            Origin::Pending
        } else {
            sites.intern(frames)
        };
        sites.remember(correlation, origin);
        drop(sites);
        self.python.filter(|_| on_main_thread && !in_operator).into_iter().for_each(in_call::ask);
        if on_main_thread && (!in_operator || host::awaits_description()) {
            self.ask_main_thread();
        } else if !in_operator && !on_main_thread {
            host::note_launching_thread();
        }
    }

    /// On the main thread. A quiet loop that has moved to other lines must be annotated anew.
    fn read_context(&self) {
        let stack = key_of(&self.read_stack());
        if self.context.swap(stack, Ordering::Relaxed) != stack && Level::current() == Level::Quiet
        {
            self.repetition.iter().for_each(|it| lock(it).start_again());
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
        let follows = follows_operators();
        python.enter(|gil| {
            hooks::follow_operators(gil, follows);
            host::describe_if_due(gil);
        });
    }

    /// The calling thread's Python stack.
    fn read_stack(&self) -> Vec<Frame> {
        self.read_from(Gil::frame)
    }

    fn read_from(&self, innermost: Innermost) -> Vec<Frame> {
        let is_backward = backward_depth(ranges::open().pushed(ranges::thread())).is_some();
        // Reading a stack can start the garbage collector, and so come back here.
        let read = |python: &'static Python| {
            let read = |gil: &Gil| {
                STACKS
                    .try_with(|it| {
                        Some(it.try_borrow_mut().ok()?.read(innermost(gil), is_backward))
                    })
                    .ok()?
            };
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
                    ["/libcuda.", "/libcupti.", "/libcudart.", "/libc.", "/libstdc++.", "/agent.so"]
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
    fn finish(&self, thread: u32, forward: Option<u64>, innermost: Innermost) {
        let drafts =
            lock(&self.sites).drafts.get_mut(&thread).map(std::mem::take).unwrap_or_default();
        if drafts.is_empty() && forward.is_none() {
            return;
        }
        let stack = self.read_from(innermost);
        let mut sites = lock(&self.sites);
        let has = |kind| stack.iter().any(|frame| frame.0 == kind);
        for Draft { correlation, mut frames, is_whole } in drafts {
            if !is_whole || has(FrameKind::Module) {
                // A module that runs within the backward pass has been checkpointed.
                frames.retain(|frame| frame.0 != FrameKind::Module);
                frames.extend(&stack);
            } else if has(FrameKind::Submodule) || has(FrameKind::Operator) {
                frames.extend(&stack);
            }
            let origin = sites.intern(frames);
            if let Some(call) = sites.calls.iter_mut().rfind(|call| call.0 == correlation) {
                call.1 = origin;
            }
        }
        if let Some(sequence) = forward {
            // The operators down to the first that PyTorch itself defines: the one that the user
            // called.
            let open = ranges::open();
            let depth = backward_depth(open.pushed(thread));
            let own = &open.pushed(thread)[depth.map_or(0, |it| it + 1)..];
            let called = own.iter().take_while(|it| !it.label.starts_with("aten::")).count();
            let own = own.iter().take(called + 1).filter(|it| it.source != Source::Program);
            let frames = own.map(|range| sites.frame_of(range)).chain(stack).collect();
            sites.forward.insert((depth.is_some(), sequence % FORWARD_SITES), (sequence, frames));
        }
    }
}

impl Sites {
    pub fn label(&mut self, text: &str) -> u64 {
        let key = label_key(text);
        if let Entry::Vacant(entry) = self.labels.entry(key) {
            entry.insert(text.into());
            self.records.push(Record::Label(key, text.into()));
        }
        key
    }

    fn frame_of(&mut self, operator: &Range) -> Frame {
        let kind = if operator.is_label() { FrameKind::Label } else { FrameKind::Operator };
        (kind, self.label(&operator.label))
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
            host::note_backward();
            let name = &operators[depth].label[BACKWARD.len()..];
            operators = &operators[depth + 1..];
            let sequence = match operators
                .first()
                .filter(|range| range.label == name)
                .map(|range| range.source)
            {
                Some(Source::Operator { sequence, .. }) => sequence,
                _ => self.backward.get(&thread).copied(),
            };
            let is_nested = backward_depth(&stack(thread)[..depth]).is_some();
            let forward = sequence.and_then(|number| {
                self.forward.get(&(is_nested, number % FORWARD_SITES)).filter(|it| it.0 == number)
            });
            frames.extend(forward.iter().flat_map(|(_, frames)| frames.iter()));
            is_whole = forward.is_some();
        }
        let operators = operators.iter().filter(|range| range.source != Source::Program);
        frames.extend(operators.map(|range| self.frame_of(range)));
        (frames, is_whole)
    }

    fn intern(&mut self, frames: Vec<Frame>) -> Origin {
        if frames.is_empty() {
            return Origin::Nowhere;
        }
        let key = key_of(&frames);
        if let Entry::Vacant(entry) = self.sites.entry(key) {
            let (ranges, code): (Vec<_>, Vec<_>) =
                frames.iter().partition(|it| it.0 == FrameKind::Range);
            self.ranges_of.extend((!ranges.is_empty()).then_some((key, ranges)));
            self.codes.entry(*entry.insert(key_of(&code))).or_insert_with(|| code.into());
            self.records.push(Record::Site(key, frames));
        }
        Origin::Known(key)
    }

    /// The site of these lines, outermost first.
    pub fn of_lines<'a>(&mut self, lines: impl Iterator<Item = &'a str>) -> Option<u64> {
        let frames = lines.map(|line| (FrameKind::Line, self.label(line))).collect();
        let Origin::Known(site) = self.intern(frames) else { return None };
        Some(site)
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

    /// The site of some work. A graph's node has that of its capture, within the launch's ranges.
    pub fn origin_of(&mut self, correlation: u32, node: u64) -> Origin {
        let made = match self.nodes.maker(node) {
            Some(Maker::Call(call)) => self.origin(call),
            Some(Maker::Site(origin)) => origin,
            None => Origin::Nowhere,
        };
        let (launch, node) = match (self.origin(correlation), made) {
            (Origin::Known(launch), Origin::Known(node)) => (launch, node),
            (launch, Origin::Nowhere) | (launch @ Origin::Pending, _) => return launch,
            (_, made) => return made,
        };
        if let Some(&origin) = self.repeated.get(&(launch, node)) {
            return origin;
        }
        let ranges_of = |site| self.ranges_of.get(&site).map_or(&[][..], Vec::as_slice);
        let mut frames = ranges_of(launch).to_vec();
        frames.extend(ranges_of(node).iter().filter(|it| !ranges_of(launch).contains(it)));
        let code_of = |site| self.sites.get(&site).and_then(|code| self.codes.get(code));
        let code = code_of(node).filter(|it| !it.is_empty()).or(code_of(launch));
        frames.extend(code.into_iter().flat_map(|it| it.iter()));
        let origin = self.intern(frames);
        *self.repeated.entry((launch, node)).or_insert(origin)
    }

    /// At the end, what has no Python stack yet does without.
    pub fn give_up_drafts(&mut self) {
        for Draft { correlation, frames, .. } in
            std::mem::take(&mut self.drafts).into_values().flatten()
        {
            let origin = self.intern(frames);
            if let Ok(index) = self.calls.binary_search_by_key(&correlation, |call| call.0) {
                self.calls[index].1 = origin;
            }
        }
    }
}

//! The agent's side of `host.py`: Python's stack during pauses, its garbage collections, and the
//! file in which PyTorch describes operators.

use super::pace::Level;
use super::sites::{self, Sites};
use super::{in_call, ranges};
use crate::agent::helper::lock;
use crate::agent::link::{self, Link};
use crate::agent::process::{AGENT, guarded, is_active, is_off};
use crate::config::Job;
use crate::ffi::os;
use crate::ffi::python::{CollectionReceiver, Frame, Gil, Object, Python, Receiver};
use crate::journal::{Event, GARBAGE_COLLECTION, Interval, Mode};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Duration;

/// As in `host.py`.
const REST: u64 = 0;
const DESCRIBE: u64 = 1;
const STOP_DESCRIBING: u64 = 2;
const MUTE_THREADS: u64 = 3;
const FOLLOW_THREADS: u64 = 4;
const READ_STACK: u64 = 5;
const READ_LAUNCH: u64 = 6;
/// With this bit, a thread that has launched and whose operators are not followed yet.
const NEW_THREAD: u64 = 1 << 63;
/// In nanoseconds, as the next two.
const POLL: u64 = 500_000;
/// With no pause for this long, Python gets its own switch interval back.
const CALM: u64 = 200_000_000;
const LEAST_COLLECTION: u64 = 500_000;
/// Stacks are read ever more rarely: the time between them grows by `POLL` after this many.
const THINNING: u64 = 100;
const DEEPEST: usize = 400;

/// When the latest launching thread will have paused, and Python's number for it.
static DEADLINE: AtomicU64 = AtomicU64::new(u64::MAX);
static THREAD: AtomicU64 = AtomicU64::new(0);
static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);
static HAS_BACKWARD: AtomicBool = AtomicBool::new(false);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static MAY_DESCRIBE: AtomicBool = AtomicBool::new(true);
static HAS_RESTED: AtomicBool = AtomicBool::new(false);
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// What the thread was last told, and what it has done.
static TOLD_TO_DESCRIBE: AtomicBool = AtomicBool::new(false);
static IS_DESCRIBING: AtomicBool = AtomicBool::new(false);
/// Whether other threads follow operators, once there are any.
static TOLD_TO_FOLLOW: Mutex<Option<bool>> = Mutex::new(None);
static NEW_THREADS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
static COLLECTION_START: AtomicU64 = AtomicU64::new(0);
static STACK_COUNT: AtomicU64 = AtomicU64::new(0);
static WATCHER: OnceLock<std::thread::Thread> = OnceLock::new();
/// On standby PyTorch's file must outlast each capture's folder, so it is one in memory.
static LASTING_FILE: LazyLock<Option<std::fs::File>> = LazyLock::new(|| {
    AGENT.get().filter(|agent| agent.is_on_standby())?;
    let file = rustix::fs::memfd_create("gpucount", rustix::fs::MemfdFlags::CLOEXEC).ok()?;
    Some(file.into())
});

#[derive(Default)]
struct Seen {
    stacks: Vec<(u64, Vec<String>)>,
    collections: Vec<(u32, Interval)>,
    files: Vec<PathBuf>,
}

static SEEN: Mutex<Seen> =
    Mutex::new(Seen { stacks: Vec::new(), collections: Vec::new(), files: Vec::new() });

pub fn lasting_descriptor() -> Option<i32> {
    LASTING_FILE.as_ref().map(AsRawFd::as_raw_fd)
}

/// The path at which the supervisor can read what PyTorch has written to this one.
pub fn hand_over(written: PathBuf, link: &Link) -> Option<PathBuf> {
    let Some(mut lasting) = LASTING_FILE.as_ref() else { return Some(written) };
    // The program may have closed the descriptor, and opened a file of its own.
    written.read_link().ok().filter(|it| it.to_string_lossy().starts_with("/memfd:gpucount"))?;
    let path = link.folder()?.join(format!("operators-{}.json", std::process::id()));
    let mut copy = std::fs::File::options().create(true).append(true).open(&path).ok()?;
    std::io::copy(&mut lasting, &mut copy).ok()?;
    lasting.set_len(0).ok().map(|()| path)
}

/// The level has changed, or there is something to read.
pub fn wake() {
    WATCHER.get().into_iter().for_each(std::thread::Thread::unpark);
    if !is_active() {
        DEADLINE.store(u64::MAX, Relaxed);
        STACK_COUNT.store(0, Relaxed);
    }
}

pub fn is_watched() -> bool {
    WATCHER.get().is_some()
}

pub fn expect_call_by(time: u64) {
    DEADLINE.store(time, Relaxed);
    THREAD.store(os::thread_handle(), Relaxed);
}

/// A thread other than the main one has launched outside any operator.
pub fn note_launching_thread() {
    thread_local!(static IS_KNOWN: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let is_autograd =
        || rustix::thread::name().is_ok_and(|it| it.to_bytes().starts_with(b"pt_autograd"));
    if IS_WATCHING.load(Relaxed) && !IS_KNOWN.replace(true) && !is_autograd() {
        HAS_THREADS.store(true, Relaxed);
        lock(&NEW_THREADS).push(os::thread_handle());
    }
}

fn order_for_threads() -> Option<u64> {
    let mut told = lock(&TOLD_TO_FOLLOW);
    if let Some(thread) = lock(&NEW_THREADS).pop() {
        told.get_or_insert(true);
        return Some(thread | NEW_THREAD);
    }
    let follows = told.map(|_| sites::follows_operators())?;
    (told.replace(follows) != Some(follows)).then_some(if follows {
        FOLLOW_THREADS
    } else {
        MUTE_THREADS
    })
}

pub fn note_backward() {
    HAS_BACKWARD.store(true, Relaxed);
}

/// PyTorch's observer keeps an operator's inputs until it ends, which breaks the graphs of
/// `torch.compile`.
pub fn forgo_description() {
    MAY_DESCRIBE.store(false, Relaxed);
}

/// The observer crashes in a backward operator whose forward thread it has not seen. So where there
/// are any, only the main thread may start it, and only if no other thread launches.
fn should_describe() -> bool {
    let is_safe = !(HAS_BACKWARD.load(Relaxed) && HAS_THREADS.load(Relaxed));
    Level::current() == Level::Described && MAY_DESCRIBE.load(Relaxed) && is_safe && !is_off()
}

pub fn awaits_description() -> bool {
    IS_WATCHING.load(Relaxed) && should_describe() && !IS_DESCRIBING.load(Relaxed)
}

/// Call it on the main thread, while that follows operators.
pub fn describe_if_due(gil: &Gil) {
    if awaits_description() && HAS_BACKWARD.load(Relaxed) && !TOLD_TO_DESCRIBE.load(Relaxed) {
        TOLD_TO_DESCRIBE.store(gil.call(c"describe").is_none_or(|it| it != "later"), Relaxed);
    }
}

struct Wait;
struct Stack;
struct Launch;
struct File;
struct Collection;

impl Receiver for Wait {
    fn receive(_: String) -> u64 {
        os::hide_thread();
        IS_WATCHING.store(true, Relaxed);
        WATCHER.get_or_init(std::thread::current);
        let order = Self::next_order(HAS_RESTED.load(Relaxed));
        HAS_RESTED.store(order == REST, Relaxed);
        order
    }
}

impl Wait {
    /// A dormant agent does not even take the interpreter's lock, once it has rested.
    fn next_order(has_rested: bool) -> u64 {
        let since = link::now();
        let rest = POLL * (1 + STACK_COUNT.load(Relaxed) / THINNING);
        loop {
            let is_idle = is_off() || !is_active() && Level::current() == Level::Quiet;
            if !in_call::is_asked() {
                std::thread::park_timeout(Duration::from_nanos(if is_idle { CALM } else { POLL }));
            }
            if in_call::is_asked() {
                return READ_LAUNCH;
            }
            let (now, level) = (link::now(), Level::current());
            let (describes, was_told) = (should_describe(), TOLD_TO_DESCRIBE.load(Relaxed));
            IS_DESCRIBING.store(was_told && describes, Relaxed);
            if describes != was_told && (was_told || !HAS_BACKWARD.load(Relaxed)) {
                TOLD_TO_DESCRIBE.store(describes, Relaxed);
                return if describes { DESCRIBE } else { STOP_DESCRIBING };
            }
            if let Some(order) = order_for_threads().filter(|_| !is_off()) {
                return order;
            }
            // A long pause is read less often.
            let due = |age: u64| now >= since + rest.max(age / 8);
            let is_overdue = now.checked_sub(DEADLINE.load(Relaxed)).is_some_and(due);
            if is_overdue && level != Level::Annotated && !is_idle {
                return READ_STACK;
            } else if now > since + CALM.max(rest) && !(is_idle && has_rested) {
                return REST;
            }
        }
    }
}

/// Innermost first. Of a library's frames in a row, one for each folder. No Python code runs, so the
/// thread cannot go on meanwhile, and none of its variables lives longer for this.
fn read_stack(gil: &Gil) -> Vec<String> {
    let threads = [THREAD.load(Relaxed), MAIN_THREAD.load(Relaxed)];
    let place = |frame: Object<Frame>| {
        let [file, function] =
            [c"co_filename", c"co_name"].map(|it| frame.code()?.attribute(it)?.text());
        Some((file.filter(|it| !it.starts_with("<frozen"))?, frame.line(), function?))
    };
    let frames = std::iter::successors(gil.frame_of(&threads), Object::caller);
    let mut places = Vec::from_iter(frames.take(DEEPEST).filter_map(place));
    places.dedup_by(|(outer, ..), (inner, ..)| {
        let is_library = outer.contains("-packages/") || outer.contains("/lib/python");
        is_library && Path::new(outer).parent() == Path::new(inner).parent()
    });
    places.into_iter().map(|(file, line, function)| format!("{file}:{line} {function}")).collect()
}

impl Receiver for Stack {
    /// The caller has the interpreter's lock, and gives a data-loading worker's latest stack. Returns
    /// whether the program waits for its workers, whose lines then count as called by its own.
    fn receive(of_worker: String) -> u64 {
        STACK_COUNT.fetch_add(1, Relaxed);
        let Some(mut stack) = guarded(|| Python::get()?.enter(read_stack)) else { return 0 };
        let waits = stack.iter().any(|it| it.ends_with(" _try_get_data"));
        stack.splice(..0, of_worker.lines().filter(|_| waits).map(String::from));
        lock(&SEEN).stacks.push((link::now(), stack));
        waits.into()
    }
}

impl Receiver for Launch {
    /// The caller has the interpreter's lock.
    fn receive(_: String) -> u64 {
        guarded(|| {
            Python::get()?.enter(in_call::take)?.then(|| {
                sites::resolve_main_thread(|gil| gil.frame_of(&[MAIN_THREAD.load(Relaxed)]))
            })
        });
        0
    }
}

impl Receiver for File {
    fn receive(path: String) -> u64 {
        guarded(|| lock(&SEEN).files.push(path.into()));
        0
    }
}

impl CollectionReceiver for Collection {
    fn receive(is_start: bool) {
        let now = link::now();
        let time = Interval::between(COLLECTION_START.swap(now, Relaxed), now);
        if !is_start
            && time.duration >= LEAST_COLLECTION
            && time.start > 0
            && !is_off()
            && is_active()
            && AGENT.get().is_some_and(|it| it.config.job == Job::Count(Mode::Overview))
        {
            guarded(|| lock(&SEEN).collections.push((ranges::thread(), time)));
        }
    }
}

/// The arguments of `watch_host`. Call it on the main thread.
pub fn addresses() -> [usize; 5] {
    MAIN_THREAD.store(os::thread_handle(), Relaxed);
    [Wait::address(), Stack::address(), Launch::address(), File::address(), Collection::address()]
}

/// What has been seen since the last time, and the files that have been finished.
pub fn take(sites: &mut Sites) -> (Vec<Event>, Vec<PathBuf>) {
    let Seen { stacks, collections, files } = std::mem::take(&mut *lock(&SEEN));
    let mut events = Vec::new();
    for (time, text) in stacks {
        events.extend(
            sites
                .of_lines(text.iter().rev().map(String::as_str))
                .map(|site| Event::Stack { time, site }),
        );
    }
    for (thread, time) in collections {
        events.push(Event::SlowCall { label: sites.label(GARBAGE_COLLECTION), thread, time });
    }
    (events, files)
}

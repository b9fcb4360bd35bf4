//! The NVTX ranges that are open anywhere in the process.

use crate::agent::helper::lock;
use crate::agent::link::{self, Link};
use crate::journal::Record;
use crate::nvidia::nvtx::RangeCall;
use crate::selection::{MOST_RANGE_NAMES, RangePattern};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Program,
    /// One of PyTorch's operators. A backward one has the sequence number of its forward one.
    Operator {
        sequence: Option<u64>,
        /// PyTorch's number for this call of it.
        call: Option<u64>,
    },
}

pub struct Range {
    /// `NAME`, or `DOMAIN@NAME`.
    pub label: String,
    domain_length: usize,
    pub source: Source,
    /// Counts all ranges of the process.
    pub id: u64,
    pub thread: u32,
    pub start: u64,
}

/// Of the ranges that are open together, this many of the oldest and of the newest are followed. A
/// program that never pops its ranges would otherwise cost more with every launch.
const FOLLOWED: (usize, usize) = (16, 32);

/// Open ranges, oldest first.
#[derive(Default)]
struct Nest {
    followed: Vec<Range>,
    /// Those in between, by ID.
    set_aside: BTreeMap<u64, Range>,
}

impl Nest {
    const fn new() -> Self {
        Self { followed: Vec::new(), set_aside: BTreeMap::new() }
    }

    fn add(&mut self, range: Range) {
        self.followed.push(range);
        if self.followed.len() > FOLLOWED.0 + FOLLOWED.1 {
            let middle = self.followed.remove(FOLLOWED.0);
            self.set_aside.insert(middle.id, middle);
        }
    }

    fn has(&self, id: u64) -> bool {
        self.followed.iter().any(|range| range.id == id) || self.set_aside.contains_key(&id)
    }

    fn remove(&mut self, id: u64) -> Option<Range> {
        let Some(index) = self.followed.iter().rposition(|range| range.id == id) else {
            return self.set_aside.remove(&id);
        };
        let range = self.followed.remove(index);
        let back =
            if index < FOLLOWED.0 { self.set_aside.pop_first() } else { self.set_aside.pop_last() };
        if let Some((id, back)) = back {
            self.followed.insert(self.followed.partition_point(|it| it.id < id), back);
        }
        Some(range)
    }

    fn latest_in(&self, domain: &str) -> Option<u64> {
        let (oldest, newest) = self.followed.split_at(self.followed.len().min(FOLLOWED.0));
        let mut all = oldest.iter().chain(self.set_aside.values()).chain(newest);
        all.rfind(|range| range.parts().0 == domain).map(|range| range.id)
    }

    /// As NVTX counts it, from 0. Ranges that are set aside count in every domain.
    fn depth(&self, domain: &str) -> i64 {
        let own = self.followed.iter().filter(|range| range.parts().0 == domain).count();
        (own + self.set_aside.len()) as i64 - 1
    }
}

pub struct Open {
    /// Push/pop ranges, by thread.
    stacks: BTreeMap<u32, Nest>,
    /// Start/end ranges.
    started: Nest,
    last_id: u64,
    names: BTreeSet<String>,
}

static OPEN: Mutex<Open> = Mutex::new(Open {
    stacks: BTreeMap::new(),
    started: Nest::new(),
    last_id: 0,
    names: BTreeSet::new(),
});
static CHANGES: AtomicU64 = AtomicU64::new(0);

pub fn open() -> MutexGuard<'static, Open> {
    lock(&OPEN)
}

thread_local!(static FROZEN: Cell<Option<ManuallyDrop<MutexGuard<'static, Open>>>> = const { Cell::new(None) });

/// Takes the lock until `thaw`, so that a fork does not copy it in another thread's hands.
pub fn freeze() {
    FROZEN.set(Some(ManuallyDrop::new(open())));
}

pub fn thaw() {
    drop(FROZEN.take().map(ManuallyDrop::into_inner));
}

/// Whether the program has ever opened a range.
pub fn are_used() -> bool {
    changes() > 0
}

/// How often a range has begun or ended. While this stays the same, so do the open ranges.
pub fn changes() -> u64 {
    CHANGES.load(Ordering::Relaxed)
}

/// The calling thread's ID, as the OS has it.
pub fn thread() -> u32 {
    // Kept only once the agent has started, since a fork before that gives the thread another ID.
    thread_local!(static KNOWN: Cell<(bool, u32)> = const { Cell::new((false, 0)) });
    let started = crate::agent::process::AGENT.get().is_some();
    match KNOWN.get() {
        (true, thread) => thread,
        _ => {
            KNOWN.set((started, rustix::thread::gettid().as_raw_nonzero().get() as u32));
            KNOWN.get().1
        }
    }
}

/// PyTorch names an operator's range like `aten::mm, seq = 5, op_id = 12, sizes = [[2, 2]]`.
fn parse(name: &str) -> (&str, Source) {
    let Some((head, tail)) = name.split_once(", op_id = ") else { return (name, Source::Program) };
    let (name, sequence) = head.split_once(", seq = ").unwrap_or((head, ""));
    let call = tail.split(',').next().and_then(|it| it.parse().ok());
    (name, Source::Operator { sequence: sequence.parse().ok(), call })
}

/// PyTorch's own uses of `record_function` begin like this.
const INTERNAL: [&str; 12] = [
    "Optimizer.",
    "triton_",
    "cpp_fused",
    "Torch",
    "## ",
    "Pregraph",
    "AOTDispatcher",
    "CUDAGraph",
    "CachingAutotuner",
    "enumerate(DataLoader",
    "nccl:",
    "record_param_comms",
];

impl Range {
    /// The program has named it with `record_function`.
    pub fn is_label(&self) -> bool {
        let is_internal = INTERNAL.iter().any(|it| self.label.starts_with(it));
        matches!(self.source, Source::Operator { sequence: None, .. })
            && !(self.label.contains("::")
                || self.label.contains("Backward")
                || is_internal
                || self.label.ends_with("(dynamo_timed)"))
    }

    /// Its domain and its name.
    fn parts(&self) -> (&str, &str) {
        let (domain, name) = self.label.split_at(self.domain_length);
        (domain, &name[usize::from(!domain.is_empty())..])
    }
}

impl Open {
    fn begin(&mut self, domain: &str, name: &str, suffix: &str) -> Range {
        let (name, source) = parse(name);
        let label = if domain.is_empty() { name.into() } else { format!("{domain}@{name}") };
        if self.names.len() < MOST_RANGE_NAMES && source == Source::Program {
            self.names.insert(format!("{label}{suffix}"));
        }
        self.last_id += 1;
        Range {
            label,
            domain_length: domain.len(),
            source,
            id: self.last_id,
            thread: thread(),
            start: link::now(),
        }
    }

    /// The range that the pattern's last name stands for. It counts on whichever thread opened it,
    /// since frameworks launch from worker threads.
    pub fn find(&self, pattern: &RangePattern) -> Option<&Range> {
        let lists = self
            .stacks
            .values()
            .filter(|_| pattern.pushed)
            .chain((!pattern.pushed).then_some(&self.started));
        lists.into_iter().find_map(|Nest { followed: ranges, .. }| {
            ranges.get(pattern.find(ranges.iter().map(Range::parts))?)
        })
    }

    pub fn has(&self, id: u64) -> bool {
        self.stacks.values().chain([&self.started]).any(|nest| nest.has(id))
    }

    /// A thread's push/pop ranges, outermost first.
    pub fn pushed(&self, thread: u32) -> &[Range] {
        self.stacks.get(&thread).map_or(&[], |nest| &nest.followed)
    }

    pub fn started(&self) -> &[Range] {
        &self.started.followed
    }

    /// What to tell the user, if some open ranges are not being followed.
    pub fn excess(&self) -> Option<String> {
        let count: usize =
            self.stacks.values().chain([&self.started]).map(|it| it.set_aside.len()).sum();
        (count > 0).then(|| {
            format!(
                "the program opened NVTX ranges that it never closed, so a launch is put in only \
                 the {} oldest and the {} newest of those around it",
                FOLLOWED.0, FOLLOWED.1
            )
        })
    }
}

/// Returns NVTX's answer to the call, and the range that it has ended.
pub fn receive(call: RangeCall) -> (i64, Option<Range>) {
    let mut open = open();
    CHANGES.fetch_add(1, Ordering::Relaxed);
    match call {
        RangeCall::Push { domain, name } => {
            let range = open.begin(domain, name, "/");
            let stack = open.stacks.entry(range.thread).or_default();
            stack.add(range);
            (stack.depth(domain), None)
        }
        RangeCall::Start { domain, name } => {
            let range = open.begin(domain, name, "");
            open.started.add(range);
            (open.last_id as i64, None)
        }
        RangeCall::Pop { domain } => {
            let stack = open.stacks.entry(thread()).or_default();
            (stack.depth(domain), stack.latest_in(domain).and_then(|id| stack.remove(id)))
        }
        RangeCall::End(id) => (0, open.started.remove(id)),
    }
}

/// PyTorch's number for the innermost operator of the calling thread.
pub fn operator() -> Option<u64> {
    open().pushed(thread()).iter().rev().find_map(|range| match range.source {
        Source::Operator { call, .. } => call,
        Source::Program => None,
    })
}

pub fn is_open(pattern: &RangePattern) -> bool {
    open().find(pattern).is_some()
}

/// Journals the names of the ranges seen.
pub fn report_names(link: &Link) {
    let names = std::mem::take(&mut open().names);
    names.into_iter().for_each(|name| link.write(&Record::RangeName(name)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(text: &str) -> bool {
        std::thread::scope(|scope| {
            scope.spawn(|| is_open(&RangePattern::new(text).unwrap())).join().unwrap()
        })
    }

    #[test]
    fn both_kinds_of_range_are_seen_from_other_threads() {
        for name in ["epoch", "step"] {
            receive(RangeCall::Push { domain: "", name });
        }
        let (id, _) = receive(RangeCall::Start { domain: "bench", name: "timed" });
        assert!(
            ["step/", "epoch/step/", "regex:st.*/", "timed", "bench@timed"].into_iter().all(open)
        );
        assert!(!["step", "step/epoch/", "timed/", "other@timed"].into_iter().any(open));
        receive(RangeCall::Pop { domain: "" });
        receive(RangeCall::End(id as u64));
        assert!(open("epoch/") && !open("step/") && !open("timed"));
    }

    #[test]
    fn deep_ranges_come_back_in_their_order() {
        let mut nest = Nest::new();
        for id in 0..200 {
            nest.add(Range {
                label: String::new(),
                domain_length: 0,
                source: Source::Program,
                id,
                thread: 0,
                start: 0,
            });
        }
        assert!(nest.followed.len() == 48 && nest.has(100) && nest.depth("") == 199);
        assert!(nest.remove(3).is_some() && nest.remove(100).is_some() && !nest.has(100));
        let popped = std::iter::from_fn(|| nest.remove(nest.latest_in("")?)).map(|range| range.id);
        assert!(popped.eq((0..200).rev().filter(|id| ![3, 100].contains(id))));
    }

    #[test]
    fn an_operators_range_loses_its_numbers() {
        let numbered = parse("aten::mm, seq = 5, op_id = 12, sizes = [[2, 2]]");
        assert_eq!(numbered, ("aten::mm", Source::Operator { sequence: Some(5), call: Some(12) }));
        assert_eq!(
            parse("aten::t, op_id = 3"),
            ("aten::t", Source::Operator { sequence: None, call: Some(3) })
        );
        assert_eq!(parse("step, seq = 2"), ("step, seq = 2", Source::Program));
    }
}

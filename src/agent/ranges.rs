//! The NVTX ranges that are open anywhere in the process.

use super::{link, lock, own_agent, tracing};
use crate::journal::{Interval, Record};
use crate::names::Pattern;
use crate::nvidia::nvtx::RangeCall;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

/// How many names are kept for the message that says that no range matched.
const MOST_NAMES: usize = 64;

struct Range {
    domain: String,
    name: String,
    thread: u32,
    start: u64,
}

struct Open {
    /// Push/pop ranges, by thread and domain.
    stacks: BTreeMap<(u32, String), Vec<Range>>,
    /// Start/end ranges, by ID.
    started: BTreeMap<u64, Range>,
    last_id: u64,
    names: BTreeSet<String>,
}

static OPEN: Mutex<Open> = Mutex::new(Open {
    stacks: BTreeMap::new(),
    started: BTreeMap::new(),
    last_id: 0,
    names: BTreeSet::new(),
});

impl Range {
    fn label(&self) -> String {
        match self.domain.as_str() {
            "" => self.name.clone(),
            domain => format!("{domain}@{}", self.name),
        }
    }
}

pub fn receive(call: RangeCall) -> i64 {
    let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    let time = link::now();
    let mut open = lock(&OPEN);
    let mut begin = |domain, name, suffix| {
        let range = Range { domain, name, thread, start: time };
        if open.names.len() < MOST_NAMES {
            open.names.insert(range.label() + suffix);
        }
        range
    };
    let (answer, ended) = match call {
        RangeCall::Push { domain, name } => {
            let range = begin(domain.clone(), name, "/");
            let stack = open.stacks.entry((thread, domain)).or_default();
            stack.push(range);
            (stack.len() as i64 - 1, None)
        }
        RangeCall::Start { domain, name } => {
            let range = begin(domain, name, "");
            open.last_id += 1;
            let id = open.last_id;
            open.started.insert(id, range);
            (id as i64, None)
        }
        RangeCall::Pop { domain } => match open.stacks.get_mut(&(thread, domain)) {
            Some(stack) => (stack.len() as i64 - 1, stack.pop()),
            None => (-1, None),
        },
        RangeCall::End(id) => (0, open.started.remove(&id)),
    };
    drop(open);
    if let Some(range) = ended {
        let time = Interval { start: range.start, duration: time.saturating_sub(range.start) };
        tracing::range(range.label(), range.thread, time);
    }
    answer
}

/// Journals the names of the ranges seen.
pub fn report_names() {
    let Some(agent) = own_agent() else { return };
    for name in std::mem::take(&mut lock(&OPEN).names) {
        agent.link.write(&Record::RangeName(name));
    }
}

/// `NAME` is a start/end range, and `A,B` two of them. `NAME/` is a push/pop range, and `A/B/` is B
/// within A. `DOMAIN@` may come first, and `regex:` before everything.
pub struct RangePattern {
    domain: Option<String>,
    names: Vec<Pattern>,
    pushed: bool,
}

impl RangePattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let (regex, rest) = text.strip_prefix("regex:").map_or((false, text), |rest| (true, rest));
        let (domain, rest) =
            rest.split_once('@').map_or((None, rest), |(domain, rest)| (Some(domain.into()), rest));
        let pushed = rest.contains('/');
        let pattern = |name: &str| match regex {
            true => Pattern::new(&format!("regex:^(?:{name})$")),
            false => Ok(Pattern::Exact(name.into())),
        };
        let names = rest.split(if pushed { '/' } else { ',' }).filter(|name| !name.is_empty());
        let names: Vec<_> = names.map(pattern).collect::<Result<_, _>>()?;
        if names.is_empty() {
            return Err(format!(
                "`{text}` names no NVTX range: write NAME/ for push/pop, or NAME for start/end"
            ));
        }
        Ok(Self { domain, names, pushed })
    }

    /// A range counts on whichever thread opened it, since frameworks launch from worker threads.
    pub fn is_open(&self) -> bool {
        let open = lock(&OPEN);
        let is = |pattern: &Pattern, range: &Range| {
            pattern.matches(&range.name)
                && self.domain.as_ref().is_none_or(|domain| *domain == range.domain)
        };
        if !self.pushed {
            return self
                .names
                .iter()
                .all(|pattern| open.started.values().any(|range| is(pattern, range)));
        }
        open.stacks.values().any(|stack| {
            let mut ranges = stack.iter();
            self.names.iter().all(|pattern| ranges.any(|range| is(pattern, range)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(text: &str) -> bool {
        std::thread::scope(|scope| {
            scope.spawn(|| RangePattern::new(text).unwrap().is_open()).join().unwrap()
        })
    }

    #[test]
    fn both_kinds_of_range_are_seen_from_other_threads() {
        for name in ["epoch", "step"] {
            receive(RangeCall::Push { domain: String::new(), name: name.into() });
        }
        let id = receive(RangeCall::Start { domain: "bench".into(), name: "timed".into() });
        assert!(
            ["step/", "epoch/step/", "regex:st.*/", "timed", "bench@timed"].into_iter().all(open)
        );
        assert!(!["step", "step/epoch/", "timed/", "other@timed"].into_iter().any(open));
        receive(RangeCall::Pop { domain: String::new() });
        receive(RangeCall::End(id as u64));
        assert!(open("epoch/") && !open("step/") && !open("timed"));
    }
}

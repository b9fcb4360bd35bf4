//! Wakes the agents of a job on standby, so that all its processes are captured at the same time.

use super::{causes, jobs, signals, tree};
use crate::failure::usage;
use crate::journal::Record;
use crate::socket::{self, Reply, Socket};
use anyhow::{Result, anyhow};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long agents get to answer, to set up, and to finish.
const PATIENCE: Duration = Duration::from_secs(20);
/// How often the job is searched for new processes.
const SEARCH: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Order {
    /// The job is this process and its descendants.
    pub root: u32,
    /// The earliest start.
    pub from: Instant,
    /// Without one, until the job ends.
    pub duration: Option<Duration>,
}

struct Line {
    pid: u32,
    socket: Socket,
    is_ready: bool,
    has_started: bool,
}

pub struct Capture {
    order: Order,
    folder: PathBuf,
    /// Only to agents that have not finished.
    lines: Vec<Line>,
    known: HashSet<String>,
    searched: Instant,
    /// When the first agent was asked, when all began, and when they were told to end.
    asked: Option<Instant>,
    began: Option<Instant>,
    ended: Option<Instant>,
}

fn refusal(pid: u32, reply: Option<Reply>, folder: &Path) -> anyhow::Error {
    match reply {
        Some(Reply::Busy) => usage(format!(
            "another capture of process {pid} is in progress: try again when it has ended"
        )),
        Some(Reply::Unusable(Record::Problem(problem, detail))) => {
            anyhow!("process {pid} cannot be captured: {}", causes::problem(problem, &detail))
        }
        Some(Reply::Yielded) => anyhow!(
            "process {pid} has started a profiler of its own, and CUPTI serves one tool in a process: start the job without that one"
        ),
        Some(Reply::CannotWrite(error)) => usage(format!(
            "process {pid} cannot write to {} ({error}): name a report with -o, in a folder that the job sees too",
            folder.display()
        )),
        Some(_) => anyhow!(
            "gpucount's agent in process {pid} has failed, so it cannot be captured until it is started again"
        ),
        None => anyhow!("process {pid} does not answer: is it stopped?"),
    }
}

impl Capture {
    pub fn start(order: &Order, folder: &Path) -> Result<Self> {
        let mut capture = Self {
            order: order.clone(),
            folder: folder.into(),
            lines: Vec::new(),
            known: HashSet::new(),
            searched: Instant::now(),
            asked: None,
            began: None,
            ended: None,
        };
        capture.search().map(|()| capture)
    }

    /// Each is asked only once the one before has accepted, so of two captures one gets them all.
    fn search(&mut self) -> Result<()> {
        for jobs::Member { pid, name } in jobs::members(|name| !self.known.contains(name)) {
            let is_own = tree::lineage(pid).contains(&self.order.root);
            let socket = is_own.then(|| Socket::connect(&name).ok()).flatten();
            self.known.insert(name);
            let Some((socket, _)) = socket else { continue };
            socket.send(&socket::Order::Prepare(self.folder.clone()));
            match socket.receive(PATIENCE) {
                Some(Reply::Accepted) => {}
                None if socket.is_closed() => continue,
                reply => return Err(refusal(pid, reply, &self.folder)),
            }
            self.lines.push(Line { pid, socket, is_ready: false, has_started: false });
            self.asked.get_or_insert_with(Instant::now);
        }
        self.searched = Instant::now();
        Ok(())
    }

    /// Has the agents finish now.
    pub fn end(&mut self) {
        self.lines.iter().for_each(|line| line.socket.close());
        self.ended.get_or_insert_with(Instant::now);
    }

    /// Returns whether the capture is over. It never waits for long.
    pub fn advance(&mut self) -> Result<bool> {
        self.lines.retain(|it| !(it.socket.is_closed() || tree::has_ended(it.pid)));
        for line in &mut self.lines {
            line.is_ready |= matches!(line.socket.receive(Duration::ZERO), Some(Reply::Ready));
        }
        let is_late = |since: Option<Instant>| since.is_some_and(|it| it.elapsed() > PATIENCE);
        let is_ready = self.lines.iter().all(|it| it.is_ready) || is_late(self.asked);
        if is_ready && !self.lines.is_empty() && self.order.from <= Instant::now() {
            self.began.get_or_insert_with(Instant::now);
        }
        let elapsed = self.began.map(|it| it.elapsed()).unwrap_or_default();
        let left = self.order.duration.map(|it| it.saturating_sub(elapsed));
        for line in self.lines.iter_mut().filter(|it| it.is_ready && self.began.is_some()) {
            if !std::mem::replace(&mut line.has_started, true) {
                line.socket.send(&socket::Order::Start(left));
            }
        }
        if signals::is_interrupted() || tree::has_ended(self.order.root) {
            self.end();
        } else if left.is_some_and(|it| it.is_zero()) {
            // Those that have begun keep the time themselves, from when their tracing was on.
            self.lines.iter().filter(|it| !it.has_started).for_each(|it| it.socket.close());
            self.ended.get_or_insert_with(Instant::now);
        } else if self.searched.elapsed() > SEARCH && self.ended.is_none() {
            self.search()?;
        }
        Ok(self.ended.is_some() && self.lines.is_empty() || is_late(self.ended))
    }
}

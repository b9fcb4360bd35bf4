//! Finds the user's processes that are on standby, and the jobs that they belong to.

use super::{standby, tree};
use crate::config::{RANK_VARIABLES, RUN_VARIABLE};
use crate::document::commands::shell_line;
use crate::failure::usage;
use crate::socket::{self, Socket};
use anyhow::Result;
use procfs::process::Process;
use std::collections::{BTreeMap, BTreeSet};

const HOW: &str = "start it with `gpucount standby PROGRAM`, or with the variables of `gpucount \
                   standby --print-env`";

/// A process with an agent on standby.
pub struct Member {
    pub pid: u32,
    /// The name of its socket.
    pub name: String,
}

/// A program and all its descendants.
pub struct Job {
    pub root: u32,
    /// Without its secrets.
    pub command: Vec<String>,
}

/// Those whose sockets `is_new` accepts, by ascending ID.
pub fn members(is_new: impl Fn(&str) -> bool) -> Vec<Member> {
    let sockets = procfs::net::unix().unwrap_or_default().into_iter().filter_map(|it| it.path);
    let names = sockets.filter_map(|path| Some(path.to_str()?.strip_prefix('@')?.to_owned()));
    let names =
        BTreeSet::from_iter(names.filter(|it| it.starts_with(socket::PREFIX) && is_new(it)));
    let member = |name: String| Some(Member { pid: Socket::connect(&name).ok()?.1, name });
    // A forked child keeps the socket of a parent that has ended.
    let mut members =
        Vec::from_iter(names.into_iter().filter_map(member).filter(|it| !tree::has_ended(it.pid)));
    members.sort_by_key(|it| it.pid);
    members
}

fn has_variable(pid: u32, names: &[&str]) -> bool {
    let variables = Process::new(pid as i32).and_then(|it| it.environ()).unwrap_or_default();
    names.iter().any(|name| variables.contains_key(std::ffi::OsStr::new(name)))
}

/// The oldest ancestor that is on standby too. If that is a rank, the job is its launcher's.
fn root_of(pid: u32) -> u32 {
    let lineage = tree::lineage(pid);
    let top = lineage.iter().rposition(|&it| has_variable(it, &[RUN_VARIABLE])).unwrap_or(0);
    let is_rank = lineage.get(top).is_some_and(|&it| has_variable(it, &RANK_VARIABLES));
    let launcher = lineage.get(top + 1).filter(|&&it| is_rank && it > 1);
    launcher.or(lineage.get(top)).copied().unwrap_or(pid)
}

impl Job {
    fn new(root: u32, member: u32) -> Self {
        let shown = if has_variable(root, &[RUN_VARIABLE]) { root } else { member };
        let words = Process::new(shown as i32).and_then(|it| it.cmdline()).unwrap_or_default();
        Self { root, command: crate::secrets::mask(&words) }
    }

    /// That of this process, or else the user's only one.
    pub fn find(pid: Option<u32>) -> Result<Self> {
        let mut members = members(|_| true);
        members.retain(|it| pid.is_none_or(|pid| tree::lineage(it.pid).contains(&pid)));
        let roots = members.iter().rev().map(|it| (pid.unwrap_or_else(|| root_of(it.pid)), it.pid));
        let jobs = BTreeMap::from_iter(roots).into_iter().map(|(root, it)| Self::new(root, it));
        // A process that is ending has lost its command line before its socket.
        let mut jobs = Vec::from_iter(jobs.filter(|it| !it.command.is_empty()));
        let own = socket::prefix_of(standby::build());
        let line = |it: &Self| {
            format!("\n  {}  {}", it.root, shell_line(it.command.iter().map(String::as_str)))
        };
        Err(usage(match (jobs.len(), pid) {
            (1, _) if members.iter().all(|it| it.name.starts_with(&own)) => return Ok(jobs.remove(0)),
            (1, _) => "another build of gpucount put this job on standby: capture it with that one, or start the job again with this one".into(),
            (0, None) => format!("no job of yours on this host is on standby and uses CUDA: {HOW}"),
            (0, Some(pid)) => why_not(pid),
            _ => format!("several jobs of yours are on standby: name one by its process ID{}", String::from_iter(jobs.iter().map(line))),
        }))
    }
}

fn why_not(pid: u32) -> String {
    match Process::new(pid as i32).and_then(|it| it.uid()) {
        Err(_) => format!("there is no process {pid} on this host"),
        Ok(user) if user != rustix::process::geteuid().as_raw() => {
            format!("process {pid} is another user's, and only that user can capture it")
        }
        _ if has_variable(pid, &[RUN_VARIABLE]) => {
            format!(
                "process {pid} runs under gpucount, but has no agent on standby yet: capture it once it uses CUDA"
            )
        }
        _ => format!("process {pid} is not on standby: {HOW}"),
    }
}

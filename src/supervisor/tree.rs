//! The program's processes, as `/proc` shows them.

use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy)]
struct Process {
    /// In clock ticks since boot.
    started: u64,
    pid: u32,
    parent: u32,
    has_ended: bool,
}

fn read(pid: u32) -> Option<Process> {
    let facts = procfs::process::Process::new(pid as i32).ok()?.stat().ok()?;
    Some(Process {
        pid,
        parent: facts.ppid as u32,
        started: facts.starttime,
        has_ended: facts.state == 'Z' && facts.num_threads == 1,
    })
}

fn descendants(root: u32) -> Vec<Process> {
    let entries = procfs::process::all_processes().into_iter().flatten().flatten();
    let all: Vec<Process> = entries.filter_map(|entry| read(entry.pid as u32)).collect();
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for process in all.iter().filter(|process| process.parent == parent && process.pid != root)
        {
            found.push(*process);
            parents.push(process.pid);
        }
    }
    found
}

/// The process, its parent, and so on.
pub fn lineage(pid: u32) -> Vec<u32> {
    std::iter::successors(read(pid), |it| read(it.parent)).map(|it| it.pid).collect()
}

pub fn has_ended(pid: u32) -> bool {
    read(pid).is_none_or(|it| it.has_ended)
}

pub fn count_descendants(root: u32) -> usize {
    descendants(root).len()
}

pub fn signal_descendants(root: u32, signal: Signal) {
    for pid in descendants(root).iter().filter_map(|process| Pid::from_raw(process.pid as i32)) {
        let _ = kill_process(pid, signal);
    }
}

/// Gives each process of a run a name that it will have in the next run too.
#[derive(Default)]
pub struct Roles {
    /// The start time, ID, kind and role of each process so far.
    given: Vec<((u64, u32), String, String)>,
}

impl Roles {
    /// Workers reach the GPU in any order but are started in a fixed one, so a process is numbered
    /// by how many of its kind were started before it.
    pub fn assign(&mut self, reaper: Option<u32>, pid: u32, name: &str, rank: &str) -> String {
        let kind = if rank.is_empty() { name.to_owned() } else { format!("{name}@{rank}") };
        let birth = (read(pid).map_or(u64::MAX, |process| process.started), pid);
        let program =
            |pid: u32| procfs::process::Process::new(pid as i32).and_then(|it| it.exe()).ok();
        let living =
            reaper.filter(|_| rank.is_empty()).map(descendants).unwrap_or_default().into_iter();
        let living = living
            .filter(|other| program(other.pid) == program(pid))
            .map(|other| (other.started, other.pid));
        let known =
            self.given.iter().filter(|(_, other, _)| *other == kind).map(|&(birth, ..)| birth);
        let older: std::collections::HashSet<_> =
            living.chain(known).filter(|&other| other < birth).collect();
        let mut roles = (older.len()..).map(|number| format!("{kind}#{number}"));
        let role = roles
            .find(|role| self.given.iter().all(|(.., taken)| taken != role))
            .unwrap_or_default();
        self.given.push((birth, kind, role.clone()));
        role
    }
}

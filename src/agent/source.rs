//! The passes of the source view, which count by instruction.
//!
//! Stall samples are taken around one launch at a time. CUPTI gives executed instructions only once
//! in a process, so those are read at the end, as totals for each kernel.

use super::Agent;
use super::counters::Turn;
use super::picker::Pick;
use crate::journal::{InstructionCount, LaunchId, Record};
use crate::nvidia::driver::{self, Context};
use crate::nvidia::source_profilers::{InstructionCounter, Sampler};
use crate::nvidia::{Error, Result};
use crate::orders::Job;
use std::collections::{BTreeMap, HashSet};

enum Tool {
    Sampler(Sampler, Turn),
    Counter(InstructionCounter),
}

/// The launches of the kernels of one name while instructions are being counted.
#[derive(Default)]
struct Tally {
    kernels: HashSet<u64>,
    selected: Vec<LaunchId>,
    all: usize,
}

pub struct Source {
    agent: &'static Agent,
    held: Option<(Context, Tool)>,
    tallies: BTreeMap<String, Tally>,
    cubins_sent: HashSet<u64>,
}

/// The kernel's own instructions need no function's name.
fn record(launch: LaunchId, pass: u32, mut counts: Vec<InstructionCount>, kernel: &str) -> Record {
    for count in &mut counts {
        count.function.take_if(|name| name == kernel);
    }
    Record::Instructions { launch, pass, counts }
}

impl Source {
    pub fn new(agent: &'static Agent) -> Self {
        Self { agent, held: None, tallies: BTreeMap::new(), cubins_sent: HashSet::new() }
    }

    /// Whether counts are waiting to be read.
    pub fn is_counting(&self) -> bool {
        matches!(self.held, Some((_, Tool::Counter(_))))
    }

    /// Call it for every launch, selected or not, after `begin`.
    pub fn observe(&mut self, kernel: u64, mangled: &str) {
        if self.is_counting() {
            let tally = self.tallies.entry(mangled.into()).or_default();
            tally.kernels.insert(kernel);
            tally.all += 1;
        }
    }

    /// Call it with the GPU idle, just before a selected launch.
    pub fn begin(&mut self, context: Context, pick: &Pick) -> Result<()> {
        let (agent, kernel) = (self.agent, pick.shape.kernel);
        if let Some(code) = pick.kernel.code.as_ref().filter(|_| self.cubins_sent.insert(kernel)) {
            agent.link.write(&Record::Cubin { kernel, image: code.cubin.clone() });
        }
        if self.held.as_ref().is_none_or(|(held, _)| *held != context) {
            self.release();
            let device = driver::current_device()?;
            let tool = if let Job::Sample { period, .. } = agent.orders.job {
                let turn = Turn::take(agent, device)?;
                Tool::Sampler(Sampler::enable(agent.cupti, context, period)?, turn)
            } else {
                agent.cupti.start_profiler()?;
                Tool::Counter(InstructionCounter::enable(agent.cupti, context, device)?)
            };
            self.held = Some((context, tool));
            super::finish_first();
        }
        match &mut self.held {
            Some((_, Tool::Sampler(sampler, _))) => sampler.start(),
            _ => Ok(()),
        }
    }

    /// Call it once a selected launch has ended.
    pub fn end(&mut self, pick: &Pick, pass: u32) -> Result<()> {
        match &mut self.held {
            Some((_, Tool::Sampler(sampler, _))) => {
                self.agent.link.write(&record(pick.id, pass, sampler.stop()?, &pick.kernel.mangled))
            }
            _ => {
                self.tallies.entry(pick.kernel.mangled.clone()).or_default().selected.push(pick.id)
            }
        }
        Ok(())
    }

    pub fn turn_is_over(&self) -> bool {
        matches!(&self.held, Some((_, Tool::Sampler(_, turn))) if turn.is_over())
    }

    pub fn release(&mut self) {
        let Some((context, tool)) = self.held.take() else { return };
        let counts = context.enter(|| match tool {
            Tool::Counter(mut counter) => driver::synchronize().and_then(|()| counter.take()),
            Tool::Sampler(..) => Ok(Vec::new()),
        });
        if let Job::Instructions { pass } = self.agent.orders.job {
            self.write_totals(pass, counts.flatten());
        }
    }

    /// A kernel's total goes with its first selected launch.
    fn write_totals(&mut self, pass: u32, counts: Result<Vec<InstructionCount>>) {
        let (link, tallies) = (self.agent.link, std::mem::take(&mut self.tallies));
        for (name, Tally { kernels, selected, all }) in
            tallies.iter().filter(|(_, tally)| !tally.selected.is_empty())
        {
            // A function that kernels call can be put down to a kernel only if there is just one.
            let belongs = |count: &&InstructionCount| {
                tallies.len() == 1 || count.function.as_ref() == Some(name)
            };
            let own = counts
                .as_ref()
                .map_err(Clone::clone)
                .map(|counts| counts.iter().filter(belongs).cloned().collect::<Vec<_>>());
            let mut own = match own {
                Ok(_) if kernels.len() > 1 => Err(Error::Other(
                    "CUPTI counts by name, and several kernels have this one".into(),
                )),
                Ok(own) if own.is_empty() => {
                    Err(Error::Other("CUPTI gave no counts for the kernel".into()))
                }
                own => own,
            };
            match &mut own {
                Ok(own) => selected.iter().for_each(|&launch| {
                    link.write(&record(launch, pass, std::mem::take(own), name))
                }),
                Err(error) => link.lost(selected, &[pass], error),
            }
            if own.is_ok() && *all > selected.len() {
                let name = crate::names::function(name);
                link.note(format!("the instructions by line of {name} are totals over {all} launches, not only the {} selected", selected.len()));
            }
        }
    }
}

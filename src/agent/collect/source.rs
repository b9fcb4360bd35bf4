//! The passes of the source view, which count by instruction.
//!
//! Stall samples are taken around one launch at a time. CUPTI gives executed instructions only once
//! in a process, so those are read at the end, as totals for each kernel.

use super::enlist::{self, Ended};
use super::instruments::Instruments;
use super::lease::CounterLease;
use super::{Collector, Next, ends_a_context};
use crate::agent::process::Agent;
use crate::agent::replay::window::Machine;
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, Refusal, State};
use crate::config::Job;
use crate::journal::{InstructionCount, LaunchId, Mode, Record, Stage};
use crate::nvidia::call_kinds::Kind;
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::source_profilers::{InstructionCounter, Sampler};
use crate::nvidia::{Error, Result};
use std::collections::{BTreeMap, HashSet};

enum Tool {
    Sampler(Sampler, CounterLease),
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
    pass: u32,
    instruments: Instruments,
    /// The launch of the held call.
    running: Option<Pick>,
}

/// The kernel's own instructions need no function's name.
fn record(launch: LaunchId, pass: u32, mut counts: Vec<InstructionCount>, kernel: &str) -> Record {
    for count in &mut counts {
        count.function.take_if(|name| name == kernel);
    }
    Record::Instructions { launch, pass, counts }
}

impl Source {
    pub fn new(agent: &'static Agent, pass: u32) -> Self {
        Self {
            agent,
            held: None,
            tallies: BTreeMap::new(),
            cubins_sent: HashSet::new(),
            pass,
            instruments: Instruments::new(agent),
            running: None,
        }
    }

    /// Whether counts are waiting to be read.
    fn is_counting(&self) -> bool {
        matches!(self.held, Some((_, Tool::Counter(_))))
    }

    /// Call it for every launch, selected or not, after `begin`.
    fn observe(&mut self, kernel: u64, mangled: &str) {
        if self.is_counting() {
            let tally = self.tallies.entry(mangled.into()).or_default();
            tally.kernels.insert(kernel);
            tally.all += 1;
        }
    }

    /// Call it with the GPU idle, just before a selected launch.
    fn begin(&mut self, context: Context, pick: &Pick) -> Result<()> {
        let (agent, kernel) = (self.agent, pick.shape.kernel);
        if let Some(code) = pick.kernel.code.as_ref().filter(|_| self.cubins_sent.insert(kernel)) {
            agent.link.write(&Record::Cubin { kernel, image: code.cubin.clone() });
        }
        if self.held.as_ref().is_none_or(|(held, _)| *held != context) {
            self.let_go();
            let device = driver::current_device()?;
            let tool = if let Job::Sample { period, .. } = agent.config.job {
                let lease = CounterLease::take(agent, device)?;
                Tool::Sampler(Sampler::enable(agent.cupti, context, period)?, lease)
            } else {
                agent.cupti.start_profiler()?;
                Tool::Counter(InstructionCounter::enable(agent.cupti, context, device)?)
            };
            self.held = Some((context, tool));
            agent.renew_exit_handler();
        }
        match &mut self.held {
            Some((_, Tool::Sampler(sampler, _))) => sampler.start(),
            _ => Ok(()),
        }
    }

    /// Call it once a selected launch has ended.
    fn end(&mut self, pick: &Pick, pass: u32) -> Result<()> {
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

    fn lease_is_over(&self) -> bool {
        matches!(&self.held, Some((_, Tool::Sampler(_, lease))) if lease.is_over())
    }

    fn let_go(&mut self) {
        let Some((context, tool)) = self.held.take() else { return };
        let counts = context.enter(|| match tool {
            Tool::Counter(mut counter) => driver::synchronize().and_then(|()| counter.take()),
            Tool::Sampler(..) => Ok(Vec::new()),
        });
        if let Job::Instructions { pass } = self.agent.config.job {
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

impl Source {
    fn measure(&mut self, state: &mut State, call: &Call, mut picks: Vec<Pick>) -> Attempt<Next> {
        let pick = picks.pop().filter(|_| call.kind() == Kind::Launch);
        let pick = pick
            .ok_or(Refusal::Because("the source view cannot count the nodes of a graph".into()))?;
        state.settle(call.context)?;
        if self.agent.config.cold_cache && matches!(self.agent.config.job, Job::Sample { .. }) {
            self.instruments.gpu(call.context)?.evict()?;
        }
        self.begin(call.context, &pick)?;
        enlist::running(state, &pick, self.pass);
        self.running = Some(pick);
        Ok(Next::Hold)
    }
}

impl Collector for Source {
    fn will_wait(&self, _: &State, _: &Call, picks: &[Pick]) -> bool {
        enlist::any_wanted(picks)
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        let kernels: Vec<_> =
            picks.iter().map(|pick| (pick.shape.kernel, pick.kernel.clone())).collect();
        enlist::write_rows(state, call, &picks, Mode::Application);
        let next = enlist::measure(state, call, picks, Ok(vec![self.pass]), |state, picks, _| {
            self.measure(state, call, picks)
        });
        kernels.iter().for_each(|(key, kernel)| self.observe(*key, &kernel.mangled));
        next.unwrap_or(Next::Go)
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        if ends_a_context(call.name()) {
            self.finish(state);
        }
        Next::Go
    }

    fn after_held(&mut self, _: &mut State, call: &Call) {
        let (Some(pick), link, pass) = (self.running.take(), self.agent.link, self.pass) else {
            return;
        };
        match enlist::await_held(link, call, Some((pick.id, pass))) {
            Ended::Ran => {
                self.end(&pick, pass).unwrap_or_else(|error| link.lost(&[pick.id], &[pass], error))
            }
            Ended::Refused(reason) => {
                if let Some((_, Tool::Sampler(sampler, _))) = &mut self.held {
                    let _ = sampler.stop();
                }
                link.skipped(&[pick.id], &[pass], reason);
            }
            Ended::Faulted(error) => link.lost(&[pick.id], &[pass], error),
        }
        link.stage(if self.is_counting() { Stage::Holding } else { Stage::Idle });
    }

    fn tick(&mut self, _: &mut State) {
        if self.lease_is_over() {
            self.let_go();
        }
    }

    fn finish(&mut self, _: &mut State) {
        self.let_go();
        self.agent.link.stage(Stage::Idle);
    }

    fn forget(&mut self, _: &mut State, context: Context) {
        std::mem::forget(self.held.take_if(|(held, _)| *held == context));
        self.instruments.forget(context);
    }
}

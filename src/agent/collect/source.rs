//! The passes of the source view, which count by instruction, around one launch at a time.

use super::instruments::Instruments;
use super::launch::{self, Ended};
use super::{Collector, Next, ends_a_context};
use crate::agent::lease::CounterLease;
use crate::agent::process::Agent;
use crate::agent::replay::window::Machine;
use crate::agent::state::selector::Pick;
use crate::agent::state::{Attempt, Refusal, State};
use crate::config::Job;
use crate::journal::{InstructionCount, LaunchId, Mode, Record, Stage};
use crate::nvidia::call_kinds::{Kind, begins_a_capture};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::source_profilers::{InstructionCounter, Sampler};
use crate::nvidia::{Error, Result};
use std::collections::HashSet;

enum Tool {
    Sampler(Sampler, CounterLease),
    Counter(InstructionCounter),
}

pub struct Source {
    agent: &'static Agent,
    held: Option<(Context, Tool)>,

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

            cubins_sent: HashSet::new(),
            pass,
            instruments: Instruments::new(agent),
            running: None,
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
                let lease = super::counters::take_lease(agent, device)?;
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
            // What unselected launches have counted is thrown away.
            Some((_, Tool::Counter(counter))) => counter.take().map(drop),
            None => Ok(()),
        }
    }

    /// Call it once a selected launch has ended.
    fn end(&mut self, pick: &Pick, pass: u32) -> Result<()> {
        let counts = match &mut self.held {
            Some((_, Tool::Sampler(sampler, _))) => sampler.stop()?,
            Some((_, Tool::Counter(counter))) => Some(counter.take()?)
                .filter(|counts| !counts.is_empty())
                .ok_or(Error::Other("CUPTI gave no counts for the kernel".into()))?,
            None => return Ok(()),
        };
        self.agent.link.write(&record(pick.id, pass, counts, &pick.kernel.mangled));
        Ok(())
    }

    fn lease_is_over(&self) -> bool {
        matches!(&self.held, Some((_, Tool::Sampler(_, lease))) if lease.is_over())
    }

    fn let_go(&mut self) {
        if let Some((context, tool)) = self.held.take() {
            let _ = context.enter(|| drop(tool));
        }
    }

    fn measure(&mut self, state: &mut State, call: &Call, mut picks: Vec<Pick>) -> Attempt<Next> {
        let pick = picks.pop().filter(|_| call.kind() == Kind::Launch);
        let pick = pick
            .ok_or(Refusal::Because("the source view cannot count the nodes of a graph".into()))?;
        state.settle(call.context)?;
        if self.agent.config.cold_cache && matches!(self.agent.config.job, Job::Sample { .. }) {
            self.instruments.gpu(call.context)?.evict()?;
        }
        self.begin(call.context, &pick)?;
        launch::running(state, &pick, self.pass);
        self.running = Some(pick);
        Ok(Next::Hold)
    }
}

impl Collector for Source {
    fn will_wait(&self, _: &State, _: &Call, picks: &[Pick]) -> bool {
        launch::any_wanted(picks)
    }

    fn launch(&mut self, state: &mut State, call: &Call, picks: Vec<Pick>) -> Next {
        launch::write_rows(state, call, &picks, Mode::Application);
        let next = launch::measure(state, call, picks, Ok(vec![self.pass]), |state, picks, _| {
            self.measure(state, call, picks)
        });

        next.unwrap_or(Next::Go)
    }

    fn call(&mut self, state: &mut State, call: &Call) -> Next {
        if ends_a_context(call.name()) {
            self.finish(state);
        } else if begins_a_capture(call.name()) && matches!(self.held, Some((_, Tool::Sampler(..))))
        {
            self.let_go();
        }
        Next::Go
    }

    fn after_held(&mut self, _: &mut State, call: &Call) {
        let (Some(pick), link, pass) = (self.running.take(), self.agent.link, self.pass) else {
            return;
        };
        match launch::await_held(link, call, Some((pick.id, pass))) {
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
        link.stage(Stage::Idle);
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

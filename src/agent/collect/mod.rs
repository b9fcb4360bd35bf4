//! The ways of collecting. Each is a `Collector`, which measures launches, ranges or intervals.

mod calls;
pub mod counters;
mod direct;
mod instruments;
mod kernel;
mod launch;

mod multiplex;
mod overview;
pub mod probe;
mod range;
mod route;
pub mod sampled;
mod source;
mod source_replay;
pub mod timeline;
pub mod timing;
mod whole;
mod window;

use super::process::Agent;
use super::state::State;
use super::state::selector::Pick;
use crate::config::Job;
use crate::journal::Mode;
use crate::nvidia::call_kinds::{Kind, ends_a_context};
use crate::nvidia::calls::Call;
use crate::nvidia::driver::Context;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The collector for the run's job. A timing run needs none: its timeline runs beside any of them.
pub fn for_job(agent: &'static Agent) -> Option<Box<dyn Collector>> {
    Some(match agent.config.job {
        Job::Trace => return None,
        Job::List => Box::new(kernel::KernelReplay::new(agent, Mode::Application)),
        Job::Count(mode @ (Mode::Kernel | Mode::Application | Mode::Cupti)) => {
            Box::new(kernel::KernelReplay::new(agent, mode))
        }
        Job::Count(Mode::Multiplex) => Box::new(multiplex::Multiplex::new(agent)),
        Job::Count(mode @ (Mode::Range | Mode::AppRange)) => {
            Box::new(range::RangeReplay::new(agent, mode))
        }
        Job::Count(Mode::Sampled) => Box::new(sampled::Sampled::new(agent)),
        Job::Count(Mode::Overview) if agent.config.budget.is_zero() => {
            Box::new(sampled::Sampled::new(agent))
        }
        Job::Count(Mode::Overview) => Box::new(overview::Overview::new(agent)),
        Job::Sample { pass, .. } | Job::Instructions { pass } => {
            Box::new(source::Source::new(agent, pass))
        }
    })
}

pub enum Next {
    /// Keep the call lock until the call returns, and then call `after_held`.
    Hold,
    Go,
}

/// What a collector must be told of.
#[derive(Clone, Copy, PartialEq)]
pub struct Needs {
    /// Each launch's kernel, and everything that changes memory. Without it, only that there are
    /// launches.
    pub kernels: bool,
    /// The ends of NVTX ranges, and the calls that order work within one.
    pub ranges: bool,
}

impl Needs {
    /// Without it the collector only watches: it holds no call, and waits for no work.
    pub fn follows_work(self) -> bool {
        self.kernels || self.ranges
    }

    pub fn wants(self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::Launch | Kind::GraphLaunch | Kind::ProfilerStart | Kind::ProfilerStop => true,
            Kind::Harmless if matches!(name, "StreamWaitEvent" | "EventRecord") => self.kernels,
            Kind::Harmless => {
                self.ranges
                    && ["EventRecord", "EventQuery", "StreamQuery", "StreamDestroy"]
                        .iter()
                        .any(|it| name.starts_with(it))
            }
            _ => self.kernels || ends_a_context(name),
        }
    }
}

/// Every method runs under the call lock.
pub trait Collector: Send {
    fn needs(&self) -> Needs {
        Needs { kernels: true, ranges: false }
    }

    /// A flag that the collector sets for as long as further launches would tell it nothing. They
    /// then skip the call lock. It is asked for once, and only suits one that does not follow work.
    fn mute(&self) -> Option<Arc<AtomicBool>> {
        None
    }

    /// Whether the call's kernels belong to a larger subject, and so are not selected one by one.
    fn takes_whole(&self, _: &State, _: &Call) -> bool {
        false
    }

    /// May unselect some of the launches that the filters have selected.
    fn narrow(&mut self, _: &mut State, _: &Call, _: &mut [Pick]) {}

    /// Whether the call will need the GPU idle, so that the wait can be made without the lock.
    fn will_wait(&self, _: &State, _: &Call, _: &[Pick]) -> bool {
        false
    }

    /// On the way into a launch of a kernel or a graph, if `Needs::kernels`.
    fn launch(&mut self, state: &mut State, call: &Call, _: Vec<Pick>) -> Next {
        self.call(state, call)
    }

    /// On the way into any other call.
    fn call(&mut self, state: &mut State, call: &Call) -> Next;

    /// On the way out of a launch or a query that was not held, if `Needs::follows_work`.
    fn after(&mut self, _: &mut State, _: &Call) {}

    fn after_held(&mut self, _: &mut State, _: &Call) {}

    fn range_ended(&mut self, _: &mut State) {}

    /// A few times a second, unless a stream is being captured.
    fn tick(&mut self, _: &mut State) {}

    /// Nothing more can be selected.
    fn is_satisfied(&self, state: &State) -> bool {
        state.selector.is_satisfied()
    }

    /// Journals whatever is open. Nothing is measured afterwards.
    fn finish(&mut self, state: &mut State);

    /// After `finish`, gives counters and memory back to a program that goes on.
    fn release(&mut self, _: &mut State) {}

    /// The driver is destroying the context, and takes no calls on it.
    fn forget(&mut self, _: &mut State, _: Context) {}
}

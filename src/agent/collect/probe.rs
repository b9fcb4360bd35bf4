//! Takes one launch's stall samples or instruction counts, for the source view.

use super::counters::take_lease;
use crate::agent::lease::CounterLease;
use crate::agent::process::Agent;
use crate::agent::state::kernels::Kernel;
use crate::journal::{LaunchId, Record};
use crate::nvidia::driver::{self, Context};
use crate::nvidia::range_profiler::RangeProfiler;
use crate::nvidia::source_profilers::{InstructionCounter, Sampler};
use crate::nvidia::{Error, Result};
use std::collections::HashSet;

const TOO_LATE: &str = "CUPTI takes no stall samples once a process has used the counters";

enum Tool {
    Sampler(Sampler, CounterLease),
    /// It has a counter only for the time of a launch, so that no other runs patched.
    Counter(Option<InstructionCounter>),
}

/// Every method needs its context current, and the GPU idle.
pub struct Probe {
    agent: &'static Agent,
    pub context: Context,
    pass: u32,
    tool: Tool,
    cubins_sent: HashSet<u64>,
}

impl Probe {
    /// With a period it samples, every 2^period cycles. Without one it counts instructions.
    pub fn new(
        agent: &'static Agent,
        context: Context,
        pass: u32,
        period: Option<u32>,
    ) -> Result<Self> {
        let tool = match period {
            Some(_) if RangeProfiler::has_run() => return Err(Error::Other(TOO_LATE.into())),
            Some(period) => {
                let lease = take_lease(agent, driver::current_device()?)?;
                Tool::Sampler(Sampler::enable(agent.cupti, context, period)?, lease)
            }
            None => {
                InstructionCounter::check()?;
                agent.cupti.start_profiler().map(|()| Tool::Counter(None))?
            }
        };
        agent.renew_exit_handler();
        Ok(Self { agent, context, pass, tool, cubins_sent: HashSet::new() })
    }

    pub fn samples(&self) -> bool {
        matches!(self.tool, Tool::Sampler(..))
    }

    pub fn lease_is_over(&self) -> bool {
        matches!(&self.tool, Tool::Sampler(_, lease) if lease.is_over())
    }

    pub fn begin(&mut self, kernel: &Kernel) -> Result<()> {
        let Agent { link, cupti, .. } = self.agent;
        if let Some(code) = kernel.code.as_ref().filter(|_| self.cubins_sent.insert(kernel.key())) {
            link.write(&Record::Cubin { kernel: kernel.key(), image: code.cubin.clone() });
        }
        match &mut self.tool {
            Tool::Sampler(sampler, _) => sampler.start(),
            Tool::Counter(counter) => {
                *counter = Some(InstructionCounter::enable(cupti, self.context, kernel.device)?);
                Ok(())
            }
        }
    }

    /// What the launch since `begin` has given.
    pub fn end(&mut self, launch: LaunchId, kernel: &Kernel) -> Result<Record> {
        let mut counts = match &mut self.tool {
            Tool::Sampler(sampler, _) => sampler.stop()?,
            Tool::Counter(counter) => (counter.take().map(|mut it| it.take()).transpose()?)
                .filter(|counts| !counts.is_empty())
                .ok_or(Error::Other("CUPTI gave no counts for the kernel".into()))?,
        };
        // The kernel's own instructions need no function's name.
        for count in &mut counts {
            count.function.take_if(|name| *name == kernel.mangled);
        }
        Ok(Record::Instructions { launch, pass: self.pass, counts })
    }
}

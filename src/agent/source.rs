//! The passes of the source view, which count by instruction around one launch at a time.

use super::Agent;
use super::counters::Turn;
use super::kernels::Kernel;
use crate::journal::{InstructionCount, LaunchId, Record};
use crate::nvidia::Result;
use crate::nvidia::driver::{self, Context};
use crate::nvidia::source_profilers::{InstructionCounter, Sampler};
use crate::orders::Job;
use std::collections::HashSet;

enum Tool {
    Sampler(Sampler),
    Counter(InstructionCounter),
}

#[derive(Default)]
pub struct Source {
    held: Option<(Context, Tool, Turn)>,
    cubins_sent: HashSet<u64>,
}

impl Source {
    /// Call it with the GPU idle, just before the launch.
    pub fn begin(
        &mut self,
        agent: &'static Agent,
        context: Context,
        key: u64,
        kernel: &Kernel,
    ) -> Result<()> {
        if let Some(code) = kernel.code.as_ref().filter(|_| self.cubins_sent.insert(key)) {
            agent.link.write(&Record::Cubin { kernel: key, image: code.cubin.clone() });
        }
        if self.held.as_ref().is_none_or(|(held, ..)| *held != context) {
            self.release();
            let device = driver::current_device()?;
            let turn = Turn::take(agent, device)?;
            let tool = match agent.orders.job {
                Job::Sample { period, .. } => {
                    Tool::Sampler(Sampler::enable(agent.cupti, context, period)?)
                }
                _ => {
                    agent.cupti.start_profiler()?;
                    Tool::Counter(InstructionCounter::enable(agent.cupti, context, device)?)
                }
            };
            self.held = Some((context, tool, turn));
        }
        match &mut self.held {
            Some((_, Tool::Sampler(sampler), _)) => sampler.start(),
            Some((_, Tool::Counter(counter), _)) => counter.start(),
            None => Ok(()),
        }
    }

    /// Call it once the launch has ended.
    pub fn end(&mut self, launch: LaunchId, pass: u32, kernel: &Kernel) -> Result<Record> {
        let mut counts: Vec<InstructionCount> = match &mut self.held {
            Some((_, Tool::Sampler(sampler), _)) => sampler.stop()?,
            Some((_, Tool::Counter(counter), _)) => {
                Some(counter.stop()?).filter(|counts| !counts.is_empty()).ok_or_else(|| {
                    crate::nvidia::Error::Other("CUPTI did not patch the kernel".into())
                })?
            }
            None => Vec::new(),
        };
        for count in &mut counts {
            count.function.take_if(|name| *name == kernel.mangled);
        }
        Ok(Record::Instructions { launch, pass, counts })
    }

    pub fn turn_is_over(&self) -> bool {
        self.held.as_ref().is_some_and(|(.., turn)| turn.is_over())
    }

    pub fn release(&mut self) {
        if let Some((context, tool, turn)) = self.held.take() {
            let _ = context.enter(|| drop(tool));
            drop(turn);
        }
    }
}

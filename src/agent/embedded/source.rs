//! One call of a function that gives a pass of the source view.

use crate::agent::collect::probe::Probe;
use crate::agent::helper::lock;
use crate::agent::link::Link;
use crate::agent::state::selector::Pick;
use crate::journal::Record;
use crate::nvidia::cubin::Symbols;
use crate::nvidia::{Result, driver};
use std::collections::HashSet;
use std::sync::Mutex;

/// Modules were loaded before the agent was, so their code is known only once it is profiled.
static PROFILED: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub fn module_profiled(cubin: &[u8]) {
    *lock(&PROFILED) = cubin.into();
}

pub struct SourceCall {
    link: &'static Link,
    pub probe: Probe,
    /// The place in the listing of the launch that has begun.
    running: Option<usize>,
    cubins_sent: HashSet<u64>,
}

impl SourceCall {
    pub fn new(link: &'static Link, probe: Probe) -> Self {
        Self { link, probe, running: None, cubins_sent: HashSet::new() }
    }

    /// Call it after `end`.
    pub fn begin(&mut self, launches: &[Pick], index: usize) -> Result<()> {
        self.probe.begin(&launches[index].kernel)?;
        self.running = Some(index);
        Ok(())
    }

    /// Waits for the GPU, and journals the launch that has begun, if any.
    pub fn end(&mut self, launches: &[Pick]) -> Result<()> {
        driver::synchronize()?;
        let Some(Pick { id, kernel, .. }) = self.running.take().map(|it| &launches[it]) else {
            return Ok(());
        };
        self.link.write(&self.probe.end(*id, kernel)?);
        let image = std::mem::take(&mut *lock(&PROFILED));
        let is_own = || Symbols::read(&image).is_some_and(|it| it.defines(&kernel.mangled));
        if !self.cubins_sent.contains(&kernel.key()) && is_own() {
            self.cubins_sent.insert(kernel.key());
            self.link.write(&Record::Cubin { kernel: kernel.key(), image });
        }
        Ok(())
    }
}

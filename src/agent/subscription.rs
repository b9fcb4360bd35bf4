//! Which of CUPTI's callbacks the agent takes.

use super::collect::timing;
use super::intercept::lock;
use super::process::{self, Agent};
use super::state::sites;
use crate::nvidia::Result;
use crate::nvidia::call_kinds::starts_a_context;

/// Asks CUPTI for the calls that anything in the agent needs now.
pub fn listen(agent: &Agent) -> Result<()> {
    let needs = lock::needs();
    let Some((subscriber, _)) = &agent.injection else { return Ok(()) };
    subscriber.listen_to_modules_and_contexts(needs.is_some())?;
    subscriber.listen_to_nodes(sites::are_followed() && !process::is_off())?;
    subscriber.listen(|kind, name| {
        let is_needed = needs.is_some_and(|needs| needs.wants(kind, name));
        !process::is_off() && (is_needed || timing::wants(kind, name) || starts_a_context(name))
    })
}

/// Turns every callback off first.
pub fn listen_anew(agent: &Agent) -> Result<()> {
    agent.injection.iter().try_for_each(|(subscriber, _)| subscriber.listen(|_, _| false))?;
    listen(agent)
}

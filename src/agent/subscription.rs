//! Which of CUPTI's callbacks the agent takes.

use super::collect::timing;
use super::intercept::lock;
use super::process::{self, Agent, Session};
use super::state::sites;
use crate::nvidia::Result;
use crate::nvidia::call_kinds::{Kind, ends_a_context, starts_a_context};

fn standby_wants(session: Session, kind: Kind, name: &str) -> bool {
    session == Session::Detaching
        || ends_a_context(name)
        || session != Session::Dormant && matches!(kind, Kind::Launch | Kind::GraphLaunch)
}

/// Whether anything in the agent needs the call now.
fn is_wanted(agent: &Agent, kind: Kind, name: &str) -> bool {
    let is_needed = lock::needs().is_some_and(|needs| needs.wants(kind, name))
        || agent.is_on_standby() && standby_wants(Session::current(), kind, name);
    !process::is_off() && (is_needed || timing::wants(kind, name) || starts_a_context(name))
}

/// Asks CUPTI for those calls.
pub fn listen(agent: &Agent) -> Result<()> {
    let Some(subscriber) = agent.subscriber() else { return Ok(()) };
    subscriber.listen_to_modules_and_contexts(lock::needs().is_some())?;
    subscriber.listen_to_nodes(sites::are_followed() && !process::is_off())?;
    subscriber.listen(|kind, name| is_wanted(agent, kind, name))
}

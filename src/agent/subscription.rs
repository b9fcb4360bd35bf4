//! Which of CUPTI's callbacks the agent takes.

use super::collect::timing;
use super::helper;
use super::intercept::lock;
use super::process::{self, Agent, Session};
use super::standby::stream_captures;
use super::state::sites;
use crate::nvidia::Result;
use crate::nvidia::call_kinds::{Kind, frees_a_context_handle, starts_a_context};
use std::sync::Mutex;

fn standby_wants(session: Session, kind: Kind, name: &str) -> bool {
    session == Session::Detaching
        || stream_captures::are_open() && timing::queues_work(kind, name)
        || frees_a_context_handle(name)
        || session != Session::Dormant && matches!(kind, Kind::Launch | Kind::GraphLaunch)
}

/// Asks CUPTI for the calls that anything in the agent needs now.
pub fn listen(agent: &Agent) -> Result<()> {
    // CUPTI takes one thread's wishes at a time, and older ones must not overtake newer ones.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = helper::lock(&TURN);
    let needs = lock::needs();
    let Some(subscriber) = agent.subscriber() else { return Ok(()) };
    subscriber.listen_to_modules_and_contexts(needs.is_some())?;
    subscriber.listen_to_nodes(sites::are_followed() && !process::is_off())?;
    let session = Some(Session::current()).filter(|_| agent.is_on_standby());
    subscriber.listen(|kind, name| {
        let is_needed = needs.is_some_and(|needs| needs.wants(kind, name))
            || session.is_some_and(|session| standby_wants(session, kind, name));
        !process::is_off() && (is_needed || timing::wants(kind, name) || starts_a_context(name))
    })
}

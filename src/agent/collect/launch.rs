//! The bookkeeping around a measured launch: its row, its passes, and what became of it.

use super::Next;
use crate::agent::link::Link;
use crate::agent::state::selector::{Pick, Untouchable};
use crate::agent::state::{Attempt, Refusal, State};
use crate::journal::{LaunchId, Mode, Record, Stage};
use crate::nvidia::calls::Call;
use crate::nvidia::{Api, Error, Result, driver};

pub fn write_rows(state: &mut State, call: &Call, picks: &[Pick], mode: Mode) {
    for pick in picks.iter().filter(|pick| pick.selected) {
        state.selector.write_row(call, pick, pick.id, mode);
    }
}

/// Whether any launch is selected that may be touched.
pub fn any_wanted(picks: &[Pick]) -> bool {
    picks.iter().any(|pick| pick.selected && pick.untouchable.is_none())
}

/// Why the call must run untouched.
pub fn check(state: &State, call: &Call, picks: &[Pick]) -> Attempt<()> {
    match (
        picks.iter().find_map(|pick| pick.untouchable),
        state.graph_of(call).and_then(|graph| graph.obstacle.as_ref()),
    ) {
        (Some(Untouchable::Banned), _) => Err(Refusal::Silent),
        (Some(Untouchable::Collective), _) => Err(Refusal::Because(
            "it is an NCCL or NVSHMEM kernel, which waits for its peers and so runs unprofiled; \
             --replay-mode app-range measures the range around it"
                .into(),
        )),
        (None, Some(obstacle)) => {
            Err(Refusal::Because(format!("its graph ran untouched, because {obstacle}")))
        }
        (None, None) => Ok(()),
    }
}

/// Journals why launches get none of these passes.
pub fn refuse(link: &Link, launches: &[LaunchId], passes: &[u32], refusal: Refusal) {
    match refusal {
        Refusal::Silent => {}
        Refusal::Because(reason) => {
            link.note(format!("some launches have no values: {reason}"));
            link.skipped(launches, passes, reason);
        }
        Refusal::Failed(error) => link.lost(launches, passes, error),
    }
}

/// Lets `begin` measure the selected launches for those passes of `collected` that they lack.
/// `None` leaves the call to run untouched.
pub fn measure(
    state: &mut State,
    call: &Call,
    mut picks: Vec<Pick>,
    collected: Result<Vec<u32>>,
    begin: impl FnOnce(&mut State, Vec<Pick>, &[u32]) -> Attempt<Next>,
) -> Option<Next> {
    let mut passes = Vec::new();
    for pick in picks.iter_mut().filter(|pick| pick.selected) {
        let lacking = state.selector.passes(pick.id, collected.as_deref().unwrap_or_default());
        pick.selected = !lacking.is_empty() || collected.is_err();
        passes.extend(lacking);
    }
    passes.sort_unstable();
    passes.dedup();
    let launches: Vec<LaunchId> =
        picks.iter().filter(|pick| pick.selected).map(|pick| pick.id).collect();
    let attempt = match collected {
        Err(error) => Err(error.into()),
        Ok(_) if passes.is_empty() => Err(Refusal::Silent),
        Ok(_) => check(state, call, &picks).and_then(|()| begin(state, picks, &passes)),
    };
    attempt.map_err(|refusal| refuse(state.agent.link, &launches, &passes, refusal)).ok()
}

/// Shows the supervisor which launch runs, for its deadline.
pub fn running(state: &mut State, pick: &Pick, pass: u32) {
    state.selector.describe(pick);
    state.agent.link.stage(Stage::Running { launch: pick.id, pass, expected: None });
}

/// How a held call ended.
pub enum Ended {
    Ran,
    /// The driver refused it, and nothing ran.
    Refused(String),
    /// An error has ended the context.
    Faulted(Error),
}

/// Waits for a held call's work, so that a hang or a fault can be put down to `culprit`.
pub fn await_held(link: &Link, call: &Call, culprit: Option<(LaunchId, u32)>) -> Ended {
    let ended = link.timed("the program's own launches", driver::synchronize);
    link.stage(Stage::Holding);
    match (ended, call.result()) {
        (Err(error), _) => {
            culprit.into_iter().for_each(|(launch, pass)| {
                link.write(&Record::Fault { launch, pass, error: error.to_string() })
            });
            Ended::Faulted(error)
        }
        (Ok(()), None | Some(0)) => Ended::Ran,
        (Ok(()), Some(code)) => Ended::Refused(format!(
            "the driver refused the launch with {}",
            Error::Status { api: Api::Driver, function: "", code }
        )),
    }
}

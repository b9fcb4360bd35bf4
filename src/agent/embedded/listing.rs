//! What one call of a function launches, and whether its kernels can be counted one by one.

use crate::agent::state::State;
use crate::agent::state::selector::Pick;
use crate::nvidia::call_kinds::{Kind, begins_a_capture};
use crate::nvidia::calls::Call;

/// Only kernels are counted one by one. A transfer of up to this many bytes, such as a flag or a
/// result, takes next to none of the GPU's time.
const SMALL: u64 = 64 << 10;

#[derive(Default)]
pub struct Listing {
    pub launches: Vec<Pick>,
    /// What the function does that needs it counted as a whole.
    pub obstacle: Option<&'static str>,
}

pub fn is_of_interest(kind: Kind, name: &str) -> bool {
    matches!(kind, Kind::Launch | Kind::GraphLaunch)
        || begins_a_capture(name)
        || name.starts_with("Memcpy")
        || name.starts_with("Memset")
}

fn is_small(call: &Call) -> bool {
    let spans = call.downloaded().map(|it| vec![it]).or_else(|| Some(call.transfer(0)?.spans()));
    spans.is_some_and(|spans| spans.iter().all(|span| span.bytes <= SMALL))
}

impl Listing {
    /// On the way into a call.
    pub fn add(&mut self, state: &mut State, call: &Call) {
        let obstacle = match call.kind() {
            _ if self.obstacle.is_some() => return,
            Kind::Launch => match state.identify(call).and_then(|mut picks| picks.pop()) {
                None => "launches a kernel that the driver does not describe",
                Some(pick) if pick.untouchable.is_some() => "launches a collective",
                Some(pick) if self.launches.iter().take(1).any(|it| it.stream != pick.stream) => {
                    "uses several streams"
                }
                Some(pick) => return self.launches.push(pick),
            },
            _ if call.kind() == Kind::GraphLaunch || begins_a_capture(call.name()) => {
                "uses a CUDA graph"
            }
            _ if is_small(call) => return,
            _ => "copies or fills memory",
        };
        self.obstacle = Some(obstacle);
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let shapes = |it: &Self| Vec::from_iter(it.launches.iter().map(|pick| pick.id.shape));
        self.obstacle == other.obstacle
            && (self.obstacle.is_some() || shapes(self) == shapes(other))
    }
}

//! How long each thing may take. The defaults grow with what has been measured.

use crate::journal::Stage;
use std::time::Duration;

/// For work of which nothing is known yet.
const UNMEASURED: Duration = Duration::from_secs(600);

/// The deadline for what an agent is doing. `so_far` is how long the run had lasted before it.
pub fn for_stage(stage: Stage, chosen: Option<Duration>, so_far: Duration) -> Option<Duration> {
    let unmeasured = UNMEASURED + so_far * 10;
    match stage {
        Stage::Idle | Stage::Holding | Stage::JournalFailed(_) => None,
        // The agent gives up by itself, and this is for one that does not.
        Stage::Waiting(_, limit) => Some(Duration::from_nanos(limit) + unmeasured),
        Stage::Preparing | Stage::Saving { .. } => Some(unmeasured.max(chosen.unwrap_or_default())),
        // A pass that patches the kernel's code can make it a hundred times slower.
        Stage::Running { expected: Some(own), .. } => {
            chosen.or(Some(Duration::from_secs(30) + Duration::from_nanos(own) * 300))
        }
        Stage::Running { expected: None, .. } => chosen.or(Some(unmeasured)),
    }
}

/// What the run without counters showed.
#[derive(Clone, Copy)]
pub struct PlainRun {
    pub wall: Duration,
    pub on_gpu: Duration,
    pub launches: u64,
}

/// The deadline for a whole run that repeats `plain` with one pass.
pub fn for_rerun(plain: PlainRun) -> Duration {
    Duration::from_secs(30)
        + plain.wall * 10
        + plain.on_gpu * 300
        + Duration::from_millis(plain.launches.saturating_mul(100))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_program_that_is_busy_on_the_cpu_has_no_deadline() {
        assert_eq!(for_stage(Stage::Idle, Some(Duration::from_secs(1)), HOUR), None);
    }

    #[test]
    fn defaults_grow_with_the_measured_run() {
        let slow = Stage::Running {
            launch: Default::default(),
            pass: 1,
            expected: Some(HOUR.as_nanos() as u64),
        };
        assert!(for_stage(slow, None, Duration::ZERO).unwrap() > HOUR * 100);
        assert_eq!(for_stage(slow, Some(HOUR), HOUR), Some(HOUR));
        assert!(
            for_rerun(PlainRun { wall: HOUR, on_gpu: Duration::ZERO, launches: 0 }) > HOUR * 10
        );
    }
}

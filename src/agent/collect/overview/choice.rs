//! When an overview looks at what has run, and which launches it then replays.

use crate::agent::collect::timeline::Costs;
use crate::journal::Interval;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// Kernels are taken, costliest first, until they have this share of the time.
const WANTED_SHARE: f64 = 0.975;
/// Replay is not worth interrupting the sampler for kernels with less than this share in all.
const WORTH_A_ROUND: f64 = 0.045;
/// About what one kernel's replay takes.
const EACH: Duration = Duration::from_millis(120);

/// For each kernel to replay, the grids and blocks that are too short to stand for it.
pub type Targets = HashMap<u64, HashSet<[[u32; 3]; 2]>>;

/// Whether enough has run since the last look to tell which kernels matter. The more kernels a
/// program has, the longer its period. Each look waits for at least as many launches as came
/// before.
pub fn is_due(launches: u64, earlier: u64, kernels: usize, elapsed: Duration) -> bool {
    let kernels = kernels as u64;
    let enough = launches >= (2 * kernels * kernels).clamp(24, 2500)
        || elapsed > Duration::from_secs(2) && launches >= 3 * kernels + 3;
    enough && launches >= earlier
}

/// For each of these launches its kernel, and whether no launch of another stream overlapped it.
pub fn run_alone(mut launches: Vec<(Interval, u32, u64)>) -> Vec<(u64, bool)> {
    launches.sort_unstable_by_key(|(time, ..)| time.start);
    let mut alone: Vec<_> = launches.iter().map(|&(.., kernel)| (kernel, true)).collect();
    let mut running: Vec<usize> = Vec::new();
    for (index, &(time, stream, _)) in launches.iter().enumerate() {
        running.retain(|&earlier| launches[earlier].0.end() > time.start);
        for &earlier in running.iter().filter(|&&earlier| launches[earlier].1 != stream) {
            (alone[earlier].1, alone[index].1) = (false, false);
        }
        running.push(index);
    }
    alone
}

/// The kernels that recur and matter, are not `done`, and fit the budget.
pub fn choose(costs: &Costs, done: &HashSet<u64>, budget: Duration) -> Targets {
    let total = |kernel: &u64| {
        costs[kernel].values().fold((0, 0), |sum, cost| (sum.0 + cost.0, sum.1 + cost.1))
    };
    let all = costs.keys().map(|kernel| total(kernel).1).sum::<u64>() as f64;
    let mut open: Vec<(u64, u64)> = costs
        .keys()
        .filter(|it| !done.contains(it) && total(it).0 > 1)
        .map(|it| (total(it).1, *it))
        .collect();
    open.sort_unstable_by(|a, b| b.cmp(a));
    let mut left = open.iter().map(|&(time, _)| time).sum::<u64>() as f64;
    if left <= WORTH_A_ROUND * all {
        return Targets::new();
    }
    let needed = open.into_iter().take_while(|&(time, _)| {
        left -= time as f64;
        left + time as f64 > (1.0 - WANTED_SHARE) * all
    });
    let target = |(time, kernel): (u64, u64)| {
        // The duration of the launch that an instant of the kernel's time typically lies in.
        let typical = costs[&kernel]
            .values()
            .map(|&(count, own)| (own as f64).powi(2) / count as f64)
            .sum::<f64>()
            / time as f64;
        let short = costs[&kernel]
            .iter()
            .filter(|(_, (count, own))| (*own as f64) < 0.7 * typical * *count as f64);
        (kernel, short.map(|(&shape, _)| shape).collect())
    };
    needed.take(budget.div_duration_f64(EACH) as usize).map(target).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_costliest_kernels_that_recur_are_chosen_within_the_budget() {
        let (small, large) = ([[1; 3]; 2], [[9; 3]; 2]);
        let costs: Costs = [
            (1, vec![(small, (10, 100)), (large, (10, 7000))]),
            (2, vec![(small, (5, 2000))]),
            (3, vec![(small, (9, 100))]),
            (4, vec![(small, (1, 800))]),
        ]
        .into_iter()
        .map(|(kernel, shapes)| (kernel, shapes.into_iter().collect()))
        .collect();
        let plenty = Duration::from_secs(10);
        assert_eq!(
            choose(&costs, &[].into(), plenty),
            [(1, [small].into()), (2, [].into())].into()
        );
        assert_eq!(Vec::from_iter(choose(&costs, &[].into(), EACH).into_keys()), [1]);
        assert!(choose(&costs, &[1, 2].into(), plenty).is_empty());
    }
}

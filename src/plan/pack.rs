//! Packs raw counters into few passes, keeping each small metric's counters together.
//!
//! Several seeded chains of first-fit run side by side. Each round packs the items of the last
//! round's passes again, a whole pass at a time and in another order, which tends to empty the last
//! pass. Choosing each counter's domain, which the library leaves to chance, saves further passes.
//! The work is bounded by the size of the request, never by the clock, so plans are repeatable.

use super::conflicts::{Conflicts, RawCounter};
use crate::nvidia::Result;
use crate::nvidia::counter_config::{Chip, Config, Placement};
use rayon::prelude::*;

/// Counters by index, each with its domain, in the order in which they fit.
pub type Pass = Vec<(usize, u32)>;

const CHAINS: u64 = 4;
/// Rounds for each chain are this, divided by counters times passes.
const EFFORT: usize = 9000;
const MOST_ROUNDS: usize = 7;

pub struct Packer<'a> {
    pub chip: Chip<'a>,
    pub counters: &'a [RawCounter],
    pub conflicts: &'a Conflicts,
    /// The counters that must be collected.
    pub required: Vec<usize>,
    /// The counters of each metric that fits one pass.
    pub groups: Vec<Vec<usize>>,
    /// The counters of the duration, wanted wherever there is room.
    pub everywhere: Vec<usize>,
}

struct Bin<'a> {
    config: Config<'a>,
    placed: Pass,
    items: Vec<Vec<usize>>,
}

fn holds(pass: &Pass, counter: usize) -> bool {
    pass.iter().any(|&(placed, _)| placed == counter)
}

fn shuffle<T>(items: &mut [T], seed: u64) {
    for index in 1..items.len() {
        let random = xxhash_rust::xxh3::xxh3_64_with_seed(&(index as u64).to_le_bytes(), seed);
        items.swap(index, (random % (index as u64 + 1)) as usize);
    }
}

impl<'a> Packer<'a> {
    /// `baseline` is the library's own schedule, which the result is never worse than.
    pub fn pack(&self, baseline: Vec<Pass>) -> Result<Vec<Pass>> {
        let rounds = (EFFORT / (self.required.len() * baseline.len()).max(1)).clamp(1, MOST_ROUNDS);
        let rounds = if baseline.len() == 1 { 0 } else { rounds };
        let chains = (0..CHAINS).into_par_iter().map(|chain| self.chain(chain, rounds));
        let mut candidates: Vec<Vec<Pass>> = chains.collect::<Result<Vec<_>>>()?.concat();
        candidates.push(baseline.iter().map(|pass| self.with_duration(pass)).collect());
        candidates.sort_by_cached_key(|passes| {
            (passes.len(), self.split(passes), passes.iter().map(Vec::len).sum::<usize>())
        });
        let confirmed = |passes: &Vec<Pass>| passes.par_iter().all(|pass| self.fits(pass));
        let mut best = candidates.into_iter().find(confirmed).unwrap_or(baseline);
        // Passes with no room for the duration patch the kernel's code, and are the slowest.
        best.sort_by_key(|pass| !self.everywhere.iter().all(|&counter| holds(pass, counter)));
        Ok(best)
    }

    fn placements(&self, pass: &[(usize, u32)]) -> Vec<Placement<'a>> {
        pass.iter()
            .map(|&(counter, domain)| (self.counters[counter].name.as_str(), domain))
            .collect()
    }

    fn fits(&self, pass: &Pass) -> bool {
        self.chip.passes(&self.placements(pass)) == Ok(1)
    }

    fn with_duration(&self, pass: &Pass) -> Pass {
        let missing = self.everywhere.iter().filter(|&&counter| !holds(pass, counter));
        let longer = pass
            .iter()
            .copied()
            .chain(missing.map(|&counter| (counter, self.counters[counter].domains[0])))
            .collect();
        if self.fits(&longer) { longer } else { pass.clone() }
    }

    fn split(&self, passes: &[Pass]) -> usize {
        let whole = |group: &Vec<usize>| {
            passes.iter().any(|pass| group.iter().all(|&counter| holds(pass, counter)))
        };
        self.groups.iter().filter(|group| !whole(group)).count()
    }

    /// Returns the passes of every round. Chain 0 ignores metrics, for the fewest passes.
    fn chain(&self, chain: u64, rounds: usize) -> Result<Vec<Vec<Pass>>> {
        let mut items: Vec<Vec<usize>> =
            self.required.iter().map(|&counter| vec![counter]).collect();
        if chain > 0 {
            items.extend(self.groups.iter().cloned());
        }
        shuffle(&mut items, chain);
        // The hardest first: counters with one domain, large groups, and many conflicts.
        items.sort_by_cached_key(|item| {
            let choices = item.iter().map(|&counter| self.counters[counter].domains.len()).min();
            let degree = if chain % 2 == 1 { self.conflicts.degree(item[0]) } else { 0 };
            (item.len() == 1, choices, std::cmp::Reverse((item.len(), degree)))
        });
        let mut results = Vec::new();
        for round in 0..rounds as u64 {
            let mut bins = self.first_fit(&items)?;
            let mut kept: Vec<_> =
                bins.iter_mut().map(|bin| std::mem::take(&mut bin.items)).collect();
            for group in &self.groups {
                self.place(&mut bins, group)?;
            }
            for bin in &mut bins {
                self.add(bin, &self.everywhere)?;
            }
            results.push(bins.into_iter().map(|bin| bin.placed).collect());
            // The last pass goes first. Later chains give up its groups, to see if it then empties.
            let last = kept.pop().unwrap_or_default();
            shuffle(&mut kept, chain << 32 | round);
            let last = match chain >= 2 && round % 2 == 1 {
                true => last.concat().into_iter().map(|counter| vec![counter]).collect(),
                false => last,
            };
            items = last.into_iter().chain(kept.concat()).collect();
            items.extend(self.required.iter().map(|&counter| vec![counter]));
        }
        Ok(results)
    }

    fn first_fit(&self, items: &[Vec<usize>]) -> Result<Vec<Bin<'a>>> {
        let mut bins: Vec<Bin> = Vec::new();
        let mut queue: Vec<Vec<usize>> = items.iter().rev().cloned().collect();
        while let Some(item) = queue.pop() {
            if self.place(&mut bins, &item)? {
                continue;
            }
            let first = (item[0], self.counters[item[0]].first_domain(self.chip));
            let mut bin =
                Bin { config: self.chip.config()?, placed: vec![first], items: Vec::new() };
            bin.config.add(&self.placements(&[first]))?;
            if self.add(&mut bin, &item)? {
                bin.items.push(item);
            } else {
                bin.items.push(vec![item[0]]);
                queue.extend(item[1..].iter().map(|&counter| vec![counter]));
            }
            bins.push(bin);
        }
        Ok(bins)
    }

    /// Puts the item into the first of the bins that lack the least of it.
    fn place(&self, bins: &mut [Bin], item: &[usize]) -> Result<bool> {
        let lacking =
            |bin: &Bin| item.iter().filter(|&&counter| !holds(&bin.placed, counter)).count();
        let mut order: Vec<(usize, usize)> = bins.iter().map(lacking).zip(0..).collect();
        order.sort_unstable();
        for (lacking, index) in order {
            if self.add(&mut bins[index], item)? {
                bins[index].items.extend((lacking > 0 || item.len() > 1).then(|| item.to_vec()));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds all of the item's counters, or none.
    fn add(&self, bin: &mut Bin, item: &[usize]) -> Result<bool> {
        let missing: Vec<usize> =
            item.iter().copied().filter(|&counter| !holds(&bin.placed, counter)).collect();
        if missing
            .iter()
            .any(|&new| bin.placed.iter().any(|&(old, _)| self.conflicts.between(old, new)))
        {
            return Ok(false);
        }
        let mut chosen = Pass::new();
        for counter in missing {
            let has_room = |&domain: &u32| {
                bin.config.has_room(&self.placements(&[&chosen[..], &[(counter, domain)]].concat()))
            };
            match self.counters[counter].domains.iter().copied().find(has_room) {
                Some(domain) => chosen.push((counter, domain)),
                None => return Ok(false),
            }
        }
        if !chosen.is_empty() {
            bin.config.add(&self.placements(&chosen))?;
            bin.placed.extend(chosen);
        }
        Ok(true)
    }
}

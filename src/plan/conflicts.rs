//! The conflict graph: raw counters, with an edge between two that can never share a pass.

use crate::nvidia::Result;
use crate::nvidia::counter_config::{ANY_DOMAIN, Chip};
use petgraph::graphmap::UnGraphMap;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

pub struct RawCounter {
    pub name: String,
    /// Where it can be counted, in the order to try.
    pub domains: Vec<u32>,
    alone: OnceLock<u32>,
}

impl RawCounter {
    pub fn new(name: &str, domains: Vec<u32>) -> Self {
        Self { name: name.into(), domains, alone: OnceLock::new() }
    }

    /// The first domain in which it can open a pass. A wide counter needs two passes in some.
    pub fn first_domain(&self, chip: Chip) -> u32 {
        let fits = |&domain: &u32| {
            self.domains.len() == 1 || chip.passes(&[(&self.name, domain)]) == Ok(1)
        };
        *self.alone.get_or_init(|| self.domains.iter().copied().find(fits).unwrap_or(ANY_DOMAIN))
    }
}

/// Pairs that the library has judged, which are kept between runs: whether each one conflicts.
pub type Verdicts = HashMap<u64, bool>;

/// Nodes are indices into the list of counters.
pub struct Conflicts(UnGraphMap<usize, ()>);

fn pair_key(a: &RawCounter, b: &RawCounter) -> u64 {
    let [a, b] = [a, b].map(|counter| xxhash_rust::xxh3::xxh3_64(counter.name.as_bytes()));
    a.wrapping_add(b)
}

impl Conflicts {
    /// Counters of the same domains are checked pair by pair. Between other domains one pair stands
    /// for all, since those conflict as a whole or hardly at all; packing asks the library anyway.
    pub fn find(chip: Chip, counters: &[RawCounter], verdicts: &mut Verdicts) -> Result<Self> {
        let mut classes: BTreeMap<&[u32], Vec<usize>> = BTreeMap::new();
        for (index, counter) in counters.iter().enumerate() {
            classes.entry(&counter.domains).or_default().push(index);
        }
        let related = |a: &[u32], b: &[u32]| a.iter().any(|domain| b.contains(domain));
        let stand_in = |a: usize, b: usize| {
            let [first, second] = [a, b].map(|index| counters[index].domains.as_slice());
            let (a, b) = if related(first, second) {
                (a, b)
            } else {
                (classes[first][0], classes[second][0])
            };
            (a.max(b), a.min(b))
        };
        let pairs = || (0..counters.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let mut questions: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (a, b) in pairs().filter(|&(a, b)| stand_in(a, b) == (a, b)) {
            if !verdicts.contains_key(&pair_key(&counters[a], &counters[b])) {
                questions.entry(a).or_default().push(b);
            }
        }
        let answers = questions.into_par_iter().map(|(a, others)| judge(chip, counters, a, others));
        verdicts.extend(answers.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let conflict = |&(a, b): &(usize, usize)| {
            let (a, b) = stand_in(a, b);
            verdicts[&pair_key(&counters[a], &counters[b])]
        };
        let mut graph = UnGraphMap::from_edges(pairs().filter(conflict));
        for index in 0..counters.len() {
            graph.add_node(index);
        }
        Ok(Self(graph))
    }

    pub fn between(&self, a: usize, b: usize) -> bool {
        self.0.contains_edge(a, b)
    }

    pub fn degree(&self, counter: usize) -> usize {
        self.0.neighbors(counter).count()
    }

    /// The size of a large set of counters that all conflict with each other.
    pub fn lower_bound(&self) -> usize {
        let degrees: HashMap<usize, usize> =
            self.0.nodes().map(|node| (node, self.degree(node))).collect();
        let clique = |start: usize| {
            let mut candidates: Vec<usize> = self.0.neighbors(start).collect();
            candidates.sort_by_key(|candidate| (degrees[candidate], *candidate));
            let mut size = 1;
            while let Some(member) = candidates.pop() {
                candidates.retain(|&other| self.between(member, other));
                size += 1;
            }
            size
        };
        self.0.nodes().map(clique).max().unwrap_or(0)
    }
}

/// Checks `a` against each of `others`, in every domain that `a` can take.
fn judge(
    chip: Chip,
    counters: &[RawCounter],
    a: usize,
    others: Vec<usize>,
) -> Result<Vec<(u64, bool)>> {
    let mut suspects = others.clone();
    for &domain in &counters[a].domains {
        if suspects.is_empty() {
            break;
        }
        let mut config = chip.config()?;
        config.add(&[(&counters[a].name, domain)])?;
        let mut left = suspects.clone();
        left.retain(|&b| !config.has_room(&[(&counters[b].name, ANY_DOMAIN)]));
        if config.end_group()? == 1 {
            suspects = left;
        }
    }
    Ok(others
        .into_iter()
        .map(|b| (pair_key(&counters[a], &counters[b]), suspects.contains(&b)))
        .collect())
}

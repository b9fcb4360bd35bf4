//! Finds a program's loops in the sequence of its launches, with no mark in the program.
//!
//! A kernel, or a pair of kernels, that comes once in every step is an *anchor*. The best anchor is
//! the one whose evenly spaced occurrences cover the most launches. That is the outermost loop: a
//! model's layers repeat too, but cover only a part of each step. Steps need only be alike, so sizes
//! may grow and a library may choose other kernels.

use std::collections::HashMap;
use std::ops::Range;

const FEWEST_STEPS: usize = 3;
/// Steps whose numbers of launches differ by up to one in this many count as even.
const EVENNESS: usize = 50;
/// How many anchors are measured exactly.
const FINALISTS: usize = 32;
/// How many of an anchor's rounds are compared with its typical one.
const COMPARED: usize = 200;
/// An inner loop with this many rounds of this many launches is the real one, and the outer one
/// counts epochs. No model has so many layers in a row.
const EPOCH: (usize, usize) = (100, 8);
/// Like rounds are parts of one step if this share of their work is in only some of them.
const UNLIKE_WORK: f64 = 0.03;

/// Consecutive steps. Step `n` is the launches from `bounds[n]` until `bounds[n + 1]`.
#[derive(Debug, PartialEq)]
pub struct Loop {
    pub bounds: Vec<usize>,
    /// The launches of a typical step.
    pub typical: Range<usize>,
    /// After the last bound, where the record breaks off within a further step.
    pub end: usize,
}

impl Loop {
    pub fn steps(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub fn span(&self) -> Range<usize> {
        self.bounds[0]..self.end
    }
}

/// The kernels of a step, counted.
pub struct Body {
    counts: HashMap<u32, usize>,
    length: usize,
}

impl Body {
    pub fn of(kernels: &[u32]) -> Self {
        let mut counts = HashMap::new();
        kernels.iter().for_each(|&kernel| *counts.entry(kernel).or_default() += 1);
        Self { counts, length: kernels.len() }
    }

    pub fn has(&self, kernel: u32) -> bool {
        self.counts.contains_key(&kernel)
    }

    /// Whether two steps are of one loop: each has most of the other's launches.
    pub fn is_like(&self, other: &Self) -> bool {
        self.is_mostly_in(other) && other.is_mostly_in(self)
    }

    /// Whether a step has most of these launches. It may have more, as one that first sets an
    /// optimiser up does.
    pub fn is_in(&self, kernels: &[u32]) -> bool {
        kernels.len() <= 3 * self.length && self.is_mostly_in(&Self::of(kernels))
    }

    fn is_mostly_in(&self, other: &Self) -> bool {
        10 * self.common(other) >= 7 * self.length
    }

    fn common(&self, other: &Self) -> usize {
        let shared =
            |(kernel, &count): (&u32, &usize)| other.counts.get(kernel).map(|&it| it.min(count));
        self.counts.iter().filter_map(shared).sum()
    }
}

/// How long two sequences agree, but for a kernel or two that have been swapped for others.
fn matching<'a>(pairs: impl Iterator<Item = (&'a u32, &'a u32)>) -> usize {
    let mut agreed = 0;
    for (index, (own, other)) in pairs.enumerate() {
        if index > agreed + 2 {
            break;
        }
        if own == other {
            agreed = index + 1;
        }
    }
    agreed
}

/// Whether the record breaks off in the round between two occurrences of an anchor.
fn is_cut(round: Range<usize>, cuts: &[usize]) -> bool {
    cuts.iter().any(|cut| (round.start + 1..=round.end).contains(cut))
}

#[derive(Clone)]
struct Anchor {
    places: Vec<usize>,
    typical: Range<usize>,
    /// The indices in `places` of the first and the last occurrence that begins or ends an even step.
    outermost: [usize; 2],
    covered: usize,
}

impl Anchor {
    fn new(places: Vec<usize>, cuts: &[usize]) -> Option<Self> {
        let length = |index: usize| places[index + 1] - places[index];
        let mut rounds = Vec::from_iter(0..places.len() - 1);
        rounds.sort_by_key(|&round| length(round));
        let (mut low, mut covered, mut best) = (0, 0, (0, 0..0));
        for high in 0..rounds.len() {
            covered += length(rounds[high]);
            while length(rounds[high]) - length(rounds[low]) > length(rounds[low]) / EVENNESS {
                covered -= length(rounds[low]);
                low += 1;
            }
            if covered > best.0 && high + 2 - low >= FEWEST_STEPS {
                best = (covered, low..high + 1);
            }
        }
        let even = &rounds[best.1];
        // Where the record breaks off in every round, each has gone on for long in an inner loop.
        let is_whole = |&round: &usize| !is_cut(places[round]..places[round + 1], cuts);
        even.iter().any(is_whole).then_some(())?;
        let mut outermost = [*even.iter().min()?, even.iter().max()? + 1];
        let middle = even[even.len() / 2];
        // One that comes several times in a step has short rounds between its long ones.
        let short =
            (outermost[0]..outermost[1]).filter(|&round| 2 * length(round) < length(middle));
        (2 * short.count() < even.len()).then_some(())?;
        // Where the record breaks off, the parts of two steps may make one uneven round.
        let (lengths, mut covered) = (length(even[0])..=length(even[even.len() - 1]), best.0);
        let mut cut = Vec::from_iter(
            cuts.iter().filter_map(|&cut| places.partition_point(|&it| it < cut).checked_sub(1)),
        );
        cut.dedup();
        cut.retain(|&it| {
            it + 1 < places.len()
                && !lengths.contains(&length(it))
                && length(it) < 2 * length(middle)
        });
        for round in cut {
            covered += length(round);
            outermost = [outermost[0].min(round), outermost[1].max(round + 1)];
        }
        Some(Self { typical: places[middle]..places[middle + 1], outermost, covered, places })
    }

    /// How many launches from this occurrence on are those of a typical step.
    fn matches_after(&self, kernels: &[u32], place: usize) -> usize {
        matching(kernels[place..].iter().zip(&kernels[self.typical.clone()]))
    }

    /// With the step that its first and last occurrences cut in two.
    fn covers(&self, kernels: &[u32]) -> usize {
        let [first, last] = self.outermost.map(|index| self.places[index]);
        let earlier = kernels[..first].iter().rev().zip(kernels[self.typical.clone()].iter().rev());
        let rest = matching(earlier) + self.matches_after(kernels, last);
        self.covered + rest.min(self.typical.len())
    }

    /// One that comes at even distances within a step has not.
    fn has_like_rounds(&self, kernels: &[u32]) -> bool {
        let body = Body::of(&kernels[self.typical.clone()]);
        let rounds = self.places.windows(2).map(|it| &kernels[it[0]..it[1]]);
        let even =
            Vec::from_iter(rounds.filter(|it| it.len() == self.typical.len()).take(COMPARED));
        10 * even.iter().filter(|it| body.is_in(it)).count() >= 9 * even.len()
    }

    /// Whether so many launches are clearly more than a typical round has.
    fn is_long(&self, launches: usize) -> bool {
        4 * launches > 5 * self.typical.len()
    }

    /// The bounds of `inner`'s rounds in a typical step.
    fn rounds_of<'a>(&self, inner: &'a Self) -> &'a [usize] {
        let before = |end: usize| inner.places.partition_point(|&it| it < end).saturating_sub(1);
        &inner.places[before(self.typical.start)..=before(self.typical.end)]
    }

    fn even_rounds_of(&self, inner: &Self) -> usize {
        let (usual, rounds) = (inner.typical.len(), self.rounds_of(inner).windows(2));
        rounds.filter(|it| (it[1] - it[0]).abs_diff(usual) <= usual / EVENNESS).count()
    }

    /// Whether a typical step has some rounds of `inner`, and then leaves that loop.
    fn surrounds(&self, inner: &Self) -> bool {
        self.typical.len() > 2 * inner.typical.len()
            && self.even_rounds_of(inner) >= 2
            && self.rounds_of(inner).windows(2).any(|it| inner.is_long(it[1] - it[0]))
    }

    /// A loop over a model's parameters has many rounds too, but little of the work.
    fn is_epoch_of(&self, inner: &Self, weight: impl Fn(Range<usize>) -> f64) -> bool {
        let rounds = self.even_rounds_of(inner);
        inner.typical.len() >= EPOCH.1
            && rounds >= EPOCH.0
            && 2.0 * rounds as f64 * weight(inner.typical.clone()) >= weight(self.typical.clone())
    }

    /// Whether the rounds of `inner` in a typical step differ in much work, however few launches that
    /// is: one adds an optimiser's, or two take turns. More that swap kernels only differ in size.
    fn joins(&self, inner: &Self, kernels: &[u32], weight: impl Fn(Range<usize>) -> f64) -> bool {
        let places = self.rounds_of(inner);
        if !(2..EPOCH.0).contains(&(places.len() - 1)) {
            return false;
        }
        let mut rounds =
            Vec::from_iter(places.windows(2).map(|it| Body::of(&kernels[it[0]..it[1]])));
        rounds.sort_by_key(|it| it.length);
        let only_adds = rounds.iter().all(|it| rounds[0].common(it) == rounds[0].length);
        let all = places[0]..places[places.len() - 1];
        let unlike = all.clone().filter(|&it| !rounds.iter().all(|round| round.has(kernels[it])));
        (only_adds || rounds.len() == 2)
            && unlike.map(|it| weight(it..it + 1)).sum::<f64>() > UNLIKE_WORK * weight(all)
    }

    fn loops(&self, kernels: &[u32], cuts: &[usize], foreign: &[usize]) -> Vec<Loop> {
        let (body, length) = (Body::of(&kernels[self.typical.clone()]), self.typical.len());
        let (mut loops, mut free) = (Vec::new(), 0);
        // One long step has done something more, and several in a row are another loop.
        let is_long = |round: usize| {
            self.places.get(round + 1).is_some_and(|to| self.is_long(to - self.places[round]))
        };
        let is_step = |&round: &usize, &next: &usize| {
            let has_long_neighbour = is_long(next) || round.checked_sub(1).is_some_and(is_long);
            let launches = self.places[round]..self.places[next];
            !(is_long(round) && has_long_neighbour || is_cut(launches.clone(), foreign))
                && body.is_in(&kernels[launches])
        };
        for run in Vec::from_iter(0..self.places.len()).chunk_by(is_step) {
            let places = &self.places[run[0]..][..run.len()];
            // The anchor is as far from its step's end as the last step goes on after it.
            let last = places[places.len() - 1];
            let mut after = self.matches_after(kernels, last);
            let (reach, mut end) = (last + after, Some(last + after));
            if cuts.contains(&reach) {
                // Then only the first step shows where one begins.
                let earlier = kernels[free.min(places[0])..places[0]]
                    .iter()
                    .rev()
                    .zip(kernels[self.typical.clone()].iter().rev());
                let whole = length - matching(earlier).min(length - 1);
                (end, after) = ((after >= whole).then_some(last + whole), whole);
            }
            let starts = places.iter().map(|place| place.saturating_sub(length - after).max(free));
            let mut bounds = Vec::from_iter(starts.chain(end.map(|it| it.max(free))));
            bounds.dedup();
            if bounds.len() > FEWEST_STEPS && !body.is_in(&kernels[bounds[0]..bounds[1]]) {
                // The first step may be longer, so look further back for its beginning.
                let second = &kernels[bounds[1]..bounds[2]];
                let earlier = bounds[1].saturating_sub(3 * length).max(free)..bounds[0];
                match earlier.max_by_key(|&start| matching(kernels[start..].iter().zip(second))) {
                    Some(start) if body.is_in(&kernels[start..bounds[1]]) => bounds[0] = start,
                    _ => drop(bounds.remove(0)),
                }
            }
            if bounds.len() > FEWEST_STEPS {
                // What comes before a break within a long first step is the end of another loop.
                let is_own = |&&cut: &&usize| {
                    (bounds[0]..bounds[1]).contains(&cut)
                        && self.is_long(bounds[1] - bounds[0])
                        && body.is_in(&kernels[cut..bounds[1]])
                };
                bounds[0] = cuts.iter().rfind(is_own).copied().unwrap_or(bounds[0]);
                free = reach;
                loops.push(Loop { bounds, typical: self.typical.clone(), end: reach });
            }
        }
        loops
    }
}

/// Of anchors that are sorted by what they cover.
fn choose<'a>(
    anchors: &[&'a Anchor],
    kernels: &[u32],
    weight: &impl Fn(Range<usize>) -> f64,
) -> Option<&'a Anchor> {
    let covered = Vec::from_iter(anchors.iter().take(FINALISTS).map(|it| it.covers(kernels)));
    let most = *covered.iter().max()?;
    // A rare kernel, as for logging, makes a loop of many steps that covers no more than they do.
    let mut best = Vec::from_iter((0..covered.len()).filter(|&it| covered[it] >= most - most / 20));
    best.sort_by_key(|&it| {
        std::cmp::Reverse((covered[it].min(most - most / 500), anchors[it].places.len()))
    });
    best.dedup_by_key(|index| anchors[*index].places.len());
    let like = best.iter().map(|&it| anchors[it]).filter(|it| it.has_like_rounds(kernels));
    let outer = like.reduce(|inner, it| if it.joins(inner, kernels, weight) { it } else { inner });
    let outer = outer.unwrap_or(anchors[best[0]]);
    Some(anchors.iter().copied().find(|it| outer.is_epoch_of(it, weight)).unwrap_or(outer))
}

fn best_anchor(
    kernels: &[u32],
    cuts: &[usize],
    weight: impl Fn(Range<usize>) -> f64,
) -> Option<Anchor> {
    let mut places: HashMap<(u32, Option<u32>), Vec<usize>> = HashMap::new();
    for (place, &kernel) in kernels.iter().enumerate() {
        places.entry((kernel, None)).or_default().push(place);
        if let Some(&next) = kernels.get(place + 1) {
            places.entry((kernel, Some(next))).or_default().push(place);
        }
    }
    let mut anchors = Vec::from_iter(places.into_values().filter_map(|it| Anchor::new(it, cuts)));
    anchors.sort_by_key(|it| {
        (std::cmp::Reverse(it.covered + it.typical.len()), it.places[0], it.places.len())
    });
    let mut best = choose(&Vec::from_iter(&anchors), kernels, &weight)?;
    // Layers that several loops share can cover more than any one of those.
    let around = |inner: &Anchor| {
        let large = anchors.iter().filter(|it| 4 * it.covered >= inner.covered);
        Vec::from_iter(large.filter(|it| it.surrounds(inner) && !it.is_epoch_of(inner, &weight)))
    };
    while let Some(outer) = choose(&around(best), kernels, &weight) {
        best = outer;
    }
    Some(best.clone())
}

/// The loops in order, with no two overlapping. A part is searched only if it `matters`, and
/// `weight` is how much work some launches are. `cuts` are where the record breaks off in mid-step.
/// What is missing at the `foreign` ones among them is another loop than the one around it.
pub fn find(
    kernels: &[u32],
    cuts: &[usize],
    foreign: &[usize],
    matters: impl Fn(Range<usize>) -> bool,
    weight: impl Fn(Range<usize>) -> f64,
) -> Vec<Loop> {
    let (mut found, mut parts) = (Vec::new(), Vec::from([Range { start: 0, end: kernels.len() }]));
    while let Some(part) = parts.pop() {
        let own = &kernels[part.clone()];
        let [own_cuts, own_foreign] = [cuts, foreign]
            .map(|some| Vec::from_iter(some.iter().filter_map(|it| it.checked_sub(part.start))));
        // A part that is made of many small loops is no loop itself.
        let anchor =
            best_anchor(own, &own_cuts, |it| weight(part.start + it.start..part.start + it.end))
                .filter(|it| EVENNESS * it.covered >= own.len());
        let mut free = part.start;
        for Loop { bounds, typical, end } in
            anchor.iter().flat_map(|it| it.loops(own, &own_cuts, &own_foreign))
        {
            let bounds = Vec::from_iter(bounds.iter().map(|bound| part.start + bound));
            parts.extend(Some(free..bounds[0]).filter(|it| matters(it.clone())));
            free = part.start + end;
            found.push(Loop {
                end: free,
                bounds,
                typical: part.start + typical.start..part.start + typical.end,
            });
        }
        parts.extend(Some(free..part.end).filter(|it| free > part.start && matters(it.clone())));
    }
    found.sort_by_key(|it| it.bounds[0]);
    found
}

#[cfg(test)]
mod tests;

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

/// A place where the record breaks off in mid-step.
#[derive(Clone, Copy)]
pub struct Cut {
    pub place: usize,
    /// What is missing there is known to be another loop than the one around it.
    pub is_foreign: bool,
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
        10 * self.common(other) >= 7 * self.length.max(other.length)
    }

    /// Whether a step has most of these launches. It may have more, as one that first sets an
    /// optimiser up does.
    pub fn is_in(&self, kernels: &[u32]) -> bool {
        kernels.len() <= 3 * self.length && 10 * self.common(&Self::of(kernels)) >= 7 * self.length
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
        let is_whole = |&round: &usize| {
            !cuts.iter().any(|cut| (places[round] + 1..=places[round + 1]).contains(cut))
        };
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

    /// The bounds of `inner`'s rounds in a typical step.
    fn rounds_of<'a>(&self, inner: &'a Self) -> &'a [usize] {
        let before = |end: usize| inner.places.partition_point(|&it| it < end).saturating_sub(1);
        &inner.places[before(self.typical.start)..=before(self.typical.end)]
    }

    /// Whether a typical step has some rounds of `inner`, and then leaves that loop.
    fn surrounds(&self, inner: &Self) -> bool {
        let (usual, rounds) = (inner.typical.len(), self.rounds_of(inner).windows(2));
        let mut lengths = rounds.map(|it| it[1] - it[0]);
        self.typical.len() > 2 * usual
            && lengths.clone().filter(|it| it.abs_diff(usual) <= usual / EVENNESS).count() >= 2
            && lengths.any(|it| 4 * it > 5 * usual)
    }

    /// A loop over a model's parameters has many rounds too, but little of the work.
    fn is_epoch_of(&self, inner: &Self, weight: impl Fn(Range<usize>) -> f64) -> bool {
        let rounds = self.rounds_of(inner).len() - 1;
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
            self.places.get(round + 1).is_some_and(|to| 4 * (to - self.places[round]) > 5 * length)
        };
        let is_step = |&round: &usize, &next: &usize| {
            let has_long_neighbour = is_long(next) || round.checked_sub(1).is_some_and(is_long);
            let is_left = |cut| (self.places[round] + 1..=self.places[next]).contains(cut);
            !(is_long(round) && has_long_neighbour || foreign.iter().any(is_left))
                && body.is_in(&kernels[self.places[round]..self.places[next]])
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
                        && 4 * (bounds[1] - bounds[0]) > 5 * length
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
/// `weight` is how much work some launches are.
pub fn find(
    kernels: &[u32],
    cuts: &[Cut],
    matters: impl Fn(Range<usize>) -> bool,
    weight: impl Fn(Range<usize>) -> f64,
) -> Vec<Loop> {
    let (mut found, mut parts) = (Vec::new(), Vec::from([Range { start: 0, end: kernels.len() }]));
    while let Some(part) = parts.pop() {
        let own = &kernels[part.clone()];
        let place = |it: &Cut| it.place.checked_sub(part.start);
        let own_cuts = Vec::from_iter(cuts.iter().filter_map(place));
        let foreign = Vec::from_iter(cuts.iter().filter(|it| it.is_foreign).filter_map(place));
        // A part that is made of many small loops is no loop itself.
        let anchor =
            best_anchor(own, &own_cuts, |it| weight(part.start + it.start..part.start + it.end))
                .filter(|it| EVENNESS * it.covered >= own.len());
        let mut free = part.start;
        for Loop { bounds, typical, end } in
            anchor.iter().flat_map(|it| it.loops(own, &own_cuts, &foreign))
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
mod tests {
    use super::*;

    /// Each loop's steps, and the launches of its typical one.
    fn loops(parts: &[Vec<u32>]) -> Vec<(usize, usize)> {
        let found = find(&parts.concat(), &[], |part| part.len() >= 30, |part| part.len() as f64);
        found.iter().map(|it| (it.steps().count(), it.typical.len())).collect()
    }

    fn cut(place: usize) -> Cut {
        Cut { place, is_foreign: false }
    }

    fn layers(first: u32, count: usize) -> Vec<u32> {
        Vec::from_iter(first..first + 10).repeat(count)
    }

    fn forward() -> Vec<u32> {
        [vec![1], layers(10, 12), vec![2]].concat()
    }

    fn training(setup: usize) -> Vec<u32> {
        [forward(), layers(20, 12), vec![3; setup], vec![4, 5, 4, 5, 6, 7, 8, 9]].concat()
    }

    #[test]
    fn training_and_then_evaluation_are_two_loops() {
        let parts = [
            vec![3, 90, 91],
            training(200),
            training(0).repeat(39),
            [forward(), vec![50]].concat().repeat(400),
        ];
        assert_eq!(loops(&parts), [(40, 250), (400, 123)]);
    }

    #[test]
    fn layers_that_two_loops_share_are_no_loop() {
        let layer = Vec::from_iter(10..14);
        let evaluation = [vec![1], layer.repeat(30), vec![2]].concat();
        let training = [evaluation.clone(), Vec::from_iter(20..80)].concat();
        for (trained, evaluated) in [(12, 30), (40, 40), (10, 400), (90, 20)] {
            let parts =
                [training.repeat(trained), [&evaluation[..], &[3]].concat().repeat(evaluated)];
            // The first step of evaluation can also be read as the end of training's last one.
            let found = find(&parts.concat(), &[], |it| it.len() > 123, |it| it.len() as f64);
            assert_eq!(Vec::from_iter(found.iter().map(|it| it.typical.len())), [182, 123]);
            assert_eq!(found[0].steps().count(), trained);
            assert!(found[1].steps().count() >= evaluated - 1);
        }
    }

    #[test]
    fn layers_are_no_steps_and_nor_are_epochs() {
        assert_eq!(loops(&[forward().repeat(4)]), [(4, 122)]);
        let epoch =
            [training(0).repeat(150), [vec![60], layers(70, 6)].concat().repeat(40)].concat();
        assert_eq!(loops(&[epoch.repeat(4)]), [(150, 250), (40, 61)].repeat(4));
    }

    #[test]
    fn accumulated_gradients_make_one_step_and_a_rare_extra_kernel_does_not() {
        let batch = [forward(), layers(20, 12)].concat();
        assert_eq!(
            loops(&[[batch.repeat(4), Vec::from_iter(40..60)].concat().repeat(9)]),
            [(9, 988)]
        );
        assert_eq!(loops(&[[training(0).repeat(10), vec![99]].concat().repeat(6)]), [(60, 250)]);
    }

    /// The launches of each loop's typical step, where a kernel from 1000 on is as much work as 100.
    fn with_heavy_kernels(kernels: &[u32]) -> Vec<usize> {
        let weight = |it: &u32| if *it >= 1000 { 100.0 } else { 1.0 };
        let found = find(kernels, &[], |_| true, |part| kernels[part].iter().map(weight).sum());
        found.iter().map(|it| it.typical.len()).collect()
    }

    #[test]
    fn a_few_launches_with_much_work_belong_to_the_step() {
        let batch = [forward(), layers(20, 12)].concat();
        for (batches, steps) in [(2, 3), (2, 30), (4, 6), (8, 30)] {
            let step = [batch.repeat(batches), vec![1000]].concat();
            assert_eq!(with_heavy_kernels(&step.repeat(steps)), [step.len()]);
        }
        let halves = [batch.clone(), vec![1000], batch.clone(), vec![3]].concat();
        assert_eq!(with_heavy_kernels(&halves.repeat(30)), [halves.len()]);
        // Sizes that take turns, and work that is rare, leave the steps as they are.
        let sizes = [1000, 1001, 1002].map(|it| [batch.clone(), vec![it]].concat()).concat();
        assert_eq!(with_heavy_kernels(&sizes.repeat(30)), [243]);
        assert_eq!(with_heavy_kernels(&[batch.repeat(40), vec![1000]].concat().repeat(6)), [242]);
    }

    #[test]
    fn a_step_stays_one_while_its_sizes_choose_other_kernels() {
        let token = |index: u32| {
            forward().iter().map(|&it| if it == 15 { 100 + index / 5 } else { it }).collect()
        };
        assert_eq!(loops(&Vec::from_iter((0..32).map(token))), [(32, 122)]);
    }

    #[test]
    fn a_record_that_breaks_off_leaves_the_steps_where_they_are() {
        let kernels = [training(0).repeat(5), forward()].concat();
        let found = find(&kernels, &[cut(kernels.len())], |_| false, |part| part.len() as f64);
        assert_eq!(found[0].bounds, [0, 250, 500, 750, 1000, 1250]);
    }

    #[test]
    fn a_loop_that_ends_at_a_break_keeps_its_last_steps() {
        let logged = |step: &[u32]| [step.repeat(25), vec![99]].concat();
        let first = [logged(&[1, 2, 3]).repeat(2), [1, 2, 3].repeat(12)].concat();
        let kernels = [first.clone(), logged(&[4, 5, 6, 7]).repeat(9)].concat();
        let found = find(&kernels, &[cut(first.len())], |_| true, |part| part.len() as f64);
        assert_eq!(found.last().unwrap().bounds[0], first.len());
    }

    #[test]
    fn epochs_are_no_steps_where_little_of_each_is_recorded() {
        let (train, check) = (training(0).repeat(9), [vec![60], layers(70, 6)].concat().repeat(9));
        let epoch = train.len() + check.len();
        let cuts = Vec::from_iter(
            (0..4).flat_map(|it| [it * epoch + train.len(), (it + 1) * epoch]).map(cut),
        );
        let found =
            find(&[train, check].concat().repeat(4), &cuts, |_| true, |part| part.len() as f64);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.typical.len())), [250, 61].repeat(4));
    }

    #[test]
    fn a_kernel_that_comes_twice_in_a_step_is_no_anchor() {
        let step = |setup| {
            [
                vec![7],
                Vec::from_iter(100..1100),
                vec![7],
                vec![3; setup],
                Vec::from_iter(2000..2100),
            ]
            .concat()
        };
        assert_eq!(loops(&[step(300), step(0).repeat(8), step(0)[..1002].into()])[0].1, 1102);
    }

    #[test]
    fn a_kernel_at_even_distances_within_a_step_is_no_anchor() {
        assert_eq!(loops(&[[1, 2, 1, 3].repeat(50)]), [(50, 4)]);
        let later = [1, 2, 3, 1, 4, 3].repeat(50);
        assert_eq!(loops(&[[1, 2, 3, 1, 3].repeat(3), later])[0].1, 6);
        assert_eq!(loops(&[[9, 1, 2, 1, 2, 1, 2, 1, 2, 1].repeat(50)]), [(50, 10)]);
    }

    #[test]
    fn short_loops_are_found_and_work_that_never_repeats_has_none() {
        assert_eq!(loops(&[vec![7; 500]]), [(500, 1)]);
        assert_eq!(loops(&[[1, 1, 2, 2].repeat(50)]), [(50, 4)]);
        assert_eq!(loops(&[Vec::from_iter(0..5000)]), []);
        assert_eq!(loops(&[]), []);
    }
}

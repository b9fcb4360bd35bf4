//! Decides which kernel of one report is which of another.

use crate::failure::{suggest, usage};
use crate::names;
use anyhow::Result;
use std::collections::HashMap;
use std::hash::Hash;

#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub mangled: &'a str,
    pub label: &'a str,
}

/// Indices into the old and the new kernels. One is `None` for a kernel that only one side has.
pub type Pair = [Option<usize>; 2];

fn find(kernels: &[Named], name: &str, side: &str) -> Result<usize> {
    let with = |test: &dyn Fn(&Named) -> bool| {
        Vec::from_iter((0..kernels.len()).filter(|&it| test(&kernels[it])))
    };
    let exact = with(&|it| it.label == name || it.mangled == name);
    match &(if exact.is_empty() { with(&|it| names::function(it.mangled) == name) } else { exact })
        [..]
    {
        [index] => Ok(*index),
        [] => {
            let near = suggest(name, kernels.iter().map(|it| it.label));
            Err(usage(format!("the {side} report has no kernel {name}{near}")))
        }
        several => {
            let labels = Vec::from_iter(several.iter().map(|&it| kernels[it].label)).join("`, `");
            Err(usage(format!(
                "the {side} report has several kernels {name}: name one of `{labels}`"
            )))
        }
    }
}

/// The pairs that `--match OLD=NEW` names.
pub fn named(old: &[Named], new: &[Named], matches: &[String]) -> Result<Vec<Pair>> {
    let pair = |text: &String| {
        let wrong = || usage(format!("--match takes OLD=NEW, two kernels' names, not `{text}`"));
        let (before, after) = text.split_once('=').ok_or_else(wrong)?;
        Ok([Some(find(old, before.trim(), "old")?), Some(find(new, after.trim(), "new")?)])
    };
    matches.iter().map(pair).collect()
}

/// Comparing signatures takes quadratic time. Beyond this many pairs, variants pair up in order.
const MOST_COMPARED: usize = 10_000;

struct Pairing<'a> {
    sides: [&'a [Named<'a>]; 2],
    pairs: Vec<Pair>,
    is_paired: [Vec<bool>; 2],
}

impl<'a> Pairing<'a> {
    fn take(&mut self, before: usize, after: usize) {
        if !self.is_paired[0][before] && !self.is_paired[1][after] {
            (self.is_paired[0][before], self.is_paired[1][after]) = (true, true);
            self.pairs.push([Some(before), Some(after)]);
        }
    }

    fn free(&self, side: usize) -> impl Iterator<Item = usize> {
        (0..self.sides[side].len()).filter(move |&index| !self.is_paired[side][index])
    }

    /// Pairs the free kernels that have the same key, those with the likest signatures first.
    fn by<Key: Hash + Eq>(&mut self, key: impl Fn(Named<'a>) -> Key) {
        let mut groups: HashMap<Key, [Vec<usize>; 2]> = HashMap::new();
        for side in [0, 1] {
            self.free(side).for_each(|index| {
                groups.entry(key(self.sides[side][index])).or_default()[side].push(index)
            });
        }
        for [before, after] in groups.into_values() {
            let [old, new] = self.sides;
            let mut likely = Vec::new();
            for &a in before
                .iter()
                .filter(|_| (2..=MOST_COMPARED).contains(&(before.len() * after.len())))
            {
                likely.extend(
                    after
                        .iter()
                        .map(|&b| (strsim::sorensen_dice(old[a].mangled, new[b].mangled), a, b)),
                );
            }
            likely.sort_by(|a, b| b.0.total_cmp(&a.0));
            let in_order = before.into_iter().zip(after);
            likely
                .into_iter()
                .map(|(_, a, b)| (a, b))
                .chain(in_order)
                .for_each(|(a, b)| self.take(a, b));
        }
    }
}

/// Adds the other kernels: by signature, then by function with the likest signature, and then
/// alone.
pub fn complete<'a>(old: &'a [Named], new: &'a [Named], pairs: Vec<Pair>) -> Vec<Pair> {
    let mut is_paired = [old, new].map(|side| vec![false; side.len()]);
    for side in [0, 1] {
        pairs.iter().filter_map(|pair| pair[side]).for_each(|index| is_paired[side][index] = true);
    }
    let mut pairing = Pairing { sides: [old, new], pairs, is_paired };
    // Variants of one signature pair up by what tells them apart, and else in order.
    pairing.by(|it| (it.mangled, it.label));
    pairing.by(|it| it.mangled);
    pairing.by(|it| (names::function(it.mangled), names::labels::operation(it.mangled)));
    let gone = pairing.free(0).map(|it| [Some(it), None]);
    let alone = Vec::from_iter(gone.chain(pairing.free(1).map(|it| [None, Some(it)])));
    let mut pairs = [pairing.pairs, alone].concat();
    pairs.sort_by_key(|pair| (pair[0].is_none(), *pair));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_keeps_its_partner_when_its_template_arguments_change() {
        let kernels =
            |names: [&'static str; 3]| names.map(|mangled| Named { mangled, label: mangled });
        let old = kernels(["_Z4tileILi16EEvPf", "_Z4tileILi8EEvPd", "_Z4gonev"]);
        let new = kernels(["_Z4camev", "_Z4tileILi8EEvPd", "_Z4tileILi32EEvPf"]);
        let expected = [[Some(0), Some(2)], [Some(1), Some(1)], [Some(2), None], [None, Some(0)]];
        assert_eq!(complete(&old, &new, Vec::new()), expected);
        assert_eq!(named(&old, &new, &["gone=came".into()]).unwrap(), [[Some(2), Some(0)]]);
        assert!(
            named(&old, &new, &["tile=came".into()]).unwrap_err().to_string().contains("several")
        );
    }
}

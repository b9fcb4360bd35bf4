//! Decides which kernel of one report is which of another.

use crate::failure::{suggest, usage};
use crate::names;
use anyhow::Result;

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

/// Adds the other kernels: by signature, then by function with the likest signature, and then
/// alone.
pub fn complete(old: &[Named], new: &[Named], mut pairs: Vec<Pair>) -> Vec<Pair> {
    let free = |pairs: &[Pair], side: usize| {
        let all = 0..[old, new][side].len();
        Vec::from_iter(all.filter(|&index| pairs.iter().all(|pair| pair[side] != Some(index))))
    };
    let take = |pairs: &mut Vec<Pair>, before, after| {
        if pairs.iter().all(|pair| pair[0] != Some(before) && pair[1] != Some(after)) {
            pairs.push([Some(before), Some(after)]);
        }
    };
    // Variants of one signature pair up by what tells them apart, and else in order.
    for by_label in [true, false] {
        for before in free(&pairs, 0) {
            let Named { mangled, label } = old[before];
            let is_same =
                |&it: &usize| new[it].mangled == mangled && (!by_label || new[it].label == label);
            (0..new.len()).filter(is_same).for_each(|after| take(&mut pairs, before, after));
        }
    }
    let described = |side: usize| {
        let describe = |index: usize| {
            let mangled = [old, new][side][index].mangled;
            (index, names::function(mangled), names::labels::operation(mangled), mangled)
        };
        Vec::from_iter(free(&pairs, side).into_iter().map(describe))
    };
    let (before, after, mut likely) = (described(0), described(1), Vec::new());
    for a in &before {
        let alike = after.iter().filter(|b| (&a.1, &a.2) == (&b.1, &b.2));
        likely.extend(alike.map(|b| (strsim::sorensen_dice(a.3, b.3), a.0, b.0)));
    }
    likely.sort_by(|a, b| b.0.total_cmp(&a.0));
    likely.into_iter().for_each(|(_, before, after)| take(&mut pairs, before, after));
    let (gone, added) = (free(&pairs, 0), free(&pairs, 1));
    pairs.extend(gone.into_iter().map(|it| [Some(it), None]));
    pairs.extend(added.into_iter().map(|it| [None, Some(it)]));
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

//! Decides which launches the user asked for, in a running program or in a saved report.

use crate::names::{NameBase, Pattern};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// How many names of ranges a process keeps, for the message that a filter matched none.
pub const MOST_RANGE_NAMES: usize = 64;

/// Which launches the user asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub name: Option<String>,
    pub base: NameBase,
    /// Mangled names, of which one must match unless there are none.
    pub only: Vec<String>,
    pub kernel_id: Option<String>,
    pub devices: Vec<u32>,
    pub nvtx_include: Vec<String>,
    pub nvtx_exclude: Vec<String>,
    pub skip_before_match: u64,
    pub skip: u64,
    pub count: Option<u64>,
    pub per_shape: bool,
    pub wait_for_start: bool,
    pub ignore_start_stop: bool,
}

/// What a filter looks at in one launch.
#[derive(Clone, Copy, Default)]
pub struct Candidate {
    pub kernel: u64,
    pub shape: u64,
    /// `Filter::accepts_name` of its kernel.
    pub name_accepted: bool,
    pub device: u32,
    pub context: u32,
    pub stream: u32,
}

/// `context:stream:name:invocation`, where an empty part matches anything.
struct KernelId {
    context: Option<u32>,
    stream: Option<u32>,
    name: Option<Pattern>,
    invocation: Option<Pattern>,
}

impl KernelId {
    fn parse(text: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                "--kernel-id takes CONTEXT:STREAM:NAME:INVOCATION, such as ::foo:2, not `{text}`"
            )
        };
        let mut parts = text.splitn(3, ':');
        let mut number = || match parts.next() {
            Some("") => Ok(None),
            part => part.and_then(|part| part.parse().ok()).map(Some).ok_or_else(wrong),
        };
        let (context, stream) = (number()?, number()?);
        let (name, invocation) =
            parts.next().and_then(|rest| rest.rsplit_once(':')).ok_or_else(wrong)?;
        let pattern =
            |given: &str, text: &str| (!given.is_empty()).then(|| Pattern::new(text)).transpose();
        Ok(Self {
            context,
            stream,
            name: pattern(name, name)?,
            invocation: pattern(invocation, &format!("regex:^(?:{invocation})$"))?,
        })
    }
}

pub struct Filter {
    selection: Selection,
    name: Option<Pattern>,
    id: Option<KernelId>,
    include: Vec<RangePattern>,
    exclude: Vec<RangePattern>,
    pub started: bool,
    seen: u64,
    invocations: HashMap<u64, u64>,
    /// Launches that matched, for each shape or under `None` for all.
    matched: HashMap<Option<u64>, u64>,
}

impl Filter {
    pub fn new(selection: &Selection) -> Result<Self, String> {
        let ranges = |texts: &[String]| {
            texts.iter().map(|text| RangePattern::new(text)).collect::<Result<_, _>>()
        };
        Ok(Self {
            name: selection.name.as_deref().map(Pattern::new).transpose()?,
            id: selection.kernel_id.as_deref().map(KernelId::parse).transpose()?,
            include: ranges(&selection.nvtx_include)?,
            exclude: ranges(&selection.nvtx_exclude)?,
            started: !selection.wait_for_start || selection.ignore_start_stop,
            selection: selection.clone(),
            seen: 0,
            invocations: HashMap::new(),
            matched: HashMap::new(),
        })
    }

    pub fn accepts_name(&self, mangled: &str) -> bool {
        let by_id = self.id.as_ref().and_then(|id| id.name.as_ref());
        let only = &self.selection.only;
        (only.is_empty() || only.iter().any(|name| name == mangled))
            && self
                .name
                .iter()
                .chain(by_id)
                .all(|pattern| pattern.matches(&self.selection.base.of(mangled)))
    }

    /// The program called `cuProfilerStart` or `cuProfilerStop`.
    pub fn switch(&mut self, on: bool) {
        self.started = on || self.selection.ignore_start_stop;
    }

    pub fn uses_ranges(&self) -> bool {
        !(self.include.is_empty() && self.exclude.is_empty())
    }

    /// Whether the NVTX ranges that are open let a launch through.
    pub fn ranges_allow(&self, is_open: impl Fn(&RangePattern) -> bool) -> bool {
        (self.include.is_empty() || self.include.iter().any(&is_open))
            && !self.exclude.iter().any(is_open)
    }

    pub fn included_ranges(&self) -> &[RangePattern] {
        &self.include
    }

    /// Call it once for every launch, in order.
    pub fn select(&mut self, launch: Candidate, allowed_now: bool) -> bool {
        if !allowed_now {
            return false;
        }
        self.seen += 1;
        let devices = &self.selection.devices;
        if !(launch.name_accepted && (devices.is_empty() || devices.contains(&launch.device))) {
            return false;
        }
        if !self.id_allows(launch) || self.seen <= self.selection.skip_before_match {
            return false;
        }
        let matched =
            self.matched.entry(self.selection.per_shape.then_some(launch.shape)).or_default();
        *matched += 1;
        let taken = matched.saturating_sub(self.selection.skip);
        taken > 0 && self.selection.count.is_none_or(|count| taken <= count)
    }

    fn id_allows(&mut self, launch: Candidate) -> bool {
        let Some(id) = &self.id else { return true };
        if id.context.is_some_and(|it| it != launch.context)
            || id.stream.is_some_and(|it| it != launch.stream)
        {
            return false;
        }
        let invocation = self.invocations.entry(launch.kernel).or_default();
        *invocation += 1;
        id.invocation.as_ref().is_none_or(|pattern| pattern.matches(&invocation.to_string()))
    }

    /// How many more launches can be selected, where there is a limit.
    pub fn remaining(&self) -> Option<u64> {
        let taken = self
            .matched
            .get(&None)
            .map_or(0, |matched| matched.saturating_sub(self.selection.skip));
        self.selection
            .count
            .filter(|_| !self.selection.per_shape)
            .map(|count| count.saturating_sub(taken))
    }
}

/// `NAME` is a start/end range, and `A,B` two of them. `NAME/` is a push/pop range, and `A/B/` is B
/// within A. `DOMAIN@` may come first, and `regex:` before everything.
pub struct RangePattern {
    domain: Option<String>,
    names: Vec<Pattern>,
    pub pushed: bool,
}

impl RangePattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let (regex, rest) = text.strip_prefix("regex:").map_or((false, text), |rest| (true, rest));
        let (domain, rest) =
            rest.split_once('@').map_or((None, rest), |(domain, rest)| (Some(domain.into()), rest));
        let pushed = rest.contains('/');
        let pattern = |name: &str| match regex {
            true => Pattern::new(&format!("regex:^(?:{name})$")),
            false => Ok(Pattern::Exact(name.into())),
        };
        let names = rest.split(if pushed { '/' } else { ',' }).filter(|name| !name.is_empty());
        let names: Vec<_> = names.map(pattern).collect::<Result<_, _>>()?;
        if names.is_empty() {
            return Err(format!(
                "`{text}` names no NVTX range: write NAME/ for push/pop, or NAME for start/end"
            ));
        }
        Ok(Self { domain, names, pushed })
    }

    /// Whether each of its names is among these ranges, which are written as filters name them.
    pub fn may_match(&self, seen: &[String]) -> bool {
        let of_kind = seen
            .iter()
            .filter(|it| it.ends_with('/') == self.pushed)
            .map(|it| it.trim_end_matches('/'));
        let is_seen = |name: &Pattern| {
            of_kind.clone().any(|it| {
                name.matches(it) || it.split_once('@').is_some_and(|it| name.matches(it.1))
            })
        };
        self.names.iter().all(is_seen)
    }

    /// Where the pattern's last name stands among the ranges, which are domains and names. Push/pop
    /// ranges come outermost first.
    pub fn find<'a>(
        &self,
        ranges: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    ) -> Option<usize> {
        let (mut rest, mut found) = (ranges.clone().enumerate(), None);
        for pattern in &self.names {
            if !self.pushed {
                rest = ranges.clone().enumerate();
            }
            let is = |&(_, (domain, name)): &(usize, (&str, &str))| {
                pattern.matches(name) && self.domain.as_ref().is_none_or(|own| own == domain)
            };
            found = Some(rest.find(is)?.0);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions selected among foo, bar, foo, bar...
    fn selected(selection: Selection) -> Vec<usize> {
        let mut filter = Filter::new(&selection).unwrap();
        let mut select = |index: &usize| {
            let key = 1 + *index as u64 % 2;
            let name_accepted = filter.accepts_name(["_Z3foov", "_Z3barv"][index % 2]);
            filter.select(
                Candidate {
                    kernel: key,
                    shape: key,
                    name_accepted,
                    stream: 7,
                    ..Default::default()
                },
                true,
            )
        };
        (0..10).filter(&mut select).collect()
    }

    #[test]
    fn skip_and_count_apply_to_matching_launches() {
        let foo = Selection { name: Some("foo".into()), count: Some(2), ..Default::default() };
        assert_eq!(selected(Selection { skip: 1, ..foo.clone() }), [2, 4]);
        assert_eq!(selected(Selection { skip_before_match: 3, ..foo }), [4, 6]);
    }

    #[test]
    fn each_shape_can_have_its_own_count() {
        assert_eq!(
            selected(Selection { per_shape: true, skip: 1, count: Some(1), ..Default::default() }),
            [2, 3]
        );
    }

    #[test]
    fn a_kernel_id_names_the_stream_the_kernel_and_its_invocations() {
        let with = |id: &str| Selection { kernel_id: Some(id.into()), ..Default::default() };
        assert_eq!(selected(with("::bar:2")), [3]);
        assert_eq!(selected(with(":7:regex:^f:1|3")), [0, 4]);
        assert_eq!(selected(with(":8::")), [0; 0]);
        assert!(Filter::new(&with("foo")).is_err());
    }
}

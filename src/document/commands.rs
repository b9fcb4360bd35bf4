//! The commands that gpucount suggests. Each selects only launches that it stands under.

use super::Subject;
use crate::journal::Mode;
use crate::names::{self, NameBase, Pattern};
use crate::selection::Selection;
use crate::store::launches::Launches;
use crate::trace::Trace;
use anyhow::Result;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

/// A kernel's command takes at most this many of its launches.
const LAUNCHES: u64 = 3;
/// Among more kernels than this, no short pattern is looked for.
const MOST_SEARCHED: usize = 2000;

/// A command line that a shell reads back as these words.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = words.into_iter().map(|word| shlex::try_quote(word).unwrap_or_default());
    Vec::from_iter(quoted).join(" ")
}

/// Where a launch stands among those that `-s` counts.
#[derive(Clone, Copy, Default)]
struct Place {
    earlier: u64,
    /// How many from it on are of its own kernel, up to `LAUNCHES`.
    own: u64,
}

pub struct Commands<'a> {
    trace: &'a Trace<'a>,
    /// The mangled name of every kernel that the program launched, selected or not.
    names: Vec<String>,
    /// How many of them have each function name.
    namesakes: OnceCell<HashMap<String, usize>>,
    by_name: RefCell<HashMap<String, Selection>>,
    places: OnceCell<HashMap<i64, Place>>,
}

fn flags_of(selection: &Selection) -> Vec<String> {
    let number = |number: u64| (number > 0).then(|| number.to_string());
    let base = match selection.base {
        NameBase::Function => None,
        NameBase::Demangled => Some("demangled".into()),
        NameBase::Mangled => Some("mangled".into()),
    };
    let devices = Vec::from_iter(selection.devices.iter().map(u32::to_string)).join(",");
    let flags = [
        ("--kernel-name-base", base),
        ("-k", selection.name.clone()),
        ("--kernel-id", selection.kernel_id.clone()),
        ("--launch-skip-before-match", number(selection.skip_before_match)),
        ("--filter-mode", selection.per_shape.then(|| "per-launch-config".into())),
        ("-s", number(selection.skip)),
        ("-c", selection.count.and_then(number)),
        ("--devices", Some(devices).filter(|list| !list.is_empty())),
        ("--profile-from-start", selection.wait_for_start.then(|| "off".into())),
    ];
    let included = selection.nvtx_include.iter().map(|it| ("--nvtx-include", it.clone()));
    let excluded = selection.nvtx_exclude.iter().map(|it| ("--nvtx-exclude", it.clone()));
    let flags = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
    let words = |(flag, value): (&str, String)| match value.starts_with('-') {
        true => vec![format!("{flag}={value}")],
        false => vec![flag.into(), value],
    };
    let ignored = selection.ignore_start_stop.then(|| "--disable-profiler-start-stop".into());
    flags.chain(included).chain(excluded).flat_map(words).chain(ignored).collect()
}

impl<'a> Commands<'a> {
    pub fn new(trace: &'a Trace<'a>) -> Result<Self> {
        let (namesakes, by_name, places) = Default::default();
        Ok(Self { trace, names: trace.report.kernel_names()?, namesakes, by_name, places })
    }

    /// gpucount with these words and this selection, on the same program.
    fn line(&self, words: &[&str], selection: &Selection) -> String {
        let (info, flags) = (self.trace.info, flags_of(selection));
        let alone =
            ["--target-processes", "application-only"].into_iter().filter(|_| !info.children);
        let words =
            ["gpucount"].iter().chain(words).copied().chain(flags.iter().map(String::as_str));
        shell_line(words.chain(alone).chain(["--"]).chain(info.command.iter().map(String::as_str)))
    }

    /// gpucount with these words, on the same part of the same program.
    pub fn again(&self, words: &[&str]) -> String {
        self.line(words, &self.trace.info.selection)
    }

    /// A short name or pattern that matches this kernel and no other of the program.
    fn pattern(&self, mangled: &str, label: &str) -> (NameBase, String) {
        let function = names::function(mangled);
        let namesakes = self.namesakes.get_or_init(|| {
            let mut counts = HashMap::new();
            self.names.iter().for_each(|it| *counts.entry(names::function(it)).or_default() += 1);
            counts
        });
        if namesakes.get(&function) <= Some(&1) && !function.starts_with("regex:") {
            return (NameBase::Function, function);
        }
        let words = label.split(|it: char| !(it.is_ascii_alphanumeric() || it == '_'));
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let pairs = words.iter().skip(1).map(|word| format!("{}.*{word}", words[0]));
        let mut short = pairs.chain([words.join(".*")]);
        let is_exact = |expression: &String| {
            self.names.len() <= MOST_SEARCHED
                && Pattern::new(&format!("regex:{expression}")).is_ok_and(|pattern| {
                    self.names.iter().all(|name| pattern.matches(name) == (name == mangled))
                })
        };
        let text = match short.find(is_exact) {
            Some(expression) => format!("regex:{expression}"),
            None if mangled.starts_with("regex:") => {
                format!("regex:^{}$", fancy_regex::escape(mangled))
            }
            None => mangled.into(),
        };
        (NameBase::Mangled, text)
    }

    /// The report's own selection, narrowed to the kernels of one name.
    fn by_name(&self, mangled: &str, label: &str) -> Selection {
        let narrow = || {
            let (base, name) = self.pattern(mangled, label);
            let own = self.trace.info.selection.clone();
            Selection { base, name: Some(name), only: Vec::new(), kernel_id: None, ..own }
        };
        self.by_name.borrow_mut().entry(mangled.into()).or_insert_with(narrow).clone()
    }

    /// Not where the report lacks launches before its first, whose kernels are unknown, nor for
    /// ranges and whole graphs, whose names are no kernel's.
    fn counts_by_name(&self) -> bool {
        let (info, own) = (self.trace.info, &self.trace.info.selection);
        let has_kernels = !info.whole_graphs && !info.mode.is_some_and(Mode::has_ranges);
        has_kernels
            && (own.per_shape || !own.only.is_empty() || own.skip == 0 && own.kernel_id.is_none())
    }

    fn places(&self) -> Result<HashMap<i64, Place>> {
        let (trace, mut rows) = (self.trace, HashMap::<_, Vec<(i64, i64)>>::new());
        trace.report.each_launch_row(Launches::Unfiltered, |row| {
            if let Some((kernel, _)) = trace.shape(row.shape) {
                let name = self.counts_by_name().then_some(&kernel.mangled);
                let shape = trace.info.selection.per_shape.then_some(row.shape);
                rows.entry((row.process, name, shape)).or_default().push((row.id, kernel.id));
            }
            Ok(())
        })?;
        let mut places = HashMap::new();
        for counted in rows.values() {
            for (index, &(id, kernel)) in counted.iter().enumerate() {
                let next = counted[index..].iter().take(LAUNCHES as usize);
                let own = next.take_while(|&&(_, other)| other == kernel).count() as u64;
                places.insert(id, Place { earlier: index as u64, own });
            }
        }
        Ok(places)
    }

    /// The first launches of a kernel in a run that traced them all.
    pub fn about_traced(&self, mangled: &str, label: &str, words: &[&str]) -> String {
        let (own, mut selection) = (&self.trace.info.selection, self.by_name(mangled, label));
        if own.name.is_none() && !own.per_shape {
            // It skipped launches of every kernel.
            selection.skip_before_match += std::mem::take(&mut selection.skip);
        }
        let count = own.count.unwrap_or(LAUNCHES).min(LAUNCHES);
        self.line(words, &Selection { count: Some(count), ..selection })
    }

    /// `None` for a Python function, which no command can run.
    pub fn about(&self, subject: Subject, words: &[&str]) -> Option<String> {
        let (info, kernel) = (self.trace.info, subject.kernel());
        let mode = info.mode.filter(|_| !info.of_function)?;
        let Some(first) = subject.first_launch().filter(|_| !info.is_traced()) else {
            return Some(self.about_traced(&kernel.mangled, &kernel.label, words));
        };
        let mut words = words.to_vec();
        if mode.reruns() || mode.has_ranges() {
            words.extend(["--replay-mode", mode.name()]);
        }
        if info.whole_graphs {
            words.extend(["--graph-profiling", "graph"]);
        }
        let mut selection = match self.counts_by_name() {
            true => self.by_name(&kernel.mangled, &kernel.label),
            false => info.selection.clone(),
        };
        // The rows of a multiplexed run are only samples of its launches.
        let place = match info.pools_launches() {
            true => Place { earlier: 0, own: 1 },
            false => {
                *self.places.get_or_init(|| self.places().unwrap_or_default()).get(&first.id)?
            }
        };
        selection.per_shape |= info.pools_launches();
        selection.skip += place.earlier;
        selection.count = Some(if matches!(subject, Subject::Launch(_)) { 1 } else { place.own });
        Some(self.line(&words, &selection))
    }
}

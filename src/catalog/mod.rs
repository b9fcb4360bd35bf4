//! The sections and short names that can be asked for, and what a request of them needs.

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        [
            $(
                (
                    concat!($folder, "/", $name, ".yaml"),
                    include_str!(concat!("../../", $folder, "/", $name, ".yaml"))
                )
            ),
            *
        ]
    };
}

pub mod diagnoses;
pub mod facts;
pub mod formula;
pub mod layout;
pub mod operators;
pub mod parse;
pub mod rates;
pub mod text_file;
mod unavailable;
pub mod yaml;

pub use unavailable::unavailable;

use crate::failure::{suggest, usage};
use crate::plan::Plan;
use anyhow::Result;
use layout::{Body, Definition, Layout, Row, Section};
use parse::{Entry, SectionFile};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// In the order in which reports show them.
const SECTIONS: [(&str, &str); 18] = embedded!("sections":
    "SpeedOfLight", "SpeedOfLight_RooflineChart",
    "SpeedOfLight_HierarchicalDoubleRooflineChart", "SpeedOfLight_HierarchicalSingleRooflineChart",
    "SpeedOfLight_HierarchicalHalfRooflineChart", "SpeedOfLight_HierarchicalTensorRooflineChart",
    "ComputeWorkloadAnalysis", "MemoryWorkloadAnalysis",
    "MemoryWorkloadAnalysis_Chart", "MemoryWorkloadAnalysis_Tables", "SchedulerStats", "WarpStateStats",
    "InstructionStats", "LaunchStats", "Occupancy", "SourceCounters", "PmSampling",
    "PmSampling_Throughput");
pub const COUNTERS: [(&str, &str); 6] =
    embedded!("counters": "common", "launch", "older", "nvprof", "gains", "chips");
pub const SAMPLED_SECTION: &str = "PmSampling";
pub const SAMPLED_THROUGHPUTS: &str = "PmSampling_Throughput";
/// Each unknown name is compared with every known one, so only this many get suggestions.
pub const MOST_SUGGESTIONS: usize = 20;
const MOST_NAMES: usize = 5000;
pub const DEFAULT_SET: &str = "basic";
/// How many formulas may lie between a value and its metrics.
pub const LONGEST_CHAIN: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub sections: Vec<String>,
    /// What `--metrics` named.
    pub metrics: Vec<String>,
    /// The passes of the source view are wanted.
    pub source: bool,
}

pub struct Catalog {
    pub sections: Vec<SectionFile>,
    pub counters: Vec<Entry>,
}

/// What overrides are matched against. Some metrics' names depend on the library as well as the
/// chip.
pub fn target(chip: &str, library: &str) -> String {
    format!("{chip}@{library}")
}

/// Whether the host library is the one to ask about a name.
fn is_metric(name: &str) -> bool {
    name.contains("__") && !facts::is_own(name)
}

impl Catalog {
    /// The built-in files, and the section files in `folders`.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let mut catalog = Self { sections: Vec::new(), counters: Vec::new() };
        for (file, text) in SECTIONS {
            catalog.sections.push(parse::section(&yaml::parse(file, text)?)?);
        }
        for (file, text) in COUNTERS {
            catalog.counters.extend(parse::counters(&yaml::parse(file, text)?)?);
        }
        for folder in folders {
            let entries = folder.read_dir().map_err(|error| {
                usage(format!("the section folder {} could not be read: {error}", folder.display()))
            })?;
            let is_yaml = |path: &PathBuf| {
                path.extension().is_some_and(|it| {
                    it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml")
                })
            };
            let visible = entries
                .flatten()
                .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
            let files: BTreeSet<PathBuf> =
                visible.map(|entry| entry.path()).filter(is_yaml).collect();
            if files.is_empty() {
                return Err(usage(format!(
                    "the section folder {} holds no .yaml file",
                    folder.display()
                )));
            }
            for file in files {
                catalog.sections.push(parse::section(&yaml::load(&file)?)?);
            }
        }
        catalog.check()?;
        Ok(catalog)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.counters.iter().chain(
            self.sections.iter().flat_map(|section| section.rows.iter().chain(&section.values)),
        )
    }

    fn named(&self) -> BTreeMap<&str, &Entry> {
        self.entries()
            .filter(|entry| !entry.name.is_empty())
            .map(|entry| (entry.name.as_str(), entry))
            .collect()
    }

    /// Refuses repeated names, unknown names and cycles.
    pub fn check(&self) -> Result<()> {
        let ids = self.sections.iter().flat_map(|it| {
            it.aliases.iter().chain([&it.id]).map(|id| (("section", id.to_lowercase()), &it.place))
        });
        let names = self
            .entries()
            .filter(|entry| !entry.name.is_empty())
            .map(|entry| (("name", entry.name.clone()), &entry.place));
        let rules = || self.sections.iter().flat_map(|section| &section.rules);
        let mut places = BTreeMap::new();
        for (key, place) in ids
            .chain(names)
            .chain(rules().map(|(place, rule)| (("finding", rule.id.clone()), place)))
        {
            if let Some(first) = places.insert(key.clone(), place) {
                return Err(usage(format!(
                    "{place}: duplicate {} `{}`, first defined at {first}",
                    key.0, key.1
                )));
            }
        }
        let (named, facts) = (self.named(), facts::names().collect::<BTreeSet<_>>());
        let uses = self
            .entries()
            .map(|entry| (&entry.place, entry.names()))
            .chain(rules().map(|(place, rule)| (place, rule.names())));
        for (place, names) in uses {
            if let Some(name) = names.into_iter().find(|name| {
                !(named.contains_key(name) || is_metric(name) || facts.contains(*name))
            }) {
                return Err(usage(format!(
                    "{place}: `{name}` is neither a metric nor a named value{}",
                    suggest(name, named.keys().copied())
                )));
            }
        }
        for (place, rule) in rules() {
            if let Some(id) = rule.hides.iter().find(|id| rules().all(|it| it.1.id != **id)) {
                let near = suggest(id, rules().map(|it| it.1.id.as_str()));
                return Err(usage(format!("{place}: there is no finding `{id}` to hide{near}")));
            }
        }
        let mut depths = BTreeMap::new();
        named
            .values()
            .try_for_each(|entry| depth(entry, &named, &mut Vec::new(), &mut depths).map(drop))
    }

    pub fn sets(&self) -> BTreeSet<&str> {
        self.sections.iter().flat_map(|section| &section.sets).map(String::as_str).collect()
    }

    /// Checks the names, and puts the sections in the order of the catalog.
    pub fn request(
        &self,
        sections: &[String],
        sets: &[String],
        metrics: &[String],
        source: bool,
    ) -> Result<Request> {
        if metrics.len() > MOST_NAMES {
            return Err(usage(format!(
                "--metrics has {} names, more than the limit of {MOST_NAMES}",
                metrics.len()
            )));
        }
        let nothing = sections.is_empty() && sets.is_empty() && metrics.is_empty();
        let sets: Vec<String> = if nothing {
            vec![DEFAULT_SET.into()]
        } else {
            sets.iter()
                .map(|set| {
                    if set.eq_ignore_ascii_case("default") {
                        DEFAULT_SET.into()
                    } else {
                        set.to_lowercase()
                    }
                })
                .collect()
        };
        if let Some(set) = sets.iter().find(|set| !self.sets().contains(set.as_str())) {
            return Err(usage(format!(
                "there is no set {set}; the sets are {}",
                Vec::from_iter(self.sets()).join(", ")
            )));
        }
        let is_named = |section: &SectionFile, name: &String| {
            if let Some(expression) = name.strip_prefix("regex:") {
                let pattern = crate::names::Pattern::new(&format!("regex:(?i){expression}"));
                return !section.sampled && pattern.is_ok_and(|it| it.matches(&section.id));
            }
            section.aliases.iter().chain([&section.id]).any(|id| id.eq_ignore_ascii_case(name))
        };
        if let Some(name) = sections
            .iter()
            .find(|name| !self.sections.iter().any(|section| is_named(section, name)))
        {
            let near = suggest(name, self.sections.iter().map(|section| section.id.as_str()));
            return Err(usage(format!(
                "there is no section {name} (see `gpucount list sections`; your own need \
                 --section-folder){near}"
            )));
        }
        let wanted = |section: &&SectionFile| {
            sections.iter().any(|name| is_named(section, name))
                || section.sets.iter().any(|set| sets.contains(set))
        };
        let chosen: Vec<&SectionFile> = self.sections.iter().filter(wanted).collect();
        let mut seen = BTreeSet::new();
        let tidy = |item: &String| match item.split_once(':') {
            Some((kind, pattern)) if kind.eq_ignore_ascii_case("regex") => {
                format!("regex:{pattern}")
            }
            _ => item.to_lowercase(),
        };
        Ok(Request {
            source: source || chosen.iter().any(|section| section.source),
            sections: chosen.iter().map(|section| section.id.clone()).collect(),
            metrics: metrics.iter().map(tidy).filter(|item| seen.insert(item.clone())).collect(),
        })
    }

    /// The layout for a chip. With no plan yet, patterns stay as they were written.
    pub fn layout(&self, request: &Request, chip: &str, plan: Option<&Plan>) -> Layout {
        let (mut layout, named) = (Layout::default(), self.named());
        let chip = &plan.map_or(chip.into(), |plan| target(chip, &plan.library));
        for section in self.sections.iter().filter(|section| request.sections.contains(&section.id))
        {
            let row = |entry: &Entry| {
                let key = if entry.name.is_empty() { entry.names()[0] } else { &entry.name };
                Row {
                    key: key.into(),
                    label: if entry.label.is_empty() { key } else { &entry.label }.into(),
                    help: entry.help.clone(),
                }
            };
            let SectionFile { id, title, description, .. } = section;
            layout.sections.push(Section {
                id: id.clone(),
                title: title.clone(),
                description: description.clone(),
                rows: section.rows.iter().map(row).collect(),
            });
            layout.rules.extend(section.rules.iter().map(|(_, rule)| rule.clone()));
        }
        let own: Vec<String> =
            facts::names().chain(named.keys().map(|&name| name.into())).collect();
        let mut keys = Vec::new();
        for item in &request.metrics {
            let pattern =
                crate::names::Pattern::new(item).ok().filter(|_| item.starts_with("regex:"));
            let matching: Vec<_> = own
                .iter()
                .filter(|name| {
                    facts::is_own(name) && pattern.as_ref().is_some_and(|it| it.matches(name))
                })
                .cloned()
                .collect();
            match plan.and_then(|plan| plan.expansions.get(item)) {
                Some(names) => keys.extend(names.iter().cloned()),
                None if plan.is_none() || matching.is_empty() => keys.push(item.clone()),
                None => {}
            }
            keys.extend(matching);
            if !(item.contains(':') || is_metric(item) || own.contains(item)) {
                let reason = format!(
                    "there is no metric or short name {item}{}",
                    suggest(
                        item,
                        own.iter()
                            .map(String::as_str)
                            .filter(|_| layout.definitions.len() < MOST_SUGGESTIONS)
                    )
                );
                layout.definitions.insert(
                    item.clone(),
                    Definition { unit: String::new(), body: Body::Absent(reason) },
                );
            }
        }
        let mut seen = BTreeSet::new();
        let row = |key: String| Row {
            label: key.clone(),
            help: named.get(key.as_str()).map(|it| it.help.clone()).unwrap_or_default(),
            key,
        };
        let rows: Vec<Row> =
            keys.into_iter().filter(|key| seen.insert(key.clone())).map(row).collect();
        if !rows.is_empty() {
            layout.sections.push(Section {
                id: layout::REQUESTED.into(),
                title: "Requested metrics".into(),
                description: String::new(),
                rows,
            });
        }
        let mut waiting: Vec<String> = layout
            .keys()
            .into_iter()
            .chain(layout.rules.iter().flat_map(|rule| rule.names()))
            .map(String::from)
            .collect();
        while let Some(name) = waiting.pop() {
            if let Some(entry) =
                named.get(name.as_str()).filter(|_| !layout.definitions.contains_key(&name))
            {
                let body = entry.body_for(chip).clone();
                if entry.is_hardware(&body) {
                    continue;
                }
                waiting.extend(body.names().into_iter().map(String::from));
                layout.definitions.insert(name, Definition { unit: entry.unit.clone(), body });
            }
        }
        layout
    }

    /// The part of a request that is for the hardware sampler, and the rest.
    pub fn split(&self, request: &Request) -> (Request, Request) {
        let is_sampled = |id: &String| self.sections.iter().any(|it| it.id == *id && it.sampled);
        let (sampled, sections) = request.sections.iter().cloned().partition(is_sampled);
        (
            Request { sections: sampled, ..Request::default() },
            Request { sections, ..request.clone() },
        )
    }

    /// What the host library must plan for the request's rows. Findings add nothing to it.
    pub fn items(&self, request: &Request, chip: &str) -> Vec<String> {
        let layout = self.layout(request, chip, None);
        let (mut waiting, mut seen) = (layout.keys(), BTreeSet::new());
        while let Some(name) = waiting.pop() {
            if seen.insert(name) {
                waiting.extend(
                    layout
                        .definitions
                        .get(name)
                        .into_iter()
                        .flat_map(|definition| definition.body.names()),
                );
            }
        }
        let is_asked = |name: &&str| {
            !layout.definitions.contains_key(*name) && (is_metric(name) || name.contains(':'))
        };
        seen.into_iter().filter(is_asked).map(String::from).collect()
    }
}

/// How many formulas lie below an entry. `path` holds those that are being followed.
fn depth<'a>(
    entry: &'a Entry,
    named: &BTreeMap<&str, &'a Entry>,
    path: &mut Vec<&'a str>,
    known: &mut BTreeMap<&'a str, usize>,
) -> Result<usize> {
    let name = entry.name.as_str();
    if let Some(&depth) = known.get(name) {
        return Ok(depth);
    }
    if let Some(start) = path.iter().position(|&earlier| earlier == name) {
        return Err(usage(format!(
            "{}: formulas form a cycle: {} -> {name}",
            entry.place,
            path[start..].join(" -> ")
        )));
    }
    let too_deep = || {
        usage(format!(
            "{}: formulas use each other more than the limit of {LONGEST_CHAIN} deep",
            entry.place
        ))
    };
    if path.len() >= LONGEST_CHAIN {
        return Err(too_deep());
    }
    path.push(name);
    let mut deepest = 0;
    for used in entry.names().into_iter().filter_map(|name| named.get(name)) {
        deepest = deepest.max(depth(used, named, path, known)? + 1);
    }
    path.pop();
    known.insert(name, deepest);
    if deepest < LONGEST_CHAIN { Ok(deepest) } else { Err(too_deep()) }
}

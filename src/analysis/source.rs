//! The source view: stall samples and executed instructions by line and by inlined function.

use crate::catalog::formula::Formula;
use crate::catalog::text_file::LARGEST_FILE;
use crate::journal::{EXECUTED, MEASURES};
use crate::store::{Report, ReportWriter};
use crate::trace::{Kernel, Status, Trace};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Totals over the kernel's launches. A figure is `None` where its pass is missing.
#[derive(Clone, Default, Serialize)]
pub struct Counts {
    pub executed: Option<i64>,
    pub samples: Option<i64>,
    pub stalls: BTreeMap<String, i64>,
    /// The samples in which other instructions waited for these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused: Option<i64>,
    /// By the names in `MEASURES`.
    #[serde(flatten)]
    pub measures: BTreeMap<String, i64>,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        let sum = |own: Option<i64>, other: Option<i64>| {
            other.map(|other| own.unwrap_or(0).saturating_add(other))
        };
        (self.executed, self.samples) =
            (sum(self.executed, other.executed), sum(self.samples, other.samples));
        self.caused = sum(self.caused, other.caused);
        for (own, other) in
            [(&mut self.stalls, &other.stalls), (&mut self.measures, &other.measures)]
        {
            for (name, count) in other {
                let own = own.entry(name.clone()).or_default();
                *own = own.saturating_add(*count);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        match name {
            EXECUTED => self.executed,
            "samples" => self.samples,
            "caused" => self.caused,
            _ => match name.strip_prefix("stall_") {
                Some(reason) => self.samples.map(|_| self.stalls.get(reason).copied().unwrap_or(0)),
                None => self.measures.get(name).copied(),
            },
        }
    }

    pub fn leading_stall(&self) -> Option<&str> {
        self.stalls.iter().max_by_key(|(_, count)| **count).map(|(reason, _)| reason.as_str())
    }
}

#[derive(Serialize)]
pub struct Line {
    pub file: String,
    pub line: i64,
    pub text: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize)]
pub struct Function {
    pub name: String,
    /// Its own instructions, and those together with all that is inlined into it.
    pub own: Counts,
    pub inclusive: Counts,
}

#[derive(Serialize)]
pub struct Instruction {
    pub offset: i64,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub function: String,
    pub disassembly: Option<String>,
    #[serde(skip)]
    pub barriers: Option<u16>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Default, Serialize)]
pub struct KernelSource {
    #[serde(skip)]
    pub id: i64,
    pub kernel: String,
    pub label: String,
    /// How many launches have stall samples, and how many have instruction counts.
    pub sampled_launches: i64,
    pub counted_launches: i64,
    /// Why something is missing.
    pub problems: Vec<String>,
    pub total: Counts,
    pub lines: Vec<Line>,
    pub functions: Vec<Function>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<Instruction>,
    #[serde(skip)]
    pub files: BTreeMap<String, String>,
}

/// Reads a source file from where it was compiled, or from a folder that holds some tail of its
/// path.
fn read_source(path: &str, folders: &[PathBuf]) -> Option<String> {
    let parts: Vec<_> = Path::new(path)
        .components()
        .filter(|part| matches!(part, std::path::Component::Normal(_)))
        .collect();
    let tails = (0..parts.len()).map(|skip| parts[skip..].iter().collect::<PathBuf>());
    let moved = tails.flat_map(|tail| folders.iter().map(move |folder| folder.join(&tail)));
    let found = moved.chain([path.into()]).find(|path| {
        path.metadata()
            .is_ok_and(|facts| facts.is_file() && (1..=LARGEST_FILE).contains(&facts.len()))
    })?;
    crate::catalog::text_file::read(&found).ok()
}

/// As the report has it, or else as it is now.
pub fn text_of(trace: &Trace, path: &str, folders: &[PathBuf]) -> Result<Option<String>> {
    Ok(trace.report.source(path)?.or_else(|| read_source(path, folders)))
}

pub fn import(report: &ReportWriter, folders: &[PathBuf]) -> Result<()> {
    for path in report.source_paths()? {
        if let Some(text) = read_source(&path, folders) {
            report.add_source(&path, &text)?;
        }
    }
    Ok(())
}

impl KernelSource {
    pub fn new(trace: &Trace, kernel: &Kernel, folders: &[PathBuf]) -> Result<Self> {
        let report = trace.report;
        let mut source = Self {
            id: kernel.id,
            kernel: kernel.name.clone(),
            label: kernel.label.clone(),
            ..Self::default()
        };
        let Some([samples, instructions]) = report.plan.source_passes() else {
            source.problems.push(
                "The source view was not collected: profile with --page source or --section \
                 SourceCounters."
                    .into(),
            );
            return Ok(source);
        };
        source.sampled_launches = source.launches_with(report, kernel, samples, "Stall samples")?;
        source.counted_launches =
            source.launches_with(report, kernel, instructions, "Instruction counts")?;
        if source.sampled_launches + source.counted_launches == 0 {
            return Ok(source);
        }
        source.read_instructions(report, kernel)?;
        source.sum_up();
        if source.lines.is_empty() {
            source.problems.push(
                "There are no lines, because its module was not compiled with -lineinfo. Add that \
                 flag to nvcc or NVRTC; it does not slow the code."
                    .into(),
            );
        }
        for file in source.lines.iter().map(|line| line.file.clone()).collect::<BTreeSet<_>>() {
            match text_of(trace, &file, folders)? {
                Some(text) => {
                    let lines: Vec<&str> = text.lines().collect();
                    for line in source.lines.iter_mut().filter(|line| line.file == file) {
                        line.text = lines
                            .get((line.line as usize).wrapping_sub(1))
                            .map(|text| text.trim().into());
                    }
                    source.files.insert(file, text);
                }
                None => source.problems.push(format!(
                    "The file {file} was not found: name its folder with --source-folders."
                )),
            }
        }
        Ok(source)
    }

    /// The line for which the formula is largest, if it is above zero anywhere.
    pub fn worst_line(&self, formula: &Formula) -> Option<&Line> {
        let score = |line: &Line| {
            formula.evaluate(|name| line.counts.get(name).map(|it| it as f64).ok_or(())).ok()
        };
        let scored =
            self.lines.iter().filter_map(|line| Some((score(line).filter(|&it| it > 0.0)?, line)));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
    }

    fn launches_with(
        &mut self,
        report: &Report,
        kernel: &Kernel,
        pass: u32,
        what: &str,
    ) -> Result<i64> {
        let mut launches = 0;
        for (status, reason, count) in report.pass_states(kernel.id, pass)? {
            match status {
                Status::Ok => launches += count,
                _ => self.problems.push(format!(
                    "{what} (pass {pass}) are missing for {count} of its launches: {reason}."
                )),
            }
        }
        Ok(launches)
    }

    fn read_instructions(&mut self, report: &Report, kernel: &Kernel) -> Result<()> {
        let rows = report.instruction_counts(kernel.id)?;
        let has_measures = rows.iter().any(|row| row.2.starts_with("executed."));
        let zero = Counts {
            executed: (self.counted_launches > 0).then_some(0),
            samples: (self.sampled_launches > 0).then_some(0),
            measures: MEASURES.iter().filter(|_| has_measures).map(|it| (it.0.into(), 0)).collect(),
            ..Counts::default()
        };
        let mut counted: BTreeMap<(String, i64), Counts> = BTreeMap::new();
        for (function, offset, kind, count) in rows {
            let mut one = zero.clone();
            match kind.strip_prefix("executed.") {
                Some(measure) => drop(one.measures.insert(measure.into(), count)),
                None if kind == EXECUTED => one.executed = Some(count),
                None => (one.samples, one.stalls) = (Some(count), [(kind, count)].into()),
            }
            counted.entry((function, offset)).or_default().add(&one);
        }
        let used: BTreeSet<String> = counted.keys().map(|(function, _)| function.clone()).collect();
        for (function, offset, file, line, inlined, disassembly, barriers) in
            report.code(kernel.id)?
        {
            if function.is_empty() || used.contains(&function) {
                let counts = counted.remove(&(function, offset)).unwrap_or_else(|| zero.clone());
                self.instructions.push(Instruction {
                    offset,
                    file,
                    line,
                    function: inlined.unwrap_or_default(),
                    disassembly,
                    barriers,
                    counts,
                });
            }
        }
        super::stalls::blame(&mut self.instructions);
        // Code of the driver's own, such as printf, has counts but lies in no module of the
        // program.
        let unknown = |((function, offset), counts): ((String, i64), Counts)| Instruction {
            offset,
            file: None,
            line: None,
            function: crate::names::function(&function),
            disassembly: None,
            barriers: None,
            counts,
        };
        self.instructions.extend(counted.into_iter().map(unknown));
        Ok(())
    }

    fn sum_up(&mut self) {
        let mut lines: BTreeMap<(&str, i64), Counts> = BTreeMap::new();
        let mut functions: BTreeMap<&str, (Counts, Counts)> = BTreeMap::new();
        for Instruction { file, line, function, counts, .. } in &self.instructions {
            self.total.add(counts);
            if let Some(place) = file.as_deref().zip(*line) {
                lines.entry(place).or_default().add(counts);
            }
            let chain: Vec<&str> = [self.kernel.as_str()]
                .into_iter()
                .chain(function.split(crate::source::WITHIN).filter(|name| !name.is_empty()))
                .collect();
            let nothing = Counts {
                executed: counts.executed.map(|_| 0),
                samples: counts.samples.map(|_| 0),
                ..Counts::default()
            };
            for name in chain.iter().collect::<BTreeSet<_>>() {
                let (own, inclusive) = functions.entry(name).or_default();
                own.add(if chain.last() == Some(name) { counts } else { &nothing });
                inclusive.add(counts);
            }
        }
        self.lines = lines
            .into_iter()
            .map(|((file, line), counts)| Line { file: file.into(), line, text: None, counts })
            .collect();
        self.functions = functions
            .into_iter()
            .map(|(name, (own, inclusive))| Function { name: name.into(), own, inclusive })
            .collect();
        self.functions.sort_by_key(|function| {
            std::cmp::Reverse((function.inclusive.samples, function.inclusive.executed))
        });
    }
}

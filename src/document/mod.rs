//! A report's results, typed and in words. Every format shows these, and works nothing out itself.

pub mod attribution;
pub mod brief;
pub mod commands;
pub mod diff;
pub mod entries;
mod finding;
pub mod job;
mod kernel_findings;
pub mod overview;
pub mod phases;
mod program_findings;
pub mod ranks;
pub mod run;
pub mod sampling;
pub mod shapes;
pub mod timeline;
pub mod timing;

pub use crate::analysis::Program;
pub use crate::analysis::attribution::Node;
pub use crate::analysis::kernels::KernelTotal;
pub use crate::analysis::schedule::{PhaseSummary, StepKind};
pub use crate::analysis::source::{Counts, Instruction, KernelSource, Line};
pub use crate::analysis::tally::Sum;
pub use finding::{Finding, file_name};
pub use kernel_findings::Subject;

use crate::catalog::diagnoses;
use crate::failure::usage;
use crate::journal::Mode;
use crate::names::NameBase;
use crate::trace::{Kernel, Launch, Trace};
use anyhow::Result;
use commands::Commands;
use kernel_findings::BlamedLines;
use program_findings::Conclusion;
use run::Run;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;
use timing::Statistics;

/// What the reader has asked for, whatever the format.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// `None` gives labels.
    pub names: Option<NameBase>,
    pub no_findings: bool,
    /// The source view has instructions, and not only lines.
    pub sass: bool,
    /// Count only this phase of an overview as steady.
    pub phase: Option<usize>,
    pub source_folders: Vec<PathBuf>,
    /// The files of the user's own diagnoses.
    pub diagnoses: Vec<PathBuf>,
    /// Where the report is saved, for the commands that read or finish it.
    pub path: Option<PathBuf>,
}

pub struct Document<'a> {
    pub trace: &'a Trace<'a>,
    pub choices: &'a Choices,
    pub run: Run,
    /// Where every launch was traced, with samples or sites.
    pub program: Option<Program<'a>>,
    /// About the program as a whole, largest gain first.
    pub findings: Vec<Finding>,
    pub conclusion: Conclusion,
    /// Where the report has several.
    pub ranks: Vec<job::Rank>,
    /// The row of a Python function, where the other launches are its own kernels.
    pub function: Option<Launch>,
    /// The kernels of a run without counters, by their mangled names.
    timed: HashMap<String, Statistics>,
    kernels: OnceCell<Vec<KernelTotal>>,
    blamed: BlamedLines,
    commands: Commands<'a>,
}

impl<'a> Document<'a> {
    pub fn new(trace: &'a Trace<'a>, choices: &'a Choices) -> Result<Self> {
        let (report, info) = (trace.report, trace.info);
        if choices.phase.is_some() && info.mode != Some(Mode::Overview) {
            return Err(usage("only an overview has phases: leave out --phase"));
        }
        let is_whole_program = info.samples() || info.is_traced() && report.has_sites()?;
        let timed = report.timing(timing::KERNELS)?.into_iter();
        let mut function = None;
        if info.of_function && report.launch_count()? > 1 {
            trace.each_launch(|launch| {
                function = function.take().or(launch.is_range().then_some(launch));
                Ok(())
            })?;
        }
        let mut document = Self {
            function,
            trace,
            choices,
            run: Run::new(trace, choices)?,
            program: is_whole_program.then(|| Program::new(trace, choices.phase)).transpose()?,
            findings: Vec::new(),
            conclusion: Conclusion::default(),
            ranks: Vec::new(),
            timed: timed.map(|it| (it.name.clone(), it)).collect(),
            kernels: OnceCell::new(),
            blamed: BlamedLines::default(),
            commands: Commands::new(trace)?,
        };
        let job = document.program.as_ref().map(|it| job::Job::new(&it.ranks, |_| String::new()));
        let job::Job { ranks, finding } = job.unwrap_or_default();
        document.ranks = ranks;
        if !choices.no_findings {
            document.blamed = BlamedLines::new(trace, choices)?;
            (document.findings, document.conclusion) = match &document.program {
                Some(program) => program_findings::of(
                    program,
                    &document.commands,
                    &diagnoses::load(&choices.diagnoses)?,
                    finding.filter(|_| choices.phase.is_none()),
                ),
                None => (document.common_findings()?, Conclusion::default()),
            };
        }
        Ok(document)
    }

    /// The program, if the report is an overview.
    pub fn overview(&self) -> Option<&Program<'a>> {
        self.program.as_ref().filter(|program| program.idle.is_some())
    }

    pub fn name_of(&self, kernel: &Kernel) -> String {
        self.choices.names.map_or_else(|| kernel.label.clone(), |base| base.of(&kernel.mangled))
    }

    /// Most time first. It reads every launch that has counters, so it is worked out on demand.
    pub fn kernels(&self) -> Result<&[KernelTotal]> {
        if let Some(kernels) = self.kernels.get() {
            return Ok(kernels);
        }
        let kernels = match &self.program {
            Some(program) => program.kernels()?,
            None => {
                let mut groups = self.trace.groups()?;
                groups.retain(|group| !(self.function.is_some() && group.first.is_range()));
                groups.into_iter().map(KernelTotal::from).collect()
            }
        };
        Ok(self.kernels.get_or_init(|| kernels))
    }

    /// The source view of each kernel that has a launch.
    pub fn sources(&self) -> Result<impl Iterator<Item = Result<KernelSource>>> {
        let launched = self.trace.report.launched_kernels()?.into_iter();
        // A measured function has a row of its own, and no code.
        let is_function = |id: &i64| self.function.as_ref().is_some_and(|it| it.kernel.id == *id);
        let kernels = launched
            .filter(move |id| !is_function(id))
            .filter_map(|id| self.trace.kernels.get(&id));
        Ok(kernels.map(|it| self.source_of(it)))
    }

    pub fn source_of(&self, kernel: &Kernel) -> Result<KernelSource> {
        let mut source = KernelSource::new(self.trace, kernel, &self.choices.source_folders)?;
        source.label = self.name_of(kernel);
        source.instructions.retain(|_| self.choices.sass);
        Ok(source)
    }

    /// A source file, as the report has it or else as it is now.
    pub fn text_of(&self, file: &str) -> Result<Option<String>> {
        crate::analysis::source::text_of(self.trace, file, &self.choices.source_folders)
    }
}

//! The answer alone, small enough for a CI log or a coding agent's context.

use super::{Document, Finding, PhaseSummary, Subject, phases};
use crate::numbers::Number;
use crate::text::clip;
use anyhow::Result;
use serde::Serialize;

/// In bytes, as JSON. The text is shorter.
const LARGEST: usize = 3900;
const MOST_ITEMS: usize = 5;
const LONGEST_TEXT: usize = 300;

#[derive(Serialize)]
pub struct Brief {
    format: u32,
    pub command: String,
    pub gpu: String,
    pub incomplete: bool,
    pub notes: Vec<String>,
    pub phases: Vec<PhaseSummary>,
    #[serde(skip)]
    pub phase_sentences: Vec<String>,
    pub findings: Vec<BriefFinding>,
    pub combined_gain: Option<f64>,
    #[serde(skip)]
    pub conclusion: Option<String>,
    pub kernels: Vec<BriefKernel>,
    pub commands: Vec<String>,
    /// Notes, phases, findings or commands were left out, which the whole report has.
    pub is_cut: bool,
}

#[derive(Serialize)]
pub struct BriefFinding {
    /// `None` if it is about the whole program.
    pub kernel: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Serialize)]
pub struct BriefKernel {
    pub label: String,
    /// In percent.
    pub share: Option<Number>,
}

fn brief_kernel(label: &str, share: Option<f64>) -> BriefKernel {
    BriefKernel {
        label: clip(label, 100),
        share: share.map(|it| Number((10.0 * it).round() / 10.0)),
    }
}

impl Brief {
    fn size(&self) -> usize {
        let sentences: usize = self.phase_sentences.iter().map(String::len).sum();
        let phases = serde_json::to_string(&self.phases).map_or(0, |json| json.len());
        serde_json::to_string(self).map_or(0, |json| json.len()) + sentences.saturating_sub(phases)
    }

    /// Leaves out what matters least. Returns `false` if nothing is left to go.
    fn shorten(&mut self) -> bool {
        // How many of each kind may stay, in the order in which they go.
        for kept in [3, 1, 0] {
            if self.kernels.len() > kept {
                return self.kernels.pop().is_some();
            }
            let is_cut = self.commands.len() > kept && self.commands.pop().is_some()
                || self.phases.len() > kept && self.phases.pop().is_some()
                || self.findings.len() > kept && self.findings.pop().is_some()
                || self.notes.len() > kept && self.notes.pop().is_some();
            if is_cut {
                self.phase_sentences.truncate(self.phases.len());
                self.is_cut = true;
                return true;
            }
        }
        false
    }
}

impl Document<'_> {
    pub fn brief(&self) -> Result<Brief> {
        let shown = Vec::from_iter(self.overview().into_iter().flat_map(phases::shown));
        let of_program =
            |finding: &Finding| BriefFinding { kernel: None, finding: finding.clone() };
        let mut brief = Brief {
            format: 1,
            command: clip(&self.run.command_line(), LONGEST_TEXT / 2),
            gpu: clip(&self.run.gpu, LONGEST_TEXT / 3),
            incomplete: self.run.incomplete,
            notes: self.run.notes.iter().map(|note| clip(note, LONGEST_TEXT)).collect(),
            phases: shown.iter().map(|&(_, phase)| phase.clone()).collect(),
            phase_sentences: shown
                .iter()
                .map(|&(number, it)| phases::sentence(number, it))
                .collect(),
            findings: self.findings.iter().map(of_program).collect(),
            combined_gain: self.conclusion.combined_gain,
            conclusion: self.conclusion.sentence.clone(),
            kernels: Vec::new(),
            commands: Vec::new(),
            is_cut: false,
        };
        match &self.run.counters {
            Some(counters) => {
                let lacking =
                    self.run.passes.iter().filter(|pass| pass.status.is_dropped()).count();
                brief.notes.extend((lacking > 0).then(|| format!("Passes dropped: {lacking}.")));
                brief.commands.extend(counters.finish_with.clone());
                self.add_kernels(&mut brief)?;
            }
            None => {
                let tables = self.timing_tables()?;
                let top = tables[0].rows.iter().take(MOST_ITEMS);
                brief.kernels =
                    top.map(|it| brief_kernel(it.name(), Some(it.statistics.share))).collect();
                brief.notes.extend(self.idle_sentence());
                brief.commands.extend(self.top_kernel_command(&tables));
            }
        }
        while brief.size() > LARGEST && brief.shorten() {}
        Ok(brief)
    }

    /// The costliest kernels. Where they were replayed, also the first finding of each.
    fn add_kernels(&self, brief: &mut Brief) -> Result<()> {
        for (total, share) in self.kernels()?.iter().zip(self.shares()?.each).take(MOST_ITEMS) {
            let kernel = brief_kernel(&self.title_of(total), share);
            if self.program.is_none() {
                let findings = self.findings_of(Subject::Kernel(total), &total.values(self.trace));
                let of_kernel =
                    |finding| BriefFinding { kernel: Some(kernel.label.clone()), finding };
                brief.findings.extend(findings.into_iter().next().map(of_kernel));
            }
            brief.kernels.push(kernel);
        }
        if let Some(program) = &self.program {
            brief.commands.extend(self.next_commands(program)?);
        }
        Ok(())
    }
}

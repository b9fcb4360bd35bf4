//! The process that loads NVIDIA's host library and answers the supervisor's questions.

use super::metrics::Catalog;
use super::{Answer, Identity, Question, evaluate, locate, planner, receive, send};
use crate::failure::{Usage, suggest, usage};
use crate::nvidia::counter_config::Chip;
use crate::nvidia::driver;
use crate::nvidia::library::{Cupti, version_name};
use crate::nvidia::metric_host::Profiler;
use anyhow::{Result, anyhow};
use std::io;
use std::path::Path;
use std::sync::OnceLock;

/// Answers until its input ends.
pub fn serve(folder: &Path) -> io::Result<()> {
    // It must not outlive a supervisor that is killed in the middle of a long question.
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    library(folder);
    while let Ok(question) = receive(&mut io::stdin().lock()) {
        let answer = postcard::to_stdvec(&answer(folder, &question)).map_err(io::Error::other)?;
        send(&mut io::stdout().lock(), &answer)?;
    }
    Ok(())
}

fn library(folder: &Path) -> &'static crate::nvidia::Result<Library> {
    static LIBRARY: OnceLock<crate::nvidia::Result<Library>> = OnceLock::new();
    LIBRARY.get_or_init(|| Cupti::open(folder).map(Library::new))
}

pub(super) fn answer(folder: &Path, question: &[u8]) -> Answer {
    let library = library(folder).as_ref().map_err(|error| {
        (false, format!("CUPTI could not be loaded: {error}. {}", locate::ADVICE))
    })?;
    library.answer(question).map_err(|error| (error.is::<Usage>(), format!("{error:#}")))
}

pub struct Library {
    pub cupti: Cupti,
    raw_chips: Vec<String>,
}

impl Library {
    fn new(cupti: Cupti) -> Self {
        Self { raw_chips: cupti.raw_counter_chips().unwrap_or_default(), cupti }
    }

    pub fn version(&self) -> String {
        version_name(self.cupti.version)
    }

    fn chips(&self) -> Result<Vec<(String, bool)>> {
        let mut chips: Vec<_> = self.raw_chips.iter().map(|chip| (chip.clone(), true)).collect();
        // Without a driver, CUPTI's own host API fails in 13.3 and later, and crashes in 13.2.
        if chips.is_empty() || driver::library().is_ok() {
            let whole = self.cupti.metric_chips();
            if let (Err(error), true) = (&whole, chips.is_empty()) {
                let folder = self.cupti.folder.display();
                return Err(anyhow!(
                    "CUPTI {} in {folder} cannot plan on this machine: {error}. {}",
                    self.version(),
                    locate::ADVICE
                ));
            }
            chips.extend(
                whole
                    .into_iter()
                    .flatten()
                    .filter(|chip| !self.raw_chips.contains(chip))
                    .map(|chip| (chip, false)),
            );
        }
        chips.sort();
        Ok(chips)
    }

    /// The chip, and whether its raw counters can be scheduled.
    pub fn chip<'a>(&'a self, name: &'a str, availability: &'a [u8]) -> Result<(Chip<'a>, bool)> {
        let chip = Chip { cupti: &self.cupti, name, availability };
        if self.raw_chips.iter().any(|known| known == name) {
            return Ok((chip, true));
        }
        let chips = self.chips()?;
        if chips.iter().any(|(known, _)| known == name) {
            return Ok((chip, false));
        }
        Err(usage(format!(
            "CUPTI {} in {} does not know the chip {name} (see `gpucount list chips`){}",
            self.version(),
            self.cupti.folder.display(),
            suggest(name, chips.iter().map(|(known, _)| known.as_str()))
        )))
    }

    /// From 13.2 on, CUPTI's own host API needs the driver.
    fn prepare_for(&self, profiler: Profiler) {
        if profiler == Profiler::Sampler && self.cupti.version >= 130_200 {
            let _ = driver::start().and_then(|_| self.cupti.start_profiler());
        }
    }

    fn answer(&self, question: &[u8]) -> Result<Vec<u8>> {
        fn encode(answer: impl serde::Serialize) -> Result<Vec<u8>> {
            Ok(postcard::to_stdvec(&answer)?)
        }
        match postcard::from_bytes(question)? {
            Question::Identify => {
                encode(Identity { version: self.version(), chips: self.chips()? })
            }
            Question::OwnChip => {
                driver::start()?;
                self.cupti.start_profiler()?;
                encode(self.cupti.chip(driver::Device(0))?)
            }
            Question::Plan(request) => encode(planner::plan(self, &request)?),
            Question::Check(request, skeleton) => encode(planner::check(self, &request, skeleton)?),
            Question::Compile(plan, availability) => {
                encode(planner::compile(self, &plan, &availability)?)
            }
            Question::Sample { chip, items } => {
                self.prepare_for(Profiler::Sampler);
                encode(super::sampling::plan(self.chip(&chip, &[])?.0, &items)?)
            }
            Question::Metrics { chip, pattern, of } => {
                self.prepare_for(of);
                encode(Catalog::of(of, self.chip(&chip, &[])?)?.list(pattern.as_deref())?)
            }
            Question::Why { chip, metrics } => encode(planner::why(self, &chip, &metrics)?),
            Question::Evaluate(batch) => encode(evaluate::evaluate(self, batch)?),
        }
    }
}

//! What holds a kernel or a whole program back, and what to do about it.

use crate::numbers::{quantity, times_faster};
use serde::Serialize;
use std::ops::Range;

/// A smaller gain is not mentioned.
const NOTICEABLE: f64 = 1.05;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    pub evidence: String,
    pub advice: String,
    /// How many times faster its subject would be.
    pub gain: Option<f64>,
    /// The gain is the most that a cure can give.
    pub is_upper_bound: bool,
    pub assumes: Option<String>,
    /// What curing a kernel would save in the whole program, in nanoseconds.
    pub saves: Option<f64>,
    /// A rule's own measure of how much it matters, in percent.
    pub weight: f64,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub modules: Vec<String>,
    pub phase: Option<usize>,
    /// It collects what would explain the finding.
    pub command: Option<String>,
    /// A time at which it happened.
    #[serde(skip)]
    pub example: Option<Range<i64>>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Finding {
    pub fn gain_phrase(&self) -> Option<String> {
        match self.gain? {
            gain if self.is_upper_bound => Some(format!("up to {}", times_faster(gain))),
            gain => (gain >= NOTICEABLE).then(|| format!("about {} if cured", times_faster(gain))),
        }
    }

    /// The title, with the gain, and with the line where the evidence does not name it.
    pub fn headline(&self) -> String {
        let place = self.file.as_ref().zip(self.line).filter(|_| !self.is_upper_bound);
        let place = place.map(|(file, line)| format!(", at {}:{line}", file_name(file)));
        let gain = self.gain_phrase().map(|gain| format!(": {gain}"));
        [self.title.clone(), place.unwrap_or_default(), gain.unwrap_or_default()].concat()
    }

    pub fn explanation(&self) -> String {
        format!("{} {}", self.evidence, self.advice)
    }

    /// What the gain means for the program, and what it assumes.
    pub fn fine_print(&self) -> Option<String> {
        let saves = self.saves.map(|time| {
            format!("A cure would save about {} in the whole program. ", quantity(time, "ns"))
        });
        let assumes = self.assumes.as_ref().map(|text| format!("The gain assumes that {text}"));
        let text = saves.unwrap_or_default() + &assumes.unwrap_or_default();
        (!text.is_empty() && self.gain >= Some(NOTICEABLE)).then_some(text)
    }
}

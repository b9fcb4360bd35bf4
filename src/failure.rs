//! Exit statuses, and the error that blames the input rather than gpucount.

use std::fmt;

pub const FAILED: u8 = 1;
pub const BAD_USAGE: u8 = 2;
pub const PASSES_DROPPED: u8 = 3;
pub const NOTHING_PROFILED: u8 = 4;
pub const GATE_FAILED: u8 = 5;

#[derive(Debug)]
pub struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// The filters leave nothing of a saved report.
#[derive(Debug)]
pub struct NothingSelected;

impl fmt::Display for NothingSelected {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(
            "no launch in the report passes these filters: show it without them to see its kernels",
        )
    }
}

impl std::error::Error for NothingSelected {}

pub fn usage(text: impl Into<String>) -> anyhow::Error {
    Usage(text.into()).into()
}

pub fn status_of(error: &anyhow::Error) -> u8 {
    if error.is::<Usage>() {
        BAD_USAGE
    } else if error.is::<NothingSelected>() {
        NOTHING_PROFILED
    } else {
        FAILED
    }
}

/// A sentence that offers the candidates nearest to `name`, or nothing if none is near.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(name, candidates, 0.6, 3)[..] {
        [] => String::new(),
        ref near => format!("; did you mean {}?", near.join(" or ")),
    }
}

/// Up to `most` candidates whose likeness to `name`, from 0 to 1, is at least `least`.
pub fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    least: f64,
    most: usize,
) -> Vec<&'a str> {
    // Comparing takes quadratic time, and names can be enormous.
    let head = |text: &str| text.chars().take(120).collect::<String>().to_lowercase();
    let name = head(name);
    let likeness = |candidate: &str| {
        let candidate = head(candidate);
        strsim::normalized_levenshtein(&name, &candidate)
            + if candidate.contains(&name) { 0.5 } else { 0.0 }
    };
    let mut scored: Vec<(f64, &str)> =
        candidates.into_iter().map(|it| (likeness(it), it)).filter(|it| it.0 >= least).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(most).map(|(_, candidate)| candidate).collect()
}

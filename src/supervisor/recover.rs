//! Builds a report from the folder that a killed gpucount left behind.

use super::journals::Journals;
use super::workspace::Workspace;
use crate::store::{ReportWriter, Status};
use anyhow::Result;
use std::path::Path;

pub const KILLED: &str = "gpucount was killed";

/// Reads whatever whole records the journals hold beyond those already in the report.
pub fn catch_up(report: &mut ReportWriter, folder: &Path, reason: &str) -> Result<()> {
    let mut runs: Vec<_> = folder
        .read_dir()?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect();
    runs.sort();
    for run in runs {
        let mut journals = Journals::new(&run);
        while journals.read(report)?.is_some() {}
    }
    if !report.info.pools_launches() {
        for &pass in &report.info.running {
            report.fail_the_rest(pass, Status::Failed, reason)?;
        }
    }
    report.info.running.clear();
    report.store_info()
}

pub fn recover(folder: &Path, cupti_dir: Option<&Path>) -> Result<(ReportWriter, Workspace)> {
    let workspace = Workspace::open(folder)?;
    let mut report = ReportWriter::open(&workspace.report())?;
    catch_up(&mut report, &workspace.folder, KILLED)?;
    super::complete(&mut report, None, cupti_dir)?;
    Ok((report, workspace))
}

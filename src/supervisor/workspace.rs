//! The private folder that holds the agent, the journals and the growing report. It is removed once
//! the report is safe, and is what `gpucount report` recovers from otherwise.

use super::claim::{Claim, is_claimed};
use crate::failure::usage;
use crate::files::{allows_programs, with_suffix};
use anyhow::{Context, Result};
use std::fs;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
const OS_TRACER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/osrt.so"));
pub const OS_TRACER_FILE: &str = "osrt.so";
const PREFIX: &str = "gpucount-journal-";
const REPORT: &str = "report";
const LOCK: &str = "lock";

pub struct Workspace {
    pub folder: PathBuf,
    /// Leave the folder in place.
    pub keep: bool,
    claim: Option<Claim>,
    agent_folder: Option<tempfile::TempDir>,
}

/// The folder for a report that is being written.
pub fn beside(report: &Path) -> PathBuf {
    with_suffix(report, "journal")
}

pub fn is_workspace(folder: &Path) -> bool {
    folder.join(REPORT).is_file() && folder.join(LOCK).is_file()
}

fn is_in_use(folder: &Path) -> bool {
    is_claimed(&folder.join(LOCK))
}

/// The newest folder that a gpucount of this user, run without `-o`, left behind.
pub fn latest_abandoned() -> Option<PathBuf> {
    let entries = std::env::temp_dir().read_dir().ok()?.flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    let own = named
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .filter(|(facts, _)| facts.uid() == rustix::process::getuid().as_raw());
    own.filter(|(_, path)| is_workspace(path) && !is_in_use(path))
        .max_by_key(|(facts, _)| facts.mtime())
        .map(|(_, path)| path)
}

fn private_folder(prefix: &str, parent: &Path) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

impl Workspace {
    /// Beside the report, which puts the data on the disk that the user chose, or else temporary.
    pub fn create(report: Option<&Path>, force: bool) -> Result<Self> {
        let folder = match report.map(beside) {
            None => {
                let parent = std::env::temp_dir();
                private_folder(PREFIX, &parent)
                    .with_context(|| {
                        format!("no folder could be made in {}: set TMPDIR", parent.display())
                    })?
                    .keep()
            }
            Some(folder) => {
                let name = folder.display();
                if is_in_use(&folder) {
                    return Err(usage(format!(
                        "another gpucount is writing {name}: give each one its own name, as with \
                         -o NAME-%h-%p"
                    )));
                }
                if is_workspace(&folder) && !force {
                    return Err(usage(format!(
                        "an earlier run left {name}: recover it with `gpucount report {name}`, or \
                         add -f to discard it"
                    )));
                }
                if is_workspace(&folder) {
                    fs::remove_dir_all(&folder)?;
                }
                fs::DirBuilder::new()
                    .mode(0o700)
                    .create(&folder)
                    .with_context(|| format!("{name} could not be created"))?;
                folder
            }
        };
        let mut workspace = Self::open(&folder)?;
        workspace.keep = false;
        Ok(workspace)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        if is_in_use(folder) {
            return Err(usage(format!(
                "the gpucount that writes {} is still running; if it has just been killed on \
                 another host, try again in a minute",
                folder.display()
            )));
        }
        let claim = Claim::new(&folder.join(LOCK))
            .with_context(|| format!("{} cannot be written", folder.display()))?;
        Ok(Self {
            folder: std::path::absolute(folder)?,
            keep: true,
            claim: Some(claim),
            agent_folder: None,
        })
    }

    pub fn report(&self) -> PathBuf {
        self.folder.join(REPORT)
    }

    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.folder)
            .ok()
            .map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Writes the agent to a file system from which libraries can be loaded.
    pub fn unpack_agent(&mut self) -> Result<PathBuf> {
        if !allows_programs(&self.folder) {
            let mut others = [Some(std::env::temp_dir()), std::env::home_dir()]
                .into_iter()
                .flatten()
                .filter(|it| allows_programs(it));
            let folder = others.find_map(|parent| private_folder(".gpucount-agent-", &parent).ok());
            self.agent_folder = Some(folder.context(
                "the agent needs a folder that is not mounted noexec: set TMPDIR to one",
            )?);
        }
        let path = self
            .agent_folder
            .as_ref()
            .map_or(self.folder.as_path(), |folder| folder.path())
            .join("agent.so");
        fs::write(&path, AGENT)
            .and_then(|()| fs::write(path.with_file_name(OS_TRACER_FILE), OS_TRACER))
            .with_context(|| format!("{} could not be written", path.display()))?;
        Ok(path)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // NFS cannot remove a folder while a file in it is open.
        self.claim = None;
        if !self.keep {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

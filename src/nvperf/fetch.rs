//! Downloads a CUPTI into gpucount's own folder, where it cannot disturb that of a framework.

use super::cache;
use crate::nvidia::driver;
use crate::nvidia::library::LEAKING;
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Each folder in it is laid out as a Python `site-packages`.
pub fn folder() -> Option<PathBuf> {
    Some(cache::folder()?.join("cupti"))
}

/// The wheel for a driver, and a name for its folder. Without a driver, one that can plan.
fn wheel(driver: Option<i32>) -> (String, String) {
    match driver.map(|version| (version / 1000, version % 1000 / 10)) {
        Some((12, minor)) => {
            let minor = minor.max(6);
            (format!("nvidia-cuda-cupti-cu12>=12.6,<12.{}", minor + 1), format!("12.{minor}"))
        }
        Some((13, minor)) => {
            (format!("nvidia-cuda-cupti>=13,!=13.2.*,<13.{}", minor + 1), format!("13.{minor}"))
        }
        Some((14.., _)) => ("nvidia-cuda-cupti>=13,<14".into(), "13".into()),
        _ => ("nvidia-cuda-cupti==13.0.85".into(), "13.0".into()),
    }
}

/// Returns the folder of the CUPTI for this machine's driver, and where that one leaks, the folder of
/// another for standby.
pub fn fetch() -> Result<Vec<PathBuf>> {
    let version = driver::version();
    let (requirement, name) = wheel(version);
    let mut folders = vec![download(&requirement, &name)?];
    // From 13.0 on, CUPTI's version is ten times that of its driver.
    if version.is_some_and(|it| LEAKING.contains(&(10 * it as u32))) {
        match download("nvidia-cuda-cupti==13.4.*", "13.4") {
            Ok(folder) => folders.push(folder),
            Err(error) => crate::text::warn(&format!("only standby lacks its CUPTI: {error:#}")),
        }
    }
    Ok(folders)
}

fn download(requirement: &str, name: &str) -> Result<PathBuf> {
    let parent = folder().context("there is no folder to keep CUPTI in: set GPUCOUNT_CACHE_DIR")?;
    let target = parent.join(name);
    if target.is_dir() {
        return Ok(target);
    }
    std::fs::create_dir_all(&parent)?;
    let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(&parent)?;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-user"])
        .args(["--no-deps", "--only-binary=:all:", "--target", ".", requirement])
        .env("PIP_REQUIRE_VIRTUALENV", "0")
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .current_dir(&partial)
        .stdin(Stdio::null());
    ensure!(
        pip.status().is_ok_and(|status| status.success()),
        "`python3 -m pip` could not download {requirement}. Where there is no pip or no network, \
         unzip that wheel anywhere and name its folder with --cupti-dir"
    );
    // Another rank of the job may have been faster.
    std::fs::rename(&partial, &target)
        .or_else(|error| if target.is_dir() { Ok(()) } else { Err(error) })
        .with_context(|| format!("{} could not be made", target.display()))?;
    Ok(target)
}

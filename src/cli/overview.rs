//! The commands that give an overview, of a whole run or of some seconds of one.

use super::flags::{CaptureFlags, OverviewFlags};
use super::profile::{Source, profile};
use super::{Show, print, settings};
use crate::failure::usage;
use crate::supervisor::jobs::Job;
use crate::supervisor::standby;
use anyhow::Result;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

pub fn overview(flags: OverviewFlags, cupti_dir: Option<PathBuf>, show: Show) -> Result<u8> {
    let budget = Duration::try_from_secs_f64(flags.budget)
        .map_err(|_| usage("--budget takes a number of seconds, 0 or more"))?;
    let source = match (flags.delay, flags.duration) {
        (None, None) => Source::Run(budget),
        (delay, duration) => Source::Window {
            delay: delay.unwrap_or_default(),
            duration,
            kill: flags.kill == Some(true),
        },
    };
    profile(&flags.expand(cupti_dir), source, show)
}

pub fn capture(flags: CaptureFlags, cupti_dir: Option<PathBuf>, show: Show) -> Result<u8> {
    let CaptureFlags { pid, duration, verbose, output } = flags;
    let Job { root, command } = Job::find(pid)?;
    let plain = OverviewFlags::plain(command.into_iter().map(Into::into).collect());
    let cli = OverviewFlags { verbose, output, ..plain }.expand(cupti_dir);
    profile(&cli, Source::Job { root, duration }, show)
}

/// With no program, it prints the variables.
pub fn standby(program: Vec<OsString>, cupti_dir: Option<PathBuf>) -> Result<u8> {
    let settings = settings::settings(&OverviewFlags::plain(program).expand(cupti_dir))?;
    if !settings.command.is_empty() {
        match standby::become_program(&settings)? {}
    }
    let variables = standby::variables(&settings)?;
    let lines = variables
        .iter()
        .map(|(name, path)| [name.as_bytes(), b"=", path.as_os_str().as_bytes(), b"\n"].concat());
    print(None, |out| Ok(out.write_all(&Vec::from_iter(lines.flatten()))?)).map(|()| 0)
}

//! Where reports and results go, and how they get there whole or not at all.

use crate::failure::usage;
use anyhow::{Context, Result};
use std::fs::Permissions;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const EXTENSION: &str = "gpucount";

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Replaces `%h` by the host, `%p` by gpucount's process ID, `%q{VAR}` by a variable and `%%` by
/// `%`.
pub fn expand(name: &str) -> Result<PathBuf> {
    let (mut path, mut rest) = (String::new(), name);
    while let Some((plain, after)) = rest.split_once('%') {
        let variable = after.strip_prefix("q{").and_then(|inner| inner.split_once('}'));
        let (value, after) = match (after.split_at_checked(1), variable) {
            (Some(("h", after)), _) => (host_name(), after),
            (Some(("p", after)), _) => (std::process::id().to_string(), after),
            (Some(("%", after)), _) => ("%".into(), after),
            (_, Some((variable, after))) => (
                std::env::var(variable).map_err(|_| {
                    usage(format!("the name {name} uses the variable {variable}, which is not set"))
                })?,
                after,
            ),
            _ => {
                return Err(usage(format!(
                    "the name {name} has a % that is none of %h, %p, %q{{VAR}} and %%"
                )));
            }
        };
        path.extend([plain, &value]);
        rest = after;
    }
    Ok((path + rest).into())
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

/// The file for `-o NAME`.
pub fn report_path(name: &str) -> Result<PathBuf> {
    let path = expand(name)?;
    Ok(if path.extension().is_some_and(|it| it == EXTENSION) {
        path
    } else {
        with_suffix(&path, EXTENSION)
    })
}

/// The report that a name on the command line means. Scripts add another profiler's extension.
pub fn existing_report(name: &Path) -> PathBuf {
    let instead =
        name.extension().is_some_and(|it| it == "ncu-rep").then(|| name.with_extension(EXTENSION));
    let candidates = [name.into(), with_suffix(name, EXTENSION)].into_iter().chain(instead);
    candidates.into_iter().find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// Refuses, before any work is done, a file that could not be written afterwards.
pub fn check_target(path: &Path, force: bool) -> Result<()> {
    if path.is_dir() {
        return Err(usage(format!("{} is a folder: name a file", path.display())));
    }
    if path.symlink_metadata().is_ok() && !force {
        return Err(usage(format!(
            "{} exists: choose another name, or add -f to replace it",
            path.display()
        )));
    }
    let probe = tempfile::tempfile_in(folder_of(path));
    probe.map(drop).map_err(|error| usage(format!("{} cannot be written: {error}", path.display())))
}

/// Refuses to write over something that the command reads.
pub fn check_apart(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(|facts| facts.is_file()).map(|facts| (facts.dev(), facts.ino()))
    };
    match inputs
        .iter()
        .find(|input| identity(target).is_some_and(|own| identity(input) == Some(own)))
    {
        Some(input) => Err(usage(format!(
            "the output would replace {}, which this command reads: choose another name",
            input.display()
        ))),
        None => Ok(()),
    }
}

/// Whether libraries can be loaded from a folder.
pub fn allows_programs(folder: &Path) -> bool {
    let flags = rustix::fs::statvfs(folder).map(|disk| disk.f_flag);
    flags.is_ok_and(|flags| !flags.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
}

/// Whether a regular file starts as a report does.
pub fn is_report(path: &Path) -> bool {
    let mut head = [0; 72];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head.starts_with(b"SQLite")
        && head.ends_with(b"gpuc")
}

/// Lets `fill` write a temporary file beside `path`, and gives it that name only when it is whole.
pub fn write_atomically(
    path: &Path,
    force: bool,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let write = || {
        // Whoever could not read the old file must not read the new one, even while it is written.
        let old = path.metadata().ok();
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        let file = tempfile::Builder::new()
            .prefix(".gpucount-")
            .permissions(mode)
            .tempfile_in(folder_of(path))?;
        fill(file.path())?;
        if let Some(old) = old {
            let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), None);
            let same_group = std::os::unix::fs::fchown(&file, None, Some(old.gid())).is_ok();
            let mode = old.mode() & if same_group { 0o777 } else { 0o707 };
            // A file system without modes refuses this.
            let _ = file.as_file().set_permissions(Permissions::from_mode(mode));
        }
        file.as_file().sync_all()?;
        if force { file.persist(path) } else { file.persist_noclobber(path) }
            .map_err(|failure| failure.error)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("{} could not be written", path.display()))
}

/// A hint about a file that is not a report.
pub fn what_it_is(path: &Path) -> &'static str {
    let mut head = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
    match path.extension().and_then(|it| it.to_str()) {
        Some("ncu-rep" | "nsys-rep" | "nvprof" | "qdrep") => {
            ": gpucount cannot read other profilers' files"
        }
        _ if String::from_utf8_lossy(&head).contains("gpucount plan") => {
            ": show a plan with `gpucount plan FILE`"
        }
        _ if head.is_empty() => ": it is empty",
        _ => "",
    }
}

//! Opens the three libraries that make up CUPTI, all from one folder.

use super::{Api, Error, Result, Shared};
use std::path::{Path, PathBuf};

/// The first version with the range profiler API: CUDA 12.6.
const OLDEST: u32 = 24;

pub struct Cupti {
    pub(super) cupti: Shared,
    pub(super) perf: Shared,
    pub folder: PathBuf,
    pub version: u32,
}

impl Cupti {
    pub fn open(folder: &Path) -> Result<Self> {
        let main = required_library(folder)?;
        // CUPTI asks for these two by bare name, and finds them only if they are already loaded.
        let perf = Shared::open(&folder.join("libnvperf_host.so"), Api::Perf)?;
        Shared::open(&folder.join("libnvperf_target.so"), Api::Perf)?;
        Self::with(folder, Shared::open(&main, Api::Cupti)?, perf)
    }

    /// Leaves out the two libraries that only counters need, since each takes 105 MiB as it loads.
    pub fn open_to_trace(folder: &Path) -> Result<Self> {
        let cupti = Shared::open(&required_library(folder)?, Api::Cupti)?;
        Self::with(folder, cupti, Shared { functions: Default::default(), api: Api::Perf })
    }

    fn with(folder: &Path, cupti: Shared, perf: Shared) -> Result<Self> {
        let mut version = 0_u32;
        // SAFETY: the pointer is to a local.
        let known = unsafe { invoke!(cupti, cuptiGetVersion(&raw mut version)) };
        // With no driver 13.5 does not give its version, but its host library still plans.
        if known.is_ok() && version < OLDEST {
            return Err(Error::Other(format!(
                "CUPTI {} in {} is too old: gpucount needs 12.6 or later",
                version_name(version),
                folder.display()
            )));
        }
        let folder = folder.to_owned();
        Ok(Self { cupti, perf, folder, version })
    }
}

/// The CUDA release that a CUPTI API version belongs to.
pub fn version_name(version: u32) -> String {
    match version {
        130_000.. => format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100),
        0 => "unknown".into(),
        27 | 28 => "12.9".into(),
        26 => "12.8".into(),
        24 | 25 => "12.6".into(),
        _ => format!("API version {version}"),
    }
}

/// The folder's `libcupti.so.NN`, which wheels ship without the unversioned link.
pub fn main_library(folder: &Path) -> Option<PathBuf> {
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("libcupti.so"))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .max()
}

fn required_library(folder: &Path) -> Result<PathBuf> {
    main_library(folder)
        .ok_or_else(|| Error::Other(format!("{} holds no libcupti.so", folder.display())))
}

/// The folder of a CUPTI that this process has already loaded.
pub fn loaded_folder() -> Option<PathBuf> {
    let maps = procfs::process::Process::myself().ok()?.maps().ok()?;
    maps.into_iter().find_map(|map| {
        let procfs::process::MMapPath::Path(path) = map.pathname else { return None };
        path.file_name()?
            .to_str()?
            .starts_with("libcupti.so")
            .then(|| path.parent().map(Path::to_owned))?
    })
}

//! Finds the folder of the user's CUPTI.

use crate::failure::usage;
use crate::nvidia::library::main_library;
use anyhow::{Result, anyhow};
use std::env;
use std::path::{Path, PathBuf};

pub const ADVICE: &str = "Install CUPTI with `pip install nvidia-cuda-cupti==13.0.85` or with the CUDA toolkit, \
    and name its folder with --cupti-dir if gpucount does not find it";

/// Where the libraries lie within a toolkit, and within a Python `site-packages`.
const IN_TOOLKIT: [&str; 6] = [
    "",
    "lib64",
    "extras/CUPTI/lib64",
    "targets/x86_64-linux/lib",
    "targets/sbsa-linux/lib",
    "lib",
];
const IN_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

fn within(root: &Path) -> Option<PathBuf> {
    let mut folders = IN_TOOLKIT.iter().chain(&IN_WHEELS).map(|part| root.join(part));
    folders
        .find(|folder| {
            folder.join("libnvperf_host.so").is_file() && main_library(folder).is_some()
        })?
        .canonicalize()
        .ok()
}

/// The entries of `folder` whose names start with `prefix`, latest version first.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = all
        .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path())
        .collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

fn roots() -> Vec<PathBuf> {
    let listed = |name: &str| {
        env::split_paths(&env::var_os(name).unwrap_or_default())
            .filter(|it| it.is_absolute())
            .collect::<Vec<_>>()
    };
    let on_path = |program: &str| -> Vec<PathBuf> {
        listed("PATH")
            .into_iter()
            .filter(|bin| bin.join(program).exists())
            .filter_map(|bin| bin.parent().map(Path::to_owned))
            .collect()
    };
    let mut roots =
        ["CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX"].map(listed).concat();
    roots.extend(on_path("nvcc"));
    roots.extend(["/usr/local/cuda", "/opt/cuda", "/usr/lib/x86_64-linux-gnu"].map(PathBuf::from));
    roots.extend(entries("/usr/local".as_ref(), "cuda-"));
    roots.extend(listed("PYTHONPATH"));
    let user = listed("HOME").into_iter().map(|home| home.join(".local")).collect();
    let pyenv =
        on_path("python3").iter().flat_map(|root| entries(&root.join("versions"), "")).collect();
    for prefix in [
        listed("VIRTUAL_ENV"),
        listed("CONDA_PREFIX"),
        on_path("python3"),
        user,
        vec!["/usr/local".into()],
        pyenv,
    ]
    .concat()
    {
        for python in entries(&prefix.join("lib"), "python3") {
            roots.extend(["site-packages", "dist-packages"].map(|packages| python.join(packages)));
        }
    }
    roots
}

/// `Ok(None)` if none was named and none is installed.
pub fn find(named: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(folder) = named else { return Ok(roots().iter().find_map(|root| within(root))) };
    let missing = || {
        usage(format!(
            "{} does not hold CUPTI (libcupti.so and libnvperf_host.so). {ADVICE}",
            folder.display()
        ))
    };
    within(folder).map(Some).ok_or_else(missing)
}

pub fn missing() -> anyhow::Error {
    anyhow!("CUPTI was not found in the program, the CUDA toolkit or any pip wheel. {ADVICE}")
}

/// The named folder, or else `recorded` if it exists on this machine, or else any.
pub fn require(named: Option<&Path>, recorded: Option<&Path>) -> Result<PathBuf> {
    match recorded.filter(|_| named.is_none()).and_then(within) {
        Some(folder) => Ok(folder),
        None => find(named)?.ok_or_else(missing),
    }
}

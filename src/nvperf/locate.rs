//! Finds the folder of the user's CUPTI.

use crate::failure::usage;
use crate::nvidia::driver;
use crate::nvidia::library::{
    COUNTING_COPIES, Fit, LEAKING, Offer, has_counter_libraries, main_library, version_name,
};
use anyhow::{Result, anyhow};
use std::env;
use std::path::{Path, PathBuf};

pub const ADVICE: &str = "`gpucount fetch` downloads one that suits the driver, and changes no \
                          Python environment. Or name a toolkit's folder with --cupti-dir";

/// Names both versions and the cure, unless the CUPTI suits the driver.
pub fn misfit(folder: &Path, version: u32, counts: bool) -> Option<String> {
    let driver = driver::version()?;
    let (major, minor) = (driver / 1000, driver % 1000 / 10);
    let fault = match Fit::of(version, Some(driver), counts) {
        Fit::Good => return None,
        Fit::Poor if COUNTING_COPIES.contains(&version) => "counts copies as launches".into(),
        _ => format!("does not suit this driver, which is for CUDA {major}.{minor}"),
    };
    Some(format!("CUPTI {} in {} {fault}. {ADVICE}", version_name(version), folder.display()))
}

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

fn within(root: &Path, counts: bool) -> impl Iterator<Item = PathBuf> + '_ {
    let folders = IN_TOOLKIT.iter().chain(&IN_WHEELS).map(|part| root.join(part));
    folders
        .filter(move |folder| {
            main_library(folder).is_some() && (!counts || has_counter_libraries(folder))
        })
        .filter_map(|folder| folder.canonicalize().ok())
}

/// The entries of `folder` whose names start with `prefix`.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<_> = all
        .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path())
        .collect();
    found.sort();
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
    let fetched = super::fetch::folder().into_iter().flat_map(|folder| entries(&folder, "1"));
    roots.extend(fetched.chain(on_path("nvcc")));
    roots.extend(["/usr/local/cuda", "/opt/cuda", "/usr/lib/x86_64-linux-gnu"].map(PathBuf::from));
    roots.extend(entries("/usr/local".as_ref(), "cuda-"));
    roots.extend(listed("PYTHONPATH"));
    let user = listed("HOME").into_iter().map(|home| home.join(".local")).collect();
    let pyenv =
        on_path("python3").iter().flat_map(|root| entries(&root.join("versions"), "")).collect();
    // A wheel puts the binary into the `bin` of its environment.
    let own = super::own_program().ancestors().nth(2).map(Path::to_owned).into_iter().collect();
    for prefix in [
        own,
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

/// The copies in the named folder, or else all, with their versions. The best comes first.
fn rated(named: Option<&Path>, counts: bool) -> Result<Vec<(u32, Offer)>> {
    let roots = named.map_or_else(roots, |folder| vec![folder.into()]);
    let mut seen = std::collections::HashSet::new();
    let folders =
        roots.iter().flat_map(|root| within(root, counts)).filter(|it| seen.insert(it.clone()));
    let mut all = Vec::from_iter(folders.map(|folder| {
        let version = super::version_in(&folder);
        let fit = version.map_or(Fit::Unusable, |it| Fit::of(it, driver::version(), counts));
        (version.unwrap_or(0), Offer { folder, fit, is_binding: named.is_some() })
    }));
    // Of those that are too new the nearest is best, and of the others the latest.
    all.sort_by_key(|&(version, Offer { fit, .. })| {
        (std::cmp::Reverse(fit), i64::from(version) * if fit == Fit::Newer { 1 } else { -1 })
    });
    if let Some(folder) = named.filter(|_| all.is_empty()) {
        let needed = if counts { "libcupti.so and libnvperf_host.so" } else { "libcupti.so" };
        return Err(usage(format!(
            "{} does not hold CUPTI ({needed}). {ADVICE}",
            folder.display()
        )));
    }
    Ok(all)
}

/// The best in the named folder, or else the best of all. `Ok(None)` if none is installed.
pub fn find(named: Option<&Path>, counts: bool) -> Result<Option<Offer>> {
    Ok(rated(named, counts)?.into_iter().next().map(|it| it.1))
}

/// As `find`, for a job that may run for weeks: a copy from after the leak beats all others.
pub fn find_for_standby(named: Option<&Path>) -> Result<Option<Offer>> {
    let all = rated(named, true)?;
    let mended = all.iter().find(|it| it.0 >= LEAKING.end && it.1.fit >= Fit::Newer);
    let mended = mended.map(|it| Offer { is_binding: true, ..it.1.clone() });
    Ok(mended.or_else(|| all.into_iter().next().map(|it| it.1)))
}

pub fn missing() -> anyhow::Error {
    anyhow!("CUPTI was not found in the program, the CUDA toolkit or any pip wheel. {ADVICE}")
}

/// The named folder, or else `recorded` if it exists on this machine, or else any.
pub fn require(named: Option<&Path>, recorded: Option<&Path>) -> Result<PathBuf> {
    match recorded.filter(|_| named.is_none()).and_then(|folder| within(folder, true).next()) {
        Some(folder) => Ok(folder),
        None => find(named, true)?.map(|it| it.folder).ok_or_else(missing),
    }
}

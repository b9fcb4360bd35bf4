//! `gpucount doctor`: checks each thing that profiling needs, and then the numbers themselves.

use super::flags::Cli;
use super::settings::settings;
use crate::demo;
use crate::nvidia::driver::Device;
use crate::nvperf::{HostLibrary, locate, own_program, version_in};
use crate::supervisor::{self, workspace::Workspace};
use crate::text::plain;
use crate::trace::Trace;
use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use std::io::Write;
use std::path::Path;

/// Prints the outcome, and returns whether it passed.
fn check(name: &str, outcome: Result<String>) -> bool {
    let (verdict, text) = match &outcome {
        Ok(text) => ("ok", text.clone()),
        Err(error) => ("FAILED", format!("{error:#}")),
    };
    let _ = writeln!(std::io::stdout(), "{verdict:6}  {name:10}  {}", plain(&text));
    outcome.is_ok()
}

fn driver() -> Result<String> {
    let (version, count) = demo::start_driver()?;
    let names = (0..count).map(|ordinal| Device(ordinal).name()).collect::<Result<Vec<_>, _>>()?;
    Ok(format!("CUDA {}.{}, with {}", version / 1000, version % 1000 / 10, names.join(", ")))
}

fn cupti(cupti_dir: Option<&Path>) -> Result<String> {
    let mut host = HostLibrary::new(&locate::require(cupti_dir, None)?);
    if let Some(text) =
        version_in(&host.folder).and_then(|version| locate::misfit(&host.folder, version, true))
    {
        return Err(anyhow!(text));
    }
    Ok(format!("{} in {}", host.identify()?.version, host.folder.display()))
}

/// Profiles the demo with these flags.
fn profile(flags: &[&str], cupti_dir: Option<&Path>) -> Result<(supervisor::Profile, Workspace)> {
    let mut cli = Cli::try_parse_from(["gpucount"].iter().chain(flags))?;
    (cli.program, cli.cupti_dir) =
        (vec![own_program().into(), "demo".into()], cupti_dir.map(Into::into));
    let mut workspace = Workspace::create(None, false)?;
    let mut profile = supervisor::profile(&settings(&cli)?, &mut workspace)?;
    profile.error.take().map_or(Ok(()), Err)?;
    let cause = profile
        .report
        .notes()?
        .into_iter()
        .chain(profile.report.pass_summaries()?.into_iter().map(|pass| pass.reason))
        .find(|text| !text.is_empty());
    ensure!(
        profile.status == 0,
        cause.unwrap_or_else(|| format!("profiling the demo ended with status {}", profile.status))
    );
    Ok((profile, workspace))
}

fn timing(cupti_dir: Option<&Path>) -> Result<String> {
    let launches = profile(&["--timing-only"], cupti_dir)?.0.report.launch_count()?;
    ensure!(
        launches == 2 * demo::ROUNDS as u64,
        "{launches} of the demo's {} launches were seen",
        2 * demo::ROUNDS
    );
    Ok(format!("all {launches} launches of the demo were traced"))
}

/// The two metrics cannot share a pass, so this also shows that launching from a callback works.
fn replay(report: &crate::store::Report) -> Result<String> {
    let (trace, mut checked) = (Trace::new(report)?, 0);
    trace.each_launch(|launch| {
        ensure!(
            launch.mode == "kernel",
            "{} fell back to {} replay",
            launch.kernel.name,
            launch.mode
        );
        for (kernel, metric, known) in
            demo::KNOWN.into_iter().filter(|(kernel, ..)| *kernel == launch.kernel.name)
        {
            let value = trace.values(&launch).get(metric);
            ensure!(
                value.number() == Some(known as f64),
                "{metric} of {kernel} should be {known}, and is {:?}",
                value.reading
            );
            checked += 1;
        }
        Ok(())
    })?;
    ensure!(checked == demo::KNOWN.len() * demo::ROUNDS, "only {checked} counts were collected");
    Ok(format!(
        "{checked} counts over {} passes equal their arithmetic, and the demo's result is \
         unchanged",
        report.plan.passes.len()
    ))
}

pub fn doctor(cupti_dir: Option<&Path>) -> Result<()> {
    let failed = || anyhow!("a check failed");
    let (has_driver, suits) = (check("driver", driver()), check("CUPTI", cupti(cupti_dir)));
    has_driver.then_some(()).ok_or_else(failed)?;
    let timed = check("timing", timing(cupti_dir));
    let counted = profile(
        &["--metrics", &format!("{},{}", demo::LOADED_SECTORS, demo::MULTIPLY_ADDS)],
        cupti_dir,
    );
    let passed = match counted {
        Ok((profile, _workspace)) => {
            check("permission", Ok("the GPU's counters can be read".into()))
                & check("replay", replay(&profile.report))
        }
        Err(error) => check("counters", Err(error)),
    };
    (suits && timed && passed).then_some(()).ok_or_else(failed)
}

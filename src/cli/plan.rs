//! `gpucount plan`.

use super::flags::{PlanFlags, TextOrJson};
use super::print;
use crate::catalog::{Catalog, text_file};
use crate::failure::usage;
use crate::files;
use crate::nvperf::{HostLibrary, locate};
use crate::output::table::{Printer, Style};
use crate::output::{self};
use crate::plan_file::PlanFile;
use crate::supervisor::planning::Planner;
use crate::text::warn;
use anyhow::Result;
use std::path::Path;

/// The worker for the user's CUPTI, and the named chip or else that of the first GPU.
pub fn host_and_chip(
    chip: Option<&str>,
    cupti_dir: Option<&Path>,
) -> Result<(HostLibrary, String)> {
    let mut host = HostLibrary::new(&locate::require(cupti_dir, None)?);
    let chip = match chip {
        Some(chip) => chip.trim().to_uppercase(),
        None => host.own_chip().map_err(|error| {
            usage(format!(
                "name a chip, such as --chip GH100, because no GPU could be asked: {error}"
            ))
        })?,
    };
    Ok((host, chip))
}

pub fn plan(flags: &PlanFlags, cupti_dir: Option<&Path>) -> Result<()> {
    let inputs = [flags.request.files(), flags.file.iter().cloned().collect()].concat();
    flags.export.iter().try_for_each(|path| {
        files::check_apart(path, &inputs).and_then(|()| files::check_target(path, flags.force))
    })?;
    let file = match (&flags.file, &flags.why) {
        (Some(path), _) => PlanFile::load(path)?,
        (_, Some(pair)) => return why(flags, pair, cupti_dir),
        _ => make(flags, cupti_dir)?,
    };
    if let Some(path) = &flags.export {
        files::write_atomically(path, flags.force, |target| {
            Ok(std::fs::write(target, file.to_yaml())?)
        })?;
    }
    print(None, |out| match flags.format {
        TextOrJson::Json => Ok(writeln!(out, "{:#}", serde_json::json!(file))?),
        TextOrJson::Text => {
            output::plan::write(&file, &mut Printer { out, style: Style::of_standard_output() })
        }
    })
}

fn make(flags: &PlanFlags, cupti_dir: Option<&Path>) -> Result<PlanFile> {
    let catalog = Catalog::load(&flags.request.section_folder)?;
    let request = flags.request.resolve(&catalog, false)?;
    if !catalog.split(&request).0.sections.is_empty() {
        return Err(usage("PmSampling is sampled in one run, and has no plan: leave it out"));
    }
    let (mut host, chip) = host_and_chip(flags.chip.as_deref(), cupti_dir)?;
    let plan = Planner { catalog: &catalog, request: &request, file: None, unpacked: false }.plan(
        &mut host,
        &chip,
        &[],
    )?;
    let layout = catalog.layout(&request, &chip, Some(&plan));
    let warnings = crate::catalog::unavailable(&plan, &layout, flags.request.strict)?;
    warnings.iter().for_each(|warning| warn(warning));
    if plan.metrics.is_empty() && warnings.len() >= layout.keys().len() {
        return Err(usage(
            "none of these metrics exists, so there is nothing to plan: `gpucount list metrics` \
             shows what there is",
        ));
    }
    Ok(PlanFile::new(&plan, &request))
}

fn why(flags: &PlanFlags, pair: &str, cupti_dir: Option<&Path>) -> Result<()> {
    let names: [String; 2] = text_file::split_list(pair)
        .try_into()
        .map_err(|_| usage("--why takes two metrics, as in --why A,B"))?;
    let catalog = Catalog::load(&flags.request.section_folder)?;
    let (mut host, chip) = host_and_chip(flags.chip.as_deref(), cupti_dir)?;
    let metric = |name: &String| match &catalog
        .items(&catalog.request(&[], &[], std::slice::from_ref(name), false)?, &chip)[..]
    {
        [metric] => Ok(metric.clone()),
        _ => Err(usage(format!(
            "{name} is not one hardware metric: `gpucount list metrics` shows those"
        ))),
    };
    let answer = host.why(&chip, [metric(&names[0])?, metric(&names[1])?])?;
    print(None, |out| match flags.format {
        TextOrJson::Json => Ok(writeln!(
            out,
            "{}",
            serde_json::json!({"format": 1, "chip": chip, "answer": answer})
        )?),
        TextOrJson::Text => Ok(writeln!(out, "{answer}")?),
    })
}

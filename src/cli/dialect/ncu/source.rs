//! The source view as CSV.

use crate::analysis::source::{Counts, KernelSource};
use crate::cli::dialect::write_csv;
use crate::numbers::MISSING;
use crate::output::Options;
use crate::trace::Trace;
use anyhow::Result;
use std::collections::BTreeSet;
use std::io::Write;

const COUNTS: [(&str, &str); 2] =
    [("Warp Stall Sampling (All Samples)", "samples"), ("Instructions Executed", "executed")];

/// With `both`, each line is followed by its instructions.
pub fn write(trace: &Trace, options: &Options, both: bool, out: &mut dyn Write) -> Result<()> {
    for kernel in trace.kernels.values() {
        let source = KernelSource::new(trace, kernel, &options.choices.source_folders)?;
        source
            .problems
            .iter()
            .for_each(|problem| crate::text::warn(&format!("{}: {problem}", kernel.label)));
        let stalls = source.total.stalls.keys().map(|reason| format!("stall_{reason}"));
        let named = COUNTS.into_iter().map(|(title, name)| (title.to_owned(), name.to_owned()));
        let counted = Vec::from_iter(named.chain(stalls.map(|name| (name.clone(), name))));
        let row = |first: &[&str], counts: &Counts| -> Vec<String> {
            let figures = counted
                .iter()
                .map(|it| counts.get(&it.1).map_or(MISSING.into(), |it| it.to_string()));
            first.iter().map(|&it| it.into()).chain(figures).collect()
        };
        let opening = |file: &str, first: &[&str]| {
            let heading =
                first.iter().map(|&it| it.into()).chain(counted.iter().map(|it| it.0.clone()));
            vec![
                vec!["File Path".into(), file.into()],
                vec!["Function Name".into(), source.kernel.clone()],
                heading.collect(),
            ]
        };
        let code = |before: &[&str], keep: &dyn Fn(Option<&str>, Option<i64>) -> bool| {
            let kept = source.instructions.iter().filter(|it| keep(it.file.as_deref(), it.line));
            Vec::from_iter(kept.map(|it| {
                let own =
                    [&*format!("{:#x}", it.offset), it.disassembly.as_deref().unwrap_or_default()];
                row(&[before, &own].concat(), &it.counts)
            }))
        };
        let files = BTreeSet::from_iter(source.lines.iter().map(|line| line.file.as_str()));
        if !source.instructions.is_empty() && (options.choices.sass || files.is_empty()) {
            write_csv(out, opening(files.first().unwrap_or(&""), &["Address", "Source"]))?;
            write_csv(out, code(&[], &|_, _| true))?;
            continue;
        }
        let width = if both { 4 } else { 2 };
        for file in files {
            write_csv(out, opening(file, &["Line No", "Source", "Address", "Source"][..width]))?;
            for line in source.lines.iter().filter(|line| line.file == file) {
                let first =
                    [&line.line.to_string(), line.text.as_deref().unwrap_or_default(), "", ""];
                write_csv(out, [row(&first[..width], &line.counts)])?;
                write_csv(
                    out,
                    code(&["", ""], &|own, number| {
                        both && (own, number) == (Some(file), Some(line.line))
                    }),
                )?;
            }
        }
    }
    Ok(())
}

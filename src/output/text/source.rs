//! The source view as text.

use super::notices;
use crate::document::{Counts, Document, Instruction, Line, Subject, file_name};
use crate::numbers::{MISSING, quantity, rounded};
use crate::output::table::{Printer, Tone};
use anyhow::Result;

/// The columns that a kernel gets if it has such counts. Sectors and wavefronts come with how many
/// times the ideal they are.
const EXTRA: [(&str, &str); 5] = [
    ("Waited for", "caused"),
    ("Threads", "threads"),
    ("Global sectors (of ideal)", "global_sectors"),
    ("Shared wavefronts (of ideal)", "shared_wavefronts"),
    ("Local sectors", "local_sectors"),
];

pub fn write(document: &Document, printer: &mut Printer) -> Result<()> {
    for source in document.sources()? {
        let source = source?;
        printer.blank()?;
        printer.paragraph(Tone::Strong, 0, &source.label)?;
        source
            .problems
            .iter()
            .try_for_each(|problem| printer.paragraph(Tone::Warning, 2, problem))?;
        for total in document.kernels()?.iter().filter(|total| total.kernel.id == source.id) {
            let values = total.values(document.trace);
            notices::findings(&document.findings_of(Subject::Kernel(total), &values), printer)?;
        }
        if source.functions.is_empty() {
            continue;
        }
        let count =
            |count: Option<i64>| count.map_or(MISSING.into(), |count| rounded(count as f64));
        let share = |counts: &Counts| match (counts.samples, source.total.samples) {
            (Some(own), Some(all @ 1..)) => quantity(100.0 * own as f64 / all as f64, "%"),
            _ => MISSING.into(),
        };
        let extra: Vec<_> =
            EXTRA.into_iter().filter(|it| source.total.get(it.1) > Some(0)).collect();
        let figures = |counts: &Counts| {
            let cell = |&(_, name): &(&str, &str)| match (
                name,
                counts.get(name),
                counts.get(&format!("{name}_ideal")),
            ) {
                (_, None | Some(0), _) => String::new(),
                ("caused", samples, _) => share(&Counts { samples, ..Counts::default() }),
                ("threads", Some(all), _) => {
                    format!("{:.1}", all as f64 / counts.executed.unwrap_or(1) as f64)
                }
                (_, Some(own), Some(ideal @ 1..)) => {
                    format!("{} ({:.1}x)", count(Some(own)), own as f64 / ideal as f64)
                }
                (_, own, _) => count(own),
            };
            let stall = counts.leading_stall().unwrap_or_default().into();
            [share(counts), count(counts.executed)]
                .into_iter()
                .chain(extra.iter().map(cell))
                .chain([stall])
                .collect::<Vec<_>>()
        };
        let heading = |first: [&'static str; 3], last: &[&'static str]| -> Vec<&str> {
            let middle = extra.iter().map(|it| it.0).chain(["Leading stall"]);
            first.into_iter().chain(middle).chain(last.iter().copied()).collect()
        };
        let aligned = "r".repeat(2 + extra.len());
        let (total, launches) =
            (&source.total, source.sampled_launches.max(source.counted_launches));
        let text = format!(
            "Launches: {launches}. Stall samples: {}. Warp instructions: {}.",
            count(total.samples),
            count(total.executed)
        );
        printer.paragraph(Tone::Faint, 2, &text)?;
        let functions = source.functions.iter().map(|it| {
            vec![
                it.name.clone(),
                share(&it.own),
                count(it.own.executed),
                share(&it.inclusive),
                count(it.inclusive.executed),
            ]
        });
        printer.table(
            2,
            "Lrrrr",
            &["Function", "Samples", "Instructions", "With callees", "Instructions"],
            &functions.collect::<Vec<_>>(),
        )?;
        printer.blank()?;
        if document.choices.sass {
            let row = |it: &Instruction| {
                let place = it
                    .file
                    .as_deref()
                    .zip(it.line)
                    .map(|(file, line)| format!("{}:{line}", file_name(file)));
                let function = if it.function.is_empty() { &source.kernel } else { &it.function };
                let rest = [
                    place.unwrap_or_default(),
                    function.clone(),
                    it.disassembly.clone().unwrap_or_default(),
                ];
                [format!("{:04x}", it.offset)]
                    .into_iter()
                    .chain(figures(&it.counts))
                    .chain(rest)
                    .collect()
            };
            let heading =
                heading(["Offset", "Samples", "Executed"], &["Line", "Function", "Instruction"]);
            printer.table(
                2,
                &format!("r{aligned}lLLL"),
                &heading,
                &source.instructions.iter().map(row).collect::<Vec<_>>(),
            )?;
            if source.instructions.iter().all(|it| it.disassembly.is_none()) {
                printer.paragraph(
                    Tone::Faint,
                    2,
                    "There is no disassembly, because nvdisasm was not on the PATH when this was \
                     collected.",
                )?;
            }
        } else if !source.lines.is_empty() {
            let row = |it: &Line| {
                [format!("{}:{}", file_name(&it.file), it.line)]
                    .into_iter()
                    .chain(figures(&it.counts))
                    .chain(it.text.clone())
                    .collect()
            };
            printer.table(
                2,
                &format!("L{aligned}lL"),
                &heading(["Line", "Samples", "Instructions"], &["Source"]),
                &source.lines.iter().map(row).collect::<Vec<_>>(),
            )?;
        }
    }
    Ok(())
}

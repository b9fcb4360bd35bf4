//! The sections and findings of one launch or kernel.

use super::notices;
use crate::catalog::layout::{REQUESTED, Row};
use crate::document::{Document, Subject};
use crate::numbers::{self, MISSING, dimensions, quantity};
use crate::output::options::{Options, Page};
use crate::output::table::{Printer, Tone};
use crate::plan::pass_list;
use crate::trace::groups::Group;
use crate::trace::values::{Reading, Values};
use crate::trace::{Launch, Trace};
use anyhow::Result;

/// With more launches than this, text shows each kernel instead, unless told otherwise.
const MOST_LAUNCHES_SHOWN: u64 = 100;

pub fn are_per_kernel(document: &Document, options: &Options) -> bool {
    document.trace.pools_launches()
        || options.per_kernel.unwrap_or(document.run.launches > MOST_LAUNCHES_SHOWN)
}

pub fn of_each_launch(document: &Document, options: &Options, printer: &mut Printer) -> Result<()> {
    document.trace.each_launch(|launch| {
        let Launch { id, facts, process, .. } = &launch;
        printer.blank()?;
        printer.paragraph(
            Tone::Strong,
            0,
            &format!("[{id}] {}", document.name_of(&launch.kernel)),
        )?;
        let size = match launch.is_range() {
            true if document.function.is_some() => "the sum of its kernels".into(),
            true => "measured as a whole, with any time that the GPU waits for the host".into(),
            false => {
                format!(
                    "grid {}, block {}",
                    dimensions(facts.shape.grid),
                    dimensions(facts.shape.block)
                )
            }
        };
        let (pid, device, stream) = (process.pid, facts.shape.device, facts.stream);
        let line = format!("{size}, process {pid}, device {device}, stream {stream}");
        printer.paragraph(Tone::Faint, 2, &line)?;
        write(document, options, Subject::Launch(&launch), printer)
    })
}

fn cautions(subject: Subject) -> Vec<String> {
    let launch = match subject {
        Subject::Launch(launch) => launch,
        Subject::Kernel(total) => return total.cautions().into_iter().cloned().collect(),
    };
    let varying = launch.disagreement().map(|(low, high)| {
        let [low, high] = [low, high].map(|time| quantity(time, "ns"));
        format!("its passes took from {low} to {high}, so they may have done different work")
    });
    launch.cautions.iter().cloned().chain(varying).collect()
}

pub fn write(
    document: &Document,
    options: &Options,
    subject: Subject,
    printer: &mut Printer,
) -> Result<()> {
    let (trace, values) = (document.trace, subject.values(document.trace));
    for caution in cautions(subject) {
        printer.paragraph(Tone::Warning, 2, &format!("Caution: {caution}."))?;
    }
    let group = match subject {
        Subject::Kernel(total) if total.sum.is_none() => total.group.as_ref(),
        _ => None,
    };
    for section in &trace.layout.sections {
        let own =
            Vec::from_iter(section.rows.iter().filter(|row| subject.has_row(trace, &row.key)));
        if own.is_empty() && !section.rows.is_empty() {
            continue;
        }
        printer.line(Tone::Strong, &format!("  {}", section.title))?;
        let by_key = options.page == Page::Raw || section.id == REQUESTED;
        rows(trace, options, (&values, group), &own, by_key, printer)?;
    }
    notices::findings(&document.findings_of(subject, &values), printer)
}

fn rows(
    trace: &Trace,
    options: &Options,
    (values, group): (&Values, Option<&Group>),
    rows: &[&Row],
    by_key: bool,
    printer: &mut Printer,
) -> Result<()> {
    let mut reasons: Vec<String> = Vec::new();
    let mut cells = |row: &Row| {
        let (value, unit) = (values.get(&row.key), trace.unit(&row.key));
        let mut remark = Vec::new();
        let (text, shown_unit) = match &value.reading {
            Reading::Number(number) if options.base_units => {
                (numbers::rounded(*number), unit.into())
            }
            Reading::Number(number) => numbers::scaled(*number, unit),
            Reading::Text(text) => (text.clone(), String::new()),
            // A long reason usually holds for many rows, and is given once below them.
            Reading::Missing(reason) if reason.len() > 24 => {
                let known = reasons.iter().position(|known| known == reason);
                reasons.extend(known.is_none().then(|| reason.clone()));
                remark.push(format!("[{}]", known.map_or(reasons.len(), |index| index + 1)));
                (MISSING.into(), String::new())
            }
            Reading::Missing(reason) => {
                remark.push(reason.clone());
                (MISSING.into(), String::new())
            }
        };
        let estimate = (value.estimate || trace.pools_launches() && value.samples.is_some())
            && value.is_present();
        remark.extend(
            value.number().filter(|_| unit == "%").map(|percent| printer.style.bar(percent)),
        );
        remark.extend(
            value
                .deviation
                .filter(|&it| it > 0.0)
                .map(|deviation| format!("sd {}", numbers::quantity(deviation, unit))),
        );
        remark.extend(value.samples.filter(|_| estimate).map(|samples| format!("n={samples}")));
        remark.extend(group.and_then(|group| {
            Some(format!("{} of {} launches", trace.part_of(group, &value)?, group.count))
        }));
        remark.extend(
            value.doubtful.then(|| format!("passes {} disagree", pass_list(&value.passes))),
        );
        remark.extend(
            value
                .shared
                .filter(|&it| it >= 0.005)
                .map(|shared| format!("{:.0}% from shared samples", 100.0 * shared)),
        );
        remark.retain(|part| !part.is_empty());
        vec![
            if by_key { &row.key } else { &row.label }.clone(),
            if estimate { format!("~{text}") } else { text },
            shown_unit,
            remark.join("  "),
        ]
    };
    let table: Vec<_> = rows.iter().copied().map(&mut cells).collect();
    printer.table(4, "LRll", &[], &table)?;
    for (reason, number) in reasons.iter().zip(1..) {
        printer.paragraph(Tone::Faint, 4, &format!("[{number}] {reason}"))?;
    }
    Ok(())
}

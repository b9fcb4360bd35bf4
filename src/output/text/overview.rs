//! The one screen of `gpucount overview`.

use crate::document::attribution::whole;
use crate::document::entries::{COMPUTE, LIMIT, MEMORY};
use crate::document::overview::{self, Division};
use crate::document::{Document, KernelTotal, Program, Sum, phases, sampling, shapes};
use crate::numbers::{duration, percent, rounded};
use crate::output::table::{Printer, Style, Tone};
use crate::text::clip;
use crate::trace::Axis;
use crate::trace::values::{Reading, Values};
use anyhow::Result;

const SCREEN: (usize, usize) = (120, 50);
/// How many findings, kernels and rows of each attribution are tried, until the screen fits.
const SIZES: [(usize, usize, usize); 7] =
    [(3, 10, 6), (3, 8, 5), (3, 7, 4), (3, 6, 3), (2, 6, 3), (2, 5, 2), (1, 3, 1)];

/// Findings that only get their title.
const MOST_HEADLINES: usize = 3;

struct Screen<'a> {
    document: &'a Document<'a>,
    program: &'a Program<'a>,
    /// Those with steady launches.
    kernels: Vec<(&'a KernelTotal, &'a Sum)>,
    divisions: Vec<Division>,
    /// The lines above the findings.
    opening: Vec<(Tone, String)>,
    commands: Vec<String>,
}

pub fn write(document: &Document, program: &Program, printer: &mut Printer) -> Result<()> {
    let mut opening = vec![(Tone::Strong, clip(&document.run.command_line(), SCREEN.0))];
    opening.extend(document.method_sentences()?.into_iter().map(|text| (Tone::Faint, text)));
    let phases = phases::shown(program).map(|(number, phase)| phases::sentence(number, phase));
    opening.extend(
        phases
            .chain(phases::parts_sentence(program))
            .chain(shapes::utilisation_sentence(program))
            .chain(phases::scope(program))
            .map(|text| (Tone::Plain, text)),
    );
    opening.extend(document.run.notes.iter().map(|text| (Tone::Warning, text.clone())));
    let steady = document.kernels()?.iter().filter(|total| total.steady.count > 0);
    let screen = Screen {
        document,
        program,
        kernels: steady.filter_map(|total| Some((total, total.sum.as_ref()?))).collect(),
        divisions: overview::divisions(program),
        opening,
        commands: document.next_commands(program)?,
    };
    let style = Style {
        width: Some(printer.style.width.map_or(SCREEN.0, |width| width.min(SCREEN.0))),
        ..printer.style
    };
    let mut text = Vec::new();
    for size in SIZES {
        text.clear();
        screen.write(size, &mut Printer { out: &mut text, style })?;
        // A few lines are left for what the program itself prints last.
        if text.iter().filter(|&&byte| byte == b'\n').count() <= SCREEN.1 - 2 {
            break;
        }
    }
    Ok(printer.out.write_all(&text)?)
}

impl Screen<'_> {
    /// The cells that every table starts with.
    fn figures(&self, sum: &Sum, values: &Values) -> Vec<String> {
        let (amount, trace) = (sum.steady, self.program.trace);
        let share = percent(amount.time, self.program.total.steady.time);
        let [dram, tensor] = sampling::BUSY.map(|(_, key)| sampling::cell(trace, values, key));
        let steps = self.program.steps().unwrap_or(1) as f64;
        let count = amount.count as f64 / steps;
        let count =
            rounded(if count < 9.5 { (10.0 * count).round() / 10.0 } else { count.round() });
        vec![share, duration(amount.time / steps), count, dram, tensor]
    }

    fn table(
        &self,
        printer: &mut Printer,
        columns: &str,
        heading: &[&str],
        rows: Vec<Vec<String>>,
    ) -> Result<()> {
        let time = if self.program.steps().is_some() { "Each step" } else { "     Time" };
        // Tables that follow each other line up.
        let heading: Vec<&str> = [" Share", time, "Launches", " DRAM", "Tensor"]
            .iter()
            .chain(heading)
            .copied()
            .collect();
        printer.blank()?;
        Ok(printer.table(0, &format!("rrrrr{columns}"), &heading, &rows)?)
    }

    fn write(
        &self,
        (findings, kernels, rows): (usize, usize, usize),
        printer: &mut Printer,
    ) -> Result<()> {
        let (document, trace) = (self.document, self.document.trace);
        self.opening.iter().try_for_each(|(tone, text)| printer.paragraph(*tone, 0, text))?;
        if !document.ranks.is_empty() {
            printer.blank()?;
            crate::output::ranks::steps(&document.ranks, printer)?;
        }
        if !document.findings.is_empty() {
            printer.blank()?;
        }
        for (finding, rank) in document.findings.iter().take(findings).zip(1..) {
            printer.paragraph(
                Tone::Warning,
                0,
                &format!("{rank}. {}", finding.short_headline()),
            )?;
            printer.paragraph(Tone::Plain, 3, &finding.paragraph())?;
            finding
                .command
                .iter()
                .try_for_each(|it| printer.line(Tone::Strong, &format!("   {it}")))?;
        }
        let rest = document.findings.iter().zip(1..).skip(findings);
        for (finding, rank) in rest.take(MOST_HEADLINES) {
            printer.paragraph(Tone::Plain, 0, &format!("{rank}. {}", finding.headline()))?;
        }
        if document.findings.len() > findings {
            printer.line(Tone::Faint, "   --brief and the HTML report explain more of these.")?;
        }
        if let Some(text) = &document.conclusion.sentence {
            printer.paragraph(Tone::Plain, 0, text)?;
        }
        let kernel = |&(total, sum): &(&KernelTotal, &Sum)| {
            let values = total.values(trace);
            let mut row = self.figures(sum, &values);
            row.extend([COMPUTE, MEMORY, LIMIT].map(|key| match values.get(key).reading {
                Reading::Text(text) => text,
                _ => sampling::cell(trace, &values, key),
            }));
            row.push(document.name_of(&total.kernel));
            row
        };
        let shown = Vec::from_iter(self.kernels.iter().take(kernels).map(kernel));
        let title = format!("Kernel ({} of {})", shown.len(), self.kernels.len());
        self.table(printer, "rrlL", &["Compute", "Memory", "Limit", &title], shown)?;
        for Division { axis, title, parts } in &self.divisions {
            let row = |(name, sum): &(String, Sum)| {
                [self.figures(sum, &sum.totals(trace)), vec![name.clone()]].concat()
            };
            let attributed: f64 = parts.iter().map(|(_, sum)| sum.steady.time).sum();
            let title = match 100.0 * (1.0 - attributed / self.program.total.steady.time) {
                rest @ 0.5.. if *axis != Axis::Range => {
                    format!("{title} ({rest:.0}% is unattributed)")
                }
                _ => (*title).into(),
            };
            self.table(printer, "L", &[&title], parts.iter().take(rows).map(row).collect())?;
        }
        printer.blank()?;
        let legend = format!(
            "Shares are of {}. ~ is an estimate, in percent of the peak. To go deeper:",
            whole(self.program)
        );
        printer.paragraph(Tone::Faint, 0, &legend)?;
        Ok(self
            .commands
            .iter()
            .try_for_each(|it| printer.line(Tone::Strong, &format!("  {it}")))?)
    }
}

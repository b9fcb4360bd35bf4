//! The one screen of `gpucount overview`.

use super::advice::{self, Advice};
use super::attribution::{self, whole};
use super::numbers::{quantity, rounded};
use super::table::{Printer, Style, Tone};
use super::{Options, remarks, sampled, shell_line};
use crate::analysis::Program;
use crate::analysis::attribution::called_operator;
use crate::analysis::findings::{DRAM_BUSY, TENSOR_BUSY};
use crate::analysis::kernels::KernelTotal;
use crate::analysis::tally::Sum;
use crate::report::sites::Axis;
use crate::report::values::{Reading, Values};
use crate::text::clip;
use anyhow::Result;

const SCREEN: (usize, usize) = (120, 50);
/// How many findings, kernels and rows of each attribution are tried, until the screen fits.
const SIZES: [(usize, usize, usize); 7] =
    [(3, 10, 6), (3, 8, 5), (3, 7, 4), (3, 6, 3), (2, 6, 3), (2, 5, 2), (1, 3, 1)];
const THROUGHPUTS: [&str; 3] = [super::text::COMPUTE, super::text::MEMORY, "limiting_unit"];

struct Screen<'a> {
    program: &'a Program<'a>,
    options: &'a Options,
    kernels: &'a [KernelTotal],
    findings: Vec<Advice>,
    parts: Vec<(&'static str, Vec<(String, Sum)>)>,
    /// The lines above the findings.
    opening: Vec<(Tone, String)>,
}

pub fn write(
    program: &Program,
    kernels: &[KernelTotal],
    options: &Options,
    printer: &mut Printer,
) -> Result<()> {
    let (view, report) = (program.view, program.view.report);
    let lines = program.divide(|_| true, |site| site.along(Axis::Line).next_back());
    let ranges =
        program.list(Axis::Range).into_iter().filter(|node| node.inclusive.steady.count > 0);
    let mut parts = vec![
        ("Operator", program.divide(|_| true, called_operator)),
        ("Module, without its children", program.module_families(|_| true)),
        (
            "Line",
            lines.into_iter().map(|(line, sum)| (attribution::short_line(&line), sum)).collect(),
        ),
        ("NVTX range", ranges.map(|node| (node.name, node.inclusive)).collect()),
    ];
    parts.retain(|part| !part.1.is_empty());
    let time = |replayed: bool| {
        kernels
            .iter()
            .filter(|it| it.is_replayed || !replayed)
            .fold(0.0, |sum, it| sum + it.sum.steady.time)
    };
    let share = quantity(100.0 * time(true) / time(false).max(1.0), "%");
    let (replayed, cause) = match report.measured_count()? {
        0 => (String::new(), "Setting the sampler up"),
        _ => (format!(" and {share} is in replayed kernels"), "Replays and set-up"),
    };
    let mut opening = vec![
        (Tone::Strong, clip(&shell_line(report.info.command.iter().map(String::as_str)), SCREEN.0)),
        (
            Tone::Faint,
            format!(
                "{}. Of the kernels' time, {} was sampled{replayed}.",
                super::text::gpus(view),
                quantity(sampled::coverage(view)?.covered, "%")
            ),
        ),
    ];
    let held: i64 = report.disturbances()?.iter().map(|(start, end)| end - start).sum();
    if held > 0 {
        let held = quantity(held as f64, "ns");
        let text = format!(
            "{cause} held the program up for {held}, so any timing that it prints is too slow."
        );
        opening.push((Tone::Faint, text));
    }
    opening.extend(super::phases::sentences(program).into_iter().map(|text| (Tone::Plain, text)));
    opening.extend(remarks(report)?.into_iter().map(|text| (Tone::Warning, text)));
    let screen = Screen {
        program,
        options,
        kernels,
        findings: advice::findings(program, options),
        parts,
        opening,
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
        let (amount, view) = (sum.steady, self.program.view);
        let share = quantity(100.0 * amount.time / self.program.total.steady.time.max(1.0), "%");
        let [dram, tensor] = [DRAM_BUSY, TENSOR_BUSY].map(|key| sampled::cell(view, values, key));
        let steps = self.program.steps().unwrap_or(1) as f64;
        let count = rounded((10.0 * amount.count as f64 / steps).round() / 10.0);
        vec![share, quantity((amount.time / steps).round(), "ns"), count, dram, tensor]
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
        let view = self.program.view;
        self.opening.iter().try_for_each(|(tone, text)| printer.paragraph(*tone, 0, text))?;
        if !self.findings.is_empty() {
            printer.blank()?;
        }
        for (finding, rank) in self.findings.iter().take(findings).zip(1..) {
            printer.paragraph(
                Tone::Warning,
                0,
                &format!(
                    "{rank}. {}: up to {}",
                    finding.title,
                    super::findings::times_faster(finding.gain)
                ),
            )?;
            printer.paragraph(
                Tone::Plain,
                3,
                &format!("{} {}", finding.evidence, finding.advice),
            )?;
        }
        let kernel = |it: &KernelTotal| {
            let values = it.values(view);
            let throughputs = THROUGHPUTS.map(|key| match values.get(key).reading {
                Reading::Text(text) => text,
                _ => sampled::cell(view, &values, key),
            });
            self.figures(&it.sum, &values)
                .into_iter()
                .chain(throughputs)
                .chain([self.options.name_of(&it.kernel)])
                .collect()
        };
        let steady = self.kernels.iter().filter(|it| it.sum.steady.count > 0);
        let title = format!(
            "Kernel ({} of {})",
            kernels.min(steady.clone().count()),
            steady.clone().count()
        );
        self.table(
            printer,
            "rrlL",
            &["Compute", "Memory", "Limit", &title],
            steady.take(kernels).map(kernel).collect(),
        )?;
        for (title, sums) in &self.parts {
            let row = |(name, sum): &(String, Sum)| {
                [self.figures(sum, &sum.totals(view)), vec![name.clone()]].concat()
            };
            let unattributed = 100.0
                * (1.0
                    - sums.iter().map(|it| it.1.steady.time).sum::<f64>()
                        / self.program.total.steady.time);
            let rest = if unattributed >= 0.5 && *title != "NVTX range" {
                format!(" ({unattributed:.0}% is unattributed)")
            } else {
                String::new()
            };
            self.table(
                printer,
                "L",
                &[&format!("{title}{rest}")],
                sums.iter().take(rows).map(row).collect(),
            )?;
        }
        printer.blank()?;
        let legend = format!(
            "Shares are of {}. ~ is an estimate, in percent of the peak. To go deeper:",
            whole(self.program)
        );
        printer.paragraph(Tone::Faint, 0, &legend)?;
        deeper(self.program, self.kernels, self.options)
            .iter()
            .try_for_each(|command| Ok(printer.line(Tone::Strong, &format!("  {command}"))?))
    }
}

/// The commands that answer the next questions.
pub fn deeper(program: &Program, kernels: &[KernelTotal], options: &Options) -> Vec<String> {
    let info = &program.view.report.info;
    let names: Vec<&str> = kernels.iter().map(|it| it.kernel.mangled.as_str()).collect();
    let axis = [Axis::Module, Axis::Operator, Axis::Line, Axis::Range]
        .into_iter()
        .find(|&axis| !program.list(axis).is_empty());
    let view = axis.map_or(["--print-summary", "per-kernel"], |axis| ["--group-by", axis.name()]);
    let more = match options.path.as_ref().map(|path| path.to_string_lossy()) {
        Some(path) => vec![
            shell_line(["gpucount", "report", &path].into_iter().chain(view)),
            shell_line([
                "gpucount",
                "report",
                &path,
                "--format",
                "html",
                "--log-file",
                "overview.html",
            ]),
        ],
        None => {
            let stack = axis.is_none_or(|axis| axis == Axis::Range).then_some("--call-stack");
            vec![super::timing::command(
                info,
                ["overview", "-o", "run"].into_iter().chain(stack).chain(if stack.is_some() {
                    ["--group-by", "line"]
                } else {
                    view
                }),
            )]
        }
    };
    super::timing::next_command(info, &names).into_iter().chain(more).collect()
}

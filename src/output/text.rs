//! A report of counters as text.

use super::numbers::{self, MISSING};
use super::table::{Printer, Tone};
use super::{
    Options, Page, cache_policy, dimensions, findings::findings, finishing_command, remarks,
    shell_line,
};
use crate::analysis::Program;
use crate::catalog::layout::{REQUESTED, Row};
use crate::plan::{DURATION, pass_list};
use crate::report::summary::Group;
use crate::report::values::{Reading, Values};
use crate::report::view::{Kernel, Launch, View};
use crate::report::{Status, timing};
use anyhow::Result;
use std::io::Write;

/// With more launches than this, text shows each kernel instead, unless told otherwise.
const MOST_LAUNCHES_SHOWN: u64 = 100;
const KERNELS_ON_A_SCREEN: usize = 15;
pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// The columns of the summary, where the report has them.
const HEADLINES: [(&str, &str); 4] = [
    ("Compute", COMPUTE),
    ("Memory", MEMORY),
    ("Limited by", "limiting_unit"),
    ("Occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active"),
];

struct Text<'a> {
    view: &'a View<'a>,
    options: &'a Options,
    printer: Printer<'a>,
}

pub fn write<'a>(
    view: &'a View,
    program: Option<&Program>,
    options: &'a Options,
    out: &'a mut dyn Write,
) -> Result<()> {
    let mut text = Text { view, options, printer: Printer { out, style: options.style } };
    let many = view.report.launch_count()? > MOST_LAUNCHES_SHOWN;
    if let Some(program) = program {
        return text.sampled(program, many);
    }
    text.heading()?;
    options.background.common.iter().try_for_each(|finding| finding.write(&mut text.printer))?;
    if options.page == Page::Source {
        super::source::write(view, options, &mut text.printer)?;
    } else if view.pools_launches() || options.per_kernel.unwrap_or(many) {
        text.summary()?;
    } else {
        view.each_launch(|launch| text.launch(&launch))?;
    }
    text.passes()
}

pub(super) fn gpus(view: &View) -> String {
    let names: std::collections::BTreeSet<&str> =
        view.devices.values().map(|device| device.name.as_str()).collect();
    Vec::from_iter(names).join(", ")
}

impl Text<'_> {
    fn heading(&mut self) -> Result<()> {
        let report = self.view.report;
        let info = &report.info;
        self.printer.paragraph(
            Tone::Strong,
            0,
            &shell_line(info.command.iter().map(String::as_str)),
        )?;
        let (mode, cache) = (info.mode.unwrap_or_default().name(), cache_policy(report));
        let line = format!(
            "{} ({}), CUPTI {}. Replay: {mode}. Cache: {cache}. Clocks: left alone.",
            gpus(self.view),
            super::chip(report),
            info.library
        );
        self.printer.paragraph(Tone::Faint, 0, &line)?;
        if self.view.pools_launches() {
            self.printer.paragraph(
                Tone::Faint,
                0,
                "Values marked ~ are estimates from samples of a kernel's launches.",
            )?;
        }
        if info.samples() {
            let text = format!(
                "{} Values marked ~ are estimates.",
                super::sampled::coverage_sentence(self.view)?
            );
            self.printer.paragraph(Tone::Faint, 0, &text)?;
        }
        Ok(())
    }

    fn sampled(&mut self, program: &Program, many: bool) -> Result<()> {
        let (view, options, kernels) = (self.view, self.options, program.kernels()?);
        let is_overview = program.idle.is_some();
        if is_overview && options.per_kernel.is_none() {
            return super::overview::write(program, &kernels, options, &mut self.printer);
        }
        self.heading()?;
        let per_kernel = options.per_kernel.unwrap_or(many);
        if !per_kernel {
            view.each_launch(|launch| self.launch(&launch))?;
        }
        super::sampled::summary(program, &kernels, options, &mut self.printer)?;
        // The table has no room for what was asked for beyond the usual.
        let is_usual =
            view.report.layout.sections.iter().all(|it| it.id == crate::catalog::SAMPLED_SECTION);
        for it in
            kernels.iter().filter(|_| per_kernel && (!is_usual || options.per_kernel.is_some()))
        {
            self.printer.blank()?;
            let title = format!(
                "{}, mean of {} launches",
                options.name_of(&it.kernel),
                numbers::rounded(it.sum.all.count as f64)
            );
            self.printer.paragraph(Tone::Strong, 0, &title)?;
            self.body(
                (&it.kernel, &it.values(view)),
                None,
                None,
                it.replayed.iter().flat_map(|group| &group.cautions),
            )?;
        }
        remarks(view.report)?
            .iter()
            .try_for_each(|remark| Ok(self.printer.paragraph(Tone::Warning, 0, remark)?))
    }

    fn launch(&mut self, launch: &Launch) -> Result<()> {
        let (shape, facts) = (launch.facts.shape, launch.facts);
        self.printer.blank()?;
        self.printer.paragraph(
            Tone::Strong,
            0,
            &format!("[{}] {}", launch.id, self.options.name_of(&launch.kernel)),
        )?;
        let (grid, block, pid) =
            (dimensions(shape.grid), dimensions(shape.block), launch.process.pid);
        let size = match launch.is_range() {
            true => "measured as a whole, which adds about 6 us".into(),
            false => format!("grid {grid}, block {block}"),
        };
        let line =
            format!("{size}, process {pid}, device {}, stream {}", shape.device, facts.stream);
        self.printer.paragraph(Tone::Faint, 2, &line)?;
        let varying = launch.disagreement().map(|(low, high)| {
            format!(
                "its passes took from {} to {}, so they may have done different work",
                numbers::quantity(low, "ns"),
                numbers::quantity(high, "ns")
            )
        });
        self.body(
            (&launch.kernel, &self.view.values(launch)),
            Some(launch),
            None,
            launch.cautions.iter().chain(&varying),
        )
    }

    fn body<'c>(
        &mut self,
        (kernel, values): (&Kernel, &Values),
        launch: Option<&Launch>,
        group: Option<&Group>,
        cautions: impl Iterator<Item = &'c String>,
    ) -> Result<()> {
        for caution in cautions {
            self.printer.paragraph(Tone::Warning, 2, &format!("Caution: {caution}."))?;
        }
        let layout = &self.view.report.layout;
        for section in &layout.sections {
            let rows: Vec<&Row> = section
                .rows
                .iter()
                .filter(|row| launch.is_none_or(|it| self.view.applies(it, &row.key)))
                .collect();
            if rows.is_empty() && !section.rows.is_empty() {
                continue;
            }
            self.printer.line(Tone::Strong, &format!("  {}", section.title))?;
            self.rows(
                values,
                group,
                &rows,
                self.options.page == Page::Raw || section.id == REQUESTED,
            )?;
        }
        let findings = findings(self.view, kernel, values, self.options);
        findings.iter().try_for_each(|finding| finding.write(&mut self.printer))?;
        Ok(())
    }

    fn rows(
        &mut self,
        values: &Values,
        group: Option<&Group>,
        rows: &[&Row],
        by_key: bool,
    ) -> Result<()> {
        let mut reasons: Vec<String> = Vec::new();
        let mut cells = |row: &Row| {
            let (value, unit) = (values.get(&row.key), self.view.unit(&row.key));
            let mut remark = Vec::new();
            let (text, shown_unit) = match &value.reading {
                Reading::Number(number) if self.options.base_units => {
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
            let estimate = (value.estimate
                || self.view.pools_launches() && value.samples.is_some())
                && value.is_present();
            remark.extend(
                value
                    .number()
                    .filter(|_| unit == "%")
                    .map(|percent| self.printer.style.bar(percent)),
            );
            remark.extend(
                value
                    .deviation
                    .filter(|&it| it > 0.0)
                    .map(|deviation| format!("sd {}", numbers::quantity(deviation, unit))),
            );
            remark.extend(value.samples.filter(|_| estimate).map(|samples| format!("n={samples}")));
            remark.extend(group.and_then(|group| {
                Some(format!("{} of {} launches", self.view.part_of(group, &value)?, group.count))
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
        self.printer.table(4, "LRll", &[], &table)?;
        for (reason, number) in reasons.iter().zip(1..) {
            self.printer.paragraph(Tone::Faint, 4, &format!("[{number}] {reason}"))?;
        }
        Ok(())
    }

    fn title(&self, group: &Group) -> String {
        let (name, shape) = (self.options.name_of(&group.first.kernel), group.first.facts.shape);
        if self.view.pools_launches() {
            format!("{name} {}x{}", dimensions(shape.grid), dimensions(shape.block))
        } else {
            name
        }
    }

    fn summary(&mut self) -> Result<()> {
        let (view, groups) = (self.view, self.view.groups()?);
        self.top_of_timing_run()?;
        let keys = view.report.layout.keys();
        let headlines: Vec<_> =
            HEADLINES.into_iter().filter(|(_, key)| keys.contains(key)).collect();
        let total: f64 = groups.iter().filter_map(|group| group.time).sum();
        let total_is_estimated = groups.iter().any(|group| group.time_is_estimate);
        let (timed, is_whole) = (super::timed_shares(view.report)?, view.report.info.is_whole());
        let row = |group: &Group| {
            let values = view.group_values(group);
            let time = |estimated: bool, show: &dyn Fn(f64) -> String| {
                let about = if estimated { "~" } else { "" };
                group.time.map_or(MISSING.into(), |time| format!("{about}{}", show(time)))
            };
            let mut row = vec![
                match timed.get(&group.first.kernel.mangled) {
                    Some(&share) => numbers::quantity(share, "%"),
                    None => time(total_is_estimated, &|time| {
                        numbers::quantity(100.0 * time / total, "%")
                    }),
                },
                numbers::rounded(group.count as f64),
                time(group.time_is_estimate, &|time| {
                    numbers::quantity(time / group.count as f64, view.unit(DURATION))
                }),
                crate::text::clip(&self.title(group), 90)
                    + if group.cautions.is_empty() { "" } else { " (!)" },
            ];
            row.extend(
                headlines
                    .iter()
                    .map(|(_, key)| numbers::phrase(&values.get(key).reading, view.unit(key))),
            );
            row.extend(
                findings(view, &group.first.kernel, &values, self.options)
                    .into_iter()
                    .take(1)
                    .map(|finding| finding.headline()),
            );
            row
        };
        let rows: Vec<_> = groups.iter().take(KERNELS_ON_A_SCREEN).map(row).collect();
        let finding = (!view.report.layout.rules.is_empty()).then_some("Finding");
        let heading: Vec<&str> = ["Share", "Launches", "Mean", "Kernel"]
            .into_iter()
            .chain(headlines.iter().map(|it| it.0))
            .chain(finding)
            .collect();
        self.printer.blank()?;
        self.printer.table(0, &format!("rrrL{}L", "r".repeat(headlines.len())), &heading, &rows)?;
        if groups.len() > rows.len() {
            self.printer
                .line(Tone::Faint, &format!("and {} more below", groups.len() - rows.len()))?;
        }
        let is_all = is_whole && view.report.info.selection.count.is_none();
        let shares = match timed.is_empty() {
            false => "Shares are of the whole program's kernel time, in the timing run.".into(),
            true => format!(
                "Shares are of {} launches' durations under measurement{}; `gpucount overview` \
                 gives the program's own.",
                if is_all { "the" } else { "only the selected" },
                if view.report.info.cold_cache { ", with a cold cache" } else { "" }
            ),
        };
        self.printer.paragraph(Tone::Faint, 0, &shares)?;
        if !view.pools_launches() {
            let text = "Counts are means over a kernel's launches, and ratios come from their \
                        sums. --print-summary none shows each launch.";
            self.printer.paragraph(Tone::Faint, 0, text)?;
        }
        for group in &groups {
            self.printer.blank()?;
            self.printer.paragraph(
                Tone::Strong,
                0,
                &format!(
                    "{}, launches: {}",
                    self.title(group),
                    numbers::rounded(group.count as f64)
                ),
            )?;
            self.body(
                (&group.first.kernel, &view.group_values(group)),
                Some(&group.first),
                Some(group),
                group.cautions.iter(),
            )?;
        }
        Ok(())
    }

    /// With `--top`, the shares of the whole program's time, which the rows here are a sample of.
    fn top_of_timing_run(&mut self) -> Result<()> {
        let report = self.view.report;
        let kernels = report.timing(timing::KERNELS)?;
        let chosen =
            kernels.iter().filter(|kernel| report.info.selection.only.contains(&kernel.name));
        if chosen.clone().next().is_some() {
            self.printer.blank()?;
            super::timing::kernel_table(
                &mut self.printer,
                self.options,
                "In the timing run",
                &chosen.cloned().collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }

    /// Where launches share the passes out: how many shapes have not had them all.
    fn kernels_lacking(&self) -> Result<usize> {
        let mut had: std::collections::HashMap<i64, std::collections::HashSet<u32>> =
            Default::default();
        if self.view.pools_launches() {
            self.view.each_launch(|launch| {
                had.entry(launch.shape_id).or_default().extend(
                    launch.passes.iter().filter(|it| it.status == Status::Ok).map(|it| it.pass),
                );
                Ok(())
            })?;
        }
        Ok(had
            .values()
            .filter(|passes| passes.len() < self.view.report.plan.counter_passes().len())
            .count())
    }

    fn passes(&mut self) -> Result<()> {
        let report = self.view.report;
        let passes = report.pass_summaries()?;
        self.printer.blank()?;
        if passes.iter().all(|pass| pass.status == Status::Ok) {
            let noun = if passes.len() == 1 { "pass" } else { "passes" };
            let (lacking, total) = (self.kernels_lacking()?, report.launch_count()?);
            let fewest = passes.iter().map(|pass| pass.launches).min().unwrap_or(total);
            let extent = match lacking {
                _ if report.info.is_incomplete() => "collected for the launches shown".into(),
                0 if fewest < total && !self.view.pools_launches() => {
                    format!("collected for {fewest} of {total} launches")
                }
                0 => "all collected".into(),
                _ => format!(
                    "but {lacking} kernels were launched too seldom to get them all; `gpucount \
                     overview` or --replay-mode sampled covers every kernel"
                ),
            };
            self.printer.paragraph(
                Tone::Faint,
                0,
                &format!("{} {noun}, {extent}.", passes.len()),
            )?;
        } else {
            let (dependents, total) = (report.plan.dependents(), report.launch_count()?);
            let row = |pass: &crate::report::PassSummary| {
                let metrics = dependents
                    .get(pass.index as usize - 1)
                    .map_or("source".into(), |metrics| metrics.len().to_string());
                vec![
                    pass.index.to_string(),
                    pass.status.name().into(),
                    format!("{}/{total}", pass.launches),
                    metrics,
                    pass.reason.clone(),
                ]
            };
            self.printer.table(
                0,
                "rlrrL",
                &["Pass", "Status", "Launches", "Metrics", "Cause"],
                &passes.iter().map(row).collect::<Vec<_>>(),
            )?;
        }
        for remark in remarks(report)? {
            self.printer.paragraph(Tone::Warning, 0, &remark)?;
        }
        if let Some(command) = finishing_command(report, self.options)? {
            self.printer.line(Tone::Plain, "To collect what is missing:")?;
            self.printer.line(Tone::Strong, &format!("  {command}"))?;
        }
        Ok(())
    }
}

//! The summary and the traces of a timing run.

use super::Sheet;
use crate::numbers::dimensions;
use crate::store::spans::Category;
use crate::store::timing::{API, COPIES, KERNELS, Statistics};
use crate::trace::tracks::GpuWork;
use anyhow::Result;
use std::io::Write;

const UNITS: [(&str, f64); 4] = [("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1.0)];

impl Sheet<'_> {
    /// The unit that was asked for, if any. CSV has one for all its times.
    fn time_unit(&self) -> Option<&str> {
        self.asked.get("unit").or(self.is_csv().then_some("us"))
    }

    fn time(&self, time: f64) -> String {
        let suits = |it: &(&str, f64)| self.time_unit().map_or(time >= it.1, |unit| unit == it.0);
        let (unit, size) = UNITS.into_iter().find(suits).unwrap_or(UNITS[3]);
        let digits = if self.time_unit().is_some() {
            size.log10().round() as usize
        } else {
            3 * usize::from(size > 1.0)
        };
        format!("{:.digits$}{}", time / size, if self.is_csv() { "" } else { unit })
    }

    /// A heading, and in CSV the row of units, in which `t` stands for the unit of time.
    fn opening(&self, columns: &[(&str, &str)]) -> Vec<Vec<String>> {
        let unit = |it: &(&str, &str)| {
            if it.1 == "t" { self.time_unit().unwrap_or_default() } else { it.1 }.to_owned()
        };
        let units = self.is_csv().then(|| columns.iter().map(unit).collect());
        [columns.iter().map(|it| it.0.into()).collect()].into_iter().chain(units).collect()
    }
}

fn copy_name(kind: &str) -> String {
    let letter = |side: &str| side.chars().next().unwrap_or('?').to_ascii_uppercase();
    match kind.split_once(" to ") {
        Some((from, to)) => format!("[CUDA memcpy {}to{}]", letter(from), letter(to)),
        None => format!("[CUDA {kind}]"),
    }
}

fn summary(sheet: &Sheet, [gpu, api]: [bool; 2], out: &mut dyn Write) -> Result<()> {
    let renamed = |category: &str, name: &dyn Fn(&str) -> String| {
        let rows = sheet.trace.report.timing(category)?.into_iter();
        anyhow::Ok(Vec::from_iter(rows.map(|it| Statistics { name: name(&it.name), ..it })))
    };
    let mut work = [renamed(KERNELS, &|it| sheet.name(it))?, renamed(COPIES, &copy_name)?].concat();
    work.sort_by(|a, b| b.total.total_cmp(&a.total));
    let mut rows = sheet.opening(&[
        ("Type", ""),
        ("Time(%)", "%"),
        ("Time", "t"),
        ("Calls", ""),
        ("Avg", "t"),
        ("Min", "t"),
        ("Max", "t"),
        ("Name", ""),
    ]);
    for (title, all, _) in
        [("GPU activities", work, gpu), ("API calls", renamed(API, &|it| it.into())?, api)]
            .iter()
            .filter(|it| it.2)
    {
        let total: f64 = all.iter().map(|it| it.total).sum();
        rows.extend(all.iter().enumerate().map(|(index, it)| {
            let (kind, share) = match (sheet.is_csv(), 100.0 * it.total / total.max(1.0)) {
                (true, share) => ((*title).into(), format!("{share:.6}")),
                (false, share) => (
                    if index == 0 { format!("{title}:") } else { String::new() },
                    format!("{share:.2}%"),
                ),
            };
            let [time, mean, least, most] =
                [it.total, it.mean, it.minimum, it.maximum].map(|it| sheet.time(it));
            vec![kind, share, time, it.count.to_string(), mean, least, most, it.name.clone()]
        }));
    }
    sheet.table(rows, out)
}

fn gpu_trace(sheet: &Sheet, origin: i64, out: &mut dyn Write) -> Result<()> {
    let sizes: &[&str] = match sheet.is_csv() {
        true => &["Grid X", "Grid Y", "Grid Z", "Block X", "Block Y", "Block Z"],
        false => &["Grid Size", "Block Size"],
    };
    let last = [
        ("Registers Per Thread", ""),
        ("Static SMem", "B"),
        ("Dynamic SMem", "B"),
        ("Size", "B"),
        ("Throughput", "GB/s"),
        ("Device", ""),
        ("Context", ""),
        ("Stream", ""),
        ("Name", ""),
    ];
    let columns = [("Start", "t"), ("Duration", "t")]
        .into_iter()
        .chain(sizes.iter().map(|&it| (it, "")))
        .chain(last);
    let mut rows = sheet.opening(&Vec::from_iter(columns));
    let none = |count: usize| vec![String::from(if sheet.is_csv() { "" } else { "-" }); count];
    let with = |number: String, unit: &str| number + if sheet.is_csv() { "" } else { unit };
    sheet.trace.each_gpu_work(false, |lane, work| {
        let (start, duration, middle, context, name) = match work {
            GpuWork::Launch(it, start, duration) => {
                let shape = it.facts.shape;
                let mut cells = match sheet.is_csv() {
                    true => {
                        Vec::from_iter(shape.grid.iter().chain(&shape.block).map(u32::to_string))
                    }
                    false => {
                        [shape.grid, shape.block].map(|it| dimensions(it).replace(',', "")).into()
                    }
                };
                cells.push(shape.registers.to_string());
                cells.extend(
                    [shape.static_shared, shape.dynamic_shared].map(|it| with(it.to_string(), "B")),
                );
                (
                    start,
                    duration.unwrap_or(0),
                    [cells, none(2)].concat(),
                    vec![it.facts.context.to_string()],
                    sheet.name(&it.kernel.mangled),
                )
            }
            GpuWork::Copy(it) => {
                let bytes = it.bytes.unwrap_or(0);
                let rate = format!("{:.6}", bytes as f64 / it.duration.max(1) as f64);
                let cells = vec![with(bytes.to_string(), "B"), with(rate, "GB/s")];
                (
                    it.start,
                    it.duration,
                    [none(sizes.len() + 3), cells].concat(),
                    none(1),
                    copy_name(&it.name),
                )
            }
        };
        let times = [start - origin, duration].map(|it| sheet.time(it as f64)).into();
        rows.push(
            [
                times,
                middle,
                vec![sheet.device(lane.device as u32)],
                context,
                vec![lane.stream.to_string(), name],
            ]
            .concat(),
        );
        Ok(())
    })?;
    sheet.table(rows, out)
}

pub fn write(sheet: &Sheet, out: &mut dyn Write) -> Result<()> {
    let (report, asked) =
        (sheet.trace.report, ["gpu-summary", "api-summary", "gpu-trace", "api-trace"]);
    let (asked, origin) = (asked.map(|it| sheet.asked.has(it)), report.first_moment()?);
    match asked {
        [false, false, false, false] => summary(sheet, [true, true], out)?,
        [false, false, ..] => {}
        [gpu, api, ..] => summary(sheet, [gpu, api], out)?,
    }
    if asked[2] {
        gpu_trace(sheet, origin, out)?;
    }
    if asked[3] {
        let mut rows = sheet.opening(&[("Start", "t"), ("Duration", "t"), ("Name", "")]);
        report.each_span(&[Category::Api], |it| {
            rows.push(vec![
                sheet.time((it.start - origin) as f64),
                sheet.time(it.duration as f64),
                it.name,
            ]);
            Ok(())
        })?;
        sheet.table(rows, out)?;
    }
    if sheet.asked.has("unified") && !sheet.is_csv() {
        let mut printer = crate::output::table::Printer { out, style: Default::default() };
        crate::output::text::timing::unified_memory(sheet.document, &mut printer)?;
    }
    Ok(())
}

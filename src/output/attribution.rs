//! Where GPU time was launched from, as a tree of text and as JSON.

use super::numbers::{self, quantity, rounded};
use super::table::{Printer, Tone};
use super::{Options, remarks, sampled, shell_line};
use crate::analysis::Program;
use crate::analysis::attribution::Node;
use crate::report::events::WorkKind;
use crate::report::sites::{Axis, place};
use crate::report::view::View;
use anyhow::Result;
use serde_json::{Value, json};

/// Text leaves out what has a smaller share of the GPU time than this, and says so.
const SMALLEST: f64 = 0.001;

/// A line with no more of its file's path than tells it apart.
pub fn short_line(label: &str) -> String {
    let Some((file, line, function)) = place(label) else { return label.into() };
    let (package, name) = (
        file.rsplit_once("-packages/").and_then(|it| it.1.split_once('/')),
        file.rsplit('/').next().unwrap_or(file),
    );
    let package = package
        .map(|(package, rest)| format!("{package}/{}", if rest == name { "" } else { "…/" }));
    format!(
        "{}{name}:{line} {}",
        package.unwrap_or_default(),
        if function == "<module>" { "" } else { function }
    )
    .trim_end()
    .into()
}

pub fn name(axis: Axis, label: &str) -> String {
    if axis == Axis::Line { short_line(label) } else { label.into() }
}

/// Whose share a table's shares are.
pub fn whole(program: &Program) -> &'static str {
    if program.view.report.info.is_whole() { "the GPU time" } else { "the selected GPU time" }
}

/// The tree as a table, with no heading.
pub fn table(program: &Program, axis: Axis, printer: &mut Printer) -> Result<()> {
    let (root, view) = (program.tree(axis), program.view);
    let (total, columns) = (root.inclusive.steady.time, sampled::columns(view));
    let unattributed = Node {
        name: "(unattributed)".into(),
        own: root.own.clone(),
        inclusive: root.own.clone(),
        ..Node::default()
    };
    let mut open: Vec<(usize, &Node)> =
        root.children.iter().chain([&unattributed]).rev().map(|node| (0, node)).collect();
    let (mut rows, mut hidden) = (Vec::new(), 0);
    while let Some((depth, node)) = open.pop() {
        let amount = node.inclusive.steady;
        if amount.count == 0 || amount.time < SMALLEST * total {
            hidden += usize::from(amount.count > 0);
            continue;
        }
        let values = node.inclusive.totals(view);
        let mut row = vec![
            quantity(100.0 * amount.time / total, "%"),
            quantity(amount.time.round(), "ns"),
            quantity(node.own.steady.time.round(), "ns"),
            rounded(amount.count as f64),
            "  ".repeat(depth) + &crate::text::clip(&name(axis, &node.name), 70),
        ];
        row.extend(columns.iter().map(|(_, key)| sampled::cell(view, &values, key)));
        rows.push(row);
        open.extend(node.children.iter().rev().map(|child| (depth + 1, child)));
    }
    let heading: Vec<&str> = ["Share", "Inclusive", "Own", "Launches", "Name"]
        .into_iter()
        .chain(columns.iter().map(|it| it.0))
        .collect();
    printer.table(2, &format!("rrrrL{}", "r".repeat(columns.len())), &heading, &rows)?;
    if hidden > 0 {
        printer.line(
            Tone::Faint,
            &format!("  {hidden} more have under 0.1% each; --format json has them all."),
        )?;
    }
    Ok(())
}

pub fn write(program: &Program, axis: Axis, printer: &mut Printer) -> Result<()> {
    let report = program.view.report;
    printer.paragraph(
        Tone::Strong,
        0,
        &shell_line(report.info.command.iter().map(String::as_str)),
    )?;
    remarks(report)?.iter().try_for_each(|remark| printer.paragraph(Tone::Warning, 0, remark))?;
    let part = if program.total.steady == program.total.all { "" } else { " of the steady part" };
    printer.paragraph(
        Tone::Faint,
        0,
        &format!(
            "Shares are of {}{part}, by the {} that launched the work.",
            whole(program),
            axis.name()
        ),
    )?;
    printer.blank()?;
    table(program, axis, printer)
}

fn branch(view: &View, options: &Options, node: &Node) -> Value {
    let mut kernels: std::collections::BTreeMap<String, f64> = Default::default();
    for (&what, time) in &node.work {
        let shape =
            if let WorkKind::Kernel(shape) = what { view.shape(shape.into()) } else { None };
        shape.into_iter().for_each(|(kernel, _)| {
            *kernels.entry(options.name_of(kernel)).or_default() += time.round()
        });
    }
    json!({
        "name": node.name,
        "count": node.inclusive.all.count,
        "time": numbers::json(node.inclusive.all.time.round()),
        "own_time": numbers::json(node.own.all.time.round()),
        "steady_time": numbers::json(node.inclusive.steady.time.round()),
        "kernels": Vec::from_iter(kernels),
        "children": node.children.iter()
            .map(|child| branch(view, options, child))
            .collect::<Value>(),
    })
}

/// Adds a list and a tree for each axis. A timing run's `ranges` have the host's times already.
pub fn add_json(program: &Program, options: &Options, head: &mut Value) {
    let (view, time) = (program.view, |time: f64| numbers::json(time.round()));
    let keys = sampled::keys(view);
    head["steady_gpu_time"] = time(program.total.steady.time);
    for axis in Axis::ALL {
        let entry = |node: &Node| {
            let sum = node.listed(axis);
            let mut entry = json!({
                "name": node.name,
                "count": sum.all.count,
                "time": time(sum.all.time),
                "steady_time": time(sum.steady.time),
                "own_time": time(node.own.all.time),
                "inclusive_time": time(node.inclusive.all.time),
                "metrics": super::json::metrics(view, &sum.totals(view), keys.iter().copied()),
            });
            if let Some((file, line, _)) = place(&node.name).filter(|_| axis == Axis::Line) {
                (entry["file"], entry["line"]) = (file.into(), line.into());
            }
            entry
        };
        let (list, tree) = (program.list(axis), program.tree(axis));
        match &mut head[format!("{}s", axis.name())] {
            Value::Array(ranges) => ranges.iter_mut().for_each(|range| {
                let node = list.iter().find(|node| range["name"] == node.name);
                range["gpu_time"] = time(node.map_or(0.0, |node| node.inclusive.all.time));
                range["own_gpu_time"] = time(node.map_or(0.0, |node| node.own.all.time));
            }),
            slot => *slot = list.iter().map(entry).collect(),
        }
        head["trees"][axis.name()] =
            tree.children.iter().map(|node| branch(view, options, node)).collect();
        head["unattributed"][axis.name()] = time(tree.own.all.time);
    }
}

//! Where GPU time was launched from, as a tree.

use super::notices;
use crate::document::attribution::{name, whole};
use crate::document::{Document, Node, Program, sampling};
use crate::numbers::{duration, percent, rounded};
use crate::output::table::{Printer, Tone};
use crate::trace::Axis;
use anyhow::Result;

/// Text leaves out what has a smaller share of the GPU time than this, and says so.
const SMALLEST: f64 = 0.001;

/// The tree as a table, with no heading.
pub fn table(program: &Program, axis: Axis, printer: &mut Printer) -> Result<()> {
    let (root, trace) = (program.tree(axis), program.trace);
    let (total, columns) = (root.inclusive.steady.time, sampling::columns(trace));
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
        let values = node.inclusive.totals(trace);
        let mut row = vec![
            percent(amount.time, total),
            duration(amount.time),
            duration(node.own.steady.time),
            rounded(amount.count as f64),
            "  ".repeat(depth) + &crate::text::clip(&name(axis, &node.name), 70),
        ];
        row.extend(columns.iter().map(|(_, key)| sampling::cell(trace, &values, key)));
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

pub fn write(
    document: &Document,
    program: &Program,
    axis: Axis,
    printer: &mut Printer,
) -> Result<()> {
    printer.paragraph(Tone::Strong, 0, &document.run.command_line())?;
    notices::notes(document, printer)?;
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

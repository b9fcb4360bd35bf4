//! The data of the page's views by operator, module, line and range, and of the model's roofline.

use super::block::{self, compact};
use crate::document::attribution::{Branch, name};
use crate::document::{Document, Node, Program, sampling, shapes};
use crate::numbers::Number;
use crate::trace::Axis;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::io::Write;

/// A name, its steady time, the kernels of its own work, and its children.
#[derive(Serialize)]
struct Twig(String, Number, Vec<(String, Number)>, Vec<Twig>);

/// A name, its steady launches, inclusive and own time, and how busy it keeps each unit.
#[derive(Serialize)]
struct Row(String, u64, Number, Number, [Option<Number>; 2]);

#[derive(Serialize)]
struct Data {
    rows: Vec<Row>,
    tree: Twig,
}

fn twig(axis: Axis, branch: Branch) -> Twig {
    let kernels = branch.kernels.into_iter().filter(|&(_, time)| time > 0.0);
    let children = branch.children.into_iter().filter(|child| child.steady_time.0 > 0.0);
    Twig(
        name(axis, branch.name),
        branch.steady_time,
        kernels.map(|(kernel, time)| (kernel, Number(time))).collect(),
        children.map(|child| twig(axis, child)).collect(),
    )
}

pub fn write(document: &Document, program: &Program, out: &mut dyn Write) -> Result<()> {
    for axis in Axis::ALL.into_iter().filter(|&axis| program.has(axis)) {
        let row = |Node { name: label, own, inclusive, .. }: &Node| {
            let values = inclusive.totals(document.trace);
            let busy = sampling::BUSY.map(|(_, key)| values.get(key).number().map(compact));
            let [all, own] = [inclusive, own].map(|sum| Number(sum.steady.time.round()));
            Row(name(axis, label), inclusive.steady.count, all, own, busy)
        };
        let nodes = program.list(axis);
        let rows = nodes.iter().filter(|node| node.inclusive.steady.count > 0).map(row).collect();
        let tree = twig(axis, document.branch(&program.tree(axis)));
        block::write(out, axis.name(), &Data { rows, tree })?;
    }
    roofline(program, out)
}

fn roofline(program: &Program, out: &mut dyn Write) -> Result<()> {
    let mut totals = shapes::totals(program);
    totals.retain(|it| it.bytes.is_some());
    let Some((bandwidth, roofs)) = shapes::roofs(program, &totals).filter(|_| !totals.is_empty())
    else {
        return Ok(());
    };
    let row = |it: &shapes::ShapeTotal| {
        let [rate, moves] = it.rates().map(|it| it.map(compact));
        json!({
            "name": it.operator, "inputs": it.text, "count": it.count, "time": it.time, "flops": it.flops,
            "bytes": it.bytes, "rate": rate, "moves": moves, "possible": it.possible().map(compact),
        })
    };
    let rows = Vec::from_iter(totals.iter().map(row));
    block::write(out, "roofline", &json!({"bandwidth": bandwidth, "roofs": roofs, "rows": rows}))
}

//! Where GPU time was launched from, as lists and trees.

use super::entries::{Metrics, metrics};
use super::shapes::ShapeTotal;
use super::{Document, Node, Program, file_name};
use crate::analysis::attribution::Lines;
use crate::numbers::Number;
use crate::trace::{Axis, WorkKind, place};
use serde::Serialize;
use std::collections::BTreeMap;

/// A line with no more of its file's path than tells it apart.
pub fn short_line(label: &str) -> String {
    let Some((file, line, function)) = place(label) else {
        // A library with no lines has its path, and then a function or an offset.
        return label
            .strip_prefix('/')
            .map_or(label, |path| {
                &path[path.split(' ').next().and_then(|it| it.rfind('/')).map_or(0, |it| it + 1)..]
            })
            .into();
    };
    let (package, name) =
        (file.rsplit_once("-packages/").and_then(|it| it.1.split_once('/')), file_name(file));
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

pub fn short_lines(Lines { own, innermost }: Lines) -> String {
    match own == innermost {
        true => short_line(own),
        false => format!("{}, through {}", short_line(own), short_line(innermost)),
    }
}

pub fn name(axis: Axis, label: &str) -> String {
    if axis == Axis::Line { short_line(label) } else { label.into() }
}

/// Whose share a table's shares are.
pub fn whole(program: &Program) -> &'static str {
    if program.trace.info.is_whole() { "the GPU time" } else { "the selected GPU time" }
}

fn whole_time(time: f64) -> Number {
    Number(time.round())
}

/// A name, wherever it stands in the tree.
#[derive(Serialize)]
pub struct Listed<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    count: u64,
    time: Number,
    steady_time: Number,
    own_time: Number,
    inclusive_time: Number,
    metrics: Metrics<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shapes: Vec<&'a ShapeTotal>,
}

#[derive(Serialize)]
pub struct Branch<'a> {
    pub name: &'a str,
    count: u64,
    time: Number,
    own_time: Number,
    pub steady_time: Number,
    /// The steady time of its own work.
    pub kernels: Vec<(String, f64)>,
    pub children: Vec<Branch<'a>>,
}

impl Document<'_> {
    /// `keys` are those of `sampling::keys`.
    pub fn listed<'s>(
        &'s self,
        axis: Axis,
        node: &'s Node,
        keys: &[&'s str],
        shapes: &'s [ShapeTotal],
    ) -> Listed<'s> {
        let (sum, place) = (node.listed(axis), place(&node.name).filter(|_| axis == Axis::Line));
        Listed {
            name: &node.name,
            file: place.map(|(file, ..)| file),
            line: place.map(|(_, line, _)| line),
            count: sum.all.count,
            time: whole_time(sum.all.time),
            steady_time: whole_time(sum.steady.time),
            own_time: whole_time(node.own.all.time),
            inclusive_time: whole_time(node.inclusive.all.time),
            metrics: metrics(self.trace, &sum.totals(self.trace), keys),
            shapes: shapes
                .iter()
                .filter(|it| axis == Axis::Operator && it.operator == node.name)
                .collect(),
        }
    }

    pub fn branch<'n>(&self, node: &'n Node) -> Branch<'n> {
        let mut kernels: BTreeMap<String, f64> = BTreeMap::new();
        for (&what, time) in &node.work {
            if let WorkKind::Kernel(shape) = what
                && let Some((kernel, _)) = self.trace.shape(shape.into())
            {
                *kernels.entry(self.name_of(kernel)).or_default() += time.round();
            }
        }
        Branch {
            name: &node.name,
            count: node.inclusive.all.count,
            time: whole_time(node.inclusive.all.time),
            own_time: whole_time(node.own.all.time),
            steady_time: whole_time(node.inclusive.steady.time),
            kernels: kernels.into_iter().collect(),
            children: node.children.iter().map(|child| self.branch(child)).collect(),
        }
    }
}

//! A report's kernels, each with a label that tells it from the others.

use crate::catalog::facts::Facts;
use crate::journal::Shape;
use crate::names::labels::labels_with;
use crate::store::Report;
use crate::store::launches::KernelRow;
use anyhow::Result;
use indexmap::IndexSet;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

#[derive(Default)]
pub struct Kernel {
    pub id: i64,
    /// The function's short name.
    pub name: String,
    pub mangled: String,
    /// The short name, and whatever tells it from the report's other kernels of that name.
    pub label: String,
}

/// What may tell a kernel from a variant of the same name, where all its shapes agree on it.
fn traits(shapes: &[Shape]) -> Vec<String> {
    let product = |sizes: [u32; 3]| sizes.map(u128::from).iter().product::<u128>();
    let figures = |shape: &Shape| {
        let shared = u128::from(shape.dynamic_shared) + u128::from(shape.static_shared);
        [product(shape.block).div_ceil(32), product(shape.grid), shape.registers.into(), shared]
    };
    let Some(first) = shapes.first().map(figures) else { return Vec::new() };
    let units = ["warps", "blocks", "registers", "B shared"].into_iter().enumerate();
    units
        .filter(|&(index, _)| shapes.iter().all(|shape| figures(shape)[index] == first[index]))
        .map(|(index, unit)| format!("{} {unit}", first[index]))
        .collect()
}

/// A trace knows kernels by name alone, so a replayed one has the label of its traced namesake.
fn labels_by_name(names: &[&str]) -> Vec<String> {
    let mut distinct = IndexSet::new();
    let places = Vec::from_iter(names.iter().map(|&name| distinct.insert_full(name).0));
    let labels = labels_with(&Vec::from_iter(distinct), &[]);
    places.into_iter().map(|place| labels[place].clone()).collect()
}

pub fn labelled(
    report: &Report,
    shapes: &HashMap<i64, (i64, Facts)>,
) -> Result<BTreeMap<i64, Rc<Kernel>>> {
    let rows = report.kernel_rows()?;
    let names = Vec::from_iter(rows.iter().map(|row| row.mangled.as_str()));
    let labels = if report.info.is_traced() {
        labels_by_name(&names)
    } else {
        let mut by_kernel: HashMap<i64, Vec<Shape>> = HashMap::new();
        for (kernel, facts) in shapes.values() {
            by_kernel.entry(*kernel).or_default().push(facts.shape);
        }
        let of_row = |row: &KernelRow| traits(by_kernel.get(&row.id).map_or(&[], Vec::as_slice));
        labels_with(&names, &Vec::from_iter(rows.iter().map(of_row)))
    };
    let kernel = |(KernelRow { id, name, mangled }, label)| {
        (id, Rc::new(Kernel { id, name, mangled, label }))
    };
    Ok(rows.into_iter().zip(labels).map(kernel).collect())
}

//! The work that a step's operators need, from their arguments, and the least time for it.

use super::typical::TypicalStep;
use crate::catalog::formula::Formula;
use crate::catalog::operators::{self, Kind, Model};
use crate::catalog::rates::Rates;
use crate::trace::{Argument, Operator, Tensor, Trace};
use anyhow::Result;
use indexmap::IndexMap;
use std::collections::HashMap;

/// The tensor cores load this many bytes at once.
const ALIGNED: u64 = 16;

/// One call of an operator.
pub struct Cost {
    pub name: String,
    pub tasks: Vec<usize>,
    /// Of its tasks, in nanoseconds.
    pub time: f64,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// `None` where it has no model.
    pub kind: Option<Kind>,
    pub flops: f64,
    pub bytes: f64,
    /// The name of the rate at which it can compute.
    pub rate: &'static str,
}

/// What is known of the operators of one step.
pub struct Costs {
    /// In the order of their launches.
    pub all: Vec<Cost>,
    /// For each task, an index into `all`.
    pub of_task: Vec<Option<usize>>,
    pub rates: Rates,
}

impl Tensor {
    pub fn elements(&self) -> f64 {
        self.shape.iter().map(|&it| it as f64).product()
    }

    /// Those that it takes in memory. A broadcast dimension takes none.
    pub fn bytes(&self) -> f64 {
        let stored = self
            .shape
            .iter()
            .enumerate()
            .filter(|&(index, &size)| size == 0 || self.strides.get(index) != Some(&0));
        stored.map(|(_, &size)| size as f64).product::<f64>() * self.element as f64
    }

    /// The power of two that the bytes of each of its rows are a multiple of, up to `ALIGNED`.
    fn alignment(&self) -> u64 {
        let steps =
            self.strides.iter().zip(&self.shape).filter(|&(&stride, &size)| stride > 1 && size > 1);
        steps
            .map(|(stride, _)| 1 << (stride * self.element).trailing_zeros())
            .fold(ALIGNED, u64::min)
    }
}

fn tensors(arguments: &[Argument]) -> Vec<Tensor> {
    let own = |argument: &Argument| match argument {
        Argument::Tensor(tensor) => vec![tensor.clone()],
        Argument::List(items) => tensors(items),
        Argument::Setting(_) | Argument::Other => Vec::new(),
    };
    arguments.iter().flat_map(own).collect()
}

fn distinct_bytes(tensors: &[Tensor]) -> f64 {
    let distinct: HashMap<_, _> = tensors.iter().map(|it| (it.storage, it.bytes())).collect();
    distinct.values().sum()
}

/// A name in a model's formula, such as `in1.rows`.
fn value(operator: &Operator, name: &str) -> Option<f64> {
    let (place, part) = name.split_once('.').unwrap_or((name, ""));
    let argument = match place.strip_prefix("in") {
        _ if place == "read" => return Some(distinct_bytes(&tensors(&operator.inputs))),
        Some(index) => operator.inputs.get(index.parse::<usize>().ok()?)?,
        None => operator.outputs.get(place.strip_prefix("out")?.parse::<usize>().ok()?)?,
    };
    let number = |prefix| part.strip_prefix(prefix)?.parse::<usize>().ok();
    match (argument, part) {
        (Argument::Setting(setting), "") => Some(*setting as f64),
        (_, "bytes") => Some(distinct_bytes(&tensors(std::slice::from_ref(argument)))),
        (Argument::Tensor(tensor), "elements") => Some(tensor.elements()),
        (Argument::Tensor(tensor), "last") => tensor.shape.last().map(|&it| it as f64),
        (Argument::Tensor(tensor), "rows") => tensor.shape.iter().nth_back(1).map(|&it| it as f64),
        (Argument::Tensor(tensor), _) => tensor.shape.get(number("size")?).map(|&it| it as f64),
        (Argument::List(items), _) => match items.get(number("item")?)? {
            Argument::Setting(setting) => Some(*setting as f64),
            _ => None,
        },
        _ => None,
    }
}

/// The rate of fused attention for heads of this size.
pub fn attention_rate(element: u64, head: u64) -> &'static str {
    match head {
        _ if element > 2 => "attention_float32",
        ..=64 => "attention",
        65..=256 => "attention_128",
        _ => "attention_wide",
    }
}

impl Cost {
    /// `kernels` are the names of those that it ran.
    fn new(
        operator: &Operator,
        model: Option<&Model>,
        tasks: Vec<usize>,
        time: f64,
        kernels: &[&str],
    ) -> Self {
        let (mut inputs, mut outputs) = (tensors(&operator.inputs), tensors(&operator.outputs));
        if !operator.name.ends_with('_') {
            // What is given as `out=` is not read.
            inputs.retain(|input| outputs.iter().all(|it| it.storage != input.storage));
        } else if outputs.is_empty() {
            outputs = tensors(operator.inputs.get(..1).unwrap_or_default());
        }
        let evaluate = |formula: &Option<Formula>, otherwise: f64| match formula {
            Some(formula) => formula
                .evaluate(|name| value(operator, name).ok_or(()))
                .ok()
                .filter(|it| it.is_finite()),
            None => Some(otherwise),
        };
        let once = distinct_bytes(&inputs) + distinct_bytes(&outputs);
        let needs = model
            .and_then(|it| Some((it.kind, evaluate(&it.flops, 0.0)?, evaluate(&it.bytes, once)?)));
        let needs = needs.filter(|&(_, _, bytes)| bytes > 0.0);
        let uses_tf32 = kernels
            .iter()
            .any(|name| ["tf32", "tensorop", "1688", "nvjet"].iter().any(|it| name.contains(it)));
        let (element, head) =
            inputs.first().map_or((4, 0), |it| (it.element, it.shape.last().copied().unwrap_or(0)));
        let rate = match element {
            _ if needs.is_some_and(|it| it.0 == Kind::Attention) => attention_rate(element, head),
            8.. => "float64",
            4.. if uses_tf32 => "tf32",
            4.. => "float32",
            _ => "half",
        };
        let (flops, bytes) = needs.map_or((0.0, 0.0), |(_, flops, bytes)| (flops, bytes));
        Self {
            name: operator.name.clone(),
            tasks,
            time,
            inputs,
            outputs,
            kind: needs.map(|it| it.0),
            flops,
            bytes,
            rate,
        }
    }

    pub fn element(&self) -> Option<u64> {
        self.inputs.first().map(|it| it.element)
    }

    /// In bytes, for its matrices.
    pub fn alignment(&self) -> u64 {
        self.inputs.iter().chain(&self.outputs).map(Tensor::alignment).fold(ALIGNED, u64::min)
    }

    /// Whether a long side of one of its matrices is no multiple of 8.
    pub fn has_odd_size(&self) -> bool {
        let sides =
            self.inputs.iter().chain(&self.outputs).flat_map(|it| it.shape.iter().rev().take(2));
        sides.copied().any(|size| size > 64 && size % 8 != 0)
    }

    /// Its least time at some rate, in nanoseconds, where its bytes are multiplied by `narrowing`.
    pub fn floor_at(&self, rates: &Rates, rate: &str, narrowing: f64) -> Option<f64> {
        self.kind?;
        let computing = if self.flops > 0.0 { rates.time(rate, self.flops)? } else { 0.0 };
        Some(computing.max(rates.time("memory", self.bytes * narrowing)?))
    }

    pub fn floor(&self, rates: &Rates) -> Option<f64> {
        self.floor_at(rates, self.rate, 1.0)
    }

    /// As `floor_at`, with its sizes left as they are where they do not suit the tensor cores.
    pub fn floor_with_its_sizes(&self, rates: &Rates, rate: &str, narrowing: f64) -> Option<f64> {
        let is_unaligned =
            self.kind == Some(Kind::Product) && (self.alignment() as f64) < ALIGNED as f64 / 2.0;
        self.floor_at(
            rates,
            &if is_unaligned { format!("{rate}_unaligned") } else { rate.into() },
            narrowing,
        )
    }
}

impl Costs {
    /// A launch belongs to the outermost operator around it that computes, or else to the innermost.
    pub fn new(trace: &Trace, step: &TypicalStep) -> Result<Self> {
        let (models, mut known) = (operators::load()?, HashMap::new());
        for operator in step.operators.values() {
            let matches = |it: &&Model| it.operator.is_match(&operator.name).unwrap_or(false);
            known.entry(operator.name.as_str()).or_insert_with(|| models.iter().find(matches));
        }
        let model = |id: &i64| known[step.operators[id].name.as_str()];
        let mut groups: IndexMap<i64, Vec<usize>> = IndexMap::new();
        let mut of_task = vec![None; step.tasks.len()];
        for (index, innermost) in
            step.tasks.iter().enumerate().filter_map(|(index, it)| Some((index, it.operator?)))
        {
            let above = |id: &i64| {
                step.operators[id].parent.filter(|it| it < id && step.operators.contains_key(it))
            };
            let computing = std::iter::successors(Some(innermost), above)
                .filter(|id| model(id).is_some_and(|it| it.flops.is_some()));
            let group = groups.entry(computing.last().unwrap_or(innermost));
            of_task[index] = Some(group.index());
            group.or_default().push(index);
        }
        let cost = |(id, tasks): (i64, Vec<usize>)| {
            let work = || tasks.iter().map(|&it| &step.tasks[it]);
            let kernels =
                Vec::from_iter(work().filter_map(|it| super::kernel_name(trace, it.work.what)));
            // A copy across the bus has another limit than the GPU's memory.
            let model = model(&id)
                .filter(|_| work().all(|it| it.transfer.is_none_or(|it| it.is_upload.is_none())));
            let time = work().map(|it| it.work.duration as f64).sum();
            Cost::new(&step.operators[&id], model, tasks, time, &kernels)
        };
        let device = trace.devices.values().next();
        let rates = device.map_or_else(
            || Rates::of("", &Default::default()),
            |it| Rates::of(&it.name, &it.attributes),
        )?;
        Ok(Self { all: groups.into_iter().map(cost).collect(), of_task, rates })
    }
}

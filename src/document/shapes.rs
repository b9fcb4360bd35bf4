//! Operators by the shapes of their inputs: the work that they need, beside what the GPU did.

use super::Program;
use crate::analysis::figures::{Figures, Part};
use crate::numbers::{percent, quantity};
use crate::trace::Tensor;
use indexmap::IndexMap;
use serde::Serialize;

/// An optimiser's operators have hundreds.
const MOST_INPUTS: usize = 8;

/// The calls of one operator with like inputs. They are taken in one step, and stand for all of its
/// phase. Times are in nanoseconds.
#[derive(Clone, Serialize)]
pub struct ShapeTotal {
    #[serde(skip)]
    pub operator: String,
    #[serde(skip)]
    pub text: String,
    /// The name of the rate at which it can compute.
    #[serde(skip)]
    pub rate: &'static str,
    pub phase: usize,
    inputs: Vec<Vec<u64>>,
    dtypes: Vec<String>,
    strides: Vec<Vec<u64>>,
    pub count: u64,
    pub time: f64,
    /// What one call needs, where the operator has a model.
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    /// The least time for all calls, at the rates that this GPU reaches.
    pub least_time: Option<f64>,
    /// What the counters saw of one call. It is an estimate.
    pub dram_bytes: Option<f64>,
}

impl ShapeTotal {
    /// FLOPs and bytes for each second.
    pub fn rates(&self) -> [Option<f64>; 2] {
        [self.flops.filter(|&it| it > 0.0), self.bytes]
            .map(|it| Some(1e9 * it? * self.count as f64 / self.time))
    }

    /// In percent.
    pub fn possible(&self) -> Option<f64> {
        self.least_time.map(|it| (100.0 * it / self.time).min(100.0))
    }
}

pub fn inputs_text(inputs: &[Tensor]) -> String {
    let text = |it: &Tensor| format!("{}{:?}", it.dtype, it.shape);
    let mut texts = Vec::from_iter(inputs.iter().take(3).map(text));
    texts.extend((inputs.len() > 3).then(|| format!("{} more", inputs.len() - 3)));
    texts.join(", ")
}

/// Most time first.
pub fn totals(program: &Program) -> Vec<ShapeTotal> {
    let mut totals = Vec::new();
    for (step, costs) in &program.typical_steps {
        let (figures, mut groups) =
            (Figures::new(program, step, costs), IndexMap::<_, Vec<_>>::new());
        for cost in costs.all.iter().filter(|it| !it.inputs.is_empty() && it.time > 0.0) {
            let inputs =
                Vec::from_iter(cost.inputs.iter().map(|it| (&it.shape, &it.dtype, &it.strides)));
            groups.entry((&cost.name, inputs, cost.flops as u64)).or_default().push(cost);
        }
        for like in groups.into_values() {
            let (first, inputs) = (like[0], like[0].inputs.iter().take(MOST_INPUTS));
            let part = Part {
                tasks: like.iter().flat_map(|it| it.tasks.clone()).collect(),
                ..Part::default()
            };
            let count = like.len() as f64 * step.count;
            totals.push(ShapeTotal {
                operator: first.name.clone(),
                text: inputs_text(&first.inputs),
                rate: first.rate,
                phase: step.phase,
                inputs: inputs.clone().map(|it| it.shape.clone()).collect(),
                dtypes: inputs.clone().map(|it| it.dtype.clone()).collect(),
                strides: inputs.map(|it| it.strides.clone()).collect(),
                count: count.round() as u64,
                time: (figures.gpu_time(&part) * step.count).round(),
                flops: first.kind.map(|_| first.flops),
                bytes: first.kind.map(|_| first.bytes),
                least_time: first.floor(&costs.rates).map(|it| (it * count).round()),
                dram_bytes: figures.get(&part, "dram_excess").map(|it| (it * first.bytes).round()),
            });
        }
    }
    totals.sort_by(|a, b| b.time.total_cmp(&a.time));
    totals
}

/// The best rates that the GPU reaches: that of its memory, and those of the arithmetic that these operators use.
pub fn roofs(program: &Program, totals: &[ShapeTotal]) -> Option<(f64, Vec<(&'static str, f64)>)> {
    let rates = &program.typical_steps.first()?.1.rates;
    let names = [
        ("half", "16-bit tensor cores"),
        ("tf32", "TF32"),
        ("float64", "FP64"),
        ("float32", "FP32"),
    ];
    let is_used = |rate: &str| totals.iter().any(|it| it.rate == rate && it.flops > Some(0.0));
    let used = names.into_iter().filter(|&(rate, _)| rate == "half" || is_used(rate));
    Some((
        rates.best("memory")?,
        used.filter_map(|(rate, name)| Some((name, rates.best(rate)?))).collect(),
    ))
}

/// As `totals`, for a reader who has asked for them.
pub fn required(program: &Program) -> anyhow::Result<Vec<ShapeTotal>> {
    let text = "this report has no shapes: `gpucount overview` takes them from a loop of PyTorch's \
                operators that runs for five steps or more. In CUDA graphs only torch.compile's \
                matrix products have them";
    Some(totals(program)).filter(|it| !it.is_empty()).ok_or_else(|| crate::failure::usage(text))
}

/// How well the longest phase uses the GPU, where nearly all of its work has a model.
pub fn utilisation_sentence(program: &Program) -> Option<String> {
    let (step, costs) = program.typical_steps.first()?;
    let modelled =
        || costs.all.iter().filter_map(|it| Some((it, it.floor(&costs.rates)?.min(it.time))));
    let all: f64 = step.tasks.iter().map(|it| it.work.duration as f64).sum();
    (modelled().map(|it| it.0.time).sum::<f64>() >= 0.9 * all).then_some(())?;
    let flops: f64 = modelled().map(|it| it.0.flops).sum();
    Some(format!(
        "A step reaches {}. At the best rates of this GPU, the same operators in the same precision would take {} of its time.",
        quantity(1e9 * flops / step.time, "flop/s"),
        percent(modelled().map(|it| it.1).sum(), step.time)
    ))
}

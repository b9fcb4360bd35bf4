//! The rates that a GPU can reach at each size of work: measured ones, or else those scaled by its
//! peaks.

use super::yaml::{self, Node};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};

const MEASURED: [(&str, &str); 1] = embedded!("counters": "rates");

type Attributes = BTreeMap<String, i64>;

pub struct Rates {
    /// Amounts of work, each with its time in nanoseconds.
    curves: HashMap<String, Vec<(f64, f64)>>,
    /// They were measured on this model of GPU.
    pub is_measured: bool,
}

/// The peak that limits a rate, in any unit. `None` if the GPU lacks it.
fn peak(rate: &str, attributes: &Attributes) -> Option<f64> {
    let get = |name: &str| attributes.get(name).map(|&it| it as f64);
    let capability = 10 * attributes.get("compute_capability_major")?
        + attributes.get("compute_capability_minor")?;
    let cycles = get("multiprocessor_count")? * get("clock_rate")?;
    // FLOPs for each SM and cycle, with no sparsity.
    let single = if capability <= 80 { 128.0 } else { 256.0 };
    let half = match capability {
        80 => 2048.0,
        90 => 4096.0,
        100..110 => 8192.0,
        _ => 1024.0,
    };
    let double_tensor = if matches!(capability, 80 | 90) { 2.0 } else { 1.0 };
    Some(match rate {
        "bus" => 1.0,
        "memory" => get("global_memory_bus_width")? * get("memory_clock_rate")?,
        "float32" | "attention_float32" => cycles * single,
        "float64" => {
            cycles * single * double_tensor / get("single_to_double_precision_perf_ratio")?
        }
        _ if rate.starts_with("tf32") && capability < 80 => return None,
        _ => cycles * half,
    })
}

impl Rates {
    pub fn of(gpu: &str, attributes: &Attributes) -> Result<Self> {
        let root = yaml::parse(MEASURED[0].0, MEASURED[0].1)?;
        let mut fields = root.fields()?;
        let is_measured = fields.need("gpu")?.text()? == gpu;
        let attribute = |(name, node): (&str, &Node)| Ok((name.to_owned(), node.number()?));
        let measured: Attributes = fields
            .need("attributes")?
            .pairs()?
            .into_iter()
            .map(attribute)
            .collect::<Result<_>>()?;
        let mut curves = HashMap::new();
        for (rate, points) in fields.need("rates")?.pairs()? {
            let Some((own, other)) = peak(rate, attributes).zip(peak(rate, &measured)) else {
                continue;
            };
            let point = |node: &Node| {
                let [work, rate] = [0, 1].map(|index| node.items()?[index].number::<f64>());
                let work = work?;
                Ok((work * own / other, 1e9 * work / rate?))
            };
            curves
                .insert(rate.to_owned(), points.items()?.iter().map(point).collect::<Result<_>>()?);
        }
        Ok(Self { curves, is_measured })
    }

    /// The highest that it reaches at any size, for each second.
    pub fn best(&self, rate: &str) -> Option<f64> {
        self.curves.get(rate)?.iter().map(|(work, time)| 1e9 * work / time).max_by(f64::total_cmp)
    }

    /// In nanoseconds.
    pub fn time(&self, rate: &str, work: f64) -> Option<f64> {
        let curve = self.curves.get(rate)?;
        let above = curve.partition_point(|it| it.0 < work);
        Some(match (above.checked_sub(1).map(|it| curve[it]), curve.get(above)) {
            (Some(low), Some(high)) => low.1 + (high.1 - low.1) * (work - low.0) / (high.0 - low.0),
            (Some(last), None) => last.1 * work / last.0,
            (None, first) => first?.1,
        })
    }
}

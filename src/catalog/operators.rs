//! Models of the FLOPs and bytes that operators need, as data.

use super::diagnoses::pattern;
use super::formula::Formula;
use super::parse::formula;
use super::yaml::{self, Node};
use anyhow::Result;
use fancy_regex::Regex;

const BUILT_IN: [(&str, &str); 1] = embedded!("sections/operators": "pytorch");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Product,
    Convolution,
    Attention,
    /// It only moves memory, and a compiler can fuse it with others of its kind.
    Fusable,
    Other,
}

impl Kind {
    pub fn of(node: &Node) -> Result<Self> {
        let all = [Self::Product, Self::Convolution, Self::Attention, Self::Fusable, Self::Other];
        Ok(all[node.choice(&["product", "convolution", "attention", "fusable", "other"])?])
    }
}

pub struct Model {
    pub operator: Regex,
    pub kind: Kind,
    pub flops: Option<Formula>,
    /// `None` is each distinct input and output once.
    pub bytes: Option<Formula>,
}

fn model(node: &Node) -> Result<Model> {
    let mut fields = node.fields()?;
    let model = Model {
        operator: pattern(fields.need("operator")?)?,
        kind: Kind::of(fields.need("kind")?)?,
        flops: fields.take("flops").map(formula).transpose()?,
        bytes: fields.take("bytes").map(formula).transpose()?,
    };
    fields.finish().map(|()| model)
}

pub fn load() -> Result<Vec<Model>> {
    let mut models = Vec::new();
    for (file, text) in BUILT_IN {
        yaml::parse(file, text)?
            .items()?
            .iter()
            .try_for_each(|it| model(it).map(|it| models.push(it)))?;
    }
    Ok(models)
}

//! The arguments of the operators in one step: sizes, types and strides, and never a tensor's values.

use super::{Report, ReportWriter};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor {
    pub shape: Vec<u64>,
    /// In elements.
    pub strides: Vec<u64>,
    /// As PyTorch names it, such as `bfloat16`.
    pub dtype: String,
    /// In bytes.
    pub element: u64,
    /// Equal for tensors that share their memory, with the offset in it.
    pub storage: (u64, u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    List(Vec<Argument>),
    /// One on the GPU.
    Tensor(Tensor),
    /// A flag or a small size, such as a stride or a number of groups.
    Setting(i64),
    Other,
}

/// One call of an operator that launched work, by itself or through others.
#[derive(Clone, Deserialize)]
pub struct Operator {
    pub parent: Option<i64>,
    pub name: String,
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
}

/// A node of PyTorch's execution trace.
#[derive(Deserialize)]
struct Node {
    id: i64,
    name: String,
    ctrl_deps: i64,
    inputs: Arguments,
    outputs: Arguments,
    attrs: Vec<Attribute>,
}

#[derive(Deserialize)]
struct Attribute {
    name: String,
    value: Value,
}

#[derive(Deserialize)]
struct Arguments {
    values: Vec<Value>,
    shapes: Vec<Value>,
    types: Vec<String>,
    #[serde(default)]
    strides: Vec<Value>,
}

/// Larger integers may be the program's data.
const LARGEST_SETTING: i64 = 1 << 12;

fn dtype(cpp: &str) -> String {
    match cpp.trim_start_matches("c10::") {
        "float" => "float32",
        "double" => "float64",
        "Half" => "float16",
        "long int" | "long" => "int64",
        "int" => "int32",
        "short int" | "short" => "int16",
        "signed char" => "int8",
        "unsigned char" => "uint8",
        "complex<float>" => "complex64",
        "complex<double>" => "complex128",
        other => other,
    }
    .to_lowercase()
}

fn argument(kind: &str, value: &Value, shape: &Value, strides: &Value) -> Option<Argument> {
    if let Some(kinds) = kind.strip_prefix("GenericList[").and_then(|it| it.strip_suffix(']')) {
        let items = kinds.split(',').zip(value.as_array()?).enumerate();
        let item = |(index, (kind, value))| {
            argument(kind, value, &shape[index], &strides[index]).unwrap_or(Argument::Other)
        };
        return Some(Argument::List(items.map(item).collect()));
    }
    let Some(kind) = kind.strip_prefix("Tensor(").and_then(|it| it.strip_suffix(')')) else {
        let number = value.as_bool().map(i64::from).or(value.as_i64().filter(|_| kind == "Int"));
        return number.filter(|it| it.abs() <= LARGEST_SETTING).map(Argument::Setting);
    };
    let (_, storage, offset, _, element, device) =
        <(u64, u64, u64, u64, u64, String)>::deserialize(value).ok()?;
    device.starts_with("cuda").then_some(Argument::Tensor(Tensor {
        shape: Vec::deserialize(shape).ok()?,
        strides: Vec::deserialize(strides).unwrap_or_default(),
        dtype: dtype(kind),
        element,
        storage: (storage, offset),
    }))
}

impl Arguments {
    fn text(&self) -> Result<String> {
        let each = |(index, kind): (usize, &String)| {
            let [value, shape, strides] = [&self.values, &self.shapes, &self.strides]
                .map(|list| list.get(index).unwrap_or(&Value::Null));
            argument(kind, value, shape, strides).unwrap_or(Argument::Other)
        };
        Ok(serde_json::to_string(&Vec::from_iter(self.types.iter().enumerate().map(each)))?)
    }
}

impl Node {
    /// The number that its NVTX range has too.
    fn call(&self) -> Option<i64> {
        self.attrs.iter().find(|it| it.name == "rf_id")?.value.as_i64().filter(|&id| id > 0)
    }
}

impl ReportWriter {
    /// Keeps those of the file's operators that launched work and are new. PyTorch is still
    /// writing it, so each node is read by itself.
    pub(super) fn add_operators(&self, process: i64, path: &Path) -> Result<()> {
        const NODE: &str = "\"id\": ";
        let bytes = std::fs::read(path).unwrap_or_default();
        let node = |rest: &str| {
            let text = format!("{{{NODE}{rest}");
            Node::deserialize(&mut serde_json::Deserializer::from_str(&text)).ok()
        };
        let nodes = Vec::from_iter(String::from_utf8_lossy(&bytes).split(NODE).filter_map(node));
        if nodes.is_empty() {
            return self.note(
                "operators have no shapes, because PyTorch's execution trace could not be read",
            );
        }
        let by_id: HashMap<i64, &Node> = nodes.iter().map(|node| (node.id, node)).collect();
        let mut unsaved: HashMap<i64, &Node> =
            nodes.iter().filter_map(|node| Some((node.call()?, node))).collect();
        let sql = "SELECT operator FROM call_rows WHERE process = ?1 AND operator IS NOT NULL EXCEPT SELECT id FROM operator_rows WHERE process = ?1";
        for (innermost,) in self.rows::<(i64,)>(sql, [process])? {
            let mut next = Some(innermost);
            while let Some((id, node)) = next.and_then(|id| unsaved.remove_entry(&id)) {
                next = by_id.get(&node.ctrl_deps).and_then(|parent| parent.call());
                let (inputs, outputs) = (node.inputs.text()?, node.outputs.text()?);
                let row = (process, id, next, self.label(&node.name)?, inputs, outputs);
                self.run("INSERT INTO operator_rows VALUES (?, ?, ?, ?, ?, ?)", row)?;
            }
        }
        Ok(())
    }
}

impl Report {
    /// By their IDs, which rise with the time at which they were called.
    pub fn operators(&self, process: u16) -> Result<BTreeMap<i64, Operator>> {
        let sql = "SELECT o.id, parent, text, inputs, outputs FROM operator_rows o JOIN labels t ON \
                   t.id = o.label WHERE process = ?";
        let read = |(id, parent, name, inputs, outputs): (i64, _, _, String, String)| {
            let (inputs, outputs) =
                (serde_json::from_str(&inputs)?, serde_json::from_str(&outputs)?);
            Ok((id, Operator { parent, name, inputs, outputs }))
        };
        self.rows(sql, [process])?.into_iter().map(read).collect()
    }
}

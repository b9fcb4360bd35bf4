//! Where work was launched from.

use super::ingest::Origin;
use super::operators::Operator;
use super::{Report, ReportWriter};
use crate::journal::{Frame, FrameKind, TUNING};
use anyhow::{Context, Result};
use std::collections::HashMap;

/// A way to divide GPU time by where it was launched from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Operator,
    Module,
    Line,
    Range,
}

impl Axis {
    pub const ALL: [Self; 4] = [Self::Operator, Self::Module, Self::Line, Self::Range];

    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Module => "module",
            Self::Line => "line",
            Self::Range => "range",
        }
    }
}

#[derive(Default)]
pub struct Site {
    frames: Vec<(Axis, String)>,
    /// What compiled code calls there, where it gives the arguments.
    pub operator: Option<Operator>,
    is_backward: bool,
}

/// The kind of frame that holds a site's `operator`.
const ARGUMENTS: &str = "arguments";

/// JAX's commonest primitives. A fusion's name ends with its scope instead.
const PRIMITIVES: &str = "add add_any sub mul div neg exp log tanh logistic rsqrt sqrt pow integer_pow max min erf \
    select_n convert_element_type broadcast_in_dim transpose reshape concatenate slice dynamic_slice dynamic_update_slice \
    gather scatter scatter-add pad iota sort cumsum argmax dot_general conv_general_dilated pallas_call psum all_gather";

/// The scopes and the operator in the name of one of XLA's ranges, such as
/// `TSL@Thunk:#name=jit(step)/jvp(Mlp)/up/dot_general,hlo_op=fusion.1#`.
fn xla_names(range: &str) -> Option<(Vec<&str>, &str)> {
    let (name, rest) = range.strip_prefix("TSL@Thunk:#name=")?.split_once(",hlo_op=")?;
    let parts = name.split('/').filter(|it| !it.starts_with("jit(") && !it.starts_with("pjit("));
    // A transformation wraps the scope that it was applied to.
    let unwrapped = parts.filter_map(|it| it.trim_end_matches(')').rsplit('(').next());
    let mut scopes = Vec::from_iter(unwrapped.filter(|it| !it.is_empty()));
    let primitive = scopes.pop_if(|it| {
        it.starts_with("reduce_") || PRIMITIVES.split_whitespace().any(|own| own == *it)
    });
    Some((scopes, primitive.or(rest.split(['.', ',', '#']).next())?))
}

impl Site {
    /// A module's frame comes after those of the containers above it, which are never called.
    fn push(&mut self, axis: Axis, text: String) {
        if let Some((scopes, operator)) = xla_names(&text).filter(|_| axis == Axis::Range) {
            self.frames.extend((1..=scopes.len()).map(|it| (Axis::Module, scopes[..it].join("."))));
            self.frames.push((Axis::Operator, operator.into()));
            self.is_backward |= text.contains("transpose(");
        }
        self.is_backward |= axis == Axis::Operator && self.is_of_backward_pass(&text);
        for (dot, _) in text.match_indices('.').filter(|_| axis == Axis::Module) {
            if self.along(axis).all(|it| it != &text[..dot]) {
                self.frames.push((axis, text[..dot].into()));
            }
        }
        self.frames.push((axis, text));
    }

    /// A backward operator's site begins with the whole site of its forward one, where that is
    /// known. Only then does one of PyTorch's operators come after a line or a module.
    fn is_of_backward_pass(&self, operator: &str) -> bool {
        let has_stack =
            self.frames.iter().any(|(axis, _)| matches!(axis, Axis::Line | Axis::Module));
        let is_from_stack = operator.starts_with("compiled: ") || operator == TUNING;
        let name = operator.trim_end_matches(|it: char| it.is_ascii_digit());
        has_stack && !is_from_stack
            || name.ends_with("Backward")
            || name.ends_with("AccumulateGrad")
    }

    pub fn is_backward(&self) -> bool {
        self.is_backward
    }

    pub fn is_tuning(&self) -> bool {
        self.along(Axis::Operator).any(|name| name == TUNING)
    }

    /// Outermost first.
    pub fn along(&self, axis: Axis) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.frames.iter().filter(move |frame| frame.0 == axis).map(|frame| frame.1.as_str())
    }
}

impl Report {
    pub fn sites(&self) -> Result<HashMap<i64, Site>> {
        let mut sites: HashMap<i64, Site> = HashMap::new();
        let sql = "SELECT site, kind, text FROM site_frames f JOIN labels t ON t.id = f.label \
                   ORDER BY site, depth";
        for (site, kind, text) in self.rows::<(i64, String, String)>(sql, ())? {
            let site = sites.entry(site).or_default();
            if kind == ARGUMENTS {
                site.operator = Some(serde_json::from_str(&text)?);
                continue;
            }
            let axis = Axis::ALL
                .into_iter()
                .find(|axis| axis.name() == kind)
                .context("a frame is of no known kind")?;
            site.push(axis, text);
        }
        Ok(sites)
    }

    pub fn has_sites(&self) -> Result<bool> {
        Ok(self.one::<i64>("SELECT 1 FROM sites", ())?.is_some())
    }
}

/// The file, line and function in the label of a line.
pub fn place(label: &str) -> Option<(&str, u32, &str)> {
    label.match_indices(':').find_map(|(index, _)| {
        let (line, function) =
            label[index + 1..].split_once(' ').unwrap_or((&label[index + 1..], ""));
        Some((&label[..index], line.parse().ok()?, function))
    })
}

impl ReportWriter {
    pub(super) fn add_site(&self, origin: &mut Origin, key: u64, frames: &[Frame]) -> Result<()> {
        if self.run("INSERT OR IGNORE INTO sites VALUES (NULL, ?)", [key as i64])? == 0 {
            return Ok(());
        }
        let (site, mut depth) = (self.db.last_insert_rowid(), 0..);
        // The outermost module goes by its class, which is no part of a path.
        let mut modules = Vec::new();
        for &(kind, label) in frames {
            let sql = "SELECT id, text FROM labels WHERE key = ?";
            let Some((label, text)) = self.rows::<(i64, String)>(sql, [label as i64])?.pop() else {
                continue;
            };
            let (kind, labels) = match kind {
                FrameKind::Range | FrameKind::Label => (Axis::Range.name(), vec![label]),
                FrameKind::Line => (Axis::Line.name(), vec![label]),
                FrameKind::Module => {
                    modules.push(text);
                    (Axis::Module.name(), vec![label])
                }
                FrameKind::Submodule => match &modules[..] {
                    [_, .., above] => {
                        (Axis::Module.name(), vec![self.label(&format!("{above}.{text}"))?])
                    }
                    _ => (Axis::Module.name(), vec![label]),
                },
                FrameKind::Operator => (Axis::Operator.name(), vec![label]),
                FrameKind::Arguments => (ARGUMENTS, vec![label]),
                FrameKind::Address => (
                    Axis::Line.name(),
                    origin
                        .symbols
                        .lines(&text)
                        .iter()
                        .map(|line| self.label(line))
                        .collect::<Result<_>>()?,
                ),
            };
            for label in labels {
                self.run(
                    "INSERT INTO site_frames VALUES (?, ?, ?, ?)",
                    (site, depth.next(), kind, label),
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Axis, Site};

    #[test]
    fn a_custom_operator_with_a_gradient_is_backward_only_in_the_backward_pass() {
        let is_backward = |name: &str| {
            let mut site = Site::default();
            site.push(Axis::Operator, name.into());
            site.is_backward()
        };
        let names =
            ["GeneratedBackwardFor_my_op", "GeneratedBackwardFor_my_opBackward", "MmBackward0"];
        assert_eq!(names.map(is_backward), [false, true, true]);
    }

    #[test]
    fn a_fused_kernel_is_not_backward_for_coming_after_its_line() {
        let mut site = Site::default();
        site.push(Axis::Line, "a.py:3 forward".into());
        site.push(Axis::Operator, "compiled: gelu + add".into());
        assert!(!site.is_backward());
        site.push(Axis::Operator, "aten::mm".into());
        assert!(site.is_backward());
    }

    #[test]
    fn only_what_jax_has_transposed_is_backward() {
        let is_backward = |name: &str| {
            let mut site = Site::default();
            site.push(Axis::Range, format!("TSL@Thunk:#name=jit(step)/{name},hlo_op=fusion#"));
            site.is_backward()
        };
        let names = ["small/transpose", "jvp(Mlp)/up/add", "transpose(jvp(Mlp))/up/add"];
        assert_eq!(names.map(is_backward), [false, false, true]);
    }

    #[test]
    fn a_range_of_xla_gives_its_scopes_and_its_operator() {
        let names = |name: &str| {
            let range = format!("TSL@Thunk:#name={name},hlo_op=gemm_fusion.8,unique_hlo_op_id=4#");
            super::xla_names(&range)
                .map(|(scopes, operator)| format!("{} {operator}", scopes.join(".")))
        };
        assert_eq!(names("jit(forward)/small").unwrap(), "small gemm_fusion");
        assert_eq!(
            names("jit(step)/transpose(jvp(Mlp))/up/dot_general").unwrap(),
            "Mlp.up dot_general"
        );
    }
}

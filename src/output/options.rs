//! How the user wants results to be shown.

use super::table::Style;
use crate::document::Choices;
use crate::trace::Axis;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
    Html,
    Perfetto,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Page {
    #[default]
    Details,
    Raw,
    Source,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub choices: Choices,
    pub format: Format,
    pub page: Page,
    /// `None` summarises text output where there are many launches.
    pub per_kernel: Option<bool>,
    /// Show where the work was launched from, instead of kernels.
    pub group_by: Option<Axis>,
    /// Show operators by the shapes of their inputs.
    pub by_shape: bool,
    pub brief: bool,
    pub base_units: bool,
    pub separators: bool,
    pub style: Style,
}

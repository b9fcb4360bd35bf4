//! A report as text, with one file for each kind of screen or table.

mod attribution;
mod brief;
mod counters;
mod notices;
mod overview;
mod sampled;
mod sections;
mod shapes;
mod source;
pub mod timing;

use super::options::Options;
use super::table::Printer;
use crate::document::Document;
use anyhow::Result;
use std::io::Write;

pub fn write(document: &Document, options: &Options, out: &mut dyn Write) -> Result<()> {
    let printer = &mut Printer { out, style: options.style };
    match (&document.program, options.group_by) {
        _ if options.brief => brief::write(&document.brief()?, printer),
        (Some(program), _) if options.by_shape => shapes::write(document, program, printer),
        (Some(program), Some(axis)) => attribution::write(document, program, axis, printer),
        _ if document.run.counters.is_none() => timing::write(document, options, printer),
        (Some(program), _) if document.overview().is_some() && options.per_kernel.is_none() => {
            overview::write(document, program, printer)
        }
        (Some(program), _) => sampled::write(document, program, options, printer),
        (None, _) => counters::write(document, options, printer),
    }
}

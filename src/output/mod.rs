//! Formats a document and streams its trace, in one file or folder for each format.

pub mod csv;
pub mod diff;
mod html;
mod json;
mod options;
pub mod perfetto;
pub mod plan;
pub mod ranks;
pub mod table;
pub mod text;

pub use options::{Format, Options, Page};

use crate::document::Document;
use anyhow::Result;
use std::io::Write;

pub fn write(document: &Document, options: &Options, out: &mut dyn Write) -> Result<()> {
    match options.format {
        Format::Text => text::write(document, options, out),
        Format::Csv => csv::write(document, options, out),
        Format::Json => json::write(document, options, out),
        Format::Html => html::write(document, out),
        Format::Perfetto => perfetto::write(document, out),
    }?;
    Ok(out.flush()?)
}

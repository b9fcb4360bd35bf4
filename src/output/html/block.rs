//! A block of data, which the browser parses only when the script asks for it.

use crate::numbers::Number;
use anyhow::Result;
use std::io::Write;

pub fn write(out: &mut dyn Write, id: &str, value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string(value)?.replace('<', "\\u003c");
    Ok(writeln!(out, "<script type=\"application/json\" id=\"data-{id}\">{text}</script>")?)
}

/// Six digits are more than any counter's value repeats to, and keep the file small.
pub fn compact(number: f64) -> Number {
    let short = || format!("{number:.5e}").parse().unwrap_or(number);
    Number(if number.fract() == 0.0 { number } else { short() })
}

//! Text that is safe to show on a terminal.

use std::io::Write;

/// The text with every character that a terminal would act on, rather than show, spelt out.
pub fn plain(text: &str) -> String {
    let reorders = |it: char| matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell = |it: char| {
        if it.is_control() || reorders(it) { it.escape_default().collect() } else { it.to_string() }
    };
    text.replace('\t', " ").chars().map(spell).collect()
}

/// At most `most` characters, with the middle left out.
pub fn clip(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most.max(4) {
        return text.into();
    }
    let tail = (most.max(4) - 3) / 3;
    text.chars()
        .take(most.max(4) - 3 - tail)
        .chain("...".chars())
        .chain(text.chars().skip(length - tail))
        .collect()
}

/// Says something on standard error.
pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "gpucount: {}", plain(text));
}

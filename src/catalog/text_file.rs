//! Reads text files as people save them: any line ending, and UTF-8 or whatever their BOM says.

use crate::failure::usage;
use anyhow::Result;
use std::io::Read;
use std::path::Path;

pub const LARGEST_FILE: u64 = 4 << 20;

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.map_err(|error| usage(format!("{} could not be read: {error}", path.display())))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(usage(format!(
            "{} is larger than the limit of {} MiB",
            path.display(),
            LARGEST_FILE >> 20
        )));
    }
    decode(&bytes).ok_or_else(|| {
        usage(format!(
            "{} is not UTF-8 text, nor UTF-16 with a byte-order mark: save it as UTF-8",
            path.display()
        ))
    })
}

/// The text, with LF line endings and no space at the ends of its lines.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_end_matches(['\0', '\x1a']).replace("\r\n", "\n").replace('\r', "\n");
    let text = text.replace(['\u{feff}', '\u{200b}'], "").replace('\u{a0}', " ");
    (!text.contains('\0')).then(|| text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

/// Splits a list at commas, semicolons and white space, except within the brackets of a `regex:`.
pub fn split_list(text: &str) -> Vec<String> {
    let (mut items, mut depth) = (vec![String::new()], 0_usize);
    for character in text.chars() {
        let Some(item) = items.last_mut() else { break };
        match character {
            '{' | '(' | '[' if item.contains(':') => depth += 1,
            '}' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 && (character.is_whitespace() || matches!(character, ',' | ';')) {
            items.push(String::new());
        } else {
            item.push(character);
        }
    }
    items
        .iter()
        .map(|item| item.trim_matches(['"', '\'']))
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

/// The names in a metric list, where `#` starts a comment.
pub fn metric_list(path: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (line, number) in read(path)?.lines().zip(1..) {
        let items = split_list(line.split('#').next().unwrap_or_default());
        let is_name = |item: &&String| {
            item.contains(':')
                || item.chars().all(|it| it.is_ascii_alphanumeric() || "_.".contains(it))
        };
        if let Some(odd) = items.iter().find(|item| !is_name(item)) {
            return Err(usage(format!(
                "{}:{number}: `{odd}` is not a metric name; a comment starts with #",
                path.display()
            )));
        }
        names.extend(items);
    }
    if names.is_empty() {
        return Err(usage(format!("{} names no metric: write one name a line", path.display())));
    }
    Ok(names)
}

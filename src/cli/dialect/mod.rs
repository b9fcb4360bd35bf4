//! Other profilers' command lines and output, as a translation on the way in and on the way out.
//! Nothing outside this folder knows which dialect is spoken.

mod flags;
mod ncu;
mod nvprof;

use super::flags::{Cli, join_booleans, own_flag_length};
use crate::catalog::yaml;
use crate::failure::usage;
use crate::text::plain;
use anyhow::Result;
use clap::{CommandFactory, Parser};
use flags::Translated;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

const VARIABLE: &str = "GPUCOUNT_DIALECT";

type Speak = fn(&yaml::Node, Translated) -> Result<u8>;

const DIALECTS: [(&str, &str, Speak); 2] = [
    ("ncu", include_str!("../../../dialects/ncu.yaml"), ncu::run),
    ("nvprof", include_str!("../../../dialects/nvprof.yaml"), nvprof::run),
];

/// Takes `--dialect NAME` out of the flags that come before the program.
fn take_flag(arguments: &mut Vec<OsString>) -> Option<String> {
    let mut index = 1;
    while let Some(word) =
        arguments.get(index)?.to_str().filter(|it| it.starts_with('-') && *it != "--")
    {
        if let Some(name) = word.strip_prefix("--dialect=").map(String::from) {
            arguments.remove(index);
            return Some(name);
        }
        if word == "--dialect" && index + 1 < arguments.len() {
            return arguments.drain(index..index + 2).next_back()?.into_string().ok();
        }
        index += own_flag_length(&arguments[index..]);
    }
    None
}

/// Runs the command line in the dialect that its flag, the program's name or the variable asks for.
pub fn run(mut arguments: Vec<OsString>) -> Result<u8> {
    let by_name =
        arguments.first().and_then(|it| Path::new(it).file_name()?.to_str().map(String::from));
    let by_name = by_name.filter(|name| DIALECTS.iter().any(|it| it.0 == name));
    let name = take_flag(&mut arguments)
        .or(by_name)
        .or_else(|| std::env::var(VARIABLE).ok())
        .unwrap_or_default();
    let is_subcommand =
        arguments.get(1).is_some_and(|word| Cli::command().find_subcommand(word).is_some());
    if name.is_empty() || name == "none" || is_subcommand {
        return super::run(Cli::parse_from(join_booleans(arguments)), &crate::output::write);
    }
    let Some((name, text, speak)) =
        DIALECTS.into_iter().find(|it| it.0.eq_ignore_ascii_case(&name))
    else {
        return Err(usage(format!(
            "there is no dialect {name}: --dialect and {VARIABLE} take ncu, nvprof or none"
        )));
    };
    let data = yaml::parse(name, text)?;
    let translated = flags::translate(data.fields()?.list("flags")?, &arguments[1..])?;
    if translated.has("version") {
        let line = format!("gpucount Version {}, in its {name} dialect", env!("CARGO_PKG_VERSION"));
        return super::print(None, |out| Ok(writeln!(out, "{line}")?)).map(|()| 0);
    }
    speak(&data, translated)
}

/// gpucount's own command line, with some more flags before the given ones.
fn parse(translated: &Translated, more: impl IntoIterator<Item = String>) -> Cli {
    let first = ["gpucount".into()].into_iter().chain(more).map(OsString::from);
    let program = translated
        .program
        .first()
        .map(|_| "--".into())
        .into_iter()
        .chain(translated.program.clone());
    Cli::parse_from(join_booleans(first.chain(translated.flags.clone()).chain(program).collect()))
}

/// Columns of text, each as wide as its widest cell. `right` says which are aligned to the right.
fn columns(rows: &[Vec<String>], right: impl Fn(usize) -> bool, gap: &str) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let widths = Vec::from_iter((0..).map_while(width).map(|it| it.min(200)));
    let line = |row: &Vec<String>| {
        let pad = |((column, cell), width): ((usize, &String), &usize)| match right(column) {
            true => format!("{:>width$}", plain(cell)),
            false => format!("{:<width$}", plain(cell)),
        };
        Vec::from_iter(row.iter().enumerate().zip(&widths).map(pad)).join(gap).trim_end().into()
    };
    rows.iter().map(line).collect()
}

fn write_csv(out: &mut dyn Write, rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut writer = crate::output::csv::writer(Vec::new());
    rows.into_iter().try_for_each(|row| {
        writer.write_record(row.iter().map(|it| crate::output::csv::cell(it)))
    })?;
    Ok(out.write_all(&writer.into_inner()?)?)
}

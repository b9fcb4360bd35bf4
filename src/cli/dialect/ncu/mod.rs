//! The dialect of scripts that were written for `ncu`.

mod lists;
mod pages;
mod source;

use super::flags::Translated;
use crate::catalog::Catalog;
use crate::catalog::yaml::Node;
use crate::document::Document;
use crate::output::{self, Format, Options, Page};
use crate::text::plain;
use crate::trace::Process;
use anyhow::Result;
use std::io::Write;
use std::path::Path;

const EXTENSION: &str = ".ncu-rep";

/// Labels, and the values that they stand for.
type Rows = Vec<(String, String)>;

struct Section {
    id: String,
    title: String,
    rows: Rows,
    more: Rows,
    tables: Vec<(String, Rows)>,
}

fn sections(data: &Node) -> Result<Vec<Section>> {
    let rows = |node: Option<&Node>| -> Result<Rows> {
        let pairs = node.map(Node::pairs).transpose()?.unwrap_or_default();
        pairs.into_iter().map(|(label, key)| Ok((label.into(), key.text()?.into()))).collect()
    };
    let section = |(id, node): (&str, &Node)| {
        let mut fields = node.fields()?;
        let tables = fields.take("tables").map(Node::pairs).transpose()?.unwrap_or_default();
        Ok(Section {
            id: id.into(),
            title: fields.text("title")?,
            rows: rows(fields.take("rows"))?,
            more: rows(fields.take("more"))?,
            tables: tables
                .into_iter()
                .map(|(name, it)| Ok((name.into(), rows(Some(it))?)))
                .collect::<Result<_>>()?,
        })
    };
    data.fields()?.need("sections")?.pairs()?.into_iter().map(section).collect()
}

/// `%i` is the lowest number that gives a new file.
fn report_name(name: &str) -> String {
    let name = format!("{}{EXTENSION}", name.trim_end_matches(EXTENSION));
    let is_new = |name: &String| crate::files::expand(name).map_or(true, |it| !it.exists());
    let mut numbered = (1..)
        .take_while(|_| name.contains("%i"))
        .map(|it: u32| name.replace("%i", &it.to_string()));
    numbered.find(is_new).unwrap_or(name.clone())
}

pub fn run(data: &Node, asked: Translated) -> Result<u8> {
    let import = asked.get("import").map(|name| match format!("{name}{EXTENSION}") {
        longer if Path::new(&longer).is_file() && !Path::new(name).is_file() => {
            format!("--import={longer}")
        }
        _ => format!("--import={name}"),
    });
    let export = asked.get("export").map(|name| format!("--export={}", report_name(name)));
    let flags = import.into_iter().chain(export).chain(["--exact-export".into()]);
    let (mut cli, sections) = (super::parse(&asked, flags), sections(data)?);
    if let Some(what) = asked.get("list") {
        return lists::write(what, &asked, &cli).map(|()| 0);
    }
    let is_live = cli.import.is_none();
    if is_live && !cli.run.timing_only && cli.run.plan.is_none() && cli.run.resume.is_none() {
        let request = cli.request.resolve(&Catalog::load(&cli.request.section_folder)?, false)?;
        let chosen = sections.iter().filter(|it| request.sections.contains(&it.id));
        cli.request.metrics.extend(chosen.flat_map(|it| &it.more).map(|row| row.1.clone()));
    }
    let is_shown = cli.output.export.is_none()
        || asked.has("details")
        || cli.output.csv
        || cli.output.log_file.is_some();
    let asks_auto = asked.flags.iter().any(|it| it == "auto" || it == "--print-units=auto");
    let show = |document: &Document, options: &Options, out: &mut dyn Write| {
        let trace = document.trace;
        if trace.info.mode.is_none() || !matches!(options.format, Format::Text | Format::Csv) {
            return output::write(document, options, out);
        }
        for process in trace.processes.values().filter(|_| is_live && !asked.has("quiet")) {
            let Process { pid, name, .. } = &**process;
            writeln!(out, "==PROF== Connected to process {pid} ({})", plain(name))?;
            writeln!(out, "==PROF== Disconnected from process {pid}")?;
        }

        let scaled =
            !options.base_units && (options.format == Format::Text || !is_live || asks_auto);

        let pages =
            pages::Pages { document, trace, options, sections: &sections, asked: &asked, scaled };
        match (options.page, options.format) {
            _ if !is_shown => Ok(()),
            (Page::Source, Format::Csv) => source::write(trace, options, asked.has("sass"), out),
            (Page::Source, _) => output::write(document, options, out),
            (_, Format::Csv) => pages.csv(out),
            _ => pages.text(out),
        }
    };
    crate::cli::run(cli, &show)
}

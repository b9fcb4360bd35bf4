//! One HTML file that works offline. The data goes in as JSON, and the page's script shows it only
//! as text nodes, so no name can become markup.

mod block;
mod code;
mod kernels;
mod summary;
mod timeline;

use crate::document::Document;
use crate::document::diff::Diff;
use anyhow::Result;
use std::io::Write;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src \
     'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n",
    "<link rel=\"icon\" href=\"data:,\">\n<title>gpucount</title>\n<style>\n",
    include_str!("page/style.css"),
    "</style>\n<body>\n<noscript>This report needs JavaScript.</noscript>\n",
);
const SCRIPT: &str = concat!(
    "<script>\n\"use strict\";\n",
    include_str!("page/elements.js"),
    include_str!("page/address.js"),
    include_str!("page/table.js"),
    include_str!("page/findings.js"),
    include_str!("page/charts.js"),
    include_str!("page/source.js"),
    include_str!("page/kernels.js"),
    include_str!("page/passes.js"),
    include_str!("page/steps.js"),
    include_str!("page/summary.js"),
    include_str!("page/tracks.js"),
    include_str!("page/timeline.js"),
    include_str!("page/code.js"),
    include_str!("page/roofline.js"),
    include_str!("page/search.js"),
    include_str!("page/diff.js"),
    include_str!("page/page.js"),
    "</script>\n</html>\n",
);

fn page(out: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    out.write_all(HEAD.as_bytes())?;
    fill(out)?;
    Ok(out.write_all(SCRIPT.as_bytes())?)
}

pub fn write(document: &Document, out: &mut dyn Write) -> Result<()> {
    page(out, |out| {
        summary::write(document, out)?;
        if document.run.counters.is_some() {
            kernels::write(document, out)?;
        }
        if let Some(program) = &document.program {
            code::write(document, program, out)?;
        }
        if document.trace.info.is_traced() {
            timeline::write(document, out)?;
        }
        Ok(())
    })
}

pub fn write_diff(diff: &Diff, out: &mut dyn Write) -> Result<()> {
    page(out, |out| {
        block::write(out, "diff", diff)?;
        block::write(out, "outcomes", &diff.outcomes())?;
        block::write(out, "labels", &std::collections::BTreeMap::from_iter(&diff.labels))
    })
}

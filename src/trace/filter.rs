//! Applies launch filters to a saved report.

use super::{Axis, Trace};
use crate::failure::usage;
use crate::selection::{Candidate, Filter, RangePattern, Selection};
use crate::store::Report;
use crate::store::launches::Launches;
use anyhow::{Context, Result};
use std::collections::HashMap;

impl Trace<'_> {
    /// The IDs of the launches that the selection keeps.
    pub fn selected(&self, selection: &Selection) -> Result<Vec<i64>> {
        let new = || Filter::new(selection).map_err(usage);
        let first = new()?;
        let sites = if first.uses_ranges() { self.report.sites()? } else { HashMap::new() };
        let own_ranges = self.info.mode.is_some_and(|mode| mode.has_ranges());
        if first.uses_ranges() && sites.is_empty() && !own_ranges {
            return Err(usage(
                "this report does not say which NVTX ranges its launches were in: profile again \
                 with the filter",
            ));
        }
        let accepted: HashMap<i64, bool> =
            self.kernels.iter().map(|(&id, it)| (id, first.accepts_name(&it.mangled))).collect();
        // As in a run, -s and -c count in each process.
        let filters = self.processes.keys().map(|&process| Ok((process, new()?)));
        let (mut filters, mut kept) = (filters.collect::<Result<HashMap<_, _>>>()?, Vec::new());
        self.report.each_launch_row(Launches::All, |row| {
            let (kernel, facts) = self.shape(row.shape).context("a launch has no shape")?;
            let site = row.site.and_then(|site| sites.get(&site));
            let labels = site.into_iter().flat_map(|site| site.along(Axis::Range));
            let labels = labels.chain(own_ranges.then_some(kernel.mangled.as_str()));
            let ranges = labels.map(|label| label.split_once('@').unwrap_or(("", label)));
            let is_open = |pattern: &RangePattern| pattern.find(ranges.clone()).is_some();
            let candidate = Candidate {
                kernel: kernel.id as u64,
                shape: row.shape as u64,
                name_accepted: accepted[&kernel.id],
                device: facts.shape.device,
                context: row.context,
                stream: row.stream,
            };
            let filter = filters.get_mut(&row.process).context("a launch has no process")?;
            if filter.select(candidate, first.ranges_allow(is_open)) {
                kept.push(row.id);
            }
            Ok(())
        })?;
        Ok(kept)
    }
}

pub fn narrow(report: &mut Report, selection: &Selection) -> Result<()> {
    let kept = Trace::new(report)?.selected(selection)?;
    if kept.len() as u64 == report.launch_count()? { Ok(()) } else { report.keep_launches(&kept) }
}

//! Applies launch filters to a saved report, in a copy of it.

use super::sites::Axis;
use super::view::View;
use super::{Report, open};
use crate::failure::usage;
use crate::selection::{Candidate, Filter, RangePattern, Selection};
use anyhow::Result;
use std::collections::HashMap;

impl Report {
    /// Returns the IDs of the launches that the selection leaves out.
    fn unselected(&self, selection: &Selection) -> Result<Vec<i64>> {
        let (view, sites) = (View::new(self)?, self.sites()?);
        let new = || Filter::new(selection).map_err(usage);
        let first = new()?;
        let own_ranges = self.info.mode.is_some_and(|mode| mode.has_ranges());
        if first.uses_ranges() && sites.is_empty() && !own_ranges {
            return Err(usage(
                "this report does not say which NVTX ranges its launches were in: profile again \
                 with the filter",
            ));
        }
        let accepted: HashMap<i64, bool> =
            view.kernels.iter().map(|(&id, it)| (id, first.accepts_name(&it.mangled))).collect();
        // As in a run, -s and -c count in each process.
        let (mut filters, mut dropped) = (HashMap::new(), Vec::new());
        view.each_row(|launch| {
            if let std::collections::hash_map::Entry::Vacant(entry) =
                filters.entry(launch.process.pid)
            {
                entry.insert(new()?);
            }
            let (facts, site) = (launch.facts, launch.site.and_then(|site| sites.get(&site)));
            let ranges = site
                .into_iter()
                .flat_map(|site| site.along(Axis::Range))
                .chain(own_ranges.then_some(launch.kernel.mangled.as_str()));
            let is_open = |pattern: &RangePattern| {
                pattern
                    .find(ranges.clone().map(|label| label.split_once('@').unwrap_or(("", label))))
                    .is_some()
            };
            let candidate = Candidate {
                kernel: launch.kernel.id as u64,
                shape: launch.shape_id as u64,
                name_accepted: accepted[&launch.kernel.id],
                device: facts.shape.device,
                context: facts.context,
                stream: facts.stream,
            };
            let selected = filters
                .get_mut(&launch.process.pid)
                .is_some_and(|filter| filter.select(candidate, first.ranges_allow(is_open)));
            dropped.extend((!selected).then_some(launch.id));
            Ok(())
        })?;
        Ok(dropped)
    }

    pub fn narrow(&mut self, selection: &Selection) -> Result<()> {
        let dropped = self.unselected(selection)?;
        if dropped.is_empty() {
            return Ok(());
        }
        self.db = open::scratch_copy(&self.db)?;
        self.info.narrowed = true;
        self.atomically(|report| {
            report.run("CREATE TEMP TABLE dropped (id INTEGER PRIMARY KEY)", ())?;
            dropped
                .iter()
                .try_for_each(|id| report.run("INSERT INTO dropped VALUES (?)", [id]).map(drop))?;
            // Summed counters include the launches that go, so what needs them becomes absent.
            let subject = if report.info.pools_launches() { "s.id" } else { "s.kernel" };
            report.run(
                &format!(
                    "DELETE FROM totals WHERE subject IN (SELECT {subject} FROM launch_rows l \
                     JOIN shapes s ON s.id = l.shape WHERE l.id IN dropped)"
                ),
                (),
            )?;
            for (table, column) in
                [("launch_rows", "id"), ("launch_passes", "launch"), ("sample_rows", "launch")]
            {
                report.run(&format!("DELETE FROM {table} WHERE {column} IN dropped"), ())?;
            }
            Ok(())
        })?;
        if self.info.is_traced() {
            // How long the GPU was idle does not depend on which launches are shown.
            let idle = (self.info.gpu_span, self.info.gpu_busy);
            self.summarize_timeline()?;
            (self.info.gpu_span, self.info.gpu_busy) = idle;
        }
        Ok(())
    }
}

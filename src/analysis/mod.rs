//! What a report means, as plain data: totals, attribution and findings.

pub mod attribution;
pub mod findings;
mod idle;
pub mod kernels;
pub mod pairs;
mod phases;
pub mod schedule;
pub mod source;
mod stalls;
mod steps;
pub mod tally;

use crate::journal::Mode;
use crate::report::events::WorkKind;
use crate::report::sites::Site;
use crate::report::view::View;
use anyhow::Result;
use idle::Idle;
use schedule::{PhaseSummary, Schedule};
use std::collections::HashMap;
use tally::{SiteTotal, Sum, Tally};

/// A run in which every launch was traced, taken as a whole.
pub struct Program<'a> {
    pub view: &'a View<'a>,
    site_totals: Vec<SiteTotal>,
    sites: HashMap<i64, Site>,
    pub total: Sum,
    /// Only an overview looks at the order of the work.
    pub idle: Option<Idle>,
    /// Longest first.
    pub phases: Vec<PhaseSummary>,
    /// The one phase that is steady, where the user has chosen one.
    pub only_phase: Option<usize>,
}

impl<'a> Program<'a> {
    pub fn new(view: &'a View<'a>, only_phase: Option<usize>) -> Result<Self> {
        let (report, sites) = (view.report, view.report.sites()?);
        let mut tally = Tally::new(report.disturbances()?);
        let (phases, idle) = if report.info.mode == Some(Mode::Overview) {
            let Schedule { phases, idle } = Schedule::new(view, &sites, &mut tally, only_phase)?;
            (phases, Some(idle))
        } else {
            report.each_work(|it| tally.add(&it, true))?;
            (Vec::new(), None)
        };
        let site_totals = tally.finish(view)?;
        Ok(Self {
            view,
            total: site_totals.iter().collect(),
            site_totals,
            sites,
            idle,
            phases,
            only_phase,
        })
    }

    /// How many steps the steady sums are of, where they are all of one loop.
    pub fn steps(&self) -> Option<usize> {
        let only = self.only_phase.or((self.phases.len() == 1).then_some(0))?;
        Some(self.phases[only].steady_steps).filter(|&steps| steps > 1)
    }

    fn site(&self, site: Option<u32>) -> Option<&Site> {
        self.sites.get(&site?.into())
    }
}

/// The mangled name.
fn kernel_name<'a>(view: &'a View, what: WorkKind) -> Option<&'a str> {
    let WorkKind::Kernel(shape) = what else { return None };
    Some(&view.shape(shape.into())?.0.mangled)
}

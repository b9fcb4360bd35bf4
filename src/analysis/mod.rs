//! What a report means, as plain data: totals, attribution and findings.

pub mod attribution;
pub mod costs;
pub mod diagnoses;
pub mod figures;
mod fusion;
mod graph_operators;
pub mod idle;
pub mod kernels;
pub mod pairs;
mod phases;
mod quiet;
pub mod ranks;
pub mod schedule;
mod simulator;
pub mod source;
mod stalls;
mod typical;

pub mod tally;
pub mod tracks;

use crate::journal::Mode;
use crate::trace::{Site, Trace, WorkKind};
use anyhow::Result;
use costs::Costs;
use idle::Idle;
use schedule::{PhaseSummary, Schedule};
use std::collections::HashMap;
use tally::{SiteTotal, Sum, Tally};
use typical::TypicalStep;

/// A run in which every launch was traced, taken as a whole.
pub struct Program<'a> {
    pub trace: &'a Trace<'a>,
    site_totals: Vec<SiteTotal>,
    sites: HashMap<i64, Site>,
    pub total: Sum,
    /// Only an overview looks at the order of the work.
    pub idle: Option<Idle>,
    /// Longest first.
    pub phases: Vec<PhaseSummary>,
    /// The one phase that is steady, where the user has chosen one.
    pub only_phase: Option<usize>,
    /// A step of each of the longest phases, with what its operators need.
    pub typical_steps: Vec<(TypicalStep, Costs)>,
    /// Those of an overview's processes that are ranks, or else its busiest one.
    pub ranks: Vec<ranks::RankStep>,
}

impl<'a> Program<'a> {
    pub fn new(trace: &'a Trace<'a>, only_phase: Option<usize>) -> Result<Self> {
        let (report, sites) = (trace.report, trace.report.sites()?);
        let mut tally = Tally::new(report.disturbances()?);
        let mut typical_steps = Vec::new();
        let (phases, idle, ranks) = if report.info.mode == Some(Mode::Overview) {
            let schedule = Schedule::new(trace, &sites, &mut tally, only_phase)?;
            for mut step in schedule.typical_steps {
                graph_operators::add(&mut step, &sites);
                let costs = Costs::new(trace, &step)?;
                typical_steps.push((step, costs));
            }
            (schedule.phases, Some(schedule.idle), schedule.ranks)
        } else {
            match trace.info.samples() {
                true => report.each_work(|it| tally.add(&it, true))?,
                false => report.work_totals()?.into_iter().for_each(|it| tally.add_total(it)),
            }
            (Vec::new(), None, Vec::new())
        };
        let site_totals = tally.finish(trace)?;
        Ok(Self {
            trace,
            total: site_totals.iter().collect(),
            site_totals,
            sites,
            idle,
            phases,
            only_phase,
            typical_steps,
            ranks,
        })
    }

    /// How many steps the steady sums are of, where they are all of one loop.
    pub fn steps(&self) -> Option<usize> {
        Some(self.phases[self.phase()?].steady_steps).filter(|&steps| steps > 1)
    }

    /// The phase that the steady sums are of, unless they add several up.
    pub fn phase(&self) -> Option<usize> {
        self.only_phase.or((self.phases.len() == 1).then_some(0))
    }

    pub fn site(&self, site: Option<u32>) -> Option<&Site> {
        self.sites.get(&site?.into())
    }
}

/// The mangled name.
fn kernel_name<'a>(trace: &'a Trace, what: WorkKind) -> Option<&'a str> {
    let WorkKind::Kernel(shape) = what else { return None };
    Some(&trace.shape(shape.into())?.0.mangled)
}

//! What a report means, as plain data: totals, attribution and findings.

pub mod attribution;
pub mod findings;
mod idle;
pub mod kernels;
pub mod pairs;
pub mod source;
mod stalls;
mod steady;
pub mod tally;

use crate::journal::Mode;
use crate::report::events::{What, Work};
use crate::report::sites::Site;
use crate::report::view::View;
use anyhow::Result;
use idle::Idle;
use std::collections::HashMap;
use tally::{Cell, Sum, Tally};

/// A run in which every launch was traced, taken as a whole.
pub struct Program<'a> {
    pub view: &'a View<'a>,
    cells: Vec<Cell>,
    sites: HashMap<i64, Site>,
    pub total: Sum,
    /// Only an overview looks at the order of the work.
    pub idle: Option<Idle>,
}

impl<'a> Program<'a> {
    pub fn new(view: &'a View<'a>) -> Result<Self> {
        let report = view.report;
        let mut tally = Tally::new(report.disturbances()?);
        let mut idle = None;
        if report.info.mode == Some(Mode::Overview) {
            let mut work: Vec<Work> = Vec::new();
            report.each_work(|it| work.push(it))?;
            work.sort_unstable_by_key(|it| it.start);
            let kernel = |what| kernel_name(view, what);
            // A program that starts the profiler itself, or filters that skip, have left the
            // warm-up out.
            let is_chosen = report.info.selection.wait_for_start || report.info.narrowed;
            let warm_up = if is_chosen {
                steady::WarmUp::default()
            } else {
                steady::warm_up(&work, &tally.disturbances, kernel)
            };
            let first = warm_up.first_steady;
            work.iter().enumerate().for_each(|(index, it)| tally.add(it, index >= first));
            idle = Some(Idle::new(report, &work, &warm_up, &tally.disturbances)?);
        } else {
            report.each_work(|it| tally.add(&it, true))?;
        }
        let cells = tally.finish(view)?;
        let total: Sum = cells.iter().collect();
        idle.iter_mut().for_each(|idle| idle.stretch(total.steady.time));
        Ok(Self { view, cells, sites: report.sites()?, total, idle })
    }

    fn site(&self, site: Option<u32>) -> Option<&Site> {
        self.sites.get(&site?.into())
    }
}

/// The mangled name.
fn kernel_name<'a>(view: &'a View, what: What) -> Option<&'a str> {
    let What::Kernel(shape) = what else { return None };
    Some(&view.shape(shape.into())?.0.mangled)
}

//! Gives the nodes of a CUDA graph the operators that their sites describe.

use super::typical::{Task, TypicalStep};
use crate::trace::Site;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// Nodes of one site that follow each other in a stream are one call of its operator. Where a kernel
/// comes twice among them they may be several calls, and are left without.
pub fn add(step: &mut TypicalStep, sites: &HashMap<i64, Site>) {
    for graph in step.calls.iter().filter(|it| it.tasks.len() > 1) {
        let mut nodes = Vec::from_iter(&mut step.tasks[graph.tasks.clone()]);
        nodes.sort_by_key(|it| it.work.stream);
        let place = |it: &Task| (it.work.stream, it.work.site);
        for call in nodes.chunk_by_mut(|a, b| place(a) == place(b)) {
            let site = call[0].work.site.and_then(|it| sites.get(&it.into()));
            let Some(operator) = site.and_then(|it| it.operator.as_ref()) else { continue };
            let kernels = HashSet::<_>::from_iter(call.iter().map(|it| it.work.what));
            if kernels.len() == call.len() && call.iter().all(|it| it.operator.is_none()) {
                let id = step.operators.last_key_value().map_or(0, |(last, _)| last + 1);
                Rc::make_mut(&mut step.operators).insert(id, operator.clone());
                call.iter_mut().for_each(|it| it.operator = Some(id));
            }
        }
    }
}

//! What each executable graph would run if it were launched now.

use crate::nvidia::graph::{Executable, Graph, GraphChange, Work};
use std::collections::HashMap;

#[derive(Default)]
pub struct Graphs {
    live: HashMap<Executable, Graph>,
    created: usize,
}

impl Graphs {
    pub fn get(&self, executable: Executable) -> Option<&Graph> {
        self.live.get(&executable)
    }

    pub fn apply(&mut self, executable: Executable, change: GraphChange) {
        match change {
            GraphChange::Created(graph) => {
                self.created += 1;
                self.live.insert(executable, Graph { number: self.created, ..graph });
            }
            GraphChange::Destroyed => drop(self.live.remove(&executable)),
            change => {
                if let Some(graph) = self.live.get_mut(&executable)
                    && let Err(obstacle) = edit(graph, change)
                {
                    graph.block(obstacle);
                }
            }
        }
    }
}

fn edit(graph: &mut Graph, change: GraphChange) -> Result<(), String> {
    let unknown = || "an update of it could not be followed".to_owned();
    match change {
        GraphChange::Node(handle, work) => {
            let work: Work = work?;
            graph
                .nodes
                .iter_mut()
                .find(|node| node.handle == Some(handle))
                .ok_or_else(unknown)?
                .work = work;
        }
        GraphChange::Enabled(handle, enabled) => {
            graph
                .nodes
                .iter_mut()
                .find(|node| node.handle == Some(handle))
                .ok_or_else(unknown)?
                .enabled = enabled;
        }
        // Nodes keep the handles that they had at instantiation, and whether they are enabled.
        GraphChange::Updated(mut new) => {
            // The driver pairs nodes by their edges. Only where both graphs were built in the same
            // order is that also the order here.
            let alike = new
                .nodes
                .iter()
                .map(|node| &node.after)
                .eq(graph.nodes.iter().map(|node| &node.after));
            if !alike && graph.nodes.iter().any(|node| !node.enabled) {
                return Err(unknown());
            }
            for (node, old) in new.nodes.iter_mut().zip(&graph.nodes) {
                (node.handle, node.enabled) = (old.handle.filter(|_| alike), old.enabled);
            }
            *graph = Graph { number: graph.number, ..new };
        }
        GraphChange::Unknown(name) => return Err(format!("it was changed by cu{name}")),
        GraphChange::Created(_) | GraphChange::Destroyed => {}
    }
    Ok(())
}

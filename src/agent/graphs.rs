//! What each executable graph would run if it were launched now.

use crate::nvidia::graph::{Executable, Graph, GraphChange, Work};
use std::collections::HashMap;

#[derive(Default)]
pub struct Graphs(HashMap<Executable, Graph>);

impl Graphs {
    pub fn get(&self, executable: Executable) -> Option<&Graph> {
        self.0.get(&executable)
    }

    pub fn apply(&mut self, executable: Executable, change: GraphChange) {
        match change {
            GraphChange::Created(graph) => drop(self.0.insert(executable, graph)),
            GraphChange::Destroyed => drop(self.0.remove(&executable)),
            change => {
                if let Some(graph) = self.0.get_mut(&executable)
                    && let Err(obstacle) = edit(graph, change)
                {
                    graph.obstacle = Some(obstacle);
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
            graph.nodes.iter_mut().find(|node| node.handle == handle).ok_or_else(unknown)?.work =
                work;
        }
        GraphChange::Enabled(handle, enabled) => {
            graph
                .nodes
                .iter_mut()
                .find(|node| node.handle == handle)
                .ok_or_else(unknown)?
                .enabled = enabled;
        }
        // Nodes keep the handles that they had at instantiation, and whether they are enabled.
        GraphChange::Updated(new) if new.nodes.len() == graph.nodes.len() => {
            graph.obstacle = new.obstacle;
            for (node, new) in graph.nodes.iter_mut().zip(new.nodes) {
                node.work = new.work;
            }
        }
        _ => return Err(unknown()),
    }
    Ok(())
}

//! Where the nodes of CUDA graphs were made, so that their work has the site of its capture.

use super::sites::Origin;
use std::collections::HashMap;

/// A program that captures again and again makes nodes without end. The older half is forgotten.
const MOST_NODES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Maker {
    /// A captured call, by its correlation ID.
    Call(u32),
    Site(Origin),
}

#[derive(Default)]
pub struct Nodes {
    makers: HashMap<u64, Maker>,
    older: HashMap<u64, Maker>,
    /// Those whose maker is still a call, which will be forgotten.
    unsettled: Vec<u64>,
}

impl Nodes {
    pub fn add(&mut self, node: u64, maker: Maker) {
        if self.makers.len() >= MOST_NODES / 2 {
            self.older = std::mem::take(&mut self.makers);
        }
        self.unsettled.extend(matches!(maker, Maker::Call(_)).then_some(node));
        self.makers.insert(node, maker);
    }

    pub fn maker(&self, node: u64) -> Option<Maker> {
        self.makers.get(&node).or(self.older.get(&node)).copied()
    }

    pub fn sites(&self) -> impl Iterator<Item = u64> {
        self.makers.values().chain(self.older.values()).filter_map(|maker| match maker {
            Maker::Site(Origin::Known(site)) => Some(*site),
            _ => None,
        })
    }

    /// Replaces calls by their sites, where those are known.
    pub fn settle(&mut self, origin: impl Fn(u32) -> Origin) {
        for node in std::mem::take(&mut self.unsettled) {
            if let Some(Maker::Call(call)) = self.maker(node) {
                match origin(call) {
                    Origin::Pending => self.unsettled.push(node),
                    known => self.add(node, Maker::Site(known)),
                }
            }
        }
    }
}

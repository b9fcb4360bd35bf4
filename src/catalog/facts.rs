//! Values that need no counter: what the driver says about a launch and its device.

use crate::journal::Shape;
use crate::nvidia::driver::ATTRIBUTES;

pub const DEVICE_PREFIX: &str = "device__attribute_";

/// What is known of a launch besides its counters.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Facts {
    pub shape: Shape,
    pub resident_blocks: Option<u32>,
    /// On the whole GPU, for a launch with clusters.
    pub resident_clusters: Option<u32>,
    pub context: u32,
    pub stream: u32,
}

type Fact = (&'static str, &'static str, fn(&Facts) -> Option<u32>);

/// Each name with its unit. The other `launch__` values are formulas over these.
pub const LAUNCH_FACTS: [Fact; 17] = [
    ("launch__grid_dim_x", "block", |facts| Some(facts.shape.grid[0])),
    ("launch__grid_dim_y", "block", |facts| Some(facts.shape.grid[1])),
    ("launch__grid_dim_z", "block", |facts| Some(facts.shape.grid[2])),
    ("launch__block_dim_x", "thread", |facts| Some(facts.shape.block[0])),
    ("launch__block_dim_y", "thread", |facts| Some(facts.shape.block[1])),
    ("launch__block_dim_z", "thread", |facts| Some(facts.shape.block[2])),
    ("launch__cluster_dim_x", "block", |facts| Some(facts.shape.cluster[0])),
    ("launch__cluster_dim_y", "block", |facts| Some(facts.shape.cluster[1])),
    ("launch__cluster_dim_z", "block", |facts| Some(facts.shape.cluster[2])),
    ("launch__registers_per_thread", "register", |facts| Some(facts.shape.registers)),
    ("launch__shared_mem_per_block_static", "byte", |facts| Some(facts.shape.static_shared)),
    ("launch__shared_mem_per_block_dynamic", "byte", |facts| Some(facts.shape.dynamic_shared)),
    ("launch__local_mem_per_thread", "byte", |facts| Some(facts.shape.local)),
    ("launch__occupancy_blocks_by_driver", "block", |facts| facts.resident_blocks),
    ("launch__cluster_max_active", "", |facts| facts.resident_clusters),
    ("launch__context_id", "", |facts| Some(facts.context)),
    ("launch__stream_id", "", |facts| Some(facts.stream)),
];

pub fn names() -> impl Iterator<Item = String> {
    let of_device = ATTRIBUTES.iter().map(|(name, _)| format!("{DEVICE_PREFIX}{name}"));
    LAUNCH_FACTS.iter().map(|(name, ..)| (*name).to_owned()).chain(of_device)
}

/// Whether the name is ours to answer, rather than the host library's.
pub fn is_own(name: &str) -> bool {
    name.starts_with("launch__") || name.starts_with(DEVICE_PREFIX)
}

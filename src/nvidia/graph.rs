//! Reads a CUDA graph into a list of work, in an order that respects its edges.

use super::driver::{Handle, Stream, cu};
use super::launch::{Attribute, Borrowed, Geometry, Launch};
use super::transfers::{Fill, Transfer};
use super::{Span, slice};
use std::collections::{BTreeSet, HashMap};
use std::ptr::null_mut;

/// Why a graph cannot be replayed, as a clause that follows "because".
type Outcome<T> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Executable(pub u64);

impl Executable {
    pub fn launch(self, stream: Stream) -> super::Result<()> {
        // SAFETY: the driver checks both handles.
        unsafe { cu!(cuGraphLaunch(self.0, stream.0)) }
    }
}

#[derive(Clone)]
pub enum Work {
    Launch(Launch),
    Transfer(Transfer),
    /// A copy whose host source is read each time the graph is launched.
    Upload(HostSource),
    /// Leaves device memory alone.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct HostSource {
    to: Span,
    from: u64,
}

impl HostSource {
    /// # Safety
    /// The program is launching the graph.
    pub(super) unsafe fn read(self) -> Transfer {
        // SAFETY: the launch is about to read the same bytes.
        let bytes = unsafe { slice(self.from as *const u8, self.to.bytes as usize) }.to_vec();
        Transfer::Upload { to: self.to.address, bytes }
    }
}

pub struct Node {
    /// `None` once an update has left it unknown which of the program's nodes this is.
    pub handle: Option<u64>,
    /// The nodes that it waits for, by the order of their creation.
    pub after: Vec<usize>,
    pub enabled: bool,
    pub work: Work,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Why its nodes cannot be replayed apart.
    pub obstacle: Option<String>,
    /// Why it cannot even be launched again as a whole, since that would be seen outside the GPU.
    pub unrepeatable: Option<String>,
    /// It allocates memory, which may outlive its launch.
    pub allocates: bool,
    /// It runs kernels that are not among `nodes`.
    pub hides_kernels: bool,
    /// Counts the graphs of the process, from 1.
    pub number: usize,
}

impl Graph {
    /// Neither its nodes nor the whole can be replayed.
    pub fn block(&mut self, obstacle: String) {
        (self.unrepeatable, self.obstacle) = (Some(obstacle.clone()), Some(obstacle));
    }
}

pub enum GraphChange {
    Created(Graph),
    Updated(Graph),
    Node(u64, Outcome<Work>),
    Enabled(u64, bool),
    /// A call whose effect is not known, by name.
    Unknown(String),
    Destroyed,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct KernelNode {
    function: usize,
    geometry: Geometry,
    parameters: usize,
    extra: usize,
    kernel: usize,
    context: usize,
}

/// One side of the driver's three-dimensional copy.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Side {
    pub x: u64,
    pub y: u64,
    pub z: u64,
    pub level: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
    pub reserved: u64,
    pub pitch: u64,
    pub height: u64,
}

impl Side {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;

    /// The first byte, and whether it lies on the host.
    fn start(&self) -> (u64, bool) {
        let base = if self.memory == Self::HOST { self.host } else { self.device };
        let address = base + (self.z * self.height + self.y) * self.pitch + self.x;
        (address, super::driver::device_of(address).is_none())
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Copy3d {
    pub from: Side,
    pub to: Side,
    pub extent: [u64; 3],
}

fn unreadable(error: super::Error) -> String {
    format!("the driver would not describe it: {error}")
}

/// # Safety
/// `graph` is a live graph.
pub(super) unsafe fn read(graph: u64) -> Graph {
    let mut result = Graph::default();
    // SAFETY: the caller's promise.
    if let Err(obstacle) = unsafe { append(graph, &mut result) } {
        result.hides_kernels = true;
        result.block(obstacle);
    }
    result
}

/// # Safety
/// `graph` is a live graph.
unsafe fn append(graph: u64, result: &mut Graph) -> Outcome<()> {
    // SAFETY: the nodes belong to the live graph, and each getter matches its node's type.
    unsafe {
        for (handle, after) in sorted_nodes(graph).map_err(unreadable)? {
            let mut kind = 0_u32;
            cu!(cuGraphNodeGetType(handle, &raw mut kind)).map_err(unreadable)?;
            let work = match kind {
                0 => {
                    let mut node = KernelNode::default();
                    cu!(cuGraphKernelNodeGetParams_v2(handle, &raw mut node))
                        .map_err(unreadable)?;
                    kernel(handle, &raw const node)
                }
                1 => {
                    let mut node = Copy3d::default();
                    cu!(cuGraphMemcpyNodeGetParams(handle, &raw mut node)).map_err(unreadable)?;
                    copy(&node)
                }
                2 => {
                    let mut node: Fill = std::mem::zeroed();
                    cu!(cuGraphMemsetNodeGetParams(handle, &raw mut node)).map_err(unreadable)?;
                    Ok(fill(node))
                }
                4 => {
                    let mut child = 0_u64;
                    cu!(cuGraphChildGraphNodeGetGraph(handle, &raw mut child))
                        .map_err(unreadable)?;
                    append(child, result).map(|()| Work::Nothing)
                }
                // Empty nodes, and those that wait for or record an event.
                5..=7 => Ok(Work::Nothing),
                3 => Err("it has a host node".into()),
                10 | 11 => {
                    result.allocates = true;
                    Err("it allocates or frees memory".into())
                }
                13 => {
                    result.hides_kernels = true;
                    Err("it has a conditional node".into())
                }
                _ => Err(format!("it has a node of type {kind}")),
            };
            if kind == 1 && matches!(work, Ok(Work::Nothing)) {
                result.unrepeatable = Some("it copies to the host".into());
            }
            match work {
                Err(obstacle) if matches!(kind, 0 | 13) => result.obstacle = Some(obstacle),
                Ok(work) => {
                    result.nodes.push(Node { handle: Some(handle), after, enabled: true, work })
                }
                Err(obstacle) => result.block(obstacle),
            }
        }
    }
    Ok(())
}

/// # Safety
/// `graph` is a live graph.
unsafe fn sorted_nodes(graph: u64) -> super::Result<Vec<(u64, Vec<usize>)>> {
    let none = null_mut::<u64>();
    let (mut count, mut edges) = (0_usize, 0_usize);
    // SAFETY: each list is asked for its length first, and then given that much room.
    let (nodes, from, to) = unsafe {
        cu!(cuGraphGetNodes(graph, none, &raw mut count))?;
        cu!(cuGraphGetEdges_v2(graph, none, none, none, &raw mut edges))?;
        let mut nodes = vec![0_u64; count];
        let [mut from, mut to, mut data] = [(); 3].map(|()| vec![0_u64; edges]);
        if count > 0 {
            cu!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count))?;
        }
        if edges > 0 {
            cu!(cuGraphGetEdges_v2(
                graph,
                from.as_mut_ptr(),
                to.as_mut_ptr(),
                data.as_mut_ptr(),
                &raw mut edges
            ))?;
        }
        (nodes, from, to)
    };
    let index: HashMap<u64, usize> = nodes.iter().copied().zip(0..).collect();
    let mut waiting = vec![0_usize; nodes.len()];
    let mut earlier = vec![Vec::new(); nodes.len()];
    let mut followers = vec![Vec::new(); nodes.len()];
    for (from, to) in from.iter().zip(&to) {
        waiting[index[to]] += 1;
        earlier[index[to]].push(index[from]);
        followers[index[from]].push(index[to]);
    }
    // Among the nodes that are ready, the one created first goes first.
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&node| waiting[node] == 0).collect();
    let mut order = Vec::new();
    while let Some(node) = ready.pop_first() {
        order.push((nodes[node], std::mem::take(&mut earlier[node])));
        for &follower in &followers[node] {
            waiting[follower] -= 1;
            if waiting[follower] == 0 {
                ready.insert(follower);
            }
        }
    }
    Ok(order)
}

/// # Safety
/// `node` is a live kernel node, and `parameters` are ones that the driver has accepted for it.
pub(super) unsafe fn kernel(node: u64, parameters: *const KernelNode) -> Outcome<Work> {
    // SAFETY: the caller's promise; an attribute's value is 64 bytes.
    let (parameters, attributes) = unsafe {
        let set = |(id, word): (u32, usize)| {
            let mut attribute = Attribute::new(id, 0);
            cu!(cuGraphKernelNodeGetAttribute(node, id, attribute.value.as_mut_ptr())).ok()?;
            (![0, u32::MAX].contains(&attribute.value[word])).then_some(attribute)
        };
        if set((Attribute::DEVICE_UPDATABLE, 0)).is_some() {
            return Err("the device can update one of its nodes".into());
        }
        let attributes = Attribute::OF_NODES.into_iter().filter_map(set);
        (&*parameters, attributes.collect())
    };
    let handle =
        Handle(if parameters.function != 0 { parameters.function } else { parameters.kernel });
    let borrowed = Borrowed {
        handle,
        geometry: parameters.geometry,
        stream: Stream::default(),
        attributes,
        parameters: parameters.parameters as _,
        extra: parameters.extra as _,
    };
    let layout = handle.resolve().and_then(|function| function.parameters());
    layout.and_then(|layout| borrowed.copy(&layout)).map(Work::Launch).map_err(unreadable)
}

pub(super) fn fill(fill: Fill) -> Work {
    Work::Transfer(Transfer::Fill(fill))
}

pub(super) fn copy(copy: &Copy3d) -> Outcome<Work> {
    let [bytes, height, depth] = copy.extent;
    if height > 1 || depth > 1 || [copy.from.memory, copy.to.memory].contains(&Side::ARRAY) {
        return Err("it copies an array or a block of rows".into());
    }
    let ((to, to_host), (from, from_host)) = (copy.to.start(), copy.from.start());
    let to = Span::new(to, bytes);
    Ok(match (from_host, to_host) {
        (_, true) => Work::Nothing,
        (true, _) if copy.from.memory == Side::DEVICE => {
            return Err("it copies memory of an unknown kind".into());
        }
        (true, _) => Work::Upload(HostSource { to, from }),
        _ => Work::Transfer(Transfer::Copy { to, from }),
    })
}

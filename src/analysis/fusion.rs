//! What the flow of tensors through a step shows: chains that could be fused, attention that is
//! spelt out, and constants that are converted again and again.

use super::costs::{Cost, Costs, attention_rate};
use crate::catalog::operators::Kind;
use std::collections::{HashMap, HashSet};

/// What is read again within this many chains must be kept. A compiler works the rest out anew in
/// the backward pass.
const NEARBY_CHAINS: usize = 3;
/// A table with this many times more rows than a step looks up is used sparsely.
const SPARSE: f64 = 16.0;
/// Fused attention makes seven products for a forward and a backward pass, and plain operators six.
const RECOMPUTING: f64 = 7.0 / 6.0;

/// For each operator of a step.
#[derive(Clone, Copy, Default)]
pub struct Flow {
    /// The fraction of its time that would remain in a fused chain.
    pub fused: Option<f64>,
    /// The same in fused attention, if it reads or writes attention's scores.
    pub attention: Option<f64>,
    /// It converts a tensor that no operator of the step writes.
    pub casts_constant: bool,
    /// The fraction of its bytes that are whole embedding tables, of which a step reads few rows.
    pub on_tables: f64,
}

fn is_fusable(cost: &Cost) -> bool {
    cost.kind == Some(Kind::Fusable)
}

/// A chain is fusable operators in a row. Its floor is the bytes that enter and leave it.
fn fuse_chains(costs: &Costs, flows: &mut [Flow]) {
    let all = &costs.all;
    let mut chains = Vec::new();
    for (index, cost) in all.iter().enumerate() {
        let goes_on = index > 0 && is_fusable(cost) && is_fusable(&all[index - 1]);
        chains.push(chains.last().map_or(0, |&last: &usize| last + usize::from(!goes_on)));
    }
    // By chain: the bytes of each tensor that crosses its edge, by its storage or else its size.
    let mut crossing: HashMap<usize, HashMap<(bool, u64, u64), f64>> = HashMap::new();
    let (mut writers, mut unread) = (HashMap::<u64, (usize, f64)>::new(), HashSet::new());
    for (index, cost) in all.iter().enumerate() {
        let skipped =
            usize::from(matches!(&cost.name[..], "aten::copy_" | "aten::fill_" | "aten::zero_"));
        for input in cost.inputs.iter().skip(skipped) {
            let (storage, own) = (input.storage.0, chains[index]);
            unread.remove(&storage);
            let writer = writers.get(&storage).copied().filter(|it| is_fusable(&all[it.0]));
            let distance = writer.map(|(writer, _)| own - chains[writer]);
            let is_made_anew = is_fusable(cost) && distance > Some(2 * NEARBY_CHAINS);
            if distance == Some(0) {
                continue;
            }
            let key = if is_made_anew {
                (false, 0, input.elements() as u64)
            } else {
                (false, storage + 1, input.storage.1)
            };
            let read = crossing.entry(own).or_default().entry(key).or_insert(input.bytes());
            *read = read.min(input.bytes());
            if let Some((writer, bytes)) = writer.filter(|_| !is_made_anew) {
                crossing.entry(chains[writer]).or_default().insert((true, storage, 0), bytes);
            }
        }
        for output in &cost.outputs {
            writers.insert(output.storage.0, (index, output.bytes()));
            unread.insert(output.storage.0);
        }
    }
    // What nothing reads is a result of the step.
    for (storage, (writer, bytes)) in unread.into_iter().map(|it| (it, writers[&it])) {
        crossing.entry(chains[writer]).or_default().insert((true, storage, 0), bytes);
    }
    let indices = Vec::from_iter(0..all.len());
    for chain in
        indices.chunk_by(|&a, &b| chains[a] == chains[b]).filter(|it| is_fusable(&all[it[0]]))
    {
        let bytes = crossing.get(&chains[chain[0]]).map_or(0.0, |it| it.values().sum());
        // An operator that needs two passes still does.
        let most = chain
            .iter()
            .map(|&it| &all[it])
            .filter(|it| it.name.contains("batch_norm"))
            .map(|it| it.bytes)
            .fold(bytes, f64::max);
        let time: f64 = chain.iter().map(|&it| all[it].time).sum();
        let fused = costs.rates.time("memory", most).map(|floor| (floor / time).min(1.0));
        chain.iter().for_each(|&it| flows[it].fused = fused.filter(|_| chain.len() > 1));
    }
}

/// Scores are what one batched product gives, a softmax takes, and another product takes again.
fn find_attention(costs: &Costs, flows: &mut [Flow]) {
    let size =
        |tensor: &crate::trace::Tensor| (tensor.elements() as u64, tensor.shape.last().copied());
    let products =
        || costs.all.iter().filter(|it| it.kind == Some(Kind::Product) && it.name.contains("bmm"));
    let made = HashSet::<_>::from_iter(products().flat_map(|it| &it.outputs).map(size));
    let taken = HashSet::<_>::from_iter(products().flat_map(|it| &it.inputs).map(size));
    let softmaxes = costs.all.iter().filter(|it| it.name.starts_with("aten::_softmax"));
    let scores = softmaxes
        .flat_map(|it| &it.inputs)
        .map(size)
        .filter(|it| made.contains(it) && taken.contains(it));
    let scores = HashSet::<_>::from_iter(scores);
    let trains = costs.all.iter().any(|it| it.name == "aten::_softmax_backward_data");
    for (cost, flow) in costs.all.iter().zip(flows) {
        let mut tensors = cost.inputs.iter().chain(&cost.outputs).filter(|it| it.shape.len() >= 3);
        let Some(own) = tensors.find(|it| {
            scores.iter().any(|size| {
                size.0 == it.elements() as u64
                    && it.shape.iter().rev().take(2).any(|&it| Some(it) == size.1)
            })
        }) else {
            continue;
        };
        flow.attention = match cost.kind {
            Some(Kind::Product) => {
                let rate = attention_rate(own.element, (cost.flops / 2.0 / own.elements()) as u64);
                let more = if trains { RECOMPUTING } else { 1.0 };
                // A fused kernel has both products of a pass.
                costs.rates.time(rate, 2.0 * cost.flops).map(|both| more * both / 2.0 / cost.time)
            }
            Some(Kind::Fusable) => Some(0.0),
            _ => None,
        };
    }
}

fn find_tables(costs: &Costs, flows: &mut [Flow]) {
    let is_lookup = |cost: &Cost| {
        matches!(
            &cost.name[..],
            "aten::index_select" | "aten::embedding" | "aten::gather" | "aten::_embedding_bag"
        )
    };
    let table = |cost: &Cost| {
        let (table, read) = (cost.inputs.first()?, cost.outputs.first()?);
        (is_lookup(cost) && table.shape.len() == 2 && table.elements() > SPARSE * read.elements())
            .then(|| table.shape.clone())
    };
    let tables = HashSet::<_>::from_iter(costs.all.iter().filter_map(table));
    for (cost, flow) in
        costs.all.iter().zip(flows).filter(|it| !is_lookup(it.0) && it.0.flops == 0.0)
    {
        let tensors = || cost.inputs.iter().chain(&cost.outputs);
        let own: f64 = tensors().filter(|it| tables.contains(&it.shape)).map(|it| it.bytes()).sum();
        flow.on_tables = own / tensors().map(|it| it.bytes()).sum::<f64>().max(1.0);
    }
}

pub fn flows(costs: &Costs) -> Vec<Flow> {
    let mut flows = vec![Flow::default(); costs.all.len()];
    fuse_chains(costs, &mut flows);
    find_attention(costs, &mut flows);
    find_tables(costs, &mut flows);
    let written = HashSet::<u64>::from_iter(
        costs.all.iter().flat_map(|it| &it.outputs).map(|it| it.storage.0),
    );
    for (cost, flow) in costs.all.iter().zip(&mut flows).filter(|it| it.0.name == "aten::copy_") {
        flow.casts_constant = matches!(&cost.inputs[..], [to, from] if to.dtype != from.dtype && !written.contains(&from.storage.0));
    }
    flows
}

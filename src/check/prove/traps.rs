//! A load may trap, so the second version may run one only where the first runs the same: before it, or for certain
//! after it. That holds also for a load whose result nothing reads.

use super::aliases::is_on_stack;
use super::equality::Prover;
use super::finding::Doubt;
use super::graph::NodeId;
use super::steps::Role;
use super::{AFTER, BEFORE};
use rustc_hash::{FxHashMap, FxHashSet};

/// An unread load is held against this many of the first version's that seem the same.
const MOST_CANDIDATES: usize = 8;

pub fn check(prover: &mut Prover) -> Result<(), Doubt> {
    pair_unread(prover);
    let mut pairs = std::mem::take(&mut prover.loads);
    pairs.sort_unstable_by_key(|pair| pair[AFTER]);
    let graph = &prover.graph;
    for &load in prover.traces[AFTER].loads.iter().filter(|&&load| !is_on_stack(graph, load)) {
        let own =
            pairs[pairs.partition_point(|pair| pair[AFTER] < load)..].iter().take_while(|pair| pair[AFTER] == load);
        let partners: Vec<NodeId> = own.map(|pair| pair[BEFORE]).collect();
        let Some(&first) = partners.first() else {
            return Err(Doubt::unsupported("a load has been added", None, graph.source_of(load)));
        };
        let is_safe = |&old: &NodeId| {
            prover.product.dominates(graph[old].station, graph[load].station)
                || prover.aliases.is_dereferenceable(graph, old)
        };
        if !partners.iter().any(is_safe)
            && !is_available(prover, load, &partners)
            && !is_anticipated(prover, load, &partners)
        {
            let message = "this load may trap, and now runs on a path that did not have it";
            let is_only_one = prover.traces[BEFORE]
                .loads
                .iter()
                .all(|&old| partners.contains(&old) || prover.prints.of_node(old) != prover.prints.of_node(load));
            return Err(Doubt::wrong(message, graph.source_of(first), graph.source_of(load)).only_if(is_only_one));
        }
    }
    Ok(())
}

fn pair_unread(prover: &mut Prover) {
    let paired: FxHashSet<NodeId> = prover.loads.iter().map(|pair| pair[AFTER]).collect();
    let is_unread = |&&load: &&NodeId| !paired.contains(&load) && !is_on_stack(&prover.graph, load);
    let unread: Vec<NodeId> = prover.traces[AFTER].loads.iter().filter(is_unread).copied().collect();
    if unread.is_empty() {
        return;
    }
    let mut by_print = FxHashMap::<u32, Vec<NodeId>>::default();
    let mut by_station = FxHashMap::<u32, Vec<NodeId>>::default();
    for &old in &prover.traces[BEFORE].loads {
        by_print.entry(prover.prints.of_node(old)).or_default().push(old);
        by_station.entry(prover.graph[old].station).or_default().push(old);
    }
    // Later loads come first, since proving one pairs those that its address comes from.
    for &load in unread.iter().rev() {
        let station = prover.graph[load].station;
        let is_at_hand = |&&old: &&NodeId| prover.product.dominates(prover.graph[old].rank / 2, station);
        let alike = by_print.get(&prover.prints.of_node(load)).or(by_station.get(&station));
        let mut candidates: Vec<NodeId> = alike.into_iter().flatten().filter(is_at_hand).copied().collect();
        candidates.sort_by_key(|&old| (!prover.product.dominates(prover.graph[old].station, station), u32::MAX - old));
        _ = candidates.into_iter().take(MOST_CANDIDATES).any(|old| prover.try_loads([old, load]));
    }
}

/// Whether every path to `load` passes one of `partners`.
fn is_available(prover: &Prover, load: NodeId, partners: &[NodeId]) -> bool {
    let mut seen: FxHashSet<u32> = partners.iter().map(|&old| prover.graph[old].station).collect();
    let mut pending = vec![prover.graph[load].station];
    while let Some(station) = pending.pop() {
        if station == 0 {
            return false;
        }
        pending.extend(prover.product[station].predecessors.iter().filter(|&&earlier| seen.insert(earlier)));
    }
    true
}

/// Whether every path from `load` comes to one of `partners` before it calls or ends.
fn is_anticipated(prover: &Prover, load: NodeId, partners: &[NodeId]) -> bool {
    let graph = &prover.graph;
    let start = graph[load].station;
    let mut seen: FxHashSet<u32> = partners.iter().map(|&old| graph[old].station).collect();
    let mut pending = vec![start];
    while let Some(station) = pending.pop() {
        let is_call = |&effect: &NodeId| {
            (station != start || effect > load)
                && graph.operation_of(effect).is_some_and(|operation| operation.role == Role::Call)
        };
        let successors = &prover.product[station].successors;
        if successors.is_empty() || prover.traces[AFTER].effects_in(station).iter().any(is_call) {
            return false;
        }
        pending.extend(successors.iter().filter(|&&next| seen.insert(next)));
    }
    true
}

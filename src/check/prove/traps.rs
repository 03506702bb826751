//! A load may trap, so the second version may run one only where the first runs the same: before it, or for certain
//! after it. That holds also for a load whose result nothing reads.

use super::aliases::is_on_stack;
use super::equality::Prover;
use super::finding::Doubt;
use super::graph::NodeId;
use super::{AFTER, BEFORE};
use crate::machine::Property;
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
        let is_safe = |&old: &NodeId| runs_first(prover, old, load) || prover.aliases.is_dereferenceable(graph, old);
        if partners.iter().any(is_safe) || is_available(prover, load, &partners) {
            continue;
        }
        let ahead = ahead(prover, load, &partners);
        if ahead == Ahead::MayStop {
            let message = "this load may trap, and has moved above a call, assembly or a loop that may never go on";
            return Err(Doubt::unsupported(message, graph.source_of(first), graph.source_of(load)));
        } else if ahead == Ahead::Missing {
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
        candidates.sort_by_key(|&old| (!runs_first(prover, old, load), u32::MAX - old));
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

/// The last call or assembly statement before `load` in its station. It may end the program.
fn previous_stop(prover: &Prover, load: NodeId) -> Option<NodeId> {
    let effects = prover.traces[BEFORE].effects_in(prover.graph[load].station);
    let earlier = &effects[..effects.partition_point(|&effect| effect < load)];
    earlier.iter().copied().rfind(|&effect| may_stop(prover, effect))
}

fn may_stop(prover: &Prover, effect: NodeId) -> bool {
    let function = prover.graph.program_of(effect).function;
    prover.graph.step_of(effect).is_some_and(|step| {
        function.is(step.inst, Property::Call)
            || function.instr(step.inst).is_inline_asm() && function.is(step.inst, Property::SideEffects)
    })
}

/// Whether `old` has run, or is sure to, once the second version comes to `load`.
fn runs_first(prover: &Prover, old: NodeId, load: NodeId) -> bool {
    let graph = &prover.graph;
    if graph[old].station != graph[load].station {
        return prover.product.dominates(graph[old].station, graph[load].station);
    }
    previous_stop(prover, old).is_none_or(|stop| prover.partners[stop as usize] < load)
}

/// What the paths from a load meet.
#[derive(PartialEq, Eq)]
enum Ahead {
    /// Each comes to the same load of the first version.
    Certain,
    /// Each does, unless it stops or loops on the way.
    MayStop,
    Missing,
}

fn ahead(prover: &Prover, load: NodeId, partners: &[NodeId]) -> Ahead {
    let graph = &prover.graph;
    let start = graph[load].station;
    let goals: FxHashSet<u32> = partners.iter().map(|&old| graph[old].station).collect();
    let mut may_be_stopped = partners.iter().any(|&old| previous_stop(prover, old).is_some());
    let mut seen = FxHashSet::from_iter([start]);
    let mut pending = vec![start];
    while let Some(station) = pending.pop() {
        if goals.contains(&station) {
            continue;
        }
        let successors = &prover.product[station].successors;
        if successors.is_empty() {
            return Ahead::Missing;
        }
        let effects = prover.traces[AFTER].effects_in(station);
        may_be_stopped |= effects.iter().any(|&effect| (station != start || effect > load) && may_stop(prover, effect));
        may_be_stopped |= successors.iter().any(|next| *next <= station && !goals.contains(next));
        pending.extend(successors.iter().filter(|&&next| seen.insert(next)));
    }
    if may_be_stopped { Ahead::MayStop } else { Ahead::Certain }
}

//! Pairs the effects of each station by dependence. Barriers keep their order. Between two of them, the other effects
//! may come in any order, as long as no two that touch the same memory change places.

use super::aliases::{Aliases, Overlap};
use super::execute::Trace;
use super::finding::Doubt;
use super::fingerprints::Fingerprints;
use super::graph::{Graph, NodeId};
use super::keys::Keys;
use super::steps::{Effect, Operation, Role};
use super::{AFTER, BEFORE};
use rustc_hash::FxHashMap;

pub const UNPAIRED: NodeId = NodeId::MAX;

pub struct Pairing<'a, 'p> {
    pub graph: &'a Graph<'p>,
    pub prints: &'a Fingerprints,
    pub aliases: &'a Aliases<'p>,
    pub keys: &'a Keys,
    /// For each effect of either version, that of the other.
    pub partners: Vec<NodeId>,
}

impl Pairing<'_, '_> {
    fn operation(&self, node: NodeId) -> &Operation {
        self.graph.operation_of(node).expect("an effect is an operation")
    }

    /// Pairs all effects of `station`.
    pub fn station(&mut self, traces: &[Trace; 2], station: u32) -> Result<(), Doubt> {
        let all = traces.each_ref().map(|trace| trace.effects_in(station));
        let [mut old, mut new] = all;
        while !old.is_empty() || !new.is_empty() {
            let floating = |effects: &[NodeId]| {
                effects.iter().take_while(|&&node| self.operation(node).effect == Effect::Floating).count()
            };
            let counts = match [floating(old), floating(new)] {
                [0, 0] => [old.len().min(1), new.len().min(1)],
                counts => counts,
            };
            let groups = [&old[..counts[BEFORE]], &new[..counts[AFTER]]];
            if counts[BEFORE] != counts[AFTER] || !self.pair_group(groups) {
                return Err(self.unequal(all, groups));
            }
            self.check_order(groups[AFTER])?;
            old = &old[counts[BEFORE]..];
            new = &new[counts[AFTER]..];
        }
        Ok(())
    }

    /// Whether the two could be the same work.
    fn are_alike(&self, old: NodeId, new: NodeId) -> bool {
        let [old, new] = [old, new].map(|node| self.operation(node));
        (old.key == new.key || self.keys.variants(new.key).iter().any(|variant| variant.key == old.key))
            && (old.role, old.effect, old.writes_memory) == (new.role, new.effect, new.writes_memory)
            && old.outgoing == new.outgoing
    }

    fn join(&mut self, old: NodeId, new: NodeId) {
        self.partners[old as usize] = new;
        self.partners[new as usize] = old;
    }

    /// Pairs first those that seem the same, then those that seem to have the same address, and then any.
    fn pair_group(&mut self, [old, new]: [&[NodeId]; 2]) -> bool {
        let is_in_order = |(&old, &new): (&NodeId, &NodeId)| self.prints.of_node(old) == self.prints.of_node(new);
        let first_round = if old.len() == 1 || old.iter().zip(new).all(is_in_order) { 2 } else { 0 };
        if first_round == 2 && old.iter().zip(new).all(|(&old, &new)| self.are_alike(old, new)) {
            for (&old, &new) in old.iter().zip(new) {
                self.join(old, new);
            }
            return true;
        }
        for round in 0..3 {
            let mut waiting = FxHashMap::<u32, Vec<NodeId>>::default();
            for &node in old.iter().rev().filter(|&&node| self.partners[node as usize] == UNPAIRED) {
                waiting.entry(self.likeness(node, round)).or_default().push(node);
            }
            for &node in new {
                if self.partners[node as usize] == UNPAIRED
                    && let Some(candidates) = waiting.get_mut(&self.likeness(node, round))
                    && let Some(position) = candidates.iter().rposition(|&old| self.are_alike(old, node))
                {
                    self.join(candidates.remove(position), node);
                }
            }
        }
        new.iter().all(|&node| self.partners[node as usize] != UNPAIRED)
    }

    fn likeness(&self, node: NodeId, round: usize) -> u32 {
        match round {
            0 => self.prints.of_node(node),
            1 if self.operation(node).has_address() => self.prints.of(self.graph, self.graph.input(node, 0)),
            _ => 0,
        }
    }

    /// Nodes of one station are numbered in the order in which they run.
    fn check_order(&self, new: &[NodeId]) -> Result<(), Doubt> {
        let mut passed: Vec<NodeId> = Vec::new();
        for &node in new {
            let old = self.partners[node as usize];
            let place = passed.partition_point(|&other| other < old);
            for &overtaker in &passed[place..] {
                let [a, b] = [old, overtaker].map(|node| self.operation(node));
                let touches = |operation: &Operation| operation.reads_memory || operation.writes_memory;
                if !touches(a) || !touches(b) {
                    continue;
                }
                let overlap = self.aliases.overlap(self.graph, [old, overtaker]);
                if overlap != Overlap::Never {
                    let message = "this store has changed places with another that may touch the same memory";
                    let doubt = Doubt::wrong(message, self.graph.source_of(old), self.graph.source_of(node));
                    return Err(doubt.only_if(overlap == Overlap::Possible));
                }
            }
            passed.insert(place, old);
        }
        Ok(())
    }

    /// Why the effects of a station cannot be paired; `groups` is where that has shown.
    fn unequal(&self, [old, new]: [&[NodeId]; 2], groups: [&[NodeId]; 2]) -> Doubt {
        // Is the second list just the first, less some of it?
        let mut rest = new.iter().peekable();
        let mut missing = None;
        for &node in old {
            if rest.next_if(|&&other| self.are_alike(node, other)).is_none() {
                missing.get_or_insert(node);
            }
        }
        let [before, after] = groups.map(|group| {
            let unpaired = group.iter().find(|&&node| self.partners[node as usize] == UNPAIRED);
            unpaired.and_then(|&node| self.graph.source_of(node))
        });
        match missing {
            Some(node) if rest.peek().is_none() => {
                let is_plain = matches!(self.operation(node).role, Role::Store(_) | Role::Call | Role::Return);
                let doubt = Doubt::wrong("an instruction with effects is missing", self.graph.source_of(node), after);
                doubt.only_if(is_plain)
            }
            None => Doubt::unsupported("an instruction with effects has been added", before, after),
            Some(_) => Doubt::unsupported("the instructions with effects differ", before, after),
        }
    }
}

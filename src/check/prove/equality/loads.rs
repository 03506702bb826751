//! What two accesses need besides equal addresses: the second must be as safe as the first, and a load must see the
//! memory that it saw.

use super::prover::{Fault, Prover};
use crate::check::prove::aliases::Overlap;
use crate::check::prove::graph::{Kind, NodeId};
use crate::check::prove::steps::{Effect, Role, Step};
use crate::check::prove::{AFTER, BEFORE};
use crate::machine::Property;
use rustc_hash::FxHashSet;

/// A state of memory: a station, and how many of its effects have run.
#[derive(Clone, Copy)]
struct Position {
    station: u32,
    effects: usize,
}

impl Prover<'_, '_> {
    pub(super) fn check_access(&self, [old, new]: [NodeId; 2]) -> Result<(), Fault> {
        let [before, after] = [old, new].map(|node| self.operation(node));
        let described = || self.aliases.described(&self.graph, old);
        let is_wider = matches!((before.role, after.role), (Role::Load(a), Role::Load(b)) if b > a);
        if is_wider || before.is_scalable != after.is_scalable {
            return Err(Fault::IsTooWide);
        }
        let assured = described().map(|access| access.alignment()).min().unwrap_or(1).max(before.alignment.into());
        if u64::from(after.alignment) > assured {
            return Err(Fault::MayBeMisaligned);
        }
        let is_elsewhere =
            || described().next().is_some() && described().all(|access| self.aliases.is_elsewhere(access));
        if after.is_outside_frame && !before.is_outside_frame && !is_elsewhere() {
            return Err(Fault::MayBeOutsideFrame);
        }
        Ok(())
    }

    fn position_of(&self, load: NodeId) -> Position {
        let state = self.graph.input(load, self.graph.input_count(load) - 1)[0].node;
        let node = self.graph[state];
        let effects = self.traces[usize::from(node.side)].effects_in(node.station);
        let count = if node.kind == Kind::Operation { effects.partition_point(|&effect| effect <= state) } else { 0 };
        Position { station: node.station, effects: count }
    }

    /// The effects of `station` in the order of one version, each by its node in the first.
    fn effects_of(&self, side: usize, station: u32) -> impl Iterator<Item = NodeId> {
        let in_first = move |&node: &NodeId| if side == BEFORE { node } else { self.partners[node as usize] };
        self.traces[side].effects_in(station).iter().map(in_first)
    }

    /// No effect that runs before one of the loads, and not before the other, may change what they read.
    pub(super) fn check_memory(&self, nodes: [NodeId; 2]) -> Result<(), Fault> {
        let load = nodes[BEFORE];
        if self.operation(load).is_invariant {
            return Ok(());
        } else if self.operation(nodes[AFTER]).is_invariant || !self.operation(nodes[AFTER]).reads_memory {
            return Err(Fault::Differs);
        }
        let positions = nodes.map(|node| self.position_of(node));
        let [old, new] = positions;
        if old.station == new.station {
            let effects = self.traces[BEFORE].effects_in(old.station);
            let has_run = |&effect: &NodeId| old.effects > 0 && effect <= effects[old.effects - 1];
            let mut common = 0;
            for effect in self.effects_of(AFTER, new.station).take(new.effects) {
                if has_run(&effect) { common += 1 } else { self.check_passing(load, effect)? }
            }
            let later = self.effects_of(AFTER, new.station).skip(new.effects).filter(has_run);
            for effect in later.take(old.effects - common) {
                self.check_passing(load, effect)?;
            }
            return Ok(());
        }
        let earlier = if old.station < new.station { BEFORE } else { AFTER };
        self.check_between(load, earlier, positions)
    }

    fn check_between(&self, load: NodeId, earlier: usize, positions: [Position; 2]) -> Result<(), Fault> {
        let from = positions[earlier];
        let to = positions[1 - earlier];
        if !self.product.dominates(from.station, to.station) {
            return Err(Fault::Differs);
        }
        let ends = self.effects_of(1 - earlier, to.station).take(to.effects);
        for effect in ends.chain(self.effects_of(earlier, from.station).skip(from.effects)) {
            self.check_passing(load, effect)?;
        }
        let mut seen = FxHashSet::from_iter([from.station]);
        let mut pending = vec![to.station];
        while let Some(station) = pending.pop() {
            for &predecessor in self.product[station].predecessors.iter().filter(|&&other| seen.insert(other)) {
                for effect in self.effects_of(BEFORE, predecessor) {
                    self.check_passing(load, effect)?;
                }
                pending.push(predecessor);
            }
        }
        Ok(())
    }

    fn check_passing(&self, load: NodeId, effect: NodeId) -> Result<(), Fault> {
        let operation = self.operation(effect);
        let may_store =
            |step: &Step| self.graph.programs[BEFORE].function.is_any(step.inst, [Property::MayStore, Property::Call]);
        let overlap = match operation.effect {
            _ if !operation.writes_memory => Overlap::Never,
            // Memory operands speak of two accesses in one iteration.
            Effect::Floating if self.carried.contains(&load) => {
                self.aliases.by_address(&self.graph, [load, effect]).unwrap_or(Overlap::Unknown)
            }
            Effect::Floating => self.aliases.overlap(&self.graph, [load, effect]),
            _ if self.graph.step_of(effect).is_some_and(may_store) => Overlap::Possible,
            _ => Overlap::Unknown,
        };
        if overlap == Overlap::Never { Ok(()) } else { Err(Fault::Passes(effect, overlap)) }
    }
}

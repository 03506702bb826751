//! The graph of values, built backwards from what side effects read.
//!
//! A read is cut into *granules*, small enough that each comes from one write, and each granule is
//! followed through copies to the step that computed it, or to a merge at the start of a station.

use super::history::History;
use super::pairing::{Pairing, unequal_side_effects};
use super::steps::{Demand, Operation, Program, Source, Sum, Work};
use super::storage::{Chunk, Location, Root, slice};
use super::{AFTER, BEFORE, Doubt};
use crate::analysis::{DominatorTree, SeseRegions};
use crate::mir::Block;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// A walk through this many single-entry stations leaves a merge behind, so that it is not repeated.
const LONGEST_WALK: usize = 8;
/// A read that has passed this many copies notes what the further ones hold, so that a chain of thousands, as when one
/// register is spilled and reloaded again and again, is followed once. Most reads end sooner, and pay nothing.
const LONGEST_CHAIN: usize = 16;
pub const STATIONS_PER_TABLE: usize = 256;

/// One granule of one result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    pub node: u32,
    pub result: u16,
    pub offset: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Undefined,
    Zero,
    /// What a physical register or memory holds on entry, or whatever a slot of the second version starts with.
    Entry(Root),
    InitialStack,
    Step(u32),
    Merge(u32),
}

pub struct Node {
    pub kind: Kind,
    pub side: usize,
    pub inputs: Range<u32>,
    /// How many granules each operand has.
    pub operand_lengths: SmallVec<[u8; 8]>,
    /// For a merge that has turned out to be another value.
    pub same_as: Option<Part>,
}

/// Two lists of granules that must be the same, and the steps that read them.
pub struct Obligation {
    pub values: [Range<u32>; 2],
    pub steps: [Option<u32>; 2],
    /// Set for the demands of frames; otherwise the ranges are the inputs of two side effects, which are these nodes.
    pub complaint: Option<&'static str>,
    pub nodes: Option<[u32; 2]>,
}

/// What a merge node merges.
type Merged = (Chunk, Option<u32>);

/// The side, the step and the source of a copy.
type Copied = (usize, u32, Chunk);

pub struct Graph<'p> {
    pub programs: &'p [Program<'p>; 2],
    pub pairing: &'p Pairing,
    pub nodes: Vec<Node>,
    pub inputs: Vec<Part>,
    pub obligations: Vec<Obligation>,
    /// Bit N is set where granules are cut N bytes into a register.
    cuts: u128,
    needs_finer_cuts: bool,
    step_nodes: [Vec<u32>; 2],
    constants: FxHashMap<(Kind, usize), u32>,
    /// By station and side. Neighbouring stations share a table, which thus stays in the cache.
    merges: Vec<FxHashMap<(u32, u8, Chunk), u32>>,
    copied: FxHashMap<Copied, Part>,
    /// Nodes without inputs yet; a merge with what it merges.
    pending: Vec<(u32, Option<Merged>)>,
    dominators: [DominatorTree; 2],
    regions: [SeseRegions; 2],
}

impl<'p> Graph<'p> {
    pub fn build(programs: &'p [Program<'p>; 2], pairing: &'p Pairing) -> Result<Self, Doubt> {
        let nodes = Vec::new();
        let inputs = Vec::new();
        let obligations = Vec::new();
        let pending = Vec::new();
        let dominators = [BEFORE, AFTER].map(|side| DominatorTree::new(programs[side].function));
        let (step_nodes, constants, merges) = Default::default();
        let mut graph = Graph {
            programs,
            pairing,
            nodes,
            inputs,
            obligations,
            cuts: 0,
            needs_finer_cuts: true,
            step_nodes,
            constants,
            merges,
            copied: FxHashMap::default(),
            pending,
            dominators,
            regions: [BEFORE, AFTER].map(|side| SeseRegions::new(programs[side].function)),
        };
        while std::mem::take(&mut graph.needs_finer_cuts) {
            graph.restart();
            graph.add_obligations()?;
        }
        Ok(graph)
    }

    fn restart(&mut self) {
        (self.inputs, self.obligations, self.pending, self.constants) = Default::default();
        self.copied.clear();
        self.nodes = Vec::with_capacity(self.programs.iter().map(|program| program.steps.len()).sum());
        self.merges = vec![FxHashMap::default(); self.pairing.stations.len().div_ceil(STATIONS_PER_TABLE)];
        self.step_nodes = [BEFORE, AFTER].map(|side| vec![u32::MAX; self.programs[side].steps.len()]);
    }

    fn add_obligations(&mut self) -> Result<(), Doubt> {
        let programs = self.programs;
        let mut pairs = Vec::new();
        for station in &self.pairing.stations {
            let [old, new] = [BEFORE, AFTER].map(|side| programs[side].side_effects_in(station.blocks[side]));
            if old.len() != new.len() {
                return Err(unequal_side_effects(programs, [old, new], station.blocks));
            }
            pairs.extend(
                old.iter()
                    .zip(new)
                    .map(|(&old, &new)| ([old, new], [self.step_node(BEFORE, old), self.step_node(AFTER, new)])),
            );
        }
        for (step, demand, complaint) in programs[AFTER]
            .demands
            .iter()
            .filter(|(step, ..)| self.pairing.orders[AFTER].is_reachable(programs[AFTER].block_of(*step)))
        {
            self.add_demand(*step, demand, complaint);
        }
        while let Some((node, merged)) = self.pending.pop() {
            self.fill(node, merged);
        }
        for (steps, nodes) in pairs {
            let values = nodes.map(|node| self.nodes[node as usize].inputs.clone());
            self.obligations.push(Obligation { values, steps: steps.map(Some), complaint: None, nodes: Some(nodes) });
        }
        Ok(())
    }

    fn add_demand(&mut self, step: u32, demand: &Demand, complaint: &'static str) {
        let (Demand::Holds(location, _) | Demand::Unchanged(location) | Demand::Equals(location, _)) = demand;
        let found = self.read_all(AFTER, location, self.programs[AFTER].block_of(step), step);
        let granules: Vec<Chunk> = self.granules(location).collect();
        let expected: Vec<Part> = match *demand {
            Demand::Holds(_, sum) => granules
                .iter()
                .map(|granule| Part { node: self.step_node(AFTER, sum), result: 0, offset: granule.start })
                .collect(),
            Demand::Equals(_, ref other) => {
                self.read_all(AFTER, other, self.programs[AFTER].block_of(step), step).into_vec()
            }
            Demand::Unchanged(_) => granules.into_iter().map(|granule| self.on_entry(AFTER, granule)).collect(),
        };
        let values = [&expected[..], &found].map(|parts| self.keep(parts));
        self.obligations.push(Obligation {
            values,
            steps: [None, Some(step)],
            complaint: Some(complaint),
            nodes: None,
        });
    }

    fn keep(&mut self, parts: &[Part]) -> Range<u32> {
        self.inputs.extend(parts);
        (self.inputs.len() - parts.len()) as u32..self.inputs.len() as u32
    }

    pub fn parts(&self, range: &Range<u32>) -> &[Part] {
        &self.inputs[range.start as usize..range.end as usize]
    }

    /// The offsets at which the granules of a value of `len` bytes start.
    pub fn granule_offsets(&self, len: u16) -> impl Iterator<Item = u16> + use<> {
        let cuts = self.cuts;
        std::iter::successors(Some(0u16), move |&at| {
            cuts.checked_shr(u32::from(at) + 1)
                .filter(|&rest| rest != 0)
                .map(|rest| at + 1 + rest.trailing_zeros() as u16)
        })
        .take_while(move |&at| at < len)
    }

    pub fn granules<'l>(&self, location: &'l [Chunk]) -> impl Iterator<Item = Chunk> + use<'l> {
        let offsets: SmallVec<[u16; 8]> =
            self.granule_offsets(location.iter().map(|chunk| chunk.len).max().unwrap_or(0)).collect();
        location.iter().flat_map(move |chunk| {
            let offsets = offsets.clone();
            (0..offsets.partition_point(|&at| at < chunk.len)).map(move |index| {
                let end = offsets.get(index + 1).map_or(chunk.len, |&next| next.min(chunk.len));
                Chunk { root: chunk.root, start: chunk.start + offsets[index], len: end - offsets[index] }
            })
        })
    }

    fn add(&mut self, kind: Kind, side: usize) -> u32 {
        self.nodes.push(Node { kind, side, inputs: 0..0, operand_lengths: SmallVec::new(), same_as: None });
        self.nodes.len() as u32 - 1
    }

    fn constant(&mut self, kind: Kind, side: usize, offset: u16) -> Part {
        let node = self.constants.get(&(kind, side)).copied().unwrap_or_else(|| self.add(kind, side));
        self.constants.insert((kind, side), node);
        Part { node, result: 0, offset }
    }

    fn step_node(&mut self, side: usize, step: u32) -> u32 {
        if self.step_nodes[side][step as usize] == u32::MAX {
            self.step_nodes[side][step as usize] = self.add(Kind::Step(step), side);
            self.pending.push((self.step_nodes[side][step as usize], None));
        }
        self.step_nodes[side][step as usize]
    }

    fn merge(&mut self, side: usize, station: u32, chunk: Chunk, phi: Option<u32>) -> Part {
        let chunk = phi.map_or(chunk, |phi| Chunk { root: Root::Temporary(phi), ..chunk });
        let next = self.nodes.len() as u32;
        let node =
            *self.merges[station as usize / STATIONS_PER_TABLE].entry((station, side as u8, chunk)).or_insert(next);
        if node == next {
            self.add(Kind::Merge(station), side);
            self.pending.push((node, Some((chunk, phi))));
        }
        Part { node, result: 0, offset: 0 }
    }

    fn on_entry(&mut self, side: usize, chunk: Chunk) -> Part {
        match chunk.root {
            _ if self.programs[side].initial_stack.as_ref().is_some_and(|(stack, _)| stack.root == chunk.root) => {
                self.constant(Kind::InitialStack, side, chunk.start)
            }
            Root::Physical(_) | Root::Memory => self.constant(Kind::Entry(chunk.root), BEFORE, chunk.start),
            _ if side == BEFORE => self.constant(Kind::Undefined, BEFORE, 0),
            _ => self.constant(Kind::Entry(chunk.root), side, chunk.start),
        }
    }

    pub fn sum_of(&self, node: &Node) -> Option<&'p Sum> {
        let program = &self.programs[node.side];
        match node.kind {
            Kind::InitialStack => program.initial_stack.as_ref().map(|(_, sum)| sum),
            Kind::Step(step) => {
                if let Work::Sum(sum) = &program.steps[step as usize].work {
                    Some(sum)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    pub fn operation_of(&self, node: &Node) -> Option<&'p Operation> {
        let Kind::Step(step) = node.kind else { return None };
        if let Work::Operation(operation) = &self.programs[node.side].steps[step as usize].work {
            Some(operation)
        } else {
            None
        }
    }

    pub fn merges_memory(&self, node: u32) -> bool {
        let Node { kind: Kind::Merge(station), side, .. } = self.nodes[node as usize] else { return false };
        self.merges[station as usize / STATIONS_PER_TABLE].get(&(station, side as u8, Chunk::MEMORY)) == Some(&node)
    }

    fn fill(&mut self, node: u32, merged: Option<(Chunk, Option<u32>)>) {
        let Node { kind, side, .. } = self.nodes[node as usize];
        let program = &self.programs[side];
        let mut parts = SmallVec::<[Part; 8]>::new();
        let mut lengths = SmallVec::new();
        match (kind, merged) {
            (Kind::Merge(station), Some((chunk, phi))) => {
                let station = &self.pairing.stations[station as usize];
                parts.extend(
                    station
                        .arrivals
                        .iter()
                        .map(|(from, _)| self.arriving(side, from[side], station.blocks[side], chunk, phi)),
                );
            }
            (Kind::Step(step), _) => {
                let operands: SmallVec<[&Location; 4]> = match &program.steps[step as usize].work {
                    Work::Sum(sum) => sum.terms.iter().map(|(location, ..)| location).collect(),
                    Work::Operation(operation) => operation.inputs.iter().collect(),
                    _ => SmallVec::new(),
                };
                for location in operands {
                    let granules = self.read_all(side, location, program.block_of(step), step);
                    lengths.push(granules.len() as u8);
                    parts.extend(granules);
                }
            }
            _ => {}
        }
        self.nodes[node as usize].inputs = self.keep(&parts);
        self.nodes[node as usize].operand_lengths = lengths;
    }

    /// What comes along the edge `from → to`: the bytes `chunk`, of the input of `phi` if that is given.
    fn arriving(&mut self, side: usize, from: Block, to: Block, chunk: Chunk, phi: Option<u32>) -> Part {
        let program = &self.programs[side];
        let chunk = match phi.map(|phi| &program.steps[phi as usize].work) {
            Some(Work::Phi(inputs)) => inputs
                .get(inputs.partition_point(|&(pred, _)| pred < from))
                .filter(|(pred, _)| *pred == from)
                .and_then(|(_, location)| slice(location, chunk.start, chunk.len).first().copied()),
            _ => Some(chunk),
        };
        chunk
            .map(|chunk| self.read(side, chunk, from, program.departure(from, to)))
            .unwrap_or_else(|| self.constant(Kind::Undefined, BEFORE, 0))
    }

    fn read_all(&mut self, side: usize, location: &[Chunk], block: Block, position: u32) -> SmallVec<[Part; 4]> {
        self.granules(location).map(|granule| self.read(side, granule, block, position)).collect()
    }

    /// The value of `chunk` just before `position`, which is in `block` or at its end.
    fn read(&mut self, side: usize, chunk: Chunk, block: Block, position: u32) -> Part {
        let mut passed = Vec::new();
        let value = self.trace(side, chunk, block, position, &mut passed);
        for copy in passed {
            self.copied.insert(copy, value);
        }
        value
    }

    /// [`Graph::read`], which adds the copies past the [`LONGEST_CHAIN`] to `passed`.
    fn trace(
        &mut self,
        side: usize,
        mut chunk: Chunk,
        mut block: Block,
        mut position: u32,
        passed: &mut Vec<Copied>,
    ) -> Part {
        let mut copies = 0;
        let program = &self.programs[side];
        let mut walked = 0;
        while !program.zeros.contains(&chunk.root) {
            let Some(write) = program.last_write(chunk, program.spans[block].start..position) else {
                let station = self.pairing.station_of(side, block);
                let previous = self
                    .pairing
                    .only_predecessor(program, side, block)
                    .filter(|_| station.is_none() || walked < LONGEST_WALK);
                let home = self.only_definition(side, chunk, block).map(|home| (home, program.spans[home].end));
                (block, position) = match (home.or_else(|| self.before_region(side, chunk, block)), previous, station) {
                    (Some(shortcut), ..) => shortcut,
                    (_, Some(previous), _) => (previous, program.departure(previous, block)),
                    (_, _, Some(station @ 1..)) => return self.merge(side, station, chunk, None),
                    _ => return self.on_entry(side, chunk),
                };
                walked += 1;
                continue;
            };
            if write.start > chunk.start || write.end < chunk.end() {
                return self.torn(side, chunk, write.start, write.end);
            }
            let skipped = chunk.start - write.start;
            match (write.source, &program.steps[write.step as usize].work) {
                (Source::Undefined, _) => return self.constant(Kind::Undefined, BEFORE, 0),
                (Source::Copy(root, start), _) => {
                    chunk = Chunk { root, start: start + skipped, len: chunk.len };
                    position = write.step;
                    copies += 1;
                    if copies > LONGEST_CHAIN {
                        if let Some(&value) = self.copied.get(&(side, position, chunk)) {
                            return value;
                        }
                        passed.push((side, position, chunk));
                    }
                }
                (Source::Result(_, offset), Work::Phi(_)) => {
                    return self.phi_value(side, block, Chunk { start: offset + skipped, ..chunk }, write.step);
                }
                (Source::Result(result, offset), _) => {
                    return Part { node: self.step_node(side, write.step), result, offset: offset + skipped };
                }
            }
        }
        self.constant(Kind::Zero, BEFORE, 0)
    }

    fn phi_value(&mut self, side: usize, block: Block, chunk: Chunk, phi: u32) -> Part {
        match (self.pairing.station_of(side, block), self.pairing.only_predecessor(&self.programs[side], side, block)) {
            (Some(station), _) => self.merge(side, station, chunk, Some(phi)),
            (_, previous) => self.arriving(side, previous.unwrap_or(block), block, chunk, Some(phi)),
        }
    }

    /// The block of the one step that writes a virtual register, if it dominates `block`.
    fn only_definition(&self, side: usize, chunk: Chunk, block: Block) -> Option<Block> {
        let program = &self.programs[side];
        let writes = program.writes.of(chunk.root).map(History::all).filter(|writes| {
            matches!(chunk.root, Root::Virtual(_)) && writes[0].step == writes[writes.len() - 1].step
        })?;
        Some(program.block_of(writes[0].step))
            .filter(|&home| home != block && self.dominators[side].dominates(home, block))
    }

    /// Where control enters the longest single-entry single-exit region that ends with `block` and does not write `chunk`.
    fn before_region(&self, side: usize, chunk: Chunk, block: Block) -> Option<(Block, u32)> {
        let program = &self.programs[side];
        let entries = self.regions[side].entering_blocks(block);
        let written = program.last_write(chunk, program.spans[*entries.first()?].end..program.spans[block].end);
        let is_too_early =
            |&entered_from: &Block| written.is_some_and(|write| program.spans[entered_from].end <= write.step);
        let &entered_from = entries.get(entries.partition_point(is_too_early))?;
        Some((entered_from, program.departure(entered_from, program.function.next_block(entered_from)?)))
    }

    /// A granule that one write covers only in part. Finer cuts may mend that; if not, it is garbage.
    fn torn(&mut self, side: usize, chunk: Chunk, start: u16, end: u16) -> Part {
        let edges = [start, end].into_iter().filter(|&edge| chunk.start < edge && edge < chunk.end() && edge < 128);
        let cuts = edges.fold(self.cuts, |cuts, edge| cuts | 1 << edge | 1 << (edge - chunk.start));
        self.needs_finer_cuts |= std::mem::replace(&mut self.cuts, cuts) != cuts;
        self.constant(Kind::Entry(Root::Temporary(side as u32)), side, 0)
    }

    /// Follows merges that have turned out to be other values.
    pub fn resolve(&self, mut part: Part) -> Part {
        while let Some(other) = self.nodes[part.node as usize].same_as {
            part = other;
        }
        part
    }
}

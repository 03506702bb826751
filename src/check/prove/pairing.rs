//! Pairs the blocks of the two versions by walking both graphs in step. A *passage*, a block with one
//! way in, one way out and no side effect, may exist on one side only; every other block is a *station*.

use super::steps::{Program, Work};
use super::{AFTER, BEFORE, Doubt};
use crate::analysis::Order;
use crate::mir::Block;
use cranelift_entity::SecondaryMap;

pub struct Station {
    pub blocks: [Block; 2],
    /// For each edge into it: the block that it comes from on each side, and whether it closes a cycle.
    pub arrivals: Vec<([Block; 2], bool)>,
}

pub struct Pairing {
    pub stations: Vec<Station>,
    numbers: [SecondaryMap<Block, Option<u32>>; 2],
    pub orders: [Order; 2],
}

impl Pairing {
    pub fn new(programs: &[Program; 2]) -> Result<Self, Doubt> {
        let orders = [BEFORE, AFTER].map(|side| Order::new(programs[side].function));
        let mut pairing = Pairing { stations: Vec::new(), numbers: Default::default(), orders };
        let entries = [BEFORE, AFTER].map(|side| programs[side].function.entry());
        pairing.station(programs, entries)?;
        let mut done = 0;
        while let Some(&Station { blocks, .. }) = pairing.stations.get(done) {
            pairing.follow_edges(programs, blocks)?;
            done += 1;
        }
        if !pairing.stations[0].arrivals.is_empty() {
            return Err(mismatch(programs, entries, "a branch leads back to the entry block"));
        }
        pairing.check_jump_tables(programs).map(|()| pairing)
    }

    pub fn station_of(&self, side: usize, block: Block) -> Option<u32> {
        self.numbers[side][block]
    }

    /// The block before a passage.
    pub fn only_predecessor(&self, program: &Program, side: usize, block: Block) -> Option<Block> {
        let mut reachable =
            program.function.predecessors(block).iter().copied().filter(|&pred| self.orders[side].is_reachable(pred));
        reachable.next().filter(|_| reachable.next().is_none())
    }

    /// The station that the edge `from → to` leads to, and the last block before it.
    fn through_passages(&self, program: &Program, side: usize, mut from: Block, mut to: Block) -> (Block, Block) {
        let is_passage = |block| {
            self.only_predecessor(program, side, block).is_some()
                && program.side_effects_in(block).is_empty()
                && block != program.function.entry()
        };
        while let [only] = *program.function.edges(to)
            && is_passage(to)
        {
            from = to;
            to = only.to;
        }
        (to, from)
    }

    fn station(&mut self, programs: &[Program; 2], blocks: [Block; 2]) -> Result<usize, Doubt> {
        match [BEFORE, AFTER].map(|side| self.numbers[side][blocks[side]]) {
            [None, None] => {
                for (side, block) in blocks.into_iter().enumerate() {
                    self.numbers[side][block] = Some(self.stations.len() as u32);
                }
                self.stations.push(Station { blocks, arrivals: Vec::new() });
                Ok(self.stations.len() - 1)
            }
            [Some(a), Some(b)] if a == b => Ok(a as usize),
            _ => Err(mismatch(programs, blocks, "the control flow differs")),
        }
    }

    fn follow_edges(&mut self, programs: &[Program; 2], blocks: [Block; 2]) -> Result<(), Doubt> {
        let [old, new] = [BEFORE, AFTER].map(|side| programs[side].function.successors(blocks[side]));
        if old.len() != new.len() {
            return Err(mismatch(programs, blocks, "the control flow differs"));
        }
        for targets in old.zip(new).map(<[Block; 2]>::from) {
            let [old, new] =
                [BEFORE, AFTER].map(|side| self.through_passages(&programs[side], side, blocks[side], targets[side]));
            let number = self.station(programs, [old.0, new.0])?;
            let goes_back = [(BEFORE, old), (AFTER, new)]
                .into_iter()
                .any(|(side, (to, from))| self.orders[side].position(from) >= self.orders[side].position(to));
            self.stations[number].arrivals.push(([old.1, new.1], goes_back));
        }
        Ok(())
    }

    fn check_jump_tables(&self, programs: &[Program; 2]) -> Result<(), Doubt> {
        let [old, new] = [BEFORE, AFTER].map(|side| {
            let station =
                |&entry: &Block| self.station_of(side, self.through_passages(&programs[side], side, entry, entry).0);
            programs[side]
                .function
                .jump_tables
                .iter()
                .map(|table| table.iter().map(station).collect::<Vec<_>>())
                .collect::<Vec<_>>()
        });
        if old == new {
            Ok(())
        } else {
            Err(Doubt::wrong(
                "a jump table leads elsewhere",
                programs[BEFORE].function.source,
                programs[AFTER].function.source,
            ))
        }
    }
}

fn mismatch(programs: &[Program; 2], blocks: [Block; 2], message: &str) -> Doubt {
    let [before, after] = [BEFORE, AFTER].map(|side| programs[side].function[blocks[side]].source);
    Doubt::unsupported(message, before, after)
}

fn key_of(program: &Program, step: u32) -> Option<u32> {
    if let Work::Operation(operation) = &program.steps[step as usize].work {
        Some(operation.variants.iter().map(|variant| variant.key).min().unwrap_or(operation.key))
    } else {
        None
    }
}

/// Why the side effects of a station's two blocks cannot be paired.
pub fn unequal_side_effects(programs: &[Program; 2], side_effects: [&[u32]; 2], blocks: [Block; 2]) -> Doubt {
    let same = side_effects[BEFORE]
        .iter()
        .zip(side_effects[AFTER])
        .take_while(|&(&old, &new)| key_of(&programs[BEFORE], old) == key_of(&programs[AFTER], new))
        .count();
    let [before, after] = [BEFORE, AFTER].map(|side| {
        side_effects[side]
            .get(same)
            .map_or(programs[side].function[blocks[side]].source, |&step| programs[side].source_of(step))
    });
    if side_effects[BEFORE].len() > side_effects[AFTER].len() {
        Doubt::wrong("an instruction with effects is missing", before, after)
    } else {
        Doubt::unsupported("an instruction with effects has been added", before, after)
    }
}

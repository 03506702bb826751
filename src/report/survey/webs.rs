//! Tells apart the values that share a spill slot. A *web* is the stores and loads of one slot that reach each other.

use crate::analysis::UnionFind;
use crate::mir::{Block, Function, Inst, Slot};
use rustc_hash::FxHashMap;

pub struct Access {
    pub inst: Inst,
    pub slot: Slot,
    pub reads: bool,
}

pub struct Webs {
    /// For each access, the first access of its web.
    pub leaders: Vec<usize>,
    /// An access that reads what a slot holds at the start of a block.
    on_entry: FxHashMap<(Block, Slot), usize>,
}

impl Webs {
    /// `accesses` are in the order of the code.
    pub fn new(function: &Function, accesses: &[Access]) -> Self {
        let mut sets = UnionFind::new(accesses.len());
        let mut last = FxHashMap::default();
        let mut pending = Vec::new();
        for (number, access) in accesses.iter().enumerate() {
            let block = function.block_of(access.inst);
            match last.insert((block, access.slot), number) {
                Some(earlier) if access.reads => sets.join(earlier as u32, number as u32),
                None if access.reads => pending.push((block, number)),
                _ => {}
            }
        }
        let mut on_entry = FxHashMap::default();
        while let Some((block, reader)) = pending.pop() {
            let slot = accesses[reader].slot;
            if let Some(other) = on_entry.insert((block, slot), reader) {
                sets.join(other as u32, reader as u32);
                continue;
            }
            for &predecessor in function.predecessors(block) {
                match last.get(&(predecessor, slot)) {
                    Some(&writer) => sets.join(writer as u32, reader as u32),
                    None => pending.push((predecessor, reader)),
                }
            }
        }
        let mut firsts = FxHashMap::default();
        let leaders = (0..accesses.len()).map(|number| *firsts.entry(sets.root(number as u32)).or_insert(number));
        Webs { leaders: leaders.collect(), on_entry }
    }

    /// The web that is live in `slot` at the start of `block`.
    pub fn entering(&self, block: Block, slot: Slot) -> Option<usize> {
        self.on_entry.get(&(block, slot)).map(|&access| self.leaders[access])
    }
}

//! The predecessors of all blocks in one list, by their places in the layout, for walks that are repeated for each register.

use super::Numbering;
use crate::mir::Function;

/// A block, by its [place in the layout](Numbering::rank). The entry is the first.
pub type Rank = u32;

#[derive(Default)]
pub struct Predecessors {
    all: Vec<Rank>,
    /// Those of block N lie from `firsts[N]` to `firsts[N + 1]`.
    firsts: Vec<u32>,
}

impl Predecessors {
    pub fn new(function: &Function, numbering: &Numbering) -> Self {
        let mut all = Vec::with_capacity(2 * numbering.rank_count());
        let mut firsts = Vec::with_capacity(numbering.rank_count() + 1);
        for rank in 0..numbering.rank_count() {
            firsts.push(all.len() as u32);
            for &pred in function.predecessors(numbering.block_of_rank(rank)) {
                all.push(numbering.rank(pred) as Rank);
            }
        }
        firsts.push(all.len() as u32);
        Predecessors { all, firsts }
    }

    #[inline]
    pub fn of(&self, block: Rank) -> &[Rank] {
        &self.all[self.firsts[block as usize] as usize..self.firsts[block as usize + 1] as usize]
    }

    pub fn starts_undefined(&self, block: Rank) -> bool {
        block == 0 || self.of(block).is_empty()
    }
}

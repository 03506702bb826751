//! The part of a function that has a frame: from the save points to the restore points.

use crate::mir::{Block, Function, Problem};
use cranelift_entity::EntitySet;

pub struct FramedBlocks {
    /// The blocks that take a prologue.
    pub saves: Vec<Block>,
    /// The blocks that take an epilogue.
    pub restores: Vec<Block>,
}

/// Whether control neither returns from `block` nor goes on to another.
pub fn is_noreturn(function: &Function, block: Block) -> bool {
    function.successors(block).len() == 0 && !function.is_return_block(block)
}

impl FramedBlocks {
    /// The region that shrink-wrapping has chosen, or else the whole function.
    pub fn of(function: &Function) -> Result<FramedBlocks, Problem> {
        let frame = &function.frame;
        if frame.save_points.is_empty() {
            let restores = function.blocks().filter(|&block| function.is_return_block(block)).collect();
            return Ok(FramedBlocks { saves: vec![function.entry()], restores });
        } else if frame.save_points.len() > 1 && !frame.follows_shrink_wrap {
            let help = "if mirtool's shrink-wrap has chosen them, say -after-shrink-wrap";
            return Err(Problem::new("a function can have one save point only").at(function.source).help(help));
        }
        let saves = frame.save_points.iter().map(|&(block, _)| block).collect();
        let restores = frame.restore_points.iter().map(|&(block, _)| block);
        Ok(FramedBlocks { saves, restores: restores.filter(|&block| !is_noreturn(function, block)).collect() })
    }

    /// The blocks from the prologue to the epilogues.
    pub fn blocks(&self, function: &Function) -> EntitySet<Block> {
        let mut restores = EntitySet::new();
        restores.extend(self.restores.iter().copied());
        flood(function, self.saves.clone(), |block| restores.contains(block))
    }

    /// The blocks that start without a frame: those up to the save point, and those after a restore point.
    pub fn blocks_entered_without_frame(&self, function: &Function) -> EntitySet<Block> {
        let mut starts: Vec<Block> = self.restores.iter().flat_map(|&block| function.successors(block)).collect();
        starts.push(function.entry());
        flood(function, starts, |block| self.saves.contains(&block))
    }
}

/// The blocks that control reaches from `pending` without leaving one that `is_last`.
fn flood(function: &Function, mut pending: Vec<Block>, is_last: impl Fn(Block) -> bool) -> EntitySet<Block> {
    let mut reached = EntitySet::new();
    while let Some(block) = pending.pop() {
        if reached.insert(block) && !is_last(block) {
            pending.extend(function.successors(block));
        }
    }
    reached
}

//! Finds the blocks that never go on, and make a least frame of their own instead of using the function's.

use crate::analysis::reached_from;
use crate::mir::{Block, Function, InstFlags, Instr};
use crate::target::Backend;
use cranelift_entity::EntitySet;

fn is_setup(instr: &Instr) -> bool {
    instr.flags.contains(InstFlags::FRAME_SETUP)
}

/// No other prologue leads to such a block, so no stack object is in use there. `size` counts the return address.
pub fn with_own_frame(function: &Function, backend: &dyn Backend, size: u64) -> EntitySet<Block> {
    let setup = |block| function.insts(block).map(|inst| &function[inst]).filter(|instr| is_setup(instr));
    let builders: Vec<Block> = function.blocks().filter(|&block| setup(block).next().is_some()).collect();
    let framed = reached_from(function, builders.iter().copied());
    let is_own = |&block: &Block| {
        let descent = setup(block)
            .fold(backend.return_address_size() as i64, |sum, instr| sum.wrapping_add(descent(backend, instr)));
        function.successors(block).len() == 0
            && !function.is_return_block(block)
            && !framed.contains(block)
            && setup(block).all(|instr| instr.memory.is_empty())
            && descent == size as i64
    };
    let mut found = EntitySet::new();
    found.extend(builders.into_iter().filter(is_own));
    found
}

/// How far `instr` seems to lower SP. The proof does not rely on it.
fn descent(backend: &dyn Backend, instr: &Instr) -> i64 {
    let moved = match backend.addressing(instr) {
        Some(addressing) => Some(addressing.write_back),
        None => backend.linear(instr).filter(|_| instr.writes(backend.frame_registers().stack)).map(|sum| sum.constant),
    };
    moved.unwrap_or(0).wrapping_neg()
}

//! Ends a block at its `asm goto` where allocation has put a spill or a reload after that.
//!
//! llc's later passes take a block to run to its end. They pair such an access with one before the `asm goto`, and so move
//! one of them across it: a store then misses the way to the label, or a load overwrites a register that is live there.

use crate::analysis::live_in_list;
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Edge, Function, Inst, Operand, Probability};
use crate::target::Backend;

pub fn run(function: &mut Function, backend: &dyn Backend) {
    if !function.may_have(Opcode::INLINEASM_BR) {
        return;
    }
    let reserved = backend.reserved(function);
    for block in function.block_list() {
        let Some(goto) = function.early_exit(block) else { continue };
        let accesses_memory = |inst| function.is_any(inst, [Property::MayLoad, Property::MayStore]);
        if function.instr(goto).opcode == Opcode::INLINEASM_BR && function.following(goto).any(accesses_memory) {
            let tail = split_after(function, goto);
            function[tail].live_ins = live_in_list(function, tail, &reserved);
        }
    }
}

/// The labels stay successors of the block of `goto`. Returns the new block, which takes the other ways out.
fn split_after(function: &mut Function, goto: Inst) -> Block {
    let block = function.block_of(goto);
    let tail = function.split_block(function.after(goto));
    let ordinary: Vec<Block> = function.evident_edges(tail).iter().map(|edge| edge.to).collect();
    let labels: Vec<Block> = function.instr(goto).operands.iter().filter_map(Operand::block).collect();
    function.add_edge(block, Edge { to: tail, probability: Probability::ONE });
    for edge in function.take_edges(tail) {
        let is_ordinary = ordinary.contains(&edge.to);
        let is_label = labels.contains(&edge.to) || function[edge.to].is_entered_abnormally() && !is_ordinary;
        if is_label {
            function.add_edge(block, Edge { probability: Probability::default(), ..edge });
        }
        if is_ordinary || !is_label {
            function.add_edge(tail, edge);
        }
    }
    tail
}

//! The steps that take edges and blocks from a function.
//!
//! While they work, each block names where it goes, so that blocks can leave the layout. Jumps to the next block are
//! dropped again afterwards.

use super::case::Removals;
use crate::analysis::reached_from;
use crate::machine::Property;
use crate::mir::{Block, Edge, Function, Inst, Instr, Operand};
use crate::target::{Branch, Target};

pub fn edges(function: &Function, _: &dyn Target) -> Removals {
    let edges = function.blocks().flat_map(|from| function.successors(from).map(move |to| (from, to)));
    Removals::of(edges.collect(), |function, target, edges| {
        with_jumps(function, target, |function| {
            for of_block in edges.chunk_by(|a, b| a.0 == b.0) {
                cut(function, target, of_block[0].0, |to| of_block.iter().any(|edge| edge.1 == to));
            }
        });
    })
}

/// Merges a block into its only predecessor, or lets its predecessors pass it by.
pub fn blocks(function: &Function, _: &dyn Target) -> Removals {
    let is_plain = |&block: &Block| function[block].flags.is_empty();
    Removals::of(function.blocks().skip(1).filter(is_plain).collect(), |function, target, blocks| {
        with_jumps(function, target, |function| {
            for &block in blocks {
                match *function.predecessors(block) {
                    [only] if only != block && function.edges(only).len() == 1 => merge(function, only, block),
                    _ => bypass(function, block),
                }
            }
        });
    })
}

fn with_jumps(function: &mut Function, target: &dyn Target, edit: impl FnOnce(&mut Function)) {
    let Ok(backend) = target.backend() else { return };
    for block in function.block_list() {
        let next = function.next_block(block).filter(|&next| !function[next].is_landing_pad());
        if let Some(next) = next.filter(|&next| function.may_fall_through(block) && function.has_edge(block, next)) {
            function.insert(function.end_of(block), backend.jump(next));
        }
    }
    edit(function);
    remove_unreachable(function);
    for block in function.block_list() {
        let Some(last) = function.last(block) else { continue };
        let instr = function.instr(last);
        if backend.branch(instr) == Some(Branch::Jump) && instr.blocks().next() == function.next_block(block) {
            function.remove(last);
        }
    }
}

fn remove_terminators(function: &mut Function, block: Block) {
    for inst in function.terminators(block).collect::<Vec<_>>() {
        function.remove(inst);
    }
}

/// Removes the edges from `block` to those that pass `goes`.
fn cut(function: &mut Function, target: &dyn Target, block: Block, goes: impl Fn(Block) -> bool) {
    let mut edges = function.take_edges(block);
    let gone: Vec<Block> = edges.iter().map(|edge| edge.to).filter(|&to| goes(to)).collect();
    edges.retain(|edge| !goes(edge.to));
    Edge::normalise(&mut edges);
    let ordinary: Vec<Block> =
        edges.iter().map(|edge| edge.to).filter(|&to| !function[to].is_entered_abnormally()).collect();
    for edge in edges {
        function.add_edge(block, edge);
    }
    if let [other, _, ..] = ordinary[..] {
        for old in gone {
            retarget(function, block, old, other);
        }
    } else if let Ok(backend) = target.backend() {
        remove_terminators(function, block);
        function.insert_all(function.end_of(block), ordinary.first().map(|&to| backend.jump(to)));
    }
}

/// Makes the branches of `block`, and any jump table that it may use, name `new` for `old`.
fn retarget(function: &mut Function, block: Block, old: Block, new: Block) {
    for inst in function.terminators(block).collect::<Vec<_>>() {
        rename_block(function, inst, old, new);
        if function.is(inst, Property::IndirectBranch) {
            for entry in function.jump_tables.iter_mut().flatten().filter(|entry| **entry == old) {
                *entry = new;
            }
        }
    }
}

fn rename_block(function: &mut Function, inst: Inst, old: Block, new: Block) {
    for operand in function.instr_mut(inst).operands.iter_mut().filter(|operand| operand.block() == Some(old)) {
        *operand = new.into();
    }
}

fn merge(function: &mut Function, first: Block, second: Block) {
    remove_terminators(function, first);
    for inst in function.inst_list(second) {
        if function.instr(inst).is_phi() {
            let instr = function.instr(inst);
            let Some((index, _)) = instr.phi_inputs().find(|&(_, from)| from == first) else { return };
            let copy = Instr::copy(*instr.reg_at(0), *instr.reg_at(index));
            function.overwrite(inst, &copy);
        }
        function.move_to(inst, function.end_of(first));
    }
    function.take_edges(first);
    for edge in function.take_edges(second) {
        function.add_edge(first, edge);
        for phi in function.phis(edge.to).collect::<Vec<_>>() {
            rename_block(function, phi, second, first);
        }
    }
}

/// Sends the predecessors of `block` to its one successor, but for those that already go there.
fn bypass(function: &mut Function, block: Block) {
    let [Edge { to, .. }] = *function.edges(block) else { return };
    for from in function.predecessors(block).to_vec() {
        if function.has_edge(from, to) {
            continue;
        }
        retarget(function, from, block, to);
        function.redirect_edge(from, block, to);
        for phi in function.phis(to).collect::<Vec<_>>() {
            let input = function.instr(phi).phi_inputs().find(|&(_, source)| source == block);
            if let Some((index, _)) = input {
                function.edit(phi, |instr| instr.operands.extend([instr.operands[index], Operand::Block(from)]));
            }
        }
    }
}

fn remove_unreachable(function: &mut Function) {
    let reached = reached_from(function, [function.entry()]);
    let is_kept = |block: Block| reached.contains(block) || block == Block::from_u32(0);
    for block in function.block_list().into_iter().filter(|&block| !is_kept(block)) {
        function.remove_block(block);
    }
    for table in &mut function.jump_tables {
        table.retain(|&block| is_kept(block));
    }
    let frame = &mut function.frame;
    if !frame.save_points.iter().chain(&frame.restore_points).all(|&(block, _)| is_kept(block)) {
        frame.save_points.clear();
        frame.restore_points.clear();
    }
    for block in function.block_list() {
        for phi in function.phis(block).collect::<Vec<_>>() {
            let inputs = function.instr(phi).phi_inputs();
            let stale: Vec<usize> =
                inputs.filter(|&(_, from)| !function.has_edge(from, block)).map(|(index, _)| index).collect();
            for index in stale.into_iter().rev() {
                function.edit(phi, |instr| drop(instr.operands.drain(index..index + 2)));
            }
        }
    }
}

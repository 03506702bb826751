//! Undoes the changes of shape that leave no trace in the first version: expanded address pseudos,
//! blocks that join paths only to hold an epilogue, and stack-probe loops.

use crate::machine::Opcode;
use crate::mir::{Block, Edge, Function, InstFlags, Instr, InstrRef, RegOperand};
use crate::target::{Backend, Branch, can_split_edge, redirect};
use std::borrow::Cow;

pub fn align<'f>(
    before: &'f Function,
    after: &'f Function,
    backend: &dyn Backend,
) -> (Cow<'f, Function>, Cow<'f, Function>) {
    let is_allocated = before.vregs.is_empty();
    let has_new_blocks = after.blocks().count() > before.blocks().count();
    let [before, mut after] = [before, after].map(|function| {
        let mut function = Cow::Borrowed(function);
        if backend.has_early_pseudos(&function) {
            backend.expand_early_pseudos(function.to_mut());
        }
        // Before allocation, an empty join may yet receive copies, and then it stays a join.
        let joins: Vec<Block> = function
            .blocks()
            .filter(|&block| has_new_blocks && is_bare_join(&function, backend, block, is_allocated))
            .collect();
        for join in joins {
            unjoin(function.to_mut(), backend, join);
        }
        function
    });
    while let Some(body) = probe_loop(&after) {
        skip_loop(after.to_mut(), backend, body);
    }
    (before, after)
}

fn is_bare_join(function: &Function, backend: &dyn Backend, block: Block, may_be_empty: bool) -> bool {
    let data = &function[block];
    let instrs = || function.insts(block).map(|inst| function.instr(inst));
    let is_epilogue = |instr: InstrRef| instr.flags.contains(InstFlags::FRAME_DESTROY);
    function.predecessors(block).len() > 1
        && data.name.is_empty()
        && data.attributes.is_empty()
        && matches!(function.edges(block), [only] if only.to != block)
        && instrs().all(|instr| {
            is_epilogue(instr)
                || instr.opcode == Opcode::COPY
                || instr.is_debug()
                || backend.branch(instr) == Some(Branch::Jump)
        })
        && (may_be_empty || instrs().any(is_epilogue))
        && function.predecessors(block).iter().all(|&pred| can_split_edge(function, backend, pred, block))
}

/// Gives each predecessor a copy of `join`, which is left unreachable.
fn unjoin(function: &mut Function, backend: &dyn Backend, join: Block) {
    let next = function.edges(join)[0].to;
    for pred in function.predecessors(join).to_vec() {
        let copy = redirect(function, backend, &[pred], join, pred);
        function.redirect_edge(copy, join, next);
        let code: Vec<Instr> = function.insts(join).map(|inst| function.instr(inst).to_instr()).collect();
        function.insert_all(function.start_of(copy), code);
    }
}

fn probe_loop(function: &Function) -> Option<Block> {
    let is_prologue = |block| {
        function.first(block).is_some()
            && function.insts(block).all(|inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP))
    };
    let is_simple = |block| function.successors(block).len() == 2 && function.predecessors(block).len() == 2;
    function.blocks().find(|&block| is_simple(block) && function.has_edge(block, block) && is_prologue(block))
}

/// The loop ends when SP equals the one other register that it only reads. It and what follows join the block before.
fn skip_loop(function: &mut Function, backend: &dyn Backend, body: Block) {
    let machine = function.machine;
    let stack = backend.frame_registers().stack;
    let is_scratch = |reg| function.insts(body).any(|inst| function.instr(inst).writes(reg));
    let is_limit =
        |&reg: &_| reg != stack && !machine.is_constant(reg) && machine.is_allocatable(reg) && !is_scratch(reg);
    let limit = function.insts(body).flat_map(|inst| function.instr(inst).phys_reads()).find(is_limit).unwrap_or(stack);
    let head = function.predecessors(body).iter().copied().find(|&pred| pred != body).unwrap_or(body);
    let tail = function.successors(body).find(|&next| next != body).unwrap_or(body);
    function.insert(
        function.end_of(head),
        Instr::bare(Opcode::COPY, [RegOperand::write(stack).into(), limit.into()]).flagged(InstFlags::FRAME_SETUP),
    );
    for inst in function.inst_list(tail) {
        function.move_to(inst, function.end_of(head));
    }
    let edges: Vec<Edge> = function.take_edges(tail);
    function.take_edges(head);
    function.take_edges(body);
    for edge in edges {
        function.add_edge(head, edge);
    }
}

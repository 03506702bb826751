//! Control flow: the order of instructions in a block, edges against branches, PHIs against edges, call sequences.

use crate::analysis::{Order, side_table};
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Function, Inst, InstFlags, Problem};
use crate::target::{Backend, Target};
use smallvec::SmallVec;

fn at_block(function: &Function, block: Block, message: String) -> Problem {
    Problem::new(message).at(function[block].source.or(function.source))
}

pub fn check(function: &Function, target: &dyn Target, order: &Order, problems: &mut Vec<Problem>) {
    for block in function.blocks() {
        check_order(function, block, problems);
        check_edges(function, block, problems);
        if function.may_have(Opcode::INLINEASM_BR) {
            check_labels(function, block, problems);
        }
        if order.is_reachable(block) {
            check_phis(function, block, problems);
        }
    }
    if let Ok(backend) = target.backend() {
        check_call_sequences(function, backend, order, problems);
    }
}

fn check_order(function: &Function, block: Block, problems: &mut Vec<Problem>) {
    let mut has_body = false;
    let mut has_ended = false;
    for inst in function.insts(block).filter(|&inst| !function.instr(inst).flags.contains(InstFlags::BUNDLED)) {
        let is_bundle =
            || function.next(inst).is_some_and(|next| function.instr(next).flags.contains(InstFlags::BUNDLED));
        let is_terminator = function.is(inst, Property::Terminator);
        if function.instr(inst).is_phi() && has_body {
            problems.push(function.problem_at(inst, "a PHI must come before all other instructions of its block"));
        } else if has_ended
            && !is_terminator
            && !is_bundle()
            && !function.instr(inst).is_debug()
            && !function.opcode_name(inst).starts_with("G_")
        {
            problems.push(function.problem_at(inst, "only terminators may follow a terminator"));
        }
        has_body |= !function.instr(inst).is_phi();
        has_ended |= is_terminator && !function.is(inst, Property::Generic);
    }
}

fn check_edges(function: &Function, block: Block, problems: &mut Vec<Problem>) {
    let mut successors: SmallVec<[Block; 4]> = function.successors(block).collect();
    successors.sort_unstable();
    if let Some(pair) = successors.windows(2).find(|pair| pair[0] == pair[1]) {
        problems.push(at_block(function, block, format!("bb.{} is listed twice as a successor", pair[0].as_u32())));
    }
    let is_direct = |inst| {
        function.is(inst, Property::Branch)
            && !function.is(inst, Property::IndirectBranch)
            && !function.is(inst, Property::Generic)
            && function.instr(inst).blocks().count() == 1
    };
    let ends_in_bundle =
        function.last(block).is_some_and(|last| function.instr(last).flags.contains(InstFlags::BUNDLED));
    let terminators: SmallVec<[Inst; 4]> = function.terminators(block).collect();
    let has_dead_branch = terminators.iter().skip_while(|&&inst| !function.is(inst, Property::Barrier)).count() > 1;
    if ends_in_bundle || has_dead_branch || !terminators.iter().copied().all(is_direct) {
        return;
    }
    let targets: SmallVec<[Block; 4]> = terminators.iter().flat_map(|&inst| function.instr(inst).blocks()).collect();
    let next = if function.may_fall_through(block) { function.next_block(block) } else { None };
    let after_branch = if targets.is_empty() { None } else { next };
    for missing in targets.iter().chain(&after_branch).filter(|to| !successors.contains(to)) {
        problems.push(at_block(function, block, unlisted_successor(*missing)));
    }
    if !targets.is_empty() && next.is_none() && function.may_fall_through(block) {
        problems.push(at_block(function, block, "a conditional branch falls off the end of the function".into()));
    }
    for stray in successors
        .iter()
        .filter(|&&to| !targets.contains(&to) && Some(to) != next && !function[to].is_entered_abnormally())
    {
        problems.push(at_block(
            function,
            block,
            format!("bb.{} is listed as a successor, but nothing leads there", stray.as_u32()),
        ));
    }
}

fn check_labels(function: &Function, block: Block, problems: &mut Vec<Problem>) {
    for goto in function.insts(block).filter(|&inst| function.instr(inst).opcode == Opcode::INLINEASM_BR) {
        for label in function.instr(goto).blocks().filter(|&label| !function.has_edge(block, label)) {
            problems.push(function.problem_at(goto, unlisted_successor(label)));
        }
    }
}

fn unlisted_successor(to: Block) -> String {
    format!("control can pass to bb.{}, which is not listed as a successor", to.as_u32())
}

fn check_phis(function: &Function, block: Block, problems: &mut Vec<Problem>) {
    if function.phis(block).next().is_none() {
        return;
    }
    let mut predecessors = function.predecessors(block).to_vec();
    predecessors.sort_unstable();
    for phi in function.phis(block) {
        let mut named: SmallVec<[Block; 8]> = function.instr(phi).blocks().collect();
        named.sort_unstable();
        let strays = named.iter().filter(|from| predecessors.binary_search(from).is_err());
        problems
            .extend(strays.map(|from| function.problem_at(phi, format!("bb.{} is not a predecessor", from.as_u32()))));
        let missing = predecessors.iter().filter(|from| named.binary_search(from).is_err());
        problems.extend(
            missing.map(|from| function.problem_at(phi, format!("the PHI has no value for bb.{}", from.as_u32()))),
        );
    }
}

fn check_call_sequences(function: &Function, backend: &dyn Backend, order: &Order, problems: &mut Vec<Problem>) {
    let mut open_on_entry = side_table::<Block, Option<bool>>(function.block_count());
    for &block in &order.reverse_postorder {
        let mut is_open = *open_on_entry[block].get_or_insert(false);
        for (inst, marker) in backend.call_frame_markers(function, block) {
            if std::mem::replace(&mut is_open, marker.opens) == marker.opens {
                problems.push(function.problem_at(
                    inst,
                    if marker.opens { "a call sequence is already open" } else { "no call sequence is open" },
                ));
            }
        }
        if is_open && function.is_return_block(block) {
            problems.push(at_block(function, block, "the block returns inside a call sequence".into()));
        }
        for next in function.successors(block).filter(|&next| *open_on_entry[next].get_or_insert(is_open) != is_open) {
            problems.push(at_block(
                function,
                next,
                "a call sequence is open on some ways into this block, and not on others".into(),
            ));
        }
    }
}

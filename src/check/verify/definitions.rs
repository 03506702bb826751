//! Virtual registers: each one that is read has a definition, and in SSA form that dominates the read.

use crate::analysis::DominatorTree;
use crate::analysis::side_table;
use crate::mir::{Block, Function, FunctionFlags, Inst, Operand, Problem, VReg};
use crate::text::write_reg;

#[derive(Clone, Copy)]
struct Def {
    block: Block,
    position: u32,
}

impl Def {
    /// Whether it dominates a read at `position` in `block`. A PHI reads at the end of its `incoming` block.
    fn reaches(self, block: Block, position: u32, incoming: Option<Block>, dominators: &DominatorTree) -> bool {
        match incoming {
            Some(pred) => dominators.dominates(self.block, pred),
            None if self.block == block => self.position < position || !dominators.contains(block),
            None => dominators.dominates(self.block, block),
        }
    }
}

fn complain(function: &Function, inst: Inst, reg: VReg, complaint: &str) -> Problem {
    let mut message = String::new();
    write_reg(&mut message, function, reg.into());
    function.problem_at(inst, message + complaint)
}

pub fn check(function: &Function, dominators: &DominatorTree, problems: &mut Vec<Problem>) {
    if function.vregs.is_empty() {
        return;
    }
    let is_ssa = function.flags.contains(FunctionFlags::SSA);
    let mut defs = side_table::<VReg, Option<Def>>(function.vregs.len());
    let mut reads = Vec::new();
    for (inst, position) in function.all_insts().zip(0..) {
        let instr = function.instr(inst);
        let block = function.block_of(inst);
        for (index, operand) in instr.indexed_regs() {
            let Some(reg) = operand.reg.virt() else { continue };
            if operand.is_def() {
                if defs[reg].replace(Def { block, position }).is_some() && is_ssa {
                    problems.push(complain(function, inst, reg, " is defined twice in an SSA function"));
                }
            } else if operand.reads() && !instr.is_debug() {
                let incoming =
                    if instr.is_phi() { instr.operands.get(index + 1).and_then(Operand::block) } else { None };
                // Most reads follow their definition, and need no second look.
                if !defs[reg].is_some_and(|def| def.reaches(block, position, incoming, dominators)) {
                    reads.push((inst, reg, position, incoming));
                }
            }
        }
    }
    for (inst, reg, position, incoming) in reads {
        match defs[reg] {
            None => problems.push(complain(function, inst, reg, " is read, but never defined")),
            Some(def) if is_ssa && !def.reaches(function.block_of(inst), position, incoming, dominators) => {
                problems.push(complain(function, inst, reg, " is not defined on every path to this use"))
            }
            Some(_) => {}
        }
    }
}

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

pub fn check(function: &Function, problems: &mut Vec<Problem>) {
    if function.vregs.is_empty() {
        return;
    }
    let is_ssa = function.flags.contains(FunctionFlags::SSA);
    let mut defs = side_table::<VReg, Option<Def>>(function.vregs.len());
    for (inst, position) in function.all_insts().zip(0..) {
        for reg in function.instr(inst).defs().filter_map(|def| def.reg.virt()) {
            if defs[reg].replace(Def { block: function.block_of(inst), position }).is_some() && is_ssa {
                problems.push(complain(function, inst, reg, " is defined twice in an SSA function"));
            }
        }
    }
    let dominators = is_ssa.then(|| DominatorTree::new(function));
    for (inst, position) in function.all_insts().zip(0..).filter(|&(inst, _)| !function.instr(inst).is_debug()) {
        let instr = function.instr(inst);
        let block = function.block_of(inst);
        for (index, reg) in instr
            .indexed_regs()
            .filter(|(_, operand)| operand.is_use() && operand.reads())
            .filter_map(|(index, operand)| Some((index, operand.reg.virt()?)))
        {
            let incoming = if instr.is_phi() { instr.operands.get(index + 1).and_then(Operand::block) } else { None };
            match (defs[reg], &dominators) {
                (None, _) => problems.push(complain(function, inst, reg, " is read, but never defined")),
                (Some(def), Some(dominators)) if !def.reaches(block, position, incoming, dominators) => {
                    problems.push(complain(function, inst, reg, " is not defined on every path to this use"))
                }
                _ => {}
            }
        }
    }
}

//! What instructions do to `exec`, and how far they depend on it.

use super::forms::{LaneMove, Spill, SpillKind};
use super::names::*;
use super::opcodes::{DEMOTED, IS_SCALAR_OR};
use super::registers::Bank;
use crate::analysis::{Cycles, DefUse};
use crate::machine::{Machine, Opcode, Property};
use crate::mir::{Block, Function, Inst, InstrRef, RegOperand};

const SCALAR_ALU: u64 = 1;
const VECTOR_ALU: u64 = 1 << 1;

pub fn is_scalar_alu(machine: Machine, opcode: Opcode) -> bool {
    machine.desc(opcode).target_flags() & SCALAR_ALU != 0
}

pub fn is_vector_alu(machine: Machine, opcode: Opcode) -> bool {
    machine.desc(opcode).target_flags() & VECTOR_ALU != 0
}

pub fn is_exec(operand: &RegOperand) -> bool {
    operand.reg == EXEC || operand.reg == EXEC_LO
}

pub fn writes_exec(instr: InstrRef) -> bool {
    instr.defs().any(is_exec)
}

/// Whether `inst` computes each lane's result from that lane alone, and writes only vector registers.
pub fn is_lanewise(function: &Function, inst: Inst) -> bool {
    let instr = function.instr(inst);
    is_vector_alu(function.machine, instr.opcode)
        && !writes_exec(instr)
        && !function.desc(inst).is(Property::Compare)
        && instr.opcode != V_READFIRSTLANE_B32
}

/// A comparison gives zero for the lanes that are off, which does not show if every user masks them.
pub fn is_masked_comparison(function: &Function, def_use: &DefUse, inst: Inst) -> bool {
    let masks = |user: Inst| match function.instr(user).opcode {
        S_AND_SAVEEXEC_B32 | S_AND_SAVEEXEC_B64 => true,
        S_AND_B32 | S_AND_B64 => function.instr(user).uses().any(is_exec),
        _ => false,
    };
    let result = function.instr(inst).operands.first().and_then(|operand| operand.virt());
    function.desc(inst).is(Property::Compare) && result.is_some_and(|reg| def_use.users(function, reg).all(masks))
}

pub fn is_block_prologue(machine: Machine, instr: InstrRef) -> bool {
    let sets_mask =
        writes_exec(instr) && instr.opcode != Opcode::COPY && !machine.desc(instr.opcode).is(Property::Terminator);
    sets_mask
        || LaneMove::of(instr).is_some()
        || Spill::of(machine, instr).is_some_and(|spill| spill.kind != SpillKind::Vector)
}

/// Whether `instr` switches the lanes of another path on, at a join or an `else`.
pub fn rejoins(machine: Machine, instr: InstrRef) -> bool {
    let is_or = || IS_SCALAR_OR.get(machine, instr.opcode) && instr.imm_at(1) != Some(-1);
    instr.opcode == SI_END_CF || writes_exec(instr) && is_or()
}

/// Changes of the mask pose as terminators to keep spills ahead of them. llc's branch folding, which follows
/// the frame, would merge the next block behind one.
pub fn demote_terminators(function: &mut Function) {
    let machine = function.machine;
    for block in function.blocks().collect::<Vec<_>>() {
        let plain = |inst: Inst| Some((inst, DEMOTED.get(machine, function.instr(inst).opcode)?));
        for (inst, opcode) in function.terminators(block).map_while(plain).collect::<Vec<_>>() {
            function.edit(inst, |instr| instr.opcode = opcode);
        }
    }
}

/// Each lane needs the scalar value of the round in which it left, and after the cycle only the last is there.
pub fn outlives_cycle(function: &Function, (def_use, cycles): (&DefUse, &Cycles), inst: Inst, to: Block) -> bool {
    let branches_apart = |block: Block| {
        function.terminators(block).any(|end| {
            matches!(function.instr(end).opcode, SI_IF | SI_ELSE | SI_LOOP) || writes_exec(function.instr(end))
        })
    };
    let exits_apart = |cycle| {
        let leaves = |block| function.successors(block).any(|next| !cycles.contains(cycle, next));
        function.blocks().any(|block| cycles.contains(cycle, block) && leaves(block) && branches_apart(block))
    };
    let scalars = function.instr(inst).uses().filter(|operand| Bank::of_reg(function, operand.reg) == Bank::Scalar);
    let mut homes =
        scalars.filter_map(|operand| def_use.only_def(function, operand.reg.virt()?)).map(|def| function.block_of(def));
    function.instr(inst).opcode != SI_IF_BREAK
        && homes.any(|home| cycles.around(home).take_while(|&cycle| !cycles.contains(cycle, to)).any(exits_apart))
}

/// The instructions that run with more lanes switched on than control flow has.
pub fn in_strict_mode(function: &Function) -> Vec<Inst> {
    let mut found = Vec::new();
    for block in function.blocks() {
        let mut is_strict = false;
        for inst in function.insts(block) {
            match function.instr(inst).opcode {
                ENTER_STRICT_WWM | ENTER_STRICT_WQM => is_strict = true,
                EXIT_STRICT_WWM | EXIT_STRICT_WQM => is_strict = false,
                _ if is_strict => found.push(inst),
                _ => {}
            }
        }
    }
    found
}

//! A stack map or statepoint needs no register for a value that it only records: it can name the spill slot.

use crate::mir::stack_map::INDIRECT;
use crate::mir::{Function, Instr, InstrRef, MemFlags, MemOperand, Operand, Slot, VReg};

/// Whether every operand of `instr` that names `reg` could be a slot instead.
pub fn only_records(instr: InstrRef, reg: VReg) -> bool {
    instr.first_location().is_some()
        && instr
            .indexed_regs()
            .all(|(index, operand)| operand.reg != reg || instr.is_location(index) && operand.sub.is_whole())
}

/// `instr` with `slot` for `reg`. A pointer that the collector moves is then updated in place, and is no result.
pub fn with_slot(function: &Function, instr: InstrRef, reg: VReg, slot: Slot) -> Instr {
    let bytes = function.machine.spill_size(function.class(reg));
    let mut operands = Vec::new();
    let mut positions = Vec::new();
    for &operand in instr.operands {
        positions.push(operands.len());
        match operand.reg().filter(|named| named.reg == reg) {
            Some(named) if named.is_def() => {}
            Some(_) => {
                operands.extend([Operand::Imm(INDIRECT), Operand::Imm(bytes as i64), slot.into(), Operand::Imm(0)])
            }
            None => operands.push(operand),
        }
    }
    let mut folded = Instr { operands: operands.into_iter().collect(), ..instr.to_instr() };
    for operand in folded.regs_mut() {
        operand.tie = operand.tie.and_then(|other| positions[usize::from(other)].try_into().ok());
    }
    let flags = if instr.writes(reg) { MemFlags::LOAD | MemFlags::STORE } else { MemFlags::LOAD };
    folded.memory.push(MemOperand::of_slot(slot, flags, bytes, function[slot].alignment));
    folded
}

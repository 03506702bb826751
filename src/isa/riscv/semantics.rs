//! RISC-V for the checker.

use super::RiscV;
use super::instructions::{ACCESSES, TRANSFERS};
use super::names::*;
use crate::machine::PReg;
use crate::mir::{Instr, InstrRef, Operand};
use crate::target::{Addressing, Linear, Role, Semantics, Stack};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

impl Semantics for RiscV {
    fn linear(&self, instr: InstrRef) -> Option<Linear> {
        let sum = |constant| Linear::constant(constant, self.word_size() as u16);
        Some(match instr.opcode {
            ADDI => sum(instr.imm_at(2)?).plus(1, 1),
            ADD => sum(0).plus(1, 1).plus(2, 1),
            SUB => sum(0).plus(1, 1).plus(2, -1),
            SLLI => sum(0).plus(1, 1 << (instr.imm_at(2)? & 63)),
            LUI => sum(((instr.imm_at(1)? << 12) as i32).into()),
            _ => return None,
        })
    }

    fn addressing(&self, instr: InstrRef) -> Option<Addressing> {
        let transfer = TRANSFERS.iter().find(|&&(class, size, load, store)| {
            [load, store].contains(&instr.opcode) && self.machine.spill_size(class) == size
        });
        let extension = |opcode, immediate: i64| {
            Role::Folded(
                Box::new(Instr::bare(opcode, [instr.operands[0], ZERO.into(), Operand::Imm(immediate)])),
                smallvec![1],
            )
        };
        let role = match (transfer, instr.opcode) {
            (Some(&(_, bytes, ..)), _) => Role::Transfer(smallvec![0], bytes as u16),
            (_, LW) => extension(ADDIW, 0),
            (_, LBU) => extension(ANDI, 255),
            (_, opcode) if ACCESSES.contains(&opcode) => Role::Other,
            _ => return None,
        };
        let address = Linear::constant(instr.imm_at(2)?, self.word_size() as u16).plus(1, 1);
        Some(Addressing { operands: 1..3, address: Some(address), family: instr.opcode, role, write_back: 0 })
    }

    fn asm_address(&self, instr: InstrRef, operands: Range<usize>) -> Option<Linear> {
        let offset = instr.imm_at(operands.start + 1).filter(|_| operands.len() == 2)?;
        Some(Linear::constant(offset, self.word_size() as u16).plus(operands.start, 1))
    }

    fn frame_pointer_bias(&self) -> i64 {
        2 * self.machine.spill_size(self.frame_registers().class) as i64
    }

    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        let machine = self.machine;
        let singles = || {
            machine
                .sub_registers(reg)
                .filter(|&(_, part)| machine.contains(VR, part) || machine.contains(GPR, part))
                .map(|(_, part)| part)
                .collect()
        };
        if machine.units(reg).len() > 1 { singles() } else { smallvec![reg] }
    }
}

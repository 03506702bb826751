//! The operands of stack maps, patch points and statepoints that only record where values are. A value may be in a
//! register, or in memory.

use super::InstrRef;
use crate::machine::Opcode;
use crate::mir::Operand;
use std::ops::Range;

/// The numbers that open a location which is not a register.
const DIRECT: i64 = 0;
pub const INDIRECT: i64 = 1;
const CONSTANT: i64 = 2;

#[derive(Clone)]
pub struct Location {
    /// A register; or a kind and then a base and an offset, a size with those, or a number.
    pub operands: Range<usize>,
    /// The garbage collector may change it.
    pub is_relocated: bool,
}

impl InstrRef<'_> {
    /// Where the operands start that only record values, if this instruction has such.
    pub fn first_location(self) -> Option<usize> {
        let (count_at, fixed) = match self.opcode {
            Opcode::STACKMAP => return Some(2),
            Opcode::PATCHPOINT => (3, 5),
            Opcode::STATEPOINT => (2, 4),
            _ => return None,
        };
        let results = self.operands.iter().take_while(|operand| operand.reg().is_some_and(|reg| reg.is_def())).count();
        Some(results + fixed + usize::from(u16::try_from(self.imm_at(results + count_at)?).ok()?))
    }

    /// Whether the register at `index` could as well be in memory.
    pub fn is_location(self, index: usize) -> bool {
        let Some(first) = self.first_location() else { return false };
        let operand = self.reg_at(index);
        !operand.is_implicit() && (index >= first || operand.is_def() && operand.tie.is_some())
    }

    fn location_at(self, start: usize) -> Option<Range<usize>> {
        let length = match *self.operands.get(start)? {
            Operand::Reg(reg) if !reg.is_implicit() => 1,
            Operand::Imm(DIRECT) => 3,
            Operand::Imm(INDIRECT) => 4,
            Operand::Imm(CONSTANT) => 2,
            _ => return None,
        };
        Some(start..start + length).filter(|range| range.end <= self.operands.len())
    }

    /// A statepoint has a convention and flags, and then counted lists: of state for deoptimisation, of pointers, and
    /// of stack objects. Its last list pairs the pointers up, in bare numbers.
    pub fn locations(self) -> Vec<Location> {
        let mut found: Vec<Location> = Vec::new();
        let mut next = self.first_location().unwrap_or(usize::MAX);
        let mut take = |count: usize, is_relocated: bool| {
            for _ in 0..count {
                let operands = self.location_at(next)?;
                next = operands.end;
                found.push(Location { operands, is_relocated });
            }
            usize::try_from(self.imm_at(next.checked_sub(1)?)?).ok()
        };
        if self.opcode != Opcode::STATEPOINT {
            take(usize::MAX, false);
        } else if let Some(states) = take(3, false)
            && let Some(pointers) = take(states + 1, false)
        {
            take(pointers, true);
            let objects = take(1, false);
            take(objects.unwrap_or(0), false);
        }
        found
    }
}

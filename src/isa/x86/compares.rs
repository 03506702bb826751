//! Which instructions set the flags as a comparison would.

use super::X86;
use super::names::*;
use super::opcodes::{FAMILY, Family};
use crate::machine::Opcode;
use crate::mir::{Instr, InstrRef, Operand};

/// Each subtraction, with the comparison that is the same but for the result.
const SUBTRACTIONS: [(Opcode, Opcode); 12] = [
    (SUB8rr, CMP8rr),
    (SUB16rr, CMP16rr),
    (SUB32rr, CMP32rr),
    (SUB64rr, CMP64rr),
    (SUB8ri, CMP8ri),
    (SUB16ri, CMP16ri),
    (SUB32ri, CMP32ri),
    (SUB64ri32, CMP64ri32),
    (SUB8rm, CMP8rm),
    (SUB16rm, CMP16rm),
    (SUB32rm, CMP32rm),
    (SUB64rm, CMP64rm),
];

/// Equal, not equal, sign and no sign: the conditions that follow from a result alone.
const RESULT_CONDITIONS: [i64; 4] = [4, 5, 8, 9];

impl X86 {
    pub(super) fn as_comparison(&self, instr: InstrRef) -> Option<Instr> {
        let &(_, compare) = SUBTRACTIONS.iter().find(|&&(subtract, _)| subtract == instr.opcode)?;
        let mut compared = Instr { opcode: compare, ..instr.to_instr() };
        compared.operands.remove(0);
        for operand in compared.regs_mut() {
            operand.tie = None;
        }
        // The checker takes a comparison with zero for a test.
        (compared.operands.get(1) != Some(&Operand::Imm(0))).then_some(compared)
    }

    pub(super) fn test_within(&self, setter: InstrRef, readers: &[InstrRef]) -> Option<Instr> {
        let mut codes = readers.iter().map(|&reader| self.condition(reader));
        let (test, is_alike) = match FAMILY.get(self.machine, setter.opcode) {
            Family::Logic { test } => (test, codes.all(|code| code.is_some())),
            Family::Arithmetic { test } => {
                (test, codes.all(|code| code.is_some_and(|code| RESULT_CONDITIONS.contains(&code))))
            }
            _ => return None,
        };
        let result = setter.operands.first()?.reg()?.as_source();
        is_alike.then(|| Instr::new(self.machine, test, [result.into(), result.into()]))
    }

    /// The condition code, if `reader` looks at the flags only through one.
    fn condition(&self, reader: InstrRef) -> Option<i64> {
        if FAMILY.get(self.machine, reader.opcode) != Family::Conditional {
            return None;
        }
        reader.imm_at(reader.explicit_count().checked_sub(1)?)
    }
}

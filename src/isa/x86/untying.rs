//! Additions and small shifts as `LEA`, which needs no tie and leaves the flags alone.

use super::names::*;
use crate::analysis::is_live_at;
use crate::mir::{Function, Inst, Instr, InstrRef, Operand, Reg, RegFlags, RegOperand};

/// Base, scale, index and displacement.
type Sum = (Option<RegOperand>, i64, Option<RegOperand>, Operand);

fn as_sum(instr: InstrRef) -> Option<Sum> {
    let source = |index: usize| {
        instr.operands.get(index)?.reg().copied().filter(|operand| operand.reads() && operand.reg.is_virtual())
    };
    let first = source(1)?;
    Some(match instr.opcode {
        ADD64rr | ADD64rr_DB | ADD32rr | ADD32rr_DB => (Some(first), 1, Some(source(2)?), 0.into()),
        ADD64ri32 | ADD64ri32_DB | ADD32ri | ADD32ri_DB => {
            (Some(first), 1, None, i64::from(instr.imm_at(2)? as i32).into())
        }
        SUB64ri32 | SUB32ri => (Some(first), 1, None, i64::from((instr.imm_at(2)? as i32).checked_neg()?).into()),
        INC64r | INC32r => (Some(first), 1, None, 1.into()),
        DEC64r | DEC32r => (Some(first), 1, None, (-1).into()),
        SHL64ri | SHL32ri => {
            (None, 1 << instr.imm_at(2).filter(|shift| (1..=3).contains(shift))?, Some(first), 0.into())
        }
        _ => return None,
    })
}

pub fn as_address(function: &mut Function, inst: Inst, is_64_bit: bool) -> Option<Vec<Instr>> {
    let instr = function.instr(inst).to_instr();
    let (base, scale, index, displacement) = as_sum(instr.view())?;
    if is_live_at(function, function.after(inst), EFLAGS) {
        return None;
    }
    let is_narrow = is_64_bit && function.operand_class(instr.view(), 0) == Some(GR32);
    let mut sequence: Vec<Instr> = Vec::new();
    // An address is made of 64-bit registers, whose upper halves do not matter to a 32-bit result.
    let mut widened = |source: RegOperand| {
        let known = sequence.iter().find(|copy| *copy.view().reg_at(1) == source).map(|copy| copy.view().reg_at(0).reg);
        known.unwrap_or_else(|| {
            let wide = function.new_vreg(GR64_NOSP);
            sequence.push(
                Instr::copy(RegOperand::write(wide).part(sub_32bit).with(RegFlags::UNDEF), source)
                    .located_as(&instr.notes),
            );
            wide.into()
        })
    };
    let [base, index] = [base, index].map(|source| match source.map(RegOperand::as_source) {
        Some(source) if is_narrow => widened(source).into(),
        Some(source) => source.into(),
        None => Operand::from(Reg::NONE),
    });
    let address = Instr::new(
        function.machine,
        if is_narrow {
            LEA64_32r
        } else if is_64_bit {
            LEA64r
        } else {
            LEA32r
        },
        [instr.operands[0], base, scale.into(), index, displacement, Reg::NONE.into()],
    );
    function.constrain_for(address.view()).then(|| sequence.into_iter().chain([address]).collect())
}

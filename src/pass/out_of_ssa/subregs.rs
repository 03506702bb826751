//! Turns the sub-register pseudo-instructions into copies.

use crate::machine::{Opcode, SubReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Place, RegFlags, RegOperand};
use smallvec::{SmallVec, smallvec};

/// How far back the definition of an inserted value is looked for, in instructions. Our own bound on the search.
const REACH: usize = 8;

pub fn is_subreg_pseudo(instr: InstrRef) -> bool {
    matches!(
        instr.opcode,
        Opcode::REG_SEQUENCE | Opcode::INSERT_SUBREG | Opcode::SUBREG_TO_REG | Opcode::EXTRACT_SUBREG
    )
}

/// Where an `INSERT_SUBREG` copies its base: before the inserted value is made, if that is near. The
/// part that it replaces is then dead in time for that value to be made in place.
fn place_for_base(function: &Function, inst: Inst) -> Option<Place> {
    let operands = function.instr(inst).operands;
    let result = operands[0].virt()?;
    let base = operands[1].virt()?;
    let inserted = operands[2].virt()?;
    let earlier =
        function.preceding(function.before(inst)).filter(|&other| !function.instr(other).is_debug()).take(REACH);
    let is_passable = |other: InstrRef| !(other.mentions(base) || other.mentions(result) || other.is_phi());
    let def = earlier
        .take_while(|&other| is_passable(function.instr(other)))
        .find(|&other| function.instr(other).writes(inserted));
    def.map(|def| function.before(def))
}

/// The parts of its result that a pseudo-instruction writes, in order, each with its source.
fn parts(function: &Function, instr: InstrRef) -> SmallVec<[(SubReg, RegOperand); 4]> {
    let index_at = |operand: usize| SubReg(instr.imm_at(operand).unwrap_or(0) as u16);
    let source_at = |operand: usize| instr.reg_at(operand).as_source();
    match instr.opcode {
        Opcode::REG_SEQUENCE => {
            (1..instr.operands.len()).step_by(2).map(|at| (index_at(at + 1), source_at(at))).collect()
        }
        Opcode::INSERT_SUBREG => smallvec![(SubReg::WHOLE, source_at(1)), (index_at(3), source_at(2))],
        Opcode::SUBREG_TO_REG => smallvec![(index_at(3), source_at(2))],
        _ => {
            let extracted = function.machine.compose(source_at(1).sub, index_at(2)).unwrap_or_default();
            smallvec![(SubReg::WHOLE, source_at(1).part(extracted))]
        }
    }
}

pub fn lower_pseudo(function: &mut Function, inst: Inst) {
    let opcode = function.instr(inst).opcode;
    let result = function.instr(inst).reg_at(0).reg;
    let place = function.before(inst);
    let mut is_defined = false;
    for (sub, source) in parts(function, function.instr(inst)).into_iter().filter(|(_, source)| source.reads()) {
        let undefined = if is_defined || sub.is_whole() { RegFlags::empty() } else { RegFlags::UNDEF };
        let copy = match result.phys().and_then(|whole| function.machine.sub_register(whole, sub)) {
            Some(part) => Instr::copy(RegOperand::write(part), source).with_implicit(RegOperand::write(result)),
            None => Instr::copy(RegOperand::write(result).part(sub).with(undefined), source),
        };
        let is_base = opcode == Opcode::INSERT_SUBREG && sub.is_whole();
        let early = if is_base { place_for_base(function, inst) } else { None };
        function.insert(early.unwrap_or(place), copy.located_as(function.instr(inst).notes));
        is_defined = true;
    }
    if !is_defined {
        function.insert(place, Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(result).into()]));
    }
    function.remove(inst);
}

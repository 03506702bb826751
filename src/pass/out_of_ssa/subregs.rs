//! Turns the sub-register pseudo-instructions into copies.

use crate::machine::{Opcode, SubReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Place, RegFlags, RegOperand};

/// How far back the definition of an inserted value is looked for.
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
    let [result, base, inserted] = [0, 1, 2].map(|index| function.instr(inst).operands[index].virt());
    let (result, base, inserted) = (result?, base?, inserted?);
    let earlier =
        function.preceding(function.before(inst)).filter(|&other| !function.instr(other).is_debug()).take(REACH);
    let is_passable = |other: InstrRef| !(other.mentions(base) || other.mentions(result) || other.is_phi());
    let def = earlier
        .take_while(|&other| is_passable(function.instr(other)))
        .find(|&other| function.instr(other).writes(inserted));
    def.map(|def| function.before(def))
}

pub fn lower_pseudo(function: &mut Function, inst: Inst) {
    let instr = function.instr(inst).to_instr();
    let index_at = |operand: usize| SubReg(instr.view().imm_at(operand).unwrap_or(0) as u16);
    let source_at = |operand: usize| instr.view().reg_at(operand).as_source();
    let pieces: Vec<(SubReg, RegOperand)> = match instr.opcode {
        Opcode::REG_SEQUENCE => {
            (1..instr.operands.len()).step_by(2).map(|at| (index_at(at + 1), source_at(at))).collect()
        }
        Opcode::INSERT_SUBREG => vec![(SubReg::WHOLE, source_at(1)), (index_at(3), source_at(2))],
        Opcode::SUBREG_TO_REG => vec![(index_at(3), source_at(2))],
        _ => vec![(
            SubReg::WHOLE,
            source_at(1).part(function.machine.compose(source_at(1).sub, index_at(2)).unwrap_or_default()),
        )],
    };
    let (result, place) = (instr.view().reg_at(0).reg, function.before(inst));
    let mut is_defined = false;
    for (sub, source) in pieces.into_iter().filter(|(_, source)| source.reads()) {
        let undefined = if is_defined || sub.is_whole() { RegFlags::empty() } else { RegFlags::UNDEF };
        let copy = match result.phys().and_then(|whole| function.machine.sub_register(whole, sub)) {
            Some(part) => Instr::copy(RegOperand::write(part), source).with_implicit(RegOperand::write(result)),
            None => Instr::copy(RegOperand::write(result).part(sub).with(undefined), source),
        };
        let is_base = instr.opcode == Opcode::INSERT_SUBREG && sub.is_whole();
        let early = is_base.then(|| place_for_base(function, inst)).flatten();
        function.insert(early.unwrap_or(place), copy.located_as(&instr.notes));
        is_defined = true;
    }
    if !is_defined {
        function.insert(place, Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(result).into()]));
    }
    function.remove(inst);
}

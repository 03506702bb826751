//! Points each debug instruction at the register or slot that holds its value there.

use super::state::{Stage, State};
use crate::analysis::Point;
use crate::machine::Opcode;
use crate::mir::{Inst, Operand, RegOperand, VReg};
use crate::pass::debug_values;

fn location(state: &State, operand: RegOperand, reg: VReg, point: Point) -> Option<Operand> {
    let machine = state.function.machine;
    let family = state.family(reg);
    let pieces =
        family.map_or(std::slice::from_ref(&reg), |family| &family.pieces).iter().map(|&piece| &state.ranges[piece]);
    let mut holders = pieces.filter(|range| range.interval.live_lanes(point).meets(machine.subreg_lanes(operand.sub)));
    match holders.clone().find_map(|range| range.assigned) {
        Some(whole) => machine.sub_register(whole, operand.sub).map(Operand::from),
        None => {
            let starts_slot = operand.sub.is_whole() || state.cx.backend.low_part_bits(operand.sub).is_some();
            family?
                .slot
                .filter(|_| starts_slot && holders.any(|range| range.stage == Stage::Spilled))
                .map(Operand::Frame)
        }
    }
}

pub fn relocate(state: &mut State, inst: Inst) {
    let point = state.numbering.at(state.function, state.function.before(inst));
    for index in 0..state.function[inst].operands.len() {
        let Some(reg) = state.function[inst].operands[index].virt().filter(|&reg| state.allocates(reg)) else {
            continue;
        };
        let found = location(state, *state.function[inst].reg_at(index), reg, point);
        if !found.is_some_and(|found| set_location(state, inst, index, found)) {
            return debug_values::abandon(state.function, inst);
        }
    }
}

/// A slot is an address, so the variable lies one load further than it did.
fn set_location(state: &mut State, inst: Inst, index: usize, location: Operand) -> bool {
    let function = &mut *state.function;
    function[inst].operands[index] = location;
    let Operand::Frame(slot) = location else { return true };
    match function[inst].opcode {
        Opcode::DBG_PHI => {
            let bits = function[slot].size as i64 * 8;
            function[inst].operands.push(bits.into());
        }
        Opcode::DBG_VALUE if !debug_values::is_indirect(&function[inst]) => {
            function[inst].operands[1] = Operand::Imm(0)
        }
        _ => return debug_values::prepend(function, inst, index, "DW_OP_deref"),
    }
    true
}

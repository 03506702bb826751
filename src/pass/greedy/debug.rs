//! Points each debug instruction at the register or slot that holds its value there.

use super::state::{Stage, State};
use crate::analysis::{Point, Segment};
use crate::machine::Opcode;
use crate::mir::{Inst, Operand, RegOperand, VReg};
use crate::pass::debug_values;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Goes through the segments of one family in layout order. A family may have thousands of pieces, but few at a time.
struct Sweep {
    /// The segments that have not started yet, with their pieces. The earliest is last.
    ahead: Vec<(Segment, VReg)>,
    live: Vec<(Segment, VReg)>,
}

impl Sweep {
    fn new(state: &State, reg: VReg) -> Self {
        let mut ahead = Vec::new();
        for &piece in state.family(reg).map_or(std::slice::from_ref(&reg), |family| &family.pieces) {
            for (_, range) in state.ranges[piece].interval.ranges() {
                ahead.extend(range.segments.iter().map(|&segment| (segment, piece)));
            }
        }
        ahead.sort_by_key(|(segment, _)| Reverse(segment.start));
        Sweep { ahead, live: Vec::new() }
    }

    /// The pieces that are live at `point`, the oldest first. No earlier point may follow.
    fn advance(&mut self, point: Point) -> impl Iterator<Item = VReg> + Clone {
        while let Some(started) = self.ahead.pop_if(|(segment, _)| segment.start <= point) {
            self.live.push(started);
        }
        self.live.retain(|(segment, _)| point < segment.end);
        self.live.sort_by_key(|&(_, piece)| piece);
        self.live.iter().map(|&(_, piece)| piece)
    }
}

type Sweeps = FxHashMap<VReg, Sweep>;

pub fn relocate_all(state: &mut State) {
    let mut sweeps = Sweeps::default();
    for (inst, point) in state.numbering.debug_points(state.function) {
        relocate(state, &mut sweeps, inst, point);
    }
}

fn location(state: &State, sweeps: &mut Sweeps, operand: RegOperand, reg: VReg, point: Point) -> Option<Operand> {
    let machine = state.function.machine;
    let sweep = sweeps.entry(state.original(reg)).or_insert_with(|| Sweep::new(state, reg));
    let pieces = sweep.advance(point).map(|piece| &state.ranges[piece]);
    let mut holders = pieces.filter(|range| range.interval.live_lanes(point).meets(machine.subreg_lanes(operand.sub)));
    if let Some(whole) = holders.clone().find_map(|range| range.assigned) {
        return machine.sub_register(whole, operand.sub).map(Operand::from);
    }
    let starts_slot = operand.sub.is_whole() || state.cx.backend.low_part_bits(operand.sub).is_some();
    if !starts_slot || !holders.any(|range| range.stage == Stage::Spilled) {
        return None;
    }
    state.family(reg)?.slot.map(Operand::Frame)
}

fn relocate(state: &mut State, sweeps: &mut Sweeps, inst: Inst, point: Point) {
    for index in 0..state.function.instr(inst).operands.len() {
        let Some(reg) = state.function.instr(inst).operands[index].virt().filter(|&reg| state.allocates(reg)) else {
            continue;
        };
        let found = location(state, sweeps, *state.function.instr(inst).reg_at(index), reg, point);
        if !found.is_some_and(|found| set_location(state, inst, index, found)) {
            return debug_values::abandon(state.function, inst);
        }
    }
}

/// A slot is an address, so the variable lies one load further than it did.
fn set_location(state: &mut State, inst: Inst, index: usize, location: Operand) -> bool {
    let function = &mut *state.function;
    function.instr_mut(inst).operands[index] = location;
    let Operand::Frame(slot) = location else { return true };
    match function.instr(inst).opcode {
        Opcode::DBG_PHI => {
            let bits = function[slot].size as i64 * 8;
            function.push_operand(inst, bits);
        }
        Opcode::DBG_VALUE if !debug_values::is_indirect(function.instr(inst)) => {
            function.instr_mut(inst).operands[1] = Operand::Imm(0)
        }
        _ => return debug_values::prepend(function, inst, index, "DW_OP_deref"),
    }
    true
}

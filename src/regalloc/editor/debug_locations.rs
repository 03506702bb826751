//! Points each debug instruction at the register or slot that holds its value there.

use super::Editor;
use crate::analysis::{Point, Segment};
use crate::machine::Opcode;
use crate::mir::debug_values;
use crate::mir::{Inst, Operand, RegOperand, VReg};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Goes through the segments of one original register in layout order. It may have thousands of siblings, but few at a time.
struct Sweep {
    /// The segments that have not started yet, with their siblings. The earliest is last.
    ahead: Vec<(Segment, VReg)>,
    live: Vec<(Segment, VReg)>,
}

impl Sweep {
    fn new(editor: &Editor, reg: VReg) -> Self {
        let mut ahead = Vec::new();
        for &sibling in editor.original(reg).map_or(std::slice::from_ref(&reg), |original| &original.siblings) {
            for (_, range) in editor.liveness(sibling).interval.ranges() {
                ahead.extend(range.segments.iter().map(|&segment| (segment, sibling)));
            }
        }
        ahead.sort_by_key(|(segment, _)| Reverse(segment.start));
        Sweep { ahead, live: Vec::new() }
    }

    /// The siblings that are live at `point`, the oldest first. No earlier point may follow.
    fn advance(&mut self, point: Point) -> impl Iterator<Item = VReg> + Clone {
        while let Some(started) = self.ahead.pop_if(|(segment, _)| segment.start <= point) {
            self.live.push(started);
        }
        self.live.retain(|(segment, _)| point < segment.end);
        self.live.sort_by_key(|&(_, sibling)| sibling);
        self.live.iter().map(|&(_, sibling)| sibling)
    }
}

type Sweeps = FxHashMap<VReg, Sweep>;

pub fn relocate_all(editor: &mut Editor) {
    let mut sweeps = Sweeps::default();
    for (inst, point) in editor.numbering.debug_points(editor.function) {
        relocate(editor, &mut sweeps, inst, point);
    }
}

fn location(editor: &Editor, sweeps: &mut Sweeps, operand: RegOperand, reg: VReg, point: Point) -> Option<Operand> {
    let machine = editor.function.machine;
    let sweep = sweeps.entry(editor.original_of(reg)).or_insert_with(|| Sweep::new(editor, reg));
    let lanes = machine.subreg_lanes(operand.sub);
    let mut holders =
        sweep.advance(point).filter(|&sibling| editor.liveness(sibling).interval.live_lanes(point).meets(lanes));
    if let Some(whole) = holders.clone().find_map(|sibling| editor.assigned(sibling)) {
        return machine.sub_register(whole, operand.sub).map(Operand::from);
    }
    let starts_slot = operand.sub.is_whole() || editor.cx.backend.low_part_bits(operand.sub).is_some();
    if !starts_slot || !holders.any(|sibling| editor.is_spilled(sibling)) {
        return None;
    }
    editor.original(reg)?.spills.slot.map(Operand::Frame)
}

fn relocate(editor: &mut Editor, sweeps: &mut Sweeps, inst: Inst, point: Point) {
    for index in 0..editor.function.instr(inst).operands.len() {
        let Some(reg) = editor.function.instr(inst).operands[index].virt().filter(|&reg| editor.allocates(reg)) else {
            continue;
        };
        let found = location(editor, sweeps, *editor.function.instr(inst).reg_at(index), reg, point);
        if !found.is_some_and(|found| set_location(editor, inst, index, found)) {
            return debug_values::abandon(editor.function, inst);
        }
    }
}

/// A slot is an address, so the variable lies one load further than it did.
fn set_location(editor: &mut Editor, inst: Inst, index: usize, location: Operand) -> bool {
    let function = &mut *editor.function;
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

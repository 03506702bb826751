//! Splitting and spilling tuples part by part, where the target can store a part alone.
//!
//! A split then copies only the lanes that are live, so a register may hold rubbish in others while a sibling still
//! needs those from the slot. Hence every store writes only what was defined.

use super::{RELOADS, SPILLS};
use crate::analysis::{Point, Side};
use crate::machine::{Class, Lanes, Opcode, SubReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Place, RegFlags, RegOperand, Slot, VReg};
use crate::regalloc::editor::Edit;
use crate::target::Waves;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// Copies of the lanes of `parent` that are live at `point`, the widest first; absent if one whole copy is right.
pub fn copies_of_live_parts(edit: &mut Edit, parent: VReg, point: Point, to: VReg, from: VReg) -> Option<Vec<Instr>> {
    let waves = edit.divider_of(parent)?;
    let machine = edit.function().machine;
    let class = edit.function().class(parent);
    let mut missing = edit.liveness(parent).interval.live_lanes(point);
    if missing.covers(machine.class_lanes(class)) {
        return None;
    }
    edit.spills_mut(parent).keeps_stores = true;
    // Tuples are aligned to four registers at most, so the first four members show every case.
    let is_usable = |&sub: &SubReg| {
        missing.covers(machine.subreg_lanes(sub))
            && machine.members(class).iter().take(4).all(|&member| machine.sub_register(member, sub).is_some())
            && waves.part_class(class, sub).is_some()
    };
    let mut usable: Vec<SubReg> = machine.subreg_indices().filter(is_usable).collect();
    usable.sort_by_key(|&sub| Reverse(machine.subreg_lanes(sub).0.count_ones()));
    let mut copies = Vec::new();
    for sub in usable {
        if missing.covers(machine.subreg_lanes(sub)) {
            missing = missing & !machine.subreg_lanes(sub);
            let fresh = if copies.is_empty() { RegFlags::UNDEF } else { RegFlags::empty() };
            copies.push(Instr::copy(RegOperand::write(to).part(sub).with(fresh), RegOperand::read(from).part(sub)));
        }
    }
    assert!(missing.is_empty(), "the parts of a divisible register are made of words");
    if copies.is_empty() {
        copies.push(Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(to).into()]));
    }
    Some(copies)
}

/// One part of a spilled register that an instruction names.
#[derive(Clone, Copy)]
struct Part {
    sub: SubReg,
    lanes: Lanes,
    class: Class,
    /// The slot, and the offset in it.
    at: (Slot, u32),
}

/// The parts of `reg` that `instr` names, unless one is the whole or two overlap.
fn named_parts(
    function: &Function,
    waves: &dyn Waves,
    instr: InstrRef,
    reg: VReg,
    slot: Slot,
) -> Option<SmallVec<[Part; 2]>> {
    let mut parts = SmallVec::<[Part; 2]>::new();
    for sub in instr.regs().filter(|operand| operand.reg == reg).map(|operand| operand.sub) {
        let lanes = function.machine.subreg_lanes(sub);
        let offset = function.machine.subreg_bits(sub)?.start / 8;
        match parts.iter().find(|part| part.lanes.meets(lanes)) {
            Some(part) if part.sub == sub => {}
            None if !sub.is_whole() => {
                parts.push(Part { sub, lanes, class: waves.part_class(function.class(reg), sub)?, at: (slot, offset) });
            }
            _ => return None,
        }
    }
    Some(parts)
}

/// Rewrites `inst` of the spilled `reg` to load and store just the parts that it names, and returns whether that was
/// possible. If not, it is left so that a store of the whole loses nothing. New registers go in `products`.
pub fn spill(edit: &mut Edit, reg: VReg, slot: Slot, inst: Inst, products: &mut Vec<VReg>) -> bool {
    let Some(waves) = edit.divider_of(reg) else { return false };
    let instr = edit.function().instr(inst);
    let is_store = instr.writes(reg);
    let is_needless = |part: &Part| {
        waves.transferred_part(instr).is_some_and(|(_, at)| at == part.at)
            || instr.opcode == Opcode::IMPLICIT_DEF && instr.operands.len() == 1
    };
    let parts = named_parts(edit.function(), waves, instr, reg, slot);
    let is_done = match parts.as_deref() {
        Some([part]) if is_needless(part) => {
            edit.remove(inst);
            true
        }
        Some(parts) => {
            copy_as_transfer(edit, waves, reg, inst, parts) || surround(edit, waves, reg, inst, parts, products)
        }
        None => false,
    };
    if !is_done {
        edit.change_operands(inst, &[reg], |instr| {
            for def in instr.regs_mut().filter(|operand| operand.reg == reg && operand.is_def()) {
                def.flags -= RegFlags::UNDEF;
            }
        });
    } else if is_store {
        edit.spills_mut(reg).keeps_stores = true;
    }
    is_done
}

fn copy_as_transfer(edit: &mut Edit, waves: &dyn Waves, reg: VReg, inst: Inst, parts: &[Part]) -> bool {
    let instr = edit.function().instr(inst);
    let (Some((to, from)), [part]) = (instr.as_copy(), parts) else { return false };
    if instr.operands.len() != 2 || !from.reads() || to.reg == from.reg {
        return false;
    }
    let other = if to.reg == reg { from.as_source() } else { to };
    let transfer = waves.part_transfer(edit.function(), other, part.class, part.at);
    let Some(transfer) = transfer.filter(|transfer| edit.constrain_for(transfer.view())) else { return false };
    edit.replace(inst, transfer, reg);
    edit.count(if other.is_def() { RELOADS } else { SPILLS });
    true
}

/// Gives each part a short register of its own size.
fn surround(
    edit: &mut Edit,
    waves: &dyn Waves,
    reg: VReg,
    inst: Inst,
    parts: &[Part],
    products: &mut Vec<VReg>,
) -> bool {
    let mut instr = edit.function().instr(inst).to_instr();
    let mut owners = SmallVec::<[VReg; 3]>::new();
    for part in parts {
        let own = edit.new_register(part.class);
        for operand in instr.regs_mut().filter(|operand| operand.reg == reg && operand.sub == part.sub) {
            let stale = if operand.is_def() { RegFlags::UNDEF | RegFlags::DEAD } else { RegFlags::empty() };
            *operand = RegOperand { reg: own.into(), sub: SubReg::WHOLE, flags: operand.flags - stale, ..*operand };
        }
        let Some(class) = edit.function().class_allowed_by(instr.view(), own, part.class) else { return false };
        edit.narrow_class(own, class);
        owners.push(own);
    }
    if edit.function().instr(inst).writes(reg) && edit.function().may_leave_at(inst) {
        return false;
    }
    let live = edit.liveness(reg).interval.live_lanes(edit.numbering().of(inst).dead());
    edit.change_operands(inst, &[&owners[..], &[reg]].concat(), |old| old.clone_from(&instr));
    for (&own, part) in owners.iter().zip(parts) {
        if instr.view().reads(own) {
            insert_transfer(edit, waves, RegOperand::write(own), part, edit.place_before(inst));
        }
        if instr.view().writes(own) && live.meets(part.lanes) {
            insert_transfer(edit, waves, RegOperand::read(own), part, edit.function().after(inst));
        }
    }
    products.extend(owners);
    true
}

fn insert_transfer(edit: &mut Edit, waves: &dyn Waves, own: RegOperand, part: &Part, place: Place) {
    let instr = waves.part_transfer(edit.function(), own, part.class, part.at);
    let side = if own.is_def() { Side::Next } else { Side::Previous };
    edit.insert(place, instr.expect("a part with a class can be spilled"), side);
    edit.count(if own.is_def() { RELOADS } else { SPILLS });
}

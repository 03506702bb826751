//! Splitting and spilling tuples part by part, where the target can store a part alone.
//!
//! A split then copies only the lanes that are live, so a piece may hold rubbish in others while a
//! sibling still needs those from the family's slot. Hence every store writes only what was defined.

use super::state::{Range, Stage, State};
use super::{RELOADS, SPILLS, edit};
use crate::analysis::{Point, Side};
use crate::machine::{Class, Lanes, Opcode, SubReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Place, RegFlags, RegOperand, Slot, VReg};
use crate::target::Waves;
use smallvec::SmallVec;

/// Whether `insts` name parts of `reg`, and only such as can be stored alone.
pub fn is_divisible(function: &Function, waves: &dyn Waves, reg: VReg, insts: &[Inst]) -> bool {
    let operands = insts.iter().flat_map(|&inst| function.instr(inst).regs());
    let mut parts = operands.filter(|operand| operand.reg == reg && !operand.sub.is_whole()).peekable();
    parts.peek().is_some() && parts.all(|operand| waves.part_class(function.class(reg), operand.sub).is_some())
}

fn waves_for<'c>(state: &State<'_, 'c>, reg: VReg) -> Option<&'c dyn Waves> {
    state.turn.as_ref().filter(|_| state.family(reg).is_some_and(|family| family.is_divisible)).map(|turn| turn.waves)
}

/// The copies of the lanes of `parent` that are live at `point`, unless all are.
pub fn copies(state: &mut State, parent: VReg, point: Point, [to, from]: [VReg; 2]) -> Option<Vec<Instr>> {
    let (waves, machine, class) = (waves_for(state, parent)?, state.function.machine, state.function.class(parent));
    let mut missing = state.ranges[parent].interval.live_lanes(point);
    if missing.covers(machine.class_lanes(class)) {
        return None;
    }
    state.family_mut(parent).keeps_stores = true;
    let members = machine.members(class);
    let is_usable = |&sub: &SubReg| {
        missing.covers(machine.subreg_lanes(sub))
            && members.iter().take(4).all(|&member| machine.sub_register(member, sub).is_some())
            && waves.part_class(class, sub).is_some()
    };
    let mut usable: Vec<SubReg> = machine.subreg_indices().filter(is_usable).collect();
    usable.sort_by_key(|&sub| std::cmp::Reverse(machine.subreg_lanes(sub).0.count_ones()));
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
        let (lanes, offset) = (function.machine.subreg_lanes(sub), function.machine.subreg_bits(sub)?.start / 8);
        match parts.iter().find(|part| part.lanes.meets(lanes)) {
            Some(part) if part.sub == sub => {}
            None if !sub.is_whole() => {
                parts.push(Part { sub, lanes, class: waves.part_class(function.class(reg), sub)?, at: (slot, offset) })
            }
            _ => return None,
        }
    }
    Some(parts)
}

/// Rewrites `inst` of the spilled `reg` to load and store just the parts that it names, and returns
/// whether that was possible. If not, it is left so that a store of the whole loses nothing.
pub fn spill(state: &mut State, reg: VReg, slot: Slot, inst: Inst) -> bool {
    let Some(waves) = waves_for(state, reg) else { return false };
    let instr = state.function.instr(inst).to_instr();
    let parts = named_parts(state.function, waves, instr.view(), reg, slot);
    let is_in_place = |part: &Part| waves.transferred_part(instr.view()).is_some_and(|(_, at)| at == part.at);
    let is_done = match parts.as_deref() {
        Some([part]) if is_in_place(part) || instr.opcode == Opcode::IMPLICIT_DEF && instr.operands.len() == 1 => {
            state.function.remove(inst);
            true
        }
        Some([part]) if copy_as_transfer(state, waves, reg, inst, *part) => true,
        Some(parts) => surround(state, waves, reg, inst, parts),
        None => false,
    };
    if !is_done {
        let partial =
            state.function.instr_mut(inst).regs_mut().filter(|operand| operand.reg == reg && operand.is_def());
        partial.for_each(|def| def.flags -= RegFlags::UNDEF);
    } else if instr.view().writes(reg) {
        state.family_mut(reg).keeps_stores = true;
    }
    is_done
}

fn copy_as_transfer(state: &mut State, waves: &dyn Waves, reg: VReg, inst: Inst, part: Part) -> bool {
    let (function, instr) = (&*state.function, state.function.instr(inst));
    let plain = instr.as_copy().filter(|(to, from)| instr.operands.len() == 2 && from.reads() && to.reg != from.reg);
    let Some(other) = plain.map(|(to, from)| if to.reg == reg { from.as_source() } else { to }) else { return false };
    let transfer = waves
        .part_transfer(function, other, part.class, part.at)
        .filter(|transfer| edit::admit(state, transfer.view()));
    let Some(transfer) = transfer else { return false };
    edit::replace(state, inst, transfer);
    state.cx.count(if other.is_def() { RELOADS } else { SPILLS });
    true
}

/// Gives each part a short range of its own size.
fn surround(state: &mut State, waves: &dyn Waves, reg: VReg, inst: Inst, parts: &[Part]) -> bool {
    let mut instr = state.function.instr(inst).to_instr();
    let mut owners = SmallVec::<[VReg; 2]>::new();
    for part in parts {
        let own = state.function.new_vreg(part.class);
        state.ranges.push(Range { stage: Stage::Final, ..Range::default() });
        for operand in instr.regs_mut().filter(|operand| operand.reg == reg && operand.sub == part.sub) {
            let stale = if operand.is_def() { RegFlags::UNDEF | RegFlags::DEAD } else { RegFlags::empty() };
            *operand =
                RegOperand { reg: own.into(), sub: SubReg::WHOLE, flags: operand.flags - stale, tie: operand.tie };
        }
        let Some(class) = state.function.class_allowed_by(instr.view(), own, part.class) else { return false };
        state.function.set_class(own, class);
        owners.push(own);
    }
    if state.function.is(inst, crate::machine::Property::Terminator) && state.function.instr(inst).writes(reg) {
        return false;
    }
    let live = state.ranges[reg].interval.live_lanes(state.numbering.of(inst).dead());
    state.function.overwrite(inst, &instr.clone());
    for (&own, part) in owners.iter().zip(parts) {
        state.occurrences[own].push(inst);
        if instr.view().reads(own) {
            transfer(state, waves, RegOperand::write(own), part, edit::place_before(state, inst));
        }
        if instr.view().writes(own) && live.meets(part.lanes) {
            transfer(state, waves, RegOperand::read(own), part, state.function.after(inst));
        }
        state.refresh(own);
        state.waiting.push(own);
    }
    true
}

fn transfer(state: &mut State, waves: &dyn Waves, own: RegOperand, part: &Part, place: Place) {
    let instr =
        waves.part_transfer(state.function, own, part.class, part.at).expect("a part with a class can be spilled");
    edit::insert(state, place, instr, if own.is_def() { Side::Next } else { Side::Previous });
    state.cx.count(if own.is_def() { RELOADS } else { SPILLS });
}

//! Rematerialising a register at its uses, in place of reloading it.

use super::locations::only_records;
use crate::analysis::{Point, Side};
use crate::machine::Property;
use crate::mir::{Inst, Instr, InstrRef, RegOperand, VReg};
use crate::regalloc::editor::{Edit, Editor};
use crate::regalloc::remat::REMATS;

/// An operand that has been split into more than this is not searched. Our own bound.
const MOST_SIBLINGS: usize = 64;

/// Has each use of `reg` that can do so compute its value again, and deletes the definitions that this leaves unread.
/// Returns the short registers that it makes.
pub fn rematerialise(editor: &mut Editor, reg: VReg) -> Vec<VReg> {
    let mut products = Vec::new();
    if !editor.edit(|edit| edit.has_remat(reg)) {
        return products;
    }
    editor.edit(|edit| {
        for inst in edit.insts_of(reg).to_vec() {
            products.extend(rematerialise_at(edit, reg, inst));
        }
    });
    editor.delete_dead_defs([reg]);
    products
}

fn rematerialise_at(edit: &mut Edit, reg: VReg, inst: Inst) -> Option<VReg> {
    let original = edit.original(reg)?;
    let user = edit.function().instr(inst);
    // Storing the part that is written costs less than building the whole tuple again.
    if !user.reads(reg) || user.writes(reg) && original.is_divisible || only_records(user, reg) {
        return None;
    }
    // The copy of a tied result would miss the ways out.
    if user.writes(reg) && edit.function().may_leave_at(inst) {
        return None;
    }
    let Some(def) = original.remat_at(edit.numbering().of(inst)).cloned() else {
        return rematerialise_from_operands(edit, reg, inst);
    };
    let user = user.to_instr();
    if let Some(replacement) = absorb(edit, reg, inst, user.view(), def.view()) {
        edit.replace(inst, replacement, reg);
        edit.count(REMATS);
        return None;
    }
    let place = edit.place_before(inst);
    let own = edit.new_sibling(reg);
    let remat = edit.rematerialise(def.view(), RegOperand::write(own), place)?;
    edit.insert(place, remat.located_as(&user.notes), Side::Next);
    edit.rename(inst, reg, own);
    // A tied instruction leaves a new value behind, which `reg` must take over.
    if user.view().writes(reg) {
        let copy = Instr::copy(RegOperand::write(reg), RegOperand::read(own));
        edit.insert(edit.function().after(inst), copy, Side::Previous);
    }
    edit.inflate_class(own);
    edit.count(REMATS);
    Some(own)
}

/// The sibling of `source` that is assigned, and has at `now` the value that `source` had `then`.
fn holder_of(editor: &Editor, source: VReg, then: Point, now: Point) -> Option<VReg> {
    let (values, siblings) = match editor.original(source) {
        Some(original) => (&original.values, &original.siblings[..]),
        None => (editor.range(source), std::slice::from_ref(&source)),
    };
    if values.value_at(then)? != values.value_at(now)? || siblings.len() > MOST_SIBLINGS {
        return None;
    }
    siblings.iter().copied().find(|&sibling| {
        editor.assigned(sibling).is_some()
            && editor.liveness(sibling).interval.parts.is_empty()
            && editor.range(sibling).is_live_at(now)
    })
}

/// Computes `reg` for `inst` from operands that are still in registers, as a base plus a constant often is.
fn rematerialise_from_operands(edit: &mut Edit, reg: VReg, inst: Inst) -> Option<VReg> {
    let now = edit.numbering().of(inst);
    let (def, then) = edit.original(reg)?.derivation_at(now)?;
    let user = edit.function().instr(inst).to_instr();
    if user.view().writes(reg) || edit.function().is(inst, Property::Terminator) {
        return None;
    }
    let mut def = def.clone();
    for operand in def.regs_mut().skip(1) {
        if let Some(source) = operand.reg.virt() {
            operand.reg = holder_of(edit, source, *then, now)?.into();
        }
    }
    let place = edit.function().before(inst);
    let own = edit.new_sibling(reg);
    let remat = edit.rematerialise(def.view(), RegOperand::write(own), place)?;
    if !edit.constrain_for(remat.view()) {
        return None;
    }
    edit.insert(place, remat.located_as(&user.notes), Side::Next);
    edit.rename(inst, reg, own);
    edit.count(REMATS);
    Some(own)
}

/// One instruction that does the work of both `def` and `user`: the definition in place of a copy, or the user with
/// the load of a constant folded in.
fn absorb(edit: &mut Edit, reg: VReg, inst: Inst, user: InstrRef, def: InstrRef) -> Option<Instr> {
    let function = edit.function();
    let size = |reg: VReg| function.machine.spill_size(function.class(reg));
    if let Some((to, _)) = user.as_full_copy()
        && to != reg
        && to.virt().is_none_or(|to| size(to) == size(reg))
    {
        return edit.rematerialise(def, *user.reg_at(0), edit.place_before(inst));
    }
    let mut own = user.indexed_regs().filter(|(_, operand)| operand.reg == reg);
    let (index, operand) = own.next()?;
    if !operand.sub.is_whole() || operand.tie.is_some() || own.next().is_some() {
        return None;
    }
    edit.backend().fold_load(function, user, index, def).filter(|folded| edit.constrain_for(folded.view()))
}

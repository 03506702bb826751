//! Rematerialising a register at its uses, in place of reloading it.

use super::locations::only_records;
use crate::analysis::Side;
use crate::mir::{Inst, Instr, InstrRef, RegOperand, VReg};
use crate::regalloc::editor::{Edit, Editor};
use crate::regalloc::remat::REMATS;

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
    let def = original.remat_at(edit.numbering().of(inst))?.clone();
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

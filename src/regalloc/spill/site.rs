//! Taking a spilled register out of one instruction.

use super::locations::{only_records, with_slot};
use super::{RELOADS, SPILLS};
use crate::analysis::Side;
use crate::context::counters;
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Inst, Instr, InstrRef, Place, Problem, RegFlags, RegOperand, Slot, VReg};
use crate::regalloc::editor::Edit;
use smallvec::SmallVec;

counters! { "regalloc":
    FOLDED "NumFolded" "Number of folded stack accesses",
}

pub struct Site {
    pub reg: VReg,
    pub slot: Slot,
    pub inst: Inst,
}

impl Site {
    /// Tries the ways from the cheapest on. Returns the register that the instruction gets, if it needs one.
    pub fn rewrite(&self, edit: &mut Edit) -> Result<Option<VReg>, Problem> {
        let instr = edit.function().instr(self.inst).to_instr();
        let instr = instr.view();
        let is_store = instr.writes(self.reg);
        let written_at = edit.numbering().of(self.inst).register();
        if instr.opcode == Opcode::FAKE_USE {
            self.drop_fake_use(edit, instr);
        } else if self.is_own_transfer(edit, instr) {
            edit.remove(self.inst);
            if is_store {
                edit.spills_mut(self.reg).stored_at.push(written_at);
            }
        } else if does_nothing(instr) {
            edit.remove(self.inst);
        } else if let Some(transfer) = self.copy_as_transfer(edit, instr) {
            let transfer = edit.replace(self.inst, transfer, self.reg);
            self.record_transfer(edit, transfer, is_store);
        } else if let Some(folded) = self.folded(edit, instr) {
            edit.replace(self.inst, folded, self.reg);
            if is_store {
                edit.spills_mut(self.reg).stored_at.push(written_at);
            }
            edit.count(FOLDED);
        } else {
            return self.surround(edit, instr).map(Some);
        }
        Ok(None)
    }

    fn drop_fake_use(&self, edit: &mut Edit, instr: InstrRef) {
        if instr.regs().any(|operand| operand.reg.is_virtual() && operand.reg != self.reg) {
            edit.change_operands(self.inst, &[self.reg], |instr| {
                instr.operands.retain(|operand| operand.virt() != Some(self.reg));
            });
        } else {
            edit.remove(self.inst);
        }
    }

    /// A store or reload that the spill of a sibling has made.
    fn is_own_transfer(&self, edit: &Edit, instr: InstrRef) -> bool {
        let access = edit.backend().slot_access(instr);
        access.is_some_and(|access| access.slot == self.slot && access.reg.reg == self.reg && access.reg.sub.is_whole())
    }

    fn record_transfer(&self, edit: &mut Edit, transfer: Inst, is_store: bool) {
        if is_store {
            edit.spills_mut(self.reg).stores.push(transfer);
        }
        edit.count(if is_store { SPILLS } else { RELOADS });
    }

    /// A copy to or from the register as a plain store or load of its other side.
    fn copy_as_transfer(&self, edit: &mut Edit, instr: InstrRef) -> Option<Instr> {
        let function = edit.function();
        let machine = function.machine;
        let (to, from) = instr.as_copy()?;
        if instr.operands.len() != 2 || !from.reads() || to.reg == from.reg {
            return None;
        }
        let (own, other) = if to.reg == self.reg { (to, from.as_source()) } else { (from, to) };
        let class = function.class(self.reg);
        let other_class = match other.reg.virt() {
            Some(reg) if other.sub.is_whole() => function.class(reg),
            _ if own.sub.is_whole() && other.reg.phys().is_none_or(|other| machine.contains(class, other)) => class,
            _ => return None,
        };
        let other_size = machine.spill_size(other_class);
        let is_same_size = own.sub.is_whole() && other_size == machine.spill_size(class);
        let reads_low_part = own.is_use() && edit.backend().low_part_bits(own.sub) == Some(other_size * 8);
        if !is_same_size && !reads_low_part {
            return None;
        }
        let transfer = edit.backend().slot_transfer(function, other, other_class, self.slot)?;
        edit.constrain_for(transfer.view()).then_some(transfer)
    }

    /// The instruction with the slot as an operand.
    fn folded(&self, edit: &mut Edit, instr: InstrRef) -> Option<Instr> {
        if only_records(instr, self.reg) {
            return Some(with_slot(edit.function(), instr, self.reg, self.slot));
        }
        let own = instr.indexed_regs().filter(|(_, operand)| operand.reg == self.reg);
        let own: SmallVec<[usize; 3]> = own.map(|(index, _)| index).collect();
        if !instr.notes.annotations.is_empty() || own.iter().any(|&index| instr.reg_at(index).is_implicit()) {
            return None;
        }
        let folded = edit.backend().fold_slot(edit.function(), instr, &own, self.slot)?;
        edit.constrain_for(folded.view()).then_some(folded)
    }

    /// Gives the instruction a register of its own, with a reload before it and a store after.
    fn surround(&self, edit: &mut Edit, instr: InstrRef) -> Result<VReg, Problem> {
        let own = edit.new_sibling(self.reg);
        edit.rename(self.inst, self.reg, own);
        edit.inflate_class(own);
        if instr.reads(self.reg) {
            let reload = self.insert_transfer(edit, RegOperand::write(own), own, edit.place_before(self.inst))?;
            self.record_transfer(edit, reload, false);
        }
        if !instr.writes(self.reg) || !edit.range(self.reg).is_live_at(edit.numbering().of(self.inst).dead()) {
            return Ok(own);
        }
        edit.change_operands(self.inst, &[own], |instr| {
            for operand in instr.regs_mut().filter(|operand| operand.reg == own) {
                operand.flags -= RegFlags::DEAD;
            }
        });
        let has_one_way_on = !edit.function().may_leave_at(self.inst);
        for place in self.places_after(edit)? {
            let store = self.insert_transfer(edit, RegOperand::read(own), own, place)?;
            // The stores on the several ways out of an `asm goto` or a throwing call must all stay.
            if has_one_way_on {
                self.record_transfer(edit, store, true);
            }
        }
        Ok(own)
    }

    fn insert_transfer(&self, edit: &mut Edit, operand: RegOperand, own: VReg, place: Place) -> Result<Inst, Problem> {
        let class = edit.function().class(own);
        let transfer = edit.backend().slot_transfer(edit.function(), operand, class, self.slot);
        let Some(transfer) = transfer.filter(|transfer| edit.constrain_for(transfer.view())) else {
            let class = edit.function().machine.class_name(class);
            return Err(edit.function().problem_at(self.inst, format!("registers of class {class} cannot be spilled")));
        };
        Ok(edit.insert(place, transfer, if operand.is_def() { Side::Next } else { Side::Previous }))
    }

    /// Every place where control goes on after the instruction, and still needs the value.
    fn places_after(&self, edit: &Edit) -> Result<Vec<Place>, Problem> {
        let function = edit.function();
        let needs_value = |&next: &Block| edit.is_needed_early(self.reg, next);
        let mut labels = Vec::new();
        if function.may_leave_at(self.inst) {
            labels.extend(function.successors(function.block_of(self.inst)).filter(needs_value));
        }
        if function.is(self.inst, Property::Terminator)
            || labels.iter().any(|&next| function.predecessors(next).len() > 1)
        {
            let message = "ran out of registers: the result of this branch cannot be spilled";
            return Err(function.problem_at(self.inst, message));
        }
        Ok(labels.into_iter().map(|next| function.after_labels(next)).chain([function.after(self.inst)]).collect())
    }
}

fn does_nothing(instr: InstrRef) -> bool {
    instr.as_full_copy().is_some_and(|(to, from)| to == from)
        || instr.opcode == Opcode::IMPLICIT_DEF && instr.operands.len() == 1
}

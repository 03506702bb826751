//! Renaming and removing a function's stack objects, wherever they are named.

use super::Function;
use crate::mir::{InstrRef, MemBase, ObjectKind, Operand, Slot, Value};
use cranelift_entity::{EntitySet, SecondaryMap};

impl Function {
    /// The stack objects that an instruction or the header names.
    pub fn named_slots(&self) -> EntitySet<Slot> {
        self.slots_named_by(|_| true)
    }

    /// Whether it has locals, and none that more than a debug instruction names.
    pub fn has_only_unused_locals(&self) -> bool {
        let locals = || self.frame.objects.iter().filter(|(_, object)| !object.is_fixed);
        if !self.frame.has_locals() || locals().any(|(_, object)| object.kind != ObjectKind::Default) {
            return false;
        }
        let named = self.slots_named_by(|instr| !instr.is_debug());
        locals().all(|(slot, _)| !named.contains(slot))
    }

    fn slots_named_by(&self, counts: impl Fn(&InstrRef) -> bool) -> EntitySet<Slot> {
        let mut named = EntitySet::new();
        for instr in self.unordered_insts().map(|inst| self.instr(inst)).filter(counts) {
            named.extend(instr.operands.iter().filter_map(Operand::slot));
            for access in instr.memory {
                if let MemBase::Slot(slot) = access.base {
                    named.insert(slot);
                }
            }
        }
        named.extend(self.frame.stack_protector.into_iter().chain(self.frame.function_context));
        for (_, value) in &self.target_info.fields {
            if let Value::Slot(slot) = *value {
                named.insert(slot);
            }
        }
        named
    }

    pub fn rename_slots(&mut self, renamed: impl Fn(Slot) -> Slot) {
        self.map_slots(|slot| Some(renamed(slot)));
    }

    /// A memory operand loses its base where `mapped` gives none. All else then keeps its slot.
    fn map_slots(&mut self, mapped: impl Fn(Slot) -> Option<Slot>) {
        let renamed = |slot| mapped(slot).unwrap_or(slot);
        for inst in self.all_inst_list() {
            let instr = self.instr_mut(inst);
            for operand in instr.operands {
                if let Operand::Frame(slot) = operand {
                    *slot = renamed(*slot);
                }
            }
            for access in instr.memory {
                let MemBase::Slot(slot) = access.base else { continue };
                match mapped(slot) {
                    Some(new) => access.base = MemBase::Slot(new),
                    None => *access = access.without_base(),
                }
            }
        }
        self.frame.stack_protector = self.frame.stack_protector.map(renamed);
        self.frame.function_context = self.frame.function_context.map(renamed);
        for (_, value) in &mut self.target_info.fields {
            if let Value::Slot(slot) = value {
                *slot = renamed(*slot);
            }
        }
    }

    /// Removes the stack objects that fail `keeps`, and numbers the rest anew. No operand may name one that goes;
    /// a memory operand that does loses its base.
    pub fn retain_slots(&mut self, keeps: impl Fn(Slot) -> bool) {
        let mut renumbered = SecondaryMap::<Slot, Option<Slot>>::new();
        for (slot, object) in std::mem::take(&mut self.frame.objects) {
            if keeps(slot) {
                renumbered[slot] = Some(self.frame.objects.push(object));
            }
        }
        self.frame.fixed_slots = self.frame.fixed_slots.iter().filter_map(|&slot| renumbered[slot]).collect();
        self.map_slots(|slot| renumbered[slot]);
    }
}

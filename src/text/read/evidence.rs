//! The properties of a function that follow from its code, gathered as each instruction is read.

use crate::machine::Opcode;
use crate::mir::{Function, FunctionFlags, InstrRef, VReg};
use cranelift_entity::EntitySet;

#[derive(Default)]
pub struct Evidence {
    defined: EntitySet<VReg>,
    breaks_ssa: bool,
}

impl Evidence {
    #[inline]
    pub fn note(&mut self, instr: InstrRef) {
        for def in instr.defs() {
            if let Some(reg) = def.reg.virt() {
                self.breaks_ssa |= !self.defined.insert(reg) || !def.sub.is_whole();
            }
        }
    }

    /// `function` has been read, and nothing has been removed from it.
    pub fn flags(&self, function: &Function) -> FunctionFlags {
        let mut flags = FunctionFlags::empty();
        flags.set(FunctionFlags::SSA, !self.breaks_ssa);
        flags.set(FunctionFlags::NO_VREGS, function.vregs.is_empty());
        flags.set(FunctionFlags::NO_PHIS, !function.may_have(Opcode::PHI) && !function.may_have(Opcode::G_PHI));
        flags.set(FunctionFlags::FAKE_USES, function.may_have(Opcode::FAKE_USE));
        flags
    }
}

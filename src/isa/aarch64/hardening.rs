//! The code that hardening adds to a frame: the shadow call stack, and registers that are cleared at returns.

use super::AArch64;
use super::names::*;
use crate::isa::common::{def, unsupported};
use crate::machine::PReg;
use crate::mir::{Cfi, Function, Problem};
use crate::target::{Clearable, Emitter, FrameCode, FramePlan, dwarf};

pub fn has_shadow_stack(function: &Function, plan: &FramePlan) -> bool {
    function.attributes.has("shadowcallstack") && plan.area.saves.iter().any(|&(reg, _)| reg == LR)
}

impl AArch64 {
    pub(super) fn push_shadow(&self, emitter: &mut Emitter) -> Result<(), Problem> {
        if !self.fixed.contains(&X18) {
            return Err(unsupported(emitter.function, "a shadow call stack without `+reserve-x18`"));
        }
        emitter.emit(STRXpost, [def(X18), LR.into(), X18.into(), 8.into()]);
        emitter.escape(&dwarf::value_rule(self.dwarf_number(X18), -8));
        Ok(())
    }

    pub(super) fn pop_shadow(&self, emitter: &mut Emitter) {
        emitter.emit(LDRXpre, [def(X18), def(LR), X18.into(), (-8).into()]);
        emitter.cfi(Cfi::Restore(self.machine.cfi_register(X18).unwrap_or(X18)));
    }

    pub(super) fn clearable_registers(&self) -> Vec<Clearable> {
        let mut classes = vec![(GPR64COMMON, 9)];
        if self.features.has("fp-armv8") {
            classes.extend_from_slice(if self.features.has("sve") { &[(ZPR, 8), (PPR, 4)] } else { &[(FPR128, 8)] });
        }
        let mut all = Vec::new();
        for (class, arguments) in classes {
            for &reg in self.machine.members(class) {
                all.push(Clearable {
                    reg,
                    is_general: class == GPR64COMMON,
                    is_argument: self.machine.encoding(reg) < arguments,
                });
            }
        }
        all
    }

    pub(super) fn clear_register(&self, emitter: &mut Emitter, reg: PReg) {
        let is = |class| self.machine.contains(class, reg);
        if is(PPR) {
            emitter.emit(PFALSE, [def(reg)]);
        } else if !is(FPR128) {
            emitter.emit(if is(ZPR) { DUP_ZI_D } else { MOVZXi }, [def(reg), 0.into(), 0.into()]);
        } else if let Some(double) = self.machine.sub_register(reg, dsub)
            && !self.features.has("neon")
        {
            emitter.emit(FMOVXDr, [def(double), XZR.into()]);
        } else {
            emitter.emit(MOVIv2d_ns, [def(reg), 0.into()]);
        }
    }
}

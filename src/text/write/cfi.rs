//! The operand of a `CFI_INSTRUCTION`.

use crate::mir::{Cfi, Function};
use std::fmt::Write;

pub fn write_cfi(out: &mut String, function: &Function, directive: Cfi) {
    let name = |reg| function.machine.reg_name(reg);
    _ = match directive {
        Cfi::DefCfa(reg, offset) => write!(out, "def_cfa ${}, {offset}", name(reg)),
        Cfi::DefCfaRegister(reg) => write!(out, "def_cfa_register ${}", name(reg)),
        Cfi::DefCfaOffset(offset) => write!(out, "def_cfa_offset {offset}"),
        Cfi::AdjustCfaOffset(amount) => write!(out, "adjust_cfa_offset {amount}"),
        Cfi::DefAspaceCfa(reg, offset, space) => write!(out, "llvm_def_aspace_cfa ${}, {offset}, {space}", name(reg)),
        Cfi::Offset(reg, offset) => write!(out, "offset ${}, {offset}", name(reg)),
        Cfi::RelOffset(reg, offset) => write!(out, "rel_offset ${}, {offset}", name(reg)),
        Cfi::Register(reg, holder) => write!(out, "register ${}, ${}", name(reg), name(holder)),
        Cfi::Restore(reg) => write!(out, "restore ${}", name(reg)),
        Cfi::SameValue(reg) => write!(out, "same_value ${}", name(reg)),
        Cfi::Undefined(reg) => write!(out, "undefined ${}", name(reg)),
        Cfi::RememberState => write!(out, "remember_state"),
        Cfi::RestoreState => write!(out, "restore_state"),
        Cfi::WindowSave => write!(out, "window_save"),
        Cfi::NegateRaSignState => write!(out, "negate_ra_sign_state"),
        Cfi::NegateRaSignStateWithPc => write!(out, "negate_ra_sign_state_with_pc"),
        Cfi::Escape(bytes) => write!(out, "escape {}", &function[bytes]),
    };
}

//! The prologue and the epilogue of Windows x64, whose unwinder reads the one through `SEH_` notes and the other as code.
//!
//! It allows only pushes, one allocation, FP a little above SP, and then vector saves. Realignment comes afterwards.

use super::X86;
use super::names::*;
use crate::machine::{Opcode, PReg};
use crate::mir::{FunctionFlags, Operand, Problem, RegOperand};
use crate::target::{Emitter, FrameCode, FramePlan, StackOffset};

/// FP lies this far above SP, where the frame allows, so that a byte's displacement reaches most.
const FRAME_POINTER_HEIGHT: u64 = 128;

pub fn note<const N: usize>(emitter: &mut Emitter, opcode: Opcode, numbers: [i64; N]) {
    if emitter.function.attributes.needs_unwind_table() {
        emitter.emit(opcode, numbers.map(Operand::Imm));
        emitter.function.flags |= FunctionFlags::WIN_CFI;
    }
}

/// A note names a register by LLVM's own number for it.
fn numbered(reg: PReg) -> i64 {
    reg.0.into()
}

impl X86 {
    fn frame_pointer_height(&self, plan: &FramePlan) -> u64 {
        (plan.depth - self.pushed_depth(plan)).min(FRAME_POINTER_HEIGHT) / 16 * 16
    }

    pub(super) fn place_windows_frame_pointer(&self, plan: &mut FramePlan) {
        plan.area.frame_pointer_offset = self.frame_pointer_height(plan) as i64 - plan.depth as i64;
    }

    pub(super) fn windows_prologue(&self, emitter: &mut Emitter, plan: &FramePlan) -> Result<(), Problem> {
        let (pushed, vectors) = self.split_saves(plan);
        let size = plan.depth - self.pushed_depth(plan);
        if u32::try_from(size).is_err() {
            return Err(Problem::new("Windows cannot unwind a frame of 4 GiB or more"));
        }
        for &(reg, _) in pushed {
            self.push_save(emitter, reg);
            note(emitter, SEH_PushReg, [numbered(reg)]);
        }
        self.allocate_locals(emitter, plan)?;
        if size > 0 {
            note(emitter, SEH_StackAlloc, [size as i64]);
        }
        if plan.shape.has_frame_pointer {
            let height = self.frame_pointer_height(plan) as i64;
            self.add(emitter, RBP.into(), RSP, StackOffset::fixed(height));
            emitter.define_cfa(plan.cfa(emitter.registers()).reg, plan.cfa(emitter.registers()).offset);
            note(emitter, SEH_SetFrame, [numbered(RBP), height]);
        }
        for &(reg, slot) in vectors {
            self.transfer_vectors(emitter, &[(reg, slot)], RegOperand::read);
            let low = self.machine.sub_register(reg, sub_xmm).unwrap_or(reg);
            note(emitter, SEH_SaveXMM, [numbered(low), emitter.function[slot].offset + plan.depth as i64]);
        }
        if plan.depth > self.width.bytes {
            note(emitter, SEH_EndPrologue, []);
        }
        self.set_bottom(emitter, plan)
    }
}

//! The registers that `zero-call-used-regs` may clear, and the code that does so.

use super::X86;
use super::names::*;
use crate::isa::common::def;
use crate::machine::PReg;
use crate::mir::{Function, RegFlags, RegOperand};
use crate::target::{Clearable, Emitter};

/// The x87 stack is cleared as a whole, and this stands for it.
const X87: PReg = FP6;

impl X86 {
    pub(super) fn clearable_registers(&self, function: &Function) -> Vec<Clearable> {
        let arguments: &[&str] = match self.width.bytes {
            4 => &["eax", "ecx", "edx"],
            _ if self.follows_microsoft(function) => &["rcx", "rdx", "r8", "r9"],
            _ => &["rax", "rdi", "rsi", "rdx", "rcx", "r8", "r9"],
        };
        let mut all = Vec::new();
        for &reg in self.machine.members(self.width.general) {
            all.push(Clearable { reg, is_general: true, is_argument: arguments.contains(&self.machine.reg_name(reg)) });
        }
        for (class, _) in
            [(VR128X, "sse"), (VK16, "avx512f")].into_iter().filter(|(_, feature)| self.features.has(feature))
        {
            for &reg in self.machine.members(class) {
                let is_argument = class == VR128X && self.width.bytes == 8 && self.machine.encoding(reg) < 8;
                all.push(Clearable { reg, is_general: false, is_argument });
            }
        }
        let has_used_x87 = function.unordered_insts().any(|inst| function.instr(inst).mentions(ST0));
        if self.features.has("x87") && (has_used_x87 || function.attributes.get("zero-call-used-regs") == Some("all")) {
            all.push(Clearable { reg: X87, is_general: false, is_argument: false });
        }
        all
    }

    pub(super) fn clear_registers(&self, emitter: &mut Emitter, regs: &[PReg]) {
        for &reg in regs {
            if reg == X87 {
                clear_x87(emitter);
            } else if self.machine.contains(VK16, reg) {
                emitter.emit(KSET0W, [def(reg)]);
            } else if self.machine.contains(VR128X, reg) {
                emitter.emit(if self.machine.encoding(reg) < 16 { V_SET0 } else { AVX512_128_SET0 }, [def(reg)]);
            } else {
                let low = self.machine.sub_register(reg, sub_32bit).unwrap_or(reg);
                let source = RegOperand::read(low).with(RegFlags::UNDEF);
                emitter.emit(XOR32rr, [def(low), source.into(), source.into()]);
            }
        }
    }
}

/// Fills the stack with zeros, and empties it. Two places may hold the result.
fn clear_x87(emitter: &mut Emitter) {
    const FREE: usize = 6;
    for _ in 0..FREE {
        emitter.emit(LD_F0, []);
    }
    for _ in 0..FREE {
        emitter.emit(ST_FPrr, [ST0.into()]);
    }
}

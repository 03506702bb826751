//! Blocks, instructions and registers, as handles into their function.

use crate::analysis::{Frequencies, Numbering};
use crate::mir::{self, Reg};
use crate::target::Target;
use crate::text::write_instr;
use std::fmt;
use std::sync::Arc;

/// A function with what its handles need.
pub(super) struct Code {
    pub function: mir::Function,
    pub target: Arc<dyn Target>,
    pub numbering: Numbering,
    pub frequency: Frequencies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    /// By the number that mirtool prints. As in llc, reading may renumber.
    Virtual(u32),
    /// By its name, less the `$`.
    Physical(&'static str),
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(super) code: &'a Code,
    pub(super) block: mir::Block,
}

impl<'a> Block<'a> {
    /// The N of `bb.N`.
    pub fn number(self) -> u32 {
        self.block.as_u32()
    }

    /// How often it runs in one call of the function, by the branch probabilities.
    pub fn frequency(self) -> f64 {
        self.code.frequency[self.block]
    }

    pub fn successors(self) -> impl Iterator<Item = Block<'a>> {
        self.code.function.successors(self.block).map(move |block| Block { block, ..self })
    }

    /// In order, less the debug instructions.
    pub fn instructions(self) -> impl Iterator<Item = Instruction<'a>> {
        let function = &self.code.function;
        let code = function.insts(self.block).filter(|&inst| !function.instr(inst).is_debug());
        code.map(move |inst| Instruction { code: self.code, inst })
    }
}

/// It displays as its line of MIR.
#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    code: &'a Code,
    inst: mir::Inst,
}

impl<'a> Instruction<'a> {
    pub fn opcode(self) -> &'static str {
        let function = &self.code.function;
        function.machine.opcode_name(function.instr(self.inst).opcode)
    }

    /// Its place in the function. Each block's start and each instruction count one, in layout order.
    pub fn position(self) -> usize {
        self.code.numbering.of(self.inst).position()
    }

    /// The registers that its operands write, implicit ones too.
    pub fn defs(self) -> impl Iterator<Item = Register> + 'a {
        self.code.function.instr(self.inst).defs().filter_map(move |operand| self.register(operand.reg))
    }

    /// The registers that its operands read, implicit ones too.
    pub fn uses(self) -> impl Iterator<Item = Register> + 'a {
        let read = self.code.function.instr(self.inst).regs().filter(|operand| operand.reads());
        read.filter_map(move |operand| self.register(operand.reg))
    }

    fn register(self, reg: Reg) -> Option<Register> {
        match reg.virt() {
            Some(reg) => Some(Register::Virtual(reg.as_u32())),
            None => Some(Register::Physical(self.code.function.machine.reg_name(reg.phys()?))),
        }
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        write_instr(&mut text, &self.code.function, &*self.code.target, self.code.function.instr(self.inst));
        out.write_str(&text)
    }
}

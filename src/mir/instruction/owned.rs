//! Building and changing an instruction.

use super::InstFlags;
use crate::machine::{Machine, Opcode, PReg};
use crate::mir::{Cfi, MemOperand, Operand, Reg, RegFlags, RegOperand, Text};
use smallvec::SmallVec;
use std::num::NonZeroU32;

pub type Operands = SmallVec<[Operand; 4]>;

/// An instruction that is in no function.
#[derive(Clone, Debug)]
pub struct Instr {
    pub opcode: Opcode,
    pub flags: InstFlags,
    /// Explicit operands first, then implicit ones.
    pub operands: Operands,
    pub memory: Vec<MemOperand>,
    pub notes: Notes,
}

/// What an instruction carries that passes seldom look at.
#[derive(Clone, Copy, Debug)]
pub struct Notes {
    /// Labels, markers and sections that follow the operands, comma-separated.
    pub annotations: Text,
    /// The number by which `DBG_INSTR_REF` names this instruction.
    pub debug_number: Option<NonZeroU32>,
    pub debug_location: Text,
    /// The byte offset of the instruction in its file.
    pub source: Option<u32>,
}

impl Notes {
    pub const NONE: Notes =
        Notes { annotations: Text::EMPTY, debug_number: None, debug_location: Text::EMPTY, source: None };
}

/// An instruction of a function, borrowed for changes that keep its opcode and its number of operands.
pub struct InstrMut<'a> {
    pub flags: &'a mut InstFlags,
    pub operands: &'a mut [Operand],
    pub memory: &'a mut [MemOperand],
    pub notes: &'a mut Notes,
}

impl<'a> InstrMut<'a> {
    /// The register operand at `index`, where the verifier has seen to it that there is one.
    pub fn reg_at_mut(self, index: usize) -> &'a mut RegOperand {
        self.operands[index].reg_mut().expect("a register operand")
    }

    pub fn regs_mut(self) -> impl Iterator<Item = &'a mut RegOperand> {
        self.operands.iter_mut().filter_map(Operand::reg_mut)
    }

    pub fn rename(self, from: impl Into<Reg>, to: impl Into<Reg>) {
        let from = from.into();
        let to = to.into();
        for operand in self.regs_mut() {
            if operand.reg == from {
                operand.reg = to;
            }
        }
    }
}

impl Instr {
    /// An instruction with exactly these operands.
    pub fn bare(opcode: Opcode, operands: impl IntoIterator<Item = Operand>) -> Self {
        Instr {
            opcode,
            flags: InstFlags::empty(),
            operands: operands.into_iter().collect(),
            memory: Vec::new(),
            notes: Notes::NONE,
        }
    }

    /// An instruction with these explicit operands, and the ties and implicit operands that its opcode has.
    pub fn new(machine: Machine, opcode: Opcode, explicit: impl IntoIterator<Item = Operand>) -> Self {
        let mut instr = Self::bare(opcode, explicit);
        let desc = machine.desc(opcode);
        for operand in instr.regs_mut() {
            operand.tie = None;
        }
        instr.apply_constraints(machine);
        let defs = desc.implicit_defs().iter().map(|&reg| RegOperand::write(reg));
        let uses = desc.implicit_uses().iter().map(|&reg| RegOperand::read(reg));
        instr.operands.extend(defs.chain(uses).map(|operand| operand.with(RegFlags::IMPLICIT).into()));
        instr
    }

    pub fn copy(to: RegOperand, from: RegOperand) -> Self {
        Self::bare(Opcode::COPY, [to.with(RegFlags::DEF).into(), from.into()])
    }

    pub fn cfi(directive: Cfi) -> Self {
        Self::bare(Opcode::CFI_INSTRUCTION, [Operand::Cfi(directive)])
    }

    /// Sets the ties and early-clobber flags that the opcode demands.
    pub fn apply_constraints(&mut self, machine: Machine) {
        let desc = machine.desc(self.opcode);
        if !desc.has_constraints() {
            return;
        }
        for index in 0..desc.operand_count().min(self.operands.len()) {
            let Some(operand) = self.operands[index].reg_mut().filter(|operand| !operand.is_implicit()) else {
                continue;
            };
            if operand.is_def() && desc.is_early_clobber(index) {
                operand.flags |= RegFlags::EARLY_CLOBBER;
            }
            if operand.is_use()
                && let Some(def) = desc.tied_def(index)
                && self.operands[def].reg().is_some_and(RegOperand::is_def)
            {
                self.tie(def, index);
            }
        }
    }

    pub fn tie(&mut self, def: usize, used: usize) {
        self.reg_at_mut(def).tie = Some(used as u16);
        self.reg_at_mut(used).tie = Some(def as u16);
    }

    pub fn flagged(mut self, flags: InstFlags) -> Self {
        self.flags |= flags;
        self
    }

    pub fn accessing(mut self, memory: MemOperand) -> Self {
        self.memory.push(memory);
        self
    }

    pub fn with_debug_location(mut self, location: Text) -> Self {
        self.notes.debug_location = location;
        self
    }

    pub fn with_source(mut self, source: Option<u32>) -> Self {
        self.notes.source = source;
        self
    }

    /// Takes the source position and debug location of `other`.
    pub fn located_as(mut self, other: &Notes) -> Self {
        self.notes.debug_location = other.debug_location;
        self.notes.source = other.source;
        self
    }

    pub fn with_implicit(mut self, operand: RegOperand) -> Self {
        self.operands.push(operand.with(RegFlags::IMPLICIT).into());
        self
    }

    /// Marks every definition of `reg` as dead.
    pub fn with_dead(mut self, reg: PReg) -> Self {
        for def in self.regs_mut().filter(|operand| operand.is_def() && operand.reg == reg) {
            def.flags |= RegFlags::DEAD;
        }
        self
    }

    fn as_mut(&mut self) -> InstrMut<'_> {
        InstrMut {
            flags: &mut self.flags,
            operands: &mut self.operands,
            memory: &mut self.memory,
            notes: &mut self.notes,
        }
    }

    pub fn reg_at_mut(&mut self, index: usize) -> &mut RegOperand {
        self.as_mut().reg_at_mut(index)
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut RegOperand> {
        self.as_mut().regs_mut()
    }

    pub fn rename(&mut self, from: impl Into<Reg>, to: impl Into<Reg>) {
        self.as_mut().rename(from, to);
    }
}

//! Reading an instruction, wherever it is stored.

use super::owned::Operands;
use super::{AsmGroup, InstFlags, Instr, Notes};
use crate::machine::{Opcode, PReg};
use crate::mir::{Block, Cfi, Mask, MemOperand, Operand, Reg, RegOperand};
use std::ops::Deref;

/// An instruction of a function, or an [`Instr`], borrowed.
#[derive(Clone, Copy)]
pub struct InstrRef<'a> {
    pub(in crate::mir) header: Header,
    /// Explicit operands first, then implicit ones.
    pub operands: &'a [Operand],
    pub memory: &'a [MemOperand],
    pub notes: &'a Notes,
}

/// The opcode and flags, which a view holds by value. They are reached through `Deref`, so that assigning to them,
/// which would change nothing, does not compile.
#[derive(Clone, Copy)]
pub struct Header {
    pub opcode: Opcode,
    pub flags: InstFlags,
}

impl Deref for InstrRef<'_> {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        &self.header
    }
}

impl Instr {
    #[inline]
    pub fn view(&self) -> InstrRef<'_> {
        let Instr { opcode, flags, ref operands, ref memory, ref notes } = *self;
        InstrRef { header: Header { opcode, flags }, operands, memory, notes }
    }
}

impl<'a> InstrRef<'a> {
    pub fn to_instr(self) -> Instr {
        let InstrRef { header: Header { opcode, flags }, operands, memory, notes } = self;
        Instr { opcode, flags, operands: Operands::from_slice(operands), memory: memory.to_vec(), notes: *notes }
    }

    /// A second instruction that does the same. Debug references stay with the first.
    pub fn duplicate(self) -> Instr {
        let mut copy = self.to_instr();
        copy.notes.debug_number = None;
        copy
    }

    /// The register operand at `index`, where the verifier has seen to it that there is one.
    pub fn reg_at(self, index: usize) -> &'a RegOperand {
        self.operands[index].reg().expect("a register operand")
    }

    pub fn imm_at(self, index: usize) -> Option<i64> {
        self.operands.get(index)?.imm()
    }

    pub fn regs(self) -> impl Iterator<Item = &'a RegOperand> {
        self.operands.iter().filter_map(Operand::reg)
    }

    pub fn indexed_regs(self) -> impl Iterator<Item = (usize, &'a RegOperand)> {
        self.operands.iter().enumerate().filter_map(|(index, operand)| Some((index, operand.reg()?)))
    }

    pub fn defs(self) -> impl Iterator<Item = &'a RegOperand> {
        self.regs().filter(|operand| operand.is_def())
    }

    pub fn uses(self) -> impl Iterator<Item = &'a RegOperand> {
        self.regs().filter(|operand| operand.is_use())
    }

    pub fn phys_defs(self) -> impl Iterator<Item = PReg> {
        self.defs().filter_map(|operand| operand.reg.phys())
    }

    /// The physical registers whose values matter to this instruction.
    pub fn phys_reads(self) -> impl Iterator<Item = PReg> {
        self.uses().filter(|operand| operand.reads()).filter_map(|operand| operand.reg.phys())
    }

    pub fn masks(self) -> impl Iterator<Item = Mask> {
        self.operands.iter().filter_map(|operand| if let Operand::Mask(mask) = *operand { Some(mask) } else { None })
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        self.operands.iter().filter_map(Operand::block)
    }

    pub fn explicit_count(self) -> usize {
        self.operands.iter().position(Operand::is_implicit).unwrap_or(self.operands.len())
    }

    pub fn mentions(self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.regs().any(|operand| operand.reg == reg)
    }

    pub fn reads(self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.regs().any(|operand| operand.reg == reg && operand.reads())
    }

    pub fn writes(self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.defs().any(|operand| operand.reg == reg)
    }

    /// Whether it [reads](Self::reads) `reg` and whether it [writes](Self::writes) it, in one look.
    #[inline]
    pub fn accesses(self, reg: impl Into<Reg>) -> [bool; 2] {
        let reg = reg.into();
        let mut reads = false;
        let mut writes = false;
        for operand in self.regs().filter(|operand| operand.reg == reg) {
            reads |= operand.reads();
            writes |= operand.is_def();
        }
        [reads, writes]
    }

    /// The destination and source of a `COPY`.
    pub fn as_copy(self) -> Option<(RegOperand, RegOperand)> {
        match self.operands[..] {
            [Operand::Reg(to), Operand::Reg(from), ..] if self.opcode == Opcode::COPY => Some((to, from)),
            _ => None,
        }
    }

    /// The registers of a `COPY` that moves a whole register and does nothing else.
    pub fn as_full_copy(self) -> Option<(Reg, Reg)> {
        let (to, from) = self.as_copy()?;
        (to.sub.is_whole() && from.sub.is_whole() && !from.is_undef() && self.operands.len() == 2)
            .then_some((to.reg, from.reg))
    }

    /// The directive of a `CFI_INSTRUCTION`.
    pub fn as_cfi(self) -> Option<Cfi> {
        match self.operands[..] {
            [Operand::Cfi(directive)] if self.opcode == Opcode::CFI_INSTRUCTION => Some(directive),
            _ => None,
        }
    }

    pub fn is_phi(self) -> bool {
        matches!(self.opcode, Opcode::PHI | Opcode::G_PHI)
    }

    /// The incoming values of a `PHI`: operand index and predecessor.
    pub fn phi_inputs(self) -> impl Iterator<Item = (usize, Block)> {
        (1..self.operands.len()).step_by(2).filter_map(|index| Some((index, self.operands.get(index + 1)?.block()?)))
    }

    pub fn is_debug(self) -> bool {
        (Opcode::DBG_VALUE..=Opcode::DBG_LABEL).contains(&self.opcode)
    }

    pub fn is_debug_value(self) -> bool {
        matches!(self.opcode, Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST)
    }

    pub fn is_label(self) -> bool {
        matches!(self.opcode, Opcode::EH_LABEL | Opcode::GC_LABEL | Opcode::ANNOTATION_LABEL)
    }

    pub fn is_inline_asm(self) -> bool {
        matches!(self.opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR)
    }

    pub fn asm_groups(self) -> impl Iterator<Item = AsmGroup> {
        let group_at = move |flag_index| {
            let word = self.imm_at(flag_index)? as u32;
            Some(AsmGroup { flag_index, count: (word >> 3 & 0x1fff) as usize, word })
        };
        std::iter::successors(self.is_inline_asm().then(|| group_at(2)).flatten(), move |group| {
            group_at(group.operands().end)
        })
    }
}

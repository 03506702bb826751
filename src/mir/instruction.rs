//! One instruction as a value: an opcode, operands and annotations, apart from any function.

use super::{Block, Cfi, Mask, MemOperand, Operand, Reg, RegFlags, RegOperand, Text};
use crate::machine::{Class, Machine, Opcode, PReg};
use bitflags::bitflags;
use smallvec::SmallVec;
use std::num::NonZeroU32;

bitflags! {
    /// In the order in which they print.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct InstFlags: u32 {
        const FRAME_SETUP = 1;
        const FRAME_DESTROY = 1 << 1;
        const NO_FP_EXCEPT = 1 << 12;
        const NO_CONVERGENT = 1 << 15;
        /// Bundled with the instruction before.
        const BUNDLED = 1 << 31;
        const _ = !0;
    }
}

impl InstFlags {
    /// The keyword of each bit, from the lowest.
    pub const KEYWORDS: [&str; 22] = [
        "frame-setup",
        "frame-destroy",
        "nnan",
        "ninf",
        "nsz",
        "arcp",
        "contract",
        "afn",
        "reassoc",
        "nuw",
        "nsw",
        "exact",
        "nofpexcept",
        "nomerge",
        "unpredictable",
        "noconvergent",
        "nneg",
        "disjoint",
        "nusw",
        "samesign",
        "inbounds",
        "lr-split",
    ];
}

pub type Operands = SmallVec<[Operand; 4]>;

#[derive(Clone, Debug)]
pub struct Instr {
    pub opcode: Opcode,
    pub flags: InstFlags,
    /// Explicit operands first, then implicit ones.
    pub operands: Operands,
    pub memory: Vec<MemOperand>,
    /// Labels, markers and sections that follow the operands, comma-separated.
    pub annotations: Text,
    /// The number by which `DBG_INSTR_REF` names this instruction.
    pub debug_number: Option<NonZeroU32>,
    pub debug_location: Text,
    /// The byte offset of the instruction in its file.
    pub source: Option<u32>,
}

/// One constraint of inline assembly: a flag word at `flag_index`, then `count` operands.
#[derive(Clone, Copy)]
pub struct AsmGroup {
    pub flag_index: usize,
    pub count: usize,
    pub word: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AsmKind {
    Use,
    Def,
    EarlyDef,
    Clobber,
    Immediate,
    Memory,
    Function,
}

impl AsmGroup {
    pub fn kind(&self) -> Option<AsmKind> {
        use AsmKind::*;
        [Use, Def, EarlyDef, Clobber, Immediate, Memory, Function]
            .get((self.word as usize & 7).checked_sub(1)?)
            .copied()
    }

    pub fn operands(&self) -> std::ops::Range<usize> {
        self.flag_index + 1..self.flag_index + 1 + self.count
    }

    /// The number of the group that this one is tied to.
    pub fn tied_group(&self) -> Option<u32> {
        (self.word >> 31 != 0).then_some(self.word >> 16 & 0x7fff)
    }

    pub fn class(&self, machine: Machine) -> Option<Class> {
        let takes_class = self.tied_group().is_none() && !matches!(self.kind()?, AsmKind::Immediate | AsmKind::Memory);
        let number = (self.word >> 16 & 0x3fff).checked_sub(1)?;
        (takes_class && (number as usize) < machine.class_count()).then_some(Class(number as u16))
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
            annotations: Text::EMPTY,
            debug_number: None,
            debug_location: Text::EMPTY,
            source: None,
        }
    }

    /// An instruction with these explicit operands, and the ties and implicit operands that its opcode has.
    pub fn new(machine: Machine, opcode: Opcode, explicit: impl IntoIterator<Item = Operand>) -> Self {
        let mut instr = Self::bare(opcode, explicit);
        let desc = machine.desc(opcode);
        instr.regs_mut().for_each(|operand| operand.tie = None);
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
        for index in 0..desc.operand_count().min(self.operands.len()) {
            let Some(operand) = self.operands[index].reg_mut().filter(|operand| !operand.is_implicit()) else {
                continue;
            };
            if operand.is_def() && desc.is_early_clobber(index) {
                operand.flags |= RegFlags::EARLY_CLOBBER;
            }
            if let Some(def) = desc.tied_def(index).filter(|_| operand.is_use())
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

    /// Takes the source position and debug location of `other`.
    pub fn located_as(self, other: &Instr) -> Self {
        Instr { debug_location: other.debug_location, source: other.source, ..self }
    }

    pub fn with_implicit(mut self, operand: RegOperand) -> Self {
        self.operands.push(operand.with(RegFlags::IMPLICIT).into());
        self
    }

    /// Marks every definition of `reg` as dead.
    pub fn with_dead(mut self, reg: PReg) -> Self {
        self.regs_mut()
            .filter(|operand| operand.is_def() && operand.reg == reg)
            .for_each(|def| def.flags |= RegFlags::DEAD);
        self
    }

    /// The register operand at `index`, where the verifier has seen to it that there is one.
    pub fn reg_at(&self, index: usize) -> &RegOperand {
        self.operands[index].reg().expect("a register operand")
    }

    pub fn reg_at_mut(&mut self, index: usize) -> &mut RegOperand {
        self.operands[index].reg_mut().expect("a register operand")
    }

    pub fn imm_at(&self, index: usize) -> Option<i64> {
        self.operands.get(index)?.imm()
    }

    pub fn regs(&self) -> impl Iterator<Item = &RegOperand> {
        self.operands.iter().filter_map(Operand::reg)
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut RegOperand> {
        self.operands.iter_mut().filter_map(Operand::reg_mut)
    }

    pub fn indexed_regs(&self) -> impl Iterator<Item = (usize, &RegOperand)> {
        self.operands.iter().enumerate().filter_map(|(index, operand)| Some((index, operand.reg()?)))
    }

    pub fn defs(&self) -> impl Iterator<Item = &RegOperand> {
        self.regs().filter(|operand| operand.is_def())
    }

    pub fn uses(&self) -> impl Iterator<Item = &RegOperand> {
        self.regs().filter(|operand| operand.is_use())
    }

    pub fn phys_defs(&self) -> impl Iterator<Item = PReg> {
        self.defs().filter_map(|operand| operand.reg.phys())
    }

    /// The physical registers whose values matter to this instruction.
    pub fn phys_reads(&self) -> impl Iterator<Item = PReg> {
        self.uses().filter(|operand| operand.reads()).filter_map(|operand| operand.reg.phys())
    }

    pub fn masks(&self) -> impl Iterator<Item = Mask> {
        self.operands.iter().filter_map(|operand| if let Operand::Mask(mask) = *operand { Some(mask) } else { None })
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        self.operands.iter().filter_map(Operand::block)
    }

    pub fn explicit_count(&self) -> usize {
        self.operands.iter().position(Operand::is_implicit).unwrap_or(self.operands.len())
    }

    pub fn mentions(&self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.regs().any(|operand| operand.reg == reg)
    }

    pub fn reads(&self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.regs().any(|operand| operand.reg == reg && operand.reads())
    }

    pub fn writes(&self, reg: impl Into<Reg>) -> bool {
        let reg = reg.into();
        self.defs().any(|operand| operand.reg == reg)
    }

    pub fn rename(&mut self, from: impl Into<Reg>, to: impl Into<Reg>) {
        let (from, to) = (from.into(), to.into());
        self.regs_mut().filter(|operand| operand.reg == from).for_each(|operand| operand.reg = to);
    }

    /// The destination and source of a `COPY`.
    pub fn as_copy(&self) -> Option<(RegOperand, RegOperand)> {
        match self.operands[..] {
            [Operand::Reg(to), Operand::Reg(from), ..] if self.opcode == Opcode::COPY => Some((to, from)),
            _ => None,
        }
    }

    /// The registers of a `COPY` that moves a whole register and does nothing else.
    pub fn as_full_copy(&self) -> Option<(Reg, Reg)> {
        let (to, from) = self.as_copy()?;
        (to.sub.is_whole() && from.sub.is_whole() && !from.is_undef() && self.operands.len() == 2)
            .then_some((to.reg, from.reg))
    }

    /// The directive of a `CFI_INSTRUCTION`.
    pub fn as_cfi(&self) -> Option<Cfi> {
        match self.operands[..] {
            [Operand::Cfi(directive)] if self.opcode == Opcode::CFI_INSTRUCTION => Some(directive),
            _ => None,
        }
    }

    pub fn is_phi(&self) -> bool {
        matches!(self.opcode, Opcode::PHI | Opcode::G_PHI)
    }

    /// The incoming values of a `PHI`: operand index and predecessor.
    pub fn phi_inputs(&self) -> impl Iterator<Item = (usize, Block)> {
        (1..self.operands.len()).step_by(2).filter_map(|index| Some((index, self.operands.get(index + 1)?.block()?)))
    }

    pub fn is_debug(&self) -> bool {
        (Opcode::DBG_VALUE..=Opcode::DBG_LABEL).contains(&self.opcode)
    }

    pub fn is_debug_value(&self) -> bool {
        matches!(self.opcode, Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST)
    }

    pub fn is_label(&self) -> bool {
        matches!(self.opcode, Opcode::EH_LABEL | Opcode::GC_LABEL | Opcode::ANNOTATION_LABEL)
    }

    pub fn is_inline_asm(&self) -> bool {
        matches!(self.opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR)
    }

    pub fn asm_groups(&self) -> impl Iterator<Item = AsmGroup> {
        let group_at = |flag_index| {
            let word = self.imm_at(flag_index)? as u32;
            Some(AsmGroup { flag_index, count: (word >> 3 & 0x1fff) as usize, word })
        };
        std::iter::successors(self.is_inline_asm().then(|| group_at(2)).flatten(), move |group| {
            group_at(group.operands().end)
        })
    }
}

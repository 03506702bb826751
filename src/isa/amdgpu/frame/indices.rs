//! Replaces frame indices: in the address of an access by a base and an offset, and elsewhere by a pointer.

use super::site::{INLINE, Site, killed};
use crate::isa::amdgpu::forms::{Access, access_form};
use crate::isa::amdgpu::masks;
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::opcodes::IS_WIDE_VOP3;
use crate::isa::amdgpu::registers::{Bank, sgpr, vgpr};
use crate::machine::{OperandKind, PReg, Property};
use crate::mir::{Inst, Operand, Problem};

/// LLVM's operand type for a 32-bit source that may be a literal; the others up to the last take only inline constants.
const INTEGER_SOURCE: u16 = 13;
/// Target flags of the encodings that have no room for a literal: VOP3 and VOP3P up to gfx9, and SDWA and DPP anywhere.
const THREE_OPERAND: u64 = 1 << 10 | 1 << 12;
const EXTENDED: u64 = 1 << 14 | 1 << 15;

impl Site<'_> {
    pub fn resolve(&mut self, inst: Inst) -> Result<(), Problem> {
        let early =
            self.function.instr(inst).defs().filter(|def| def.is_early_clobber()).filter_map(|def| def.reg.phys());
        for reg in early {
            self.taken.add(self.machine, reg);
        }
        self.scoped(|site| {
            site.fold_into_access(inst)?;
            while let Some(index) =
                site.function.instr(inst).operands.iter().position(|operand| operand.slot().is_some())
            {
                if site.compute_in_place(inst, index)? {
                    site.function.remove(inst);
                    return Ok(());
                }
                site.function.instr_mut(inst).operands[index] = site.pointer_for(inst, index)?;
            }
            if site.has_evicted()
                && (site.function.is(inst, Property::Terminator) || masks::writes_exec(site.function.instr(inst)))
            {
                return Err(site.problem("no scratch VGPR is free here, and none can be brought back afterwards"));
            }
            site.place = site.function.after(inst);
            // From here on the results are live.
            for reg in site.function.instr(inst).phys_defs() {
                site.taken.add(site.machine, reg);
            }
            Ok(())
        })
    }

    fn place_of(&self, operand: Operand) -> Option<(Option<PReg>, i64)> {
        let object = &self.function[operand.slot()?];
        Some((self.plan.base_of(object), object.offset))
    }

    /// Handles a frame index that is the vector address of a buffer access or the scalar address of a scratch access.
    fn fold_into_access(&mut self, inst: Inst) -> Result<(), Problem> {
        let machine = self.machine;
        let instr = self.function.instr(inst).to_instr();
        let Some(access) = Access::of(machine, instr.view()) else { return Ok(()) };
        let at = |position: Option<usize>| position.map(|index| instr.operands[index]);
        let is_scratch = access.resource.is_none();
        let own = instr.view().imm_at(access.offset).unwrap_or(0);
        let (index, other) =
            if is_scratch { (at(access.scalar), at(access.vector)) } else { (at(access.vector), None) };
        let is_plain = is_scratch == self.plan.gpu.chip.has_flat_scratch
            && (is_scratch || at(access.scalar) == Some(0.into()))
            && access_form(machine, instr.opcode, [other.is_some(), true]).is_some();
        if !is_plain {
            return Ok(());
        }
        let Some((base, offset)) = index.and_then(|index| self.place_of(index)) else { return Ok(()) };
        let address = self.reach((base, offset.saturating_add(own)), 0, is_scratch, other.is_none())?;
        let scalar = address.scalar.map(Operand::from).or((!is_scratch).then_some(0.into()));
        let changed =
            access.readdress(machine, instr.view(), [other.or(address.vector.map(killed)), scalar], address.offset);
        self.function
            .overwrite(inst, &changed.ok_or_else(|| self.problem("this access has no form that reaches the stack"))?);
        Ok(())
    }

    /// A move of a frame index becomes the computation of the pointer.
    fn compute_in_place(&mut self, inst: Inst, index: usize) -> Result<bool, Problem> {
        let instr = self.function.instr(inst);
        let is_plain = instr.operands.len() == 2 + self.function.desc(inst).implicit_uses().len()
            && instr.notes.annotations.is_empty();
        let found = instr.operands[0].phys().zip(self.place_of(instr.operands[index]));
        match (instr.opcode, found.filter(|&(_, (base, _))| is_plain && base.is_some())) {
            (S_MOV_B32, Some((to, (base, offset)))) => self.scalar_pointer(to, base, offset)?,
            (V_MOV_B32_e32, Some((to, (base, offset)))) => self.vector_pointer(to, base, offset)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// An operand that holds the pointer which the frame index at `index` stands for.
    fn pointer_for(&mut self, inst: Inst, index: usize) -> Result<Operand, Problem> {
        let machine = self.machine;
        let instr = self.function.instr(inst);
        let (base, offset) = self.place_of(instr.operands[index]).expect("the operand is a frame index");
        let class = self.function.operand_class(instr, index).filter(|&class| machine.class_bits(class) == 32);
        let class = class.ok_or_else(|| self.problem("a frame index must stand where a 32-bit register may"))?;
        let takes_scalar = machine.contains(class, sgpr(0)) && self.has_room_for_scalar(inst, index);
        let takes_vector = machine.contains(class, vgpr(0));
        match base {
            None if self.holds_constant(inst, index, offset) => return Ok(offset.into()),
            Some(base) if takes_scalar && offset == 0 && self.plan.gpu.chip.has_flat_scratch => return Ok(base.into()),
            _ => {}
        }
        let prefers_vector = takes_vector && self.is_scc_live() && !self.is_whole_wave;
        if let Some(scalar) = (takes_scalar && !prefers_vector).then(|| self.take_free(SGPR_32)).flatten() {
            self.scalar_pointer(scalar, base, offset)?;
            return Ok(killed(scalar));
        } else if !takes_vector {
            return Err(self.problem("no scratch SGPR is free here to hold the address of a stack object"));
        }
        let vector = self.take_vector()?;
        self.vector_pointer(vector, base, offset)?;
        Ok(killed(vector))
    }

    /// The sources of `inst` but for the one at `index`, and whether each is a literal.
    fn other_sources(&self, inst: Inst, index: usize) -> impl Iterator<Item = (Operand, bool)> {
        let desc = self.function.desc(inst);
        let others = self.function.instr(inst).operands.iter().enumerate().filter(move |&(other, _)| other != index);
        others.filter_map(move |(other, &operand)| match operand {
            Operand::Reg(reg) => reg.is_use().then_some((operand, false)),
            _ if !matches!(desc.kind(other), OperandKind::Target(_)) => None,
            Operand::Imm(value) => Some((
                operand,
                !INLINE.contains(&value) || desc.class(other).is_none() && desc.target_flags() & THREE_OPERAND == 0,
            )),
            _ => Some((operand, operand.slot().is_none())),
        })
    }

    /// A vector instruction reads SGPRs and literals over one bus, which carries one value up to gfx9 and mostly two later.
    fn has_room_for_scalar(&self, inst: Inst, index: usize) -> bool {
        let is_on_bus = |&(operand, is_literal): &(Operand, bool)| {
            let is_ambient = |reg: &crate::mir::RegOperand| {
                reg.is_implicit() && !reg.reg.phys().is_some_and(|reg| reg == M0 || self.machine.overlap(reg, VCC))
            };
            is_literal
                || operand
                    .reg()
                    .is_some_and(|reg| Bank::of_reg(self.function, reg.reg) == Bank::Scalar && !is_ambient(reg))
        };
        let is_narrow = self.plan.gpu.chip.is_gcn() || IS_WIDE_VOP3.get(self.machine, self.function.instr(inst).opcode);
        !masks::is_vector_alu(self.machine, self.function.instr(inst).opcode)
            || self.function.desc(inst).target_flags() & EXTENDED == 0
                && self.other_sources(inst, index).filter(is_on_bus).count() < 2 - usize::from(is_narrow)
    }

    fn holds_constant(&self, inst: Inst, index: usize, value: i64) -> bool {
        let desc = self.function.desc(inst);
        let opcode = self.function.instr(inst).opcode;
        let without_literal = EXTENDED | if self.plan.gpu.chip.is_gcn() { THREE_OPERAND } else { 0 };
        let takes_literal = || {
            desc.target_flags() & without_literal == 0
                && !self.other_sources(inst, index).any(|(_, is_literal)| is_literal)
                && self.has_room_for_scalar(inst, index)
        };
        (masks::is_scalar_alu(self.machine, opcode) || masks::is_vector_alu(self.machine, opcode))
            && desc.kind(index) == OperandKind::Target(INTEGER_SOURCE)
            && (INLINE.contains(&value) || takes_literal())
    }
}

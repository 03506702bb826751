//! Where a frame is being checked: writes frame indices, and the code that replaces them, as sums.

use super::Restater;
use super::frames::is_in_scratch;
use super::windows::{Step, described_slot};
use crate::isa::amdgpu::abi::STACK_ALIGNMENT;
use crate::isa::amdgpu::forms::{Access, Spill, SpillKind};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::opcodes::ACCESS;
use crate::machine::{Opcode, Property};
use crate::mir::{Inst, InstFlags, InstrRef, ObjectKind, Operand, Problem, RegOperand, Slot};
use crate::semantics::Objection;

impl Restater<'_> {
    pub(super) fn sum(&mut self, constant: i64, terms: impl IntoIterator<Item = (RegOperand, i64)>) -> RegOperand {
        let terms = terms.into_iter().flat_map(|(term, factor)| [term.as_source().into(), factor.into()]);
        self.compute(VGPR_32, G_ADD, [constant.into()].into_iter().chain(terms).collect::<Vec<Operand>>())
    }

    /// The base and offset of an object of this version, in the second version's frame.
    fn place_of(&self, slot: Slot) -> Result<(Option<RegOperand>, i64), Objection> {
        let after = self.pair.after;
        let framing = self.pair.framing.as_ref().expect("a frame is being checked");
        let own = if self.is_after { Some(slot) } else { framing.counterparts[slot] };
        let object = own.map(|slot| &after[slot]).filter(|object| object.size == 0 || is_in_scratch(object));
        let object = object.ok_or_else(|| self.wrong("a stack object that is used has no place in the frame"))?;
        let base = if object.is_fixed && framing.shape.has_base_pointer {
            self.entry_values.stack
        } else {
            self.entry_values.base
        };
        Ok((base, object.offset))
    }

    /// `base` as a thread's own pointer.
    fn unscaled(&mut self, base: RegOperand) -> RegOperand {
        let scale = self.pair.gpu.chip.stack_scale();
        if scale == 1 { base } else { self.compute(VGPR_32, G_LSHR, [base.as_source().into(), scale.into()]) }
    }

    /// The register that holds what a register, number or frame index stands for.
    fn value(&mut self, operand: Operand) -> Result<Option<RegOperand>, Objection> {
        Ok(match operand {
            Operand::Reg(reg) => Some(reg),
            Operand::Imm(number) => Some(self.sum(number, [])),
            Operand::Frame(slot) => {
                let (base, offset) = self.place_of(slot)?;
                let base = base.map(|base| (self.unscaled(base), 1));
                Some(self.sum(offset, base))
            }
            _ => None,
        })
    }

    /// The address of an access, in the unit of SP.
    fn address(&mut self, instr: InstrRef, access: Access) -> Result<RegOperand, Objection> {
        let scale = if access.resource.is_some() { self.pair.gpu.chip.stack_scale() } else { 1 };
        let mut constant = instr.imm_at(access.offset).unwrap_or(0).wrapping_mul(scale);
        let mut terms = Vec::new();
        for (index, factor) in [(access.vector, scale), (access.scalar, 1)]
            .into_iter()
            .filter_map(|(index, factor)| Some((index?, factor)))
        {
            match instr.operands[index] {
                Operand::Frame(slot)
                    if factor == self.pair.gpu.chip.stack_scale() && self.folds(instr, access, index) =>
                {
                    let (base, offset) = self.place_of(slot)?;
                    constant = constant.wrapping_add(offset.wrapping_mul(factor));
                    terms.extend(base.map(|base| (base, 1)));
                }
                other => terms.extend(self.value(other)?.map(|term| (term, factor))),
            }
        }
        Ok(self.sum(constant, terms))
    }

    /// Whether the base of the frame index at `index` can be the scalar address itself.
    fn folds(&self, instr: InstrRef, access: Access, index: usize) -> bool {
        access.resource.is_none()
            || access.vector == Some(index) && access.scalar.and_then(|scalar| instr.imm_at(scalar)) == Some(0)
    }

    /// Restates an access to a slot that only holds registers as the spill or reload that it is. Returns whether `inst` is one.
    pub(super) fn stack_transfer(&mut self, inst: Inst) -> Result<bool, Objection> {
        let original = self.original;
        let instr = self.original.instr(inst);
        let mask = if let Some(Step::Under(mask)) = self.windows.step(inst) { Some(mask) } else { None };
        let Some(((slot, offset), access)) = described_slot(original, instr).zip(Access::of(original.machine, instr))
        else {
            return Ok(false);
        };
        let is_new = self.is_after && self.pair.framing.as_ref().is_some_and(|framing| framing.private.contains(slot));
        let is_framed_spill =
            self.pair.framing.is_none() && (original[slot].kind == ObjectKind::Spill || mask.is_some());
        let is_plain = ACCESS.get(original.machine, instr.opcode).is_some_and(|form| form.is_plain);
        let moved = instr.operands[0]
            .reg()
            .and_then(|reg| Some((*reg, u32::from(original.machine.reg_bytes(reg.reg.phys()?)))));
        let is_transfer = is_plain && (is_new || is_framed_spill && super::is_framed(original));
        let transferred = if is_transfer { moved } else { None };
        let Some((reg, bytes)) = transferred else {
            return match mask {
                Some(_) => Err(Objection::Unsupported(
                    Problem::new("memory other than a spill slot is accessed under a mask of its own").at(self.source),
                )),
                None => Ok(false),
            };
        };
        if is_new {
            self.claim_address(instr, access, (slot, offset), bytes)?;
        }
        self.transfer(Spill { kind: SpillKind::Vector, reg, slot, offset, bytes }, mask);
        Ok(true)
    }

    fn claim_address(
        &mut self,
        instr: InstrRef,
        access: Access,
        (slot, offset): (Slot, u32),
        bytes: u32,
    ) -> Result<(), Objection> {
        let chip = &self.pair.gpu.chip;
        let resource = access.resource.map(|index| instr.operands[index].phys());
        if resource != (!chip.has_flat_scratch).then_some(self.info.resource) {
            return Err(self.wrong("this does not reach the stack through the function's scratch resource"));
        } else if u64::from(offset + bytes) > self.original[slot].size {
            return Err(self.wrong("this reaches past the end of its stack slot"));
        } else if self.awaits_set_up() {
            return Err(self.wrong("this uses the stack before the prologue has set it up"));
        }
        let (base, start) = self.place_of(slot)?;
        let found = self.address(instr, access)?;
        let expected =
            self.sum((start + i64::from(offset)).wrapping_mul(chip.stack_scale()), base.map(|base| (base, 1)));
        self.claim(expected, found, "the address is not that of the stack slot");
        Ok(())
    }

    /// Rewrites `inst` so that its address, and each number or frame index among its sources, is a sum in a register.
    /// What follows from it is emitted at the place after it.
    pub(super) fn form_addresses(&mut self, inst: Inst) -> Result<(), Objection> {
        let original = self.original;
        let gpu = self.pair.gpu;
        let instr = self.function.instr(inst).to_instr();
        let is_stack =
            |access: &Access| access.resource.is_none_or(|index| instr.operands[index].phys() == self.info.resource);
        if let Some(access) = Access::of(gpu.machine, instr.view()).filter(is_stack) {
            let address = self.address(instr.view(), access)?;
            self.function.overwrite(
                inst,
                &access.readdress(gpu.machine, instr.view(), [None, Some(address.into())], 0).unwrap_or(instr.clone()),
            );
        }
        if original.is(inst, Property::Call) && !original.is(inst, Property::Return) {
            self.pass_stack_pointer(inst);
        }
        if !original.is(inst, Property::Terminator) {
            for index in 0..self.function.instr(inst).explicit_count() {
                let instr = self.function.instr(inst);
                let operand = self.function.instr(inst).operands[index];
                let is_word =
                    self.function.operand_class(instr, index).is_some_and(|class| gpu.machine.class_bits(class) == 32);
                if is_word && let Some(value) = self.value(operand)? {
                    self.function.instr_mut(inst).operands[index] = value.into();
                }
            }
        }
        let result = self.arithmetic(inst)?;
        self.place = self.function.after(inst);
        if let Some((to, value)) = result {
            self.assign(to, value);
        }
        Ok(())
    }

    /// The result of an instruction that frame lowering computes addresses with.
    fn arithmetic(&mut self, inst: Inst) -> Result<Option<(RegOperand, RegOperand)>, Objection> {
        let written = self.original.instr(inst);
        let instr = self.function.instr(inst).to_instr();
        let scale = self.pair.gpu.chip.stack_scale();
        let is_marker = matches!(instr.opcode, ADJCALLSTACKUP | ADJCALLSTACKDOWN);
        if is_marker
            && self.original.frame.has_variable_sized_objects()
            && let Some(bytes @ 1..) = written.imm_at(0)
        {
            let stack = RegOperand::read(self.info.stack);
            let amount = u64::from(bytes as u32).next_multiple_of(STACK_ALIGNMENT) as i64 * scale;
            return Ok(Some((
                stack,
                self.sum(if instr.opcode == ADJCALLSTACKUP { amount } else { -amount }, [(stack, 1)]),
            )));
        }
        let reg = |index: usize| instr.operands.get(index).and_then(Operand::reg).copied();
        let shift = i64::from(scale.ilog2());
        let is_unscaling = |index: usize, by: i64| scale > 1 && written.imm_at(index) == Some(by);
        let value = match (instr.opcode, reg(1), reg(2)) {
            (S_MOV_B32 | V_MOV_B32_e32 | V_ACCVGPR_READ_B32_e64 | V_ACCVGPR_WRITE_B32_e64, Some(from), _) => {
                self.compute(VGPR_32, Opcode::COPY, [from.as_source().into()])
            }
            // Frame code reads back what it gave to every lane.
            (V_READFIRSTLANE_B32, Some(from), _) if instr.flags.contains(InstFlags::FRAME_DESTROY) => {
                self.compute(VGPR_32, Opcode::COPY, [from.into()])
            }
            (S_ADD_I32 | S_ADD_U32 | V_ADD_U32_e32, Some(a), Some(b)) => self.sum(0, [(a, 1), (b, 1)]),
            (V_ADD_CO_U32_e32, Some(a), Some(b)) => self.sum(0, [(a, 1), (b, 1)]),
            (V_ADD_U32_e64, Some(a), Some(b)) if instr.view().imm_at(3) == Some(0) => self.sum(0, [(a, 1), (b, 1)]),
            (S_LSHR_B32, Some(from), _) if is_unscaling(2, shift) => self.unscaled(from),
            (V_LSHRREV_B32_e64, _, Some(from)) if is_unscaling(1, shift) => self.unscaled(from),
            (S_MUL_HI_U32, Some(from), _) if is_unscaling(2, (1 << 32) / scale) => self.unscaled(from),
            (S_ADDC_U32, Some(from), _) => match self.carried_addition(inst) {
                Some(amount) => self.sum(amount, [(from, 1)]),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(reg(0).map(|to| (to, value)))
    }

    /// What `inst` and the next two add to an even number while SCC rides through in the lowest bit. They leave SCC alone.
    fn carried_addition(&mut self, inst: Inst) -> Option<i64> {
        let original = self.original;
        let mut rest = self.original.following(inst);
        let sum = original.instr(inst).operands[0].phys();
        let test = rest.next()?;
        let set = rest.next()?;
        let amount = original.instr(inst).imm_at(2).filter(|amount| amount % 2 == 0)?;
        let is_tested = original.instr(test).opcode == S_BITCMP1_B32
            && original.instr(test).operands[0].phys() == sum
            && original.instr(test).imm_at(1) == Some(0);
        let lowest = [S_BITSET0_B32, S_BITSET1_B32].iter().position(|&opcode| opcode == original.instr(set).opcode)?;
        (is_tested && original.instr(set).operands[0].phys() == sum && original.instr(set).imm_at(1) == Some(0)).then(
            || {
                for inst in [test, set] {
                    self.function.remove(inst);
                }
                self.function.edit(inst, |instr| instr.operands.truncate(3));
                amount + lowest as i64
            },
        )
    }
}

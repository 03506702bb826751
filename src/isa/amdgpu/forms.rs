//! The forms of the instructions that reach the stack: spill pseudo-instructions, moves to and from
//! single lanes, and buffer and scratch accesses.

use super::names::*;
use super::opcodes::{ACCESS, SPILL};
use super::registers::Bank;
use crate::machine::{Machine, Opcode, OperandKind};
use crate::mir::{Instr, InstrRef, MemBase, Operand, RegOperand, Slot};

pub use super::opcodes::SpillKind;

/// A spill or, if `reg` is a definition, a reload.
#[derive(Clone, Copy)]
pub struct Spill {
    pub kind: SpillKind,
    pub reg: RegOperand,
    pub slot: Slot,
    pub offset: u32,
    pub bytes: u32,
}

impl Spill {
    /// The offset of a scalar spill lies in its memory operand, and is zero outside the allocator.
    pub fn of(machine: Machine, instr: InstrRef) -> Option<Spill> {
        let slot = instr.operands.get(1)?.slot()?;
        let (kind, bytes) = SPILL.get(machine, instr.opcode)?;
        let described = || {
            instr.memory.first().filter(|access| access.base == MemBase::Slot(slot)).map_or(0, |access| access.offset)
        };
        let offset = if kind == SpillKind::Scalar { described() } else { instr.imm_at(3)? };
        let offset = u16::try_from(offset).ok()?.into();
        Some(Spill { kind, reg: *instr.operands[0].reg()?, slot, offset, bytes })
    }

    pub fn opcode(machine: Machine, bank: Bank, bytes: u64, is_reload: bool) -> Option<Opcode> {
        let bank = match bank {
            Bank::Scalar => "S",
            Bank::Vector => "V",
            Bank::Accumulator => "A",
            Bank::Either => "AV",
        };
        machine.opcode_named(&format!("SI_SPILL_{bank}{}_{}", bytes * 8, if is_reload { "RESTORE" } else { "SAVE" }))
    }
}

/// A move between an SGPR and one lane of a VGPR, whatever the mask. It writes the lane unless `scalar` is a definition.
#[derive(Clone, Copy)]
pub struct LaneMove {
    pub scalar: RegOperand,
    pub holder: RegOperand,
    pub lane: u32,
}

impl LaneMove {
    pub fn of(instr: InstrRef) -> Option<LaneMove> {
        let (scalar, holder) = match instr.opcode {
            SI_SPILL_S32_TO_VGPR => (1, 0),
            SI_RESTORE_S32_FROM_VGPR => (0, 1),
            _ => return None,
        };
        let lane = u32::try_from(instr.imm_at(2)?).ok().filter(|&lane| lane < 64)?;
        Some(LaneMove { scalar: *instr.operands[scalar].reg()?, holder: *instr.operands[holder].reg()?, lane })
    }

    pub fn build(self, machine: Machine) -> Instr {
        let scalar = self.scalar.into();
        let holder = self.holder.into();
        let lane = i64::from(self.lane).into();
        match self.scalar.is_def() {
            true => Instr::new(machine, SI_RESTORE_S32_FROM_VGPR, [scalar, holder, lane]),
            false => Instr::new(
                machine,
                SI_SPILL_S32_TO_VGPR,
                [RegOperand::write(self.holder.reg).into(), scalar, lane, holder],
            ),
        }
    }
}

/// The positions of the operands that add up to the address of a buffer or scratch access.
#[derive(Clone, Copy)]
pub struct Access {
    pub vector: Option<usize>,
    /// A buffer access has a resource before its scalar offset, which counts bytes of the whole wave.
    pub resource: Option<usize>,
    pub scalar: Option<usize>,
    pub offset: usize,
}

/// The access `opcode` with or without a vector and a scalar address.
pub fn access_form(machine: Machine, opcode: Opcode, form: [bool; 2]) -> Option<Opcode> {
    ACCESS.get(machine, opcode)?.with_addresses(form)
}

impl Access {
    pub fn of(machine: Machine, instr: InstrRef) -> Option<Access> {
        let form = ACCESS.get(machine, instr.opcode)?;
        let desc = machine.desc(instr.opcode);
        let offset = (0..desc.operand_count()).find(|&index| desc.kind(index) == OperandKind::Immediate)?;
        let mut earlier = (0..offset).rev();
        let mut take = |is_present: bool| if is_present { earlier.next().map(Some) } else { Some(None) };
        let scalar = take(form.has_scalar)?;
        let resource = take(form.is_buffer)?;
        let vector = take(form.has_vector)?;
        instr.imm_at(offset).map(|_| Access { vector, resource, scalar, offset })
    }

    /// `instr` with this address, if its opcode has such a form.
    pub fn readdress(
        &self,
        machine: Machine,
        instr: InstrRef,
        [vector, scalar]: [Option<Operand>; 2],
        offset: i64,
    ) -> Option<Instr> {
        let opcode = access_form(machine, instr.opcode, [vector.is_some(), scalar.is_some()])?;
        let start = self.vector.or(self.resource).or(self.scalar).unwrap_or(self.offset);
        let address = [vector, self.resource.map(|index| instr.operands[index]), scalar, Some(offset.into())];
        let head = instr.operands[..start].iter().copied();
        let tail = instr.operands[self.offset + 1..].iter().copied();
        let mut changed = Instr {
            opcode,
            operands: head.chain(address.into_iter().flatten()).chain(tail).collect(),
            ..instr.to_instr()
        };
        for operand in changed.regs_mut() {
            operand.tie = None;
        }
        changed.apply_constraints(machine);
        Some(changed)
    }
}

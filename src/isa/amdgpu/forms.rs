//! The forms of the instructions that reach the stack: spill pseudo-instructions, moves to and from
//! single lanes, and buffer and scratch accesses.

use super::names::*;
use super::registers::Bank;
use crate::machine::{Machine, Opcode, OperandKind};
use crate::mir::{Instr, InstrRef, MemBase, Operand, RegOperand, Slot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpillKind {
    Scalar,
    /// Of the lanes that are switched on.
    Vector,
    WholeWave,
}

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
        let (name, _) = machine.opcode_name(instr.opcode).strip_prefix("SI_SPILL_")?.rsplit_once('_')?;
        let (bank, bits) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
        let kind = match bank {
            "S" => SpillKind::Scalar,
            "V" | "A" | "AV" => SpillKind::Vector,
            _ => SpillKind::WholeWave,
        };
        let described = || {
            instr.memory.first().filter(|access| access.base == MemBase::Slot(slot)).map_or(0, |access| access.offset)
        };
        let offset = if kind == SpillKind::Scalar { described() } else { instr.imm_at(3)? };
        let (offset, bytes) = (u16::try_from(offset).ok()?.into(), bits.parse::<u32>().ok()? / 8);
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
        let (scalar, holder, lane) = (self.scalar.into(), self.holder.into(), i64::from(self.lane).into());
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

/// The words in an opcode's name that say whether it has a vector and a scalar address.
const SCRATCH_FORMS: [(&str, [bool; 2]); 4] =
    [("_SADDR", [false, true]), ("_SVS", [true, true]), ("_ST", [false, false]), ("", [true, false])];
const BUFFER_FORMS: [(&str, [bool; 2]); 2] = [("_OFFSET", [false, true]), ("_OFFEN", [true, true])];

/// An access's name before and after the word for its form, the forms that it has, and its own.
type Spelling = (&'static str, &'static str, &'static [(&'static str, [bool; 2])], [bool; 2]);

fn spelling(machine: Machine, opcode: Opcode) -> Option<Spelling> {
    let name = machine.opcode_name(opcode);
    let forms: &[_] = match name.split_once('_')?.0 {
        "SCRATCH" => &SCRATCH_FORMS,
        "BUFFER" => &BUFFER_FORMS,
        _ => return None,
    };
    let stem = ["_t16", "_RTN", "_exact"].into_iter().fold(name, |stem, tail| stem.strip_suffix(tail).unwrap_or(stem));
    forms.iter().find_map(|&(word, form)| Some((stem.strip_suffix(word)?, &name[stem.len()..], forms, form)))
}

/// The access `opcode` with or without a vector and a scalar address.
pub fn access_form(machine: Machine, opcode: Opcode, form: [bool; 2]) -> Option<Opcode> {
    let (head, tail, forms, _) = spelling(machine, opcode)?;
    let (word, _) = forms.iter().find(|&&(_, other)| other == form)?;
    machine.opcode_named(&format!("{head}{word}{tail}"))
}

impl Access {
    pub fn of(machine: Machine, instr: InstrRef) -> Option<Access> {
        let ((_, _, forms, [has_vector, has_scalar]), desc) =
            (spelling(machine, instr.opcode)?, machine.desc(instr.opcode));
        let offset = (0..desc.operand_count()).find(|&index| desc.kind(index) == OperandKind::Immediate)?;
        let mut earlier = (0..offset).rev();
        let mut take = |is_present: bool| if is_present { earlier.next().map(Some) } else { Some(None) };
        let (scalar, resource, vector) =
            (take(has_scalar)?, take(forms.len() == BUFFER_FORMS.len())?, take(has_vector)?);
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
        let (head, tail) = (instr.operands[..start].iter().copied(), instr.operands[self.offset + 1..].iter().copied());
        let mut changed = Instr {
            opcode,
            operands: head.chain(address.into_iter().flatten()).chain(tail).collect(),
            ..instr.to_instr()
        };
        changed.regs_mut().for_each(|operand| operand.tie = None);
        changed.apply_constraints(machine);
        Some(changed)
    }
}

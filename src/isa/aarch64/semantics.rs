//! AArch64 for the checker.

use super::AArch64;
use super::addressing::moved_word;
use super::names::*;
use super::opcodes::{Access, Mode};
use super::{frames, instructions};
use crate::machine::PReg;
use crate::mir::InstrRef;
use crate::target::{Addressing, Extension, Linear, Role, Semantics};
use smallvec::{SmallVec, smallvec};

fn extension(is_signed: bool) -> Extension {
    if is_signed { Extension::Signed } else { Extension::Unsigned }
}

/// The saves and restores that also move SP.
fn with_write_back(instr: InstrRef) -> Option<Addressing> {
    let mut forms = frames::TRANSFERS
        .iter()
        .zip([8, 8, 16])
        .flat_map(|(bank, bytes)| bank.iter().zip(1..).map(move |(forms, count)| (forms, bytes, count)));
    let (forms, bytes, count) = forms.find(|(forms, ..)| forms[2..].contains(&instr.opcode))?;
    let step = instr
        .imm_at(count + 2)
        .filter(|_| instr.operands[0].phys() == Some(SP))?
        .checked_mul(if count == 2 { bytes.into() } else { 1 })?;
    let address = Linear::constant(if instr.opcode == forms[2] { step } else { 0 }, 8).plus(count + 1, 1);
    Some(Addressing {
        operands: count + 1..count + 3,
        address: Some(address),
        family: instr.opcode,
        role: Role::Transfer((1..=count).collect(), bytes),
        write_back: step,
    })
}

impl Semantics for AArch64 {
    fn linear(&self, instr: InstrRef) -> Option<Linear> {
        let zero = Linear::constant(0, 8);
        let shifted = || Some((instr.imm_at(2)? & 0xfff) << (instr.imm_at(3)? & 12));
        Some(match instr.opcode {
            ADDXri => Linear::constant(shifted()?, 8).plus(1, 1),
            SUBXri => Linear::constant(-shifted()?, 8).plus(1, 1),
            ORRWrs if moved_word(instr).is_some() => Linear::constant(0, 4).plus(2, 1),
            ADDXrr => zero.plus(1, 1).plus(2, 1),
            ADDXrs => zero.plus(1, 1).plus(2, 1 << instr.imm_at(3).filter(|shift| (0..63).contains(shift))?),
            ADDXrx => {
                let both = instr.imm_at(3).filter(|both| matches!(both >> 3, 2 | 6))?;
                zero.plus(1, 1).plus_extended(2, 1 << (both & 7), extension(both >> 3 == 6))
            }
            SBFMXri if (instr.imm_at(2), instr.imm_at(3)) == (Some(0), Some(31)) => {
                zero.plus_extended(1, 1, Extension::Signed)
            }
            _ => return None,
        })
    }

    fn addressing(&self, instr: InstrRef) -> Option<Addressing> {
        let transfer_bytes = |opcode| {
            let &(class, ..) =
                instructions::TRANSFERS.iter().find(|&&(_, load, store)| [load, store].contains(&opcode))?;
            Some(self.machine.spill_size(class) as u16)
        };
        let Some(access) = Access::of(self.machine, instr.opcode) else {
            let tuple = |bytes| Addressing {
                operands: 1..2,
                address: Some(Linear::constant(0, 8).plus(1, 1)),
                family: instr.opcode,
                role: Role::Transfer(smallvec![0], bytes),
                write_back: 0,
            };
            return transfer_bytes(instr.opcode).map(tuple).or_else(|| with_write_back(instr));
        };
        let base = if access.mode == Mode::Pair { 2 } else { 1 };
        let (address, end) = match access.mode {
            Mode::Indexed | Mode::Extended => {
                let how = if access.mode == Mode::Indexed { Extension::None } else { extension(instr.imm_at(3)? != 0) };
                (
                    Linear::constant(0, 8).plus(1, 1).plus_extended(
                        2,
                        if instr.imm_at(4)? != 0 { access.size } else { 1 },
                        how,
                    ),
                    5,
                )
            }
            _ => (Linear::constant(access.offset(instr, base)?, 8).plus(base, 1), base + 2),
        };
        let scaled = access.scaled;
        let role =
            scaled.and_then(transfer_bytes).map_or(Role::Other, |bytes| Role::Transfer((0..base).collect(), bytes));
        Some(Addressing {
            operands: base..end,
            address: Some(address),
            family: scaled.filter(|_| base == 1).unwrap_or(instr.opcode),
            role,
            write_back: 0,
        })
    }

    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        let parts = |indices: &[_]| {
            indices.iter().map_while(|&index| self.machine.sub_register(reg, index)).collect::<SmallVec<_>>()
        };
        let tuples = [
            &[qsub0, qsub1, qsub2, qsub3][..],
            &[dsub0, dsub1, dsub2, dsub3],
            &[zsub0, zsub1, zsub2, zsub3],
            &[psub0, psub1],
            &[sube64, subo64],
            &[sube32, subo32],
        ];
        tuples.into_iter().map(parts).find(|parts| parts.len() > 1).unwrap_or_else(|| smallvec![reg])
    }
}

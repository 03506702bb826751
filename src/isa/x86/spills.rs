//! The loads and stores that move each kind of register, and x86's five-operand addresses.

use super::X86;
use super::names::*;
use crate::machine::{Class, Opcode};
use crate::mir::{Operand, Reg};

/// The widest vector extension, which decides the encoding of vector moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vectors {
    Sse,
    Avx,
    Avx512WithoutVl,
    Avx512,
}

pub const ADDRESS_OPERANDS: usize = 5;
/// Within an address.
pub const DISPLACEMENT: usize = 3;

/// Base, scale, index, displacement and segment.
pub fn address(base: impl Into<Operand>, displacement: i64) -> [Operand; ADDRESS_OPERANDS] {
    [base.into(), 1.into(), Reg::NONE.into(), displacement.into(), Reg::NONE.into()]
}

/// A load and a store.
pub type Moves = [Opcode; 2];

/// By size from 4 to 64 bytes, then by [`Vectors`], then unaligned and aligned.
const VECTOR_MOVES: [[[Moves; 2]; 4]; 5] = {
    let single = [[VMOVSSZrm_alt, VMOVSSZmr]; 2];
    let double = [[VMOVSDZrm_alt, VMOVSDZmr]; 2];
    let half_width = [[VMOVUPSYrm, VMOVUPSYmr], [VMOVAPSYrm, VMOVAPSYmr]];
    [
        [[[MOVSSrm_alt, MOVSSmr]; 2], [[VMOVSSrm_alt, VMOVSSmr]; 2], single, single],
        [[[MOVSDrm_alt, MOVSDmr]; 2], [[VMOVSDrm_alt, VMOVSDmr]; 2], double, double],
        [
            [[MOVUPSrm, MOVUPSmr], [MOVAPSrm, MOVAPSmr]],
            [[VMOVUPSrm, VMOVUPSmr], [VMOVAPSrm, VMOVAPSmr]],
            [[VMOVUPSZ128rm_NOVLX, VMOVUPSZ128mr_NOVLX], [VMOVAPSZ128rm_NOVLX, VMOVAPSZ128mr_NOVLX]],
            [[VMOVUPSZ128rm, VMOVUPSZ128mr], [VMOVAPSZ128rm, VMOVAPSZ128mr]],
        ],
        [
            half_width,
            half_width,
            [[VMOVUPSZ256rm_NOVLX, VMOVUPSZ256mr_NOVLX], [VMOVAPSZ256rm_NOVLX, VMOVAPSZ256mr_NOVLX]],
            [[VMOVUPSZ256rm, VMOVUPSZ256mr], [VMOVAPSZ256rm, VMOVAPSZ256mr]],
        ],
        [[[VMOVUPSZrm, VMOVUPSZmr], [VMOVAPSZrm, VMOVAPSZmr]]; 4],
    ]
};

/// A class that holds the registers, the size, and the moves. The first match wins.
const OTHER_MOVES: [(Class, u64, Moves); 13] = [
    (GR64, 8, [MOV64rm, MOV64mr]),
    (GR32, 4, [MOV32rm, MOV32mr]),
    (GR16, 2, [MOV16rm, MOV16mr]),
    (GR8_ABCD_H, 1, [MOV8rm_NOREX, MOV8mr_NOREX]),
    (GR8, 1, [MOV8rm, MOV8mr]),
    (VR64, 8, [MMX_MOVQ64rm, MMX_MOVQ64mr]),
    (VK16, 2, [KMOVWkm, KMOVWmk]),
    (VK16, 4, [KMOVDkm, KMOVDmk]),
    (VK16, 8, [KMOVQkm, KMOVQmk]),
    (VK16PAIR, 4, [MASKPAIR16LOAD, MASKPAIR16STORE]),
    (RFP80, 4, [LD_Fp32m, ST_Fp32m]),
    (RFP80, 8, [LD_Fp64m, ST_Fp64m]),
    (RFP80, 10, [LD_Fp80m, ST_FpP80m]),
];

impl X86 {
    /// For a value of `class` in a slot with the given alignment.
    pub(super) fn moves(&self, class: Class, alignment: u64) -> Option<Moves> {
        let bytes = self.machine.spill_size(class);
        let &member = self.machine.members(class).first()?;
        if [VR128X, VR256X, VR512].into_iter().any(|bank| self.machine.contains(bank, member)) {
            return Some(
                VECTOR_MOVES.get(bytes.ilog2().checked_sub(2)? as usize)?[self.vectors as usize]
                    [usize::from(alignment >= bytes)],
            );
        }
        OTHER_MOVES
            .iter()
            .find(|&&(bank, size, _)| size == bytes && self.machine.contains(bank, member))
            .map(|&(.., moves)| moves)
    }
}

/// How many bytes `opcode` moves, if it is one of the plain moves.
pub fn moved_bytes(opcode: Opcode) -> Option<u64> {
    let other = OTHER_MOVES.iter().find(|(.., moves)| moves.contains(&opcode)).map(|&(_, bytes, _)| bytes);
    other.or_else(|| {
        VECTOR_MOVES
            .iter()
            .position(|sized| sized.as_flattened().as_flattened().contains(&opcode))
            .map(|position| 4 << position)
    })
}

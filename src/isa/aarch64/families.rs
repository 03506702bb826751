//! The families of opcodes that the checker looks into, above all the plain loads and stores in all their forms. Only
//! their names reveal them.

use super::FACTS;
use crate::isa::opcode_table::OpcodeTable;
use crate::machine::Opcode;
use std::ops::Range;

/// Offsets are scaled by the number given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    Base,
    Offset(u16),
    PreIndex(u16),
    PostIndex(u16),
    Index,
    WordIndex,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub addressing: Addressing,
    /// How many operands it moves, and the bytes of each.
    pub count: u8,
    pub bytes: u16,
    /// For a load into a wider register: that width, and whether the sign fills it.
    pub extension: Option<(u16, bool)>,
    pub is_prefetch: bool,
    pub is_scalable: bool,
    offset_bits: (u8, bool),
}

pub static TRANSFER: OpcodeTable<Option<Transfer>> = OpcodeTable::new(&FACTS, transfer);

/// These only tell an unwinder of the instruction before them.
pub static IS_UNWIND_NOTE: OpcodeTable<bool> =
    OpcodeTable::new(&FACTS, |name| name.starts_with("SEH_") || matches!(name, "EMITBKEY" | "EMITMTETAGGED"));

impl Transfer {
    pub fn writes_back(self) -> bool {
        matches!(self.addressing, Addressing::PreIndex(_) | Addressing::PostIndex(_))
    }

    /// The immediates that its encoding holds.
    pub fn offsets(self) -> Option<Range<i64>> {
        match self.offset_bits {
            (0, _) => None,
            (bits, true) => Some(-1 << (bits - 1)..1 << (bits - 1)),
            (bits, false) => Some(0..1 << bits),
        }
    }
}

fn plain(addressing: Addressing, bytes: u16, offset_bits: (u8, bool)) -> Transfer {
    Transfer { addressing, count: 1, bytes, extension: None, is_prefetch: false, is_scalable: false, offset_bits }
}

/// The forms that spill tuples and scalable registers. The latter count twice their least size.
fn whole_register(name: &str) -> Option<Transfer> {
    if let Some(form) = name.strip_prefix("1") {
        let (count, shape) = ["Two", "Three", "Four"]
            .into_iter()
            .zip(2..)
            .find_map(|(word, count)| Some((count, form.strip_prefix(word)?)))?;
        let bytes = [("v1d", 8), ("v2d", 16)].into_iter().find(|&(known, _)| known == shape)?.1;
        return Some(plain(Addressing::Base, count * bytes, (0, false)));
    }
    let registers = name.strip_prefix("R_")?.trim_end_matches("_STRIDED_CONTIGUOUS").strip_suffix("XI")?;
    let bytes = [('Z', 32), ('P', 4)].into_iter().find(|&(letter, _)| registers.chars().all(|own| own == letter))?.1;
    Some(Transfer { is_scalable: true, ..plain(Addressing::Offset(bytes), bytes * registers.len() as u16, (9, true)) })
}

/// The names are like `LDRSWui`, `LDURXi`, `STPQpre` and `LDRBBroW`.
fn transfer(name: &str) -> Option<Transfer> {
    if let Some(form) = name.strip_prefix("PRF") {
        let load = [("Mui", "LDRXui"), ("UMi", "LDURXi"), ("MroX", "LDRXroX"), ("MroW", "LDRXroW")];
        return Some(Transfer {
            is_prefetch: true,
            ..transfer(load.into_iter().find(|&(known, _)| known == form)?.1)?
        });
    }
    let (direction @ ("LD" | "ST"), rest) = name.split_at_checked(2)? else { return None };
    if let Some(found) = whole_register(rest) {
        return Some(found);
    }
    let (kind, rest) = ["UR", "NP", "R", "P"].into_iter().find_map(|kind| Some((kind, rest.strip_prefix(kind)?)))?;
    let (width, mode) = rest.split_at(rest.find(|letter: char| letter.is_ascii_lowercase())?);
    let (bytes, extension) = match width {
        "B" => (1, None),
        "H" => (2, None),
        "W" | "S" => (4, None),
        "X" | "D" => (8, None),
        "Q" => (16, None),
        "BB" => (1, Some((4, false))),
        "HH" => (2, Some((4, false))),
        "SBW" => (1, Some((4, true))),
        "SHW" => (2, Some((4, true))),
        "SBX" => (1, Some((8, true))),
        "SHX" => (2, Some((8, true))),
        "SW" => (4, Some((8, true))),
        _ => return None,
    };
    let (addressing, offset_bits) = match (kind, mode) {
        ("R", "ui") => (Addressing::Offset(bytes), (12, false)),
        ("UR", "i") => (Addressing::Offset(1), (9, true)),
        ("R", "pre") => (Addressing::PreIndex(1), (9, true)),
        ("R", "post") => (Addressing::PostIndex(1), (9, true)),
        ("R", "roX") => (Addressing::Index, (0, false)),
        ("R", "roW") => (Addressing::WordIndex, (0, false)),
        ("P" | "NP", "i") => (Addressing::Offset(bytes), (7, true)),
        ("P", "pre") => (Addressing::PreIndex(bytes), (7, true)),
        ("P", "post") => (Addressing::PostIndex(bytes), (7, true)),
        _ => return None,
    };
    let extension = if direction == "LD" { extension } else { None };
    Some(Transfer {
        count: if kind.ends_with('P') { 2 } else { 1 },
        extension,
        ..plain(addressing, bytes, offset_bits)
    })
}

/// For an instruction that also sets the flags, the one that does not.
pub static WITHOUT_FLAGS: OpcodeTable<Option<Opcode>> = OpcodeTable::new(&FACTS, |name| {
    let (stem, form) =
        ["ADD", "SUB", "AND", "BIC"].into_iter().find_map(|stem| Some((stem, name.strip_prefix(stem)?)))?;
    FACTS.opcode_named(&[stem, form.strip_prefix('S').filter(|form| form.starts_with(['W', 'X']))?].concat())
});

/// For an instruction whose last two operands are a vector and one of its lanes: the most bytes that a lane has.
pub static LANE_BYTES: OpcodeTable<Option<u16>> = OpcodeTable::new(&FACTS, lane_bytes);

/// The names are like `UMOVvi8`, `DUPv2i64lane` and `FMULv2i32_indexed`.
fn lane_bytes(name: &str) -> Option<u16> {
    let is_move = ["UMOVvi", "SMOVvi", "DUPi"].iter().any(|stem| name.starts_with(stem))
        || ["DUPv", "INSv"].iter().any(|stem| name.starts_with(stem) && name.ends_with("lane"));
    if !is_move && !name.ends_with("_indexed") {
        return None;
    }
    let (_, shape) = name.split_once('i')?;
    let bits: u16 = shape.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()?;
    Some(bits / 8)
}

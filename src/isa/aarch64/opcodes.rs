//! The loads and stores, which only their names reveal. LLVM names them regularly: `LDRWui`, `LDURWi`, `LDRWroX`.

use super::FACTS;
use crate::isa::opcode_table::OpcodeTable;
use crate::machine::{Machine, Opcode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Twelve unsigned bits, scaled by the size.
    Scaled,
    /// Nine signed bits.
    Unscaled,
    /// Seven signed bits, scaled.
    Pair,
    /// A 64-bit index register.
    Indexed,
    /// A 32-bit index register.
    Extended,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub mode: Mode,
    pub size: i64,
    pub is_store: bool,
    // The access of one such register in each mode.
    pub scaled: Option<Opcode>,
    pub unscaled: Option<Opcode>,
    pub indexed: Option<Opcode>,
    pub extended: Option<Opcode>,
}

static ACCESS: OpcodeTable<Option<Access>> = OpcodeTable::new(&FACTS, access);

/// What stands before and after the letters for the width, in each mode.
const SPELLINGS: [(&str, &str, Mode); 6] = [
    ("R", "ui", Mode::Scaled),
    ("UR", "i", Mode::Unscaled),
    ("P", "i", Mode::Pair),
    ("NP", "i", Mode::Pair),
    ("R", "roX", Mode::Indexed),
    ("R", "roW", Mode::Extended),
];

impl Access {
    pub fn of(machine: Machine, opcode: Opcode) -> Option<Access> {
        ACCESS.get(machine, opcode)
    }
}

fn access(name: &str) -> Option<Access> {
    let (direction @ ("LD" | "ST"), rest) = name.split_at_checked(2)? else { return None };
    let (width, mode) = SPELLINGS
        .into_iter()
        .find_map(|(prefix, suffix, mode)| Some((rest.strip_prefix(prefix)?.strip_suffix(suffix)?, mode)))?;
    let size = match width {
        "B" | "BB" | "SBW" | "SBX" => 1,
        "H" | "HH" | "SHW" | "SHX" => 2,
        "W" | "S" | "SW" => 4,
        "X" | "D" => 8,
        "Q" => 16,
        _ => return None,
    };
    let in_mode = |wanted: Mode| {
        let (prefix, suffix, _) = SPELLINGS.into_iter().find(|&(.., mode)| mode == wanted)?;
        FACTS.opcode_named(&[direction, prefix, width, suffix].concat())
    };
    Some(Access {
        mode,
        size,
        is_store: direction == "ST",
        scaled: in_mode(Mode::Scaled),
        unscaled: in_mode(Mode::Unscaled),
        indexed: in_mode(Mode::Indexed),
        extended: in_mode(Mode::Extended),
    })
}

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

/// An access whose immediate counts vector lengths, or parts of one.
#[derive(Clone, Copy)]
pub struct ScaledAccess {
    /// The scalable bytes that the immediate counts.
    pub unit: i64,
    pub least: i64,
    pub most: i64,
}

pub static SCALED_ACCESS: OpcodeTable<Option<ScaledAccess>> = OpcodeTable::new(&FACTS, scaled_access);

fn letter_bytes(letter: &str) -> Option<i64> {
    ["B", "H", "W", "D", "Q"].iter().position(|&known| known == letter.replace('S', "W")).map(|power| 1 << power)
}

/// The names are like `STR_ZZXI`, `LD1SH_D_IMM`, `ST3W_IMM`, `LD1B_2Z_IMM` and `LDNT1D_ZRI`.
fn scaled_access(name: &str) -> Option<ScaledAccess> {
    let rest = name.strip_prefix("LD").or(name.strip_prefix("ST"))?;
    if let Some(form) = rest.strip_prefix("R_") {
        let registers = form.trim_end_matches("_STRIDED_CONTIGUOUS").strip_suffix("XI")?;
        let unit = [('Z', 16), ('P', 2)].into_iter().find(|&(letter, _)| registers.chars().all(|own| own == letter))?.1;
        return Some(ScaledAccess { unit, least: -256, most: 256 - registers.len() as i64 });
    }
    let rest = rest.trim_start_matches("NF").trim_start_matches("NT").trim_end_matches("_PSEUDO");
    let (count, form) = rest.strip_suffix("_IMM").or(rest.strip_suffix("_ZRI"))?.split_at_checked(1)?;
    let (stored, held) = form.split_once('_').unwrap_or((form, form));
    let stored = letter_bytes(stored.strip_prefix('S').unwrap_or(stored))?;
    let unit = match held {
        "2Z" => 32,
        "4Z" => 64,
        _ => 16 * count.parse::<i64>().ok()? * stored / letter_bytes(held)?,
    };
    Some(ScaledAccess { unit, least: -8, most: 7 })
}

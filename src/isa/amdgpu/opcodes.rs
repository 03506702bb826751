//! The families of opcodes that only their names reveal.

use super::FACTS;
use crate::isa::opcode_table::OpcodeTable;
use crate::machine::Opcode;

/// The kind of a spill or reload pseudo-instruction, and the bytes that it moves.
pub static SPILL: OpcodeTable<Option<(SpillKind, u32)>> = OpcodeTable::new(&FACTS, spill);

/// Buffer and scratch accesses.
pub static ACCESS: OpcodeTable<Option<AccessForm>> = OpcodeTable::new(&FACTS, access);

pub static IS_SCALAR_OR: OpcodeTable<bool> = OpcodeTable::new(&FACTS, |name| name.starts_with("S_OR_"));

/// Such an instruction on 64 bits, as a shift is, may read only one scalar source on any generation.
pub static IS_WIDE_VOP3: OpcodeTable<bool> = OpcodeTable::new(&FACTS, |name| name.contains("64_e64"));

/// For an instruction that poses as a terminator, its ordinary form.
pub static DEMOTED: OpcodeTable<Option<Opcode>> =
    OpcodeTable::new(&FACTS, |name| FACTS.opcode_named(name.strip_suffix("_term")?));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpillKind {
    Scalar,
    /// Of the lanes that are switched on.
    Vector,
    WholeWave,
}

/// The names are like `SI_SPILL_V64_SAVE`.
fn spill(name: &str) -> Option<(SpillKind, u32)> {
    let (operand, _) = name.strip_prefix("SI_SPILL_")?.rsplit_once('_')?;
    let (bank, bits) = operand.split_at(operand.find(|letter: char| letter.is_ascii_digit())?);
    let kind = match bank {
        "S" => SpillKind::Scalar,
        "V" | "A" | "AV" => SpillKind::Vector,
        _ => SpillKind::WholeWave,
    };
    Some((kind, bits.parse::<u32>().ok()? / 8))
}

#[derive(Clone, Copy)]
pub struct AccessForm {
    pub is_buffer: bool,
    pub has_vector: bool,
    pub has_scalar: bool,
    /// It moves just its register to or from memory, as a spill does.
    pub is_plain: bool,
    /// The same access, by whether it has a vector and a scalar address.
    variants: [[Option<Opcode>; 2]; 2],
}

impl AccessForm {
    pub fn with_addresses(&self, [has_vector, has_scalar]: [bool; 2]) -> Option<Opcode> {
        self.variants[usize::from(has_vector)][usize::from(has_scalar)]
    }
}

/// The words in a name that say whether the access has a vector and a scalar address.
const SCRATCH_FORMS: [(&str, [bool; 2]); 4] =
    [("_SADDR", [false, true]), ("_SVS", [true, true]), ("_ST", [false, false]), ("", [true, false])];
const BUFFER_FORMS: [(&str, [bool; 2]); 2] = [("_OFFSET", [false, true]), ("_OFFEN", [true, true])];
/// What may follow that word, from the last to the first.
const SUFFIXES: [&str; 3] = ["_t16", "_RTN", "_exact"];

fn access(name: &str) -> Option<AccessForm> {
    let (is_buffer, forms): (bool, &[_]) = match name.split_once('_')?.0 {
        "SCRATCH" => (false, &SCRATCH_FORMS),
        "BUFFER" => (true, &BUFFER_FORMS),
        _ => return None,
    };
    let stem = SUFFIXES.into_iter().fold(name, |stem, suffix| stem.strip_suffix(suffix).unwrap_or(stem));
    let suffixes = &name[stem.len()..];
    let (head, [has_vector, has_scalar]) =
        forms.iter().find_map(|&(word, form)| Some((stem.strip_suffix(word)?, form)))?;
    let mut variants = [[None; 2]; 2];
    for &(word, [vector, scalar]) in forms {
        variants[usize::from(vector)][usize::from(scalar)] = FACTS.opcode_named(&[head, word, suffixes].concat());
    }
    let moves_words = name.contains("_LOAD_DWORD") || name.contains("_STORE_DWORD");
    let moves_half = name.ends_with("_t16") && name.contains("_SHORT");
    let is_plain = (moves_words || moves_half) && !name.contains("LDS") && !name.contains("TFE");
    Some(AccessForm { is_buffer, has_vector, has_scalar, is_plain, variants })
}

/// Their implicit operands are allocated like explicit ones, and so are known by position.
pub static HAS_FREE_OPERANDS: OpcodeTable<bool> =
    OpcodeTable::new(&FACTS, |name| matches!(name, "S_NOP" | "S_ENDPGM") || name.contains("_MOVRELS_"));

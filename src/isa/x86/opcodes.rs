//! The families of opcodes that only their names reveal.

use super::names::*;
use crate::isa::opcode_table::OpcodeTable;
use crate::machine::Opcode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Division,
    /// Without a condition.
    TailCall,
    /// Looks at the flags only through a condition code, which is its last explicit operand.
    Conditional,
    /// Leaves all flags as `test` would on its register result.
    Logic {
        test: Opcode,
    },
    /// Leaves the zero and sign flags as `test` would on its register result.
    Arithmetic {
        test: Opcode,
    },
    Other,
}

pub static FAMILY: OpcodeTable<Family> = OpcodeTable::new(&super::FACTS, family);

fn family(name: &str) -> Family {
    let starts_with_any = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    if starts_with_any(&["DIV", "IDIV"]) {
        Family::Division
    } else if name.starts_with("TCRETURN") && !name.ends_with("cc") {
        Family::TailCall
    } else if starts_with_any(&["JCC_", "SETCC", "CMOV"]) {
        Family::Conditional
    } else {
        flag_setter(name).unwrap_or(Family::Other)
    }
}

/// A name such as `ADD32rr` gives the operation, the width and the operands. APX's `_NF` and `_ND` forms are left out.
fn flag_setter(name: &str) -> Option<Family> {
    let (operation, form) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
    let tests = [("8r", TEST8rr), ("16r", TEST16rr), ("32r", TEST32rr), ("64r", TEST64rr)];
    let (_, test) = tests.into_iter().find(|(width, _)| form.starts_with(width))?;
    match operation {
        _ if form.contains("_N") => None,
        "AND" | "OR" | "XOR" => Some(Family::Logic { test }),
        "ADD" | "INC" | "DEC" | "NEG" => Some(Family::Arithmetic { test }),
        _ => None,
    }
}

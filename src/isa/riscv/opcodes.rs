//! The family of opcodes that only their names reveal.

use crate::isa::opcode_table::OpcodeTable;

/// Instructions of the vector extension, and their pseudo-instructions.
pub static IS_VECTOR: OpcodeTable<bool> =
    OpcodeTable::new(&super::FACTS, |name| name.trim_start_matches("Pseudo").starts_with('V'));

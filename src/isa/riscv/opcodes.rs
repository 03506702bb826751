//! The families of opcodes that only their names reveal.

use crate::isa::opcode_table::OpcodeTable;

/// Instructions of the vector extension, and their pseudo-instructions.
pub static IS_VECTOR: OpcodeTable<bool> =
    OpcodeTable::new(&super::FACTS, |name| name.trim_start_matches("Pseudo").starts_with('V'));

/// A load or store of whole vector registers, whatever the vector length and type are set to.
#[derive(Clone, Copy)]
pub struct VectorTransfer {
    pub registers: u16,
    /// More than one for a tuple.
    pub fields: u16,
}

pub static VECTOR_TRANSFER: OpcodeTable<Option<VectorTransfer>> = OpcodeTable::new(&super::FACTS, vector_transfer);

/// The names are like `VS2R_V`, `VL4RE8_V` and, for tuples, `PseudoVSPILL3_M2`.
fn vector_transfer(name: &str) -> Option<VectorTransfer> {
    if let Some(tuple) = name.strip_prefix("PseudoVSPILL").or_else(|| name.strip_prefix("PseudoVRELOAD")) {
        let (fields, group) = tuple.split_once("_M")?;
        let fields = fields.parse().ok()?;
        return Some(VectorTransfer { registers: fields * group.parse::<u16>().ok()?, fields });
    }
    let (count, _) =
        name.strip_prefix("VS").or_else(|| name.strip_prefix("VL"))?.strip_suffix("_V")?.split_once('R')?;
    Some(VectorTransfer { registers: count.parse().ok()?, fields: 1 })
}

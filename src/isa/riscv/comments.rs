//! The comments with which llc explains the immediates of vector instructions.

use crate::machine::{Machine, OperandKind};

/// The operand kinds are recognised by an instruction that has them, since LLVM does not export their numbers.
fn kind_in(machine: Machine, opcode: &str, from_end: usize) -> Option<OperandKind> {
    let desc = machine.desc(machine.opcode_named(opcode)?);
    Some(desc.kind(desc.operand_count() - from_end))
}

fn policy(is_tail_agnostic: bool, is_mask_agnostic: bool) -> String {
    format!("{}, {}", if is_tail_agnostic { "ta" } else { "tu" }, if is_mask_agnostic { "ma" } else { "mu" })
}

pub fn vector_operand(machine: Machine, kind: u16, value: i64) -> Option<String> {
    static KINDS: std::sync::OnceLock<[Option<OperandKind>; 5]> = std::sync::OnceLock::new();
    let models = [
        ("PseudoVSETIVLI", 1),
        ("PseudoVSETVLI", 1),
        ("PseudoVADD_VV_M1", 2),
        ("PseudoVMAND_MM_B8", 1),
        ("PseudoVADD_VV_M1", 1),
    ];
    let kinds = KINDS.get_or_init(|| models.map(|(opcode, from_end)| kind_in(machine, opcode, from_end)));
    Some(match kinds.iter().position(|&known| known == Some(OperandKind::Target(kind)))? {
        0 | 1 => {
            let grouping = ["m1", "m2", "m4", "m8", "m?", "mf8", "mf4", "mf2"][value as usize & 7];
            let alternative = if value & 0x100 != 0 { "alt" } else { "" };
            format!(
                "e{}{alternative}, {grouping}, {}",
                8 << (value >> 3 & 7),
                policy(value & 0x40 != 0, value & 0x80 != 0)
            )
        }
        2 | 3 => format!("e{}", if value == 0 { 8 } else { 1 << (value & 15) }),
        _ => policy(value & 1 != 0, value & 2 != 0),
    })
}

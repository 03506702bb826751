//! The comments with which llc explains the flag words of inline assembly.

use crate::machine::Machine;
use crate::mir::{AsmGroup, AsmKind, InstrRef};

const MEMORY_CONSTRAINTS: [&str; 29] = [
    "?", "es", "i", "k", "m", "o", "v", "A", "Q", "R", "S", "T", "Um", "Un", "Uq", "Us", "Ut", "Uv", "Uy", "X", "Z",
    "ZB", "ZC", "Zy", "p", "ZQ", "ZR", "ZS", "ZT",
];

pub fn asm_comment(machine: Machine, instr: InstrRef, index: usize) -> Option<String> {
    if index == 1 {
        let word = instr.imm_at(1)?;
        let named = [
            (1, "sideeffect"),
            (8, "mayload"),
            (16, "maystore"),
            (32, "isconvergent"),
            (2, "alignstack"),
            (64, "unwind"),
        ];
        let dialect = if word & 4 == 0 { "attdialect" } else { "inteldialect" };
        let names: Vec<_> =
            named.into_iter().filter(|(bit, _)| word & bit != 0).map(|(_, name)| name).chain([dialect]).collect();
        return Some(names.join(" "));
    }
    describe_group(machine, instr.asm_groups().find(|group| group.flag_index == index)?)
}

fn describe_group(machine: Machine, group: AsmGroup) -> Option<String> {
    let kind = group.kind()?;
    let mut text = String::from(match kind {
        AsmKind::Use => "reguse",
        AsmKind::Def => "regdef",
        AsmKind::EarlyDef => "regdef-ec",
        AsmKind::Clobber => "clobber",
        AsmKind::Immediate => "imm",
        AsmKind::Memory | AsmKind::Function => "mem",
    });
    if let Some(class) = group.class(machine) {
        text.extend([":", machine.class_display_name(class)]);
    } else if kind == AsmKind::Memory {
        text.extend([":", MEMORY_CONSTRAINTS.get((group.word >> 16 & 0x7fff) as usize).unwrap_or(&"?")]);
    }
    if let Some(tied) = group.tied_group() {
        text += &format!(" tiedto:${tied}");
    } else if matches!(kind, AsmKind::Use | AsmKind::Def | AsmKind::EarlyDef) && group.word >> 30 & 1 != 0 {
        text += " foldable";
    }
    Some(text)
}

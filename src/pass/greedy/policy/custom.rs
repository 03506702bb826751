//! Asks the policies that a caller of the library has given.

use super::contract::Rank;
use crate::context::policies::{Candidate, Permission, Score};
use crate::mir::VReg;
use crate::pass::greedy::standing::{Stage, Standing};
use crate::pass::greedy::weights;
use crate::regalloc::Editor;

fn describe(editor: &Editor, reg: VReg, standing: &Standing) -> Candidate {
    let function = editor.function();
    let liveness = editor.liveness(reg);
    Candidate {
        class: function.machine.class_name(function.class(reg)),
        length: liveness.size,
        uses: editor.insts_of(reg).len(),
        use_frequency: weights::use_frequency(editor, reg) as f32,
        weight: standing.weight,
        is_local: liveness.is_local,
        crosses_call: !liveness.crossed.is_empty(),
        is_rematerialisable: editor.is_rematerialisable(reg),
        has_hint: standing.hint.is_some(),
        splits: standing.generation,
    }
}

pub fn rank(priority: &Score, editor: &Editor, reg: VReg, standing: &Standing) -> Rank {
    let bits = priority(&describe(editor, reg, standing)).to_bits();
    // The bits of negative numbers sort backwards, and above the positive ones.
    let within_group = if bits >> 31 == 0 { bits | 1 << 31 } else { !bits };
    Rank { groups: [u16::from(standing.stage != Stage::Split), 0, 0, 0], within_group }
}

pub fn allows(eviction: &Permission, editor: &Editor, evictor: (VReg, &Standing), victim: (VReg, &Standing)) -> bool {
    eviction(&describe(editor, evictor.0, evictor.1), &describe(editor, victim.0, victim.1))
}

/// `standing` has mirtool's own weight.
pub fn weigh(spill_weight: &Score, editor: &Editor, reg: VReg, standing: &Standing) -> f32 {
    let weight = spill_weight(&describe(editor, reg, standing));
    if weight > 0.0 { weight.min(f32::MAX) } else { 0.0 }
}

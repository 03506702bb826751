//! Call-frame information for the registers that are saved separately from the prologue.
//!
//! "Saved in its slot" is true from the save to the restore, and "unchanged" until the register is first written.
//! Where in that overlap the rule changes depends on what llc's later passes may do to the code.

use crate::analysis::reached_from;
use crate::machine::{PReg, Property};
use crate::mir::{Function, Inst, InstFlags, Place, Slot};
use crate::target::{Emitter, Frames, UnwindRepair};
use rustc_hash::FxHashSet;

/// The instructions that save and restore one register.
pub struct SaveCode {
    pub reg: PReg,
    pub slot: Slot,
    pub saves: Vec<Inst>,
    pub restores: Vec<Inst>,
}

pub fn describe_separate_saves(function: &mut Function, backend: &dyn Frames, registers: &[SaveCode]) {
    if registers.is_empty() || !function.attributes.needs_call_frame_information() {
        return;
    }
    // Where llc follows the directives, it also merges tails without looking at them. So there each directive
    // stays with its instruction.
    let llc_follows = backend.unwind_repair(function) == UnwindRepair::AlongEdges;
    let all_restores: FxHashSet<Inst> = registers.iter().flat_map(|code| &code.restores).copied().collect();
    for code in registers {
        let described = [(code.reg, code.slot)];
        for &save in &code.saves {
            let place = if llc_follows { function.after(save) } else { before_first_write(function, save, code.reg) };
            Emitter::new(function, backend, place, InstFlags::empty()).describe_saves(&described);
        }
        for &restore in &code.restores {
            let last = if llc_follows { restore } else { last_in_run(function, restore, &all_restores) };
            Emitter::new(function, backend, function.after(last), InstFlags::empty()).describe_restores(&described);
        }
        if llc_follows {
            keep_saves_from_restores(function, code);
        }
    }
}

/// Directives that share an address take less room, and leave neighbouring loads free to be paired.
fn last_in_run(function: &Function, first: Inst, members: &FxHashSet<Inst>) -> Inst {
    function.following(first).take_while(|next| members.contains(next)).last().unwrap_or(first)
}

/// To pair two stores, llc may move a save down as far as this, past any directive.
fn before_first_write(function: &Function, save: Inst, reg: PReg) -> Place {
    let ends_the_overlap = |&inst: &Inst| function.is(inst, Property::Terminator) || function.modifies(inst, reg);
    Place { block: function.block_of(save), before: function.following(save).find(ends_the_overlap) }
}

/// llc takes a block that restores a register and also saves it to leave it restored, in whichever order it does so.
/// Tail duplication could make such a block, but it copies no labelled instruction.
fn keep_saves_from_restores(function: &mut Function, code: &SaveCode) {
    let after_restores = reached_from(function, code.restores.iter().map(|&restore| function.block_of(restore)));
    for &save in &code.saves {
        if after_restores.contains(function.block_of(save)) {
            let label = format!("pre-instr-symbol <mcsymbol .Lsave{}_{}>", function.number, save.as_u32());
            function.instr_mut(save).notes.annotations = function.keep(&label);
        }
    }
}

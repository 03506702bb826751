//! Removes a copy that coalescing had to leave, by computing its source in its place.
//!
//! `next = i + 1; ...i...; i = next` cannot be coalesced, since both are live at once. `...i...; i = i + 1` needs no copy.

use super::state::State;
use crate::context::counters;
use crate::machine::Property;
use crate::mir::{Function, Inst, RegOperand, VReg};
use crate::regalloc::Editor;

counters! { "regalloc":
    ABSORBED "NumCopiesAbsorbed" "Number of copies replaced by the definition of their source",
}

/// How far before a copy the last read of an operand may be. Our own bound on the search.
const REACH: usize = 16;
/// Frequencies this close count as equal.
const ROUNDING: f64 = 1e-3;

/// Whether `reg` still has, at `copy`, the value that `def` has read.
fn lasts(editor: &Editor, reg: VReg, def: Inst, copy: Inst) -> bool {
    let function = editor.function();
    let numbering = editor.numbering();
    let wanted = editor.range(reg).value_at(numbering.of(def));
    let earlier = function.preceding(function.before(copy)).filter(|&inst| !function.instr(inst).is_debug());
    for inst in [copy].into_iter().chain(earlier).take(REACH) {
        if inst != copy && (function.instr(inst).writes(reg) || function.is(inst, Property::Call)) {
            return false;
        } else if let Some(value) = editor.range(reg).value_at(numbering.of(inst)) {
            return Some(value) == wanted;
        }
    }
    false
}

/// Whether `copy` passes all of `reg` to a virtual register, and does nothing else.
fn is_plain_copy(function: &Function, copy: Inst, reg: VReg) -> bool {
    let instr = function.instr(copy);
    let Some((to, from)) = instr.as_copy() else { return false };
    let Some(result) = to.reg.virt() else { return false };
    let size = |reg| function.machine.spill_size(function.class(reg));
    instr.operands.len() == 2 && from.sub.is_whole() && !to.reads() && (!to.sub.is_whole() || size(result) == size(reg))
}

/// Whether `def` would give the same `reg` in the place of `copy`.
fn can_move(editor: &Editor, def: Inst, copy: Inst, reg: VReg) -> bool {
    let function = editor.function();
    let instr = function.instr(def);
    let is_plain = |operand: &RegOperand| match operand.reg.virt() {
        Some(used) => {
            operand.is_use()
                && operand.tie.is_none()
                && editor.liveness(used).interval.parts.is_empty()
                && lasts(editor, used, def, copy)
        }
        None if operand.is_def() => operand.is_dead() && operand.reg.phys() == editor.backend().flags_register(),
        None => operand.reg.phys().is_none_or(|reg| function.machine.is_constant(reg)),
    };
    let is_result = |first: &RegOperand| first.reg == reg && first.sub.is_whole() && !first.is_early_clobber();
    instr.operands[0].reg().is_some_and(is_result)
        && function.is_removable(def)
        && !function
            .is_any(def, [Property::MayLoad, Property::Convergent, Property::MayRaiseFpException, Property::Meta])
        && instr.as_copy().is_none()
        && !instr.is_inline_asm()
        && instr.regs().skip(1).all(is_plain)
}

/// The definition of `reg` and its one use, if that is a copy which the definition could replace.
fn absorbable(editor: &Editor, reg: VReg) -> Option<[Inst; 2]> {
    let &[first, second] = editor.insts_of(reg) else { return None };
    let [only] = editor.range(reg).values[..] else { return None };
    let def = only.inst()?;
    let copy = if def == first { second } else { first };
    let is_no_hotter = editor.frequency_at(copy) <= editor.frequency_at(def) * (1.0 + ROUNDING);
    (is_plain_copy(editor.function(), copy, reg) && is_no_hotter && can_move(editor, def, copy, reg))
        .then_some([def, copy])
}

pub fn absorb_definitions(state: &mut State) {
    for reg in state.function().vregs.keys() {
        let Some([def, copy]) = absorbable(state, reg) else { continue };
        if state.editor.move_into_copy(def, copy) {
            state.count(ABSORBED);
        }
    }
    state.reweigh_rebuilt();
}

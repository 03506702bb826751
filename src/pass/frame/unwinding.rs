//! Call-frame information for what the prologue does not cover.

use super::apart::Apart;
use crate::mir::{Function, Inst, InstFlags};
use crate::target::{Cfi, Emitter};

/// Makes unwinding right at every call, whatever order llc gives the blocks. `prologue` stands at the prologue's end.
///
/// The prologue declares for each register the state that most calls have. Any other call is enclosed in
/// directives of its own, and labelled so that llc does not merge it with a call in another state.
pub fn describe(prologue: &mut Emitter, registers: &[Apart]) {
    let mut numbers = 0..;
    for Apart { reg, slot, calls: [saved, intact] } in
        registers.iter().filter(|_| prologue.wants_cfi).collect::<Vec<_>>()
    {
        let (in_slot, in_place) = (Cfi::Saved(*reg, prologue.function[*slot].offset), Cfi::Restored(*reg));
        let (usual, own, exceptions) =
            if saved.len() > intact.len() { (in_slot, in_place, intact) } else { (in_place, in_slot, saved) };
        if saved.len() > intact.len() {
            prologue.cfi(usual);
        }
        for &call in exceptions {
            let function = &mut *prologue.function;
            make_unique(function, call, "call", numbers.next().unwrap_or_default());
            for (place, directive) in [(function.before(call), own), (function.after(call), usual)] {
                Emitter::new(function, prologue.backend, place, InstFlags::empty()).cfi(directive);
            }
        }
    }
}

/// llc prints the flag `nomerge` but cannot read it; it also merges no instructions whose labels differ.
pub fn make_unique(function: &mut Function, inst: Inst, kind: &str, number: usize) {
    if !function.is_labelled(inst) {
        let label = format!("pre-instr-symbol <mcsymbol .L{kind}{}_{number}>", function.number);
        let others = &function[function[inst].annotations];
        let annotations = if others.is_empty() { label } else { format!("{label}, {others}") };
        function[inst].annotations = function.keep(&annotations);
    }
}

//! Takes a shadow call stack out of the proof.
//!
//! If a function pushes its return address first, pops it last on each way out, and leaves the pointer alone otherwise,
//! the pop gives what the function began with. The rest of the proof shows that the link register holds that already.

use super::finding::Doubt;
use crate::machine::Property;
use crate::mir::{Cfi, Function, Inst, Instr, InstrRef, Operand};
use crate::semantics::ShadowStack;

/// `DW_CFA_val_expression`, by which the pointer is described.
const VALUE_RULE: &str = "0x16";

fn is_alike(instr: InstrRef, pattern: &Instr) -> bool {
    let plain = |operand: &Operand| (operand.phys(), operand.imm());
    instr.opcode == pattern.opcode && instr.operands.iter().map(plain).eq(pattern.operands.iter().map(plain))
}

/// The first of `insts` that make code, if they are `patterns`.
fn matching<'p>(
    function: &Function,
    insts: impl Iterator<Item = Inst>,
    patterns: impl Iterator<Item = &'p Instr>,
) -> Option<Vec<Inst>> {
    let mut code = insts.filter(|&inst| !function.is(inst, Property::Meta));
    patterns.map(|pattern| code.next().filter(|&inst| is_alike(function.instr(inst), pattern))).collect()
}

/// A function that asks for a shadow stack, and saves its return address, must use it.
pub fn demand(after: &Function, shadow: &ShadowStack) -> Result<(), Doubt> {
    let saves_link =
        after.frame.objects.values().any(|object| object.saves.is_some_and(|save| save.reg == shadow.link));
    let moves_pointer = || after.all_insts().any(|inst| after.instr(inst).writes(shadow.pointer));
    if after.attributes.has("shadowcallstack") && saves_link && !moves_pointer() {
        return Err(Doubt::wrong("the return address never goes to the shadow stack", None, after.source));
    }
    Ok(())
}

/// `after` without that code, unless it has none.
pub fn without(after: &Function, shadow: &ShadowStack) -> Result<Option<Function>, Doubt> {
    let entry = after.entry();
    let Some(mut removed) = matching(after, after.insts(entry), shadow.push.iter()) else { return Ok(None) };
    let doubt = || Doubt::unsupported("the shadow stack is not pushed first and popped last", None, after.source);
    for block in after.blocks().filter(|&block| after.is_return_block(block)) {
        let is_unrelated = |&inst: &Inst| {
            !after.instr(inst).mentions(shadow.pointer)
                && !after.instr(inst).mentions(shadow.link)
                && !after.is(inst, Property::Call)
        };
        let before_return = after.preceding(after.before_terminators(block)).skip_while(is_unrelated);
        removed.extend(matching(after, before_return, shadow.pop.iter().rev()).ok_or_else(doubt)?);
    }
    let mut plain = after.clone();
    for inst in after.all_insts() {
        let is_rule =
            matches!(after.instr(inst).as_cfi(), Some(Cfi::Escape(text)) if after[text].starts_with(VALUE_RULE));
        if is_rule || removed.contains(&inst) {
            plain.remove(inst);
        } else if after.instr(inst).phys_defs().any(|reg| after.machine.overlap(reg, shadow.pointer)) {
            return Err(doubt());
        }
    }
    if after.predecessors(entry).is_empty() { Ok(Some(plain)) } else { Err(doubt()) }
}

//! Tells debuggers where the variables of a frame with a scalable area are.
//!
//! llc works out a variable's address when it writes the object file, from sizes that its text does not keep. So each
//! variable's expression first multiplies that address by zero, and then adds the true one.

use super::indices::bases;
use crate::mir::Function;
use crate::target::{FramePlan, Frames, dwarf};

pub fn restate_addresses(function: &mut Function, backend: &dyn Frames, plan: &FramePlan) {
    let Some(scaling) = backend.scaling() else { return };
    if plan.scalable.size == 0 {
        return;
    }
    for slot in function.frame.objects.keys() {
        let written = &function[function[slot].debug.expression];
        let Some(rest) = written.strip_prefix("!DIExpression(").and_then(|rest| rest.strip_suffix(')')) else {
            continue;
        };
        let Some(base) = bases(function, backend, plan, slot, (!plan.shape.is_dynamic).then_some(0)).pop() else {
            continue;
        };
        let number = backend.dwarf_number(base.reg);
        let mut elements = vec![format!("DW_OP_constu, 0, DW_OP_mul, DW_OP_bregx, {number}, 0, DW_OP_plus")];
        elements.extend(dwarf::debug_operations(base.offset, Some(scaling.length_register())));
        elements.extend((!rest.is_empty()).then(|| rest.to_owned()));
        function[slot].debug.expression = function.keep(&format!("!DIExpression({})", elements.join(", ")));
    }
}

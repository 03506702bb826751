//! Drops a function's locals if no instruction names any, as when all their loads and stores have been forwarded.

use crate::mir::{Function, Operand, Slot, debug_values};

/// Returns how many it has dropped.
pub fn drop_unused_locals(function: &mut Function) -> usize {
    if !function.has_only_unused_locals() {
        return 0;
    }
    let locals: Vec<Slot> = function.frame.objects.keys().filter(|&slot| !function[slot].is_fixed).collect();
    let names_one = |function: &Function, inst| {
        function.instr(inst).operands.iter().filter_map(Operand::slot).any(|slot| !function[slot].is_fixed)
    };
    for inst in function.all_inst_list() {
        if names_one(function, inst) {
            debug_values::abandon(function, inst);
        }
        if !function.is_removed(inst) && names_one(function, inst) {
            function.remove(inst);
        }
    }
    function.retain_slots(|slot| locals.binary_search(&slot).is_err());
    function.frame.local_frame_size = 0;
    locals.len()
}

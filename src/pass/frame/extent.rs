//! Bounds on the size of a frame, for the decisions that come before any object has its offset.

use crate::mir::{Function, Operand};

/// MIR gives the place of a save in 32 bits. Half of that range leaves room for padding.
pub const UNWINDING_REACH: u64 = 1 << 30;

/// An upper bound on the room that the objects take.
pub fn extent_of_objects(function: &Function) -> u64 {
    let mut extent: u64 = 0;
    for object in function.frame.objects.values() {
        let distance = if object.is_fixed { object.offset.unsigned_abs() } else { 0 };
        extent = extent.saturating_add(object.size + object.alignment + distance);
    }
    extent
}

/// The most frame indices that one instruction has. Each may need a scratch register.
pub fn most_frame_indices(function: &Function) -> usize {
    let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    code.map(|instr| instr.operands.iter().filter_map(Operand::slot).count()).max().unwrap_or(0)
}

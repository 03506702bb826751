//! Which registers are saved, and between which blocks.

use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Problem};
use crate::target::{Backend, FrameShape};
use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;

/// In the convention's order.
pub fn choose(function: &Function, backend: &dyn Backend, shape: FrameShape, callee_saved: &[PReg]) -> Vec<PReg> {
    let (machine, attributes, registers) = (function.machine, &function.attributes, backend.frame_registers());
    if attributes.has("naked") {
        return Vec::new();
    }
    let (mut written, mut masks) = (UnitSet::new(machine), Vec::new());
    for inst in function.all_insts().filter(|&inst| !function.is(inst, Property::Return)) {
        function.instr(inst).phys_defs().for_each(|reg| written.add(machine, reg));
        masks.extend(function.instr(inst).masks().filter(|mask| !masks.contains(mask)).collect::<Vec<_>>());
    }
    let saves_all = function.flags.contains(FunctionFlags::CALLS_UNWIND_INIT);
    let is_modified = |reg: PReg| {
        saves_all || written.meets(machine, reg) || masks.iter().any(|&mask| !function.mask(mask).preserves(reg))
    };
    let record = [Some(registers.frame), registers.link].map(|reg| reg.filter(|_| shape.has_frame_pointer));
    let pointers: Vec<PReg> =
        record.into_iter().flatten().chain(shape.has_base_pointer.then_some(registers.base)).collect();
    let mut saved: Vec<PReg> =
        callee_saved.iter().copied().filter(|&reg| is_modified(reg) || pointers.contains(&reg)).collect();
    saved.extend(record.into_iter().flatten().filter(|reg| !callee_saved.contains(reg)));
    // A convention may list a register and its half.
    let is_within_another =
        |&reg: &PReg| saved.iter().any(|&whole| machine.sub_registers(whole).any(|(_, part)| part == reg));
    saved.iter().copied().filter(|reg| !is_within_another(reg)).collect()
}

/// The block that takes the prologue, and those that take an epilogue.
pub fn frame_blocks(function: &Function) -> Result<(Block, Vec<Block>), Problem> {
    let goes_on = |&block: &Block| function.is_return_block(block) || function.successors(block).len() > 0;
    match function.frame.save_points[..] {
        [] => Ok((function.entry(), function.blocks().filter(|&block| function.is_return_block(block)).collect())),
        [(save, _)] => {
            Ok((save, function.frame.restore_points.iter().map(|&(block, _)| block).filter(goes_on).collect()))
        }
        _ => Err(Problem::new("a function can have one save point only").at(function.source)),
    }
}

/// The blocks from the prologue to the epilogues.
pub fn framed_blocks(function: &Function) -> Result<EntitySet<Block>, Problem> {
    let (save, restores) = frame_blocks(function)?;
    let (mut inside, mut pending, last) = (EntitySet::new(), vec![save], FxHashSet::from_iter(restores));
    while let Some(block) = pending.pop() {
        if inside.insert(block) && !last.contains(&block) {
            pending.extend(function.successors(block));
        }
    }
    Ok(inside)
}

/// The caller's values stay in their registers up to the saves and from the restores on.
pub fn keep_alive_outside(
    function: &mut Function,
    backend: &dyn Backend,
    saved: &[PReg],
    save: Block,
    restores: &[Block],
) {
    let after_restores = restores.iter().flat_map(|&block| function.successors(block));
    let (mut pending, mut outside): (Vec<Block>, _) =
        (after_restores.chain([function.entry()]).collect(), EntitySet::new());
    while let Some(block) = pending.pop() {
        if outside.insert(block) && block != save {
            pending.extend(function.successors(block));
        }
    }
    let (machine, reserved) = (function.machine, backend.reserved(function));
    for block in outside.iter() {
        saved.iter().filter(|&&reg| !reserved.meets(machine, reg)).for_each(|&reg| function[block].add_live_in(reg));
    }
}

//! Moves allocated code onto the one edge that needs its result.
//!
//! Splitting can only put a copy before a block's branch, where it runs for every successor; so can
//! the elimination of PHIs. Such copies, and the reloads and constants that they became, are *partly
//! dead*. Most pay where they leave a loop for its exit.

use super::bypass::{REACH, bypass_copies};
use crate::analysis::live_in_units;
use crate::context::{Context, counters};
use crate::machine::{Property, UnitSet};
use crate::mir::{Block, Function, Inst, InstrRef, ObjectKind, RegFlags, Slot};
use crate::pass::moving::move_down;
use crate::target::{Backend, can_split_edge, redirect};
use smallvec::SmallVec;

counters! { "regalloc":
    PARTLY_DEAD "NumPartlyDead" "Number of instructions moved to the one edge that needs them",
}

/// A new block must save this many instructions for each run of the branch, beyond its own jump.
const LEAST_GAIN: f64 = 0.2;

pub fn run(function: &mut Function, cx: &mut Context) {
    for &block in &cx.flow(function).order.reverse_postorder {
        let &[first, second] = function.edges(block) else { continue };
        if first.to == second.to || function.early_exit(block).is_some() {
            continue;
        }
        bypass_copies(function, cx.backend, block);
        let mut needs = [first.to, second.to].map(|next| live_in_units(function, next));
        for (side, to) in [first.to, second.to].into_iter().enumerate() {
            if needs[side].is_subset(&needs[1 - side]) {
                continue;
            }
            let moving = only_for(function, cx.backend, block, &needs[side], &needs[1 - side]);
            let Some(home) = home(function, cx.backend, block, to, moving.len()) else { continue };
            for inst in moving {
                move_down(function, inst, function.after_labels(home));
                cx.count(PARTLY_DEAD);
            }
            needs[side] = live_in_units(function, home);
        }
    }
}

/// The block that `count` instructions for the edge should go to, made if need be.
fn home(function: &mut Function, backend: &dyn Backend, from: Block, to: Block, count: usize) -> Option<Block> {
    if count == 0 || function[to].is_entered_abnormally() {
        return None;
    } else if function.predecessors(to).len() == 1 && to != function.entry() {
        return Some(to);
    }
    let taken = function.edge_probability(from, to).fraction();
    let pays = count as f64 * (1.0 - taken) - taken >= LEAST_GAIN && !function.attributes.optimises_for_size();
    (pays && can_split_edge(function, backend, from, to)).then(|| redirect(function, backend, &[from], to, from))
}

/// The instructions that could leave the end of `block` for an edge that has the `wanted` units live, last first.
fn only_for(
    function: &Function,
    backend: &dyn Backend,
    block: Block,
    wanted: &UnitSet,
    elsewhere: &UnitSet,
) -> SmallVec<[Inst; 4]> {
    let machine = function.machine;
    let mut moving = SmallVec::new();
    let mut wanted = wanted.clone();
    let mut read = elsewhere.clone();
    let mut written = UnitSet::new(machine);
    let mut stored = SmallVec::<[Slot; 4]>::new();
    for inst in function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()).take(REACH) {
        let instr = function.instr(inst);
        if function.is(inst, Property::Call) || instr.masks().next().is_some() {
            break;
        }
        let is_free = || {
            instr.regs().all(|operand| {
                let Some(reg) = operand.reg.phys() else { return true };
                if operand.is_use() {
                    !written.meets(machine, reg)
                } else if operand.is_dead() {
                    !wanted.meets(machine, reg)
                } else {
                    !read.meets(machine, reg) && !written.meets(machine, reg)
                }
            })
        };
        let result = instr.operands.first().and_then(|first| first.reg()).filter(|first| first.is_def());
        if result.and_then(|result| result.reg.phys()).is_some_and(|result| wanted.meets(machine, result))
            && is_free()
            && is_movable(function, backend, inst, &stored)
        {
            moving.push(inst);
            for reg in instr.phys_defs() {
                wanted.subtract(machine, reg);
            }
            for reg in instr.phys_reads() {
                wanted.add(machine, reg);
            }
        } else {
            for reg in instr.phys_defs().filter(|&reg| !machine.is_constant(reg)) {
                written.add(machine, reg);
            }
            for reg in instr.phys_reads() {
                read.add(machine, reg);
            }
            if function.is(inst, Property::MayStore) {
                stored.extend(slots(instr));
            }
        }
    }
    moving
}

fn slots(instr: InstrRef) -> impl Iterator<Item = Slot> {
    instr.operands.iter().filter_map(|operand| operand.slot())
}

fn is_movable(function: &Function, backend: &dyn Backend, inst: Inst, stored: &[Slot]) -> bool {
    let is_safe_reload = || {
        backend.slot_access(function.instr(inst)).is_some_and(|access| {
            !access.is_store && function[access.slot].kind == ObjectKind::Spill && !stored.contains(&access.slot)
        })
    };
    let is_renamable = function.instr(inst).reg_at(0).flags.contains(RegFlags::RENAMABLE);
    is_renamable
        && function.is_removable(inst)
        && !function.is(inst, Property::Convergent)
        && (!function.is(inst, Property::MayLoad) || function.is_invariant_load(inst) || is_safe_reload())
}

//! Several save points: each cold part of a function sets the frame up for itself, and takes it down again.
//!
//! The parts are subtrees of the dominator tree. All use one layout, but nothing in the frame outlasts a part.

use crate::analysis::{Flow, reached_from, side_table};
use crate::machine::UnitSet;
use crate::mir::{Block, Function, ObjectKind, Operand, Problem, Slot};
use crate::target::Backend;
use cranelift_entity::{EntitySet, SecondaryMap};

/// What each frame counts for its size, in runs of the entry block. A judgement, as for a noreturn block's.
const PRICE_OF_A_FRAME: f64 = 0.06;
/// Each takes a walk over the blocks, and so does each of its slots. Our own bounds.
const MOST_FRAMES: usize = 12;
const MOST_SLOTS: usize = 32;

/// The cheapest blocks that dominate all of `needy` between them, if they are several and cost less than `limit`.
pub fn cheapest(
    function: &Function,
    flow: &Flow,
    needy: &[Block],
    limit: f64,
    can_save: impl Fn(Block) -> bool,
) -> Option<Vec<Block>> {
    let mut below: SecondaryMap<Block, f64> = side_table(function.block_count());
    for &block in needy {
        below[block] = f64::INFINITY;
    }
    let mut chosen = EntitySet::new();
    for &block in flow.order.reverse_postorder.iter().rev() {
        let Some(parent) = flow.dominators.parent(block) else { continue };
        let own = flow.frequency[block] + PRICE_OF_A_FRAME;
        if own <= below[block] && can_save(block) {
            chosen.insert(block);
            below[block] = own;
        }
        below[parent] += below[block];
    }
    if below[function.entry()] - PRICE_OF_A_FRAME >= limit {
        return None;
    }
    let mut saves = Vec::new();
    let mut pending = vec![function.entry()];
    while let Some(block) = pending.pop() {
        if chosen.contains(block) {
            saves.push(block);
        } else if below[block] > 0.0 {
            pending.extend(flow.dominators.children(block));
        }
    }
    saves.sort_unstable();
    (2..=MOST_FRAMES).contains(&saves.len()).then_some(saves)
}

/// Whether some path from `save` may read `slot` before it has stored all of it.
fn is_live_into(function: &Function, backend: &dyn Backend, flow: &Flow, save: Block, slot: Slot) -> bool {
    let mut seen = EntitySet::new();
    let mut pending = vec![save];
    while let Some(block) = pending.pop() {
        if !flow.dominators.dominates(save, block) || !seen.insert(block) {
            continue;
        }
        let mut code = function.insts(block).map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
        match code.find(|instr| instr.operands.iter().filter_map(Operand::slot).any(|named| named == slot)) {
            Some(first)
                if backend
                    .slot_access(first)
                    .is_some_and(|access| access.is_store && access.bytes >= function[slot].size) => {}
            Some(_) => return true,
            None => pending.extend(function.successors(block)),
        }
    }
    false
}

/// Whether the frame has a part that is made once, or is found from outside.
fn needs_one_frame(function: &Function) -> bool {
    let frame = &function.frame;
    frame.has_va_start
        || frame.stack_protector.is_some()
        || frame.is_frame_address_taken
        || frame.fixed_slots.iter().any(|&slot| function[slot].offset < 0)
        || function.attributes.get("sign-return-address").is_some_and(|scope| scope != "none")
        || function.attributes.has("ptrauth-returns")
        || function.blocks().any(|block| function[block].is_entered_abnormally())
}

/// Whether no value passes from one part to another in the frame or in a callee-saved register.
pub fn are_independent(
    function: &Function,
    backend: &dyn Backend,
    flow: &Flow,
    saves: &[Block],
) -> Result<bool, Problem> {
    let slots: Vec<Slot> = function.frame.objects.keys().filter(|&slot| !function[slot].is_fixed).collect();
    let is_plain_spill = |&slot: &Slot| function[slot].kind == ObjectKind::Spill && function[slot].stack_id.is_none();
    let leads_to_another = |&save: &Block| {
        let reached = reached_from(function, [save]);
        saves.iter().any(|&other| other != save && reached.contains(other))
    };
    if needs_one_frame(function) {
        return Ok(false);
    } else if !saves.iter().any(leads_to_another) {
        return Ok(true);
    } else if slots.len() > MOST_SLOTS || !slots.iter().all(is_plain_spill) {
        return Ok(false);
    }
    let callee_saved = UnitSet::of(function.machine, backend.callee_saved(function)?);
    let takes_over = |&save: &Block| {
        function[save].live_ins.iter().any(|live| callee_saved.meets(function.machine, live.reg))
            || slots.iter().any(|&slot| is_live_into(function, backend, flow, save, slot))
    };
    Ok(!saves.iter().any(takes_over))
}

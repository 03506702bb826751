//! Merges the spill slots of allocated code that never hold a value at the same time.
//!
//! `greedy` shares its own slots as it spills, so this pass is for code that something else has allocated. A slot is
//! live from a store of all of it to the last other mention. Larger slots choose first, so that no slot grows.

use crate::context::{Context, counters};
use crate::mir::{Block, Function, FunctionFlags, Inst, ObjectKind, Operand, Problem, Slot};
use crate::regalloc::NO_SLOT_SHARING;
use crate::target::Backend;
use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;
use std::cmp::Reverse;

counters! { "stack-slot-coloring":
    ELIMINATED "NumEliminated" "Number of stack slots eliminated due to coloring",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    // After a second return from setjmp, a value may be read that seemed dead. A finished frame has its offsets.
    let is_framed = function.frame.is_callee_saved_info_valid && function.frame.max_call_frame_size.is_some();
    if cx.settings.flag(&NO_SLOT_SHARING) || function.flags.contains(FunctionFlags::RETURNS_TWICE) || is_framed {
        return Ok(());
    }
    let conflicts = Liveness::new(function, cx.backend).conflicts();
    let hosts = colour(function, &conflicts);
    for (slot, host) in hosts.iter().filter_map(|(slot, host)| Some((slot, (*host)?))) {
        function[host].alignment = function[host].alignment.max(function[slot].alignment);
        cx.count(ELIMINATED);
    }
    function.rename_slots(|slot| hosts[slot].unwrap_or(slot));
    function.retain_slots(|slot| hosts[slot].is_none());
    Ok(())
}

/// For each slot that goes, the slot that takes its place.
fn colour(function: &Function, conflicts: &[FixedBitSet]) -> SecondaryMap<Slot, Option<Slot>> {
    let named = function.named_slots();
    let is_spill_slot = |&slot: &Slot| {
        let object = &function[slot];
        object.kind == ObjectKind::Spill && !object.is_fixed && object.saves.is_none() && named.contains(slot)
    };
    let mut slots: Vec<Slot> = function.frame.objects.keys().filter(is_spill_slot).collect();
    slots.sort_by_key(|&slot| Reverse(function[slot].size));
    let mut hosts = SecondaryMap::new();
    let mut colours: Vec<(Slot, FixedBitSet)> = Vec::new();
    for slot in slots {
        let fits = |(host, barred): &&mut (Slot, FixedBitSet)| {
            function[*host].stack_id == function[slot].stack_id && !barred.contains(slot.index())
        };
        match colours.iter_mut().find(fits) {
            Some((host, barred)) => {
                barred.union_with(&conflicts[slot.index()]);
                hosts[slot] = Some(*host);
            }
            None => colours.push((slot, conflicts[slot.index()].clone())),
        }
    }
    hosts
}

struct Liveness<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    live_in: SecondaryMap<Block, FixedBitSet>,
}

impl<'a> Liveness<'a> {
    fn new(function: &'a Function, backend: &'a dyn Backend) -> Self {
        let none = FixedBitSet::with_capacity(function.frame.objects.len());
        let mut liveness = Liveness { function, backend, live_in: SecondaryMap::with_default(none) };
        let mut pending = function.block_list();
        while let Some(block) = pending.pop() {
            let live = liveness.walk(block, |_, _| {});
            if live != liveness.live_in[block] {
                liveness.live_in[block] = live;
                pending.extend(function.predecessors(block));
            }
        }
        liveness
    }

    /// The slot that `inst` overwrites whole.
    fn overwritten(&self, inst: Inst) -> Option<Slot> {
        let access = self.backend.slot_access(self.function.instr(inst))?;
        (access.is_store && access.bytes >= self.function[access.slot].size).then_some(access.slot)
    }

    /// Goes back through `block`, and shows `visit` each slot that is named with those that are live there. Returns those
    /// that are live on entry.
    fn walk(&self, block: Block, mut visit: impl FnMut(Slot, &FixedBitSet)) -> FixedBitSet {
        let function = self.function;
        let mut live = FixedBitSet::with_capacity(function.frame.objects.len());
        let mut live_throughout = live.clone();
        for next in function.successors(block) {
            live.union_with(&self.live_in[next]);
            if function[next].is_entered_abnormally() {
                live_throughout.union_with(&self.live_in[next]);
            }
        }
        for inst in function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()) {
            for slot in function.instr(inst).operands.iter().filter_map(Operand::slot) {
                live.insert(slot.index());
                visit(slot, &live);
            }
            if let Some(slot) = self.overwritten(inst).filter(|slot| !live_throughout.contains(slot.index())) {
                live.remove(slot.index());
            }
        }
        live
    }

    /// For each slot, those that it cannot share a place with.
    fn conflicts(&self) -> Vec<FixedBitSet> {
        let count = self.function.frame.objects.len();
        let mut conflicts = vec![FixedBitSet::with_capacity(count); count];
        for block in self.function.blocks() {
            self.walk(block, |slot, live| conflicts[slot.index()].union_with(live));
        }
        for slot in 0..count {
            for other in conflicts[slot].clone().ones() {
                conflicts[other].insert(slot);
            }
        }
        conflicts
    }
}

//! Settles the stores of spilled values once allocation is done. A value needs storing only once on any path, so stores
//! that another dominates go, and the rest move up the dominator tree wherever one colder store can stand for them.

use crate::analysis::{Point, Side};
use crate::context::counters;
use crate::mir::{Block, Inst, Place, RegOperand, Slot, VReg};
use crate::regalloc::editor::{Edit, Editor};
use crate::regalloc::original::Original;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

counters! { "regalloc":
    REMOVED "NumSpillsRemoved" "Number of spills removed",
    HOISTED "NumSpillsHoisted" "Number of spills placed in a colder block",
}

/// One store in place of several is worth a little more frequency. The figure is LLVM's.
const MERGE_MARGIN: f64 = 0.9;
/// Frequencies this close count as equal.
const ROUNDING: f64 = 1e-6;

/// A point at which the slot holds a value, and the store that puts it there if it may be removed.
#[derive(Clone, Copy)]
struct Stored {
    block: Block,
    point: Point,
    store: Option<Inst>,
}

#[derive(Clone, Copy)]
enum Store {
    Existing(Inst),
    New(Place, VReg),
}

/// The best stores for the blocks that `root` dominates.
struct Subtree {
    root: Block,
    frequency: f64,
    stores: Vec<Store>,
}

pub fn hoist_stores(editor: &mut Editor) {
    for reg in editor.function().vregs.keys() {
        if editor.original_of(reg) != reg {
            continue;
        }
        let Some(original) = editor.original(reg) else { continue };
        let Some(slot) = original.spills.slot else { continue };
        if original.spills.keeps_stores {
            continue;
        }
        let mut sources = Vec::new();
        editor.edit(|edit| {
            for (value, stored) in stores_by_value(edit, reg) {
                for store in settle(edit, reg, slot, value, stored) {
                    sources.extend(edit.function().instr(store).uses().filter_map(|operand| operand.reg.virt()));
                    edit.remove(store);
                    edit.count(REMOVED);
                }
            }
        });
        sources.sort_unstable();
        sources.dedup();
        editor.delete_dead_defs(sources);
    }
}

fn stores_by_value(editor: &Editor, reg: VReg) -> BTreeMap<u32, Vec<Stored>> {
    let mut by_value = BTreeMap::<u32, Vec<Stored>>::new();
    let Some(original) = editor.original(reg) else { return by_value };
    let mut add = |point: Point, store: Option<Inst>| {
        if let Some(value) = original.values.value_at(point) {
            by_value.entry(value).or_default().push(Stored { block: editor.numbering().block_at(point), point, store });
        }
    };
    for &store in &original.spills.stores {
        if !editor.function().is_removed(store) {
            add(editor.numbering().of(store).register(), Some(store));
        }
    }
    for &point in &original.spills.stored_at {
        add(point, None);
    }
    by_value
}

/// Inserts the hoisted stores of one value, and returns the stores that are no longer needed.
fn settle(edit: &mut Edit, reg: VReg, slot: Slot, value: u32, mut stored: Vec<Stored>) -> Vec<Inst> {
    let dominators = &edit.flow().dominators;
    stored.retain(|each| dominators.contains(each.block));
    stored.sort_by_key(|each| (dominators.rank(each.block), each.point));
    let mut needless: Vec<Inst> = stored.iter().filter_map(|each| each.store).collect();
    stored.dedup_by(|later, earlier| dominators.dominates(earlier.block, later.block));
    let Some(original) = edit.original(reg) else { return Vec::new() };
    let mut kept = FxHashSet::default();
    for choice in cheapest_stores(edit, original, value, &stored) {
        match choice {
            Store::Existing(store) => _ = kept.insert(store),
            Store::New(place, source) => {
                let function = edit.function();
                let store =
                    edit.backend().slot_transfer(function, RegOperand::read(source), function.class(source), slot);
                edit.insert(place, store.expect("a sibling of a spilled register can be stored"), Side::Previous);
                edit.count(HOISTED);
            }
        }
    }
    needless.retain(|store| !kept.contains(store));
    needless
}

/// Works up the dominator tree to the value's definition, keeping at each block the cheaper of one store there and the
/// best stores below.
fn cheapest_stores(editor: &Editor, original: &Original, value: u32, stored: &[Stored]) -> Vec<Store> {
    let dominators = &editor.flow().dominators;
    let frequency = &editor.flow().frequency;
    let defining = editor.numbering().block_at(original.values.values[value as usize].at);
    let mut subtrees = BTreeMap::<u32, Subtree>::new();
    for &Stored { block, store, .. } in stored {
        if let Some(store) = store {
            let leaf = Subtree { root: block, frequency: frequency[block], stores: vec![Store::Existing(store)] };
            subtrees.insert(dominators.rank(block), leaf);
        }
    }
    let mut chosen = Vec::new();
    while let Some((_, mut subtree)) = subtrees.pop_last() {
        let root = subtree.root;
        let margin = if subtree.stores.len() > 1 { MERGE_MARGIN } else { 1.0 };
        if frequency[root] * margin < subtree.frequency * (1.0 - ROUNDING)
            && let Some(store) = store_in(editor, original, value, root)
        {
            subtree = Subtree { root, frequency: frequency[root], stores: vec![store] };
        }
        match dominators.parent(root) {
            Some(parent) if root != defining && dominators.dominates(defining, root) => {
                let empty = Subtree { root: parent, frequency: 0.0, stores: Vec::new() };
                let above = subtrees.entry(dominators.rank(parent)).or_insert(empty);
                above.frequency += subtree.frequency;
                above.stores.append(&mut subtree.stores);
            }
            _ => chosen.append(&mut subtree.stores),
        }
    }
    chosen
}

/// A store of `value` in `block`, right after its definition or else at the end, from a sibling that has a register.
fn store_in(editor: &Editor, original: &Original, value: u32, block: Block) -> Option<Store> {
    let function = editor.function();
    let numbering = editor.numbering();
    let last =
        function.early_exit(block).map_or_else(|| function.before_terminators(block), |exit| function.before(exit));
    let is_in_time = |&def: &Inst| {
        !function.is_removed(def) && function.block_of(def) == block && numbering.of(def) < numbering.at(function, last)
    };
    let after_def = original.values.values[value as usize].inst().filter(is_in_time).map(|def| function.after(def));
    for place in after_def.into_iter().chain([last]) {
        let point = numbering.at(function, place);
        let holds_all = |sibling: VReg| {
            let lanes = function.machine.class_lanes(function.class(sibling));
            editor.assigned(sibling).is_some() && editor.liveness(sibling).interval.live_lanes(point).covers(lanes)
        };
        if original.values.value_at(point) == Some(value)
            && let Some(&source) = original.siblings.iter().find(|&&sibling| holds_all(sibling))
        {
            return Some(Store::New(place, source));
        }
    }
    None
}

//! Settles the stores of spilled values once allocation is done. A value needs storing only once on
//! any path, so stores that another dominates go, and the rest move up the dominator tree wherever
//! one colder store can stand for them.

use super::state::State;
use super::{SPILLS_HOISTED, SPILLS_REMOVED, edit};
use crate::analysis::{Point, Side};
use crate::machine::Lanes;
use crate::mir::{Block, Inst, Place, RegOperand, Slot, VReg};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// One store in place of several is worth a little more frequency.
const MERGE_MARGIN: f64 = 0.9;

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

pub fn place_spills(state: &mut State) {
    for original in state.function.vregs.keys() {
        let Some(family) = state.families[original].as_deref() else { continue };
        let Some(slot) = family.slot.filter(|_| !family.keeps_stores) else { continue };
        let mut by_value = BTreeMap::<u32, Vec<Stored>>::new();
        let stores = family.stores.iter().filter(|&&store| !state.function.is_removed(store));
        for (point, store) in stores
            .map(|&store| (state.numbering.of(store).register(), Some(store)))
            .chain(family.stored_at.iter().map(|&point| (point, None)))
        {
            let stored = Stored { block: state.numbering.block_at(point), point, store };
            family.values.value_at(point).into_iter().for_each(|value| by_value.entry(value).or_default().push(stored));
        }
        let mut sources = Vec::new();
        for (value, stored) in by_value {
            for store in settle(state, original, slot, value, stored) {
                sources.extend(state.function.instr(store).uses().filter_map(|operand| operand.reg.virt()));
                state.function.remove(store);
                state.cx.count(SPILLS_REMOVED);
            }
        }
        sources.sort_unstable();
        sources.dedup();
        edit::refresh_and_prune(state, sources);
        if state.numbering.is_crowded() {
            state.spread_points();
        }
    }
}

/// Inserts the hoisted stores of one value, and returns the stores that are no longer needed.
fn settle(state: &mut State, original: VReg, slot: Slot, value: u32, mut stored: Vec<Stored>) -> Vec<Inst> {
    let dominators = &state.flow.dominators;
    stored.retain(|each| dominators.contains(each.block));
    stored.sort_by_key(|each| (dominators.rank(each.block), each.point));
    let mut needless: Vec<Inst> = stored.iter().filter_map(|each| each.store).collect();
    stored.dedup_by(|later, earlier| dominators.dominates(earlier.block, later.block));
    let mut kept = FxHashSet::default();
    for choice in cheapest_stores(state, original, value, &stored) {
        match choice {
            Store::Existing(store) => _ = kept.insert(store),
            Store::New(place, source) => {
                let store = state.cx.backend.slot_transfer(
                    state.function,
                    RegOperand::read(source),
                    state.function.class(source),
                    slot,
                );
                edit::insert(state, place, store.expect("a piece of a spilled family can be stored"), Side::Previous);
                state.refresh(source);
                state.cx.count(SPILLS_HOISTED);
            }
        }
    }
    needless.retain(|store| !kept.contains(store));
    needless
}

/// Works up the dominator tree to the value's definition, keeping at each block the cheaper of one
/// store there and the best stores below.
fn cheapest_stores(state: &State, original: VReg, value: u32, stored: &[Stored]) -> Vec<Store> {
    let (dominators, frequency) = (&state.flow.dominators, &state.flow.frequency);
    let Some(family) = state.family(original) else { return Vec::new() };
    let home = state.numbering.block_at(family.values.values[value as usize].at);
    let existing = |each: &Stored| {
        Some((dominators.rank(each.block), (each.block, frequency[each.block], vec![Store::Existing(each.store?)])))
    };
    let mut subtrees: BTreeMap<u32, (Block, f64, Vec<Store>)> = stored.iter().filter_map(existing).collect();
    let mut chosen = Vec::new();
    while let Some((_, (block, mut cost, mut stores))) = subtrees.pop_last() {
        let margin = if stores.len() > 1 { MERGE_MARGIN } else { 1.0 };
        if frequency[block] * margin < cost * (1.0 - 1e-6)
            && let Some(store) = store_in(state, original, value, block)
        {
            (cost, stores) = (frequency[block], vec![store]);
        }
        match dominators.parent(block).filter(|_| block != home && dominators.dominates(home, block)) {
            Some(parent) => {
                let (_, sum, all) = subtrees.entry(dominators.rank(parent)).or_insert((parent, 0.0, Vec::new()));
                *sum += cost;
                all.append(&mut stores);
            }
            None => chosen.append(&mut stores),
        }
    }
    chosen
}

/// A place in `block` at which some piece holds all of `value` in a register.
fn store_in(state: &State, original: VReg, value: u32, block: Block) -> Option<Store> {
    let (function, family) = (&*state.function, state.family(original)?);
    let last =
        function.early_exit(block).map_or_else(|| function.before_terminators(block), |exit| function.before(exit));
    let def = family.values.values[value as usize]
        .inst()
        .filter(|&def| !function.is_removed(def) && function.block_of(def) == block);
    let after_def =
        def.filter(|&def| state.numbering.of(def) < state.numbering.at(function, last)).map(|def| function.after(def));
    after_def.into_iter().chain([last]).find_map(|place| {
        let point = state.numbering.at(function, place);
        let holds_all = |&piece: &VReg| {
            let (range, lanes): (_, Lanes) =
                (&state.ranges[piece], function.machine.class_lanes(function.class(piece)));
            range.assigned.is_some() && range.interval.live_lanes(point).covers(lanes)
        };
        let source =
            family.pieces.iter().copied().find(holds_all).filter(|_| family.values.value_at(point) == Some(value))?;
        Some(Store::New(place, source))
    })
}

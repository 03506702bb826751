//! Records the allocator's decisions for whoever listens. Nothing here changes one.

use super::TOPIC;
use super::state::{Interferers, Stage, State};
use crate::machine::{PReg, Property};
use crate::mir::{Inst, VReg};
use crate::pass::decisions::{Allocation, Decision, Obstacle, RangeEvent, Step};
use std::collections::BTreeSet;

/// Only the first so many ranges in the way are looked at, however long the range is: several times what may be evicted.
const MOST_HOLDERS: usize = 32;

/// Records a step of `reg`; `step` runs only if someone listens.
#[inline]
pub fn step(state: &mut State, reg: VReg, step: impl FnOnce(&State) -> Step) {
    if state.cx.is_heard(TOPIC) {
        add(state, reg, step(state));
    }
}

#[cold]
fn add(state: &mut State, reg: VReg, step: Step) {
    let (original, class, weight) = (state.original(reg), state.function.class(reg), state.ranges[reg].weight);
    let present = state.occurrences[reg].iter().filter(|&&inst| !state.function.is_removed(inst));
    let runs = present.map(|&inst| state.frequency_at(inst)).sum();
    let (event, machine) = (RangeEvent { reg, original, class, weight, runs, step }, state.function.machine);
    state.cx.trace(TOPIC, |_| event.trace_line(machine));
    state.cx.record(|| Decision::Range(event));
}

/// Records why `reg` takes none of its registers. Call it before the remedy edits the range.
#[inline]
pub fn blocked(state: &mut State, reg: VReg) {
    step(state, reg, |state| {
        let order = state.registers.order(state.function.class(reg));
        Step::Blocked(order.iter().map(|&candidate| (candidate, obstacle(state, reg, candidate))).collect())
    });
}

fn obstacle(state: &State, reg: VReg, candidate: PReg) -> Obstacle {
    if state.matrix.is_clobbered(state.ranges[reg].crossed, candidate) {
        return Obstacle::Call(first_clobber(state, reg, candidate));
    } else if state.is_blocked(reg, candidate) {
        return Obstacle::Named;
    }
    let mut holders = Interferers::new();
    state.interferers(reg, candidate, MOST_HOLDERS, |other| {
        holders.push(other);
        true
    });
    let weight = |other: VReg| state.ranges[other].weight;
    match holders.iter().copied().max_by(|&a, &b| weight(a).total_cmp(&weight(b))) {
        Some(by) => Obstacle::Held { by, weight: weight(by) },
        None if state.is_first_use(candidate) => Obstacle::FirstUse,
        None => Obstacle::None,
    }
}

fn first_clobber(state: &State, reg: VReg, candidate: PReg) -> Option<Inst> {
    let mut segments = state.ranges[reg].interval.whole.segments.iter();
    let call = segments.find_map(|segment| {
        state.matrix.clobbers(candidate, segment.start..segment.end).filter_map(|calls| calls.first().copied()).min()
    })?;
    state.numbering.place_at(state.function, call.base()).before
}

/// Records where everything ended up. Call it just before the rewrite.
pub fn outcome(state: &mut State) {
    if !state.cx.is_recording() {
        return;
    }
    let (function, regs) = (&*state.function, || state.function.vregs.keys());
    let timelines: rustc_hash::FxHashMap<_, _> = state.slots.iter().map(|(slot, timeline)| (*slot, timeline)).collect();
    let access = |inst: Inst| {
        let (slot, timeline) =
            function.instr(inst).operands.iter().find_map(|operand| timelines.get_key_value(&operand.slot()?))?;
        // Families that share a slot are never live together. One may end where the next is defined.
        let point = state.numbering.of(inst);
        let mut tenancies = timeline.during(point..point.dead());
        let own = if function.is(inst, Property::MayStore) { tenancies.last() } else { tenancies.next() };
        Some((inst, *slot, own?.tenant))
    };
    let is_settled = |&reg: &VReg| state.ranges[reg].assigned.is_some() || state.ranges[reg].stage == Stage::Spilled;
    let classes: BTreeSet<_> = regs().filter(is_settled).map(|reg| function.class(reg)).collect();
    let allocation = Allocation {
        function: function.clone(),
        orders: classes.into_iter().map(|class| (class, state.registers.order(class).to_vec())).collect(),
        by_lane: state.cx.backend.tracks_lanes(state.cx.settings),
        assigned: regs().filter_map(|reg| Some((reg, state.ranges[reg].assigned?))).collect(),
        pieces: regs().filter_map(|reg| Some((reg, state.ranges[reg].original?))).collect(),
        accesses: function.all_insts().filter(|&inst| !function.instr(inst).is_debug()).filter_map(access).collect(),
    };
    state.cx.record(|| Decision::Allocated(allocation.into()));
}

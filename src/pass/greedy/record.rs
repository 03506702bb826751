//! Records the allocator's decisions for whoever listens. Nothing here changes one.

use super::saves;
use super::state::State;
use crate::context::decisions::{Allocation, Decision, Obstacle, RangeEvent, Step};
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use crate::regalloc::{Editor, Interferers, TOPIC};
use std::collections::BTreeSet;

/// Only the first so many ranges in the way are looked at, however long the range is: several times what may be evicted.
const MOST_HOLDERS: usize = 32;

/// Records a step of `reg`; `step` runs only if someone listens.
#[inline]
pub fn step(state: &mut State, reg: VReg, step: impl FnOnce(&State) -> Step) {
    if state.cx.is_heard(TOPIC) {
        add(state, event(state, reg, step(state)));
    }
}

/// Runs `edit`, and records its step with the weight that `reg` had before it.
pub fn remedy(state: &mut State, reg: VReg, edit: impl FnOnce(&mut State) -> Step) {
    let earlier = state.cx.is_heard(TOPIC).then(|| event(state, reg, Step::Blocked(Vec::new())));
    let step = edit(state);
    if let Some(earlier) = earlier {
        add(state, RangeEvent { step, ..earlier });
    }
}

#[cold]
fn event(state: &State, reg: VReg, step: Step) -> RangeEvent {
    RangeEvent {
        reg,
        original: state.original_of(reg),
        class: state.function().class(reg),
        weight: state.standing[reg].weight,
        runs: state.insts_of(reg).iter().map(|&inst| state.frequency_at(inst)).sum(),
        step,
    }
}

#[cold]
fn add(state: &mut State, event: RangeEvent) {
    let machine = state.function().machine;
    state.editor.cx.trace(TOPIC, |_| event.trace_line(machine));
    state.editor.cx.record(|| Decision::Range(event));
}

/// Records why `reg` takes none of its registers. Call it before the remedy edits the range.
#[inline]
pub fn blocked(state: &mut State, reg: VReg) {
    step(state, reg, |state| {
        Step::Blocked(state.order(reg).iter().map(|&candidate| (candidate, obstacle(state, reg, candidate))).collect())
    });
}

fn obstacle(state: &State, reg: VReg, candidate: PReg) -> Obstacle {
    let probe = state.probe(reg);
    if probe.is_clobbered(candidate) {
        return Obstacle::Call(first_clobber(state, reg, candidate));
    } else if probe.is_blocked(candidate) {
        return Obstacle::Named;
    }
    let mut holders = Interferers::new();
    probe.interferers(candidate, MOST_HOLDERS, |other| {
        holders.push(other);
        true
    });
    let weight = |other: VReg| state.standing[other].weight;
    match holders.iter().copied().max_by(|&a, &b| weight(a).total_cmp(&weight(b))) {
        Some(by) => Obstacle::Held { by, weight: weight(by) },
        None if saves::is_first_use(state, candidate) => Obstacle::FirstUse,
        None => Obstacle::None,
    }
}

fn first_clobber(editor: &Editor, reg: VReg, candidate: PReg) -> Option<Inst> {
    for segment in &editor.range(reg).segments {
        let calls_by_mask = editor.matrix().clobbers(candidate, segment.start..segment.end);
        if let Some(call) = calls_by_mask.filter_map(|calls| calls.first()).min() {
            return editor.numbering().place_at(editor.function(), call.base()).before;
        }
    }
    None
}

/// Records where everything ended up. Call it just before the rewrite.
pub fn outcome(editor: &mut Editor) {
    if editor.cx.is_recording() {
        let allocation = allocation(editor);
        editor.cx.record(|| Decision::Allocated(allocation.into()));
    }
}

fn allocation(editor: &Editor) -> Allocation {
    let function = editor.function();
    let regs = || function.vregs.keys();
    let settled = regs().filter(|&reg| editor.assigned(reg).is_some() || editor.is_spilled(reg));
    let classes: BTreeSet<_> = settled.map(|reg| function.class(reg)).collect();
    let code = function.all_insts().filter(|&inst| !function.instr(inst).is_debug());
    let access = |inst: Inst| editor.spill_accessed_by(inst).map(|(slot, original)| (inst, slot, original));
    Allocation {
        function: function.clone(),
        orders: classes.into_iter().map(|class| (class, editor.registers().order(class).to_vec())).collect(),
        by_lane: editor.backend().tracks_lanes(editor.cx.settings),
        assigned: regs().filter_map(|reg| Some((reg, editor.assigned(reg)?))).collect(),
        pieces: regs().map(|reg| (reg, editor.original_of(reg))).filter(|(reg, original)| reg != original).collect(),
        accesses: code.filter_map(access).collect(),
    }
}

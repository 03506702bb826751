//! Once everything has its place, gives the registers that a loop leaves idle to its constants and
//! reloads, which then run once before the loop.

use super::state::State;
use super::{INVARIANTS_HOISTED, edit};
use crate::analysis::{Cycle, Interval, Segment, Side};
use crate::machine::{Class, PReg};
use crate::mir::{Block, Inst, InstrRef, ObjectKind, Place, RegOperand, Slot, VReg};
use rustc_hash::{FxHashMap, FxHashSet};

/// The loop must be expected to run the instruction this many times as often as it is entered.
const LEAST_GAIN: f64 = 2.0;

/// Nothing is hoisted out of a loop of more levels than this, so that no block is looked at more often.
const MOST_LEVELS: u32 = 16;

struct Loop {
    /// Where code goes that is to run before it.
    entrance: Place,
    /// From the entrance through all its blocks.
    extent: Interval,
    written_slots: FxHashSet<Slot>,
    /// The classes that have no idle register left.
    exhausted: Vec<Class>,
    hoisted: Vec<(Inst, VReg)>,
}

pub fn hoist(state: &mut State) {
    let mut candidates: Vec<(Inst, VReg)> =
        state.function.vregs.keys().filter_map(|reg| Some((invariant_def(state, reg)?, reg))).collect();
    candidates.sort_by(|&(a, _), &(b, _)| state.frequency_at(b).total_cmp(&state.frequency_at(a)));
    let (mut loops, mut members) =
        (FxHashMap::<Cycle, Option<Loop>>::default(), FxHashMap::<Cycle, Vec<Block>>::default());
    for block in state.function.blocks().take_while(|_| !candidates.is_empty()) {
        shallow_loops(state, block).for_each(|cycle| members.entry(cycle).or_default().push(block));
    }
    for (def, reg) in candidates {
        if state.numbering.is_crowded() {
            state.spread_points();
            loops.clear();
        }
        let nest: Vec<Cycle> = shallow_loops(state, state.function.block_of(def)).collect();
        for cycle in nest.into_iter().rev() {
            let found = loops.entry(cycle).or_insert_with(|| Loop::new(state, cycle, &members[&cycle]));
            if found.as_mut().is_some_and(|found| found.take(state, def, reg)) {
                state.cx.count(INVARIANTS_HOISTED);
                break;
            }
        }
    }
}

/// The loops around `block` out of which code may move, from the innermost.
fn shallow_loops<'s>(state: &'s State, block: Block) -> impl Iterator<Item = Cycle> + use<'s> {
    let cycles = &state.flow.cycles;
    cycles.around(block).take_while(|&cycle| cycles.height(cycle) <= MOST_LEVELS)
}

/// The constant or reload in a cycle that alone defines `reg`, unless a copy of it would come to be needed.
fn invariant_def(state: &State, reg: VReg) -> Option<Inst> {
    let (function, range) = (&*state.function, &state.ranges[reg]);
    let [only] = range.interval.whole.values[..] else { return None };
    let def = only.inst().filter(|&def| {
        range.assigned.is_some() && range.is_local && state.flow.cycles.of(function.block_of(def)).is_some()
    })?;
    let is_reload = || reloaded_slot(state, def).is_some_and(|slot| function[slot].kind == ObjectKind::Spill);
    let only_reads =
        |&user: &Inst| user == def || function.instr(user).as_copy().is_none() && !function.instr(user).is_inline_asm();
    let is_invariant = (state.cx.backend.is_rematerializable(function, def) || is_reload())
        && function.instr(def).operands[0].virt() == Some(reg);
    (is_invariant
        && function.instr(def).opcode != crate::machine::Opcode::IMPLICIT_DEF
        && state.occurrences[reg].iter().all(only_reads))
    .then_some(def)
}

fn reloaded_slot(state: &State, inst: Inst) -> Option<Slot> {
    state.cx.backend.slot_access(state.function.instr(inst)).filter(|access| !access.is_store).map(|access| access.slot)
}

fn compute_the_same(state: &State, a: InstrRef, b: InstrRef) -> bool {
    use crate::mir::Operand::Symbol;
    let is_same = |pair| match pair {
        (&Symbol(_, a), &Symbol(_, b)) => state.function[a] == state.function[b],
        (a, b) => a == b,
    };
    (a.opcode, a.operands.len(), a.reg_at(0).sub) == (b.opcode, b.operands.len(), b.reg_at(0).sub)
        && a.operands.iter().zip(b.operands).skip(1).all(is_same)
}

impl Loop {
    /// `blocks` are those of `cycle`, in layout order.
    fn new(state: &State, cycle: Cycle, blocks: &[Block]) -> Option<Self> {
        let (function, cycles, numbering) = (&*state.function, &state.flow.cycles, &state.numbering);
        let mut outside =
            function.predecessors(cycles.header(cycle)).iter().filter(|&&pred| !cycles.contains(cycle, pred));
        let &before = outside.next().filter(|_| outside.next().is_none() && cycles.is_reducible(cycle))?;
        let entrance = function.early_exit(before).is_none().then(|| function.before_terminators(before))?;
        // New code lands anywhere after the instruction before the entrance.
        let previous = function.preceding(entrance).find(|&inst| !function.instr(inst).is_debug());
        let lead_in =
            previous.map_or(numbering.span(before).start, |inst| numbering.of(inst).dead())..numbering.span(before).end;
        let mut extent = Interval::default();
        let spans = blocks.iter().map(|&block| numbering.span(block)).chain([lead_in]);
        extent.whole.segments = spans.map(|span| Segment { start: span.start, end: span.end, value: 0 }).collect();
        extent.whole.segments.sort_unstable_by_key(|segment| segment.start);
        let writers = blocks
            .iter()
            .flat_map(|&block| function.insts(block))
            .filter(|&inst| function.is(inst, crate::machine::Property::MayStore));
        let written_slots =
            writers.flat_map(|inst| function.instr(inst).operands).filter_map(|operand| operand.slot()).collect();
        Some(Loop { entrance, extent, written_slots, exhausted: Vec::new(), hoisted: Vec::new() })
    }

    /// Makes the users of `reg` read a register that is set before the loop, if that pays and one is idle.
    fn take(&mut self, state: &mut State, def: Inst, reg: VReg) -> bool {
        if reloaded_slot(state, def).is_some_and(|slot| self.written_slots.contains(&slot)) {
            return false;
        }
        let (function, class) = (&*state.function, state.function.class(reg));
        let serves = |&&(earlier, holder): &&(Inst, VReg)| {
            function.class(holder) == class && compute_the_same(state, function.instr(earlier), function.instr(def))
        };
        let holder = match self.hoisted.iter().find(serves) {
            Some(&(_, holder)) => Some(holder),
            None if state.frequency_at(def) < LEAST_GAIN * state.flow.frequency[self.entrance.block] => None,
            None => self.start_holder(state, def, reg),
        };
        let Some(holder) = holder else { return false };
        state.unassign(reg);
        state.function.remove(def);
        for user in std::mem::take(&mut state.occurrences[reg]).into_iter().filter(|&user| user != def) {
            edit::rename(state, user, reg, holder);
        }
        state.refresh(reg);
        state.refresh(holder);
        true
    }

    fn start_holder(&mut self, state: &mut State, def: Inst, reg: VReg) -> Option<VReg> {
        let class = Some(state.function.class(reg)).filter(|class| !self.exhausted.contains(class))?;
        let Some(home) = self.idle_register(state, reg) else {
            self.exhausted.push(class);
            return None;
        };
        let (holder, recipe) = (edit::new_stranger(state, reg), state.function.instr(def).to_instr());
        let repeat = edit::repeat(state, recipe.view(), RegOperand::write(holder), self.entrance)?;
        edit::insert(state, self.entrance, repeat.with_debug_location(Default::default()), Side::Next);
        state.ranges[holder].assigned = Some(home);
        self.hoisted.push((def, holder));
        Some(holder)
    }

    /// A register that nothing but `reg` wants in the loop, and that costs no new save.
    fn idle_register(&self, state: &State, reg: VReg) -> Option<PReg> {
        let (matrix, crossed) = (&state.matrix, state.matrix.crossed_by(&self.extent.whole));
        let is_idle = |&candidate: &PReg| {
            !matrix.is_clobbered(crossed, candidate)
                && matrix.footprint(&self.extent, candidate).all(|(unit, extent)| {
                    let timelines = [&matrix.assigned[unit.index()], &matrix.fixed[unit.index()]];
                    !timelines.iter().any(|timeline| timeline.any_overlap(extent, |_, other| other.tenant != Some(reg)))
                })
                && state.saves.price(state, candidate, state.flow.frequency[self.entrance.block]) == 0.0
        };
        state.registers.order(state.function.class(reg)).iter().copied().find(is_idle)
    }
}

//! Once everything has its place, gives the registers that a loop leaves idle to its constants and
//! reloads, which then run once before the loop.

use super::standing::Stage;
use super::state::State;
use crate::analysis::{Cycle, Interval, Segment, Side};
use crate::context::counters;
use crate::machine::{Class, Opcode, PReg, Property};
use crate::mir::{Block, Function, Inst, ObjectKind, Operand, Place, RegOperand, Slot, VReg};
use crate::regalloc::{Edit, Editor};
use rustc_hash::{FxHashMap, FxHashSet};

counters! { "regalloc":
    HOISTED "NumInvariantsHoisted" "Number of constants and reloads hoisted out of loops",
}

/// The loop must be expected to run the instruction this many times as often as it is entered: estimates are rough.
const LEAST_GAIN: f64 = 2.0;

/// Nothing is hoisted out of a loop of more levels than this, so that no block is looked at more often.
const MOST_LEVELS: u32 = 16;

/// A constant or a reload in a loop, which alone defines `reg`.
#[derive(Clone, Copy)]
struct Invariant {
    def: Inst,
    reg: VReg,
}

struct Loop {
    /// Where code goes that is to run before it.
    entrance: Place,
    /// From the entrance through all its blocks.
    extent: Interval,
    written_slots: FxHashSet<Slot>,
    /// The classes that have no idle register left.
    exhausted: Vec<Class>,
    /// Each definition that has been hoisted, with the register that holds its value now.
    hoisted: Vec<Invariant>,
}

pub fn hoist(state: &mut State) {
    let mut invariants: Vec<_> = state.function().vregs.keys().filter_map(|reg| Invariant::of(state, reg)).collect();
    if invariants.is_empty() {
        return;
    }
    invariants.sort_by(|a, b| state.frequency_at(b.def).total_cmp(&state.frequency_at(a.def)));
    let members = blocks_by_loop(state);
    let mut loops = FxHashMap::<Cycle, Option<Loop>>::default();
    let mut epoch = state.epoch();
    for invariant in invariants {
        state.editor.renumber_if_dense();
        if state.epoch() != epoch {
            epoch = state.epoch();
            loops.clear();
        }
        for cycle in shallow_loops(state, state.function().block_of(invariant.def)).into_iter().rev() {
            let found = loops.entry(cycle).or_insert_with(|| Loop::new(state, cycle, &members[&cycle]));
            if found.as_mut().is_some_and(|found| found.take(state, invariant)) {
                state.count(HOISTED);
                break;
            }
        }
    }
}

fn blocks_by_loop(editor: &Editor) -> FxHashMap<Cycle, Vec<Block>> {
    let mut members = FxHashMap::<Cycle, Vec<Block>>::default();
    for block in editor.function().blocks() {
        for cycle in shallow_loops(editor, block) {
            members.entry(cycle).or_default().push(block);
        }
    }
    members
}

/// The loops around `block` out of which code may move, from the innermost.
fn shallow_loops(editor: &Editor, block: Block) -> smallvec::SmallVec<[Cycle; 4]> {
    let cycles = &editor.flow().cycles;
    cycles.around(block).take_while(|&cycle| cycles.height(cycle) <= MOST_LEVELS).collect()
}

impl Invariant {
    fn of(editor: &Editor, reg: VReg) -> Option<Self> {
        let function = editor.function();
        let [only] = editor.range(reg).values[..] else { return None };
        let def = only.inst()?;
        if editor.assigned(reg).is_none() || !editor.liveness(reg).is_local {
            return None;
        }
        editor.flow().cycles.of(function.block_of(def))?;
        let is_reload = reloaded_slot(editor, def).is_some_and(|slot| function[slot].kind == ObjectKind::Spill);
        if !is_reload && !editor.backend().is_rematerializable(function, def) {
            return None;
        }
        let instr = function.instr(def);
        if instr.operands[0].virt() != Some(reg) || instr.opcode == Opcode::IMPLICIT_DEF {
            return None;
        }
        // A copy that vanishes now would come to be needed.
        let wants_its_register = |&user: &Inst| {
            user != def && (function.instr(user).as_copy().is_some() || function.instr(user).is_inline_asm())
        };
        if editor.insts_of(reg).iter().any(wants_its_register) {
            return None;
        }
        Some(Invariant { def, reg })
    }

    fn has_value_of(self, function: &Function, other: Invariant) -> bool {
        let a = function.instr(self.def);
        let b = function.instr(other.def);
        let is_same = |pair| match pair {
            (&Operand::Symbol(_, a), &Operand::Symbol(_, b)) => function[a] == function[b],
            (a, b) => a == b,
        };
        function.class(self.reg) == function.class(other.reg)
            && (a.opcode, a.operands.len(), a.reg_at(0).sub) == (b.opcode, b.operands.len(), b.reg_at(0).sub)
            && a.operands.iter().zip(b.operands).skip(1).all(is_same)
    }

    /// Deletes the definition, and has its users read `holder`.
    fn give_way_to(self, edit: &mut Edit, holder: VReg) {
        edit.unassign(self.reg);
        for inst in edit.insts_of(self.reg).to_vec() {
            if inst == self.def {
                edit.remove(inst);
            } else {
                edit.rename(inst, self.reg, holder);
            }
        }
    }
}

fn reloaded_slot(editor: &Editor, inst: Inst) -> Option<Slot> {
    let access = editor.backend().slot_access(editor.function().instr(inst))?;
    (!access.is_store).then_some(access.slot)
}

/// The end of the one block from which `cycle` is entered.
fn entrance_of(editor: &Editor, cycle: Cycle) -> Option<Place> {
    let function = editor.function();
    let before = editor.flow().cycles.only_entrance(function, cycle)?;
    function.early_exit(before).is_none().then(|| function.before_terminators(before))
}

fn extent_of(editor: &Editor, entrance: Place, blocks: &[Block]) -> Interval {
    let function = editor.function();
    let numbering = editor.numbering();
    let mut lead_in = numbering.span(entrance.block);
    // New code lands anywhere after the instruction before the entrance.
    if let Some(previous) = function.preceding(entrance).find(|&inst| !function.instr(inst).is_debug()) {
        lead_in.start = numbering.of(previous).dead();
    }
    let spans = blocks.iter().map(|&block| numbering.span(block)).chain([lead_in]);
    let mut extent = Interval::default();
    extent.whole.segments = spans.map(|span| Segment { start: span.start, end: span.end, value: 0 }).collect();
    extent.whole.segments.sort_unstable_by_key(|segment| segment.start);
    extent
}

impl Loop {
    /// `blocks` are those of `cycle`, in layout order.
    fn new(editor: &Editor, cycle: Cycle, blocks: &[Block]) -> Option<Self> {
        let function = editor.function();
        let entrance = entrance_of(editor, cycle)?;
        let mut written_slots = FxHashSet::default();
        for inst in blocks.iter().flat_map(|&block| function.insts(block)) {
            if function.is(inst, Property::MayStore) {
                written_slots.extend(function.instr(inst).operands.iter().filter_map(Operand::slot));
            }
        }
        let extent = extent_of(editor, entrance, blocks);
        Some(Loop { entrance, extent, written_slots, exhausted: Vec::new(), hoisted: Vec::new() })
    }

    /// Makes the users of `invariant` read a register that is set before the loop, if that pays and one is idle.
    fn take(&mut self, state: &mut State, invariant: Invariant) -> bool {
        if reloaded_slot(state, invariant.def).is_some_and(|slot| self.written_slots.contains(&slot)) {
            return false;
        }
        if let Some(earlier) = self.hoisted.iter().find(|earlier| earlier.has_value_of(state.function(), invariant)) {
            state.editor.edit(|edit| invariant.give_way_to(edit, earlier.reg));
        } else if let Some(holder) = self.start_holder(state, invariant) {
            state.standing[holder].stage = Stage::Final;
            self.hoisted.push(Invariant { reg: holder, ..invariant });
        } else {
            return false;
        }
        state.reweigh_rebuilt();
        true
    }

    fn start_holder(&mut self, state: &mut State, invariant: Invariant) -> Option<VReg> {
        let class = state.function().class(invariant.reg);
        let entries = state.flow().frequency[self.entrance.block];
        if state.frequency_at(invariant.def) < LEAST_GAIN * entries || self.exhausted.contains(&class) {
            return None;
        }
        let is_usable =
            |&home: &PReg| self.is_idle(state, home, invariant.reg) && state.save_price(home, entries) == 0.0;
        let Some(home) = state.order(invariant.reg).iter().copied().find(is_usable) else {
            self.exhausted.push(class);
            return None;
        };
        let def = state.function().instr(invariant.def).to_instr();
        state.editor.edit(|edit| {
            let holder = edit.new_register_like(invariant.reg);
            let hoisted = edit.rematerialise(def.view(), RegOperand::write(holder), self.entrance)?;
            edit.insert(self.entrance, hoisted.with_debug_location(Default::default()), Side::Next);
            invariant.give_way_to(edit, holder);
            edit.preassign(holder, home);
            Some(holder)
        })
    }

    /// Whether nothing but `reg` wants `candidate` in the loop.
    fn is_idle(&self, editor: &Editor, candidate: PReg, reg: VReg) -> bool {
        let matrix = editor.matrix();
        for (unit, extent) in matrix.footprint(&self.extent, candidate) {
            for holders in [matrix.held(unit), matrix.fixed(unit)] {
                if holders.any_overlap(extent, |_, other| other.owner != Some(reg)) {
                    return false;
                }
            }
        }
        !matrix.is_clobbered(matrix.crossed_by(&self.extent.whole), candidate)
    }
}

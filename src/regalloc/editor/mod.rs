//! The one owner of the code while it is being allocated, and of all that is derived from it.
//!
//! These hold whenever a caller can look, and debug builds assert them:
//!
//! - every instruction has a program point, in order;
//! - the def-use list of a register holds just the instructions that name it, in order;
//! - its interval is what building it from the code would give. A spilled register is gone from the code, and keeps
//!   its last interval;
//! - the matrix holds each assigned register's interval, and no two that overlap share a unit.
//!
//! A caller changes the code only inside [`Editor::edit`], which restores them as it ends. A register's class may widen
//! outside it.

mod components;
mod debug_locations;
mod edit;
mod invariants;
mod probe;
mod reads;
mod rewrite;

pub use edit::Edit;
pub use probe::{Interferers, Probe};

use super::matrix::{Crossed, Matrix};
use super::original::Original;
use super::registers::Registers;
use super::slots::Slots;
use super::turn::{Turn, drop_unread_lanes};
use crate::analysis::{DefUse, Flow, Interval, IntervalBuilder, KnownIntervals, LiveIntervals, LiveRange, Numbering};
use crate::context::Context;
use crate::machine::{Class, Machine, Opcode, PReg, Property};
use crate::mir::{Block, Function, Inst, Place, Problem, Slot, VReg};
use crate::target::{Backend, Round};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use std::rc::Rc;

/// A register's interval, and what follows from it.
#[derive(Clone, Default)]
pub struct Liveness {
    pub interval: Interval,
    /// In instructions.
    pub size: f32,
    /// It lies within one block.
    pub is_local: bool,
    pub crossed: Crossed,
}

/// What the target allows an allocator to do with a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    Any,
    NoSplitting,
    NoSplittingOrSpilling,
}

#[derive(Clone, Default)]
struct Register {
    liveness: Liveness,
    /// The register of the input that it was split from, unless it is that register.
    original: Option<VReg>,
    is_spilled: bool,
    /// The edit in hand has changed its instructions.
    is_touched: bool,
}

pub struct Editor<'a, 'c> {
    pub cx: &'a mut Context<'c>,
    function: &'a mut Function,
    /// No edit changes the blocks or their edges.
    flow: Rc<Flow>,
    numbering: Numbering,
    /// How often the program points have been spread out.
    epoch: u32,
    def_use: DefUse,
    regs: PrimaryMap<VReg, Register>,
    /// Each is made just before the first edit of its register.
    originals: SecondaryMap<VReg, Option<Box<Original>>>,
    registers: Registers,
    matrix: Matrix,
    slots: Slots,
    turn: Option<Turn<'c>>,
    /// On a CPU: the classes to allocate, if not all.
    only: Option<fn(Machine, Class) -> bool>,
    builder: IntervalBuilder,
    tracks_lanes: bool,
    initial: Vec<(VReg, Freedom)>,
    touched: Vec<VReg>,
    rebuilt: Vec<VReg>,
}

impl<'a, 'c> Editor<'a, 'c> {
    /// The `intervals` are new, or have just been updated; so none that is known has parts.
    pub(super) fn new(
        function: &'a mut Function,
        cx: &'a mut Context<'c>,
        intervals: LiveIntervals,
        register_limit: usize,
        turn: Option<Turn<'c>>,
        only: Option<fn(Machine, Class) -> bool>,
    ) -> Result<Self, Problem> {
        let LiveIntervals { numbering, def_use, builder, known } = intervals;
        let mut reserved = cx.backend.reserved(function);
        if let Some(turn) = &turn {
            reserved.union_with(&turn.waves.withheld(function, turn.round));
        }
        // Splitting and spilling mostly add less than a quarter.
        let mut regs = PrimaryMap::with_capacity(function.vregs.len() * 5 / 4);
        for _ in function.vregs.keys() {
            regs.push(Register::default());
        }
        let tracks_lanes = cx.backend.tracks_lanes(cx.settings);
        let registers = Registers::new(function.machine, reserved, cx.backend.callee_saved(function)?, register_limit);
        let mut editor = Editor {
            flow: cx.flow(function),
            def_use,
            matrix: Matrix::new(function, &numbering, &registers, tracks_lanes),
            registers,
            tracks_lanes,
            originals: SecondaryMap::new(),
            slots: Slots::default(),
            builder,
            initial: Vec::new(),
            touched: Vec::new(),
            rebuilt: Vec::new(),
            epoch: 0,
            regs,
            turn,
            only,
            numbering,
            function,
            cx,
        };
        editor.build_intervals(known);
        Ok(editor)
    }

    fn build_intervals(&mut self, mut known: KnownIntervals) {
        for reg in self.function.vregs.keys() {
            if self.def_use[reg].is_empty() || !self.allocates(reg) {
                continue;
            }
            self.regs[reg].liveness = match known.take(reg) {
                Some(interval) => self.summarise(interval),
                None => self.build_liveness(reg),
            };
            for component in self.separate_components(reg) {
                let freedom = self.restrict(component);
                self.initial.push((component, freedom));
            }
        }
        self.rebuilt.clear();
    }

    fn restrict(&mut self, reg: VReg) -> Freedom {
        let Some(turn) = &self.turn else {
            return if self.is_relocated_on_two_paths(reg) { Freedom::NoSplitting } else { Freedom::Any };
        };
        if turn.round == Round::WholeWave {
            return Freedom::NoSplittingOrSpilling;
        } else if !turn.crosses_mask_change(&self.numbering, self.range(reg)) {
            return Freedom::Any;
        }
        self.original_mut(reg).spills.keeps_stores = true;
        Freedom::NoSplitting
    }

    /// A statepoint that may throw gives its results to the landing pad too, so no copy can follow it.
    fn is_relocated_on_two_paths(&self, reg: VReg) -> bool {
        let function = &*self.function;
        self.def_use[reg].iter().any(|&inst| {
            function.instr(inst).opcode == Opcode::STATEPOINT
                && function.instr(inst).writes(reg)
                && function.successors(function.block_of(inst)).any(|next| function[next].is_landing_pad())
        })
    }

    fn tracks_lanes_of(&self, reg: VReg) -> bool {
        self.tracks_lanes && self.function.machine.has_disjoint_parts(self.function.class(reg))
    }

    fn build_liveness(&mut self, reg: VReg) -> Liveness {
        let by_lane = self.tracks_lanes_of(reg);
        let mut interval = self.builder.build(self.function, &self.numbering, reg, &self.def_use[reg], by_lane);
        if self.turn.is_some() {
            drop_unread_lanes(&mut interval);
        }
        self.summarise(interval)
    }

    fn summarise(&self, interval: Interval) -> Liveness {
        let whole = &interval.whole;
        let block = self.numbering.span(self.numbering.block_at(whole.start()));
        let is_local = block.start < whole.start() && whole.end() < block.end;
        Liveness { size: whole.size(), is_local, crossed: self.matrix.crossed_by(whole), interval }
    }

    fn original_mut(&mut self, reg: VReg) -> &mut Original {
        let reg = self.original_of(reg);
        self.originals[reg].get_or_insert_with(|| {
            let is_divisible =
                self.turn.as_ref().is_some_and(|turn| turn.is_divisible(self.function, reg, &self.def_use[reg]));
            let values = self.regs[reg].liveness.interval.whole.clone();
            Box::new(Original::new(self.function, self.cx.backend, reg, values, is_divisible))
        })
    }

    /// The registers that there are to allocate at the start. Each is one connected component.
    pub fn take_initial(&mut self) -> Vec<(VReg, Freedom)> {
        std::mem::take(&mut self.initial)
    }

    /// One of the registers whose instructions have changed, and that have not been asked for yet.
    pub fn next_rebuilt(&mut self) -> Option<VReg> {
        self.rebuilt.pop()
    }

    #[inline]
    pub fn function(&self) -> &Function {
        self.function
    }

    pub fn backend(&self) -> &'c dyn Backend {
        self.cx.backend
    }

    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    /// Changes whenever the program points do. Whoever keeps a point compares this.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn registers(&self) -> &Registers {
        &self.registers
    }

    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// The instructions that name `reg`, in layout order.
    #[inline]
    pub fn insts_of(&self, reg: VReg) -> &[Inst] {
        &self.def_use[reg]
    }

    #[inline]
    pub fn liveness(&self, reg: VReg) -> &Liveness {
        &self.regs[reg].liveness
    }

    /// Where any lane of `reg` is live.
    #[inline]
    pub fn range(&self, reg: VReg) -> &LiveRange {
        &self.regs[reg].liveness.interval.whole
    }

    #[inline]
    pub fn frequency_at(&self, inst: Inst) -> f64 {
        self.flow.frequency[self.function.block_of(inst)]
    }

    /// The physical registers that `reg` may have, in the order in which to try them.
    #[inline]
    pub fn order(&self, reg: VReg) -> &[PReg] {
        self.registers.order(self.function.class(reg))
    }

    #[inline]
    pub fn assigned(&self, reg: VReg) -> Option<PReg> {
        self.matrix.assignment(reg)
    }

    pub fn is_spilled(&self, reg: VReg) -> bool {
        self.regs[reg].is_spilled
    }

    pub fn needs_register(&self, reg: VReg) -> bool {
        self.assigned(reg).is_none() && !self.is_spilled(reg) && !self.range(reg).is_empty()
    }

    pub fn original_of(&self, reg: VReg) -> VReg {
        self.regs[reg].original.unwrap_or(reg)
    }

    /// Absent until `reg` or a sibling is first edited.
    pub(super) fn original(&self, reg: VReg) -> Option<&Original> {
        self.originals[self.original_of(reg)].as_deref()
    }

    /// Whether every value of `reg` can be rematerialised.
    pub fn is_rematerialisable(&self, reg: VReg) -> bool {
        let mut values = self.range(reg).values.iter();
        match self.original(reg) {
            Some(original) => values.all(|value| original.remat_at(value.at).is_some()),
            None => values
                .all(|value| value.inst().is_some_and(|def| self.backend().is_rematerializable(self.function, def))),
        }
    }

    /// The original register whose value `inst` moves to or from a spill slot, with that slot.
    pub fn spill_accessed_by(&self, inst: Inst) -> Option<(Slot, VReg)> {
        let mut slots = self.function.instr(inst).operands.iter().filter_map(|operand| operand.slot());
        let (slot, holders) = slots.find_map(|slot| Some((slot, self.slots.holders(slot)?)))?;
        // Registers that share a slot are never live together. One may end where the next is defined.
        let point = self.numbering.of(inst);
        let mut holders = holders.during(point..point.dead());
        let own = if self.function.is(inst, Property::MayStore) { holders.last() } else { holders.next() };
        Some((slot, own?.owner))
    }

    /// Whether registers are allocated in rounds, as on a target that runs waves.
    pub fn has_rounds(&self) -> bool {
        self.turn.is_some() || self.only.is_some()
    }

    fn allocates(&self, reg: VReg) -> bool {
        if let Some(only) = self.only {
            return self.function.try_class(reg).is_some_and(|class| only(self.function.machine, class));
        }
        self.turn.as_ref().is_none_or(|turn| turn.allocates(self.function, reg))
    }

    /// A terminator that sets a wave's mask may define a register too, and no store can follow it.
    pub fn is_defined_by_terminator(&self, reg: VReg) -> bool {
        let defines =
            |&inst: &Inst| self.function.is(inst, Property::Terminator) && self.function.instr(inst).writes(reg);
        self.has_rounds() && self.insts_of(reg).iter().any(defines)
    }

    /// The first place in `block` at which a copy runs on every way in, and moves the whole value.
    pub fn first_split_place(&self, block: Block) -> Place {
        match self.turn.as_ref().and_then(|turn| turn.join_in(block)) {
            Some(join) => self.function.after(join),
            None => self.function.after_labels(block),
        }
    }

    /// Whether `block` is a label or a landing pad that needs `reg`, so that the value must be ready at the early exit.
    pub(super) fn is_needed_early(&self, reg: VReg, block: Block) -> bool {
        self.function[block].is_entered_abnormally() && self.range(reg).is_live_at(self.numbering.span(block).start)
    }

    /// The last place in `block` at which a copy of `reg` still reaches every successor that needs it.
    pub fn last_split_place(&self, reg: VReg, block: Block) -> Place {
        let function = self.function();
        if function.successors(block).any(|next| self.is_needed_early(reg, next))
            && let Some(exit) = function.early_exit(block)
        {
            return function.before(exit);
        }
        function.before_terminators(block)
    }

    /// Asks what stands between `reg` and each physical register.
    #[inline]
    pub fn probe(&self, reg: VReg) -> Probe<'_> {
        Probe::new(self, reg)
    }

    /// `to` must be free for `reg`.
    pub fn assign(&mut self, reg: VReg, to: PReg) {
        debug_assert!(self.assigned(reg).is_none() && self.probe(reg).interferers(to, 1, |_| true).is_some());
        self.matrix.assign(reg, &self.regs[reg].liveness.interval, to);
    }

    pub fn unassign(&mut self, reg: VReg) -> Option<PReg> {
        self.matrix.unassign(reg, &self.regs[reg].liveness.interval)
    }

    /// Spreads the program points evenly again, if edits have crowded them. Lengths are measured in points, so
    /// this keeps them near the truth. An edit does it by itself before the points could run out.
    pub fn renumber_if_dense(&mut self) {
        if !self.numbering.is_crowded() {
            return;
        }
        let moved = self.numbering.spread(self.function);
        self.epoch += 1;
        for reg in self.regs.values_mut() {
            reg.liveness.interval.move_points(&moved);
        }
        self.matrix.move_points(&self.numbering, &moved, |reg| &self.regs[reg].liveness.interval);
        self.slots.move_points(&moved);
        for original in self.originals.values_mut().flatten() {
            original.move_points(&moved);
        }
    }
}

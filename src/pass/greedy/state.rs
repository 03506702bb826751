//! What the allocator's stages share: the code with its numbering, each range, and who holds which register.

use super::hints::Hint;
use super::matrix::{Crossed, Matrix};
use super::options::Options;
use super::registers::Registers;
use super::rounds::Turn;
use super::saves::{self, Saves};
use super::snapshots::Snapshots;
use super::{edit, parts, weights};
use crate::analysis::{Flow, Interval, IntervalBuilder, LiveRange, Numbering, Occurrences, Point, Timeline};
use crate::machine::PReg;
use crate::mir::{Block, Function, Inst, Place, Problem, Slot, VReg};
use crate::pass::Context;
use cranelift_entity::{PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

/// What may still be tried for a range. Stages only advance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Take a register or evict; failing that, wait until all other ranges have had their turn.
    #[default]
    Assign,
    Split,
    /// A piece that is no smaller than its parent, so only splits that surely make progress are tried.
    SplitAgain,
    Spill,
    /// The product of a spill: as short as can be, and never evicted.
    Final,
    /// It lives in its family's slot, and is gone from the code.
    Spilled,
}

/// How a range's turn ends.
pub enum Outcome {
    Register(PReg),
    /// The range, or what became of it, is waiting again or is in memory.
    Deferred,
}

#[derive(Clone, Default)]
pub struct Range {
    pub interval: Interval,
    /// The cost of spilling it, for its length; infinite if spilling would free nothing.
    pub weight: f32,
    pub size: f32,
    pub is_local: bool,
    pub crossed: Crossed,
    pub stage: Stage,
    /// Only a range with a higher number may evict this one.
    pub cascade: u32,
    /// How many splits it descends from.
    pub generation: u8,
    /// No other register was free for it when a shift asked. That so seldom changes that it is not asked again.
    pub is_stuck: bool,
    pub assigned: Option<PReg>,
    pub hint: Option<Hint>,
    /// The register of the input that it is a piece of, unless it is that register.
    pub original: Option<VReg>,
}

impl Range {
    pub fn needs_register(&self) -> bool {
        self.assigned.is_none() && self.stage != Stage::Spilled && !self.interval.whole.is_empty()
    }

    pub fn is_spillable(&self) -> bool {
        self.weight.is_finite()
    }
}

#[derive(Clone, Default)]
pub struct Family {
    /// The original's range before any edit. Its values tell which pieces hold the same thing.
    pub values: LiveRange,
    /// The instruction that recomputes each value, where one can.
    pub recipes: Vec<Option<crate::mir::Instr>>,
    pub pieces: Vec<VReg>,
    pub slot: Option<Slot>,
    /// Plain stores to the slot, which may yet be removed or moved.
    pub stores: Vec<Inst>,
    /// Points at which the slot holds the current value for some other reason.
    pub stored_at: Vec<Point>,
    /// It is split and spilled part by part.
    pub is_divisible: bool,
    /// A store may hold less than the whole value, so none stands for another.
    pub keeps_stores: bool,
}

pub struct State<'a, 'c> {
    pub function: &'a mut Function,
    pub cx: &'a mut Context<'c>,
    pub options: Options,
    pub flow: Flow,
    pub numbering: Numbering,
    pub occurrences: Occurrences,
    pub registers: Registers,
    pub matrix: Matrix,
    pub saves: Saves,
    pub ranges: PrimaryMap<VReg, Range>,
    pub families: SecondaryMap<VReg, Option<Box<Family>>>,
    /// Each spill slot, with the families that it holds.
    pub slots: Vec<(Slot, Timeline<VReg>)>,
    /// Ranges to be put in the queue.
    pub waiting: Vec<VReg>,
    pub missed_hints: Vec<VReg>,
    pub last_cascade: u32,
    /// Present where registers are allocated in rounds.
    pub turn: Option<Turn<'c>>,
    snapshots: Snapshots,
    builder: IntervalBuilder,
    tracks_lanes: bool,
}

pub type Interferers = SmallVec<[VReg; 8]>;

impl<'a, 'c> State<'a, 'c> {
    pub fn new(function: &'a mut Function, cx: &'a mut Context<'c>, turn: Option<Turn<'c>>) -> Result<Self, Problem> {
        let (options, numbering, mut reserved) =
            (Options::new(cx.settings, turn.is_some()), Numbering::new(function), cx.backend.reserved(function));
        turn.iter().for_each(|turn| reserved.union_with(&turn.waves.withheld(function, turn.round)));
        let mut state = State {
            flow: Flow::new(function),
            occurrences: Occurrences::new(function),
            matrix: Matrix::new(function, &numbering, &reserved),
            registers: Registers::new(
                function.machine,
                reserved,
                cx.backend.callee_saved(function)?,
                options.register_limit,
            ),
            ranges: PrimaryMap::with_capacity(function.vregs.len() * 5 / 4),
            families: SecondaryMap::new(),
            saves: Saves::default(),
            slots: Vec::new(),
            waiting: Vec::new(),
            missed_hints: Vec::new(),
            last_cascade: 0,
            snapshots: Snapshots::new(function.machine, &numbering),
            builder: IntervalBuilder::default(),
            tracks_lanes: cx.backend.tracks_lanes(cx.settings),
            turn,
            options,
            numbering,
            function,
            cx,
        };
        state.function.vregs.keys().for_each(|_| _ = state.ranges.push(Range::default()));
        for reg in state.function.vregs.keys() {
            if !state.occurrences[reg].is_empty() && state.allocates(reg) {
                state.measure(reg);
                let pieces = edit::separate(&mut state, reg);
                state.waiting.extend(pieces);
            }
        }
        Ok(state)
    }

    pub fn frequency_at(&self, inst: Inst) -> f64 {
        self.flow.frequency[self.function.block_of(inst)]
    }

    /// Rebuilds the interval and weight of `reg` after an edit. An assigned range may only have shrunk.
    pub fn refresh(&mut self, reg: VReg) {
        let (function, numbering) = (&*self.function, &self.numbering);
        let insts = &mut self.occurrences[reg];
        insts.retain(|inst| !function.is_removed(*inst) && function.instr(*inst).mentions(reg));
        insts.sort_unstable_by_key(|&inst| numbering.of(inst));
        insts.dedup();
        let assigned = self.unassign(reg);
        self.measure(reg);
        assigned.into_iter().for_each(|assigned| self.assign(reg, assigned));
    }

    fn measure(&mut self, reg: VReg) {
        let by_lane = self.tracks_lanes && self.function.machine.has_disjoint_parts(self.function.class(reg));
        let mut interval = self.builder.build(self.function, &self.numbering, reg, &self.occurrences[reg], by_lane);
        self.drop_unread_lanes(&mut interval);
        let whole = &interval.whole;
        let block = self.numbering.span(self.numbering.block_at(whole.start()));
        let range = &mut self.ranges[reg];
        range.is_local = block.start < whole.start() && whole.end() < block.end;
        (range.size, range.crossed) = (whole.size(), self.matrix.crossed_by(whole));
        range.interval = interval;
        weights::weigh(self, reg);
    }

    pub fn assign(&mut self, reg: VReg, to: PReg) {
        self.matrix.assign(reg, &self.ranges[reg].interval, to);
        self.snapshots.mark(&self.ranges[reg].interval, to);
        (self.ranges[reg].assigned, self.ranges[reg].is_stuck) = (Some(to), false);
        saves::note(self, reg, to);
    }

    pub fn unassign(&mut self, reg: VReg) -> Option<PReg> {
        let from = self.ranges[reg].assigned.take()?;
        self.matrix.unassign(reg, &self.ranges[reg].interval, from);
        self.snapshots.unmark(&self.ranges[reg].interval, from);
        Some(from)
    }

    /// Whether a call or the code's own use of `candidate` rules it out.
    pub fn is_blocked(&self, reg: VReg, candidate: PReg) -> bool {
        let range = &self.ranges[reg];
        // The two may overlap where the later of them starts as a copy of the other.
        let is_copied_in = |start: Point| {
            let whole = &range.interval.whole;
            let value = whole.value_at(start).map(|value| whole.values[value as usize]);
            let def = value.filter(|value| value.at == start).and_then(|value| value.inst());
            def.and_then(|def| self.function.instr(def).as_full_copy()).is_some_and(|(_, from)| from == candidate)
        };
        let is_copied_out = |point: Point| {
            let insts = &self.occurrences[reg];
            let copy = insts
                .get(insts.partition_point(|&inst| self.numbering.of(inst) < point.base()))
                .filter(|&&inst| self.numbering.of(inst) == point.base());
            copy.is_some_and(|&copy| self.function.instr(copy).as_full_copy() == Some((candidate.into(), reg.into())))
        };
        self.matrix.is_clobbered(range.crossed, candidate)
            || self.matrix.footprint(&range.interval, candidate).any(|(unit, live)| {
                self.matrix.fixed[unit.index()].any_overlap(live, |start, fixed| {
                    !if start > fixed.start { is_copied_in(start) } else { is_copied_out(fixed.start) }
                })
            })
    }

    pub fn is_free(&self, reg: VReg, candidate: PReg) -> bool {
        let range = &self.ranges[reg];
        let is_taken = |(unit, live): (crate::machine::Unit, &LiveRange)| {
            self.matrix.assigned[unit.index()].any_overlap(live, |_, other| other.tenant != Some(reg))
        };
        !self.matrix.is_clobbered(range.crossed, candidate)
            && !self.matrix.footprint(&range.interval, candidate).any(is_taken)
            && !self.is_blocked(reg, candidate)
    }

    /// [`State::is_free`] for many candidates in a row.
    pub fn vacancy(&self, reg: VReg) -> impl Fn(PReg) -> bool {
        let taken = self.snapshots.during(&self.ranges[reg].interval, self.ranges[reg].assigned);
        move |candidate| {
            let is_ruled_out = self.snapshots.rules_out(taken, candidate);
            debug_assert!(!is_ruled_out || !self.is_free(reg, candidate));
            !is_ruled_out && self.is_free(reg, candidate)
        }
    }

    /// The ranges that keep `reg` out of `candidate`, unless there are `limit` or more, or one fails `accept`.
    pub fn interferers(
        &self,
        reg: VReg,
        candidate: PReg,
        limit: usize,
        mut accept: impl FnMut(VReg) -> bool,
    ) -> Option<Interferers> {
        let mut found = Interferers::new();
        let gave_up = self.matrix.footprint(&self.ranges[reg].interval, candidate).any(|(unit, live)| {
            self.matrix.assigned[unit.index()].any_overlap(live, |_, tenancy| {
                let Some(other) = tenancy.tenant.filter(|other| !found.contains(other)) else { return false };
                found.push(other);
                found.len() >= limit || !accept(other)
            })
        });
        (!gave_up).then_some(found)
    }

    /// Whether using `candidate` would add a save and a restore to the function.
    pub fn is_first_use(&self, candidate: PReg) -> bool {
        self.registers.save_for(candidate).is_some_and(|saved| !self.matrix.is_used(saved))
    }

    pub fn original(&self, reg: VReg) -> VReg {
        self.ranges[reg].original.unwrap_or(reg)
    }

    pub fn family(&self, reg: VReg) -> Option<&Family> {
        self.families[self.original(reg)].as_deref()
    }

    /// Founds the family, if need be; so it must be called before the first edit of `reg`.
    pub fn family_mut(&mut self, reg: VReg) -> &mut Family {
        let (original, function, backend) = (self.original(reg), &*self.function, self.cx.backend);
        self.families[original].get_or_insert_with(|| {
            let values = self.ranges[original].interval.whole.clone();
            let recipe = |def: Inst| backend.is_rematerializable(function, def).then(|| function.instr(def).to_instr());
            let recipes = values.values.iter().map(|value| value.inst().and_then(recipe)).collect();
            let is_divisible = self
                .turn
                .as_ref()
                .is_some_and(|turn| parts::is_divisible(function, turn.waves, original, &self.occurrences[original]));
            Box::new(Family { values, recipes, is_divisible, pieces: vec![original], ..Family::default() })
        })
    }

    /// The last place in `block` at which a copy of `range` still reaches every successor that needs it.
    pub fn last_split_place(&self, range: &LiveRange, block: Block) -> Place {
        let function = &*self.function;
        let is_needed_early =
            |next: Block| function[next].is_entered_abnormally() && range.is_live_at(self.numbering.span(next).start);
        let exit = function.successors(block).any(is_needed_early).then(|| function.early_exit(block)).flatten();
        exit.map_or_else(|| function.before_terminators(block), |exit| function.before(exit))
    }

    pub fn spread_points(&mut self) {
        let moved = self.numbering.spread(self.function);
        self.matrix.move_points(&moved);
        self.ranges.values_mut().for_each(|range| range.interval.move_points(&moved));
        self.snapshots = Snapshots::new(self.function.machine, &self.numbering);
        for range in self.ranges.values() {
            range.assigned.into_iter().for_each(|assigned| self.snapshots.mark(&range.interval, assigned));
        }
        self.slots.iter_mut().for_each(|(_, timeline)| timeline.move_points(&moved));
        for family in self.families.values_mut().flatten() {
            family.values.move_points(&moved);
            family.stored_at.iter_mut().for_each(|point| *point = moved(*point));
        }
    }
}

//! Reaching definitions on allocated code, by register unit and for stack slots.
//!
//! Entry to the function defines everything. A call defines what its mask clobbers, be that only the upper
//! part of a register. Debug instructions neither define nor use, and can be asked about like any other.

use super::live_out_units;
use crate::machine::{PReg, Property, Unit};
use crate::mir::{Block, Function, Inst, Mask, MemBase, MemFlags, Place, Slot};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Reg(PReg),
    Slot(Slot),
}

/// What is tracked: the smallest piece of a location.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Unit(Unit),
    /// The bits of a register that have no unit of their own, such as those of `$ymm6` above `$xmm6`.
    Excess(PReg),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Def {
    Entry,
    /// The instruction with this number.
    At(u32),
}

pub struct ReachingDefs<'f> {
    function: &'f Function,
    /// All instructions in layout order; a position is an instruction's number.
    insts: Vec<Inst>,
    numbers: SecondaryMap<Inst, u32>,
    spans: SecondaryMap<Block, (u32, u32)>,
    /// The numbers of each cell's definitions, each with whether it overwrites all of the cell.
    defs: FxHashMap<Cell, Vec<(u32, bool)>>,
    /// The registers that have a [`Cell::Excess`].
    kept_in_part: Vec<PReg>,
    most_edges: usize,
}

impl<'f> ReachingDefs<'f> {
    pub fn new(function: &'f Function) -> Self {
        let mut analysis = ReachingDefs {
            function,
            insts: Vec::new(),
            numbers: SecondaryMap::new(),
            spans: SecondaryMap::new(),
            defs: FxHashMap::default(),
            kept_in_part: kept_in_part(function),
            most_edges: usize::MAX,
        };
        for block in function.blocks() {
            let start = analysis.insts.len() as u32;
            for inst in function.insts(block) {
                analysis.record(inst);
            }
            analysis.spans[block] = (start, analysis.insts.len() as u32);
        }
        analysis
    }

    /// Makes [`Self::unique`] and [`Self::sees_same`] say no where they would have to follow more edges than this.
    pub fn within(self, most_edges: usize) -> Self {
        ReachingDefs { most_edges, ..self }
    }

    fn record(&mut self, inst: Inst) {
        let function = self.function;
        let number = self.insts.len() as u32;
        self.insts.push(inst);
        self.numbers[inst] = number;
        let instr = function.instr(inst);
        let machine = function.machine;
        let mut define = |cell, is_whole| self.defs.entry(cell).or_default().push((number, is_whole));
        for &unit in instr.phys_defs().filter(|&reg| !machine.is_constant(reg)).flat_map(|reg| machine.units(reg)) {
            define(Cell::Unit(unit), true);
        }
        for preserved in instr.masks().map(|mask| function.preserved_units(mask)) {
            for unit in (0..machine.unit_count() as u16).map(Unit).filter(|&unit| !preserved.contains(unit)) {
                define(Cell::Unit(unit), true);
            }
        }
        for &reg in self.kept_in_part.iter().filter(|&&reg| function.modifies(inst, reg)) {
            define(Cell::Excess(reg), true);
        }
        for (slot, is_whole) in slots_accessed(function, inst, Property::MayStore) {
            define(Cell::Slot(slot), is_whole);
        }
    }

    pub fn number(&self, inst: Inst) -> u32 {
        self.numbers[inst]
    }

    pub fn inst(&self, number: u32) -> Option<Inst> {
        self.insts.get(number as usize).copied()
    }

    fn cells(&self, location: Location) -> SmallVec<[Cell; 4]> {
        match location {
            Location::Reg(reg) => {
                let units = self.function.machine.units(reg).iter().copied().map(Cell::Unit);
                units.chain(self.kept_in_part.contains(&reg).then_some(Cell::Excess(reg))).collect()
            }
            Location::Slot(slot) => smallvec![Cell::Slot(slot)],
        }
    }

    fn position(&self, place: Place) -> u32 {
        place.before.map_or(self.spans[place.block].1, |inst| self.number(inst))
    }

    fn defs_within(&self, cell: Cell, start: u32, end: u32) -> &[(u32, bool)] {
        let all = self.defs.get(&cell).map_or(&[][..], Vec::as_slice);
        &all[all.partition_point(|&(number, _)| number < start)
            ..all.partition_point(|&(number, _)| number < end.max(start))]
    }

    /// Calls `visit` with each definition of `cell` that reaches `place`, until it returns false or the walk grows too long.
    fn walk_back(&self, cell: Cell, place: Place, most_edges: usize, visit: &mut impl FnMut(Def) -> bool) -> bool {
        let mut pending = vec![(place.block, self.position(place))];
        let mut seen = FxHashSet::default();
        'paths: while let Some((block, end)) = pending.pop() {
            for &(number, is_whole) in self.defs_within(cell, self.spans[block].0, end).iter().rev() {
                if !visit(Def::At(number)) {
                    return false;
                } else if is_whole {
                    continue 'paths;
                }
            }
            let is_too_far = seen.len() + self.function.predecessors(block).len() > most_edges;
            if is_too_far || block == self.function.entry() && !visit(Def::Entry) {
                return false;
            }
            let departures = self.function.predecessors(block).iter().map(|&pred| self.function.departure(pred, block));
            pending.extend(departures.map(|place| (place.block, self.position(place))).filter(|&way| seen.insert(way)));
        }
        true
    }

    /// Every definition that some part of `location` may hold at `place`.
    pub fn all(&self, place: Place, location: Location) -> BTreeSet<Def> {
        let mut found = BTreeSet::new();
        for cell in self.cells(location) {
            self.walk_back(cell, place, usize::MAX, &mut |def| found.insert(def) | true);
        }
        found
    }

    /// The one definition that reaches `place`, if there is just one.
    pub fn unique(&self, place: Place, location: Location) -> Option<Def> {
        let mut only = None;
        let is_unique = self
            .cells(location)
            .into_iter()
            .all(|cell| self.walk_back(cell, place, self.most_edges, &mut |def| *only.get_or_insert(def) == def));
        if is_unique { only } else { None }
    }

    /// The last definition before `place` in its own block.
    pub fn local(&self, place: Place, location: Location) -> Option<u32> {
        let last = |cell| {
            self.defs_within(cell, self.spans[place.block].0, self.position(place)).last().map(|&(number, _)| number)
        };
        self.cells(location).into_iter().filter_map(last).max()
    }

    /// Whether `location` is sure to hold at `b` what it holds at `a`.
    pub fn sees_same(&self, a: Inst, b: Inst, location: Location) -> bool {
        let [at_a, at_b] = [a, b].map(|inst| self.function.before(inst));
        let is_local = at_a.block == at_b.block && self.local(at_a, location) == self.local(at_b, location);
        is_local || self.unique(at_a, location).is_some_and(|def| self.unique(at_b, location) == Some(def))
    }

    /// How many instructions have run, at the least, since `location` was defined.
    pub fn clearance(&self, inst: Inst, location: Location) -> Option<u32> {
        let counted = |start: u32, end: u32| {
            self.insts[start as usize..end as usize]
                .iter()
                .filter(|&&inst| !self.function.instr(inst).is_debug())
                .count() as u32
        };
        let mut queue = BTreeSet::from([(0, self.function.block_of(inst), Some(inst))]);
        let mut seen = EntitySet::new();
        let mut best = None::<u32>;
        while let Some((distance, block, before)) =
            queue.pop_first().filter(|&(distance, ..)| best.is_none_or(|best| distance < best))
        {
            let place = Place { block, before };
            let start = self.spans[block].0;
            let local = self.local(place, location);
            let through = distance + counted(start, self.position(place));
            let here = local
                .map(|def| distance + counted(def, self.position(place)))
                .or((block == self.function.entry()).then_some(through + 1));
            best = best.into_iter().chain(here).min();
            queue.extend(
                self.function
                    .predecessors(block)
                    .iter()
                    .filter(|&&pred| local.is_none() && seen.insert(pred))
                    .map(|&pred| (through, pred, None)),
            );
        }
        best
    }

    fn reads(&self, inst: Inst, cell: Cell) -> bool {
        let function = self.function;
        !function.instr(inst).is_debug()
            && match cell {
                Cell::Unit(unit) => {
                    function.instr(inst).phys_reads().any(|reg| function.machine.units(reg).contains(&unit))
                }
                Cell::Excess(reg) => function.instr(inst).phys_reads().any(|read| read == reg),
                Cell::Slot(slot) => slots_accessed(function, inst, Property::MayLoad).any(|(read, _)| read == slot),
            }
    }

    /// The instructions that may read what `location` holds at `place`; with `is_global`, in other blocks too.
    pub fn uses_from(&self, place: Place, location: Location, is_global: bool) -> BTreeSet<u32> {
        let mut found = BTreeSet::new();
        for cell in self.cells(location) {
            let mut pending = vec![(place.block, self.position(place))];
            let mut seen = FxHashSet::default();
            while let Some((block, start)) = pending.pop() {
                let killer = self.defs_within(cell, start, self.spans[block].1).iter().find(|&&(_, is_whole)| is_whole);
                found.extend(
                    (start..killer.map_or(self.spans[block].1, |&(number, _)| number + 1))
                        .filter(|&number| self.reads(self.insts[number as usize], cell)),
                );
                let survives = |next: Block| {
                    let departure = self.position(self.function.departure(block, next));
                    start <= departure && killer.is_none_or(|&(number, _)| number >= departure)
                };
                let onwards =
                    self.function.successors(block).filter(|&next| is_global && survives(next) && seen.insert(next));
                pending.extend(onwards.map(|next| (next, self.spans[next].0)));
            }
        }
        found
    }

    pub fn defines(&self, inst: Inst, location: Location) -> bool {
        self.local(self.function.after(inst), location) == Some(self.number(inst))
    }

    /// Whether a later instruction of the block defines `location`.
    pub fn is_defined_after(&self, inst: Inst, location: Location) -> bool {
        self.local(self.function.end_of(self.function.block_of(inst)), location)
            .is_some_and(|def| def > self.number(inst))
    }

    /// Whether anything after `block` needs `location`. A register that `kept` names is needed at a return.
    pub fn is_live_out(&self, block: Block, location: Location, kept: &[PReg]) -> bool {
        let function = self.function;
        let machine = self.function.machine;
        match location {
            Location::Reg(reg) => {
                live_out_units(function, block).meets(machine, reg)
                    || function.is_return_block(block) && kept.iter().any(|&other| machine.overlap(other, reg))
            }
            Location::Slot(_) => !self.uses_from(function.end_of(block), location, true).is_empty(),
        }
    }

    /// Whether what `location` holds at `place` is still to be read, by this function or its caller.
    pub fn is_needed(&self, place: Place, location: Location, kept: &[PReg]) -> bool {
        let survives = |cell| {
            !self
                .defs_within(cell, self.position(place), self.spans[place.block].1)
                .iter()
                .any(|&(_, is_whole)| is_whole)
        };
        !self.uses_from(place, location, false).is_empty()
            || self.cells(location).into_iter().any(survives) && self.is_live_out(place.block, location, kept)
    }

    /// Whether `inst` can move to `place`, in its own block, past what lies between.
    pub fn can_move(&self, inst: Inst, place: Place) -> bool {
        let function = self.function;
        let machine = self.function.machine;
        let own = self.number(inst);
        let target = self.position(place);
        let is_load = function.is(inst, Property::MayLoad) && !function.is_invariant_load(inst);
        let conflicts = |&other: &Inst| {
            let writes =
                |writer: Inst, reg: PReg| self.defines(writer, Location::Reg(reg)) && !machine.is_constant(reg);
            let orders = function.is(other, Property::Terminator)
                || function.instr(other).is_label()
                || is_load && function.has_effects(other);
            !function.instr(other).is_debug()
                && (orders
                    || function
                        .instr(inst)
                        .regs()
                        .filter_map(|operand| operand.reg.phys())
                        .any(|reg| writes(other, reg))
                    || function.instr(other).phys_reads().any(|reg| writes(inst, reg)))
        };
        let between = if target > own { own + 1..target } else { target..own };
        place.block == function.block_of(inst)
            && !function.has_effects(inst)
            && !self.insts[between.start as usize..between.end as usize].iter().any(conflicts)
    }

    /// `inst` and the instructions that only feed it, if nothing needs its results.
    pub fn removable_with(&self, inst: Inst, kept: &[PReg]) -> Option<BTreeSet<u32>> {
        let function = self.function;
        let is_only_for = |def: Inst, doomed: &BTreeSet<u32>| {
            let is_spare = |reg: PReg| {
                let escapes = kept.iter().any(|&other| function.machine.overlap(other, reg))
                    && self.is_needed(function.after(def), Location::Reg(reg), kept);
                function.machine.is_constant(reg)
                    || !escapes && self.uses_from(function.after(def), Location::Reg(reg), true).is_subset(doomed)
            };
            function.is_removable(def) && function.instr(def).phys_defs().all(is_spare)
        };
        let mut doomed = BTreeSet::from([self.number(inst)]);
        if !is_only_for(inst, &doomed) {
            return None;
        }
        let mut pending = vec![inst];
        while let Some(user) = pending.pop() {
            for reg in function.instr(user).phys_reads() {
                let Some(Def::At(number)) = self.unique(function.before(user), Location::Reg(reg)) else { continue };
                pending.extend(self.inst(number).filter(|&def| is_only_for(def, &doomed) && doomed.insert(number)));
            }
        }
        Some(doomed)
    }
}

/// The registers that some call clobbers although it preserves all their units.
fn kept_in_part(function: &Function) -> Vec<PReg> {
    let machine = function.machine;
    let masks: FxHashSet<Mask> = function.all_insts().flat_map(|inst| function.instr(inst).masks()).collect();
    let mut regs = BTreeSet::new();
    for mask in masks {
        let units = function.preserved_units(mask);
        let clobbered = machine.regs().filter(|&reg| !function.mask(mask).preserves(reg) && !machine.is_constant(reg));
        regs.extend(clobbered.filter(|&reg| units.covers(machine, reg)));
    }
    regs.into_iter().collect()
}

/// The stack objects that `inst` loads or stores, by `direction`, each with whether it covers the object.
pub fn slots_accessed(function: &Function, inst: Inst, direction: Property) -> impl Iterator<Item = (Slot, bool)> {
    let instr = function.instr(inst);
    let flag = if matches!(direction, Property::MayStore) { MemFlags::STORE } else { MemFlags::LOAD };
    let described = instr.memory.iter().filter(move |access| access.flags.contains(flag)).filter_map(move |access| {
        match access.base {
            MemBase::Slot(slot) => {
                Some((slot, access.offset == 0 && access.bytes().is_some_and(|bytes| bytes >= function[slot].size)))
            }
            _ => None,
        }
    });
    let is_undescribed =
        function.is(inst, direction) && !instr.memory.iter().any(|access| matches!(access.base, MemBase::Slot(_)));
    let operands = if is_undescribed { instr.operands } else { &[] };
    let named = operands.iter().filter_map(|operand| operand.slot());
    // Without a memory operand, an access at offset zero is taken to cover the object, as llc takes it.
    described.chain(named.map(move |slot| {
        (
            slot,
            instr.memory.is_empty()
                && instr.operands.iter().filter_map(|operand| operand.imm()).all(|value| matches!(value, 0 | 1)),
        )
    }))
}

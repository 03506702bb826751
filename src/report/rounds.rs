//! One run of the allocator, indexed by value. A *value* is a register that the allocator was given,
//! with all the pieces that it cut from it.

use super::history::History;
use super::pressure::Pressure;
use crate::analysis::{DefUse, Frequencies, Interval, IntervalBuilder, Numbering};
use crate::context::decisions::{Allocation, Decision, RangeEvent, Step};
use crate::cost::{Classifier, Kind, Tallies, Tally, frequencies};
use crate::machine::PReg;
use crate::mir::{Block, Function, Inst, Slot, VReg};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Value<'h> {
    pub events: Vec<&'h RangeEvent>,
    /// The pieces that ended in a register.
    pub placed: Vec<(VReg, PReg)>,
    pub slot: Option<Slot>,
    /// The code that the allocator added for it.
    pub added: Vec<(Inst, Kind)>,
    pub tallies: Tallies,
}

impl Value<'_> {
    pub fn is_spilled(&self) -> bool {
        self.events.iter().any(|event| matches!(event.step, Step::Spilled))
    }
}

/// A function with the intervals of some of its registers.
pub struct Liveness<'h> {
    pub function: &'h Function,
    pub numbering: Numbering,
    pub intervals: BTreeMap<VReg, Interval>,
    /// What stands at each position of the numbering: a block's label, or an instruction.
    pub rows: Vec<(Block, Option<Inst>)>,
}

/// The labels and instructions of `function`, debug instructions aside.
pub fn rows(function: &Function) -> impl Iterator<Item = (Block, Option<Inst>)> {
    function.blocks().flat_map(move |block| {
        let code = function.insts(block).filter(move |&inst| !function.instr(inst).is_debug());
        [None].into_iter().chain(code.map(Some)).map(move |inst| (block, inst))
    })
}

impl<'h> Liveness<'h> {
    pub fn new(function: &'h Function, regs: impl Iterator<Item = VReg>, by_lane: bool) -> Self {
        let numbering = Numbering::new(function);
        let def_use = DefUse::new(function);
        let mut builder = IntervalBuilder::default();
        let build = |reg| {
            let by_lane = by_lane && function.machine.has_disjoint_parts(function.class(reg));
            (reg, builder.build(function, &numbering, reg, &def_use[reg], by_lane))
        };
        let intervals = regs.filter(|&reg| !def_use[reg].is_empty()).map(build).collect();
        Liveness { function, numbering, intervals, rows: rows(function).collect() }
    }
}

pub struct Round<'h> {
    pub allocation: &'h Allocation,
    pub values: BTreeMap<VReg, Value<'h>>,
    /// The code that the pass was given, with the values' ranges.
    pub before: Liveness<'h>,
    /// The code before the rewrite, with the pieces' ranges.
    pub after: Liveness<'h>,
    pub pressure: Pressure,
    pub frequency: Frequencies,
    /// The pass's result with its frequencies; an instruction may have moved since the rewrite.
    finished: (&'h Function, Frequencies),
    originals: FxHashMap<VReg, VReg>,
}

impl<'h> Round<'h> {
    /// A target may allocate its classes in several rounds.
    pub fn all(history: &'h History) -> Vec<Self> {
        let mut rounds = Vec::new();
        let mut events = Vec::new();
        for (before, stage) in history.stages.iter().zip(&history.stages[1..]) {
            for decision in &stage.decisions {
                match decision {
                    Decision::Range(event) => events.push(event),
                    Decision::Allocated(allocation) if !events.is_empty() => {
                        let ends = [&before.function, &stage.function];
                        rounds.push(Round::new(history, ends, allocation, std::mem::take(&mut events)))
                    }
                    _ => {}
                }
            }
        }
        rounds
    }

    fn new(
        history: &History,
        [given, result]: [&'h Function; 2],
        allocation: &'h Allocation,
        events: Vec<&'h RangeEvent>,
    ) -> Self {
        let mut values = BTreeMap::<VReg, Value>::new();
        for event in events {
            values.entry(event.original).or_default().events.push(event);
        }
        let before = Liveness::new(given, values.keys().copied(), allocation.by_lane);
        let classed = before.intervals.iter().map(|(&reg, interval)| (given.class(reg), interval));
        let mut round = Round {
            pressure: Pressure::new(history.backend, &allocation.orders, &before.numbering, classed),
            after: Liveness::new(
                &allocation.function,
                allocation.assigned.iter().map(|&(reg, _)| reg),
                allocation.by_lane,
            ),
            frequency: frequencies(&allocation.function),
            finished: (result, frequencies(result)),
            originals: allocation.pieces.iter().copied().collect(),
            allocation,
            values,
            before,
        };
        for &(piece, reg) in &allocation.assigned {
            if round.after.intervals.contains_key(&piece) {
                round.values.entry(round.original(piece)).or_default().placed.push((piece, reg));
            }
        }
        round.charge_added_code(history);
        round
    }

    pub fn original(&self, piece: VReg) -> VReg {
        self.originals.get(&piece).copied().unwrap_or(piece)
    }

    pub fn runs(&self, inst: Inst) -> f64 {
        let (result, frequency) = &self.finished;
        if result.is_removed(inst) {
            self.frequency[self.after.function.block_of(inst)]
        } else {
            frequency[result.block_of(inst)]
        }
    }

    /// The costliest instruction that was added for `value`.
    pub fn hottest(&self, value: &Value) -> Option<Inst> {
        let cost = |&(inst, kind): &(Inst, Kind)| kind.price() * self.runs(inst);
        value.added.iter().rev().max_by(|a, b| cost(a).total_cmp(&cost(b))).map(|&(inst, _)| inst)
    }

    fn charge_added_code(&mut self, history: &History) {
        let function = &self.allocation.function;
        let classifier = Classifier::new(function, history.backend);
        let accesses: FxHashMap<_, _> =
            self.allocation.accesses.iter().map(|&(inst, slot, reg)| (inst, (slot, reg))).collect();
        let homes: FxHashMap<VReg, PReg> = self.allocation.assigned.iter().copied().collect();
        let first_new = self.before.function.inst_count();
        for inst in function.all_insts().filter(|inst| inst.as_u32() as usize >= first_new) {
            let home = |index: usize| homes.get(&function.instr(inst).operands.get(index)?.virt()?);
            let vanishes = function.instr(inst).as_copy().is_some() && home(0) == home(1);
            if vanishes {
                continue;
            }
            let result = || function.instr(inst).defs().find_map(|def| def.reg.virt()).map(|reg| self.original(reg));
            let owner = accesses.get(&inst).map(|&(_, reg)| reg).or_else(result);
            let runs = self.runs(inst);
            let Some(value) = owner.and_then(|owner| self.values.get_mut(&owner)) else { continue };
            let slot = accesses.get(&inst).map(|&(slot, _)| slot);
            value.slot = value.slot.or(slot);
            classifier.each(inst, |kind, count| {
                if slot.is_some() || matches!(kind, Kind::Copy | Kind::Remat) {
                    value.tallies[kind] += Tally::of(count, runs);
                    value.added.push((inst, kind));
                }
            });
        }
    }
}

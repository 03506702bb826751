//! Attributes the spill code of an allocated function to values, loops and source lines.

use super::variables::{Variables, made_by, makes_constant};
use super::webs::{Access, Webs};
use crate::analysis::{Cycle, Cycles, Frequencies, Order};
use crate::cost::{Classifier, Kind, Tallies, Tally};
use crate::machine::{PReg, Property};
use crate::mir::{Block, Function, Inst, MemBase, MemFlags, ObjectKind, Slot};
use crate::report::history::{History, Site};
use crate::report::stats::{Figures, rounded};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize, JsonSchema)]
pub struct SpilledValue {
    /// The source variables that it holds, where there is debug information.
    pub variables: Vec<String>,
    /// What makes it, if that is one instruction on every path to a store.
    pub made_by: Option<String>,
    pub slot: String,
    /// Its stores and loads.
    pub figures: Figures,
    /// The costliest of those.
    pub hottest: Site,
    /// The `header` of the innermost loop around that.
    pub hottest_loop: Option<String>,
    /// The `file:line:column` of each.
    pub sources: BTreeSet<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct LoopCost {
    pub header: String,
    /// The `file:line:column` of its start.
    pub source: Option<String>,
    /// One for an outermost loop.
    pub depth: u32,
    /// How often its header runs in one call.
    pub runs: f64,
    /// How many calls it has. As in `figures`, inner loops do not count.
    pub calls: u64,
    pub figures: Figures,
}

#[derive(Default)]
pub struct Spills {
    pub values: Vec<SpilledValue>,
    pub loops: Vec<LoopCost>,
    /// The variables that are at some time in each stack object.
    pub variables_by_slot: BTreeMap<String, BTreeSet<String>>,
}

/// What is known of a register's value.
#[derive(Clone, Default, PartialEq)]
struct Held {
    variables: BTreeSet<String>,
    maker: Option<Inst>,
    /// The web that it has been stored to or loaded from.
    web: Option<usize>,
}

type Registers = Vec<(PReg, Held)>;

/// The accesses of one value.
#[derive(Default)]
struct Group {
    insts: Vec<Inst>,
    maker: Option<Inst>,
}

struct Surveyor<'h> {
    history: &'h History<'h>,
    function: &'h Function,
    classifier: Classifier<'h>,
    cycles: Cycles,
    frequency: Frequencies,
    variables: Variables<'h>,
    accesses: Vec<Access>,
    /// The position of each instruction among `accesses`.
    numbers: FxHashMap<Inst, usize>,
    /// By the leaders of webs.
    known: FxHashMap<usize, Held>,
    variables_by_slot: BTreeMap<String, BTreeSet<String>>,
}

fn spill_access(function: &Function, classifier: &Classifier, inst: Inst) -> Option<Access> {
    classifier.kind(inst).filter(|kind| matches!(kind, Kind::Spill | Kind::Reload | Kind::Folded))?;
    let instr = function.instr(inst);
    let described = instr.memory.iter().filter_map(|access| match access.base {
        MemBase::Slot(slot) => Some((slot, access.flags.contains(MemFlags::LOAD))),
        _ => None,
    });
    let named =
        instr.operands.iter().filter_map(|operand| Some((operand.slot()?, function.is(inst, Property::MayLoad))));
    let mut all = described.chain(named).filter(|&(slot, _)| function[slot].kind == ObjectKind::Spill);
    let (slot, reads) = all.next()?;
    Some(Access { inst, slot, reads: reads || all.any(|other| other == (slot, true)) })
}

impl Surveyor<'_> {
    /// What the registers hold at the start of `block`: what all its predecessors, if they have been seen, agree on.
    fn on_entry(&self, block: Block, on_exit: &FxHashMap<Block, Registers>) -> Registers {
        let mut exits = self.function.predecessors(block).iter().map(|predecessor| on_exit.get(predecessor));
        let mut registers = exits.next().flatten().cloned().unwrap_or_default();
        for exit in exits {
            registers.retain(|entry| exit.is_some_and(|exit| exit.contains(entry)));
        }
        registers
    }

    /// Follows values through the registers of `block`, to learn what each web holds.
    fn name_webs(&mut self, block: Block, webs: &Webs, registers: &mut Registers) {
        let function = self.function;
        let mut slots = FxHashMap::<Slot, usize>::default();
        for inst in function.insts(block) {
            if let Some((name, place)) = self.variables.placed_by(function.instr(inst)) {
                let web = if let Some(slot) = place.slot() {
                    let holders = self.variables_by_slot.entry(self.history.names.slot(function, slot));
                    holders.or_default().insert(name.clone());
                    slots.get(&slot).copied().or(webs.entering(block, slot))
                } else if let Some(reg) = place.reg().and_then(|operand| operand.reg.phys()) {
                    let held = holding(function, registers, reg);
                    if held.maker.is_some_and(|maker| makes_constant(function, maker)) {
                        continue;
                    }
                    held.variables.insert(name.clone());
                    held.web
                } else {
                    None
                };
                if let Some(web) = web {
                    self.known.entry(web).or_default().variables.insert(name);
                }
            } else if !function.instr(inst).is_debug() {
                let web = self.numbers.get(&inst).map(|&number| (self.accesses[number].slot, webs.leaders[number]));
                slots.extend(web);
                self.follow(inst, web.map(|(_, web)| web), registers);
            }
        }
    }

    fn follow(&mut self, inst: Inst, web: Option<usize>, registers: &mut Registers) {
        let function = self.function;
        let instr = function.instr(inst);
        let kind = self.classifier.kind(inst);
        let reserved = self.classifier.reserved();
        let source =
            instr.uses().filter_map(|operand| operand.reg.phys()).find(|&reg| !reserved.meets(function.machine, reg));
        let mut result = Held { maker: Some(inst), ..Held::default() };
        match (kind, web, source) {
            (Some(Kind::Spill), Some(web), Some(source)) => {
                let held = holding(function, registers, source);
                held.web = Some(web);
                let known = self.known.entry(web).or_default();
                known.variables.extend(held.variables.iter().cloned());
                known.maker = known.maker.or(held.maker);
            }
            (Some(Kind::Reload), ..) => result = Held { web, ..Held::default() },
            (Some(Kind::Copy), _, Some(source)) => {
                let held = holding(function, registers, source).clone();
                result = Held { maker: held.maker.or(result.maker), ..held };
            }
            _ => {}
        }
        registers.retain(|&(reg, _)| {
            instr.masks().all(|mask| function.mask(mask).preserves(reg))
                && instr.phys_defs().all(|written| !function.machine.overlap(written, reg))
        });
        for (position, operand) in instr.operands.iter().enumerate() {
            if let Some(reg) = operand.reg().filter(|operand| operand.is_def()).and_then(|operand| operand.reg.phys()) {
                let mut held = result.clone();
                held.variables.extend(self.variables.defined_by(instr, position).iter().cloned());
                registers.push((reg, held));
            }
        }
    }

    fn tallies(&self, insts: impl Iterator<Item = Inst>) -> Tallies {
        let mut tallies = Tallies::default();
        for inst in insts {
            let runs = self.frequency[self.function.block_of(inst)];
            self.classifier.each(inst, |kind, count| tallies[kind] += Tally::of(count, runs));
        }
        tallies
    }

    /// Webs of one slot that hold the same variables are one value.
    fn values(&self, webs: &Webs) -> Vec<SpilledValue> {
        let unknown = Held::default();
        let mut groups = BTreeMap::<_, Group>::new();
        for (access, &web) in self.accesses.iter().zip(&webs.leaders) {
            let known = self.known.get(&web).unwrap_or(&unknown);
            let key = (access.slot, &known.variables, known.variables.is_empty().then_some(web));
            let group = groups.entry(key).or_default();
            group.insts.push(access.inst);
            group.maker = group.maker.or(known.maker);
        }
        let described =
            groups.into_iter().filter_map(|((slot, variables, _), group)| self.value(slot, variables, group));
        let mut values: Vec<SpilledValue> = described.collect();
        values.sort_by(|a, b| b.figures.cost.total_cmp(&a.figures.cost));
        values
    }

    fn value(&self, slot: Slot, variables: &BTreeSet<String>, Group { insts, maker }: Group) -> Option<SpilledValue> {
        let cost = |inst: Inst| self.tallies([inst].into_iter()).cost();
        let hottest = insts.iter().copied().rev().max_by(|&a, &b| cost(a).total_cmp(&cost(b)))?;
        Some(SpilledValue {
            variables: variables.iter().cloned().collect(),
            made_by: maker.map(|maker| made_by(self.history, maker)),
            slot: self.history.names.slot(self.function, slot),
            figures: Figures::of_added(&self.tallies(insts.iter().copied())),
            hottest: self.history.site(self.function, hottest),
            hottest_loop: self.cycles.of(self.function.block_of(hottest)).map(|cycle| self.header(cycle)),
            sources: insts.iter().filter_map(|&inst| self.history.site(self.function, inst).source).collect(),
        })
    }

    fn header(&self, cycle: Cycle) -> String {
        self.history.block(self.cycles.header(cycle))
    }

    fn loops(&self) -> Vec<LoopCost> {
        let function = self.function;
        let mut bodies = BTreeMap::<Cycle, Vec<Inst>>::new();
        for block in function.blocks() {
            if let Some(cycle) = self.cycles.of(block) {
                let code = function.insts(block).filter(|&inst| !function.is(inst, Property::Meta));
                bodies.entry(cycle).or_default().extend(code);
            }
        }
        let describe = |(cycle, body): (Cycle, Vec<Inst>)| {
            let header = self.cycles.header(cycle);
            LoopCost {
                header: self.header(cycle),
                source: function.first(header).and_then(|first| self.history.site(function, first).source),
                depth: self.cycles.depth(header),
                runs: rounded(self.frequency[header]),
                calls: body.iter().filter(|&&inst| function.is(inst, Property::Call)).count() as u64,
                figures: Figures::of_added(&self.tallies(body.into_iter())),
            }
        };
        let mut loops: Vec<LoopCost> =
            bodies.into_iter().map(describe).filter(|each| each.figures.cost > 0.0).collect();
        loops.sort_by(|a, b| b.figures.cost.total_cmp(&a.figures.cost));
        loops
    }
}

fn holding<'r>(function: &Function, registers: &'r mut Registers, reg: PReg) -> &'r mut Held {
    let found = registers.iter().position(|&(other, _)| function.machine.overlap(other, reg));
    let position = found.unwrap_or_else(|| {
        registers.push((reg, Held::default()));
        registers.len() - 1
    });
    &mut registers[position].1
}

impl Spills {
    pub fn new(history: &History) -> Self {
        let function = history.output();
        if function.block_count() == 0 {
            return Spills::default();
        }
        let order = Order::new(function);
        let cycles = Cycles::new(function, &order);
        let classifier = Classifier::new(function, history.backend);
        let accesses: Vec<Access> =
            function.all_insts().filter_map(|inst| spill_access(function, &classifier, inst)).collect();
        let mut surveyor = Surveyor {
            history,
            function,
            frequency: Frequencies::new(function, &order, &cycles),
            variables: Variables::new(history),
            numbers: accesses.iter().map(|access| access.inst).zip(0..).collect(),
            accesses,
            known: FxHashMap::default(),
            variables_by_slot: BTreeMap::new(),
            classifier,
            cycles,
        };
        let webs = Webs::new(function, &surveyor.accesses);
        let mut on_exit = FxHashMap::default();
        for &block in &order.reverse_postorder {
            let mut registers = surveyor.on_entry(block, &on_exit);
            surveyor.name_webs(block, &webs, &mut registers);
            on_exit.insert(block, registers);
        }
        Spills {
            values: surveyor.values(&webs),
            loops: surveyor.loops(),
            variables_by_slot: surveyor.variables_by_slot,
        }
    }
}

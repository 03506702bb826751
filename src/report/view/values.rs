//! The values of a page, each with its story, and which of them each operand names.

use crate::machine::PReg;
use crate::mir::{Function, Inst, MemBase, Operand, VReg};
use crate::report::allocated::{Allocated, Label, Mention, Origins, Port, virtual_register};
use crate::report::explain::Narrator;
use crate::report::history::History;
use crate::report::rounds::Round;
use crate::report::survey::{Squeezes, ValueCost};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize, JsonSchema)]
pub struct ValueView {
    /// Its virtual register, or `#` and its position if none is known.
    name: String,
    /// What it is called in the source, or what makes it.
    pub title: String,
    variables: Vec<String>,
    cost: f64,
    slot: Option<String>,
    /// The id of the costliest instruction that was added for it.
    hottest: Option<u32>,
    heading: String,
    /// Its story, as labelled lines.
    story: Vec<(&'static str, String)>,
}

/// The physical registers and spill slots that an instruction names, in order, each with the position of its value.
pub type Links = Vec<(String, Option<usize>)>;

/// What tells a value from the others in every stage.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Labelled(Label),
    FirstAt(Inst, Port),
}

#[derive(Default)]
pub struct Catalogue {
    pub values: Vec<ValueView>,
    /// For the name of each virtual register, the position of its value.
    pub registers: BTreeMap<String, usize>,
    positions: FxHashMap<Key, usize>,
}

fn virtual_registers(history: &History, rounds: &[Round]) -> BTreeSet<VReg> {
    let mut regs = BTreeSet::new();
    let stages = history.stages.iter().map(|stage| &stage.function);
    for function in stages.chain(rounds.iter().map(|round| round.after.function)) {
        let operands = function.all_insts().flat_map(|inst| function.instr(inst).regs());
        regs.extend(operands.filter_map(|operand| operand.reg.virt()));
    }
    regs.extend(rounds.iter().flat_map(|round| round.allocation.pieces.iter().map(|&(piece, _)| piece)));
    regs
}

/// What the physical registers and slots of `function` stand for, by the record of mirtool's allocator.
pub fn origins(function: &Function, rounds: &[Round]) -> Origins {
    let mut origins = Origins::default();
    for inst in function.all_insts() {
        for (index, _) in function.instr(inst).indexed_regs().filter(|(_, operand)| operand.reg.phys().is_some()) {
            origins.extend(virtual_register(function, inst, index).map(|reg| ((inst, Port::Operand(index)), reg)));
        }
    }
    for round in rounds {
        add_origins_of_round(&mut origins, function, round);
    }
    origins
}

/// An operand counts only if `function` still has it in the register that `round` gave it.
fn add_origins_of_round(origins: &mut Origins, function: &Function, round: &Round) {
    let is_there = |inst: Inst| (inst.as_u32() as usize) < function.inst_count() && !function.is_removed(inst);
    let given = round.after.function;
    let homes: FxHashMap<VReg, PReg> = round.allocation.assigned.iter().copied().collect();
    for inst in given.all_insts().filter(|&inst| is_there(inst)) {
        for (index, operand) in given.instr(inst).indexed_regs() {
            let home = operand.reg.phys().or_else(|| homes.get(&operand.reg.virt()?).copied());
            let now = function.instr(inst).operands.get(index).and_then(Operand::phys);
            if home.zip(now).is_some_and(|(home, now)| function.machine.overlap(home, now))
                && let Some(reg) = virtual_register(given, inst, index)
            {
                origins.insert((inst, Port::Operand(index)), round.original(reg));
            }
        }
    }
    for &(inst, _, reg) in round.allocation.accesses.iter().filter(|&&(inst, ..)| is_there(inst)) {
        for access in function.instr(inst).memory {
            if let MemBase::Slot(slot) = access.base {
                origins.insert((inst, Port::Slot(slot)), reg);
            }
        }
    }
}

impl Catalogue {
    /// It starts with the values that mirtool's passes have seen in virtual registers.
    pub fn new(history: &History, rounds: &[Round]) -> Self {
        let narrator = Narrator::new(history, rounds);
        let mut catalogue = Catalogue::default();
        for reg in virtual_registers(history, rounds) {
            let value = narrator.value_of(reg);
            let position = catalogue.position(Key::Labelled(Label::Virtual(value)), |_| {
                let story = narrator.story(value);
                let hottest = rounds.iter().find_map(|round| round.hottest(round.values.get(&value)?));
                ValueView {
                    title: story.title(),
                    heading: story.heading(),
                    story: story.lines(false),
                    name: story.register,
                    variables: story.variables,
                    cost: story.figures.cost,
                    slot: story.slot,
                    hottest: hottest.map(Inst::as_u32),
                }
            });
            catalogue.positions.insert(Key::Labelled(Label::Virtual(reg)), position);
            catalogue.registers.insert(history.names.own_reg(reg), position);
        }
        catalogue
    }

    fn position(&mut self, key: Key, describe: impl FnOnce(usize) -> ValueView) -> usize {
        *self.positions.entry(key).or_insert_with(|| {
            self.values.push(describe(self.values.len()));
            self.values.len() - 1
        })
    }

    pub fn of_register(&self, reg: VReg) -> Option<usize> {
        self.positions.get(&Key::Labelled(Label::Virtual(reg))).copied()
    }

    /// The position of each value of `allocated`. Those that are new are added, unless they are undefined.
    pub fn admit(&mut self, allocated: &Allocated) -> Vec<Option<usize>> {
        let squeezes = Squeezes::new(allocated);
        let mut positions = Vec::new();
        for (number, value) in allocated.values.iter().enumerate() {
            let Some(first) = value.mentions.iter().find(|mention| mention.reads || mention.writes) else {
                positions.push(None);
                continue;
            };
            let key = value.label.map_or(Key::FirstAt(first.inst, first.port), Key::Labelled);
            let position = self.position(key, |position| {
                let cost = ValueCost::new(allocated, &squeezes, number);
                ValueView {
                    title: cost.title(),
                    heading: cost.heading(),
                    story: cost.lines(false),
                    name: cost.register.unwrap_or(format!("#{position}")),
                    variables: cost.name.variables,
                    cost: cost.figures.cost,
                    slot: cost.slot,
                    hottest: allocated.hottest(&value.added).map(Inst::as_u32),
                }
            });
            self.registers.extend(allocated.earlier_register(number).map(|name| (name, position)));
            positions.push(Some(position));
        }
        positions
    }

    /// `positions` are what [`Catalogue::admit`] has given for `allocated`.
    pub fn links(
        &self,
        allocated: &Allocated,
        origins: &Origins,
        positions: &[Option<usize>],
    ) -> FxHashMap<Inst, Links> {
        let mut links = FxHashMap::<Inst, Links>::default();
        for mention @ &Mention { inst, port, reg, .. } in &allocated.ranges.mentions {
            let token = match port {
                Port::Slot(slot) => Some(allocated.history.names.slot(allocated.function, slot)),
                Port::Operand(_) => reg.map(|reg| allocated.history.physical(reg)),
            };
            let known = origins.get(&(inst, port)).and_then(|&reg| self.of_register(reg));
            links
                .entry(inst)
                .or_default()
                .extend(token.map(|token| (token, known.or(positions[allocated.value_of(mention)]))));
        }
        links
    }
}

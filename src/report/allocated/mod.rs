//! Recovers the values of allocated code from the code alone, whoever allocated it: where each lives, what it is called,
//! and which of the allocator's instructions are its own.
//!
//! [`ranges`] finds the live ranges of registers and slots, and [`values`] joins those of one value. Given the code from
//! before allocation, [`matching`] says which virtual register each was.

mod matching;
mod ranges;
mod values;

pub use matching::{Earlier, virtual_register};
pub use ranges::{Location, Mention, Port, Stretch};
pub use values::{Label, Origins};

use super::history::History;
use super::naming::{Describer, Name, bindings, makes_constant};
use crate::analysis::{Cycles, Frequencies, Order};
use crate::cost::{Classifier, Kind, Tallies, Tally};
use crate::machine::PReg;
use crate::mir::{Function, Inst, Reg, Slot};
use ranges::HeldRanges;
use std::collections::BTreeSet;
use values::{Values, transfers};

#[derive(Default)]
pub struct AllocatedValue {
    pub label: Option<Label>,
    /// In the order of the code.
    pub mentions: Vec<Mention>,
    pub segments: Vec<Stretch>,
    /// The spills, reloads, copies and recomputations that are there for its sake.
    pub added: Vec<Inst>,
    /// By this code's own debug instructions.
    variables: BTreeSet<String>,
}

impl AllocatedValue {
    /// With repeats.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.mentions.iter().filter_map(|mention| if let Port::Slot(slot) = mention.port { Some(slot) } else { None })
    }
}

pub struct Allocated<'h> {
    pub history: &'h History<'h>,
    pub function: &'h Function,
    pub classifier: Classifier<'h>,
    pub cycles: Cycles,
    pub frequency: Frequencies,
    pub values: Vec<AllocatedValue>,
    pub ranges: HeldRanges,
    value_of_range: Vec<usize>,
    earlier: Option<&'h Earlier<'h>>,
    describer: Describer<'h>,
}

impl<'h> Allocated<'h> {
    /// The values of the last stage of `history`, which must have a body.
    pub fn new(history: &'h History<'h>, earlier: Option<&'h Earlier<'h>>) -> Self {
        let unknown = Origins::default();
        let origins = earlier.map_or(&unknown, |earlier| &earlier.origins);
        Allocated { earlier, ..Allocated::with_origins(history, history.output(), origins) }
    }

    /// Virtual registers that `function` still has are left out.
    pub fn with_origins(history: &'h History<'h>, function: &'h Function, origins: &Origins) -> Self {
        let order = Order::new(function);
        let cycles = Cycles::new(function, &order);
        let frequency = Frequencies::new(function, &order, &cycles);
        let classifier = Classifier::new(function, history.backend);
        let ranges = HeldRanges::new(function, &classifier);
        let Values { of_range, labels } = Values::new(function, &classifier, &ranges, &frequency, origins);
        let mut values: Vec<AllocatedValue> =
            labels.into_iter().map(|label| AllocatedValue { label, ..AllocatedValue::default() }).collect();
        for &mention in &ranges.mentions {
            values[of_range[mention.range]].mentions.push(mention);
        }
        for &segment in &ranges.segments {
            values[of_range[segment.range]].segments.push(segment);
        }
        let describer = Describer::new(history, function);
        let mut allocated = Allocated {
            history,
            function,
            classifier,
            cycles,
            frequency,
            values,
            ranges,
            describer,
            value_of_range: of_range,
            earlier: None,
        };
        allocated.charge_added_code();
        allocated.bind_variables();
        allocated
    }

    pub fn value_of(&self, mention: &Mention) -> usize {
        self.value_of_range[mention.range]
    }

    /// The value that `reg`, or a part of it, holds just after `row`.
    pub fn in_register(&self, reg: PReg, row: usize) -> Option<usize> {
        let mut units = self.function.machine.units(reg).iter();
        units
            .find_map(|&unit| self.ranges.in_location(Location::Unit(unit), row))
            .map(|range| self.value_of_range[range])
    }

    pub fn runs(&self, inst: Inst) -> f64 {
        self.frequency[self.function.block_of(inst)]
    }

    pub fn tallies(&self, insts: impl IntoIterator<Item = Inst>) -> Tallies {
        let mut tallies = Tallies::default();
        for inst in insts {
            self.classifier.each(inst, |kind, count| tallies[kind] += Tally::of(count, self.runs(inst)));
        }
        tallies
    }

    /// The costliest of `insts`, and the first among equals.
    pub fn hottest(&self, insts: &[Inst]) -> Option<Inst> {
        let cost = |inst: Inst| self.tallies([inst]).cost();
        insts.iter().copied().rev().max_by(|&a, &b| cost(a).total_cmp(&cost(b)))
    }

    fn charge_added_code(&mut self) {
        for mentions in self.ranges.mentions.chunk_by(|a, b| a.inst == b.inst) {
            let inst = mentions[0].inst;
            let slot = mentions.iter().find(|mention| mention.reg.is_none());
            let owner = match self.classifier.kind(inst) {
                None | Some(Kind::Save) => None,
                Some(_) if slot.is_some() => slot,
                Some(Kind::Spill) => mentions.iter().find(|mention| mention.reads),
                Some(_) => mentions.iter().find(|mention| mention.writes),
            };
            if let Some(owner) = owner {
                self.values[self.value_of_range[owner.range]].added.push(inst);
            }
        }
    }

    fn bind_variables(&mut self) {
        for binding in bindings(self.history, self.function) {
            let row = self.ranges.row_of(binding.inst);
            let value = match (binding.place.phys(), binding.place.slot()) {
                (Some(reg), _) => self.in_register(reg, row),
                (_, Some(slot)) => {
                    self.ranges.in_location(Location::Slot(slot), row).map(|range| self.value_of_range[range])
                }
                _ => None,
            };
            if let Some(value) = value {
                self.values[value].variables.insert(binding.variable);
            }
        }
    }

    /// The virtual register that `value` was, as the code from before allocation calls it.
    pub fn earlier_register(&self, value: usize) -> Option<String> {
        let Label::Virtual(reg) = self.values[value].label? else { return None };
        Some(self.earlier?.history.names.reg(reg))
    }

    pub fn name(&self, value: usize) -> Name {
        let value = &self.values[value];
        let variables = value.variables.iter().cloned().collect();
        match (value.label, self.earlier) {
            (Some(Label::Callers(reg)), _) => {
                Name { variables: Vec::new(), made_by: Some(format!("the caller's {}", self.history.physical(reg))) }
            }
            (Some(Label::Virtual(reg)), Some(earlier)) => {
                let name = earlier.names.of(&[reg]);
                if name.variables.is_empty() && !value.variables.is_empty() {
                    Name { variables, made_by: None }
                } else {
                    name
                }
            }
            _ if value.variables.is_empty() => Name { variables, made_by: self.describe(value) },
            _ => Name { variables, made_by: None },
        }
    }

    /// The first instruction that computes `value`, and does not just move it. Absent if it comes from the caller.
    pub fn maker(&self, value: &AllocatedValue) -> Option<Inst> {
        if value.segments.iter().any(|segment| segment.start == 0) {
            return None;
        }
        let only_moves =
            |inst: Inst| !transfers(self.function, &self.classifier, self.ranges.mentions_by(inst)).is_empty();
        value
            .mentions
            .iter()
            .filter(|mention| mention.writes)
            .map(|mention| mention.inst)
            .min_by_key(|&inst| (only_moves(inst), makes_constant(self.function, inst)))
    }

    fn describe(&self, value: &AllocatedValue) -> Option<String> {
        let Some(maker) = self.maker(value) else {
            let entering = value.segments.iter().find(|segment| segment.start == 0)?;
            let mention = value.mentions.iter().find(|mention| mention.range == entering.range)?;
            return Some(self.describer.argument(mention.reg?));
        };
        let variable = |inst: Inst, reg: Reg| {
            let read =
                self.ranges.mentions_by(inst).iter().find(|mention| mention.reads && mention.reg == reg.phys())?;
            self.values[self.value_of(read)].variables.first().cloned()
        };
        let reads = value.mentions.iter().filter(|mention| mention.reads);
        Some(self.describer.describe(
            maker,
            reads.filter_map(|mention| Some((mention.inst, mention.reg?.into()))),
            &variable,
        ))
    }

    /// The widest register that `value` is named by in `segment`.
    pub fn register_in(&self, value: &AllocatedValue, segment: &Stretch) -> Option<PReg> {
        let machine = self.function.machine;
        let Location::Unit(unit) = segment.location else { return None };
        let regs =
            value.mentions.iter().filter(|mention| mention.range == segment.range).filter_map(|mention| mention.reg);
        regs.filter(|&reg| machine.units(reg).contains(&unit))
            .max_by_key(|&reg| (machine.units(reg).len(), machine.reg_bytes(reg)))
    }
}

//! The points at which more values are live than there are registers for.
//!
//! Each instruction has three *moments*: as it reads; in between, when a call clobbers; and as it writes.

use super::seats::{Need, Seats};
use crate::analysis::{Frequencies, Interval, Numbering, Point, Segment, live_out_units, side_table, step_back};
use crate::machine::{Class, UnitSet};
use crate::mir::{Block, Function, InstrRef, Operand, VReg};
use crate::regalloc::registers::Registers;
use crate::target::Backend;
use cranelift_entity::SecondaryMap;
use std::ops::Range;

pub const READS: usize = 0;
pub const BETWEEN: usize = 1;
pub const WRITES: usize = 2;
pub const MOMENTS: usize = 3;

pub fn moment(point: Point, which: usize) -> usize {
    MOMENTS * point.position() + which
}

/// The moments at which a segment needs a place.
pub fn moments_of(segment: &Segment) -> Range<usize> {
    let Segment { start, end, .. } = *segment;
    let first = moment(start, if start == start.register() { WRITES } else { READS });
    let after = if end == end.base() {
        moment(end, READS)
    } else if end == end.dead() {
        moment(end, MOMENTS)
    } else {
        moment(end, BETWEEN)
    };
    first..after.max(first)
}

#[derive(Clone, Copy)]
pub struct Crowded {
    /// How many registers are lacking.
    pub excess: i32,
    /// How many there are.
    pub capacity: i32,
    pub frequency: f64,
}

pub struct Points {
    /// By bank, and then in the order of the code.
    pub crowded: Vec<Crowded>,
    /// For each bank and moment, how many of `crowded` come before. Empty for a bank that is never crowded.
    positions: Vec<Vec<u32>>,
    needs: SecondaryMap<VReg, Need>,
    /// For each class, the moments of the calls that preserve none of its registers.
    fatal_calls: Vec<(Class, Vec<usize>)>,
}

struct Census<'a> {
    function: &'a Function,
    numbering: &'a Numbering,
    registers: &'a Registers,
    seats: Seats,
    /// For each bank and moment, the registers that the values need.
    demands: Vec<Vec<i32>>,
    /// For each bank, the moments at which there are fewer, each with how many. The last comes first.
    shortages: Vec<Vec<(u32, i32)>>,
    fatal_calls: Vec<(Class, Vec<usize>)>,
}

impl Census<'_> {
    fn add_demand(&mut self, values: &[(VReg, &Interval)], needs: &SecondaryMap<VReg, Need>) {
        for &(reg, interval) in values {
            let Need { bank, registers } = needs[reg];
            for span in interval.whole.segments.iter().map(moments_of) {
                self.demands[bank][span.start] += registers as i32;
                self.demands[bank][span.end] -= registers as i32;
            }
        }
        for steps in &mut self.demands {
            let mut sum = 0;
            for step in steps {
                sum += *step;
                *step = sum;
            }
        }
    }

    /// `fixed` are the units that the code itself holds at `moment`, and `taken` is their number.
    #[inline]
    fn count_supply(&mut self, moment: usize, fixed: &UnitSet, taken: usize) {
        for bank in 0..self.demands.len() {
            let all = self.seats.banks[bank].len();
            // Each unit takes one seat at most.
            if self.demands[bank][moment] as usize + taken > all {
                self.note_supply(bank, moment, if taken == 0 { all } else { self.seats.free(bank, fixed, |_| true) });
            }
        }
    }

    fn note_supply(&mut self, bank: usize, moment: usize, supply: usize) {
        if self.demands[bank][moment] > supply as i32 {
            self.shortages[bank].push((moment as u32, supply as i32));
        }
    }

    /// Counts the registers that last through `call`, which clobbers at `moment`.
    fn count_preserved(&mut self, call: InstrRef, moment: usize, fixed: &UnitSet) {
        for bank in 0..self.demands.len() {
            if self.demands[bank][moment] > 0 {
                let preserved = self.seats.free(bank, fixed, |reg| self.function.masks_preserve(call, reg));
                self.note_supply(bank, moment, preserved);
            }
        }
        for (class, calls) in &mut self.fatal_calls {
            let order = self.registers.order(self.function.machine.widest_class(*class));
            if !order.iter().rev().any(|&reg| self.function.masks_preserve(call, reg)) {
                calls.push(moment);
            }
        }
    }

    fn scan_block(&mut self, block: Block, allocatable: &UnitSet) {
        let function = self.function;
        let takes_register = |operand: &Operand| {
            matches!(operand, Operand::Mask(_))
                || operand.phys().is_some_and(|reg| allocatable.meets(function.machine, reg))
        };
        let mut live = live_out_units(function, block);
        live.intersect_with(allocatable);
        let mut taken = live.count();
        for inst in function.insts_reversed(block).filter(|&inst| !function.instr(inst).is_debug()) {
            let instr = function.instr(inst);
            let point = self.numbering.of(inst);
            if instr.operands.iter().any(takes_register) {
                for reg in instr.phys_defs() {
                    live.add(function.machine, reg);
                }
                self.count_supply(moment(point, WRITES), &live, live.count());
                if instr.masks().next().is_some() {
                    self.count_preserved(instr, moment(point, BETWEEN), &live);
                }
                step_back(function, instr, &mut live);
                live.intersect_with(allocatable);
                taken = live.count();
            } else {
                self.count_supply(moment(point, WRITES), &live, taken);
            }
            self.count_supply(moment(point, READS), &live, taken);
        }
    }
}

impl Points {
    /// `numbering` must have had no insertion.
    pub fn new(
        function: &Function,
        backend: &dyn Backend,
        registers: &Registers,
        numbering: &Numbering,
        frequency: &Frequencies,
        values: &[(VReg, &Interval)],
    ) -> Self {
        debug_assert!(!numbering.has_insertions());
        let mut classes: Vec<Class> = values.iter().map(|&(reg, _)| function.class(reg)).collect();
        classes.sort_unstable();
        classes.dedup();
        let seats = Seats::new(backend, registers, &classes);
        let mut needs = side_table(function.vregs.len());
        for &(reg, interval) in values {
            let need = seats.needs[classes.partition_point(|&class| class < function.class(reg))];
            // A tuple whose parts come and go may have a single one in a register.
            needs[reg] =
                if interval.parts.is_empty() { need } else { Need { registers: need.registers.min(1), ..need } };
        }
        let allocatable = UnitSet::of(function.machine, seats.banks.iter().flatten().flatten().copied());
        let moments = moment(numbering.end(), MOMENTS) + 1;
        let demands = seats.banks.iter().map(|_| vec![0; moments]).collect();
        let shortages = vec![Vec::new(); seats.banks.len()];
        let fatal_calls = classes.iter().map(|&class| (class, Vec::new())).collect();
        let mut census = Census { function, numbering, registers, seats, demands, shortages, fatal_calls };
        census.add_demand(values, &needs);

        for rank in (0..numbering.rank_count()).rev() {
            census.scan_block(numbering.block_of_rank(rank), &allocatable);
        }
        let mut points = Points { crowded: Vec::new(), positions: Vec::new(), needs, fatal_calls: census.fatal_calls };
        points.fatal_calls.retain(|(_, calls)| !calls.is_empty());
        for (_, calls) in &mut points.fatal_calls {
            calls.reverse();
        }
        points.crowded.reserve_exact(census.shortages.iter().map(Vec::len).sum());
        for (demands, shortages) in census.demands.into_iter().zip(census.shortages) {
            points.add_bank(&demands, &shortages, numbering, frequency);
        }
        points
    }

    fn add_bank(&mut self, demands: &[i32], shortages: &[(u32, i32)], numbering: &Numbering, frequency: &Frequencies) {
        if shortages.is_empty() {
            return self.positions.push(Vec::new());
        }
        let mut positions = Vec::with_capacity(demands.len());
        for &(moment, capacity) in shortages.iter().rev() {
            let moment = moment as usize;
            let frequency = frequency[numbering.block_at_position(moment / MOMENTS)];
            positions.resize(moment + 1, self.crowded.len() as u32);
            self.crowded.push(Crowded { excess: demands[moment] - capacity, capacity, frequency });
        }
        positions.resize(demands.len(), self.crowded.len() as u32);
        self.positions.push(positions);
    }

    pub fn bank(&self, reg: VReg) -> usize {
        self.needs[reg].bank
    }

    /// How many registers `reg` takes.
    pub fn width(&self, reg: VReg) -> i32 {
        self.needs[reg].registers as i32
    }

    /// The positions in `crowded` of the points at which `reg` competes during `moments`.
    #[inline]
    pub fn during(&self, reg: VReg, moments: &Range<usize>) -> Range<u32> {
        let positions = &self.positions[self.needs[reg].bank];
        if positions.is_empty() { 0..0 } else { positions[moments.start]..positions[moments.end] }
    }

    /// Whether no register of `class` lasts through `moments`.
    #[inline]
    pub fn is_clobbered(&self, class: Class, moments: &Range<usize>) -> bool {
        let Some((_, calls)) = self.fatal_calls.iter().find(|(known, _)| *known == class) else { return false };
        calls.get(calls.partition_point(|&call| call < moments.start)).is_some_and(|call| moments.contains(call))
    }
}

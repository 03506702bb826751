//! Live ranges as bars beside the code, a column for each register and spill slot, and the pressure.

use super::listing::Listing;
use crate::analysis::{LiveRange, Point};
use crate::machine::{PReg, Property, Unit};
use crate::mir::{Instr, RegFlags, RegOperand, Slot, VReg};
use crate::report::allocated::{Allocated, Location};
use crate::report::history::History;
use crate::report::rounds::{Liveness, Round};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;
use std::iter::successors;

/// The code just before its virtual registers are replaced, or the input if it is allocated.
#[derive(Serialize, JsonSchema)]
pub struct Ranges {
    listing: Listing,
    /// Registers, then spill slots.
    columns: Vec<String>,
    /// Column, start, end and value. Start and end count half rows.
    bars: Vec<[usize; 4]>,
    /// The register of each piece.
    homes: BTreeMap<String, String>,
    banks: Vec<Curve>,
}

#[derive(Serialize, JsonSchema)]
struct Curve {
    name: &'static str,
    limit: usize,
    /// For each row, the registers that the values would need if none were spilled.
    demand: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    /// Its bank, and the first unit of its widest form.
    Register(Option<usize>, Option<Unit>),
    Slot(Slot),
}

#[derive(Default)]
struct Bars {
    name: String,
    /// The size of the register that gave the name.
    width: usize,
    spans: Vec<[usize; 3]>,
}

impl Bars {
    /// Makes one span of those of one value that touch.
    fn merge(&mut self) {
        self.spans.sort_by_key(|&[start, _, value]| (value, start));
        self.spans.dedup_by(|[start, end, value], [_, last, known]| {
            let touches = value == known && start <= last;
            if touches {
                *last = (*last).max(*end);
            }
            touches
        });
    }

    fn add(&mut self, range: &LiveRange, value: usize) {
        let half_row = |point: Point| 2 * point.position() + usize::from(point != point.base());
        for segment in &range.segments {
            let start = half_row(segment.start);
            let end = half_row(segment.end);
            match self.spans.last_mut() {
                Some([_, last, known]) if (*last, *known) == (start, value) => *last = end.max(start + 1),
                _ => self.spans.push([start, end.max(start + 1), value]),
            }
        }
    }
}

type Columns = BTreeMap<Column, Bars>;

/// The column of `element`, which has the name of the widest form that is in use.
fn column<'c>(columns: &'c mut Columns, history: &History, bank: Option<usize>, element: PReg) -> &'c mut Bars {
    let machine = history.backend.machine();
    let widest = history.backend.semantics().element(element).holder;
    let bars = columns.entry(Column::Register(bank, machine.units(widest).first().copied())).or_default();
    let width = usize::from(machine.reg_bytes(element)) + 1;
    if width > bars.width {
        bars.name = history.physical(element);
        bars.width = width;
    }
    bars
}

fn add_piece(columns: &mut Columns, history: &History, round: &Round, (piece, home): (VReg, PReg), value: usize) {
    let machine = history.backend.machine();
    let interval = &round.after.intervals[&piece];
    for element in history.backend.semantics().elements(home) {
        let units = machine.units(element);
        let Some((_, lanes)) = machine.unit_lanes(home).find(|(unit, _)| units.first() == Some(unit)) else {
            continue;
        };
        let bars = column(columns, history, round.pressure.bank_holding(machine, element), element);
        for (_, range) in interval.ranges().filter(|(held, _)| held.meets(lanes)) {
            bars.add(range, value);
        }
    }
}

/// A copy between two values that share a slot vanishes, so that one's store serves the other's reloads.
/// Maps each such value to the one under whose name they are drawn.
fn slot_mates(round: &Round) -> FxHashMap<VReg, VReg> {
    let given = round.before.function;
    let mut leaders = FxHashMap::default();
    let slot = |reg: VReg| round.values.get(&reg)?.slot;
    let leader =
        |leaders: &FxHashMap<_, _>, reg| successors(Some(reg), |reg| leaders.get(reg).copied()).last().unwrap_or(reg);
    for (to, from) in given.all_insts().filter_map(|inst| given.instr(inst).as_full_copy()) {
        let Some((to, from)) = to.virt().zip(from.virt()) else { continue };
        let [first, second] = [to, from].map(|reg| leader(&leaders, reg));
        if slot(to).is_some() && slot(to) == slot(from) && first != second {
            leaders.insert(second, first);
        }
    }
    leaders.keys().map(|&reg| (reg, leader(&leaders, reg))).collect()
}

/// A value is live in its slot as a register would be that each access to the slot wrote or read.
fn add_slots(columns: &mut Columns, history: &History, round: &Round, position: &dyn Fn(VReg) -> usize) {
    let mut function = round.after.function.clone();
    let mut stand_ins = BTreeMap::new();
    let mates = slot_mates(round);
    for &(inst, slot, reg) in &round.allocation.accesses {
        let reg = mates.get(&reg).copied().unwrap_or(reg);
        let (stand_in, _) = *stand_ins.entry(reg).or_insert_with(|| (function.new_vreg_like(reg), slot));
        let read = function.is(inst, Property::MayLoad).then(|| RegOperand::read(stand_in));
        let write = function.is(inst, Property::MayStore).then(|| RegOperand::write(stand_in));
        let operands = read.into_iter().chain(write).map(|operand| operand.with(RegFlags::IMPLICIT).into());
        function.overwrite(inst, &Instr::bare(function.instr(inst).opcode, operands));
    }
    let liveness = Liveness::new(&function, stand_ins.values().map(|&(stand_in, _)| stand_in), false);
    for (reg, (stand_in, slot)) in stand_ins {
        let bars = columns.entry(Column::Slot(slot)).or_default();
        bars.name = history.names.slot(&function, slot);
        if let Some(interval) = liveness.intervals.get(&stand_in) {
            bars.add(&interval.whole, position(reg));
        }
    }
}

/// The pressure was measured on the code before allocation; an added row repeats the row above.
fn curves(round: &Round) -> Vec<Curve> {
    let positions: FxHashMap<_, usize> = round.before.rows.iter().zip(0..).collect();
    let carried = |last: &mut usize, row| {
        *last = positions.get(row).copied().unwrap_or(*last);
        Some(*last)
    };
    let rows: Vec<usize> = round.after.rows.iter().scan(0, carried).collect();
    let banks = round.pressure.banks.iter();
    banks
        .map(|bank| Curve {
            name: bank.name,
            limit: bank.limit,
            demand: rows.iter().map(|&at| bank.demand[at]).collect(),
        })
        .collect()
}

impl Ranges {
    fn of_columns(listing: Listing, columns: Columns) -> Self {
        let numbered = columns.values().enumerate();
        let bars = numbered
            .flat_map(|(column, bars)| bars.spans.iter().map(move |&[start, end, value]| [column, start, end, value]));
        Ranges {
            listing,
            bars: bars.collect(),
            columns: columns.into_values().map(|bars| bars.name).collect(),
            homes: BTreeMap::new(),
            banks: Vec::new(),
        }
    }

    /// `position` numbers the value that a register is part of.
    pub fn new(listing: Listing, history: &History, round: &Round, position: &dyn Fn(VReg) -> usize) -> Self {
        let mut columns = Columns::new();
        let placed = || round.values.values().flat_map(|value| value.placed.iter().copied());
        for placed in placed() {
            add_piece(&mut columns, history, round, placed, position(placed.0));
        }
        add_slots(&mut columns, history, round, position);
        Ranges {
            homes: placed().map(|(piece, home)| (history.names.reg(piece), history.physical(home))).collect(),
            banks: curves(round),
            ..Ranges::of_columns(listing, columns)
        }
    }

    /// `positions` number the values of `allocated`.
    pub fn of_allocated(listing: Listing, allocated: &Allocated, positions: &[Option<usize>]) -> Self {
        let Allocated { history, function, .. } = allocated;
        let mut columns = Columns::new();
        for (value, position) in
            allocated.values.iter().zip(positions).filter_map(|(value, position)| Some((value, (*position)?)))
        {
            for segment in &value.segments {
                let bars = match segment.location {
                    Location::Slot(slot) => {
                        let named = || Bars { name: history.names.slot(function, slot), ..Bars::default() };
                        columns.entry(Column::Slot(slot)).or_insert_with(named)
                    }
                    Location::Unit(unit) => {
                        let Some(reg) = allocated.register_in(value, segment) else { continue };
                        let mut elements = history.backend.semantics().elements(reg).into_iter();
                        let Some(element) = elements.find(|&element| function.machine.units(element).contains(&unit))
                        else {
                            continue;
                        };
                        column(&mut columns, history, None, element)
                    }
                };
                bars.spans.push([segment.start, segment.end, position]);
            }
        }
        for bars in columns.values_mut() {
            bars.merge();
        }
        Ranges::of_columns(listing, columns)
    }
}

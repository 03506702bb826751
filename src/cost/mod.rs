//! The cost model: what an allocation adds to one call of a function, by the branch probabilities.
//!
//! It reads only the allocated code, with or without its prologue, so it judges llc's allocations as
//! it does mirtool's. A cost is in executed instructions plus executed memory accesses.

mod calls;
mod classify;
mod frame;

pub use calls::Call;
pub use classify::{Classifier, access_flags};
pub use frame::{FrameUse, Purpose, Saves};

use crate::analysis::{Cycles, Frequencies, Order};
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Block, Function};
use crate::target::{Backend, Residency};
use std::ops::{AddAssign, Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Spill,
    Reload,
    /// An access to a spill slot by an instruction that does other work.
    Folded,
    Copy,
    /// A constant or address computed from nothing. Allocated code does not show which are repeats, so all count.
    Remat,
    /// The save or the restore of one callee-saved register.
    Save,
}

impl Kind {
    pub const ALL: [Kind; 6] = [Kind::Spill, Kind::Reload, Kind::Folded, Kind::Copy, Kind::Remat, Kind::Save];

    pub const fn price(self) -> f64 {
        match self {
            Kind::Spill | Kind::Reload | Kind::Save => 2.0,
            Kind::Folded | Kind::Copy | Kind::Remat => 1.0,
        }
    }

    /// Its column in tables and its key in JSON.
    pub fn plural(self) -> &'static str {
        ["spills", "reloads", "folded", "copies", "remats", "saves"][self as usize]
    }
}

/// How many there are in the code, and how often they run in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub runs: f64,
}

impl Tally {
    pub fn of(count: u64, frequency: f64) -> Self {
        Tally { count, runs: count as f64 * frequency }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.count = self.count.saturating_add(other.count);
        self.runs += other.runs;
    }
}

/// A tally for each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tallies([Tally; Kind::ALL.len()]);

impl Tallies {
    pub fn cost(&self) -> f64 {
        Kind::ALL.into_iter().map(|kind| kind.price() * self[kind].runs).sum()
    }
}

impl AddAssign for Tallies {
    fn add_assign(&mut self, other: Tallies) {
        for kind in Kind::ALL {
            self[kind] += other[kind];
        }
    }
}

impl Index<Kind> for Tallies {
    type Output = Tally;
    fn index(&self, kind: Kind) -> &Tally {
        &self.0[kind as usize]
    }
}

impl IndexMut<Kind> for Tallies {
    fn index_mut(&mut self, kind: Kind) -> &mut Tally {
        &mut self.0[kind as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub tallies: Tallies,
    /// All the instructions that emit code.
    pub instructions: Tally,
    /// How many allocatable registers the code names; registers that overlap count once.
    pub registers: u64,
    pub frame: FrameUse,
    pub calls: Vec<Call>,
    /// On a GPU.
    pub residency: Option<Residency>,
}

pub fn frequencies(function: &Function) -> Frequencies {
    let order = Order::new(function);
    Frequencies::new(function, &order, &Cycles::new(function, &order))
}

impl Cost {
    pub fn of(function: &Function, backend: &dyn Backend) -> Self {
        if function.block_count() == 0 {
            return Cost::default();
        }
        let classifier = Classifier::new(function, backend);
        let frequency = frequencies(function);
        let is_framed = is_framed(function, backend);
        let pending = if is_framed { Vec::new() } else { pending_saves(function, backend) };
        let mut cost = Cost {
            registers: registers_used(function, backend),
            frame: FrameUse::of(function, classifier.saves(), is_framed, &pending),
            calls: calls::calls(function),
            residency: backend.waves().and_then(|waves| waves.residency(function)),
            ..Cost::default()
        };
        for block in function.blocks() {
            for inst in function.insts(block).filter(|&inst| !function.is(inst, Property::Meta)) {
                cost.instructions += Tally::of(1, frequency[block]);
                classifier.each(inst, |kind, count| cost.tallies[kind] += Tally::of(count, frequency[block]));
            }
        }
        for block in save_and_restore_blocks(function) {
            cost.tallies[Kind::Save] += Tally::of(pending.len() as u64, frequency[block]);
        }
        cost
    }
}

/// Whether `function` is past frame lowering.
pub fn is_framed(function: &Function, backend: &dyn Backend) -> bool {
    let frame = &function.frame;
    // A wave's scalar registers are saved during allocation, which already sets the flag.
    let awaits_frame = || {
        let mut code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
        code.any(|instr| {
            instr.operands.iter().any(|operand| operand.slot().is_some()) || backend.call_frame_marker(instr).is_some()
        }) || !pending_saves(function, backend).is_empty()
    };
    frame.is_callee_saved_info_valid && (backend.waves().is_none() || frame.stack_size > 0 || !awaits_frame())
}

/// The callee-saved registers that a prologue will have to save.
fn pending_saves(function: &Function, backend: &dyn Backend) -> Vec<PReg> {
    let machine = function.machine;
    let mut written = UnitSet::new(machine);
    let mut masks = Vec::new();
    for inst in function.all_insts().filter(|&inst| !function.is(inst, Property::Return)) {
        for reg in function.instr(inst).phys_defs() {
            written.add(machine, reg);
        }
        masks.extend(function.instr(inst).masks().find(|mask| !masks.contains(mask)));
    }
    let shape = backend.frame_shape(function);
    let registers = backend.frame_registers();
    if shape.has_frame_pointer {
        written.add(machine, registers.frame);
        if let Some(link) = registers.link {
            written.add(machine, link);
        }
    }
    if shape.has_base_pointer {
        written.add(machine, registers.base);
    }
    let mut saved = backend.callee_saved(function).unwrap_or_default();
    if let Some(waves) = backend.waves() {
        let in_lanes = function.all_insts().filter_map(|inst| waves.lane_transfer(function.instr(inst))?.reg.phys());
        let done = UnitSet::of(machine, in_lanes.chain(function.frame.callee_saves().map(|(_, save)| save.reg)));
        saved.retain(|&reg| !done.meets(machine, reg));
    }
    saved.retain(|&reg| written.meets(machine, reg) || masks.iter().any(|&mask| !function.mask(mask).preserves(reg)));
    saved
}

fn save_and_restore_blocks(function: &Function) -> Vec<Block> {
    let frame = &function.frame;
    if frame.save_points.is_empty() {
        function.blocks().filter(|&block| function.is_return_block(block)).chain([function.entry()]).collect()
    } else {
        frame.save_points.iter().chain(&frame.restore_points).map(|&(block, _)| block).collect()
    }
}

fn registers_used(function: &Function, backend: &dyn Backend) -> u64 {
    let machine = function.machine;
    let reserved = backend.reserved(function);
    let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    let explicit = code.flat_map(|instr| instr.regs()).filter(|operand| !operand.is_implicit());
    let mut named: Vec<PReg> = explicit.filter_map(|operand| operand.reg.phys()).collect();
    named.sort_unstable();
    named.dedup();
    named.retain(|&reg| machine.is_allocatable(reg) && !reserved.meets(machine, reg));
    distinct_elements(backend, named.into_iter()) as u64
}

/// How many separate registers `regs` come to: a tuple is its elements, and what overlaps counts once.
pub fn distinct_elements(backend: &dyn Backend, regs: impl Iterator<Item = PReg>) -> usize {
    let machine = backend.machine();
    let mut elements: Vec<PReg> = regs.flat_map(|reg| backend.semantics().elements(reg)).collect();
    elements.sort_by_key(|&reg| std::cmp::Reverse(machine.units(reg).len()));
    let mut seen = UnitSet::new(machine);
    let is_new = |&reg: &PReg| {
        let is_new = !seen.meets(machine, reg);
        seen.add(machine, reg);
        is_new
    };
    elements.into_iter().filter(is_new).count()
}

//! Saves a callee-saved register apart from the prologue, on just the paths that use it.
//!
//! Each edge bundle has the register either *intact* or *saved*; the cheapest such division is a
//! minimum cut. A block that needs the register, or whose two ends differ, saves it at its start or
//! restores it at its end. That never happens inside a cycle, so a wrong guess at the branch
//! probabilities costs little.
//!
//! The saves are ordinary spills, and the register stays off the function's list of saves. llc's later
//! passes therefore take it to be live everywhere, and leave it alone.

use super::layout::{UNWINDING_REACH, extent_of_objects};
use super::saves::{frame_blocks, framed_blocks};
use crate::analysis::{Bundles, Cycles, Frequencies, Network, Order, UNCUTTABLE};
use crate::knobs::Settings;
use crate::machine::{Class, PReg, UnitSet};
use crate::mir::{Block, Function, Inst, Operand, Place, Problem, RegOperand, Slot};
use crate::pass::unwind_cost;
use crate::target::{FrameShape, Frames};
use cranelift_entity::SecondaryMap;

/// The price of an instruction that runs as often as the prologue. Each also costs one for its size.
const PROLOGUE_PRICE: f64 = 48.0;
/// One bit stands for each register.
type Set = u64;

/// A register that is saved apart.
pub struct Apart {
    pub reg: PReg,
    pub slot: Slot,
    pub saves: Vec<Inst>,
    pub restores: Vec<Inst>,
}

/// What a block does with the registers.
#[derive(Clone, Copy, Default)]
struct Needs {
    anywhere: Set,
    /// A save cannot go before the block's start, nor a restore after its end.
    at_ends: [Set; 2],
}

struct Planner<'a> {
    function: &'a Function,
    bundles: Bundles,
    /// The blocks between prologue and epilogue, each with the price of a save or restore in it.
    blocks: Vec<(Block, u32)>,
    needs: SecondaryMap<Block, Needs>,
    network: Network,
    /// What a register costs in the prologue and the epilogues.
    usual_price: u32,
    /// What the unwind rules for separate saves cost, however many there are.
    unwind_price: f64,
}

/// Takes the registers that are better saved apart out of `saved`, and inserts their saves and restores.
pub fn insert(
    function: &mut Function,
    backend: &dyn Frames,
    shape: FrameShape,
    saved: &mut Vec<PReg>,
    settings: &Settings,
) -> Result<Vec<Apart>, Problem> {
    let candidates = candidates(function, backend, shape, saved);
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let planner = Planner::new(function, backend, &candidates, settings)?;
    let share = backend.save_share(function);
    let limit = (f64::from(planner.usual_price) * share) as u32;
    let cuts: Vec<_> = (0..candidates.len()).filter_map(|bit| Some((bit, planner.cut(bit, limit)?))).collect();
    let gain: u32 = cuts.iter().map(|(_, (price, _))| limit - price).sum();
    let slot_price = f64::from(planner.usual_price) * backend.price_of_a_slot(function, saved.len());
    if f64::from(gain) <= slot_price + planner.unwind_price {
        return Ok(Vec::new());
    }
    let states: Vec<_> =
        cuts.iter().map(|(bit, (_, is_saved))| (candidates[*bit], planner.states(*bit, is_saved))).collect();
    saved.retain(|reg| states.iter().all(|((apart, _), _)| apart != reg));
    states.into_iter().map(|((reg, class), states)| emit(function, backend, reg, class, &states)).collect()
}

/// The registers that no part of the frame itself depends on, each with the class by which it is spilled.
fn candidates(function: &Function, backend: &dyn Frames, shape: FrameShape, saved: &[PReg]) -> Vec<(PReg, Class)> {
    // Unwinding cannot find a slot beyond the gap that realignment leaves, or at the bottom of a huge frame.
    let is_out_of_reach = || shape.is_realigned || extent_of_objects(function) > UNWINDING_REACH;
    if !function.frame.saves_apart || is_out_of_reach() || function.block_count() < 2 {
        return Vec::new();
    }
    let (reserved, link) = (backend.reserved(function), backend.frame_registers().link);
    let free = saved.iter().filter(|&&reg| Some(reg) != link && !reserved.meets(function.machine, reg));
    // What the prologue's own block writes is needed on every path.
    let first = function.frame.save_points.first().map_or(function.entry(), |&(block, _)| block);
    let at_once =
        UnitSet::of(function.machine, function.insts(first).flat_map(|inst| function.instr(inst).phys_defs()));
    free.filter(|&&reg| !at_once.meets(function.machine, reg))
        .filter_map(|&reg| Some((reg, backend.save_class(reg)?)))
        .take(Set::BITS as usize)
        .collect()
}

fn needs_of(function: &Function, block: Block, candidates: &[(PReg, Class)], by_unit: &[Set]) -> Needs {
    let set_of = |reg: PReg| function.machine.units(reg).iter().fold(0, |set, unit| set | by_unit[unit.index()]);
    let lost_by = |mask| {
        let lost = candidates.iter().enumerate().filter(|(_, (reg, _))| !function.mask(mask).preserves(*reg));
        lost.fold(0, |set, (bit, _)| set | 1 << bit)
    };
    let of_operand = |operand: &Operand| match *operand {
        Operand::Mask(mask) => lost_by(mask),
        _ => operand.phys().map_or(0, set_of),
    };
    let touched = |inst: Inst| {
        let named = function.instr(inst).operands.iter().fold(0, |set, operand| set | of_operand(operand));
        if function.instr(inst).is_debug() { 0 } else { named }
    };
    let live_in = function[block].live_ins.iter().fold(0, |set, live| set | set_of(live.reg));
    let anywhere = function.insts(block).fold(live_in, |set, inst| set | touched(inst));
    let at_end = function.terminators(block).fold(0, |set, inst| set | touched(inst));
    Needs { anywhere, at_ends: [live_in, at_end] }
}

impl<'a> Planner<'a> {
    fn new(
        function: &'a Function,
        backend: &dyn Frames,
        candidates: &[(PReg, Class)],
        settings: &Settings,
    ) -> Result<Self, Problem> {
        let order = Order::new(function);
        let cycles = Cycles::new(function, &order);
        let frequency = Frequencies::new(function, &order, &cycles);
        let (bundles, (save, restores)) = (Bundles::new(function, &frequency), frame_blocks(function)?);
        let price =
            |block: Block| (frequency[block] / frequency[save] * PROLOGUE_PRICE).min(UNCUTTABLE.into()) as u32 + 1;
        let (mut network, mut blocks) = (Network::new(bundles.count()), Vec::new());
        network.bind_far(bundles.around(save)[0]);
        restores.iter().for_each(|&block| network.bind_far(bundles.around(block)[1]));
        let inside = framed_blocks(function)?;
        for block in function.blocks() {
            // An exception or an asm goto would leave the block before its restore.
            let is_rigid = cycles.of(block).is_some() || function.early_exit(block).is_some();
            if inside.contains(block) {
                blocks.push((block, if is_rigid { UNCUTTABLE } else { price(block) }));
                network.add_edge(bundles.around(block), blocks[blocks.len() - 1].1);
            } else {
                bundles.around(block).into_iter().for_each(|bundle| network.bind_far(bundle));
            }
        }
        let mut by_unit = vec![0; function.machine.unit_count()];
        for (bit, &(reg, _)) in candidates.iter().enumerate() {
            function.machine.units(reg).iter().for_each(|unit| by_unit[unit.index()] |= 1 << bit);
        }
        let mut needs = SecondaryMap::with_capacity(function.block_count());
        blocks.iter().for_each(|&(block, _)| needs[block] = needs_of(function, block, candidates, &by_unit));
        let usual_price = restores.iter().chain([&save]).fold(0, |sum, &block| UNCUTTABLE.min(sum + price(block)));
        // The blocks of a shrink-wrapped function state their rules anyway.
        let unwind_price = if save == function.entry() {
            unwind_cost::of_stated_rows(function, backend, &frequency, settings) * PROLOGUE_PRICE
        } else {
            0.0
        };
        Ok(Planner { function, bundles, blocks, needs, network, usual_price, unwind_price })
    }

    /// The price of saving register `bit` apart and the bundles in which it is then saved, if below `limit`.
    fn cut(&self, bit: usize, limit: u32) -> Option<(u32, Vec<bool>)> {
        let mut network = self.network.clone();
        for (number, &(block, price)) in self.blocks.iter().enumerate() {
            let needs = self.needs[block];
            if needs.anywhere >> bit & 1 != 0 {
                network.remove_edge(number);
                for (bundle, fixed) in self.bundles.around(block).into_iter().zip(needs.at_ends) {
                    network.tie_near(bundle, if fixed >> bit & 1 != 0 { UNCUTTABLE } else { price });
                }
            }
        }
        network.cut(limit)
    }

    /// The blocks within which register `bit` is saved, each with whether it also is at their start and end.
    fn states(&self, bit: usize, is_saved: &[bool]) -> Vec<(Block, [bool; 2])> {
        let state = |&(block, _): &(Block, u32)| {
            let [start, end] = self.bundles.around(block).map(|bundle| is_saved[bundle as usize]);
            let never_ends = self.function.successors(block).len() == 0 && !self.function.is_return_block(block);
            (start || end || self.needs[block].anywhere >> bit & 1 != 0).then_some((block, [start, end || never_ends]))
        };
        self.blocks.iter().filter_map(state).collect()
    }
}

fn emit(
    function: &mut Function,
    backend: &dyn Frames,
    reg: PReg,
    class: Class,
    states: &[(Block, [bool; 2])],
) -> Result<Apart, Problem> {
    let size = function.machine.spill_size(class);
    let slot = function.frame.add_spill_slot(size, size.min(8));
    let mut apart = Apart { reg, slot, saves: Vec::new(), restores: Vec::new() };
    let transfer = |function: &mut Function, operand: RegOperand, place: Place| match backend
        .slot_transfer(function, operand, class, slot)
    {
        Some(instr) => Ok(function.insert(place, instr)),
        None => Err(Problem::new("a callee-saved register cannot be spilled").at(function.source)),
    };
    for &(block, [start, end]) in states {
        if !start {
            apart.saves.push(transfer(function, RegOperand::read(reg), function.after_labels(block))?);
        }
        if !end {
            apart.restores.push(transfer(function, RegOperand::write(reg), function.before_terminators(block))?);
        }
    }
    Ok(apart)
}

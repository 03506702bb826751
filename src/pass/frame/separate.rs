//! Separate shrink-wrapping: plans to save a callee-saved register not in the prologue, but on just the paths that
//! use it.
//!
//! Each edge bundle has the register either *intact* or *saved*; the cheapest such division is a
//! minimum cut. A block that needs the register, or whose two ends differ, saves it at its start or
//! restores it at its end. That never happens inside a cycle, so a wrong guess at the branch
//! probabilities costs little.
//!
//! The saves are ordinary spills, and the register stays off the function's list of saves. llc's later
//! passes therefore take it to be live everywhere, and leave it alone.

use super::extent::{UNWINDING_REACH, extent_of_objects};
use super::region::{FramedBlocks, is_noreturn};
use crate::analysis::{EdgeBundles, Flow, Network, UNCUTTABLE, side_table};
use crate::context::Context;
use crate::machine::{Class, PReg, UnitSet};
use crate::mir::{Block, Function, Inst, Operand, Slot};
use crate::pass::unwind_cost::{self, RUN_TO_SIZE};
use crate::target::{FrameShape, Frames};
use cranelift_entity::SecondaryMap;

/// One bit stands for each candidate.
type Set = u64;

/// A register that is saved separately.
pub struct SeparateSave {
    pub reg: PReg,
    pub class: Class,
    pub slot: Slot,
    pub sites: Vec<Site>,
}

/// A block that saves the register at its start, restores it at its end, or does both.
pub struct Site {
    pub block: Block,
    pub saves: bool,
    pub restores: bool,
}

impl SeparateSave {
    /// How many instructions will name the slot.
    pub fn access_count(&self) -> u32 {
        self.sites.iter().map(|site| u32::from(site.saves) + u32::from(site.restores)).sum()
    }
}

/// A register on which no part of the frame depends, with the class by which it is spilled.
#[derive(Clone, Copy)]
struct Candidate {
    reg: PReg,
    class: Class,
}

/// Which candidates a block needs saved.
#[derive(Clone, Copy, Default)]
struct Needs {
    anywhere: Set,
    /// A save cannot go before the block's start, nor a restore after its end.
    at_ends: [Set; 2],
}

struct Planner<'a> {
    function: &'a Function,
    bundles: EdgeBundles,
    /// The blocks between prologue and epilogue, each with the price of a save or restore in it.
    blocks: Vec<(Block, u32)>,
    needs: SecondaryMap<Block, Needs>,
    network: Network,
    /// What a register costs in the prologue and the epilogues.
    usual_price: u32,
    /// What the unwind rules for separate saves cost, however many there are.
    unwind_price: f64,
}

/// The registers of `saved` that are better saved separately. Each gets its slot.
pub fn plan(
    function: &mut Function,
    backend: &dyn Frames,
    shape: FrameShape,
    region: &FramedBlocks,
    saved: &[PReg],
    cx: &Context,
) -> Vec<SeparateSave> {
    if !is_possible(function, shape) {
        return Vec::new();
    }
    let candidates = candidates(function, backend, region, saved);
    if candidates.is_empty() {
        return Vec::new();
    }
    let planner = Planner::new(function, backend, region, &candidates, cx);
    let mut separate = Vec::new();
    for (Candidate { reg, class }, sites) in planner.choose(backend, &candidates, saved.len()) {
        let size = function.machine.spill_size(class);
        let slot = function.frame.add_spill_slot(size, size.min(8));
        separate.push(SeparateSave { reg, class, slot, sites });
    }
    separate
}

fn is_possible(function: &Function, shape: FrameShape) -> bool {
    // Unwinding cannot find a slot beyond the gap that realignment leaves, or at the bottom of a huge frame.
    let is_out_of_reach = || shape.is_realigned || extent_of_objects(function) > UNWINDING_REACH;
    function.frame.allows_separate_saves && function.block_count() >= 2 && !is_out_of_reach()
}

fn candidates(function: &Function, backend: &dyn Frames, region: &FramedBlocks, saved: &[PReg]) -> Vec<Candidate> {
    let machine = function.machine;
    let link = backend.frame_registers().link;
    // What the prologue's own block writes is needed on every path.
    let mut excluded = UnitSet::of(
        machine,
        region.saves.iter().flat_map(|&save| function.insts(save)).flat_map(|inst| function.instr(inst).phys_defs()),
    );
    excluded.union_with(&backend.reserved(function));
    saved
        .iter()
        .filter(|&&reg| Some(reg) != link && !excluded.meets(machine, reg))
        .filter_map(|&reg| Some(Candidate { reg, class: backend.save_class(reg)? }))
        .take(Set::BITS as usize)
        .collect()
}

struct CandidateUnits {
    all: UnitSet,
    /// For each unit, the candidates that have it.
    owners: Vec<Set>,
}

impl CandidateUnits {
    fn new(function: &Function, candidates: &[Candidate]) -> Self {
        let mut owners = vec![0; function.machine.unit_count()];
        for (bit, candidate) in candidates.iter().enumerate() {
            for unit in function.machine.units(candidate.reg) {
                owners[unit.index()] |= 1 << bit;
            }
        }
        CandidateUnits { all: UnitSet::of(function.machine, candidates.iter().map(|candidate| candidate.reg)), owners }
    }

    #[inline]
    fn candidates_in(&self, function: &Function, reg: PReg) -> Set {
        if !self.all.meets(function.machine, reg) {
            return 0;
        }
        function.machine.units(reg).iter().fold(0, |set, unit| set | self.owners[unit.index()])
    }
}

fn needs_of(function: &Function, block: Block, candidates: &[Candidate], by_unit: &CandidateUnits) -> Needs {
    let set_of = |reg: PReg| by_unit.candidates_in(function, reg);
    let lost_by = |mask| {
        let lost = candidates.iter().enumerate().filter(|(_, each)| !function.mask(mask).preserves(each.reg));
        lost.fold(0, |set, (bit, _)| set | 1 << bit)
    };
    let of_operand = |operand: &Operand| match *operand {
        Operand::Mask(mask) => lost_by(mask),
        _ => operand.phys().map_or(0, set_of),
    };
    let touched = |inst: Inst| {
        let instr = function.instr(inst);
        if instr.is_debug() { 0 } else { instr.operands.iter().fold(0, |set, operand| set | of_operand(operand)) }
    };
    let live_in = function[block].live_ins.iter().fold(0, |set, live| set | set_of(live.reg));
    let anywhere = function.insts(block).fold(live_in, |set, inst| set | touched(inst));
    let at_end = function.terminators(block).fold(0, |set, inst| set | touched(inst));
    Needs { anywhere, at_ends: [live_in, at_end] }
}

fn has(set: Set, bit: usize) -> bool {
    set >> bit & 1 != 0
}

/// The far side of the cut is "intact", which the register is before a prologue, after an epilogue, and wherever else
/// there is no frame.
fn network_between_ends(region: &FramedBlocks, bundles: &EdgeBundles) -> Network {
    let mut network = Network::new(bundles.count());
    for &block in &region.saves {
        network.bind_far(bundles.around(block)[0]);
    }
    for &block in &region.restores {
        network.bind_far(bundles.around(block)[1]);
    }
    network
}

impl<'a> Planner<'a> {
    fn new(
        function: &'a Function,
        backend: &dyn Frames,
        region: &FramedBlocks,
        candidates: &[Candidate],
        cx: &Context,
    ) -> Self {
        let Flow { cycles, frequency, .. } = &*cx.flow(function);
        let bundles = EdgeBundles::new(function, frequency);
        // An instruction costs one for its size, and more by how often it runs against the prologue.
        let frames: f64 = region.saves.iter().map(|&save| frequency[save]).sum();
        let price = |block: Block| (frequency[block] / frames * RUN_TO_SIZE).min(UNCUTTABLE.into()) as u32 + 1;

        let mut network = network_between_ends(region, &bundles);
        let inside = region.blocks(function);
        let by_unit = CandidateUnits::new(function, candidates);
        let mut blocks = Vec::new();
        let mut needs = side_table(function.block_count());
        for block in function.blocks() {
            if !inside.contains(block) {
                for bundle in bundles.around(block) {
                    network.bind_far(bundle);
                }
                continue;
            }
            // An exception or an asm goto would leave the block before its restore.
            let is_rigid = cycles.of(block).is_some() || function.early_exit(block).is_some();
            let price = if is_rigid { UNCUTTABLE } else { price(block) };
            network.add_edge(bundles.around(block), price);
            blocks.push((block, price));
            needs[block] = needs_of(function, block, candidates, &by_unit);
        }

        let ends = region.restores.iter().chain(&region.saves);
        let usual_price = ends.fold(0, |sum, &block| UNCUTTABLE.min(sum + price(block)));
        // The blocks of a shrink-wrapped function state their rules anyway.
        let unwind_price = if region.saves == [function.entry()] {
            unwind_cost::of_stated_rows(function, backend, frequency, cx.settings) * RUN_TO_SIZE
        } else {
            0.0
        };
        Planner { function, bundles, blocks, needs, network, usual_price, unwind_price }
    }

    /// The candidates that gain, with their sites; or none, if together they do not pay for slots and unwind rules.
    fn choose(&self, backend: &dyn Frames, candidates: &[Candidate], save_count: usize) -> Vec<(Candidate, Vec<Site>)> {
        let usual_price = f64::from(self.usual_price);
        let limit = (usual_price * backend.save_share(self.function)) as u32;
        let mut cuts = Vec::new();
        let mut gain = 0;
        for bit in 0..candidates.len() {
            if let Some((price, is_saved)) = self.cut(bit, limit) {
                gain += limit - price;
                cuts.push((bit, is_saved));
            }
        }
        let slot_price = usual_price * backend.price_of_a_slot(self.function, save_count);
        if f64::from(gain) <= slot_price + self.unwind_price {
            return Vec::new();
        }
        cuts.iter().map(|(bit, is_saved)| (candidates[*bit], self.sites(*bit, is_saved))).collect()
    }

    /// The price of saving candidate `bit` separately and the edge bundles in which it is then saved, if below `limit`.
    fn cut(&self, bit: usize, limit: u32) -> Option<(u32, Vec<bool>)> {
        let mut network = self.network.clone();
        for (number, &(block, price)) in self.blocks.iter().enumerate() {
            let needs = self.needs[block];
            if has(needs.anywhere, bit) {
                network.remove_edge(number);
                for (bundle, fixed) in self.bundles.around(block).into_iter().zip(needs.at_ends) {
                    network.tie_near(bundle, if has(fixed, bit) { UNCUTTABLE } else { price });
                }
            }
        }
        network.cut(limit)
    }

    /// Where candidate `bit` passes between intact and saved.
    fn sites(&self, bit: usize, is_saved: &[bool]) -> Vec<Site> {
        let mut sites = Vec::new();
        for &(block, _) in &self.blocks {
            let [at_start, at_end] = self.bundles.around(block).map(|bundle| is_saved[bundle as usize]);
            let within = at_start || at_end || has(self.needs[block].anywhere, bit);
            let saves = within && !at_start;
            let restores = within && !at_end && !is_noreturn(self.function, block);
            if saves || restores {
                sites.push(Site { block, saves, restores });
            }
        }
        sites
    }
}

//! What the passes ask of a target that runs a *wave* of threads in lockstep under an execution mask.
//!
//! A *scalar* register holds one value for the wave. A *vector* register holds one for each thread,
//! and is written only for the threads that the mask has switched on. Control flow narrows the mask
//! at the end of a block and widens it again at the start of a later one.

use crate::analysis::{Cycles, DefUse};
use crate::knobs::Settings;
use crate::machine::{Class, PReg, SubReg, UnitSet};
use crate::mir::{Block, Function, Inst, Instr, InstrRef, Place, Problem, RegOperand, Slot, VReg};

/// Registers are allocated in this order, since spilling in one round takes registers of a later one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    Scalar,
    /// Vector registers whose switched-off threads matter too. They are neither split nor spilled.
    WholeWave,
    Vector,
}

impl Round {
    pub const ALL: [Round; 3] = [Round::Scalar, Round::WholeWave, Round::Vector];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MaskChange {
    /// Switches the threads of another path on.
    Join,
    Other,
}

pub trait Waves {
    /// Whether `inst` names the mask at `operand` only because every vector instruction does, so that
    /// it may run under any mask that covers the threads which need its result.
    fn ignores_mask(&self, function: &Function, def_use: &DefUse, inst: Inst, operand: &RegOperand) -> bool;

    /// Whether `instr` sets the mask, or feeds what does, if it stands at the start of a block.
    fn is_block_prologue(&self, instr: InstrRef) -> bool;

    /// What `instr` does to the mask, unless it only narrows it as the end of a block does.
    fn mask_change(&self, instr: InstrRef) -> Option<MaskChange>;

    /// Whether `inst` would read a scalar value in `to` after a cycle that threads leave at different times.
    fn outlives_cycle(&self, function: &Function, at: (&DefUse, &Cycles), inst: Inst, to: Block) -> bool;

    /// For each pressure set, how many registers `function` may use, which varies with the waves that share them.
    fn pressure_limits(&self, function: &Function) -> Vec<u16>;

    /// The registers of the allocated `function` itself, if the chip is known.
    fn residency(&self, _function: &Function) -> Option<super::Residency> {
        None
    }

    /// Readies `function` for allocation.
    fn begin_allocation(&self, function: &mut Function, settings: &Settings);

    fn round_of(&self, function: &Function, reg: VReg) -> Round;

    /// The registers that `round` must leave alone, beyond the reserved ones.
    fn withheld(&self, function: &Function, round: Round) -> UnitSet;

    /// The stack that holds the spill slots of `round`, if not the ordinary one.
    fn spill_stack(&self, round: Round) -> Option<&'static str>;

    /// The class of a register for just the part `sub` of `class`, if that part can be spilled alone.
    fn part_class(&self, class: Class, sub: SubReg) -> Option<Class>;

    /// Stores `reg`, of `class`, at `offset` in `slot`; or loads it, if `reg` is a definition.
    fn part_transfer(&self, function: &Function, reg: RegOperand, class: Class, at: (Slot, u32)) -> Option<Instr>;

    /// The register that a spill or reload moves, with its slot and the offset there.
    fn transferred_part(&self, instr: InstrRef) -> Option<(RegOperand, (Slot, u32))>;

    /// The scalar register that `instr` spills to a lane of a vector register, or reloads from one.
    fn lane_transfer(&self, instr: InstrRef) -> Option<RegOperand>;

    /// Follows each round, which has handed out `assigned` and made the slots from `first_slot` on.
    fn end_round(&self, function: &mut Function, settings: &Settings, end: RoundEnd) -> Result<(), Problem>;

    /// Does all that `pei` does, and returns how many registers it saved.
    fn lower_frame(&self, function: &mut Function, settings: &Settings) -> Result<usize, Problem>;
}

pub struct RoundEnd<'a> {
    pub round: Round,
    pub assigned: &'a [PReg],
    pub first_slot: Slot,
}

impl dyn Waves + '_ {
    /// The first place in `block` at which the mask is the block's own.
    pub fn after_prologue(&self, function: &Function, block: Block) -> Place {
        let code = std::iter::successors(function.after_labels(block).before, |&inst| function.next(inst));
        let prologue = code
            .filter(|&inst| !function.instr(inst).is_debug())
            .take_while(|&inst| self.is_block_prologue(function.instr(inst)));
        prologue.last().map_or(function.after_labels(block), |last| function.after(last))
    }

    /// Whether moving `inst` past the prologue of `block` would change what either of them reads or leaves.
    pub fn prologue_interferes(
        &self,
        function: &Function,
        inst: Inst,
        block: Block,
        is_ambient: impl Fn(&RegOperand) -> bool,
    ) -> bool {
        let end = self.after_prologue(function, block).before;
        let prologue = function.insts(block).take_while(|&other| Some(other) != end).map(|other| function.instr(other));
        let clash = |own: &RegOperand, other: &RegOperand| {
            let is_shared = own.reg == other.reg
                || own.reg.phys().zip(other.reg.phys()).is_some_and(|(a, b)| function.machine.overlap(a, b));
            is_shared && if own.is_use() { other.is_def() && !is_ambient(own) } else { !other.is_dead() }
        };
        prologue
            .filter(|other| !other.is_phi() && !other.is_debug())
            .any(|other| function.instr(inst).regs().any(|own| other.regs().any(|other| clash(own, other))))
    }
}

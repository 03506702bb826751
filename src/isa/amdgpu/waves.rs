//! The hooks through which the passes learn of `exec`, and reach the rounds and the frame.

use super::forms::{LaneMove, Spill};
use super::registers::{Bank, WORD};
use super::{AmdGpu, SCALAR_STACK, frame, masks, rounds};
use crate::analysis::{Cycles, DefUse};
use crate::knobs::Settings;
use crate::machine::{Class, Opcode, Property, SubReg, UnitSet};
use crate::mir::{Block, Function, Inst, Instr, InstrRef, Problem, RegOperand, Slot, VReg};
use crate::target::{MaskChange, Residency, Round, RoundEnd, Waves};

impl Waves for AmdGpu {
    fn residency(&self, function: &Function) -> Option<Residency> {
        self.chip.generation.map(|_| self.chip.residency(function, &self.info(function)))
    }

    fn ignores_mask(&self, function: &Function, def_use: &DefUse, inst: Inst, operand: &RegOperand) -> bool {
        masks::is_exec(operand)
            && operand.is_implicit()
            && (masks::is_lanewise(function, inst) || masks::is_masked_comparison(function, def_use, inst))
    }

    fn is_block_prologue(&self, instr: InstrRef) -> bool {
        masks::is_block_prologue(self.machine, instr)
    }

    fn mask_change(&self, instr: InstrRef) -> Option<MaskChange> {
        // The copy that saves the mask claims to write it, only so that nothing is scheduled across.
        let is_fence = instr.opcode == Opcode::COPY && !masks::is_exec(instr.reg_at(0));
        let is_inside_block =
            masks::writes_exec(instr) && !is_fence && !self.machine.desc(instr.opcode).is(Property::Terminator);
        masks::rejoins(self.machine, instr).then_some(MaskChange::Join).or(is_inside_block.then_some(MaskChange::Other))
    }

    fn outlives_cycle(&self, function: &Function, at: (&DefUse, &Cycles), inst: Inst, to: Block) -> bool {
        masks::outlives_cycle(function, at, inst, to)
    }

    fn pressure_limits(&self, function: &Function) -> Vec<u16> {
        let budget = self.chip.budget(function, &self.info(function));
        [if budget.agprs == 0 { budget.vgprs } else { budget.agprs }, budget.sgprs, budget.vgprs]
            .map(|limit| limit as u16)
            .to_vec()
    }

    fn begin_allocation(&self, function: &mut Function, settings: &Settings) {
        rounds::begin(self, function, settings);
    }

    fn round_of(&self, function: &Function, reg: VReg) -> Round {
        rounds::round_of(function, reg)
    }

    fn withheld(&self, function: &Function, round: Round) -> UnitSet {
        match round {
            Round::WholeWave => super::registers::occupied_units(function),
            _ => UnitSet::new(self.machine),
        }
    }

    fn spill_stack(&self, round: Round) -> Option<&'static str> {
        (round == Round::Scalar).then_some(SCALAR_STACK)
    }

    fn part_class(&self, class: Class, sub: SubReg) -> Option<Class> {
        let bits = self.machine.subreg_bits(sub).filter(|bits| (bits.start | bits.end) % (8 * WORD) == 0)?;
        let is_odd = self.chip.aligns_tuples() && bits.start % 64 != 0 && bits.len() > 32;
        if is_odd {
            return None;
        }
        let bits = bits.len();
        let aligned = if self.chip.aligns_tuples() { "_align2" } else { "" };
        let name = match (Bank::of_class(self.machine, class), bits) {
            (Bank::Scalar, 32) => "sreg_32_xm0_xexec".into(),
            (Bank::Scalar, 64) => "sreg_64_xexec".into(),
            (Bank::Scalar, _) => format!("sgpr_{bits}"),
            (Bank::Vector, 32) => "vgpr_32".into(),
            (Bank::Vector, _) => format!("vreg_{bits}{aligned}"),
            (Bank::Accumulator, 32) => "agpr_32".into(),
            (Bank::Accumulator, _) => format!("areg_{bits}{aligned}"),
            (Bank::Either, 32) => "av_32".into(),
            (Bank::Either, _) => format!("av_{bits}{aligned}"),
        };
        self.machine.class_named(&name)
    }

    fn part_transfer(&self, function: &Function, reg: RegOperand, class: Class, at: (Slot, u32)) -> Option<Instr> {
        self.spill(function, reg, self.shape_of(class), at)
    }

    fn transferred_part(&self, instr: InstrRef) -> Option<(RegOperand, (Slot, u32))> {
        Spill::of(self.machine, instr).map(|spill| (spill.reg, (spill.slot, spill.offset)))
    }

    fn lane_transfer(&self, instr: InstrRef) -> Option<RegOperand> {
        LaneMove::of(instr).map(|lane_move| lane_move.scalar)
    }

    fn end_round(&self, function: &mut Function, settings: &Settings, end: RoundEnd) -> Result<(), Problem> {
        rounds::end(self, function, settings, end)
    }

    fn lower_frame(&self, function: &mut Function, settings: &Settings) -> Result<usize, Problem> {
        frame::lower(self, function, settings)
    }
}

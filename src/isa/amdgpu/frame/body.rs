//! Walks the body backwards with what is live, and rewrites each instruction that refers to the frame.

use super::site::Site;
use super::{Plan, STACK_ALIGNMENT, forget_slots};
use crate::analysis::{live_out_units, step_back};
use crate::isa::amdgpu::forms::{Spill, SpillKind};
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::named_units;
use crate::isa::amdgpu::{AmdGpu, masks};
use crate::isa::common::def;
use crate::machine::{Opcode, Property, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, InstrRef, Operand, Problem};
use crate::target::Stack;

/// FP and BP may each yet be copied to a free SGPR.
const POINTER_COPIES: usize = 2;

/// Without live-in lists, any register that the code names may be live.
pub fn live_out(function: &Function, block: Block) -> UnitSet {
    match function.flags.contains(FunctionFlags::TRACKS_LIVENESS) || function.successors(block).len() == 0 {
        true => live_out_units(function, block),
        false => named_units(function),
    }
}

/// The instructions that `is_wanted`, each with the units that are live before it.
fn with_liveness(function: &Function, is_wanted: impl Fn(InstrRef) -> bool) -> Vec<(Inst, UnitSet)> {
    let mut found = Vec::new();
    for block in function.blocks().filter(|&block| function.insts(block).any(|inst| is_wanted(function.instr(inst)))) {
        let mut live = live_out(function, block);
        for inst in function.insts_reversed(block) {
            step_back(function, function.instr(inst), &mut live);
            found.extend(is_wanted(function.instr(inst)).then(|| (inst, live.clone())));
        }
    }
    found
}

/// Whether some spill must set `exec` aside where no register may be free for it.
pub fn runs_short_of_masks(gpu: &AmdGpu, function: &Function, forbidden: &UnitSet) -> bool {
    let machine = gpu.machine;
    let sets_mask = |instr: InstrRef| Spill::of(machine, instr).is_some_and(|spill| spill.kind != SpillKind::Vector);
    with_liveness(function, sets_mask).into_iter().any(|(inst, mut taken)| {
        taken.union_with(forbidden);
        for reg in function.instr(inst).phys_defs() {
            taken.add(machine, reg);
        }
        machine.members(gpu.chip.mask_class()).iter().filter(|&&reg| !taken.meets(machine, reg)).count()
            <= POINTER_COPIES
    })
}

fn has_wide_offset(function: &Function, inst: Inst) -> bool {
    let instr = function.instr(inst);
    let is_access = function.is_any(inst, [Property::MayLoad, Property::MayStore]) && !instr.is_inline_asm();
    is_access && instr.operands.iter().filter_map(Operand::imm).any(|value| value.unsigned_abs() > u64::from(u32::MAX))
}

pub fn rewrite(function: &mut Function, plan: &Plan) -> Result<(), Problem> {
    let gpu = plan.gpu;
    let mut strict = masks::in_strict_mode(function);
    strict.sort_unstable();
    let refers = |instr: InstrRef| {
        instr.operands.iter().any(|operand| operand.slot().is_some()) || gpu.call_frame_marker(instr).is_some()
    };
    for (inst, live) in with_liveness(function, refers) {
        let instr = function.instr(inst).to_instr();
        if instr.view().is_debug() {
            forget_slots(function, inst);
            continue;
        }
        if has_wide_offset(function, inst) {
            return Err(function.problem_at(inst, "an offset into scratch memory has at most 32 bits"));
        }
        let mut site = Site::new(function, plan, function.before(inst), live.clone());
        site.is_whole_wave = strict.binary_search(&inst).is_ok();
        site.free_saved_registers(&live);
        for reg in instr.view().regs().filter_map(|operand| operand.reg.phys()) {
            site.pinned.add(gpu.machine, reg);
        }
        match (Spill::of(gpu.machine, instr.view()), gpu.call_frame_marker(instr.view())) {
            (Some(spill), _) => site.expand(spill)?,
            (_, Some(marker)) if marker.bytes > 0 && !plan.shape.reserves_call_frame => {
                let amount = marker.bytes.next_multiple_of(STACK_ALIGNMENT) as i64 * gpu.chip.stack_scale();
                let stack = plan.info.stack;
                site.emit(S_ADD_I32, [def(stack), stack.into(), (if marker.opens { amount } else { -amount }).into()]);
            }
            (_, Some(_)) => {}
            _ if matches!(instr.opcode, Opcode::LIFETIME_START | Opcode::LIFETIME_END) => {}
            _ => {
                site.resolve(inst)?;
                continue;
            }
        }
        function.remove(inst);
    }
    Ok(())
}

impl Site<'_> {
    /// In the body, a callee-saved VGPR that the prologue saves is like any other.
    fn free_saved_registers(&mut self, live: &UnitSet) {
        for &(reg, _) in self.plan.saves.active.iter().filter(|&&(reg, _)| Some(reg) != self.plan.accumulator_helper) {
            self.pinned.subtract(self.machine, reg);
            if !live.meets(self.machine, reg) {
                self.taken.subtract(self.machine, reg);
            }
        }
    }
}

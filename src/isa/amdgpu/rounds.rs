//! What happens around the allocator's three rounds.

use super::forms::{LaneMove, Spill, SpillKind};
use super::info::Info;
use super::lanes::{self, Lanes};
use super::names::*;
use super::registers::{Bank, WORD, occupied_units, pin_operands, words};
use super::{AmdGpu, WHOLE_WAVE_FLAG, info, masks};
use crate::knobs::Settings;
use crate::machine::Opcode;
use crate::mir::{FrameObject, Function, Inst, Operand, Problem, RegFlags, RegOperand, Slot, VReg};
use crate::target::{Backend, Round, RoundEnd};
use cranelift_entity::{EntitySet, SecondaryMap};

pub fn begin(gpu: &AmdGpu, function: &mut Function, settings: &Settings) {
    let info = gpu.info(function);
    info.write_defaults(function);
    let results = masks::in_strict_mode(function).into_iter().flat_map(|inst| function.instr(inst).defs().copied());
    let holders = function.all_insts().filter_map(|inst| LaneMove::of(function.instr(inst))).map(|found| found.holder);
    let vectors = results.chain(holders).filter(|operand| Bank::of_reg(function, operand.reg) != Bank::Scalar);
    let whole_wave: Vec<VReg> = vectors.filter_map(|operand| operand.reg.virt()).collect();
    let flag = function.keep(WHOLE_WAVE_FLAG);
    for reg in whole_wave {
        function.vregs[reg].flags = flag;
    }
    // An SGPR reaches memory under a mask of its own, and the real one must wait somewhere.
    if info::register(function, info::EXEC_COPY).is_none() && may_run_out_of_lanes(gpu, function, &info, settings) {
        let mut taken = occupied_units(function);
        taken.union_with(&gpu.reserved_given(function, &info));
        let highest =
            gpu.machine.members(gpu.chip.mask_class()).iter().copied().rfind(|&reg| !taken.meets(gpu.machine, reg));
        info::set_register(function, info::EXEC_COPY, highest);
    }
}

fn may_run_out_of_lanes(gpu: &AmdGpu, function: &Function, info: &Info, settings: &Settings) -> bool {
    let classes = function.vregs.keys().filter_map(|reg| function.try_class(reg));
    let scalars = classes.filter(|&class| Bank::of_class(gpu.machine, class) == Bank::Scalar);
    let words: u32 = scalars.map(|class| gpu.machine.class_bits(class).div_ceil(8 * WORD)).sum();
    let saved = gpu.callee_saved(function).unwrap_or_default();
    let saves = saved.iter().filter(|&&reg| Bank::of(gpu.machine, reg) == Bank::Scalar).count();
    words as usize + saves > Lanes::new(gpu, function, info, settings).left()
}

pub fn round_of(function: &Function, reg: VReg) -> Round {
    match Bank::of_reg(function, reg.into()) {
        Bank::Scalar => Round::Scalar,
        _ if function[function.vregs[reg].flags].contains(WHOLE_WAVE_FLAG) => Round::WholeWave,
        _ => Round::Vector,
    }
}

pub fn end(gpu: &AmdGpu, function: &mut Function, settings: &Settings, end: RoundEnd) -> Result<(), Problem> {
    let info = gpu.info(function);
    let has_spilled = function.frame.objects.is_valid(end.first_slot);
    match end.round {
        Round::Scalar => {
            let mut lanes = Lanes::new(gpu, function, &info, settings);
            lanes::save_callee_saved(gpu, function, &info, &mut lanes)?;
            lanes::lower_spills(gpu, function, &mut lanes, end.first_slot);
            spill_by_word(gpu, function, end.first_slot);
            if has_spilled {
                info::set_flag(function, "hasSpilledSGPRs");
            }
        }
        Round::WholeWave => {
            for &reg in end.assigned {
                info::add_register(function, info::WHOLE_WAVE, reg);
            }
        }
        Round::Vector => {
            // llc moves spills to accumulators without a look at their offsets.
            if gpu.chip.has_accumulators() {
                spill_by_word(gpu, function, end.first_slot);
            }
            if has_spilled {
                info::set_flag(function, "hasSpilledVGPRs");
            }
            tie_copies_to_exec(function);
            lanes::lower_whole_wave_registers(gpu, function, &info);
            release_exec_copy(gpu, function);
            pin_operands(function, &gpu.reserved_given(function, &info));
            super::frame::mark_private(function);
        }
    }
    drop_unused_slots(function, end.first_slot);
    Ok(())
}

/// Gives each word of a slot that is used in parts a slot of its own, so that no spill has an offset.
fn spill_by_word(gpu: &AmdGpu, function: &mut Function, first_slot: Slot) {
    let own = |inst: Inst| {
        Some((inst, Spill::of(gpu.machine, function.instr(inst)).filter(|spill| spill.slot >= first_slot)?))
    };
    let spills: Vec<(Inst, Spill)> = function.all_insts().filter_map(own).collect();
    let mut parts = SecondaryMap::<Slot, Vec<Slot>>::new();
    for (_, spill) in &spills {
        let object = function[spill.slot].clone();
        if u64::from(spill.bytes) < object.size && parts[spill.slot].is_empty() {
            let word = || function.frame.add(FrameObject { size: WORD.into(), ..object.clone() });
            parts[spill.slot] = std::iter::repeat_with(word).take((object.size / u64::from(WORD)) as usize).collect();
        }
    }
    for (inst, spill) in spills.into_iter().filter(|(_, spill)| !parts[spill.slot].is_empty()) {
        let Some(whole) = spill.reg.reg.phys() else { continue };
        for (word, &slot) in
            words(gpu.machine, whole).into_iter().zip(&parts[spill.slot][(spill.offset / WORD) as usize..])
        {
            let operand = RegOperand::read(word).with(spill.reg.flags & (RegFlags::DEF | RegFlags::UNDEF));
            let transfer = gpu.spill(function, operand, (Bank::of(gpu.machine, word), WORD.into()), (slot, 0));
            let transfer =
                transfer.expect("a word goes where its register could").located_as(function.instr(inst).notes);
            function.insert(function.before(inst), lanes::within(transfer, operand, whole));
        }
        function.remove(inst);
    }
}

/// Removes the slots from `first` on that no code uses. Debug values lose the locations that were in them.
fn drop_unused_slots(function: &mut Function, first: Slot) {
    if !function.frame.objects.is_valid(first) {
        return;
    }
    let mut used = EntitySet::new();
    let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    for slot in code.flat_map(|instr| instr.operands).filter_map(Operand::slot) {
        used.insert(slot);
    }
    let keeps = |slot: Slot| slot < first || used.contains(slot);
    for inst in function.all_inst_list() {
        if !function.instr(inst).operands.iter().filter_map(Operand::slot).all(keeps) {
            super::frame::forget_slots(function, inst);
        }
    }
    function.retain_slots(keeps);
}

/// A copy to a vector register writes only the lanes that are on, so it must not move across a change of `exec`.
fn tie_copies_to_exec(function: &mut Function) {
    for inst in function.all_inst_list() {
        let instr = function.instr(inst);
        if instr.opcode == Opcode::COPY
            && Bank::of_reg(function, instr.reg_at(0).reg) != Bank::Scalar
            && !instr.reads(EXEC)
        {
            function.push_operand(inst, RegOperand::read(EXEC).with(RegFlags::IMPLICIT));
        }
    }
}

fn release_exec_copy(gpu: &AmdGpu, function: &mut Function) {
    let Some(copy) = info::register(function, info::EXEC_COPY) else { return };
    let needs_it = |inst: Inst| {
        function.instr(inst).mentions(copy)
            || Spill::of(gpu.machine, function.instr(inst)).is_some_and(|spill| spill.kind != SpillKind::Vector)
    };
    if !function.all_insts().any(needs_it) {
        info::set_register(function, info::EXEC_COPY, None);
    }
}

//! Finds physical registers for the short-lived virtual ones that frame code asks for. Each lives
//! within one block; where no register is free, an emergency spill frees one meanwhile.

use super::indices::bases;
use super::plan::Lowering;
use crate::analysis::{live_out_units, step_back};
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, InstFlags, Instr, InstrRef, Problem, RegFlags, RegOperand, Slot, VReg};
use crate::target::{FrameRegisters, Frames};

#[derive(Default)]
pub struct Scavenged {
    pub registers: usize,
    pub emergency_spills: usize,
}

pub fn assign_scratch(function: &mut Function, backend: &dyn Frames, plan: &Lowering) -> Result<Scavenged, Problem> {
    if function.vregs.is_empty() {
        return Ok(Scavenged::default());
    }
    // A register that the prologue does not save may hold the caller's value anywhere.
    let mut forbidden = backend.reserved(function);
    for &reg in plan.callee_saved.iter().filter(|reg| !plan.saved.contains(reg)) {
        forbidden.add(function.machine, reg);
    }
    let mut scavenger =
        Scavenger { function, backend, plan, forbidden, filled: Vec::new(), counts: Scavenged::default() };
    for block in scavenger.function.block_list() {
        scavenger.scan(block)?;
    }
    scavenger.function.forget_vregs();
    Ok(scavenger.counts)
}

struct Scavenger<'a> {
    function: &'a mut Function,
    backend: &'a dyn Frames,
    plan: &'a Lowering,
    forbidden: UnitSet,
    /// The emergency slots that hold a value where the scan stands, each with the store that fills it.
    filled: Vec<(Slot, Inst)>,
    counts: Scavenged,
}

/// The instructions from `last` back to the one that gives `reg` its value.
fn live_range(function: &Function, reg: VReg, last: Inst) -> Vec<Inst> {
    let mut range = Vec::new();
    for inst in function.preceding(function.after(last)) {
        range.push(inst);
        if function.instr(inst).writes(reg) && !function.instr(inst).reads(reg) {
            break;
        }
    }
    range
}

fn first_virtual(instr: InstrRef) -> Option<VReg> {
    instr.regs().find_map(|operand| operand.reg.virt())
}

impl Scavenger<'_> {
    fn scan(&mut self, block: Block) -> Result<(), Problem> {
        if !self.function.insts(block).any(|inst| first_virtual(self.function.instr(inst)).is_some()) {
            return Ok(());
        }
        let mut live = live_out_units(self.function, block);
        if self.function.is_return_block(block) {
            for &(reg, _) in &self.plan.frame.area.saves {
                live.add(self.function.machine, reg);
            }
        }
        let mut cursor = self.function.last(block);
        while let Some(inst) = cursor {
            self.filled.retain(|&(_, store)| store != inst);
            while let Some(reg) = first_virtual(self.function.instr(inst)) {
                self.assign(reg, inst, &live)?;
            }
            step_back(self.function, self.function.instr(inst), &mut live);
            cursor = self.function.previous(inst);
        }
        Ok(())
    }

    /// `last` is the last instruction that names `reg`, and `live` is what is live after it.
    fn assign(&mut self, reg: VReg, last: Inst, live: &UnitSet) -> Result<(), Problem> {
        let machine = self.function.machine;
        let range = live_range(self.function, reg, last);
        let mut unusable = self.forbidden.clone();
        for &inst in &range {
            for other in self.function.instr(inst).regs().filter_map(|operand| operand.reg.phys()) {
                unusable.add(machine, other);
            }
        }
        let order = machine.raw_order(self.function.class(reg));
        let mut usable = order.iter().copied().filter(|&candidate| !unusable.meets(machine, candidate));
        let chosen = if let Some(free) = usable.clone().find(|&candidate| !live.meets(machine, candidate)) {
            free
        } else if let Some(victim) = usable.next()
            && let Some(slot) = self.free_slot()
            && let Some([save, restore]) = self.emergency_spill(victim, slot, last)
        {
            let store = self.function.insert(self.function.before(range[range.len() - 1]), save);
            self.filled.push((slot, store));
            self.function.insert(self.function.after(last), restore);
            self.counts.emergency_spills += 1;
            victim
        } else {
            let message = "no scratch register is free here, and no emergency slot is within reach";
            return Err(self.function.problem_at(last, message));
        };
        for &inst in &range {
            self.function.instr_mut(inst).rename(reg, chosen);
        }
        for operand in self.function.instr_mut(last).regs_mut() {
            if operand.reg == chosen && operand.is_use() {
                operand.flags |= RegFlags::KILL;
            }
        }
        self.counts.registers += 1;
        Ok(())
    }

    fn free_slot(&self) -> Option<Slot> {
        self.plan.emergency_slots.iter().copied().find(|&slot| self.filled.iter().all(|&(taken, _)| taken != slot))
    }

    /// The instructions that save `victim` in `slot` and restore it after `last`, if that is possible.
    fn emergency_spill(&self, victim: PReg, slot: Slot, last: Inst) -> Option<[Instr; 2]> {
        let function = &*self.function;
        let backend = self.backend;
        let FrameRegisters { class, stack, .. } = backend.frame_registers();
        // In a prologue or an epilogue, SP is not where the slots are measured from.
        let is_frame_code = function.instr(last).flags.intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
        if is_frame_code || function.instr(last).writes(stack) || function.is(last, Property::Terminator) {
            return None;
        }
        let frame = &self.plan.frame;
        let bases = bases(function, backend, frame, slot, frame.shape.reserves_call_frame.then_some(0));
        let [save, restore] = [RegOperand::read(victim), RegOperand::write(victim)].map(|operand| {
            let transfer = backend.slot_transfer(function, operand, class, slot)?;
            let index = transfer.operands.iter().position(|operand| operand.slot().is_some())?;
            bases.iter().find_map(|&base| backend.rebased(function, transfer.view(), index, base))
        });
        Some([save?, restore?])
    }
}

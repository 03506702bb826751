//! Finds physical registers for the short-lived virtual ones that frame code asks for. Each lives
//! within one block; where no register is free, one is parked in an emergency slot meanwhile.

use super::indices::bases;
use super::{EMERGENCY_SPILLS, SCAVENGED};
use crate::analysis::{live_out_units, step_back};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, Function, Inst, InstrRef, Problem, RegFlags, RegOperand, Slot, VReg};
use crate::pass::Context;
use crate::target::{FramePlan, Frames};

pub fn assign_scratch(
    function: &mut Function,
    cx: &mut Context,
    backend: &dyn Frames,
    plan: &FramePlan,
    unsaved: &UnitSet,
    emergency_slots: &[Slot],
) -> Result<(), Problem> {
    if function.vregs.is_empty() {
        return Ok(());
    }
    let mut forbidden = cx.backend.reserved(function);
    forbidden.union_with(unsaved);
    let mut scavenger = Scavenger { function, cx, backend, plan, forbidden, emergency_slots };
    scavenger.function.block_list().into_iter().try_for_each(|block| scavenger.scan(block))?;
    function.forget_vregs();
    Ok(())
}

struct Scavenger<'a, 'c> {
    function: &'a mut Function,
    cx: &'a mut Context<'c>,
    backend: &'a dyn Frames,
    plan: &'a FramePlan,
    forbidden: UnitSet,
    emergency_slots: &'a [Slot],
}

fn first_virtual(instr: InstrRef) -> Option<VReg> {
    instr.regs().find_map(|operand| operand.reg.virt())
}

impl Scavenger<'_, '_> {
    fn scan(&mut self, block: Block) -> Result<(), Problem> {
        if !self.function.insts(block).any(|inst| first_virtual(self.function.instr(inst)).is_some()) {
            return Ok(());
        }
        let mut live = live_out_units(self.function, block);
        if self.function.is_return_block(block) {
            self.plan.area.saves.iter().for_each(|&(reg, _)| live.add(self.function.machine, reg));
        }
        let mut cursor = self.function.last(block);
        while let Some(inst) = cursor {
            let mut free_slots = self.emergency_slots.iter().copied();
            while let Some(reg) = first_virtual(self.function.instr(inst)) {
                self.assign(reg, inst, &live, &mut free_slots)?;
            }
            step_back(self.function, self.function.instr(inst), &mut live);
            cursor = self.function.previous(inst);
        }
        Ok(())
    }

    /// `last` is the last instruction that names `reg`, and `live` is what is live after it.
    fn assign(
        &mut self,
        reg: VReg,
        last: Inst,
        live: &UnitSet,
        free_slots: &mut impl Iterator<Item = Slot>,
    ) -> Result<(), Problem> {
        let (function, machine) = (&*self.function, self.function.machine);
        let mut stretch = vec![last];
        for inst in function.preceding(function.before(last)) {
            if stretch
                .last()
                .is_some_and(|&first| function.instr(first).writes(reg) && !function.instr(first).reads(reg))
            {
                break;
            }
            stretch.push(inst);
        }
        let mut named = self.forbidden.clone();
        stretch
            .iter()
            .flat_map(|&inst| function.instr(inst).regs())
            .filter_map(|operand| operand.reg.phys())
            .for_each(|other| named.add(machine, other));
        let mut usable = machine
            .raw_order(function.class(reg))
            .iter()
            .copied()
            .filter(|&candidate| !named.meets(machine, candidate));
        let chosen = match usable.clone().find(|&candidate| !live.meets(machine, candidate)) {
            Some(free) => free,
            None => {
                let parked = usable
                    .next()
                    .zip(free_slots.next())
                    .and_then(|(victim, slot)| self.park(victim, slot, stretch[stretch.len() - 1], last));
                parked.ok_or_else(|| {
                    self.function
                        .problem_at(last, "no scratch register is free here, and no emergency slot is within reach")
                })?
            }
        };
        stretch.iter().for_each(|&inst| self.function.instr_mut(inst).rename(reg, chosen));
        self.function
            .instr_mut(last)
            .regs_mut()
            .filter(|operand| operand.reg == chosen && operand.is_use())
            .for_each(|operand| operand.flags |= RegFlags::KILL);
        self.cx.count(SCAVENGED);
        Ok(())
    }

    /// Saves `victim` before `first` and restores it after `last`.
    fn park(&mut self, victim: PReg, slot: Slot, first: Inst, last: Inst) -> Option<PReg> {
        let (function, backend) = (&*self.function, self.backend);
        let (class, stack) = (backend.frame_registers().class, backend.frame_registers().stack);
        if function.instr(last).writes(stack) || function.is(last, crate::machine::Property::Terminator) {
            return None;
        }
        let bases = bases(function, backend, self.plan, slot, self.plan.shape.reserves_call_frame.then_some(0));
        let [save, restore] = [RegOperand::read(victim), RegOperand::write(victim)].map(|operand| {
            let transfer = backend.slot_transfer(function, operand, class, slot)?;
            let index = transfer.operands.iter().position(|operand| operand.slot().is_some())?;
            bases.iter().find_map(|&base| backend.rebased(function, transfer.view(), index, base))
        });
        let (save, restore) = save.zip(restore)?;
        self.function.insert(self.function.before(first), save);
        self.function.insert(self.function.after(last), restore);
        self.cx.count(EMERGENCY_SPILLS);
        Some(victim)
    }
}

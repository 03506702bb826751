//! The part of a prologue and of an epilogue that makes the scalable area, and saves registers in it.

use super::{Base, Emitter, FramePlan, ScalableSave, Scaling, StackOffset};
use crate::mir::{Problem, RegOperand};

impl Emitter<'_> {
    /// SP is `above` bytes below the caller's. Returns how far below it is afterwards, the area aside.
    pub fn allocate_scalable_area(&mut self, plan: &FramePlan, above: u64) -> Result<u64, Problem> {
        let area = &plan.scalable;
        let Some(scaling) = self.backend.scaling() else { return Ok(above) };
        if area.size == 0 {
            return Ok(above);
        }
        // The first step may have left SP below all that has been touched.
        if above > plan.area.depth && self.probe_interval().is_some() {
            self.probe();
        }
        if area.saves.is_empty() {
            self.allocate_scaled(area.size, scaling.largest_scale())?;
            return Ok(above);
        }
        self.allocate(area.top - above, 0)?;
        self.allocate_scaled(area.saves_size, scaling.largest_scale())?;
        for &save in &area.saves {
            self.transfer_scalable(scaling, plan, save, RegOperand::read(save.reg))?;
        }
        for save in &area.saves {
            for (part, within) in scaling.unwound_parts(save.reg) {
                let offset = plan.offset_of(&self.function[save.slot]) + StackOffset::scalable(within);
                self.escape(&scaling.length_register().save_rule(self.backend.dwarf_number(part), offset));
            }
        }
        self.allocate_scaled(area.size - area.saves_size, scaling.largest_scale())?;
        Ok(area.top)
    }

    /// SP is at the lowest scalable save.
    pub(super) fn restore_scalable(&mut self, plan: &FramePlan) -> Result<(), Problem> {
        let Some(scaling) = self.backend.scaling() else { return Ok(()) };
        for &save in &plan.scalable.saves {
            self.transfer_scalable(scaling, plan, save, RegOperand::write(save.reg))?;
        }
        for save in &plan.scalable.saves {
            for (part, _) in scaling.unwound_parts(save.reg) {
                self.describe_restores(&[(part, save.slot)]);
            }
        }
        Ok(())
    }

    fn transfer_scalable(
        &mut self,
        scaling: &dyn Scaling,
        plan: &FramePlan,
        save: ScalableSave,
        reg: RegOperand,
    ) -> Result<(), Problem> {
        let offset = StackOffset::scalable(self.function[save.slot].offset + plan.scalable.saves_size as i64);
        scaling.transfer_save(self, reg, save, Base { reg: self.backend.frame_registers().stack, offset })
    }
}

//! Tells which instructions are there because of allocation, and of what kind each is.

use super::{Kind, Saves};
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Function, Inst, InstFlags, MemBase, MemFlags, ObjectKind, RegOperand};
use crate::target::Backend;

const FRAME_CODE: InstFlags = InstFlags::FRAME_SETUP.union(InstFlags::FRAME_DESTROY);

/// The bytes of one thread's register.
const WAVE_WORD: u64 = 4;

/// What an access of `inst` that is `described` so does. llc may say only of the store when an instruction updates a slot.
pub fn access_flags(function: &Function, inst: Inst, described: MemFlags) -> MemFlags {
    let is_update = described.contains(MemFlags::STORE)
        && function.is(inst, Property::MayLoad)
        && function.instr(inst).memory.len() == 1;
    if is_update && !function.instr(inst).is_inline_asm() { described | MemFlags::LOAD } else { described }
}

pub struct Classifier<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    reserved: UnitSet,
    /// The registers that have a save slot.
    saved: UnitSet,
    saves: Saves,
}

impl<'a> Classifier<'a> {
    pub fn new(function: &'a Function, backend: &'a dyn Backend) -> Self {
        let mut saved = UnitSet::of(function.machine, function.frame.callee_saves().map(|(_, save)| save.reg));
        // llc does not list x86's frame pointer among the saves.
        if backend.return_address_size() > 0 && backend.frame_shape(function).has_frame_pointer {
            saved.add(function.machine, backend.frame_registers().frame);
        }
        Classifier {
            function,
            backend,
            reserved: backend.reserved(function),
            saved,
            saves: Saves::new(function, backend),
        }
    }

    pub fn reserved(&self) -> &UnitSet {
        &self.reserved
    }

    /// Whether the function saves `reg` for its caller.
    pub fn is_saved(&self, reg: PReg) -> bool {
        self.saved.meets(self.function.machine, reg) || self.saves.has(reg)
    }

    pub fn saves(&self) -> &Saves {
        &self.saves
    }

    /// Calls `found` with each kind of cost that `inst` has, and how many of it.
    pub fn each(&self, inst: Inst, mut found: impl FnMut(Kind, u64)) {
        let function = self.function;
        let instr = self.function.instr(inst);
        let touches_memory = function.is(inst, Property::MayLoad) || function.is(inst, Property::MayStore);
        if instr.flags.intersects(FRAME_CODE) && !function.is(inst, Property::Call) {
            // A push has no memory operand, so the registers are counted.
            let is_saved = |operand: &&RegOperand| {
                !operand.is_implicit() && operand.reg.phys().is_some_and(|reg| self.saved.meets(function.machine, reg))
            };
            let moved = instr.regs().filter(is_saved).count() as u64;
            if touches_memory && moved > 0 {
                return found(Kind::Save, moved.min(instr.memory.len().max(1) as u64));
            }
        }
        if let Some((moved, count)) = self.wave_transfer(inst) {
            found(if moved.is_def() { Kind::Reload } else { Kind::Spill }, count);
        } else if self.slot_accesses(inst, &mut found) || instr.flags.intersects(FRAME_CODE) {
        } else if self.is_remat(inst) {
            found(Kind::Remat, 1);
        } else if instr.as_copy().is_some_and(|(to, from)| to.reg != from.reg) {
            found(Kind::Copy, 1);
        }
    }

    /// The kind that best describes `inst`.
    pub fn kind(&self, inst: Inst) -> Option<Kind> {
        let mut first = None;
        self.each(inst, |kind, _| _ = first.get_or_insert(kind));
        first
    }

    /// A wave's spill or reload, with the number of words that it moves.
    fn wave_transfer(&self, inst: Inst) -> Option<(RegOperand, u64)> {
        let waves = self.backend.waves()?;
        let function = self.function;
        let instr = self.function.instr(inst);
        let in_slot = || {
            let (moved, _) = waves.transferred_part(instr).filter(|(_, (slot, _))| function[*slot].saves.is_none())?;
            let member = moved
                .reg
                .virt()
                .map_or(moved.reg.phys(), |reg| function.machine.members(function.try_class(reg)?).first().copied())?;
            Some((
                moved,
                self.backend.semantics().elements(function.machine.sub_register(member, moved.sub)?).len() as u64,
            ))
        };
        waves.lane_transfer(instr).map(|moved| (moved, 1)).or_else(in_slot)
    }

    fn slot_accesses(&self, inst: Inst, found: &mut impl FnMut(Kind, u64)) -> bool {
        let function = self.function;
        let instr = self.function.instr(inst);
        let described = instr.memory.iter().filter_map(|access| match access.base {
            MemBase::Slot(slot) => Some((slot, access_flags(function, inst, access.flags), access.bytes())),
            _ => None,
        });
        let undescribed = instr.memory.is_empty().then(|| self.backend.slot_access(instr)).flatten();
        let undescribed = undescribed
            .map(|access| (access.slot, if access.is_store { MemFlags::STORE } else { MemFlags::LOAD }, None));
        let mut has_any = false;
        for (slot, flags, bytes) in
            described.chain(undescribed).filter(|&(slot, ..)| function[slot].kind == ObjectKind::Spill)
        {
            let is_plain = !self.backend.is_folded_access(instr);
            let kind = match flags.contains(MemFlags::STORE) {
                _ if self.saves.register_in(slot).is_some() => Kind::Save,
                _ if !is_plain => Kind::Folded,
                true => Kind::Spill,
                false => Kind::Reload,
            };
            let words = match bytes {
                Some(bytes) if self.backend.waves().is_some() => bytes.div_ceil(WAVE_WORD).max(1),
                _ => 1,
            };
            found(kind, words * u64::from((flags & (MemFlags::LOAD | MemFlags::STORE)).bits().count_ones()));
            has_any = true;
        }
        has_any
    }

    /// Whether `inst` fills an allocatable register and reads none.
    fn is_remat(&self, inst: Inst) -> bool {
        let function = self.function;
        let instr = self.function.instr(inst);
        let machine = self.function.machine;
        let is_ambient = |operand: &RegOperand| match operand.reg.phys() {
            Some(reg) => machine.is_constant(reg) || self.reserved.meets(machine, reg),
            None => !operand.reg.is_virtual(),
        };
        (function.is_any(inst, [Property::Rematerializable, Property::Move]) || instr.opcode == Opcode::COPY)
            && instr.defs().next().is_some_and(|def| !is_ambient(def))
            && instr.regs().filter(|operand| operand.reads()).all(is_ambient)
            && (!function.is(inst, Property::MayLoad) || function.is_invariant_load(inst))
    }
}

//! Emits frame code at one place: finds scratch registers there, forms addresses, and reaches stack slots.

use super::{Plan, needs_stack_pointer};
use crate::isa::amdgpu::info::Role;
use crate::isa::amdgpu::instructions::slot_memory;
use crate::isa::amdgpu::names::*;
use crate::isa::amdgpu::registers::{Bank, WORD};
use crate::isa::common::{def, direction};
use crate::machine::{Class, Machine, Opcode, PReg, UnitSet};
use crate::mir::{Function, Inst, InstFlags, Instr, Operand, Place, Problem, RegFlags, RegOperand, Slot, Text};

/// The numbers that any source operand can hold.
pub const INLINE: std::ops::RangeInclusive<i64> = -16..=64;

pub fn killed(reg: PReg) -> Operand {
    RegOperand::read(reg).with(RegFlags::KILL).into()
}

/// A place in a thread's stack: what the registers hold, and `offset` more.
#[derive(Clone, Copy)]
pub struct Address {
    pub vector: Option<PReg>,
    pub scalar: Option<PReg>,
    pub offset: i64,
}

pub struct Site<'a> {
    pub function: &'a mut Function,
    pub plan: &'a Plan<'a>,
    pub machine: Machine,
    pub place: Place,
    pub flags: InstFlags,
    /// What is live here, or is forbidden, or is in use as a scratch register.
    pub taken: UnitSet,
    /// What cannot make room even by waiting in an emergency slot.
    pub pinned: UnitSet,
    /// Lanes are on that the function does not own, so no VGPR is free.
    pub is_whole_wave: bool,
    location: Text,
    source: Option<u32>,
    waiting: Vec<PReg>,
}

impl<'a> Site<'a> {
    pub fn new(function: &'a mut Function, plan: &'a Plan<'a>, place: Place, mut live: UnitSet) -> Self {
        let (location, source) = place.before.map_or((Text::EMPTY, None), |inst| {
            (function.instr(inst).notes.debug_location, function.instr(inst).notes.source)
        });
        live.union_with(&plan.forbidden);
        Site {
            machine: function.machine,
            source: source.or(function.source),
            function,
            plan,
            place,
            flags: InstFlags::empty(),
            taken: live,
            pinned: plan.forbidden.clone(),
            is_whole_wave: false,
            location,
            waiting: Vec::new(),
        }
    }

    /// The first instruction with a location ends the prologue for a debugger.
    pub fn at_entry(function: &'a mut Function, plan: &'a Plan<'a>, live: UnitSet) -> Self {
        let place = function.start_of(function.entry());
        Site { location: Text::EMPTY, ..Site::new(function, plan, place, live) }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.source)
    }

    pub fn push(&mut self, instr: Instr) -> Inst {
        self.function
            .insert(self.place, instr.flagged(self.flags).with_debug_location(self.location).with_source(self.source))
    }

    pub fn build<const N: usize>(&self, opcode: Opcode, operands: [Operand; N]) -> Instr {
        Instr::new(self.machine, opcode, operands)
    }

    /// Whatever the instruction leaves in SCC is dead.
    pub fn emit<const N: usize>(&mut self, opcode: Opcode, operands: [Operand; N]) -> Inst {
        self.push(self.build(opcode, operands).with_dead(SCC))
    }

    pub fn copy(&mut self, to: PReg, from: PReg) -> Inst {
        self.push(Instr::copy(RegOperand::write(to), RegOperand::read(from)))
    }

    pub fn is_scc_live(&self) -> bool {
        self.taken.meets(self.machine, SCC)
    }

    pub fn take_free(&mut self, class: Class) -> Option<PReg> {
        let free = self.machine.members(class).iter().copied().find(|&reg| !self.taken.meets(self.machine, reg))?;
        self.taken.add(self.machine, free);
        self.pinned.add(self.machine, free);
        Some(free)
    }

    pub fn take_scalar(&mut self, class: Class, purpose: &str) -> Result<PReg, Problem> {
        self.take_free(class).ok_or_else(|| self.problem(format!("no scratch SGPR is free here to {purpose}")))
    }

    /// Runs `work`, after which the scratch registers that it took are free again.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Problem>) -> Result<T, Problem> {
        let taken = self.taken.clone();
        let pinned = self.pinned.clone();
        let waiting = self.waiting.len();
        let result = work(self)?;
        while self.waiting.len() > waiting {
            let position = self.waiting.len() - 1;
            let reg = self.waiting[self.waiting.len() - 1];
            self.move_word(RegOperand::write(reg), self.plan.emergency_slots[position], false)?;
            self.waiting.pop();
        }
        self.taken = taken;
        self.pinned = pinned;
        Ok(result)
    }

    pub fn has_evicted(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// A VGPR for the rest of the scope; if none is free, one waits in an emergency slot.
    pub fn take_vector(&mut self) -> Result<PReg, Problem> {
        if self.is_whole_wave {
            return Err(self.problem("no scratch SGPR is free here, and no VGPR can be while all lanes are on"));
        } else if let Some(free) = self.take_free(VGPR_32) {
            return Ok(free);
        }
        let slot = self.plan.emergency_slots.get(self.waiting.len()).copied();
        let (victim, slot) = self
            .victim()
            .zip(slot)
            .ok_or_else(|| self.problem("no scratch VGPR is free here, and no emergency slot is left"))?;
        self.move_word(RegOperand::read(victim), slot, false)?;
        self.waiting.push(victim);
        Ok(victim)
    }

    /// A VGPR that is in use, but not by the instruction in hand.
    pub fn victim(&mut self) -> Option<PReg> {
        let victim =
            self.machine.members(VGPR_32).iter().copied().find(|&reg| !self.pinned.meets(self.machine, reg))?;
        self.pinned.add(self.machine, victim);
        Some(victim)
    }

    /// Emits `to = from + amount`, where `from` is even.
    fn add_scalar(&mut self, to: PReg, from: PReg, amount: i64) {
        if !self.is_scc_live() {
            self.emit(S_ADD_I32, [def(to), from.into(), amount.into()]);
            return;
        }
        // SCC rides through the addition in the lowest bit of the sum.
        self.emit(S_ADDC_U32, [def(to), from.into(), (amount & !1).into()]);
        self.push(self.build(S_BITCMP1_B32, [to.into(), 0.into()]));
        self.emit(if amount & 1 == 0 { S_BITSET0_B32 } else { S_BITSET1_B32 }, [def(to), 0.into(), to.into()]);
    }

    /// Puts the pointer to `offset` above `base` in the SGPR `to`.
    pub fn scalar_pointer(&mut self, to: PReg, base: Option<PReg>, offset: i64) -> Result<(), Problem> {
        let scale = self.plan.gpu.chip.stack_scale();
        let Some(mut base) = base else {
            self.emit(S_MOV_B32, [def(to), offset.into()]);
            return Ok(());
        };
        if scale > 1 && self.is_scc_live() && self.plan.gpu.chip.is_before(9) {
            // No scalar instruction there shifts and leaves SCC alone.
            self.scoped(|site| {
                let vector = site.take_vector()?;
                site.emit(V_LSHRREV_B32_e64, [def(vector), i64::from(scale.ilog2()).into(), base.into()]);
                site.push(site.build(V_READFIRSTLANE_B32, [def(to), killed(vector)]).flagged(InstFlags::FRAME_DESTROY));
                Ok(())
            })?;
            base = to;
        } else if scale > 1 {
            // A multiplication shifts without touching SCC.
            let (opcode, by) =
                if self.is_scc_live() { (S_MUL_HI_U32, (1 << 32) / scale) } else { (S_LSHR_B32, scale.ilog2().into()) };
            self.emit(opcode, [def(to), base.into(), by.into()]);
            base = to;
        }
        if offset != 0 {
            self.add_scalar(to, base, offset);
        } else if base != to {
            self.emit(S_MOV_B32, [def(to), base.into()]);
        }
        Ok(())
    }

    /// The same for a VGPR.
    pub fn vector_pointer(&mut self, to: PReg, base: Option<PReg>, offset: i64) -> Result<(), Problem> {
        let chip = &self.plan.gpu.chip;
        // Before gfx9, a vector addition writes its carry to VCC.
        let add = if chip.is_before(9) { V_ADD_CO_U32_e32 } else { V_ADD_U32_e32 };
        if chip.is_before(9) && base.is_some() && offset != 0 && self.taken.meets(self.machine, VCC) {
            return self.scoped(|site| {
                let scalar = site.take_scalar(SGPR_32, "add to the frame's base while VCC is live")?;
                site.taken.add(site.machine, to);
                site.pinned.add(site.machine, to);
                site.scalar_pointer(scalar, base, offset)?;
                site.emit(V_MOV_B32_e32, [def(to), killed(scalar)]);
                Ok(())
            });
        }
        let shift = i64::from(chip.stack_scale().ilog2());
        let fits = INLINE.contains(&offset) || !chip.is_gcn();
        let (first, offset) = match base {
            None => (self.build(V_MOV_B32_e32, [def(to), offset.into()]), 0),
            Some(base) if shift > 0 => (self.build(V_LSHRREV_B32_e64, [def(to), shift.into(), base.into()]), offset),
            Some(base) if offset != 0 && fits => {
                (self.build(V_ADD_U32_e64, [def(to), base.into(), offset.into(), 0.into()]), 0)
            }
            Some(base) => (self.build(V_MOV_B32_e32, [def(to), base.into()]), offset),
        };
        self.push(first);
        if offset != 0 {
            self.push(self.build(add, [def(to), offset.into(), killed(to)]).with_dead(VCC));
        }
        Ok(())
    }

    /// An address for `offset` above `base` that scratch instructions, or else buffer instructions, can
    /// hold with up to `span` added.
    pub fn reach(
        &mut self,
        (base, offset): (Option<PReg>, i64),
        span: i64,
        is_scratch: bool,
        may_use_vector: bool,
    ) -> Result<Address, Problem> {
        let chip = &self.plan.gpu.chip;
        let is_near = offset >= 0 && offset + span <= chip.reach(is_scratch);
        if is_near && (base.is_some() || !is_scratch || chip.has_absolute_scratch()) {
            return Ok(Address { vector: None, scalar: base, offset });
        } else if let Some(scalar) = self.take_free(SGPR_32) {
            match base {
                Some(base) => self.add_scalar(scalar, base, offset * chip.stack_scale()),
                None => _ = self.emit(S_MOV_B32, [def(scalar), (offset * chip.stack_scale()).into()]),
            }
            return Ok(Address { vector: None, scalar: Some(scalar), offset: 0 });
        } else if !may_use_vector {
            return Err(self.problem("no scratch SGPR is free here to reach the stack"));
        }
        let vector = self.take_vector()?;
        let (added, scalar) = if is_scratch { (base, None) } else { (None, base) };
        self.vector_pointer(vector, added, offset)?;
        Ok(Address { vector: Some(vector), scalar, offset: 0 })
    }

    pub fn reach_slot(
        &mut self,
        (slot, offset): (Slot, u32),
        bytes: u32,
        may_use_vector: bool,
    ) -> Result<Address, Problem> {
        let object = &self.function[slot];
        let place = (self.plan.base_of(object), object.offset + i64::from(offset));
        self.reach(place, bytes.saturating_sub(WORD).into(), self.plan.gpu.chip.has_flat_scratch, may_use_vector)
    }

    /// The store of `reg` at `address`, which is `at` in the frame; or the load, if `reg` is a definition.
    pub fn transfer(&self, reg: RegOperand, bytes: u32, address: Address, at: (Slot, u32)) -> Result<Instr, Problem> {
        let Address { vector, scalar, offset } = address;
        let way = if reg.is_def() { "LOAD" } else { "STORE" };
        let width = match bytes / WORD {
            0 if reg.is_def() => "SHORT_D16".into(),
            0 => "SHORT".into(),
            1 => "DWORD".into(),
            count => format!("DWORDX{count}"),
        };
        let (name, rest): (_, Vec<Operand>) = if self.plan.gpu.chip.has_flat_scratch {
            let form = if scalar.is_some() {
                "_SADDR"
            } else if vector.is_some() {
                ""
            } else {
                "_ST"
            };
            let half = if bytes < WORD { "_t16" } else { "" };
            (
                format!("SCRATCH_{way}_{width}{form}{half}"),
                scalar.map(Operand::from).into_iter().chain([offset.into(), 0.into()]).collect(),
            )
        } else {
            let resource = self
                .plan
                .info
                .resource
                .ok_or_else(|| self.problem("the stack is used, but 'scratchRSrcReg' names no register"))?;
            let form = if vector.is_some() { "OFFEN" } else { "OFFSET" };
            (
                format!("BUFFER_{way}_{width}_{form}"),
                vec![resource.into(), scalar.map_or(0.into(), Operand::from), offset.into(), 0.into(), 0.into()],
            )
        };
        let has_form = bytes >= WORD || self.plan.gpu.chip.has_flat_scratch;
        let opcode = if has_form { self.machine.opcode_named(&name) } else { None };
        let opcode = opcode.ok_or_else(|| self.problem("half a register can be spilled only with flat scratch"))?;
        let instr =
            Instr::new(self.machine, opcode, [reg.into()].into_iter().chain(vector.map(Operand::from)).chain(rest));
        Ok(instr.accessing(slot_memory(self.function, at, direction(reg), bytes.into())))
    }

    /// A kernel that has no use for SP can lend it for one access.
    fn reach_by_idle_pointer(&mut self, slot: Slot) -> Option<Address> {
        let plan = self.plan;
        let offset = self.function[slot].offset;
        (plan.info.role == Role::Entry && !needs_stack_pointer(self.function, plan)).then(|| {
            self.emit(S_MOV_B32, [def(plan.info.stack), (offset * plan.gpu.chip.stack_scale()).into()]);
            Address { vector: None, scalar: Some(plan.info.stack), offset: 0 }
        })
    }

    /// Stores or loads one word at the start of `slot`, and returns the access.
    pub fn move_word(&mut self, reg: RegOperand, slot: Slot, may_use_vector: bool) -> Result<Inst, Problem> {
        if Bank::of_reg(self.function, reg.reg) == Bank::Accumulator && self.plan.accumulator_helper.is_some() {
            return Err(self.problem("this chip cannot save an accumulator in its prologue"));
        }
        self.scoped(|site| {
            let address = site
                .reach_slot((slot, 0), WORD, may_use_vector)
                .or_else(|problem| site.reach_by_idle_pointer(slot).ok_or(problem))?;
            Ok(site.push(site.transfer(reg, WORD, address, (slot, 0))?))
        })
    }
}

//! Changing the code: the steps that splitting and spilling are made of, and the repair that follows them.

use super::{Editor, Register};
use crate::analysis::{Origin, Side};
use crate::context::counters;
use crate::machine::{Class, PReg, Property};
use crate::mir::{Inst, Instr, InstrRef, Operand, Place, RegOperand, Slot, VReg};
use crate::regalloc::original::Spills;
use crate::regalloc::remat;
use crate::regalloc::slots::NO_SLOT_SHARING;
use crate::target::Waves;
use smallvec::SmallVec;
use std::ops::Deref;

counters! { "regalloc":
    DEAD_DEFS "NumDCEDeleted" "Number of instructions deleted by DCE",
    SLOTS "NumSpillSlots" "Number of spill slots allocated",
}

/// One edit in progress. It reads as its editor, in which the code and the program points are current, and each
/// interval is still as it was when the edit began.
pub struct Edit<'e, 'a, 'c>(&'e mut Editor<'a, 'c>);

impl<'a, 'c> Deref for Edit<'_, 'a, 'c> {
    type Target = Editor<'a, 'c>;

    fn deref(&self) -> &Editor<'a, 'c> {
        self.0
    }
}

/// Each register once.
fn virtual_registers(instr: InstrRef) -> SmallVec<[VReg; 4]> {
    let mut regs = SmallVec::new();
    for reg in instr.operands.iter().filter_map(Operand::virt) {
        if !regs.contains(&reg) {
            regs.push(reg);
        }
    }
    regs
}

impl<'a, 'c> Editor<'a, 'c> {
    /// Lets `change` edit the code, and then builds the def-use lists and intervals again that it has touched. A
    /// register that is assigned keeps its assignment, so it may grow only where that register is free.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Edit<'_, 'a, 'c>) -> T) -> T {
        if self.numbering.is_nearly_full() {
            self.renumber_if_dense();
        }
        let result = change(&mut Edit(self));
        let mut touched = std::mem::take(&mut self.touched);
        // One may grow into what another gives up.
        let assigned: SmallVec<[(VReg, PReg); 4]> =
            touched.iter().filter_map(|&reg| Some((reg, self.unassign(reg)?))).collect();
        for reg in touched.drain(..) {
            self.rebuild(reg);
        }
        for (reg, to) in assigned {
            self.assign(reg, to);
        }
        self.touched = touched;
        result
    }

    fn rebuild(&mut self, reg: VReg) {
        self.regs[reg].is_touched = false;
        let function = &*self.function;
        let insts = &mut self.def_use[reg];
        insts.retain(|inst| !function.is_removed(*inst) && function.instr(*inst).mentions(reg));
        insts.sort_unstable_by_key(|&inst| self.numbering.of(inst));
        insts.dedup();
        if !self.regs[reg].is_spilled {
            self.regs[reg].liveness = self.build_liveness(reg);
            self.rebuilt.push(reg);
        }
    }

    /// Has `def` write the result of `copy`, its only user, in the place of that. The registers are then as if the
    /// input had been so. Returns false if one of them has been edited or assigned, or if the target does not allow it.
    pub fn move_into_copy(&mut self, def: Inst, copy: Inst) -> bool {
        let instr = self.function.instr(def).to_instr();
        let to = *self.function.instr(copy).reg_at(0);
        let place = self.function.before(copy);
        let mut regs = virtual_registers(instr.view());
        regs.extend(to.reg.virt());
        if regs.iter().any(|&reg| self.original(reg).is_some() || self.assigned(reg).is_some()) {
            return false;
        }
        let is_moved = self.edit(|edit| {
            let Some(mut moved) = edit.rematerialise(instr.view(), to, place) else { return false };
            moved.notes.debug_number = instr.notes.debug_number;
            for &reg in &regs {
                edit.touch(reg);
            }
            edit.remove(def);
            let editor = &mut *edit.0;
            let new = editor.function.replace(copy, moved);
            editor.numbering.replace(editor.function, copy, new);
            editor.def_use.record(new, editor.function.instr(new));
            true
        });
        for reg in regs {
            self.originals[reg] = None;
        }
        is_moved
    }

    /// Deletes the definitions of `regs` that nothing reads, and then those that only fed them.
    pub fn delete_dead_defs(&mut self, regs: impl IntoIterator<Item = VReg>) {
        let mut pending: Vec<VReg> = regs.into_iter().collect();
        while let Some(reg) = pending.pop() {
            let dead = self.dead_defs(reg);
            if dead.is_empty() {
                continue;
            }
            self.edit(|edit| {
                for def in dead {
                    let named = virtual_registers(edit.function().instr(def));
                    edit.remove(def);
                    for other in named {
                        if edit.regs[other].is_touched && !pending.contains(&other) {
                            pending.push(other);
                        }
                    }
                    edit.count(DEAD_DEFS);
                }
            });
        }
    }

    fn dead_defs(&self, reg: VReg) -> SmallVec<[Inst; 2]> {
        let range = self.range(reg);
        let is_needless = |&def: &Inst| {
            self.function.is_removable(def)
                && self.function.instr(def).defs().all(|operand| operand.reg == reg || operand.is_dead())
        };
        let unread = range.segments.iter().filter(|segment| segment.end == segment.start.dead());
        unread.filter_map(|segment| range.values[segment.value as usize].inst()).filter(is_needless).collect()
    }

    /// Gives `reg` the widest class that its instructions allow.
    pub fn inflate_class(&mut self, reg: VReg) {
        let function = self.function();
        let mut class = function.machine.widest_class(function.class(reg));
        if class == function.class(reg) || !self.backend().trusts_operand_classes() {
            return;
        }
        for &inst in self.insts_of(reg) {
            let Some(allowed) = function.class_allowed_by(function.instr(inst), reg, class) else { return };
            class = allowed;
        }
        self.function.set_class(reg, class);
    }

    /// `class` must hold every register of the class that `reg` has now, and suit all its instructions.
    pub fn widen_class(&mut self, reg: VReg, class: Class) {
        debug_assert!(self.function.machine.is_subclass(self.function.class(reg), class));
        self.function.set_class(reg, class);
    }
}

impl<'c> Edit<'_, '_, 'c> {
    pub fn count(&mut self, counter: &'static crate::context::Counter) {
        self.0.cx.count(counter);
    }

    /// Must come before the change, while the original register can still be recorded as it was.
    fn touch(&mut self, reg: VReg) {
        if self.regs[reg].is_touched || !self.allocates(reg) {
            return;
        }
        if !self.range(reg).is_empty() {
            self.0.original_mut(reg);
        }
        self.0.regs[reg].is_touched = true;
        self.0.touched.push(reg);
    }

    /// A new register with the class of `parent`, and of the same original.
    pub fn new_sibling(&mut self, parent: VReg) -> VReg {
        let sibling = self.0.function.new_vreg_like(parent);
        self.0.original_mut(parent).siblings.push(sibling);
        self.0.regs.push(Register { original: Some(self.original_of(parent)), ..Register::default() })
    }

    /// A new register like `model` that is its own original, so that debug values never take it for another.
    pub fn new_register_like(&mut self, model: VReg) -> VReg {
        self.0.function.new_vreg_like(model);
        self.0.regs.push(Register::default())
    }

    pub fn new_register(&mut self, class: Class) -> VReg {
        self.0.function.new_vreg(class);
        self.0.regs.push(Register::default())
    }

    /// Assigns a register that this edit has made. `to` must be free wherever the edit leaves it live.
    pub fn preassign(&mut self, reg: VReg, to: PReg) {
        self.touch(reg);
        self.0.assign(reg, to);
    }

    pub fn unassign(&mut self, reg: VReg) {
        self.0.unassign(reg);
    }

    pub fn insert(&mut self, place: Place, instr: Instr, side: Side) -> Inst {
        let regs = virtual_registers(instr.view());
        let inst = self.0.function.insert(place, instr);
        self.0.numbering.insert(self.0.function, inst, side);
        for reg in regs {
            if !self.0.add_read(reg, inst) {
                self.touch(reg);
                self.0.def_use[reg].push(inst);
            }
        }
        inst
    }

    pub fn remove(&mut self, inst: Inst) {
        for reg in virtual_registers(self.function.instr(inst)) {
            if !self.0.drop_read(reg, inst) {
                self.touch(reg);
            }
        }
        self.0.function.remove(inst);
    }

    pub fn rename(&mut self, inst: Inst, from: VReg, to: VReg) {
        self.touch(from);
        self.touch(to);
        self.0.function.instr_mut(inst).rename(from, to);
        self.0.def_use[to].push(inst);
    }

    /// Changes how `inst` names `regs`, and nothing else of it. They may come or go.
    pub fn change_operands(&mut self, inst: Inst, regs: &[VReg], change: impl FnOnce(&mut Instr)) {
        for &reg in regs {
            self.touch(reg);
            if !self.function.instr(inst).mentions(reg) {
                self.0.def_use[reg].push(inst);
            }
        }
        self.0.function.edit(inst, change);
    }

    /// Puts `instr` in the place of `old`. It does without `dropped`, and reads and writes all other virtual
    /// registers as `old` does. Those keep their intervals, however long they are.
    pub fn replace(&mut self, old: Inst, instr: Instr, dropped: VReg) -> Inst {
        self.touch(dropped);
        let editor = &mut *self.0;
        let new = editor.function.replace(old, instr);
        editor.numbering.replace(editor.function, old, new);
        for reg in virtual_registers(editor.function.instr(new)) {
            self.substitute(reg, old, new);
        }
        new
    }

    /// Has the def-use list and the values of `reg` name `new` for `old`.
    fn substitute(&mut self, reg: VReg, old: Inst, new: Inst) {
        let editor = &mut *self.0;
        let point = editor.numbering.of(old);
        let insts = &mut editor.def_use[reg];
        // The list is in order, but for what this edit has added.
        let in_order = insts.binary_search_by_key(&point, |&inst| editor.numbering.of(inst)).ok();
        let position = in_order.filter(|&position| insts[position] == old || insts[position] == new);
        if let Some(position) = position.or_else(|| insts.iter().position(|&inst| inst == old)) {
            insts[position] = new;
        }
        let interval = &mut editor.regs[reg].liveness.interval;
        for range in interval.parts.iter_mut().map(|(_, range)| range).chain([&mut interval.whole]) {
            if let Some(value) = range.value_at(point.register())
                && range.values[value as usize].origin == Origin::Inst(old)
            {
                range.values[value as usize].origin = Origin::Inst(new);
            }
        }
    }

    /// Where a reload for `inst` goes: terminators must stay together.
    pub fn place_before(&self, inst: Inst) -> Place {
        if self.function.is(inst, Property::Terminator) {
            self.function.before_terminators(self.function.block_of(inst))
        } else {
            self.function.before(inst)
        }
    }

    fn can_take_class(&self, reg: VReg, class: Class) -> bool {
        self.assigned(reg).is_none_or(|assigned| self.function.machine.contains(class, assigned))
    }

    /// Narrows the classes of the registers in `instr` to suit it, unless one is assigned outside its new class.
    pub fn constrain_for(&mut self, instr: InstrRef) -> bool {
        let Some(classes) = self.function.classes_for(instr) else { return false };
        if !classes.iter().all(|&(reg, class)| self.can_take_class(reg, class)) {
            return false;
        }
        for (reg, class) in classes {
            self.0.function.set_class(reg, class);
        }
        true
    }

    pub fn inflate_class(&mut self, reg: VReg) {
        self.0.inflate_class(reg);
    }

    /// Narrows the class of a register that is not assigned.
    pub fn narrow_class(&mut self, reg: VReg, class: Class) {
        debug_assert!(self.assigned(reg).is_none());
        self.0.function.set_class(reg, class);
    }

    /// `def` again, made to write `to` at `place`, with the class of `to` narrowed to suit. It is not inserted yet.
    pub fn rematerialise(&mut self, def: InstrRef, to: RegOperand, place: Place) -> Option<Instr> {
        let (instr, class) = remat::rematerialise(self.function, self.backend(), def, to, place)?;
        if let Some((reg, class)) = to.reg.virt().zip(class) {
            if !self.can_take_class(reg, class) {
                return None;
            }
            self.0.function.set_class(reg, class);
        }
        Some(instr)
    }

    /// The target's hooks for parts, if `reg` is split and spilled part by part.
    pub(in crate::regalloc) fn divider_of(&self, reg: VReg) -> Option<&'c dyn Waves> {
        let turn = self.turn.as_ref()?;
        self.original(reg)?.is_divisible.then_some(turn.waves)
    }

    pub(in crate::regalloc) fn spills_mut(&mut self, reg: VReg) -> &mut Spills {
        &mut self.0.original_mut(reg).spills
    }

    /// Whether any value of the original of `reg` can be rematerialised.
    pub(in crate::regalloc) fn has_remat(&mut self, reg: VReg) -> bool {
        self.0.original_mut(reg).has_remat()
    }

    /// Puts `reg` in the slot of its original. The edit must go on to take it out of every instruction.
    pub(in crate::regalloc) fn begin_spill(&mut self, reg: VReg) -> Slot {
        self.touch(reg);
        self.0.regs[reg].is_spilled = true;
        if let Some(slot) = self.spills_mut(reg).slot {
            return slot;
        }
        let slot = self.find_slot(reg);
        *self.spills_mut(reg).slot.insert(slot)
    }

    fn find_slot(&mut self, reg: VReg) -> Slot {
        let original = self.original_of(reg);
        let editor = &mut *self.0;
        let function = &mut *editor.function;
        let range = &editor.originals[original].as_ref().expect("the register has been touched").values;
        // It is too late to reserve a frame pointer, so the slot cannot make the frame need realignment.
        let shape = editor.cx.backend.frame_shape(function);
        let realigned = if shape.is_realigned { function.frame.max_alignment } else { 1 };
        let size = function.machine.spill_size(function.class(reg));
        let alignment = function.machine.spill_alignment(function.class(reg)).min(shape.stack_alignment.max(realigned));
        let stack = match &editor.turn {
            Some(turn) => turn.waves.spill_stack(turn.round),
            None => editor.cx.backend.spill_stack(function.class(reg)),
        };
        if !editor.cx.settings.flag(&NO_SLOT_SHARING)
            && let Some(shared) = editor.slots.share(
                function,
                original,
                range,
                (size, alignment, stack),
                editor.turn.is_some() && stack.is_none(),
            )
        {
            return shared;
        }
        let slot = function.frame.add_spill_slot(size, alignment);
        function[slot].stack_id = stack;
        editor.slots.add(slot, original, range);
        editor.cx.count(SLOTS);
        slot
    }
}

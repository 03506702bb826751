//! Spilling: a range leaves the registers. Each of its instructions recomputes the value, takes the
//! stack slot as an operand, or gets a register of its own between a reload and a store.

use super::edit::{admit, place_before};
use super::state::{Stage, State};
use super::{FOLDED, RELOADS, REMATS, SLOTS, SPILLED_RANGES, SPILLS, edit, parts, record, weights};
use crate::analysis::{Numbering, Origin, Side, Timeline};
use crate::machine::{Opcode, Property};
use crate::mir::{Block, FunctionFlags, Inst, Instr, InstrRef, Place, Problem, RegFlags, RegOperand, Slot, VReg};
use crate::pass::decisions::Step;
use smallvec::SmallVec;

/// How many of the latest slots are tried for sharing.
const SHARING_WINDOW: usize = 256;
/// A frame of this many slots has not been helped much by that search, and gets a shorter one.
const CROWDED_FRAME: usize = 4096;
const SHORT_WINDOW: usize = 16;

/// How often the loads and stores would run that spilling `reg` takes.
pub fn cost(state: &State, reg: VReg) -> f64 {
    let is_recomputed = weights::is_rematerialisable(state, reg);
    let accesses = |inst: Inst| {
        u8::from(state.function.instr(inst).reads(reg))
            + u8::from(!is_recomputed && state.function.instr(inst).writes(reg))
    };
    let is_copy = |inst: Inst| state.function.instr(inst).as_full_copy().is_some();
    let insts = state.occurrences[reg].iter().filter(|&&inst| !is_copy(inst));
    if state.ranges[reg].is_spillable() {
        insts.map(|&inst| f64::from(accesses(inst)) * state.frequency_at(inst)).sum()
    } else {
        f64::INFINITY
    }
}

pub fn spill(state: &mut State, reg: VReg) -> Result<(), Problem> {
    record::blocked(state, reg);
    record::step(state, reg, |_| Step::Spilled);
    state.cx.count(SPILLED_RANGES);
    if state.family_mut(reg).recipes.iter().any(Option::is_some) {
        state.occurrences[reg].clone().into_iter().for_each(|inst| rematerialise(state, reg, inst));
        edit::refresh_and_prune(state, [reg]);
    }
    if state.ranges[reg].interval.whole.is_empty() {
        return Ok(());
    }
    let slot = slot_for(state, reg);
    let merges: Vec<_> = state.ranges[reg]
        .interval
        .whole
        .values
        .iter()
        .filter(|value| value.origin == Origin::Merge)
        .map(|value| value.at)
        .collect();
    state.family_mut(reg).stored_at.extend(merges);
    state.ranges[reg].stage = Stage::Spilled;
    for inst in std::mem::take(&mut state.occurrences[reg]) {
        if !parts::spill(state, reg, slot, inst) {
            Site { state, reg, slot, inst }.rewrite()?;
        }
    }
    Ok(())
}

/// Moves `inst` to a new range that is as short as can be.
fn isolate(state: &mut State, reg: VReg, inst: Inst) -> VReg {
    let own = edit::new_piece(state, reg, Stage::Final);
    edit::rename(state, inst, reg, own);
    edit::inflate(state, own);
    state.waiting.push(own);
    own
}

fn rematerialise(state: &mut State, reg: VReg, inst: Inst) {
    let instr = state.function.instr(inst).to_instr();
    let Some(recipe) =
        edit::recipe_at(state, reg, state.numbering.of(inst)).filter(|_| instr.view().reads(reg)).cloned()
    else {
        return;
    };
    // Storing the part that is written costs less than building the whole tuple again.
    if instr.view().writes(reg) && state.family(reg).is_some_and(|family| family.is_divisible) {
        return;
    }
    let place = place_before(state, inst);
    let same_bank = |to: RegOperand| {
        to.reg.virt().is_none_or(|to| {
            state.function.machine.spill_size(state.function.class(to))
                == state.function.machine.spill_size(state.function.class(reg))
        })
    };
    let in_place = match instr.view().as_full_copy() {
        Some(_) if same_bank(*instr.view().reg_at(0)) && !instr.view().writes(reg) => {
            edit::repeat(state, recipe.view(), *instr.view().reg_at(0), place)
        }
        _ => fold_recipe(state, reg, instr.view(), recipe.view()),
    };
    if let Some(replacement) = in_place {
        edit::replace(state, inst, replacement);
        return state.cx.count(REMATS);
    }
    let own = edit::new_piece(state, reg, Stage::Final);
    let Some(repeat) = edit::repeat(state, recipe.view(), RegOperand::write(own), place) else { return };
    edit::insert(state, place, repeat.located_as(&instr.notes), Side::Next);
    edit::rename(state, inst, reg, own);
    // A tied instruction leaves a new value behind, which `reg` must take over.
    if instr.view().writes(reg) {
        edit::insert(
            state,
            state.function.after(inst),
            Instr::copy(RegOperand::write(reg), RegOperand::read(own)),
            Side::Previous,
        );
    }
    edit::inflate(state, own);
    state.refresh(own);
    state.waiting.push(own);
    state.cx.count(REMATS);
}

/// `instr` reading its operand straight from the constant that `recipe` loads.
fn fold_recipe(state: &mut State, reg: VReg, instr: InstrRef, recipe: InstrRef) -> Option<Instr> {
    let mut own = instr.indexed_regs().filter(|(_, operand)| operand.reg == reg);
    let (index, _) =
        own.next().filter(|(_, operand)| operand.sub.is_whole() && operand.tie.is_none() && own.next().is_none())?;
    state.cx.backend.fold_load(state.function, instr, index, recipe).filter(|folded| admit(state, folded.view()))
}

/// The slot of the family of `reg`, shared with families that are never live at the same time.
fn slot_for(state: &mut State, reg: VReg) -> Slot {
    if let Some(slot) = state.family_mut(reg).slot {
        return slot;
    }
    let (function, original) = (&mut *state.function, state.ranges[reg].original.unwrap_or(reg));
    let family = state.families[original].as_mut().expect("the family was just founded");
    let (class, shape) = (function.class(reg), state.cx.backend.frame_shape(function));
    // It is too late to reserve a frame pointer, so the slot cannot make the frame need realignment.
    let available = if shape.is_realigned {
        function.frame.max_alignment.max(shape.stack_alignment)
    } else {
        shape.stack_alignment
    };
    let (size, alignment) =
        (function.machine.spill_size(class), function.machine.spill_alignment(class).min(available));
    let window = if state.slots.len() < CROWDED_FRAME { SHARING_WINDOW } else { SHORT_WINDOW };
    // After a second return from setjmp, a value may be read that seemed dead.
    let window = if function.flags.contains(FunctionFlags::RETURNS_TWICE) { 0 } else { window };
    let is_vacant = |(slot, timeline): &(Slot, Timeline<VReg>)| {
        (function[*slot].size, function[*slot].alignment) == (size, alignment)
            && !timeline.any_overlap(&family.values, |_, _| true)
    };
    let first = state.slots.len().saturating_sub(window);
    let position =
        state.slots[first..].iter().position(is_vacant).map(|position| first + position).unwrap_or_else(|| {
            let slot = function.frame.add_spill_slot(size, alignment);
            function[slot].stack_id = state.turn.as_ref().and_then(|turn| turn.waves.spill_stack(turn.round));
            state.slots.push((slot, Timeline::default()));
            state.cx.count(SLOTS);
            state.slots.len() - 1
        });
    let (slot, timeline) = &mut state.slots[position];
    timeline.add(&family.values, original);
    *family.slot.insert(*slot)
}

/// One instruction of a range that is being spilled.
struct Site<'s, 'a, 'c> {
    state: &'s mut State<'a, 'c>,
    reg: VReg,
    slot: Slot,
    inst: Inst,
}

impl Site<'_, '_, '_> {
    fn rewrite(&mut self) -> Result<(), Problem> {
        let instr = self.state.function.instr(self.inst).to_instr();
        let point = self.state.numbering.of(self.inst);
        let is_own_transfer =
            self.state.cx.backend.slot_access(instr.view()).is_some_and(|access| {
                access.slot == self.slot && access.reg.reg == self.reg && access.reg.sub.is_whole()
            });
        let is_idle = instr.view().as_full_copy().is_some_and(|(to, from)| to == from)
            || instr.opcode == Opcode::IMPLICIT_DEF && instr.operands.len() == 1;
        let is_other = |operand: &RegOperand| operand.reg.is_virtual() && operand.reg != self.reg;
        if instr.opcode == Opcode::FAKE_USE && instr.view().regs().any(is_other) {
            self.state
                .function
                .edit(self.inst, |instr| instr.operands.retain(|operand| operand.virt() != Some(self.reg)));
        } else if is_own_transfer || is_idle || instr.opcode == Opcode::FAKE_USE {
            self.state.function.remove(self.inst);
            if is_own_transfer && instr.view().writes(self.reg) {
                self.state.family_mut(self.reg).stored_at.push(point.register());
            }
        } else if let Some(transfer) = self.copy_as_transfer(instr.view()) {
            let new = edit::replace(self.state, self.inst, transfer);
            self.record_transfer(new, instr.view().writes(self.reg));
        } else if let Some(folded) = self.folded(instr.view()) {
            edit::replace(self.state, self.inst, folded);
            self.state.family_mut(self.reg).stored_at.extend(instr.view().writes(self.reg).then_some(point.register()));
            self.state.cx.count(FOLDED);
        } else {
            return self.surround(instr.view());
        }
        Ok(())
    }

    fn record_transfer(&mut self, transfer: Inst, is_store: bool) {
        self.state.family_mut(self.reg).stores.extend(is_store.then_some(transfer));
        self.state.cx.count(if is_store { SPILLS } else { RELOADS });
    }

    /// A copy to or from the range as a plain store or load of its other side.
    fn copy_as_transfer(&mut self, instr: InstrRef) -> Option<Instr> {
        let (function, machine) = (&*self.state.function, self.state.function.machine);
        let (to, from) =
            instr.as_copy().filter(|(to, from)| instr.operands.len() == 2 && from.reads() && to.reg != from.reg)?;
        let (own, other) = if to.reg == self.reg { (to, from.as_source()) } else { (from, to) };
        let class = function.class(self.reg);
        let other_class = match other.reg.virt().filter(|_| other.sub.is_whole()) {
            Some(other) => function.class(other),
            None if own.sub.is_whole() && other.reg.phys().is_none_or(|other| machine.contains(class, other)) => class,
            None => return None,
        };
        let is_same_size = own.sub.is_whole() && machine.spill_size(other_class) == machine.spill_size(class);
        let reads_low_part =
            own.is_use() && self.state.cx.backend.low_part_bits(own.sub) == Some(machine.spill_size(other_class) * 8);
        let transfer = self
            .state
            .cx
            .backend
            .slot_transfer(function, other, other_class, self.slot)
            .filter(|_| is_same_size || reads_low_part)?;
        admit(self.state, transfer.view()).then_some(transfer)
    }

    fn folded(&mut self, instr: InstrRef) -> Option<Instr> {
        let own: SmallVec<[usize; 3]> =
            instr.indexed_regs().filter(|(_, operand)| operand.reg == self.reg).map(|(index, _)| index).collect();
        let function = &*self.state.function;
        let is_plain =
            instr.notes.annotations.is_empty() && own.iter().all(|&index| !instr.reg_at(index).is_implicit());
        self.state
            .cx
            .backend
            .fold_slot(function, instr, &own, self.slot)
            .filter(|folded| is_plain && admit(self.state, folded.view()))
    }

    fn transfer(&mut self, operand: RegOperand, own: VReg, place: Place, side: Side) -> Result<Inst, Problem> {
        let function = &*self.state.function;
        let class = function.class(own);
        let transfer = self.state.cx.backend.slot_transfer(function, operand, class, self.slot);
        let refusal = function.problem_at(
            self.inst,
            format!("registers of class {} cannot be spilled", function.machine.class_name(class)),
        );
        let transfer = transfer.filter(|transfer| self.state.function.constrain_for(transfer.view())).ok_or(refusal)?;
        Ok(edit::insert(self.state, place, transfer, side))
    }

    fn surround(&mut self, instr: InstrRef) -> Result<(), Problem> {
        let (inst, point) = (self.inst, self.state.numbering.of(self.inst));
        let own = isolate(self.state, self.reg, inst);
        if instr.reads(self.reg) {
            let reload = self.transfer(RegOperand::write(own), own, place_before(self.state, inst), Side::Next)?;
            self.record_transfer(reload, false);
        }
        if instr.writes(self.reg) && self.state.ranges[self.reg].interval.whole.is_live_at(point.dead()) {
            self.state
                .function
                .instr_mut(inst)
                .regs_mut()
                .filter(|operand| operand.reg == own)
                .for_each(|operand| operand.flags -= RegFlags::DEAD);
            for place in self.places_after()? {
                let store = self.transfer(RegOperand::read(own), own, place, Side::Previous)?;
                if instr.opcode != Opcode::INLINEASM_BR {
                    self.record_transfer(store, true);
                }
            }
        }
        self.state.refresh(own);
        Ok(())
    }

    /// Every place where control goes on after the instruction, and still needs the value.
    fn places_after(&self) -> Result<Vec<Place>, Problem> {
        let (function, numbering): (_, &Numbering) = (&*self.state.function, &self.state.numbering);
        let needs_value = |&next: &Block| {
            function[next].is_entered_abnormally()
                && self.state.ranges[self.reg].interval.whole.is_live_at(numbering.span(next).start)
        };
        let jumps = function
            .successors(function.block_of(self.inst))
            .filter(|_| function.instr(self.inst).opcode == Opcode::INLINEASM_BR)
            .filter(needs_value);
        if function.is(self.inst, Property::Terminator)
            || jumps.clone().any(|next| function.predecessors(next).len() > 1)
        {
            return Err(
                function.problem_at(self.inst, "ran out of registers: the result of this branch cannot be spilled")
            );
        }
        Ok(jumps.map(|next| function.after_labels(next)).chain([function.after(self.inst)]).collect())
    }
}

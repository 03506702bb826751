//! Lays out and resolves the stacks of both versions, according to which of them has a frame.

use super::layout::{self, Extent, Layout, Realignment};
use super::pointers::Tracker;
use super::resolve::{Framing, Resolver, probe_interval};
use super::survey::{Prologue, exposed_slots, stays_within_objects};
use super::{calls, second_returns, unwinding};
use crate::check::prove::finding::{Doubt, Finding};
use crate::check::prove::steps::{self, Address, Origin, Program, Work, Write};
use crate::check::prove::storage::{Chunk, Storage, Variable};
use crate::check::prove::{AFTER, BEFORE};
use crate::ir::Source;
use crate::machine::{Opcode, PReg};
use crate::mir::{CalleeSave, Function, Slot};
use crate::semantics::Abi;
use cranelift_entity::{EntitySet, SecondaryMap};
use std::cell::Cell;

type Places = SecondaryMap<Slot, Option<Address>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Frames {
    Neither,
    Added,
    Both,
}

/// One version's stack.
#[derive(Default)]
struct Stack {
    layout: Layout,
    pointers: Vec<(PReg, Address)>,
    realignment: Option<Realignment>,
}

pub struct Stacks<'a, 's> {
    pub storage: &'a mut Storage<'s>,
    pub abi: Abi,
    pub frames: Frames,
    pub preserved: &'a [PReg],
    pub ir: Option<&'a dyn Source>,
    /// Where the second version's call-frame information is first untrue.
    pub unwinding: Option<Box<Finding>>,
}

/// Whether the function's own code sets SP, as for a dynamic allocation.
fn sets_stack_pointer(function: &Function, abi: Abi) -> bool {
    function.frame.has_variable_sized_objects()
        || function.all_insts().map(|inst| function.instr(inst)).any(|instr| {
            let mut defs = instr.defs().filter(|def| !def.is_implicit() || instr.is_inline_asm());
            defs.any(|def| def.reg.phys().is_some_and(|reg| function.machine.overlap(reg, abi.stack_pointer)))
        })
}

/// Whether SP may rightly be elsewhere at a return, or at a landing pad, by rules that the text does not state.
fn has_hidden_stack_rules(function: &Function) -> bool {
    let has_arguments = function.frame.fixed_slots.iter().any(|&slot| function[slot].offset >= 0);
    let may_pop = !function.attributes.convention.is_empty() && (has_arguments || function.frame.has_tail_call);
    may_pop || function.blocks().any(|block| function[block].is_landing_pad())
}

/// Whether `function` must sign its return address even if it does not save that.
fn must_sign(function: &Function) -> bool {
    let attributes = &function.attributes;
    attributes.get("sign-return-address") == Some("all")
        && !attributes.has("naked")
        && attributes.convention != "ghccc"
        && function.blocks().any(|block| function.is_return_block(block))
}

impl Stacks<'_, '_> {
    /// For a target without an [`Abi`]: gives the objects that the code still names their addresses.
    pub fn name_objects(programs: &mut [Program; 2]) -> Result<(), Doubt> {
        let functions = programs.each_ref().map(|program| program.function);
        if !programs.iter().flat_map(|program| &program.steps).any(|step| matches!(step.work, Work::Object(_))) {
            return Ok(());
        }
        let pairs = layout::counterparts(functions[BEFORE], functions[AFTER])?;
        for (side, program) in programs.iter_mut().enumerate() {
            let places = layout::abstract_places(program.function, pairs.iter().map(|pair| pair[side]));
            for step in &mut program.steps {
                if let Work::Object(slot) = step.work {
                    step.work = places[slot].map_or(step.work, Work::Address);
                }
            }
        }
        Ok(())
    }

    pub fn resolve(&mut self, programs: &mut [Program; 2]) -> Result<(), Doubt> {
        let functions = programs.each_ref().map(|program| program.function);
        let pairs = layout::counterparts(functions[BEFORE], functions[AFTER])?;
        self.storage.variable_of(self.abi.stack_pointer);
        let stacks = match self.frames {
            Frames::Neither => self.without_frames(programs, &pairs)?,
            Frames::Added => self.with_new_frame(programs, &pairs)?,
            Frames::Both => return self.resolve_framed(programs),
        };
        let framing = if self.frames == Frames::Added { Framing::New } else { Framing::Absent };
        let owns_stack_pointer =
            !sets_stack_pointer(functions[BEFORE], self.abi) && !has_hidden_stack_rules(functions[BEFORE]);
        if let Some(complaint) = self.rewrite(&mut programs[BEFORE], &stacks[BEFORE], Framing::Absent, false) {
            let (Doubt::Wrong(finding) | Doubt::Unsupported(finding)) = complaint;
            return Err(Doubt::unsupported(finding.message, finding.after, None));
        }
        let complaint = self.rewrite(&mut programs[AFTER], &stacks[AFTER], framing, owns_stack_pointer);
        self.finish(programs, &stacks[AFTER], complaint)
    }

    fn finish(&mut self, programs: &[Program; 2], stack: &Stack, complaint: Option<Doubt>) -> Result<(), Doubt> {
        if let Some(complaint) = complaint {
            return Err(complaint);
        }
        if self.frames != Frames::Neither {
            self.unwinding = unwinding::check(&programs[AFTER], &stack.layout, self.storage, self.abi, self.preserved);
        }
        let [old, new] = programs.each_ref().map(|program| second_returns::doubts(program, self.storage, self.ir));
        // The second version is not to blame for as many as the first has.
        new.into_iter().nth(old.len()).map_or(Ok(()), Err)
    }

    fn tracker<'t>(&'t self, stack: &'t Stack) -> Tracker<'t> {
        Tracker {
            storage: self.storage,
            layout: &stack.layout,
            word: self.abi.word,
            stack_pointer: self.storage.known_variable_of(self.abi.stack_pointer),
            top: self.abi.entry_offset(),
            pointers: &stack.pointers,
            realignment: Cell::new(stack.realignment),
        }
    }

    fn rewrite(
        &self,
        program: &mut Program,
        stack: &Stack,
        framing: Framing,
        owns_stack_pointer: bool,
    ) -> Option<Doubt> {
        let tracker = self.tracker(stack);
        let states = tracker.solve(program);
        let probe_interval = probe_interval(program);
        let mut resolver =
            Resolver { tracker: &tracker, abi: self.abi, framing, owns_stack_pointer, probe_interval, complaint: None };
        resolver.run(program, states);
        resolver.complaint
    }

    /// The layout in which the spill slots are private, but for `exposed`, and so are the objects of `unpaired`.
    fn layout(&mut self, function: &Function, places: Places, exposed: &[Slot], unpaired: &[Slot]) -> Layout {
        let mut private = EntitySet::new();
        private.extend(function.frame.objects.keys().filter(|&slot| function[slot].holds_registers()));
        private.extend(unpaired.iter().copied());
        for &slot in exposed {
            private.remove(slot);
        }
        Layout::new(function, places, &private, self.storage)
    }

    /// The pairs of objects that are public, given that the first version has no frame.
    fn public_pairs(&mut self, before: &Program, pairs: &[[Slot; 2]]) -> Result<Vec<[Slot; 2]>, Doubt> {
        let function = before.function;
        let is_own = |pair: &[Slot; 2]| !function[pair[BEFORE]].holds_registers();
        let places =
            layout::abstract_places(function, pairs.iter().filter(|pair| is_own(pair)).map(|pair| pair[BEFORE]));
        let stack = Stack { layout: self.layout(function, places, &[], &[]), ..Stack::default() };
        let exposed = exposed_slots(before, &self.tracker(&stack));
        if exposed.iter().any(|&slot| pairs.iter().all(|pair| pair[BEFORE] != slot)) {
            return Err(Doubt::unsupported(
                "a spill slot whose address is taken has no counterpart",
                function.source,
                None,
            ));
        }
        Ok(pairs.iter().filter(|pair| is_own(pair) || exposed.contains(&pair[BEFORE])).copied().collect())
    }

    fn abstract_stack(&mut self, function: &Function, public: &[Slot]) -> Stack {
        let places = layout::abstract_places(function, public.iter().copied());
        Stack { layout: self.layout(function, places, public, &[]), ..Stack::default() }
    }

    fn without_frames(&mut self, programs: &[Program; 2], pairs: &[[Slot; 2]]) -> Result<[Stack; 2], Doubt> {
        let public = self.public_pairs(&programs[BEFORE], pairs)?;
        let own = |side: usize| public.iter().map(|pair| pair[side]).collect::<Vec<_>>();
        let [before, after] = programs.each_ref().map(|program| program.function);
        let [mut old, new] = [BEFORE, AFTER].map(|side| self.abstract_stack(programs[side].function, &own(side)));
        // The pass may be the one that gathers objects into the local block.
        if public.iter().any(|&[old, new]| before[old].local_offset.is_none() && after[new].local_offset.is_some()) {
            if !layout::has_sound_local_block(after) {
                return Err(Doubt::wrong("objects of the local block overlap or are misaligned", None, after.source));
            }
            let mut places = old.layout.places.clone();
            for &[slot, partner] in &public {
                places[slot] = new.layout.places[partner];
            }
            old.layout = self.layout(before, places, &own(BEFORE), &[]);
        }
        Ok([old, new])
    }

    /// The stack of a version with a frame, its prologue, and SP after that.
    fn framed_stack(&mut self, program: &Program, exposed: &[Slot], unpaired: &[Slot]) -> (Stack, Prologue, Address) {
        let function = program.function;
        let entry = Address { origin: Origin::Caller, offset: self.abi.entry_offset() };
        let mut stack = Stack { pointers: vec![(self.abi.stack_pointer, entry)], ..Stack::default() };
        let preserved: Vec<Variable> = self.preserved.iter().map(|&reg| self.storage.variable_of(reg)).collect();
        let link = self.abi.link.map(|link| self.storage.variable_of(link));
        let tracker = self.tracker(&stack);
        let prologue = Prologue::of(program, &tracker, &preserved, link);
        let depth = (function.frame.stack_size as i64).wrapping_sub(entry.offset);
        let bottom =
            prologue.pointer(tracker.stack_pointer).unwrap_or(Address { offset: depth.wrapping_neg(), ..entry });
        stack.realignment = tracker.realignment.get();
        stack.layout = self.layout(function, layout::framed_places(function, depth, bottom), exposed, unpaired);
        for extent in prologue.unlisted_saves(&stack.layout) {
            stack.layout.add_private(extent, self.storage);
        }
        stack.layout.private.sort_by_key(|extent| extent.start);
        (stack, prologue, bottom)
    }

    fn with_new_frame(&mut self, programs: &mut [Program; 2], pairs: &[[Slot; 2]]) -> Result<[Stack; 2], Doubt> {
        let [before, after] = programs.each_ref().map(|program| program.function);
        if before.frame.is_frame_address_taken && !self.abi.has_dwarf_unwinding {
            return Err(Doubt::unsupported(
                "the checker does not know what a frame's address is on Windows",
                before.source,
                None,
            ));
        }
        self.annotate_calls(programs)?;
        let public = self.public_pairs(&programs[BEFORE], pairs)?;
        let exposed: Vec<Slot> = public.iter().map(|pair| pair[AFTER]).collect();
        let is_unpaired = |&slot: &Slot| !after[slot].is_fixed && !exposed.contains(&slot);
        let unpaired: Vec<Slot> = after.frame.objects.keys().filter(is_unpaired).collect();
        let (new, prologue, bottom) = self.framed_stack(&programs[AFTER], &exposed, &unpaired);
        let is_dynamic = sets_stack_pointer(before, self.abi);
        if let Some(fault) = self.frame_fault([before, after], (&new, &prologue, bottom), is_dynamic) {
            return Err(Doubt::wrong(fault, None, after.source));
        }
        self.check_local_block(&programs[BEFORE], &public, &new.layout)?;
        let mut places = layout::abstract_places(before, std::iter::empty());
        for &[old, partner] in &public {
            places[old] = new.layout.places[partner];
        }
        let exposed: Vec<Slot> = public.iter().map(|pair| pair[BEFORE]).collect();
        let mut old = Stack {
            layout: self.layout(before, places, &exposed, &[]),
            pointers: self.presumed_pointers(before, &prologue, bottom),
            realignment: new.realignment,
        };
        if before.frame.is_frame_address_taken {
            self.presume_frame_record(&mut programs[BEFORE], &mut old);
        }
        let is_reserved = calls::are_reserved(&programs[BEFORE], &programs[AFTER], &self.tracker(&new), bottom);
        calls::lower_markers(&mut programs[BEFORE], is_reserved, self.abi.alignment, self.abi.word);
        calls::forget_stack_pointer(&mut programs[BEFORE], self.abi.stack_pointer, is_dynamic);
        Ok([old, new])
    }

    /// Annotates the calls of both versions from the first's call sequences.
    fn annotate_calls(&self, programs: &mut [Program; 2]) -> Result<(), Doubt> {
        let sequences = calls::sequences(&programs[BEFORE]);
        if calls::sequences(&programs[AFTER]).len() > sequences.len() {
            return Err(Doubt::unsupported("a call has been added", None, programs[AFTER].function.source));
        }
        let reordered = calls::reordered(programs, &sequences).ok_or_else(|| {
            let message = "calls with different arguments on the stack have moved";
            Doubt::unsupported(message, None, programs[AFTER].function.source)
        })?;
        calls::annotate(&mut programs[BEFORE], &sequences, self.abi.word);
        calls::annotate(&mut programs[AFTER], &reordered, self.abi.word);
        Ok(())
    }

    /// The first version starts with the pointers that the second's prologue sets, unless they bring it arguments.
    fn presumed_pointers(&mut self, before: &Function, prologue: &Prologue, bottom: Address) -> Vec<(PReg, Address)> {
        let mut pointers = vec![(self.abi.stack_pointer, bottom)];
        for reg in [self.abi.frame_pointer, self.abi.base_pointer] {
            let is_argument =
                before[before.entry()].live_ins.iter().any(|entry| before.machine.overlap(entry.reg, reg));
            if let Some(to) = prologue.pointer(self.storage.variable_of(reg))
                && !is_argument
            {
                pointers.push((reg, to));
            }
        }
        pointers
    }

    /// Code that asks for its frame's address may read the record there, which the prologue is going to fill.
    fn presume_frame_record(&mut self, before: &mut Program, stack: &mut Stack) {
        let abi = self.abi;
        let pointer = stack.pointers.iter().find(|&&(reg, _)| reg == abi.frame_pointer);
        let (Some(&(_, address)), Some(&first)) = (pointer, before.steps.first()) else { return };
        let mut writes = before.writes_of(&first).to_vec();
        for (position, reg) in (0..).zip([abi.frame_pointer].into_iter().chain(abi.link)) {
            let start = address.plus(position * i64::from(abi.word) - abi.frame_record_bias);
            let slot = stack
                .layout
                .add_private(Extent { start, size: abi.word.into(), slot: None, variable: None }, self.storage);
            let source = steps::Source::Copy(Chunk::low(self.storage.variable_of(reg), abi.word));
            writes.push(Write { to: Chunk::low(slot, abi.word), source, clears: true });
        }
        stack.layout.private.sort_by_key(|extent| extent.start);
        before.steps[0].writes = before.add_writes(writes);
    }

    /// Objects with a local offset may lie anywhere, unless the code reaches one from the address of another.
    fn check_local_block(&mut self, before: &Program, public: &[[Slot; 2]], new: &Layout) -> Result<(), Doubt> {
        let function = before.function;
        let shift =
            |&[old, partner]: &[Slot; 2]| Some(new.places[partner]?.plus(function[old].local_offset?.wrapping_neg()));
        let shifts: Vec<Address> =
            public.iter().filter(|pair| function[pair[BEFORE]].size > 0).filter_map(shift).collect();
        if shifts.windows(2).all(|pair| pair[0] == pair[1]) {
            return Ok(());
        }
        let places = layout::abstract_places(function, std::iter::empty());
        let layout = Layout::new(function, places, &EntitySet::new(), self.storage);
        let entry = Address { origin: Origin::Caller, offset: 0 };
        let stack = Stack { layout, pointers: vec![(self.abi.stack_pointer, entry)], realignment: None };
        if function.vregs.is_empty() && stays_within_objects(before, &self.tracker(&stack)) {
            return Ok(());
        }
        Err(Doubt::unsupported("objects with a local offset have not kept their distances", function.source, None))
    }

    /// What is wrong with a new frame as a whole.
    fn frame_fault(
        &mut self,
        [before, after]: [&Function; 2],
        (stack, prologue, bottom): (&Stack, &Prologue, Address),
        is_dynamic: bool,
    ) -> Option<&'static str> {
        let layout = &stack.layout;
        let top = self.abi.entry_offset();
        let is_below = |start: Address| start.origin == bottom.origin && start.offset < bottom.offset;
        let frame_pointer = prologue.pointer(self.storage.variable_of(self.abi.frame_pointer));
        let is_record = |(slot, save): (Slot, CalleeSave)| {
            save.reg == self.abi.frame_pointer
                && frame_pointer != layout.places[slot].map(|at| at.plus(self.abi.frame_record_bias))
        };
        if is_dynamic
            && before.frame.has_variable_sized_objects()
            && layout.private.iter().chain(layout.locals(top)).any(|extent| is_below(extent.start))
        {
            Some("a stack object lies where a dynamic allocation goes")
        } else if before.frame.is_frame_address_taken
            && !after.attributes.has("naked")
            && (frame_pointer.is_none() || after.frame.callee_saves().any(is_record))
        {
            Some("the frame pointer does not point to the frame record")
        } else if prologue.saves_unsigned_link
            && matches!(after.attributes.get("sign-return-address"), Some("all" | "non-leaf"))
        {
            Some("the return address is saved without having been signed")
        } else if !prologue.signs_link && must_sign(after) {
            Some("the return address is never signed")
        } else {
            layout.fault(after, top, self.abi.alignment, stack.realignment)
        }
    }

    /// Where the first version itself breaks a rule, or does something that hides an address, the rules cannot be held
    /// against the second. All the stack is then memory, and each access to it has to match.
    fn resolve_framed(&mut self, programs: &mut [Program; 2]) -> Result<(), Doubt> {
        let functions = programs.each_ref().map(|program| program.function);
        let shapes = functions.map(|function| {
            let objects = function
                .frame
                .objects
                .values()
                .map(|object| (object.offset, object.size, object.kind, object.is_fixed));
            (function.frame.stack_size, objects.collect::<Vec<_>>())
        });
        if shapes[BEFORE] != shapes[AFTER] {
            return Err(Doubt::unsupported("the two frames are laid out differently", None, functions[AFTER].source));
        }
        let before = functions[BEFORE];
        let names_places = |opcode| matches!(opcode, Opcode::STATEPOINT | Opcode::STACKMAP | Opcode::PATCHPOINT);
        let (trial, ..) = self.framed_stack(&programs[BEFORE], &[], &[]);
        let exposed = exposed_slots(&programs[BEFORE], &self.tracker(&trial));
        let (old, ..) = self.framed_stack(&programs[BEFORE], &exposed, &[]);
        let is_followed = !before.frame.has_scalable_objects()
            && !before.all_insts().any(|inst| names_places(before.instr(inst).opcode))
            && old.layout.fault(before, self.abi.entry_offset(), self.abi.alignment, old.realignment).is_none();
        let owns_stack_pointer = !before.frame.has_variable_sized_objects();
        let original = programs[BEFORE].clone();
        if is_followed && self.rewrite(&mut programs[BEFORE], &old, Framing::Kept, owns_stack_pointer).is_none() {
            let complaint = self.rewrite(&mut programs[AFTER], &old, Framing::Kept, owns_stack_pointer);
            return self.finish(programs, &old, complaint);
        }
        programs[BEFORE] = original;
        let plain = Stack { layout: Layout { places: old.layout.places, ..Layout::default() }, ..old };
        let complaints = programs.each_mut().map(|program| self.rewrite(program, &plain, Framing::Absent, false));
        match complaints {
            [None, Some(complaint)] => Err(complaint),
            _ => Ok(()),
        }
    }
}

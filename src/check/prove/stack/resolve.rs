//! Rewrites the steps of one version by what is known of the stack. An access to a private object becomes a copy, by its
//! true address and width, and a known address becomes a constant. On the way, it notes the first rule that is broken.

use super::layout::{Extent, Layout, size_of};
use super::pointers::{Known, State, Tracker};
use crate::check::prove::finding::Doubt;
use crate::check::prove::steps::*;
use crate::check::prove::storage::{Chunk, UNDEFINED, Variable};
use crate::mir::{InstFlags, MemBase, MemFlags};
use crate::semantics::Abi;
use smallvec::SmallVec;

/// What a caller may leave unprobed on AArch64, and so the most by which any target's probes exceed their interval.
const UNPROBED_SLACK: i64 = 1024;

/// Which checks apply to a version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Absent,
    /// It has a frame, as the other has.
    Kept,
    /// It has a frame, and the other has none.
    New,
}

pub struct Resolver<'a> {
    pub tracker: &'a Tracker<'a>,
    pub abi: Abi,
    pub framing: Framing,
    /// Only calls and returns, and not the function's own code, decide where SP must be.
    pub owns_stack_pointer: bool,
    pub probe_interval: Option<i64>,
    pub complaint: Option<Doubt>,
}

pub fn probe_interval(program: &Program) -> Option<i64> {
    let attributes = &program.function.attributes;
    let size = attributes.own_or_inherited("stack-probe-size").and_then(|size| size.parse::<i64>().ok());
    (attributes.own_or_inherited("probe-stack") == Some("inline-asm")).then(|| size.unwrap_or(4096).clamp(16, 1 << 40))
}

impl Resolver<'_> {
    pub fn run(&mut self, program: &mut Program, states: Vec<(u32, State)>) {
        for (run, mut state) in states {
            for index in program.runs[run as usize].steps.range() {
                let step = program.steps[index];
                let mut resolved = self.resolve(program, step, &state);
                let old = state.address_in(self.tracker.stack_pointer);
                self.tracker.advance(program, &step, &mut state);
                if self.framing != Framing::Absent && state.address_in(self.tracker.stack_pointer) != old {
                    self.after_move(program, &mut resolved, old, &state);
                }
                program.steps[index] = resolved;
            }
        }
    }

    fn complain(&mut self, program: &Program, step: &Step, message: &str, is_certain: bool) {
        self.complaint.get_or_insert_with(|| Doubt::wrong(message, None, program.source_of(step)).only_if(is_certain));
    }

    fn layout(&self) -> &Layout {
        self.tracker.layout
    }

    fn stack_pointer(&self, state: &State) -> Option<Address> {
        state.address_in(self.tracker.stack_pointer)
    }

    fn resolve(&mut self, program: &mut Program, step: Step, state: &State) -> Step {
        if let Some(Known::Address(address)) = self.tracker.result(program, &step, state) {
            return Step { work: Work::Address(address), inputs: Span::default(), ..step };
        }
        match step.work {
            Work::Operation(operation) if operation.role == Role::Return => self.exit(program, step, state),
            Work::Operation(operation) if operation.role == Role::Call => self.call(program, step, operation, state),
            Work::Operation(operation) if operation.reads_memory || operation.writes_memory => {
                self.access(program, step, operation, state)
            }
            Work::Signature { is_signing, key } => self.signature(program, step, (is_signing, key), state),
            Work::ProbeLoop(stride) => self.probe_loop(program, step, stride, state),
            Work::Pointer(_) => Step { work: Work::Move, inputs: Span::default(), writes: Span::default(), ..step },
            _ => step,
        }
    }

    /// Signing adds a constant above the address's own bits, which depends on the key and on SP.
    fn signature(&mut self, program: &Program, step: Step, (is_signing, key): (bool, u8), state: &State) -> Step {
        let modifier = self.stack_pointer(state).filter(|address| address.origin == Origin::Caller);
        if modifier.is_none_or(|address| address.offset.unsigned_abs() >= 1 << 13)
            || state.is_signed != Some(!is_signing)
        {
            self.complain(
                program,
                &step,
                "the return address is not signed and authenticated in turn, at a known SP",
                false,
            );
        }
        let code = (modifier.map_or(0, |address| address.offset) << 2 | i64::from(key) << 1 | 1) << 48;
        Step { work: Work::Sum { constant: if is_signing { code } else { code.wrapping_neg() }, bytes: 8 }, ..step }
    }

    fn probe_loop(&mut self, program: &Program, step: Step, stride: i64, state: &State) -> Step {
        match [0, 1].map(|index| self.tracker.input(program, &step, index, state)) {
            [Some(Known::Address(from)), Some(Known::Address(to))] if from.origin == to.origin => {
                let distance = from.offset.saturating_sub(to.offset);
                let is_fresh = self.tracker.bounds(from).is_some_and(|(_, highest)| highest <= state.fresh_below);
                if distance <= 0 || distance % stride != 0 {
                    self.complain(program, &step, "this loop of probes never meets its limit", true);
                } else if !is_fresh || self.probe_interval.is_some_and(|interval| stride > interval) {
                    self.complain(program, &step, "this loop does not probe just the new frame, page by page", false);
                }
            }
            _ => self.complain(program, &step, "the bounds of this loop of probes are not known", false),
        }
        Step { work: Work::Move, inputs: Span::default(), ..step }
    }

    fn with_lost(program: &mut Program, step: Step, lost: impl Iterator<Item = Chunk>) -> Step {
        let garbage = |to| Write { to, source: Source::Undefined(Cause::Overwritten), clears: false };
        let mut writes: Vec<Write> = lost.map(garbage).collect();
        if writes.is_empty() {
            return step;
        }
        writes.extend(program.writes_of(&step));
        Step { writes: program.add_writes(writes), ..step }
    }

    /// The bytes of private objects that may lie from `lowest` up to `end`. An origin's offsets differ by an unknown gap.
    fn private_between(&self, lowest: Address, end: Address) -> Vec<Chunk> {
        let mut ranges =
            vec![(end.origin, if lowest.origin == end.origin { lowest.offset } else { i64::MIN }, end.offset)];
        if lowest.origin == Origin::Realigned {
            let upper = self.tracker.bounds(end).map_or(0, |(_, highest)| highest);
            ranges.push((Origin::Caller, self.tracker.bounds(lowest).map_or(0, |(least, _)| least), upper));
            if end.origin == Origin::Caller {
                ranges.push((Origin::Realigned, lowest.offset, i64::MAX));
            }
        }
        let mut chunks = Vec::new();
        for (origin, start, end) in ranges {
            let address = Address { origin, offset: start.max(i64::MIN / 2) };
            let bytes = end.min(i64::MAX / 2).saturating_sub(address.offset);
            chunks.extend(
                self.layout().private_at(address, bytes).iter().filter_map(|extent| part_of(extent, address, bytes)),
            );
        }
        chunks
    }

    /// Memory that SP has just come down over holds whatever a signal handler has left there.
    fn after_move(&mut self, program: &mut Program, step: &mut Step, old: Option<Address>, state: &State) {
        let (Some(old), Some(new)) = (old, self.stack_pointer(state)) else { return };
        let zone = -(self.abi.red_zone as i64);
        if old.origin == new.origin && new.offset < old.offset
            || old.origin == Origin::Caller && new.origin == Origin::Realigned
        {
            let lost = self.private_between(new.plus(zone), old.plus(zone));
            *step = Self::with_lost(program, *step, lost.into_iter());
        }
        let unprobed = self.tracker.bounds(new).map_or(0, |(_, highest)| state.touched.saturating_sub(highest));
        let is_prologue = program.function.instr(step.inst).flags.contains(InstFlags::FRAME_SETUP);
        if let Some(interval) = self.probe_interval
            && (self.owns_stack_pointer || is_prologue)
            && unprobed > interval + UNPROBED_SLACK
        {
            self.complain(
                program,
                step,
                "SP may pass a guard page without a probe",
                unprobed > 2 * interval + UNPROBED_SLACK,
            );
        }
    }

    /// Whether a part of the frame to which there may be pointers lies below `limit`. The frame's own address leads to
    /// its saves.
    fn leaves_locals_below(&self, program: &Program, limit: Option<Address>, state: &State) -> bool {
        if !state.has_escaped || self.framing == Framing::Absent {
            return false;
        }
        let Some(limit) = limit else { return false };
        let saves = if program.function.frame.is_frame_address_taken { &self.layout().private[..] } else { &[] };
        self.layout().locals(self.tracker.top).chain(saves).any(|local| self.is_below(local.start, limit))
    }

    fn is_below(&self, address: Address, limit: Address) -> bool {
        match (address.origin, limit.origin) {
            (Origin::Realigned, Origin::Caller) => {
                self.tracker.bounds(address).is_some_and(|(lowest, _)| lowest < limit.offset)
            }
            (Origin::Caller, Origin::Realigned) => {
                self.tracker.bounds(limit).is_some_and(|(lowest, _)| address.offset < lowest)
            }
            _ => address.origin == limit.origin && address.offset < limit.offset,
        }
    }

    fn exit(&mut self, program: &Program, step: Step, state: &State) -> Step {
        if self.framing == Framing::Absent {
            return step;
        }
        let entry = Address { origin: Origin::Caller, offset: self.tracker.top };
        if self.stack_pointer(state) != Some(entry) {
            self.complain(
                program,
                &step,
                "SP is not back where it was on entry",
                self.owns_stack_pointer && self.stack_pointer(state).is_some(),
            );
        } else if state.is_signed != Some(false) {
            self.complain(program, &step, "the return address is signed, and not authenticated", true);
        }
        step
    }

    fn call(&mut self, program: &mut Program, step: Step, operation: Operation, state: &State) -> Step {
        if self.framing == Framing::Absent {
            return step;
        }
        let Some(stack) = self.stack_pointer(state) else { return step };
        let arguments = i64::from(operation.outgoing.unwrap_or(0));
        let in_the_way = |extent: &Extent| arguments > 0 && extent.meets(stack, arguments);
        if operation.outgoing.is_some()
            && stack.offset % self.abi.alignment.min(self.assured_alignment(stack)) as i64 != 0
        {
            // 32-bit systems differ in what they demand, and llc's options can change it.
            self.complain(program, &step, "SP is misaligned for this call", self.abi.word == 8);
        } else if self.layout().private.iter().chain(self.layout().locals(self.tracker.top)).any(in_the_way) {
            self.complain(program, &step, "a stack object lies among the arguments of this call", true);
        } else if self.leaves_locals_below(program, Some(stack), state) {
            self.complain(program, &step, "a stack object whose address is taken lies below SP at this call", false);
        }
        let floor = Address { origin: Origin::Caller, offset: i64::MIN };
        let mut lost = self.private_between(floor, stack);
        if stack.origin == Origin::Caller {
            let realigned = Address { origin: Origin::Realigned, offset: i64::MIN / 2 };
            lost.extend(
                self.layout()
                    .private_at(realigned, i64::MAX)
                    .iter()
                    .filter_map(|extent| part_of(extent, realigned, i64::MAX)),
            );
        }
        Self::with_lost(program, step, lost.into_iter())
    }

    fn assured_alignment(&self, address: Address) -> u64 {
        match (address.origin, self.tracker.realignment.get()) {
            (Origin::Realigned, Some(realignment)) => 1 << realignment.bits,
            _ => self.abi.alignment,
        }
    }

    fn access(&mut self, program: &mut Program, step: Step, operation: Operation, state: &State) -> Step {
        let limit = self.stack_pointer(state).map(|stack| stack.plus(-(self.abi.red_zone as i64)));
        let Some(address) = self.tracker.address_of(program, &step, state) else {
            let is_outside_frame = self.leaves_locals_below(program, limit, state);
            return Step { work: Work::Operation(Operation { is_outside_frame, ..operation }), ..step };
        };
        let bytes = if let Role::Load(bytes) | Role::Store(bytes) = operation.role { i64::from(bytes) } else { 1 };
        let layout = self.tracker.layout;
        // An access to a variable may overrun it on a path that never runs. It is compared with the first version's.
        let memory = program.function.instr(step.inst).memory;
        let is_to_variable = !memory.is_empty() && memory.iter().all(|access| matches!(access.base, MemBase::Value(_)));
        let extents = if is_to_variable { &[] } else { layout.private_at(address, bytes) };
        if self.framing != Framing::Absent && limit.is_some_and(|limit| self.is_below(address, limit)) {
            self.complain(
                program,
                &step,
                "this touches the stack below SP, where a signal handler may overwrite it",
                true,
            );
        }
        let is_aligned = self.is_aligned(program, address, operation.alignment.into());
        if !is_aligned && !extents.is_empty() {
            self.complain(program, &step, "this access is misaligned", true);
        }
        self.check_description(program, &step, address, operation);
        let covered: i64 =
            extents.iter().filter_map(|extent| part_of(extent, address, bytes)).map(|chunk| i64::from(chunk.len)).sum();
        if covered == bytes && operation.role != Role::Access {
            return self.transfer(program, step, address, extents);
        } else if self.framing == Framing::New && self.tracker.is_scribble(program, &step, state) {
            return self.scribble(program, step, address, bytes);
        } else if covered > 0 && self.framing != Framing::Absent && self.is_pop(program, &step) {
            return Step { work: Work::Move, inputs: Span::default(), ..step };
        } else if operation.role == Role::Access && covered > 0 {
            self.complain(program, &step, "the checker does not know how this instruction uses its spill slot", false);
        } else if covered > 0 || Layout::is_private_origin(address) {
            self.complain(program, &step, "this access reaches outside its spill slot", operation.writes_memory);
        }
        let alignment = if is_aligned { 1 } else { operation.alignment };
        Step { work: Work::Operation(Operation { alignment, ..operation }), ..step }
    }

    /// A pop may only free a word, whatever lies there.
    fn is_pop(&self, program: &Program, step: &Step) -> bool {
        let is_plain_load =
            step.effect() == Effect::None && step.operation().is_some_and(|operation| operation.reads_memory);
        is_plain_load && program.function.instr(step.inst).memory.is_empty()
    }

    fn is_aligned(&self, program: &Program, address: Address, needed: u64) -> bool {
        if needed == 1 {
            return true;
        }
        let object = self.layout().private.iter().chain(&self.layout().public).find(|extent| extent.meets(address, 1));
        let (offset, assured) = match (address.origin, object.and_then(|extent| Some((extent.start, extent.slot?)))) {
            (Origin::Object(_), Some((start, slot))) => {
                (address.offset - start.offset, program.function[slot].alignment)
            }
            // An argument is as aligned as the convention says.
            (_, Some((start, slot))) if start.offset >= 0 && program.function[slot].is_fixed => {
                (address.offset - start.offset, program.function[slot].alignment)
            }
            _ => (address.offset, self.assured_alignment(address)),
        };
        needed <= assured && offset % needed as i64 == 0
    }

    /// Later passes reorder accesses by the spill slots that their memory operands name.
    fn check_description(&mut self, program: &Program, step: &Step, address: Address, operation: Operation) {
        let function = program.function;
        let way = if operation.reads_memory { MemFlags::LOAD } else { MemFlags::STORE };
        let mut named = SmallVec::<[_; 2]>::new();
        for access in function.instr(step.inst).memory.iter().filter(|access| access.flags.contains(way)) {
            let MemBase::Slot(slot) = access.base else { return };
            named.push(slot);
        }
        let holds_it = |&slot: &_| {
            let size = size_of(&function[slot]);
            self.layout().places[slot]
                .is_some_and(|start| Extent { start, size, slot: None, variable: None }.meets(address, 1))
        };
        let concerns_spills = !self.layout().private_at(address, 1).is_empty()
            || named.iter().any(|&slot| function[slot].holds_registers());
        if concerns_spills && !named.is_empty() && !named.iter().any(holds_it) {
            self.complain(program, step, "the address and the memory operand name different stack objects", true);
        }
    }

    /// A store that nothing reads, or a load that nothing uses.
    fn scribble(&self, program: &mut Program, step: Step, address: Address, bytes: i64) -> Step {
        let step = Step { inputs: Span::default(), ..step };
        let is_store = step.operation().is_some_and(|operation| matches!(operation.role, Role::Store(_)));
        let lost = if is_store { self.private_between(address, address.plus(bytes)) } else { Vec::new() };
        Self::with_lost(program, Step { work: Work::Move, ..step }, lost.into_iter())
    }

    fn transfer(&self, program: &mut Program, step: Step, address: Address, extents: &[Extent]) -> Step {
        let Some(Role::Load(bytes) | Role::Store(bytes)) = step.operation().map(|operation| operation.role) else {
            return step;
        };
        let place = place_of(extents, address, bytes, self.abi);
        let mut writes = SmallVec::<[Write; 4]>::new();
        if let [_, value] = program.inputs_of(&step) {
            let value = program.chunks_of(value);
            let padding = Chunk::low(UNDEFINED, bytes);
            let from: SmallVec<[Chunk; 4]> = value.iter().copied().chain([padding]).collect();
            let mut offset = 0;
            for &to in &place {
                add_copies(&mut writes, to, &from, offset, false);
                offset += to.len;
            }
        }
        for &write in program.writes_of(&step) {
            match write.source {
                Source::Result(_, offset) => add_copies(&mut writes, write.to, &place, offset, write.clears),
                _ => writes.push(write),
            }
        }
        Step { work: Work::Move, inputs: Span::default(), writes: program.add_writes(writes), ..step }
    }
}

/// The variables' bytes that an access covers. On a big-endian target, the low bytes of a slot come last.
fn place_of(extents: &[Extent], address: Address, bytes: u16, abi: Abi) -> SmallVec<[Chunk; 2]> {
    let mut place: SmallVec<[Chunk; 2]> =
        extents.iter().filter_map(|extent| part_of(extent, address, bytes.into())).collect();
    if let ([chunk], [extent], true) = (&mut place[..], extents, abi.is_big_endian) {
        chunk.start = extent.size as u16 - chunk.end();
    }
    place
}

/// The bytes of a private object that lie among `bytes` bytes at `address`.
fn part_of(extent: &Extent, address: Address, bytes: i64) -> Option<Chunk> {
    let start = address.offset.max(extent.start.offset);
    let end = address.offset.saturating_add(bytes).min(extent.end());
    let variable: Variable = extent.variable?;
    (start < end).then(|| Chunk { variable, start: (start - extent.start.offset) as u16, len: (end - start) as u16 })
}

/// Fills `to` with the bytes of `from`, from `skipped` on.
fn add_copies(writes: &mut SmallVec<[Write; 4]>, mut to: Chunk, from: &[Chunk], mut skipped: u16, mut clears: bool) {
    for &chunk in from {
        let len = chunk.len.saturating_sub(skipped).min(to.len);
        if len > 0 {
            let source = Source::Copy(Chunk { start: chunk.start + skipped, len, ..chunk });
            writes.push(Write { to: Chunk { len, ..to }, source, clears: std::mem::take(&mut clears) });
            to = Chunk { start: to.start + len, len: to.len - len, ..to };
        }
        skipped = skipped.saturating_sub(chunk.len);
    }
}

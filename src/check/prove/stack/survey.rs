//! What has to be read off the code before its stack can be resolved.

use super::layout::{Extent, Layout};
use super::pointers::{Known, State, Tracker, is_setup};
use crate::check::prove::steps::{Address, Origin, Program, Role, Source, Step};
use crate::check::prove::storage::{Home, Variable};
use crate::mir::Slot;

/// Calls `visit` with each step that can be reached, and the state before it.
fn walk(program: &Program, tracker: &Tracker, mut visit: impl FnMut(&Step, &State)) {
    for (run, mut state) in tracker.solve(program) {
        for step in program.steps_of(run) {
            visit(step, &state);
            tracker.advance(program, step, &mut state);
        }
    }
}

/// What the prologue seems to do. Its flags only guide the proof, which does not rest on them.
#[derive(Default)]
pub struct Prologue {
    /// The last address that it puts in each register; for a realigned SP, the lowest.
    pub pointers: Vec<(Variable, Address)>,
    /// Where it stores registers of the caller's.
    pub saves: Vec<(Address, i64)>,
    /// It stores the return address while that is not signed.
    pub saves_unsigned_link: bool,
    pub signs_link: bool,
}

impl Prologue {
    pub fn of(program: &Program, tracker: &Tracker, preserved: &[Variable], link: Option<Variable>) -> Self {
        let mut prologue = Prologue::default();
        walk(program, tracker, |step, state| {
            prologue.signs_link |= state.is_signed == Some(true);
            if !is_setup(program, step) {
                return;
            }
            if let (Some(Role::Store(bytes)), Some(address), [_, value]) = (
                step.operation().map(|operation| operation.role),
                tracker.address_of(program, step, state),
                program.inputs_of(step),
            ) && let [chunk] = program.chunks_of(value)
                && preserved.contains(&chunk.variable)
            {
                prologue.saves.push((address, bytes.into()));
                prologue.saves_unsigned_link |= Some(chunk.variable) == link && state.is_signed != Some(true);
            }
            let mut after = state.clone();
            tracker.advance(program, step, &mut after);
            for write in program.writes_of(step) {
                prologue.note(write.to.variable, after.address_in(write.to.variable), tracker.stack_pointer);
            }
        });
        prologue
    }

    fn note(&mut self, variable: Variable, address: Option<Address>, stack_pointer: Variable) {
        let Some(address) = address else { return };
        let known = self.pointer(variable);
        let is_deeper = address.origin == Origin::Realigned && known.is_none_or(|known| address.offset < known.offset);
        if variable != stack_pointer || is_deeper {
            self.pointers.retain(|&(holder, _)| holder != variable);
            self.pointers.push((variable, address));
        }
    }

    pub fn pointer(&self, variable: Variable) -> Option<Address> {
        self.pointers.iter().find(|&&(holder, _)| holder == variable).map(|&(_, address)| address)
    }

    /// The saves that no object stands for, as when one instruction pushes a whole range of registers.
    pub fn unlisted_saves(&self, layout: &Layout) -> Vec<Extent> {
        let mut extents: Vec<Extent> = Vec::new();
        for &(start, size) in &self.saves {
            if !layout.private.iter().chain(&layout.public).chain(&extents).any(|extent| extent.meets(start, size)) {
                extents.push(Extent { start, size, slot: None, variable: None });
            }
        }
        extents
    }
}

/// The private objects whose addresses are put to other use than plain loads and stores. They have to be public.
pub fn exposed_slots(program: &Program, tracker: &Tracker) -> Vec<Slot> {
    let mut exposed = Vec::new();
    if tracker.layout.private.is_empty() {
        return exposed;
    }
    walk(program, tracker, |step, state| {
        let mut note = |known: Option<Known>| {
            if let Some(Known::Address(address)) = known {
                exposed.extend(tracker.layout.private_at(address, 1).iter().filter_map(|extent| extent.slot));
            }
        };
        if let Some(operation) = step.operation() {
            let is_plain = matches!(operation.role, Role::Load(_) | Role::Store(_));
            let is_pointer = |index: usize| {
                let chunks = program.chunks_of(&program.inputs_of(step)[index]);
                chunks.first().is_some_and(|chunk| chunk.variable != tracker.stack_pointer)
            };
            for index in (usize::from(is_plain)..step.inputs.range().len()).filter(|&index| is_pointer(index)) {
                note(tracker.input(program, step, index, state));
            }
        }
        // Without a frame, no register is followed, so an address that gets into one is lost from sight.
        for write in
            program.writes_of(step).iter().filter(|write| tracker.storage.home(write.to.variable) != Home::Temporary)
        {
            let known = match write.source {
                Source::Copy(chunk) => state.get(chunk.variable),
                _ => tracker.result(program, step, state),
            };
            note(known.filter(|known| matches!(known, Known::Address(Address { origin: Origin::Object(_), .. }))));
        }
    });
    exposed
}

/// Whether each access at a known offset from an object lies in that object.
pub fn stays_within_objects(program: &Program, tracker: &Tracker) -> bool {
    let mut stays = true;
    walk(program, tracker, |step, state| {
        if let Some(address @ Address { origin: Origin::Object(_), .. }) = tracker.address_of(program, step, state) {
            stays &= tracker.layout.public.iter().any(|extent| extent.meets(address, 1));
        }
    });
    stays
}

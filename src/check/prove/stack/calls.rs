//! Where a frame is being added: what the call sequences of the first version ask of both.

use super::pointers::Tracker;
use crate::check::prove::keys::Key;
use crate::check::prove::steps::{Address, Program, Role, Span, Step, Work};
use crate::machine::PReg;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub struct Sequence {
    /// Of the arguments on the stack.
    bytes: u32,
    popped: u32,
}

/// The sequence around each call, in the order of the code.
pub fn sequences(program: &Program) -> Vec<Option<Sequence>> {
    let mut sequences = Vec::new();
    let mut open = None;
    let mut earlier_calls = 0;
    for step in &program.steps {
        match step.work {
            Work::CallFrame { opens: true, bytes, .. } => {
                open = Some(Sequence { bytes, popped: 0 });
                earlier_calls = sequences.len();
            }
            Work::CallFrame { moved_by_others, .. } => {
                // The sequence around a pseudo-instruction may hold no call.
                let last_call = sequences[earlier_calls..].last_mut();
                if let (Some(_), Some(Some(Sequence { popped, .. }))) = (open.take(), last_call) {
                    *popped = moved_by_others;
                }
            }
            Work::Operation(operation) if operation.role == Role::Call => sequences.push(open),
            _ => {}
        }
    }
    sequences
}

/// The first version's `sequences`, in the order of the second's calls. A frame pass moves no call; where a later pass
/// has, each is known by its callee. Absent if that does not tell them apart.
pub fn reordered(programs: &[Program; 2], sequences: &[Option<Sequence>]) -> Option<Vec<Option<Sequence>>> {
    let [old, new] = programs.each_ref().map(|program| {
        let calls = program.steps.iter().filter_map(Step::operation).filter(|operation| operation.role == Role::Call);
        calls.map(|call| call.key).collect::<Vec<Key>>()
    });
    let mut by_callee = FxHashMap::default();
    let mut is_ambiguous = false;
    for (key, &sequence) in old.iter().zip(sequences) {
        is_ambiguous |= *by_callee.entry(key).or_insert(sequence) != sequence;
    }
    let moved: Option<Vec<_>> = new.iter().map(|key| by_callee.get(key).copied()).collect();
    match moved {
        Some(moved) if old != new => (!is_ambiguous).then_some(moved),
        _ => Some(sequences.to_vec()),
    }
}

fn adding(step: Step, constant: i64, word: u16) -> Step {
    match constant {
        0 => Step { work: Work::Move, inputs: Span::default(), writes: Span::default(), ..step },
        _ => Step { work: Work::Sum { constant, bytes: word }, ..step },
    }
}

/// Tells each call of either version the size of its arguments, and what its callee pops.
pub fn annotate(program: &mut Program, sequences: &[Option<Sequence>], word: u16) {
    let mut sequences = sequences.iter().copied();
    let mut sequence = None;
    for step in &mut program.steps {
        match &mut step.work {
            Work::Operation(operation) if operation.role == Role::Call => {
                sequence = sequences.next().flatten();
                operation.outgoing = sequence.map(|sequence| sequence.bytes);
            }
            Work::Popped => *step = adding(*step, sequence.map_or(0, |sequence| sequence.popped.into()), word),
            _ => {}
        }
    }
}

/// Whether the frame has room for all outgoing arguments, so that SP stays at `bottom`. This is a guess from the second
/// version: if it is wrong, the two will not agree on where the arguments are.
pub fn are_reserved(before: &Program, after: &Program, tracker: &Tracker, bottom: Address) -> bool {
    let pushes = |step: &Step| matches!(step.work, Work::CallFrame { opens: true, moved_by_others: 1.., .. });
    if before.function.frame.has_variable_sized_objects() || before.steps.iter().any(pushes) {
        return false;
    }
    // Speculative load hardening hides SP just before a call, without moving it.
    let mut last_known = bottom;
    for (run, mut state) in tracker.solve(after) {
        for step in after.steps_of(run) {
            last_known = state.address_in(tracker.stack_pointer).unwrap_or(last_known);
            if step.operation().is_some_and(|operation| operation.outgoing > Some(0)) {
                return last_known == bottom;
            }
            tracker.advance(after, step, &mut state);
        }
    }
    true
}

/// Turns the markers of the first version into what they do to SP.
pub fn lower_markers(program: &mut Program, is_reserved: bool, alignment: u64, word: u16) {
    for step in &mut program.steps {
        if let Work::CallFrame { opens, bytes, moved_by_others } = step.work {
            let space = if is_reserved { 0 } else { u64::from(bytes).next_multiple_of(alignment) as i64 };
            let change = space - i64::from(moved_by_others);
            *step = adding(*step, if opens { -change } else { change }, word);
        }
    }
}

/// A return, or a call without arguments on the stack, does not care where the first version's SP was guessed to be.
pub fn forget_stack_pointer(program: &mut Program, stack_pointer: PReg, is_dynamic: bool) {
    for step in &program.steps {
        let is_indifferent = step.operation().is_some_and(|operation| match operation.role {
            Role::Call => !is_dynamic && operation.outgoing.unwrap_or(0) == 0,
            role => role == Role::Return,
        });
        if is_indifferent {
            for input in program.inputs[step.inputs.range()].iter_mut().filter(|input| input.pin == stack_pointer) {
                input.chunks = Span::default();
            }
        }
    }
}

//! Removes the branches that decide nothing, because both ways lead to the same code.

use super::steps::{Effect, Label, Program, Step, Work};
use smallvec::smallvec;

/// A chain of empty runs is followed this far.
const LONGEST_CHAIN: usize = 32;

pub fn decision_count(program: &Program) -> usize {
    program.reverse_postorder().into_iter().filter(|&run| program.runs[run as usize].exits.len() > 1).count()
}

/// Returns whether there was any.
pub fn remove(program: &mut Program) -> bool {
    let mut has_removed = false;
    for run in program.reverse_postorder().into_iter().rev() {
        let [(Label::Onward, first), (Label::Taken(_), second)] = program.runs[run as usize].exits[..] else {
            continue;
        };
        let steps = program.runs[run as usize].steps.range();
        let Some(decision) = program.steps[steps].iter().rposition(|step| step.effect() == Effect::Decision) else {
            continue;
        };
        let decision = program.runs[run as usize].steps.start as usize + decision;
        let step = program.steps[decision];
        let is_plain = step.writes.range().is_empty() && step.operation().is_some_and(|work| !work.writes_memory);
        if is_plain && lead_alike(program, [first, second]) {
            program.steps[decision].work = Work::Move;
            program.runs[run as usize].exits = smallvec![(Label::Onward, first)];
            program.runs[run as usize].is_deciding = false;
            has_removed = true;
        }
    }
    has_removed
}

/// Whether both runs go through the same steps, and then come to one run.
fn lead_alike(program: &Program, starts: [u32; 2]) -> bool {
    let [first, second] = starts.map(|start| {
        let chain = std::iter::successors(Some(start), |&run| program.runs[run as usize].jump_target());
        chain.take(LONGEST_CHAIN).collect::<Vec<u32>>()
    });
    let Some(&meeting) = first.iter().find(|run| second.contains(run)) else { return false };
    let [first, second] = [first, second].map(|chain| {
        let steps = chain.into_iter().take_while(|&run| run != meeting).flat_map(|run| program.steps_of(run));
        steps.filter(|step| !matches!(step.work, Work::Move) || !step.writes.range().is_empty()).collect::<Vec<_>>()
    });
    first.len() == second.len() && first.iter().zip(second).all(|(a, b)| are_alike(program, a, b))
}

fn are_alike(program: &Program, a: &Step, b: &Step) -> bool {
    let inputs = |step: &Step| {
        let described = |input| (program.chunks_of(input), input.pin, input.factor);
        program.inputs_of(step).iter().map(described).collect::<Vec<_>>()
    };
    a.work == b.work && program.writes_of(a) == program.writes_of(b) && inputs(a) == inputs(b)
}

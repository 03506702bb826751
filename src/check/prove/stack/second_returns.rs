//! When `setjmp` returns a second time, registers are as they were at the first, and spill slots are as the code has left
//! them. So a slot that is live across such a call may later be given only a new value of the same variable.

use crate::check::prove::finding::Doubt;
use crate::check::prove::steps::{Program, Role, Step};
use crate::check::prove::storage::{Home, Storage, Variable};
use crate::ir::Source;
use crate::mir::{FunctionFlags, Operand};
use std::collections::BTreeSet;

/// The steps of a program, as a graph.
struct Flow<'a> {
    program: &'a Program<'a>,
    successors: Vec<Vec<u32>>,
    predecessors: Vec<Vec<u32>>,
}

impl<'a> Flow<'a> {
    /// Each run has a vertex of its own, after those of the steps.
    fn new(program: &'a Program) -> Self {
        let count = program.steps.len() + program.runs.len();
        let mut flow = Flow { program, successors: vec![Vec::new(); count], predecessors: vec![Vec::new(); count] };
        let start_of = |run: u32| program.steps.len() as u32 + run;
        for run in program.reverse_postorder() {
            let mut last = start_of(run);
            let own = &program.runs[run as usize];
            for step in own.steps.start..own.steps.end {
                flow.add(std::mem::replace(&mut last, step), step);
            }
            for &(_, to) in &own.exits {
                flow.add(last, start_of(to));
            }
        }
        flow
    }

    fn add(&mut self, from: u32, to: u32) {
        self.successors[from as usize].push(to);
        self.predecessors[to as usize].push(from);
    }

    /// The steps that `edges` lead to from `starts`, without going on from one at which they `stop`.
    fn reach(
        &self,
        edges: &[Vec<u32>],
        starts: impl IntoIterator<Item = u32>,
        stops: impl Fn(&Step) -> bool,
    ) -> BTreeSet<u32> {
        let mut pending: Vec<u32> = starts.into_iter().collect();
        let mut reached = BTreeSet::new();
        while let Some(vertex) = pending.pop() {
            let goes_on =
                |&&next: &&u32| reached.insert(next) && !self.program.steps.get(next as usize).is_some_and(&stops);
            pending.extend(edges[vertex as usize].iter().filter(goes_on));
        }
        reached.split_off(&(self.program.steps.len() as u32));
        reached
    }
}

fn is_call(step: &Step) -> bool {
    step.operation().is_some_and(|operation| operation.role == Role::Call)
}

/// The calls that may return twice: all of them, unless some is known to.
fn suspects(program: &Program, ir: Option<&dyn Source>) -> Vec<u32> {
    let function = program.function;
    let returns_twice = |operand: &Operand| {
        let Operand::Symbol(_, text) = *operand else { return false };
        function[text].contains("setjmp") || ir.is_some_and(|ir| ir.returns_twice(&function[text]))
    };
    let calls = || (0..).zip(&program.steps).filter(|(_, step)| is_call(step));
    let known = calls().filter(|(_, step)| function.instr(step.inst).operands.iter().any(returns_twice));
    let known: Vec<u32> = known.map(|(index, _)| index).collect();
    if known.is_empty() { calls().map(|(index, _)| index).collect() } else { known }
}

/// One doubt for each such call and slot that is given another value.
pub fn doubts(program: &Program, storage: &Storage, ir: Option<&dyn Source>) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    if !program.function.flags.contains(FunctionFlags::RETURNS_TWICE) {
        return doubts;
    }
    let flow = Flow::new(program);
    let step = |index: u32| &program.steps[index as usize];
    let stored = |step: &Step| {
        let stores = program.writes_of(step).iter().filter(|write| write.source.copied().is_some());
        stores
            .map(|write| write.to.variable)
            .filter(|&variable| storage.home(variable) == Home::Slot)
            .collect::<Vec<_>>()
    };
    let calls = (0..).zip(&program.steps).filter(|(_, step)| is_call(step)).map(|(index, _)| index);
    let before_a_call = flow.reach(&flow.predecessors, calls, |_| false);
    for call in suspects(program, ir) {
        let later: Vec<u32> =
            flow.reach(&flow.successors, [call], |_| false).intersection(&before_a_call).copied().collect();
        let slots: BTreeSet<Variable> = later.iter().flat_map(|&index| stored(step(index))).collect();
        for slot in slots {
            let stores = |step: &Step| stored(step).contains(&slot);
            let reloads = |&index: &u32| {
                program
                    .writes_of(step(index))
                    .iter()
                    .any(|write| write.source.copied().is_some_and(|from| from.variable == slot))
            };
            let readers: Vec<u32> = flow.reach(&flow.successors, [call], stores).into_iter().filter(reloads).collect();
            let same_variable = flow.reach(&flow.predecessors, readers.iter().copied(), stores);
            let other = later.iter().find(|&&index| stores(step(index)) && !same_variable.contains(&index));
            if let Some(&index) = other
                && !readers.is_empty()
            {
                let message = "this overwrites a spill slot that is read when an earlier call returns a second time";
                doubts.push(Doubt::unsupported(message, None, program.source_of(step(index))));
            }
        }
    }
    doubts
}

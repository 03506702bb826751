//! Splits within one block.

use super::plan::{Plan, REMAINDER};
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use crate::pass::greedy::state::{Stage, State};
use crate::pass::greedy::weights;

/// A new piece must beat what it would evict by a margin, or the two would take turns.
const MARGIN: f32 = 0.98;

/// For each gap between uses, the weight of the heaviest range that holds `candidate` in it.
fn gap_weights(state: &State, points: &[Point], candidate: PReg, weights: &mut Vec<f32>) {
    let span = points[0]..points[points.len() - 1];
    weights.clear();
    weights.resize(points.len() - 1, 0.0);
    // Interference at a use counts for the gaps on both sides of it.
    let mut raise = |start: Point, end: Point, weight: f32| {
        let first = points[1..].partition_point(|point| point.dead() < start);
        let count = points[first..points.len() - 1].partition_point(|point| point.base() < end);
        weights[first..first + count].iter_mut().for_each(|gap| *gap = gap.max(weight));
    };
    for unit in state.function.machine.units(candidate) {
        for timeline in [&state.matrix.assigned[unit.index()], &state.matrix.fixed[unit.index()]] {
            timeline.during(span.clone()).for_each(|each| {
                raise(each.start, each.end, each.tenant.map_or(f32::INFINITY, |other| state.ranges[other].weight));
            });
        }
    }
    state.matrix.clobbers(candidate, span.clone()).flatten().for_each(|&call| raise(call, call.dead(), f32::INFINITY));
}

/// A run of uses, by position, and how much heavier its piece would be than what is in its way.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    last: usize,
    lead: f32,
}

impl Run {
    /// The gaps of the new piece, counting those to the copies at its ends.
    fn gaps(&self, uses: usize) -> usize {
        self.last - self.first + self.copies(uses)
    }

    fn copies(&self, uses: usize) -> usize {
        usize::from(self.first > 0) + usize::from(self.last + 1 < uses)
    }
}

/// Slides a window over the uses: it grows while its piece could evict all in its way, else shrinks.
fn best_run(points: &[Point], gaps: &[f32], frequency: f64, must_shrink: bool, mut best: Option<Run>) -> Option<Run> {
    let mut run = Run { first: 0, last: 1, lead: 0.0 };
    let mut heaviest = gaps[0];
    while run.copies(points.len()) > 0 {
        let length = points[run.first].distance_to(points[run.last]) + run.copies(points.len()) as f32;
        let weight = weights::normalised(frequency * (run.gaps(points.len()) + 1) as f64, length);
        if weight * MARGIN >= heaviest && (!must_shrink || run.gaps(points.len()) < gaps.len()) {
            run.lead = weight - heaviest;
            best = Some(run).filter(|run| best.is_none_or(|best| run.lead > best.lead * MARGIN)).or(best);
        } else {
            run.first += 1;
            if gaps[run.first - 1] >= heaviest {
                heaviest = gaps[run.first..run.last].iter().copied().fold(0.0, f32::max);
            }
            if run.first < run.last {
                continue;
            }
        }
        let Some(&next) = gaps.get(run.last) else { break };
        (run.last, heaviest) = (run.last + 1, heaviest.max(next));
    }
    best
}

/// Cuts out the run of uses that has the best chance of a register.
pub fn by_gaps(state: &State, reg: VReg, candidates: &[PReg]) -> Option<Plan> {
    let insts = Some(&state.occurrences[reg]).filter(|insts| insts.len() > 2)?;
    let points: Vec<Point> = insts.iter().map(|&inst| state.numbering.of(inst).register()).collect();
    let (frequency, must_shrink) = (state.frequency_at(insts[0]), state.ranges[reg].stage >= Stage::SplitAgain);
    let mut gaps = Vec::new();
    let run = candidates.iter().fold(None, |best, &candidate| {
        gap_weights(state, &points, candidate, &mut gaps);
        best_run(&points, &gaps, frequency, must_shrink, best)
    })?;
    let mut plan = Plan::new(Stage::Assign);
    let piece = plan.add_piece(if run.gaps(insts.len()) < gaps.len() { Stage::Assign } else { Stage::SplitAgain });
    plan.switch(state.function.before(insts[run.first]), piece);
    plan.switch(state.function.after(insts[run.last]), REMAINDER);
    Some(plan)
}

/// Isolates the instructions that narrow the range's class, so that the
/// rest can move to a roomier class: a spill to another register.
pub fn around_instructions(state: &State, reg: VReg) -> Option<Plan> {
    let (function, interval) = (&*state.function, &state.ranges[reg].interval);
    let widest = function.machine.widest_class(function.class(reg));
    let narrows = |inst: Inst| {
        function
            .class_allowed_by(&function[inst], reg, widest)
            .is_none_or(|class| state.registers.is_constrained(class))
    };
    let mut plan = Plan::new(Stage::Spill);
    for &inst in state.occurrences[reg].iter().filter(|&&inst| interval.whole.size() > 1.5 && narrows(inst)) {
        let piece = plan.add_piece(Stage::Spill);
        plan.switch(function.before(inst), piece);
        plan.switch(function.after(inst), REMAINDER);
    }
    plan.has_pieces().then_some(plan)
}

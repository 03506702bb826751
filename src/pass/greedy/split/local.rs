//! Splits within one block.

use super::plan::{Plan, REMAINDER};
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use crate::pass::greedy::matrix::Crossed;
use crate::pass::greedy::state::{Stage, State};
use crate::pass::greedy::weights;
use std::ops::Range;

/// A new piece must beat what it would evict by a margin, or the two would take turns.
const MARGIN: f32 = 0.98;
/// A gap in which a register is held this many times counts as closed, so that its length does not matter. It is far
/// above the eviction cutoff of 10, from which a piece would not get the register anyway.
const MOST_HOLDERS: usize = 64;
/// A split cuts out one run and looks at all uses, so the time to take a range apart is quadratic in its uses. A range
/// with more than this many is first cut into stretches. Real code seldom has one.
const MOST_USES: usize = 100;
/// The uses in such a stretch. A stretch costs one copy, or none if it and its neighbour are both spilled.
const STRETCH: usize = 24;

/// The stretch from one use to the next. Interference at a use counts for the gaps on both sides of it.
struct Gap {
    span: Range<Point>,
    crossed: Crossed,
    /// No piece that spans the gap weighs this much.
    ceiling: f32,
}

impl Gap {
    fn all(state: &State, points: &[Point], frequency: f64) -> Vec<Gap> {
        let first = points[0];
        let last = points[points.len() - 1];
        let between = |ends: &[Point]| {
            let span = ends[0].base().max(first)..ends[1].dead().min(last);
            let ceiling = weights::normalised(frequency * (points.len() + 2) as f64, ends[0].distance_to(ends[1]));
            Gap { crossed: state.matrix.crossed_within(&span), span, ceiling }
        };
        points.windows(2).map(between).collect()
    }

    /// The weight of the heaviest range that holds `candidate` here; infinite if no piece could take it.
    fn weight(&self, state: &State, candidate: PReg) -> f32 {
        if state.matrix.is_clobbered(self.crossed, candidate) {
            return f32::INFINITY;
        }
        let mut heaviest = 0.0f32;
        for unit in state.function.machine.units(candidate) {
            for timeline in [&state.matrix.assigned[unit.index()], &state.matrix.fixed[unit.index()]] {
                for (count, each) in (1..).zip(timeline.during(self.span.clone())) {
                    heaviest = heaviest.max(each.tenant.map_or(f32::INFINITY, |other| state.ranges[other].weight));
                    if count == MOST_HOLDERS || heaviest > self.ceiling {
                        return f32::INFINITY;
                    }
                }
            }
        }
        heaviest
    }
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

fn in_stretches(state: &State, insts: &[Inst]) -> Plan {
    let mut plan = Plan::new(Stage::Assign);
    for stretch in insts.chunks(STRETCH).skip(1) {
        let piece = plan.add_piece(Stage::Assign);
        plan.switch(state.function.before(stretch[0]), piece);
    }
    plan
}

/// Cuts out the run of uses that has the best chance of a register.
pub fn by_gaps(state: &State, reg: VReg, candidates: &[PReg]) -> Option<Plan> {
    let insts = Some(&state.occurrences[reg]).filter(|insts| insts.len() > 2)?;
    if insts.len() > MOST_USES {
        return Some(in_stretches(state, insts));
    }
    let points: Vec<Point> = insts.iter().map(|&inst| state.numbering.of(inst).register()).collect();
    let (frequency, must_shrink) = (state.frequency_at(insts[0]), state.ranges[reg].stage >= Stage::SplitAgain);
    let gaps = Gap::all(state, &points, frequency);
    let mut weights = Vec::new();
    let mut best = None;
    for &candidate in candidates {
        weights.clear();
        weights.extend(gaps.iter().map(|gap| gap.weight(state, candidate)));
        if weights.iter().any(|weight| weight.is_finite()) {
            best = best_run(&points, &weights, frequency, must_shrink, best);
        }
    }
    let run = best?;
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
            .class_allowed_by(function.instr(inst), reg, widest)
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

//! Splits within one block.
//!
//! A run of consecutive uses would get a register if, as a range of its own, it outweighed all that holds the register in
//! the gaps between them. The run that does so by most is cut out. The idea is that of LLVM's local split.

use super::draft::Draft;
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use crate::pass::greedy::standing::Stage;
use crate::pass::greedy::state::State;
use crate::pass::greedy::weights;
use crate::regalloc::Crossed;
use crate::regalloc::split::COMPLEMENT;
use std::ops::Range;

/// A new piece must beat what it would evict by a margin, or the two would take turns. The figure is LLVM's.
const MARGIN: f32 = 0.98;
/// A gap in which a register is held this many times counts as closed, so that its length does not matter. It is far
/// above the eviction cutoff of 10, from which a piece would not get the register anyway.
const MOST_HOLDERS: usize = 64;
/// A split cuts out one run and looks at all uses, so the time to take a range apart is quadratic in its uses. A range
/// with more than this many is first cut into stretches. Real code seldom has one.
const MOST_USES: usize = 100;
/// The uses in such a stretch. A stretch costs one copy, or none if it and its neighbour are both spilled.
const STRETCH: usize = 24;
/// A range from one instruction to the next leaves nothing between them to move to a roomier class.
const TOO_SHORT: f32 = 1.5;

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
            Gap { crossed: state.matrix().crossed_within(&span), span, ceiling }
        };
        points.windows(2).map(between).collect()
    }

    /// The weight of the heaviest range that holds `candidate` here; infinite if no piece could take it.
    fn weight(&self, state: &State, candidate: PReg) -> f32 {
        if state.matrix().is_clobbered(self.crossed, candidate) {
            return f32::INFINITY;
        }
        let mut heaviest = 0.0f32;
        for unit in state.function().machine.units(candidate) {
            for holders in [state.matrix().held(*unit), state.matrix().fixed(*unit)] {
                for (count, each) in (1..).zip(holders.during(self.span.clone())) {
                    heaviest = heaviest.max(each.owner.map_or(f32::INFINITY, |other| state.standing[other].weight));
                    if count == MOST_HOLDERS || heaviest > self.ceiling {
                        return f32::INFINITY;
                    }
                }
            }
        }
        heaviest
    }
}

/// The uses from `first` to `last`, by position.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    last: usize,
}

/// The search for the best run, over all candidates.
struct Search<'a> {
    points: &'a [Point],
    frequency: f64,
    /// The new piece must have fewer gaps than the range has.
    must_shrink: bool,
    /// With how much heavier its piece would be than what is in its way.
    best: Option<(Run, f32)>,
}

impl Search<'_> {
    fn copies(&self, run: Run) -> usize {
        usize::from(run.first > 0) + usize::from(run.last + 1 < self.points.len())
    }

    /// The instructions of the new piece, counting the copies at its ends.
    fn instructions(&self, run: Run) -> usize {
        run.last - run.first + 1 + self.copies(run)
    }

    fn shrinks(&self, run: Run) -> bool {
        self.instructions(run) < self.points.len()
    }

    /// Notes `run` and returns true, if its piece could evict what weighs `heaviest`.
    fn offer(&mut self, run: Run, heaviest: f32) -> bool {
        let length = self.points[run.first].distance_to(self.points[run.last]) + self.copies(run) as f32;
        let weight = weights::normalised(self.frequency * self.instructions(run) as f64, length);
        if weight * MARGIN < heaviest || self.must_shrink && !self.shrinks(run) {
            return false;
        }
        let lead = weight - heaviest;
        if self.best.is_none_or(|(_, best_lead)| lead > best_lead * MARGIN) {
            self.best = Some((run, lead));
        }
        true
    }

    /// For each last use, offers the longest run that starts no earlier than the one before. `gaps` has the weight in
    /// the way in each gap, for one candidate.
    fn scan(&mut self, gaps: &[f32]) {
        let mut first = 0;
        let mut heaviest = 0.0f32;
        for last in 1..=gaps.len() {
            // A run of all the uses would be no split.
            if self.copies(Run { first, last }) == 0 {
                return;
            }
            heaviest = heaviest.max(gaps[last - 1]);
            while first < last && !self.offer(Run { first, last }, heaviest) {
                first += 1;
                if gaps[first - 1] >= heaviest {
                    heaviest = gaps[first..last].iter().copied().fold(0.0, f32::max);
                }
            }
        }
    }
}

fn in_stretches(state: &State, insts: &[Inst]) -> Draft {
    let mut draft = Draft::new(Stage::Assign);
    for stretch in insts.chunks(STRETCH).skip(1) {
        let piece = draft.add_piece(Stage::Assign);
        draft.switch(state.function().before(stretch[0]), piece);
    }
    draft
}

/// Cuts out the run of uses that has the best chance of a register.
pub fn by_gaps(state: &State, reg: VReg, candidates: &[PReg]) -> Option<Draft> {
    let insts = state.insts_of(reg);
    if insts.len() <= 2 {
        return None;
    } else if insts.len() > MOST_USES {
        return Some(in_stretches(state, insts));
    }
    let points: Vec<Point> = insts.iter().map(|&inst| state.numbering().of(inst).register()).collect();
    let frequency = state.frequency_at(insts[0]);
    let must_shrink = state.standing[reg].stage >= Stage::SplitAgain;
    let mut search = Search { points: &points, frequency, must_shrink, best: None };
    let gaps = Gap::all(state, &points, frequency);
    let mut weights = Vec::new();
    for &candidate in candidates {
        weights.clear();
        weights.extend(gaps.iter().map(|gap| gap.weight(state, candidate)));
        if weights.iter().any(|weight| weight.is_finite()) {
            search.scan(&weights);
        }
    }
    let (run, _) = search.best?;
    let mut draft = Draft::new(Stage::Assign);
    let piece = draft.add_piece(if search.shrinks(run) { Stage::Assign } else { Stage::SplitAgain });
    draft.switch(state.function().before(insts[run.first]), piece);
    draft.switch(state.function().after(insts[run.last]), COMPLEMENT);
    Some(draft)
}

/// Isolates the instructions that narrow the range's class, so that the
/// rest can move to a roomier class: a spill to another register.
pub fn around_instructions(state: &State, reg: VReg) -> Option<Draft> {
    if state.range(reg).size() <= TOO_SHORT {
        return None;
    }
    let function = state.function();
    let widest = function.machine.widest_class(function.class(reg));
    let narrows = |inst: Inst| {
        function
            .class_allowed_by(function.instr(inst), reg, widest)
            .is_none_or(|class| state.registers().is_constrained(class))
    };
    let mut draft = Draft::new(Stage::Spill);
    for &inst in state.insts_of(reg).iter().filter(|&&inst| narrows(inst)) {
        let piece = draft.add_piece(Stage::Spill);
        draft.switch(function.before(inst), piece);
        draft.switch(function.after(inst), COMPLEMENT);
    }
    draft.unless_empty()
}

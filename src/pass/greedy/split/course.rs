//! The *course* of a value: where it is held in a register, given what the crowded points cost.
//!
//! It is held or not in each edge bundle, and in each *gap* between two of its instructions, or between one and the end of
//! its block. The bundles are settled together, for the least cost. Each gap and each block in between then decides for
//! itself, between its price and the code that a spell in memory takes.
//!
//! Under pressure, dozens of values cross the same blocks. So those of like extent form a *batch*, and are settled at once.

use super::draft::Draft;
use crate::analysis::Elimination;
use crate::analysis::elimination::{Amounts, Members, TermIndex, for_members, members_of};
use crate::mir::{Block, Inst, VReg};
use crate::pass::greedy::standing::Stage;
use crate::regalloc::Editor;
use crate::regalloc::split::{COMPLEMENT, Piece};
use std::ops::Range;

pub const ALL_MEMBERS: Members = Members::MAX;

/// A block that some of a batch's values pass through.
pub struct Crossing {
    pub block: Block,
    /// The variables of the bundles at its ends, and their product.
    pub ends: [u32; 2],
    pub term: TermIndex,
    pub points: Range<u32>,
    pub members: Members,
    /// Of leaving the register in the block and coming back. It is zero for the other values.
    pub cost: Amounts,
    pub holders: Members,
    /// The values that have been granted their registers here.
    pub grantees: Members,
}

pub struct Gap {
    pub block: Block,
    /// The instruction that it follows, and the one that it leads to. Without one, it reaches that end of the block.
    pub bounds: [Option<Inst>; 2],
    /// The variable of the bundle at that end, in which the value must be held if it is to be held here.
    pub border: Option<u32>,
    pub points: Range<u32>,
    /// Of a spell in memory.
    pub cost: f32,
    /// Of not being held at the border.
    pub cost_in_memory: f32,
    pub is_held: bool,
    /// The value has been granted its registers here.
    pub is_granted: bool,
}

/// A member of a batch.
pub struct Course {
    pub reg: VReg,
    pub gaps: Vec<Gap>,
    /// What the value costs if it is never held.
    pub cost_in_memory: f64,
    /// What it paid when it was last settled.
    pub paid: f64,
}

pub struct Batch {
    pub courses: Vec<Course>,
    /// How many registers each value takes.
    pub width: i32,
    pub crossings: Vec<Crossing>,
    pub elimination: Elimination,
    /// What holding adds to a value's cost in memory, prices apart.
    pub coefficients: Vec<Amounts>,
    /// For each variable, the values that are held in its bundle.
    pub holders: Vec<Members>,
}

/// Memory that serves one batch after another.
#[derive(Default)]
pub struct Scratch {
    coefficients: Vec<Amounts>,
    choices: Vec<Members>,
    answers: Vec<Members>,
}

fn has(members: Members, member: usize) -> bool {
    members >> member & 1 != 0
}

/// `old`, with the bits of `members` taken from `new`.
fn updated(old: Members, new: Members, members: Members) -> Members {
    old & !members | new & members
}

impl Batch {
    /// Finds the best courses of `members`, at the prices that `price_of` gives for a register over stretches of points.
    /// A value cannot be held where `is_full` says so, unless it has been granted that stretch.
    pub fn settle(
        &mut self,
        members: Members,
        scratch: &mut Scratch,
        price_of: impl Fn(&Range<u32>) -> f64,
        is_full: impl Fn(&Range<u32>) -> bool,
    ) {
        let width = self.width as f32;
        let price_of = |points: &Range<u32>| width * price_of(points) as f32;
        let Scratch { coefficients, choices, answers } = scratch;
        coefficients.clone_from(&self.coefficients);
        self.charge_crossings(members, coefficients, price_of, &is_full);
        self.charge_gaps(members, coefficients, price_of, &is_full);

        choices.resize(coefficients.len(), 0);
        answers.resize(self.holders.len(), 0);
        let least = self.elimination.minimise(coefficients, choices);
        self.elimination.answers(choices, answers);
        self.adopt(members, answers, least);
    }

    /// Leaves as its holders those that find a crossing worth its price.
    fn charge_crossings(
        &mut self,
        members: Members,
        coefficients: &mut [Amounts],
        price_of: impl Fn(&Range<u32>) -> f32,
        is_full: impl Fn(&Range<u32>) -> bool,
    ) {
        for crossing in self.crossings.iter_mut().filter(|crossing| crossing.members & members != 0) {
            let mut price = Amounts::splat(price_of(&crossing.points));
            if crossing.members & members & !crossing.grantees != 0 && is_full(&crossing.points) {
                price += for_members(!crossing.grantees, f32::INFINITY);
            }
            coefficients[crossing.term as usize] += price.fast_min(crossing.cost);
            let buyers = members_of(price.simd_lt(crossing.cost));
            crossing.holders = updated(crossing.holders, buyers, members);
        }
    }

    /// Leaves a gap held if it is worth its price.
    fn charge_gaps(
        &mut self,
        members: Members,
        coefficients: &mut [Amounts],
        price_of: impl Fn(&Range<u32>) -> f32,
        is_full: impl Fn(&Range<u32>) -> bool,
    ) {
        for (member, course) in self.courses.iter_mut().enumerate().filter(|&(member, _)| has(members, member)) {
            course.paid = course.cost_in_memory;
            for gap in &mut course.gaps {
                let is_denied = !gap.is_granted && is_full(&gap.points);
                let price = if is_denied { gap.cost } else { price_of(&gap.points).min(gap.cost) };
                gap.is_held = price == 0.0 || price < gap.cost;
                match gap.border {
                    Some(border) => {
                        coefficients[self.elimination.term_of(border) as usize].as_mut_array()[member] += price
                    }
                    None => course.paid += f64::from(price - gap.cost_in_memory),
                }
            }
        }
    }

    /// Nothing is held beside a bundle in which the value is not.
    fn adopt(&mut self, members: Members, answers: &[Members], least: Amounts) {
        for (holders, &answer) in self.holders.iter_mut().zip(answers) {
            *holders = updated(*holders, answer, members);
        }
        for crossing in &mut self.crossings {
            crossing.holders &= self.holders[crossing.ends[0] as usize] & self.holders[crossing.ends[1] as usize];
        }
        for (member, course) in self.courses.iter_mut().enumerate().filter(|&(member, _)| has(members, member)) {
            course.paid += f64::from(least.as_array()[member]);
            for gap in &mut course.gaps {
                gap.is_held &= gap.border.is_none_or(|border| has(answers[border as usize], member));
            }
        }
    }

    /// Calls `visit` with each stretch of points that `members` are held at, and the registers that they take there.
    /// Before they are first settled, they are held throughout.
    pub fn each_claim(&self, members: Members, mut visit: impl FnMut(&Range<u32>, i32)) {
        for crossing in self.crossings.iter().filter(|crossing| crossing.holders & members != 0) {
            visit(&crossing.points, self.width * (crossing.holders & members).count_ones() as i32);
        }
        for (_, course) in self.courses.iter().enumerate().filter(|&(member, _)| has(members, member)) {
            for gap in course.gaps.iter().filter(|gap| gap.is_held) {
                visit(&gap.points, self.width);
            }
        }
    }

    /// Whether `member` is held at some stretch that it has not been granted, and that `is_full`.
    pub fn oversteps(&self, member: usize, is_full: impl Fn(&Range<u32>) -> bool) -> bool {
        let is_new = |crossing: &&Crossing| has(crossing.holders & !crossing.grantees, member);
        self.courses[member].gaps.iter().any(|gap| gap.is_held && !gap.is_granted && is_full(&gap.points))
            || self.crossings.iter().filter(is_new).any(|crossing| is_full(&crossing.points))
    }

    /// Grants `member` just what it holds. `take` hears of each stretch that changes, with the registers taken or, if
    /// negative, given back.
    pub fn grant(&mut self, member: usize, mut take: impl FnMut(&Range<u32>, i32)) {
        let change = |is_held: bool| if is_held { self.width } else { -self.width };
        for crossing in self.crossings.iter_mut().filter(|crossing| has(crossing.holders ^ crossing.grantees, member)) {
            crossing.grantees ^= 1 << member;
            take(&crossing.points, change(has(crossing.holders, member)));
        }
        for gap in self.courses[member].gaps.iter_mut().filter(|gap| gap.is_held != gap.is_granted) {
            gap.is_granted = gap.is_held;
            take(&gap.points, change(gap.is_held));
        }
    }

    /// Whether `member` is held at all its crowded points.
    pub fn is_whole(&self, member: usize) -> bool {
        let is_kept =
            |crossing: &Crossing| crossing.points.is_empty() || !has(crossing.members & !crossing.holders, member);
        self.courses[member].gaps.iter().all(|gap| gap.is_held || gap.points.is_empty())
            && self.crossings.iter().all(is_kept)
    }

    /// The split that leaves to the complement all of `member` that is not held.
    pub fn draft(&self, editor: &Editor, member: usize) -> Draft {
        let mut draft = Draft::new(Stage::Spill);
        let own = draft.add_piece(Stage::Assign);
        self.draft_crossings(editor, member, &mut draft, own);
        for gaps in self.courses[member].gaps.chunk_by(|a, b| a.block == b.block) {
            self.draft_gaps(editor, member, &mut draft, own, gaps);
        }
        draft
    }

    fn draft_crossings(&self, editor: &Editor, member: usize, draft: &mut Draft, own: Piece) {
        for crossing in self.crossings.iter().filter(|crossing| has(crossing.members, member)) {
            let [at_entry, at_exit] = crossing.ends.map(|end| has(self.holders[end as usize], member));
            let is_held = has(crossing.holders, member);
            if at_entry {
                draft.enter(crossing.block, own);
            }
            if at_entry && !is_held {
                draft.switch(editor.first_split_place(crossing.block), COMPLEMENT);
            }
            if at_exit && !is_held {
                draft.switch(editor.last_split_place(self.courses[member].reg, crossing.block), own);
            }
        }
    }

    /// `gaps` are those of one block.
    fn draft_gaps(&self, editor: &Editor, member: usize, draft: &mut Draft, own: Piece, gaps: &[Gap]) {
        let function = editor.function();
        let piece = |is_held: bool| if is_held { own } else { COMPLEMENT };
        let is_held_at_border = |gap: &Gap| gap.border.is_some_and(|border| has(self.holders[border as usize], member));
        let block = gaps[0].block;
        let mut current = gaps[0].bounds[0].is_none() && is_held_at_border(&gaps[0]);
        draft.enter(block, piece(current));
        for gap in gaps {
            let place = match gap.bounds[0].filter(|&inst| !function.is_removed(inst)) {
                None => editor.first_split_place(block),
                Some(inst) if gap.is_held => function.before(inst),
                Some(inst) => function.after(inst),
            };
            if gap.is_held != current {
                draft.switch(place, piece(gap.is_held));
                current = gap.is_held;
            }
            if gap.bounds[1].is_none() && is_held_at_border(gap) && !gap.is_held {
                draft.switch(editor.last_split_place(self.courses[member].reg, block), own);
            }
        }
    }
}

//! Program points: numbers that grow along the layout, with room between them for new instructions.
//!
//! Each instruction has four points: its base, where early clobbers are written, where operands are
//! read and results written, and where unread results die. Debug instructions have none, so they
//! cannot change a decision.

use super::side_table;
use crate::mir::{Block, Function, Inst, Place};
use cranelift_entity::SecondaryMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(u64);

const STRIDE: u64 = 1 << 32;
const LARGEST_STEP: u64 = 1 << 22;
/// Each insertion into a gap may leave a quarter of it. With less than this, five more could use it up.
const CROWDED: u64 = 1 << 12;
const NEARLY_FULL: u64 = 1 << 10;

impl Point {
    pub const MAX: Point = Point(u64::MAX);

    #[cfg(test)]
    pub fn from_raw(raw: u64) -> Point {
        Point(raw)
    }

    pub fn base(self) -> Point {
        Point(self.0 & !3)
    }

    pub fn early(self) -> Point {
        Point(self.0 & !3 | 1)
    }

    pub fn register(self) -> Point {
        Point(self.0 & !3 | 2)
    }

    pub fn dead(self) -> Point {
        Point(self.0 | 3)
    }

    pub fn just_before(self) -> Point {
        Point(self.0.saturating_sub(1))
    }

    /// About how many instructions lie between the two.
    pub fn distance_to(self, later: Point) -> f32 {
        later.0.saturating_sub(self.0) as f32 / STRIDE as f32
    }

    /// How many of the points that were numbered at the start have their last slot before this one.
    pub fn landmarks_passed(self) -> usize {
        self.0.saturating_sub(3).div_ceil(STRIDE) as usize
    }

    /// The position among the points that were numbered at the start.
    pub fn position(self) -> usize {
        (self.0 / STRIDE) as usize
    }

    /// The letter that llc gives the slot.
    pub fn slot_letter(self) -> char {
        ['B', 'e', 'r', 'd'][self.0 as usize & 3]
    }
}

/// The neighbour that a new instruction belongs with. Others are likely to go between the two later,
/// so the room is left on that side.
#[derive(Clone, Copy)]
pub enum Side {
    Previous,
    Next,
}

pub struct Numbering {
    points: SecondaryMap<Inst, Point>,
    bounds: SecondaryMap<Block, (Point, Point)>,
    ranks: SecondaryMap<Block, u32>,
    /// By rank: each block with its start. One more entry has the end of the last.
    layout: Vec<(Block, Point)>,
    /// The block and instruction at each whole stride; a block's start has no instruction.
    landmarks: Vec<(Block, Option<Inst>)>,
    /// The points handed out since.
    inserted: Vec<(Point, Block, Inst)>,
    /// The least room that an insertion has left since the points were last spread.
    least_step: u64,
}

impl Numbering {
    pub fn new(function: &Function) -> Self {
        let mut landmarks = Vec::with_capacity(function.inst_count() + function.block_count());
        for block in function.blocks() {
            landmarks.push((block, None));
            for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
                landmarks.push((block, Some(inst)));
            }
        }
        Self::from_landmarks(function, landmarks)
    }

    /// Whether some points are not at whole positions.
    pub fn has_insertions(&self) -> bool {
        self.inserted.iter().any(|&(point, ..)| point.0 % STRIDE != 0)
    }

    fn from_landmarks(function: &Function, landmarks: Vec<(Block, Option<Inst>)>) -> Self {
        let mut points = side_table(function.inst_count());
        let mut ranks = side_table(function.block_count());
        let mut layout = Vec::with_capacity(function.block_count() + 1);
        for (&(block, inst), position) in landmarks.iter().zip(0..) {
            if let Some(inst) = inst {
                points[inst] = Point(position * STRIDE);
            } else {
                ranks[block] = layout.len() as u32;
                layout.push((block, Point(position * STRIDE)));
            }
        }
        layout.push((function.entry(), Point(landmarks.len() as u64 * STRIDE)));
        let mut bounds = side_table(function.block_count());
        for pair in layout.windows(2) {
            bounds[pair[0].0] = (pair[0].1, pair[1].1);
        }
        Numbering { points, bounds, ranks, layout, landmarks, inserted: Vec::new(), least_step: LARGEST_STEP }
    }

    /// The base point of `inst`, which it keeps when it is removed.
    pub fn of(&self, inst: Inst) -> Point {
        self.points[inst]
    }

    /// A block ends where the next begins.
    pub fn span(&self, block: Block) -> Range<Point> {
        self.bounds[block].0..self.bounds[block].1
    }

    pub fn end(&self) -> Point {
        Point(self.landmarks.len() as u64 * STRIDE)
    }

    /// The place of `block` in the layout. Tables by rank are walked without a look at the function.
    #[inline]
    pub fn rank(&self, block: Block) -> usize {
        self.ranks[block] as usize
    }

    pub fn rank_count(&self) -> usize {
        self.layout.len() - 1
    }

    #[inline]
    pub fn block_of_rank(&self, rank: usize) -> Block {
        self.layout[rank].0
    }

    #[inline]
    pub fn start_of_rank(&self, rank: usize) -> Point {
        self.layout[rank].1
    }

    /// The ranks of the blocks that `start..end`, which is not empty, overlaps.
    #[inline]
    pub fn ranks_during(&self, start: Point, end: Point) -> Range<usize> {
        self.rank(self.block_at(start))..self.rank(self.block_at(end.just_before())) + 1
    }

    pub fn block_at(&self, point: Point) -> Block {
        self.block_at_position(point.position())
    }

    pub fn block_at_position(&self, position: usize) -> Block {
        self.landmarks[position].0
    }

    /// What `point` of an `earlier` numbering has become. That had no insertions, and the blocks are the same.
    pub fn same_point(&self, earlier: &Numbering, point: Point) -> Point {
        let base = match earlier.landmarks.get(point.position()) {
            Some(&(_, Some(inst))) => self.of(inst),
            Some(&(block, None)) => self.span(block).start,
            None => self.end(),
        };
        Point(base.0 | point.0 & 3)
    }

    /// Each debug instruction in layout order, with the point [`Numbering::at`] its place.
    pub fn debug_points(&self, function: &Function) -> Vec<(Inst, Point)> {
        let mut points: Vec<(Inst, Point)> = Vec::new();
        if !function.may_have_debug_instrs() {
            return points;
        }
        for inst in function.all_insts().filter(|&inst| function.instr(inst).is_debug()) {
            let point = match points.last() {
                Some(&(last, point)) if function.previous(inst) == Some(last) => point,
                _ => self.at(function, function.before(inst)),
            };
            points.push((inst, point));
        }
        points
    }

    /// A point at which exactly the values are live that are live at `place`.
    pub fn at(&self, function: &Function, place: Place) -> Point {
        function.code_from(place).map_or(self.span(place.block).end.just_before(), |inst| self.of(inst))
    }

    /// The place before the first instruction whose base point is `point` or later, within the block of `point`.
    pub fn place_at(&self, function: &Function, point: Point) -> Place {
        let earlier = self.landmarks[..=(point.0 / STRIDE) as usize].iter().rev();
        let block = self.block_at(point);
        let anchor =
            earlier.map_while(|&(_, inst)| inst).find(|&inst| !function.is_removed(inst) && self.of(inst) <= point);
        let first = anchor.or_else(|| function.code_from(function.start_of(block)));
        let mut onwards = std::iter::successors(first, |&inst| function.code_from(function.after(inst)));
        Place { block, before: onwards.find(|&inst| self.of(inst) >= point) }
    }

    /// Numbers an instruction that has just been inserted.
    pub fn insert(&mut self, function: &Function, inst: Inst, side: Side) {
        let block = function.block_of(inst);
        let previous = function.code_before(function.before(inst));
        let low = previous.map_or(self.span(block).start, |other| self.of(other)).0;
        let high = function.code_from(function.after(inst)).map_or(self.span(block).end, |other| self.of(other)).0;
        let step = ((high - low) / 4).min(LARGEST_STEP) & !3;
        assert!(step > 0, "no program point is left between two instructions");
        self.least_step = self.least_step.min(step);
        self.points[inst] = Point(if let Side::Next = side { low + step } else { high - step });
        self.inserted.push((self.points[inst], block, inst));
    }

    /// Gives `new` the point of the instruction that it replaced.
    pub fn replace(&mut self, function: &Function, old: Inst, new: Inst) {
        self.points[new] = self.points[old];
        self.inserted.push((self.points[new], function.block_of(new), new));
    }

    pub fn is_crowded(&self) -> bool {
        self.least_step < CROWDED
    }

    pub fn is_nearly_full(&self) -> bool {
        self.least_step < NEARLY_FULL
    }

    /// Spreads all points evenly again, and returns the map from old points to new.
    pub fn spread(&mut self, function: &Function) -> impl Fn(Point) -> Point + use<> {
        let landmarks =
            self.landmarks.iter().zip(0..).map(|(&(block, inst), position)| (Point(position * STRIDE), block, inst));
        let mut all: Vec<_> =
            landmarks.chain(self.inserted.iter().map(|&(point, block, inst)| (point, block, Some(inst)))).collect();
        // Where a point was used again, the instruction that is still in the code stands for it.
        all.sort_by_key(|&(point, _, inst)| (point, inst.is_some_and(|inst| function.is_removed(inst))));
        all.dedup_by_key(|&mut (point, ..)| point);
        let old: Vec<Point> = all.iter().map(|&(point, ..)| point).collect();
        let mut firsts: Vec<usize> = (0..old.len()).filter(|&index| old[index].0.is_multiple_of(STRIDE)).collect();
        firsts.extend([old.len(); 2]);
        let moved = move |point: Point| {
            let first = firsts[point.position()];
            let passed = old[first..firsts[point.position() + 1]].partition_point(|&each| each < point.base());
            Point(((first + passed) as u64 * STRIDE) | (point.0 & 3))
        };
        let mut points = std::mem::take(&mut self.points);
        for point in points.values_mut() {
            *point = moved(*point);
        }
        *self = Numbering {
            points,
            ..Self::from_landmarks(function, all.into_iter().map(|(_, block, inst)| (block, inst)).collect())
        };
        moved
    }
}

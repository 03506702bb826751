//! Sets up the [courses](super::course) of a function's values: their batches, their gaps, and what each choice costs.

use super::course::{ALL_MEMBERS, Batch, Course, Crossing, Gap};
use crate::analysis::elimination::{Amounts, BATCH_SIZE, Members, for_members};
use crate::analysis::{EdgeBundles, Elimination, Segment, elimination_order};
use crate::cost::Kind;
use crate::mir::{Block, Inst, VReg};
use crate::regalloc::Editor;
use crate::regalloc::crowding::{BETWEEN, MOMENTS, Points, READS, moment, moments_of};
use std::ops::Range;

const RELOAD: f32 = Kind::Reload.price() as f32;
const STORE: f32 = Kind::Spill.price() as f32;
const REMAT: f32 = Kind::Remat.price() as f32;
const FOLDED: f32 = Kind::Folded.price() as f32;
/// A copy that turns into the load or the store costs this share of one, since it might have vanished.
const COPY_SHARE: f32 = 0.75;
/// In runs of the entry block. It takes 0.5% off the code, and adds no executed instruction.
const SIZE: f64 = 0.01;
/// No block counts as hotter, so that sums of costs stay finite in single precision.
const HOTTEST: f64 = 1e24;

/// As if all code ran a little more often, so that the size of cold code counts too.
pub fn weighted(frequency: f64) -> f64 {
    frequency.min(HOTTEST) + SIZE
}

/// What memory costs one value.
#[derive(Clone, Copy)]
struct Tariff {
    fetch: f32,
    /// How often it is defined, or zero if it needs no store.
    definitions: f32,
}

impl Tariff {
    fn of(editor: &Editor, reg: VReg) -> Self {
        if editor.is_rematerialisable(reg) {
            return Tariff { fetch: REMAT, definitions: 0.0 };
        }
        let defs = editor.range(reg).values.iter().filter_map(|value| value.inst());
        Tariff { fetch: RELOAD, definitions: defs.map(|def| weighted(editor.frequency_at(def)) as f32).sum() }
    }

    /// Of leaving the register in a block. One store after each definition would do.
    fn store(self, frequency: f32) -> f32 {
        STORE * frequency.min(self.definitions)
    }
}

/// Those of a whole batch.
#[derive(Default)]
struct Tariffs {
    fetches: Amounts,
    definitions: Amounts,
}

/// Builds one batch after another.
struct Builder<'s, 'a, 'c> {
    editor: &'s Editor<'a, 'c>,
    points: &'s Points,
    /// By the rank of a block: the turns at which the bundles at its ends are eliminated.
    turns: Vec<[u32; 2]>,
    /// By turn: the variable in the batch in hand.
    variables: Vec<u32>,
    /// By rank: the members of that batch that cross the block.
    crossers: Vec<Members>,
    crossed: Vec<u32>,
    /// The gaps of the value in hand. Their borders are still turns.
    gaps: Vec<Gap>,
}

const NO_VARIABLE: u32 = u32::MAX;

/// Values of about the same length that start near each other mostly cross the same blocks.
pub fn batches(editor: &Editor, points: &Points, regs: impl Iterator<Item = VReg>) -> Vec<Batch> {
    let mut keyed = Vec::new();
    for reg in regs {
        let liveness = editor.liveness(reg);
        let length = if liveness.is_local { 0 } else { (liveness.size as u32 + 2).ilog2() };
        keyed.push(((points.bank(reg), points.width(reg)), length, editor.range(reg).start(), reg));
    }
    keyed.sort_unstable();
    let mut builder = Builder::new(editor, points);
    let mut batches = Vec::with_capacity(keyed.len().div_ceil(BATCH_SIZE));
    for members in keyed.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.chunks(BATCH_SIZE)) {
        batches.push(builder.batch(members.iter().map(|&(.., reg)| reg)));
    }
    batches
}

impl<'s, 'a, 'c> Builder<'s, 'a, 'c> {
    fn new(editor: &'s Editor<'a, 'c>, points: &'s Points) -> Self {
        let numbering = editor.numbering();
        let bundles = EdgeBundles::new(editor.function(), &editor.flow().frequency);
        let ends = (0..numbering.rank_count()).map(|rank| bundles.around(numbering.block_of_rank(rank)));
        let order = elimination_order(bundles.count(), ends.clone());
        Builder {
            editor,
            points,
            turns: ends.map(|ends| ends.map(|bundle| order[bundle as usize])).collect(),
            variables: vec![NO_VARIABLE; bundles.count()],
            crossers: vec![0; numbering.rank_count()],
            crossed: Vec::new(),
            gaps: Vec::new(),
        }
    }

    fn frequency(&self, block: Block) -> f32 {
        weighted(self.editor.flow().frequency[block]) as f32
    }

    fn batch(&mut self, regs: impl Iterator<Item = VReg>) -> Batch {
        let mut tariffs = Tariffs::default();
        let mut courses = Vec::with_capacity(BATCH_SIZE);
        for (member, reg) in regs.enumerate() {
            let tariff = Tariff::of(self.editor, reg);
            tariffs.fetches.as_mut_array()[member] = tariff.fetch;
            tariffs.definitions.as_mut_array()[member] = tariff.definitions;
            self.follow(reg, member, tariff);
            let cost_in_memory = self.gaps.iter().map(|gap| f64::from(gap.cost_in_memory)).sum();
            courses.push(Course { reg, gaps: self.gaps.drain(..).collect(), cost_in_memory, paid: 0.0 });
        }
        self.crossed.sort();
        let turns = self.number_variables(&mut courses);
        let elimination = Elimination::new(turns.len(), self.crossed.iter().map(|&rank| self.ends(rank)));
        let mut batch = Batch {
            width: self.points.width(courses[0].reg),
            crossings: Vec::with_capacity(self.crossed.len()),
            coefficients: vec![Amounts::default(); elimination.term_count()],
            holders: vec![ALL_MEMBERS; turns.len()],
            elimination,
            courses,
        };
        for &rank in &self.crossed {
            self.add_crossing(&mut batch, rank, &tariffs);
        }
        credit_borders(&mut batch);
        for rank in self.crossed.drain(..) {
            self.crossers[rank as usize] = 0;
        }
        for turn in turns {
            self.variables[turn as usize] = NO_VARIABLE;
        }
        batch
    }

    /// Gives a variable to each bundle that the batch meets, in the order of their turns, and returns those.
    fn number_variables(&mut self, courses: &mut [Course]) -> Vec<u32> {
        let ends = self.crossed.iter().flat_map(|&rank| self.turns[rank as usize]);
        let borders = courses.iter().flat_map(|course| &course.gaps).filter_map(|gap| gap.border);
        let mut turns = Vec::with_capacity(self.crossed.len());
        for turn in ends.chain(borders) {
            if std::mem::replace(&mut self.variables[turn as usize], 0) == NO_VARIABLE {
                turns.push(turn);
            }
        }
        turns.sort_unstable();
        for (variable, &turn) in (0..).zip(&turns) {
            self.variables[turn as usize] = variable;
        }
        for gap in courses.iter_mut().flat_map(|course| &mut course.gaps) {
            gap.border = gap.border.map(|turn| self.variables[turn as usize]);
        }
        turns
    }

    fn ends(&self, rank: u32) -> [u32; 2] {
        self.turns[rank as usize].map(|turn| self.variables[turn as usize])
    }

    /// Held at its entry alone, a value is stored in the block; at its exit alone, fetched; at both, neither.
    fn add_crossing(&self, batch: &mut Batch, rank: u32, tariffs: &Tariffs) {
        let numbering = self.editor.numbering();
        let block = numbering.block_of_rank(rank as usize);
        let frequency = self.frequency(block);
        let members = self.crossers[rank as usize];
        let shares = for_members(members, 1.0);
        let stores = shares * tariffs.definitions.fast_min(Amounts::splat(frequency)) * STORE;
        let fetches = shares * tariffs.fetches * frequency;
        let cost = stores + fetches;

        let ends = self.ends(rank);
        let term = batch.elimination.term_of_pair(ends);
        if ends[0] != ends[1] {
            let [entry, exit] = ends.map(|end| batch.elimination.term_of(end));
            batch.coefficients[entry as usize] += stores;
            batch.coefficients[exit as usize] += fetches;
            batch.coefficients[term as usize] -= cost;
        }
        let span = numbering.span(block);
        let points = self.points.during(batch.courses[0].reg, &(moment(span.start, READS)..moment(span.end, READS)));
        batch.crossings.push(Crossing { block, ends, term, points, members, cost, holders: members, grantees: 0 });
    }

    /// Finds the gaps of `reg` and the blocks that it crosses.
    fn follow(&mut self, reg: VReg, member: usize, tariff: Tariff) {
        let numbering = self.editor.numbering();
        let mut insts = self.editor.insts_of(reg);
        for segment in &self.editor.range(reg).segments {
            for rank in numbering.ranks_during(segment.start, segment.end) {
                let span = numbering.start_of_rank(rank)..numbering.start_of_rank(rank + 1);
                let part = Segment { start: segment.start.max(span.start), end: segment.end.min(span.end), ..*segment };
                while let [first, rest @ ..] = insts
                    && numbering.of(*first) < part.start.base()
                {
                    insts = rest;
                }
                let is_unused = insts.first().is_none_or(|&next| numbering.of(next) >= span.end);
                if is_unused && part.end == span.end || self.add_gaps(reg, tariff, rank, part, insts) {
                    if self.crossers[rank] == 0 {
                        self.crossed.push(rank as u32);
                    }
                    self.crossers[rank] |= 1 << member;
                }
            }
        }
    }

    /// `insts` are those of the value from the start of `part` on, which lies within the block of `rank`. Returns whether
    /// the value only crosses that.
    fn add_gaps(&mut self, reg: VReg, tariff: Tariff, rank: usize, part: Segment, insts: &[Inst]) -> bool {
        let numbering = self.editor.numbering();
        let mut previous = if part.start > numbering.start_of_rank(rank) { insts.first().copied() } else { None };
        let mut next = moment(part.start, if previous.is_some() { MOMENTS } else { READS });
        for &inst in insts[usize::from(previous.is_some())..].iter().take_while(|&&inst| numbering.of(inst) < part.end)
        {
            if self.editor.function().instr(inst).reads(reg) {
                let until = moment(numbering.of(inst), READS);
                self.add_gap(reg, tariff, rank, [previous, Some(inst)], next..until);
                previous = Some(inst);
                next = until + BETWEEN;
            }
        }
        let is_live_out = part.end == numbering.start_of_rank(rank + 1);
        if is_live_out && previous.is_some() {
            self.add_gap(reg, tariff, rank, [previous, None], next..moments_of(&part).end);
        }
        is_live_out && previous.is_none()
    }

    fn add_gap(
        &mut self,
        reg: VReg,
        tariff: Tariff,
        rank: usize,
        bounds: [Option<Inst>; 2],
        mut moments: Range<usize>,
    ) {
        let block = self.editor.numbering().block_of_rank(rank);
        let frequency = self.frequency(block);
        let function = self.editor.function();
        let leaving = match bounds[0].map(|inst| function.instr(inst)).filter(|instr| instr.writes(reg)) {
            _ if tariff.definitions == 0.0 => 0.0,
            Some(def) if def.as_copy().is_some() => STORE * COPY_SHARE * frequency,
            Some(_) => STORE * frequency,
            None => tariff.store(frequency),
        };
        let (fetch, is_absorbed) = bounds[1].map_or((tariff.fetch, false), |inst| self.read_cost(reg, tariff, inst));
        if is_absorbed {
            moments.end += BETWEEN;
        }
        let cost = leaving + fetch * frequency;
        let [entry, exit] = self.turns[rank];
        let (border, cost_in_memory) = match bounds {
            [None, _] => (Some(entry), fetch * frequency),
            [_, None] => (Some(exit), leaving),
            _ => (None, cost),
        };
        let points = self.points.during(reg, &moments);
        self.gaps.push(Gap { block, bounds, border, points, cost, cost_in_memory, is_held: true, is_granted: false });
    }

    /// What `inst` costs with `reg` in memory, and whether it then does without a register.
    fn read_cost(&self, reg: VReg, tariff: Tariff, inst: Inst) -> (f32, bool) {
        let function = self.editor.function();
        let instr = function.instr(inst);
        if instr.as_copy().is_some() {
            return (tariff.fetch * COPY_SHARE, true);
        } else if instr.writes(reg) || tariff.fetch != RELOAD {
            return (tariff.fetch, false);
        }
        let mut folds = function.machine.folds_from(instr.opcode).take_while(|fold| fold.register_form == instr.opcode);
        let is_folded =
            folds.any(|fold| instr.operands.get(fold.operand).is_some_and(|operand| operand.virt() == Some(reg)));
        if is_folded { (FOLDED, true) } else { (tariff.fetch, false) }
    }
}

/// A value that is held at the border of a gap saves what the gap would cost it in memory.
fn credit_borders(batch: &mut Batch) {
    for (member, course) in batch.courses.iter().enumerate() {
        for gap in &course.gaps {
            if let Some(border) = gap.border {
                batch.coefficients[batch.elimination.term_of(border) as usize].as_mut_array()[member] -=
                    gap.cost_in_memory;
            }
        }
    }
}

//! The *course* of one value: where it is held in a register, given what the crowded points cost.
//!
//! It is held or not in each edge bundle, and in each *gap* between two of its instructions, or between one and the end of
//! its block. The bundles are settled by a minimum cut. Each gap and each block in between then decides for itself,
//! between its price and the code that a spell in memory takes.

use super::draft::Draft;
use crate::analysis::{EdgeBundle, EdgeBundles, Labelling, Segment, Term};
use crate::mir::{Block, Inst, VReg};
use crate::pass::greedy::standing::Stage;
use crate::regalloc::Editor;
use crate::regalloc::crowding::{BETWEEN, MOMENTS, Points, READS, moment, moments_of};
use crate::regalloc::split::{COMPLEMENT, Piece};
use std::ops::Range;

/// These are in instructions. A reload or a store is priced as in the cost model.
const RELOAD: f64 = 2.0;
const STORE: f64 = 2.0;
const REMAT: f64 = 1.0;
const FOLDED: f64 = 1.0;
/// A copy that turns into the load or the store costs this share of one, since it might have vanished.
const COPY_SHARE: f64 = 0.75;
/// In runs of the entry block. It takes 0.5% off the code, and adds no executed instruction.
const SIZE: f64 = 0.01;

const YES: Term = Term::Given(true);

/// A block that the value passes through.
struct Crossing {
    block: Block,
    ends: [Term; 2],
    points: Range<u32>,
    link: Option<u32>,
    /// Of leaving the register in the block, and of coming back.
    costs: [f64; 2],
    price: f64,
}

struct Gap {
    block: Block,
    /// The instruction that it follows, and the one that it leads to. Without one, it reaches that end of the block.
    bounds: [Option<Inst>; 2],
    /// The bundle at that end, in which the value must be held if it is to be held here.
    border: Term,
    points: Range<u32>,
    /// Of a spell in memory.
    cost: f64,
    price: f64,
}

pub struct Course {
    pub reg: VReg,
    pub width: i32,
    /// What the value costs if it is never held.
    pub cost_in_memory: f64,
    labelling: Labelling,
    crossings: Vec<Crossing>,
    /// Those with no crowded point.
    idle: Vec<(Block, [Term; 2])>,
    gaps: Vec<Gap>,
    least: Option<f64>,
}

/// Builds one course after another.
pub struct CourseBuilder<'s, 'a, 'c> {
    editor: &'s Editor<'a, 'c>,
    points: &'s Points,
    bundles: EdgeBundles,
    /// The variable of each bundle, and the value that it is for.
    variables: Vec<Option<(VReg, Term)>>,
    /// Of the value in hand: what it costs to fetch, and how often it is defined.
    fetch: f64,
    definitions: f64,
}

/// As if all code ran a little more often, so that the size of cold code counts too.
pub fn weighted(frequency: f64) -> f64 {
    frequency + SIZE
}

impl<'s, 'a, 'c> CourseBuilder<'s, 'a, 'c> {
    pub fn new(editor: &'s Editor<'a, 'c>, points: &'s Points) -> Self {
        let bundles = EdgeBundles::new(editor.function(), &editor.flow().frequency);
        CourseBuilder { editor, points, variables: vec![None; bundles.count()], bundles, fetch: 0.0, definitions: 0.0 }
    }

    fn variable(&mut self, course: &mut Course, bundle: EdgeBundle) -> Term {
        match self.variables[bundle as usize] {
            Some((reg, term)) if reg == course.reg => term,
            _ => self.variables[bundle as usize].insert((course.reg, course.labelling.variable())).1,
        }
    }

    /// Of leaving the register in a block. One store after each definition would do.
    fn store_cost(&self, frequency: f64) -> f64 {
        STORE * frequency.min(self.definitions)
    }

    /// What `inst` costs with `reg` in memory, and whether it then does without a register.
    fn read_cost(&self, reg: VReg, inst: Inst) -> (f64, bool) {
        let function = self.editor.function();
        let instr = function.instr(inst);
        let mut folds = function.machine.folds_from(instr.opcode).take_while(|fold| fold.register_form == instr.opcode);
        if instr.as_copy().is_some() {
            (self.fetch * COPY_SHARE, true)
        } else if !instr.writes(reg)
            && self.fetch == RELOAD
            && folds.any(|fold| instr.operands.get(fold.operand).is_some_and(|operand| operand.virt() == Some(reg)))
        {
            (FOLDED, true)
        } else {
            (self.fetch, false)
        }
    }

    fn add_crossing(&mut self, course: &mut Course, block: Block, moments: Range<usize>) {
        let frequency = weighted(self.editor.flow().frequency[block]);
        let ends = self.bundles.around(block).map(|bundle| self.variable(course, bundle));
        let costs = [self.store_cost(frequency), self.fetch * frequency];
        let link = match ends {
            [Term::Variable(entry), Term::Variable(exit)] if entry != exit => {
                Some(course.labelling.add_link([entry, exit], costs))
            }
            _ => None,
        };
        let points = self.points.during(course.reg, &moments);
        if points.is_empty() {
            course.idle.push((block, ends));
        } else {
            course.crossings.push(Crossing { block, ends, points, link, costs, price: 0.0 });
        }
    }

    fn add_gap(&mut self, course: &mut Course, block: Block, bounds: [Option<Inst>; 2], mut moments: Range<usize>) {
        let frequency = weighted(self.editor.flow().frequency[block]);
        let function = self.editor.function();
        let leaving = match bounds[0].map(|inst| function.instr(inst)).filter(|instr| instr.writes(course.reg)) {
            _ if self.definitions == 0.0 => 0.0,
            Some(def) if def.as_copy().is_some() => STORE * COPY_SHARE * frequency,
            Some(_) => STORE * frequency,
            None => self.store_cost(frequency),
        };
        let (fetch, is_absorbed) = bounds[1].map_or((self.fetch, false), |inst| self.read_cost(course.reg, inst));
        if is_absorbed {
            moments.end += BETWEEN;
        }
        let [entry, exit] = self.bundles.around(block);
        let (border, if_not_held) = match bounds {
            [None, _] => (self.variable(course, entry), fetch * frequency),
            [_, None] => (self.variable(course, exit), leaving),
            _ => (YES, leaving + fetch * frequency),
        };
        course.labelling.charge_if(border, false, if_not_held);
        course.cost_in_memory += if_not_held;
        let points = self.points.during(course.reg, &moments);
        course.gaps.push(Gap { block, bounds, border, points, cost: leaving + fetch * frequency, price: 0.0 });
    }

    /// `insts` are those of the value from the start of `part` on, which lies within `block`.
    fn add_part(&mut self, course: &mut Course, block: Block, part: Segment, insts: &[Inst]) {
        let numbering = self.editor.numbering();
        let span = numbering.span(block);
        let moments = moments_of(&part);
        let mut previous = if part.start > span.start { insts.first().copied() } else { None };
        let mut next = if previous.is_some() { moment(part.start, MOMENTS) } else { moments.start };
        for &inst in insts[usize::from(previous.is_some())..].iter().take_while(|&&inst| numbering.of(inst) < part.end)
        {
            if self.editor.function().instr(inst).reads(course.reg) {
                let until = moment(numbering.of(inst), READS);
                self.add_gap(course, block, [previous, Some(inst)], next..until);
                previous = Some(inst);
                next = until + BETWEEN;
            }
        }
        if part.end == span.end && previous.is_none() {
            self.add_crossing(course, block, moments);
        } else if part.end == span.end {
            self.add_gap(course, block, [previous, None], next..moments.end);
        }
    }

    pub fn course(&mut self, reg: VReg) -> Course {
        let editor = self.editor;
        let numbering = editor.numbering();
        let range = editor.range(reg);
        let is_rematerialisable = editor.is_rematerialisable(reg);
        let defs = range.values.iter().filter_map(|value| value.inst());
        self.fetch = if is_rematerialisable { REMAT } else { RELOAD };
        self.definitions =
            if is_rematerialisable { 0.0 } else { defs.map(|def| weighted(editor.frequency_at(def))).sum() };
        let mut course = Course {
            reg,
            width: self.points.width(reg),
            cost_in_memory: 0.0,
            labelling: Labelling::default(),
            crossings: Vec::new(),
            idle: Vec::new(),
            gaps: Vec::new(),
            least: None,
        };
        let mut insts = editor.insts_of(reg);
        for segment in &range.segments {
            let mut rank = numbering.rank(numbering.block_at(segment.start));
            while numbering.start_of_rank(rank) < segment.end {
                let start = segment.start.max(numbering.start_of_rank(rank));
                let part = Segment { start, end: segment.end.min(numbering.start_of_rank(rank + 1)), ..*segment };
                while let [first, rest @ ..] = insts
                    && numbering.of(*first) < start.base()
                {
                    insts = rest;
                }
                self.add_part(&mut course, numbering.block_of_rank(rank), part, insts);
                rank += 1;
            }
        }
        course
    }
}

impl Crossing {
    /// What staying in the register at both ends is charged to each of them, at `price`.
    fn shares(&self, price: f64) -> [f64; 2] {
        let at_exit = price.min(self.costs[1]);
        [(price - at_exit).min(self.costs[0]), at_exit]
    }

    fn is_held(&self, labelling: &Labelling) -> bool {
        self.price < self.costs[0] + self.costs[1] && self.ends.iter().all(|&end| labelling.answer(end))
    }
}

impl Gap {
    fn is_held(&self, labelling: &Labelling) -> bool {
        (self.price == 0.0 || self.price < self.cost) && labelling.answer(self.border)
    }
}

impl Course {
    /// Finds the best course at the prices that `price_of` gives for stretches of points, and returns what it pays.
    pub fn settle(&mut self, price_of: impl Fn(&Range<u32>) -> f64) -> f64 {
        let labelling = &mut self.labelling;
        for crossing in &mut self.crossings {
            let price = (f64::from(self.width) * price_of(&crossing.points)).min(crossing.costs[0] + crossing.costs[1]);
            if price != crossing.price {
                let old = crossing.shares(crossing.price);
                let new = crossing.shares(price);
                labelling.charge_if(crossing.ends[0], true, new[0] - old[0]);
                labelling.charge_if(crossing.ends[1], true, new[1] - old[1]);
                if let Some(link) = crossing.link {
                    labelling.change_link(link, [old[0] - new[0], old[1] - new[1]]);
                }
                crossing.price = price;
                self.least = None;
            }
        }
        for gap in self.gaps.iter_mut().filter(|gap| !gap.points.is_empty()) {
            let price = (f64::from(self.width) * price_of(&gap.points)).min(gap.cost);
            if price != gap.price {
                labelling.charge_if(gap.border, true, price - gap.price);
                gap.price = price;
                self.least = None;
            }
        }

        *self.least.get_or_insert_with(|| labelling.solve())
    }

    /// Calls `visit` with each stretch of crowded points, and whether the value is held there.
    pub fn each_claim(&self, mut visit: impl FnMut(&Range<u32>, bool)) {
        for crossing in &self.crossings {
            visit(&crossing.points, crossing.is_held(&self.labelling));
        }
        for gap in self.gaps.iter().filter(|gap| !gap.points.is_empty()) {
            visit(&gap.points, gap.is_held(&self.labelling));
        }
    }

    pub fn each_held_claim(&self, mut visit: impl FnMut(&Range<u32>)) {
        self.each_claim(|points, is_held| {
            if is_held {
                visit(points);
            }
        });
    }

    /// The split that leaves to the complement all that is not held.
    pub fn draft(&self, editor: &Editor) -> Draft {
        let mut draft = Draft::new(Stage::Spill);
        let own = draft.add_piece(Stage::Assign);
        self.draft_crossings(editor, &mut draft, own);
        for gaps in self.gaps.chunk_by(|a, b| a.block == b.block) {
            self.draft_gaps(editor, &mut draft, own, gaps);
        }
        draft
    }

    fn draft_crossings(&self, editor: &Editor, draft: &mut Draft, own: Piece) {
        let at = |term| self.labelling.answer(term);
        let crossings =
            self.crossings.iter().map(|crossing| (crossing.block, crossing.ends, crossing.is_held(&self.labelling)));
        let idle = self.idle.iter().map(|&(block, ends)| (block, ends, at(ends[0]) && at(ends[1])));
        for (block, [entry, exit], is_held) in crossings.chain(idle) {
            if at(entry) {
                draft.enter(block, own);
            }
            if at(entry) && !is_held {
                draft.switch(editor.first_split_place(block), COMPLEMENT);
            }
            if at(exit) && !is_held {
                draft.switch(editor.last_split_place(self.reg, block), own);
            }
        }
    }

    /// `gaps` are those of one block.
    fn draft_gaps(&self, editor: &Editor, draft: &mut Draft, own: Piece, gaps: &[Gap]) {
        let function = editor.function();
        let piece = |is_held: bool| if is_held { own } else { COMPLEMENT };
        let block = gaps[0].block;
        let mut current = gaps[0].bounds[0].is_none() && self.labelling.answer(gaps[0].border);
        draft.enter(block, piece(current));
        for gap in gaps {
            let is_held = gap.is_held(&self.labelling);
            let place = match gap.bounds[0].filter(|&inst| !function.is_removed(inst)) {
                None => editor.first_split_place(block),
                Some(inst) if is_held => function.before(inst),
                Some(inst) => function.after(inst),
            };
            if is_held != current {
                draft.switch(place, piece(is_held));
                current = is_held;
            }
            if gap.bounds[1].is_none() && self.labelling.answer(gap.border) && !is_held {
                draft.switch(editor.last_split_place(self.reg, block), own);
            }
        }
    }
}

//! A cache of where, in each block, a register is first and last taken. It lasts as long as the program points do.

use super::placement::Crossing;
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::Block;
use crate::regalloc::Editor;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// From the start of the first interference to the end of the last; either may lie outside the block.
pub type Taken = Option<(Point, Point)>;

/// Where a region is meant to keep its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Home {
    Register(PReg),
    /// The best that a register which calls clobber could be: one that nothing else wants.
    CallerSaved,
    /// No register in particular, so that nothing interferes.
    Any,
}

/// What is known of one home, by the ranks of the blocks.
struct Entries {
    /// Absent where the block has to be looked at again.
    crossings: Vec<Option<Crossing>>,
    spans: Vec<(Point, Point)>,
    /// For each unit of the register, how many of the matrix's changes have been heeded.
    heeded: SmallVec<[usize; 4]>,
}

pub struct Cache {
    entries: FxHashMap<Home, Entries>,
    /// For each block, the point of the last place for a copy that must reach all its successors.
    last_places: Vec<Point>,
}

/// The cache's entries for one home.
pub struct Cursor<'a> {
    /// Absent for [`Home::Any`].
    reg: Option<PReg>,
    entries: &'a mut Entries,
    last_places: &'a [Point],
}

impl Entries {
    fn forget_changed(&mut self, editor: &Editor, reg: PReg) {
        for (&unit, heeded) in editor.function().machine.units(reg).iter().zip(&mut self.heeded) {
            let changes = editor.matrix().changes(unit);
            let mut budget = self.crossings.len();
            for &(start, end) in &changes[*heeded..] {
                let ranks = editor.numbering().ranks_during(start, end);
                if ranks.len() >= budget {
                    self.crossings.fill(None);
                    break;
                }
                budget -= ranks.len();
                self.crossings[ranks].fill(None);
            }
            *heeded = changes.len();
        }
    }
}

impl Cache {
    pub fn new(editor: &Editor) -> Self {
        let function = editor.function();
        let mut last_places = vec![Point::default(); function.block_count()];
        for block in function.blocks() {
            let early = function.early_exit(block).map(|exit| function.before(exit));
            let place = early.unwrap_or_else(|| function.before_terminators(block));
            last_places[block.as_u32() as usize] = editor.numbering().at(function, place);
        }
        Cache { entries: FxHashMap::default(), last_places }
    }

    pub fn cursor(&mut self, editor: &Editor, home: Home) -> Cursor<'_> {
        let reg = match home {
            Home::Register(reg) => Some(reg),
            // No mask preserves the absent register, and nothing holds it.
            Home::CallerSaved => Some(PReg::NONE),
            Home::Any => None,
        };
        let units = editor.function().machine.units(reg.unwrap_or(PReg::NONE));
        let entries = self.entries.entry(home).or_insert_with(|| Entries {
            crossings: vec![None; editor.numbering().rank_count()],
            spans: vec![Default::default(); editor.numbering().rank_count()],
            heeded: units.iter().map(|&unit| editor.matrix().changes(unit).len()).collect(),
        });
        if let Home::Register(reg) = home {
            entries.forget_changed(editor, reg);
        }
        Cursor { reg, entries, last_places: &self.last_places }
    }
}

impl Cursor<'_> {
    pub fn last_place(&self, block: Block) -> Point {
        self.last_places[block.as_u32() as usize]
    }

    #[inline(always)]
    pub fn crossing(&mut self, editor: &Editor, block: Block) -> Crossing {
        match self.entries.crossings[editor.numbering().rank(block)] {
            Some(known) => known,
            None => self.refresh(editor, block),
        }
    }

    #[inline]
    pub fn taken(&mut self, editor: &Editor, block: Block) -> Taken {
        (self.crossing(editor, block) != Crossing::Free).then(|| self.entries.spans[editor.numbering().rank(block)])
    }

    #[inline(never)]
    fn refresh(&mut self, editor: &Editor, block: Block) -> Crossing {
        let Some(reg) = self.reg else { return Crossing::Free };
        let matrix = editor.matrix();
        let span = editor.numbering().span(block);
        let mut from = Point::MAX;
        let mut until = Point::default();
        let mut add = |start: Point, end: Point| {
            from = from.min(start);
            until = until.max(end);
        };
        for &unit in editor.function().machine.units(reg) {
            for holders in [matrix.held(unit), matrix.fixed(unit)] {
                if let Some((start, end)) = holders.extent(&span) {
                    add(start, end);
                }
            }
        }
        for calls in matrix.clobbers(reg, span.clone()) {
            if let (Some(&first), Some(last)) = (calls.first(), calls.last()) {
                add(first, last.dead());
            }
        }
        let forced = [from <= span.start, until > self.last_place(block)];
        let crossing = if from == Point::MAX { Crossing::Free } else { Crossing::Taken(forced) };
        let rank = editor.numbering().rank(block);
        self.entries.crossings[rank] = Some(crossing);
        self.entries.spans[rank] = (from, until);
        crossing
    }
}

//! A cache of where, in each block, a register is first and last taken.

use super::placement::Crossing;
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::Block;
use crate::pass::greedy::state::State;
use rustc_hash::FxHashMap;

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

#[derive(Clone, Copy)]
struct Entry {
    /// The version of the register that the entry describes.
    version: u32,
    crossing: Crossing,
    span: (Point, Point),
}

pub struct Cache {
    entries: FxHashMap<Home, Vec<Entry>>,
    /// For each block, the point of the last place for a copy that must reach all its successors.
    last_places: Vec<Point>,
}

/// The cache's entries for one home.
pub struct Cursor<'a> {
    home: Home,
    version: u32,
    entries: &'a mut [Entry],
    last_places: &'a [Point],
}

impl Cache {
    pub fn new(state: &State) -> Self {
        let function = &*state.function;
        let mut last_places = vec![Point::default(); function.block_count()];
        for block in function.blocks() {
            let early = function.early_exit(block).map(|exit| function.before(exit));
            let place = early.unwrap_or_else(|| function.before_terminators(block));
            last_places[block.as_u32() as usize] = state.numbering.at(function, place);
        }
        Cache { entries: FxHashMap::default(), last_places }
    }

    pub fn cursor(&mut self, state: &State, home: Home) -> Cursor<'_> {
        let stale = Entry { version: 0, crossing: Crossing::Free, span: Default::default() };
        let entries = self.entries.entry(home).or_insert_with(|| vec![stale; self.last_places.len()]);
        let version = match home {
            Home::Register(reg) => state.matrix.version(reg),
            Home::CallerSaved => 1,
            Home::Any => 0,
        };
        Cursor { home, version, entries, last_places: &self.last_places }
    }
}

impl Cursor<'_> {
    pub fn last_place(&self, block: Block) -> Point {
        self.last_places[block.as_u32() as usize]
    }

    #[inline(always)]
    fn entry(&mut self, state: &State, block: Block) -> &Entry {
        if self.entries[block.as_u32() as usize].version != self.version {
            self.refresh(state, block);
        }
        &self.entries[block.as_u32() as usize]
    }

    #[inline]
    pub fn crossing(&mut self, state: &State, block: Block) -> Crossing {
        self.entry(state, block).crossing
    }

    #[inline]
    pub fn taken(&mut self, state: &State, block: Block) -> Taken {
        let entry = self.entry(state, block);
        (entry.crossing != Crossing::Free).then_some(entry.span)
    }

    #[inline(never)]
    fn refresh(&mut self, state: &State, block: Block) {
        let (matrix, span) = (&state.matrix, state.numbering.span(block));
        let (mut from, mut until) = (Point::MAX, Point::default());
        let mut add = |start: Point, end: Point| (from, until) = (from.min(start), until.max(end));
        let reg = if let Home::Register(reg) = self.home { reg } else { PReg::NONE };
        for unit in state.function.machine.units(reg) {
            for timeline in [&matrix.assigned[unit.index()], &matrix.fixed[unit.index()]] {
                timeline.extent(&span).into_iter().for_each(|(start, end)| add(start, end));
            }
        }
        // No mask preserves the absent register.
        for calls in matrix.clobbers(reg, span.clone()) {
            calls.first().zip(calls.last()).into_iter().for_each(|(&first, last)| add(first, last.dead()));
        }
        let forced = [from <= span.start, until > self.last_place(block)];
        let crossing = if from == Point::MAX { Crossing::Free } else { Crossing::Taken(forced) };
        self.entries[block.as_u32() as usize] = Entry { version: self.version, crossing, span: (from, until) };
    }
}

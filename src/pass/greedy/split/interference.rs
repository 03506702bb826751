//! A cache of where, in each block, a register is first and last taken.

use super::placement::Crossing;
use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::Block;
use crate::regalloc::Editor;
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
        let stale = Entry { version: 0, crossing: Crossing::Free, span: Default::default() };
        let entries = self.entries.entry(home).or_insert_with(|| vec![stale; self.last_places.len()]);
        let version = match home {
            Home::Register(reg) => editor.matrix().version(reg),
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
    fn entry(&mut self, editor: &Editor, block: Block) -> &Entry {
        if self.entries[block.as_u32() as usize].version != self.version {
            self.refresh(editor, block);
        }
        &self.entries[block.as_u32() as usize]
    }

    #[inline]
    pub fn crossing(&mut self, editor: &Editor, block: Block) -> Crossing {
        self.entry(editor, block).crossing
    }

    #[inline]
    pub fn taken(&mut self, editor: &Editor, block: Block) -> Taken {
        let entry = self.entry(editor, block);
        (entry.crossing != Crossing::Free).then_some(entry.span)
    }

    #[inline(never)]
    fn refresh(&mut self, editor: &Editor, block: Block) {
        let matrix = editor.matrix();
        let span = editor.numbering().span(block);
        let mut from = Point::MAX;
        let mut until = Point::default();
        let mut add = |start: Point, end: Point| {
            from = from.min(start);
            until = until.max(end);
        };
        let reg = if let Home::Register(reg) = self.home { reg } else { PReg::NONE };
        for &unit in editor.function().machine.units(reg) {
            for holders in [matrix.held(unit), matrix.fixed(unit)] {
                if let Some((start, end)) = holders.extent(&span) {
                    add(start, end);
                }
            }
        }
        // No mask preserves the absent register.
        for calls in matrix.clobbers(reg, span.clone()) {
            if let (Some(&first), Some(last)) = (calls.first(), calls.last()) {
                add(first, last.dead());
            }
        }
        let forced = [from <= span.start, until > self.last_place(block)];
        let crossing = if from == Point::MAX { Crossing::Free } else { Crossing::Taken(forced) };
        self.entries[block.as_u32() as usize] = Entry { version: self.version, crossing, span: (from, until) };
    }
}

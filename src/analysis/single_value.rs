//! The live range of a register with one definition, as most long ranges are.
//!
//! No values meet, so a bit for each block is all that has to be found, and a run of blocks is read off as one segment.

use super::predecessors::{Predecessors, Rank};
use super::{Numbering, Point, Segment};
use fixedbitset::FixedBitSet;
use std::ops::Range;

/// A block that names the register.
#[derive(Clone, Copy)]
pub struct Mention {
    pub block: Rank,
    /// The register is live in the block at least up to here.
    pub end: Point,
}

/// Scratch space. The sets are empty between two ranges.
#[derive(Default)]
pub struct SingleValue {
    live_in: Vec<bool>,
    live_out: FixedBitSet,
    /// The blocks that the value is live into.
    found: Vec<Rank>,
}

fn add(segments: &mut Vec<Segment>, start: Point, end: Point) {
    match segments.last_mut() {
        Some(last) if last.end == start => last.end = end,
        _ => segments.push(Segment { start, end, value: 0 }),
    }
}

/// The first of `blocks` whose bit is `wanted`, or their end.
fn first_with(set: &FixedBitSet, blocks: Range<usize>, wanted: bool) -> usize {
    const BITS: usize = fixedbitset::Block::BITS as usize;
    let mut position = blocks.start;
    while position < blocks.end {
        let word = set.as_slice()[position / BITS];
        let rest = if wanted { word } else { !word } >> (position % BITS);
        if rest != 0 {
            return blocks.end.min(position + rest.trailing_zeros() as usize);
        }
        position = (position + 1).next_multiple_of(BITS);
    }
    blocks.end
}

impl SingleValue {
    pub fn new(block_count: usize) -> Self {
        SingleValue {
            live_in: vec![false; block_count],
            live_out: FixedBitSet::with_capacity(block_count),
            found: Vec::new(),
        }
    }

    /// Fills `segments` for a value that is defined at `start` in the block `home`, where nothing reads it earlier.
    /// `mentions` are in layout order. Returns how many blocks that took, or `None` if some path has no definition.
    pub fn find(
        &mut self,
        (predecessors, numbering): (&Predecessors, &Numbering),
        (home, start): (Rank, Point),
        mentions: &[Mention],
        segments: &mut Vec<Segment>,
    ) -> Option<usize> {
        let (extent, is_defined) = self.propagate(predecessors, home, mentions);
        if is_defined {
            let mut done = extent.start;
            for &Mention { block, end } in mentions {
                let rank = block as usize;
                if block == home || !self.live_out[rank] {
                    self.add_runs(numbering, done..rank, segments);
                    let start = if block == home { start } else { numbering.start_of_rank(rank) };
                    add(segments, start, if self.live_out[rank] { numbering.start_of_rank(rank + 1) } else { end });
                    done = rank + 1;
                }
            }
            self.add_runs(numbering, done..extent.end, segments);
        }
        self.live_out.remove_range(extent);
        self.live_in[home as usize] = false;
        for &block in &self.found {
            self.live_in[block as usize] = false;
        }
        is_defined.then_some(self.found.len())
    }

    /// Returns the stretch of the layout that it has been in, and whether every path back has ended at `home`.
    fn propagate(&mut self, predecessors: &Predecessors, home: Rank, mentions: &[Mention]) -> (Range<usize>, bool) {
        self.found.clear();
        for mention in mentions {
            self.live_in[mention.block as usize] = true;
            if mention.block != home {
                self.found.push(mention.block);
            }
        }
        let mut lowest = home;
        let mut highest = home;
        let mut is_defined = true;
        let mut done = 0;
        while let Some(&block) = self.found.get(done) {
            let sources = predecessors.of(block);
            is_defined &= !predecessors.starts_undefined(block);
            lowest = lowest.min(block);
            highest = highest.max(block);
            for &source in sources {
                self.live_out.insert(source as usize);
                if !std::mem::replace(&mut self.live_in[source as usize], true) {
                    self.found.push(source);
                }
            }
            done += 1;
        }
        (lowest as usize..highest as usize + 1, is_defined)
    }

    /// Adds those of `blocks` that the value is live throughout.
    fn add_runs(&self, numbering: &Numbering, mut blocks: Range<usize>, segments: &mut Vec<Segment>) {
        loop {
            let first = first_with(&self.live_out, blocks.clone(), true);
            if first == blocks.end {
                return;
            }
            blocks.start = first_with(&self.live_out, first..blocks.end, false);
            add(segments, numbering.start_of_rank(first), numbering.start_of_rank(blocks.start));
        }
    }
}

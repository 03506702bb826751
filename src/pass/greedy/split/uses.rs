//! A range seen block by block: where it is used, and where it only passes through.

use crate::analysis::{Point, Segment, gallop};
use crate::machine::Opcode;
use crate::mir::{Block, Inst, VReg};
use crate::regalloc::Editor;
use std::cell::OnceCell;

/// A block with uses. One in which the range dies and is defined again counts twice.
#[derive(Clone, Copy)]
pub struct UseBlock {
    pub block: Block,
    pub first: Inst,
    pub last: Inst,
    pub is_live_in: bool,
    pub is_live_out: bool,
    pub has_def: bool,
    /// Where the first and the last use read and write their registers.
    pub points: [Point; 2],
    /// The last use leaves no value worth keeping.
    pub ends_undefined: bool,
    pub frequency: f64,
}

impl UseBlock {
    /// The block takes one value in, and hands another on.
    pub fn is_updated(&self) -> bool {
        self.is_live_in && self.is_live_out && self.has_def
    }

    /// `segments` are those of the range that have not ended before `inst`. Passes those that end at it.
    #[inline]
    fn of_one(editor: &Editor, inst: Inst, has_def: bool, segments: &mut &[Segment]) -> Self {
        let mut is_live_at = |point: Point| {
            *segments = &segments[gallop(segments, |segment| segment.end <= point)..];
            segments.first().is_some_and(|segment| segment.start <= point)
        };
        let instr = editor.function().instr(inst);
        let block = editor.function().block_of(inst);
        let point = editor.numbering().of(inst);
        UseBlock {
            block,
            first: inst,
            last: inst,
            is_live_in: is_live_at(point),
            is_live_out: is_live_at(point.dead()),
            has_def,
            points: [point.register(); 2],
            ends_undefined: instr.opcode == Opcode::IMPLICIT_DEF,
            frequency: editor.flow().frequency[block],
        }
    }

    fn extend_to(&mut self, later: UseBlock) {
        self.last = later.last;
        self.points[1] = later.points[1];
        self.is_live_out = later.is_live_out;
        self.ends_undefined = later.ends_undefined;
        self.has_def |= later.has_def;
    }
}

pub struct Uses {
    pub reg: VReg,
    pub blocks: Vec<UseBlock>,
    /// Found only when asked for: most attempts at a split fail on the use blocks alone.
    through: OnceCell<Vec<Block>>,
}

impl Uses {
    pub fn new(editor: &Editor, reg: VReg) -> Self {
        let mut blocks: Vec<UseBlock> = Vec::with_capacity(editor.insts_of(reg).len());
        let mut segments = &editor.range(reg).segments[..];
        for &inst in editor.insts_of(reg) {
            let [reads, writes] = editor.function().instr(inst).accesses(reg);
            if !reads && !writes {
                continue;
            }
            let used = UseBlock::of_one(editor, inst, writes, &mut segments);
            match blocks.last_mut() {
                Some(open) if open.block == used.block && (used.is_live_in || !open.is_live_in) => open.extend_to(used),
                _ => blocks.push(used),
            }
        }
        Uses { reg, blocks, through: OnceCell::new() }
    }

    /// The blocks that the range passes through without a use.
    pub fn through(&self, editor: &Editor) -> &[Block] {
        self.through.get_or_init(|| self.blocks_passed(editor))
    }

    fn blocks_passed(&self, editor: &Editor) -> Vec<Block> {
        let function = editor.function();
        let numbering = editor.numbering();
        let mut through = Vec::with_capacity(function.block_count().min(editor.liveness(self.reg).size as usize));
        let mut used_ranks = self.blocks.iter().map(|each| numbering.rank(each.block)).peekable();
        for segment in &editor.range(self.reg).segments {
            let mut rank = numbering.rank(numbering.block_at(segment.start));
            while rank < numbering.rank_count() && numbering.start_of_rank(rank + 1) <= segment.end {
                while used_ranks.next_if(|&used| used < rank).is_some() {}
                if used_ranks.peek() != Some(&rank) {
                    through.push(numbering.block_of_rank(rank));
                }
                rank += 1;
            }
        }
        through
    }

    pub fn live_block_count(&self, editor: &Editor) -> usize {
        self.through(editor).len() + self.blocks.chunk_by(|a, b| a.block == b.block).count()
    }
}

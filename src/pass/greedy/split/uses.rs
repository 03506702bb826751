//! A range seen block by block: where it is used, and where it only passes through.

use crate::analysis::Point;
use crate::machine::Opcode;
use crate::mir::{Block, Inst, VReg};
use crate::pass::greedy::state::State;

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

pub struct Uses {
    pub reg: VReg,
    pub blocks: Vec<UseBlock>,
    pub through: Vec<Block>,
}

impl Uses {
    pub fn new(state: &State, reg: VReg) -> Self {
        let mut uses = Self::without_through(state, reg);
        uses.through = uses.blocks_passed(state);
        uses
    }

    /// Leaves `through` empty, and so costs only as much as there are uses.
    pub fn without_through(state: &State, reg: VReg) -> Self {
        let (function, numbering, whole) = (&*state.function, &state.numbering, &state.ranges[reg].interval.whole);
        let mut blocks: Vec<UseBlock> = Vec::with_capacity(state.occurrences[reg].len());
        for &inst in state.occurrences[reg]
            .iter()
            .filter(|&&inst| function.instr(inst).reads(reg) || function.instr(inst).writes(reg))
        {
            let (block, has_def, point) =
                (function.block_of(inst), function.instr(inst).writes(reg), numbering.of(inst));
            let (is_live_in, is_live_out) = (whole.is_live_at(point), whole.is_live_at(point.dead()));
            let mut used = UseBlock {
                block,
                first: inst,
                last: inst,
                is_live_in,
                is_live_out,
                has_def,
                points: [point.register(); 2],
                ends_undefined: function.instr(inst).opcode == Opcode::IMPLICIT_DEF,
                frequency: state.flow.frequency[block],
            };
            if let Some(open) = blocks.pop_if(|open| open.block == block && (is_live_in || !open.is_live_in)) {
                (used.first, used.points[0], used.is_live_in) = (open.first, open.points[0], open.is_live_in);
                used.has_def |= open.has_def;
            }
            blocks.push(used);
        }
        Uses { reg, blocks, through: Vec::new() }
    }

    fn blocks_passed(&self, state: &State) -> Vec<Block> {
        let (function, numbering, whole) = (&*state.function, &state.numbering, &state.ranges[self.reg].interval.whole);
        let mut through = Vec::with_capacity(function.block_count().min(whole.size() as usize));
        let mut used = self.blocks.iter().map(|each| numbering.span(each.block).start).peekable();
        for segment in &whole.segments {
            let covered =
                std::iter::successors(Some(numbering.block_at(segment.start)), |&block| function.next_block(block));
            for (block, span) in
                covered.map(|block| (block, numbering.span(block))).take_while(|(_, span)| span.end <= segment.end)
            {
                while used.next_if(|&start: &Point| start < span.start).is_some() {}
                if used.peek() != Some(&span.start) {
                    through.push(block);
                }
            }
        }
        through
    }

    pub fn live_block_count(&self) -> usize {
        self.through.len() + self.blocks.chunk_by(|a, b| a.block == b.block).count()
    }
}

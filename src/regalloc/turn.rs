//! One round of allocation on a target that runs waves, and the limits that the execution mask puts on copies.
//!
//! A copy of a vector register moves only the threads that are on. So it must follow the instruction that switches the
//! threads of another path back on at a join; and a register that is live across any other change of the mask is not
//! split at all, but stored after each definition and reloaded before each use.

use crate::analysis::{Interval, LiveRange, Numbering, Origin};
use crate::machine::Property;
use crate::mir::{Block, Function, Inst, VReg};
use crate::target::{MaskChange, Round, Waves};
use cranelift_entity::SecondaryMap;

pub struct Turn<'c> {
    pub waves: &'c dyn Waves,
    pub round: Round,
    /// For each block, the instruction that copies must follow.
    joins: SecondaryMap<Block, Option<Inst>>,
    /// The other changes of the mask, in layout order.
    mask_changes: Vec<Inst>,
}

impl<'c> Turn<'c> {
    /// Absent if the round has no register to allocate.
    pub fn new(function: &Function, waves: &'c dyn Waves, round: Round) -> Option<Self> {
        let mut turn = Turn { waves, round, joins: SecondaryMap::new(), mask_changes: Vec::new() };
        if !function.unordered_insts().any(|inst| turn.is_named_by(function, inst)) {
            return None;
        }
        if round == Round::Vector {
            for block in function.blocks() {
                turn.find_mask_changes(function, block);
            }
        }
        Some(turn)
    }

    pub fn allocates(&self, function: &Function, reg: VReg) -> bool {
        self.waves.round_of(function, reg) == self.round
    }

    fn is_named_by(&self, function: &Function, inst: Inst) -> bool {
        function.instr(inst).regs().filter_map(|operand| operand.reg.virt()).any(|reg| self.allocates(function, reg))
    }

    fn find_mask_changes(&mut self, function: &Function, block: Block) {
        let mut is_leading = true;
        for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
            is_leading = is_leading && !self.is_named_by(function, inst);
            match self.waves.mask_change(function.instr(inst)) {
                Some(MaskChange::Join) if is_leading && !function.is(inst, Property::Terminator) => {
                    self.joins[block] = Some(inst);
                }
                Some(_) => self.mask_changes.push(inst),
                None => {}
            }
        }
    }

    pub fn join_in(&self, block: Block) -> Option<Inst> {
        self.joins[block]
    }

    pub fn crosses_mask_change(&self, numbering: &Numbering, range: &LiveRange) -> bool {
        range.segments.iter().any(|segment| {
            let next = self.mask_changes.partition_point(|&inst| numbering.of(inst) < segment.start);
            self.mask_changes.get(next).is_some_and(|&inst| numbering.of(inst).dead() < segment.end)
        })
    }

    /// Whether `insts` name parts of `reg`, and only such as can be stored alone.
    pub fn is_divisible(&self, function: &Function, reg: VReg, insts: &[Inst]) -> bool {
        let operands = insts.iter().flat_map(|&inst| function.instr(inst).regs());
        let mut parts = operands.filter(|operand| operand.reg == reg && !operand.sub.is_whole()).peekable();
        parts.peek().is_some() && parts.all(|operand| self.waves.part_class(function.class(reg), operand.sub).is_some())
    }
}

/// The lanes that a partial definition leaves undefined need no register unless something reads them.
pub fn drop_unread_lanes(interval: &mut Interval) {
    for (_, range) in &mut interval.parts {
        let values = &range.values;
        range.segments.retain(|segment| {
            segment.end != segment.start.dead() || values[segment.value as usize].origin != Origin::Undefined
        });
    }
}

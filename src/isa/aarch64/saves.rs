//! The stores and loads of callee-saved registers. Saves go in pairs, and the lowest moves SP by pre- and post-indexing
//! where it can. In a small frame that pair goes below the locals, so that it allocates them too.

use super::AArch64;
use super::names::*;
use crate::isa::common::def;
use crate::machine::{Opcode, PReg};
use crate::mir::{Function, Instr, MemFlags, Slot};
use crate::target::{Emitter, FramePlan, UnwindFormat};

/// What an unscaled offset reaches.
pub const SHORT_REACH: u64 = 255;
/// What the offset of a pair of words reaches.
const PAIR_REACH: u64 = 504;

/// For words, doubles and quads, alone and in pairs: store, load, and both with write-back.
const TRANSFERS: [[[Opcode; 4]; 2]; 3] = [
    [[STRXui, LDRXui, STRXpre, LDRXpost], [STPXi, LDPXi, STPXpre, LDPXpost]],
    [[STRDui, LDRDui, STRDpre, LDRDpost], [STPDi, LDPDi, STPDpre, LDPDpost]],
    [[STRQui, LDRQui, STRQpre, LDRQpost], [STPQi, LDPQi, STPQpre, LDPQpost]],
];

/// The bank of 128-bit registers, as an index into `TRANSFERS`.
pub const QUADS: usize = 2;

/// One or two neighbouring saves, the lower first.
pub type Group = Vec<(PReg, Slot)>;

/// How the prologue gets from the caller's SP to the saves.
pub struct Descent {
    /// From the lowest up.
    pub groups: Vec<Group>,
    /// How far SP falls before the saves: by all of a small frame, else by the save area. `allocate_rest` does the rest.
    pub first_drop: u64,
    /// The lowest save makes that drop itself.
    pub writes_back: bool,
}

impl AArch64 {
    pub(super) fn is_darwin(&self) -> bool {
        self.platform.unwind_format == UnwindFormat::Compact
    }

    /// The register that compact unwind saves together with `reg`: x19 with x20, FP with LR, d8 with d9, and so on.
    pub(super) fn partner(&self, reg: PReg) -> Option<PReg> {
        let code = self.machine.encoding(reg);
        let (class, other) = match self.bank(reg)? {
            0 if code >= 19 => (GPR64, ((code - 19) ^ 1) + 19),
            1 => (FPR64, code ^ 1),
            _ => return None,
        };
        self.machine.members(class).iter().copied().find(|&member| self.machine.encoding(member) == other)
    }

    pub(super) fn bank(&self, reg: PReg) -> Option<usize> {
        [GPR64, FPR64, FPR128].into_iter().position(|class| self.machine.contains(class, reg))
    }

    pub(super) fn descent(&self, function: &Function, plan: &FramePlan) -> Descent {
        let mut groups: Vec<Group> = Vec::new();
        // The saves of `preserve_all` take more room than a pair's offset spans.
        let is_in_reach = |slot: Slot| function[slot].offset + plan.area.depth as i64 <= PAIR_REACH as i64;
        let may_pair =
            |(lower, slot): (PReg, Slot), reg| self.bank(lower) == self.bank(reg) && reg != FP && is_in_reach(slot);
        for &(reg, slot) in plan.area.saves.iter().rev() {
            match groups.last_mut() {
                Some(open) if open.len() == 1 && may_pair(open[0], reg) => open.push((reg, slot)),
                _ => groups.push(vec![(reg, slot)]),
            }
        }
        let limit = plan.first_drop_limit();
        let is_one_step =
            groups.is_empty() || limit <= PAIR_REACH && limit > plan.area.depth && !plan.shape.loses_stack_pointer();
        let reach = if groups.first().is_some_and(|lowest| lowest.len() == 2) { PAIR_REACH } else { SHORT_REACH };
        let first_drop = if is_one_step { limit } else { plan.area.depth };
        Descent { groups, first_drop, writes_back: !is_one_step && first_drop <= reach }
    }

    /// The lowest saves, if they can go to the bottom of the frame and make its one step.
    pub(super) fn pair_to_lower(&self, function: &Function, plan: &FramePlan) -> Option<Group> {
        let Descent { groups, first_drop: step, .. } = self.descent(function, plan);
        let frame = &function.frame;
        // For debug information, llc takes FP to be as far below the top as the saves extend.
        let keeps_extent = groups.len() > 1 || !plan.shape.has_frame_pointer;
        let is_possible = step > plan.area.depth
            && frame.max_call_frame_size == Some(0)
            && frame.stack_protector.is_none()
            && plan.scalable.size == 0
            && !self.is_darwin()
            && keeps_extent;
        let lowest = groups.into_iter().next()?;
        let is_pair = lowest.len() == 2 && self.bank(lowest[0].0) != Some(QUADS);
        (is_possible && is_pair).then_some(lowest)
    }

    /// Stores or loads one group; with `write_back`, SP moves by `step` as well.
    pub(super) fn transfer(&self, emitter: &mut Emitter, group: &Group, flags: MemFlags, step: u64, write_back: bool) {
        let is_load = flags == MemFlags::LOAD;
        let (first_reg, first_slot) = group[0];
        let lowest = &emitter.function[first_slot];
        let forms = TRANSFERS[self.bank(first_reg).unwrap_or(0)][group.len() - 1];
        let opcode = forms[usize::from(is_load) + 2 * usize::from(write_back)];
        let bytes = match (write_back, is_load) {
            (true, true) => step as i64,
            (true, false) => -(step as i64),
            (false, _) => lowest.offset + step as i64,
        };
        let immediate = if write_back && group.len() == 1 { bytes } else { bytes / lowest.size as i64 };
        let values = group.iter().map(|&(reg, _)| if is_load { def(reg) } else { emitter.saved_value(reg) });
        let operands = write_back.then(|| def(SP)).into_iter().chain(values).chain([SP.into(), immediate.into()]);
        let memory = group.iter().map(|&(_, slot)| emitter.access(slot, flags)).collect();
        let instr = Instr { memory, ..Instr::new(self.machine, opcode, operands) };
        emitter.push_step(instr, SP.into(), if write_back { bytes } else { 0 });
    }
}

//! The edits of sinking. Each keeps the def-use lists and the debug values true, and notes the kill flags in doubt.

use super::{COALESCED, Sinker};
use crate::context::decisions::Verdict;
use crate::machine::Opcode;
use crate::mir::debug_values::{self, Standing};
use crate::mir::{Block, Inst, Place, RegFlags, VReg};
use smallvec::SmallVec;

/// When a copy sinks past a debug value of its result, that goes on to name the copy's source. After this many such
/// moves it is given up, or a chain of copies would take quadratic time. Our own bound.
const MOST_DEBUG_FORWARDINGS: u8 = 16;

impl Sinker<'_, '_> {
    pub(super) fn move_into(&mut self, inst: Inst, to: Block) {
        let from = self.function.block_of(inst);
        let place = self.top_of(to);
        self.wake(to);
        let results = self.results_of(inst);
        let passed = self.debug_users_outside(&results, to);
        let (followers, elsewhere): (Vec<Inst>, Vec<Inst>) =
            passed.iter().partition(|&&debug| self.function.block_of(debug) == from);
        let first_new = self.function.inst_count() as u32;
        let standing = self.standing.get_or_insert_with(|| Standing::among(self.function, self.function.insts(from)));
        debug_values::move_with_standing(self.function, inst, place, &followers, standing);
        for debug in elsewhere {
            debug_values::leave_behind(self.function, debug, inst);
        }
        for &debug in &passed {
            self.count_forwarding(debug);
        }
        let new = (first_new..self.function.inst_count() as u32).map(Inst::from_u32);
        for debug in passed.into_iter().chain(new) {
            for reg in self.function.instr(debug).regs().filter_map(|operand| operand.reg.virt()) {
                self.debug_users.entry(reg).or_default().push(debug);
            }
        }
        for reg in results {
            if let Some(users) = self.debug_users.get_mut(&reg) {
                users.retain(|&debug| self.function.instr(debug).mentions(reg));
            }
        }
        self.distrust_kills(inst);
        self.wake_around(inst);
    }

    fn results_of(&self, inst: Inst) -> SmallVec<[VReg; 2]> {
        self.function.instr(inst).defs().filter_map(|def| def.reg.virt()).collect()
    }

    /// The debug values of `regs` that `block` does not dominate.
    fn debug_users_outside(&self, regs: &[VReg], block: Block) -> Vec<Inst> {
        let mut users: Vec<Inst> = regs.iter().filter_map(|reg| self.debug_users.get(reg)).flatten().copied().collect();
        users.retain(|&debug| {
            !self.function.is_removed(debug) && !self.flow.dominators.dominates(block, self.function.block_of(debug))
        });
        users.dedup();
        users
    }

    fn count_forwarding(&mut self, debug: Inst) {
        self.forwardings[debug] = self.forwardings[debug].saturating_add(1);
        if self.forwardings[debug] > MOST_DEBUG_FORWARDINGS && !self.function.is_removed(debug) {
            debug_values::abandon(self.function, debug);
        }
    }

    /// The first place in `block` to which code may sink.
    pub(super) fn top_of(&self, block: Block) -> Place {
        match self.cx.backend.waves() {
            Some(waves) => waves.after_prologue(self.function, block),
            None => self.function.after_labels(block),
        }
    }

    /// Removes a copy of a value that has no other use, so that the value's definition can sink.
    pub(super) fn coalesce_copy(&mut self, copy: Inst) -> bool {
        let Some((to, from)) = self.function.instr(copy).as_full_copy() else { return false };
        let (Some(to), Some(from)) = (to.virt(), from.virt()) else { return false };
        let is_computed = |def: Inst| !matches!(self.function.instr(def).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
        if !self.has_one_use(from)
            || self.function.class(to) != self.function.class(from)
            || !self.def_of(from).is_some_and(is_computed)
        {
            return false;
        }
        self.record(copy, Verdict::Vanishes);
        self.remove(copy);
        let users = std::mem::take(&mut self.def_use[to]);
        let debug_users = self.debug_users.remove(&to).unwrap_or_default();
        for &user in users.iter().chain(&debug_users) {
            self.phi_inputs.rename(self.function, user, to, from);
        }
        for &user in &users {
            self.wake(self.function.block_of(user));
        }
        self.def_use[from].extend(users);
        if !debug_users.is_empty() {
            self.debug_users.entry(from).or_default().extend(debug_users);
        }
        self.stale_kills.insert(from);
        self.cx.count(COALESCED);
        true
    }

    /// Has the next sweep look at `block` again.
    pub(super) fn wake(&mut self, block: Block) {
        self.at_rest.remove(block);
    }

    /// Wakes the blocks that care where `inst` is: those that define its sources, and that of a source's only other user.
    fn wake_around(&mut self, inst: Inst) {
        for reg in self.function.instr(inst).uses().filter_map(|operand| operand.reg.virt()) {
            let others = if self.def_use[reg].len() <= 3 { &self.def_use[reg][..] } else { &[] };
            for other in others.iter().copied().chain(self.def_of(reg)) {
                self.at_rest.remove(self.function.block_of(other));
            }
        }
    }

    fn remove(&mut self, inst: Inst) {
        self.wake_around(inst);
        self.def_use.forget(inst, self.function.instr(inst));
        self.function.remove(inst);
    }

    /// Removes a definition that has no users left.
    pub(super) fn remove_unused(&mut self, def: Inst) {
        for reg in self.results_of(def) {
            for debug in self.debug_users.remove(&reg).unwrap_or_default() {
                if !self.function.is_removed(debug) && self.function.instr(debug).mentions(reg) {
                    debug_values::abandon(self.function, debug);
                }
            }
        }
        self.remove(def);
    }

    /// Notes that the last use of each source of `inst` may have changed.
    pub(super) fn distrust_kills(&mut self, inst: Inst) {
        self.stale_kills.extend(self.function.instr(inst).uses().filter_map(|operand| operand.reg.virt()));
    }

    pub(super) fn clear_stale_kills(&mut self) {
        for &reg in &self.stale_kills {
            for &inst in &self.def_use[reg] {
                for index in self.phi_inputs.uses(self.function, inst, reg) {
                    self.function.instr_mut(inst).reg_at_mut(index).flags -= RegFlags::KILL;
                }
            }
        }
    }
}

//! What forbids a move, whether or not it would pay.

use super::Sinker;
use super::destination::Obstacle;
use crate::analysis::live_in_units;
use crate::machine::{PReg, Property};
use crate::mir::{Block, Inst, Operand, RegOperand};

impl Sinker<'_, '_> {
    /// Whether `inst` may leave its block.
    pub(super) fn check_departure(&self, inst: Inst, precedes_store: bool) -> Result<(), Obstacle> {
        if self.is_tied_to_place(inst) {
            return Err("it has effects, or is tied to its place");
        }
        if precedes_store && self.reads_changing_memory(inst) {
            return Err("a later store, call or barrier in its block may change what it loads");
        }
        Ok(())
    }

    /// Whether `inst` can never leave its block: it is tied to its place, sets a physical register, or feeds an
    /// instruction of the block that is known to stay. That is most code, which later sweeps then pass over.
    pub(super) fn stays_for_good(&self, inst: Inst) -> bool {
        let function = &*self.function;
        let Some(result) = function.instr(inst).operands.first().and_then(Operand::reg).filter(|first| first.is_def())
        else {
            return self.is_tied_to_place(inst);
        };
        let Some(reg) = result.reg.virt() else { return self.pins(inst, *result) };
        let holds_it = |&user: &Inst| {
            self.fixed.contains(user)
                && function.block_of(user) == function.block_of(inst)
                && !function.instr(user).is_phi()
        };
        self.def_use[reg].iter().any(holds_it) || self.is_tied_to_place(inst)
    }

    /// Whether `inst` may stand at the top of `to`.
    pub(super) fn check_arrival(&self, inst: Inst, to: Block) -> Result<(), Obstacle> {
        if self.function[to].is_entered_abnormally() {
            return Err("the destination is a landing pad or an asm goto target");
        }
        if self.clobbers_live_in(inst, to) {
            return Err("it would clobber a register that is live into the destination");
        }
        if self.serves_null_check(inst) {
            return Err("it may become an implicit null check");
        }
        self.check_execution_mask(inst, to)
    }

    /// On a target that runs threads under a mask, whether `inst` computes the same in `to`.
    pub(super) fn check_execution_mask(&self, inst: Inst, to: Block) -> Result<(), Obstacle> {
        let Some(waves) = self.cx.backend.waves() else { return Ok(()) };
        if waves.outlives_cycle(self.function, (&self.def_use, &self.flow.cycles), inst, to) {
            return Err("it reads a uniform value of a cycle whose exit is divergent");
        }
        if waves.prologue_interferes(self.function, inst, to, |&operand| !self.pins(inst, operand)) {
            return Err("the destination sets its execution mask from it, or overwrites what it reads");
        }
        Ok(())
    }

    /// Whether `inst` may go into `to`, which has several predecessors, without a block on the edge.
    pub(super) fn may_enter_join(&self, inst: Inst, from: Block, to: Block) -> bool {
        let cycles = &self.flow.cycles;
        let enters_cycle = cycles.of(to).is_some_and(|cycle| !cycles.is_reducible(cycle) || cycles.header(cycle) == to);
        !enters_cycle
            && self.flow.dominators.dominates(from, to)
            && !(self.reads_changing_memory(inst) && self.may_be_clobbered_between(inst, from, to))
    }

    /// Whether `operand` keeps `inst` in place: it reads a physical register that changes, or writes a live one.
    pub(super) fn pins(&self, inst: Inst, operand: RegOperand) -> bool {
        let Some(reg) = operand.reg.phys() else { return false };
        if operand.is_def() {
            return !operand.is_dead();
        }
        if self.is_constant(reg) {
            return false;
        }
        self.cx.backend.waves().is_none_or(|waves| !waves.ignores_mask(self.function, &self.def_use, inst, &operand))
    }

    pub(super) fn is_constant(&self, reg: PReg) -> bool {
        self.function.machine.is_constant(reg) || !self.changing.meets(self.function.machine, reg)
    }

    /// Whether `inst` may move past anything, stores included, as far as its opcode and memory go.
    pub(super) fn moves_freely(&self, inst: Inst) -> bool {
        !self.is_tied_to_place(inst) && !self.reads_changing_memory(inst)
    }

    pub(super) fn clobbers_live_in(&self, inst: Inst, block: Block) -> bool {
        let function = &*self.function;
        function.instr(inst).phys_defs().any(|reg| live_in_units(function, block).meets(function.machine, reg))
    }

    fn is_tied_to_place(&self, inst: Inst) -> bool {
        let function = &*self.function;
        function.has_effects(inst) || function.instr(inst).is_phi() || function.is(inst, Property::Convergent)
    }

    fn reads_changing_memory(&self, inst: Inst) -> bool {
        self.function.is(inst, Property::MayLoad) && !self.function.is_invariant_load(inst)
    }

    /// llc later folds a branch marked `!make.implicit` into a load that comes just after it.
    fn serves_null_check(&self, inst: Inst) -> bool {
        let &[pred] = self.function.predecessors(self.function.block_of(inst)) else { return false };
        let name = &self.function[self.function[pred].name];
        self.function.is(inst, Property::MayLoad) && self.cx.ir.is_some_and(|ir| ir.ends_in_null_check(name))
    }
}

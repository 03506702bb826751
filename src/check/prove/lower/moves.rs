//! Lowers the instructions of every target that only move bytes, or only speak of liveness.

use super::lowerer::Lowerer;
use crate::check::prove::steps::{Cause, Source, Work};
use crate::check::prove::storage::{Chunk, Location, UNDEFINED, ZERO, slice};
use crate::machine::{Opcode, Property, SubReg};
use crate::mir::{InstrRef, RegOperand};
use crate::semantics::{Act, Rest};

impl Lowerer<'_, '_, '_> {
    /// Returns whether `instr` is one of those instructions.
    pub fn common(&mut self, instr: InstrRef) -> bool {
        let part = |index: usize| SubReg(instr.imm_at(index).unwrap_or(0) as u16);
        match instr.opcode {
            Opcode::LIFETIME_START | Opcode::LIFETIME_END | Opcode::FAKE_USE | Opcode::BUNDLE => {}
            Opcode::JUMP_TABLE_DEBUG_INFO | Opcode::PSEUDO_PROBE => {}
            Opcode::CFI_INSTRUCTION => {
                if let Some(directive) = instr.as_cfi() {
                    self.finish(Work::Directive(directive));
                }
            }
            Opcode::IMPLICIT_DEF | Opcode::INIT_UNDEF => self.assemble(*instr.reg_at(0), None, &[]),
            Opcode::KILL => self.kill(instr),
            Opcode::COPY => self.assemble(*instr.reg_at(0), None, &[(SubReg::WHOLE, *instr.reg_at(1))]),
            Opcode::SUBREG_TO_REG => self.assemble(*instr.reg_at(0), None, &[(part(3), *instr.reg_at(2))]),
            Opcode::INSERT_SUBREG => {
                self.assemble(*instr.reg_at(0), Some(*instr.reg_at(1)), &[(part(3), *instr.reg_at(2))]);
            }
            Opcode::EXTRACT_SUBREG => {
                let source = self.part_of(*instr.reg_at(1), part(2));
                self.assemble(*instr.reg_at(0), None, &[(SubReg::WHOLE, source)]);
            }
            Opcode::REG_SEQUENCE => {
                let positions = (1..instr.explicit_count()).step_by(2);
                let parts: Vec<_> = positions.map(|index| (part(index + 1), *instr.reg_at(index))).collect();
                self.assemble(*instr.reg_at(0), None, &parts);
            }
            _ => return false,
        }
        true
    }

    fn part_of(&self, operand: RegOperand, sub: SubReg) -> RegOperand {
        let machine = self.function.machine;
        match operand.reg.phys() {
            Some(whole) => RegOperand { reg: machine.sub_register(whole, sub).unwrap_or(whole).into(), ..operand },
            None => operand.part(machine.compose(operand.sub, sub).unwrap_or(sub)),
        }
    }

    /// `result` becomes `base`, or undefined, with each of `parts` copied into it.
    fn assemble(&mut self, result: RegOperand, base: Option<RegOperand>, parts: &[(SubReg, RegOperand)]) {
        let whole = self.destination(result.into());
        if let Some(base) = base {
            let old = self.read_register(base);
            self.copy_register(&whole, &old, false);
        } else if !matches!(parts, [(SubReg::WHOLE, _)]) {
            for &(chunk, _) in &whole {
                self.copy(chunk, &Location::default(), false);
            }
        }
        for &(sub, source) in parts {
            let to = self.storage.of(self.function, self.part_of(result, sub));
            let from = self.read_register(source);
            self.copy_register(&to, &from, base.is_some());
        }
        self.finish(Work::Move);
    }

    /// A copy that may yet become a move, or nothing.
    pub fn copy_register(&mut self, to: &Location, from: &Location, keeps_rest: bool) {
        let mut offset = 0;
        for &(chunk, element) in to {
            let source = slice(from, offset, chunk.len);
            let rest = if keeps_rest { Rest::Kept } else { self.rest(chunk, element) };
            self.copy(chunk, &source, rest != Rest::Kept);
            if let (Rest::Zero(end), &[(source, _)]) = (rest, &source[..])
                && source.len == chunk.len
                && source.start == 0
                && source.variable != UNDEFINED
            {
                let above = Chunk { start: chunk.end(), len: end - chunk.end(), ..chunk };
                self.write(above, Source::ZeroIf(Chunk { variable: source.variable, ..above }), false);
            }
            offset += chunk.len;
        }
    }

    /// `KILL` leaves no code, so it moves nothing. What it defines keeps its bytes only where it also reads them.
    fn kill(&mut self, instr: InstrRef) {
        for &def in instr.defs().filter(|def| !def.is_implicit()) {
            self.forget_unread(instr, def, false);
        }
        self.finish(Work::Move);
    }

    /// Whether an implicit operand only tells liveness about the registers around the explicit ones.
    pub fn is_padding(&self, instr: InstrRef, operand: &RegOperand) -> bool {
        let machine = self.function.machine;
        let desc = machine.desc(instr.opcode);
        let own = if operand.is_def() { desc.implicit_defs() } else { desc.implicit_uses() };
        let is_own = |reg| own.iter().any(|&whole| machine.index_within(whole, reg).is_some());
        if !operand.is_implicit() || operand.reg.phys().is_some_and(is_own) {
            return false;
        }
        let overlaps = |other: &RegOperand| match (operand.reg.phys(), other.reg.phys()) {
            (Some(a), Some(b)) => machine.overlap(a, b),
            _ => operand.reg == other.reg,
        };
        let mut explicit = instr.regs().filter(|other| !other.is_implicit());
        if instr.is_inline_asm() || desc.is(Property::Call) || desc.is(Property::Return) {
            return operand.is_def() && explicit.any(|other| other.is_def() && overlaps(other));
        }
        let is_allocated = |reg| machine.is_allocatable(reg) && !self.setting.system.meets(machine, reg);
        explicit.any(overlaps) || operand.reg.phys().is_none_or(is_allocated) && !desc.is(Property::SideEffects)
    }

    /// Follows the implicit definitions that are padding. Later passes take it that the bytes which only they cover hold
    /// nothing, zeros aside.
    pub fn padding(&mut self, instr: InstrRef) {
        let is_move = matches!(instr.opcode, Opcode::COPY | Opcode::KILL | Opcode::IMPLICIT_DEF);
        if instr.opcode == Opcode::BUNDLE || self.setting.abi.is_none() {
            return;
        }
        for &def in instr.defs().filter(|def| def.is_implicit() && def.reg.phys().is_some()) {
            let is_loaded =
                |act: &Act| matches!(act, Act::Load(to, _) | Act::Move(to, _) if to.phys() == def.reg.phys());
            if is_move || self.is_padding(instr, &def) && !self.meaning.acts.iter().any(is_loaded) {
                self.forget_unread(instr, def, true);
            }
        }
        // A virtual register that nothing else here names is defined anew, and given no value.
        let is_alone = |def: &RegOperand| instr.regs().filter(|other| other.reg == def.reg).count() == 1;
        for &def in instr.defs().filter(|def| def.is_implicit() && def.reg.is_virtual() && is_alone(def)) {
            if is_move || self.is_padding(instr, &def) {
                for (chunk, _) in self.destination(def.into()) {
                    self.copy(chunk, &Location::default(), false);
                }
            }
        }
        self.finish(Work::Move);
    }

    /// Forgets the bytes of `def` above those that `instr` reads or, with `spares_results`, writes explicitly.
    fn forget_unread(&mut self, instr: InstrRef, def: RegOperand, spares_results: bool) {
        let mut spared = Location::new();
        for &other in instr.regs() {
            let is_spared = if other.is_def() { spares_results && !other.is_implicit() } else { other.reads() };
            // The sources of real work say nothing about what its result's register goes on to hold.
            if is_spared && (other.is_def() || other.is_implicit() || instr.opcode == Opcode::KILL) {
                spared.extend(self.storage.of(self.function, other));
            }
        }
        for (chunk, _) in self.storage.of(self.function, def) {
            let ends =
                spared.iter().filter(|(other, _)| other.variable == chunk.variable).map(|(other, _)| other.end());
            match ends.max() {
                _ if chunk.variable == ZERO => {}
                None => self.write(chunk, Source::Undefined(Cause::Undefined), false),
                Some(start) if start < chunk.end() => {
                    let above = Chunk { start, len: chunk.end() - start, ..chunk };
                    self.write(above, Source::ZeroIf(above), false);
                }
                Some(_) => {}
            }
        }
    }
}

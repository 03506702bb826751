//! Lowers the instructions that only move bytes, and says which bytes a definition leaves undefined.

use super::*;

impl Lowerer<'_, '_> {
    /// Lowers the instructions that only move bytes about, and returns whether `instr` is one.
    pub(super) fn moves(&mut self, instr: InstrRef) -> bool {
        let part = |index: usize| SubReg(instr.imm_at(index).unwrap_or(0) as u16);
        let pieces: SmallVec<[(SubReg, RegOperand); 2]> = match instr.opcode {
            Opcode::IMPLICIT_DEF | Opcode::INIT_UNDEF => smallvec![],
            Opcode::KILL if instr.operands.first().and_then(Operand::reg).is_none_or(RegOperand::is_use) => {
                return true;
            }
            Opcode::COPY | Opcode::KILL => instr.uses().take(1).map(|&source| (SubReg::WHOLE, source)).collect(),
            Opcode::SUBREG_TO_REG => smallvec![(part(3), *instr.reg_at(2))],
            Opcode::INSERT_SUBREG => smallvec![(SubReg::WHOLE, *instr.reg_at(1)), (part(3), *instr.reg_at(2))],
            Opcode::EXTRACT_SUBREG => smallvec![(SubReg::WHOLE, self.part_of(*instr.reg_at(1), part(2)))],
            Opcode::REG_SEQUENCE => {
                (1..instr.explicit_count()).step_by(2).map(|index| (part(index + 1), *instr.reg_at(index))).collect()
            }
            Opcode::PHI => {
                let mut inputs: Vec<_> =
                    instr.phi_inputs().map(|(index, pred)| (pred, self.register(*instr.reg_at(index)))).collect();
                inputs.sort_by_key(|&(pred, _)| pred);
                self.push(Work::Phi(inputs));
                let result = self.register(*instr.reg_at(0));
                self.write(&result, |offset| Source::Result(0, offset));
                return true;
            }
            _ => return false,
        };
        self.push(Work::Move);
        self.undefine_rest(instr);
        if pieces.first().is_none_or(|(sub, _)| !sub.is_whole()) {
            let whole = self.register(*instr.reg_at(0));
            self.write(&whole, |_| Source::Undefined);
        }
        for (sub, source) in pieces {
            let to = self.register(self.part_of(*instr.reg_at(0), sub));
            let from = self.register(source);
            self.write_copy(&to, &from);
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

    /// Whether an implicit operand only tells liveness about the register around an explicit one.
    pub(super) fn is_padding(&self, instr: InstrRef, operand: &RegOperand) -> bool {
        let desc = self.function.machine.desc(instr.opcode);
        let own = if operand.is_def() { desc.implicit_defs() } else { desc.implicit_uses() };
        let takes_any = instr.is_inline_asm() || desc.is(Property::Call) || desc.is(Property::Return);
        let machine = self.function.machine;
        let surrounds_result = || {
            instr
                .defs()
                .filter(|def| !def.is_implicit())
                .filter_map(|def| def.reg.phys().zip(operand.reg.phys()))
                .any(|(def, reg)| machine.overlap(def, reg))
        };
        operand.is_implicit()
            && (!takes_any || operand.is_def() && surrounds_result())
            && !own.iter().any(|&reg| operand.reg == reg)
    }

    /// A narrow result, or a partial definition that keeps nothing, leaves the rest of its register undefined.
    pub(super) fn undefine_rest(&mut self, instr: InstrRef) {
        for (index, def) in instr.indexed_regs().filter(|(_, operand)| operand.is_def()) {
            if self.is_passing_stack_use(def) {
                continue;
            }
            let class = self.function.operand_class(instr, index);
            if let Some(bytes) = class.map(|class| self.storage.class_bytes(class)) {
                let unwritten = slice(&self.register(*def), bytes, u16::MAX);
                self.write(&unwritten, |_| Source::Undefined);
            }
            if instr.opcode != Opcode::KILL && !self.is_padding(instr, def) {
                let cleared = self.storage.cleared_by(self.function, *def);
                self.write(cleared.as_slice(), |_| Source::Undefined);
            }
            let is_kept = || instr.uses().any(|used| used.is_implicit() && used.reg == def.reg && used.reads());
            if def.is_undef() && !def.sub.is_whole()
                || self.is_padding(instr, def)
                    && !is_kept()
                    && !instr.defs().any(|other| !other.is_implicit() && other.reg == def.reg)
            {
                let whole = self.register(def.part(SubReg::WHOLE));
                self.write(&whole, |_| Source::Undefined);
            }
        }
    }
}

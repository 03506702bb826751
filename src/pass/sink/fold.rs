//! Sink-and-fold: an instruction vanishes if each of its users can absorb it, either into an
//! addressing mode or, for a copy to a physical register, by computing the value in place.

use super::{FOLDED, Sinker};
use crate::context::decisions::Verdict;
use crate::machine::{Class, Opcode, Property};
use crate::mir::{Inst, Instr, Operand, RegFlags, RegOperand, SymbolKind, VReg};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

struct FoldPlan {
    replacements: Vec<(Inst, Instr)>,
    /// Copies between virtual registers through which the value reached its users.
    copies: Vec<Inst>,
}

impl Sinker<'_, '_> {
    pub(super) fn fold_into_users(&mut self, inst: Inst) -> bool {
        let Some(result) = self.foldable_result(inst) else { return false };
        self.wake(self.function.block_of(inst));
        let Some(plan) = self.plan_folds(inst, result) else { return false };
        self.record(inst, Verdict::Folds(plan.replacements.len()));
        for (user, mut replacement) in plan.replacements {
            self.wake(self.function.block_of(user));
            self.copy_out_parts(user, &mut replacement);
            self.function.constrain_for(replacement.view());
            self.def_use.forget(user, self.function.instr(user));
            let new = self.function.replace(user, replacement);
            self.def_use.record(new, self.function.instr(new));
        }
        self.distrust_kills(inst);
        self.distrust_kills(self.producer(inst));
        for copy in plan.copies {
            self.remove_unused(copy);
        }
        self.remove_unused(inst);
        self.cx.count(FOLDED);
        true
    }

    /// Copies each sub-register that the fold brings into `replacement` to a register of its own, so that the operand
    /// does not constrain the class of the wider register.
    fn copy_out_parts(&mut self, user: Inst, replacement: &mut Instr) {
        for index in 0..replacement.operands.len() {
            let is_new_part = |part: &RegOperand| !part.sub.is_whole() && !self.function.instr(user).mentions(part.reg);
            let Some(part) = replacement.operands[index].reg().copied().filter(is_new_part) else { continue };
            let Some(class) = self.function.operand_class(replacement.view(), index) else { continue };
            let own = self.function.new_vreg(class);
            let copy = Instr::copy(RegOperand::write(own), part).located_as(self.function.instr(user).notes);
            let copy = self.function.insert(self.function.before(user), copy);
            self.def_use.record(copy, self.function.instr(copy));
            replacement.operands[index] = own.into();
        }
    }

    /// What computes the result of `inst`: itself, or the instruction whose result it only widens.
    fn producer(&self, inst: Inst) -> Inst {
        let instr = self.function.instr(inst);
        if instr.opcode == Opcode::SUBREG_TO_REG
            && let Some(narrow) = instr.operands[2].virt()
            && self.has_one_use(narrow)
        {
            return self.def_of(narrow).unwrap_or(inst);
        }
        inst
    }

    /// The one result of a pure instruction that reads two virtual registers at most.
    fn foldable_result(&self, inst: Inst) -> Option<VReg> {
        let instr = self.function.instr(inst);
        let result = instr.operands.first()?.virt()?;
        let may_absorb = |&user: &Inst| {
            user == inst
                || self.function.instr(user).opcode == Opcode::COPY
                || self.function.is_any(user, [Property::MayLoad, Property::MayStore])
        };
        if !instr.reg_at(0).is_def() || !self.def_use[result].iter().all(may_absorb) {
            return None;
        }
        let is_plain = |operand: &Operand| match operand {
            Operand::Reg(operand) => {
                operand.is_use() && operand.tie.is_none() && operand.reg.phys().is_none_or(|reg| self.is_constant(reg))
            }
            Operand::Imm(_) | Operand::Symbol(SymbolKind::Label, _) => true,
            _ => false,
        };
        let is_candidate = !matches!(instr.opcode, Opcode::COPY | Opcode::REG_SEQUENCE)
            && !self.function.is(inst, Property::MayLoad)
            && instr.operands[1..].iter().all(is_plain)
            && instr.uses().filter(|operand| operand.reg.is_virtual()).count() <= 2;
        (is_candidate && self.moves_freely(inst) && !self.function.is_labelled(inst)).then_some(result)
    }

    fn plan_folds(&mut self, inst: Inst, result: VReg) -> Option<FoldPlan> {
        let mut plan = FoldPlan { replacements: Vec::new(), copies: Vec::new() };
        let mut holders: SmallVec<[VReg; 4]> = SmallVec::from_slice(&[result]);
        let mut absorbers = FxHashSet::default();
        while let Some(reg) = holders.pop() {
            for user in self.def_use.users(self.function, reg) {
                match self.function.instr(user).as_full_copy().and_then(|(to, _)| to.virt()) {
                    Some(copy) => {
                        holders.push(copy);
                        plan.copies.push(user);
                    }
                    // An instruction that reads the value through two registers can absorb only one of them.
                    None if !absorbers.insert(user) => return None,
                    None => plan.replacements.push((user, self.absorbed(inst, user, reg)?)),
                }
            }
        }
        if plan.replacements.is_empty() || self.would_raise_pressure(inst, result, &plan) {
            return None;
        }
        Some(plan)
    }

    /// Whether the sources of `inst` would fill the registers in a block to which `plan` makes them live.
    fn would_raise_pressure(&mut self, inst: Inst, result: VReg, plan: &FoldPlan) -> bool {
        let lengthened = self.lengthened_classes(inst, result);
        for &(user, _) in &plan.replacements {
            let block = self.function.block_of(user);
            if block == self.function.block_of(inst) {
                continue;
            }
            for &class in &lengthened {
                let count = lengthened.iter().filter(|&&other| other == class).count() as u32;
                if self.would_exceed_limit(block, class, count) {
                    return true;
                }
            }
        }
        false
    }

    /// The classes of the sources that live longer, less one that merely takes the result's place.
    fn lengthened_classes(&self, inst: Inst, result: VReg) -> SmallVec<[Class; 2]> {
        let function = &*self.function;
        let mut classes: SmallVec<[Class; 2]> = function
            .instr(inst)
            .uses()
            .filter_map(|operand| operand.reg.virt())
            .map(|reg| function.class(reg))
            .collect();
        if let Some(position) =
            classes.iter().position(|&class| function.machine.is_subclass(function.class(result), class))
        {
            classes.remove(position);
        }
        classes
    }

    /// `user` rewritten so that it no longer needs `reg`, which holds the result of `inst`.
    fn absorbed(&self, inst: Inst, user: Inst, reg: VReg) -> Option<Instr> {
        let function = &*self.function;
        let backend = self.cx.backend;
        let replacement = if let Some((to, _)) = function.instr(user).as_full_copy() {
            let class = function.class(function.instr(inst).operands[0].virt()?);
            let to = to.phys()?;
            if !backend.is_cheap(function, function.instr(inst)) || !function.machine.contains(class, to) {
                return None;
            }
            let mut remat = function.instr(inst).duplicate();
            *remat.reg_at_mut(0) = RegOperand::write(to);
            for operand in remat.regs_mut() {
                operand.flags -= RegFlags::KILL;
            }
            remat
        } else {
            backend
                .fold_address(function, function.instr(user), reg.into(), function.instr(self.producer(inst)))
                .filter(|folded| !folded.view().mentions(reg))?
        };
        function.classes_for(replacement.view()).is_some().then_some(replacement)
    }
}

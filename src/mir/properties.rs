//! What an instruction may do, from its opcode, flags and memory operands together.

use super::{
    Block, Edge, Function, Inst, InstFlags, InstrRef, MemBase, MemFlags, MemOperand, Operand, Place, Probability,
    Problem, VReg,
};
use crate::machine::{Class, Desc, Opcode, PReg, Property};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

impl Function {
    pub fn desc(&self, inst: Inst) -> Desc {
        self.machine.desc(self.instr(inst).opcode)
    }

    pub fn opcode_name(&self, inst: Inst) -> &'static str {
        self.machine.opcode_name(self.instr(inst).opcode)
    }

    #[inline(always)]
    pub fn is(&self, inst: Inst, property: Property) -> bool {
        self.is_any(inst, [property])
    }

    #[inline(always)]
    pub fn is_any<const N: usize>(&self, inst: Inst, properties: [Property; N]) -> bool {
        let flags = self.instr(inst).flags;
        let mut wanted = 0;
        for property in properties {
            let is_waived = match property {
                Property::MayRaiseFpException => flags.contains(InstFlags::NO_FP_EXCEPT),
                Property::Convergent => flags.contains(InstFlags::NO_CONVERGENT),
                _ => false,
            };
            wanted |= u64::from(!is_waived) << property as u32;
        }
        self.property_bits(inst) & wanted != 0
    }

    /// Whether the instruction carries a label, and so must exist exactly once.
    pub fn is_labelled(&self, inst: Inst) -> bool {
        !self.instr(inst).notes.annotations.is_empty()
            && self[self.instr(inst).notes.annotations].contains("-instr-symbol")
    }

    /// Whether other memory accesses must keep their order with this one. Unknown accesses must.
    pub fn is_ordered_access(&self, inst: Inst) -> bool {
        use Property::*;
        let memory = &self.instr(inst).memory;
        self.is_any(inst, [MayLoad, MayStore, Call, SideEffects])
            && (memory.is_empty() || memory.iter().any(MemOperand::is_ordered))
    }

    /// Whether the instruction loads only from memory that never changes and is always there.
    pub fn is_invariant_load(&self, inst: Inst) -> bool {
        let accesses = &self.instr(inst).memory;
        self.is(inst, Property::MayLoad)
            && !accesses.is_empty()
            && accesses.iter().all(|access| self.reads_invariant(access))
    }

    /// Whether `access` reads memory that never changes.
    pub fn reads_invariant(&self, access: &MemOperand) -> bool {
        let is_constant = match access.base {
            MemBase::Constant(_) => true,
            MemBase::Slot(slot) => self[slot].is_immutable && !self.frame.has_tail_call,
            _ => false,
        };
        !access.is_ordered()
            && !access.flags.contains(MemFlags::STORE)
            && (is_constant || access.flags.contains(MemFlags::INVARIANT | MemFlags::DEREFERENCEABLE))
    }

    /// The instructions that read the `flags` which `setter` leaves, unless a later block may read them too.
    pub fn flag_readers(&self, setter: Inst, flags: PReg) -> Option<SmallVec<[InstrRef<'_>; 2]>> {
        let mut readers = SmallVec::new();
        for instr in self.following(setter).map(|inst| self.instr(inst)).filter(|instr| !instr.is_debug()) {
            readers.extend(instr.reads(flags).then_some(instr));
            if instr.writes(flags) {
                return Some(readers);
            }
        }
        let takes_flags = |next: Block| self[next].live_ins.iter().any(|entry| entry.reg == flags);
        (!self.successors(self.block_of(setter)).any(takes_flags)).then_some(readers)
    }

    /// Whether the instruction does more than read memory and define registers.
    pub fn has_effects(&self, inst: Inst) -> bool {
        use Property::*;
        let instr = self.instr(inst);
        self.is_any(inst, [MayStore, Call, Terminator, SideEffects, MayRaiseFpException])
            || self.is(inst, MayLoad) && self.is_ordered_access(inst)
            || instr.is_label()
            || instr.is_debug()
            || matches!(instr.opcode, Opcode::CFI_INSTRUCTION | Opcode::JUMP_TABLE_DEBUG_INFO | Opcode::FAKE_USE)
    }

    /// Whether the instruction may go once nothing reads what it defines.
    pub fn is_removable(&self, inst: Inst) -> bool {
        let is_marker =
            matches!(self.instr(inst).opcode, Opcode::LOCAL_ESCAPE | Opcode::LIFETIME_START | Opcode::LIFETIME_END);
        !self.has_effects(inst) && !self.instr(inst).is_inline_asm() && !is_marker && !self.is_labelled(inst)
    }

    /// The class that the instruction demands of the operand at `index`.
    pub fn operand_class(&self, instr: InstrRef, index: usize) -> Option<Class> {
        if !instr.is_inline_asm() {
            let class = self.machine.desc(instr.opcode).class(index)?;
            return (!instr.operands[index].is_implicit()).then_some(class);
        }
        let operand = instr.operands[index].reg()?;
        let index = match operand.tie {
            Some(def) if operand.is_use() => usize::from(def),
            _ => index,
        };
        instr.asm_groups().find(|group| group.operands().contains(&index))?.class(self.machine)
    }

    /// Narrows `class` to what the operands of `instr` that name `reg` allow.
    pub fn class_allowed_by(&self, instr: InstrRef, reg: VReg, class: Class) -> Option<Class> {
        let mut own = instr.indexed_regs().filter(|(_, operand)| operand.reg == reg);
        let narrowed = own.try_fold(class, |class, (index, operand)| {
            self.machine.subclass_with_part(class, operand.sub, self.operand_class(instr, index))
        });
        narrowed.filter(|&class| self.machine.class_is_allocatable(class))
    }

    /// Whether the register masks of `instr`, if it has any, keep all of `reg`.
    pub fn masks_preserve(&self, instr: InstrRef, reg: PReg) -> bool {
        instr.masks().all(|mask| self.mask(mask).preserves(reg))
    }

    /// Whether `inst` may change some part of `reg`, by an operand or by a mask.
    pub fn modifies(&self, inst: Inst, reg: PReg) -> bool {
        let instr = self.instr(inst);
        instr.phys_defs().any(|def| self.machine.overlap(def, reg)) || !self.masks_preserve(instr, reg)
    }

    /// Whether `reg` keeps its value, as far as `inst` is a call. A link register is preserved by the callee, but not by the call.
    pub fn survives_call(&self, inst: Inst, reg: PReg) -> bool {
        self.instr(inst).masks().next().is_none() || !self.modifies(inst, reg)
    }

    /// The tail calls that end a block.
    pub fn tail_calls(&self) -> impl Iterator<Item = Inst> {
        self.blocks().filter_map(|block| self.code_before(self.end_of(block))).filter(|&last| self.is_tail_call(last))
    }

    pub fn is_tail_call(&self, inst: Inst) -> bool {
        self.is(inst, Property::Return) && self.is(inst, Property::Call)
    }

    /// The classes that the virtual registers of `instr` need for it, if its registers can all be made to fit.
    pub fn classes_for(&self, instr: InstrRef) -> Option<Vec<(VReg, Class)>> {
        let mut classes = Vec::new();
        for (index, operand) in instr.indexed_regs() {
            if let Some(reg) = operand.reg.virt() {
                classes.push((reg, self.class_allowed_by(instr, reg, self.class(reg))?));
            } else if operand
                .reg
                .phys()
                .zip(self.operand_class(instr, index))
                .is_some_and(|(reg, class)| !self.machine.contains(class, reg))
            {
                return None;
            }
        }
        Some(classes)
    }

    /// Narrows classes so that `instr` fits, and returns whether that was possible.
    pub fn constrain_for(&mut self, instr: InstrRef) -> bool {
        let Some(classes) = self.classes_for(instr) else { return false };
        for (reg, class) in classes {
            self.set_class(reg, class);
        }
        true
    }

    /// The call or `asm goto` from which control may leave `block` early, for a landing pad or a label.
    pub fn early_exit(&self, block: Block) -> Option<Inst> {
        if !self.successors(block).any(|next| self[next].is_entered_abnormally()) {
            return None;
        }
        let has_pad = self.successors(block).any(|next| self[next].is_landing_pad());
        let may_leave =
            |&inst: &Inst| self.instr(inst).opcode == Opcode::INLINEASM_BR || has_pad && self.is(inst, Property::Call);
        self.insts_reversed(block).find(may_leave)
    }

    /// Whether control may leave the block at `inst`, so that code put after it does not run on every way on.
    pub fn may_leave_at(&self, inst: Inst) -> bool {
        let is_candidate = self.instr(inst).opcode == Opcode::INLINEASM_BR || self.is(inst, Property::Call);
        self.is(inst, Property::Terminator) || is_candidate && self.early_exit(self.block_of(inst)) == Some(inst)
    }

    /// Where control leaves `from` for its successor `to`.
    pub fn departure(&self, from: Block, to: Block) -> Place {
        let exit = self[to].is_entered_abnormally().then(|| self.early_exit(from)).flatten();
        exit.map_or(self.end_of(from), |exit| self.after(exit))
    }

    /// The first place in `block` where ordinary code may go.
    pub fn after_labels(&self, block: Block) -> Place {
        let is_header = |instr: InstrRef| instr.is_phi() || instr.is_label();
        Place { block, before: self.insts(block).find(|&inst| !is_header(self.instr(inst))) }
    }

    pub fn is_return_block(&self, block: Block) -> bool {
        self.terminators(block).last().is_some_and(|inst| self.is(inst, Property::Return))
    }

    /// Whether control can run off the end of `block`, as far as its last instruction tells.
    pub fn may_fall_through(&self, block: Block) -> bool {
        for inst in self.insts_reversed(block).filter(|&inst| !self.instr(inst).is_debug()) {
            if self.is(inst, Property::Barrier) {
                return false;
            } else if !self.instr(inst).flags.contains(InstFlags::BUNDLED) {
                break;
            }
        }
        true
    }

    /// The edges that llc infers for a block that lists no successors: all equally likely.
    pub fn evident_edges(&self, block: Block) -> Vec<Edge> {
        let branches = self
            .insts(block)
            .map(|inst| self.instr(inst))
            .filter(|instr| !instr.is_phi() && !instr.flags.contains(InstFlags::BUNDLED));
        let named = branches.flat_map(|instr| instr.operands).filter_map(|operand| match *operand {
            Operand::Block(to) | Operand::FlaggedBlock(to, _) => Some(to),
            _ => None,
        });
        let mut seen = FxHashSet::default();
        let fall_through = if self.may_fall_through(block) { self.next_block(block) } else { None };
        let targets: Vec<Block> = named.chain(fall_through).filter(|&to| seen.insert(to)).collect();
        targets
            .iter()
            .map(|&to| Edge { to, probability: Probability(Probability::ONE.0 / targets.len() as u32) })
            .collect()
    }

    pub fn problem_at(&self, inst: Inst, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.instr(inst).notes.source.or(self.source))
    }
}

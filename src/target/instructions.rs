//! What passes ask about single instructions: branches, spills, folds and other forms.

use super::Branch;
use crate::knobs::Knob;
use crate::machine::{Class, Opcode, PReg, Property, SubReg};
use crate::mir::{Block, Function, Inst, Instr, InstrRef, Operand, Reg, RegOperand, Slot};
use smallvec::SmallVec;

/// A plain load or store of one register at the start of a stack object.
#[derive(Clone, Copy)]
pub struct SlotAccess {
    pub reg: RegOperand,
    pub slot: Slot,
    pub bytes: u64,
    pub is_store: bool,
}

/// What a load reads, counted in loads of its kind from a base.
pub struct PairPosition {
    pub opcode: Opcode,
    pub base: Operand,
    pub index: i64,
}

impl PairPosition {
    pub fn borders(&self, other: &PairPosition) -> bool {
        (self.opcode, self.base) == (other.opcode, other.base) && self.index.abs_diff(other.index) == 1
    }
}

pub trait Instructions {
    fn jump(&self, to: Block) -> Instr;

    /// The kind of a direct branch that may be retargeted or removed.
    fn branch(&self, instr: InstrRef) -> Option<Branch>;

    /// The conditional branch that is taken exactly when `instr` is not.
    fn inverted(&self, instr: InstrRef) -> Option<Instr>;

    /// The register that holds condition codes, if the target has one.
    fn flags_register(&self) -> Option<PReg>;

    /// Stores `reg`, of `class`, to `slot`; or loads it, if `reg` is a definition.
    fn slot_transfer(&self, function: &Function, reg: RegOperand, class: Class, slot: Slot) -> Option<Instr>;

    /// The stack that holds spilled registers of `class`, if not the ordinary one.
    fn spill_stack(&self, _class: Class) -> Option<&'static str> {
        None
    }

    /// The width of the part at `index`, if it lies at the start of a spilled register.
    fn low_part_bits(&self, _index: SubReg) -> Option<u64> {
        None
    }

    fn slot_access(&self, instr: InstrRef) -> Option<SlotAccess>;

    /// `instr` with `slot` in place of the register at the given operands.
    fn fold_slot(&self, _function: &Function, _instr: InstrRef, _operands: &[usize], _slot: Slot) -> Option<Instr> {
        None
    }

    /// `instr` with the invariant load `load` in place of the register that it reads at `operand`.
    fn fold_load(&self, _function: &Function, _instr: InstrRef, _operand: usize, _load: InstrRef) -> Option<Instr> {
        None
    }

    /// Whether `inst` may be repeated anywhere to get its result again.
    fn is_rematerializable(&self, function: &Function, inst: Inst) -> bool;

    /// Whether `instr` costs no more than a copy.
    fn is_cheap(&self, function: &Function, instr: InstrRef) -> bool {
        function.machine.desc(instr.opcode).is(Property::CheapAsMove)
    }

    /// Whether a cheap `instr` is still worth a block of its own on an edge.
    fn deserves_edge(&self, _instr: InstrRef) -> bool {
        false
    }

    /// A form of a rematerialisable instruction that leaves the flags alone.
    fn keeping_flags(&self, _instr: InstrRef) -> Option<Instr> {
        None
    }

    /// A form of `instr` that sets the same flags, and needs no register for its result.
    fn without_result(&self, _instr: InstrRef) -> Option<Instr> {
        None
    }

    /// A test of the result of `setter` that would leave the flags the same in the eyes of all `readers`.
    fn implied_test(&self, _setter: InstrRef, _readers: &[InstrRef]) -> Option<Instr> {
        None
    }

    /// Each operand that may be exchanged with `operand`, and the instruction that results.
    fn commuted(&self, _instr: InstrRef, _operand: usize) -> SmallVec<[(usize, Instr); 2]> {
        SmallVec::new()
    }

    /// Instructions that compute what the two-address `inst` does, without its tie.
    fn untied(&self, _function: &mut Function, _inst: Inst) -> Option<Vec<Instr>> {
        None
    }

    /// `access` with `adder` folded into its address, where `reg` holds the result of `adder`.
    fn fold_address(&self, _function: &Function, _access: InstrRef, _reg: Reg, _adder: InstrRef) -> Option<Instr> {
        None
    }

    /// Where `instr` reads, if it is a load that can be paired with its neighbour in memory.
    fn pair_position(&self, _instr: InstrRef) -> Option<PairPosition> {
        None
    }

    /// The switch for sink-and-fold, where the target does it.
    fn sink_fold_switch(&self) -> Option<&'static Knob> {
        None
    }

    /// Whether the side effect of `instr` is known to have nothing to do with memory.
    fn spares_memory(&self, _instr: InstrRef) -> bool {
        false
    }

    /// Whether `instr` touches memory, and does other work than to move a whole register there or back.
    fn is_folded_access(&self, _instr: InstrRef) -> bool {
        false
    }
}

/// The usual test for rematerialisation: `inst` computes one virtual register from constants alone.
/// It may also read the `ambient` registers, and clobber `flags`.
pub fn is_self_contained(function: &Function, inst: Inst, ambient: &[PReg], flags: Option<PReg>) -> bool {
    let instr = function.instr(inst);
    let Some(result) = instr.operands.first().and_then(|operand| operand.reg()) else { return false };
    let is_harmless = |operand: &RegOperand| match operand.reg.phys() {
        Some(reg) if operand.is_def() => Some(reg) == flags && operand.is_dead(),
        Some(reg) => function.machine.is_constant(reg) || ambient.contains(&reg),
        None => operand.reg == Reg::NONE,
    };
    (function.is(inst, Property::Rematerializable) || matches!(instr.opcode, Opcode::COPY | Opcode::IMPLICIT_DEF))
        && result.is_def()
        && result.reg.is_virtual()
        && !result.reads()
        && instr.regs().skip(1).all(is_harmless)
        && function.is_removable(inst)
        && !function.is(inst, Property::NotDuplicable)
        && (!function.is(inst, Property::MayLoad) || function.is_invariant_load(inst))
}

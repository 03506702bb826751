//! Opcodes and their descriptions: properties, operand classes, ties and implicit registers.

use super::records::{OperandRecord, ShapeRecord};
use super::{Class, Machine, PReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(pub u16);

include!(concat!(env!("OUT_DIR"), "/common_opcodes.rs"));

/// A bit of LLVM's instruction descriptor, under LLVM's number.
#[derive(Clone, Copy)]
pub enum Property {
    /// A GlobalISel instruction, not yet selected.
    Generic = 0,
    Variadic = 1,
    /// Emits no code.
    Meta = 4,
    Return = 5,
    Call = 7,
    /// Control never passes to the next instruction.
    Barrier = 8,
    Terminator = 9,
    Branch = 10,
    IndirectBranch = 11,
    Compare = 12,
    /// Moves one register to another.
    Move = 14,
    FoldableAsLoad = 18,
    MayLoad = 19,
    MayStore = 20,
    MayRaiseFpException = 21,
    NotDuplicable = 23,
    SideEffects = 24,
    Commutable = 25,
    Rematerializable = 29,
    CheapAsMove = 30,
    FixedSources = 31,
    FixedResults = 32,
    Convergent = 36,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperandKind {
    Unknown,
    Immediate,
    Register,
    /// A part of an address.
    Memory,
    PcRelative,
    /// Of a generic instruction: operands with the same number have the same type.
    Typed(u16),
    /// The target gives the number its meaning.
    Target(u16),
}

const EARLY_CLOBBER: u16 = 1;
const OPTIONAL_DEF: u16 = 2;

#[derive(Clone, Copy)]
pub struct Desc {
    machine: Machine,
    shape: &'static ShapeRecord,
}

impl Desc {
    pub fn is(&self, property: Property) -> bool {
        self.shape.flags >> property as u32 & 1 != 0
    }

    /// A bit for each [`Property`], at its number.
    pub fn property_bits(&self) -> u64 {
        self.shape.flags
    }

    /// Bits whose meaning only the target knows.
    pub fn target_flags(&self) -> u64 {
        self.shape.target_flags
    }

    pub fn def_count(&self) -> usize {
        self.shape.defs as usize
    }

    /// The number of explicit operands, definitions included; a variadic instruction may have more.
    pub fn operand_count(&self) -> usize {
        self.shape.operands.len as usize
    }

    fn operand(&self, index: usize) -> Option<&'static OperandRecord> {
        self.shape.operands.of(self.machine.facts.operands).get(index)
    }

    pub fn class(&self, index: usize) -> Option<Class> {
        let class = match self.operand(index)?.class {
            by_mode @ ..-1 => self.machine.list(self.machine.mode.operand_classes)[(-2 - by_mode) as usize],
            fixed => fixed,
        };
        u16::try_from(class).ok().map(Class)
    }

    pub fn kind(&self, index: usize) -> OperandKind {
        match self.operand(index).map_or(0, |operand| operand.kind) {
            1 => OperandKind::Immediate,
            2 => OperandKind::Register,
            3 => OperandKind::Memory,
            4 => OperandKind::PcRelative,
            typed @ 6..=11 => OperandKind::Typed(typed - 6),
            own @ 13.. => OperandKind::Target(own),
            _ => OperandKind::Unknown,
        }
    }

    /// The definition that must share a register with the use at `index`.
    pub fn tied_def(&self, index: usize) -> Option<usize> {
        usize::try_from(self.operand(index)?.tied_to).ok()
    }

    pub fn is_early_clobber(&self, index: usize) -> bool {
        self.operand(index).is_some_and(|operand| operand.flags & EARLY_CLOBBER != 0)
    }

    /// Whether any operand is tied or written early.
    pub fn has_constraints(&self) -> bool {
        let operands = self.shape.operands.of(self.machine.facts.operands);
        operands.iter().any(|operand| operand.tied_to >= 0 || operand.flags & EARLY_CLOBBER != 0)
    }

    pub fn is_optional_def(&self, index: usize) -> bool {
        self.operand(index).is_some_and(|operand| operand.flags & OPTIONAL_DEF != 0)
    }

    pub fn implicit_defs(&self) -> &'static [PReg] {
        self.machine.list(self.shape.implicit_defs)
    }

    pub fn implicit_uses(&self) -> &'static [PReg] {
        self.machine.list(self.shape.implicit_uses)
    }
}

/// The form of an instruction that takes a stack slot in place of one register operand.
#[derive(Clone, Copy)]
pub struct Fold {
    pub register_form: Opcode,
    pub operand: usize,
    pub memory_form: Opcode,
    pub alignment: u64,
}

impl Machine {
    pub fn opcode_count(&self) -> usize {
        self.facts.opcodes.len()
    }

    pub fn opcode_named(&self, name: &str) -> Option<Opcode> {
        self.facts.opcode_named(name)
    }

    pub fn opcode_name(&self, opcode: Opcode) -> &'static str {
        self.facts.name(self.facts.opcodes[usize::from(opcode.0)].name)
    }

    pub fn desc(&self, opcode: Opcode) -> Desc {
        Desc { machine: *self, shape: &self.facts.shapes[self.facts.opcodes[usize::from(opcode.0)].shape as usize] }
    }

    /// The folds of `opcode` and of all later opcodes.
    pub fn folds_from(&self, opcode: Opcode) -> impl Iterator<Item = Fold> + use<> {
        let folds = self.facts.folds;
        folds[folds.partition_point(|fold| fold.opcode < opcode.0)..].iter().map(|fold| Fold {
            register_form: Opcode(fold.opcode),
            operand: fold.operand.into(),
            memory_form: Opcode(fold.folded),
            alignment: fold.alignment.into(),
        })
    }

    /// Each pair of operands that may be exchanged, with the opcode that then computes the same.
    pub fn commutations(&self, opcode: Opcode) -> impl Iterator<Item = (usize, usize, Opcode)> + use<> {
        let all = self.facts.commutes;
        let own = all[all.partition_point(|each| each.opcode < opcode.0)..]
            .iter()
            .take_while(move |each| each.opcode == opcode.0);
        own.map(|each| (each.first.into(), each.second.into(), Opcode(each.commuted)))
    }
}

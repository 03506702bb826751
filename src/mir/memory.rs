//! Memory operands: what an instruction is known to load or store.

use super::{Slot, Text};
use bitflags::bitflags;

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MemFlags: u8 {
        const LOAD = 1;
        const STORE = 1 << 1;
        const VOLATILE = 1 << 2;
        const NON_TEMPORAL = 1 << 3;
        const DEREFERENCEABLE = 1 << 4;
        const INVARIANT = 1 << 5;
        /// Atomic with an ordering stronger than `unordered`.
        const ORDERED = 1 << 6;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemBase {
    Unknown,
    Slot(Slot),
    /// The outgoing-argument area.
    Stack,
    /// The GOT, a jump table or the constant pool.
    Constant(Text),
    /// A pointer of the IR module: `%ir.name`, `@global` or a quoted constant.
    Value(Text),
    /// A call entry, or a place that only the target knows.
    Other(Text),
}

#[derive(Clone, Copy, Debug)]
pub struct MemOperand {
    pub flags: MemFlags,
    pub target_flags: Text,
    /// Scope and orderings.
    pub atomic: Text,
    /// The type as written; empty for a plain scalar of `bits` bits, or where the size is unknown.
    pub ty: Text,
    pub bits: Option<u64>,
    pub base: MemBase,
    pub offset: i64,
    pub base_alignment: u64,
    /// Metadata and address space, each after a comma.
    pub tail: Text,
}

impl MemOperand {
    pub fn of_slot(slot: Slot, flags: MemFlags, bytes: u64, alignment: u64) -> Self {
        MemOperand { base: MemBase::Slot(slot), ..Self::anywhere(flags, bytes, alignment) }
    }

    pub fn anywhere(flags: MemFlags, bytes: u64, alignment: u64) -> Self {
        let [target_flags, atomic, ty, tail] = [Text::EMPTY; 4];
        let bits = Some(bytes * 8);
        MemOperand {
            flags,
            target_flags,
            atomic,
            ty,
            bits,
            base: MemBase::Unknown,
            offset: 0,
            base_alignment: alignment,
            tail,
        }
    }

    pub fn bytes(&self) -> Option<u64> {
        self.bits.map(|bits| bits.div_ceil(8))
    }

    /// The alignment of the access itself, its offset applied.
    pub fn alignment(&self) -> u64 {
        1 << (self.base_alignment | self.offset as u64).trailing_zeros().min(63)
    }

    /// The same access, at an address of which only the alignment is known.
    pub fn without_base(&self) -> MemOperand {
        MemOperand { base: MemBase::Unknown, base_alignment: self.alignment(), offset: 0, ..*self }
    }

    /// The word that introduces the base.
    pub fn preposition(&self) -> &'static str {
        match (self.flags.contains(MemFlags::LOAD), self.flags.contains(MemFlags::STORE)) {
            (true, true) => "on",
            (true, false) => "from",
            (false, _) => "into",
        }
    }

    pub fn is_ordered(&self) -> bool {
        self.flags.intersects(MemFlags::VOLATILE | MemFlags::ORDERED)
    }
}

//! The binary layout of target facts, shared with the build script that writes it.
//!
//! Records hold no pointers, only spans into a few pools, so the tables need no relocation and no
//! parsing when the program starts.

use bytemuck::{Pod, Zeroable};

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }
    )*};
}

records! {
    /// A stretch of a pool. Unless a field says otherwise, names lie in `text` and lists in `halves`.
    Span { start: u32, len: u32, }

    RegRecord {
        /// Its units as bits of word `unit_word` of a set; none if they are spread over several words.
        unit_bits: u64,
        unit_word: u32,
        name: Span,
        units: Span,
        /// Those of `units` that no artificial register stands for.
        real_units: Span,
        /// Where the lanes of each unit start in `words`.
        unit_lanes: u32,
        encoding: u16,
        flags: u16,
        /// The largest class that holds it, which gives its size; `NO_ENTRY` if none does.
        class: u32,
    }

    SubRegRecord {
        lanes: u64,
        name: Span,
        /// Pairs of mask and left rotation, in `words`.
        rotations: Span,
        /// Sorted quadruples: first parent, count, first child, step between children.
        runs: Span,
        inner: Span,
        composed: Span,
    }

    ClassRecord {
        lanes: u64,
        name: Span,
        /// The name as LLVM's sources spell it; MIR uses it in comments.
        display_name: Span,
        members: Span,
        /// Bit sets, in `words`.
        member_bits: Span,
        subclass_bits: Span,
        pressure_sets: Span,
        priority: u16,
        flags: u16,
        target_flags: u16,
        weight: u16,
    }

    OpcodeRecord { name: Span, shape: u32, }

    /// All that describes an opcode but its name; many opcodes share one.
    ShapeRecord {
        flags: u64,
        target_flags: u64,
        /// In `operands`.
        operands: Span,
        implicit_defs: Span,
        implicit_uses: Span,
        defs: u64,
    }

    OperandRecord {
        /// A class, -1 for none, or -2 - N for entry N of the mode's `operand_classes`.
        class: i16,
        kind: u16,
        tied_to: i16,
        flags: u16,
    }

    /// The facts that depend on features. Each list is indexed by class, register or sub-register index.
    ModeRecord {
        name: Span,
        operand_classes: Span,
        class_bits: Span,
        spill_sizes: Span,
        spill_alignments: Span,
        widest_classes: Span,
        costs: Span,
        cfi_registers: Span,
        subreg_offsets: Span,
        subreg_bits: Span,
        pressure_limits: Span,
        /// In `lists`: one allocation order a class.
        orders: Span,
        /// In `lists`: one callee-saved list a calling convention.
        callee_saved: Span,
    }

    ListRecord { name: Span, items: Span, }

    /// With operand `operand` in a stack slot aligned to `alignment`, `opcode` becomes `folded`.
    FoldRecord { opcode: u16, operand: u16, folded: u16, alignment: u16, }

    /// With operands `first` and `second` exchanged, `opcode` becomes `commuted`.
    CommuteRecord { opcode: u16, first: u16, second: u16, commuted: u16, }
}

/// The flag of a register that only stands for bits which no instruction can name.
pub const ARTIFICIAL: u16 = 4;

/// Marks a free bucket of a name index.
pub const NO_ENTRY: u16 = u16::MAX;

/// The first bucket to probe for `name`, in an index whose length is a power of two.
pub const fn first_bucket(name: &[u8], buckets: usize) -> usize {
    let mut hash = 0u32;
    let mut at = 0;
    while at < name.len() {
        hash = hash.wrapping_mul(33).wrapping_add(name[at] as u32);
        at += 1;
    }
    (hash.wrapping_mul(0x9e37_79b9) >> 12) as usize & (buckets - 1)
}

//! The static tables of one target, and look-up by name, which also works at compile time.

use super::records::*;
use super::{Class, Opcode, PReg, SubReg};

pub struct Facts {
    pub unit_count: usize,
    pub text: &'static str,
    pub halves: &'static [u16],
    pub words: &'static [u64],
    pub regs: &'static [RegRecord],
    pub subregs: &'static [SubRegRecord],
    pub classes: &'static [ClassRecord],
    pub opcodes: &'static [OpcodeRecord],
    pub shapes: &'static [ShapeRecord],
    pub operands: &'static [OperandRecord],
    pub modes: &'static [ModeRecord],
    pub lists: &'static [ListRecord],
    /// Items are bit sets in `words`.
    pub masks: &'static [ListRecord],
    /// Per mask, the units of its registers: a bit set in `words`.
    pub mask_units: &'static [Span],
    /// Sorted by name; items are space-separated words in `text`.
    pub vocabulary: &'static [ListRecord],
    pub folds: &'static [FoldRecord],
    pub commutes: &'static [CommuteRecord],
    pub reg_index: &'static [u16],
    pub subreg_index: &'static [u16],
    pub class_index: &'static [u16],
    pub opcode_index: &'static [u16],
}

impl Span {
    pub(super) fn of<T>(self, pool: &[T]) -> &[T] {
        &pool[self.start as usize..][..self.len as usize]
    }
}

macro_rules! look_up {
    ($($function:ident: $index:ident, $table:ident => $id:ident;)*) => {$(
        pub const fn $function(&self, name: &str) -> Option<$id> {
            let mut bucket = first_bucket(name.as_bytes(), self.$index.len());
            while self.$index[bucket] != NO_ENTRY {
                let entry = self.$index[bucket];
                if self.is_spelled(self.$table[entry as usize].name, name.as_bytes()) {
                    return Some($id(entry));
                }
                bucket = (bucket + 1) & (self.$index.len() - 1);
            }
            None
        }
    )*};
}

impl Facts {
    look_up! {
        reg_named: reg_index, regs => PReg;
        subreg_named: subreg_index, subregs => SubReg;
        class_named: class_index, classes => Class;
        opcode_named: opcode_index, opcodes => Opcode;
    }

    pub(super) const fn is_spelled(&self, span: Span, name: &[u8]) -> bool {
        if span.len as usize != name.len() {
            return false;
        }
        let (_, known) = self.text.as_bytes().split_at(span.start as usize);
        let mut at = 0;
        while at < name.len() && known[at] == name[at] {
            at += 1;
        }
        at == name.len()
    }

    pub(super) fn name(&self, span: Span) -> &'static str {
        &self.text[span.start as usize..(span.start + span.len) as usize]
    }

    /// The words filed under `topic`. `cpu=NAME` and `+FEATURE` list the features that they imply.
    pub fn words(&self, topic: &str) -> Option<impl Iterator<Item = &'static str> + use<>> {
        let found = self.vocabulary.binary_search_by(|entry| self.name(entry.name).cmp(topic)).ok()?;
        Some(self.name(self.vocabulary[found].items).split_ascii_whitespace())
    }
}

//! Where a function keeps its instructions: a small record each, with operands and memory operands in shared pools and
//! notes in a side table. An instruction costs no allocation, and a walk over opcodes and operands touches nothing else.

use super::Function;
use crate::mir::instruction::Header;
use crate::mir::{Inst, Instr, InstrMut, InstrRef, MemOperand, Notes, Operand};
use cranelift_entity::PrimaryMap;
use std::ops::Range;

/// A stretch of a pool.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    /// Puts `items` in this span's place if they fit there, and else at the end of `pool`.
    #[inline]
    fn store<T: Copy>(&mut self, pool: &mut Vec<T>, items: &[T]) {
        if items.len() > self.len as usize {
            self.start = pool.len() as u32;
            self.len = items.len() as u32;
            pool.extend_from_slice(items);
        } else {
            self.len = items.len() as u32;
            pool[self.range()].copy_from_slice(items);
        }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    header: Header,
    operands: Span,
    memory: Span,
}

const _: () = assert!(size_of::<Entry>() <= 24 && size_of::<Operand>() <= 16);

#[derive(Clone, Default)]
pub(super) struct InstrPool {
    entries: PrimaryMap<Inst, Entry>,
    operands: Vec<Operand>,
    memory: Vec<MemOperand>,
    /// One for each entry.
    notes: Vec<Notes>,
}

/// Compiled code has three to five operands an instruction, and a memory operand on one in four.
const USUAL_OPERANDS: usize = 4;
const USUAL_INSTRS_PER_ACCESS: usize = 4;

impl InstrPool {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn reserve(&mut self, count: usize) {
        self.entries.reserve(count);
        self.notes.reserve(count);
        self.operands.reserve(count * USUAL_OPERANDS);
        self.memory.reserve(count / USUAL_INSTRS_PER_ACCESS);
    }

    pub fn push(&mut self, instr: InstrRef) -> Inst {
        let mut entry = Entry { header: instr.header, operands: Span::default(), memory: Span::default() };
        entry.operands.store(&mut self.operands, instr.operands);
        entry.memory.store(&mut self.memory, instr.memory);
        self.notes.push(*instr.notes);
        self.entries.push(entry)
    }
}

impl Function {
    /// The parts that the caller does not use cost nothing: no look-up but the first can fail.
    #[inline(always)]
    pub fn instr(&self, inst: Inst) -> InstrRef<'_> {
        let pool = &self.instrs;
        let entry = &pool.entries[inst];
        InstrRef {
            header: entry.header,
            operands: pool.operands.get(entry.operands.range()).unwrap_or_default(),
            memory: pool.memory.get(entry.memory.range()).unwrap_or_default(),
            notes: pool.notes.get(inst.as_u32() as usize).unwrap_or(&Notes::NONE),
        }
    }

    #[inline]
    pub fn instr_mut(&mut self, inst: Inst) -> InstrMut<'_> {
        let pool = &mut self.instrs;
        let entry = &mut pool.entries[inst];
        InstrMut {
            operands: &mut pool.operands[entry.operands.range()],
            memory: &mut pool.memory[entry.memory.range()],
            flags: &mut entry.header.flags,
            notes: &mut pool.notes[inst.as_u32() as usize],
        }
    }

    /// Makes `instr` the contents of `inst`, which keeps its place. Both are debug instructions, or neither is.
    pub fn overwrite(&mut self, inst: Inst, instr: &Instr) {
        debug_assert_eq!(self.instr(inst).is_debug(), instr.view().is_debug());
        let pool = &mut self.instrs;
        let entry = &mut pool.entries[inst];
        entry.header = instr.view().header;
        entry.operands.store(&mut pool.operands, &instr.operands);
        entry.memory.store(&mut pool.memory, &instr.memory);
        pool.notes[inst.as_u32() as usize] = instr.notes;
    }

    pub fn push_operand(&mut self, inst: Inst, operand: impl Into<Operand>) {
        self.edit(inst, |instr| instr.operands.push(operand.into()));
    }

    /// Changes `inst` in any way that [`Function::overwrite`] allows.
    pub fn edit<T>(&mut self, inst: Inst, change: impl FnOnce(&mut Instr) -> T) -> T {
        let mut instr = self.instr(inst).to_instr();
        let result = change(&mut instr);
        self.overwrite(inst, &instr);
        result
    }
}

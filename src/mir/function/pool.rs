//! Where a function keeps its instructions: 32 bytes each, with operands and memory operands in shared pools and the rest
//! in a side table. An instruction costs no allocation, and a walk over opcodes and operands touches nothing else.

use super::Function;
use crate::machine::{Machine, Opcode, Property};
use crate::mir::instruction::Header;
use crate::mir::{Block, Inst, InstFlags, Instr, InstrMut, InstrRef, MemOperand, Notes, Operand};
use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use fixedbitset::FixedBitSet;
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
        if items.is_empty() {
            self.len = 0;
        } else if items.len() > self.len as usize {
            self.start = pool.len() as u32;
            self.len = items.len() as u32;
            pool.extend_from_slice(items);
        } else {
            self.len = items.len() as u32;
            pool[self.range()].copy_from_slice(items);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub block: PackedOption<Block>,
    pub previous: PackedOption<Inst>,
    pub next: PackedOption<Inst>,
}

/// A bit for each [`Property`] of the opcode, and for those that inline assembly claims.
#[derive(Clone, Copy)]
struct Properties([u8; 6]);

/// The bit of inline assembly's second operand that grants each property.
const ASM_BITS: [(i64, Property); 4] =
    [(1, Property::SideEffects), (8, Property::MayLoad), (16, Property::MayStore), (32, Property::Convergent)];

impl Properties {
    #[inline]
    fn of(machine: Machine, instr: InstrRef) -> Self {
        let mut bits = machine.desc(instr.opcode).property_bits();
        if instr.is_inline_asm() {
            for (bit, property) in ASM_BITS {
                bits |= u64::from(instr.imm_at(1).unwrap_or(0) & bit != 0) << property as u32;
            }
        }
        let [low @ .., _, _] = bits.to_le_bytes();
        Properties(low)
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        let [a, b, c, d, e, f] = self.0;
        u64::from_le_bytes([a, b, c, d, e, f, 0, 0])
    }
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Entry {
    opcode: Opcode,
    properties: Properties,
    flags: InstFlags,
    operands: Span,
    links: Links,
}

#[derive(Clone, Copy)]
struct ColdEntry {
    memory: Span,
    notes: Notes,
    /// The first and the last of a run of debug instructions name each other, so that a run of thousands is passed in
    /// one step. Anywhere else it means nothing.
    far_end: Inst,
}

const _: () = assert!(size_of::<Entry>() == 32 && size_of::<Operand>() <= 16);

#[derive(Clone, Default)]
pub(super) struct InstrPool {
    entries: PrimaryMap<Inst, Entry>,
    cold: PrimaryMap<Inst, ColdEntry>,
    operands: Vec<Operand>,
    memory: Vec<MemOperand>,
    has_debug: bool,
    /// Each opcode that an instruction has had, as a list and as a set.
    opcodes: Vec<Opcode>,
    opcode_set: FixedBitSet,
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
        self.cold.reserve(count);
        self.operands.reserve(count * USUAL_OPERANDS);
        self.memory.reserve(count / USUAL_INSTRS_PER_ACCESS);
    }

    #[inline]
    pub fn push(&mut self, machine: Machine, instr: InstrRef) -> Inst {
        let mut operands = Span::default();
        let mut memory = Span::default();
        operands.store(&mut self.operands, instr.operands);
        memory.store(&mut self.memory, instr.memory);
        self.has_debug |= instr.is_debug();
        self.note_opcode(machine, instr.opcode);
        self.cold.push(ColdEntry { memory, notes: *instr.notes, far_end: self.entries.next_key() });
        let properties = Properties::of(machine, instr);
        self.entries.push(Entry {
            opcode: instr.opcode,
            properties,
            flags: instr.flags,
            operands,
            links: Links::default(),
        })
    }

    #[inline]
    fn note_opcode(&mut self, machine: Machine, opcode: Opcode) {
        if !self.opcode_set.contains(opcode.0.into()) {
            self.opcode_set.grow(machine.opcode_count());
            self.opcode_set.insert(opcode.0.into());
            self.opcodes.push(opcode);
        }
    }

    #[inline(always)]
    pub fn links(&self, inst: Inst) -> &Links {
        &self.entries[inst].links
    }

    #[inline(always)]
    pub fn links_mut(&mut self, inst: Inst) -> &mut Links {
        &mut self.entries[inst].links
    }

    pub fn far_end(&self, end: Inst) -> Inst {
        self.cold[end].far_end
    }

    pub fn mark_debug_run(&mut self, first: Inst, last: Inst) {
        self.cold[first].far_end = last;
        self.cold[last].far_end = first;
    }
}

impl Function {
    /// The parts that the caller does not use cost nothing: no look-up but the first can fail.
    #[inline(always)]
    pub fn instr(&self, inst: Inst) -> InstrRef<'_> {
        let pool = &self.instrs;
        let entry = &pool.entries[inst];
        let cold = pool.cold.get(inst);
        InstrRef {
            header: Header { opcode: entry.opcode, flags: entry.flags },
            operands: pool.operands.get(entry.operands.range()).unwrap_or_default(),
            memory: cold.and_then(|cold| pool.memory.get(cold.memory.range())).unwrap_or_default(),
            notes: cold.map_or(&Notes::NONE, |cold| &cold.notes),
        }
    }

    #[inline(always)]
    pub fn instr_mut(&mut self, inst: Inst) -> InstrMut<'_> {
        let pool = &mut self.instrs;
        let entry = &mut pool.entries[inst];
        let cold = &mut pool.cold[inst];
        InstrMut {
            operands: &mut pool.operands[entry.operands.range()],
            memory: &mut pool.memory[cold.memory.range()],
            flags: &mut entry.flags,
            notes: &mut cold.notes,
        }
    }

    /// [`Function::instr_mut`] for the loops that want no more than this.
    #[inline(always)]
    pub fn operands_mut(&mut self, inst: Inst) -> &mut [Operand] {
        &mut self.instrs.operands[self.instrs.entries[inst].operands.range()]
    }

    #[inline(always)]
    pub(in crate::mir) fn property_bits(&self, inst: Inst) -> u64 {
        self.instrs.entries[inst].properties.bits()
    }

    /// If not, the walks that only serve debug instructions can be left out.
    pub fn may_have_debug_instrs(&self) -> bool {
        self.instrs.has_debug
    }

    /// The distinct opcodes of the instructions, and perhaps of some that are gone.
    pub fn possible_opcodes(&self) -> &[Opcode] {
        &self.instrs.opcodes
    }

    /// If not, a search for `opcode` can be left out.
    pub fn may_have(&self, opcode: Opcode) -> bool {
        self.instrs.opcode_set.contains(opcode.0.into())
    }

    /// In the order in which they were made, which is quicker to walk than the layout.
    #[inline]
    pub fn unordered_insts(&self) -> impl Iterator<Item = Inst> {
        self.instrs.entries.iter().filter(|(_, entry)| entry.links.block.is_some()).map(|(inst, _)| inst)
    }

    /// Makes `instr` the contents of `inst`, which keeps its place. Both are debug instructions, or neither is.
    pub fn overwrite(&mut self, inst: Inst, instr: &Instr) {
        debug_assert_eq!(self.instr(inst).is_debug(), instr.view().is_debug());
        let pool = &mut self.instrs;
        pool.note_opcode(self.machine, instr.opcode);
        let entry = &mut pool.entries[inst];
        entry.opcode = instr.opcode;
        entry.properties = Properties::of(self.machine, instr.view());
        entry.flags = instr.flags;
        entry.operands.store(&mut pool.operands, &instr.operands);
        pool.cold[inst].memory.store(&mut pool.memory, &instr.memory);
        pool.cold[inst].notes = instr.notes;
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

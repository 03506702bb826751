//! Classifies opcodes by name, once each, for the families that the extracted facts do not mark and that are too large
//! to list. Each target's `opcodes.rs` declares the tables of the passes; its semantics has those of the checker.

use crate::machine::{Facts, Machine, Opcode};
use std::sync::OnceLock;

/// A target has tens of thousands of opcodes and a run meets few, so a table is filled a page at a time.
const PAGE_SIZE: usize = 64;

type Page<T> = OnceLock<Box<[T]>>;

pub struct OpcodeTable<T> {
    opcode_count: usize,
    classify: fn(&'static str) -> T,
    pages: OnceLock<Box<[Page<T>]>>,
}

impl<T: Copy> OpcodeTable<T> {
    pub const fn new(facts: &Facts, classify: fn(&'static str) -> T) -> Self {
        OpcodeTable { opcode_count: facts.opcodes.len(), classify, pages: OnceLock::new() }
    }

    pub fn get(&self, machine: Machine, opcode: Opcode) -> T {
        let index = usize::from(opcode.0);
        let pages =
            self.pages.get_or_init(|| (0..self.opcode_count.div_ceil(PAGE_SIZE)).map(|_| OnceLock::new()).collect());
        let page = pages[index / PAGE_SIZE].get_or_init(|| self.classify_page(machine, index / PAGE_SIZE));
        page[index % PAGE_SIZE]
    }

    fn classify_page(&self, machine: Machine, page: usize) -> Box<[T]> {
        let start = page * PAGE_SIZE;
        let end = self.opcode_count.min(start + PAGE_SIZE);
        (start..end).map(|index| (self.classify)(machine.opcode_name(Opcode(index as u16)))).collect()
    }
}

//! Reads one function's document. The name comes first, because it decides the subtarget.

mod blocks;
mod cfi;
mod constants;
mod evidence;
mod frame;
mod header;
mod instruction;
mod memory;
mod names;
mod references;
mod register_list;
mod registers;
mod usual;

use super::lex::{Failure, Parsed, at_line_end, blanks, fail, failure, offset_in, to_problem};
use super::yaml;
use crate::ir::{Definition, Module};
use crate::mir::{Attributes, Block, Function, Problem, Slot, VReg};
use crate::target::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::sync::Arc;

type Done<'a> = Result<(), Failure<'a>>;

/// Demands that a parser of instruction syntax took a whole YAML scalar.
fn whole<'a, T>(parsed: Parsed<'a, T>) -> Result<T, Failure<'a>> {
    let (rest, value) = parsed?;
    if at_line_end(blanks(rest)) { Ok(value) } else { fail(rest, "expected the end of the value") }
}

/// A function's document with its YAML parsed and its instructions not yet read.
pub struct FunctionText<'a> {
    file: &'a str,
    map: yaml::Map<'a>,
    /// The `registers` list, if it is laid out as llc prints it; `map` then lacks its entries.
    registers: Vec<register_list::Entry<'a>>,
    pub name: String,
    pub source: Option<u32>,
}

/// The numbers that the text used, which reading does not keep. A register that is not listed kept its own.
#[derive(Default)]
pub struct WrittenNumbers {
    pub regs: FxHashMap<u64, VReg>,
    pub blocks: FxHashMap<u64, Block>,
    pub slots: FxHashMap<u64, Slot>,
    pub fixed_slots: FxHashMap<u64, Slot>,
}

/// The state of reading one function: what the text's numbers and names stand for.
struct Reader<'a, 'c> {
    file: &'a str,
    target: &'c dyn Target,
    ir: Option<(&'c Module<'a>, &'c Definition<'a>)>,
    function: Function,
    evidence: evidence::Evidence,
    /// Registers up to here have the number that the text gives them; this spares most look-ups.
    regs_in_order: u64,
    numbered_regs: FxHashMap<u64, VReg>,
    named_regs: FxHashMap<&'a str, VReg>,
    /// Where each register that came without a class was first named.
    unclassified: Vec<(VReg, &'a str)>,
    /// Blocks up to here have the number that the text gives them.
    blocks_in_order: u64,
    blocks: FxHashMap<u64, Block>,
    /// For each block, the text after its label.
    block_contents: Vec<&'a str>,
    slots: FxHashMap<u64, Slot>,
    fixed_slots: FxHashMap<u64, Slot>,
    constants: FxHashMap<u64, u64>,
    jump_tables: FxHashMap<u64, u64>,
    metadata: FxHashSet<u32>,
    /// Lists of target flags that have been checked, as written and as printed.
    known_target_flags: Vec<(&'a str, Rc<str>)>,
}

impl<'a> FunctionText<'a> {
    pub fn parse(file: &'a str, document: &'a str) -> Result<Self, Problem> {
        let parse = || -> Result<Self, Failure<'a>> {
            let mut registers = Vec::new();
            let map = yaml::document(document, &mut |key, value| {
                (key == "registers").then(|| register_list::in_usual_layout(value, &mut registers)).flatten()
            })?;
            let named = map.entries.iter().find(|(key, _)| *key == "name");
            let (_, node) = named.ok_or_else(|| failure(map.at, "a machine function needs a 'name'"))?;
            let name = node.text()?.into_owned();
            let source = offset_in(file, node.at());
            Ok(FunctionText { file, map, registers, name, source })
        };
        parse().map_err(|failure| to_problem(file, failure))
    }

    /// Reads no more of the document than it must.
    pub fn name_of(file: &'a str, document: &'a str) -> Result<String, Problem> {
        let line = document.find("\nname:").map(|at| super::lex::rest_of_line(&document[at + 1..]).1);
        Self::parse(file, line.unwrap_or(document)).map(|text| text.name)
    }

    pub fn read(
        self,
        target: &dyn Target,
        attributes: Arc<Attributes>,
        ir: Option<(&Module<'a>, &Definition<'a>)>,
    ) -> Result<(Function, WrittenNumbers), Problem> {
        let mut reader = Reader {
            file: self.file,
            target,
            ir,
            function: Function::new(target.machine(), self.name, attributes),
            evidence: evidence::Evidence::default(),
            regs_in_order: 0,
            numbered_regs: FxHashMap::default(),
            named_regs: FxHashMap::default(),
            unclassified: Vec::new(),
            blocks_in_order: 0,
            blocks: FxHashMap::default(),
            block_contents: Vec::new(),
            slots: FxHashMap::default(),
            fixed_slots: FxHashMap::default(),
            constants: FxHashMap::default(),
            jump_tables: FxHashMap::default(),
            metadata: FxHashSet::default(),
            known_target_flags: Vec::new(),
        };
        reader.function.source = self.source;
        reader.function_fields(&self.map, &self.registers).map_err(|failure| to_problem(self.file, failure))?;
        let Reader { function, numbered_regs: regs, blocks, slots, fixed_slots, .. } = reader;
        Ok((function, WrittenNumbers { regs, blocks, slots, fixed_slots }))
    }
}

//! MIR as text: a nom parser and a printer, by `grammar/mir.ebnf`.
//!
//! A file is first cut into documents, so that functions can be read in parallel. Reading brings a
//! function into llc's canonical form: blocks, registers and stack objects are renumbered as llc
//! renumbers them, and omitted fields take their defaults. Printing what was read loses only the few
//! notes that docs/getting-started.md lists.

mod document;
mod extract;
mod lex;
mod lines;
mod read;
mod write;
mod yaml;

pub use document::{Documents, LARGEST_FILE, decode};
pub use extract::{extract, join_documents};
pub use lines::Lines;
pub use read::{FunctionText, WrittenNumbers};
pub use write::{
    Expressions, Style, module_document, number_expressions, write_function, write_instr, write_reg, write_slot,
};

/// The names that `stack-id` accepts besides `default`.
const STACK_IDS: [&str; 5] = ["sgpr-spill", "scalable-vector", "scalable-predicate-vector", "wasm-local", "noalloc"];

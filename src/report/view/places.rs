//! Where each instruction comes from, in the MIR file and in the source.

use crate::ir::Position;
use crate::report::history::History;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

/// The text of a source line, if it may be shown.
pub type Quote<'a> = &'a dyn Fn(&Position) -> Option<String>;

#[derive(Serialize, JsonSchema)]
struct SourceLine {
    file: String,
    line: u32,
    text: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Places {
    /// By an instruction's id, its line in the MIR file; 0 if a pass has added it.
    mir_lines: Vec<usize>,
    /// By its id, its position in `source_lines`.
    source_of: Vec<Option<usize>>,
    /// By its id, its column there.
    columns: Vec<u32>,
    source_lines: Vec<SourceLine>,
}

impl Places {
    pub fn new(history: &History, quote: Quote) -> Self {
        let count = history.output().inst_count();
        let mut mir_lines = vec![0; count];
        let mut source_of = vec![None; count];
        let mut columns = vec![0; count];
        let mut is_seen = vec![false; count];
        let mut lines = IndexMap::new();
        for function in history.stages.iter().map(|stage| &stage.function) {
            for inst in function.all_insts() {
                let id = inst.as_u32() as usize;
                if std::mem::replace(&mut is_seen[id], true) {
                    continue;
                }
                mir_lines[id] = function.instr(inst).notes.source.map_or(0, |offset| history.origin.lines.of(offset));
                if let Some(position) = history.position(function, inst) {
                    let entry = lines.entry((position.file.clone(), position.line));
                    columns[id] = position.column;
                    source_of[id] = Some(entry.index());
                    entry.or_insert_with(|| quote(&position));
                }
            }
        }
        let source_lines = lines.into_iter().map(|((file, line), text)| SourceLine { file, line, text }).collect();
        Places { mir_lines, source_of, columns, source_lines }
    }
}

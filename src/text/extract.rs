//! A MIR file with some of its functions, as they were written, and only the IR that they need.

use super::document::Documents;
use super::read::FunctionText;
use crate::ir::{Detail, slice};
use crate::mir::Problem;

impl Documents<'_> {
    /// The position of the function called `name` in `file`.
    pub fn number_of(&self, file: &str, name: &str) -> Result<usize, Problem> {
        let names = || self.functions.iter().map(|document| FunctionText::name_of(file, document).unwrap_or_default());
        names().position(|known| known == name).ok_or_else(|| {
            let likeness = |known: &String| strsim::jaro_winkler(name, known) + f64::from(known.contains(name));
            let nearest =
                names().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|known| likeness(known) > 0.7);
            Problem {
                help: nearest.map(|known| format!("did you mean '{known}'?")),
                ..Problem::new(format!("there is no function '{name}'"))
            }
        })
    }
}

/// The file of `module`, if there is one, and of `functions`.
pub fn join_documents(module: Option<&str>, functions: &[&str]) -> String {
    let mut text = module.map_or(String::new(), |lines| format!("--- |\n{}\n...\n", lines.trim_matches('\n')));
    for function in functions {
        text += &format!("---\n{}\n...\n", function.trim_start_matches('\n').trim_end());
    }
    text
}

/// `file` with only the functions at `numbers`.
pub fn extract(file: &str, documents: &Documents, numbers: &[usize], detail: Detail) -> Result<String, Problem> {
    let functions: Vec<&str> = numbers.iter().map(|&number| documents.functions[number]).collect();
    let names =
        functions.iter().map(|function| FunctionText::name_of(file, function)).collect::<Result<Vec<_>, _>>()?;
    let module = documents.module.map(|module| slice(module, &names, &functions, detail));
    Ok(join_documents(module.as_deref(), &functions))
}

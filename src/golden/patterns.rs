//! From printed MIR to FileCheck patterns. A virtual register is captured where it is defined, under the name of its
//! opcode, so that a test outlives a change of numbering.

use regex_lite::{Captures, Regex};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// The short names that LLVM's script gives to some opcodes.
const SHORT_NAMES: [(&str, &str); 10] = [
    ("IMPLICIT_DEF", "DEF"),
    ("GLOBAL_VALUE", "GV"),
    ("CONSTANT", "C"),
    ("FCONSTANT", "C"),
    ("MERGE_VALUES", "MV"),
    ("UNMERGE_VALUES", "UV"),
    ("INTRINSIC", "INT"),
    ("INSERT_VECTOR_ELT", "IVEC"),
    ("EXTRACT_VECTOR_ELT", "EVEC"),
    ("SHUFFLE_VECTOR", "SHUF"),
];

/// A virtual register, or what would pass for the opening of one of FileCheck's own forms.
static SPECIAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%[0-9]+\b|\{\{+|\[\[+").expect("the pattern is well formed"));

/// The lines of one function that are checked.
#[derive(PartialEq, Eq)]
pub struct Printed {
    pub name: String,
    heading: String,
    frame_size: Option<String>,
    body: Vec<String>,
}

/// The value of a `name:` field.
pub fn plain_name(value: &str) -> &str {
    value.split(" #").next().unwrap_or_default().trim().trim_matches(['\'', '"'])
}

pub fn functions(output: &str, has_frame_size: bool) -> Vec<Printed> {
    let mut found: Vec<Printed> = Vec::new();
    let mut is_in_body = false;
    for line in output.lines() {
        is_in_body &= line != "...";
        match (line.strip_prefix("name:"), found.last_mut()) {
            (Some(name), _) => {
                found.push(Printed {
                    name: plain_name(name).into(),
                    heading: name.trim().into(),
                    frame_size: None,
                    body: Vec::new(),
                });
            }
            (_, Some(function)) if is_in_body => {
                function.body.push(line.get(2..).unwrap_or_default().trim_end().into())
            }
            (_, Some(function)) if has_frame_size && line.starts_with("  stackSize:") => {
                function.frame_size = line.split_whitespace().last().filter(|&size| size != "0").map(String::from);
            }
            _ => is_in_body = line.starts_with("body:"),
        }
    }
    found
}

impl Printed {
    /// Each line starts with `start`, which ends in the prefix. `is_single` drops the label of a lone block.
    pub fn checks(&self, start: &str, is_single: bool) -> String {
        let mut names = Names::default();
        let mut text = format!("{start}-LABEL: name: {}\n", names.pattern(&self.heading));
        if let Some(size) = &self.frame_size {
            text += &format!("{start}: stackSize: {size}{{{{$}}}}\n");
        }
        let is_single = is_single && self.body.iter().filter(|line| line.starts_with("bb.")).count() == 1;
        for (position, line) in self.body.iter().skip(usize::from(is_single)).enumerate() {
            let kind = if position == 0 { "" } else { "-NEXT" };
            let line = if is_single { line.get(2..).unwrap_or_default() } else { line };
            let pattern = if line.is_empty() { "{{  $}}".into() } else { names.pattern(line) };
            text += &format!("{start}{kind}: {pattern}\n");
        }
        text
    }
}

#[derive(Default)]
struct Names {
    of_register: FxHashMap<String, String>,
    counts: FxHashMap<String, usize>,
}

impl Names {
    fn pattern(&mut self, line: &str) -> String {
        let results = line.find(" = ").filter(|&end| !line[..end].contains(['"', '&', '@']));
        let opcode = results.and_then(|end| line[end + 3..].split(' ').find(|word| word.contains(char::is_uppercase)));
        let replace = |found: &Captures| {
            let text = &found[0];
            let is_result = results.is_some_and(|end| found.get(0).is_some_and(|at| at.start() < end));
            match (self.of_register.get(text), opcode) {
                _ if !text.starts_with('%') => format!("{{{{{}}}}}", regex_lite::escape(text)),
                (Some(name), _) => format!("[[{name}]]"),
                (None, Some(opcode)) if is_result => {
                    let name = self.fresh(opcode);
                    self.of_register.insert(text.into(), name.clone());
                    format!("[[{name}:%[0-9]+]]")
                }
                (None, _) => text.into(),
            }
        };
        SPECIAL.replace_all(line, replace).into_owned()
    }

    fn fresh(&mut self, opcode: &str) -> String {
        let base = opcode.trim_start_matches("G_").trim_end_matches("_PSEUDO");
        let mut base = SHORT_NAMES.iter().find(|(long, _)| *long == base).map_or(base, |(_, short)| short).to_owned();
        // The count must not run into a number of the opcode's.
        if base.ends_with(|last: char| last.is_ascii_digit()) {
            base.push('_');
        }
        let count = self.counts.entry(base.clone()).or_default();
        *count += 1;
        if *count == 1 { base } else { format!("{base}{}", *count - 1) }
    }
}

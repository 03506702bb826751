//! Prints functions exactly as llc does.

mod body;
mod cfi;
mod comments;
mod expressions;
mod header;
mod yaml;

pub(super) use body::write_offset;
pub use body::{write_instr, write_reg, write_slot};
pub use expressions::{Expressions, number_expressions};

use super::document::without_tabs;
use crate::mir::Function;
use crate::target::Target;
use std::borrow::Cow;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Leave out whatever reading would fill in, as `-simplify-mir` does.
    pub is_simplified: bool,
    pub expressions: Expressions,
}

pub fn write_function(out: &mut String, function: &Function, target: &dyn Target, style: Style) {
    out.push_str("---\n");
    header::write_header(out, function, style);
    out.push_str("body:             |\n");
    body::write_body(out, function, target, style, header::listed_count(function));
    out.push_str("...\n");
}

/// The document of the IR module, in pieces. It is as it was read, but for the white space at the ends of its lines.
/// Most modules need no change, and are then not copied.
pub fn module_document(lines: &str) -> Vec<Cow<'_, str>> {
    let lines = lines.trim_matches('\n');
    let mut pieces = vec!["--- |\n".into()];
    let mut unchanged_from = 0;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', lines.as_bytes()).chain([lines.len()]) {
        if let Some(changed) = tidied(&lines[start..end]) {
            pieces.extend([lines[unchanged_from..start].into(), changed.into()]);
            unchanged_from = end + 1;
        }
        start = end + 1;
    }
    if unchanged_from <= lines.len() {
        pieces.extend([&lines[unchanged_from..], "\n"].map(Cow::from));
    }
    pieces.push("...\n".into());
    pieces
}

/// What stands for `line` of the module and its line break, if not they themselves.
fn tidied(line: &str) -> Option<String> {
    const BLANK: &str = "  ";
    let content = line.trim_ascii_end();
    if content.is_empty() {
        return (line != BLANK).then(|| format!("{BLANK}\n"));
    }
    if content.starts_with('#') {
        return Some(String::new());
    }
    (content.len() < line.len() || content.starts_with('\t')).then(|| format!("{}\n", without_tabs(content)))
}

fn write_number(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

#[test]
fn only_the_lines_of_a_module_that_need_it_are_changed() {
    let printed = |lines| module_document(lines).concat();
    assert_eq!(printed("\n  a\n  \n  b\n"), "--- |\n  a\n  \n  b\n...\n");
    assert_eq!(printed("\n  a \n\n# note\n\tb\n  c\t"), "--- |\n  a\n  \n    b\n  c\n...\n");
    assert_eq!(printed("\n  a\n# note"), "--- |\n  a\n...\n");
    assert_eq!(printed(""), "--- |\n  \n...\n");
}

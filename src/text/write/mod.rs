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

/// Prints the IR module as it was read, but for the white space at the ends of its lines.
pub fn write_module(out: &mut String, lines: &str) {
    out.reserve(lines.len() + 16);
    out.push_str("--- |\n");
    let lines = lines.trim_matches('\n');
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', lines.as_bytes()).chain([lines.len()]) {
        let line = lines[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
        if line.is_empty() {
            out.push_str("  \n");
        } else if !line.starts_with('#') {
            out.push_str(&without_tabs(line));
            out.push('\n');
        }
    }
    out.push_str("...\n");
}

fn write_number(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

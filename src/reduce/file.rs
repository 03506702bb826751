//! The steps that work on the text of the file: whole functions, the IR module and the fields of headers.

use super::search::Edits;
use crate::ir::{Detail, optional_parts};
use crate::text::{Documents, extract};
use std::ops::Range;

pub type Step = (&'static str, for<'t> fn(&'t str) -> Option<Edits<'t>>);

/// Without these a function means something else, or nothing.
const NEEDED_FIELDS: [&str; 3] = ["name:", "tracksRegLiveness:", "body:"];

/// The largest are tried first, so that the search ends at a small function if one will do.
pub fn functions(text: &str) -> Option<Edits<'_>> {
    let documents = Documents::split(text).ok()?;
    let mut by_size: Vec<usize> = (0..documents.functions.len()).collect();
    by_size.sort_by_key(|&number| documents.functions[number].len());
    Edits::new(by_size.len(), move |run| {
        let mut kept = [&by_size[..run.start], &by_size[run.end..]].concat();
        kept.sort_unstable();
        if kept.is_empty() {
            return None;
        }
        extract(text, &documents, &kept, Detail::Bodies).ok()
    })
}

fn with_detail(text: &str, detail: Detail) -> Option<Edits<'_>> {
    let documents = Documents::split(text).ok()?;
    let all: Vec<usize> = (0..documents.functions.len()).collect();
    let is_stubbed =
        documents.module?.lines().all(|line| !line.contains("define ") || line.ends_with("{ unreachable }"));
    // Reading would not miss a value that has a number in place of a name.
    let needs_bodies = documents.functions.iter().any(|function| function.contains("%ir"));
    if detail != Detail::Bodies && needs_bodies || detail == Detail::Signatures && is_stubbed {
        return None;
    }
    Edits::new(1, move |_| extract(text, &documents, &all, detail).ok())
}

pub fn unused_ir(text: &str) -> Option<Edits<'_>> {
    with_detail(text, Detail::Bodies)
}

pub fn ir_bodies(text: &str) -> Option<Edits<'_>> {
    with_detail(text, Detail::Signatures)
}

pub fn ir_signatures(text: &str) -> Option<Edits<'_>> {
    with_detail(text, Detail::Names)
}

fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// `parts` are in the order of their starts, and may lie within one another.
fn deletions(text: &str, parts: Vec<Range<usize>>) -> Option<Edits<'_>> {
    Edits::new(parts.len(), move |run| {
        let mut kept = String::new();
        let mut position = 0;
        for part in &parts[run] {
            kept += text.get(position..part.start).unwrap_or_default();
            position = position.max(part.end);
        }
        Some(kept + &text[position..])
    })
}

pub fn attributes(text: &str) -> Option<Edits<'_>> {
    let module = Documents::split(text).ok()?.module?;
    deletions(text, optional_parts(module).into_iter().map(|part| range_in(text, &module[part])).collect())
}

/// Each field or entry of a header is its line, and the lines after it that are further in.
pub fn header_fields(text: &str) -> Option<Edits<'_>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut parts = Vec::new();
    for function in Documents::split(text).ok()?.functions {
        let lines: Vec<&str> = function.split_inclusive('\n').take_while(|line| !line.starts_with("body:")).collect();
        for (position, line) in lines.iter().enumerate() {
            let is_start = indent(line) == 0 || indent(line) == 2 && !line.trim().is_empty();
            if is_start && !NEEDED_FIELDS.iter().any(|field| line.starts_with(field)) {
                let inner = lines[position + 1..].iter().take_while(|later| indent(later) > indent(line));
                parts.push(range_in(text, line).start..range_in(text, inner.last().unwrap_or(line)).end);
            }
        }
    }
    deletions(text, parts)
}

pub fn blank_lines(text: &str) -> Option<Edits<'_>> {
    Edits::new(1, move |_| Some(text.split_inclusive('\n').filter(|line| !line.trim().is_empty()).collect()))
}

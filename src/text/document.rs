//! From the bytes of a file to its YAML documents: the IR module and one document a function.

use super::lex::{offset_in, rest_of_line};
use super::yaml;
use crate::mir::Problem;
use crate::scan::unindented_lines;
use std::borrow::Cow;

/// Offsets into a file are 32 bits wide.
pub const LARGEST_FILE: usize = u32::MAX as usize;

/// The text of a file, whatever its byte-order mark and line endings.
pub fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\x7fELF") {
        return Err(Problem::new("this is a binary file (bitcode or an object), not MIR").help(FROM_IR));
    }
    let text = match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned(),
        None => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = memchr::memchr_iter(b'\n', valid).count() + 1;
            Problem::new(format!("line {line} is not UTF-8"))
                .help("save the file as UTF-8, or as UTF-16 with a byte-order mark")
        })?,
    };
    if memchr::memchr(0, text.as_bytes()).is_some() {
        return Err(
            Problem::new("the file holds NUL bytes").help("save it as UTF-8, or as UTF-16 with a byte-order mark")
        );
    }
    let has_returns = memchr::memchr(b'\r', text.as_bytes()).is_some();
    Ok(if has_returns { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

const FROM_IR: &str = "make MIR from LLVM IR with `llc -O2 -stop-before=machine-sink in.ll -o in.mir`";

pub struct Documents<'a> {
    /// The lines of the IR module, with their indentation.
    pub module: Option<&'a str>,
    pub functions: Vec<&'a str>,
}

/// The stretches between lines that start with `---` or `...`.
fn stretches(file: &str) -> Vec<&str> {
    let bytes = file.as_bytes();
    let is_marker = |&at: &usize| {
        matches!(bytes.get(at..at + 3), Some(b"---" | b"...")) && bytes.get(at + 3).is_none_or(u8::is_ascii_whitespace)
    };
    let markers: Vec<usize> = [0].into_iter().chain(unindented_lines(file)).filter(is_marker).collect();
    let starts = [0].into_iter().chain(markers.iter().map(|at| at + 3));
    starts.zip(markers.iter().copied().chain([file.len()])).map(|(start, end)| &file[start..end]).collect()
}

/// Names the kinds of file that people mistake for MIR.
fn recognise_other_format(file: &str, text: &str) -> Option<Problem> {
    const FROM_DUMP: &str = "a dump leaves out what passes need; write MIR with `llc -stop-after=PASS` instead";
    const FROM_ASSEMBLY: &str = "compile the source with `clang -S -emit-llvm`, then `llc -stop-before=machine-sink`";
    let kinds: [(&[&str], _, _); 3] = [
        (&["# *** IR Dump", "# Machine code for"], "a -print-after dump", FROM_DUMP),
        (
            &["; ModuleID", "source_filename", "target triple", "target datalayout", "define ", "declare "],
            "LLVM IR",
            FROM_IR,
        ),
        (&[".text", ".file", ".globl", ".section", ".attribute", ".amdgcn_target"], "assembly", FROM_ASSEMBLY),
    ];
    text.lines().take(50).map(str::trim_start).take_while(|line| !line.starts_with("name:")).find_map(|line| {
        let (_, kind, help) = kinds.iter().find(|(starts, ..)| starts.iter().any(|start| line.starts_with(start)))?;
        Some(Problem::new(format!("this is {kind}, not MIR")).at(offset_in(file, line)).help(*help))
    })
}

impl<'a> Documents<'a> {
    pub fn split(file: &'a str) -> Result<Self, Problem> {
        if file.len() > LARGEST_FILE {
            return Err(Problem::new("the file is larger than 4 GiB"));
        }
        let mut documents = Documents { module: None, functions: Vec::new() };
        for stretch in stretches(file).into_iter().filter(|stretch| !yaml::is_blank(stretch)) {
            let is_first = documents.module.is_none() && documents.functions.is_empty();
            if rest_of_line(stretch).1.trim_start().starts_with('|') && is_first {
                documents.module = Some(yaml::literal(stretch).1);
            } else if let Some(problem) = is_first.then(|| recognise_other_format(file, stretch)).flatten() {
                return Err(problem);
            } else {
                documents.functions.push(stretch);
            }
        }
        Ok(documents)
    }
}

/// The indentation of `line` in spaces, as YAML demands it.
pub fn without_tabs(line: &str) -> Cow<'_, str> {
    let content = line.trim_start_matches('\t');
    if content.len() < line.len() { ("    ".repeat(line.len() - content.len()) + content).into() } else { line.into() }
}

//! Gives the debug expressions of printed functions numbers in the IR module.
//!
//! For each `!DIExpression(...)` written in place, llc's reader copies the module's whole table of
//! metadata. A large file with debug information then takes it hours; by number, it takes seconds.

use memchr::memmem;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

const OPENING: &str = "!DIExpression(";
/// Expressions times metadata nodes. This much keeps llc for a few seconds.
const TOLERABLE_COPYING: usize = 5_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Expressions {
    /// In place, unless llc would be slow to read that.
    #[default]
    Auto,
    InPlace,
    Numbered,
}

/// The pieces of the module, and each of `functions`, make whole documents, as printed.
pub fn number_expressions(pieces: &mut Vec<Cow<str>>, functions: &mut [String], choice: Expressions) {
    if choice == Expressions::InPlace
        || choice == Expressions::Auto && !pieces.iter().any(|piece| has_debug_info(piece))
    {
        return;
    }
    let module = &pieces.concat();
    let Some(mut lines) = module.strip_suffix("...\n").map(str::to_owned) else { return };
    let nodes: Vec<(u64, &str)> = module.lines().filter_map(|line| definition(line.trim_start())).collect();
    let sites: Vec<Vec<Range<usize>>> = functions.iter().map(|text| sites_in(text)).collect();
    if choice == Expressions::Auto && sites.iter().map(Vec::len).sum::<usize>() * nodes.len() <= TOLERABLE_COPYING {
        return;
    }
    let own_nodes = functions.iter().flat_map(|text| machine_nodes(text));
    let mut next = nodes.iter().map(|&(number, _)| number).chain(own_nodes).max().map_or(0, |last| last + 1);
    let mut numbers: FxHashMap<String, u64> = nodes
        .iter()
        .filter(|(_, node)| node.starts_with(OPENING))
        .map(|&(number, node)| (node.into(), number))
        .collect();
    let indentation = indentation(module).to_owned();
    let mut number_of = |expression: &str| {
        if !numbers.contains_key(expression) && next <= u32::MAX.into() {
            _ = writeln!(lines, "{indentation}!{next} = {expression}");
            numbers.insert(expression.into(), next);
            next += 1;
        }
        numbers.get(expression).copied()
    };
    for (text, sites) in functions.iter_mut().zip(sites).filter(|(_, sites)| !sites.is_empty()) {
        *text = with_numbers(text, sites, &mut number_of);
    }
    *pieces = vec![(lines + "...\n").into()];
}

fn has_debug_info(module: &str) -> bool {
    memmem::find(module.as_bytes(), b"!llvm.dbg.cu").is_some()
}

fn indentation(module: &str) -> &str {
    let line = module.lines().skip(1).find(|line| !line.trim().is_empty()).unwrap_or("  ");
    &line[..line.len() - line.trim_start().len()]
}

/// The two sides of `!7 = ...`.
fn definition(text: &str) -> Option<(u64, &str)> {
    let (name, node) = text.strip_prefix('!')?.split_once('=')?;
    Some((name.trim().parse::<u32>().ok()?.into(), node.trim()))
}

fn machine_nodes(function: &str) -> impl Iterator<Item = u64> {
    let list = function.split_once("\nmachineMetadataNodes:").map_or("", |(_, rest)| rest);
    let entries = list.lines().skip(1).take_while(|line| line.starts_with(' '));
    entries.filter_map(|line| Some(definition(line.trim_start_matches([' ', '-', '\'', '"']))?.0))
}

/// The expressions that are operands of debug instructions or fields of stack objects.
fn sites_in(function: &str) -> Vec<Range<usize>> {
    let site = |start: usize| {
        let before = &function[function[..start].rfind('\n')? + 1..start];
        let is_node = before.trim_start().starts_with("DBG_") || before.ends_with("debug-info-expression: '");
        let length =
            function[start..].find([')', '\n']).filter(|&length| function[start + length..].starts_with(')'))?;
        is_node.then_some(start..start + length + 1)
    };
    memmem::find_iter(function.as_bytes(), OPENING).filter_map(site).collect()
}

fn with_numbers(text: &str, sites: Vec<Range<usize>>, number_of: &mut impl FnMut(&str) -> Option<u64>) -> String {
    let mut out = String::with_capacity(text.len());
    let mut done = 0;
    for site in sites {
        if let Some(number) = (site.start >= done).then(|| number_of(&text[site.clone()])).flatten() {
            _ = write!(out, "{}!{number}", &text[done..site.start]);
            done = site.end;
        }
    }
    out + &text[done..]
}

//! Cuts an IR module down to what some machine functions need.
//!
//! Whatever the kept text names is kept in turn, and a function or variable of no concern is only declared. A name is
//! recognised by its sigil alone, so one inside a string may keep more than is needed, but never less.

use super::header::{Header, is_linkage, skip_type};
use super::tokens::{Token, Tokens, find_outside, items, name_at, unescape};
use super::{Module, lines, node_elements};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::ops::Range;

/// How much of the IR is kept. With less than all, machine code may refer to no value, block or metadata.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Bodies,
    Signatures,
    /// Every function takes and returns nothing, and every variable is a byte.
    Names,
}

/// The lists of a compile unit that would draw in the debug information of the whole file.
const UNIT_LISTS: [&str; 5] = ["enums:", "retainedTypes:", "globals:", "imports:", "macros:"];

struct Slicer<'a, 'm> {
    module: &'m Module<'a>,
    text: &'a str,
    defined: &'m [String],
    detail: Detail,
    seen: FxHashSet<(char, String)>,
    pending: Vec<(char, String)>,
    /// By their place in the module.
    kept: BTreeMap<usize, String>,
}

/// The part of the module `text` that defines the functions `defined`, and has all that `users` name.
pub fn slice(text: &str, defined: &[String], users: &[&str], detail: Detail) -> String {
    let module = &Module::index(text);
    let pending = defined.iter().map(|name| ('@', name.clone())).collect();
    let mut slicer =
        Slicer { module, text, defined, detail, seen: FxHashSet::default(), pending, kept: BTreeMap::new() };
    for (_, line) in lines(text).filter(|(_, line)| line.starts_with("target ") || line.starts_with("source_filename"))
    {
        slicer.keep(line, line.to_owned());
    }
    for (name, list) in &module.named_metadata {
        if *name == "llvm.module.flags" || !name.starts_with("llvm.") {
            slicer.keep(list, format!("!{name} = !{{{}}}", node_elements(list).collect::<Vec<_>>().join(", ")));
        }
    }
    for user in users {
        slicer.note_names(user);
    }
    while let Some((sigil, name)) = slicer.pending.pop() {
        if slicer.seen.insert((sigil, name.clone())) {
            slicer.resolve(sigil, &name);
        }
    }
    slicer.list_units();
    slicer.kept.values().flat_map(|item| item.lines()).map(|line| format!("  {line}\n")).collect()
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

impl<'a> Slicer<'a, '_> {
    /// `origin` lies in the module, and gives `item` its place.
    fn keep(&mut self, origin: &str, item: String) {
        self.note_names(&item);
        self.kept.insert(origin.as_ptr().addr(), item);
    }

    fn note_names(&mut self, text: &str) {
        for (at, sigil) in text.char_indices().filter(|(_, letter)| "@%!#$".contains(*letter)) {
            let spelled = name_at(&text[at + 1..]).0;
            let name = if sigil == '@' { unescape(spelled) } else { spelled.into() };
            let is_known = sigil != '%' || self.module.types.contains_key(spelled);
            if is_known && !name.is_empty() {
                self.pending.push((sigil, name.into_owned()));
            }
        }
    }

    fn resolve(&mut self, sigil: char, name: &str) -> Option<()> {
        let module = self.module;
        match sigil {
            '@' => {
                let text = *module.globals.get(name)?;
                let item = self.global(name, text);
                if Tokens::new(first_line(&item)).has_word("comdat") {
                    self.pending.push(('$', name.to_owned()));
                }
                self.keep(text, item);
            }
            '#' => {
                let list = *module.attribute_groups.get(name)?;
                self.keep(list, format!("attributes #{name} = {{{}}}", &list[..find_outside(list, b"}")?]));
            }
            '!' => {
                let node = module.metadata(name.parse().ok()?)?;
                self.keep(node, format!("!{name} = {}", without_unit_lists(node)));
            }
            '%' => {
                let line = self.line_of(module.types.get(name)?);
                self.keep(line, line.to_owned());
            }
            _ => {
                let is_it = |line: &str| line.strip_prefix('$').is_some_and(|rest| name_at(rest).0 == name);
                let (_, line) = lines(self.text).find(|(_, line)| is_it(line))?;
                self.keep(line, line.to_owned());
            }
        }
        Some(())
    }

    /// The line of the module that `part` starts in.
    fn line_of(&self, part: &str) -> &'a str {
        let at = part.as_ptr().addr() - self.text.as_ptr().addr();
        first_line(&self.text[self.text[..at].rfind('\n').map_or(0, |end| end + 1)..]).trim()
    }

    fn global(&self, name: &str, text: &str) -> String {
        let spelled = spelled_name(text);
        let is_own = self.defined.iter().any(|own| own == name) && text.starts_with("define");
        // llc demands that a block whose address is taken still has a `blockaddress`.
        if text.starts_with('@') && self.detail == Detail::Bodies && self.holds_own_label(first_line(text)) {
            return first_line(text).to_owned();
        } else if text.starts_with('@') {
            return declared_variable(spelled, text, self.detail);
        }
        let header = Header::split(if text.starts_with("declare") { first_line(text) } else { text }).0;
        match (is_own, self.detail) {
            (true, Detail::Bodies) => unindented(text),
            (true, detail) => {
                let attributes = header.plain_attributes(|number| self.module.attribute_groups.get(number).copied());
                let start = header.start(spelled, detail == Detail::Names);
                format!("define {start}{attributes} {{ unreachable }}")
            }
            (false, Detail::Names) => format!("declare void {spelled}()"),
            (false, _) if text.starts_with("declare") => first_line(text).to_owned(),
            (false, _) => format!("declare {}{}", header.start(spelled, false), header.references()),
        }
    }

    fn holds_own_label(&self, variable: &str) -> bool {
        let mut functions = variable.split("blockaddress(@").skip(1).map(|rest| unescape(name_at(rest).0));
        functions.any(|function| self.defined.iter().any(|own| *own == function))
    }

    /// Lists the compile units that have been kept.
    fn list_units(&mut self) {
        let Some(list) = self.module.named_metadata.get("llvm.dbg.cu") else { return };
        let is_kept = |unit: &&str| self.seen.contains(&('!', unit.trim_start_matches('!').to_owned()));
        let units: Vec<&str> = node_elements(list).filter(is_kept).collect();
        if !units.is_empty() {
            self.keep(list, format!("!llvm.dbg.cu = !{{{}}}", units.join(", ")));
        }
    }
}

/// A definition up to its closing brace. Its first line has lost the module's indentation, and the others follow suit.
fn unindented(definition: &str) -> String {
    let mut kept: Vec<&str> = definition.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
    while kept.pop_if(|line| line.trim().is_empty() || line.trim_start().starts_with([';', '#'])).is_some() {}
    kept.join("\n")
}

/// The first global's name in `text`, with its sigil and quotes.
fn spelled_name(text: &str) -> &str {
    let mut tokens = Tokens::new(text);
    loop {
        let start = tokens.rest;
        if matches!(tokens.next(), Some(Token::Name('@', _)) | None) {
            let rest = name_at(start.get(1..).unwrap_or_default()).1;
            return &start[..start.len() - rest.len()];
        }
    }
}

/// The declaration of the variable, alias or indirect function that `line` defines.
fn declared_variable(spelled: &str, line: &str, detail: Detail) -> String {
    let mut tokens = Tokens::new(line);
    tokens.nth(1);
    let mut words = String::new();
    let kind = loop {
        let start = tokens.rest;
        match tokens.next() {
            Some(Token::Word(kind @ ("global" | "constant" | "alias" | "ifunc"))) => break kind,
            Some(Token::Word("private" | "internal")) => words += "dso_local ",
            Some(Token::Word(word)) if is_linkage(word) => {}
            Some(_) => words += &start[..start.len() - tokens.rest.len()],
            None => break "global",
        }
    };
    let start = tokens.rest;
    skip_type(&mut tokens);
    let ty = start[..start.len() - tokens.rest.len()].trim_end();
    if kind == "ifunc" || kind == "alias" && ty.ends_with(')') && !ty.starts_with("ptr ") {
        return format!("declare void {spelled}()");
    }
    let kind = if kind == "constant" { kind } else { "global" };
    let linkage = if Tokens::new(line).has_word("extern_weak") { "extern_weak" } else { "external" };
    if detail == Detail::Names {
        return format!("{spelled} = {linkage} {words}{kind} i8");
    }
    let clauses = items(tokens.rest).filter(|item| item.starts_with("align ") || item.starts_with("code_model "));
    format!("{spelled} = {linkage} {words}{kind} {ty}{}", clauses.map(|item| format!(", {item}")).collect::<String>())
}

fn without_unit_lists(node: &str) -> String {
    let Some(fields) = node.strip_prefix("distinct !DICompileUnit(").and_then(|rest| rest.strip_suffix(')')) else {
        return node.to_owned();
    };
    let kept: Vec<&str> = items(fields).filter(|field| !UNIT_LISTS.iter().any(|key| field.starts_with(key))).collect();
    format!("distinct !DICompileUnit({})", kept.join(", "))
}

/// The stretches of the module `text` that it may do without, each on its own: lines that nothing refers to, the
/// attributes that definitions spell out, and features that are turned off.
pub fn optional_parts(text: &str) -> Vec<Range<usize>> {
    let range = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        start..start + part.len()
    };
    let mut parts = Vec::new();
    for (_, line) in lines(text) {
        let is_named_list = line.strip_prefix('!').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        if is_named_list || line.starts_with("source_filename") || line.starts_with("target datalayout") {
            parts.push(range(line));
        } else if line.starts_with("define ") && line.ends_with("{ unreachable }") {
            for attribute in Header::split(line).0.spelled_clauses() {
                if attribute.starts_with("\"target-features\"") {
                    parts.extend(needless_features(attribute).map(range));
                } else {
                    parts.push(range(attribute));
                }
            }
        }
    }
    parts
}

/// Each feature of a list that is turned off or repeated, with its comma. The others stay: code that lacks a feature
/// that it uses would verify, and yet llc could not finish it.
fn needless_features(list: &str) -> impl Iterator<Item = &str> {
    list.match_indices(',').filter_map(move |(start, _)| {
        let feature = list[start + 1..].split([',', '"']).next()?;
        let is_repeated = list[..start].split([',', '"']).any(|earlier| earlier == feature);
        (is_repeated || feature.starts_with('-')).then(|| &list[start..=start + feature.len()])
    })
}

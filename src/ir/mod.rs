//! An index into the LLVM IR module at the top of a MIR file.
//!
//! The module is never rebuilt or checked in full; it passes through as text. This index answers the
//! few questions that machine code asks of it, and reads a function's body only on demand.

mod body;
mod header;
mod locations;
mod pointers;
mod tokens;

pub use body::Definition;
pub use locations::Position;
pub use pointers::{Object, Pointer, Pointers};

use crate::mir::Attributes;
use rustc_hash::FxHashMap;
use tokens::{name_at, quoted_at};

/// A function's IR, with the module around it.
pub trait Source {
    fn pointers(&self) -> Pointers<'_>;

    /// Whether the block called `name` ends in a branch marked `!make.implicit`.
    fn ends_in_null_check(&self, name: &str) -> bool;

    /// Where the function is declared in its source, and where its body starts.
    fn start(&self) -> Option<[Position; 2]>;
}

impl Source for (&Module<'_>, &Definition<'_>) {
    fn pointers(&self) -> Pointers<'_> {
        Pointers::new(self.0, self.1)
    }

    fn ends_in_null_check(&self, name: &str) -> bool {
        self.1.null_check_blocks().contains(&name)
    }

    fn start(&self) -> Option<[Position; 2]> {
        self.0.start_of(self.1)
    }
}

#[derive(Default)]
pub struct Module<'a> {
    pub triple: Option<&'a str>,
    /// Each global's defining line, by name.
    globals: FxHashMap<&'a str, &'a str>,
    definitions: FxHashMap<&'a str, &'a str>,
    attribute_groups: FxHashMap<&'a str, &'a str>,
    metadata: FxHashMap<u32, &'a str>,
    /// The numbered nodes that are module flags.
    flags: Vec<&'a str>,
    types: FxHashMap<&'a str, &'a str>,
}

/// The lines of `text`, less their indentation, each with its offset.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).map(move |end| {
        let line = text[start..end].trim_ascii_start();
        start = end + 1;
        (end - line.len(), line)
    })
}

impl<'a> Module<'a> {
    pub fn index(text: &'a str) -> Self {
        let mut module = Module::default();
        let mut open_definition: Option<usize> = None;
        for (offset, line) in lines(text) {
            let starts_definition = line.starts_with("define") && line[6..].starts_with([' ', '\t']);
            let is_top_level = starts_definition
                || line.starts_with(['@', '!'])
                || line.starts_with("declare ")
                || line.starts_with("attributes ");
            if is_top_level && let Some(start) = open_definition.take() {
                module.add_definition(&text[start..offset]);
            }
            if starts_definition {
                open_definition = Some(offset);
            } else if open_definition.is_none() {
                module.add_line(line, &text[offset..]);
            }
        }
        open_definition.into_iter().for_each(|start| module.add_definition(&text[start..]));
        module
    }

    fn add_definition(&mut self, text: &'a str) {
        if let Some(name) = self.add_global(text) {
            self.definitions.insert(name, text);
        }
    }

    fn add_global(&mut self, text: &'a str) -> Option<&'a str> {
        let name = name_at(&text[text.find('@')? + 1..]).0;
        self.globals.insert(name, text);
        Some(name)
    }

    fn add_line(&mut self, line: &'a str, onwards: &'a str) {
        let assignment = || line.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        if line.starts_with('@') {
            self.add_global(line);
        } else if line.starts_with("declare ") {
            self.add_global(onwards);
        } else if line.starts_with("target triple") {
            self.triple = line.find('"').map(|quote| quoted_at(&line[quote..]).0);
        } else if let Some(rest) = line.strip_prefix("attributes ") {
            let (group, body) = (rest.trim_start().split([' ', '=']).next(), onwards.split_once('{'));
            self.attribute_groups.extend(group.zip(body.map(|(_, body)| body)));
        } else if let Some((name, value)) = line.starts_with('!').then(assignment).flatten() {
            self.metadata.extend(name[1..].parse().ok().zip(Some(value)));
            if value.starts_with("!{i32 ") {
                self.flags.push(value);
            }
        } else if let Some((name, value)) = line.starts_with('%').then(assignment).flatten() {
            self.types.extend(Some(name).zip(value.strip_prefix("type ")));
        }
    }

    /// `name` is spelled as in the IR, less its quotes.
    pub fn has_global(&self, name: &str) -> bool {
        self.globals.contains_key(name) || name.contains('\\') || !name.is_ascii()
    }

    pub fn metadata(&self, number: u32) -> Option<&'a str> {
        self.metadata.get(&number).copied()
    }

    /// The value of a module flag, less its type or quotes.
    pub fn flag(&self, key: &str) -> Option<&'a str> {
        let value =
            self.flags.iter().find_map(|node| node.split_once(", !\"")?.1.strip_prefix(key)?.strip_prefix("\", "))?;
        let value = value.trim_end_matches('}');
        Some(value.strip_prefix('!').map_or(value.rsplit(' ').next()?, |string| quoted_at(string).0))
    }

    /// The function called `name`, which is free of quotes and escapes.
    pub fn definition(&self, name: &str) -> Option<Definition<'a>> {
        let by_escaped_name =
            || self.definitions.iter().find(|(known, _)| tokens::unescape(known) == name).map(|(_, text)| text);
        self.definitions.get(name).or_else(by_escaped_name).map(|text| Definition::new(text))
    }

    /// Whether the module at least declares a function or variable called `name`.
    pub fn declares(&self, name: &str) -> bool {
        self.globals.contains_key(name)
    }

    pub fn attributes(&self, definition: &Definition) -> Attributes {
        let mut attributes = header::attributes(definition.header(), |group| self.attribute_groups.get(group).copied());
        if self.flag("Debug Info Version").is_some() {
            attributes.values.insert("debug-info".into(), String::new());
        }
        attributes
    }
}

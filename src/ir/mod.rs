//! An index into the LLVM IR module at the top of a MIR file.
//!
//! The module is never rebuilt or checked in full; it passes through as text. This index answers the
//! few questions that machine code asks of it, and reads a function's body only on demand.

mod allocas;
mod body;
mod expressions;
mod header;
mod locations;
mod pointers;
mod slice;
mod tags;
mod tokens;
mod types;

pub use allocas::classify_objects;
pub use body::Definition;
pub use expressions::Expressions;
pub use locations::Position;
pub use pointers::{Object, Pointer, Pointers};
pub use slice::{Detail, optional_parts, slice};
pub use tokens::{external_symbol, symbol_name, unescape};

use crate::mir::Attributes;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use tokens::{Token, Tokens, items, quoted_at};

/// A function's IR, with the module around it.
pub trait Source {
    fn pointers(&self) -> Pointers<'_>;

    /// Whether the block called `name` ends in a branch marked `!make.implicit`.
    fn ends_in_null_check(&self, name: &str) -> bool;

    /// Where the function is declared in its source, and where its body starts.
    fn start(&self) -> Option<[Position; 2]>;

    /// Whether two accesses cannot overlap, by the metadata in the tails of their memory operands.
    fn tags_keep_apart(&self, tails: [&str; 2]) -> bool;

    /// Whether the function that an operand such as `@f` names is declared to return twice.
    fn returns_twice(&self, operand: &str) -> bool;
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

    fn tags_keep_apart(&self, tails: [&str; 2]) -> bool {
        self.0.tags_keep_apart(tails)
    }

    fn returns_twice(&self, operand: &str) -> bool {
        let Some((_, name)) = operand.split_once('@') else { return false };
        let header = self.0.globals.get(&unescape(tokens::name_at(name).0)).and_then(|text| text.lines().next());
        Tokens::new(header.unwrap_or_default()).any(|token| match token {
            Token::Name('#', group) => self.0.attribute_groups.get(group).is_some_and(|list| {
                Tokens::new(list)
                    .take_while(|&token| token != Token::Mark('}'))
                    .any(|token| token == Token::Word("returns_twice"))
            }),
            _ => token == Token::Word("returns_twice"),
        })
    }
}

#[derive(Default)]
pub struct Module<'a> {
    pub triple: Option<&'a str>,
    /// Each global's defining line. Names are without quotes and escapes.
    globals: FxHashMap<Cow<'a, str>, &'a str>,
    definitions: FxHashMap<Cow<'a, str>, &'a str>,
    /// By number, each from after its opening brace.
    attribute_groups: FxHashMap<&'a str, &'a str>,
    /// The same groups, each read when a function first has it.
    group_attributes: FxHashMap<&'a str, OnceLock<Attributes>>,
    metadata: FxHashMap<u32, &'a str>,
    named_metadata: FxHashMap<&'a str, &'a str>,
    flags: Arc<BTreeMap<String, String>>,
    /// By name as spelled, less quotes.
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
            if open_definition.is_some() && line.starts_with('%') {
                continue;
            }
            let starts_definition = line.starts_with("define") && line[6..].starts_with([' ', '\t']);
            let is_top_level = starts_definition
                || line.starts_with(['@', '!'])
                || line.starts_with("declare ")
                || line.starts_with("attributes ")
                || line.starts_with("target ");
            if is_top_level && let Some(start) = open_definition.take() {
                module.add_definition(&text[start..offset]);
            }
            if starts_definition {
                open_definition = Some(offset);
            } else if open_definition.is_none() {
                module.add_line(line, &text[offset..]);
            }
        }
        if let Some(start) = open_definition {
            module.add_definition(&text[start..]);
        }
        module.flags = Arc::new(module.read_flags());
        module
    }

    fn add_definition(&mut self, text: &'a str) {
        if let Some(name) = self.add_global(text) {
            self.definitions.insert(name, text);
        }
    }

    fn add_global(&mut self, text: &'a str) -> Option<Cow<'a, str>> {
        let name = Tokens::new(text).find_map(|token| match token {
            Token::Name('@', name) => Some(unescape(name)),
            _ => None,
        })?;
        self.globals.insert(name.clone(), text);
        Some(name)
    }

    /// `onwards` is the rest of the module from `line` on, for what may span lines.
    fn add_line(&mut self, line: &'a str, onwards: &'a str) {
        let mut tokens = Tokens::new(line);
        match tokens.next() {
            Some(Token::Name('@', _)) => _ = self.add_global(line),
            Some(Token::Word("declare")) => _ = self.add_global(onwards),
            Some(Token::Word("target")) if tokens.accept(Token::Word("triple")) && tokens.accept(Token::Mark('=')) => {
                self.triple = Some(quoted_at(tokens.rest).0);
            }
            Some(Token::Word("attributes")) => {
                if let Some(Token::Name('#', number)) = tokens.next()
                    && let Some((_, list)) = onwards.split_once('{')
                {
                    self.attribute_groups.insert(number, list);
                    self.group_attributes.insert(number, OnceLock::new());
                }
            }
            Some(Token::Name('!', name)) if tokens.accept(Token::Mark('=')) => match name.parse() {
                Ok(number) => _ = self.metadata.insert(number, tokens.rest.trim_end()),
                Err(_) => _ = self.named_metadata.insert(name, &onwards[line.len() - tokens.rest.len()..]),
            },
            Some(Token::Name('%', name)) if tokens.accept(Token::Mark('=')) && tokens.accept(Token::Word("type")) => {
                self.types.insert(name, tokens.rest.trim_end());
            }
            _ => {}
        }
    }

    /// The nodes that a named list such as `!llvm.module.flags` refers to.
    fn named_nodes(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let references = node_elements(self.named_metadata.get(name).copied().unwrap_or_default());
        references.filter_map(|reference| self.metadata(reference.strip_prefix('!')?.parse().ok()?))
    }

    /// A flag is `!{i32 behaviour, !"key", value}`.
    fn read_flags(&self) -> BTreeMap<String, String> {
        let mut flags = BTreeMap::new();
        for node in self.named_nodes("llvm.module.flags") {
            let mut ends = node_elements(node).skip(1).map(|element| Tokens::new(element).last());
            if let Some(Some(Token::Name('!', key))) = ends.next()
                && let Some(Some(Token::Name('!', value) | Token::Word(value))) = ends.next()
            {
                flags.insert(unescape(key).into_owned(), unescape(value).into_owned());
            }
        }
        flags
    }

    pub fn metadata(&self, number: u32) -> Option<&'a str> {
        self.metadata.get(&number).copied()
    }

    /// The value of a module flag, less its type or quotes.
    pub fn flag(&self, key: &str) -> Option<&str> {
        self.flags.get(key).map(String::as_str)
    }

    /// The function called `name`, which is free of quotes and escapes.
    pub fn definition(&self, name: &str) -> Option<Definition<'a>> {
        self.definitions.get(name).map(|text| Definition::new(text))
    }

    /// Whether the module at least declares a function or variable called `name`, which is free of quotes and escapes.
    pub fn declares(&self, name: &str) -> bool {
        self.globals.contains_key(name)
    }

    pub fn attributes(&self, definition: &Definition<'a>) -> Attributes {
        let header = definition.header();
        let mut attributes = header.attributes(|number| {
            let list = self.attribute_groups.get(number)?;
            Some(self.group_attributes.get(number)?.get_or_init(|| header::group_attributes(list)))
        });
        attributes.module_flags = self.flags.clone();
        attributes.has_debug_info = self.named_nodes("llvm.dbg.cu").next().is_some();
        attributes.has_scalable_signature = types::any_is_scalable(self, header.signature());
        attributes.argument_count = header.signature().count() - 1;
        for intrinsic in Attributes::TRACELESS_INTRINSICS {
            if self.declares(intrinsic) && definition.calls().any(|(callee, _)| callee == intrinsic) {
                attributes.intrinsics.push(intrinsic);
            }
        }
        attributes
    }
}

/// The elements of the node `!{...}` that `text` starts with.
fn node_elements(text: &str) -> impl Iterator<Item = &str> {
    let inside = Tokens::new(text).take(3).find_map(|token| match token {
        Token::Group('{', inside) => Some(inside),
        _ => None,
    });
    items(inside.unwrap_or_default())
}

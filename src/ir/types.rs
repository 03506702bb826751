//! The sizes of IR types, and what they hold. Every type is taken to have its natural alignment, as on the CPU
//! targets.

use super::Module;
use super::tokens::{Token, Tokens, items};
use rustc_hash::{FxHashMap, FxHashSet};

/// Deeper types count as unknown, so that no input exhausts the stack.
const DEEPEST_NESTING: usize = 64;

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: u64,
    alignment: u64,
    /// The sizes of the largest array within it, and of the largest array of bytes.
    pub largest_array: Option<u64>,
    pub largest_buffer: Option<u64>,
}

impl Layout {
    fn scalar(bytes: u64) -> Option<Self> {
        let size = bytes.checked_next_power_of_two()?;
        Some(Layout { size, alignment: size, largest_array: None, largest_buffer: None })
    }

    pub fn array(self, count: u64) -> Option<Self> {
        let size = self.size.checked_mul(count)?;
        let largest_buffer = if self.size == 1 { Some(size) } else { self.largest_buffer };
        Some(Layout { size, largest_array: Some(size), largest_buffer, ..self })
    }
}

pub struct Layouts<'m, 'a> {
    module: &'m Module<'a>,
    pointer_bytes: u64,
    named: FxHashMap<&'a str, Option<Layout>>,
}

impl<'m, 'a> Layouts<'m, 'a> {
    pub fn new(module: &'m Module<'a>, pointer_bytes: u64) -> Self {
        Layouts { module, pointer_bytes, named: FxHashMap::default() }
    }

    /// The layout of the type that `text` starts with, unless it is scalable or unknown.
    pub fn of(&mut self, text: &'a str) -> Option<Layout> {
        self.nested(text, 0)
    }

    fn nested(&mut self, text: &'a str, depth: usize) -> Option<Layout> {
        if depth > DEEPEST_NESTING {
            return None;
        }
        match Tokens::new(text).next()? {
            Token::Word(word) => self.primitive(word),
            Token::Name('%', name) => {
                if !self.named.contains_key(name) {
                    let layout = self.nested(self.module.types.get(name)?, depth + 1);
                    self.named.insert(name, layout);
                }
                self.named[name]
            }
            Token::Group('{', fields) => self.structure(fields, false, depth),
            Token::Group('[', inside) => {
                let (count, element) = count_and_element(inside)?;
                self.nested(element, depth + 1)?.array(count)
            }
            Token::Group('<', inside) => match Tokens::new(inside).next()? {
                Token::Group('{', fields) => self.structure(fields, true, depth),
                _ => {
                    let (count, element) = count_and_element(inside)?;
                    let bits = if element.trim_end() == "i1" { 1 } else { 8 * self.nested(element, depth + 1)?.size };
                    Layout::scalar(bits.checked_mul(count)?.div_ceil(8))
                }
            },
            _ => None,
        }
    }

    fn primitive(&self, word: &str) -> Option<Layout> {
        Layout::scalar(match word {
            "ptr" => self.pointer_bytes,
            "half" | "bfloat" => 2,
            "float" => 4,
            "double" => 8,
            "x86_fp80" | "fp128" => 16,
            _ => u64::from(word.strip_prefix('i')?.parse::<u32>().ok()?).div_ceil(8),
        })
    }

    fn structure(&mut self, fields: &'a str, is_packed: bool, depth: usize) -> Option<Layout> {
        let mut whole = Layout { size: 0, alignment: 1, largest_array: None, largest_buffer: None };
        for field in items(fields) {
            let field = self.nested(field, depth + 1)?;
            let alignment = if is_packed { 1 } else { field.alignment };
            whole.size = whole.size.checked_next_multiple_of(alignment)?.checked_add(field.size)?;
            whole.alignment = whole.alignment.max(alignment);
            whole.largest_array = whole.largest_array.max(field.largest_array);
            whole.largest_buffer = whole.largest_buffer.max(field.largest_buffer);
        }
        whole.size = whole.size.checked_next_multiple_of(whole.alignment)?;
        Some(whole)
    }
}

/// The two parts of `N x type`.
fn count_and_element(text: &str) -> Option<(u64, &str)> {
    let mut tokens = Tokens::new(text);
    let Token::Word(count) = tokens.next()? else { return None };
    tokens.accept(Token::Word("x")).then_some((count.parse().ok()?, tokens.rest))
}

/// Whether any of `types` is scalable, or holds one that is.
pub fn any_is_scalable<'a>(module: &Module<'a>, types: impl Iterator<Item = &'a str>) -> bool {
    let mut pending: Vec<(&str, usize)> = types.map(|text| (text, 0)).collect();
    let mut seen = FxHashSet::default();
    while let Some((text, depth)) = pending.pop() {
        let mut tokens = Tokens::new(text);
        while let Some(token) = tokens.next() {
            match token {
                Token::Word("vscale") => return true,
                Token::Word("target") => {
                    let name = tokens.arguments().and_then(|arguments| Tokens::new(arguments).next());
                    if matches!(name, Some(Token::Quoted("aarch64.svcount" | "riscv.vector.tuple"))) {
                        return true;
                    }
                }
                Token::Group('<' | '{' | '[', inside) if depth < DEEPEST_NESTING => pending.push((inside, depth + 1)),
                Token::Name('%', name) if seen.insert(name) => {
                    pending.extend(module.types.get(name).map(|&body| (body, depth + 1)));
                }
                _ => {}
            }
        }
    }
    false
}

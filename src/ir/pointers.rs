//! Traces an IR pointer back through `getelementptr` to the object that it points into.

use super::header::split_parameter;
use super::tokens::{Token, Tokens, find_outside, items, name_at, unescape};
use super::{Definition, Module};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Object {
    Global,
    Alloca,
    NoAliasArgument,
    Argument,
    /// The result of a load, call, phi or anything else that the trace cannot see through.
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    /// The value at which the trace ended, with its `%` or `@`, and what kind of value it is.
    pub root: (char, &'a str),
    pub object: Object,
    /// The nearest value from which the pointer is a constant distance, and that distance.
    pub base: (char, &'a str),
    pub offset: i64,
}

pub struct Pointers<'a> {
    module: &'a Module<'a>,
    /// Only those that a trace can pass or classify.
    instructions: FxHashMap<&'a str, &'a str>,
    arguments: FxHashMap<&'a str, &'a str>,
}

/// LLVM's basic alias analysis gives up at the same depth.
const LONGEST_TRACE: usize = 10;

/// The value of a `type value` pair.
fn value_of(typed: &str) -> Option<(char, &str)> {
    let at = find_outside(typed, b"%@")?;
    Some((typed[at..].chars().next()?, name_at(&typed[at + 1..]).0))
}

impl<'a> Pointers<'a> {
    pub fn new<'t: 'a>(module: &'a Module<'a>, function: &Definition<'t>) -> Self {
        let named = |parameter: &'a str| Some((split_parameter(parameter).1?, parameter));
        let arguments = items(function.header().parameters).filter_map(named).collect();
        let is_followed = |(_, text): &(&str, &str)| text.starts_with("getelementptr ") || text.starts_with("alloca ");
        Pointers { module, instructions: function.assignments().filter(is_followed).collect(), arguments }
    }

    /// `value` is spelled as in a memory operand: `%ir.name`, `@name`, or a constant in backquotes.
    pub fn trace<'v>(&'v self, value: &'v str) -> Option<Pointer<'v>> {
        let (mut current, offset) = match value.strip_prefix("%ir.") {
            Some(local) => (('%', name_at(local).0), Some(0)),
            None if value.starts_with('@') => (value_of(value)?, Some(0)),
            None => self.step(
                value.split_once("getelementptr")?.1.split_once('(')?.1.trim_end_matches('`').strip_suffix(')')?,
            )?,
        };
        let mut base = current;
        let mut offset = offset?;
        let mut is_constant = true;
        for _ in 0..LONGEST_TRACE {
            if current.0 != '%' {
                break;
            }
            let instruction = self.instructions.get(current.1);
            let Some(operands) = instruction.and_then(|text| text.strip_prefix("getelementptr ")) else { break };
            let Some((source, distance)) = self.step(operands) else { break };
            current = source;
            match distance.and_then(|distance| offset.checked_add(distance)) {
                Some(sum) if is_constant => (base, offset) = (source, sum),
                _ => is_constant = false,
            }
        }
        Some(Pointer { root: current, object: self.classify(current), base, offset })
    }

    /// Whether the two point into different objects.
    pub fn are_distinct(&self, a: &Pointer, b: &Pointer) -> bool {
        use Object::*;
        a.root != b.root
            && matches!(
                (a.object, b.object),
                (Global | Alloca | NoAliasArgument, Global | Alloca | NoAliasArgument)
                    | (Argument, Alloca | NoAliasArgument)
                    | (Alloca | NoAliasArgument, Argument)
            )
    }

    fn classify(&self, (sigil, name): (char, &str)) -> Object {
        let has_word = |text: &str, word| Tokens::new(text).has_word(word);
        if sigil == '@' {
            let is_variable =
                |line: &&str| line.starts_with('@') && !has_word(line, "alias") && !has_word(line, "ifunc");
            return if self.module.globals.get(&unescape(name)).is_some_and(is_variable) {
                Object::Global
            } else {
                Object::Opaque
            };
        }
        match (self.arguments.get(name), self.instructions.get(name)) {
            (Some(parameter), _) if has_word(parameter, "noalias") || has_word(parameter, "byval") => {
                Object::NoAliasArgument
            }
            (Some(_), _) => Object::Argument,
            (_, Some(instruction)) if instruction.starts_with("alloca ") => Object::Alloca,
            _ => Object::Opaque,
        }
    }

    /// The pointer operand of a `getelementptr`, and the distance from it if that is constant.
    fn step<'v>(&'v self, operands: &'v str) -> Option<((char, &'v str), Option<i64>)> {
        let mut parts = items(operands).take_while(|part| !part.starts_with('!'));
        let mut element = parts.next()?;
        for keyword in ["inbounds ", "nusw ", "nuw "] {
            element = element.strip_prefix(keyword).unwrap_or(element);
        }
        let source = value_of(parts.next()?)?;
        Some((source, self.distance(element, parts)))
    }

    /// Only integer and floating-point scalars, and arrays of them, are sized; the rest would need the data layout.
    fn distance<'v>(&'v self, mut element: &'v str, indices: impl Iterator<Item = &'v str>) -> Option<i64> {
        let mut distance = 0i64;
        for (position, index) in indices.enumerate() {
            if position > 0 {
                if let Some(Token::Name('%', name)) = Tokens::new(element).next() {
                    element = self.module.types.get(name)?;
                }
                element = array_parts(element)?.1;
            }
            let index: i64 = index.rsplit(' ').next()?.parse().ok()?;
            if index != 0 {
                distance = distance.checked_add(index.checked_mul(size_of(element)?)?)?;
            }
        }
        Some(distance)
    }
}

fn array_parts(ty: &str) -> Option<(i64, &str)> {
    let (count, element) = ty.strip_prefix('[')?.strip_suffix(']')?.split_once(" x ")?;
    Some((count.parse().ok()?, element))
}

fn size_of(mut ty: &str) -> Option<i64> {
    let mut elements = 1i64;
    while let Some((count, element)) = array_parts(ty) {
        elements = elements.checked_mul(count)?;
        ty = element;
    }
    let scalar = match ty {
        "i8" => 1,
        "i16" | "half" => 2,
        "i32" | "float" => 4,
        "i64" | "double" => 8,
        _ => return None,
    };
    elements.checked_mul(scalar)
}

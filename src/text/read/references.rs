//! References to things declared elsewhere: blocks, stack objects, IR values and metadata.

use super::names::strip_name;
use super::{Done, Reader};
use crate::ir::unescape;
use crate::mir::{Block, Slot};
use crate::text::lex::*;
use nom::Parser;
use nom::character::complete::char;
use nom::combinator::opt;
use nom::sequence::preceded;

/// The numbers of registers, blocks and stack objects are below this.
const ID_LIMIT: u64 = 1_000_000_000;

#[inline]
pub(super) fn checked_id(number: u64, at: &str) -> Result<u64, Failure<'_>> {
    if number < ID_LIMIT { Ok(number) } else { fail(at, "this number is too large: an id must be below 10^9") }
}

/// A number and the optional `.name` after it.
pub(super) fn numbered_name(input: &str) -> Parsed<'_, (u64, Option<&str>)> {
    let (rest, found) = (expect("a number", digits), opt(preceded(char('.'), word))).parse(input)?;
    checked_id(found.0, input)?;
    Ok((blanks(rest), found))
}

impl<'a> Reader<'a, '_> {
    pub(super) fn block_reference(&self, input: &'a str) -> Parsed<'a, Block> {
        let (rest, (number, name)) =
            preceded(expect("a block, such as %bb.0", symbol("%bb.")), numbered_name).parse(input)?;
        let in_order = (number < self.blocks_in_order).then(|| Block::from_u32(number as u32));
        let block = in_order
            .or_else(|| self.blocks.get(&number).copied())
            .ok_or_else(|| failure(input, format!("there is no block bb.{number}")))?;
        match name {
            Some(name) if name != &self.function[self.function[block].name] => {
                fail(input, format!("bb.{number} is not called '{name}'"))
            }
            _ => Ok((rest, block)),
        }
    }

    pub(super) fn slot_reference(&self, input: &'a str) -> Parsed<'a, Slot> {
        let fixed = symbol("%fixed-stack.").map(|()| &self.fixed_slots);
        let kind = expect("a stack object, such as %stack.0", fixed.or(symbol("%stack.").map(|()| &self.slots)));
        let (after_number, (slots, number)) = (kind, expect("a number", digits)).parse(input)?;
        let undeclared = || failure(input, format!("{} is not declared", consumed(input, after_number)));
        let &slot = slots.get(&checked_id(number, input)?).ok_or_else(undeclared)?;
        let Some(at_name) = after_number.strip_prefix('.') else { return Ok((blanks(after_number), slot)) };
        let name = &self.function[self.function[slot].name];
        match strip_name(at_name, name) {
            Some(rest) if !name.is_empty() && word(rest).is_err() => Ok((blanks(rest), slot)),
            _ => fail(input, format!("this stack object is not called '{}'", expect("a name", word)(at_name)?.1)),
        }
    }

    /// `name` is free of escapes.
    pub(super) fn check_local(&self, name: &str, at: &'a str) -> Done<'a> {
        match self.ir {
            Some((_, definition)) if !definition.has_local(name) => {
                fail(at, format!("the IR function '{}' has no value or block '{name}'", self.function.name))
            }
            _ => Ok(()),
        }
    }

    /// `%ir.name` or `%ir-block.name`, by `prefix`.
    pub(super) fn ir_local(&self, prefix: &'static str, input: &'a str) -> Parsed<'a, &'a str> {
        let (rest, local) = preceded(symbol(prefix), expect("a name", name)).parse(input)?;
        self.check_local(&unescape(local), input)?;
        Ok((rest, local))
    }

    /// `@name`, as written.
    pub(super) fn global(&self, input: &'a str) -> Parsed<'a, &'a str> {
        let (rest, global) = preceded(char('@'), expect("a name", name)).parse(input)?;
        if self.ir.is_some_and(|(module, _)| !module.declares(&unescape(global))) {
            return fail(input, format!("the IR module has no global @{global}"));
        }
        let quotes = if input[1..].starts_with('"') { 2 } else { 0 };
        Ok((rest, &input[..1 + global.len() + quotes]))
    }

    /// The definition of `!number`; empty for the function's own nodes.
    pub(super) fn metadata_definition(&self, number: u32) -> Option<&'a str> {
        self.ir
            .and_then(|(module, _)| module.metadata(number))
            .or_else(|| self.metadata.contains(&number).then_some(""))
    }

    /// `!7`, or a node written in place such as `!DIExpression()`. A numbered expression reads as its text.
    pub(super) fn metadata_node(&self, input: &'a str) -> Parsed<'a, &'a str> {
        let (after_mark, _) = char('!')(input)?;
        if let (rest, Some(number)) = opt(digits).parse(after_mark)? {
            return match u32::try_from(number).ok().and_then(|number| self.metadata_definition(number)) {
                Some(node) if node.starts_with("!DIExpression(") => Ok((blanks(rest), self.metadata_node(node)?.1)),
                Some(_) => Ok((blanks(rest), consumed(input, rest))),
                None => fail(input, format!("!{number} is not defined")),
            };
        }
        let kind =
            expect("a number, DIExpression or DILocation after '!'", keyword("DIExpression").or(keyword("DILocation")));
        let (rest, fields) = preceded(kind, parenthesised).parse(after_mark)?;
        if after_mark.starts_with("DILocation") && !(fields.contains("line:") && fields.contains("scope:")) {
            return fail(input, "a DILocation needs a line and a scope");
        }
        let end = fields.as_ptr() as usize - input.as_ptr() as usize + fields.len();
        Ok((rest, &input[..end]))
    }

    pub(super) fn metadata_element(&self, input: &'a str) -> Parsed<'a, &'a str> {
        preceded(char('!'), quoted('"')).or(|input| self.metadata_node(input)).parse(input)
    }
}

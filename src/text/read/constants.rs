//! Operands other than registers. Those that no pass looks into are checked, then kept as text.

use super::Reader;
use super::references::numbered_name;
use crate::ir::unescape;
use crate::mir::{Mask, Operand, SymbolKind};
use crate::text::lex::*;
use crate::text::write::write_offset;
use nom::Parser;
use nom::combinator::{opt, peek};
use nom::multi::{separated_list0, separated_list1};
use nom::sequence::{delimited, preceded, terminated};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Compiled code has fewer lists of target flags in a function.
const MOST_KNOWN_FLAGS: usize = 8;

const FLOAT_TYPES: [&str; 7] = ["half", "bfloat", "float", "double", "x86_fp80", "fp128", "ppc_fp128"];
const INT_PREDICATES: [&str; 10] = ["eq", "ne", "sgt", "sge", "slt", "sle", "ugt", "uge", "ult", "ule"];
const FLOAT_PREDICATES: [&str; 16] =
    ["false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true"];

fn in_parentheses<'a, T>(
    inside: impl Parser<&'a str, Output = T, Error = SyntaxError<'a>>,
) -> impl Parser<&'a str, Output = T, Error = SyntaxError<'a>> {
    delimited(demand("("), inside, demand(")"))
}

fn word_among<'a>(what: &'static str, is_known: impl Fn(&str) -> bool) -> impl FnMut(&'a str) -> Parsed<'a, &'a str> {
    move |input| match expect(what, word)(input)? {
        (rest, found) if is_known(found) => Ok((rest, found)),
        (_, found) => fail(input, format!("'{found}' is not {what}")),
    }
}

/// `<mcsymbol name>`, as written. llc prints an unnamed label with no name at all.
pub(super) fn label(input: &str) -> Parsed<'_, &str> {
    let (rest, _) = (symbol("<mcsymbol"), opt(name), demand(">")).parse(input)?;
    Ok((rest, consumed(input, rest)))
}

fn without_comment(text: &str) -> &str {
    let mut is_quoted = false;
    let start = text.bytes().position(|byte| {
        is_quoted ^= byte == b'"';
        byte == b';' && !is_quoted
    });
    text[..start.unwrap_or(text.len())].trim_end()
}

/// The new number of a constant or jump table.
fn renumbered<'a>(input: &'a str, prefix: &'static str, numbers: &FxHashMap<u64, u64>) -> Parsed<'a, u64> {
    let (rest, (number, _)) = preceded(symbol(prefix), numbered_name).parse(input)?;
    numbers
        .get(&number)
        .map_or_else(|| fail(input, format!("{prefix}{number} is not declared")), |&new| Ok((rest, new)))
}

impl<'a> Reader<'a, '_> {
    fn symbol_operand(&mut self, kind: SymbolKind, text: &str) -> Operand {
        Operand::Symbol(kind, self.function.keep(text))
    }

    /// Keeps `text` and reads the offset that may follow it.
    fn offset_operand(&mut self, kind: SymbolKind, text: &str, rest: &'a str) -> Parsed<'a, Operand> {
        let (rest, offset) = offset(rest)?;
        let text = self.function.keep_with(|pool| {
            pool.push_str(text);
            write_offset(pool, offset);
        });
        Ok((rest, Operand::Symbol(kind, text)))
    }

    /// An operand that starts with `%` and is not a register.
    pub(super) fn percent_operand(&mut self, input: &'a str) -> Option<Parsed<'a, Operand>> {
        let (_, kind) = register_name(&input[1..]).ok().filter(|(rest, _)| rest.starts_with('.'))?;
        Some(match kind {
            "bb" => self.block_reference(input).map(|(rest, block)| (rest, block.into())),
            "stack" | "fixed-stack" => self.slot_reference(input).map(|(rest, slot)| (rest, slot.into())),
            "subreg" => {
                self.subreg_index(&input["%subreg.".len()..]).map(|(rest, index)| (rest, Operand::Imm(index.0.into())))
            }
            "const" => renumbered(input, "%const.", &self.constants).and_then(|(rest, number)| {
                self.offset_operand(SymbolKind::ConstantPool, &format!("%const.{number}"), rest)
            }),
            "jump-table" => renumbered(input, "%jump-table.", &self.jump_tables).map(|(rest, number)| {
                (rest, self.symbol_operand(SymbolKind::JumpTable, &format!("%jump-table.{number}")))
            }),
            "ir" | "ir-block" => fail(input, "expected a machine operand, not a value of the IR"),
            _ => return None,
        })
    }

    /// An operand that starts with a punctuation mark other than `%` and `$`.
    pub(super) fn marked_operand(&mut self, input: &'a str) -> Parsed<'a, Operand> {
        let (kind, (rest, text)) = match input.as_bytes().first() {
            Some(b'@') => (SymbolKind::Global, self.global(input)?),
            Some(b'&') => (
                SymbolKind::External,
                expect("a name", name)(&input[1..]).map(|(rest, _)| (rest, consumed(input, rest)))?,
            ),
            Some(b'<') => (SymbolKind::Label, expect("a machine operand", label)(input)?),
            Some(b'!') => {
                return self
                    .metadata_node(input)
                    .map(|(rest, text)| (rest, self.symbol_operand(SymbolKind::Metadata, text)));
            }
            // An immediate in a target's own notation.
            Some(b'.') => return word(input).map(|(rest, text)| (rest, self.symbol_operand(SymbolKind::Other, text))),
            _ => return fail(input, "expected a machine operand"),
        };
        self.offset_operand(kind, text, rest)
    }

    /// An operand that starts with the word `first`, after which comes `rest`.
    pub(super) fn keyword_operand(&mut self, input: &'a str, first: &'a str, rest: &'a str) -> Parsed<'a, Operand> {
        let machine = self.function.machine;
        if first == "target-flags" {
            return self.flagged_operand(rest);
        } else if let Some(number) = machine.mask_number(first) {
            return Ok((rest, Operand::Mask(Mask::Named(number))));
        }
        let registers = || {
            in_parentheses(separated_list0(
                symbol(","),
                preceded(peek(symbol("$")), |input| self.physical_register(input)),
            ))
        };
        let (rest, has_offset) = match first {
            "CustomRegMask" => {
                let (rest, preserved) = in_parentheses(terminated(
                    separated_list0(
                        symbol(","),
                        opt(preceded(peek(symbol("$")), |input| self.physical_register(input))),
                    ),
                    opt(symbol(",")),
                ))
                .parse(rest)?;
                let mut words = vec![0; machine.reg_count().div_ceil(64)];
                for reg in preserved.iter().flatten() {
                    words[reg.index() / 64] |= 1 << (reg.0 % 64);
                }
                self.function.custom_masks.push(words);
                return Ok((rest, Operand::Mask(Mask::Custom(self.function.custom_masks.len() as u32 - 1))));
            }
            "liveout" => (registers().parse(rest)?.0, false),
            "blockaddress" => (self.block_address(rest)?.0, true),
            "target-index" => (
                in_parentheses(word_among("a target index", |name| machine.spells("target-indices", name)))
                    .parse(rest)?
                    .0,
                true,
            ),
            _ => match self.cfi(first, rest) {
                Some(parsed) => return parsed.map(|(rest, directive)| (rest, Operand::Cfi(directive))),
                None => (self_contained(first, rest)?.0, false),
            },
        };
        let kind = SymbolKind::Other;
        let text = without_comment(consumed(input, rest));
        if has_offset { self.offset_operand(kind, text, rest) } else { Ok((rest, self.symbol_operand(kind, text))) }
    }

    fn block_address(&self, input: &'a str) -> Parsed<'a, ()> {
        let (at_function, ()) = demand("(")(input)?;
        let (at_block, function) =
            terminated(expect("a function", |input| self.global(input)), demand(",")).parse(at_function)?;
        let (rest, block) = expect("an IR block", preceded(symbol("%ir-block."), name))(at_block)?;
        if let Some((module, _)) = self.ir {
            let definition = module.definition(&unescape(function[1..].trim_matches('"')));
            if !definition
                .ok_or_else(|| failure(at_function, "expected a function that the module defines"))?
                .has_local(&unescape(block))
            {
                return fail(at_block, format!("{function} has no block '{block}'"));
            }
        }
        demand(")")(rest)
    }

    /// Reads the list after `target-flags`, and returns the whole prefix as it is printed.
    fn target_flags(&mut self, input: &'a str) -> Parsed<'a, Rc<str>> {
        for (written, prefix) in &self.known_target_flags {
            if let Some(rest) = input.strip_prefix(written) {
                return Ok((blanks(rest), Rc::clone(prefix)));
            }
        }
        let machine = self.function.machine;
        let flag = word_among("a target flag", |flag| {
            machine.spells("direct-flags", flag) || machine.spells("bitmask-flags", flag)
        });
        let (rest, mut flags) = in_parentheses(separated_list1(symbol(","), flag)).parse(input)?;
        flags.sort_by_key(|flag| machine.words("bitmask-flags").position(|known| known == *flag));
        let prefix: Rc<str> = format!("target-flags({}) ", flags.join(", ")).into();
        let written = consumed(input, rest);
        if self.known_target_flags.len() < MOST_KNOWN_FLAGS && !written.contains(';') {
            self.known_target_flags.push((written, Rc::clone(&prefix)));
        }
        Ok((rest, prefix))
    }

    fn flagged_operand(&mut self, input: &'a str) -> Parsed<'a, Operand> {
        let (at_operand, prefix) = self.target_flags(input)?;
        if at_operand.starts_with("target-flags") {
            return fail(at_operand, "target flags are given twice");
        }
        let (rest, operand) = self.operand(at_operand)?;
        let flagged = match operand {
            Operand::Symbol(kind, text) => self.symbol_operand(kind, &[&*prefix, &self.function[text]].concat()),
            Operand::Imm(value) => self.symbol_operand(SymbolKind::Other, &format!("{prefix}{value}")),
            Operand::Block(block) => Operand::FlaggedBlock(block, self.function.keep(&prefix)),
            _ => return fail(at_operand, "this kind of operand cannot have target flags"),
        };
        Ok((rest, flagged))
    }
}

/// What follows the keyword `first` in operands that refer to nothing in the function.
fn self_contained<'a>(first: &'a str, input: &'a str) -> Parsed<'a, ()> {
    let is_integer_type = first.strip_prefix(['i', 's', 'p']).is_some_and(|bits| bits.parse::<u32>().is_ok());
    let element = || expect("a number or 'undef'", integer.map(|_| ()).or(keyword("undef")));
    let number = || expect("an unsigned number", unsigned);
    let rest = match first {
        "intrinsic" => {
            in_parentheses(expect("an intrinsic, such as @llvm.trap", preceded(symbol("@"), name))).parse(input)?.0
        }
        "intpred" => {
            in_parentheses(word_among("an integer predicate", |name| INT_PREDICATES.contains(&name))).parse(input)?.0
        }
        "floatpred" => {
            in_parentheses(word_among("a float predicate", |name| FLOAT_PREDICATES.contains(&name))).parse(input)?.0
        }
        "shufflemask" => in_parentheses(separated_list1(symbol(","), element())).parse(input)?.0,
        "dbg-instr-ref" => in_parentheses((number(), demand(","), number())).parse(input)?.0,
        "lanemask" => in_parentheses(number()).parse(input)?.0,
        _ if is_integer_type || FLOAT_TYPES.contains(&first) => {
            let (rest, literal) = span(input, |byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
            let is_number = literal.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first));
            if !is_number && !matches!(literal, "true" | "false") {
                return fail(input, "expected a number after its type");
            }
            blanks(rest)
        }
        _ => return fail(first, "expected a machine operand"),
    };
    Ok((rest, ()))
}

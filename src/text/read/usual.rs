//! The commonest operands, in llc's own spelling, read in few steps. Whatever is not plainly one of them is left to the
//! general parser, and so is every error.

use super::Reader;
use crate::mir::{Block, Edge, Operand, Probability, Reg, RegFlags, RegOperand, VReg};
use crate::text::lex::span;

/// No number of this many digits overflows.
const MOST_DIGITS: usize = 18;

/// What follows an operand that ends at the start of `input`, if one does.
#[inline(always)]
fn after_operand(input: &str) -> Option<&str> {
    match input.as_bytes() {
        [b',' | b'\n', ..] => Some(input),
        [b' ', b'=', ..] | [b' ', b':', b':', ..] => Some(&input[1..]),
        _ => None,
    }
}

#[inline(always)]
fn number(input: &str) -> Option<(&str, u64)> {
    let mut value = 0;
    for (count, byte) in input.bytes().enumerate().take(MOST_DIGITS) {
        if !byte.is_ascii_digit() {
            return (count > 0).then(|| (&input[count..], value));
        }
        value = value * 10 + u64::from(byte - b'0');
    }
    None
}

#[inline(always)]
fn flag(input: &str) -> Option<(&str, RegFlags)> {
    let spelled = |word: &str, flag| Some((input.strip_prefix(word)?, flag));
    match input.as_bytes().first()? {
        b'k' => spelled("killed ", RegFlags::KILL),
        b'r' => spelled("renamable ", RegFlags::RENAMABLE),
        b'd' => spelled("dead ", RegFlags::DEAD),
        b'i' => spelled("implicit ", RegFlags::IMPLICIT)
            .or_else(|| spelled("implicit-def ", RegFlags::IMPLICIT | RegFlags::DEF)),
        _ => None,
    }
}

impl<'a> Reader<'a, '_> {
    #[inline(always)]
    pub(super) fn usual_operand(&self, input: &'a str) -> Option<(&'a str, Operand)> {
        if let Some((rest, value)) = number(input) {
            return Some((after_operand(rest)?, Operand::Imm(value as i64)));
        }
        if let Some(digits) = input.strip_prefix("%bb.") {
            let (rest, block) = self.numbered_block(digits)?;
            return Some((after_operand(rest)?, block.into()));
        }
        self.usual_register(input, RegFlags::empty()).map(|(rest, operand)| (rest, operand.into()))
    }

    #[inline(always)]
    pub(super) fn usual_register(&self, mut input: &'a str, mut flags: RegFlags) -> Option<(&'a str, RegOperand)> {
        while let Some((rest, flag)) = flag(input).filter(|&(_, flag)| !flags.intersects(flag)) {
            input = rest;
            flags |= flag;
        }
        if flags.contains(if flags.contains(RegFlags::DEF) { RegFlags::KILL } else { RegFlags::DEAD }) {
            return None;
        }
        let (rest, reg) = match input.strip_prefix('%') {
            Some(digits) => self.declared_register(digits)?,
            None => self.named_register(input.strip_prefix('$')?)?,
        };
        Some((after_operand(rest)?, RegOperand::read(reg).with(flags)))
    }

    /// `%bb.1(0x40000000)`, in a list of successors.
    pub(super) fn usual_successor(&self, input: &'a str) -> Option<(&'a str, Edge)> {
        let (rest, to) = self.numbered_block(input.strip_prefix("%bb.")?)?;
        let (digits, rest) = rest.strip_prefix("(0x")?.split_at_checked(8)?;
        let weight = digits.chars().try_fold(0, |weight, digit| Some(weight << 4 | digit.to_digit(16)?))?;
        Some((after_operand(rest.strip_prefix(')')?)?, Edge { to, probability: Probability(weight) }))
    }

    #[inline(always)]
    fn numbered_block(&self, input: &'a str) -> Option<(&'a str, Block)> {
        let (rest, block) = number(input).filter(|&(_, block)| block < self.blocks_in_order)?;
        Some((rest, Block::from_u32(block as u32)))
    }

    /// A virtual register that has its class, which the text may repeat.
    #[inline(always)]
    fn declared_register(&self, input: &'a str) -> Option<(&'a str, Reg)> {
        let (mut rest, number) = number(input).filter(|&(_, number)| number < self.regs_in_order)?;
        let reg = VReg::from_u32(number as u32);
        let class = self.function.try_class(reg)?;
        if let Some(name) = rest.strip_prefix(':') {
            rest = name.strip_prefix(self.function.machine.class_name(class))?;
        }
        Some((rest, reg.into()))
    }

    #[inline(always)]
    fn named_register(&self, input: &'a str) -> Option<(&'a str, Reg)> {
        let (rest, name) = span(input, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        Some((rest, self.function.machine.reg_named(name)?.into()))
    }
}

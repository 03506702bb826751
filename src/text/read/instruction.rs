//! One instruction: definitions, flags, opcode, operands, annotations and memory operands.

use super::constants::label;
use super::registers::register_flag;
use super::{Done, Reader};
use crate::machine::{PReg, Property};
use crate::mir::{InstFlags, Instr, Notes, Operand, RegFlags, RegOperand};
use crate::text::lex::*;
use nom::Parser;
use smallvec::SmallVec;
use std::num::NonZeroU32;

/// Operand positions are 16 bits wide in ties; a PHI or a call may still have more operands.
const LAST_TIEABLE: usize = u16::MAX as usize - 1;

fn ends_operands(input: &str) -> bool {
    matches!(input.as_bytes(), [] | [b'\n' | b'{' | b'}', ..] | [b':', b':', ..])
}

impl<'a> Reader<'a, '_> {
    pub(super) fn operand(&mut self, input: &'a str) -> Parsed<'a, Operand> {
        match input.as_bytes() {
            [b'$', ..] | [b'%', b'0'..=b'9', ..] => {}
            [b'0'..=b'9' | b'-', ..] => return expect("a machine operand", integer.map(Operand::Imm))(input),
            [b'%', ..] => {
                if let Some(parsed) = self.percent_operand(input) {
                    return parsed;
                }
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                let (rest, first) = word(input)?;
                if register_flag(first).is_none() && first != "_" {
                    return self.keyword_operand(input, first, rest);
                }
            }
            _ => return self.marked_operand(input),
        }
        self.register_operand(input, RegFlags::empty()).map(|(rest, operand)| (rest, operand.into()))
    }

    /// Reads into `instr`, whose buffers serve one instruction after another.
    pub(super) fn instruction(&mut self, input: &'a str, instr: &mut Instr) -> Parsed<'a, ()> {
        instr.flags = InstFlags::empty();
        instr.operands.clear();
        instr.memory.clear();
        instr.notes = Notes { source: offset_in(self.file, input), ..Notes::NONE };
        let (rest, ()) = self.definitions(input, instr)?;
        let (rest, ()) = self.flags_and_opcode(rest, instr)?;
        let (mut rest, ()) = self.operand_list(rest, instr)?;
        let mut separator = "::";
        while let Some(at) = rest.strip_prefix(separator) {
            let access;
            (rest, access) = self.memory_operand(blanks(at))?;
            instr.memory.push(access);
            separator = ",";
        }
        if !ends_operands(rest) || rest.starts_with(':') {
            return fail(rest, "expected ',' or the end of the instruction");
        }
        self.check_implicit_operands(instr, input)?;
        self.settle_ties(instr, input)?;
        Ok((rest, ()))
    }

    fn definitions(&mut self, mut input: &'a str, instr: &mut Instr) -> Parsed<'a, ()> {
        let is_flag = |input| word(input).is_ok_and(|(_, first)| register_flag(first).is_some() || first == "_");
        while input.starts_with(['%', '$'])
            || !input.starts_with(|first: char| first.is_ascii_uppercase()) && is_flag(input)
        {
            let (rest, def) = match self.usual_register(input, RegFlags::DEF) {
                Some(found) => found,
                None => self.register_operand(input, RegFlags::DEF)?,
            };
            instr.operands.push(def.into());
            match rest.strip_prefix(',') {
                Some(next) => input = blanks(next),
                None => return demand("=")(rest),
            }
        }
        Ok((input, ()))
    }

    fn flags_and_opcode(&self, mut input: &'a str, instr: &mut Instr) -> Parsed<'a, ()> {
        loop {
            let (rest, name) = expect("a machine instruction", word)(input)?;
            if let Some(opcode) = self.function.machine.opcode_named(name) {
                instr.opcode = opcode;
                return Ok((rest, ()));
            }
            let Some(bit) = InstFlags::KEYWORDS.iter().position(|&keyword| keyword == name) else {
                return fail(input, format!("unknown instruction '{name}' on {}", self.target.name()));
            };
            instr.flags |= InstFlags::from_bits_retain(1 << bit);
            input = rest;
        }
    }

    fn operand_list(&mut self, mut input: &'a str, instr: &mut Instr) -> Parsed<'a, ()> {
        let mut annotations = String::new();
        while !ends_operands(input) {
            let rest = if let Some((rest, operand)) = self.usual_operand(input) {
                instr.operands.push(operand);
                rest
            } else if let Some(rest) = self.annotation(input, instr, &mut annotations)? {
                rest
            } else {
                let (rest, operand) = self.operand(input)?;
                instr.operands.push(operand);
                rest
            };
            input = match rest.strip_prefix(',') {
                Some(next) => blanks(next),
                None if ends_operands(rest) => rest,
                None => return fail(rest, "expected ',' before the next operand"),
            };
        }
        if !annotations.is_empty() {
            instr.notes.annotations = self.function.keep(&annotations[2..]);
        }
        Ok((input, ()))
    }

    /// Reads what may follow the operands, if `input` starts with such a thing.
    fn annotation(
        &mut self,
        input: &'a str,
        instr: &mut Instr,
        others: &mut String,
    ) -> Result<Option<&'a str>, Failure<'a>> {
        if !matches!(input.as_bytes(), [b'd', b'e', b'a' | b'b', ..] | [b'p' | b'h' | b'm', ..] | [b'c', b'f', ..]) {
            return Ok(None);
        }
        let (at, key) = word(input)?;
        let node = |input| expect("a metadata node", |input| self.metadata_node(input))(input);
        let (rest, value) = match key {
            "debug-location" => {
                let (rest, location) = node(at)?;
                let definition =
                    location[1..].parse().ok().and_then(|number| self.metadata_definition(number)).unwrap_or(location);
                if !definition.trim_start_matches("distinct ").starts_with("!DILocation") {
                    return fail(at, "expected a DILocation");
                }
                instr.notes.debug_location = self.function.keep(location);
                return Ok(Some(rest));
            }
            "debug-instr-number" => {
                let (rest, number) = expect("an instruction number", unsigned32)(at)?;
                instr.notes.debug_number = NonZeroU32::new(number);
                return Ok(Some(rest));
            }
            "pre-instr-symbol" | "post-instr-symbol" => expect("a symbol, such as <mcsymbol .Ltmp0>", label)(at)?,
            "heap-alloc-marker" | "pcsections" => node(at)?,
            // llc prints this and cannot read it. It only relaxes the memory model, so the code is right without.
            "mmra" => return Ok(Some(node(at)?.0)),
            "cfi-type" => expect("a number", unsigned32)(at).map(|(rest, _)| (rest, consumed(at, rest)))?,
            "deactivation-symbol" => expect("a global", |input| self.global(input))(at)?,
            _ => return Ok(None),
        };
        others.extend([", ", key, " ", value]);
        Ok(Some(rest))
    }

    /// Calls aside, an instruction must spell out the implicit operands of its opcode.
    fn check_implicit_operands(&self, instr: &mut Instr, at: &'a str) -> Done<'a> {
        let machine = self.function.machine;
        let desc = machine.desc(instr.opcode);
        if desc.is(Property::Call) {
            return Ok(());
        }
        for (regs, is_def) in [(desc.implicit_defs(), true), (desc.implicit_uses(), false)] {
            for &reg in regs {
                if instr.view().regs().any(|operand| operand.reg == reg && operand.is_def() == is_def) {
                    continue;
                }
                // For 32-lane waves llc prints half of a register, and then demands the whole.
                let is_half = |part: PReg| {
                    machine.units(part).len() * 2 == machine.units(reg).len() && machine.overlap(part, reg)
                };
                let stands_in = |operand: &&mut RegOperand| {
                    operand.is_implicit() && operand.is_def() == is_def && operand.reg.phys().is_some_and(is_half)
                };
                // llc's x87 stackifier leaves out reads of its reserved registers, and then demands them.
                let is_reserved = || {
                    let reserved = self.target.reserved(&self.function);
                    machine.units(reg).iter().all(|&unit| reserved.contains(unit))
                };
                if !is_def && !instr.regs_mut().any(|operand| stands_in(&operand)) && is_reserved() {
                    instr.operands.push(RegOperand::read(reg).with(RegFlags::IMPLICIT).into());
                    continue;
                }
                let flag = if is_def { "implicit-def" } else { "implicit" };
                let missing = || failure(at, format!("the operand '{flag} ${}' is missing", machine.reg_name(reg)));
                instr.regs_mut().find(stands_in).ok_or_else(missing)?.reg = reg.into();
            }
        }
        Ok(())
    }

    /// Completes the ties that the text gives, adds the opcode's, and puts implicit operands last.
    fn settle_ties(&self, instr: &mut Instr, at: &'a str) -> Done<'a> {
        let mut ties = SmallVec::<[_; 2]>::new();
        let mut has_implicit = false;
        let mut is_in_order = true;
        for (used, operand) in instr.operands.iter().enumerate() {
            is_in_order &= operand.is_implicit() || !has_implicit;
            has_implicit |= operand.is_implicit();
            if let Some(def) = operand.reg().and_then(|operand| operand.tie) {
                ties.push((usize::from(def), used));
            }
        }
        if !is_in_order && ties.is_empty() && !instr.view().is_inline_asm() {
            instr.operands.sort_by_key(Operand::is_implicit);
        }
        for &(def, used) in &ties {
            let is_free_def =
                instr.operands.get(def).and_then(Operand::reg).is_some_and(|def| def.is_def() && def.tie.is_none());
            if !is_free_def || used.max(def) > LAST_TIEABLE {
                return fail(
                    at,
                    format!("operand {used} is tied to operand {def}, which is not a definition free to be tied"),
                );
            }
            instr.tie(def, used);
        }
        instr.apply_constraints(self.function.machine);
        Ok(())
    }
}

//! The operand of a `CFI_INSTRUCTION`.

use super::Reader;
use super::constants::label;
use crate::machine::PReg;
use crate::mir::Cfi;
use crate::text::lex::*;
use nom::Parser;
use nom::combinator::{opt, peek};
use nom::multi::separated_list1;
use nom::sequence::{preceded, separated_pair};

fn number(input: &str) -> Parsed<'_, i32> {
    let (rest, number) = expect("a number", integer)(input)?;
    Ok((rest, i32::try_from(number).map_err(|_| failure(input, "a CFI offset must fit in 32 bits"))?))
}

impl<'a> Reader<'a, '_> {
    /// The directive called `name`, whose arguments start at `input`, if there is one of that name.
    pub(super) fn cfi(&mut self, name: &str, input: &'a str) -> Option<Parsed<'a, Cfi>> {
        // llc prints a label here, mostly an empty one, and cannot read it.
        let input = opt(label).parse(input).ok()?.0;
        if name == "escape" {
            return Some(self.cfi_bytes(input));
        }
        let reg = |input| self.cfi_register(input);
        let reg_and_number = separated_pair(reg, demand(","), number);
        Some(match name {
            "def_cfa" => reg_and_number.map(|(reg, offset)| Cfi::DefCfa(reg, offset)).parse(input),
            "def_cfa_register" => reg.map(Cfi::DefCfaRegister).parse(input),
            "def_cfa_offset" => number.map(Cfi::DefCfaOffset).parse(input),
            "adjust_cfa_offset" => number.map(Cfi::AdjustCfaOffset).parse(input),
            "llvm_def_aspace_cfa" => separated_pair(reg_and_number, demand(","), number)
                .map(|((reg, offset), space)| Cfi::DefAspaceCfa(reg, offset, space))
                .parse(input),
            "offset" => reg_and_number.map(|(reg, offset)| Cfi::Offset(reg, offset)).parse(input),
            "rel_offset" => reg_and_number.map(|(reg, offset)| Cfi::RelOffset(reg, offset)).parse(input),
            "register" => separated_pair(reg, demand(","), reg).map(|(reg, to)| Cfi::Register(reg, to)).parse(input),
            "restore" => reg.map(Cfi::Restore).parse(input),
            "same_value" => reg.map(Cfi::SameValue).parse(input),
            "undefined" => reg.map(Cfi::Undefined).parse(input),
            "remember_state" => Ok((input, Cfi::RememberState)),
            "restore_state" => Ok((input, Cfi::RestoreState)),
            "window_save" => Ok((input, Cfi::WindowSave)),
            "negate_ra_sign_state" => Ok((input, Cfi::NegateRaSignState)),
            "negate_ra_sign_state_with_pc" => Ok((input, Cfi::NegateRaSignStateWithPc)),
            _ => return None,
        })
    }

    fn cfi_register(&self, input: &'a str) -> Parsed<'a, PReg> {
        let (rest, reg) = self.physical_register(input)?;
        let named = self.function.machine.cfi_register(reg);
        Ok((rest, named.ok_or_else(|| failure(input, "this register has no DWARF number"))?))
    }

    fn cfi_bytes(&mut self, input: &'a str) -> Parsed<'a, Cfi> {
        let byte = expect("a hexadecimal byte", preceded(peek(symbol("0x")), unsigned));
        let (rest, bytes) = separated_list1(symbol(","), byte).parse(input)?;
        if bytes.iter().any(|&byte| byte > 0xff) {
            return fail(input, "a CFI escape is made of bytes");
        }
        let spelled: Vec<String> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
        Ok((rest, Cfi::Escape(self.function.keep(&spelled.join(", ")))))
    }
}

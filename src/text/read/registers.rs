//! Registers and register operands: flags, sub-register index, class, type and tie.

use super::references::checked_id;
use super::{Done, Reader, whole};
use crate::machine::{PReg, SubReg};
use crate::mir::{Reg, RegConstraint, RegFlags, RegOperand, VReg, VRegData};
use crate::text::lex::*;
use crate::text::yaml::Node;
use nom::Parser;
use nom::branch::alt;
use nom::character::complete::char;
use nom::combinator::opt;
use nom::sequence::{preceded, terminated};

/// llc reads no scalar type with this many bits.
pub(super) const SCALAR_LIMIT: u64 = 1 << 16;

pub(super) fn register_flag(word: &str) -> Option<RegFlags> {
    Some(match word {
        "killed" => RegFlags::KILL,
        "renamable" => RegFlags::RENAMABLE,
        "implicit" => RegFlags::IMPLICIT,
        "implicit-def" => RegFlags::IMPLICIT | RegFlags::DEF,
        "dead" => RegFlags::DEAD,
        "def" => RegFlags::DEF,
        "undef" => RegFlags::UNDEF,
        "internal" => RegFlags::INTERNAL,
        "early-clobber" => RegFlags::EARLY_CLOBBER,
        "debug-use" => RegFlags::empty(),
        _ => return None,
    })
}

/// A GlobalISel type.
pub(super) struct LowLevelType<'a> {
    pub text: &'a str,
    pub bits: u64,
}

impl<'a> Reader<'a, '_> {
    /// Registers are renumbered in the order in which the text first names them, as in llc.
    #[inline]
    pub(super) fn numbered_vreg(&mut self, number: u64) -> VReg {
        if number < self.regs_in_order {
            return VReg::from_u32(number as u32);
        }
        let vregs = &mut self.function.vregs;
        if number == self.regs_in_order && number == vregs.len() as u64 {
            self.regs_in_order += 1;
            return vregs.push(VRegData::default());
        }
        *self.numbered_regs.entry(number).or_insert_with(|| vregs.push(VRegData::default()))
    }

    fn named_vreg(&mut self, name: &'a str) -> VReg {
        let function = &mut self.function;
        *self.named_regs.entry(name).or_insert_with(|| {
            let name = function.keep(name);
            function.vregs.push(VRegData { name, ..VRegData::default() })
        })
    }

    pub(super) fn physical_register(&self, input: &'a str) -> Parsed<'a, PReg> {
        let Some(Ok((rest, name))) = input.strip_prefix('$').map(register_name) else {
            return fail(input, "expected a named register, such as $sp");
        };
        let reg = self
            .function
            .machine
            .reg_named(name)
            .ok_or_else(|| failure(input, format!("unknown register '${name}'")))?;
        Ok((rest, reg))
    }

    pub(super) fn physical_registers(&self, list: &[Node<'a>]) -> Result<Vec<PReg>, Failure<'a>> {
        list.iter().map(|node| self.listed_register(node)).collect()
    }

    /// A physical register where `$noreg` has no meaning.
    pub(super) fn listed_register(&self, node: &Node<'a>) -> Result<PReg, Failure<'a>> {
        let reg = whole(self.physical_register(node.raw()?))?;
        if reg == PReg::NONE { fail(node.at(), "$noreg cannot stand here") } else { Ok(reg) }
    }

    pub(super) fn register(&mut self, input: &'a str) -> Parsed<'a, Reg> {
        let known = self.function.vregs.len();
        let (rest, reg) = match input.as_bytes() {
            [b'$', ..] => return self.physical_register(input).map(|(rest, reg)| (rest, reg.into())),
            [b'%', b'0'..=b'9', ..] => {
                let (rest, number) = digits(&input[1..])?;
                (blanks(rest), self.numbered_vreg(checked_id(number, input)?))
            }
            [b'%', ..] => register_name(&input[1..]).map(|(rest, name)| (rest, self.named_vreg(name)))?,
            _ => return keyword("_").map(|()| Reg::NONE).parse(input),
        };
        if self.function.vregs.len() > known {
            self.unclassified.push((reg, consumed(input, rest)));
        }
        Ok((rest, reg.into()))
    }

    /// Gives `reg` the class or bank called `name`.
    pub(super) fn constrain(&mut self, reg: VReg, name: &'a str) -> Done<'a> {
        let machine = self.function.machine;
        let old = self.function.vregs[reg].constraint;
        let old_name = match old {
            RegConstraint::Unknown => None,
            RegConstraint::Class(class) => Some(machine.class_name(class)),
            RegConstraint::Bank(bank) => Some(&self.function[bank]),
        };
        self.function.vregs[reg].constraint = match (old_name, name) {
            (Some(old), _) if old == name => return Ok(()),
            (Some(old), _) => return fail(name, format!("this register was given '{old}' before")),
            (None, _) => match machine.class_named(name) {
                Some(class) if machine.class_is_allocatable(class) => RegConstraint::Class(class),
                Some(_) => {
                    return fail(name, format!("a virtual register cannot have the unallocatable class '{name}'"));
                }
                None if name == "_" || machine.spells("banks", name) => RegConstraint::Bank(self.function.keep(name)),
                None => return fail(name, format!("unknown register class or bank '{name}'")),
            },
        };
        Ok(())
    }

    pub(super) fn check_classes(&self) -> Done<'a> {
        let is_unknown = |&&(reg, _): &&(VReg, &str)| self.function.vregs[reg].constraint == RegConstraint::Unknown;
        self.unclassified
            .iter()
            .find(is_unknown)
            .map_or(Ok(()), |&(_, at)| fail(at, format!("{at} is never given a class or bank")))
    }

    pub(super) fn subreg_index(&self, input: &'a str) -> Parsed<'a, SubReg> {
        let (rest, name) = expect("a sub-register index", word)(input)?;
        let index = self.function.machine.subreg_named(name);
        Ok((rest, index.ok_or_else(|| failure(input, format!("unknown sub-register index '{name}'")))?))
    }

    /// A register operand. Its `tie` is set only where the text says `(tied-def N)`.
    pub(super) fn register_operand(&mut self, input: &'a str, mut flags: RegFlags) -> Parsed<'a, RegOperand> {
        let mut rest = input;
        while rest.as_bytes().first().is_some_and(u8::is_ascii_lowercase) {
            let (after, flag) = word(rest)?;
            let Some(flag) = register_flag(flag) else { break };
            if !flag.is_empty() && flags.contains(flag) {
                return fail(rest, "this register flag is given twice");
            }
            rest = after;
            flags |= flag;
        }
        let (rest, reg) = expect("a register", |input| self.register(input))(rest)?;
        let mut operand = RegOperand::read(reg).with(flags);
        let rest = if rest.starts_with(['.', ':', '(']) { self.register_suffixes(rest, &mut operand)?.0 } else { rest };
        if flags.contains(RegFlags::DEF | RegFlags::KILL) || operand.is_use() && operand.is_dead() {
            return fail(input, "only a use can be killed, and only a definition dead");
        }
        if operand.is_def()
            && let Some(data) = reg.virt().map(|reg| &self.function.vregs[reg])
            && matches!(data.constraint, RegConstraint::Bank(_))
            && data.ty.is_empty()
        {
            return fail(input, "a generic virtual register needs a type");
        }
        Ok((rest, operand))
    }

    fn register_suffixes(&mut self, input: &'a str, operand: &mut RegOperand) -> Parsed<'a, ()> {
        let reg = operand.reg;
        let vreg =
            |what: &str| reg.virt().ok_or_else(|| failure(input, format!("only a virtual register can have {what}")));
        let mut rest = input;
        if let Some(index) = rest.strip_prefix('.') {
            (rest, operand.sub) = self.subreg_index(index)?;
            vreg("a sub-register index")?;
        }
        if let Some(class) = rest.strip_prefix(':').filter(|class| !class.starts_with(':')) {
            let (after, name) = expect("a register class, a bank or '_'", word)(blanks(class))?;
            self.constrain(vreg("a class")?, name)?;
            rest = after;
        }
        let Some(mut inside) = rest.strip_prefix('(').map(blanks) else { return Ok((rest, ())) };
        let tie = opt(preceded(keyword("tied-def"), expect("an operand number", unsigned32))).parse(inside)?;
        if let (after, Some(def)) = tie {
            operand.tie = Some(def.min(u16::MAX.into()) as u16);
            if !operand.is_use() {
                return fail(inside, "only a use can be tied to a definition");
            }
            let (rest, ()) = demand(")")(after)?;
            let Some(ty) = rest.strip_prefix('(') else { return Ok((rest, ())) };
            inside = blanks(ty);
        }
        let (after, ty) = self.low_level_type(inside)?;
        let reg = vreg("a type")?;
        match self.function.vregs[reg].ty {
            old if old.is_empty() => self.function.vregs[reg].ty = self.function.keep(ty.text),
            old if !self.function[old].split_whitespace().eq(ty.text.split_whitespace()) => {
                return fail(inside, format!("this register had the type {} before", &self.function[old]));
            }
            _ => {}
        }
        demand(")")(after)
    }

    fn scalar_type(&self, input: &'a str) -> Parsed<'a, u64> {
        let (rest, (kind, number)) =
            (alt((char('s'), char('p'))), expect("a number after 's' or 'p'", unsigned)).parse(input)?;
        match kind {
            's' if number < SCALAR_LIMIT => Ok((rest, number)),
            'p' if number < 1 << 24 => Ok((rest, self.target.pointer_bits(number as u32).into())),
            _ => fail(input, "the size or address space of this type is too large"),
        }
    }

    pub(super) fn low_level_type(&self, input: &'a str) -> Parsed<'a, LowLevelType<'a>> {
        const WHAT: &str = "a type: sN, pA, <M x sN> or <vscale x M x sN>";
        let scalar = |input| self.scalar_type(input);
        let scalable = opt((keyword("vscale"), keyword("x")));
        let vector = (symbol("<"), scalable, terminated(unsigned, keyword("x")), scalar, symbol(">"));
        let vector =
            vector.map_opt(|(_, _, count, bits, _)| ((1..1 << 16).contains(&count) && bits != 0).then(|| count * bits));
        let (rest, bits) = expect(WHAT, scalar.or(vector))(input)?;
        Ok((rest, LowLevelType { text: consumed(input, rest), bits }))
    }
}

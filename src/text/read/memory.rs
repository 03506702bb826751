//! Memory operands: `(volatile load (s32) from %ir.p + 4, align 2, !tbaa !5)`.

use super::Reader;
use super::registers::SCALAR_LIMIT;
use crate::mir::{MemBase, MemFlags, MemOperand, Text};
use crate::text::lex::*;
use nom::Parser;
use nom::combinator::opt;
use nom::sequence::{delimited, preceded};

/// The metadata that an access can carry, in printing order.
const METADATA_KINDS: [&str; 5] = ["tbaa", "alias.scope", "noalias", "noalias.addrspace", "range"];
const ORDERINGS: [&str; 6] = ["unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];

impl<'a> Reader<'a, '_> {
    pub(super) fn memory_operand(&mut self, input: &'a str) -> Parsed<'a, MemOperand> {
        let mut access = MemOperand::anywhere(MemFlags::empty(), 0, 1);
        let (rest, ()) = demand("(")(input)?;
        let (rest, ()) = self.access_kind(rest, &mut access)?;
        let (rest, ()) = self.atomicity(rest, &mut access)?;
        let (mut rest, ()) = self.access_size(rest, &mut access)?;
        let preposition = access.preposition();
        if let (after, Some(found)) = opt(word).parse(rest)? {
            if found != preposition {
                return fail(rest, format!("expected '{preposition}'"));
            }
            (rest, access.base) = self.access_base(after)?;
            (rest, access.offset) = offset(rest)?;
        }
        access.base_alignment = access.bytes().unwrap_or(1).next_power_of_two();
        let (rest, ()) = self.access_attributes(rest, &mut access)?;
        demand(")")(rest).map(|(rest, ())| (rest, access))
    }

    fn access_kind(&mut self, mut input: &'a str, access: &mut MemOperand) -> Parsed<'a, ()> {
        let mut target_flags = String::new();
        while !access.flags.intersects(MemFlags::LOAD | MemFlags::STORE) {
            let (rest, found) = expect("'load' or 'store'", name)(input)?;
            let flag = match found {
                "load" => MemFlags::LOAD,
                "store" => MemFlags::STORE,
                "volatile" => MemFlags::VOLATILE,
                "non-temporal" => MemFlags::NON_TEMPORAL,
                "dereferenceable" => MemFlags::DEREFERENCEABLE,
                "invariant" => MemFlags::INVARIANT,
                _ if !input.starts_with('"') => return fail(input, "expected 'load' or 'store'"),
                _ if !self.function.machine.spells("memory-flags", found) => {
                    return fail(input, format!("unknown memory flag '{found}'"));
                }
                _ => MemFlags::empty(),
            };
            if access.flags.intersects(flag) {
                return fail(input, format!("'{found}' is given twice"));
            } else if flag.is_empty() {
                target_flags += &format!("\"{found}\" ");
            }
            input = rest;
            access.flags |= flag;
        }
        if !target_flags.is_empty() {
            access.target_flags = self.function.keep(&target_flags);
        }
        let (rest, also_stores) = opt(keyword("store")).parse(input)?;
        access.flags |= also_stores.map_or(MemFlags::empty(), |()| MemFlags::STORE);
        Ok((rest, ()))
    }

    fn atomicity(&mut self, input: &'a str, access: &mut MemOperand) -> Parsed<'a, ()> {
        if input.starts_with('(') {
            return Ok((input, ()));
        }
        let scope = delimited(demand("("), expect("a quoted scope", quoted('"')), demand(")"));
        let (mut rest, _) = opt(preceded(keyword("syncscope"), scope)).parse(input)?;
        while let Some((after, ordering)) = word(rest).ok().filter(|(_, found)| ORDERINGS.contains(found)) {
            if ordering != "unordered" {
                access.flags |= MemFlags::ORDERED;
            }
            rest = after;
        }
        access.atomic = self.function.keep(consumed(input, rest));
        Ok((rest, ()))
    }

    fn access_size(&mut self, input: &'a str, access: &mut MemOperand) -> Parsed<'a, ()> {
        if let Some(inside) = input.strip_prefix('(') {
            // At -O0, llc gives an access the size of its whole object, and cannot read a scalar that large.
            if let Ok((rest, SCALAR_LIMIT..)) = preceded(symbol("s"), unsigned).parse(inside) {
                access.bits = None;
                return demand(")")(rest);
            }
            let (rest, ty) = self.low_level_type(blanks(inside))?;
            access.bits = Some(ty.bits);
            if !ty.text.starts_with('s') {
                access.ty = self.function.keep(ty.text);
            }
            return demand(")")(rest);
        }
        let size = keyword("unknown-size").map(|()| None).or(unsigned32.map(|bytes| Some(u64::from(bytes) * 8)));
        let rest;
        (rest, access.bits) = expect("an ordering, a type in parentheses or 'unknown-size'", size)(input)?;
        // It is printed as a scalar type, which has this limit.
        if access.bits >= Some(SCALAR_LIMIT) {
            fail(input, "the size of this access is too large")
        } else {
            Ok((rest, ()))
        }
    }

    fn access_base(&mut self, input: &'a str) -> Parsed<'a, MemBase> {
        const WHAT: &str = "an IR value, a stack object or a pseudo source such as 'got'";
        let (rest, kind): (_, fn(Text) -> MemBase) = match input.as_bytes() {
            [b'%', b'i', ..] => {
                let (rest, local) = expect(WHAT, |input| self.ir_local("%ir.", input))(input)?;
                self.check_pointer(local, input)?;
                (rest, MemBase::Value)
            }
            [b'%', ..] => return self.slot_reference(input).map(|(rest, slot)| (rest, MemBase::Slot(slot))),
            [b'@', ..] => (self.global(input)?.0, MemBase::Value),
            [b'`', ..] => (quoted('`')(input)?.0, MemBase::Value),
            _ => match expect(WHAT, word)(input)? {
                (rest, "stack") => return Ok((rest, MemBase::Stack)),
                (rest, "unknown-address") => return Ok((rest, MemBase::Unknown)),
                (rest, "got" | "jump-table" | "constant-pool") => (rest, MemBase::Constant),
                (rest, "call-entry") => (
                    expect("a global or external symbol", preceded(symbol("@").or(symbol("&")), name))(rest)?.0,
                    MemBase::Other,
                ),
                (rest, "custom") => (expect("a quoted name", quoted('"'))(rest)?.0, MemBase::Other),
                _ => return fail(input, format!("expected {WHAT}")),
            },
        };
        Ok((rest, kind(self.function.keep(consumed(input, rest)))))
    }

    fn check_pointer(&self, local: &str, at: &'a str) -> Result<(), Failure<'a>> {
        let is_named = !local.starts_with(|first: char| first.is_ascii_digit());
        match self.ir {
            Some((_, definition)) if is_named && definition.is_integer(local) => {
                fail(at, format!("%{local} is not a pointer"))
            }
            _ => Ok(()),
        }
    }

    fn access_attributes(&mut self, mut input: &'a str, access: &mut MemOperand) -> Parsed<'a, ()> {
        const WHAT: &str = "'align', 'basealign', 'addrspace' or metadata such as '!tbaa'";
        let mut metadata = [""; METADATA_KINDS.len()];
        let mut address_space = 0;
        while let Some(at) = input.strip_prefix(',').map(blanks) {
            let (rest, (mark, key)) = expect(WHAT, (opt(symbol("!")), word))(at)?;
            match (mark, key) {
                (None, "align" | "basealign") => (input, access.base_alignment) = alignment(rest)?,
                (None, "addrspace") => (input, address_space) = expect("an address space", unsigned32)(rest)?,
                _ => {
                    let kind = METADATA_KINDS.iter().position(|&kind| mark.is_some() && kind == key);
                    let kind = kind.ok_or_else(|| failure(at, format!("expected {WHAT}")))?;
                    // llc prints a node that its own passes made as an address, and cannot read that. It is only a hint.
                    let lost = delimited(symbol("<"), unsigned, symbol(">")).map(|_| "");
                    (input, metadata[kind]) =
                        expect("a metadata node", lost.or(|input| self.metadata_node(input)))(rest)?;
                }
            }
            if key == "align" && access.alignment() < access.base_alignment {
                return fail(at, "the offset is less aligned than this");
            }
        }
        if address_space == 0 && matches!(access.base, MemBase::Slot(_) | MemBase::Stack) {
            address_space = self.target.stack_address_space();
        }
        access.tail = self.function.keep_with(|pool| {
            for (kind, node) in METADATA_KINDS.into_iter().zip(metadata).filter(|(_, node)| !node.is_empty()) {
                pool.extend([", !", kind, " ", node]);
            }
            if address_space != 0 {
                pool.extend([", addrspace ", itoa::Buffer::new().format(address_space)]);
            }
        });
        Ok((input, ()))
    }
}

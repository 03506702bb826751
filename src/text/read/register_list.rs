//! The `registers` list. It has a line for each virtual register and can be a third of a file, so
//! llc's own layout of it is read without building YAML nodes.

use super::{Done, Reader, whole};
use crate::mir::{RegConstraint, VReg};
use crate::text::lex::{Failure, digits, expect, fail, span};
use crate::text::yaml::Node;

pub struct Entry<'a> {
    at: &'a str,
    id: u32,
    class: &'a str,
    hint: &'a str,
}

/// What follows a comma: a space, or a line break where llc wraps.
fn after_comma(input: &str) -> Option<&str> {
    let rest = input.strip_prefix(", ")?;
    Some(rest.strip_prefix("\n      ").unwrap_or(rest))
}

fn usual_entry(line: &str) -> Option<(&str, Entry<'_>)> {
    let at = line.strip_prefix("\n  - { id: ")?;
    let (rest, id) = digits(at).ok()?;
    let (rest, class) = span(rest.strip_prefix(", class: ")?, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'%' | b'$');
    let (rest, hint) = span(after_comma(rest)?.strip_prefix("preferred-register: '")?, is_in_name);
    let rest = after_comma(rest.strip_prefix('\'')?)?.strip_prefix("flags: [  ] }")?;
    Some((rest, Entry { at, id: id.try_into().ok()?, class, hint }))
}

/// Reads the whole list into `entries` and returns what follows it, or reads nothing.
pub fn in_usual_layout<'a>(mut input: &'a str, entries: &mut Vec<Entry<'a>>) -> Option<&'a str> {
    while let Some((rest, entry)) = usual_entry(input) {
        entries.push(entry);
        input = rest;
    }
    let is_complete = matches!(input.as_bytes(), [b'\n', b'a'..=b'z', ..]);
    if !is_complete {
        entries.clear();
    }
    is_complete.then_some(input)
}

impl<'a> Reader<'a, '_> {
    /// One of the two lists is empty.
    pub(super) fn register_list(&mut self, usual: &[Entry<'a>], nodes: &[Node<'a>]) -> Done<'a> {
        // The passes seldom add more than half as many again.
        self.function.vregs.reserve((usual.len() + nodes.len()) * 3 / 2);
        for entry in usual {
            self.declare_register(entry)?;
        }
        for node in nodes {
            let fields = node.fields(&["id", "class", "preferred-register", "flags"])?;
            let id = fields.required("id")?;
            let class = fields.required("class")?.raw()?;
            let entry = Entry { at: id.at(), id: id.number()?, class, hint: fields.raw("preferred-register")? };
            let reg = self.declare_register(&entry)?;
            let flags = fields.list("flags")?.iter().map(Node::raw).collect::<Result<Vec<_>, _>>()?;
            if let Some(unknown) = flags.iter().find(|flag| !self.target.register_flags().contains(flag)) {
                return fail(unknown, format!("unknown register flag '{unknown}'"));
            } else if !flags.is_empty() {
                self.function.vregs[reg].flags = self.function.keep(&flags.join(", "));
            }
        }
        Ok(())
    }

    fn declare_register(&mut self, entry: &Entry<'a>) -> Result<VReg, Failure<'a>> {
        let reg = self.numbered_vreg(super::references::checked_id(entry.id.into(), entry.at)?);
        if self.function.vregs[reg].constraint != RegConstraint::Unknown {
            return fail(entry.at, "this virtual register is declared twice");
        }
        self.constrain(reg, entry.class)?;
        if !entry.hint.is_empty() {
            let hint = whole(expect("a register", |input| self.register(input))(entry.hint))?;
            self.function.vregs[reg].hint = hint;
        }
        Ok(reg)
    }
}

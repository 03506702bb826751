//! The first line of an IR function: its calling convention, parameters and attributes.

use super::tokens::{find_outside, name_at, quoted_at};
use crate::mir::Attributes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Header<'a> {
    /// Linkage, calling convention and return type.
    prefix: &'a str,
    pub parameters: &'a str,
    pub suffix: &'a str,
}

impl<'a> Header<'a> {
    /// Splits a definition into its header and its body.
    pub fn split(text: &'a str) -> (Self, &'a str) {
        let (prefix, named) = text.split_once('@').unwrap_or((text, ""));
        let rest = name_at(named).1.trim_start().strip_prefix('(').unwrap_or_default();
        let (parameters, rest) = rest.split_at(find_outside(rest, b")").unwrap_or(rest.len()));
        let rest = rest.strip_prefix(')').unwrap_or(rest);
        let (suffix, body) = rest.split_at(find_outside(rest, b"{").unwrap_or(rest.len()));
        (Header { prefix, parameters, suffix }, body)
    }

    fn convention(&self) -> String {
        let mut words = self.prefix.split_ascii_whitespace();
        let is_convention = |word: &&str| {
            word.ends_with("cc")
                || ["amdgpu_", "aarch64_", "riscv_", "x86_", "cc"].iter().any(|family| word.starts_with(family))
        };
        match words.find(|word| is_convention(word) && !["x86_fp80", "x86_amx"].contains(word)) {
            None | Some("ccc") => String::new(),
            Some("cc") => format!("cc{}", words.next().unwrap_or_default()),
            Some(word) => word.to_owned(),
        }
    }
}

/// Adds the attributes that `text` lists, up to a closing brace.
fn add_list<'a>(attributes: &mut Attributes, mut text: &'a str, group: &dyn Fn(&str) -> Option<&'a str>) {
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next().filter(|&first| first != '}') else { return };
        if first == '#' {
            let number = name_at(&text[1..]).0;
            add_list(attributes, group(&text[..=number.len()]).unwrap_or_default(), &|_| None);
        }
        let is_sigil = matches!(first, '#' | '@' | '!' | '%');
        let (key, rest) = name_at(&text[usize::from(is_sigil)..]);
        let (value, rest) = match (rest.strip_prefix('='), rest.strip_prefix('(')) {
            (Some(value), _) if value.starts_with('"') => quoted_at(value),
            (Some(value), _) => name_at(value),
            (_, Some(value)) => value.split_once(')').unwrap_or((value, "")),
            _ => ("", rest),
        };
        if !is_sigil && !key.is_empty() {
            attributes.values.insert(key.to_owned(), value.to_owned());
        }
        text = if rest.len() < text.len() { rest } else { &text[first.len_utf8()..] };
    }
}

pub fn attributes<'a>(header: Header<'a>, group: impl Fn(&str) -> Option<&'a str>) -> Attributes {
    let mut attributes = Attributes { convention: header.convention(), ..Attributes::default() };
    add_list(&mut attributes, header.suffix, &group);
    if header.parameters.trim_end().ends_with("...") {
        attributes.values.insert("varargs".into(), String::new());
    }
    if header.parameters.contains("vscale") || header.prefix.contains("vscale") {
        attributes.values.insert("scalable-signature".into(), String::new());
    }
    for marker in ["swifterror", "swiftasync"].into_iter().filter(|marker| header.parameters.contains(marker)) {
        attributes.values.insert(marker.into(), String::new());
    }
    attributes
}

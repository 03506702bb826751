//! The part of YAML that MIR uses: block and flow collections, quoted and literal scalars, comments.
//!
//! Nodes borrow from the file, so each can be located in it.

use super::lex::{Failure, Parsed, at_line_end, fail, failure, rest_of_line, span};
use crate::scan::unindented_lines;
use std::borrow::Cow;
use std::str::FromStr;

const DEEPEST_NESTING: usize = 64;
const TAB_WIDTH: usize = 4;

pub enum Node<'a> {
    /// Also a missing value, as an empty string.
    Plain(&'a str),
    /// What stands between single or double quotes, escapes unresolved.
    Quoted(&'a str, u8),
    /// The lines of a `|` scalar, with their indentation.
    Literal(&'a str),
    List(&'a str, Vec<Node<'a>>),
    Map(Map<'a>),
}

pub struct Map<'a> {
    pub at: &'a str,
    pub entries: Vec<(&'a str, Node<'a>)>,
}

fn spaces(input: &str) -> &str {
    span(input, |byte| byte == b' ' || byte == b'\t').0
}

/// Skips blanks, comments and line breaks, and measures the indentation of what follows.
fn next_content(mut input: &str) -> (&str, usize) {
    loop {
        let (rest, indentation) = span(input, |byte| byte == b' ' || byte == b'\t');
        match rest.as_bytes().first() {
            Some(b'\n') => input = &rest[1..],
            Some(b'#') => input = rest_of_line(rest).0,
            _ => return (rest, indentation.bytes().map(|byte| if byte == b'\t' { TAB_WIDTH } else { 1 }).sum()),
        }
    }
}

fn ends_token(input: &str) -> bool {
    input.bytes().next().is_none_or(|byte| byte.is_ascii_whitespace())
}

fn after_dash(input: &str) -> Option<&str> {
    input.strip_prefix('-').filter(|rest| ends_token(rest))
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Whether `key` reads the same in a block mapping as between braces.
pub fn is_simple_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(is_key_byte)
}

/// Whether `text` reads the same without quotes wherever it stands.
pub fn is_simple_scalar(text: &str) -> bool {
    !text.contains([',', '[', ']', '{', '}', '|', ':', '#']) && after_dash(text).is_none()
}

/// `key:` in a block mapping.
fn block_key(input: &str) -> Option<(&str, &str)> {
    let (rest, key) = span(input, is_key_byte);
    spaces(rest).strip_prefix(':').filter(|rest| !key.is_empty() && ends_token(rest)).map(|rest| (rest, key))
}

fn plain(input: &str, is_in_flow: bool) -> (&str, &str) {
    let bytes = input.as_bytes();
    let start = bytes
        .iter()
        .position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'-' && byte != b'_')
        .unwrap_or(bytes.len());
    let end = (start..bytes.len()).find(|&at| match bytes[at] {
        b'\n' => true,
        b',' | b']' | b'}' => is_in_flow,
        b':' => is_in_flow && bytes.get(at + 1).is_none_or(|next| b" \t\n,]}'\"".contains(next)),
        b'#' => at == 0 || bytes[at - 1].is_ascii_whitespace(),
        _ => false,
    });
    let (text, rest) = input.split_at(end.unwrap_or(bytes.len()));
    (rest, text.trim_ascii_end())
}

fn quoted(input: &str, quote: u8) -> Parsed<'_, Node<'_>> {
    let bytes = input.as_bytes();
    let mut at = 1;
    loop {
        match (bytes.get(at), bytes.get(at + 1)) {
            (None, _) => return fail(input, "this quote is never closed"),
            (Some(b'\''), Some(b'\'')) if quote == b'\'' => at += 2,
            (Some(b'\\'), _) if quote == b'"' => at += 2,
            (Some(&byte), _) if byte == quote => return Ok((&input[at + 1..], Node::Quoted(&input[1..at], quote))),
            _ => at += 1,
        }
    }
}

fn flow_blanks(input: &str) -> &str {
    match input.as_bytes() {
        [b' ', b'!'..=b'"' | b'$'.., ..] => &input[1..],
        [b'!'..=b'"' | b'$'.., ..] => input,
        _ => next_content(input).0,
    }
}

/// The comma-separated items after an opening bracket.
fn flow_items<'a, T>(input: &'a str, closing: char, item: impl Fn(&'a str) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
    let mut rest = flow_blanks(&input[1..]);
    let mut items = Vec::new();
    loop {
        if let Some(after) = rest.strip_prefix(closing) {
            return Ok((after, items));
        }
        let (after, found) = item(rest)?;
        items.push(found);
        rest = flow_blanks(after);
        match rest.strip_prefix(',') {
            Some(after) => rest = flow_blanks(after),
            None if rest.starts_with(closing) => {}
            None => return fail(rest, format!("expected ',' or '{closing}'")),
        }
    }
}

fn flow_entry(input: &str, depth: usize) -> Parsed<'_, (&str, Node<'_>)> {
    let (rest, key) = plain(input, true);
    let rest = flow_blanks(rest.strip_prefix(':').ok_or_else(|| failure(input, "expected 'key: value'"))?);
    // llc also takes dashed items inside braces.
    let (rest, value) =
        if after_dash(rest).is_some() { dashed_flow_list(rest, depth)? } else { inline(rest, true, depth)? };
    Ok((rest, (key, value)))
}

fn dashed_flow_list(input: &str, depth: usize) -> Parsed<'_, Node<'_>> {
    let mut rest = input;
    let mut items = Vec::new();
    while let Some(item) = after_dash(rest) {
        let (after, node) = inline(flow_blanks(item), true, depth)?;
        items.push(node);
        rest = flow_blanks(after);
    }
    Ok((rest, Node::List(input, items)))
}

fn inline(input: &str, is_in_flow: bool, depth: usize) -> Parsed<'_, Node<'_>> {
    match input.as_bytes().first() {
        Some(b'[' | b'{') if depth > DEEPEST_NESTING => fail(input, format!("nested more than {DEEPEST_NESTING} deep")),
        Some(b'[') => flow_items(input, ']', |item| inline(item, true, depth + 1))
            .map(|(rest, items)| (rest, Node::List(input, items))),
        Some(b'{') => {
            let (rest, entries) = flow_items(input, '}', |entry| flow_entry(entry, depth + 1))?;
            Ok((rest, Node::Map(Map { at: input, entries })))
        }
        Some(&quote @ (b'\'' | b'"')) => quoted(input, quote),
        _ => {
            let (rest, text) = plain(input, is_in_flow);
            Ok((rest, Node::Plain(text)))
        }
    }
}

/// The lines after a `|`, up to the first that starts in column one.
pub fn literal(input: &str) -> (&str, &str) {
    let lines = rest_of_line(input).0;
    let bytes = lines.as_bytes();
    let is_outside = |&at: &usize| !matches!(bytes[at], b'\t' | b'\n' | b'#');
    let (text, rest) = lines.split_at(unindented_lines(lines).find(is_outside).map_or(bytes.len(), |at| at - 1));
    (rest, text)
}

/// What follows a key's colon or an item's dash at column `owner`.
fn value(input: &str, owner: usize, is_item: bool, depth: usize) -> Parsed<'_, Node<'_>> {
    if depth > DEEPEST_NESTING {
        return fail(input, format!("nested more than {DEEPEST_NESTING} deep"));
    }
    let mut start = spaces(input);
    if at_line_end(start) || start.starts_with('#') {
        let (content, column) = next_content(start);
        let is_list = after_dash(content).is_some();
        if is_list && (column > owner || column == owner && !is_item) {
            return block_list(content, column, depth + 1);
        } else if content.is_empty() || column <= owner {
            return Ok((start, Node::Plain(&start[..0])));
        } else if block_key(content).is_some() {
            return block_map(content, column, owner + 1, depth + 1).map(|(rest, map)| (rest, Node::Map(map)));
        }
        start = content;
    } else if is_item && block_key(start).is_some() {
        return block_map(start, owner + 2, owner + 1, depth + 1).map(|(rest, map)| (rest, Node::Map(map)));
    } else if start.starts_with('|') {
        let (rest, text) = literal(start);
        return Ok((rest, Node::Literal(text)));
    }
    let (rest, node) = inline(start, false, depth)?;
    let rest = spaces(rest);
    if at_line_end(rest) || rest.starts_with('#') {
        Ok((rest, node))
    } else {
        fail(rest, "expected the end of the line")
    }
}

fn block_list(input: &str, column: usize, depth: usize) -> Parsed<'_, Node<'_>> {
    let mut dash = input;
    let mut items = Vec::new();
    loop {
        let (rest, item) = value(&dash[1..], column, true, depth)?;
        items.push(item);
        match next_content(rest) {
            (next, at) if at == column && after_dash(next).is_some() => dash = next,
            _ => return Ok((rest, Node::List(input, items))),
        }
    }
}

/// A mapping whose first key is at `column`, and which goes on while lines reach `leftmost`.
fn block_map(input: &str, column: usize, leftmost: usize, depth: usize) -> Parsed<'_, Map<'_>> {
    block_map_with(input, column, leftmost, depth, &mut |_, _| None)
}

fn block_map_with<'a>(
    input: &'a str,
    mut column: usize,
    leftmost: usize,
    depth: usize,
    shortcut: Shortcut<'a, '_>,
) -> Parsed<'a, Map<'a>> {
    let mut line = input;
    let mut entries = Vec::new();
    loop {
        let (rest, key) = block_key(line).ok_or_else(|| failure(line, "expected 'key: value'"))?;
        let (rest, node) = match (column == 0).then(|| shortcut(key, rest)).flatten() {
            Some(after) => (after, Node::Plain(&rest[..0])),
            None => value(rest, column, false, depth)?,
        };
        entries.push((key, node));
        (line, column) = next_content(rest);
        if line.is_empty() || column < leftmost {
            return Ok((rest, Map { at: input, entries }));
        }
    }
}

/// Is offered each key in column one with the text after its colon. It may read the value itself and
/// return what follows; the key then has no value in the mapping.
pub type Shortcut<'a, 's> = &'s mut dyn FnMut(&str, &'a str) -> Option<&'a str>;

/// A document whose top level is a block mapping.
pub fn document<'a>(input: &'a str, shortcut: Shortcut<'a, '_>) -> Result<Map<'a>, Failure<'a>> {
    let (start, column) = next_content(input);
    block_map_with(start, column, 0, 0, shortcut).map(|(_, map)| map)
}

pub fn is_blank(input: &str) -> bool {
    next_content(input).0.is_empty()
}

fn unescape_double_quoted(raw: &str) -> String {
    let mut text = String::new();
    let mut chars = raw.chars();
    while let Some(next) = chars.next() {
        let escape = if next == '\\' { chars.next() } else { None };
        let mut code = |digits| {
            u32::from_str_radix(&chars.by_ref().take(digits).collect::<String>(), 16).ok().and_then(char::from_u32)
        };
        text.extend(match escape {
            None => Some(next),
            Some('n') => Some('\n'),
            Some('t') => Some('\t'),
            Some('r') => Some('\r'),
            Some('0') => Some('\0'),
            Some('a') => Some('\x07'),
            Some('b') => Some('\x08'),
            Some('v') => Some('\x0b'),
            Some('f') => Some('\x0c'),
            Some('e') => Some('\x1b'),
            Some('N') => Some('\u{85}'),
            Some('_') => Some('\u{a0}'),
            Some('L') => Some('\u{2028}'),
            Some('P') => Some('\u{2029}'),
            Some('x') => code(2),
            Some('u') => code(4),
            Some('U') => code(8),
            other => other,
        });
    }
    text
}

impl<'a> Node<'a> {
    pub fn at(&self) -> &'a str {
        match *self {
            Node::Plain(at)
            | Node::Quoted(at, _)
            | Node::Literal(at)
            | Node::List(at, _)
            | Node::Map(Map { at, .. }) => at,
        }
    }

    /// A scalar as it stands in the file.
    pub fn raw(&self) -> Result<&'a str, Failure<'a>> {
        match *self {
            Node::Plain(text) | Node::Quoted(text, _) | Node::Literal(text) => Ok(text),
            _ => fail(self.at(), "expected a single value"),
        }
    }

    pub fn text(&self) -> Result<Cow<'a, str>, Failure<'a>> {
        Ok(match *self {
            Node::Quoted(raw, b'\'') if raw.contains('\'') => raw.replace("''", "'").into(),
            Node::Quoted(raw, b'"') if raw.contains('\\') => unescape_double_quoted(raw).into(),
            _ => self.raw()?.into(),
        })
    }

    pub fn number<T: FromStr>(&self) -> Result<T, Failure<'a>> {
        let raw = self.raw()?;
        let from_hex = || u64::from_str_radix(raw.strip_prefix("0x")?, 16).ok()?.to_string().parse().ok();
        raw.parse().ok().or_else(from_hex).ok_or_else(|| failure(raw, "expected a number within this field's range"))
    }

    pub fn boolean(&self) -> Result<bool, Failure<'a>> {
        match self.raw()? {
            "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "y" | "Y" => Ok(true),
            "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "n" | "N" => Ok(false),
            other => fail(other, "expected true or false"),
        }
    }

    pub fn items(&self) -> Result<&[Node<'a>], Failure<'a>> {
        match self {
            Node::List(_, items) => Ok(items),
            Node::Plain("") => Ok(&[]),
            _ => fail(self.at(), "expected a list"),
        }
    }

    /// The entries of a mapping, whose keys must all be among `known`.
    pub fn fields(&self, known: &[&str]) -> Result<Fields<'_, 'a>, Failure<'a>> {
        match self {
            Node::Map(map) => map.fields(|key| known.contains(&key)),
            Node::Plain("") => Ok(Fields { at: self.at(), entries: &[] }),
            _ => fail(self.at(), "expected 'key: value' pairs"),
        }
    }
}

impl<'a> Map<'a> {
    pub fn fields(&self, is_known: impl Fn(&str) -> bool) -> Result<Fields<'_, 'a>, Failure<'a>> {
        for (position, &(key, _)) in self.entries.iter().enumerate() {
            if !is_known(key) {
                return fail(key, format!("unknown key '{key}'"));
            } else if self.entries[..position].iter().any(|&(earlier, _)| earlier == key) {
                return fail(key, format!("the key '{key}' is given twice"));
            }
        }
        Ok(Fields { at: self.at, entries: &self.entries })
    }
}

/// Typed access to a mapping; an absent key gives the type's default.
#[derive(Clone, Copy)]
pub struct Fields<'n, 'a> {
    at: &'a str,
    entries: &'n [(&'a str, Node<'a>)],
}

impl<'n, 'a> Fields<'n, 'a> {
    #[inline]
    pub fn get(&self, key: &str) -> Option<&'n Node<'a>> {
        self.entries.iter().find(|&&(name, _)| name == key).map(|(_, node)| node)
    }

    #[inline]
    pub fn required(&self, key: &str) -> Result<&'n Node<'a>, Failure<'a>> {
        self.get(key).ok_or_else(|| failure(self.at, format!("the key '{key}' is missing")))
    }

    #[inline]
    pub fn raw(&self, key: &str) -> Result<&'a str, Failure<'a>> {
        self.get(key).map_or(Ok(""), Node::raw)
    }

    pub fn optional<T: FromStr>(&self, key: &str) -> Result<Option<T>, Failure<'a>> {
        self.get(key).map(Node::number).transpose()
    }

    pub fn number<T: FromStr + Default>(&self, key: &str) -> Result<T, Failure<'a>> {
        self.optional(key).map(Option::unwrap_or_default)
    }

    pub fn flag(&self, key: &str) -> Result<bool, Failure<'a>> {
        self.get(key).map_or(Ok(false), Node::boolean)
    }

    #[inline]
    pub fn list(&self, key: &str) -> Result<&'n [Node<'a>], Failure<'a>> {
        self.get(key).map_or(Ok(&[]), Node::items)
    }

    /// Zero and absence both mean one.
    pub fn alignment(&self, key: &str) -> Result<u64, Failure<'a>> {
        let value = self.number::<u64>(key)?.max(1);
        if value.is_power_of_two() && value <= 1 << 32 {
            Ok(value)
        } else {
            fail(self.raw(key)?, "an alignment must be a power of two, 2^32 at most")
        }
    }
}

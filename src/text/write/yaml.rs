//! YAML in llc's layout: values start in column 18, and flow collections wrap after column 70.

use super::body::write_slot;
use super::write_number;
use crate::mir::{Function, Record, Value};
use std::fmt::Write;

const WRAP_COLUMN: usize = 70;
const PADDING: &str = "                ";

/// A value that prints on one line.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Plain(&'a str),
    Text(&'a str),
    Number(i128),
    Flag(bool),
}

impl Scalar<'_> {
    fn is_default(self) -> bool {
        matches!(self, Scalar::Plain("default") | Scalar::Text("") | Scalar::Number(0) | Scalar::Flag(false))
    }
}

/// `is_in_flow` says that a comma would end the value.
fn write_text(out: &mut String, text: &str, is_in_flow: bool) {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_-^., \t".contains(&byte);
    let is_keyword = matches!(text, "null" | "Null" | "NULL" | "true" | "True" | "TRUE" | "false" | "False" | "FALSE");
    let is_number =
        text.starts_with(|first: char| first.is_ascii_digit() || first == '.') && text.parse::<f64>().is_ok();
    if text.bytes().any(|byte| byte >= 0x7f || byte < 0x20 && byte != b'\t') {
        out.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' => out.extend(['\\', character]),
                '\0'..='\x1f' | '\x7f' => _ = write!(out, "\\x{:02X}", character as u32),
                '\u{80}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => {
                    _ = write!(out, "\\u{:04X}", character as u32)
                }
                _ => out.push(character),
            }
        }
        out.push('"');
    } else if text.is_empty()
        || !text.bytes().all(is_safe)
        || text.starts_with([' ', '-', ','])
        || text.ends_with(' ')
        || is_in_flow && text.contains(',')
        || is_keyword
        || is_number
    {
        out.push('\'');
        if text.contains('\'') {
            out.push_str(&text.replace('\'', "''"))
        } else {
            out.push_str(text)
        }
        out.push('\'');
    } else {
        out.push_str(text);
    }
}

pub struct Yaml<'o> {
    pub out: &'o mut String,
    function: &'o Function,
    /// Whether fields that hold their defaults are left out.
    pub is_simplified: bool,
    line_start: usize,
    /// Per open flow collection: the column of its bracket, and whether it has an item yet.
    flows: Vec<(usize, bool)>,
    indentation: usize,
    /// A list item's dash already stands where the next key's indentation would.
    is_after_dash: bool,
}

impl<'o> Yaml<'o> {
    pub fn new(out: &'o mut String, function: &'o Function, is_simplified: bool) -> Self {
        Yaml {
            line_start: out.len(),
            out,
            function,
            is_simplified,
            flows: Vec::new(),
            indentation: 0,
            is_after_dash: false,
        }
    }

    fn end_line(&mut self) {
        self.out.push('\n');
        self.line_start = self.out.len();
    }

    fn indent(&mut self, columns: usize) {
        self.out.extend(std::iter::repeat_n(' ', columns));
    }

    fn separate(&mut self) {
        let Some((bracket, has_items)) = self.flows.last_mut() else { return };
        let bracket = *bracket;
        if std::mem::replace(has_items, true) {
            self.out.push_str(", ");
        }
        if self.out.len() - self.line_start > WRAP_COLUMN {
            self.end_line();
            self.indent(bracket + 2);
        }
    }

    /// Writes `key:`; the value decides what follows.
    fn bare_key(&mut self, key: &str) {
        if !self.flows.is_empty() {
            self.separate();
        } else if !std::mem::take(&mut self.is_after_dash) {
            self.indent(self.indentation);
        }
        self.out.push_str(key);
        self.out.push(':');
    }

    fn key(&mut self, key: &str) {
        self.bare_key(key);
        self.out.push_str(if self.flows.is_empty() && key.len() < PADDING.len() { &PADDING[key.len()..] } else { " " });
    }

    fn end_value(&mut self) {
        if self.flows.is_empty() {
            self.end_line();
        }
    }

    fn scalar(&mut self, value: Scalar) {
        match value {
            Scalar::Plain(text) => self.out.push_str(text),
            Scalar::Text("") => self.out.push_str("''"),
            Scalar::Text(text) => write_text(self.out, text, !self.flows.is_empty()),
            Scalar::Number(number) => write_number(self.out, number),
            Scalar::Flag(flag) => self.out.push_str(if flag { "true" } else { "false" }),
        }
        self.end_value();
    }

    pub fn always(&mut self, key: &str, value: Scalar) {
        self.key(key);
        self.scalar(value);
    }

    pub fn unless_default(&mut self, key: &str, value: Scalar, is_default: bool) {
        if !(self.is_simplified && is_default) {
            self.always(key, value);
        }
    }

    pub fn field(&mut self, key: &str, value: Scalar) {
        self.unless_default(key, value, value.is_default());
    }

    fn flow(&mut self, opening: &str, closing: &str, contents: impl FnOnce(&mut Self)) {
        self.flows.push((self.out.len() - self.line_start, false));
        self.out.push_str(opening);
        contents(self);
        self.out.push_str(closing);
        self.flows.pop();
        self.end_value();
    }

    pub fn braces(&mut self, contents: impl FnOnce(&mut Self)) {
        self.is_after_dash = false;
        self.flow("{ ", " }", contents);
    }

    pub fn flow_list<T: AsRef<str>>(&mut self, key: &str, items: impl IntoIterator<Item = T>) {
        self.key(key);
        self.flow("[ ", " ]", |yaml| {
            for item in items {
                yaml.separate();
                yaml.scalar(Scalar::Text(item.as_ref()));
            }
        });
    }

    pub fn nested(&mut self, key: &str, contents: impl FnOnce(&mut Self)) {
        self.bare_key(key);
        self.end_line();
        self.indentation += 2;
        contents(self);
        self.indentation -= 2;
    }

    /// A dashed list; `item` writes each entry.
    pub fn list<T>(&mut self, key: &str, items: impl IntoIterator<Item = T>, mut item: impl FnMut(&mut Self, T)) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_none() {
            return self.unless_default(key, Scalar::Plain("[]"), true);
        }
        // Inside braces llc still puts each item on a line of its own, but the last line stays open.
        let flows = std::mem::take(&mut self.flows);
        if flows.is_empty() {
            self.bare_key(key);
        } else {
            self.flows = flows.clone();
            self.bare_key(key);
            self.flows.clear();
        }
        self.end_line();
        self.indentation += 4;
        for each in items {
            self.indent(self.indentation - 2);
            self.out.push_str("- ");
            self.is_after_dash = true;
            item(self, each);
        }
        self.indentation -= 4;
        if !flows.is_empty() {
            self.out.pop();
            self.line_start = self.out.rfind('\n').map_or(0, |at| at + 1);
        }
        self.flows = flows;
    }

    pub fn fields(&mut self, record: &Record) {
        for (key, value) in &record.fields {
            match value {
                Value::List(items)
                    if !self.flows.is_empty() && !matches!(items.first(), None | Some(Value::Record(_))) =>
                {
                    self.key(key);
                    self.value(value);
                }
                Value::List(items) => self.list(key, items, Self::value),
                Value::Record(inner) => self.record(key, inner),
                _ => {
                    self.key(key);
                    self.value(value);
                }
            }
        }
    }

    pub fn record(&mut self, key: &str, record: &Record) {
        if record.fields.is_empty() {
            self.always(key, Scalar::Plain("{}"));
        } else if record.is_inline {
            self.key(key);
            self.braces(|yaml| yaml.fields(record));
        } else {
            self.nested(key, |yaml| yaml.fields(record));
        }
    }

    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Record(record) if record.is_inline || !self.flows.is_empty() => {
                return self.braces(|yaml| yaml.fields(record));
            }
            Value::Record(record) => return self.fields(record),
            Value::Plain(text) => self.scalar(Scalar::Plain(text)),
            Value::Text(text) => self.scalar(Scalar::Text(text)),
            Value::Slot(slot) => {
                let mut name = String::new();
                write_slot(&mut name, self.function, *slot);
                self.scalar(Scalar::Text(&name));
            }
            Value::List(items) => self.flow("[ ", " ]", |yaml| {
                for item in items {
                    yaml.separate();
                    yaml.value(item);
                }
            }),
        }
        self.is_after_dash = false;
    }
}

//! Source positions and variable names, from the module's debug information.

use super::tokens::{items, quoted_at, unescape};
use super::{Definition, Module};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub file: String,
    /// What `file` is relative to.
    pub folder: String,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl<'a> Module<'a> {
    /// A field of a specialised node, which is given in place or as `!N`.
    fn field<'t>(&self, node: &'t str, key: &str) -> Option<&'t str>
    where
        'a: 't,
    {
        let node = node.strip_prefix('!').and_then(|number| self.metadata(number.parse().ok()?)).unwrap_or(node);
        let fields = node.split_once('(')?.1.rsplit_once(')')?.0;
        items(fields).find_map(|item| Some(item.strip_prefix(key)?.strip_prefix(':')?.trim_start()))
    }

    fn string_field(&self, node: &str, key: &str) -> Option<String> {
        self.field(node, key).map(|value| unescape(quoted_at(value).0).into_owned())
    }

    /// The position of a `DILocation`, unless it has no line.
    pub fn position(&self, location: &str) -> Option<Position> {
        let line = self.field(location, "line")?.parse().ok().filter(|&line| line != 0)?;
        let column = self.field(location, "column").and_then(|column| column.parse().ok()).unwrap_or(0);
        let file = self.field(self.field(location, "scope")?, "file")?;
        self.position_in(file, line, column)
    }

    fn position_in(&self, file: &str, line: u32, column: u32) -> Option<Position> {
        let folder = self.string_field(file, "directory").unwrap_or_default();
        Some(Position { file: self.string_field(file, "filename")?, folder, line, column })
    }

    /// Where a function is declared, and where its body starts.
    pub fn start_of(&self, definition: &Definition) -> Option<[Position; 2]> {
        let subprogram = self.metadata(definition.header().attachment("dbg")?)?;
        let file = self.field(subprogram, "file")?;
        let line = |key| self.field(subprogram, key).and_then(|line| line.parse().ok()).unwrap_or(0);
        Some([self.position_in(file, line("line"), 1)?, self.position_in(file, line("scopeLine"), 0)?])
    }

    /// The name of a `DILocalVariable`.
    pub fn variable_name(&self, variable: &str) -> Option<String> {
        self.string_field(variable, "name")
    }
}

//! Text that no pass reads, kept in one buffer a function.

use std::ops::Index;

/// A piece of text kept by the function; `function[text]` reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text {
    start: u32,
    len: u32,
}

impl Text {
    pub const EMPTY: Text = Text { start: 0, len: 0 };

    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

#[derive(Clone, Default)]
pub struct TextPool(String);

impl TextPool {
    /// Keeps whatever `write` appends.
    pub fn keep_with(&mut self, write: impl FnOnce(&mut String)) -> Text {
        let start = self.0.len();
        write(&mut self.0);
        Text { start: start as u32, len: (self.0.len() - start) as u32 }
    }
}

impl Index<Text> for TextPool {
    type Output = str;
    fn index(&self, text: Text) -> &str {
        &self.0[text.start as usize..(text.start + text.len) as usize]
    }
}

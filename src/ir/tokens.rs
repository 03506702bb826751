//! The tokens of LLVM IR. A bracketed stretch is one token, so nesting of any depth takes no stack.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a number or a primitive type.
    Word(&'a str),
    /// The contents of a string, with its escapes.
    Quoted(&'a str),
    /// A name after `@`, `%`, `$`, `!` or `#`, less any quotes.
    Name(char, &'a str),
    /// An opening bracket, and all between it and its partner.
    Group(char, &'a str),
    Mark(char),
}

/// The tokens of `rest`, in order.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    pub rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Tokens { rest: text };
        tokens.skip_blanks();
        tokens
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with(';') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, next)| next.trim_ascii_start());
        }
    }

    /// Takes the next token if it is `wanted`.
    pub fn accept(&mut self, wanted: Token) -> bool {
        let mut ahead = *self;
        let is_there = ahead.next() == Some(wanted);
        if is_there {
            *self = ahead;
        }
        is_there
    }

    /// Takes the next token if it is in parentheses, and returns its contents.
    pub fn arguments(&mut self) -> Option<&'a str> {
        if !self.rest.starts_with('(') {
            return None;
        }
        match self.next()? {
            Token::Group(_, inside) => Some(inside),
            _ => None,
        }
    }

    pub fn has_word(mut self, word: &str) -> bool {
        self.any(|token| token == Token::Word(word))
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let first = self.rest.chars().next()?;
        let after_first = &self.rest[first.len_utf8()..];
        let (token, rest) = match first {
            '"' => {
                let (contents, rest) = quoted_at(self.rest);
                (Token::Quoted(contents), rest)
            }
            '@' | '%' | '$' | '!' | '#' => {
                let (name, rest) = name_at(after_first);
                (Token::Name(first, name), rest)
            }
            '(' | '[' | '{' | '<' => match find_outside(after_first, b")]}>") {
                Some(end) => (Token::Group(first, &after_first[..end]), &after_first[end + 1..]),
                None => (Token::Group(first, after_first), ""),
            },
            _ => match name_at(self.rest) {
                ("", _) => (Token::Mark(first), after_first),
                (word, rest) => (Token::Word(word), rest),
            },
        };
        self.rest = rest;
        self.skip_blanks();
        Some(token)
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | 0x80..)
}

/// The contents of the string that `text` starts with, and what follows it.
pub fn quoted_at(text: &str) -> (&str, &str) {
    let inside = text.strip_prefix('"').unwrap_or(text);
    inside.split_once('"').unwrap_or((inside, ""))
}

/// The name that `text` starts with, less any quotes, and what follows it.
pub fn name_at(text: &str) -> (&str, &str) {
    if text.starts_with('"') {
        return quoted_at(text);
    }
    text.split_at(text.bytes().position(|byte| !is_name_byte(byte)).unwrap_or(text.len()))
}

/// The name in an operand such as `target-flags(x86-plt) @f` or `&memcpy`.
pub fn symbol_name(operand: &str) -> Option<String> {
    let (_, name) = operand.split_once(['@', '&'])?;
    Some(unescape(name_at(name).0).into_owned())
}

/// The operand `&name`, quoted if the name needs it.
pub fn external_symbol(name: &str) -> String {
    if !name.is_empty() && name.is_ascii() && name.bytes().all(is_name_byte) {
        return format!("&{name}");
    }
    let spell = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("&\"{}\"", name.bytes().map(spell).collect::<String>())
}

/// Resolves the escapes `\\` and `\XX`.
pub fn unescape(spelled: &str) -> Cow<'_, str> {
    if !spelled.contains('\\') {
        return spelled.into();
    }
    let mut bytes = Vec::new();
    let mut rest = spelled;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let coded = escape.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(coded.unwrap_or(b'\\'));
        rest = if coded.is_some() { &escape[2..] } else { escape.strip_prefix('\\').unwrap_or(escape) };
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The offset of the first of `stops` outside all strings and brackets.
pub fn find_outside(text: &str, stops: &[u8]) -> Option<usize> {
    let mut depth = 0usize;
    let mut is_quoted = false;
    text.bytes().position(|byte| {
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            _ if depth == 0 && stops.contains(&byte) => return true,
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    })
}

/// Splits at the commas outside all strings and brackets.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text).filter(|text| !text.trim().is_empty());
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find_outside(text, b",");
        rest = end.map(|end| &text[end + 1..]);
        Some(text[..end.unwrap_or(text.len())].trim())
    })
}

//! One IR function, and the local names that machine code may refer to.

use super::header::Header;
use super::tokens::{Token, Tokens, name_at, quoted_at, unescape};
use crate::scan::pairs;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cell::OnceCell;

/// By their first line: names without escapes, each with its spelling in the IR.
pub type AwkwardLabels<'a> = FxHashMap<String, Vec<(Cow<'a, str>, &'a str)>>;

pub struct Definition<'a> {
    text: &'a str,
    header: Header<'a>,
    body: &'a str,
    words: OnceCell<FxHashMap<&'a str, &'a str>>,
    names: OnceCell<FxHashSet<Cow<'a, str>>>,
    awkward_labels: OnceCell<AwkwardLabels<'a>>,
    null_checks: OnceCell<Vec<&'a str>>,
    highest_implicit_number: OnceCell<usize>,
}

impl<'a> Definition<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let (header, body) = Header::split(text);
        Definition {
            text,
            header,
            body,
            words: OnceCell::new(),
            names: OnceCell::new(),
            awkward_labels: OnceCell::new(),
            null_checks: OnceCell::new(),
            highest_implicit_number: OnceCell::new(),
        }
    }

    pub(super) fn header(&self) -> Header<'a> {
        self.header
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &'a str> {
        super::lines(self.body.trim_start_matches('{')).map(|(_, line)| line)
    }

    /// Whether the function may have a value or block called `name`, which is free of escapes. Unnamed ones
    /// can be numbered without a trace in the text, so a number is doubted only when it is too high for that.
    pub fn has_local(&self, name: &str) -> bool {
        let count = |byte, text: &str| memchr::memchr_iter(byte, text.as_bytes()).count();
        let highest = || {
            *self
                .highest_implicit_number
                .get_or_init(|| count(b'\n', self.body) + count(b',', self.header.parameters) + 1)
        };
        name.parse().is_ok_and(|number: usize| number <= highest())
            || self.words().contains_key(name)
            || self.names.get_or_init(|| self.local_names()).contains(name)
    }

    /// The names after a `%`, but for numbers, each with the text after it where it is assigned. That is nearly all that is
    /// asked for, and far fewer than all.
    fn words(&self) -> &FxHashMap<&'a str, &'a str> {
        self.words.get_or_init(|| {
            let mut words = FxHashMap::default();
            for at in pairs(self.text, |mark, next| (mark == b'%') & !next.is_ascii_digit()) {
                let (name, rest) = name_at(&self.text[at..]);
                let assigned: &mut &str = words.entry(name).or_default();
                *assigned = rest.trim_start_matches(' ').strip_prefix('=').unwrap_or(assigned);
            }
            words
        })
    }

    fn local_names(&self) -> FxHashSet<Cow<'a, str>> {
        let values = memchr::memchr_iter(b'%', self.text.as_bytes()).map(|at| name_at(&self.text[at + 1..]).0);
        let labels = self.lines().map(name_at).filter(|(_, rest)| rest.starts_with(':')).map(|(name, _)| name);
        values.chain(labels).map(unescape).collect()
    }

    /// The names of the blocks that MIR can only refer to in quotes.
    pub fn awkward_labels(&self) -> &AwkwardLabels<'a> {
        self.awkward_labels.get_or_init(|| {
            let mut labels = AwkwardLabels::default();
            if memchr::memmem::find(self.body.as_bytes(), b"\":").is_none() {
                return labels;
            }
            for line in self.lines().filter(|line| line.starts_with('"')) {
                let spelled = quoted_at(line).0;
                let name = unescape(spelled);
                if !name.is_ascii() || name_at(&name).0.len() < name.len() {
                    let first_line = name.split('\n').next().unwrap_or_default().to_owned();
                    labels.entry(first_line).or_default().push((name, spelled));
                }
            }
            labels
        })
    }

    /// The callee and the arguments of each direct call.
    pub(super) fn calls(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.lines().filter_map(|line| {
            let mut tokens = Tokens::new(line);
            tokens.find(|token| matches!(token, Token::Word("call" | "invoke")))?;
            let Token::Name(_, callee) = tokens.find(|token| matches!(token, Token::Name('@', _)))? else {
                return None;
            };
            Some((callee, tokens.arguments()?))
        })
    }

    /// Whether the value called `name` is plainly an integer: loaded as one, or computed by arithmetic.
    pub fn is_integer(&self, name: &str) -> bool {
        let starts = ["load i", "add ", "sub ", "mul ", "and ", "or ", "xor ", "shl ", "icmp ", "ptrtoint "];
        self.words().get(name).is_some_and(|text| starts.iter().any(|start| text.trim_start().starts_with(start)))
    }

    pub(super) fn null_check_blocks(&self) -> &[&'a str] {
        const MARK: &str = "!make.implicit";
        self.null_checks.get_or_init(|| {
            let mut block = "";
            let mut found = Vec::new();
            let is_marked = memchr::memmem::find(self.body.as_bytes(), MARK.as_bytes()).is_some();
            for line in self.lines().take_while(|_| is_marked) {
                block = Some(name_at(line)).filter(|(_, rest)| rest.starts_with(':')).map_or(block, |(name, _)| name);
                found.extend(line.contains(MARK).then_some(block));
            }
            found
        })
    }

    pub(super) fn assignments(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.lines().filter_map(|line| {
            let (name, rest) = name_at(line.strip_prefix('%')?);
            Some((name, rest.trim_start().strip_prefix('=')?.trim_start()))
        })
    }
}

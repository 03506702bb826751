//! Holds grammar/mir.ebnf against the parser. The grammar is run as a parsing expression grammar over
//! the bodies that the parser accepts and prints, and each of its keywords must turn up in them.

use regex::Regex;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::iter::Peekable;

enum Rule {
    Word(String),
    Pattern(Regex),
    Named(String),
    Sequence(Vec<Rule>),
    Choice(Vec<Rule>),
    Optional(Box<Rule>),
    Repeated(Box<Rule>),
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

fn separated(tokens: &mut Tokens, separator: &str, item: fn(&mut Tokens) -> Rule) -> Vec<Rule> {
    let mut items = vec![item(tokens)];
    while tokens.next_if_eq(&separator).is_some() {
        items.push(item(tokens));
    }
    items
}

/// Also consumes the bracket or semicolon that ends the choice.
fn choice(tokens: &mut Tokens) -> Rule {
    let rule = Rule::Choice(separated(tokens, "|", |tokens| Rule::Sequence(separated(tokens, ",", term))));
    assert!(matches!(tokens.next(), Some(")" | "]" | "}" | ";")));
    rule
}

fn term(tokens: &mut Tokens) -> Rule {
    match tokens.next().unwrap() {
        "(" => choice(tokens),
        "[" => Rule::Optional(Box::new(choice(tokens))),
        "{" => Rule::Repeated(Box::new(choice(tokens))),
        word if word.starts_with('"') => Rule::Word(word.trim_matches('"').to_owned()),
        pattern if pattern.starts_with('?') => {
            Rule::Pattern(Regex::new(&format!("^(?:{})", &pattern[2..pattern.len() - 2])).unwrap())
        }
        name => Rule::Named(name.to_owned()),
    }
}

struct Grammar {
    rules: HashMap<String, Rule>,
    blanks: Regex,
}

impl Grammar {
    fn load() -> Self {
        let text = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/grammar/mir.ebnf")).unwrap();
        let token = Regex::new(r#"\(\* (?s:.*?) \*\)|\? .*? \?|"[^"]*"|\w+|\S"#).unwrap();
        let tokens: Vec<&str> =
            token.find_iter(&text).map(|found| found.as_str()).filter(|token| !token.starts_with("(* ")).collect();
        let mut tokens = tokens.into_iter().peekable();
        let mut rules = HashMap::new();
        while let Some(name) = tokens.next() {
            assert_eq!(tokens.next(), Some("="));
            rules.insert(name.to_owned(), choice(&mut tokens));
        }
        Grammar { rules, blanks: Regex::new(r"^(?:[ \t]|;.*|/\*.*?\*/)*").unwrap() }
    }

    /// The rest of `text` after `rule`. The words that match go into `used`.
    fn apply<'t>(&self, rule: &Rule, text: &'t str, used: &mut BTreeSet<String>) -> Option<&'t str> {
        let start = || &text[self.blanks.find(text).unwrap().end()..];
        let is_letter = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        match rule {
            Rule::Word(word) => {
                let rest = start()
                    .strip_prefix(word.as_str())
                    .filter(|rest| !(word.ends_with(is_letter) && rest.starts_with(is_letter)))?;
                used.insert(word.clone());
                Some(rest)
            }
            Rule::Pattern(pattern) => pattern.find(start()).map(|found| &start()[found.end()..]),
            Rule::Named(name) => self.apply(&self.rules[name], text, used),
            Rule::Sequence(rules) => rules.iter().try_fold(text, |rest, rule| self.apply(rule, rest, used)),
            Rule::Choice(rules) => rules.iter().find_map(|rule| self.apply(rule, text, used)),
            Rule::Optional(rule) => self.apply(rule, text, used).or(Some(text)),
            Rule::Repeated(rule) => std::iter::successors(Some(text), |rest| self.apply(rule, rest, used)).last(),
        }
    }

    fn words<'g>(&'g self, rule: &'g Rule, seen: &mut BTreeSet<&'g str>) -> Vec<String> {
        match rule {
            Rule::Word(word) => vec![word.clone()],
            Rule::Named(name) if seen.insert(name) => self.words(&self.rules[name], seen),
            Rule::Sequence(rules) | Rule::Choice(rules) => {
                rules.iter().flat_map(|rule| self.words(rule, seen)).collect()
            }
            Rule::Optional(rule) | Rule::Repeated(rule) => self.words(rule, seen),
            _ => Vec::new(),
        }
    }
}

#[test]
fn the_grammar_and_the_parser_accept_the_same_bodies() {
    let grammar = Grammar::load();
    let mut used = BTreeSet::new();
    let body = Regex::new(r"(?m)^body: +\|((?:\n(?: .*)?)*)").unwrap();
    for file in ["text/every-token.mir", "text/amdgpu.mir", "sample.mir"] {
        let source = fs::read_to_string(format!("{}/testdata/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let printed = mirtool::run(&source, &mirtool::Options::new("none").unwrap()).unwrap().to_string();
        for found in body.captures_iter(&source).chain(body.captures_iter(&printed)) {
            let rest = grammar.apply(&grammar.rules["body"], &found[1], &mut used).unwrap();
            assert!(rest.trim().is_empty(), "{file}: the grammar stops at {:?}", rest.lines().next());
        }
    }
    let unseen: Vec<String> = grammar
        .words(&grammar.rules["body"], &mut BTreeSet::new())
        .into_iter()
        .filter(|word| !used.contains(word))
        .collect();
    assert!(unseen.is_empty(), "the parser has not been seen to accept {unseen:?}");
}

#[test]
fn what_the_grammar_rejects_the_parser_rejects() {
    let grammar = Grammar::load();
    for line in [
        "$eax = ",
        "RET 0 $eax",
        "$eax MOV32ri 1",
        "RET 0,, $eax",
        "NOOP :: (fetch (s8))",
        "NOOP :: (load (s8) from)",
        "JMP_1 %bb.",
        "NOOP {",
    ] {
        let body = format!("\n  bb.0:\n    {line}\n");
        assert!(
            !grammar.apply(&grammar.rules["body"], &body, &mut BTreeSet::new()).unwrap().trim().is_empty(),
            "{line}"
        );
        assert!(
            mirtool::run(&format!("name: f\nbody: |{body}"), &mirtool::Options::new("none").unwrap()).is_err(),
            "{line}"
        );
    }
}

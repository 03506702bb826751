//! The header of an IR function, read by the grammar of LLVM's language reference:
//!
//! ```text
//! define [linkage...] [convention] [result attributes] type @name(parameters) [attributes] [section "s"]
//!        [partition "p"] [comdat [($c)]] [align N] [gc "g"] [prefix C] [prologue C] [personality C] (!kind !N)* {
//! ```

use super::tokens::{Token, Tokens, items, unescape};
use crate::mir::Attributes;

/// The words that may stand before the calling convention. The linkages come first.
const LINKAGE_AND_VISIBILITY: [&str; 18] = [
    "private",
    "internal",
    "available_externally",
    "linkonce",
    "weak",
    "common",
    "appending",
    "extern_weak",
    "linkonce_odr",
    "weak_odr",
    "external",
    "dso_local",
    "dso_preemptable",
    "default",
    "hidden",
    "protected",
    "dllimport",
    "dllexport",
];

pub fn is_linkage(word: &str) -> bool {
    LINKAGE_AND_VISIBILITY.iter().take_while(|&&known| known != "dso_local").any(|&known| known == word)
}

/// The conventions whose names do not end in `cc` start with one of these.
const CONVENTION_FAMILIES: [&str; 6] = ["amdgpu_", "aarch64_", "ptx_", "spir_", "riscv_", "cheriot_"];

#[derive(Clone, Copy, Default)]
pub struct Header<'a> {
    /// All between `define` and the name.
    prefix: &'a str,
    pub parameters: &'a str,
    /// All between the parameters and the body.
    suffix: &'a str,
}

/// One thing that follows the parameters.
enum Clause<'a> {
    /// With its argument, if it has one.
    Keyword(&'a str, &'a str),
    /// `"key"="value"`.
    Pair(&'a str, &'a str),
    /// The number of a group of attributes.
    Group(&'a str),
    /// `!kind !N`.
    Attachment(&'a str, &'a str),
    Personality,
    Other,
}

impl<'a> Header<'a> {
    /// Splits a definition into its header and its body.
    pub fn split(text: &'a str) -> (Self, &'a str) {
        let mut tokens = Tokens::new(text);
        tokens.next();
        let start = tokens.rest;
        let mut header = Header::default();
        loop {
            header.prefix = &start[..start.len() - tokens.rest.len()];
            if matches!(tokens.next(), Some(Token::Name('@', _)) | None) {
                break;
            }
        }
        header.parameters = tokens.arguments().unwrap_or_default();
        let start = tokens.rest;
        while next_clause(&mut tokens).is_some() {}
        header.suffix = &start[..start.len() - tokens.rest.len()];
        (header, tokens.rest)
    }

    fn clauses(&self) -> impl Iterator<Item = Clause<'a>> {
        let mut tokens = Tokens::new(self.suffix);
        std::iter::from_fn(move || next_clause(&mut tokens))
    }

    /// Each clause after the parameters as it is written, with the blanks that follow it.
    pub fn spelled_clauses(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        spelled_clauses(self.suffix).map(|(_, spelled)| spelled)
    }

    /// The header up to the end of the parameters, without a linkage. With `is_bare`, it has no result or parameter.
    pub fn start(&self, name: &str, is_bare: bool) -> String {
        if is_bare {
            return format!("{} void {name}()", self.convention()).trim_start().to_owned();
        }
        let (first, rest) = self.prefix.split_once(' ').unwrap_or((self.prefix, ""));
        let prefix = if is_linkage(first) { rest } else { self.prefix };
        let local =
            if matches!(first, "private" | "internal") && !rest.starts_with("dso_local") { "dso_local " } else { "" };
        format!("{local}{prefix}{name}({})", self.parameters)
    }

    /// The clauses that a declaration keeps, each after a blank: its address space and its groups of attributes.
    pub fn references(&self) -> String {
        let is_kept = |clause: &Clause| matches!(clause, Clause::Group(_) | Clause::Keyword("addrspace", _));
        let kept = spelled_clauses(self.suffix).filter(|(clause, _)| is_kept(clause));
        kept.map(|(_, spelled)| format!(" {}", spelled.trim_end())).collect()
    }

    /// The attributes, each after a blank, with the groups spelled out.
    pub fn plain_attributes(&self, group: impl Fn(&str) -> Option<&'a str>) -> String {
        let mut text = String::new();
        for own in spelled_clauses(self.suffix) {
            let members = match own.0 {
                Clause::Group(number) => spelled_clauses(group(number).unwrap_or_default()).collect(),
                _ => vec![own],
            };
            for (clause, spelled) in members {
                match clause {
                    Clause::Keyword("alignstack", bytes) => text += &format!(" alignstack({bytes})"),
                    Clause::Keyword("comdat", _) => {}
                    Clause::Keyword(..) | Clause::Pair(..) => text += &format!(" {}", spelled.trim_end()),
                    _ => {}
                }
            }
        }
        text
    }

    /// The number of the node that is attached as `!kind`.
    pub fn attachment(&self, kind: &str) -> Option<u32> {
        self.clauses().find_map(|clause| match clause {
            Clause::Attachment(found, node) if found == kind => node.parse().ok(),
            _ => None,
        })
    }

    /// As the IR spells it, and empty for the C convention.
    fn convention(&self) -> String {
        let is_linkage = |token: &Token| matches!(token, Token::Word(word) if LINKAGE_AND_VISIBILITY.contains(word));
        let mut tokens = Tokens::new(self.prefix).skip_while(is_linkage);
        let Some(Token::Word(word)) = tokens.next() else { return String::new() };
        let number = match tokens.next() {
            Some(Token::Word(number)) if word == "cc" => Some(number),
            _ => word.strip_prefix("cc").filter(|number| number.parse::<u32>().is_ok()),
        };
        match number {
            Some("0") => String::new(),
            Some(number) => format!("cc{number}"),
            None if word == "ccc" => String::new(),
            None if word.ends_with("cc") || CONVENTION_FAMILIES.iter().any(|family| word.starts_with(family)) => {
                word.to_owned()
            }
            None => String::new(),
        }
    }

    /// The texts that hold the types of the result and of each parameter, with their attributes.
    pub fn signature(&self) -> impl Iterator<Item = &'a str> {
        [self.prefix].into_iter().chain(items(self.parameters).map(|parameter| split_parameter(parameter).0))
    }

    /// `group` gives the list of attributes that has a number.
    pub fn attributes<'g>(&self, group: impl Fn(&str) -> Option<&'g Attributes>) -> Attributes {
        let mut attributes = Attributes::default();
        attributes.convention = self.convention();
        for clause in self.clauses() {
            if let Clause::Group(number) = clause {
                if let Some(group) = group(number) {
                    attributes.add_group(group);
                }
            } else {
                record(&mut attributes, clause);
            }
        }
        for token in Tokens::new(self.parameters) {
            if let Token::Word(keyword @ ("swifterror" | "swiftasync")) = token {
                attributes.add_keyword(keyword, "");
            }
        }
        attributes
    }
}

/// The type and attributes of a parameter, and its name if it has one.
pub fn split_parameter(parameter: &str) -> (&str, Option<&str>) {
    let mut tokens = Tokens::new(parameter);
    tokens.next();
    loop {
        let typed = &parameter[..parameter.len() - tokens.rest.len()];
        match tokens.next() {
            Some(Token::Name('%', name)) => return (typed, Some(name)),
            Some(_) => {}
            None => return (parameter, None),
        }
    }
}

/// The attributes of a group, whose `list` starts after its opening brace.
pub fn group_attributes(list: &str) -> Attributes {
    let mut attributes = Attributes::default();
    let mut tokens = Tokens::new(list);
    while let Some(member) = next_clause(&mut tokens) {
        record(&mut attributes, member);
    }
    attributes
}

fn record(attributes: &mut Attributes, clause: Clause) {
    match clause {
        Clause::Keyword(keyword, argument) => attributes.add_keyword(keyword, argument.trim()),
        Clause::Pair(key, value) => attributes.add_string(&unescape(key), &unescape(value)),
        Clause::Personality => attributes.has_personality = true,
        Clause::Group(_) | Clause::Attachment(..) | Clause::Other => {}
    }
}

fn spelled_clauses(text: &str) -> impl Iterator<Item = (Clause<'_>, &str)> {
    let mut tokens = Tokens::new(text);
    std::iter::from_fn(move || {
        let start = tokens.rest;
        let clause = next_clause(&mut tokens)?;
        Some((clause, &start[..start.len() - tokens.rest.len()]))
    })
}

/// Stops at the brace that opens a body or closes a group of attributes.
fn next_clause<'a>(tokens: &mut Tokens<'a>) -> Option<Clause<'a>> {
    if tokens.rest.starts_with(['{', '}']) {
        return None;
    }
    Some(match tokens.next()? {
        Token::Word("section" | "partition" | "gc" | "align") => {
            tokens.next();
            Clause::Other
        }
        Token::Word(word @ ("prefix" | "prologue" | "personality")) => {
            skip_type(tokens);
            skip_constant(tokens);
            if word == "personality" { Clause::Personality } else { Clause::Other }
        }
        Token::Word(keyword) => Clause::Keyword(keyword, tokens.arguments().unwrap_or_else(|| assigned(tokens))),
        Token::Quoted(key) => Clause::Pair(key, assigned(tokens)),
        Token::Name('#', number) => Clause::Group(number),
        Token::Name('!', kind) => match tokens.next()? {
            Token::Name('!', "") => {
                tokens.next();
                Clause::Other
            }
            Token::Name('!', node) => Clause::Attachment(kind, tokens.arguments().unwrap_or(node)),
            _ => Clause::Other,
        },
        _ => Clause::Other,
    })
}

/// The value after an `=`, if one comes next.
fn assigned<'a>(tokens: &mut Tokens<'a>) -> &'a str {
    if tokens.accept(Token::Mark('='))
        && let Some(Token::Word(value) | Token::Quoted(value)) = tokens.next()
    {
        return value;
    }
    ""
}

pub fn skip_type(tokens: &mut Tokens) {
    tokens.next();
    while tokens.accept(Token::Word("addrspace")) || tokens.accept(Token::Mark('*')) || tokens.arguments().is_some() {}
}

/// A constant is a literal word, or else any keywords and then a name, a string or a bracketed group.
fn skip_constant(tokens: &mut Tokens) {
    while let Some(Token::Word(word)) = tokens.next() {
        let is_number = word.starts_with(|first: char| first.is_ascii_digit() || first == '-');
        if is_number || ["null", "true", "false", "undef", "poison", "zeroinitializer", "none"].contains(&word) {
            return;
        } else if word == "inrange" {
            tokens.arguments();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Attributes {
        let (header, body) = Header::split(text);
        assert_eq!(body, "{ ret void }", "{text}");
        let group = group_attributes(r#"minsize alignstack=32 uwtable(sync) "a\22b"="c d" } noredzone"#);
        header.attributes(|_| Some(&group))
    }

    #[test]
    fn names_and_strings_pass_for_nothing() {
        for header in [
            r#"define void @f() section "naked" partition "minsize" gc "interrupt""#,
            r#"define void @f() comdat($naked) "naked" "nounwind"="""#,
            r#"define %"a fastcc @g" @f(ptr %swifterror, ptr %"a swiftasync b", ptr "swifterror" %c)"#,
            r#"define %fastcc @f(ptr byval(%swifterror) %a) !naked !1"#,
            r#"define x86_fp80 @f() prefix { i32, ptr } { i32 1, ptr @naked } prologue [1 x i8] c"{""#,
            r#"define ccc void @f() prefix ptr addrspace(1) getelementptr inrange(0, 8) (i8, ptr @naked, i64 1)"#,
            "define cc 0 void @f() ; naked\n",
        ] {
            assert_eq!(read(&format!("{header} {{ ret void }}")), Attributes::default(), "{header}");
        }
    }

    #[test]
    fn attributes_are_read_in_place_and_from_groups() {
        let found = read("define weak hidden cc 10 i8 @f(ptr swifterror %a) naked #0 personality ptr @p { ret void }");
        assert_eq!(found.convention, "cc10");
        assert!(found.has_personality && found.has("naked") && found.has("minsize") && found.has("swifterror"));
        let values = ["alignstack", "uwtable", "a\"b", "noredzone"].map(|key| found.get(key));
        assert_eq!(values, [Some("32"), Some("sync"), Some("c d"), None]);
    }
}

//! The part of FileCheck that the tests use: plain, `-LABEL`, `-NEXT`, `-SAME` and `-NOT` checks, with `{{regex}}`,
//! `[[NAME:regex]]` and `[[NAME]]`.

use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

static SPECIAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{(?<regex>.*?)\}\}|\[\[(?<name>\w+)(?::(?<capture>.*?))?\]\]| +").unwrap());

#[derive(Default)]
struct Variables(HashMap<String, String>);

impl Variables {
    /// A name that is used on the line that defines it becomes a further group, `NAME.1`, which must be equal.
    fn pattern(&self, text: &str) -> Regex {
        let text = text.trim();
        let mut source = "(?m)".to_owned();
        let mut defined_here = HashMap::new();
        let mut position = 0;
        for found in SPECIAL.captures_iter(text) {
            let whole = found.get(0).unwrap();
            source += &regex::escape(&text[position..whole.start()]);
            position = whole.end();
            let [regex, name, capture] = ["regex", "name", "capture"].map(|group| Some(found.name(group)?.as_str()));
            source += &match (regex, name, capture) {
                // FileCheck reads any run of blanks as one, in a regular expression too.
                (Some(regex), ..) => format!("(?:{})", regex.replace("  ", " +")),
                (_, Some(name), Some(capture)) => {
                    defined_here.insert(name, capture);
                    format!("(?<{name}>{capture})")
                }
                (_, Some(name), None) => match defined_here.get(name) {
                    Some(capture) => format!("(?<{name}.{position}>{capture})"),
                    None => regex::escape(&self.0[name]),
                },
                _ => "[ \t]+".into(),
            };
        }
        Regex::new(&(source + &regex::escape(&text[position..]))).unwrap()
    }

    fn find(&mut self, text: &str, output: &str, start: usize) -> Option<Range<usize>> {
        let pattern = self.pattern(text);
        let found = pattern.captures_at(output, start)?;
        for group in pattern.capture_names().flatten() {
            match group.split_once('.') {
                Some((name, _)) if found[name] != found[group] => return None,
                Some(_) => {}
                None => _ = self.0.insert(group.into(), found[group].into()),
            }
        }
        Some(found.get(0)?.range())
    }

    fn exclude(&self, forbidden: &mut Vec<&str>, stretch: &str) -> Result<(), String> {
        let found = forbidden.drain(..).find(|text| self.pattern(text).is_match(stretch));
        found.map_or(Ok(()), |text| Err(format!("forbidden, but found:{text}")))
    }
}

/// `prefixes` has commas between them.
pub fn check(test: &str, prefixes: &str, output: &str) -> Result<(), String> {
    let directive = Regex::new(&format!(r"(?m)^\s*[#;] (?:{})(-[A-Z]+)?:(.*)$", prefixes.replace(',', "|"))).unwrap();
    let mut variables = Variables::default();
    let mut position = 0;
    let mut forbidden = Vec::new();
    for found in directive.captures_iter(test) {
        let kind = found.get(1).map_or("", |kind| kind.as_str());
        let text = found.get(2).unwrap().as_str();
        if kind == "-NOT" {
            forbidden.push(text);
            continue;
        }
        let matched = variables.find(text, output, position).ok_or_else(|| format!("not found:{text}"))?;
        let skipped = &output[position..matched.start];
        match (kind, skipped.matches('\n').count()) {
            ("" | "-LABEL", _) | ("-NEXT", 1) | ("-SAME", 0) => variables.exclude(&mut forbidden, skipped)?,
            ("-NEXT" | "-SAME", _) => return Err(format!("on the wrong line:{text}")),
            _ => return Err(format!("{kind} is not implemented")),
        }
        position = matched.end;
    }
    if !directive.is_match(test) {
        return Err(format!("the test has no {prefixes} lines"));
    }
    variables.exclude(&mut forbidden, &output[position..])
}

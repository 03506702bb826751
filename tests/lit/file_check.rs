//! The part of FileCheck that the tests use: plain, `-LABEL`, `-NEXT`, `-SAME` and `-NOT` checks with `{{regex}}`.

use regex::Regex;

fn pattern(text: &str) -> Regex {
    let literal = |text: &str| Regex::new(" +").unwrap().replace_all(&regex::escape(text), "[ \t]+").into_owned();
    let mut pieces = text.trim().split("{{");
    let mut source = literal(pieces.next().unwrap());
    for (regex, rest) in pieces.map(|piece| piece.split_once("}}").expect("an unclosed {{")) {
        source += &format!("(?:{regex}){}", literal(rest));
    }
    Regex::new(&format!("(?m){source}")).unwrap()
}

pub fn check(test: &str, prefix: &str, output: &str) -> Result<(), String> {
    let directive = Regex::new(&format!(r"(?m)^\s*[#;] {prefix}(-[A-Z]+)?:(.*)$")).unwrap();
    let mut position = 0;
    let mut forbidden = Vec::new();
    let mut count = 0;
    let exclude = |forbidden: &mut Vec<&str>, stretch: &str| {
        forbidden
            .drain(..)
            .find(|text| pattern(text).is_match(stretch))
            .map_or(Ok(()), |text| Err(format!("forbidden, but found:{text}")))
    };
    for found in directive.captures_iter(test) {
        let kind = found.get(1).map_or("", |kind| kind.as_str());
        let text = found.get(2).unwrap().as_str();
        count += 1;
        if kind == "-NOT" {
            forbidden.push(text);
            continue;
        }
        let matched = pattern(text).find_at(output, position).ok_or_else(|| format!("not found:{text}"))?;
        let skipped = &output[position..matched.start()];
        match (kind, skipped.matches('\n').count()) {
            ("" | "-LABEL", _) | ("-NEXT", 1) | ("-SAME", 0) => exclude(&mut forbidden, skipped)?,
            ("-NEXT" | "-SAME", _) => return Err(format!("on the wrong line:{text}")),
            _ => return Err(format!("{prefix}{kind} is not implemented")),
        }
        position = matched.end();
    }
    if count == 0 {
        Err(format!("the test has no {prefix} lines"))
    } else {
        exclude(&mut forbidden, &output[position..])
    }
}

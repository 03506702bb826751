//! `mirtool check`: its verdicts as text or JSON.

use super::diagnostics::Source;
use super::{Located, Status, arguments, files};
use crate::check::prove::{Description, Finding};
use crate::pipeline::compare::compare;
use crate::pipeline::{Checked, Error, Problems, Verdict};
use clap::ArgMatches;
use serde_json::{Value, json};
use std::fmt::Write;
use std::path::Path;

pub const VERDICTS: [(Verdict, &str); 3] =
    [(Verdict::Proved, "proved"), (Verdict::Wrong, "wrong"), (Verdict::Unsupported, "unsupported")];

pub fn run(matches: &ArgMatches) -> anyhow::Result<Status> {
    let sources = [files::read(arguments::path(matches, "before"))?, files::read(arguments::path(matches, "after"))?];
    let texts = sources.each_ref().map(|source| source.text.as_str());
    let wanted = arguments::words(matches, "function");
    let checked = match compare(texts, &arguments::target(matches), &wanted, arguments::threads(matches)) {
        Ok(checked) if checked.is_empty() => anyhow::bail!("{} holds no machine function", sources[0].name),
        Ok(checked) => checked,
        Err((side, problems)) => return Err(Located::new(Error::Input(Problems(problems)), &sources[side]).into()),
    };
    let text = if arguments::wants_json(matches) {
        format!("{:#}\n", as_json(&checked, &sources))
    } else {
        as_text(&checked, &sources)
    };
    files::write(Path::new("-"), &[text])?;
    let passes = |each: &Checked| {
        let is_accepted = each.verdict == Verdict::Unsupported && arguments::is_set(matches, "allow-unsupported");
        (each.verdict == Verdict::Proved || is_accepted)
            && !(each.unwinding.is_some() && arguments::is_set(matches, "require-unwinding"))
    };
    Ok(if checked.iter().all(passes) { Status::Done } else { Status::BadInput })
}

fn word(verdict: Verdict) -> &'static str {
    VERDICTS.iter().find(|(known, _)| *known == verdict).map_or("", |(_, word)| word)
}

pub fn count(checked: &[Checked], verdict: Verdict) -> usize {
    checked.iter().filter(|each| each.verdict == verdict).count()
}

pub fn findings_as_text(checked: &[Checked], [before, after]: &[Source; 2]) -> String {
    let quote =
        |source: &Source, at: u32| format!("{}:{}: {}", source.name, source.line_of(at), source.rest_of_line(at));
    let mut out = String::new();
    let findings = checked
        .iter()
        .flat_map(|each| [(each, word(each.verdict), &each.finding), (each, "unwinding", &each.unwinding)]);
    for (each, heading, finding) in findings {
        let Some(finding) = finding else { continue };
        let described = |source, value: &Description| {
            value.what.clone() + &value.at.map(|at| format!(", at {}", quote(source, at))).unwrap_or_default()
        };
        _ = writeln!(out, "{}: {}: {}", heading, each.function, finding.message);
        let details = [
            ("before", finding.before.map(|at| quote(before, at))),
            ("after", finding.after.map(|at| quote(after, at))),
            ("expected", finding.expected.as_ref().map(|value| described(before, value))),
            ("found", finding.found.as_ref().map(|value| described(after, value))),
            ("lost at", finding.lost_at.map(|at| quote(after, at))),
        ];
        for (label, detail) in details {
            if let Some(detail) = detail {
                _ = writeln!(out, "  {label:9}{detail}");
            }
        }
    }
    out
}

fn as_text(checked: &[Checked], sources: &[Source; 2]) -> String {
    let mut out = findings_as_text(checked, sources);
    out += &VERDICTS.map(|(verdict, word)| format!("{} {word}", count(checked, verdict))).join(", ");
    match checked.iter().filter(|each| each.unwinding.is_some()).count() {
        0 => out + "\n",
        count => out + &format!("; {count} with untrue call-frame information\n"),
    }
}

/// One function's verdict and findings.
pub fn function_as_json(each: &Checked, [before, after]: &[Source; 2]) -> Value {
    let line = |source: &Source, at: Option<u32>| {
        at.map(|at| json!({ "line": source.line_of(at), "text": source.rest_of_line(at) }))
    };
    let value = |source, value: &Option<Description>| {
        value.as_ref().map(|value| json!({ "what": value.what, "from": line(source, value.at) }))
    };
    let details = |finding: &Finding| {
        json!({
            "message": finding.message,
            "before": line(before, finding.before),
            "after": line(after, finding.after),
            "expected": value(before, &finding.expected),
            "found": value(after, &finding.found),
            "lost_at": line(after, finding.lost_at),
        })
    };
    json!({
        "name": each.function,
        "verdict": word(each.verdict),
        "finding": each.finding.as_deref().map(details),
        "unwinding": each.unwinding.as_deref().map(details),
    })
}

fn as_json(checked: &[Checked], sources: &[Source; 2]) -> Value {
    let functions: Value = checked.iter().map(|each| function_as_json(each, sources)).collect();
    let mut report = json!({ "version": 1, "functions": functions });
    for (verdict, word) in VERDICTS {
        report[word] = count(checked, verdict).into();
    }
    report
}

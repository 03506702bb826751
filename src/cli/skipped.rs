//! What a report has had to leave out, and the exit status that follows.

use super::diagnostics::Source;
use super::{Status, arguments, say};
use crate::pipeline::study::Refusal;
use clap::ArgMatches;
use miette::Severity;

/// Shows each refusal in full, and returns a line for each. `label` names the file.
pub fn announce(refusals: Vec<Refusal>, source: &Source, label: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for Refusal { function, problems } in refusals {
        say(&source.render(&problems, Severity::Error));
        let name = if function.is_empty() { "a function" } else { &function };
        lines.extend(problems.first().map(|problem| format!("{name} in {label}: {}", problem.message)));
    }
    lines
}

pub fn status(skipped: &[String], matches: &ArgMatches) -> Status {
    if skipped.is_empty() || arguments::is_set(matches, "keep-going") { Status::Done } else { Status::BadInput }
}

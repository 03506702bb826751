//! Saves what it takes to repeat an internal fault: the one function, the IR that it needs and the command.

use super::arguments::target_options;
use super::command;
use super::diagnostics::Source;
use crate::ir::Detail;
use crate::mir::Problem;
use crate::pipeline::table::knobs;
use crate::text::{Documents, extract};
use clap::ArgMatches;
use clap::parser::ValueSource;
use std::io::{self, Write};

/// Besides the target and the knobs, the options that decide what runs. None of them writes a file.
const KEPT: [&str; 23] = [
    "before",
    "against",
    "passes",
    "start-before",
    "start-after",
    "stop-before",
    "stop-after",
    "disable-machine-sink",
    "disable-postra-machine-sink",
    "disable-ssc",
    "verify-coalescing",
    "simplify-mir",
    "verify-machineinstrs",
    "verify-regalloc",
    "debug-only",
    "pass-remarks",
    "pass-remarks-missed",
    "pass-remarks-analysis",
    "reg",
    "variable",
    "source-line",
    "all",
    "format",
];

pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-+=,./%".contains(letter));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "'\\''").replace('\n', " ")) }
}

/// The command, with `file` as its only input.
fn command_for(matches: &ArgMatches, file: &str, bisect_limit: Option<usize>) -> String {
    let (subcommand, matches) = matches.subcommand().unwrap_or(("", matches));
    let mut words =
        vec!["mirtool".to_owned(), if subcommand == "compare" { "stats" } else { subcommand }.into(), quoted(file)];
    let is_kept = |id: &&str| {
        KEPT.contains(id) || knobs().any(|knob| knob.name == *id) || target_options().any(|arg| arg.get_id() == id)
    };
    for id in matches.ids().map(|id| id.as_str()).filter(is_kept) {
        if matches.value_source(id) == Some(ValueSource::CommandLine)
            && let Some(values) = matches.get_raw(id)
        {
            words.push(quoted(&format!(
                "-{id}={}",
                values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(",")
            )));
        }
    }
    words.extend(bisect_limit.map(|limit| format!("-opt-bisect-limit={limit}")));
    words.retain(|word| !word.is_empty());
    words.join(" ")
}

/// The limit under which the function with this `number` gets the same passes once it stands alone.
fn rebased_bisect_limit(matches: &ArgMatches, number: usize) -> Option<usize> {
    // Only the main command has the option, and `cc` has no matches at all.
    if !matches.ids().any(|id| id == "opt-bisect-limit") {
        return None;
    }
    command::pipeline(matches).ok()?.bisect_limit_at(number)
}

/// Returns the command that repeats the fault on the saved file.
pub fn save(matches: &ArgMatches, source: &Source, function: &str) -> io::Result<String> {
    let failure = |problem: Problem| io::Error::other(problem.message);
    let documents = Documents::split(&source.text).map_err(failure)?;
    let number = documents.number_of(&source.text, function).map_err(failure)?;
    let text = extract(&source.text, &documents, &[number], Detail::Bodies).map_err(failure)?;
    let (mut file, path) = tempfile::Builder::new().prefix("mirtool-fault-").suffix(".mir").tempfile()?.keep()?;
    let command = command_for(matches, &path.to_string_lossy(), rebased_bisect_limit(matches, number));
    write!(file, "# mirtool {} failed on this function:\n# {command}\n{text}", env!("CARGO_PKG_VERSION"))?;
    Ok(command)
}

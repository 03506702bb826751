//! Saves what it takes to repeat an internal fault: the one function, the IR that it needs and the command.

use super::arguments::target_options;
use super::diagnostics::Source;
use super::extract;
use crate::pipeline::table::knobs;
use clap::ArgMatches;
use clap::parser::ValueSource;
use std::io::{self, Write};

/// Besides the target and the knobs, the options that decide what runs. None of them writes a file.
const KEPT: [&str; 24] = [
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
    "opt-bisect-limit",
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
fn command(matches: &ArgMatches, file: &str) -> String {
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
    words.retain(|word| !word.is_empty());
    words.join(" ")
}

/// Returns the command that repeats the fault on the saved file.
pub fn save(matches: &ArgMatches, source: &Source, function: &str) -> io::Result<String> {
    let text =
        extract::named(&source.text, &[function.to_owned()]).map_err(|problem| io::Error::other(problem.message))?;
    let (mut file, path) = tempfile::Builder::new().prefix("mirtool-fault-").suffix(".mir").tempfile()?.keep()?;
    let command = command(matches, &path.to_string_lossy());
    write!(file, "# mirtool {} failed on this function:\n# {command}\n{text}", env!("CARGO_PKG_VERSION"))?;
    Ok(command)
}

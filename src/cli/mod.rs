//! The command line: arguments, files, diagnostics and exit status.

mod arguments;
mod check;
mod command;
mod costs;
mod diagnostics;
mod explain;
mod fault;
mod files;
mod generate;
mod query;
mod schemas;
mod side_files;
mod subcommands;
mod sweep;
mod target_page;

use crate::pipeline::{Error, Output, run_into};
use crate::report::tables;
use clap::ArgMatches;
use diagnostics::{Severity, Source};
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Done = 0,
    BadInput = 1,
    BadUsage = 2,
    Fault = 3,
}

/// An error, with the file that it points into.
#[derive(Debug, thiserror::Error)]
#[error("{}: {error}", source_file.name)]
struct Located {
    error: Error,
    source_file: Source,
}

impl Located {
    fn new(error: impl Into<Error>, source: &Source) -> Self {
        Located { error: error.into(), source_file: source.clone() }
    }
}

pub fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    // A panic is caught and reported as an internal fault, with its function and pass.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let words: Vec<OsString> = words.collect();
    let status = std::panic::catch_unwind(|| match command::parse(words) {
        Ok(matches) => dispatch(&matches).unwrap_or_else(|error| give_up(&matches, error)),
        Err(error) => {
            _ = error.print();
            if error.use_stderr() { Status::BadUsage } else { Status::Done }
        }
    });
    ExitCode::from(
        status.unwrap_or_else(|_| complain("internal fault; RUST_BACKTRACE=1 shows where", Status::Fault)) as u8
    )
}

fn dispatch(matches: &ArgMatches) -> anyhow::Result<Status> {
    match matches.subcommand() {
        Some(("check", matches)) => check::run(matches),
        Some(("query", matches)) => query::run(matches),
        Some(("stats", matches)) => costs::stats(matches),
        Some(("compare", matches)) => costs::compare(matches),
        Some(("explain", matches)) => explain::explain(matches),
        Some(("view", matches)) => explain::view(matches),
        Some(("generate", matches)) => generate::run(matches),
        Some(("sweep", matches)) => sweep::run(matches),
        _ => run_passes(matches),
    }
}

fn give_up(matches: &ArgMatches, error: anyhow::Error) -> Status {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(located), _) => report(matches, located),
        (_, Some(Error::Usage(message))) => complain(message, Status::BadUsage),
        _ => complain(&format!("{error:#}"), Status::BadInput),
    }
}

/// Writes a subcommand's report, in the format and to the place that were asked for.
fn answer<T: serde::Serialize>(
    matches: &ArgMatches,
    report: &T,
    text: impl FnOnce(&T) -> String,
) -> anyhow::Result<Status> {
    let text = if arguments::wants_json(matches) { serde_json::to_string_pretty(report)? + "\n" } else { text(report) };
    files::write(arguments::path(matches, "o"), &[text]).map(|()| Status::Done)
}

/// Standard error may be closed, and there is nowhere left to say so.
fn say(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

fn complain(message: &str, status: Status) -> Status {
    say(&format!("error: {message}\n"));
    status
}

fn report(matches: &ArgMatches, Located { error, source_file: source }: &Located) -> Status {
    match error {
        Error::Usage(message) => complain(message, Status::BadUsage),
        Error::Input(problems) => {
            say(&source.render(&problems.0, Severity::Error));
            Status::BadInput
        }
        Error::Internal { step, function, problems } => {
            complain(
                &format!("internal fault in {step} on function '{function}'; this is a bug in mirtool"),
                Status::Fault,
            );
            say(&source.render(&problems.0, Severity::Error));
            say(&match fault::save(matches, source, function) {
                Ok(command) => format!("The function is saved, and this repeats the fault:\n  {command}\n"),
                Err(error) => format!("The function could not be saved: {error}\n"),
            });
            Status::Fault
        }
    }
}

fn run_passes(matches: &ArgMatches) -> anyhow::Result<Status> {
    let options = command::pipeline(matches)?;
    let source = files::read(arguments::path(matches, "input"))?;
    let mut output = Output::default();
    let result = run_into(&source.text, &options, &mut output);
    say(&output.log);
    say(&source.render(&output.warnings, Severity::Warning));
    result.map_err(|error| Located::new(error, &source))?;
    side_files::write_remarks(matches, &output.remarks)?;
    side_files::write_graphs(matches, &output.graphs)?;
    if output.graphs.is_empty() || !side_files::graphs_replace_code(matches) {
        files::write(arguments::path(matches, "o"), &output.pieces)?;
    }
    if arguments::is_set(matches, "stats-json") {
        say(&tables::statistics_json(&output.statistics));
    } else if arguments::is_set(matches, "stats") {
        say(&tables::statistics(&output.statistics));
    }
    if arguments::is_set(matches, "time-passes") {
        say(&tables::timings(&output.times));
    }
    Ok(Status::Done)
}
